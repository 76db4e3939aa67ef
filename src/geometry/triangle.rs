//! What is asked of one triangle.

use super::{Aabb, Point};
use crate::{Float, Value, detach, func};

/// Three corners, anticlockwise as seen from outside. They may lie on a line, or coincide.
#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
pub struct Triangle<T: Float = f32> {
    /// The first corner.
    pub a: Point<T>,
    /// The second.
    pub b: Point<T>,
    /// The third.
    pub c: Point<T>,
}

/// How far along `edge` the point nearest to `offset` is, from 0 to 1, and its squared distance.
#[func]
fn nearest_on_edge<T: Float>(edge: Point<T>, offset: Point<T>) -> (T, T) {
    let (along, length) = (edge.dot(offset), edge.length_squared());
    let t = if along <= T::ZERO {
        T::ZERO
    } else if along >= length {
        T::ONE
    } else {
        along / length
    };
    (t, (offset - edge * t).length_squared())
}

#[func]
impl<T: Float> Triangle<T> {
    /// The least box around it.
    pub fn bounds(self) -> Aabb<T> {
        Aabb { min: self.a.min(self.b).min(self.c), max: self.a.max(self.b).max(self.c) }
    }

    /// Its normal, with the length of twice its area.
    pub fn scaled_normal(self) -> Point<T> {
        (self.b - self.a).cross(self.c - self.a)
    }

    /// Its unit normal, or zero if it has no area.
    pub fn normal(self) -> Point<T> {
        (self.scaled_normal() * self.shrink()).normalize()
    }

    /// One over its squared size. Ratios of areas do not depend on it, and it keeps them from
    /// fourth powers of a length, which leave the range of `f32` past a billion or a billionth.
    fn shrink(self) -> T {
        let size = self.a.distance_squared(self.b) + self.a.distance_squared(self.c);
        detach(size.max(T::MIN_POSITIVE).recip())
    }

    /// The point with these weights of the corners.
    pub fn at(self, weights: Point<T>) -> Point<T> {
        self.a + (self.b - self.a) * weights[1] + (self.c - self.a) * weights[2]
    }

    /// The weights of its point that is nearest to `p`.
    pub fn closest(self, p: Point<T>) -> Point<T> {
        let (ab, ac, ap) = (self.b - self.a, self.c - self.a, p - self.a);
        let ((s, to_ab), (t, to_ac)) = (nearest_on_edge(ab, ap), nearest_on_edge(ac, ap));
        let (r, to_bc) = nearest_on_edge(self.c - self.b, p - self.b);
        let (mut u, mut v) = if to_ab <= to_ac.min(to_bc) {
            (s, T::ZERO)
        } else if to_ac <= to_bc {
            (T::ZERO, t)
        } else {
            (T::ONE - r, r)
        };
        let shrink = self.shrink();
        let normal = ab.cross(ac) * shrink;
        let area = normal.length_squared();
        // The normal of a sliver is rounding, and its edges are as near as its face.
        let sides = (ab.length_squared() * shrink) * (ac.length_squared() * shrink);
        let is_flat = area > T::EPSILON * T::EPSILON * T::from_f64(1e4) * sides;
        let dual = normal * (shrink / if is_flat { area } else { T::ONE });
        let (face_u, face_v) = (ap.cross(ac).dot(dual), ab.cross(ap).dot(dual));
        if is_flat & (face_u >= T::ZERO) & (face_v >= T::ZERO) & (face_u + face_v <= T::ONE) {
            (u, v) = (face_u, face_v);
        }
        Point::<T>::new(T::ONE - u - v, u, v)
    }

    /// Where the line `origin + t * direction` meets its plane: `t`, and the weights there.
    pub fn crossing(self, origin: Point<T>, direction: Point<T>) -> (T, Point<T>) {
        let (ab, ac, offset) = (self.b - self.a, self.c - self.a, origin - self.a);
        let (normal, turn) =
            (ab.cross(ac) * self.shrink(), offset.cross(direction) * self.shrink());
        let scale = normal.dot(direction).recip();
        let (u, v) = (-turn.dot(ac) * scale, turn.dot(ab) * scale);
        (-normal.dot(offset) * scale, Point::<T>::new(T::ONE - u - v, u, v))
    }

    /// The solid angle that it fills as seen from `p`, which is positive from behind.
    pub fn solid_angle(self, p: Point<T>) -> T {
        let unit = detach(self.shrink().min(self.a.distance_squared(p).recip()).sqrt());
        let (a, b, c) = ((self.a - p) * unit, (self.b - p) * unit, (self.c - p) * unit);
        let (la, lb, lc) = (a.length(), b.length(), c.length());
        a.dot(self.scaled_normal() * (unit * unit))
            .atan2(la * lb * lc + a.dot(b) * lc + b.dot(c) * la + c.dot(a) * lb)
            * T::from_f64(2.0)
    }
}
