//! The inverse trigonometric functions, each as the angle of a point whose coordinates are pairs.

use std::f64::consts::{FRAC_PI_4, SQRT_2};

use super::compensated::Pair;
use super::polynomials::Math;
use crate::ir::{Const, MathFn, Prim, Scalar, Value};

/// `(atan(t) / t - 1) / t²` in powers of `t²`, for `|t| <= tan(π/8)`.
const ATAN_SINGLE: [f64; 5] = [-0.3333333, 0.1999954, -0.14263956, 0.10743731, -0.06451928];
#[rustfmt::skip]
const ATAN_DOUBLE: [f64; 11] = [
    -0.3333333333333333, 0.19999999999995438, -0.14285714284649173, 0.11111111013860688,
    -0.0909090452147169, 0.07692181876036845, -0.06664492945806264, 0.05857988350245762,
    -0.05084610357631765, 0.03920743321261196, -0.019147248964611768,
];
/// What an `f64` lacks of π/4.
const FRAC_PI_4_LOW: f64 = 3.061616997868383e-17;

impl Math<'_> {
    pub fn arc(&mut self, function: MathFn, args: &[Value]) -> Value {
        let [zero, one] = [0.0, 1.0].map(|number| self.value(number));
        let first = [args[0], zero];
        let (y, x) = match function {
            MathFn::Atan => (first, [one, zero]),
            MathFn::Atan2 => (first, [args[1], zero]),
            _ => {
                let negated = self.op(Prim::Neg, [args[0]]);
                let square = self.product(args[0], negated);
                let [high, low] = self.plus(square, one);
                let radicand = self.sum(high, low);
                let root = self.root(radicand);
                if function == MathFn::Asin { (first, root) } else { (root, first) }
            }
        };
        let (angle, never) = (self.angle(y, x), self.build.bool(false));
        self.if_finite(never, function, args, angle)
    }

    fn either(&mut self, cond: Value, yes: Pair, no: Pair) -> Pair {
        [0, 1].map(|k| self.op(Prim::Select, [cond, yes[k], no[k]]))
    }

    /// Folds the angle into the first octant, and its upper half about π/4. A coordinate that is
    /// negative has no low part.
    fn angle(&mut self, y: Pair, x: Pair) -> Value {
        let [rise, run] = [y, x].map(|[high, low]| [self.op(Prim::Abs, [high]), low]);
        let is_steep = self.op(Prim::Lt, [run[0], rise[0]]);
        let (short, long) = (self.either(is_steep, run, rise), self.either(is_steep, rise, run));
        let middle = self.binary(Prim::Mul, long[0], SQRT_2 - 1.0);
        let is_upper = self.op(Prim::Lt, [middle, short[0]]);
        let negated = long.map(|part| self.op(Prim::Neg, [part]));
        let [above, below] = [(negated, short), (long, long)].map(|([high, low], lower)| {
            let [sum, error] = self.plus(short, high);
            let upper = [sum, self.op(Prim::Add, [error, low])];
            self.either(is_upper, upper, lower)
        });
        let [t, error] = self.quotient(above, below);
        let square = self.op(Prim::Mul, [t, t]);
        let coefficients: &[f64] = if self.ty == Scalar::F32 { &ATAN_SINGLE } else { &ATAN_DOUBLE };
        let (cube, tail) = (self.op(Prim::Mul, [square, t]), self.horner(square, coefficients));
        let small = self.mul_add(cube, tail, error);

        // The angle is `eighths π/4 + sign (t + small)`.
        let [zero, one] = [0.0, 1.0].map(|number| self.value(number));
        let mut unfolding = [self.op(Prim::Select, [is_upper, one, zero]), one];
        for (applies, about) in [(is_steep, 2.0), (self.binary(Prim::Lt, x[0], 0.0), 4.0)] {
            let mirrored =
                [self.binary(Prim::Sub, about, unfolding[0]), self.op(Prim::Neg, [unfolding[1]])];
            unfolding = self.either(applies, mirrored, unfolding);
        }
        let ([eighths, sign], high) = (unfolding, Const::float(self.ty, FRAC_PI_4).as_float());
        let low = self.binary(Prim::Mul, eighths, FRAC_PI_4 - high + FRAC_PI_4_LOW);
        let rest = [small, t].into_iter().fold(low, |sum, term| self.mul_add(sign, term, sum));
        let angle = self.mul_add(eighths, high, rest);
        self.op(Prim::Copysign, [angle, y[0]])
    }
}
