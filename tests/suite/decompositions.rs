//! Decompositions satisfy their definitions, and their gradients match finite differences and closed
//! forms, also where values repeat.

use wp::prelude::*;
use wp::{launch, tid};

use crate::support::{array, assert_close, has_right_gradient, points, random, zeros};

#[wp::func]
fn matrix<const R: usize, const C: usize, const N: usize>(x: [f64; N]) -> Matrix<f64, R, C> {
    Matrix::from_fn(|r, c| x[r * C + c])
}

/// A sum in which every entry has another weight.
#[wp::func]
fn weigh<const R: usize, const C: usize>(m: Matrix<f64, R, C>) -> f64 {
    m.ddot(Matrix::from_fn(|r, c| (1.0 + (r * 7 + c * 3) as f64).sin()))
}

#[wp::func]
fn distance<T: Float, const R: usize, const C: usize>(
    a: Matrix<T, R, C>,
    b: Matrix<T, R, C>,
) -> f64 {
    let difference = (a - b).cast::<f64>();
    difference.ddot(difference).sqrt()
}

#[wp::kernel]
fn residuals<T: Float, const R: usize, const C: usize>(
    x: &Array<Matrix<T, R, C>>,
    y: &mut Array<[f64; 9]>,
) {
    let (a, one) = (x[tid()], Matrix::<T, C, C>::IDENTITY);
    let (size, square) = (distance(a, Matrix::ZERO).max(1e-300), a.resize::<C, C>());
    let ((u, s, v), (q, r), (values, vectors), (rotation, stretch)) =
        (a.svd(), a.qr(), square.symmetric_eigen(), square.polar());
    let mut is_ordered = s[C - 1] >= T::ZERO && r.diagonal().min_element() >= T::ZERO;
    for k in 1..C {
        is_ordered &= s[k - 1] >= s[k] && values[k - 1] >= values[k] && r[[k, k - 1]] == T::ZERO;
    }
    y[tid()] = [
        distance(u * Matrix::from_diagonal(s) * v.transpose(), a) / size,
        distance(u.transpose() * u, one) + distance(v.transpose() * v, one),
        distance(q * r, a) / size,
        distance(q.transpose() * q, one),
        distance(
            vectors * Matrix::from_diagonal(values) * vectors.transpose(),
            square.symmetric_part(),
        ) / size,
        distance(vectors.transpose() * vectors, one),
        distance(rotation * stretch, square) / size,
        distance(rotation.transpose() * rotation, one)
            + (rotation.determinant().to_f64() - 1.0).abs(),
        if is_ordered { 0.0 } else { 1.0 },
    ];
}

fn check_residuals<T: Float, const R: usize, const C: usize>() {
    let numbers = random(R * C * 60, 5);
    let case = |(k, x): (usize, &[f64])| {
        Matrix::<f64, R, C>::from_fn(|r, c| match k % 10 {
            0 => 0.0,
            1 => f64::from(r == c),
            2 => x[r] * x[c + 1],
            3 => f64::from((r + 1) % R == c) * x[0],
            4 => f64::from(r == c) + 1e-7 * x[r * C + c],
            5 => 1e25 * x[r * C + c],
            6 => 1e-25 * x[r * C + c],
            7 => x[r * C + c] * 0.01_f64.powi(c as i32),
            _ => x[r * C + c],
        })
    };
    let cases: Vec<_> = numbers.chunks(R * C).enumerate().map(|it| case(it).cast::<T>()).collect();
    let mut y = zeros(cases.len());
    launch(cases.len(), residuals(&array(&cases), &mut y)).unwrap();
    for (case, residuals) in cases.iter().zip(y.to_vec().unwrap()) {
        assert!(
            residuals.iter().all(|&error| error < 64.0 * T::EPSILON.to_f64()),
            "{residuals:?} for {case:?}"
        );
    }
}

#[test]
fn the_factors_are_what_they_claim_for_awkward_matrices() {
    check_residuals::<f32, 2, 2>();
    check_residuals::<f32, 3, 3>();
    check_residuals::<f64, 3, 2>();
    check_residuals::<f64, 5, 5>();
}

#[test]
fn factors_have_gradients_where_values_differ() {
    // Squares take away the signs, which are arbitrary.
    has_right_gradient!(points(), |x: [f64; 6]| {
        let ((u, s, v), (q, r)) = (matrix::<3, 2, 6>(x).svd(), matrix::<3, 2, 6>(x).qr());
        weigh(u.mul_entries(u)) + weigh(v.mul_entries(v)) + s.x * s.y.sin() + weigh(q) + weigh(r)
    });
    has_right_gradient!(points(), |x: [f64; 9]| {
        let (values, vectors) = matrix::<3, 3, 9>(x).symmetric_eigen();
        weigh(vectors.mul_entries(vectors)) + values.x * values.y - values.z
    });
}

/// Matrices at which singular values or eigenvalues repeat or nearly do, and some others.
fn repeated() -> Vec<[f64; 9]> {
    let turn = Mat33d::from_quat(Quatd::from_scaled_axis(Vec3d::new(0.3, -0.5, 0.8)));
    let stretches = [
        [1.0; 3],
        [2.0, 2.0, 0.5],
        [2.0, 0.5, 0.5],
        [1.0, 1.0 + 1e-9, 1.0 + 1e-5],
        [3.0, 2.0, 1.0],
    ];
    let diagonals = stretches.map(|it| Mat33d::from_diagonal(it.into()));
    let all = diagonals.iter().flat_map(|&d| [d, turn * d, turn * d * turn.transpose()]);
    all.map(|m| std::array::from_fn(|k| m[[k / 3, k % 3]])).collect()
}

#[test]
fn smooth_functions_of_the_spectrum_have_gradients_where_values_repeat() {
    has_right_gradient!(repeated(), |x: [f64; 9]| {
        let (rotation, stretch) = matrix::<3, 3, 9>(x).polar();
        weigh(rotation) + 2.0 * weigh(stretch)
    });
    has_right_gradient!(repeated(), |x: [f64; 9]| {
        let a = matrix::<3, 3, 9>(x);
        a.svd().1.map(|s| s.ln().powi(2) + s).element_sum()
            + a.symmetric_eigen().0.exp().element_sum()
    });
    has_right_gradient!(repeated(), |x: [f64; 9]| {
        let (a, rate) = (matrix::<3, 3, 9>(x), x[0] * 0.3);
        weigh(a.map_singular_values(|s| (s * rate).exp()))
            + weigh(a.map_eigenvalues(|value| (value + rate).sin()))
    });
    has_right_gradient!(repeated(), |x: [f64; 9]| weigh(
        matrix::<3, 3, 9>(x).resize::<3, 2>().map_singular_values(|s| s.ln())
    ));
}

#[test]
fn maps_of_the_spectrum_match_closed_forms_and_factors_stay_finite() {
    #[wp::kernel]
    fn compare(x: &Array<[f64; 9]>, y: &mut Array<f64>) {
        let a = matrix::<3, 3, 9>(x[tid()]);
        let (symmetric, (u, _, v)) = (a.symmetric_part(), a.svd());
        y[3 * tid()] = weigh(a.map_singular_values(|s| s * s * s) - a * a.transpose() * a);
        y[3 * tid() + 1] = weigh(a.map_eigenvalues(|value| value * value) - symmetric * symmetric);
        y[3 * tid() + 2] = weigh(u) + weigh(v) + weigh(a.symmetric_eigen().1);
    }
    let x = array(&[repeated(), points(), vec![[0.0; 9]]].concat()).requires_grad();
    let (mut y, mut tape) = (zeros(3 * x.len()), Tape::new());
    tape.record(|| launch(x.len(), compare(&x, &mut y))).unwrap();
    let gradient = |seed: [f64; 3]| {
        tape.backward_with(&y, &array(&seed.repeat(x.len())))
            .unwrap()
            .wrt(&x)
            .unwrap()
            .to_vec()
            .unwrap()
            .concat()
    };
    assert!(y.to_vec().unwrap().chunks(3).all(|errors| errors[0].abs() + errors[1].abs() < 1e-12));
    assert_close(&gradient([1.0, 1.0, 0.0]), &vec![0.0; 9 * x.len()], 1e-8);
    assert!(gradient([0.0, 0.0, 1.0]).iter().all(|slope| slope.is_finite()));
}

#[test]
fn solves_invert_products() {
    let numbers = random(42, 8);
    let (mut a, x) = (
        Matrix::<f64, 6, 6>::from_fn(|r, c| numbers[6 * r + c]),
        Vector::from_fn(|k| numbers[36 + k]),
    );
    a[[0, 0]] = 0.0;
    let positive = a * a.transpose() + Matrix::IDENTITY;
    assert_close(a.solve(a * x).as_ref(), x.as_ref(), 1e-11);
    assert_close(positive.cholesky_solve(positive * x).as_ref(), x.as_ref(), 1e-11);
    assert!(
        distance(a.inverse() * a, Matrix::IDENTITY)
            + distance(positive.cholesky() * positive.cholesky().transpose(), positive)
            < 1e-11
    );
    // Vandermonde's determinant is the product of the differences.
    assert_eq!(
        Matrix::<i64, 5, 5>::from_fn(|r, c| (r as i64 + 1).pow(c as u32)).determinant(),
        288
    );
}

#[test]
fn solves_and_determinants_have_gradients() {
    has_right_gradient!(points(), |x: [f64; 9]| {
        let (a, b) = (matrix::<3, 3, 9>(x), Vec3d::new(x[0], 1.0, x[4]));
        (a + Matrix::skew(Vec3d::splat(2.0)) + Mat33d::IDENTITY * 3.0).solve(b).y
            + (a * a.transpose() + Mat33d::IDENTITY).cholesky_solve(b).z
    });
    let singular = std::array::from_fn(|k| f64::from(k % 6 == 0 && k > 0));
    has_right_gradient!([points(), vec![singular]].concat(), |x: [f64; 25]| matrix::<5, 5, 25>(x)
        .determinant());
}
