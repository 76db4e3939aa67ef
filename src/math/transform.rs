//! Rigid transforms, and the matrices of affine ones.

use std::ops::Mul;

use super::{Matrix, Quaternion, Vector};
use crate::{Float, Value, func};

/// A rotation and then a translation, as seven packed numbers. `a * b` is `b` followed by `a`.
#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[wp(compares_fields)]
#[repr(C)]
pub struct Transform<T> {
    /// Where the origin goes.
    pub translation: Vector<T, 3>,
    /// A unit quaternion.
    pub rotation: Quaternion<T>,
}

#[func]
impl<T: Float> Transform<T> {
    /// No motion.
    pub const IDENTITY: Self = Self::new(Vector::ZERO, Quaternion::IDENTITY);

    /// The transform with these parts.
    pub const fn new(translation: Vector<T, 3>, rotation: Quaternion<T>) -> Self {
        Self { translation, rotation }
    }

    /// The transform of a matrix that has no scale.
    pub fn from_mat4(matrix: Matrix<T, 4, 4>) -> Self {
        Self::new(matrix.col(3).truncate(), Quaternion::from_mat3(matrix.resize()))
    }

    /// The matrix that acts on points with a fourth component of one.
    pub fn to_mat4(self) -> Matrix<T, 4, 4> {
        Matrix::from_scale_rotation_translation(Vector::ONE, self.rotation, self.translation)
    }

    /// `point`, rotated and translated.
    pub fn transform_point(self, point: Vector<T, 3>) -> Vector<T, 3> {
        self.rotation * point + self.translation
    }

    /// `vector`, rotated.
    pub fn transform_vector(self, vector: Vector<T, 3>) -> Vector<T, 3> {
        self.rotation * vector
    }

    /// The transform that undoes this one.
    pub fn inverse(self) -> Self {
        Self::new(-self.rotation.rotate_inverse(self.translation), self.rotation.conjugate())
    }
}

impl<T: Float> Default for Transform<T> {
    fn default() -> Self {
        Self::IDENTITY
    }
}

#[func]
impl<T: Float> Mul for Transform<T> {
    type Output = Self;

    fn mul(self, first: Self) -> Self {
        Self::new(self.transform_point(first.translation), self.rotation * first.rotation)
    }
}

#[func]
impl<T: Float> Matrix<T, 4, 4> {
    /// The matrix that scales along each axis, then rotates, and then translates.
    pub fn from_scale_rotation_translation(
        scale: Vector<T, 3>,
        rotation: Quaternion<T>,
        translation: Vector<T, 3>,
    ) -> Self {
        let turn = Matrix::from_quat(rotation);
        let mut matrix: Self = Matrix::<T, 3, 3>::from_fn(|r, c| turn[[r, c]] * scale[c]).resize();
        matrix.set_col(3, translation.extend(T::ONE));
        matrix
    }

    /// The inverse of [`Self::from_scale_rotation_translation`]. A mirror image goes into the first scale.
    pub fn to_scale_rotation_translation(self) -> (Vector<T, 3>, Quaternion<T>, Vector<T, 3>) {
        let linear = self.resize::<3, 3>();
        let mut scale = Vector::<T, 3>::from_fn(|c| linear.col(c).length());
        scale.x = scale.x.copysign(linear.determinant());
        (
            scale,
            Quaternion::from_mat3(Matrix::from_fn(|r, c| linear[[r, c]] / scale[c])),
            self.col(3).truncate(),
        )
    }

    /// `point`, moved by an affine matrix.
    pub fn transform_point3(self, point: Vector<T, 3>) -> Vector<T, 3> {
        self.transform_vector3(point) + self.col(3).truncate()
    }

    /// The same without the translation.
    pub fn transform_vector3(self, vector: Vector<T, 3>) -> Vector<T, 3> {
        self.resize::<3, 3>() * vector
    }
}
