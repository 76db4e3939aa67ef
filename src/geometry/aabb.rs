//! Boxes along the axes.

use super::Point;
use crate::{Float, Value, func};

/// The points from `min` to `max`, both included. It is empty if `min` is past `max` on any axis.
#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
pub struct Aabb<T: Float = f32> {
    /// The least corner.
    pub min: Point<T>,
    /// The greatest corner.
    pub max: Point<T>,
}

#[func]
impl<T: Float> Aabb<T> {
    /// The box with no points, whose union with any other is that other.
    pub fn empty() -> Self {
        Self { min: Point::<T>::splat(T::INFINITY), max: Point::<T>::splat(-T::INFINITY) }
    }

    /// The cube that reaches `radius` from `centre`.
    pub fn around(centre: Point<T>, radius: T) -> Self {
        Self { min: centre - Point::<T>::splat(radius), max: centre + Point::<T>::splat(radius) }
    }

    /// Whether it has no points.
    pub fn is_empty(self) -> bool {
        !is_ordered(self.min, self.max)
    }

    /// Itself, unless it is empty in a way that would spoil a union.
    pub(super) fn or_empty(self) -> Self {
        if self.is_empty() { Self::empty() } else { self }
    }

    /// The least box that holds both.
    pub fn union(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    /// Whether the two share a point.
    pub fn overlaps(self, other: Self) -> bool {
        self.reaches(other) & !self.is_empty() & !other.is_empty()
    }

    /// The same, if neither is empty.
    pub(super) fn reaches(self, other: Self) -> bool {
        is_ordered(self.min, other.max) & is_ordered(other.min, self.max)
    }

    /// The squared distance from `p` to its nearest point.
    pub fn distance_squared(self, p: Point<T>) -> T {
        (self.min - p).max(p - self.max).max(Point::<T>::ZERO).length_squared()
    }

    /// When a ray enters it, or infinity if it never does. `inverse` is one over the direction.
    pub(super) fn entry(self, origin: Point<T>, inverse: Point<T>) -> T {
        let (mut enters, mut leaves) = (T::ZERO, T::INFINITY);
        for k in 0..3 {
            let (near, far) = if inverse[k] < T::ZERO {
                (self.max[k], self.min[k])
            } else {
                (self.min[k], self.max[k])
            };
            // A ray that lies in a side gives NaN there, which `max` and `min` ignore.
            enters = enters.max((near - origin[k]) * inverse[k]);
            leaves = leaves.min((far - origin[k]) * inverse[k]);
        }
        let enters = enters * (T::ONE - T::from_f64(8.0) * T::EPSILON);
        if enters <= leaves { enters } else { T::INFINITY }
    }
}

#[func]
fn is_ordered<T: Float>(a: Point<T>, b: Point<T>) -> bool {
    (a[0] <= b[0]) & (a[1] <= b[1]) & (a[2] <= b[2])
}
