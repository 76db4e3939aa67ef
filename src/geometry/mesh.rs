//! Queries of a surface of triangles.

use wp_runtime::{Error, Result};

use super::bvh::Walk;
use super::winding::{Patch, patches, winding_number};
use super::{Aabb, Bvh, Overlaps, Point, Triangle};
use crate::{Array, Float, Value, detach, func, function, kernel, launch, tid};

/// A surface of triangles. It may be open, and have degenerate triangles.
#[derive(Clone, Value)]
pub struct Mesh<T: Float = f32> {
    vertices: Array<Point<T>>,
    faces: Array<[u32; 3]>,
    /// The corners of each face as constants, for searches.
    triangles: Array<Triangle<T>>,
    bvh: Bvh<T>,
    patches: Array<Patch<T>>,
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
fn list_triangles<T: Float>(
    vertices: &Array<Point<T>>,
    faces: &Array<[u32; 3]>,
    triangles: &mut Array<Triangle<T>>,
) {
    triangles[tid()] = corners(vertices, faces[tid()]);
}

type Faces<T> = (Array<Triangle<T>>, Array<Aabb<T>>);

fn triangles_and_boxes<T: Float>(
    vertices: &Array<Point<T>>,
    faces: &Array<[u32; 3]>,
) -> Result<Faces<T>> {
    let triangles = Array::computed(faces.len(), faces.device(), |out| {
        launch(faces.len(), list_triangles(&vertices.detach(), faces, out))
    })?;
    triangles.map(function!(|it: Triangle<T>| it.bounds())).map(|boxes| (triangles, boxes))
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
        let (triangles, boxes) = triangles_and_boxes(&vertices, &faces)?;
        let bvh = Bvh::new(&boxes)?;
        Ok(Self { patches: patches(&bvh, &triangles)?, vertices, faces, triangles, bvh })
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
        let (triangles, boxes) = triangles_and_boxes(&vertices, &self.faces)?;
        self.bvh.refit(&boxes)?;
        (self.patches, self.vertices, self.triangles) =
            (patches(&self.bvh, &triangles)?, vertices, triangles);
        Ok(())
    }
}

#[func]
impl<T: Float> Mesh<T> {
    /// The corners of a face.
    pub fn triangle(&self, face: usize) -> Triangle<T> {
        corners(&self.vertices, self.faces[face])
    }

    /// The face with the least `cost`, if that is at most `limit`. No face is under `bound` of its box.
    fn cheapest(
        &self,
        bound: impl Fn(Aabb<T>) -> T + Copy,
        cost: impl Fn(Triangle<T>) -> T,
        mut limit: T,
    ) -> Option<usize> {
        let (mut walk, mut best) = (Walk::start(), u32::MAX);
        while walk.goes_on() {
            let Some(face) = walk.step(&self.bvh, bound, limit) else { continue };
            let cost = cost(self.triangles[face as usize]);
            if (cost <= limit) & (cost < T::INFINITY) {
                (limit, best) = (cost, face);
            }
        }
        (best != u32::MAX).then_some(best as usize)
    }

    /// The point that is nearest to `p`, if it is within `limit`, which may be infinite.
    pub fn closest_point(&self, p: Point<T>, limit: T) -> Option<SurfacePoint<T>> {
        let (fixed, limit) = detach((p, limit));
        let bound = move |bounds: Aabb<T>| bounds.distance_squared(fixed);
        let limit = if fixed.is_finite() { limit * limit.abs() } else { -T::ONE };
        let face = self.cheapest(
            bound,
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
            normal: triangle.scaled_normal().normalize(),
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
        let limit = if from.is_finite() & along.is_finite() { limit } else { -T::ONE };
        let face =
            self.cheapest(move |bounds: Aabb<T>| bounds.entry(from, inverse), cost, limit)?;
        let triangle = self.triangle(face);
        let (distance, weights) = triangle.crossing(origin, direction);
        Some(SurfacePoint {
            face,
            weights,
            point: origin + direction * distance,
            normal: triangle.scaled_normal().normalize(),
            distance,
        })
    }

    /// Whether the surface winds around `p` more than half a time, which bridges small holes.
    pub fn contains(&self, p: Point<T>) -> bool {
        winding_number(&self.bvh, &self.patches, &self.triangles, detach(p)) > T::from_f64(0.5)
    }

    /// The distance to the surface, if it is within `limit`. It is negative where the mesh
    /// [`contains`](Self::contains) `p`.
    pub fn signed_distance(&self, p: Point<T>, limit: T) -> Option<T> {
        let found = self.closest_point(p, limit)?;
        // On the surface, the way from the nearest point is rounding, and the normal is the gradient.
        if found.distance
            <= T::EPSILON * T::from_f64(8.0) * (p.length() + self.triangles[found.face].a.length())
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
