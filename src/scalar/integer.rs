//! `std`'s methods on integers.

use wp_codegen::frontend::Intrinsic;
use wp_codegen::ir::Prim;

use super::Scalar;
use crate::{func, ops};

macro_rules! integers {
    (
        unary { $($unary:ident -> $result:ty: $unary_prim:ident;)* }
        binary { $($binary:ident($right:ty): $binary_prim:ident;)* }
    ) => {
        /// An integer. It has the bit operators, and in kernels `std`'s methods.
        #[func]
        #[expect(missing_docs, reason = "each is `std`'s method of the same name")]
        pub trait Integer:
            Scalar + Eq + ops::BitAnd<Output = Self> + ops::BitOr<Output = Self> + ops::BitXor<Output = Self>
            + ops::Not<Output = Self> + ops::Shl<u32, Output = Self> + ops::Shr<u32, Output = Self>
        {
            const LEAST: Self;
            const GREATEST: Self;

            /// The unsigned integer of the same size.
            type Unsigned: Integer;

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

            fn abs_diff(self, other: Self) -> Self::Unsigned {
                (self.max(other) - self.min(other)).cast_to()
            }

            fn checked_add(self, other: Self) -> Option<Self> {
                if self.saturating_add(other) == self + other { Some(self + other) } else { None }
            }

            fn checked_sub(self, other: Self) -> Option<Self> {
                if self.saturating_sub(other) == self - other { Some(self - other) } else { None }
            }

            fn rotate_left(self, count: u32) -> Self {
                let bits: Self::Unsigned = self.cast_to();
                ((bits << count) | (bits >> (0 - count))).cast_to()
            }

            fn rotate_right(self, count: u32) -> Self {
                self.rotate_left(0 - count)
            }

            fn count_zeros(self) -> u32 {
                (!self).count_ones()
            }

            fn is_multiple_of(self, divisor: Self) -> bool {
                (if divisor == Self::ZERO { self } else { self % divisor }) == Self::ZERO
            }

            fn is_power_of_two(self) -> bool {
                self.count_ones() == 1
            }

            fn ilog2(self) -> u32 {
                assert!(self > Self::ZERO, "the argument of `ilog2` must be positive");
                Self::ONE.leading_zeros() - self.leading_zeros()
            }

            fn pow(self, exponent: u32) -> Self {
                super::power(self, exponent)
            }
        }

        integers!(@each [$($unary -> $result;)*] [$($binary($right);)*] i8 u8, i16 u16, i32 u32, i64 u64, isize usize, u8 u8, u16 u16, u32 u32, u64 u64, usize usize);
    };
    (@each $unary:tt $binary:tt $($ty:ident $unsigned:ident),*) => {
        $(integers!(@one $unary $binary $ty, $unsigned);)*
    };
    (@one [$($unary:ident -> $result:ty;)*] [$($binary:ident($right:ty);)*] $ty:ty, $unsigned:ty) => {
        impl Integer for $ty {
            type Unsigned = $unsigned;

            const LEAST: Self = Self::MIN;
            const GREATEST: Self = Self::MAX;

            crate::never_hidden!();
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
