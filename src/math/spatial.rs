//! Spatial algebra. A vector of six is a *twist* (angular, then linear velocity) or a *wrench*
//! (torque, then force).

use super::{Matrix, Transform, Vector};
use crate::{Float, Scalar, func};

#[func]
impl<T: Scalar> Vector<T, 6> {
    /// The spatial vector with these halves.
    pub fn from_parts(angular: Vector<T, 3>, linear: Vector<T, 3>) -> Self {
        Self([angular.x, angular.y, angular.z, linear.x, linear.y, linear.z])
    }

    /// The first half.
    pub fn angular(self) -> Vector<T, 3> {
        Vector([self[0], self[1], self[2]])
    }

    /// The second half.
    pub fn linear(self) -> Vector<T, 3> {
        Vector([self[3], self[4], self[5]])
    }

    /// The rate at which `twist` changes as this twist carries it.
    pub fn cross_twist(self, twist: Self) -> Self {
        let linear = self.angular().cross(twist.linear()) + self.linear().cross(twist.angular());
        Self::from_parts(self.angular().cross(twist.angular()), linear)
    }

    /// The same for a wrench.
    pub fn cross_wrench(self, wrench: Self) -> Self {
        let angular = self.angular().cross(wrench.angular()) + self.linear().cross(wrench.linear());
        Self::from_parts(angular, self.angular().cross(wrench.linear()))
    }

    /// The velocity that this twist gives a point.
    pub fn velocity_at(self, point: Vector<T, 3>) -> Vector<T, 3> {
        self.linear() + self.angular().cross(point)
    }
}

#[func]
impl<T: Scalar> Matrix<T, 6, 6> {
    /// The blocks `[[rotation, 0], [coupling, rotation]]`.
    pub fn spatial_adjoint(rotation: Matrix<T, 3, 3>, coupling: Matrix<T, 3, 3>) -> Self {
        Self(std::array::from_fn(|r| match r {
            0..3 => Vector::from_parts(rotation[r], Vector::ZERO),
            _ => Vector::from_parts(coupling[r - 3], rotation[r - 3]),
        }))
    }
}

#[func]
impl<T: Float> Transform<T> {
    /// `twist`, in the frame that this transform leads to.
    pub fn transform_twist(self, twist: Vector<T, 6>) -> Vector<T, 6> {
        let angular = self.rotation * twist.angular();
        Vector::from_parts(
            angular,
            self.rotation * twist.linear() + self.translation.cross(angular),
        )
    }

    /// The same for a wrench.
    pub fn transform_wrench(self, wrench: Vector<T, 6>) -> Vector<T, 6> {
        let force = self.rotation * wrench.linear();
        Vector::from_parts(self.rotation * wrench.angular() + self.translation.cross(force), force)
    }
}
