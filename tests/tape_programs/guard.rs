//! An allocator that puts each array's buffer against an inaccessible page, so that an overrun
//! crashes at once, and a handler that says which seed crashed.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{c_int, c_void};
use std::io::Write;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Buffers are the allocations with exactly this alignment.
const BUFFER_ALIGN: usize = 16;
const NO_ACCESS: c_int = 0;
const READ_WRITE: c_int = 3;
const PRIVATE_ANONYMOUS: c_int = if cfg!(target_os = "linux") { 0x22 } else { 0x1002 };
const SIGABRT: c_int = 6;
const SIGBUS: c_int = if cfg!(target_os = "linux") { 7 } else { 10 };
const SIGSEGV: c_int = 11;

unsafe extern "C" {
    safe fn getpagesize() -> c_int;
    fn mmap(
        at: *mut u8,
        len: usize,
        access: c_int,
        flags: c_int,
        file: c_int,
        from: i64,
    ) -> *mut u8;
    fn mprotect(at: *mut u8, len: usize, access: c_int) -> c_int;
    fn munmap(at: *mut u8, len: usize) -> c_int;
    fn signal(number: c_int, handler: Option<extern "C" fn(c_int)>) -> usize;
    fn write(file: c_int, bytes: *const c_void, len: usize) -> isize;
}

static SEED: AtomicU64 = AtomicU64::new(0);

/// From now on, the guard page is after each new buffer if `seed` is even, and otherwise before it.
pub fn begin(seed: u64) {
    SEED.store(seed, Relaxed);
}

pub fn name_the_seed_of_a_crash() {
    for number in [SIGABRT, SIGBUS, SIGSEGV] {
        // SAFETY: the handler neither allocates nor locks.
        unsafe { signal(number, Some(on_crash)) };
    }
}

extern "C" fn on_crash(number: c_int) {
    let seed = SEED.load(Relaxed);
    let mut line = std::io::Cursor::new([0; 128]);
    _ = writeln!(line, "crashed: WP_SEEDS={seed}..{} prints the program", seed + 1);
    // SAFETY: the bytes are the line's own. With no handler, the repeated signal ends the process.
    unsafe {
        write(2, line.get_ref().as_ptr().cast(), line.position() as usize);
        signal(number, None);
    }
}

/// Single pages between guards that are free for reuse. Each begins with the next one's address.
struct FreePages {
    first: *mut u8,
}

// SAFETY: the pages belong to the list alone, and not to a thread.
unsafe impl Send for FreePages {}

fn free_pages() -> MutexGuard<'static, FreePages> {
    static PAGES: Mutex<FreePages> = Mutex::new(FreePages { first: null_mut() });
    PAGES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `len` bytes, in whole pages, with a guard page at each end. Null if the system has none.
fn guarded_pages(len: usize, page: usize) -> *mut u8 {
    let mut free = free_pages();
    let first = free.first;
    if len == page && !first.is_null() {
        // SAFETY: a page in the list is readable, and begins with an address.
        free.first = unsafe { first.cast::<*mut u8>().read() };
        return first;
    }
    // SAFETY: the mapping is new, and only its inner pages are opened.
    unsafe {
        let start = mmap(null_mut(), len + 2 * page, NO_ACCESS, PRIVATE_ANONYMOUS, -1, 0);
        if start.addr() == usize::MAX || mprotect(start.add(page), len, READ_WRITE) != 0 {
            return null_mut();
        }
        start.add(page)
    }
}

struct Guarded;

#[global_allocator]
static ALLOCATOR: Guarded = Guarded;

// SAFETY: each buffer is aligned, and has pages of its own until it is freed. The layout alone
// decides whether `System` serves a block, so both methods agree.
unsafe impl GlobalAlloc for Guarded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() != BUFFER_ALIGN {
            // SAFETY: the caller's promises are passed on.
            return unsafe { System.alloc(layout) };
        }
        let page = getpagesize() as usize;
        let size = layout.pad_to_align().size();
        let len = size.next_multiple_of(page);
        let pages = guarded_pages(len, page);
        if pages.is_null() {
            return pages;
        }
        let offset = if SEED.load(Relaxed).is_multiple_of(2) { len - size } else { 0 };
        // SAFETY: the buffer lies within the pages.
        unsafe {
            let buffer = pages.add(offset);
            // A float that is read before it is written is then a NaN.
            buffer.write_bytes(0xff, size);
            buffer
        }
    }

    unsafe fn dealloc(&self, buffer: *mut u8, layout: Layout) {
        if layout.align() != BUFFER_ALIGN {
            // SAFETY: `System` made this block.
            return unsafe { System.dealloc(buffer, layout) };
        }
        let page = getpagesize() as usize;
        let len = layout.size().next_multiple_of(page);
        let pages = buffer.map_addr(|address| address - address % page);
        if len > page {
            // SAFETY: this is the whole mapping that `guarded_pages` made, and it is no longer used.
            unsafe { munmap(pages.sub(page), len + 2 * page) };
            return;
        }
        let mut free = free_pages();
        // SAFETY: the page is writable and holds the buffer, which is no longer used.
        unsafe {
            buffer.write_bytes(0xff, layout.size());
            pages.cast::<*mut u8>().write(free.first);
        }
        free.first = pages;
    }
}
