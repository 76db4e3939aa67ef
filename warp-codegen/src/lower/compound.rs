//! The other transcendentals, from `exp`, `ln`, `sin`, `cos` and one more polynomial.
//!
//! These formulas lose a few bits. An `f32` is therefore computed as an `f64`, and an `f64` calls
//! the scalar routine. Wherever a formula gives NaN, the scalar routine decides.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, LN_2, LOG2_E, LOG10_E, PI, SQRT_2};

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
        MathFn::Mod | MathFn::Erf | MathFn::Erfc => {}
        _ if ty == Scalar::F32 => {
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
        let odd = match function {
            MathFn::Exp2 => {
                let exponent = self.binary(Prim::Mul, x, LN_2);
                return self.exp(exponent);
            }
            MathFn::Log2 | MathFn::Log10 => {
                let natural = self.ln(x);
                return self.binary(Prim::Mul, natural, if function == MathFn::Log2 { LOG2_E } else { LOG10_E });
            }
            MathFn::Pow => {
                let (is_positive, nan) = (self.binary(Prim::Lt, 0.0, x), self.value(f64::NAN));
                let logarithm = self.ln(size);
                let logarithm = self.op(Prim::Select, [is_positive, logarithm, nan]);
                let exponent = self.op(Prim::Mul, [logarithm, y]);
                return self.exp(exponent);
            }
            MathFn::Cosh => {
                let large = self.exp(size);
                let small = self.op(Prim::Div, [one, large]);
                return self.mean(large, small);
            }
            MathFn::Acosh => {
                let (root, above) = (self.root_of_difference(x, one), self.op(Prim::Sub, [size, one]));
                let sum = self.op(Prim::Add, [above, root]);
                let (result, is_positive, nan) = (self.ln_1p(sum), self.binary(Prim::Lt, 0.0, x), self.value(f64::NAN));
                return self.op(Prim::Select, [is_positive, result, nan]);
            }
            MathFn::Hypot => return self.hypot(x, y),
            MathFn::Atan => return self.atan2(x, one),
            MathFn::Atan2 => return self.atan2(x, y),
            MathFn::Asin | MathFn::Acos => {
                let root = self.root_of_difference(one, x);
                return if function == MathFn::Asin { self.atan2(x, root) } else { self.atan2(root, x) };
            }
            MathFn::ExpM1 => self.exp_m1(x),
            MathFn::Ln1p => self.ln_1p(x),
            MathFn::Cbrt => {
                let logarithm = self.ln(size);
                let third = self.binary(Prim::Mul, logarithm, 1.0 / 3.0);
                self.exp(third)
            }
            MathFn::Sinh => {
                let above = self.exp_m1(size);
                let below = self.over_sum(above, above, 1.0);
                self.mean(above, below)
            }
            MathFn::Tanh => {
                // Past 20 the result is one, and the quotient would come to overflow.
                let (is_large, cap) = (self.binary(Prim::Lt, 20.0, size), self.value(20.0));
                let size = self.op(Prim::Select, [is_large, cap, size]);
                let twice = self.op(Prim::Add, [size, size]);
                let above = self.exp_m1(twice);
                self.over_sum(above, above, 2.0)
            }
            MathFn::Asinh => {
                let (square, root) = (self.op(Prim::Mul, [x, x]), self.hypot(x, one));
                let rest = self.over_sum(square, root, 1.0);
                let sum = self.op(Prim::Add, [size, rest]);
                self.ln_1p(sum)
            }
            MathFn::Atanh => {
                let (twice, negated) = (self.op(Prim::Add, [size, size]), self.op(Prim::Neg, [size]));
                let ratio = self.over_sum(twice, negated, 1.0);
                let logarithm = self.ln_1p(ratio);
                self.binary(Prim::Mul, logarithm, 0.5)
            }
            _ => unreachable!("{function:?} has no formula"),
        };
        self.op(Prim::Copysign, [odd, x])
    }

    fn mean(&mut self, a: Value, b: Value) -> Value {
        let sum = self.op(Prim::Add, [a, b]);
        self.binary(Prim::Mul, sum, 0.5)
    }

    /// `a / (b + number)`.
    fn over_sum(&mut self, a: Value, b: Value, number: f64) -> Value {
        let sum = self.binary(Prim::Add, b, number);
        self.op(Prim::Div, [a, sum])
    }

    /// `sqrt(a² - b²)`.
    fn root_of_difference(&mut self, a: Value, b: Value) -> Value {
        let factors = [Prim::Add, Prim::Sub].map(|prim| self.op(prim, [a, b]));
        let product = self.op(Prim::Mul, factors);
        self.op(Prim::Sqrt, [product])
    }

    fn hypot(&mut self, a: Value, b: Value) -> Value {
        let square = self.op(Prim::Mul, [b, b]);
        let sum = self.mul_add(a, a, square);
        self.op(Prim::Sqrt, [sum])
    }

    fn exp_m1(&mut self, x: Value) -> Value {
        let (above_one, powers) = self.exp_parts(x);
        let power = self.op(Prim::Mul, powers);
        let below = self.binary(Prim::Sub, power, 1.0);
        self.mul_add(power, above_one, below)
    }

    /// What `1 + x` loses to rounding is added back, times the slope.
    fn ln_1p(&mut self, x: Value) -> Value {
        let sum = self.binary(Prim::Add, x, 1.0);
        let kept = self.binary(Prim::Sub, sum, 1.0);
        let lost = self.op(Prim::Sub, [x, kept]);
        let terms = [self.ln(sum), self.op(Prim::Div, [lost, sum])];
        self.op(Prim::Add, terms)
    }

    /// Folds the angle into the first octant, and its upper half about π/4.
    fn atan2(&mut self, y: Value, x: Value) -> Value {
        let [rise, run] = [y, x].map(|side| self.op(Prim::Abs, [side]));
        let is_steep = self.op(Prim::Lt, [run, rise]);
        let [short, long] = [[run, rise], [rise, run]].map(|[a, b]| self.op(Prim::Select, [is_steep, a, b]));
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
        for (applies, prim, about) in [(is_upper, Prim::Add, FRAC_PI_4), (is_steep, Prim::Sub, FRAC_PI_2), (is_behind, Prim::Sub, PI)] {
            let unfolded = self.binary(prim, about, angle);
            angle = self.op(Prim::Select, [applies, unfolded, angle]);
        }
        self.op(Prim::Copysign, [angle, y])
    }
}
