//! Vectors of any length.

use std::ops::{Deref, DerefMut};

use super::componentwise::componentwise;
use crate::{Float, Matrix, Scalar, Signed, bf16, f16, func};

/// `N` numbers, packed: a `Vec3` takes 12 bytes.
///
/// Components are `v[k]`, and for lengths 2 to 4 also `v.x`, `v.y`, `v.z` and `v.w`. `*` and `/`
/// between two vectors act on each component.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Vector<T, const N: usize>(pub(crate) [T; N]);

componentwise!(Vector<T, N> of [T; N]);
componentwise!(@pair Vector<N> N: Mul mul MulAssign mul_assign *=);
componentwise!(@pair Vector<N> N: Div div DivAssign div_assign /=);
componentwise!(@pair Vector<N> N: Rem rem RemAssign rem_assign %=);

#[func]
impl<T: Scalar, const N: usize> Vector<T, N> {
    /// Every component is zero.
    pub const ZERO: Self = Self::splat(T::ZERO);
    /// Every component is one.
    pub const ONE: Self = Self::splat(T::ONE);

    /// The vector with these components.
    pub const fn from_array(components: [T; N]) -> Self {
        Self(components)
    }

    /// The components.
    pub const fn to_array(self) -> [T; N] {
        self.0
    }

    /// Every component is `value`.
    pub const fn splat(value: T) -> Self {
        Self([value; N])
    }

    /// The vector whose component `k` is `component(k)`.
    pub fn from_fn(component: impl FnMut(usize) -> T) -> Self {
        Self(std::array::from_fn(component))
    }

    /// `change` of each component.
    pub fn map<U: Scalar>(self, change: impl FnMut(T) -> U) -> Vector<U, N> {
        Vector(self.0.map(change))
    }

    /// Each component `as U`.
    pub fn cast<U: Scalar>(self) -> Vector<U, N> {
        self.map(|component| component.cast_to())
    }

    /// The position of the first least component.
    pub fn min_position(self) -> usize {
        self.position_of(self.min_element())
    }

    /// The position of the first greatest component.
    pub fn max_position(self) -> usize {
        self.position_of(self.max_element())
    }

    fn position_of(self, value: T) -> usize {
        let mut position = 0_u32;
        for k in (0..N).rev() {
            position = if self.0[k] == value { k as u32 } else { position };
        }
        position as usize
    }

    /// The sum of the components.
    pub fn element_sum(self) -> T {
        let mut sum = self.0[0];
        for k in 1..N {
            sum += self.0[k];
        }
        sum
    }

    /// The product of the components.
    pub fn element_product(self) -> T {
        let mut product = self.0[0];
        for k in 1..N {
            product *= self.0[k];
        }
        product
    }

    /// The least component.
    pub fn min_element(self) -> T {
        let mut least = self.0[0];
        for k in 1..N {
            least = least.min(self.0[k]);
        }
        least
    }

    /// The greatest component.
    pub fn max_element(self) -> T {
        let mut greatest = self.0[0];
        for k in 1..N {
            greatest = greatest.max(self.0[k]);
        }
        greatest
    }

    /// The dot product.
    pub fn dot(self, other: Self) -> T {
        (self * other).element_sum()
    }

    /// The dot product with itself.
    pub fn length_squared(self) -> T {
        self.dot(self)
    }

    /// The square of the distance to `other`.
    pub fn distance_squared(self, other: Self) -> T {
        (self - other).length_squared()
    }

    /// The lesser of each pair of components.
    pub fn min(mut self, other: Self) -> Self {
        for k in 0..N {
            self.0[k] = self.0[k].min(other.0[k]);
        }
        self
    }

    /// The greater of each pair of components.
    pub fn max(mut self, other: Self) -> Self {
        for k in 0..N {
            self.0[k] = self.0[k].max(other.0[k]);
        }
        self
    }

    /// Each component, clamped between those of `min` and `max`.
    pub fn clamp(mut self, min: Self, max: Self) -> Self {
        for k in 0..N {
            self.0[k] = self.0[k].clamp(min.0[k], max.0[k]);
        }
        self
    }

    /// The matrix whose entry `[r, c]` is `self[r] * other[c]`.
    pub fn outer<const C: usize>(self, other: Vector<T, C>) -> Matrix<T, N, C> {
        let mut rows = [other; N];
        for r in 0..N {
            rows[r] *= self.0[r];
        }
        Matrix::from_rows(rows)
    }
}

/// Methods that apply the scalar method of the same name to each component.
macro_rules! each_component {
    ($($bound:ident: $($method:ident)*;)*) => {$(
        #[func]
        impl<T: $bound, const N: usize> Vector<T, N> {
            $(
                #[doc = concat!("`", stringify!($method), "` of each component.")]
                pub fn $method(mut self) -> Self {
                    for k in 0..N {
                        self.0[k] = self.0[k].$method();
                    }
                    self
                }
            )*
        }
    )*};
}

each_component! {
    Signed: abs;
    Float: floor ceil round trunc fract signum recip exp;
}

#[func]
impl<T: Float, const N: usize> Vector<T, N> {
    /// The Euclidean length. Its derivative at zero is zero.
    pub fn length(self) -> T {
        // Keeping the root away from zero keeps its slope finite, and the adjoint on its fast path.
        let squared = self.length_squared();
        let root = (if squared == T::ZERO { T::ONE } else { squared }).sqrt();
        if squared == T::ZERO { T::ZERO } else { root }
    }

    /// Half the squared length up to a length of `delta`, and from there on a straight line.
    pub fn huber(self, delta: T) -> T {
        let (squared, half) = (self.length_squared(), T::from_f64(0.5));
        if squared <= delta * delta {
            half * squared
        } else {
            delta * (self.length() - half * delta)
        }
    }

    /// `sqrt(length² + delta²)`, which is smooth at zero.
    pub fn smooth_length(self, delta: T) -> T {
        (self.length_squared() + delta * delta).sqrt()
    }

    /// The vector over its [`Self::smooth_length`].
    pub fn smooth_normalize(self, delta: T) -> Self {
        self * self.smooth_length(delta).recip()
    }

    /// Whether every component is finite.
    pub fn is_finite(self) -> bool {
        (self * T::ZERO).element_sum() == T::ZERO
    }

    /// Whether any component is NaN.
    pub fn is_nan(self) -> bool {
        self.abs().element_sum().is_nan()
    }

    /// The distance to `other`.
    pub fn distance(self, other: Self) -> T {
        (self - other).length()
    }

    /// The vector of length one in the same direction. At zero, it and its derivative are zero.
    pub fn normalize(self) -> Self {
        let squared = self.length_squared();
        let inverse = (if squared == T::ZERO { T::ONE } else { squared }).sqrt().recip();
        self * if squared == T::ZERO { T::ZERO } else { inverse }
    }

    /// The point a fraction `t` of the way to `other`.
    pub fn lerp(self, other: Self, t: T) -> Self {
        self * (T::ONE - t) + other * t
    }

    /// The mirror image in the plane with this unit `normal`.
    pub fn reflect(self, normal: Self) -> Self {
        self - normal * (T::from_f64(2.0) * self.dot(normal))
    }

    /// The part that lies along `other`.
    pub fn project_onto(self, other: Self) -> Self {
        other * (self.dot(other) / other.length_squared())
    }
}

#[func]
impl<T: Scalar> Vector<T, 2> {
    /// The signed area of the parallelogram that the two span.
    pub fn perp_dot(self, other: Self) -> T {
        self.x * other.y - self.y * other.x
    }

    /// This vector with a third component.
    pub fn extend(self, z: T) -> Vector<T, 3> {
        Vector([self.x, self.y, z])
    }
}

#[func]
impl<T: Scalar> Vector<T, 3> {
    /// The cross product.
    pub fn cross(self, other: Self) -> Self {
        Self([
            self.y * other.z - self.z * other.y,
            self.z * other.x - self.x * other.z,
            self.x * other.y - self.y * other.x,
        ])
    }

    /// This vector with a fourth component.
    pub fn extend(self, w: T) -> Vector<T, 4> {
        Vector([self.x, self.y, self.z, w])
    }

    /// The first two components.
    pub fn truncate(self) -> Vector<T, 2> {
        Vector([self.x, self.y])
    }
}

#[func]
impl<T: Scalar> Vector<T, 4> {
    /// The first three components.
    pub fn truncate(self) -> Vector<T, 3> {
        Vector([self.x, self.y, self.z])
    }
}

const fn unit<T: Scalar, const N: usize>(axis: usize) -> Vector<T, N> {
    let mut components = [T::ZERO; N];
    components[axis] = T::ONE;
    Vector(components)
}

/// The constructor, the unit vectors and the named components of one length.
macro_rules! named_components {
    ($($view:ident $len:literal: $($field:ident $unit:ident $axis:literal),*;)*) => {$(
        #[doc = concat!("The components of a vector of length ", $len, ", by name.")]
        #[repr(C)]
        pub struct $view<T> {
            $(#[doc = concat!("Component ", $axis, ".")] pub $field: T,)*
        }

        #[func]
        impl<T: Scalar> Vector<T, $len> {
            $(#[doc = concat!("The unit vector along `", stringify!($field), "`.")] pub const $unit: Self = unit($axis);)*

            /// The vector with these components.
            pub const fn new($($field: T),*) -> Self {
                Self([$($field),*])
            }
        }

        impl<T> Deref for Vector<T, $len> {
            type Target = $view<T>;

            #[inline]
            fn deref(&self) -> &$view<T> {
                // SAFETY: a `repr(C)` struct of this many `T`s has the layout of the array.
                unsafe { &*std::ptr::from_ref(self).cast() }
            }
        }

        impl<T> DerefMut for Vector<T, $len> {
            #[inline]
            fn deref_mut(&mut self) -> &mut $view<T> {
                // SAFETY: as for `deref`.
                unsafe { &mut *std::ptr::from_mut(self).cast() }
            }
        }
    )*};
}

named_components! {
    Xy 2: x X 0, y Y 1;
    Xyz 3: x X 0, y Y 1, z Z 2;
    Xyzw 4: x X 0, y Y 1, z Z 2, w W 3;
}

/// The components, as a slice, on the host.
impl<T, const N: usize> AsRef<[T]> for Vector<T, N> {
    fn as_ref(&self) -> &[T] {
        &self.0
    }
}

impl<T, const N: usize> AsMut<[T]> for Vector<T, N> {
    fn as_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

macro_rules! from_tuples {
    ($($len:literal: $($field:ident)*;)*) => {$(
        impl<T> From<($(from_tuples!(@type $field T),)*)> for Vector<T, $len> {
            fn from(($($field,)*): ($(from_tuples!(@type $field T),)*)) -> Self {
                Self([$($field),*])
            }
        }
    )*};
    (@type $field:ident $ty:ty) => { $ty };
}

from_tuples!(2: x y; 3: x y z; 4: x y z w;);

impl<T, const N: usize> From<[T; N]> for Vector<T, N> {
    fn from(components: [T; N]) -> Self {
        Self(components)
    }
}

impl<T, const N: usize> From<Vector<T, N>> for [T; N] {
    fn from(vector: Vector<T, N>) -> Self {
        vector.0
    }
}
