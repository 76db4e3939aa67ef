//! The arrays that gradients can be asked for, and the names of their values.

use std::num::NonZero;
use std::ops::RangeInclusive;
use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Levels, Link, Time};
use crate::layout::Layout;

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

    /// Whether an entry made it.
    pub fn is_result(self) -> bool {
        self.series.get() & RECORDED != 0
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

/// A version, and how it began.
#[derive(Clone, Copy)]
pub struct Value {
    pub version: Version,
    pub born: Time,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The marking, so every tape takes it for an input.
    Marked,
    Written,
    /// A write that this tape alone recorded.
    RecordedBy(Time),
    RecordedBySeveral,
}

impl Value {
    /// Whether the tape that was made at `tape` certainly did not record it.
    pub fn is_input_to(&self, tape: Time) -> bool {
        self.born < tape
            || ![Origin::RecordedBy(tape), Origin::RecordedBySeveral].contains(&self.origin)
    }
}

/// What a marked array shares with its clones, from one unrecorded write to the next. Once nothing
/// has it, `wrt` cannot mean the inputs of that time, and a tape can let go of what leads only to them.
#[derive(Default)]
pub struct Token {
    /// The number of the original's version.
    latest: AtomicU64,
    /// The first read after the start of each recording, by a thread that was not recording. No other
    /// thread's tape can hear of that in time, so `wrt` looks here.
    reads: Mutex<Vec<Read>>,
    last_read: AtomicU64,
}

#[derive(Clone, Copy)]
struct Read {
    version: Version,
    time: Time,
    place: &'static Location<'static>,
}

/// How many of its latest reads a token keeps.
const MOST_READS: usize = 256;

impl Token {
    fn reads(&self) -> MutexGuard<'_, Vec<Read>> {
        self.reads.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Earlier values of an array that `wrt` may mean.
#[derive(Clone, Default)]
pub struct Past {
    /// The version that it had as a clone, and when it was first written.
    pub parent: Option<(Version, Time)>,
    parent_token: Option<Arc<Token>>,
    /// If it was a view then: its layout, and the length of the storage. Its own first version is
    /// only the copy of that view.
    pub parent_view: Option<(Layout, usize)>,
    /// The latest that it held when some recording ended.
    pub last_recorded: Option<Value>,
}

/// What makes an array one that gradients can be asked for.
pub struct Mark {
    pub value: Value,
    /// Whether the array is a clone or a view that has not been written. It has the version of the
    /// original, and its first write makes it a variable of its own.
    pub is_clone: bool,
    is_stand_in: bool,
    pub past: Option<Box<Past>>,
    /// The only tape that asks for it, if a function such as `value_and_gradient` marked it for
    /// its own. Recordings around that tape need not record what depends on it alone.
    pub private_to: Option<Time>,
    pub token: Arc<Token>,
}

impl Mark {
    pub fn new(private_to: Option<Time>) -> Self {
        let version = first_version(private_to);
        Self {
            value: Value { version, born: Time::tick(), origin: Origin::Marked },
            is_clone: false,
            is_stand_in: false,
            past: None,
            private_to,
            token: Arc::default(),
        }
    }

    /// The link to its version.
    #[inline]
    pub fn link(&self, followed: Levels) -> Link {
        let mut link = Link::to(self.value.version, followed);
        link.is_from_state = self.is_stand_in;
        link
    }

    /// Whether the array that is its variable still has its version.
    pub fn is_latest(&self) -> bool {
        self.token.latest.load(Relaxed) == self.value.version.number
    }

    /// Starts the next version.
    #[inline]
    pub fn advance(&mut self, origin: Origin) {
        let old = self.value;
        self.value.born = Time::tick();
        self.value.origin = origin;
        if std::mem::take(&mut self.is_clone) {
            let past = self.past.get_or_insert_default();
            past.parent = Some((old.version, self.value.born));
            past.parent_token = Some(std::mem::take(&mut self.token));
            self.value.version = first_version(self.private_to);
        } else {
            self.value.version.number += 1;
            self.token.latest.store(self.value.version.number, Relaxed);
        }
        if old.born <= Time::last_recording() {
            self.past.get_or_insert_default().last_recorded = Some(old);
        }
        if origin == Origin::Written {
            self.past.iter_mut().for_each(|past| past.parent_token = None);
            if (Arc::strong_count(&self.token), Arc::weak_count(&self.token)) != (1, 0) {
                self.renew_token();
            }
        }
    }

    /// Takes over from `old`, the mark of the `view` whose elements this array was given.
    pub fn succeed(&mut self, old: Self, view: (Layout, usize)) {
        self.past = Some(Box::new(Past {
            parent: Some((old.value.version, self.value.born)),
            parent_token: Some(old.token),
            parent_view: Some(view),
            last_recorded: Some(old.value).filter(|it| it.born <= Time::last_recording()),
        }));
    }

    fn renew_token(&mut self) {
        let number = self.value.version.number;
        let mut reads = self.token.reads().clone();
        reads.retain(|read| read.version.number + 1 >= number);
        self.token =
            Arc::new(Token { latest: number.into(), reads: reads.into(), last_read: 0.into() });
    }

    pub fn note_read(&self, place: &'static Location<'static>) {
        if self.token.last_read.load(Relaxed) < Time::last_start().0 {
            let mut reads = self.token.reads();
            if reads.len() == MOST_READS {
                reads.remove(0);
            }
            let time = Time::tick();
            reads.push(Read { version: self.value.version, time, place });
            self.token.last_read.store(time.0, Relaxed);
        }
    }

    /// Where `version` was read within any of the `periods`.
    pub fn read_within(
        &self,
        version: Version,
        periods: &[RangeInclusive<Time>],
    ) -> Option<&'static Location<'static>> {
        let is_within = |time| periods.iter().any(|period| period.contains(&time));
        let reads = self.token.reads();
        reads.iter().find(|it| it.version == version && is_within(it.time)).map(|it| it.place)
    }

    /// A copy that stands for the array itself during a capture, whose writes leave this one alone.
    pub fn stand_in(&self) -> Self {
        let mut copy = Self { is_clone: self.is_clone, past: self.past.clone(), ..self.clone() };
        copy.is_stand_in = true;
        copy.renew_token();
        copy
    }
}

fn first_version(private_to: Option<Time>) -> Version {
    Version { variable: Variable::new(if private_to.is_some() { PRIVATE } else { 0 }), number: 0 }
}

impl Clone for Mark {
    #[inline]
    fn clone(&self) -> Self {
        Self { is_clone: true, past: None, token: self.token.clone(), ..*self }
    }
}
