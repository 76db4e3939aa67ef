//! What an array remembers of where its contents came from.

use std::sync::atomic::{AtomicU64, Ordering};

use super::{Node, with_recording};
use crate::tangent::Tangent;

/// A time on a clock that ticks whenever a recording starts or resumes, on any thread. A tape is
/// known by the epoch of its start.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epoch(u64);

static CLOCK: AtomicU64 = AtomicU64::new(0);

impl Epoch {
    #[inline]
    pub fn now() -> Self {
        Self(CLOCK.load(Ordering::Relaxed))
    }

    pub(super) fn tick() -> Self {
        Self(CLOCK.fetch_add(1, Ordering::Relaxed) + 1)
    }
}

/// A number that is greater than every earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Serial(u64);

impl Serial {
    pub fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// The mark of an array that gradients can be asked for.
pub struct Mark {
    /// This array, through writes and moves. A clone is another.
    pub identity: Serial,
    /// Its present contents, which its clones share until either is written.
    pub version: Serial,
    /// The identity of the array that these contents were first in.
    pub author: Serial,
    /// Whether the mark came by cloning.
    pub is_inherited: bool,
    /// The versions before and after this array's first write.
    pub first_write: Option<[Serial; 2]>,
}

impl Clone for Mark {
    fn clone(&self) -> Self {
        Self { identity: Serial::next(), is_inherited: true, first_write: None, ..*self }
    }
}

/// The tape that recorded the last write, and the node unless the contents are constant to it.
pub type Recorded = (Epoch, Option<Node>);

#[derive(Clone, Default)]
pub struct Lineage {
    pub(super) mark: Option<Mark>,
    pub(super) recorded: Option<Recorded>,
    /// The last epoch at which data from a marked array flowed towards these contents. A tape that
    /// had started by then, and did not record the write, has missed part of the computation.
    pub derived_at: Epoch,
    pub(crate) tangent: Option<Box<Tangent>>,
}

impl Lineage {
    /// Makes the array an input. One that is being tracked stays connected to its sources.
    pub fn mark(&mut self) {
        let identity = Serial::next();
        self.mark = Some(Mark {
            identity,
            version: identity,
            author: identity,
            is_inherited: false,
            first_write: None,
        });
        let tape = with_recording(|recording| recording.map(|recording| recording.id));
        if !matches!(self.recorded, Some((id, Some(_))) if Some(id) == tape) {
            (self.recorded, self.derived_at) = (None, Epoch::default());
        }
    }

    /// The lineage of an array that has the same mark, and was computed from nothing.
    pub fn without_past(&self) -> Self {
        Self { mark: self.mark.as_ref().map(|mark| Mark { ..*mark }), ..Self::default() }
    }

    /// Whether the array is an input, or has been computed from one on some tape.
    pub fn may_be_tracked(&self) -> bool {
        self.mark.is_some() || matches!(self.recorded, Some((_, Some(_))))
    }

    /// The `derived_at` of what is computed from this array now.
    #[inline]
    pub fn passes_on(&self) -> Epoch {
        if self.mark.is_some() { Epoch::now() } else { self.derived_at }
    }

    /// Starts a new version.
    #[inline]
    pub fn written(&mut self, recorded: Option<Recorded>, derived_at: Epoch) {
        if let Some(mark) = &mut self.mark {
            let version = Serial::next();
            mark.first_write.get_or_insert([mark.version, version]);
            (mark.version, mark.author) = (version, mark.identity);
        }
        (self.recorded, self.derived_at, self.tangent) = (recorded, derived_at, None);
    }
}
