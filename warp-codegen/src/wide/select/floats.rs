//! Primitives on vectors of floats.

use super::{Parts, Selector, Src};
use crate::ir::{Prim, Scalar};
use crate::simd::{Expr, Reg};
use crate::wide::machine::{Arg, View};
use crate::wide::opcodes;

impl Selector<'_> {
    pub(super) fn floating(&mut self, prim: Prim, ty: Scalar, args: &[Src]) -> Src {
        let (a, b, sign) = (args[0], args[args.len() - 1], 1 << (ty.bits() - 1));
        // These ask for no exception, and for comparisons that only `Ne` passes with a NaN.
        let round =
            |this: &mut Self, mode: i64| this.with_immediate(opcodes::ROUND.of(ty), a, 8 | mode);
        let compare = |this: &mut Self, [forward, swapped]: [i64; 2]| {
            let (a, b, predicate) =
                if matches!(a, Src::Mem(_)) { (b, a, swapped) } else { (a, b, forward) };
            this.comparison(opcodes::COMPARE_FLOAT.of(ty), a, b, Some(predicate))
        };
        let masked = |this: &mut Self, op, value, bits| {
            let bits = this.bits(ty, bits);
            this.binary(op, value, bits)
        };
        match prim {
            Prim::Add => self.commutative(opcodes::ADD_FLOAT.of(ty), a, b),
            Prim::Mul => self.commutative(opcodes::MUL_FLOAT.of(ty), a, b),
            Prim::Sub => self.binary(opcodes::SUB_FLOAT.of(ty), a, b),
            Prim::Div => self.binary(opcodes::DIV_FLOAT.of(ty), a, b),
            Prim::Scale => self.binary(opcodes::SCALE.of(ty), a, b),
            Prim::Sqrt => self.unary(opcodes::SQRT.of(ty), a),
            Prim::Neg => masked(self, opcodes::XOR, a, sign),
            Prim::Abs => masked(self, opcodes::AND, a, sign - 1),
            Prim::Copysign => {
                let halves = [(a, sign - 1), (b, sign)]
                    .map(|(value, bits)| masked(self, opcodes::AND, value, bits));
                self.binary(opcodes::OR, halves[0], halves[1])
            }
            Prim::RoundEven => round(self, 0),
            Prim::Floor => round(self, 1),
            Prim::Ceil => round(self, 2),
            Prim::Trunc => round(self, 3),
            Prim::Eq => compare(self, [0, 0]),
            Prim::Ne => compare(self, [4, 4]),
            Prim::Lt => compare(self, [0x11, 0x1e]),
            Prim::Le => compare(self, [0x12, 0x1d]),
            _ => unreachable!("lowering removed {prim}"),
        }
    }

    /// Defines `result` as `a * b + c`. The instruction overwrites one of the three, so it takes the
    /// form that overwrites one which is not needed again, and reads a constant from memory.
    pub(super) fn fused(&mut self, result: Reg, args: &[Reg]) -> Parts {
        let (mut regs, mut signs) = ([args[0], args[1], args[2]], 0);
        for (k, reg) in regs.iter_mut().enumerate() {
            if let Some(Expr::Prim(Prim::Neg, negated)) = self.exprs[*reg] {
                (*reg, signs) = (negated[0], signs ^ if k < 2 { 1 } else { 2 });
            }
        }
        let operands = regs.map(|reg| self.shared_parts(reg));
        let is_constant = |k: usize| self.constant_of(regs[k]).is_some();
        let dies = |k: usize| {
            self.last_readers[regs[k]] == Some(result) && self.homes[regs[k]] == self.code.current()
        };
        let overwritten =
            [2, 0, 1].into_iter().max_by_key(|&k| (dies(k) && !is_constant(k), is_constant(k), k));
        let (form, order) = match overwritten.expect("there are three") {
            2 if is_constant(0) => (2, [2, 1, 0]),
            2 => (2, [2, 0, 1]),
            k if is_constant(1 - k) => (0, [k, 2, 1 - k]),
            k => (1, [k, 1 - k, 2]),
        };
        let code = opcodes::FUSED[signs][form].of(self.scalar_of(result)).code(self.isa);
        self.zip(&operands, |this, part| {
            let [first, second, third] = order.map(|k| part[k]);
            let (first, second) = (this.loaded(first), this.loaded(second));
            Src::Reg(this.code.modify(
                code,
                first,
                &[Arg::Use(second, View::Full), third.any(View::Full)],
            ))
        })
    }

    /// `if a < b { a } else { b }` is one instruction, and so is its mirror.
    pub(super) fn extreme(&mut self, args: &[Reg]) -> Option<Parts> {
        let (Some(Expr::Prim(Prim::Lt, compared)), ty) =
            (self.exprs[args[0]], self.scalar_of(args[1]))
        else {
            return None;
        };
        let op = match [args[1], args[2]] {
            _ if !ty.is_float() => return None,
            [a, b] if compared[..] == [a, b] => opcodes::MIN_FLOAT,
            [a, b] if compared[..] == [b, a] => opcodes::MAX_FLOAT,
            _ => return None,
        };
        let operands = [args[1], args[2]].map(|reg| self.shared_parts(reg));
        Some(self.zip(&operands, |this, part| this.binary(op.of(ty), part[0], part[1])))
    }
}
