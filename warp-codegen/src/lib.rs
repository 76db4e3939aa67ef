//! The compiler of `wp`: from a kernel's definition to code for a CPU or a GPU. [`pipeline`] orders
//! the passes.
//!
//! ```text
//! frontend → ir → passes → autodiff → passes → lower ─┬→ simd ─┬→ wide
//!                                                     │        └→ cranelift
//!                                                     └→ cuda
//! ```

pub mod analysis;
pub mod autodiff;
pub mod builtin;
pub mod cpu;
mod cranelift;
pub mod cuda;
mod error;
pub mod frontend;
pub mod interpreter;
pub mod ir;
pub mod lower;
pub mod passes;
pub mod pipeline;
pub mod simd;
mod stack;
mod wide;

pub use error::{Error, FaultReport};
pub use stack::{DEEP_STACK_BYTES, with_deep_stack, with_stack};

#[cfg(not(all(target_pointer_width = "64", target_endian = "little")))]
compile_error!("wp needs a 64-bit, little-endian target");

/// The most axes that an array or a grid has.
pub const MAX_RANK: usize = 8;

/// What a kernel's `print!` does. It cannot unwind into generated code, so if formatting or the
/// output fails, the text is lost.
pub fn print(format: &ir::Format, values: &[ir::Const]) {
    _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| print!("{}", format(values))));
}
