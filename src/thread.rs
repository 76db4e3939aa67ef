//! What only a kernel has: the index of its thread, and derivatives to cut.

use wp_codegen::frontend::Intrinsic;

use crate::{Here, func};

macro_rules! thread_index {
    ($($name:ident: $rank:literal, $ty:ty, $grid:literal $(, $only:literal)?;)*) => {$(
        #[doc = concat!("The index of this thread in a launch over `", $grid, "`.")]
        ///
        /// # Panics
        ///
        /// On the host, where there is no such thread.
        #[func]
        #[intrinsic(Intrinsic::ThreadIndex($rank))]
        #[track_caller]
        pub fn $name() -> $ty {
            let index = wp_runtime::debug::with_thread_index(|index| <[usize; $rank]>::try_from(index).ok()).flatten();
            index.expect(concat!("`wp::", stringify!($name), "` is called outside a kernel"))$([$only])?
        }
    )*};
}

thread_index! {
    tid: 1, usize, "n", 0;
    tid2: 2, [usize; 2], "[n, m]";
    tid3: 3, [usize; 3], "[n, m, k]";
    tid4: 4, [usize; 4], "[n, m, k, l]";
}

/// The index of this thread along every axis of its launch, for a kernel that serves every rank:
/// `y[wp::here()] = x[wp::here()]`.
///
/// # Panics
///
/// On the host, where there is no such thread.
#[func]
#[intrinsic(Intrinsic::ThreadIndices)]
#[track_caller]
pub fn here() -> Here {
    let here = wp_runtime::debug::with_thread_index(|index| Here {
        indices: std::array::from_fn(|axis| index.get(axis).copied().unwrap_or(0)),
        rank: index.len(),
    });
    here.expect("`wp::here` is called outside a kernel")
}

/// `value` as a constant: no gradient flows back through it.
#[func]
#[intrinsic(Intrinsic::Detach)]
pub fn detach<T: crate::Value>(value: T) -> T {
    value
}

/// `value`, with the derivative of a model. Only an adjoint computes the model.
#[func]
#[intrinsic(Intrinsic::WithSlopes)]
pub fn with_derivative_of<T: crate::Value>(value: T, _model: T) -> T {
    value
}
