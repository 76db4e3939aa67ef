//! `f16` and `bf16`, which are those of the `half` crate.

use wp_codegen::frontend::Intrinsic;
use wp_codegen::ir::{Prim, Scalar as ScalarType};

use super::{Number, Signed, SignedNumber, rounded, sealed};
use crate::{Scalar, bf16, f16, func};

/// The twins of their conversions.
#[func]
#[expect(missing_docs, reason = "each is the method of the same name in `half`")]
pub trait Half: Scalar {
    #[intrinsic(rounded::<Self>(Prim::Cast(ScalarType::F32)))]
    fn from_f32(value: f32) -> Self {
        value.cast_to()
    }

    #[intrinsic(Intrinsic::Identity)]
    fn to_f32(self) -> f32 {
        self.cast_to()
    }
}

macro_rules! halves {
    ($($ty:ident)*) => {$(
        impl sealed::Sealed for $ty {}

        impl Half for $ty {
            crate::never_hidden!();
        }

        impl Number for $ty {
            crate::never_hidden!();

            fn min(self, other: Self) -> Self {
                Self::from_f32(self.to_f32().min(other.to_f32()))
            }

            fn max(self, other: Self) -> Self {
                Self::from_f32(self.to_f32().max(other.to_f32()))
            }
        }

        impl Scalar for $ty {
            const ZERO: Self = $ty::ZERO;
            const ONE: Self = $ty::ONE;

            crate::never_hidden!();

            fn from_f64(value: f64) -> Self {
                Self::from_f32(value as f32)
            }

            fn to_f64(self) -> f64 {
                self.into()
            }
        }

        impl SignedNumber for $ty {
            crate::never_hidden!();

            fn abs(self) -> Self {
                self.copysign(Self::ONE)
            }
        }

        impl Signed for $ty {}
    )*};
}

halves!(f16 bf16);
