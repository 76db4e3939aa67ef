//! rustc's build of a kernel, which the debug device runs.
//!
//! A launch runs twice. The interpreter goes first: it finds faults, races and NaNs, and fills what
//! a tape needs. Then the arrays get their earlier contents back, and rustc's build of the kernel
//! runs one thread at a time, with its breakpoints and prints, and gives the result.

use std::any::Any;
use std::cell::RefCell;

use crate::error::Error;
use crate::shape::Shape;

thread_local! {
    /// The index of the kernel's thread that rustc's build is running.
    static THREAD: RefCell<Option<Vec<usize>>> = const { RefCell::new(None) };
}

/// Calls `act` with the index of the running thread, if there is one.
pub fn with_thread_index<R>(act: impl FnOnce(&[usize]) -> R) -> Option<R> {
    THREAD.with_borrow(|index| index.as_deref().map(act))
}

pub(crate) fn is_in_kernel() -> bool {
    THREAD.with_borrow(Option::is_some)
}

/// Calls `thread` for each index of `grid`, in row-major order.
pub fn run_threads(grid: &Shape, thread: &mut dyn FnMut()) {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            THREAD.set(None);
        }
    }
    let _leave = Leave;
    for mut rest in 0..grid.iter().product() {
        let mut index = grid.to_vec();
        for extent in index.iter_mut().rev() {
            (rest, *extent) = (rest / *extent, rest % *extent);
        }
        THREAD.set(Some(index));
        thread();
    }
}

/// The error for a panic that the interpreter did not foresee.
pub fn panicked(panic: Box<dyn Any + Send>) -> Error {
    Error::Device(format!("a kernel panicked on the debug device: {}", panic_text(&*panic)))
}

pub(crate) fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("with no message")
}
