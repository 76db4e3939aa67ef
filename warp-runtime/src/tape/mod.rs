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
mod checkpoint;
mod entry;
mod inputs;
mod lineage;
mod operation;
mod record;
mod report;
mod second;

use std::cell::RefCell;
use std::sync::Arc;

pub use backward::RawGradients;
pub use checkpoint::checkpoint;
pub(crate) use lineage::{Epoch, Lineage};
pub use operation::{RawOperation, apply, is_differentiated, note_derived};
use record::Recording;
pub use report::{LaunchReport, Report};
use wp_codegen::ir::Element;

use crate::tangent::{IGNORES_TANGENTS, Session};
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

/// Runs `work` where no tape records it.
fn unrecorded<R>(work: impl FnOnce() -> R) -> R {
    struct Resume(Option<Box<Recording>>, bool);
    impl Drop for Resume {
        fn drop(&mut self) {
            RECORDING.set(self.0.take());
            IGNORES_TANGENTS.set(self.1);
        }
    }
    let _resume = Resume(RECORDING.take(), IGNORES_TANGENTS.get());
    work()
}

/// The same, where tangents do not count either.
pub fn suspended<R>(work: impl FnOnce() -> R) -> R {
    unrecorded(|| {
        IGNORES_TANGENTS.set(true);
        work()
    })
}

/// Notes that what is about to be recorded carries the tangents of `session`.
pub(crate) fn note_session(session: &Arc<Session>) {
    with_recording(|recording| {
        if let Some(sessions) = recording
            .map(|it| &mut it.sessions)
            .filter(|it| !it.iter().any(|other| Arc::ptr_eq(other, session)))
        {
            sessions.push(session.clone());
        }
    });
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
    lineage.live_tangent().inspect(|tangent| tangent.session.note_loss());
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
pub struct RawTape {
    recording: Option<Box<Recording>>,
    is_timed: bool,
}

impl RawTape {
    /// A tape that waits for each launch, and notes how long it took.
    pub fn timed() -> Self {
        Self { recording: None, is_timed: true }
    }

    /// A tape that goes on from `recording` with nodes from `first_node` on, and no entries.
    fn continuing(recording: &Recording, first_node: Node) -> Self {
        Self { recording: Some(Box::new(recording.sequel(first_node))), is_timed: false }
    }

    /// Runs `work`, and records the launches that it makes on this thread.
    pub fn record<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let outer = with_recording(|outer| outer.map(|outer| (outer.id, outer.nodes)));
        let (id, first_node) = outer.unwrap_or_else(|| (Epoch::tick(), 0));
        let recording = self.recording.get_or_insert_with(|| {
            let mut recording = Recording::new(id, first_node, self.is_timed);
            recording.replayed = outer.map(|_| Arc::default());
            Box::new(recording)
        });
        if recording.replayed.is_some() {
            if recording.id == id {
                if recording.nodes < first_node {
                    recording.gaps.push(recording.nodes..first_node);
                }
                return self.nest(work);
            }
            // Its nodes are another tape's, so it must number no more under that name.
            (recording.id, recording.replayed) = (Epoch::tick(), None);
            recording.spoil("it started inside another tape's recording, and went on outside it");
        }
        recording.resume();
        self.lend(work)
    }

    /// Makes this the thread's tape during `work`.
    fn lend<R>(&mut self, work: impl FnOnce() -> R) -> R {
        /// Takes the recording back, also if `work` panics.
        struct Lent<'a> {
            tape: &'a mut RawTape,
            outer: Option<Box<Recording>>,
        }
        impl Drop for Lent<'_> {
            fn drop(&mut self) {
                self.tape.recording = RECORDING.replace(self.outer.take());

                cuda::start_watches();
            }
        }
        cuda::start_watches();
        let _lent = Lent { outer: RECORDING.replace(self.recording.take()), tape: self };
        work()
    }

    /// Records `work` beside the thread's tape.
    fn nest<R>(&mut self, work: impl FnOnce() -> R) -> R {
        struct Nested<'a>(&'a mut RawTape);
        impl Drop for Nested<'_> {
            fn drop(&mut self) {
                self.0.recording = with_recording(|outer| outer?.release_nested().map(Box::new));
            }
        }
        with_recording(|outer| {
            outer.map(|outer| outer.nested.extend(self.recording.take().map(|own| *own)))
        });
        let _nested = Nested(self);
        work()
    }

    fn recording(&self) -> Result<&Recording> {
        self.recording
            .as_deref()
            .ok_or_else(|| Error::Gradient("this tape has recorded nothing".to_owned()))
    }

    /// The gradients of the sum of `output` times `seed`.
    ///
    /// # Safety
    ///
    /// `seed` is contiguous, and both have the elements that `element` gives.
    pub unsafe fn backward(
        &self,
        output: &RawArray,
        seed: &RawArray,
        element: &dyn Fn() -> Element,
    ) -> Result<RawGradients> {
        // SAFETY: the caller's guarantees are passed on.
        unsafe { self.recording()?.backward(output, seed, element) }
    }

    /// Goes backward likewise, and lists what each entry does.
    ///
    /// # Safety
    ///
    /// As for [`Self::backward`].
    pub unsafe fn report(
        &self,
        output: &RawArray,
        seed: &RawArray,
        element: &dyn Fn() -> Element,
    ) -> Result<Report> {
        let recording = self.recording()?;
        // SAFETY: the caller's guarantees are passed on.
        let start = unsafe { recording.start(output, seed, element) }?;
        suspended(|| recording.report(start, output.device()))
    }
}
