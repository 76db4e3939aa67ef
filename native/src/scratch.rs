//! The memory that generated CPU code uses besides its arrays.
//!
//! - A *trail* holds the state of one loop at each iteration, so that an adjoint can run the loop
//!   backwards. It lives only while one group of threads runs.
//! - A *journal* holds, for each thread, the values that the thread read and that an adjoint could
//!   not read again. It lives from the recorded launch until the tape is dropped.

use std::cell::UnsafeCell;
use std::collections::TryReserveError;
use std::mem::MaybeUninit;

/// The most threads that run as one group.
pub const MAX_LANES: usize = 64;

/// The most values that describe a fault.
pub const MAX_DETAILS: usize = 32;

/// A trail starts on a multiple of this many bytes.
pub const TRAIL_ALIGNMENT: usize = 64;

#[derive(Clone)]
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "only generated code reads it")] [u8; TRAIL_ALIGNMENT]);

/// The part of a trail that generated code reads.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TrailView {
    /// The first byte.
    pub data: *mut u8,
    /// How many bytes may be written.
    pub capacity: usize,
}

/// The state of one worker. Generated code addresses the public fields by their offsets.
#[repr(C)]
pub struct Scratch<'a> {
    /// One view for each trail of the kernel.
    pub trails: *const TrailView,
    /// How far the group that faulted is from the start of the first row that was to run.
    pub fault_group: u64,
    /// One bit for each lane that faulted.
    pub fault_lanes: u64,
    /// The values that describe the fault, for each lane. Clearing them would slow every launch.
    pub fault_details: MaybeUninit<[[u64; MAX_LANES]; MAX_DETAILS]>,
    views: Vec<TrailView>,
    storage: Vec<Vec<Line>>,
    journal: Option<&'a Journal>,
    journal_is_full: bool,
}

impl<'a> Scratch<'a> {
    /// Scratch for a kernel with no trails. It is large, so it is made in place and never moved.
    #[inline(always)]
    pub fn new(journal: Option<&'a Journal>) -> Self {
        Self {
            trails: std::ptr::null(),
            fault_group: 0,
            fault_lanes: 0,
            fault_details: MaybeUninit::uninit(),
            views: Vec::new(),
            storage: Vec::new(),
            journal,
            journal_is_full: false,
        }
    }

    /// Gives it `count` trails, which are empty.
    #[inline]
    pub fn add_trails(&mut self, count: usize) {
        if count > 0 {
            self.views.resize(count, TrailView { data: std::ptr::null_mut(), capacity: 0 });
            self.storage.resize(count, Vec::new());
            self.trails = self.views.as_ptr();
        }
    }

    /// Whether a value was left out of the journal for lack of memory.
    pub fn journal_is_full(&self) -> bool {
        self.journal_is_full
    }
}

/// The values that each thread of a recorded launch set aside, in the order it read them.
pub struct Journal(Vec<UnsafeCell<Vec<u64>>>);

// SAFETY: entries are reached only through `journal_push` and `journal_read`, whose callers
// guarantee that no entry is written while anything else uses it.
unsafe impl Sync for Journal {}

impl Journal {
    /// An empty journal for `threads` threads.
    pub fn new(threads: usize) -> Result<Self, TryReserveError> {
        let mut entries = Vec::new();
        entries.try_reserve_exact(threads)?;
        entries.resize_with(threads, UnsafeCell::default);
        Ok(Self(entries))
    }

    /// The memory that it takes.
    ///
    /// # Safety
    ///
    /// Nothing may append to it during the call.
    pub unsafe fn bytes(&self) -> usize {
        // SAFETY: the caller guarantees that no entry is being written.
        let words = self.0.iter().map(|entry| unsafe { &*entry.get() }.capacity());
        size_of_val(&self.0[..]) + size_of::<u64>() * words.sum::<usize>()
    }
}

/// Makes `trail` at least `bytes` long, keeping its contents. Returns false if memory ran out.
pub extern "C" fn grow_trail(scratch: &mut Scratch, trail: usize, bytes: usize) -> bool {
    const SMALLEST: usize = 4096;
    let storage = &mut scratch.storage[trail];
    let lines = bytes.saturating_mul(2).max(SMALLEST).div_ceil(TRAIL_ALIGNMENT);
    if storage.try_reserve_exact(lines - storage.len()).is_err() {
        return false;
    }
    storage.resize(lines, Line([0; TRAIL_ALIGNMENT]));
    let capacity = size_of_val(&storage[..]);
    scratch.views[trail] = TrailView { data: storage.as_mut_ptr().cast(), capacity };
    scratch.trails = scratch.views.as_ptr();
    true
}

/// Appends `bits` to the entry of `thread`. A thread past the end stands for an idle lane.
///
/// # Safety
///
/// Nothing else may use that thread's entry during the call.
pub unsafe extern "C" fn journal_push(scratch: &mut Scratch, thread: usize, bits: u64) {
    let Some(entry) = scratch.journal.and_then(|journal| journal.0.get(thread)) else { return };
    // SAFETY: the caller guarantees exclusive use of this entry.
    let entry = unsafe { &mut *entry.get() };
    if scratch.journal_is_full || entry.try_reserve(1).is_err() {
        scratch.journal_is_full = true;
    } else {
        entry.push(bits);
    }
}

/// The value that `thread` appended at `position`, or zero for an idle lane.
///
/// # Safety
///
/// Nothing may append to that thread's entry during the call.
pub unsafe extern "C" fn journal_read(scratch: &Scratch, thread: usize, position: usize) -> u64 {
    let Some(entry) = scratch.journal.and_then(|journal| journal.0.get(thread)) else { return 0 };
    // SAFETY: the caller guarantees that this entry is not being written.
    unsafe { &*entry.get() }.get(position).copied().unwrap_or(0)
}
