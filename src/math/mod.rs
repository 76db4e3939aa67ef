//! Vectors, matrices and quaternions, written once in the kernel language. The same code serves the
//! host, every device and every derivative.

#![allow(clippy::needless_range_loop, reason = "an index keeps rows and columns apart")]

mod componentwise;
mod matrix;
mod quaternion;
mod rotation;
mod solve;
mod spatial;
mod spectral;
mod transform;
mod vector;

pub use matrix::Matrix;
pub use quaternion::Quaternion;
pub use transform::Transform;
pub use vector::Vector;

use crate::f16;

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
    f16: Vec2h 2, Vec3h 3, Vec4h 4; Mat22h 2, Mat33h 3, Mat44h 4; Quath;
    i32: Vec2i 2, Vec3i 3, Vec4i 4; Mat22i 2, Mat33i 3, Mat44i 4; ;
}
