//! Values between the nodes of a grid.

use crate::{Array, Float, Scalar, Value, Vector, func, ops};

/// The nodes on either side of `x`, and how far it is from the first.
#[func]
fn between<T: Float>(x: T, extent: usize) -> (usize, usize, T) {
    let last = extent as i32 - 1;
    let inside = if x < T::ZERO {
        T::ZERO
    } else if x > last.cast_to::<T>() {
        last.cast_to::<T>()
    } else {
        x
    };
    let low = inside.cast_to::<i32>().min(last - 1).max(0);
    (low as usize, (low + 1).min(last) as usize, inside - low.cast_to::<T>())
}

#[func]
fn mix<T: Float, V: Value + ops::Add<Output = V> + ops::Mul<T, Output = V>>(a: V, b: V, t: T) -> V {
    a * (T::ONE - t) + b * t
}

/// The value at `p` of an array of rank 2, whose element `[i, j]` lies at `(i, j)`. Outside, it is
/// the value at the nearest point inside. It is differentiable in `p` and in the array.
#[func]
pub fn bilinear<T: Float, V: Value + ops::Add<Output = V> + ops::Mul<T, Output = V>>(
    grid: &Array<V>,
    p: Vector<T, 2>,
) -> V {
    let ((i0, i1, s), (j0, j1, t)) = (between(p[0], grid.dim(0)), between(p[1], grid.dim(1)));
    let row = |i: usize| mix(grid[[i, j0]], grid[[i, j1]], t);
    mix(row(i0), row(i1), s)
}

/// The same as [`bilinear`], for an array of rank 3.
#[func]
pub fn trilinear<T: Float, V: Value + ops::Add<Output = V> + ops::Mul<T, Output = V>>(
    grid: &Array<V>,
    p: Vector<T, 3>,
) -> V {
    let ((i0, i1, r), (j0, j1, s), (k0, k1, t)) =
        (between(p[0], grid.dim(0)), between(p[1], grid.dim(1)), between(p[2], grid.dim(2)));
    let row = |i: usize, j: usize| mix(grid[[i, j, k0]], grid[[i, j, k1]], t);
    mix(mix(row(i0, j0), row(i0, j1), s), mix(row(i1, j0), row(i1, j1), s), r)
}
