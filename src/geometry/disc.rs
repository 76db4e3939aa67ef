//! Flat cylinders around the triangles under each node, for finding the nearest point.
//!
//! A box around a slanted piece of surface is as thick as it is wide, so from afar hundreds of boxes
//! seem as near as the nearest point. A *disc* lies along the surface, and a third as many do.

use wp_runtime::Result;

use super::tree::{Pairs, levels};
use super::winding::Patch;
use super::{Aabb, Bvh, Point, Triangle};
use crate::{Array, Float, Value, func, kernel, launch, tid};

/// A disc is fitted to the nodes this many levels down. One fitted to its children would be loose.
const REACH: u32 = 3;

#[derive(Clone, Copy, Value)]
#[repr(C)]
pub(super) struct Disc<T: Float> {
    pub centre: Point<T>,
    axis: Point<T>,
    /// It is minus infinity if the disc is empty.
    radius: T,
    half_height: T,
}

#[func]
impl<T: Float> Disc<T> {
    pub fn empty() -> Self {
        Self {
            centre: Point::<T>::ZERO,
            axis: Point::<T>::X,
            radius: -T::INFINITY,
            half_height: T::ZERO,
        }
    }

    /// How far `p` is along the axis from the centre, and how far from the axis.
    fn coordinates(self, p: Point<T>) -> (T, T) {
        let height = (p - self.centre).dot(self.axis);
        (height, (p - self.centre - self.axis * height).length_squared().sqrt())
    }

    /// The squared distance from `p` to its nearest point.
    pub fn distance_squared(self, p: Point<T>) -> T {
        let (height, distance) = self.coordinates(p);
        let (above, beside) =
            ((height.abs() - self.half_height).max(T::ZERO), (distance - self.radius).max(T::ZERO));
        above * above + beside * beside
    }
}

/// A disc that grows, from `low` to `high` along its axis.
#[derive(Clone, Copy, Value)]
struct Growing<T: Float> {
    disc: Disc<T>,
    low: T,
    high: T,
}

#[func]
impl<T: Float> Growing<T> {
    fn new(bounds: Aabb<T>, normal: Point<T>) -> Self {
        let (axis, centre) = (normal.normalize(), (bounds.min + bounds.max) * T::from_f64(0.5));
        let is_unit = (axis.length_squared() - T::ONE).abs() <= T::EPSILON * T::from_f64(8.0);
        let axis = if is_unit { axis } else { Point::<T>::X };
        Self {
            disc: Disc { centre, axis, radius: -T::INFINITY, half_height: T::ZERO },
            low: T::INFINITY,
            high: -T::INFINITY,
        }
    }

    /// Takes in all that is within `reach` of `p`, along the axis and across it.
    fn take(&mut self, p: Point<T>, reach: [T; 2]) {
        let (height, distance) = self.disc.coordinates(p);
        (self.low, self.high) = (self.low.min(height - reach[0]), self.high.max(height + reach[0]));
        self.disc.radius = self.disc.radius.max(distance + reach[1]);
    }

    fn take_disc(&mut self, Disc { centre, axis, radius, half_height }: Disc<T>) {
        let (cos, sin) = (axis.dot(self.disc.axis).abs(), axis.cross(self.disc.axis).length());
        self.take(centre, [half_height * cos + radius * sin, half_height * sin + radius]);
    }

    /// The disc, with room for rounding, and no wider than `bounds`.
    fn finished(self, bounds: Aabb<T>) -> Disc<T> {
        let (Disc { centre, axis, radius, .. }, half) = (self.disc, T::from_f64(0.5));
        let widest = (bounds.max - bounds.min).length() * half;
        let slack = (widest * T::from_f64(16.0) + centre.length() * T::from_f64(2.0)) * T::EPSILON;
        if bounds.is_empty() {
            return Disc::<T>::empty();
        }
        Disc {
            centre: centre + axis * ((self.low + self.high) * half),
            axis,
            radius: radius.min(widest) + slack,
            half_height: (self.high - self.low) * half + slack,
        }
    }
}

/// Fits the pairs from `first` on to the nodes that are `depth` levels down, which may be `LEAVES`.
#[kernel]
fn fit_level<const LEAVES: bool, T: Float>(
    bvh: &Bvh<T>,
    patches: &Pairs<Patch<T>>,
    triangles: &Array<Triangle<T>>,
    (first, depth): (usize, u32),
    discs: &mut Pairs<Disc<T>>,
) {
    let pair = first + tid();
    discs[pair] = std::array::from_fn(|side: usize| {
        let (bounds, start) = (bvh.boxes[pair][side], (2 * pair + side) << depth);
        let mut growing = Growing::new(bounds, patches[pair][side].mean_normal());
        if LEAVES {
            for k in 0..1_usize << depth {
                let Triangle { a, b, c } = triangles[(start + k - discs.len()).min(bvh.len - 1)];
                for corner in [a, b, c] {
                    growing.take(corner, [T::ZERO; 2]);
                }
            }
        } else {
            for k in 0..1_usize << (REACH - 1) {
                for disc in discs[start / 2 + k] {
                    growing.take_disc(disc);
                }
            }
        }
        growing.finished(bounds)
    });
}

/// Fits a disc to each node of `bvh`.
pub(super) fn fit_discs<T: Float>(
    bvh: &Bvh<T>,
    patches: &Pairs<Patch<T>>,
    triangles: &Array<Triangle<T>>,
    discs: &mut Pairs<Disc<T>>,
) -> Result<()> {
    levels(patches, bvh.len).zip(0..).try_for_each(|(level, height)| match height {
        ..=REACH => launch(
            level.len(),
            fit_level::<true, T>(bvh, patches, triangles, (level.start, height), discs),
        ),
        _ => launch(
            level.len(),
            fit_level::<false, T>(bvh, patches, triangles, (level.start, REACH), discs),
        ),
    })
}
