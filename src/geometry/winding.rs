//! Which points a mesh encloses, by the fast winding numbers of Barill and others (2018).
//!
//! The winding number is the solid angle of the whole surface, over that of a sphere. Seen from
//! afar, the triangles under a node of the hierarchy count as one flat *patch*.

use wp_runtime::Result;

use super::tree::{Pairs, Walk, merge_upwards};
use super::{Bvh, Point, Triangle};
use crate::{Array, Float, Value, func, kernel, launch, tid};

/// A patch serves from this many times its radius away.
const FAR: f64 = 2.0;

#[derive(Clone, Copy, Value)]
#[repr(C)]
pub(super) struct Patch<T: Float> {
    centre: Point<T>,
    /// The sum of the triangles' normals, each as long as its area.
    normal: Point<T>,
    area: T,
    radius: T,
}

#[func]
impl<T: Float> Patch<T> {
    pub fn of(it: Triangle<T>) -> Self {
        let (centre, normal) =
            ((it.a + it.b + it.c) / T::from_f64(3.0), it.scaled_normal() * T::from_f64(0.5));
        let radius = centre
            .distance_squared(it.a)
            .max(centre.distance_squared(it.b))
            .max(centre.distance_squared(it.c))
            .sqrt();
        let area = normal.dot(it.normal());
        if area > T::ZERO { Self { centre, normal, area, radius } } else { Self::none() }
    }

    pub fn mean_normal(self) -> Point<T> {
        self.normal / self.area.max(T::MIN_POSITIVE)
    }

    pub fn none() -> Self {
        Self { centre: Point::<T>::ZERO, normal: Point::<T>::ZERO, area: T::ZERO, radius: T::ZERO }
    }

    fn merged(self, other: Self) -> Self {
        let area = self.area + other.area;
        let centre = self.centre.lerp(other.centre, other.area / area);
        let radius = (self.radius + centre.distance(self.centre))
            .max(other.radius + centre.distance(other.centre));
        let both = Self { centre, normal: self.normal + other.normal, area, radius };
        if other.area == T::ZERO {
            self
        } else if self.area == T::ZERO {
            other
        } else {
            both
        }
    }
}

/// Merging spheres overstates them, level upon level, so the node's box limits each.
#[kernel]
fn tighten<T: Float>(bvh: &Bvh<T>, patches: &mut Pairs<Patch<T>>) {
    for side in 0..2 {
        let (bounds, patch) = (bvh.boxes[tid()][side], patches[tid()][side]);
        patches[tid()][side].radius =
            patch.radius.min((patch.centre - bounds.min).max(bounds.max - patch.centre).length());
    }
}

/// Computes the other patches from those of the leaves.
pub(super) fn merge_patches<T: Float>(bvh: &Bvh<T>, patches: &mut Pairs<Patch<T>>) -> Result<()> {
    merge_upwards(patches, bvh.len, crate::function!(|a: Patch<T>, b: Patch<T>| a.merged(b)))?;
    // Low nodes have had few merges.
    launch(patches.len() / 8, tighten(bvh, patches))
}

/// About one inside a closed surface, and zero outside.
#[func]
pub(super) fn winding_number<T: Float>(
    patches: &Pairs<Patch<T>>,
    triangles: &Array<Triangle<T>>,
    p: Point<T>,
) -> T {
    let (leaves, mut walk, mut angle) = (patches.len() as u32, Walk::new(true), T::ZERO);
    while walk.goes_on() {
        if walk.node >= leaves {
            angle += triangles[(walk.node - leaves) as usize].solid_angle(p);
            walk.go_back();
            continue;
        }
        let mut are_near = [false; 2];
        for (side, patch) in patches[walk.node as usize].into_iter().enumerate() {
            let offset = patch.centre - p;
            let (squared, reach) = (offset.length_squared(), patch.radius * T::from_f64(FAR));
            are_near[side] = (squared <= reach * reach) & (patch.area > T::ZERO);
            if !are_near[side] & (patch.area > T::ZERO) {
                angle += (patch.normal * squared.recip()).dot(offset) / squared.sqrt();
            }
        }
        walk.descend(are_near, false);
    }
    angle / T::from_f64(4.0 * std::f64::consts::PI)
}
