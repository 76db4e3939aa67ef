//! Local simplification of primitives.
//!
//! A rule is legal only if it gives the same bits for every operand, the sign of a zero included
//! and the payload of a NaN excepted. An adjoint recomputes values and must take the branches that
//! the kernel took, whichever rules fire in each. Rules for the absorbing product may ignore the
//! sign of a zero, since only cotangents pass through it.
//!
//! The builder has already put a constant operand of a commutative primitive second.

use smallvec::SmallVec;

use super::{Builder, Const, Def, Prim, Scalar, Value};

impl Builder {
    /// A simpler value that equals `prim` of `args`, whose type is `ty`.
    pub(super) fn fold(&mut self, prim: Prim, args: &[Value], ty: Scalar) -> Option<Value> {
        let constants: Option<SmallVec<Const, 3>> =
            args.iter().map(|&arg| self.values.constant(arg)).collect();
        if let Some(constants) = constants {
            return Some(self.constant(prim.eval(&constants)));
        }
        match (prim, args) {
            (Prim::Select, &[cond, a, b]) => self.fold_select(cond, a, b),
            (Prim::Cast(_) | Prim::Bitcast(_), &[a]) => self.fold_conversion(prim, a, ty),
            (Prim::RoundTo(_), &[a]) => self.operand_of(prim, a).map(|_| a),
            (Prim::ToHalf(half), &[a]) => {
                self.operand_of(Prim::RoundTo(half), a).map(|exact| self.prim(prim, &[exact]))
            }
            (Prim::Neg | Prim::Not, &[a]) => self.operand_of(prim, a),
            (_, &[a, b]) if self.ty(a).is_float() => self.fold_float(prim, a, b),
            (_, &[a, b]) if prim.compares() => self.fold_int_comparison(prim, a, b),
            (_, &[a, b]) => self.fold_int(prim, a, b),
            _ => None,
        }
    }

    /// `x`, if `value` is the unary `prim` of `x`.
    fn operand_of(&self, prim: Prim, value: Value) -> Option<Value> {
        self.values.prim(value).filter(|&(found, _)| found == prim).map(|(_, args)| args[0])
    }

    fn int_of(&self, value: Value) -> Option<i128> {
        self.values.constant(value).map(Const::as_int)
    }

    fn fold_select(&mut self, cond: Value, a: Value, b: Value) -> Option<Value> {
        if a == b {
            return Some(a);
        }
        if let Some(outcome) = self.known(cond) {
            return Some(if outcome { a } else { b });
        }
        if let Some(opposite) = self.operand_of(Prim::Not, cond) {
            return Some(self.select(opposite, b, a));
        }
        if self.ty(a) != Scalar::Bool {
            return None;
        }
        let (prim, negate, other) = match (self.int_of(a), self.int_of(b)) {
            (_, Some(0)) => (Prim::And, false, a),
            (Some(1), _) => (Prim::Or, false, b),
            (Some(_), _) => (Prim::And, true, b),
            (_, Some(_)) => (Prim::Or, true, a),
            (None, None) => return None,
        };
        let cond = if negate { self.prim(Prim::Not, &[cond]) } else { cond };
        Some(self.prim(prim, &[cond, other]))
    }

    fn fold_conversion(&mut self, prim: Prim, a: Value, to: Scalar) -> Option<Value> {
        let from = self.ty(a);
        if from == to {
            return Some(a);
        }
        let source = self.operand_of(
            if prim == Prim::Cast(to) { Prim::Cast(from) } else { Prim::Bitcast(from) },
            a,
        )?;
        // The middle type must keep every bit that the result has.
        let ints = [self.ty(source), from, to].iter().all(|ty| ty.is_int());
        let passes_through = prim == Prim::Bitcast(to) || (ints && from.bits() >= to.bits());
        passes_through.then(|| self.prim(prim, &[source]))
    }

    fn fold_float(&mut self, prim: Prim, a: Value, b: Value) -> Option<Value> {
        let ty = self.ty(a);
        if let Some(negated) = self.operand_of(Prim::Neg, b) {
            match prim {
                Prim::Add => return Some(self.prim(Prim::Sub, &[a, negated])),
                Prim::Sub => return Some(self.prim(Prim::Add, &[a, negated])),
                _ => {}
            }
        }
        if let (Prim::Add, Some(negated)) = (prim, self.operand_of(Prim::Neg, a)) {
            return Some(self.prim(Prim::Sub, &[b, negated]));
        }
        let constant = self.values.constant(b)?.as_float();
        let is_zero = |sign: f64| constant.to_bits() == 0.0_f64.copysign(sign).to_bits();
        match prim {
            Prim::Add if is_zero(-1.0) => Some(a),
            Prim::Sub if is_zero(1.0) => Some(a),
            Prim::Mul | Prim::AbsorbingMul | Prim::Div if constant == 1.0 => Some(a),
            Prim::Mul | Prim::AbsorbingMul if constant == -1.0 => Some(self.prim(Prim::Neg, &[a])),
            Prim::AbsorbingMul if constant == 0.0 => Some(b),
            Prim::Mul | Prim::AbsorbingMul if let Some(negated) = self.operand_of(Prim::Neg, a) => {
                let opposite = self.float(ty, -constant);
                Some(self.prim(prim, &[negated, opposite]))
            }
            Prim::Div => {
                let inverse = Const::float(ty, constant.recip());
                let is_power_of_two = constant.is_normal() && constant.to_bits() << 12 == 0;
                (is_power_of_two && inverse.as_float() == constant.recip()).then(|| {
                    let inverse = self.constant(inverse);
                    self.prim(Prim::Mul, &[a, inverse])
                })
            }
            _ => None,
        }
    }

    fn fold_int_comparison(&mut self, prim: Prim, a: Value, b: Value) -> Option<Value> {
        let (least, greatest) = self.ty(a).range();
        let (left, right) = (self.int_of(a), self.int_of(b));
        let is_within_grid = match (self.values.def(a), self.values.def(b)) {
            (&Def::Thread(axis), Def::Param(extent)) => extent.as_u32() as usize == axis,
            _ => false,
        };
        let outcome = match prim {
            _ if a == b => matches!(prim, Prim::Eq | Prim::Le),
            Prim::Lt if right == Some(least) || left == Some(greatest) => false,
            Prim::Le if left == Some(least) || right == Some(greatest) => true,
            Prim::Lt if is_within_grid => true,
            _ => return None,
        };
        Some(self.bool(outcome))
    }

    fn fold_int(&mut self, prim: Prim, a: Value, b: Value) -> Option<Value> {
        let ty = self.ty(a);
        if a == b {
            return match prim {
                Prim::And | Prim::Or | Prim::Min | Prim::Max => Some(a),
                Prim::Sub | Prim::Xor => Some(self.int(ty, 0)),
                _ => None,
            };
        }
        if self.operand_of(Prim::Not, b) == Some(a) && ty == Scalar::Bool {
            return Some(self.bool(prim != Prim::And));
        }
        if let (Prim::Sub, Some((Prim::Add, &[x, y]))) = (prim, self.values.prim(a))
            && (x == b || y == b)
        {
            return Some(if x == b { y } else { x });
        }

        let constant = self.int_of(b)?;
        let all_ones = Const::int(ty, -1).as_int();
        let is_power_of_two = !ty.is_signed() && constant.count_ones() == 1;
        let (prim, a, constant) = match prim {
            Prim::Add | Prim::Or | Prim::Xor | Prim::Shl | Prim::Shr if constant == 0 => {
                return Some(a);
            }
            Prim::Mul | Prim::Div if constant == 1 => return Some(a),
            Prim::Mul if constant == all_ones => return Some(self.prim(Prim::Neg, &[a])),
            Prim::Mul | Prim::And if constant == 0 => return Some(b),
            Prim::And if constant == all_ones => return Some(a),
            Prim::Or if constant == all_ones => return Some(b),
            Prim::Sub => (Prim::Add, a, -constant),
            Prim::Div if is_power_of_two => (Prim::Shr, a, constant.ilog2().into()),
            Prim::Rem if is_power_of_two => (Prim::And, a, constant - 1),
            Prim::Add => {
                let (Prim::Add, &[base, offset]) = self.values.prim(a)? else { return None };
                (Prim::Add, base, self.int_of(offset)? + constant)
            }
            _ => return None,
        };
        let constant = self.int(ty, constant);
        Some(self.prim(prim, &[a, constant]))
    }
}
