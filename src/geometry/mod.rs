//! Spatial queries. Each structure is built on the host, and passed to kernels by `&`.
//!
//! A search picks an item and has no gradient. What is then computed from the item has one, so
//! distances, points and normals are differentiable in the query and in a mesh's vertices.

mod aabb;
mod batch;
mod bvh;
mod disc;
mod hash_grid;
mod marching_cubes;
mod mesh;
mod sample;
mod tree;
mod triangle;
mod winding;

pub use aabb::Aabb;
pub use bvh::{Bvh, Crossings, Overlaps};
pub use hash_grid::{HashGrid, Neighbors};
pub use marching_cubes::marching_cubes;
pub use mesh::{Mesh, SurfacePoint};
pub use sample::{bilinear, trilinear};
pub use triangle::Triangle;

type Point<T> = crate::Vector<T, 3>;
