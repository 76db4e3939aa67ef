//! What each primitive computes. Folding uses this, and the back ends are tested against it.

use super::{Const, Prim, Scalar};

impl Prim {
    /// The result for well-typed operands.
    pub fn eval(self, args: &[Const]) -> Const {
        let first = args[0];
        match self {
            Self::Select => args[if first.is_true() { 1 } else { 2 }],
            Self::WithSlope => first,
            Self::RoundTo(half) => Const::from_memory(half, first.to_memory(half)),
            Self::ToHalf(half) => Const::from_bits(Scalar::U16, first.to_memory(half)),
            Self::FromHalf(half) => Const::from_memory(half, first.bits()),
            Self::Bitcast(to) => Const::from_bits(to, first.bits()),
            Self::Cast(to) if first.ty().is_float() => Const::float(to, first.as_float()),
            Self::Cast(to) => Const::int(to, first.as_int()),
            _ if first.ty().is_float() => self.eval_float(args),
            _ => self.eval_int(args),
        }
    }

    fn compare<T: PartialOrd>(self, a: T, b: T) -> Const {
        Const::bool(match self {
            Self::Eq => a == b,
            Self::Ne => a != b,
            Self::Lt => a < b,
            _ => a <= b,
        })
    }

    /// Works in `f64`: for `+ - * /` and `sqrt`, rounding that result to `f32` is exact.
    fn eval_float(self, args: &[Const]) -> Const {
        let ty = args[0].ty();
        let [a, b, c] = [0, 1, 2].map(|k| args.get(k).map_or(0.0, |arg| arg.as_float()));
        let fma = || match ty {
            Scalar::F32 => (a as f32).mul_add(b as f32, c as f32).into(),
            _ => a.mul_add(b, c),
        };
        let absorbs = (a * b).is_nan() && (a == 0.0 || b == 0.0);
        let result = match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Div => a / b,
            Self::Neg => -a,
            Self::Abs => a.abs(),
            Self::Min if b < a || a.is_nan() => b,
            Self::Max if a < b || a.is_nan() => b,
            Self::Min | Self::Max => a,
            Self::AbsorbingMul | Self::AbsorbingFma if absorbs => c,
            Self::Mul | Self::AbsorbingMul => a * b,
            Self::Fma | Self::AbsorbingFma => fma(),
            Self::Sqrt => a.sqrt(),
            Self::Floor => a.floor(),
            Self::Ceil => a.ceil(),
            Self::Trunc => a.trunc(),
            Self::RoundEven => a.round_ties_even(),
            Self::Copysign => a.copysign(b),
            Self::Scale => libm::scalbn(a, b as i32),
            Self::Math(function) => function.double()(a, b),
            _ => return self.compare(a, b),
        };
        Const::float(ty, result)
    }

    fn eval_int(self, args: &[Const]) -> Const {
        let (ty, bits) = (args[0].ty(), args[0].bits());
        let [a, b] = [0, 1].map(|k| args.get(k).map_or(0, |arg| arg.as_int()));
        let divisor = if b == 0 { 1 } else { b };
        let count = b as u32 % ty.bits();
        let result = match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a.wrapping_mul(b),
            Self::Div => a / divisor,
            Self::Rem => a - a / divisor * b,
            Self::Neg => -a,
            Self::Abs => a.abs(),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Not => !a,
            Self::Shl => a << count,
            Self::Shr => a >> count,
            Self::CountOnes => bits.count_ones().into(),
            Self::LeadingZeros => (bits.leading_zeros() - (64 - ty.bits())).into(),
            Self::TrailingZeros => bits.trailing_zeros().min(ty.bits()).into(),
            _ => return self.compare(a, b),
        };
        Const::int(ty, result)
    }
}
