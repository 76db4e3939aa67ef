//! Quaternions as rotations: the exponential map, angles, matrices and interpolation.

use super::{Matrix, Quaternion, Vector};
use crate::{Float, func};

/// The polynomial with these coefficients, lowest power first.
#[func]
fn series<T: Float>(x: T, coefficients: [f64; 5]) -> T {
    let mut sum = T::from_f64(coefficients[4]);
    for k in (0..4).rev() {
        sum = sum * x + T::from_f64(coefficients[k]);
    }
    sum
}

#[func]
impl<T: Float> Quaternion<T> {
    /// The exponential map: the rotation about `v` by its length. It is smooth at zero.
    pub fn from_scaled_axis(v: Vector<T, 3>) -> Self {
        let square = v.length_squared();
        let (scale, cos) = if square < T::from_f64(0.01) {
            (
                series(
                    square,
                    [0.5, -1.0 / 48.0, 1.0 / 3840.0, -1.0 / 645_120.0, 1.0 / 185_794_560.0],
                ),
                series(square, [1.0, -1.0 / 8.0, 1.0 / 384.0, -1.0 / 46080.0, 1.0 / 10_321_920.0]),
            )
        } else {
            let (sin, cos) = (square.sqrt() * T::from_f64(0.5)).sin_cos();
            (sin / square.sqrt(), cos)
        };
        Self::from_vec4((v * scale).extend(cos))
    }

    /// The logarithm: the axis times the angle, which is at most π. It is smooth at the identity.
    pub fn to_scaled_axis(self) -> Vector<T, 3> {
        let near = if self.w < T::ZERO { -self } else { self };
        let (square, real) = (near.xyz().length_squared(), near.w);
        let half = if square < T::from_f64(1e-3) * real * real {
            series(square / (real * real), [1.0, -1.0 / 3.0, 0.2, -1.0 / 7.0, 1.0 / 9.0]) / real
        } else {
            square.sqrt().atan2(real) / square.sqrt()
        };
        near.xyz() * (half + half)
    }

    /// The unit axis, which is `X` for no rotation, and the angle from 0 to π.
    pub fn to_axis_angle(self) -> (Vector<T, 3>, T) {
        let scaled = self.to_scaled_axis();
        let angle = scaled.length();
        (if angle == T::ZERO { Vector::<T, 3>::X } else { scaled / angle }, angle)
    }

    /// The rotation a fraction `t` of the shorter way to `other`, at a constant rate.
    pub fn slerp(self, other: Self, t: T) -> Self {
        self * Self::from_scaled_axis((self.conjugate() * other).to_scaled_axis() * t)
    }

    /// `v`, rotated by the inverse of this unit quaternion.
    pub fn rotate_inverse(self, v: Vector<T, 3>) -> Vector<T, 3> {
        self.conjugate().rotate(v)
    }

    /// The rotation by each of `angles` in turn, about the fixed axes with these numbers. Roll, pitch
    /// and yaw are `[0, 1, 2]`.
    pub fn from_euler(axes: [usize; 3], angles: Vector<T, 3>) -> Self {
        let turn =
            |k: usize| Self::from_axis_angle(Matrix::<T, 3, 3>::IDENTITY[axes[k]], angles[k]);
        turn(2) * turn(1) * turn(0)
    }

    /// The inverse of [`Self::from_euler`], by the method of Bernardes and Viollet. The first and last
    /// angle are from -π to π.
    pub fn to_euler(self, axes: [usize; 3]) -> Vector<T, 3> {
        let ([i, j, last], u) = (axes, self.xyz());
        assert!(i != j && j != last, "two Euler angles in a row have the same axis");
        let sign = if (i + 1) % 3 == j { T::ONE } else { -T::ONE };
        let (mut a, mut b, mut c, mut d) = (self.w, u[i], u[j], u[3 - i - j] * sign);
        if i != last {
            (a, b, c, d) = (a - c, b + d, c + a, d - b);
        }
        let (mean, spread) = (b.atan2(a), d.atan2(c));
        let tilt = T::from_f64(2.0) * Vector([c, d]).length().atan2(Vector([a, b]).length());
        let wrap = |angle: T| {
            if angle.abs() > T::PI { angle - (T::PI + T::PI).copysign(angle) } else { angle }
        };
        let (first, third) = (wrap(mean - spread), wrap(mean + spread));
        Vector(if i == last {
            [first, tilt, third]
        } else {
            [first, tilt - T::PI * T::from_f64(0.5), third * sign]
        })
    }

    /// The unit quaternion of a rotation matrix.
    pub fn from_mat3(m: Matrix<T, 3, 3>) -> Self {
        // Each choice is a multiple of the answer, and the one for the largest part is well conditioned.
        let ([a, b, c], one) = (m.0, T::ONE);
        let parts = if m.trace() > T::ZERO {
            [c.y - b.z, a.z - c.x, b.x - a.y, one + m.trace()]
        } else if a.x >= b.y && a.x >= c.z {
            [one + a.x - b.y - c.z, a.y + b.x, a.z + c.x, c.y - b.z]
        } else if b.y >= c.z {
            [a.y + b.x, one - a.x + b.y - c.z, b.z + c.y, a.z - c.x]
        } else {
            [a.z + c.x, b.z + c.y, one - a.x - b.y + c.z, b.x - a.y]
        };
        Self::from_vec4(Vector(parts).normalize())
    }

    /// The part of the rotation that is about the unit vector `axis`.
    pub fn twist(self, axis: Vector<T, 3>) -> Self {
        Self::from_vec4((axis * axis.dot(self.xyz())).extend(self.w).normalize())
    }

    /// The signed angle of [`Self::twist`].
    pub fn twist_angle(self, axis: Vector<T, 3>) -> T {
        T::from_f64(2.0) * axis.dot(self.xyz()).atan2(self.w)
    }
}
