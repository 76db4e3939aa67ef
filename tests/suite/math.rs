//! Vectors, matrices and quaternions, against closed forms and finite differences.

use std::f64::consts::FRAC_PI_2;

use wp::prelude::*;

use crate::support::{agrees_with_rustc, assert_close, has_right_gradient, points, random};

#[test]
fn values_are_packed() {
    assert_eq!([size_of::<Vec3>(), size_of::<Mat33>(), size_of::<Quatd>()], [12, 36, 32]);
}

#[test]
fn vector_operations_have_their_closed_forms() {
    let (a, b) = (Vec3::new(1.0, 2.0, 2.0), Vec3::new(4.0, -1.0, 0.5));
    assert_eq!((a.dot(b), a.length(), a.element_sum(), b.min_element()), (3.0, 3.0, 5.0, -1.0));
    assert_eq!(a.cross(b), Vec3::new(3.0, 7.5, -9.0));
    assert_eq!(2.0 * a - b / 0.5 + a * b, Vec3::new(-2.0, 4.0, 4.0));
    assert_eq!((a * 2.0).normalize(), a / 3.0);
    assert_eq!(Vec3::ZERO.normalize(), Vec3::ZERO);
    assert_eq!(a.lerp(b, 0.5), Vec3::new(2.5, 0.5, 1.25));
    assert_eq!(a.reflect(Vec3::Y), Vec3::new(1.0, -2.0, 2.0));
}

#[test]
fn matrix_operations_have_their_closed_forms() {
    let m = Matrix::from_rows([Vec3i::new(1, 2, 3), Vec3i::new(4, 5, 6)]);
    assert_eq!(
        (m[[1, 0]], m.col(2), m * Vec3i::new(1, 0, -1)),
        (4, Vec2i::new(3, 6), Vec2i::new(-2, -2))
    );
    assert_eq!(m * m.transpose(), Mat22i::from_rows([Vec2i::new(14, 32), Vec2i::new(32, 77)]));
    assert_eq!(((m * m.transpose()).determinant(), m.ddot(m)), (54, 91));
    assert_eq!(Mat33i::skew(m[0]) * m[1], m[0].cross(m[1]));
    let rows = [[2, 0, 1, 3], [1, -1, 4, 0], [0, 5, 2, 1], [3, 1, 0, -2]];
    let m = Mat44i::from_rows(rows.map(Vector::from_array));
    assert_eq!(m.determinant(), 286);
    assert_eq!(m * m.adjugate(), Mat44i::IDENTITY * 286);
}

#[test]
fn a_matrix_times_its_inverse_is_the_identity() {
    macro_rules! check {
        ($($n:literal)*) => {$(
            let rows = std::array::from_fn(|r| Vector::from_array(random($n, r as u64).try_into().unwrap()));
            let m = Matrix::<f64, $n, $n>::from_rows(rows);
            let error = m * m.inverse() - Matrix::IDENTITY;
            assert!(error.ddot(error) < 1e-24, "{error:?}");
        )*};
    }
    check!(2 3 4);
}

#[test]
fn quaternions_rotate_and_compose() {
    let [about_x, about_z] =
        [Vec3d::X, Vec3d::Z].map(|axis| Quatd::from_axis_angle(axis, FRAC_PI_2));
    assert_close(&(about_z * Vec3d::X).to_array(), &[0.0, 1.0, 0.0], 1e-15);
    assert_close(&(about_x * about_z * Vec3d::X).to_array(), &[0.0, 0.0, 1.0], 1e-15);
    assert_close(&(Mat33d::from_quat(about_x) * Vec3d::Y).to_array(), &[0.0, 0.0, 1.0], 1e-15);
    assert_close(&[about_x.angle_between(Quatd::IDENTITY)], &[FRAC_PI_2], 1e-15);
    let q = Quatd::from_xyzw(1.0, 2.0, 3.0, 4.0);
    assert_close(&(q * q.inverse()).to_vec4().to_array(), &[0.0, 0.0, 0.0, 1.0], 1e-15);
}

#[test]
fn integer_kernels_agree_with_the_host() {
    let matrix = |k: i32| {
        Mat33i::from_rows([0, 1, 2].map(|r| Vec3i::new(k * r - 3, k ^ r, 7 - k * k % (r + 2))))
    };
    agrees_with_rustc!((0..13).map(matrix), |m: Mat33i| -> (Mat33i, Vec3i, bool) {
        let mut v = (m * m[1]).abs().min(Vec3i::splat(50)) / 3;
        v[m[[1, 1]] as usize % 3] = m.determinant();
        (m * m.adjugate() - 2 * m.transpose() + v.outer(m.diagonal()), -v, v != m[0])
    });
}

#[test]
fn gradients_match_finite_differences() {
    has_right_gradient!(points(), |[a, b, c, d, e, f]: [f64; 6]| {
        let (u, v) = (Vec3d::new(a, b, c), Vec3d::new(d, e, f));
        u.cross(v).length() + u.normalize().dot(v.exp()) + u.project_onto(v).max_element()
    });
    has_right_gradient!(points(), |x: [f64; 16]| {
        let mut m = Mat44d::IDENTITY * 3.0;
        for (k, &entry) in x.iter().enumerate() {
            m[[k / 4, k % 4]] += entry;
        }
        (m.inverse() * m.transpose()).trace() + m.determinant()
    });
    has_right_gradient!(points(), |[a, b, c, d, e]: [f64; 5]| {
        let q = Quatd::from_xyzw(a, b, c, d).normalize() * Quatd::from_axis_angle(Vec3d::Z, e);
        (q * Vec3d::ONE).element_product()
            + Mat33d::from_quat(q.inverse())[[0, 2]]
            + q.angle_between(Quatd::IDENTITY)
    });
}
