//! The tape, and the derivatives that are built on it. [`lineage`](crate::lineage) has its model, and
//! [`record`](crate::record) what it holds.

mod backward;
mod checkpoint;
mod gradients;
mod marks;
mod operation;
mod report;
mod second;

use std::panic::Location;
use std::sync::Arc;

pub use self::checkpoint::checkpoint;
pub use self::gradients::RawGradients;
pub use self::marks::{copying, is_differentiated};
pub use self::operation::{apply, note_derived};
pub use self::report::{LaunchReport, Report};
use crate::context;
use crate::lineage::Node;
use crate::record::{Book, Kind, TapeState};

/// A record of launches on untyped arrays.
pub struct RawTape {
    state: Arc<TapeState>,
    book: Book,
    next: Node,
}

impl Default for RawTape {
    fn default() -> Self {
        Self::new(Kind::Public)
    }
}

impl RawTape {
    fn new(kind: Kind) -> Self {
        Self { state: TapeState::new(kind), book: Book::default(), next: Node::first() }
    }

    /// A tape that waits for each launch, and notes how long it took.
    pub fn timed() -> Self {
        let mut tape = Self::default();
        tape.book.is_timed = true;
        tape
    }

    /// A tape that follows only the arrays that are given to [`Self::mark`].
    pub fn private() -> Self {
        Self::new(Kind::Private)
    }

    /// Runs `work`, and records the launches that it makes on this thread.
    #[track_caller]
    pub fn record<R>(&mut self, work: impl FnOnce() -> R) -> R {
        self.enter(Location::caller());
        context::scope(work, || self.leave())
    }

    fn enter(&mut self, place: &'static Location<'static>) {
        let mut book = std::mem::take(&mut self.book);
        if !self.state.is_open() {
            book.round += 1;
            book.inputs = Some(Arc::new(book.inputs.map(|it| it.next_round()).unwrap_or_default()));
        }
        book.recordings += 1;
        book.place = place;
        self.state.start_recording();
        context::with(|work| {
            work.recorder.add_listener(&self.state);
            work.recorder.enter(&self.state, book, self.next);
        });
    }

    fn leave(&mut self) {
        let level = context::with(|work| work.recorder.leave());
        self.state.stop_recording();
        self.next = level.next;
        self.book = level.finish();
    }
}

impl Drop for RawTape {
    fn drop(&mut self) {
        self.state.close();
        for span in self.book.spans.iter().rev().filter_map(std::sync::Weak::upgrade) {
            // The lock is released before the entries go, since they may own users' closures.
            let contents = span.contents().take();
            drop(contents);
        }
    }
}
