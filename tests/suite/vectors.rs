//! Vectors of lengths 2 to 5 over every type of number: the behaviour that Warp's own tests ask for.
//! The expected values are those of the same operations on each number.

use wp::prelude::*;
use wp::{Result, launch};

use crate::support::{array, assert_close, finite_differences, input, zeros};

const RESULTS: usize = 14;

#[wp::kernel]
fn operate<T: Scalar, const N: usize>(
    x: &Array<Vector<T, N>>,
    y: &mut Array<[Vector<T, N>; RESULTS]>,
) {
    let (a, b, s) = (x[0], x[1], x[2][0]);
    let (mut changed, mut built) = (a, Vector::<T, N>::ZERO);
    changed += b;
    changed -= Vector::splat(s);
    for k in 0..N {
        built[N - 1 - k] = a[k];
    }
    assert!(a == x[0] && a != b && Vector::<T, N>::ONE * s == Vector::splat(s));
    let positions = Vector::splat(T::from_f64((a.min_position() + 5 * b.max_position()) as f64));
    let [dot, square] = [a.dot(b), b.length_squared()].map(Vector::splat);
    y[0] = [
        a + b,
        a - b,
        a * s,
        a / s,
        a * b,
        a / b,
        a % b,
        a.min(b),
        a.max(b),
        dot,
        square,
        changed,
        built,
        positions,
    ];
}

/// The results of [`operate`] on three vectors that lie side by side.
fn expected(x: &[f64], is_integer: bool) -> Vec<f64> {
    let n = x.len() / 3;
    let (a, b, s) = (&x[..n], &x[n..2 * n], x[2 * n]);
    let divide = |a: f64, b: f64| if is_integer { (a / b).trunc() } else { a / b };
    let dot = |a: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum();
    let position = |v: &[f64], sign: f64| {
        (0..n).min_by(|&j, &k| (sign * v[j]).total_cmp(&(sign * v[k]))).unwrap()
    };
    let positions = (position(a, 1.0) + 5 * position(b, -1.0)) as f64;
    let at = |k: usize| {
        let (p, q) = (a[k], b[k]);
        [
            p + q,
            p - q,
            p * s,
            divide(p, s),
            p * q,
            divide(p, q),
            p % q,
            p.min(q),
            p.max(q),
            dot(a),
            dot(b),
            p + q - s,
            a[n - 1 - k],
            positions,
        ]
    };
    (0..RESULTS).flat_map(|result| (0..n).map(move |k| at(k)[result])).collect()
}

fn check<T: Scalar, const N: usize>(tolerance: f64) -> Result<()> {
    let is_integer = T::from_f64(0.5) == T::ZERO;
    let rows = match is_integer {
        true => [[7.0, 5.0, 9.0, 6.0, 8.0], [2.0, 4.0, 1.0, 3.0, 2.0], [2.0; 5]],
        false => [[0.75, -1.5, 2.25, 0.125, -0.625], [2.0, 0.875, -1.25, 1.75, -0.5], [1.5; 5]],
    };
    let flat: Vec<_> = rows.iter().flat_map(|row| row[..N].to_vec()).collect();
    let numbers = |vectors: &[Vector<T, N>]| {
        vectors.iter().flat_map(|v| v.to_array().map(T::to_f64)).collect::<Vec<_>>()
    };
    let x = input(&rows.map(|row| Vector::<T, N>::from_fn(|k| T::from_f64(row[k]))));
    let (mut y, mut tape) = (zeros(1), Tape::new());
    tape.record(|| launch(1, operate(&x, &mut y)))?;
    assert_close(&numbers(&y.item()?), &expected(&flat, is_integer), tolerance);

    for output in (0..RESULTS * N).filter(|_| !is_integer) {
        let mut seed = [Vector::ZERO; RESULTS];
        seed[output / N][output % N] = T::ONE;
        let gradient = tape.backward_with(&y, &array(&[seed]))?.wrt(&x)?.to_vec()?;
        assert_close(
            &numbers(&gradient),
            &finite_differences(&flat, |x| expected(x, false)[output]),
            tolerance,
        );
    }
    Ok(())
}

macro_rules! every_length {
    ($($name:ident: $ty:ty, $tolerance:literal;)*) => {$(
        #[test]
        fn $name() -> Result<()> {
            [check::<$ty, 2>, check::<$ty, 3>, check::<$ty, 4>, check::<$ty, 5>].iter().try_for_each(|check| check($tolerance))
        }
    )*};
}

every_length! {
    of_i8: i8, 0.0; of_i16: i16, 0.0; of_i32: i32, 0.0; of_i64: i64, 0.0;
    of_u8: u8, 0.0; of_u16: u16, 0.0; of_u32: u32, 0.0; of_u64: u64, 0.0;
    of_f16: f16, 2e-3; of_f32: f32, 1e-6; of_f64: f64, 1e-8;
}

fn check_geometry<T: Float, U: Float>(tolerance: f64) -> Result<()> {
    #[wp::kernel]
    fn geometry<T: Float, U: Float>(x: &Array<Vector<T, 3>>, y: &mut Array<Vector<U, 3>>) {
        (y[0], y[1], y[2]) = (
            (-x[0].cross(x[1])).cast(),
            x[0].normalize().cast(),
            Vector::splat(x[1].length().cast_to()),
        );
    }
    let x = input(&[Vec3d::new(0.0, 3.0, 4.0).cast::<T>(), Vec3d::new(2.0, 1.0, 2.0).cast()]);
    let (mut y, mut tape) = (zeros::<Vector<U, 3>>(3), Tape::new());
    tape.record(|| launch(1, geometry(&x, &mut y)))?;
    let values: Vec<_> = y.to_vec()?.iter().flat_map(|v| v.cast::<f64>().to_array()).collect();
    assert_close(&values, &[-2.0, -8.0, 6.0, 0.0, 0.6, 0.8, 3.0, 3.0, 3.0], tolerance);
    let gradient = tape.backward_with(&y, &Array::full(3, Vector::ONE)?)?.wrt(&x)?.to_vec()?;
    let slopes: Vec<_> = gradient.iter().flat_map(|v| v.cast::<f64>().to_array()).collect();
    assert_close(&slopes, &[1.2, 0.032, -1.024, 1.0, 5.0, -1.0], tolerance);
    Ok(())
}

#[test]
fn lengths_crosses_and_casts_have_gradients() -> Result<()> {
    check_geometry::<f16, f64>(2e-3)?;
    check_geometry::<f32, f16>(2e-3)?;
    check_geometry::<f64, f32>(1e-6)
}

#[test]
fn the_host_converts_slices_and_wraps() {
    let mut v = Vec3h::from([1.0, 2.0, 3.0].map(f16::from_f32));
    v.as_mut()[1..].copy_from_slice(&[f16::ZERO, f16::ONE]);
    assert_eq!((v.cast(), &v.as_ref()[..2]), (Vec3i::from((1, 0, 1)), &[f16::ONE, f16::ZERO][..]));
    assert_eq!(Vector::<u8, 2>::new(1, 2) - Vector::splat(2), [255, 0].into());
    assert_eq!((-(2 * Vec2i::X), 2.0 * Vec2::Y), ((-2, 0).into(), (0.0, 2.0).into()));
}
