//! Selects instructions for primitives: all of them on scalars, and those that are spelled the
//! same on vectors.

use std::cmp::Ordering;

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self, AbiParam, InstBuilder, Signature, Type, types};

use super::held::scalar_type;
use super::statements::Translator;
use crate::ir::{Const, Prim, Scalar};

impl Translator<'_> {
    pub fn constant(&mut self, constant: Const) -> ir::Value {
        match constant.ty() {
            Scalar::F32 => self.builder.ins().f32const(f32::from_bits(constant.bits() as u32)),
            Scalar::F64 => self.builder.ins().f64const(f64::from_bits(constant.bits())),
            ty => self.builder.ins().iconst(scalar_type(ty), constant.bits() as i64),
        }
    }

    /// Calls an `extern "C"` function.
    pub fn call(
        &mut self,
        address: usize,
        args: &[ir::Value],
        result: Option<Type>,
    ) -> Option<ir::Value> {
        let mut signature = Signature::new(self.isa.default_call_conv());
        let dfg = &self.builder.func.dfg;
        signature.params.extend(args.iter().map(|&arg| AbiParam::new(dfg.value_type(arg))));
        signature.returns.extend(result.map(AbiParam::new));
        let signature = self.builder.import_signature(signature);
        let callee = self.builder.ins().iconst(types::I64, address as i64);
        let call = self.builder.ins().call_indirect(signature, callee, args);
        self.builder.inst_results(call).first().copied()
    }

    /// `prim` of scalars or of vectors, whose first operand has lanes of `ty`. `None` if the two
    /// need different instructions.
    pub fn lanewise(&mut self, prim: Prim, ty: Scalar, args: &[ir::Value]) -> Option<ir::Value> {
        let (a, b) = (args[0], args[args.len().min(2) - 1]);
        let ins = self.builder.ins();
        let by_sign = |signed, unsigned| if ty.is_signed() { signed } else { unsigned };
        Some(match (prim, ty.is_float()) {
            (Prim::Add, true) => ins.fadd(a, b),
            (Prim::Sub, true) => ins.fsub(a, b),
            (Prim::Mul, true) => ins.fmul(a, b),
            (Prim::Div, true) => ins.fdiv(a, b),
            (Prim::Neg, true) => ins.fneg(a),
            (Prim::Abs, true) => ins.fabs(a),
            (Prim::Fma, _) => ins.fma(a, b, args[2]),
            (Prim::Sqrt, _) => ins.sqrt(a),
            (Prim::Floor, _) => ins.floor(a),
            (Prim::Ceil, _) => ins.ceil(a),
            (Prim::Trunc, _) => ins.trunc(a),
            (Prim::RoundEven, _) => ins.nearest(a),
            (Prim::Eq, true) => ins.fcmp(FloatCC::Equal, a, b),
            (Prim::Ne, true) => ins.fcmp(FloatCC::NotEqual, a, b),
            (Prim::Lt, true) => ins.fcmp(FloatCC::LessThan, a, b),
            (Prim::Le, true) => ins.fcmp(FloatCC::LessThanOrEqual, a, b),
            (Prim::Add, false) => ins.iadd(a, b),
            (Prim::Sub, false) => ins.isub(a, b),
            (Prim::Mul, false) => ins.imul(a, b),
            (Prim::Neg, false) => ins.ineg(a),
            (Prim::Abs, false) if ty.is_signed() => ins.iabs(a),
            (Prim::Abs, false) => a,
            (Prim::Min, false) if ty.is_signed() => ins.smin(a, b),
            (Prim::Max, false) if ty.is_signed() => ins.smax(a, b),
            (Prim::Min, false) => ins.umin(a, b),
            (Prim::Max, false) => ins.umax(a, b),
            (Prim::And, _) => ins.band(a, b),
            (Prim::Or, _) => ins.bor(a, b),
            (Prim::Xor, _) => ins.bxor(a, b),
            (Prim::Not, _) => ins.bnot(a),
            (Prim::Shl, _) => ins.ishl(a, b),
            (Prim::Shr, _) if ty.is_signed() => ins.sshr(a, b),
            (Prim::Shr, _) => ins.ushr(a, b),
            (Prim::Eq, false) => ins.icmp(IntCC::Equal, a, b),
            (Prim::Ne, false) => ins.icmp(IntCC::NotEqual, a, b),
            (Prim::Lt, false) => {
                ins.icmp(by_sign(IntCC::SignedLessThan, IntCC::UnsignedLessThan), a, b)
            }
            (Prim::Le, false) => ins.icmp(
                by_sign(IntCC::SignedLessThanOrEqual, IntCC::UnsignedLessThanOrEqual),
                a,
                b,
            ),
            _ => return None,
        })
    }

    /// `prim` of scalars, the first of which is of type `ty`.
    pub fn scalar_prim(&mut self, prim: Prim, ty: Scalar, args: &[ir::Value]) -> ir::Value {
        let (a, ins) = (args[0], self.builder.ins());
        match prim {
            Prim::Not if ty == Scalar::Bool => ins.bxor_imm_u(a, 1),
            Prim::Div if ty.is_int() => self.divide(ty, a, args[1]),
            Prim::CountOnes => ins.popcnt(a),
            Prim::LeadingZeros => ins.clz(a),
            Prim::TrailingZeros => ins.ctz(a),
            Prim::Select => ins.select(a, args[1], args[2]),
            Prim::Copysign => ins.fcopysign(a, args[1]),
            Prim::Bitcast(to) => self.reinterpret(scalar_type(to), a),
            Prim::Cast(to) => self.convert(a, ty, to),
            Prim::Math(function) => {
                let routine = if ty == Scalar::F32 {
                    function.single() as usize
                } else {
                    function.double() as usize
                };
                let result = self.call(routine, &[a, args[args.len() - 1]], Some(scalar_type(ty)));
                result.expect("the routine returns a float")
            }
            _ => self.lanewise(prim, ty, args).expect("lowering removed the other primitives"),
        }
    }

    /// The instruction traps on a divisor of zero and on `MIN / -1`, in idle lanes too.
    fn divide(&mut self, ty: Scalar, a: ir::Value, b: ir::Value) -> ir::Value {
        let one = self.constant(Const::int(ty, 1));
        if !ty.is_signed() {
            let divisor = self.builder.ins().select(b, b, one);
            return self.builder.ins().udiv(a, divisor);
        }
        let shifted = self.builder.ins().iadd(b, one);
        let is_safe = self.builder.ins().icmp(IntCC::UnsignedGreaterThan, shifted, one);
        let divisor = self.builder.ins().select(is_safe, b, one);
        let (quotient, negated) = (self.builder.ins().sdiv(a, divisor), self.builder.ins().ineg(a));
        self.builder.ins().select(shifted, quotient, negated)
    }

    fn convert(&mut self, value: ir::Value, from: Scalar, to: Scalar) -> ir::Value {
        let (target, ins) = (scalar_type(to), self.builder.ins());
        match (from.is_float(), to.is_float(), from.bytes().cmp(&to.bytes())) {
            (true, true, Ordering::Less) => ins.fpromote(target, value),
            (true, true, Ordering::Greater) => ins.fdemote(target, value),
            (true, false, _) if to.is_signed() => ins.fcvt_to_sint_sat(target, value),
            (true, false, _) => ins.fcvt_to_uint_sat(target, value),
            (false, true, _) if from.bytes() < 4 => {
                let wide = self.convert(value, from, Scalar::I32);
                self.convert(wide, Scalar::I32, to)
            }
            (false, true, _) if from.is_signed() => ins.fcvt_from_sint(target, value),
            (false, true, _) => ins.fcvt_from_uint(target, value),
            (_, _, Ordering::Equal) => value,
            (_, _, Ordering::Greater) => ins.ireduce(target, value),
            _ if from.is_signed() => ins.sextend(target, value),
            _ => ins.uextend(target, value),
        }
    }

    /// The bits of a scalar, extended with zeros to 64.
    pub fn word_of(&mut self, value: ir::Value, ty: Scalar) -> ir::Value {
        let bits = self.reinterpret(scalar_type(ty.unsigned()), value);
        self.convert(bits, ty.unsigned(), Scalar::U64)
    }

    /// The scalar in the low bits of `word`.
    pub fn of_word(&mut self, word: ir::Value, ty: Scalar) -> ir::Value {
        let bits = self.convert(word, Scalar::U64, ty.unsigned());
        self.reinterpret(scalar_type(ty), bits)
    }
}
