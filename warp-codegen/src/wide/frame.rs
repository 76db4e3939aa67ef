//! The memory that generated code uses in place of the stack.
//!
//! ```text
//! header | exchange area | spilled registers | registers saved around a job
//! ```
//!
//! The exchange area holds values that one statement passes through memory.

use std::cell::Cell;
use std::mem::MaybeUninit;

use super::jobs::Job;
use crate::cpu::Call;

/// The start of a frame.
#[repr(C, align(64))]
pub struct Header<'a> {
    pub call: Call<'a>,
    pub jobs: *const Job,
    /// Which of the jobs the code is asking for.
    pub job: u32,
}

#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "only generated code reads it")] MaybeUninit<[u8; 64]>);

/// Each thread keeps its frame from one call to the next.
#[derive(Default)]
pub struct Frame(Vec<Line>);

thread_local! {
    static KEPT: Cell<Frame> = const { Cell::new(Frame(Vec::new())) };
}

impl Frame {
    /// Calls `run` with a frame of `bytes` that has room for a header, unless memory has run out.
    #[inline(always)]
    pub fn with<'a, R>(bytes: usize, run: impl FnOnce(*mut Header<'a>) -> R) -> Option<R> {
        assert!(bytes >= size_of::<Header>());
        let mut frame = KEPT.try_with(Cell::take).unwrap_or_default();
        frame.0.try_reserve(bytes.div_ceil(size_of::<Line>())).ok()?;
        let result = run(frame.0.as_mut_ptr().cast());
        _ = KEPT.try_with(|kept| kept.set(frame));
        Some(result)
    }
}
