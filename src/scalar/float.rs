//! `std`'s methods on floats.

use wp_codegen::frontend::Intrinsic;
use wp_codegen::ir::{MathFn, Prim, Scalar as ScalarType};

use super::{Signed, rounded, scalar_type};
use crate::{Scalar, bf16, f16, func};

/// What keeps the bits of a `T`: `of_half` if it is a half, and otherwise a cast of them `to` a type.
fn reinterpret<T: Scalar>(of_half: fn(ScalarType) -> Prim, to: ScalarType) -> Intrinsic {
    let ty = scalar_type::<T>();
    Intrinsic::Prim(if ty.is_half() { of_half(ty) } else { Prim::Bitcast(to) })
}

macro_rules! floats {
    ($($method:ident($($arg:ident),*): $prim:expr;)*) => {
        /// `f16`, `bf16`, `f32` or `f64`. Its methods are those of `std`. A half computes in `f32`, and
        /// rounds each result.
        #[func]
        pub trait Float: Signed {
            /// The unsigned integer of the same size.
            type Bits: Scalar;

            /// The distance from one to the next float.
            const EPSILON: Self;
            /// Positive infinity.
            const INFINITY: Self;
            /// Not a number.
            const NAN: Self;
            /// The least positive number that is not subnormal.
            const MIN_POSITIVE: Self;
            /// π.
            const PI: Self;
            /// The greatest finite number.
            const MAX: Self;

            $(
                #[doc = concat!("As [`f32::", stringify!($method), "`].")]
                #[intrinsic(rounded::<Self>($prim))]
                fn $method(self $(, $arg: Self)*) -> Self;
            )*

            /// As [`f32::to_bits`].
            #[intrinsic(reinterpret::<Self>(Prim::ToHalf, scalar_type::<Self::Bits>()))]
            fn to_bits(self) -> Self::Bits;

            /// As [`f32::from_bits`]. Bits that come from a tracked float cannot be differentiated.
            #[intrinsic(reinterpret::<Self>(Prim::FromHalf, scalar_type::<Self>()))]
            fn from_bits(bits: Self::Bits) -> Self;

            /// As [`f32::recip`].
            fn recip(self) -> Self {
                Self::ONE / self
            }

            /// As [`f32::powi`].
            fn powi(self, exponent: i32) -> Self {
                let product = super::power(self, exponent.max(-exponent) as u32);
                if exponent < 0 { product.recip() } else { product }
            }

            /// As [`f32::log`].
            fn log(self, base: Self) -> Self {
                self.ln() / base.ln()
            }

            /// As [`f32::sin_cos`].
            fn sin_cos(self) -> (Self, Self) {
                (self.sin(), self.cos())
            }

            /// As [`f32::round`].
            fn round(self) -> Self {
                // Adding a half would round the float just below a half up to one.
                let below_half = Self::from_f64(0.5) - Self::EPSILON * Self::from_f64(0.25);
                (self + below_half.copysign(self)).trunc()
            }

            /// As [`f32::fract`].
            fn fract(self) -> Self {
                self - self.trunc()
            }

            /// As [`f32::signum`].
            fn signum(self) -> Self {
                if self.is_nan() { Self::NAN } else { Self::ONE.copysign(self) }
            }

            /// As [`f32::div_euclid`].
            fn div_euclid(self, divisor: Self) -> Self {
                let quotient = (self / divisor).trunc();
                if self % divisor < Self::ZERO { quotient - Self::ONE.copysign(divisor) } else { quotient }
            }

            /// As [`f32::to_radians`].
            fn to_radians(self) -> Self {
                self * (Self::PI / Self::from_f64(180.0))
            }

            /// As [`f32::to_degrees`].
            fn to_degrees(self) -> Self {
                self * Self::from_f64(180.0 / std::f64::consts::PI)
            }

            /// As [`f32::is_nan`].
                        fn is_nan(self) -> bool {
                self != self
            }

            /// As [`f32::is_finite`].
            fn is_finite(self) -> bool {
                self.abs() < Self::INFINITY
            }

            /// As [`f32::is_infinite`].
            fn is_infinite(self) -> bool {
                self.abs() == Self::INFINITY
            }

            /// As [`f32::is_sign_negative`].
            fn is_sign_negative(self) -> bool {
                Self::ONE.copysign(self) < Self::ZERO
            }

            /// As [`f32::is_sign_positive`].
            fn is_sign_positive(self) -> bool {
                !self.is_sign_negative()
            }
        }

        floats!(@one f16 u16 f32, f16::PI, $($method($($arg),*))*);
        floats!(@one bf16 u16 f32, bf16::PI, $($method($($arg),*))*);
        floats!(@one f32 u32 f32, std::f32::consts::PI, $($method($($arg),*))*);
        floats!(@one f64 u64 f64, std::f64::consts::PI, $($method($($arg),*))*);
    };
    (@one $ty:ident $bits:ident $computed:ident, $pi:expr, $($method:ident($($arg:ident),*))*) => {
        impl Float for $ty {
            type Bits = $bits;

            const EPSILON: Self = $ty::EPSILON;
            const INFINITY: Self = $ty::INFINITY;
            const NAN: Self = $ty::NAN;
            const MIN_POSITIVE: Self = $ty::MIN_POSITIVE;
            const PI: Self = $pi;
            const MAX: Self = $ty::MAX;

            crate::never_hidden!();

            $(
                #[inline]
                fn $method(self $(, $arg: Self)*) -> Self {
                    Self::from_f64($computed::$method(self.into() $(, $arg.into())*).into())
                }
            )*

            #[inline]
            fn to_bits(self) -> $bits {
                $ty::to_bits(self)
            }

            #[inline]
            fn from_bits(bits: $bits) -> Self {
                $ty::from_bits(bits)
            }
        }
    };
}

floats! {
    sqrt(): Prim::Sqrt;
    floor(): Prim::Floor;
    ceil(): Prim::Ceil;
    trunc(): Prim::Trunc;
    round_ties_even(): Prim::RoundEven;
    copysign(sign): Prim::Copysign;
    mul_add(a, b): Prim::Fma;
    exp(): Prim::Math(MathFn::Exp);
    exp2(): Prim::Math(MathFn::Exp2);
    exp_m1(): Prim::Math(MathFn::ExpM1);
    ln(): Prim::Math(MathFn::Ln);
    log2(): Prim::Math(MathFn::Log2);
    log10(): Prim::Math(MathFn::Log10);
    ln_1p(): Prim::Math(MathFn::Ln1p);
    cbrt(): Prim::Math(MathFn::Cbrt);
    sin(): Prim::Math(MathFn::Sin);
    cos(): Prim::Math(MathFn::Cos);
    tan(): Prim::Math(MathFn::Tan);
    asin(): Prim::Math(MathFn::Asin);
    acos(): Prim::Math(MathFn::Acos);
    atan(): Prim::Math(MathFn::Atan);
    sinh(): Prim::Math(MathFn::Sinh);
    cosh(): Prim::Math(MathFn::Cosh);
    tanh(): Prim::Math(MathFn::Tanh);
    asinh(): Prim::Math(MathFn::Asinh);
    acosh(): Prim::Math(MathFn::Acosh);
    atanh(): Prim::Math(MathFn::Atanh);
    atan2(other): Prim::Math(MathFn::Atan2);
    hypot(other): Prim::Math(MathFn::Hypot);
    powf(exponent): Prim::Math(MathFn::Pow);
}
