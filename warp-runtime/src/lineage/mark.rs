//! The arrays that gradients can be asked for, and the names of their values.

use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Time;

/// A marked array, through its writes and moves. The highest bits give its kind, and the rest count
/// up, so that the links to arrays that were marked together make one range.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Variable(pub u64);

const RECORDED: u64 = 1 << 63;
const PRIVATE: u64 = 1 << 62;
const PROBE: u64 = 1 << 61;
const KIND: u64 = RECORDED | PRIVATE | PROBE;

static NEXT: AtomicU64 = AtomicU64::new(1);

impl Variable {
    fn new(kind: u64) -> Self {
        Self(NEXT.fetch_add(1, Relaxed) | kind)
    }

    /// One that no array has. A link to it shows where some data go, and how.
    pub fn probe() -> Self {
        Self::new(PROBE)
    }

    /// The least of those that are yet to be made.
    pub fn next() -> Self {
        Self(NEXT.load(Relaxed))
    }

    pub fn is_probe(self) -> bool {
        self.0 & PROBE != 0
    }

    pub fn is_private(self) -> bool {
        self.0 & PRIVATE != 0
    }

    pub fn has_kind_of(self, other: Self) -> bool {
        self.0 & KIND == other.0 & KIND
    }

    /// Whether it was made once [`Self::next`] had given `first`.
    pub fn is_since(self, first: Self) -> bool {
        self.0 & !KIND >= first.0
    }
}

/// The contents of a marked array between two writes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Version {
    pub variable: Variable,
    /// How many writes came before.
    pub number: u64,
}

/// Contents that have a gradient. They are a version, or else were made by a recorded entry.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node {
    /// The variable, or the recording.
    series: NonZero<u64>,
    index: u64,
}

impl Node {
    #[inline]
    pub fn of(version: Version) -> Self {
        let series = NonZero::new(version.variable.0).expect("variables count from one");
        Self { series, index: version.number }
    }

    /// The first of a new series.
    pub fn first() -> Self {
        Self::of(Version { variable: Variable::new(RECORDED), number: 0 })
    }

    /// Returns this one, and becomes the next of its series.
    #[inline]
    pub fn advance(&mut self) -> Self {
        std::mem::replace(self, Self { index: self.index + 1, ..*self })
    }

    /// Whether it comes from `start` on, and before `end`, in their series.
    pub fn lies_in(self, start: Self, end: Self) -> bool {
        self.series == start.series && (start.index..end.index).contains(&self.index)
    }

    /// Whether its series began once [`Variable::next`] had given `first`.
    pub fn is_since(self, first: Variable) -> bool {
        Variable(self.series.get()).is_since(first)
    }
}

/// What makes an array one that gradients can be asked for.
pub struct Mark {
    pub version: Version,
    /// When that version began.
    pub born: Time,
    /// Whether a write began it. Otherwise the marking did, and every tape takes it for an input.
    pub is_written: bool,
    /// Whether the array is a clone or a view that has not been written. It has the version of the
    /// original, and its first write makes it a variable of its own.
    pub is_clone: bool,
    /// The version that it had as a clone, and when that write came.
    pub parent: Option<(Version, Time)>,
    /// The only tape that asks for it, if a function such as `value_and_gradient` marked it for
    /// its own. Recordings around that tape need not record what depends on it alone.
    pub private_to: Option<Time>,
    /// Shared by the arrays for which `wrt` could still mean the same input. Once they are gone, a
    /// tape can let go of what leads only to that.
    pub token: Arc<()>,
}

impl Mark {
    pub fn new(private_to: Option<Time>) -> Self {
        Self {
            version: first_version(private_to),
            born: Time::tick(),
            is_written: false,
            is_clone: false,
            parent: None,
            private_to,
            token: Arc::default(),
        }
    }

    /// Starts the next version.
    #[inline]
    pub fn advance(&mut self, is_recorded: bool) {
        self.born = Time::tick();
        if std::mem::take(&mut self.is_clone) {
            self.parent = Some((self.version, self.born));
            self.version = first_version(self.private_to);
        } else {
            self.version.number += 1;
        }
        self.is_written = true;
        if !is_recorded && (Arc::strong_count(&self.token), Arc::weak_count(&self.token)) != (1, 0)
        {
            self.token = Arc::default();
        }
    }

    /// A copy that stands for the array itself, and not for a clone.
    pub fn stand_in(&self) -> Self {
        Self { token: self.token.clone(), ..*self }
    }
}

fn first_version(private_to: Option<Time>) -> Version {
    Version { variable: Variable::new(if private_to.is_some() { PRIVATE } else { 0 }), number: 0 }
}

impl Clone for Mark {
    #[inline]
    fn clone(&self) -> Self {
        Self { is_clone: true, parent: None, ..self.stand_in() }
    }
}
