//! Transcendentals stay within their bounds, and have the right slopes.

use wp::prelude::*;

use crate::support::{array, assert_close, has_right_gradient, is_debug, points, zeros};

/// Defines `evaluate`, and `FUNCTIONS`: each function's name, its bound in ulp, and its `f64` form,
/// both correctly rounded and as `std` has it.
macro_rules! functions {
    ($x:ident, $y:ident: $($method:ident($($other:ident)?) $bound:literal $reference:ident,)*) => {
        type Reference = fn([f64; 2]) -> f64;
        const FUNCTIONS: [(&str, f64, [Reference; 2]); COUNT] = [$((stringify!($method), $bound, [
            |[$x, $($other,)? ..]| pxfm::$reference($x $(, $other)?),
            |[$x, $($other,)? ..]| $x.$method($($other)?),
        ])),*];

        #[wp::kernel]
        fn evaluate<T: Float>(inputs: &Array<T>, results: &mut Array<[T; COUNT]>) {
            let ($x, $y) = (inputs[wp::tid()], inputs[partner(wp::tid(), inputs.len())]);
            results[wp::tid()] = [$($x.$method($($other)?)),*];
        }
    };
}

const COUNT: usize = 23;
functions! { x, y:
    exp() 1.0 f_exp, ln() 1.0 f_log, log2() 1.0 f_log2, log10() 1.0 f_log10, ln_1p() 1.0 f_log1p,
    exp2() 2.0 f_exp2, exp_m1() 2.0 f_expm1, cbrt() 2.0 f_cbrt, hypot(y) 2.0 f_hypot, powf(y) 4.0 f_pow,
    sin() 2.0 f_sin, cos() 2.0 f_cos, tan() 4.0 f_tan, asin() 2.0 f_asin, acos() 2.0 f_acos,
    atan() 2.0 f_atan, atan2(y) 2.0 f_atan2, sinh() 2.0 f_sinh, cosh() 2.0 f_cosh, tanh() 2.0 f_tanh,
    asinh() 2.0 f_asinh, acosh() 2.0 f_acosh, atanh() 2.0 f_atanh,
}

/// Which input is the second operand.
#[wp::func]
fn partner(k: usize, len: usize) -> usize {
    (k * 7 + k / 12) % len
}

fn check<T: Float>(inputs: &[T], least_positive: f64) {
    // The debug device runs the platform's own.
    if is_debug() {
        return;
    }
    let mut results = zeros(inputs.len());
    wp::launch(inputs.len(), evaluate(&array(inputs), &mut results)).unwrap();
    for (k, results) in results.to_vec().unwrap().into_iter().enumerate() {
        let (x, y) = (inputs[k].to_f64(), inputs[partner(k, inputs.len())].to_f64());
        for (got, (name, bound, [reference, platform])) in results.into_iter().zip(FUNCTIONS) {
            // `pxfm` drops the signs of some zeros, and takes `NaN.powf(0)` for NaN.
            let want = Some(reference([x, y])).filter(|want| want.abs() > 0.0);
            let want = want.unwrap_or_else(|| platform([x, y]));
            let binade = f64::from_bits(want.to_bits() & f64::INFINITY.to_bits());
            let error =
                (got.to_f64() - want).abs() / (binade * T::EPSILON.to_f64()).max(least_positive);
            let is_exact =
                got.to_bits() == T::from_f64(want).to_bits() || got.is_nan() && want.is_nan();
            assert!(
                is_exact
                    || want != 0.0 && error <= bound
                    || want == 0.0 && got.to_f64() == least_positive,
                "{name} at {x:?}, {y:?}: got {got:?}, want {want:?}"
            );
        }
    }
}

#[test]
fn every_pair_of_special_values_is_right() {
    let special = [
        0.0,
        -0.0,
        1.0,
        -1.0,
        0.5,
        2.0,
        -3.0,
        1e-45,
        3e38,
        f64::INFINITY,
        f64::NEG_INFINITY,
        f64::NAN,
    ]
    .repeat(12);
    check(&special, f64::from_bits(1));
    check(&special.iter().map(|&x| x as f32).collect::<Vec<_>>(), f32::from_bits(1).into());
}

#[test]
fn the_error_functions_invert() {
    assert_close(
        &[wp::erf(0.5), wp::erfinv(0.5), wp::erfcinv(1e-100)],
        &[0.5204998778130465, 0.4769362762044699, 15.065574702592645],
        1e-15,
    );
    for y in [1e-300, 1e-9, 0.1, 0.49, 0.51, 0.999, 1.0 - 1e-15] {
        assert_close(
            &[wp::erf(wp::erfinv(-y)) / -y, wp::erfc(wp::erfcinv(y)) / y],
            &[1.0; 2],
            1e-12,
        );
    }
    assert_eq!(
        [wp::erfinv(1.0), wp::erfcinv(2.0), wp::erfcinv(1.0)],
        [f64::INFINITY, f64::NEG_INFINITY, 0.0]
    );
    assert!(wp::erfinv(1.5_f32).is_nan());
    has_right_gradient!(points(), |[a, b, c, d]: [f64; 4]| {
        wp::erf(a) * wp::erfc(b)
            + wp::erfinv(0.9 * c) * wp::erfcinv(1.0 + 0.9 * d)
            + wp::smoothstep(-0.5, 2.0 + a, wp::lerp(b, c, d))
    });
}

fn awkward() -> impl Iterator<Item = f64> {
    let quarter_turns = (0..70_000).map(|k| f64::from(k) * std::f64::consts::FRAC_PI_2);
    let ordinary = crate::support::random(60_000, 1)
        .into_iter()
        .enumerate()
        .map(|(k, x)| x * [2.0, 30.0, 750.0][k % 3]);
    quarter_turns.chain(ordinary).chain([
        0.0,
        -0.0,
        1.0,
        f64::INFINITY,
        f64::NEG_INFINITY,
        f64::NAN,
    ])
}

/// `WP_FLOAT_STEP=1` checks all 2^32 floats, which takes an hour.
#[test]
fn single_precision_is_within_bounds() {
    let step = std::env::var("WP_FLOAT_STEP").map_or(19_997, |step| step.parse().unwrap());
    let least = f32::from_bits(1).into();
    for high in 0..1024 {
        check(
            &(0..1 << 22)
                .step_by(step)
                .map(|low| f32::from_bits(high << 22 | low))
                .collect::<Vec<_>>(),
            least,
        );
    }
    check(&awkward().map(|x| x as f32).collect::<Vec<_>>(), least);
}

#[test]
fn double_precision_is_within_bounds() {
    let mut rng = fastrand::Rng::with_seed(1);
    let anywhere = (0..60_000).map(|_| f64::from_bits(rng.u64(..)));
    check(&awkward().chain(anywhere).collect::<Vec<_>>(), f64::from_bits(1));
}

#[test]
fn every_function_has_its_slope() {
    has_right_gradient!(points(), |[a, b, c, d, e, f]: [f64; 6]| {
        a.exp() + b.exp2() + c.exp_m1() + d.sin() + e.cos() + f.tan()
    });
    has_right_gradient!(points(), |[a, b, c, d, e, f]: [f64; 6]| {
        (a + 2.0).ln()
            + (b + 2.0).log2()
            + (c + 2.0).log10()
            + (0.5 * d).ln_1p()
            + (e + 2.0).cbrt()
            + (f + 2.0).sqrt()
    });
    has_right_gradient!(points(), |[a, b, c, d, e, f]: [f64; 6]| {
        (0.9 * a).asin() + (0.9 * b).acos() + c.atan() + d.sinh() + e.cosh() + f.tanh()
    });
    has_right_gradient!(points(), |[a, b, c, d, e]: [f64; 5]| {
        a.asinh() + (b + 3.0).acosh() + (0.9 * c).atanh() + d.atan2(e)
    });
    has_right_gradient!(points(), |[a, b, c, d, e, f]: [f64; 6]| {
        a.hypot(b) + (c + 2.0).powf(d) + (5.0 * e) % (f + 2.0)
    });
    has_right_gradient!(points(), |[a, b, c, d, e, f]: [f64; 6]| {
        a.abs() * b.copysign(c)
            + (3.0 * d).fract() * (3.0 * e).floor()
            + (f + 2.0).powi(-3)
            + a.mul_add(b, c) / (d + 2.0)
    });
    has_right_gradient!(points(), |[a, b, c]: [f64; 3]| a.min(b) * b.max(c) + c.clamp(-0.5, 0.5));
}
