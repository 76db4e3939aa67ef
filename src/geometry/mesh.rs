//! Queries of a surface of triangles.

use wp_runtime::{Error, Result};

use super::bvh::NO_ITEM;
use super::disc::{Disc, fit_discs};
use super::tree::{PATIENCE, Pairs, Walk};
use super::winding::{Patch, merge_patches, winding_number};
use super::{Aabb, Bvh, Overlaps, Point, Triangle};
use crate::{Array, Float, Value, detach, func, kernel, launch, tid, with_device};

/// A surface of triangles. It may be open, and have degenerate triangles.
#[derive(Clone, Value)]
pub struct Mesh<T: Float = f32> {
    vertices: Array<Point<T>>,
    faces: Array<[u32; 3]>,
    /// The corners of the face in each leaf as constants, for searches.
    triangles: Array<Triangle<T>>,
    bvh: Bvh<T>,
    patches: Pairs<Patch<T>>,
    discs: Pairs<Disc<T>>,
}

/// A point of a mesh that a query found.
#[derive(Clone, Copy, Debug, Value)]
pub struct SurfacePoint<T: Float = f32> {
    /// The index of its face.
    pub face: usize,
    /// The weights of that face's corners.
    pub weights: Point<T>,
    /// Where it is.
    pub point: Point<T>,
    /// The unit normal of the face, or zero if it has no area.
    pub normal: Point<T>,
    /// How far it is from the query. For a ray, that is in lengths of the direction.
    pub distance: T,
}

#[func]
fn corners<T: Float>(vertices: &Array<Point<T>>, [a, b, c]: [u32; 3]) -> Triangle<T> {
    Triangle { a: vertices[a as usize], b: vertices[b as usize], c: vertices[c as usize] }
}

#[kernel]
fn bound_faces<T: Float>(
    vertices: &Array<Point<T>>,
    faces: &Array<[u32; 3]>,
    boxes: &mut Array<Aabb<T>>,
) {
    boxes[tid()] = corners(vertices, faces[tid()]).bounds();
}

#[kernel]
fn list_triangles<T: Float>(
    vertices: &Array<Point<T>>,
    faces: &Array<[u32; 3]>,
    items: &Array<u32>,
    triangles: &mut Array<Triangle<T>>,
) {
    triangles[tid()] = corners(vertices, faces[items[tid()] as usize]);
}

#[kernel]
fn fit_leaves<T: Float>(
    triangles: &Array<Triangle<T>>,
    boxes: &mut Pairs<Aabb<T>>,
    patches: &mut Pairs<Patch<T>>,
) {
    let (pair, mut leaves) =
        (boxes.len() / 2 + tid(), [(Aabb::<T>::empty(), Patch::<T>::none()); 2]);
    for side in 0..2 {
        if 2 * tid() + side < triangles.len() {
            let triangle = triangles[2 * tid() + side];
            leaves[side] = (triangle.bounds().or_empty(), Patch::of(triangle));
        }
    }
    (boxes[pair], patches[pair]) = ([leaves[0].0, leaves[1].0], [leaves[0].1, leaves[1].1]);
}

impl<T: Float> Mesh<T> {
    /// The mesh whose faces have these indices of `vertices`, anticlockwise as seen from outside.
    /// Gradients of queries reach `vertices`.
    pub fn new(vertices: &Array<Point<T>>, faces: &Array<[u32; 3]>) -> Result<Self> {
        let (vertices, faces) = (vertices.flatten()?.contiguous()?, faces.flatten()?.contiguous()?);
        let is_outside = |(_, face): &(usize, [u32; 3])| {
            face.iter().any(|&corner| corner as usize >= vertices.len())
        };
        if let Some((k, face)) = faces.to_vec()?.into_iter().enumerate().find(is_outside) {
            return Err(Error::shape(
                "Mesh::new",
                format!("face {k} is {face:?}, but there are {} vertices", vertices.len()),
            ));
        }
        let bvh = Bvh::unfitted(&Array::computed(faces.len(), faces.device(), |boxes| {
            launch(faces.len(), bound_faces(&vertices.detach(), &faces, boxes))
        })?)?;
        let (triangles, patches, discs) = with_device(faces.device(), || {
            let pairs = bvh.boxes.len();
            Ok::<_, Error>((
                Array::zeros(faces.len())?,
                Array::zeros(pairs)?,
                Array::full(pairs, [Disc::empty(); 2])?,
            ))
        })?;
        let mut mesh = Self { vertices: vertices.clone(), faces, triangles, bvh, patches, discs };
        mesh.refit(&vertices).map(|()| mesh)
    }

    /// Moves the vertices, which is much quicker than building anew. It can be done on a tape.
    pub fn refit(&mut self, vertices: &Array<Point<T>>) -> Result<()> {
        if vertices.len() != self.vertices.len() {
            return Err(Error::shape(
                "refit",
                format!("the mesh has {} vertices, not {}", self.vertices.len(), vertices.len()),
            ));
        }
        let vertices = vertices.flatten()?.contiguous()?;
        let Self { faces, triangles, bvh, patches, discs, .. } = self;
        launch(faces.len(), list_triangles(&vertices.detach(), faces, &bvh.items, triangles))?;
        launch(faces.len().div_ceil(2), fit_leaves(triangles, &mut bvh.boxes, patches))?;
        bvh.merge()?;
        merge_patches(bvh, patches)?;
        fit_discs(bvh, patches, triangles, discs)?;
        self.vertices = vertices;
        Ok(())
    }
}

#[func]
impl<T: Float> Mesh<T> {
    /// The corners of a face.
    pub fn triangle(&self, face: usize) -> Triangle<T> {
        corners(&self.vertices, self.faces[face])
    }

    /// The face with the least `cost`, if that is at most `limit`. For a node of `nodes`, `estimate`
    /// gives a cost that none of its faces is under, and a number that is less for a likelier node.
    fn cheapest<N: Value>(
        &self,
        nodes: &Pairs<N>,
        estimate: impl Fn(N) -> (T, T) + Copy,
        cost: impl Fn(Triangle<T>) -> T,
        limit: T,
    ) -> Option<usize> {
        let (mut walk, mut best, leaves) =
            (Walk::new(limit >= T::ZERO), NO_ITEM, nodes.len() as u32);
        let mut limit = limit.min(T::MAX);
        while walk.goes_on() {
            let mut steps = 0;
            while walk.is_above(leaves) & (steps < PATIENCE) {
                let [left, right] = nodes[walk.node as usize].map(estimate);
                walk.descend([left.0 <= limit, right.0 <= limit], right.1 < left.1);
                steps += 1;
            }
            if walk.node >= leaves {
                let cost = cost(self.triangles[(walk.node - leaves) as usize]);
                if cost <= limit {
                    (limit, best) = (cost, walk.node - leaves);
                }
                walk.go_back();
            }
        }
        if best == NO_ITEM { None } else { Some(self.bvh.items[best as usize] as usize) }
    }

    /// The point that is nearest to `p`, if it is within `limit`, which may be infinite.
    pub fn closest_point(&self, p: Point<T>, limit: T) -> Option<SurfacePoint<T>> {
        let (fixed, limit) = detach((p, limit));
        let estimate = move |disc: Disc<T>| {
            (disc.distance_squared(fixed), disc.centre.distance_squared(fixed))
        };
        let limit = if fixed.is_finite() { limit * limit.abs() } else { -T::ONE };
        let face = self.cheapest(
            &self.discs,
            estimate,
            |it: Triangle<T>| it.at(it.closest(fixed)).distance_squared(fixed),
            limit,
        )?;
        let triangle = self.triangle(face);
        let weights = triangle.closest(p);
        let point = triangle.at(weights);
        Some(SurfacePoint {
            face,
            weights,
            point,
            normal: triangle.normal(),
            distance: p.distance(point),
        })
    }

    /// The first point `origin + t * direction` on either side of a face, for `t` from 0 to `limit`.
    pub fn ray_cast(
        &self,
        origin: Point<T>,
        direction: Point<T>,
        limit: T,
    ) -> Option<SurfacePoint<T>> {
        let (from, along, limit) = detach((origin, direction, limit));
        let inverse = along.map(|x: T| x.recip());
        let cost = |it: Triangle<T>| {
            let (t, weights) = it.crossing(from, along);
            // Faces overlap by the rounding of their weights, so that no ray slips between two.
            let size = (it.b - it.a).length_squared().min((it.c - it.a).length_squared());
            let slack = T::EPSILON
                * T::from_f64(16.0)
                * (T::ONE + (from.distance_squared(it.a) / size).sqrt());
            let is_inside = weights.min_element() >= -slack.min(T::from_f64(0.01));
            if is_inside & (t >= T::ZERO) & weights.is_finite() { t } else { T::INFINITY }
        };
        let estimate = move |bounds: Aabb<T>| {
            let entry = bounds.entry(from, inverse);
            (entry, entry)
        };
        let limit = if from.is_finite() & along.is_finite() { limit } else { -T::ONE };
        let face = self.cheapest(&self.bvh.boxes, estimate, cost, limit)?;
        let triangle = self.triangle(face);
        let (distance, weights) = triangle.crossing(origin, direction);
        Some(SurfacePoint {
            face,
            weights,
            point: origin + direction * distance,
            normal: triangle.normal(),
            distance,
        })
    }

    /// Whether the surface winds around `p` more than half a time, which bridges small holes.
    pub fn contains(&self, p: Point<T>) -> bool {
        winding_number(&self.patches, &self.triangles, detach(p)) > T::from_f64(0.5)
    }

    /// The distance to the surface, if it is within `limit`. It is negative where the mesh
    /// [`contains`](Self::contains) `p`.
    pub fn signed_distance(&self, p: Point<T>, limit: T) -> Option<T> {
        let found = self.closest_point(p, limit)?;
        // On the surface, the way from the nearest point is rounding, and the normal is the gradient.
        if found.distance
            <= T::EPSILON * T::from_f64(8.0) * (p.length() + self.triangle(found.face).a.length())
        {
            return Some(found.normal.dot(p - found.point));
        }
        Some(if self.contains(p) { -found.distance } else { found.distance })
    }

    /// The faces whose bounding boxes share a point with `query`, in no set order.
    pub fn overlaps(&self, query: Aabb<T>) -> Overlaps<'_, T> {
        self.bvh.overlaps(query)
    }
}
