//! `exp`, `ln`, `sin` and `cos` as arithmetic that vectorises.
//!
//! Each reduces its argument to a short interval and evaluates a polynomial there. The
//! coefficients are Chebyshev interpolants of the stated function on that interval, lowest power
//! first. Arguments that the reduction does not cover branch to the scalar routine.
//!
//! Adding `1.5 * 2^fraction_bits` rounds a small float to a whole number, and leaves that number in
//! the low bits of the sum. That replaces conversions between floats and integers throughout.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LN_2, LOG2_E};

use super::Features;
use crate::ir::{Builder, Const, MathFn, Prim, Scalar, Value};

/// The constants of one float type.
struct Format {
    fraction_bits: i32,
    exponent_bias: i32,
    /// `exp` is zero below the first and infinite above the second.
    exp_range: [f64; 2],
    /// ln 2, with a first part so short that its product with any exponent is exact.
    ln_2: [f64; 2],
    /// `(exp(r) - 1 - r) / r²` for `|r| <= ln(2) / 2`.
    exp: &'static [f64],
    /// `(2 atanh(s) / s - 2) / s²` in powers of `s²`, for `|s| <= 3 - 2√2`.
    ln: &'static [f64],
    /// π/2 as a sum of floats.
    half_pi: [f64; 3],
    /// The greatest angle that three parts of π/2 reduce well.
    greatest_angle: f64,
    /// `(sin(r) / r - 1) / r²` in powers of `r²`, for `|r| <= π/4`.
    sin: &'static [f64],
    /// `(cos(r) - 1) / r²` likewise.
    cos: &'static [f64],
    /// `(tanh(r) / r - 1) / r²` likewise, for `|r| <= 3/4`.
    tanh: &'static [f64],
}

const SINGLE: Format = Format {
    fraction_bits: 23,
    exponent_bias: 127,
    exp_range: [-104.5, 89.0],
    ln_2: [0.693145751953125, 1.4286068e-6],
    exp: &[0.5, 0.16666667, 0.041666463, 0.0083333105, 0.0013933751, 0.00019891103],
    ln: &[0.66666687, 0.39988777, 0.29580045],
    half_pi: [std::f32::consts::FRAC_PI_2 as f64, -4.371139e-8, -1.7151245e-15],
    greatest_angle: 1e5,
    sin: &[-0.16666667, 0.008333332, -0.00019840029, 2.7242418e-6],
    cos: &[-0.5, 0.041666664, -0.0013888275, 2.4541747e-5],
    tanh: &[-0.3333333, 0.13333179, -0.053935852, 0.021615319, -0.007933808, 0.0019095024],
};

#[rustfmt::skip]
const DOUBLE: Format = Format {
    fraction_bits: 52,
    exponent_bias: 1023,
    exp_range: [-746.0, 710.0],
    ln_2: [0.693147180559663, 2.8235290563031577e-13],
    exp: &[
        0.5, 0.1666666666666667, 0.04166666666666667, 0.00833333333332607, 0.0013888888888883703,
        0.00019841269875048905, 2.480158732571076e-5, 2.755725511097889e-6, 2.755727343657049e-7,
        2.510533724466521e-8, 2.091477283224809e-9,
    ],
    ln: &[
        0.666666666666667, 0.3999999999989945, 0.28571428626001427, 0.22222211130560726,
        0.18182889433757515, 0.15331711346672997, 0.14616576421644387,
    ],
    half_pi: [std::f64::consts::FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33],
    greatest_angle: 1e9,
    sin: &[
        -0.16666666666666666, 0.008333333333333331, -0.0001984126984126506, 2.755731921933466e-6,
        -2.505210623088241e-8, 1.6058531370931902e-10, -7.586682497157786e-13,
    ],
    cos: &[
        -0.5, 0.041666666666666664, -0.0013888888888887395, 2.480158729876295e-5,
        -2.755731727031051e-7, 2.087614597263508e-9, -1.1382611119025631e-11,
    ],
    tanh: &[
        -0.3333333333333333, 0.13333333333332661, -0.05396825396758208,
        0.021869488509711037, -0.008863234987439102, 0.0035921213885060418,
        -0.0014557818253310693, 0.0005897469986953327, -0.00023809406936979282,
        9.42476297649358e-05, -3.449472469998217e-05, 1.0048053928129499e-05,
        -1.6408599646831444e-06,
    ],
};

/// A value, or a number that takes the type its use needs.
#[derive(Clone, Copy)]
pub enum Operand {
    Value(Value),
    Float(f64),
    Bits(u64),
}

impl From<Value> for Operand {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

impl From<f64> for Operand {
    fn from(number: f64) -> Self {
        Self::Float(number)
    }
}

impl From<u64> for Operand {
    fn from(bits: u64) -> Self {
        Self::Bits(bits)
    }
}

/// A logarithm as `e ln 2 + f + rest`, in which `e` and `f` are exact.
pub struct Logarithm {
    pub e: Value,
    pub f: Value,
    pub rest: Value,
    /// Whether the argument is other than a positive normal number, so that the parts mean nothing.
    pub is_outside: Value,
}

/// A whole number, and bits whose low ones are that number plus twice the exponent's bias.
pub type Exponent = (Value, Value);

/// Builds arithmetic on one float type, and on the unsigned integers of its size.
pub struct Math<'a> {
    pub build: &'a mut Builder,
    pub ty: Scalar,
    format: &'static Format,
    features: Features,
}

impl<'a> Math<'a> {
    pub fn new(build: &'a mut Builder, ty: Scalar, features: Features) -> Self {
        Self { build, ty, format: if ty == Scalar::F32 { &SINGLE } else { &DOUBLE }, features }
    }

    pub fn value(&mut self, operand: impl Into<Operand>) -> Value {
        match operand.into() {
            Operand::Value(value) => value,
            Operand::Float(number) => self.build.float(self.ty, number),
            Operand::Bits(bits) => self.build.int(self.ty.unsigned(), bits),
        }
    }

    pub fn op<const N: usize>(&mut self, prim: Prim, args: [Value; N]) -> Value {
        self.build.prim(prim, &args)
    }

    pub fn binary(&mut self, prim: Prim, a: impl Into<Operand>, b: impl Into<Operand>) -> Value {
        let args = [self.value(a), self.value(b)];
        self.op(prim, args)
    }

    pub fn mul_add(&mut self, a: Value, b: impl Into<Operand>, c: impl Into<Operand>) -> Value {
        let (b, c) = (self.value(b), self.value(c));
        if self.features.has_fma {
            return self.op(Prim::Fma, [a, b, c]);
        }
        let product = self.op(Prim::Mul, [a, b]);
        self.op(Prim::Add, [product, c])
    }

    pub fn horner(&mut self, x: Value, coefficients: &[f64]) -> Value {
        let (&highest, rest) = coefficients.split_last().expect("a polynomial has a coefficient");
        let highest = self.value(highest);
        rest.iter().rev().fold(highest, |sum, &coefficient| self.mul_add(sum, x, coefficient))
    }

    pub fn bits(&mut self, x: Value) -> Value {
        self.op(Prim::Bitcast(self.ty.unsigned()), [x])
    }

    pub fn float(&mut self, bits: Value) -> Value {
        self.op(Prim::Bitcast(self.ty), [bits])
    }

    pub fn bits_of(&self, number: f64) -> u64 {
        Const::float(self.ty, number).bits()
    }

    /// `x * factor` rounded to a whole number, and bits whose low ones are that number plus `bias`.
    fn round_product(&mut self, x: Value, factor: f64, bias: i32) -> (Value, Value) {
        let shifter = 1.5 * 2_f64.powi(self.format.fraction_bits) + f64::from(bias);
        let shifted = self.mul_add(x, factor, shifter);
        (self.binary(Prim::Sub, shifted, shifter), self.bits(shifted))
    }

    /// `usual`, unless `x` is `outside` the arguments for which that is right.
    pub fn or_routine(
        &mut self,
        outside: Value,
        function: MathFn,
        args: &[Value],
        usual: Value,
    ) -> Value {
        self.build.when(outside, vec![usual], |build| vec![build.prim(Prim::Math(function), args)])
            [0]
    }

    /// `x`, or the nearer of `bounds` if it is outside them. NaN stays.
    pub fn clamp(&mut self, x: Value, bounds: [f64; 2]) -> Value {
        let [least, greatest] = bounds.map(|bound| self.value(bound));
        let is_low = self.op(Prim::Lt, [x, least]);
        let x = self.op(Prim::Select, [is_low, least, x]);
        let is_high = self.op(Prim::Lt, [greatest, x]);
        self.op(Prim::Select, [is_high, greatest, x])
    }

    /// `exp(x) = 2^n exp(r)`, with `x = n ln 2 + r`.
    pub fn exp(&mut self, x: Value) -> Value {
        let (n, [r, _]) = self.reduce_exponent(x);
        self.scaled_exp(n, r)
    }

    /// `tanh` of a `size` that is not negative: `1 - 2 / (exp(2x) + 1)`, except where that cancels.
    pub fn tanh(&mut self, size: Value) -> Value {
        let [square, twice] = [Prim::Mul, Prim::Add].map(|prim| self.op(prim, [size, size]));
        let (tail, cube) =
            (self.horner(square, self.format.tanh), self.op(Prim::Mul, [square, size]));
        let small = self.mul_add(cube, tail, size);
        let power = self.exp(twice);
        let divisor = self.binary(Prim::Add, power, 1.0);
        let shortfall = self.binary(Prim::Div, 2.0, divisor);
        let choices =
            [self.binary(Prim::Lt, size, 0.75), small, self.binary(Prim::Sub, 1.0, shortfall)];
        self.op(Prim::Select, choices)
    }

    pub fn exp2(&mut self, x: Value) -> Value {
        let x = self.clamp(x, self.format.exp_range.map(|bound| bound * LOG2_E));
        let (n, biased) = self.round_product(x, 1.0, 2 * self.format.exponent_bias);
        let fraction = self.op(Prim::Sub, [x, n]);
        let r = self.binary(Prim::Mul, fraction, LN_2);
        self.scaled_exp((n, biased), r)
    }

    pub fn ln_2(&self) -> [f64; 2] {
        self.format.ln_2
    }

    /// `n`, and `r` with its rounding error.
    pub fn reduce_exponent(&mut self, x: Value) -> (Exponent, [Value; 2]) {
        let (x, [high, low]) = (self.clamp(x, self.format.exp_range), self.format.ln_2);
        let (n, biased) = self.round_product(x, LOG2_E, 2 * self.format.exponent_bias);
        let exact = self.mul_add(n, -high, x);
        let r = self.mul_add(n, -low, exact);
        let taken = self.op(Prim::Sub, [exact, r]);
        ((n, biased), [r, self.mul_add(n, -low, taken)])
    }

    /// `exp(r) - 1 - r + addend`.
    pub fn exp_tail(&mut self, r: Value, addend: Value) -> Value {
        let (square, tail) = (self.op(Prim::Mul, [r, r]), self.horner(r, self.format.exp));
        self.mul_add(square, tail, addend)
    }

    fn scaled_exp(&mut self, n: Exponent, r: Value) -> Value {
        let above_one = self.exp_tail(r, r);
        let mantissa = self.binary(Prim::Add, above_one, 1.0);
        self.scaled(mantissa, n)
    }

    /// `x 2^n`, for an `x` near one.
    pub fn scaled(&mut self, x: Value, (n, biased): Exponent) -> Value {
        if self.features.has_scale {
            return self.op(Prim::Scale, [x, n]);
        }
        let format = self.format;
        // 2^n in two halves, which are normal even where the result overflows or is subnormal.
        let half = self.binary(Prim::Shl, biased, format.fraction_bits as u64 - 1);
        let half = self.binary(Prim::And, half, self.bits_of(f64::INFINITY));
        let whole = self.binary(Prim::Shl, biased, format.fraction_bits as u64);
        let rest = self.op(Prim::Sub, [whole, half]);
        let powers = [half, rest].map(|power| self.float(power));
        powers.into_iter().fold(x, |product, power| self.op(Prim::Mul, [product, power]))
    }

    pub fn ln(&mut self, x: Value) -> Value {
        let Logarithm { e, f, rest, is_outside } = self.logarithm(x);
        let usual = self.natural(e, f, rest);
        self.or_routine(is_outside, MathFn::Ln, &[x], usual)
    }

    /// `e ln 2 + f + rest`.
    pub fn natural(&mut self, e: Value, f: Value, rest: Value) -> Value {
        let low = self.mul_add(e, self.format.ln_2[1], rest);
        let small = self.op(Prim::Add, [f, low]);
        self.mul_add(e, self.format.ln_2[0], small)
    }

    /// `ln(x) = e ln 2 + 2 atanh(s)`, with `x = 2^e (1 + f)` and `s = f / (2 + f)`.
    pub fn logarithm(&mut self, x: Value) -> Logarithm {
        let format = self.format;
        let (bits, root_half) = (self.bits(x), self.bits_of(FRAC_1_SQRT_2));
        let centred = self.binary(Prim::Add, bits, self.bits_of(1.0) - root_half);
        let fraction = self.binary(Prim::And, centred, (1_u64 << format.fraction_bits) - 1);
        let mantissa = self.binary(Prim::Add, fraction, root_half);
        let mantissa = self.float(mantissa);
        let f = self.binary(Prim::Sub, mantissa, 1.0);

        let shifter = 2_f64.powi(format.fraction_bits);
        let biased = self.binary(Prim::Shr, centred, format.fraction_bits as u64);
        let shifted = self.binary(Prim::Or, biased, self.bits_of(shifter));
        let shifted = self.float(shifted);
        let e = self.binary(Prim::Sub, shifted, shifter + f64::from(format.exponent_bias));

        // 2 atanh(s) = f - f²/2 + s (f²/2 + s² tail), whose leading term is exact.
        let denominator = self.binary(Prim::Add, f, 2.0);
        let s = self.op(Prim::Div, [f, denominator]);
        let square = self.op(Prim::Mul, [s, s]);
        let tail = self.horner(square, format.ln);
        let half_f = self.binary(Prim::Mul, f, 0.5);
        let half_square = self.op(Prim::Mul, [half_f, f]);
        let inner = self.mul_add(square, tail, half_square);
        let negated = self.op(Prim::Neg, [half_square]);
        let rest = self.mul_add(s, inner, negated);

        let least_normal = 1_u64 << format.fraction_bits;
        let above_least = self.binary(Prim::Sub, bits, least_normal);
        let is_outside =
            self.binary(Prim::Le, self.bits_of(f64::INFINITY) - least_normal, above_least);
        Logarithm { e, f, rest, is_outside }
    }

    /// With `|x| = n π/2 + r`, the result is `±sin(r)` or `±cos(r)` according to `n`. The sine and
    /// cosine of one angle share all but the last step.
    pub fn sin_or_cos(&mut self, function: MathFn, x: Value) -> Value {
        let format = self.format;
        let angle = self.op(Prim::Abs, [x]);
        let (n, quadrant) = self.round_product(angle, FRAC_2_PI, 0);
        let r = format.half_pi.iter().fold(angle, |r, part| self.mul_add(n, -part, r));
        let square = self.op(Prim::Mul, [r, r]);
        let (cube, tail) = (self.op(Prim::Mul, [square, r]), self.horner(square, format.sin));
        let sine = self.mul_add(cube, tail, r);
        let tail = self.horner(square, format.cos);
        let cosine = self.mul_add(square, tail, 1.0);

        let parity = self.binary(Prim::And, quadrant, 1);
        let is_even = self.binary(Prim::Eq, parity, 0);
        let is_sine = function == MathFn::Sin;
        let [even, odd] = if is_sine { [sine, cosine] } else { [cosine, sine] };
        let unsigned = self.op(Prim::Select, [is_even, even, odd]);

        let quadrant = self.binary(Prim::Add, quadrant, u64::from(!is_sine));
        let mut flips = self.binary(Prim::Shl, quadrant, u64::from(self.ty.bits()) - 2);
        if is_sine {
            let bits = self.bits(x);
            flips = self.op(Prim::Xor, [flips, bits]);
        }
        let (sign, unsigned) =
            (self.binary(Prim::And, flips, self.bits_of(-0.0)), self.bits(unsigned));
        let signed = self.op(Prim::Xor, [unsigned, sign]);
        let usual = self.float(signed);
        let outside = self.binary(Prim::Lt, format.greatest_angle, angle);
        self.or_routine(outside, function, &[x], usual)
    }
}
