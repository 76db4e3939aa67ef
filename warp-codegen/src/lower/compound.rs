//! Chooses the form of each transcendental.

use super::Features;
use super::polynomials::Math;
use crate::ir::{Builder, MathFn, Prim, Scalar, Value};

/// `function(args)`, as arithmetic if it has such a form.
pub fn expand(build: &mut Builder, function: MathFn, args: &[Value], features: Features) -> Value {
    let (x, y, ty) = (args[0], args[args.len() - 1], build.ty(args[0]));
    let exponent = build.values().constant(y).map(|it| it.as_float());
    let m = &mut Math::new(build, ty, features);
    match function {
        MathFn::Exp => m.exp(x),
        MathFn::Exp2 => m.exp2(x),
        MathFn::Ln => m.ln(x),
        MathFn::Pow if exponent == Some(1.0) => x,
        MathFn::Pow if exponent == Some(2.0) => m.op(Prim::Mul, [x, x]),
        MathFn::Pow if ty == Scalar::F32 => {
            let wide = [x, y].map(|arg| m.build.cast(arg, Scalar::F64));
            let result = Math::new(m.build, Scalar::F64, features).rough_power(wide);
            let result = m.build.cast(result, ty);
            let is_nan = m.op(Prim::Ne, [result, result]);
            m.or_routine(is_nan, function, args, result)
        }
        // The rest need the exact product inside a fused multiply-add.
        _ if !features.has_fma => m.build.prim(Prim::Math(function), args),
        MathFn::Erf | MathFn::Erfc | MathFn::Mod => m.build.prim(Prim::Math(function), args),
        MathFn::Sin | MathFn::Cos => m.sin_or_cos(function, x),
        MathFn::Tan => {
            let parts = [MathFn::Sin, MathFn::Cos].map(|part| m.sin_or_cos(part, x));
            m.op(Prim::Div, parts)
        }
        MathFn::Atan | MathFn::Atan2 | MathFn::Asin | MathFn::Acos => m.arc(function, args),
        MathFn::Pow => m.power(x, y),
        MathFn::Cbrt => m.cube_root(x),
        MathFn::Hypot => m.hypot(x, y),
        MathFn::ExpM1
        | MathFn::Sinh
        | MathFn::Cosh
        | MathFn::Tanh
        | MathFn::Ln1p
        | MathFn::Log2
        | MathFn::Log10
        | MathFn::Asinh
        | MathFn::Acosh
        | MathFn::Atanh => m.compensated(function, x),
    }
}
