//! Sorts against `std`'s stable one.

use wp::prelude::*;

use crate::support::{assert_same, shaped};

/// Short lines, padded ones, idle lanes, lines in parts, and lines past a block.
const SHAPES: [[usize; 3]; 9] = [
    [1, 1, 1],
    [3, 16, 2],
    [1, 17, 20],
    [37, 100, 1],
    [1, 256, 16],
    [2, 700, 3],
    [1, 1025, 1],
    [1, 5000, 14],
    [1, 70_001, 1],
];

fn check<T: Scalar>(shapes: &[[usize; 3]], specials: &[T]) {
    let mut rng = fastrand::Rng::with_seed(1);
    let is_nan = |x: T| x.to_f64().is_nan();
    for &shape @ [outer, len, inner] in shapes {
        let mut number = |_| match rng.usize(..4) {
            0 => specials[rng.usize(..specials.len())],
            _ => T::from_f64(200.0 * rng.f64() - 100.0),
        };
        let values: Vec<_> = (0..outer * len * inner).map(&mut number).collect();
        let x = shaped(shape, &values);
        let (sorted, order) =
            (x.sort(1).unwrap().to_vec().unwrap(), x.argsort(1).unwrap().to_vec().unwrap());
        for line in 0..outer * inner {
            let at = |k: usize| (line / inner * len + k) * inner + line % inner;
            let mut want: Vec<_> = (0..len).collect();
            want.sort_by(|&j, &k| {
                let (a, b) = (values[at(j)], values[at(k)]);
                a.partial_cmp(&b).unwrap_or(is_nan(a).cmp(&is_nan(b)))
            });
            for (k, &source) in want.iter().enumerate() {
                assert_eq!(order[at(k)], source, "line {line} of {shape:?}");
                assert_same(sorted[at(k)] + T::ZERO, values[at(source)] + T::ZERO, shape);
            }
        }
    }
}

#[test]
fn floats_of_every_length() {
    check(&SHAPES, &[0.0, -0.0, f32::MAX, f32::MIN, f32::INFINITY, -f32::INFINITY, 1e-45]);
}

#[test]
fn every_kind_of_key() {
    let shapes = &SHAPES[2..3];
    check(shapes, &[i32::MIN, i32::MAX]);
    check(shapes, &[u32::MAX, 1 << 31]);
    check(shapes, &[i8::MIN, i8::MAX]);
    check(shapes, &[u64::MAX, 1 << 63, u64::MAX - 1]);
    check(shapes, &[i64::MIN, i64::MAX]);
    if !crate::support::is_debug() {
        check(shapes, &[f32::NAN, -f32::NAN, f32::INFINITY]);
        check(shapes, &[f64::NAN, -f64::NAN, -f64::INFINITY, -0.0, 0.0]);
        check(shapes, &[f16::NAN, f16::MIN, f16::INFINITY]);
    }
}
