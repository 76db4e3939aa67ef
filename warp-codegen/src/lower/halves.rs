//! The half types, in the arithmetic of `f32` and `u32`, which vectorises everywhere.
//!
//! A `bf16` is the top half of an `f32`. An `f16` has 13 fewer bits of fraction, and an exponent
//! whose bias is 112 less.

use super::polynomials::Math;
use crate::ir::{Address, Builder, Order, Prim, Scalar, Update, Value};

const SIGN: u64 = 1 << 31;
const INFINITY: u64 = 0x7f80_0000;
const REBIAS: u64 = 112 << 23;
/// 2^-14, below which an `f16` is subnormal.
const LEAST_NORMAL: f64 = 1.0 / 16384.0;

fn math(build: &mut Builder) -> Math<'_> {
    Math::new(build, Scalar::F32, super::Features::default())
}

/// The nearest value of `half`, with ties to even.
pub fn round(build: &mut Builder, half: Scalar, x: Value) -> Value {
    let m = &mut math(build);
    let bits = m.bits(x);
    if half == Scalar::BF16 {
        let kept = m.binary(Prim::Shr, bits, 16);
        let is_odd = m.binary(Prim::And, kept, 1);
        let biased = m.binary(Prim::Add, bits, 0x7fff);
        let biased = m.op(Prim::Add, [biased, is_odd]);
        let (quiet, is_nan) = (m.binary(Prim::Or, bits, 1 << 22), m.op(Prim::Ne, [x, x]));
        let rounded = m.op(Prim::Select, [is_nan, quiet, biased]);
        let rounded = m.binary(Prim::And, rounded, 0xffff_0000);
        return m.float(rounded);
    }
    // Adding a number 2^13 times as large pushes out the bits that an `f16` lacks.
    let exponent = m.binary(Prim::And, bits, INFINITY);
    let exponent = m.binary(Prim::Max, exponent, m.bits_of(LEAST_NORMAL));
    let exponent = m.binary(Prim::Min, exponent, m.bits_of(65536.0));
    let large = m.binary(Prim::Add, exponent, 13 << 23);
    let (large, magnitude) = (m.float(large), m.op(Prim::Abs, [x]));
    let sum = m.op(Prim::Add, [magnitude, large]);
    let rounded = m.op(Prim::Sub, [sum, large]);
    // What is too large for an `f16` overflows here.
    let scaled = m.binary(Prim::Mul, rounded, 2_f64.powi(112));
    let rounded = m.binary(Prim::Mul, scaled, 2_f64.powi(-112));
    m.op(Prim::Copysign, [rounded, x])
}

pub fn to_bits(build: &mut Builder, half: Scalar, x: Value) -> Value {
    let rounded = round(build, half, x);
    let m = &mut math(build);
    let bits = m.bits(rounded);
    let top = m.binary(Prim::Shr, bits, 16);
    if half == Scalar::BF16 {
        return build.cast(top, Scalar::U16);
    }
    let magnitude = m.op(Prim::Abs, [rounded]);
    // With the least normal number added, a subnormal one has its bits in the usual place.
    let (is_small, lifted) =
        (m.binary(Prim::Lt, magnitude, LEAST_NORMAL), m.binary(Prim::Add, magnitude, LEAST_NORMAL));
    let (lifted, usual) = (m.bits(lifted), m.bits(magnitude));
    let [small, usual] = [(lifted, REBIAS + (1 << 23)), (usual, REBIAS)]
        .map(|(bits, bias)| m.binary(Prim::Sub, bits, bias));
    let fields = m.op(Prim::Select, [is_small, small, usual]);
    let fields = m.binary(Prim::Shr, fields, 13);
    let (is_nan, nan, infinity) = (m.op(Prim::Ne, [x, x]), m.value(0x7e00), m.value(0x7c00));
    let greatest = m.op(Prim::Select, [is_nan, nan, infinity]);
    let (fields, sign) =
        (m.op(Prim::Min, [fields, greatest]), m.binary(Prim::And, top, SIGN >> 16));
    let bits = m.op(Prim::Or, [fields, sign]);
    build.cast(bits, Scalar::U16)
}

pub fn from_bits(build: &mut Builder, half: Scalar, bits: Value) -> Value {
    let bits = build.cast(bits, Scalar::U32);
    let m = &mut math(build);
    let top = m.binary(Prim::Shl, bits, 16);
    if half == Scalar::BF16 {
        return m.float(top);
    }
    let fields = m.binary(Prim::And, bits, 0x7fff);
    let shifted = m.binary(Prim::Shl, fields, 13);
    // Biased twice over, the greatest exponent is an `f32`'s, and the product takes one bias off.
    let [large, lifted] = [2 * REBIAS, REBIAS + (1 << 23)].map(|bias| {
        let biased = m.binary(Prim::Add, shifted, bias);
        m.float(biased)
    });
    let (usual, small) =
        (m.binary(Prim::Mul, large, 2_f64.powi(-112)), m.binary(Prim::Sub, lifted, LEAST_NORMAL));
    let is_small = m.binary(Prim::Lt, usual, LEAST_NORMAL);
    let (magnitude, signed) = (m.op(Prim::Select, [is_small, small, usual]), m.float(top));
    m.op(Prim::Copysign, [magnitude, signed])
}

/// An atomic on a half, as a loop that compares and exchanges its bits. Returns the old value.
pub fn atomic(
    build: &mut Builder,
    half: Scalar,
    update: Update,
    address: Address,
    [value, expected]: [Value; 2],
) -> Value {
    let (forever, guess) = (build.index(usize::MAX), build.int(Scalar::U16, 0));
    let head = build.open_loop(forever, Order::Ascending, vec![guess]);
    let old = from_bits(build, half, head.current[0]);
    let new = build.updated(update, old, value, expected);
    let new = to_bits(build, half, new);
    let found = build.atomic(Update::CompareExchange, address, new, head.current[0]);
    let has_failed = build.prim(Prim::Ne, &[found, head.current[0]]);
    let found = build.close_loop(head, has_failed, vec![found]).1[0];
    from_bits(build, half, found)
}
