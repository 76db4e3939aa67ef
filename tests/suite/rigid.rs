//! Rotations, transforms and spatial algebra, against matrices and finite differences.

use std::f64::consts::{FRAC_PI_2, PI};

use wp::prelude::*;

use crate::support::{assert_close, has_right_gradient, points};

fn rotations() -> Vec<Quatd> {
    let axes = [Vec3d::X, Vec3d::Y, Vec3d::Z];
    let special = axes.into_iter().flat_map(|axis| {
        [0.0, 1e-9, 0.05, FRAC_PI_2, PI].map(|angle| Quatd::from_axis_angle(axis, angle))
    });
    special
        .chain(points::<4>().into_iter().map(|it| Quatd::from_vec4(it.into()).normalize()))
        .collect()
}

#[track_caller]
fn assert_same_rotation(a: Quatd, b: Quatd) {
    assert!(a.angle_between(b) < 1e-12 && (a.length() - 1.0).abs() < 1e-12, "{a:?} is not {b:?}");
}

#[test]
fn every_form_of_a_rotation_converts_back() {
    for q in rotations() {
        let (axis, angle) = q.to_axis_angle();
        assert!(angle <= PI + 1e-15);
        assert_same_rotation(Quatd::from_axis_angle(axis, angle), q);
        assert_same_rotation(Quatd::from_scaled_axis(q.to_scaled_axis()), q);
        assert_same_rotation(Quatd::from_mat3(Matrix::from_quat(q)), q);
        assert_same_rotation(
            Quatd::IDENTITY.slerp(q, 0.25),
            Quatd::from_axis_angle(axis, 0.25 * angle),
        );
        for axes in (0..27).map(|k| [k / 9, k / 3 % 3, k % 3]).filter(|[i, j, k]| i != j && j != k)
        {
            assert_same_rotation(Quatd::from_euler(axes, q.to_euler(axes)), q);
        }
    }
    let turned = Quatd::from_euler([0, 1, 2], Vec3d::new(FRAC_PI_2, 0.0, FRAC_PI_2)) * Vec3d::Z;
    assert_close(turned.as_ref(), &[1.0, 0.0, 0.0], 1e-15);
    let swung = Quatd::from_axis_angle(Vec3d::X, 0.4) * Quatd::from_axis_angle(Vec3d::Z, -0.7);
    assert_same_rotation(swung.twist(Vec3d::Z), Quatd::from_axis_angle(Vec3d::Z, -0.7));
    assert_close(&[swung.twist_angle(Vec3d::Z)], &[-0.7], 1e-15);
}

#[test]
fn the_exponential_map_has_gradients_at_zero_rotation() {
    let near_zero =
        [[0.0; 4], [1e-9, 0.0, 0.0, 0.3], [0.03, 0.04, -0.02, 0.5], [0.06, 0.06, 0.06, 0.5]];
    has_right_gradient!([points(), near_zero.to_vec()].concat(), |[x, y, z, t]: [f64; 4]| {
        let (q, weights) =
            (Quatd::from_scaled_axis(Vec3d::new(x, y, z)), Vec3d::new(1.0, -2.0, 3.0));
        let between = Quatd::IDENTITY.slerp(q * q, t);
        (q * weights).x
            + (q * q).to_scaled_axis().dot(weights)
            + (between * weights).y
            + Quatd::from_mat3(Matrix::from_quat(q)).to_euler([0, 1, 2]).dot(weights)
    });
}

#[test]
fn transforms_act_as_their_matrices() {
    let rotations = rotations();
    let [a, b] = [16, 17].map(|k| Transform::new(rotations[k + 2].xyz(), rotations[k]));
    let (point, scale) = (Vec3d::new(1.0, -2.0, 0.5), Vec3d::new(-2.0, 3.0, 0.5));
    assert_close(
        (a * b).transform_point(point).as_ref(),
        (a.to_mat4() * b.to_mat4()).transform_point3(point).as_ref(),
        1e-14,
    );
    assert_close(
        a.inverse()
            .transform_point(Transform::from_mat4(a.to_mat4()).transform_point(point))
            .as_ref(),
        point.as_ref(),
        1e-14,
    );
    let (found, rotation, translation) =
        Mat44d::from_scale_rotation_translation(scale, a.rotation, point)
            .to_scale_rotation_translation();
    assert_close(
        &[found.to_array(), translation.to_array()].concat(),
        &[scale.to_array(), point.to_array()].concat(),
        1e-14,
    );
    assert_same_rotation(rotation, a.rotation);
    assert_eq!(size_of::<Transform<f32>>(), 28);

    let [twist, other, wrench] = [0, 1, 2].map(|k| Vector::from_array(points::<6>()[k]));
    let turn = Matrix::from_quat(a.rotation);
    let adjoint = Matrix::spatial_adjoint(turn, Matrix::skew(a.translation) * turn);
    assert_close(a.transform_twist(twist).as_ref(), (adjoint * twist).as_ref(), 1e-14);
    let as_matrix =
        Matrix::spatial_adjoint(Matrix::skew(twist.angular()), Matrix::skew(twist.linear()));
    assert_close(twist.cross_twist(other).as_ref(), (as_matrix * other).as_ref(), 1e-14);
    assert_close(twist.cross_wrench(wrench).as_ref(), (-wrench * as_matrix).as_ref(), 1e-14);
    // Power and velocity do not depend on the frame.
    assert_close(
        &[a.transform_twist(twist).dot(a.transform_wrench(wrench))],
        &[twist.dot(wrench)],
        1e-14,
    );
    let velocity = a.transform_twist(twist).velocity_at(a.transform_point(point));
    assert_close(velocity.as_ref(), a.transform_vector(twist.velocity_at(point)).as_ref(), 1e-14);
}
