//! What a device provides.
//!
//! A device is a folder under `devices` that implements [`Backend`], and a line in the list there.
//! The rest of the run time asks its [`Capabilities`], and never which device it is.

mod buffer;
mod command;
mod device;
mod executable;

use std::any::Any;
use std::sync::Arc;

use wp_codegen::ir::Function;
use wp_codegen::lower::Products;
use wp_codegen::pipeline::Options;
use wp_codegen::{Error as CompileError, FaultReport};

pub use self::buffer::*;
pub use self::command::{Action, Buffers, Command, Journal, Launch, Operand, Outcome, Product};
pub use self::device::{Capabilities, Description, Device};
pub use self::executable::Executable;
use crate::error::Result;

/// The services of one device. Every buffer that a method is given has passed the gate, so it is
/// on the device and large enough, and nothing else uses one that is written.
pub trait Backend: Sync {
    /// What the compiler's passes may assume.
    fn options(&self) -> Result<Options, CompileError>;

    /// Prepares an optimised function to run.
    fn compile(
        &self,
        function: &Function,
        products: Products,
    ) -> Result<Box<dyn Code>, CompileError>;

    /// New memory, or `None` if there is not so much.
    fn allocate(&self, bytes: usize, zeroed: bool) -> Result<Option<Memory>>;

    /// Another library's memory, which is never written.
    ///
    /// # Safety
    ///
    /// These bytes, one at least, are valid for reads until `owner` is dropped.
    unsafe fn borrow(&self, start: usize, bytes: usize, owner: Owner) -> Result<Option<Memory>>;

    /// Returns to the system the memory that is kept for reuse.
    fn release_memory(&self) -> Result<()>;

    /// Copies `source` to `destination`, or else clears that.
    ///
    /// # Safety
    ///
    /// The buffers have passed the gate.
    unsafe fn fill(&self, destination: &Buffer, source: Option<&Buffer>) -> Result<()>;

    /// Whether a library can compute `product`, in a [`Batch`] too if it `is_captured`.
    fn can_multiply(&self, _product: &Product, _is_captured: bool) -> Result<bool> {
        Ok(false)
    }

    /// Overwrites the first of `buffers` with the product of the other two.
    ///
    /// # Safety
    ///
    /// The buffers have passed the gate, and [`Self::can_multiply`] has accepted the product.
    unsafe fn multiply(&self, _product: &Product, _buffers: [&Buffer; 3]) -> Result<()> {
        unreachable!("the device accepts no product")
    }

    /// Waits for its work, and returns the first fault of this thread's that is not yet known.
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    /// The fence behind this thread's latest work, unless it has none since [`Self::end_fence`].
    fn fence(&self) -> Option<Arc<dyn Fence>> {
        None
    }

    /// Puts this thread's later work behind a new fence.
    fn end_fence(&self) {}

    /// `commands`, which have passed the gate, in a form that starts with one call. Without one they
    /// run one by one.
    fn batch(&self, _commands: &[Command]) -> Result<Option<Box<dyn Batch>>> {
        Ok(None)
    }
}

/// A function that is ready for a device.
pub trait Code: Any + Send + Sync {
    /// Runs every thread of the grid.
    ///
    /// # Safety
    ///
    /// This is the code of `launch`, which has passed the gate with these buffers.
    unsafe fn run(&self, launch: Launch, buffers: Buffers) -> Result<Outcome>;
}

/// Some work that a device has been given, and may not have finished.
pub trait Fence: Send + Sync {
    /// Waits for it.
    fn wait(&self) -> Result<()>;

    /// Its first fault, if it is known to have one.
    fn fault(&self) -> Option<&FaultReport>;
}

/// A list of commands that starts with one call.
pub trait Batch: Send {
    /// Starts it. `shared` are the buffers that others can see, and whether it writes each.
    ///
    /// # Safety
    ///
    /// The commands' buffers are alive, and nothing else uses one that is written.
    unsafe fn run(&self, shared: &[(&Buffer, bool)]) -> Result<()>;
}
