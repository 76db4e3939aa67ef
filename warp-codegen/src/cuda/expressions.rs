//! Values and primitives as C++ expressions. None has undefined behaviour for any operands.

use super::{Indexing, Printer, list};
use crate::ir::{Const, Def, MathFn, Prim, Scalar, Value};

fn literal(constant: Const) -> String {
    let (ty, bits) = (constant.ty(), constant.bits());
    match ty {
        Scalar::Bool => constant.to_string(),
        Scalar::F32 if constant.as_float().is_finite() => format!("({constant}f)"),
        Scalar::F64 if constant.as_float().is_finite() => format!("({constant})"),
        Scalar::F32 | Scalar::F64 => format!("wp::bitcast<{ty}>({}({bits:#x}ull))", ty.unsigned()),
        _ => format!("{ty}({bits}ull)"),
    }
}

/// CUDA's `float` routines are less accurate than kernels promise, except for these.
fn has_accurate_single(function: MathFn) -> bool {
    matches!(function, MathFn::Sin | MathFn::Cos | MathFn::Ln | MathFn::Mod)
}

impl Printer<'_> {
    pub(super) fn operand(&self, value: Value) -> String {
        match self.function.values.def(value) {
            Def::Const(constant) => literal(*constant),
            Def::Param(param) => param.to_string(),
            Def::Thread(axis) => format!("thread{axis}"),
            Def::Prim(..) | Def::Opaque => value.to_string(),
        }
    }

    /// An element's position. It has been checked, so narrowing it loses nothing, and lets the C++
    /// compiler narrow the arithmetic that leads to it.
    pub(super) fn position(&self, index: Value) -> String {
        format!("Index({})", self.operand(index))
    }

    /// Whether a `u64` is sure to fit in 32 bits.
    pub(super) fn is_small(&self, value: Value) -> bool {
        let (values, is_narrow) = (&self.function.values, self.indexing == Indexing::Narrow);
        let is_small_input = |value| match values.def(value) {
            Def::Const(constant) => constant.bits() <= u32::MAX.into(),
            Def::Param(param) => is_narrow && self.kernel.extents.contains(*param),
            Def::Thread(_) => is_narrow,
            Def::Prim(Prim::Cast(_), args) => {
                matches!(values.ty(args[0]), Scalar::U8 | Scalar::U16 | Scalar::U32)
            }
            _ => false,
        };
        match values.prim(value) {
            Some((Prim::Select, &[_, a, b])) => is_small_input(a) && is_small_input(b),
            Some((Prim::Min, &[a, b])) => is_small_input(a) || is_small_input(b),
            _ => is_small_input(value),
        }
    }

    pub(super) fn compute(&mut self, value: Value) {
        let values = &self.function.values;
        let (prim, args) = values.prim(value).expect("it is a primitive");
        let operands: Vec<_> = args.iter().map(|&arg| self.operand(arg)).collect();
        self.define(value, expression(prim, values.ty(args[0]), &operands));
    }
}

/// `prim` of operands, the first of which is of type `ty`.
pub(super) fn expression(prim: Prim, ty: Scalar, operands: &[String]) -> String {
    let (a, b) = (&operands[0], &operands[operands.len().min(2) - 1]);
    let call = |name: &str| {
        let suffix = if ty == Scalar::F32 { "f" } else { "" };
        format!("{name}{suffix}({})", list(operands.iter().cloned()))
    };
    let infix = |symbol: &str| format!("{a} {symbol} {b}");
    let word = if ty.bytes() == 8 { "u64" } else { "u32" };
    let wrapping = |symbol: &str| match ty.is_float() {
        true => infix(symbol),
        false => format!("{ty}({word}({a}) {symbol} {word}({b}))"),
    };
    let count = format!("({b} & {})", ty.bits() - 1);
    let (unsigned, ll) = (ty.unsigned(), if ty.bytes() == 8 { "ll" } else { "" });
    match prim {
        Prim::Add => wrapping("+"),
        Prim::Sub => wrapping("-"),
        Prim::Mul => wrapping("*"),
        Prim::Div if ty.is_float() => infix("/"),
        Prim::Div => format!("wp::divide({a}, {b})"),
        Prim::Neg if ty.is_float() => format!("-{a}"),
        Prim::Neg => format!("{ty}(0 - {word}({a}))"),
        Prim::Abs if ty.is_float() => call("fabs"),
        Prim::Abs if ty.is_signed() => format!("{a} < 0 ? {ty}(0 - {word}({a})) : {a}"),
        Prim::Abs => a.clone(),
        Prim::Min => format!("{b} < {a} ? {b} : {a}"),
        Prim::Max => format!("{a} < {b} ? {b} : {a}"),
        Prim::Fma => call("fma"),
        Prim::And => infix("&"),
        Prim::Or => infix("|"),
        Prim::Xor => infix("^"),
        Prim::Not if ty == Scalar::Bool => format!("!{a}"),
        Prim::Not => format!("{ty}(~{a})"),
        Prim::Shl => format!("{ty}({word}({a}) << {count})"),
        Prim::Shr => format!("{ty}({a} >> {count})"),
        Prim::CountOnes => format!("__popc{ll}({unsigned}({a}))"),
        Prim::LeadingZeros => {
            format!("__clz{ll}({unsigned}({a})) - {}", ty.bits().max(32) - ty.bits())
        }
        Prim::TrailingZeros => format!("{a} == 0 ? {} : __ffs{ll}({a}) - 1", ty.bits()),
        Prim::Eq => infix("=="),
        Prim::Ne => infix("!="),
        Prim::Lt => infix("<"),
        Prim::Le => infix("<="),
        Prim::Select => format!("{a} ? {b} : {}", operands[2]),
        Prim::Cast(to) if ty.is_float() && to.is_int() => {
            let [least, greatest] =
                <[_; 2]>::from(to.range()).map(|bound| literal(Const::int(to, bound)));
            format!("wp::saturate({a}, {least}, {greatest})")
        }
        Prim::Cast(to) => format!("{to}({a})"),
        Prim::Bitcast(to) => format!("wp::bitcast<{to}>({a})"),
        Prim::Sqrt => call("sqrt"),
        Prim::Floor => call("floor"),
        Prim::Ceil => call("ceil"),
        Prim::Trunc => call("trunc"),
        Prim::RoundEven => call("rint"),
        Prim::Copysign => call("copysign"),
        Prim::Math(function) if has_accurate_single(function) => call(function.c_name()),
        Prim::Math(function) => {
            let doubles = list(operands.iter().map(|operand| format!("f64({operand})")));
            format!("{ty}({}({doubles}))", function.c_name())
        }
        Prim::Rem
        | Prim::AbsorbingMul
        | Prim::AbsorbingFma
        | Prim::Scale
        | Prim::WithSlope
        | Prim::RoundTo(_)
        | Prim::ToHalf(_)
        | Prim::FromHalf(_) => unreachable!("{prim} is lowered"),
    }
}
