//! Conversions of vectors, with the meaning of Rust's `as`.

use super::integers::EXACT;
use super::{Held, Parts, Selector, Src, lane_bytes};
use crate::ir::Prim;
use crate::ir::Scalar::{self, Bool, F32, F64, I32, I64, U16, U32, U64};
use crate::simd::RegType;
use crate::wide::jobs::Task;
use crate::wide::machine::{Arg, View};
use crate::wide::opcodes::{self, Op};

/// A whole number within [`EXACT`] of zero, added to this, changes its bits by that number.
const SHIFTER: f64 = 3.0 * EXACT as f64;

impl Selector<'_> {
    /// Applies `op`, which doubles the size of lanes, to each half of each part.
    pub(super) fn widen(&mut self, op: Op, parts: &[Src]) -> Parts {
        let halves: Parts = parts.iter().flat_map(|&part| [part, self.high_half(part)]).collect();
        self.map(&halves, |this, half| this.vector_op(op, View::Full, &[half.any(View::Half)]))
    }

    /// Applies `op`, which halves the size of lanes, and joins its results in pairs.
    fn narrow(&mut self, op: Op, parts: &[Src]) -> Parts {
        let join = |pair: &[Src]| {
            let [low, high] =
                [0, 1].map(|k| self.vector_op(op, View::Half, &[pair[k].any(View::Full)]));
            let args = [self.used(low, View::Full), high.any(View::Half), Arg::Imm(1)];
            self.vector_op(opcodes::INSERT_HALF, View::Full, &args)
        };
        parts.chunks(2).map(join).collect()
    }

    /// A `u64` below [`EXACT`], as an `f64`.
    pub(super) fn small_to_float(&mut self, int: Src) -> Src {
        let (shifted, shifter) =
            (self.with_constant(Prim::Add, U64, int, SHIFTER.to_bits()), self.float(F64, SHIFTER));
        self.floating(Prim::Sub, F64, &[shifted, shifter])
    }

    /// An `f64` within [`EXACT`] of zero, as an `i64`.
    pub(super) fn small_to_int(&mut self, float: Src) -> Src {
        let (whole, shifter) =
            (self.floating(Prim::Trunc, F64, &[float]), self.float(F64, SHIFTER));
        let shifted = self.floating(Prim::Add, F64, &[whole, shifter]);
        self.integer(Prim::Sub, I64, &[shifted, shifter])
    }

    /// Puts each half of a 64-bit integer in the fraction of a float. Only their sum rounds.
    fn long_to_double(&mut self, from: Scalar, int: Src) -> Src {
        let [low_unit, high_unit] = [52, 84].map(|exponent| 2_f64.powi(exponent));
        let bias = if from.is_signed() { 1 << 31 } else { 0 };
        let low = self.with_constant(Prim::And, U64, int, u32::MAX.into());
        let low = self.with_constant(Prim::Or, U64, low, low_unit.to_bits());
        let high = self.shift_lanes(Prim::Shr, U64, int, Ok(32));
        let high = self.with_constant(Prim::Xor, U64, high, high_unit.to_bits() | bias);
        let excess = self.float(F64, high_unit + (bias << 32) as f64 + low_unit);
        let high = self.floating(Prim::Sub, F64, &[high, excess]);
        self.floating(Prim::Add, F64, &[high, low])
    }

    /// Zero for a NaN, and no less than the least `to`.
    fn raised(&mut self, from: Scalar, to: Scalar, float: Src) -> Src {
        let least = self.float(from, to.range().0 as f64);
        // The instruction gives its second operand for a NaN.
        let raised = self.binary(opcodes::MAX_FLOAT.of(from), float, least);
        if !to.is_signed() {
            return raised;
        }
        let is_number = self.floating(Prim::Eq, from, &[float, float]);
        self.keep(from, is_number, raised)
    }

    /// `quick(parts)` if every `f64` of `floats` is within [`EXACT`] of zero, and otherwise a job.
    fn if_small(
        &mut self,
        [from, to]: [Scalar; 2],
        parts: &[Src],
        floats: &[Src],
        quick: impl Fn(&mut Self) -> Parts,
    ) -> Parts {
        let are_small = self.map(floats, |this, float| {
            let sizes = [this.floating(Prim::Abs, F64, &[float]), this.float(F64, EXACT as f64)];
            this.floating(Prim::Lt, F64, &sizes)
        });
        let varying = |scalar| RegType { scalar, varying: true };
        self.guarded(are_small, quick, |this| {
            let operand = (varying(from), Held::Parts(parts.into()));
            match this.job(Task::Evaluate(Prim::Cast(to)), &[operand], Some(varying(to))) {
                Some(Held::Parts(parts)) => parts,
                _ => unreachable!("the result is varying"),
            }
        })
    }

    fn float_to_int(&mut self, from: Scalar, to: Scalar, parts: &[Src]) -> Parts {
        let op = if to.is_signed() { opcodes::TO_SIGNED } else { opcodes::TO_UNSIGNED }.of(to);
        if from.bytes() == to.bytes() && op.is_in(self.isa) {
            return self.map(parts, |this, float| {
                let raised = this.raised(from, to, float);
                // What is too large becomes the greatest unsigned number, but the least signed one.
                let int = this.unary(op, raised);
                if !to.is_signed() {
                    return int;
                }
                let (limit, greatest) =
                    (this.float(from, -to.range().0 as f64), this.bits(to, to.range().1 as u64));
                let overflows = this.floating(Prim::Le, from, &[limit, float]);
                this.blend(to, overflows, greatest, int)
            });
        }
        if from == F32 {
            let doubles = self.cast(from, F64, parts);
            return self.float_to_int(F64, to, &doubles);
        }
        let raised = self.map(parts, |this, float| this.raised(from, to, float));
        if to.bytes() == 8 {
            return self.if_small([from, to], parts, &raised, |this| {
                this.map(&raised, Self::small_to_int)
            });
        }
        let long = self.map(&raised, |this, float| {
            let greatest = this.float(from, to.range().1 as f64);
            let within = this.binary(opcodes::MIN_FLOAT.of(from), float, greatest);
            this.small_to_int(within)
        });
        self.low_words(&long)
    }

    fn int_to_float(&mut self, from: Scalar, to: Scalar, parts: &[Src]) -> Parts {
        let from = if from.bytes() < 4 { I32 } else { from };
        let by_sign = |signed, unsigned| if from.is_signed() { signed } else { unsigned };
        let same_size = by_sign(opcodes::FROM_SIGNED.of(to), opcodes::FROM_UNSIGNED.of(to));
        let narrowing = by_sign(opcodes::I64_TO_F32, opcodes::U64_TO_F32);
        match (from, to) {
            _ if from.bytes() == to.bytes() && same_size.is_in(self.isa) => {
                self.map(parts, |this, int| this.unary(same_size, int))
            }
            (I32, _) => self.widen(opcodes::I32_TO_F64, parts),
            (U32, _) => {
                let long = self.cast(from, U64, parts);
                let doubles = self.map(&long, Self::small_to_float);
                self.cast(F64, to, &doubles)
            }
            (_, F64) => self.map(parts, |this, int| this.long_to_double(from, int)),
            _ if narrowing.is_in(self.isa) => self.narrow(narrowing, parts),
            // A number that an `f64` has to round must not be rounded twice.
            _ => {
                let doubles = self.int_to_float(from, F64, parts);
                self.if_small([from, to], parts, &doubles, |this| this.cast(F64, to, &doubles))
            }
        }
    }

    pub(super) fn cast(&mut self, from: Scalar, to: Scalar, parts: &[Src]) -> Parts {
        match (from, to) {
            _ if from == to => parts.into(),
            (F32, F64) => self.widen(opcodes::F32_TO_F64, parts),
            (F64, F32) => self.narrow(opcodes::F64_TO_F32, parts),
            (F32 | F64, _) => self.float_to_int(from, to, parts),
            (Bool, _) => {
                let one = self.bits(U32, 1);
                let numbers = self.map(parts, |this, mask| this.keep(U32, mask, one));
                self.cast(Scalar::U8, to, &numbers)
            }
            (_, F32 | F64) => self.int_to_float(from, to, parts),
            _ if lane_bytes(from) < lane_bytes(to) => self.widen(
                if from.is_signed() { opcodes::I32_TO_I64 } else { opcodes::U32_TO_U64 },
                parts,
            ),
            _ => {
                let lanes = if lane_bytes(from) > lane_bytes(to) {
                    self.low_words(parts)
                } else {
                    parts.into()
                };
                self.map(&lanes, |this, part| this.wrapped_lanes(to, part))
            }
        }
    }

    /// `RoundTo`, `ToHalf` or `FromHalf`, for `f16`. In between, halves fill half a vector.
    pub(super) fn convert_half(&mut self, prim: Prim, value: Src) -> Src {
        let halves = if let Prim::FromHalf(_) = prim {
            self.packed(U16, value)
        } else {
            let args = [self.used(value, View::Full), Arg::Imm(0)];
            self.vector_op(opcodes::F32_TO_F16, View::Half, &args)
        };
        let op = if let Prim::ToHalf(_) = prim { opcodes::U16_TO_U32 } else { opcodes::F16_TO_F32 };
        self.vector_op(op, View::Full, &[halves.any(View::Half)])
    }
}
