//! What only a kernel has: the index of its thread, and derivatives to cut.

use wp_codegen::frontend::Intrinsic;

use crate::func;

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
            let index = wp_runtime::debug::thread_index::<$rank>();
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
