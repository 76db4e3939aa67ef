//! The host's memory and workers, which every device uses for transfers.

mod chunks;
mod memory;
mod pool;

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

pub use self::chunks::Chunks;
pub use self::memory::{Allocation, release_kept};
pub use self::pool::Pool;
use crate::error::{Error, Result};

/// Lets workers share a launch's addresses.
pub struct Shared<T>(pub T);

// SAFETY: the addresses are used only to run chunks, which touch disjoint elements unless the
// kernel itself has a race, and then only generated code is involved.
unsafe impl<T> Sync for Shared<T> {}

impl<T: Copy> Shared<T> {
    pub fn get(&self) -> T {
        self.0
    }
}

/// Copies `bytes` from `source`, or else clears them, on every worker if they are many.
///
/// # Safety
///
/// Both are valid for that many bytes and do not overlap, and nothing else uses `destination`.
pub unsafe fn fill_bytes(destination: *mut u8, source: Option<*const u8>, bytes: usize) {
    const PIECE: usize = 256 << 10;
    let places = Shared((destination, source));
    // SAFETY: the caller vouches for all the bytes, and each range is filled once.
    let fill = |range: Range<usize>| unsafe {
        let (destination, source) = places.get();
        match (destination.add(range.start), source) {
            (start, Some(source)) => {
                start.copy_from_nonoverlapping(source.add(range.start), range.len())
            }
            (start, None) => start.write_bytes(0, range.len()),
        }
    };
    match (bytes >= 2 * PIECE).then(Pool::global) {
        Some(Ok(pool)) => {
            let chunks = Chunks::new((bytes / PIECE).min(4 * pool.workers()), bytes, 4096);
            pool.for_each(chunks.count, &|k| fill(chunks.range(k)));
        }
        _ => fill(0..bytes),
    }
}

/// Shares host code among the CPU's workers.
pub fn for_each_in_parallel<T: Send>(items: Vec<T>, run: impl Fn(T) + Sync) -> Result<()> {
    let (count, left) = (items.len(), Mutex::new(items.into_iter()));
    let next = || left.lock().unwrap_or_else(PoisonError::into_inner).next();
    Pool::global().map(|pool| pool.for_each(count, &|_| next().into_iter().for_each(&run)))
}

/// Makes room in `list` for one more item, each of which comes with a few small allocations.
///
/// Those cannot report a failure, so a long list now and then makes sure that the next ones will fit.
#[inline]
pub fn make_room<T>(list: &mut Vec<T>, what: &str) -> Result<()> {
    const LONG: usize = 16 << 10;
    const PERIOD: usize = 1 << 10;
    const HEADROOM: usize = 2 << 20;
    let has_headroom = || {
        let mut probe = Vec::<u8>::new();
        let fits = probe.try_reserve_exact(HEADROOM).is_ok();
        std::hint::black_box(probe);
        fits
    };
    let is_due = list.len() >= LONG && list.len().is_multiple_of(PERIOD);
    match list.try_reserve(1).is_ok() && (!is_due || has_headroom()) {
        true => Ok(()),
        false => Err(Error::OutOfMemory(format!("{what}, after {}", list.len()))),
    }
}
