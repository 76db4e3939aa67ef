//! Integers that have the order of the elements, so that a comparison is one minimum and one maximum.

use crate::{Scalar, Value, func};

#[func]
pub trait Key: Value {
    /// No element comes after it.
    const PADDING: Self;

    /// The key of the element at `position` in its line.
    fn of<T: Scalar>(x: T, position: usize) -> Self;

    /// What a sort gives in its place.
    fn result<U: Scalar>(self) -> U;

    /// The lesser and the greater.
    fn in_order(self, other: Self) -> (Self, Self);

    /// With a `mask` of all ones, the key of the opposite order. With zero, itself.
    fn inverted(self, mask: i32) -> Self;
}

#[func]
pub fn is_float<T: Scalar>() -> bool {
    T::from_f64(0.5) != T::ZERO
}

#[func]
fn is_signed<T: Scalar>() -> bool {
    T::from_f64(-1.0) < T::ZERO
}

/// Keys that are the element alone, which has at most their size.
macro_rules! bare {
    ($($key:ident $unsigned:ident $float:ident;)*) => {$(
        #[func]
        impl Key for $key {
            const PADDING: Self = Self::MAX;

            fn of<T: Scalar>(x: T, _position: usize) -> Self {
                if is_float::<T>() {
                    let x = x.cast_to::<$float>();
                    let bits = x.to_bits() as $key;
                    if x.is_nan() { $key::MAX } else { bits ^ ((bits >> ($key::BITS - 1)) & $key::MAX) }
                } else {
                    x.cast_to::<$key>() ^ if is_signed::<T>() { 0 } else { $key::MIN }
                }
            }

            fn result<U: Scalar>(self) -> U {
                if is_float::<U>() {
                    $float::from_bits((self ^ ((self >> ($key::BITS - 1)) & $key::MAX)) as $unsigned).cast_to::<U>()
                } else {
                    (self ^ if is_signed::<U>() { 0 } else { $key::MIN }).cast_to::<U>()
                }
            }

            fn in_order(self, other: Self) -> (Self, Self) {
                (self.min(other), self.max(other))
            }

            fn inverted(self, mask: i32) -> Self {
                self ^ mask as $key
            }
        }
    )*};
}

bare! {
    i32 u32 f32;
    i64 u64 f64;
}

/// The two zeros are equal, so they must keep their order.
#[func]
fn unsigned_zero<T: Scalar>(x: T) -> T {
    if x == T::ZERO { T::ZERO } else { x }
}

/// An element of at most 32 bits in the high half, and its position in the low one.
#[derive(Clone, Copy, Value)]
pub struct Packed(i64);

impl Packed {
    /// Whether it serves for lines of `len` elements of type `T`.
    pub fn fits<T>(len: usize) -> bool {
        size_of::<T>() <= 4 && u32::try_from(len).is_ok()
    }
}

#[func]
impl Key for Packed {
    const PADDING: Self = Self(i64::MAX);

    fn of<T: Scalar>(x: T, position: usize) -> Self {
        Self((i32::of(unsigned_zero(x), 0) as i64) << 32 | position as i64)
    }

    fn result<U: Scalar>(self) -> U {
        (self.0 as u32).cast_to::<U>()
    }

    fn in_order(self, other: Self) -> (Self, Self) {
        let (lesser, greater) = self.0.in_order(other.0);
        (Self(lesser), Self(greater))
    }

    fn inverted(self, mask: i32) -> Self {
        Self(self.0.inverted(mask))
    }
}

/// Any element, and its position.
#[derive(Clone, Copy, Value)]
pub struct Paired(i64, i64);

#[func]
impl Key for Paired {
    const PADDING: Self = Self(i64::MAX, i64::MAX);

    fn of<T: Scalar>(x: T, position: usize) -> Self {
        Self(i64::of(unsigned_zero(x), 0), position as i64)
    }

    fn result<U: Scalar>(self) -> U {
        self.1.cast_to::<U>()
    }

    fn in_order(self, other: Self) -> (Self, Self) {
        let is_first = (self.0 < other.0) | ((self.0 == other.0) & (self.1 < other.1));
        crate::select(is_first, (self, other), (other, self))
    }

    fn inverted(self, mask: i32) -> Self {
        Self(self.0.inverted(mask), self.1.inverted(mask))
    }
}
