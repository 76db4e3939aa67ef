//! Functions of numbers that `std` lacks.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

use wp_codegen::ir::{MathFn, Prim};

use super::rounded;
use crate::{Array, Float, Scalar, Value, func};

/// `if cond { yes } else { no }`, with both already computed. The other gets no gradient, even if
/// its slope is not finite.
#[func]
pub fn select<T: Value>(cond: bool, yes: T, no: T) -> T {
    if cond { yes } else { no }
}

/// The number a fraction `t` of the way from `a` to `b`.
#[func]
pub fn lerp<T: Float>(a: T, b: T, t: T) -> T {
    a * (T::ONE - t) + b * t
}

/// Zero up to `a`, one from `b` on, and a cubic between that has no slope at either.
#[func]
pub fn smoothstep<T: Float>(a: T, b: T, x: T) -> T {
    let t = ((x - a) / (b - a)).clamp(T::ZERO, T::ONE);
    t * t * (T::from_f64(3.0) - (t + t))
}

/// The position of the first element of a sorted array that is at least `value`, or else its length.
#[func]
pub fn lower_bound<T: Scalar>(sorted: &Array<T>, value: T) -> usize {
    let (mut low, mut high) = (0, sorted.len());
    while low < high {
        let middle = low + (high - low) / 2;
        if sorted[middle] < value { low = middle + 1 } else { high = middle }
    }
    low
}

/// The error function.
#[func]
#[intrinsic(rounded::<T>(Prim::Math(MathFn::Erf)))]
pub fn erf<T: Float>(x: T) -> T {
    T::from_f64(libm::erf(x.to_f64()))
}

/// `1 - erf(x)`, accurate for large `x` too.
#[func]
#[intrinsic(rounded::<T>(Prim::Math(MathFn::Erfc)))]
pub fn erfc<T: Float>(x: T) -> T {
    T::from_f64(libm::erfc(x.to_f64()))
}

/// The inverse of [`erf`].
#[func(derivative = erfinv_slope)]
pub fn erfinv<T: Float>(y: T) -> T {
    let y = y.to_f64();
    T::from_f64(invert_erf(y.abs(), 1.0 - y.abs()).copysign(y))
}

/// The inverse of [`erfc`].
#[func(derivative = erfcinv_slope)]
pub fn erfcinv<T: Float>(y: T) -> T {
    let y = y.to_f64();
    T::from_f64(invert_erf((1.0 - y).abs(), y.min(2.0 - y)).copysign(1.0 - y))
}

#[func]
fn erfinv_slope<T: Float>(_: T, x: T, dy: T) -> T {
    dy * ((x * x).exp() / T::from_f64(FRAC_2_SQRT_PI))
}

#[func]
fn erfcinv_slope<T: Float>(y: T, x: T, dy: T) -> T {
    -erfinv_slope(y, x, dy)
}

/// The `x` at which `erf` is `y` and `erfc` is `rest`, by Newton's method on whichever is smaller.
#[func]
fn invert_erf(y: f64, rest: f64) -> f64 {
    if y < 0.5 {
        let mut x = y / FRAC_2_SQRT_PI * (1.0 + PI / 12.0 * y * y);
        for _ in 0..3 {
            x -= (erf(x) - y) * (x * x).exp() / FRAC_2_SQRT_PI;
        }
        return x;
    }
    if rest == 0.0 {
        return f64::INFINITY;
    }
    // Winitzki's approximation, which is within 0.4%.
    let logarithm = (rest * (1.0 + y)).ln();
    let middle = 2.0 / (PI * 0.147) + 0.5 * logarithm;
    let mut x = ((middle * middle - logarithm / 0.147).sqrt() - middle).sqrt();
    for _ in 0..3 {
        let found = erfc(x).max(f64::MIN_POSITIVE * f64::EPSILON);
        x += (found / rest).ln() * (found.ln() + x * x).exp() / FRAC_2_SQRT_PI;
    }
    x
}
