//! `std`'s methods on integers.

use wp_codegen::frontend::Intrinsic;
use wp_codegen::ir::Prim;

use super::Scalar;
use crate::func;

macro_rules! integers {
    (
        unary { $($unary:ident -> $result:ty: $unary_prim:ident;)* }
        binary { $($binary:ident($right:ty): $binary_prim:ident;)* }
    ) => {
        /// The twins of `std`'s methods on integers.
        #[func]
        #[expect(missing_docs, reason = "each is `std`'s method of the same name")]
        pub trait Integer:
            Scalar
        {
            const LEAST: Self;
            const GREATEST: Self;

            $(#[intrinsic(Intrinsic::Prim(Prim::$unary_prim))] fn $unary(self) -> $result;)*
            $(#[intrinsic(Intrinsic::Prim(Prim::$binary_prim))] fn $binary(self, other: $right) -> Self;)*

            fn signum(self) -> Self {
                let positive = if self > Self::ZERO { Self::ONE } else { Self::ZERO };
                if self < Self::ZERO { Self::ZERO - Self::ONE } else { positive }
            }

            fn saturating_add(self, other: Self) -> Self {
                match_sign(other, self.max(Self::LEAST - other), self.min(Self::GREATEST - other)) + other
            }

            fn saturating_sub(self, other: Self) -> Self {
                match_sign(other, self.min(Self::GREATEST + other), self.max(Self::LEAST + other)) - other
            }

            fn div_euclid(self, divisor: Self) -> Self {
                let quotient = self / divisor;
                match_sign(self % divisor, match_sign(divisor, quotient + Self::ONE, quotient - Self::ONE), quotient)
            }

            fn div_ceil(self, divisor: Self) -> Self {
                self / divisor + if self % divisor > Self::ZERO { Self::ONE } else { Self::ZERO }
            }

            fn pow(self, exponent: u32) -> Self {
                super::power(self, exponent)
            }
        }

        integers!(@each [$($unary -> $result;)*] [$($binary($right);)*] i8 i16 i32 i64 isize u8 u16 u32 u64 usize);
    };
    (@each $unary:tt $binary:tt $($ty:ty)*) => {
        $(integers!(@one $unary $binary $ty);)*
    };
    (@one [$($unary:ident -> $result:ty;)*] [$($binary:ident($right:ty);)*] $ty:ty) => {
        impl Integer for $ty {
            const LEAST: Self = Self::MIN;
            const GREATEST: Self = Self::MAX;

            fn __this_impl_needs_wp_func() {}
            $(fn $unary(self) -> $result { self.$unary() })*
            $(fn $binary(self, other: $right) -> Self { self.$binary(other) })*
        }
    };
}

integers! {
    unary {
        wrapping_neg -> Self: Neg;
        count_ones -> u32: CountOnes;
        leading_zeros -> u32: LeadingZeros;
        trailing_zeros -> u32: TrailingZeros;
    }
    binary {
        wrapping_add(Self): Add;
        wrapping_sub(Self): Sub;
        wrapping_mul(Self): Mul;
        wrapping_shl(u32): Shl;
        wrapping_shr(u32): Shr;
    }
}

/// `negative` if `x` is, and otherwise `other`.
#[func]
fn match_sign<T: Scalar>(x: T, negative: T, other: T) -> T {
    if x < T::ZERO { negative } else { other }
}
