//! The threads that share a launch with its caller.
//!
//! The caller claims items like any worker and waits for items, not for workers, so a worker that
//! is slow to wake costs only the call that wakes it. Workers stay awake for a moment after a job,
//! because launches come in runs. Waking a pool through a channel or a work-stealing queue takes
//! longer than most launches do.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

const STAY_AWAKE: Duration = Duration::from_micros(200);
const MAX_WORKERS: usize = 1024;

struct Job<'a> {
    run: &'a (dyn Fn(usize) + Sync),
    finished: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// Whether a caller has the workers. Another runs its items alone rather than wait.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);
static JOB: AtomicPtr<Job> = AtomicPtr::new(std::ptr::null_mut());
/// The job's number of items in the high half, and the next to be claimed in the low half.
static TICKET: AtomicU64 = AtomicU64::new(0);

struct Helper {
    thread: Thread,
    is_asleep: &'static AtomicBool,
}

pub struct Pool {
    helpers: Vec<Helper>,
}

impl Pool {
    pub fn global() -> Result<&'static Self> {
        static POOL: LazyLock<Result<Pool, String>> = LazyLock::new(Pool::start);
        POOL.as_ref().map_err(|cause| Error::Device(cause.clone()))
    }

    fn start() -> Result<Self, String> {
        let workers = match std::env::var("WP_THREADS") {
            Ok(text) => {
                text.trim().parse().ok().filter(|count| (1..=MAX_WORKERS).contains(count)).ok_or(
                    format!("WP_THREADS is `{text}`, not a number from 1 to {MAX_WORKERS}"),
                )?
            }
            Err(_) => thread::available_parallelism().map_or(1, usize::from),
        };
        let spawn = |number| {
            let is_asleep = &*Box::leak(Box::new(AtomicBool::new(false)));
            let handle =
                thread::Builder::new().name(format!("wp-{number}")).spawn(|| help(is_asleep));
            let handle =
                handle.map_err(|error| format!("cannot start worker {number}: {error}"))?;
            Ok(Helper { thread: handle.thread().clone(), is_asleep })
        };
        Ok(Self { helpers: (1..workers).map(spawn).collect::<Result<_, String>>()? })
    }

    /// The number of threads that run a job, the caller included.
    pub fn workers(&self) -> usize {
        self.helpers.len() + 1
    }

    /// Calls `run` with each number below `items`, which are claimed in order.
    pub fn for_each(&self, items: usize, run: &(dyn Fn(usize) + Sync)) {
        if items < 2 || IS_TAKEN.swap(true, Acquire) {
            return (0..items).for_each(run);
        }
        let job = Job { run, finished: AtomicUsize::new(0), panic: Mutex::new(None) };
        JOB.store((&raw const job).cast_mut().cast(), Relaxed);
        TICKET.store(u64::from(u32::try_from(items).expect("a job has few items")) << 32, SeqCst);
        for helper in self.helpers.iter().take(items - 1) {
            if helper.is_asleep.load(SeqCst) {
                helper.thread.unpark();
            }
        }
        while run_one() {}
        while job.finished.load(Acquire) < items {
            thread::yield_now();
        }
        IS_TAKEN.store(false, Release);
        if let Some(panic) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            resume_unwind(panic);
        }
    }
}

fn has_items(ticket: u64) -> bool {
    (ticket as u32) < (ticket >> 32) as u32
}

/// Claims and runs an item, if one is left.
fn run_one() -> bool {
    let Ok(ticket) =
        TICKET.try_update(AcqRel, Acquire, |ticket| has_items(ticket).then_some(ticket + 1))
    else {
        return false;
    };
    // SAFETY: the job was published before its ticket, and its caller keeps it alive until the item
    // that was just claimed is counted as finished, which is the last use of it here.
    let job = unsafe { &*JOB.load(Relaxed) };
    if let Err(panic) = catch_unwind(AssertUnwindSafe(|| (job.run)(ticket as u32 as usize))) {
        *job.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
    }
    job.finished.fetch_add(1, Release);
    true
}

fn help(is_asleep: &AtomicBool) {
    loop {
        while run_one() {}
        let idle_since = Instant::now();
        while !has_items(TICKET.load(Relaxed)) && idle_since.elapsed() < STAY_AWAKE {
            // Spinning without yielding can hold up a caller that shares this core.
            thread::yield_now();
        }
        is_asleep.store(true, SeqCst);
        if !has_items(TICKET.load(SeqCst)) {
            thread::park();
        }
        is_asleep.store(false, Relaxed);
    }
}
