//! Quaternions.

use std::ops::{Add, AddAssign, Div, Mul, MulAssign, Neg, Sub, SubAssign};

use super::Vector;
use crate::{Float, Value, bf16, f16, func};

/// `x i + y j + z k + w`. One of length one is a rotation.
///
/// `p * q` is the rotation `q` followed by `p`, and `q * v` rotates a vector.
#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[wp(compares_fields)]
#[repr(C)]
pub struct Quaternion<T> {
    /// The `i` part.
    pub x: T,
    /// The `j` part.
    pub y: T,
    /// The `k` part.
    pub z: T,
    /// The real part.
    pub w: T,
}

#[func]
impl<T: Float> Quaternion<T> {
    /// No rotation.
    pub const IDENTITY: Self = Self::from_xyzw(T::ZERO, T::ZERO, T::ZERO, T::ONE);
    /// Every part is zero.
    pub const ZERO: Self = Self::from_xyzw(T::ZERO, T::ZERO, T::ZERO, T::ZERO);

    /// The quaternion with these parts.
    pub const fn from_xyzw(x: T, y: T, z: T, w: T) -> Self {
        Self { x, y, z, w }
    }

    /// The same as [`Self::from_xyzw`].
    pub const fn new(x: T, y: T, z: T, w: T) -> Self {
        Self { x, y, z, w }
    }

    /// The quaternion whose parts are the components of `v`.
    pub fn from_vec4(v: Vector<T, 4>) -> Self {
        Self::from_xyzw(v.x, v.y, v.z, v.w)
    }

    /// The parts, as a vector.
    pub fn to_vec4(self) -> Vector<T, 4> {
        Vector([self.x, self.y, self.z, self.w])
    }

    /// The imaginary part.
    pub fn xyz(self) -> Vector<T, 3> {
        self.to_vec4().truncate()
    }

    /// The rotation by `angle` radians about the unit vector `axis`.
    pub fn from_axis_angle(axis: Vector<T, 3>, angle: T) -> Self {
        let (sin, cos) = (angle * T::from_f64(0.5)).sin_cos();
        Self::from_vec4((axis * sin).extend(cos))
    }

    /// The dot product of the parts.
    pub fn dot(self, other: Self) -> T {
        self.to_vec4().dot(other.to_vec4())
    }

    /// The dot product with itself.
    pub fn length_squared(self) -> T {
        self.dot(self)
    }

    /// The length. Its derivative at zero is zero.
    pub fn length(self) -> T {
        self.to_vec4().length()
    }

    /// The quaternion of length one in the same direction, or zero at zero.
    pub fn normalize(self) -> Self {
        Self::from_vec4(self.to_vec4().normalize())
    }

    /// The quaternion with the opposite imaginary part. For a rotation, that is its inverse.
    pub fn conjugate(self) -> Self {
        Self::from_vec4((-self.xyz()).extend(self.w))
    }

    /// The quaternion whose product with this one is the identity.
    pub fn inverse(self) -> Self {
        self.conjugate() / self.length_squared()
    }

    /// `v`, rotated by this unit quaternion: `(2w² - 1) v + 2w (u × v) + 2 (u · v) u`, where `u` is
    /// the imaginary part. Off the unit sphere, and so in its gradient, the formula matters.
    pub fn rotate(self, v: Vector<T, 3>) -> Vector<T, 3> {
        let (u, two) = (self.xyz(), T::from_f64(2.0));
        v * (two * self.w * self.w - T::ONE) + u.cross(v) * (two * self.w) + u * (two * u.dot(v))
    }

    /// The angle, from 0 to π, of the rotation that takes this rotation to `other`.
    pub fn angle_between(self, other: Self) -> T {
        let difference = self.conjugate() * other;
        T::from_f64(2.0) * difference.xyz().length().atan2(difference.w.abs())
    }
}

impl<T: Float> Default for Quaternion<T> {
    fn default() -> Self {
        Self::IDENTITY
    }
}

/// Operators that are those of the parts as a vector.
macro_rules! linear {
    ($($operator:ident $method:ident($right:ty) = |$a:ident, $b:ident| $parts:expr;)*) => {$(
        #[func]
        impl<T: Float> $operator<$right> for Quaternion<T> {
            type Output = Self;

            fn $method(self, $b: $right) -> Self {
                let $a = self.to_vec4();
                Self::from_vec4($parts)
            }
        }
    )*};
}

linear! {
    Add add(Self) = |a, b| a + b.to_vec4();
    Sub sub(Self) = |a, b| a - b.to_vec4();
    Mul mul(T) = |a, factor| a * factor;
    Div div(T) = |a, divisor| a / divisor;
}

#[func]
impl<T: Float> Neg for Quaternion<T> {
    type Output = Self;

    fn neg(self) -> Self {
        Self::from_vec4(-self.to_vec4())
    }
}

/// Each part is added to on its own, so that on an array element this is an accumulation.
#[func]
impl<T: Float> AddAssign for Quaternion<T> {
    fn add_assign(&mut self, other: Self) {
        self.x += other.x;
        self.y += other.y;
        self.z += other.z;
        self.w += other.w;
    }
}

#[func]
impl<T: Float> SubAssign for Quaternion<T> {
    fn sub_assign(&mut self, other: Self) {
        *self += -other;
    }
}

#[func]
impl<T: Float> Mul for Quaternion<T> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let (u, v) = (self.xyz(), other.xyz());
        Self::from_vec4((v * self.w + u * other.w + u.cross(v)).extend(self.w * other.w - u.dot(v)))
    }
}

#[func]
impl<T: Float> Mul<Vector<T, 3>> for Quaternion<T> {
    type Output = Vector<T, 3>;

    fn mul(self, v: Vector<T, 3>) -> Vector<T, 3> {
        self.rotate(v)
    }
}

#[func]
impl<T: Float> MulAssign for Quaternion<T> {
    fn mul_assign(&mut self, other: Self) {
        *self = *self * other;
    }
}

#[func]
impl<T: Float> MulAssign<T> for Quaternion<T> {
    fn mul_assign(&mut self, factor: T) {
        *self = *self * factor;
    }
}

macro_rules! scaled_by {
    ($($scalar:ty)*) => {$(
        #[func]
        impl Mul<Quaternion<$scalar>> for $scalar {
            type Output = Quaternion<$scalar>;

            fn mul(self, quaternion: Quaternion<$scalar>) -> Quaternion<$scalar> {
                quaternion * self
            }
        }
    )*};
}

scaled_by!(f16 bf16 f32 f64);
