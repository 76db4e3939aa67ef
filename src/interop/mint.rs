//! The types of `mint`, which glam and nalgebra convert to and from.

use crate::{Float, Matrix, Quaternion, Scalar, Vector};

macro_rules! converts {
    ($bound:ident: $ours:ty, $theirs:ty, |$a:ident| $to:expr, |$b:ident| $from:expr) => {
        impl<T: $bound> From<$ours> for $theirs {
            fn from($a: $ours) -> Self {
                $to
            }
        }

        impl<T: $bound> From<$theirs> for $ours {
            fn from($b: $theirs) -> Self {
                $from
            }
        }
    };
}

macro_rules! sizes {
    ($($n:literal: $($vector:ident)*, $rows:ident $columns:ident;)*) => {$(
        $(converts!(Scalar: Vector<T, $n>, mint::$vector<T>, |v| v.to_array().into(), |v| Self::from_array(v.into()));)*
        converts!(Scalar: Matrix<T, $n, $n>, mint::$rows<T>,
            |m| m.0.map(Vector::to_array).into(),
            |m| Self(<[[T; $n]; $n]>::from(m).map(Vector::from_array)));
        converts!(Scalar: Matrix<T, $n, $n>, mint::$columns<T>,
            |m| mint::$rows::from(m).into(),
            |m| mint::$rows::from(m).into());
    )*};
}

sizes! {
    2: Vector2 Point2, RowMatrix2 ColumnMatrix2;
    3: Vector3 Point3, RowMatrix3 ColumnMatrix3;
    4: Vector4, RowMatrix4 ColumnMatrix4;
}

converts!(Float: Quaternion<T>, mint::Quaternion<T>,
    |q| Self { v: q.xyz().into(), s: q.w },
    |q| Self { x: q.v.x, y: q.v.y, z: q.v.z, w: q.s });
