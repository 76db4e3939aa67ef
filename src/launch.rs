//! Kernels with their arguments, and launching them.

use wp_codegen::frontend::{Argument as Description, Define};
use wp_runtime::{Arguments as RawArguments, Inspection, Kernel, KernelCache, Result, Shape};

use crate::{Array, Value};

/// What a kernel can take: `&Array<T>`, `&mut Array<T>`, or a [`Value`].
///
/// # Safety
///
/// `push` must add what `describe` says.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take `{Self}`",
    note = "a kernel takes `&Array<T>`, `&mut Array<T>` and values; a struct needs `#[derive(Clone, Copy, wp::Value)]`"
)]
pub unsafe trait Argument {
    #[doc(hidden)]
    fn describe(list: &mut Vec<Description>);

    #[doc(hidden)]
    fn push<'a>(&'a mut self, args: &mut RawArguments<'a>);
}

// SAFETY: a value has the leaves that its type lists.
unsafe impl<T: Value> Argument for T {
    fn describe(list: &mut Vec<Description>) {
        list.push(Description::Value(T::describe()));
    }

    #[inline]
    fn push<'a>(&'a mut self, args: &mut RawArguments<'a>) {
        self.for_each_leaf(&mut |bits| args.push_bits(bits));
    }
}

// SAFETY: the array holds elements of type `T`.
unsafe impl<T: Value> Argument for &Array<T> {
    fn describe(list: &mut Vec<Description>) {
        list.push(Description::Array { element: T::describe(), rank: 0, is_writable: false });
    }

    #[inline]
    fn push<'a>(&'a mut self, args: &mut RawArguments<'a>) {
        args.push_array(&self.raw);
    }
}

// SAFETY: the array holds elements of type `T`, and is borrowed mutably.
unsafe impl<T: Value> Argument for &mut Array<T> {
    fn describe(list: &mut Vec<Description>) {
        list.push(Description::Array { element: T::describe(), rank: 0, is_writable: true });
    }

    #[inline]
    fn push<'a>(&'a mut self, args: &mut RawArguments<'a>) {
        args.push_array_mut(&mut self.raw);
    }
}

/// The arguments of a kernel, as nested pairs: `(first, (second, ()))`.
///
/// # Safety
///
/// As for [`Argument`].
pub unsafe trait Arguments {
    #[doc(hidden)]
    fn describe_all(list: &mut Vec<Description>);

    #[doc(hidden)]
    fn push_all<'a>(&'a mut self, args: &mut RawArguments<'a>);
}

// SAFETY: there is nothing to describe or add.
unsafe impl Arguments for () {
    fn describe_all(_: &mut Vec<Description>) {}

    #[inline]
    fn push_all<'a>(&'a mut self, _: &mut RawArguments<'a>) {}
}

// SAFETY: both methods take the first and then the rest.
unsafe impl<First: Argument, Rest: Arguments> Arguments for (First, Rest) {
    fn describe_all(list: &mut Vec<Description>) {
        First::describe(list);
        Rest::describe_all(list);
    }

    #[inline]
    fn push_all<'a>(&'a mut self, args: &mut RawArguments<'a>) {
        self.0.push(args);
        self.1.push_all(args);
    }
}

/// A kernel and its arguments. Calling a `#[kernel]` function makes one, and [`launch`] runs it.
#[must_use = "a kernel does nothing until it is passed to `wp::launch`"]
pub struct Launch<A> {
    kernel: Kernel,
    args: A,
}

/// What a `#[kernel]` function does.
#[inline]
pub fn bind<A: Arguments>(cache: &'static KernelCache, define: Define, args: A) -> Launch<A> {
    Launch { kernel: Kernel { cache, define, describe: A::describe_all }, args }
}

impl<A: Arguments> Launch<A> {
    /// Compiles the kernel for these arguments, without running it, to look at its code.
    pub fn inspect(mut self) -> Result<Inspection> {
        let grid = Shape::from(0);
        let mut args = RawArguments::new(&grid);
        self.args.push_all(&mut args);
        Inspection::new(self.kernel, &args)
    }
}

/// Runs `kernel` once for each index of `grid`, which is `n` or `[n, m, ..]`, on the device of its
/// arrays. The first launch with given types and ranks compiles the kernel.
///
/// # Errors
///
/// [`Error::Fault`](crate::Error::Fault) if a thread does what would panic in Rust, and
/// [`Error::Compile`](crate::Error::Compile) if an array or the grid has the wrong rank.
#[inline]
pub fn launch<A: Arguments>(grid: impl Into<Shape>, mut kernel: Launch<A>) -> Result<()> {
    let grid = grid.into();
    let mut args = RawArguments::new(&grid);
    kernel.args.push_all(&mut args);
    // SAFETY: `bind` took the description from the same type that has just added the arguments.
    unsafe { wp_runtime::launch(kernel.kernel, &mut args) }
}
