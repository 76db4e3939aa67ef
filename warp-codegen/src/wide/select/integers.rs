//! Primitives on vectors of integers, with what AVX2 lacks built from what it has.

use super::{Held, Int, Parts, Selector, Src, lane_bytes};
use crate::ir::{Prim, Scalar};
use crate::simd::RegType;
use crate::wide::opcodes::{self, BySize};

/// Whole numbers below this convert to `f64` and back by one addition.
pub(super) const EXACT: u64 = 1 << 51;

impl Selector<'_> {
    /// `value` wrapped to `ty`, and extended to fill its lane again.
    pub(super) fn wrapped_lanes(&mut self, ty: Scalar, value: Src) -> Src {
        match 32_u32.saturating_sub(ty.bits()) {
            0 => value,
            spare if ty.is_signed() => {
                let high = self.with_immediate(opcodes::SHL_BY.of(ty), value, spare);
                self.with_immediate(opcodes::SAR_BY.of(ty), high, spare)
            }
            spare => self.with_constant(Prim::And, ty, value, (u32::MAX >> spare).into()),
        }
    }

    pub(super) fn with_constant(&mut self, prim: Prim, ty: Scalar, a: Src, bits: u64) -> Src {
        let constant = self.bits(ty, bits);
        self.integer(prim, ty, &[a, constant])
    }

    /// A shift by `count`, or by the lanes of `counts` if it has them.
    pub(super) fn shift_lanes(
        &mut self,
        prim: Prim,
        ty: Scalar,
        a: Src,
        count: Result<u32, Src>,
    ) -> Src {
        let [by_constant, by_lanes] = match prim {
            Prim::Shl => [opcodes::SHL_BY, opcodes::SHL],
            _ if ty.is_signed() => [opcodes::SAR_BY, opcodes::SAR],
            _ => [opcodes::SHR_BY, opcodes::SHR],
        };
        if !by_lanes.of(ty).is_in(self.isa) {
            // A negative number shifts as the complement of a positive one.
            let sign = self.with_constant(Prim::Lt, ty, a, 0);
            let positive = self.binary(opcodes::XOR, a, sign);
            let shifted = self.shift_lanes(prim, ty.unsigned(), positive, count);
            return self.binary(opcodes::XOR, shifted, sign);
        }
        let shifted = match count {
            Ok(count) => self.with_immediate(by_constant.of(ty), a, count % ty.bits()),
            Err(counts) => {
                let counts = self.with_constant(Prim::And, ty, counts, (ty.bits() - 1).into());
                self.binary(by_lanes.of(ty), a, counts)
            }
        };
        if prim == Prim::Shl { self.wrapped_lanes(ty, shifted) } else { shifted }
    }

    /// The low 64 bits of a product, from products of 32-bit halves.
    fn long_product(&mut self, a: Src, b: Src) -> Src {
        let ty = Scalar::U64;
        let [a_high, b_high] = [a, b].map(|factor| self.shift_lanes(Prim::Shr, ty, factor, Ok(32)));
        let [low, first, second] = [[a, b], [a_high, b], [b_high, a]]
            .map(|[a, b]| self.commutative(opcodes::MUL_LOW_HALVES, a, b));
        let cross = self.integer(Prim::Add, ty, &[first, second]);
        let high = self.shift_lanes(Prim::Shl, ty, cross, Ok(32));
        self.integer(Prim::Add, ty, &[low, high])
    }

    fn compare_lanes(&mut self, prim: Prim, ty: Scalar, a: Src, b: Src) -> Src {
        let general =
            if ty.is_signed() { opcodes::COMPARE_SIGNED } else { opcodes::COMPARE_UNSIGNED };
        let opposite = match prim {
            Prim::Eq => return self.comparison(opcodes::EQUAL.of(ty), a, b, None),
            _ if general.of(ty).is_in(self.isa) => {
                let predicate = if prim == Prim::Lt {
                    1
                } else if prim == Prim::Le {
                    2
                } else {
                    4
                };
                return self.comparison(general.of(ty), a, b, Some(predicate));
            }
            Prim::Lt => {
                let needs_bias = !ty.is_signed() && ty.bytes() >= 4;
                let [a, b] = [a, b].map(|side| {
                    if needs_bias {
                        self.with_constant(Prim::Xor, ty, side, 1 << (ty.bits() - 1))
                    } else {
                        side
                    }
                });
                return self.comparison(opcodes::GREATER.of(ty), b, a, None);
            }
            Prim::Le => self.compare_lanes(Prim::Lt, ty, b, a),
            _ => self.compare_lanes(Prim::Eq, ty, a, b),
        };
        self.logic(Prim::Not, &[opposite])
    }

    pub(super) fn integer(&mut self, prim: Prim, ty: Scalar, args: &[Src]) -> Src {
        let (a, b) = (args[0], args[args.len() - 1]);
        let by_sign = |signed: BySize, unsigned: BySize| {
            if ty.is_signed() { signed } else { unsigned }.of(ty)
        };
        let unwrapped = match prim {
            Prim::Add => self.commutative(opcodes::ADD.of(ty), a, b),
            Prim::Sub => self.binary(opcodes::SUB.of(ty), a, b),
            Prim::Mul if opcodes::MUL.of(ty).is_in(self.isa) => {
                self.commutative(opcodes::MUL.of(ty), a, b)
            }
            Prim::Mul => self.long_product(a, b),
            Prim::Neg => {
                let zero = self.bits(ty, 0);
                self.binary(opcodes::SUB.of(ty), zero, a)
            }
            Prim::Abs if !ty.is_signed() => return a,
            Prim::Abs if opcodes::ABS.of(ty).is_in(self.isa) => self.unary(opcodes::ABS.of(ty), a),
            Prim::Abs => {
                let negated = self.integer(Prim::Neg, ty, args);
                self.integer(Prim::Max, ty, &[a, negated])
            }
            Prim::Min | Prim::Max => {
                let (op, [less, other]) = match prim {
                    Prim::Min => (by_sign(opcodes::MIN_SIGNED, opcodes::MIN_UNSIGNED), [a, b]),
                    _ => (by_sign(opcodes::MAX_SIGNED, opcodes::MAX_UNSIGNED), [b, a]),
                };
                if op.is_in(self.isa) {
                    return self.commutative(op, a, b);
                }
                let is_less = self.compare_lanes(Prim::Lt, ty, a, b);
                return self.blend(ty, is_less, less, other);
            }
            Prim::And => return self.commutative(opcodes::AND, a, b),
            Prim::Or => return self.commutative(opcodes::OR, a, b),
            Prim::Xor => return self.commutative(opcodes::XOR, a, b),
            Prim::Not => self.with_constant(Prim::Xor, ty, a, u64::MAX),
            Prim::Shl | Prim::Shr => return self.shift_lanes(prim, ty, a, Err(b)),
            _ => {
                assert!(prim.compares(), "lowering removed {prim}");
                return self.compare_lanes(prim, ty, a, b);
            }
        };
        self.wrapped_lanes(ty, unwrapped)
    }

    /// Counts the ones of each lane, or its leading or trailing zeros.
    pub(super) fn count_lanes(&mut self, prim: Prim, ty: Scalar, a: Src) -> Src {
        let (bits, lane) = (
            self.wrapped_lanes(ty.unsigned(), a),
            if ty.bytes() == 8 { Scalar::U64 } else { Scalar::U32 },
        );
        let shifted = |this: &mut Self, bits, by| this.shift_lanes(Prim::Shr, lane, bits, Ok(by));
        let from = |this: &mut Self, total: u32, count| {
            let total = this.bits(lane, total.into());
            this.integer(Prim::Sub, lane, &[total, count])
        };
        let leading = opcodes::LEADING_ZEROS.of(lane);
        match prim {
            Prim::TrailingZeros => {
                let (less, inverse) = (
                    self.with_constant(Prim::Sub, lane, bits, 1),
                    self.integer(Prim::Not, ty.unsigned(), &[bits]),
                );
                let below = self.integer(Prim::And, lane, &[less, inverse]);
                if !leading.is_in(self.isa) {
                    return self.count_lanes(Prim::CountOnes, lane, below);
                }
                let above = self.unary(leading, below);
                from(self, lane.bits(), above)
            }
            Prim::LeadingZeros if leading.is_in(self.isa) => {
                let count = self.unary(leading, bits);
                self.with_constant(Prim::Sub, lane, count, (lane.bits() - ty.bits()).into())
            }
            Prim::LeadingZeros => {
                let smeared = (0..ty.bits().ilog2()).fold(bits, |bits, level| {
                    let lower = shifted(self, bits, 1 << level);
                    self.integer(Prim::Or, lane, &[bits, lower])
                });
                let ones = self.count_lanes(Prim::CountOnes, lane, smeared);
                from(self, ty.bits(), ones)
            }
            // Each level adds neighbouring fields, into fields that are twice as wide.
            _ => (0..ty.bits().ilog2()).fold(bits, |sums, level| {
                let low_fields = u64::MAX / ((1 << (1 << level)) + 1);
                let halves = [sums, shifted(self, sums, 1 << level)];
                let halves =
                    halves.map(|half| self.with_constant(Prim::And, lane, half, low_fields));
                self.integer(Prim::Add, lane, &halves)
            }),
        }
    }

    /// Divides as `f64`, whose quotient truncates to the right one for numbers that it holds with a
    /// bit to spare.
    pub(super) fn divide_lanes(&mut self, ty: Scalar, operands: &[Parts]) -> Parts {
        let quotients = |this: &mut Self, floats: [Parts; 2]| {
            this.zip(&floats, |this, part| {
                let (zero, one) = (this.float(Scalar::F64, 0.0), this.float(Scalar::F64, 1.0));
                let is_zero = this.floating(Prim::Eq, Scalar::F64, &[part[1], zero]);
                let divisor = this.blend(Scalar::F64, is_zero, one, part[1]);
                let quotient = this.floating(Prim::Div, Scalar::F64, &[part[0], divisor]);
                this.small_to_int(quotient)
            })
        };
        if ty.bytes() < 8 {
            let floats = [0, 1].map(|k| self.cast(ty, Scalar::F64, &operands[k]));
            let long = quotients(self, floats);
            return self.cast(Scalar::I64, ty, &long);
        }
        let are_small = self.zip(operands, |this, part| {
            let either = this.integer(Prim::Or, ty, part);
            this.with_constant(Prim::Lt, Scalar::U64, either, EXACT)
        });
        self.guarded(
            are_small,
            |this| {
                let floats = [0, 1].map(|k| this.map(&operands[k], Self::small_to_float));
                quotients(this, floats)
            },
            |this| this.lane_by_lane(Prim::Div, ty, operands),
        )
    }

    /// `prim` of integers, in general registers.
    fn lane_by_lane(&mut self, prim: Prim, ty: Scalar, operands: &[Parts]) -> Parts {
        let (column, bytes) = (RegType { scalar: ty, varying: true }, lane_bytes(ty));
        let spill = |parts: &Parts| {
            let at = self.exchange(self.program.lanes * bytes);
            self.store_column(column, at, &Held::Parts(parts.clone()));
            at
        };
        let columns: Vec<_> = operands.iter().map(spill).collect();
        let every_lane = self.general(Int::Const((u64::MAX >> (64 - self.program.lanes)) as i64));
        self.for_each_bit(every_lane, |this, lane| {
            let args: Vec<_> = columns
                .iter()
                .map(|at| Int::Reg(this.load_int(ty, at.indexed(lane, bytes))))
                .collect();
            let result = this.int_prim(prim, ty, &args);
            this.store_int(bytes, columns[0].indexed(lane, bytes), result);
        });
        let Held::Parts(parts) = self.load_column(column, columns[0]) else {
            unreachable!("it is varying")
        };
        parts
    }
}
