//! Chooses the form of each transcendental, and has those that an `f32` computes as an `f64`.
//!
//! These formulas lose a few bits, so an `f64` calls the scalar routine instead. So does an `f32`
//! wherever a formula gives NaN.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI, SQRT_2};

use super::polynomials::Math;
use crate::ir::{Builder, MathFn, Prim, Scalar, Value};

/// `(atan(t) / t - 1) / t²` in powers of `t²`, for `|t| <= tan(π/8)`.
#[rustfmt::skip]
const ATAN: [f64; 11] = [
    -0.3333333333333333, 0.19999999999995438, -0.14285714284649173, 0.11111111013860688,
    -0.0909090452147169, 0.07692181876036845, -0.06664492945806264, 0.05857988350245762,
    -0.05084610357631765, 0.03920743321261196, -0.019147248964611768,
];

/// `function(args)`, as arithmetic if it has such a form.
pub fn expand(build: &mut Builder, function: MathFn, args: &[Value], has_fma: bool) -> Value {
    let (x, ty) = (args[0], build.ty(args[0]));
    let exponent = build.values().constant(args[args.len() - 1]).map(|it| it.as_float());
    let m = &mut Math::new(build, ty, has_fma);
    match function {
        MathFn::Exp => return m.exp(x),
        MathFn::Exp2 => return m.exp2(x),
        MathFn::Ln => return m.ln(x),
        MathFn::Pow if exponent == Some(1.0) => return x,
        MathFn::Pow if exponent == Some(2.0) => return m.op(Prim::Mul, [x, x]),
        // Reducing an angle needs the exact product inside a fused multiply-add.
        MathFn::Sin | MathFn::Cos | MathFn::Tan if !has_fma => {}
        MathFn::Sin | MathFn::Cos => return m.sin_or_cos(function, x),
        MathFn::Tan => {
            let parts = [MathFn::Sin, MathFn::Cos].map(|part| m.sin_or_cos(part, x));
            return m.op(Prim::Div, parts);
        }
        MathFn::ExpM1
        | MathFn::Sinh
        | MathFn::Cosh
        | MathFn::Tanh
        | MathFn::Ln1p
        | MathFn::Log2
        | MathFn::Log10
        | MathFn::Asinh
        | MathFn::Acosh
        | MathFn::Atanh
            if has_fma =>
        {
            return m.compensated(function, x);
        }
        MathFn::Pow
        | MathFn::Cbrt
        | MathFn::Hypot
        | MathFn::Atan
        | MathFn::Atan2
        | MathFn::Asin
        | MathFn::Acos
            if ty == Scalar::F32 =>
        {
            let wide: Vec<_> = args.iter().map(|&arg| m.build.cast(arg, Scalar::F64)).collect();
            let result = Math::new(m.build, Scalar::F64, has_fma).formula(function, &wide);
            let result = m.build.cast(result, ty);
            let is_nan = m.op(Prim::Ne, [result, result]);
            return m.or_routine(is_nan, function, args, result);
        }
        _ => {}
    }
    build.prim(Prim::Math(function), args)
}

impl Math<'_> {
    /// `function` of arguments that came from `f32`, so that their squares cannot overflow.
    fn formula(&mut self, function: MathFn, args: &[Value]) -> Value {
        let (x, y) = (args[0], args[args.len() - 1]);
        let (size, one) = (self.op(Prim::Abs, [x]), self.value(1.0));
        match function {
            MathFn::Pow => {
                let (is_positive, nan) = (self.binary(Prim::Lt, 0.0, x), self.value(f64::NAN));
                let logarithm = self.ln(size);
                let logarithm = self.op(Prim::Select, [is_positive, logarithm, nan]);
                let exponent = self.op(Prim::Mul, [logarithm, y]);
                self.exp(exponent)
            }
            MathFn::Cbrt => {
                let logarithm = self.ln(size);
                let third = self.binary(Prim::Mul, logarithm, 1.0 / 3.0);
                let root = self.exp(third);
                self.op(Prim::Copysign, [root, x])
            }
            MathFn::Hypot => {
                let square = self.op(Prim::Mul, [y, y]);
                let sum = self.mul_add(x, x, square);
                self.op(Prim::Sqrt, [sum])
            }
            MathFn::Atan => self.atan2(x, one),
            MathFn::Atan2 => self.atan2(x, y),
            _ => {
                let factors = [Prim::Add, Prim::Sub].map(|prim| self.op(prim, [one, x]));
                let product = self.op(Prim::Mul, factors);
                let root = self.op(Prim::Sqrt, [product]);
                if function == MathFn::Asin { self.atan2(x, root) } else { self.atan2(root, x) }
            }
        }
    }

    /// Folds the angle into the first octant, and its upper half about π/4.
    fn atan2(&mut self, y: Value, x: Value) -> Value {
        let [rise, run] = [y, x].map(|side| self.op(Prim::Abs, [side]));
        let is_steep = self.op(Prim::Lt, [run, rise]);
        let [short, long] =
            [[run, rise], [rise, run]].map(|[a, b]| self.op(Prim::Select, [is_steep, a, b]));
        let middle = self.binary(Prim::Mul, long, SQRT_2 - 1.0);
        let is_upper = self.op(Prim::Lt, [middle, short]);
        let sides = [(Prim::Sub, short), (Prim::Add, long)].map(|(prim, lower)| {
            let upper = self.op(prim, [short, long]);
            self.op(Prim::Select, [is_upper, upper, lower])
        });
        let t = self.op(Prim::Div, sides);
        let square = self.op(Prim::Mul, [t, t]);
        let (cube, tail) = (self.op(Prim::Mul, [square, t]), self.horner(square, &ATAN));
        let mut angle = self.mul_add(cube, tail, t);

        let is_behind = self.binary(Prim::Lt, x, 0.0);
        for (applies, prim, about) in [
            (is_upper, Prim::Add, FRAC_PI_4),
            (is_steep, Prim::Sub, FRAC_PI_2),
            (is_behind, Prim::Sub, PI),
        ] {
            let unfolded = self.binary(prim, about, angle);
            angle = self.op(Prim::Select, [applies, unfolded, angle]);
        }
        self.op(Prim::Copysign, [angle, y])
    }
}
