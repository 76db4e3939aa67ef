//! Numbers, and `std`'s methods on them.
//!
//! A call such as `x.sqrt()` on an `f32` means `std`'s method to rustc. In a kernel it means the
//! method of the same name in one of these traits, which is an operation of the compiler or is
//! written in the kernel language.

mod float;
mod half;
mod integer;
pub mod special;

use std::fmt::{Debug, Display};

pub use float::Float;
pub use integer::Integer;

pub use self::half::Half;
use wp_codegen::frontend::{Intrinsic, Type};
use wp_codegen::ir::{Const, Prim, Scalar as ScalarType};

use crate::{Value, func, ops};

mod sealed {
    /// A type that is one of the IR's numbers.
    pub trait Sealed {}
}

/// The IR's type for the number `T`.
pub fn scalar_type<T: Value>() -> ScalarType {
    let Type::Scalar(ty) = T::describe() else { unreachable!("numbers are scalars") };
    ty
}

/// `prim`, with its result rounded to `T`.
fn rounded<T: Value>(prim: Prim) -> Intrinsic {
    match (scalar_type::<T>(), prim) {
        (half, Prim::Cast(_)) if half.is_half() => {
            Intrinsic::Rounded(Prim::Cast(ScalarType::F32), half)
        }
        (half, _) if half.is_half() => Intrinsic::Rounded(prim, half),
        _ => Intrinsic::Prim(prim),
    }
}

/// The methods that every number has. They are kept out of [`Scalar`], and so out of the prelude,
/// where they would clash with those of `Ord`. A bound on `Scalar` still brings them.
#[func]
pub trait Number: Value + PartialOrd + sealed::Sealed {
    /// The lesser of the two. A NaN is ignored, and a tie splits the gradient evenly.
    #[intrinsic(Intrinsic::Prim(Prim::Min))]
    fn min(self, other: Self) -> Self;

    /// The greater of the two, likewise.
    #[intrinsic(Intrinsic::Prim(Prim::Max))]
    fn max(self, other: Self) -> Self;

    /// The nearest number from `min` to `max`.
    fn clamp(self, min: Self, max: Self) -> Self {
        assert!(min <= max, "the bounds of `clamp` are out of order");
        let above = if self < min { min } else { self };
        if above > max { max } else { above }
    }
}

/// The methods of numbers with a sign, kept out of the prelude likewise.
#[func]
pub trait SignedNumber: Value {
    /// The magnitude. Its slope at zero is zero.
    #[intrinsic(Intrinsic::Prim(Prim::Abs))]
    fn abs(self) -> Self;
}

/// An integer or a float. It has the arithmetic operators, comparisons, `min`, `max` and `clamp`.
#[func]
pub trait Scalar:
    Number
    + Debug
    + Display
    + Default
    + ops::Add<Output = Self>
    + ops::Sub<Output = Self>
    + ops::Mul<Output = Self>
    + ops::Div<Output = Self>
    + ops::Rem<Output = Self>
    + ops::AddAssign
    + ops::SubAssign
    + ops::MulAssign
    + ops::DivAssign
    + ops::RemAssign
{
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;

    /// `value as Self`. Generic code writes its literals this way.
    #[intrinsic(rounded::<Self>(Prim::Cast(scalar_type::<Self>())))]
    fn from_f64(value: f64) -> Self;

    /// `self as f64`.
    #[intrinsic(Intrinsic::Prim(Prim::Cast(ScalarType::F64)))]
    fn to_f64(self) -> f64;

    /// `self as U`, for any two types of number.
    #[intrinsic(rounded::<U>(Prim::Cast(scalar_type::<U>())))]
    fn cast_to<U: Scalar>(self) -> U {
        let (from, to) = (scalar_type::<Self>(), scalar_type::<U>());
        let mut bits = 0_u64;
        // SAFETY: a number has at most eight bytes and no padding, and any bits are a valid one.
        unsafe {
            (&raw mut bits).cast::<Self>().write(self);
            bits = Prim::Cast(to.computed()).eval(&[Const::from_memory(from, bits)]).to_memory(to);
            (&raw const bits).cast::<U>().read()
        }
    }

    /// The remainder that is never negative.
    fn rem_euclid(self, divisor: Self) -> Self {
        let remainder = self % divisor;
        let magnitude = if divisor < Self::ZERO { Self::ZERO - divisor } else { divisor };
        if remainder < Self::ZERO { remainder + magnitude } else { remainder }
    }
}

/// A signed integer or a float. It also has negation and `abs`.
pub trait Signed: Scalar + SignedNumber + ops::Neg<Output = Self> {}

macro_rules! scalars {
    ($($ty:ty: $order:ident),*) => {$(
        impl sealed::Sealed for $ty {}

        impl Number for $ty {
            crate::never_hidden!();

            #[inline]
            fn min(self, other: Self) -> Self {
                $order::min(self, other)
            }

            #[inline]
            fn max(self, other: Self) -> Self {
                $order::max(self, other)
            }
        }

        impl Scalar for $ty {
            const ZERO: Self = 0 as Self;
            const ONE: Self = 1 as Self;

            crate::never_hidden!();

            #[inline]
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            #[inline]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

macro_rules! signed {
    ($($ty:ty: $abs:ident),*) => {$(
        impl SignedNumber for $ty {
            crate::never_hidden!();

            #[inline]
            fn abs(self) -> Self {
                <$ty>::$abs(self)
            }
        }

        impl Signed for $ty {}
    )*};
}

scalars! {
    i8: Ord, i16: Ord, i32: Ord, i64: Ord, isize: Ord,
    u8: Ord, u16: Ord, u32: Ord, u64: Ord, usize: Ord,
    f32: f32, f64: f64
}
signed! {
    i8: wrapping_abs, i16: wrapping_abs, i32: wrapping_abs, i64: wrapping_abs, isize: wrapping_abs,
    f32: abs, f64: abs
}

/// `base` to the power `exponent`, by squaring. The loop unrolls for a constant exponent.
#[func]
fn power<T: Scalar>(mut base: T, exponent: u32) -> T {
    let mut product = T::ONE;
    for bit in 0..u32::BITS - exponent.leading_zeros() {
        if (exponent >> bit) & 1 == 1 {
            product *= base;
        }
        base *= base;
    }
    product
}
