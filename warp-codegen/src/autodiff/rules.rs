//! The derivative of each primitive, stated once.
//!
//! A rule multiplies a *seed* by the slope of the result in one operand. On scalars that map is its
//! own transpose: a tangent of the operand becomes its share of the result's tangent, and a
//! cotangent of the result becomes its share of the operand's cotangent.
//!
//! Seeds are multiplied only by the absorbing product, so a zero seed gives zero through an
//! infinite or NaN slope.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E, LOG10_E};

use crate::ir::{Builder, MathFn, Prim, Scalar, Value};

/// Whether the result of `prim` changes smoothly with the float operand at `position`.
pub fn has_slope(prim: Prim, position: usize) -> bool {
    match prim {
        Prim::Floor | Prim::Ceil | Prim::Trunc | Prim::RoundEven => false,
        Prim::Copysign => position == 0,
        Prim::WithSlope => position == 1,
        _ => true,
    }
}

/// `seed` times the slope of `result = prim(args)` in the operand at `position`.
pub fn times_slope(
    build: &mut Builder,
    (prim, args, result): (Prim, &[Value], Value),
    position: usize,
    seed: Value,
) -> Value {
    let ty = build.ty(result);
    let mut rule = Rule { build, ty };
    let x = args[position];
    match (prim, position) {
        (Prim::Add | Prim::RoundTo(_) | Prim::WithSlope, _)
        | (Prim::Sub, 0)
        | (Prim::Fma | Prim::AbsorbingFma, 2) => seed,
        (Prim::Sub | Prim::Neg, _) => rule.op(Prim::Neg, [seed]),
        (Prim::Mul | Prim::AbsorbingMul | Prim::Fma | Prim::AbsorbingFma, _) => {
            rule.scale(seed, args[1 - position])
        }
        (Prim::Div, _) => {
            let inverse = rule.recip(args[1]);
            let scaled = rule.scale(seed, inverse);
            if position == 0 {
                return scaled;
            }
            let scaled = rule.scale(scaled, result);
            rule.op(Prim::Neg, [scaled])
        }
        (Prim::Sqrt, _) => {
            let (inverse, half) = (rule.recip(result), rule.number(0.5));
            let slope = rule.op(Prim::Mul, [inverse, half]);
            rule.scale(seed, slope)
        }
        (Prim::Abs | Prim::Copysign, _) => {
            let mut slope = rule.sign(x);
            if prim == Prim::Copysign {
                let sign = rule.sign(result);
                slope = rule.op(Prim::Mul, [slope, sign]);
            }
            rule.scale(seed, slope)
        }
        (Prim::Min | Prim::Max, _) => {
            let wins = rule.op(Prim::Eq, [x, result]);
            let ties = rule.op(Prim::Eq, [args[0], args[1]]);
            let [zero, half, one] = [0.0, 0.5, 1.0].map(|share| rule.number(share));
            let share = rule.op(Prim::Select, [ties, half, one]);
            let shared = rule.scale(seed, share);
            rule.op(Prim::Select, [wins, shared, zero])
        }
        (Prim::Select, _) => {
            let mut choices = [args[0], rule.number(0.0), rule.number(0.0)];
            choices[position] = seed;
            rule.op(Prim::Select, choices)
        }
        (Prim::Cast(_), _) => {
            let from = rule.build.ty(x);
            let to = if rule.build.ty(seed) == from { ty } else { from };
            rule.build.cast(seed, to)
        }
        (Prim::Math(function), _) => {
            let slope = rule.math_slope(function, args, position, result);
            rule.scale(seed, slope)
        }
        (Prim::Floor | Prim::Ceil | Prim::Trunc | Prim::RoundEven | Prim::Bitcast(_), _)
        | (Prim::Rem | Prim::And | Prim::Or | Prim::Xor | Prim::Not | Prim::Shl | Prim::Shr, _)
        | (Prim::ToHalf(_) | Prim::FromHalf(_) | Prim::Scale, _)
        | (Prim::CountOnes | Prim::LeadingZeros | Prim::TrailingZeros, _)
        | (Prim::Eq | Prim::Ne | Prim::Lt | Prim::Le, _) => unreachable!("{prim} is never active"),
    }
}

struct Rule<'a> {
    build: &'a mut Builder,
    ty: Scalar,
}

impl Rule<'_> {
    fn op<const N: usize>(&mut self, prim: Prim, args: [Value; N]) -> Value {
        self.build.prim(prim, &args)
    }

    fn number(&mut self, value: f64) -> Value {
        self.build.float(self.ty, value)
    }

    fn scale(&mut self, seed: Value, slope: Value) -> Value {
        self.op(Prim::AbsorbingMul, [seed, slope])
    }

    fn math(&mut self, function: MathFn, x: Value) -> Value {
        self.op(Prim::Math(function), [x])
    }

    /// `number / x`.
    fn over(&mut self, number: f64, x: Value) -> Value {
        let number = self.number(number);
        self.op(Prim::Div, [number, x])
    }

    fn recip(&mut self, x: Value) -> Value {
        self.over(1.0, x)
    }

    /// `x + number`.
    fn plus(&mut self, x: Value, number: f64) -> Value {
        let number = self.number(number);
        self.op(Prim::Add, [x, number])
    }

    /// `(1 + x) * (1 - x)`, which stays accurate near one.
    fn one_minus_square(&mut self, x: Value) -> Value {
        let negated = self.op(Prim::Neg, [x]);
        let factors = [self.plus(x, 1.0), self.plus(negated, 1.0)];
        self.op(Prim::Mul, factors)
    }

    fn one_plus_square(&mut self, x: Value) -> Value {
        let square = self.op(Prim::Mul, [x, x]);
        self.plus(square, 1.0)
    }

    /// -1, 0 or 1.
    fn sign(&mut self, x: Value) -> Value {
        let [zero, one] = [0.0, 1.0].map(|value| self.number(value));
        let (is_zero, unit) = (self.op(Prim::Eq, [x, zero]), self.op(Prim::Copysign, [one, x]));
        self.op(Prim::Select, [is_zero, zero, unit])
    }

    fn math_slope(
        &mut self,
        function: MathFn,
        args: &[Value],
        position: usize,
        result: Value,
    ) -> Value {
        let x = args[position];
        let negate_if = |rule: &mut Self, negate, slope| {
            if negate { rule.op(Prim::Neg, [slope]) } else { slope }
        };
        let denominator = match function {
            MathFn::Exp => return result,
            MathFn::Exp2 => {
                let ln_2 = self.number(LN_2);
                return self.op(Prim::Mul, [result, ln_2]);
            }
            MathFn::ExpM1 => return self.math(MathFn::Exp, x),
            MathFn::Log2 => return self.over(LOG2_E, x),
            MathFn::Log10 => return self.over(LOG10_E, x),
            MathFn::Sin => return self.math(MathFn::Cos, x),
            MathFn::Cos => {
                let sine = self.math(MathFn::Sin, x);
                return self.op(Prim::Neg, [sine]);
            }
            MathFn::Tan => return self.one_plus_square(result),
            MathFn::Sinh => return self.math(MathFn::Cosh, x),
            MathFn::Cosh => return self.math(MathFn::Sinh, x),
            MathFn::Tanh => return self.one_minus_square(result),
            MathFn::Erf | MathFn::Erfc => {
                let square = self.op(Prim::Mul, [x, x]);
                let exponent = self.op(Prim::Neg, [square]);
                let scale = if function == MathFn::Erf { FRAC_2_SQRT_PI } else { -FRAC_2_SQRT_PI };
                let factors = [self.math(MathFn::Exp, exponent), self.number(scale)];
                return self.op(Prim::Mul, factors);
            }
            MathFn::Cbrt => {
                let square = self.op(Prim::Mul, [result, result]);
                return self.over(1.0 / 3.0, square);
            }
            MathFn::Atan2 => {
                let length = self.op(Prim::Math(MathFn::Hypot), [args[0], args[1]]);
                let inverse = self.recip(length);
                let unit = self.scale(args[1 - position], inverse);
                let slope = self.scale(unit, inverse);
                return negate_if(self, position == 1, slope);
            }
            MathFn::Hypot => {
                let inverse = self.recip(result);
                return self.scale(x, inverse);
            }
            // The absorbing product makes these zero for an exponent of 0 and for a base of 0.
            MathFn::Pow if position == 0 => {
                let lowered = self.plus(args[1], -1.0);
                let power = self.op(Prim::Math(MathFn::Pow), [x, lowered]);
                return self.scale(args[1], power);
            }
            MathFn::Pow => {
                let [zero, one] = [0.0, 1.0].map(|value| self.number(value));
                let is_zero = self.op(Prim::Eq, [args[0], zero]);
                let base = self.op(Prim::Select, [is_zero, one, args[0]]);
                let logarithm = self.math(MathFn::Ln, base);
                return self.scale(result, logarithm);
            }
            MathFn::Mod if position == 0 => return self.number(1.0),
            MathFn::Mod => {
                let multiple = self.op(Prim::Sub, [result, args[0]]);
                let quotient = self.op(Prim::Div, [multiple, x]);
                return self.op(Prim::RoundEven, [quotient]);
            }
            MathFn::Ln => x,
            MathFn::Ln1p => self.plus(x, 1.0),
            MathFn::Atan => self.one_plus_square(x),
            MathFn::Atanh => self.one_minus_square(x),
            MathFn::Asin | MathFn::Acos => {
                let square = self.one_minus_square(x);
                let root = self.op(Prim::Sqrt, [square]);
                negate_if(self, function == MathFn::Acos, root)
            }
            MathFn::Asinh => {
                let one = self.number(1.0);
                self.op(Prim::Math(MathFn::Hypot), [x, one])
            }
            MathFn::Acosh => {
                let roots = [1.0, -1.0].map(|shift| {
                    let shifted = self.plus(x, shift);
                    self.op(Prim::Sqrt, [shifted])
                });
                self.op(Prim::Mul, roots)
            }
        };
        self.recip(denominator)
    }
}
