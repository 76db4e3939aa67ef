//! The primitive operations on scalars.

use std::fmt;

use smallvec::SmallVec;
pub use wp_native::math::MathFn;

use super::{Scalar, Value};

/// The operands of a primitive.
pub type Args = SmallVec<Value, 3>;

/// A pure operation that is defined for all operands. Unless stated, it means what the Rust
/// operation of the same name means in a release build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "most are the Rust operation of the same name")]
pub enum Prim {
    Add,
    Sub,
    Mul,
    /// An integer divisor of zero counts as one, and `MIN / -1` wraps.
    Div,
    /// Integers only: `a - a / b * b`.
    Rem,
    Neg,
    Abs,
    Min,
    Max,
    /// `a * b + c`, rounded once.
    Fma,
    /// A product that is zero when either factor is, even if the other is infinite or NaN.
    AbsorbingMul,
    /// [`Prim::Fma`] with the product of [`Prim::AbsorbingMul`].
    AbsorbingFma,
    And,
    Or,
    Xor,
    Not,
    /// The count has the type of the first operand, and wraps at its width.
    Shl,
    /// Arithmetic for signed types. The count is as for [`Prim::Shl`].
    Shr,
    CountOnes,
    LeadingZeros,
    TrailingZeros,
    Eq,
    Ne,
    Lt,
    Le,
    /// `if a { b } else { c }`.
    Select,
    /// Rust's `as`.
    Cast(Scalar),
    /// The same bits as another type of the same size.
    Bitcast(Scalar),
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    RoundEven,
    Copysign,
    /// `a * 2^b` for a whole `b`. Only lowering makes it.
    Scale,
    Math(MathFn),
    /// The nearest `f32` that this half type holds.
    RoundTo(Scalar),
    /// The `u16` bits of an `f32` as this half type.
    ToHalf(Scalar),
    /// The inverse of [`Prim::ToHalf`].
    FromHalf(Scalar),
    /// The value of the first operand, with the derivative of the second.
    WithSlope,
}

impl Prim {
    /// Every primitive that has no type or function in it.
    pub const PLAIN: &[Self] = {
        use Prim::*;
        &[
            Add,
            Sub,
            Mul,
            Div,
            Rem,
            Neg,
            Abs,
            Min,
            Max,
            Fma,
            AbsorbingMul,
            AbsorbingFma,
            And,
            Or,
            Xor,
            Not,
            Shl,
            Shr,
            CountOnes,
            LeadingZeros,
            TrailingZeros,
            Eq,
            Ne,
            Lt,
            Le,
            Select,
            Sqrt,
            Floor,
            Ceil,
            Trunc,
            RoundEven,
            Copysign,
            Scale,
            WithSlope,
        ]
    };

    /// The type of the result, or `None` if the operands do not fit.
    pub fn result_type(self, args: &[Scalar]) -> Option<Scalar> {
        use Prim::*;
        let &first = args.first()?;
        let alike = |count: usize| args.len() == count && args.iter().all(|&ty| ty == first);
        let (number, float) = (first != Scalar::Bool, first.is_float());
        let (fits, result) = match self {
            Add | Sub | Mul | Div | Min | Max => (alike(2) && number, first),
            Rem | Shl | Shr => (alike(2) && first.is_int(), first),
            Neg | Abs => (alike(1) && number, first),
            AbsorbingMul | Copysign | Scale | WithSlope => (alike(2) && float, first),
            Fma | AbsorbingFma => (alike(3) && float, first),
            And | Or | Xor => (alike(2) && !float, first),
            Not => (alike(1) && !float, first),
            CountOnes | LeadingZeros | TrailingZeros => (alike(1) && first.is_int(), first),
            Eq | Ne | Lt | Le => (alike(2) && number, Scalar::Bool),
            Select => return matches!(args, [Scalar::Bool, a, b] if a == b).then(|| args[1]),
            Cast(to) => (alike(1) && to != Scalar::Bool, to),
            Bitcast(to) => (alike(1) && number && to.bits() == first.bits(), to),
            Sqrt | Floor | Ceil | Trunc | RoundEven => (alike(1) && float, first),
            RoundTo(half) => (args == [Scalar::F32] && half.is_half(), first),
            ToHalf(half) => (args == [Scalar::F32] && half.is_half(), Scalar::U16),
            FromHalf(half) => (args == [Scalar::U16] && half.is_half(), Scalar::F32),
            Math(function) => (alike(function.arity()) && float, first),
        };
        fits.then_some(result)
    }

    /// Whether the first two operands may change places.
    pub fn commutes(self) -> bool {
        use Prim::*;
        matches!(self, Add | Mul | Fma | AbsorbingMul | AbsorbingFma | And | Or | Xor | Eq | Ne)
    }

    /// Whether this is a comparison.
    pub fn compares(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le)
    }

    /// The rough cost, in additions.
    pub fn cost(self) -> u64 {
        match self {
            Self::Math(_) => 30,
            Self::Div | Self::Rem | Self::Sqrt => 10,
            _ => 1,
        }
    }
}

impl fmt::Display for Prim {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cast(_) => f.write_str("cast"),
            Self::Bitcast(_) => f.write_str("bitcast"),
            Self::Math(function) => f.write_str(function.name()),
            _ => f.write_str(&format!("{self:?}").to_lowercase()),
        }
    }
}
