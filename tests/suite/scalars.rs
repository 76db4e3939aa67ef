//! Every operation on numbers, on awkward values, gives the bits that rustc's build gives.

use crate::support::agrees_with_rustc;

fn pairs<T: Copy>(values: &[T]) -> Vec<(T, T)> {
    values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b))).collect()
}

macro_rules! casts {
    ($values:expr, $ty:ty) => {
        agrees_with_rustc!(
            $values,
            |x: $ty| -> ((i8, u8, i16, u16), (i32, u32, i64, u64), (f32, f64)) {
                (
                    (x as i8, x as u8, x as i16, x as u16),
                    (x as i32, x as u32, x as i64, x as u64),
                    (x as f32, x as f64),
                )
            }
        )
    };
}

macro_rules! integer_tests {
    ($($ty:ident)*) => {$(
        #[test]
        #[allow(clippy::unnecessary_cast)]
        fn $ty() {
            let values = [0, 1, 2, 7, 100, 0_u8.wrapping_sub(1) as $ty, !0, !0 - 6, $ty::MIN, $ty::MAX, $ty::MAX / 3];
            casts!(values, $ty);
            agrees_with_rustc!(pairs(&values), |(a, b): ($ty, $ty)| -> ([$ty; 16], [bool; 7], [u32; 3]) {
                let mut assigned = a;
                assigned *= b;
                assigned <<= b;
                let numbers = [
                    a + b, a - b, a * b, a & b, a | b, a ^ b, !a, a << b, a >> b, a >> 3, assigned,
                    a.min(b), a.max(b), a.saturating_add(b), a.saturating_sub(b), a.wrapping_neg(),
                ];
                let tests = [a == b, a != b, a < b, a <= b, a > b, a >= b, (a as u8).is_multiple_of(b as u8)];
                (numbers, tests, [a.count_ones(), a.leading_zeros(), a.trailing_zeros()])
            });
            let divisions = pairs(&values).into_iter().filter(|&(a, b)| a.checked_div(b).is_some());
            agrees_with_rustc!(divisions, |(a, b): ($ty, $ty)| -> [$ty; 10] {
                [a / b, a % b, a / 7, a % 7, a / 8, a % 8, a / 100, a.div_euclid(b), a.rem_euclid(b), (a % 5).pow(3)]
            });
        }
    )*};
}

integer_tests!(i8 u8 i16 u16 i32 u32 i64 u64 usize);

macro_rules! float_tests {
    ($($ty:ident)*) => {$(
        #[test]
        #[allow(clippy::unnecessary_cast)]
        fn $ty() {
            let sizes = [0.0, 0.49999997, 0.5, 1.5, 2.5, 300.7, 7e4, 3e9, 1e19, $ty::MIN_POSITIVE / 4.0, $ty::MAX, $ty::INFINITY];
            let values: Vec<$ty> = sizes.into_iter().flat_map(|x| [x, -x]).chain([$ty::NAN]).collect();
            casts!(values.clone(), $ty);
            agrees_with_rustc!(values.clone(), |x: $ty| -> ([$ty; 14], [bool; 4]) {
                let numbers = [
                    -x, x.abs(), x.sqrt(), x.floor(), x.ceil(), x.trunc(), x.round(), x.round_ties_even(),
                    x.signum(), x.recip(), x.clamp(-1.0, 2.0), x / 8.0, x.powi(2), x.to_radians(),
                ];
                (numbers, [x.is_nan(), x.is_finite(), x.is_infinite(), x.is_sign_negative()])
            });
            agrees_with_rustc!(pairs(&values), |(a, b): ($ty, $ty)| -> ([$ty; 9], [bool; 6]) {
                // Adding zero settles the sign of a tie between zeros, which Rust leaves open.
                let numbers = [a + b, a - b, a * b, a / b, a % b, a.min(b) + 0.0, a.max(b) + 0.0, a.copysign(b), a.mul_add(b, a)];
                (numbers, [a == b, a != b, a < b, a <= b, a > b, a >= b])
            });
        }
    )*};
}

float_tests!(f32 f64);

#[test]
fn bool() {
    agrees_with_rustc!(
        pairs(&[false, true, true]),
        |(a, b): (bool, bool)| -> ([bool; 7], i32, u64) {
            (
                [a & b, a | b, a ^ b, !a, a == b, a && !b, if a { b } else { !b }],
                a as i32 - b as i32,
                b as u64,
            )
        }
    );
}

/// There are more of them than registers, so some are shifted straight from memory.
#[test]
fn many_uniform_integers_shift_by_a_variable() -> wp::Result<()> {
    #[wp::func]
    fn mixed(mut hash: u64, words: [u64; 16], rounds: u32) -> u64 {
        for round in 0..rounds {
            for word in words {
                hash =
                    (hash * 3) ^ (word << round) ^ (word >> round) ^ (word as i64 >> round) as u64;
            }
        }
        hash
    }
    #[wp::kernel]
    fn mix(words: [u64; 16], rounds: u32, out: &mut wp::Array<u64>) {
        out[wp::tid()] = mixed(wp::tid() as u64, words, rounds);
    }
    let (words, mut out) =
        (std::array::from_fn(|k| u64::MAX / (k as u64 + 1)), crate::support::zeros(75));
    wp::launch(75, mix(words, 3, &mut out))?;
    assert!(out.to_vec()?.into_iter().eq((0..75).map(|thread| mixed(thread, words, 3))));
    Ok(())
}

#[test]
fn floats_compare_at_any_alignment() -> wp::Result<()> {
    #[wp::kernel]
    fn compare(level: f64, x: &wp::Array<f64>, out: &mut wp::Array<f64>) {
        out[wp::tid()] = if level < x[wp::tid() + 1] { 1.0 } else { 0.0 };
    }
    let mut out = crate::support::zeros(75);
    wp::launch(75, compare(50.5, &wp::Array::arange(0.0, 76.0, 1.0)?, &mut out))?;
    assert_eq!(out.sum()?.item()?, 25.0);
    Ok(())
}
