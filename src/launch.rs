//! Kernels with their arguments, and launching them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use wp_codegen::frontend::{Define, Type};
use wp_codegen::{DEEP_STACK_BYTES, with_stack};
use wp_runtime::{Arguments, Error, Inspection, Kernel, KernelCache, Result, Shape};

use crate::Argument;

/// A kernel and its arguments. Calling a `#[kernel]` function makes one, and [`launch`] runs it.
///
/// `A` is the arguments as nested pairs: `(first, (second, ()))`.
#[must_use = "a kernel does nothing until it is passed to `wp::launch`"]
pub struct Launch<A> {
    kernel: Kernel,
    args: A,
    /// One thread, as rustc compiled it.
    native: fn(A),
    operation: Option<&'static str>,
}

/// What a `#[kernel]` function does.
///
/// # Safety
///
/// `define` gives the body of `native`, whose parameters are `args`.
#[inline]
pub unsafe fn bind<A: Argument>(
    cache: &'static KernelCache,
    args: A,
    native: fn(A),
    define: Define,
) -> Launch<A> {
    const {
        assert!(
            !std::mem::needs_drop::<A>(),
            "a kernel borrows its arrays: take `&` or `&mut` of what holds them"
        )
    };
    fn describe<A: Argument>() -> Vec<Type> {
        let (mut types, mut rest) = (Vec::new(), A::describe());
        while let Type::Record(pair) = rest
            && let [(_, first), (_, others)] = &pair.fields[..]
        {
            types.push(first.clone());
            rest = others.clone();
        }
        types
    }
    Launch {
        kernel: Kernel { cache, define, describe: describe::<A> },
        args,
        native,
        operation: None,
    }
}

impl<A: Argument> Launch<A> {
    /// Has a tape's messages name the array `operation` that this is part of.
    pub(crate) fn for_operation(self, operation: &'static str) -> Self {
        Self { operation: Some(operation), ..self }
    }

    /// Compiles the kernel for these arguments, without running it, to look at its code.
    pub fn inspect(mut self) -> Result<Inspection> {
        let grid = Shape::from(0);
        let mut args = Arguments::new(&grid);
        self.args.push_mut(&mut args);
        Inspection::new(self.kernel, &args)
    }
}

/// Runs `kernel` once for each index of `grid`, which is `n` or `[n, m, ..]`, on the device of its
/// arrays. The first launch with given types and ranks compiles the kernel.
///
/// # Errors
///
/// [`Error::Fault`](crate::Error::Fault) if a thread does what would panic in Rust or is sure to
/// race, and [`Error::Compile`](crate::Error::Compile) if an array or the grid has the wrong rank.
#[inline]
pub fn launch<A: Argument>(grid: impl Into<Shape>, mut kernel: Launch<A>) -> Result<()> {
    let grid = grid.into();
    let mut args = Arguments::new(&grid);
    args.operation = kernel.operation;
    kernel.args.push_mut(&mut args);
    // SAFETY: `bind` took the description from the same type that has just added the arguments.
    let result = unsafe { wp_runtime::launch(kernel.kernel, &mut args) };
    if !args.is_left_to_rustc() {
        return result;
    }
    drop(args);
    result.and(run_natively(&grid, &mut kernel))
}

/// Runs rustc's build of each thread, for the debug device. It keeps local arrays on the stack.
#[cold]
fn run_natively<A: Argument>(grid: &Shape, kernel: &mut Launch<A>) -> Result<()> {
    // SAFETY: the arguments need no drop, and the original is not used while a thread has its copy.
    // A kernel that has compiled stores no borrow and runs no `Drop`, so the copy ends with the thread.
    let mut thread = || (kernel.native)(unsafe { std::ptr::read(&raw const kernel.args) });
    run_on_deep_stack(grid, &mut thread)
}

fn run_on_deep_stack(grid: &Shape, thread: &mut dyn FnMut()) -> Result<()> {
    let run = || catch_unwind(AssertUnwindSafe(|| wp_runtime::debug::run_threads(grid, thread)));
    // SAFETY: a kernel's arguments are numbers, arrays and functions, which any thread may use.
    unsafe { with_stack(DEEP_STACK_BYTES, run) }
        .map_err(|cause| Error::Device(format!("cannot start the debug device's thread: {cause}")))?
        .map_err(wp_runtime::debug::panicked)
}
