//! The hyperbolic functions and the other logarithms, from the polynomials of `exp` and `ln`.
//!
//! Their plain formulas lose several bits, so the steps that matter work on *pairs*: a float, and the
//! error of rounding to it. That needs a fused multiply-add. A result that is not finite, or whose
//! logarithm had no ordinary argument, comes from the scalar routine.

use std::f64::consts::{LOG2_E, LOG10_2, LOG10_E};

use super::polynomials::{Logarithm, Math};
use crate::ir::{Const, MathFn, Prim, Value};

pub type Pair = [Value; 2];

/// Constants, and what an `f64` lacks of each.
const LOG2_E_PAIR: [f64; 2] = [LOG2_E, 2.0355273740931033e-17];
const LOG10_E_PAIR: [f64; 2] = [LOG10_E, 1.098319650216765e-17];
const LOG10_2_PAIR: [f64; 2] = [LOG10_2, -2.8037281277851704e-18];

impl Math<'_> {
    pub fn compensated(&mut self, function: MathFn, x: Value) -> Value {
        let (size, [one, minus_one]) =
            (self.op(Prim::Abs, [x]), [1.0, -1.0].map(|number| self.value(number)));
        let mut is_outside = self.build.bool(false);
        let mut ln = |this: &mut Self, [high, low]: Pair| {
            let parts = this.logarithm(high);
            is_outside = parts.is_outside;
            let correction = this.op(Prim::Div, [low, high]);
            let rest = this.op(Prim::Add, [parts.rest, correction]);
            this.natural(parts.e, parts.f, rest)
        };
        let mut result = match function {
            MathFn::ExpM1 => {
                let above = self.exp_m1(x);
                self.op(Prim::Add, above)
            }
            MathFn::Cosh => {
                let large = self.exp(size);
                let (half, small) =
                    (self.binary(Prim::Mul, large, 0.5), self.binary(Prim::Div, 0.5, large));
                self.op(Prim::Add, [half, small])
            }
            MathFn::Sinh => {
                let above = self.exp_m1(size);
                let whole = self.plus(above, one);
                let [below, error] = self.quotient(above, whole);
                let [high, low] = self.plus(above, below);
                let low = self.op(Prim::Add, [low, error]);
                let sum = self.op(Prim::Add, [high, low]);
                self.binary(Prim::Mul, sum, 0.5)
            }
            MathFn::Tanh => self.tanh(size),
            MathFn::Ln1p => {
                let sum = self.sum(x, one);
                ln(self, sum)
            }
            MathFn::Asinh | MathFn::Acosh => {
                let (square, shift) =
                    (self.product(x, x), if function == MathFn::Asinh { one } else { minus_one });
                let radicand = self.plus(square, shift);
                let radicand = self.sum(radicand[0], radicand[1]);
                let root = self.root(radicand);
                let sum = self.plus(root, size);
                ln(self, sum)
            }
            MathFn::Atanh => {
                let (negated, zero) = (self.op(Prim::Neg, [size]), self.value(0.0));
                let (twice, below) = (self.op(Prim::Add, [size, size]), self.sum(one, negated));
                let ratio = self.quotient([twice, zero], below);
                let ratio = self.plus(ratio, one);
                let logarithm = ln(self, ratio);
                self.binary(Prim::Mul, logarithm, 0.5)
            }
            _ => {
                let parts = self.logarithm(x);
                is_outside = parts.is_outside;
                let (scale, of_two) = if function == MathFn::Log2 {
                    (LOG2_E_PAIR, [1.0, 0.0])
                } else {
                    (LOG10_E_PAIR, LOG10_2_PAIR)
                };
                self.rescaled(parts, scale, of_two)
            }
        };
        match function {
            MathFn::Cosh | MathFn::Log2 | MathFn::Log10 => {}
            MathFn::Acosh => {
                let is_negative = self.binary(Prim::Lt, x, 0.0);
                is_outside = self.op(Prim::Or, [is_outside, is_negative]);
            }
            _ => result = self.op(Prim::Copysign, [result, x]),
        }
        self.if_finite(is_outside, function, &[x], result)
    }

    /// `result`, unless it is not finite or the arguments are outside its formula.
    pub fn if_finite(
        &mut self,
        is_outside: Value,
        function: MathFn,
        args: &[Value],
        result: Value,
    ) -> Value {
        let size = self.op(Prim::Abs, [result]);
        let is_finite = self.binary(Prim::Lt, size, f64::INFINITY);
        let is_wild = self.op(Prim::Not, [is_finite]);
        let is_outside = self.op(Prim::Or, [is_outside, is_wild]);
        self.or_routine(is_outside, function, args, result)
    }

    pub fn sum(&mut self, a: Value, b: Value) -> Pair {
        let sum = self.op(Prim::Add, [a, b]);
        let of_b = self.op(Prim::Sub, [sum, a]);
        let of_a = self.op(Prim::Sub, [sum, of_b]);
        let errors = [[a, of_a], [b, of_b]].map(|pair| self.op(Prim::Sub, pair));
        [sum, self.op(Prim::Add, errors)]
    }

    pub fn plus(&mut self, [high, low]: Pair, term: Value) -> Pair {
        let [sum, error] = self.sum(high, term);
        [sum, self.op(Prim::Add, [error, low])]
    }

    /// `c - a * b`.
    fn residual(&mut self, a: Value, b: Value, c: Value) -> Value {
        let negated = self.op(Prim::Neg, [a]);
        self.mul_add(negated, b, c)
    }

    pub fn product(&mut self, a: Value, b: Value) -> Pair {
        let product = self.op(Prim::Mul, [a, b]);
        let negated = self.op(Prim::Neg, [product]);
        [product, self.mul_add(a, b, negated)]
    }

    pub fn quotient(&mut self, a: Pair, b: Pair) -> Pair {
        let inverse = self.binary(Prim::Div, 1.0, b[0]);
        let quotient = self.op(Prim::Mul, [a[0], inverse]);
        let residuals = [0, 1].map(|k| self.residual(quotient, b[k], a[k]));
        let residual = self.op(Prim::Add, residuals);
        [quotient, self.op(Prim::Mul, [residual, inverse])]
    }

    pub fn root(&mut self, [high, low]: Pair) -> Pair {
        let root = self.op(Prim::Sqrt, [high]);
        let residual = self.residual(root, root, high);
        let sides = [[residual, low], [root, root]].map(|terms| self.op(Prim::Add, terms));
        [root, self.op(Prim::Div, sides)]
    }

    /// `2^n - 1 + 2^n (exp(r) - 1)`.
    fn exp_m1(&mut self, x: Value) -> Pair {
        let (n, [r, error]) = self.reduce_exponent(x);
        let (tail, one) = (self.exp_tail(r, error), self.value(1.0));
        let power = self.scaled(one, n);
        let [whole, high] = [self.binary(Prim::Sub, power, 1.0), self.op(Prim::Mul, [power, r])];
        let [sum, error] = self.sum(whole, high);
        let low = self.mul_add(power, tail, error);
        let high = self.op(Prim::Add, [sum, low]);
        let kept = self.op(Prim::Sub, [high, sum]);
        [high, self.op(Prim::Sub, [low, kept])]
    }

    /// A logarithm to another base, given that of e and that of two.
    fn rescaled(
        &mut self,
        Logarithm { e, f, rest, .. }: Logarithm,
        scale: [f64; 2],
        of_two: [f64; 2],
    ) -> Value {
        let [whole, fraction] = [(e, of_two), (f, scale)].map(|(factor, [high, low])| {
            let rounded = Const::float(self.ty, high).as_float();
            let constant = self.value(rounded);
            let [product, error] = self.product(factor, constant);
            [product, self.mul_add(factor, high - rounded + low, error)]
        });
        let [sum, error] = self.plus(whole, fraction[0]);
        let error = self.op(Prim::Add, [error, fraction[1]]);
        let low = self.mul_add(rest, scale[0], error);
        self.op(Prim::Add, [sum, low])
    }
}
