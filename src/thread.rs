//! The index of a kernel's thread.

use wp_codegen::frontend::Intrinsic;

use crate::func;

macro_rules! thread_index {
    ($($name:ident: $rank:literal, $ty:ty, $grid:literal;)*) => {$(
        #[doc = concat!("The index of this thread in a launch over `", $grid, "`.")]
        ///
        /// # Panics
        ///
        /// On the host, where there is no such thread.
        #[func]
        #[intrinsic(Intrinsic::ThreadIndex($rank))]
        #[track_caller]
        pub fn $name() -> $ty {
            panic!(concat!("`wp::", stringify!($name), "` is called outside a kernel"))
        }
    )*};
}

thread_index! {
    tid: 1, usize, "n";
    tid2: 2, [usize; 2], "[n, m]";
    tid3: 3, [usize; 3], "[n, m, k]";
    tid4: 4, [usize; 4], "[n, m, k, l]";
}
