//! The tape: records launches, and runs their adjoints in reverse.
//!
//! A *node* is the contents of an array between two writes. A recorded launch leads from the nodes
//! that it read to new ones for the arrays that it wrote, so a buffer that is reused or updated in
//! place is simply a series of nodes. Going backward, each node has a gradient, which moves from a
//! launch's outputs to its inputs and is freed as soon as it has been passed on.
//!
//! The tape shares the buffers that adjoints will read. A later write finds such a buffer shared,
//! and leaves it to the tape.

mod backward;
mod inputs;
mod lineage;
mod record;

use std::cell::RefCell;

pub use backward::RawGradients;
pub(crate) use lineage::{Epoch, Lineage};
use record::Recording;

use crate::{Error, RawArray, Result, cuda};

/// The number of a node on its tape.
type Node = usize;

thread_local! {
    static RECORDING: RefCell<Option<Box<Recording>>> = const { RefCell::new(None) };
}

/// Calls `act` with the tape that this thread is recording on, if there is one.
#[inline]
pub(crate) fn with_recording<R>(act: impl FnOnce(Option<&mut Recording>) -> R) -> R {
    RECORDING.with_borrow_mut(|recording| act(recording.as_deref_mut()))
}

/// Notes that the host replaced every element of an array.
pub(crate) fn note_overwrite(lineage: &mut Lineage) {
    with_recording(|recording| match recording {
        Some(recording) => recording.make_constant(lineage),
        None => lineage.written(None, Epoch::default()),
    });
}

/// Notes that the host is about to write some element of an array directly.
pub(crate) fn note_host_write(lineage: &mut Lineage) {
    with_recording(|recording| match recording {
        Some(recording) => {
            if !matches!(recording.meet(lineage), Ok(None)) {
                recording.spoil("the host assigned to an element of a tracked array; use `set`, which is recorded");
            }
            recording.make_constant(lineage);
        }
        None => lineage.written(None, lineage.passes_on()),
    });
}

/// A record of launches on untyped arrays.
#[derive(Default)]
pub struct RawTape(Option<Box<Recording>>);

impl RawTape {
    /// Runs `work`, and records the launches that it makes on this thread.
    pub fn record<R>(&mut self, work: impl FnOnce() -> R) -> R {
        /// Takes the recording back, also if `work` panics.
        struct Lent<'a> {
            tape: &'a mut RawTape,
            outer: Option<Box<Recording>>,
        }
        impl Drop for Lent<'_> {
            fn drop(&mut self) {
                self.tape.0 = RECORDING.replace(self.outer.take());
                cuda::start_watches();
            }
        }

        let mut recording = self.0.take().unwrap_or_else(|| Box::new(Recording::new()));
        recording.resume();
        cuda::start_watches();
        let _lent = Lent { outer: RECORDING.replace(Some(recording)), tape: self };
        work()
    }

    /// The gradients of the sum of `output` times `seed`.
    ///
    /// # Safety
    ///
    /// The two arrays have the same element type.
    pub unsafe fn backward(&self, output: &RawArray, seed: &RawArray) -> Result<RawGradients> {
        if output.shape != seed.shape {
            let cause = format!(
                "the output has shape {:?}, but its seed has {:?}",
                output.shape, seed.shape
            );
            return Err(Error::shape("backward", cause));
        }
        let recording = self
            .0
            .as_ref()
            .ok_or_else(|| Error::Gradient("this tape has recorded nothing".to_owned()))?;
        // SAFETY: the seed has the output's type and shape.
        unsafe { recording.backward(output, seed) }
    }
}
