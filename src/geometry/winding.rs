//! Which points a mesh encloses, by the fast winding numbers of Barill and others (2018).
//!
//! The winding number is the solid angle of the whole surface, over that of a sphere. Seen from
//! afar, the triangles under a node of the hierarchy count as one flat *patch*.

use wp_runtime::Result;

use super::bvh::{NO_ITEM, merge_upwards};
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

#[kernel]
fn patch_leaves<T: Float>(
    triangles: &Array<Triangle<T>>,
    items: &Array<u32>,
    patches: &mut Array<Patch<T>>,
) {
    let mut patch = Patch {
        centre: Point::<T>::ZERO,
        normal: Point::<T>::ZERO,
        area: T::ZERO,
        radius: T::ZERO,
    };
    if items[tid()] != NO_ITEM {
        let it = triangles[items[tid()] as usize];
        let (centre, normal) =
            ((it.a + it.b + it.c) / T::from_f64(3.0), it.scaled_normal() * T::from_f64(0.5));
        let radius = centre
            .distance_squared(it.a)
            .max(centre.distance_squared(it.b))
            .max(centre.distance_squared(it.c))
            .sqrt();
        if normal.length() > T::ZERO {
            patch = Patch { centre, normal, area: normal.length(), radius };
        }
    }
    patches[items.len() + tid()] = patch;
}

/// Merging spheres overstates them, level upon level, so the node's box limits each.
#[kernel]
fn tighten<T: Float>(bvh: &Bvh<T>, patches: &mut Array<Patch<T>>) {
    let (bounds, patch) = (bvh.nodes[tid()], patches[tid()]);
    patches[tid()].radius =
        patch.radius.min((patch.centre - bounds.min).max(bounds.max - patch.centre).length());
}

/// A patch for each node of `bvh`.
pub(super) fn patches<T: Float>(
    bvh: &Bvh<T>,
    triangles: &Array<Triangle<T>>,
) -> Result<Array<Patch<T>>> {
    let mut patches = crate::with_device(triangles.device(), || Array::zeros(bvh.nodes.len()))?;
    launch(bvh.items.len(), patch_leaves(triangles, &bvh.items, &mut patches))?;
    merge_upwards(&mut patches, crate::function!(|a: Patch<T>, b: Patch<T>| a.merged(b)))?;
    launch(bvh.items.len(), tighten(bvh, &mut patches)).map(|()| patches)
}

/// About one inside a closed surface, and zero outside.
#[func]
pub(super) fn winding_number<T: Float>(
    bvh: &Bvh<T>,
    patches: &Array<Patch<T>>,
    triangles: &Array<Triangle<T>>,
    p: Point<T>,
) -> T {
    let (leaves, mut node, mut angle) = (bvh.items.len() as u32, 1_u32, T::ZERO);
    loop {
        let patch = patches[node as usize];
        let offset = patch.centre - p;
        let (squared, reach) = (offset.length_squared(), patch.radius * T::from_f64(FAR));
        let is_near = (squared <= reach * reach) & (patch.area > T::ZERO);
        if is_near & (node < leaves) {
            node *= 2;
            continue;
        }
        if is_near {
            angle += triangles[bvh.items[(node - leaves) as usize] as usize].solid_angle(p);
        } else if patch.area > T::ZERO {
            angle += patch.normal.dot(offset) / (squared * squared.sqrt());
        }
        // On to the sibling of the lowest ancestor that is a left child.
        node = (node + 1) >> (node + 1).trailing_zeros();
        if node == 1 {
            return angle / T::from_f64(4.0 * std::f64::consts::PI);
        }
    }
}
