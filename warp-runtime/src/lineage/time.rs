//! The order of events, across threads.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A reading of a clock that only [`Time::tick`] moves. The default is before all others.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

static CLOCK: AtomicU64 = AtomicU64::new(0);

static LAST_START: AtomicU64 = AtomicU64::new(0);
static LAST_RECORDING: AtomicU64 = AtomicU64::new(0);

impl Time {
    pub const NEVER: Self = Self(u64::MAX);

    #[inline]
    pub fn now() -> Self {
        Self(CLOCK.load(Relaxed))
    }

    /// The time at which a recording starts.
    pub fn start_recording() -> Self {
        let time = Self::tick();
        LAST_START.fetch_max(time.0, Relaxed);
        time
    }

    /// When a recording last started, on any thread.
    pub fn last_start() -> Self {
        Self(LAST_START.load(Relaxed))
    }

    /// The time at which a recording ends.
    pub fn end_recording() -> Self {
        let time = Self::tick();
        LAST_RECORDING.fetch_max(time.0, Relaxed);
        time
    }

    /// When a recording last ended, on any thread.
    #[inline]
    pub fn last_recording() -> Self {
        Self(LAST_RECORDING.load(Relaxed))
    }

    /// A time that is later than every earlier reading.
    #[inline]
    pub fn tick() -> Self {
        Self(CLOCK.fetch_add(1, Relaxed) + 1)
    }
}
