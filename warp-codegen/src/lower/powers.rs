//! Powers and roots. An argument that a formula does not cover goes to the scalar routine.

use super::polynomials::{Logarithm, Math};
use crate::ir::{MathFn, Prim, Scalar, Value};

/// The rounded part of a logarithm is off by up to 3 ulp of itself. Times the exponent it may come
/// to this much, which leaves the power within 4 ulp.
const GREATEST_ROUNDED: f64 = 0.6;

impl Math<'_> {
    /// Right to far more than the bits of an `f32`, or NaN if the base is not positive.
    pub fn rough_power(&mut self, [x, y]: [Value; 2]) -> Value {
        let (is_positive, nan) = (self.binary(Prim::Lt, 0.0, x), self.value(f64::NAN));
        let size = self.op(Prim::Abs, [x]);
        let logarithm = self.ln(size);
        let logarithm = self.op(Prim::Select, [is_positive, logarithm, nan]);
        let exponent = self.op(Prim::Mul, [logarithm, y]);
        self.exp(exponent)
    }

    /// `exp(y ln x)`, with the exponent as a pair.
    pub fn power(&mut self, x: Value, y: Value) -> Value {
        let Logarithm { e, f, rest, is_outside } = self.logarithm(x);
        let [whole, small] = self.ln_2().map(|part| self.binary(Prim::Mul, e, part));
        let sum = self.sum(whole, f);
        let [high, low] = self.plus(sum, rest);
        let low = self.op(Prim::Add, [low, small]);
        let [high, low] = self.sum(high, low);
        let [exponent, error] = self.product(high, y);
        let (error, rough) = (self.mul_add(low, y, error), self.exp(exponent));
        let result = self.mul_add(rough, error, rough);

        let rounded = self.op(Prim::Mul, [rest, y]);
        let rounded = self.op(Prim::Abs, [rounded]);
        let is_rough = self.binary(Prim::Lt, GREATEST_ROUNDED, rounded);
        let is_outside = self.op(Prim::Or, [is_outside, is_rough]);
        self.if_finite(is_outside, MathFn::Pow, &[x, y], result)
    }

    /// One step of Newton's method from `exp(ln |x| / 3)`.
    pub fn cube_root(&mut self, x: Value) -> Value {
        let size = self.op(Prim::Abs, [x]);
        let Logarithm { e, f, rest, is_outside } = self.logarithm(size);
        let logarithm = self.natural(e, f, rest);
        let third = self.binary(Prim::Mul, logarithm, 1.0 / 3.0);
        let guess = self.exp(third);
        let square = self.op(Prim::Mul, [guess, guess]);
        let quotient = self.op(Prim::Div, [size, square]);
        let gap = self.op(Prim::Sub, [quotient, guess]);
        let root = self.mul_add(gap, 1.0 / 3.0, guess);
        let root = self.op(Prim::Copysign, [root, x]);
        self.or_routine(is_outside, MathFn::Cbrt, &[x], root)
    }

    pub fn hypot(&mut self, x: Value, y: Value) -> Value {
        let square = self.op(Prim::Mul, [y, y]);
        let sum = self.mul_add(x, x, square);
        // Below this, what the squares lost to underflow could show.
        let is_tiny =
            self.binary(Prim::Lt, sum, if self.ty == Scalar::F32 { 1e-30 } else { 1e-290 });
        let root = self.op(Prim::Sqrt, [sum]);
        self.if_finite(is_tiny, MathFn::Hypot, &[x, y], root)
    }
}
