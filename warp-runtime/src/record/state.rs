//! What a tape shares with its spans: who it is, and what the host has read behind its back.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use crate::lineage::{Link, Sources, Time, Union, Variable};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A user's tape, which can be asked about any marked array.
    Public,
    /// A tape that is asked only about the arrays that were marked for it.
    Private,
    /// What records copies of marked arrays outside any recording. Every public tape follows it.
    Standing,
}

pub struct TapeState {
    pub id: Time,
    pub kind: Kind,
    /// The arrays that were marked for it are no older than this.
    pub first_variable: Variable,
    is_recording: AtomicBool,
    /// Whether it has recorded since it last went backward, and so may go on with that computation.
    is_open: AtomicBool,
    /// The earliest time in `reads`, to be checked at every launch.
    first_read: AtomicU64,
    reads: Mutex<Reads>,
}

#[derive(Default)]
struct Reads {
    /// Oldest first.
    all: Vec<Read>,
    /// How many came before the end of the latest recording. A backward pass forgets the rest.
    kept: usize,
}

/// The links of all that the host had read by `time`.
struct Read {
    time: Time,
    sources: Sources,
}

/// Past this many reads, the second counts from the time of the first, which can only refuse more.
const MOST_READS: usize = 32;

impl TapeState {
    pub fn new(kind: Kind) -> Arc<Self> {
        Arc::new(Self {
            id: Time::tick(),
            kind,
            first_variable: Variable::next(),
            is_recording: AtomicBool::new(false),
            is_open: AtomicBool::new(false),
            first_read: AtomicU64::new(Time::NEVER.0),
            reads: Mutex::default(),
        })
    }

    pub fn standing() -> Arc<Self> {
        static STANDING: LazyLock<Arc<TapeState>> =
            LazyLock::new(|| TapeState::new(Kind::Standing));
        STANDING.clone()
    }

    fn reads(&self) -> MutexGuard<'_, Reads> {
        self.reads.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_recording(&self) -> bool {
        self.is_recording.load(Relaxed)
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    pub fn start_recording(&self) {
        self.is_recording.store(true, Relaxed);
        self.is_open.store(true, Relaxed);
    }

    pub fn stop_recording(&self) {
        if self.first_read.load(Relaxed) != Time::NEVER.0 {
            let reads = &mut *self.reads();
            reads.kept = reads.all.len();
        }
        self.is_recording.store(false, Relaxed);
        self.is_open.store(self.kind == Kind::Public, Relaxed);
    }

    /// Ends a round: what the host read after its last recording is a constant to the next one.
    pub fn close(&self) {
        if self.is_open.swap(false, Relaxed) && self.first_read.load(Relaxed) != Time::NEVER.0 {
            let Reads { all, kept } = &mut *self.reads();
            all.truncate(*kept);
            self.first_read.store(all.first().map_or(Time::NEVER, |it| it.time).0, Relaxed);
        }
    }

    /// Notes that the host has read floats with these links, which are lost.
    pub fn note_read(&self, links: impl Iterator<Item = Link>) {
        if !self.is_open() {
            return;
        }
        let Reads { all: reads, kept } = &mut *self.reads();
        let known = reads.last().map(|read| read.sources.clone()).unwrap_or_default();
        let mut union = Union::default();
        union.include(&known);
        links.for_each(|link| union.add(link));
        let Some(sources) = union.replacing(&known) else { return };
        if reads.len() == MOST_READS {
            reads[0].sources = reads.remove(1).sources;
            *kept -= usize::from(*kept > 1);
        }
        let time = Time::tick();
        reads.push(Read { time, sources });
        self.first_read.fetch_min(time.0, Relaxed);
    }

    /// Adds the links of what the host could have put into floats that it gave by `host_time`.
    #[inline]
    pub fn add_reads(&self, host_time: Time, union: &mut Union) {
        if self.first_read.load(Relaxed) <= host_time.0 {
            let reads = self.reads();
            let latest = reads.all.iter().rfind(|read| read.time <= host_time);
            latest.iter().flat_map(|read| read.sources.links()).for_each(|&link| union.add(link));
        }
    }
}
