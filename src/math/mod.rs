//! Vectors, matrices and quaternions, written once in the kernel language. The same code serves the
//! host, every device and every derivative.

#![allow(clippy::needless_range_loop, reason = "kernels have no `zip`")]

mod componentwise;
mod matrix;
mod quaternion;
mod vector;

pub use matrix::Matrix;
pub use quaternion::Quaternion;
pub use vector::Vector;

macro_rules! aliases {
    ($($scalar:ty: $($vector:ident $n:literal),*; $($matrix:ident $size:literal),*; $($quaternion:ident)?;)*) => {$(
        $(
            #[doc = concat!("A vector of ", $n, " `", stringify!($scalar), "`s.")]
            pub type $vector = Vector<$scalar, $n>;
        )*
        $(
            #[doc = concat!("A ", $size, " by ", $size, " matrix of `", stringify!($scalar), "`s.")]
            pub type $matrix = Matrix<$scalar, $size, $size>;
        )*
        $(
            #[doc = concat!("A quaternion of `", stringify!($scalar), "`s.")]
            pub type $quaternion = Quaternion<$scalar>;
        )?
    )*};
}

aliases! {
    f32: Vec2 2, Vec3 3, Vec4 4; Mat22 2, Mat33 3, Mat44 4; Quat;
    f64: Vec2d 2, Vec3d 3, Vec4d 4; Mat22d 2, Mat33d 3, Mat44d 4; Quatd;
    i32: Vec2i 2, Vec3i 3, Vec4i 4; Mat22i 2, Mat33i 3, Mat44i 4; ;
}
