//! Runs work that needs more stack than its caller can be trusted to have.
//!
//! A thread that launches kernels may have as little as 128 KB.

use std::io::ErrorKind;

use crate::Error;
use crate::ir::Function;

/// Enough for whatever recurses over nested calls and blocks, up to the front end's limits. The
/// system provides only the pages that are touched.
pub const DEEP_STACK_BYTES: usize = 256 << 20;

/// Blocks that nest no deeper than this can be followed on any stack.
const SHALLOW: usize = 16;

/// Runs `work` on a thread with a stack of `bytes`, and waits for it. A panic is passed on.
///
/// # Safety
///
/// `work` and its result need not be `Send`, since the caller does nothing meanwhile. But they must
/// not depend on which thread they are on, as a lock's guard or a thread-local does.
pub unsafe fn with_stack<R>(bytes: usize, work: impl FnOnce() -> R) -> Result<R, ErrorKind> {
    struct Lent<T>(T);
    // SAFETY: one thread at a time has it, and the caller vouches that any thread will do.
    unsafe impl<T> Send for Lent<T> {}

    impl<R, F: FnOnce() -> R> Lent<F> {
        fn run(self) -> Lent<R> {
            Lent(self.0())
        }
    }

    let work = Lent(work);
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("wp-deep-stack".into()).stack_size(bytes);
        let thread = thread.spawn_scoped(scope, || work.run()).map_err(|error| error.kind())?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).0)
    })
}

/// Runs part of the compiler on a thread of its own, with a stack of [`DEEP_STACK_BYTES`].
pub fn with_deep_stack<R: Send>(
    work: impl FnOnce() -> Result<R, Error> + Send,
) -> Result<R, Error> {
    let _span = tracing::debug_span!("compile").entered();
    // SAFETY: both are `Send`.
    unsafe { with_stack(DEEP_STACK_BYTES, work) }.map_err(Error::Thread)?
}

/// Whether recursion over the blocks of `function` needs a deep stack.
pub(crate) fn is_deep(function: &Function) -> bool {
    let mut level = vec![&function.body];
    for _ in 0..SHALLOW {
        level = level.iter().flat_map(|block| &block.insts).flat_map(|it| it.op.blocks()).collect();
    }
    !level.is_empty()
}
