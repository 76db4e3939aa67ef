//! The compiler of `wp`. It knows nothing of arrays' memory or of devices.
//!
//! ```text
//! frontend → ir → passes → autodiff → passes → lower ─┬→ simd ─┬→ wide
//!                                                     │        └→ cranelift
//!                                                     └→ cuda
//! ```

pub mod analysis;
pub mod autodiff;
pub mod cpu;
mod cranelift;
pub mod cuda;
mod error;
pub mod frontend;
pub mod interpreter;
pub mod ir;
pub mod lower;
pub mod passes;
pub mod simd;
mod wide;

pub use error::{Error, FaultReport};

#[cfg(not(all(target_pointer_width = "64", target_endian = "little")))]
compile_error!("wp needs a 64-bit, little-endian target");

/// The most axes that an array or a grid has.
pub const MAX_RANK: usize = 8;

/// Runs part of the compiler on a thread of its own. Passes recurse over nested calls and blocks,
/// up to the front end's limits, and the caller's stack may be too small for that.
pub fn with_deep_stack<R: Send>(
    work: impl FnOnce() -> Result<R, Error> + Send,
) -> Result<R, Error> {
    const STACK_BYTES: usize = 256 << 20;
    let _span = tracing::debug_span!("compile").entered();
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("wp-compiler".into()).stack_size(STACK_BYTES);
        let thread =
            thread.spawn_scoped(scope, work).map_err(|error| Error::Thread(error.kind()))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// What a kernel's `print!` does. It cannot unwind into generated code, so if formatting or the
/// output fails, the text is lost.
pub fn print(format: &ir::Format, values: &[ir::Const]) {
    _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| print!("{}", format(values))));
}
