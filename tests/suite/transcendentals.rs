//! Transcendentals stay within their bounds, and have the right slopes.

use wp::prelude::*;

use crate::support::{array, has_right_gradient, points, zeros};

#[wp::kernel]
fn evaluate<T: Float>(x: &Array<T>, y: &mut Array<[T; 4]>) {
    let x = x[wp::tid()];
    y[wp::tid()] = [x.exp(), x.ln(), x.sin(), x.cos()];
}

const REFERENCES: [fn(f64) -> f64; 4] = [f64::exp, f64::ln, f64::sin, f64::cos];
const BOUNDS: [f64; 4] = [1.0, 1.0, 2.0, 2.0];

/// Checks each function against `std` in `f64`.
fn check<T: Float>(inputs: &[T], least_positive: f64) {
    let mut y = zeros(inputs.len());
    wp::launch(inputs.len(), evaluate(&array(inputs), &mut y)).unwrap();
    for (x, results) in inputs.iter().zip(y.to_vec().unwrap()) {
        for ((got, reference), bound) in results.into_iter().zip(REFERENCES).zip(BOUNDS) {
            let want = reference(x.to_f64());
            let binade = f64::from_bits(want.to_bits() & f64::INFINITY.to_bits());
            let error =
                (got.to_f64() - want).abs() / (binade * T::EPSILON.to_f64()).max(least_positive);
            let is_exact =
                got.to_bits() == T::from_f64(want).to_bits() || got.is_nan() && want.is_nan();
            assert!(
                is_exact
                    || want != 0.0 && error <= bound
                    || want == 0.0 && got.to_f64() == least_positive,
                "at {x:?}: got {got:?}, want {want:?}"
            );
        }
    }
}

fn awkward() -> impl Iterator<Item = f64> {
    let quarter_turns = (0..70_000).map(|k| f64::from(k) * std::f64::consts::FRAC_PI_2);
    let ordinary = crate::support::random(200_000, 1)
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

/// `WP_EVERY_FLOAT=1` checks all 2^32 floats, which takes minutes.
#[test]
fn single_precision_is_within_bounds() {
    let step = if std::env::var_os("WP_EVERY_FLOAT").is_some() { 1 } else { 9973 };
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
    let anywhere = (0..200_000).map(|_| f64::from_bits(rng.u64(..)));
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
