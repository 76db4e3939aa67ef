//! Host memory from the global allocator, with large blocks kept for reuse.
//!
//! Faulting in fresh pages costs more than most kernels, and a gradient needs the same sizes on
//! every call. Blocks are kept only while the total stays within what was once in use at one time,
//! so keeping them never raises the peak.

use std::alloc::{Layout, alloc, alloc_zeroed, dealloc};
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The allocator itself reuses smaller blocks.
const KEPT_BYTES: usize = 128 << 10;
const CACHE_LINE: usize = 64;
/// Asking for more would make the allocator clear zeroed pages by hand.
const ALLOCATOR_ALIGNMENT: usize = 16;

/// A block of the global allocator.
struct Block {
    base: NonNull<u8>,
    layout: Layout,
}

// SAFETY: a block is plain memory, which its owner may free or share on any thread.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    fn new(layout: Layout, zeroed: bool) -> Option<Self> {
        // SAFETY: the size includes a cache line of slack, so it is not zero.
        let base =
            NonNull::new(unsafe { if zeroed { alloc_zeroed(layout) } else { alloc(layout) } })?;
        #[cfg(target_os = "linux")]
        prefer_huge_pages(base, layout.size());
        Some(Self { base, layout })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the block was allocated with this layout.
        unsafe { dealloc(self.base.as_ptr(), self.layout) }
    }
}

/// Huge pages make first touches and streaming over a large array much faster.
#[cfg(target_os = "linux")]
fn prefer_huge_pages(base: NonNull<u8>, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = base.align_offset(HUGE_PAGE);
    let whole = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if whole > 0 {
        // SAFETY: the range lies in the block, and the advice changes none of its contents.
        unsafe { libc::madvise(base.add(skipped).as_ptr().cast(), whole, libc::MADV_HUGEPAGE) };
    }
}

/// The large blocks that are free, and totals in bytes of large blocks.
struct Pool {
    free: BTreeMap<usize, Vec<Block>>,
    kept: usize,
    in_use: usize,
    most_in_use: usize,
}

fn pool() -> MutexGuard<'static, Pool> {
    static POOL: Mutex<Pool> =
        Mutex::new(Pool { free: BTreeMap::new(), kept: 0, in_use: 0, most_in_use: 0 });
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    fn take_kept(&mut self, size: usize) -> Option<Block> {
        let blocks = self.free.get_mut(&size)?;
        let block = blocks.pop();
        if blocks.is_empty() {
            self.free.remove(&size);
        }
        self.kept -= size;
        block
    }

    fn keep_at_most(&mut self, bytes: usize) {
        while self.kept > bytes
            && let Some((&size, _)) = self.free.first_key_value()
        {
            self.take_kept(size);
        }
    }

    /// A block, and whether it has been used before.
    fn take(&mut self, layout: Layout, zeroed: bool) -> Option<(Block, bool)> {
        let in_use = self.in_use.checked_add(layout.size())?;
        let taken = match self.take_kept(layout.size()) {
            Some(block) => (block, true),
            None => {
                self.keep_at_most(self.most_in_use.saturating_sub(in_use));
                (Block::new(layout, zeroed)?, false)
            }
        };
        self.in_use = in_use;
        self.most_in_use = self.most_in_use.max(in_use);
        Some(taken)
    }
}

/// Frees the blocks that are kept for reuse.
pub fn release_kept() {
    let mut pool = pool();
    pool.keep_at_most(0);
    pool.most_in_use = pool.in_use;
}

/// Memory that starts on a cache line.
pub struct Allocation(ManuallyDrop<Block>);

impl Allocation {
    pub fn new(bytes: usize, zeroed: bool) -> Option<Self> {
        let layout =
            Layout::from_size_align(bytes.checked_add(CACHE_LINE)?, ALLOCATOR_ALIGNMENT).ok()?;
        let (block, is_used) = if layout.size() < KEPT_BYTES {
            (Block::new(layout, zeroed)?, false)
        } else {
            pool().take(layout, zeroed)?
        };
        if zeroed && is_used {
            // SAFETY: the block has this size, and nothing else refers to it.
            unsafe { super::fill_bytes(block.base.as_ptr(), None, layout.size()) };
        }
        Some(Self(ManuallyDrop::new(block)))
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.0.base.as_ptr().map_addr(|address| address.next_multiple_of(CACHE_LINE))
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let block = unsafe { ManuallyDrop::take(&mut self.0) };
        let size = block.layout.size();
        if size >= KEPT_BYTES {
            let mut pool = pool();
            pool.in_use -= size;
            pool.kept += size;
            pool.free.entry(size).or_default().push(block);
        }
    }
}
