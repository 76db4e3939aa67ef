//! The surface at which a sampled field has some level.
//!
//! A node is *inside* if it is below the level, and each grid edge from inside to outside has a
//! vertex. Corner `c` of a cell lies `c >> axis & 1` along each axis, and edge `3c + axis` starts
//! there. On each side of a cell, a segment cuts off each run of inside corners. Both cells of a side
//! see the same segments, so the loops that they form close the surface, whatever the case.

use std::sync::LazyLock;

use wp_runtime::{Error, Result};

use super::Point;
use crate::{Array, Float, Scalar, func, kernel, launch, tid, tid3, with_device};

/// The triangles of a cell with these corners inside, as edges.
fn triangulate(inside: usize) -> Vec<[u32; 3]> {
    let (is_inside, mut next) = (|corner: usize| inside >> corner & 1 == 1, [None; 24]);
    for (axis, side) in (0..3).flat_map(|axis| [(axis, 0), (axis, 1)]) {
        let (u, v) = (1 << ((axis + 2 - side) % 3), 1 << ((axis + 1 + side) % 3));
        let corner = |k: usize| -> usize { side << axis | [0, u, u | v, v][k % 4] };
        let edge = |k: usize| {
            3 * (corner(k) & corner(k + 1)) + (corner(k) ^ corner(k + 1)).ilog2() as usize
        };
        for enters in (0..4).filter(|&k| !is_inside(corner(k)) && is_inside(corner(k + 1))) {
            next[edge(enters)] =
                (enters + 1..enters + 4).find(|&k| !is_inside(corner(k + 1))).map(edge);
        }
    }
    let mut triangles = Vec::new();
    for start in 0..next.len() {
        let ring: Vec<_> = std::iter::successors(next[start].take(), |&edge| next[edge].take())
            .map(|edge| edge as u32)
            .collect();
        triangles.extend((2..ring.len()).map(|k| [ring[0], ring[k - 1], ring[k]]));
    }
    triangles
}

/// The triangles of all 256 cases, and where those of each start.
static CASES: LazyLock<(Vec<[u32; 3]>, Vec<u32>)> = LazyLock::new(|| {
    let (mut triangles, mut starts) = (Vec::new(), vec![0]);
    for inside in 0..256 {
        triangles.extend(triangulate(inside));
        starts.push(triangles.len() as u32);
    }
    (triangles, starts)
});

#[func]
fn moved([i, j, k]: [usize; 3], corner: usize) -> [usize; 3] {
    [i + (corner & 1), j + (corner >> 1 & 1), k + (corner >> 2)]
}

/// Notes, for each node, the case of its cell, and which of its three edges have a vertex.
#[kernel]
fn classify<T: Float>(
    field: &Array<T>,
    level: T,
    starts: &Array<u32>,
    cases: &mut Array<u32>,
    faces: &mut Array<u32>,
    vertices: &mut Array<u32>,
) {
    let (mut case, last) = (0_u32, [field.dim(0) - 1, field.dim(1) - 1, field.dim(2) - 1]);
    for corner in 0..8 {
        let [i, j, k] = moved(tid3(), corner);
        case |=
            ((field[[i.min(last[0]), j.min(last[1]), k.min(last[2])]] < level) as u32) << corner;
    }
    let [i, j, k] = tid3();
    let is_cell = (i < last[0]) & (j < last[1]) & (k < last[2]);
    cases[tid3()] = case;
    faces[tid3()] = if is_cell { starts[case as usize + 1] - starts[case as usize] } else { 0 };
    vertices[tid3()] = vertices_before(case, 3);
}

/// How many of a node's edges along the axes before `axis` have a vertex.
#[func]
fn vertices_before(case: u32, axis: u32) -> u32 {
    let is_cut = |along: u32| (along < axis) as u32 & (case ^ (case >> (1 << along)));
    is_cut(0) + is_cut(1) + is_cut(2)
}

#[derive(crate::Value)]
struct Cells {
    /// The nodes that have a vertex or a face, each as its three indices.
    busy: Array<usize>,
    cases: Array<u32>,
    /// How many there are up to each node, itself included.
    faces: Array<u32>,
    vertices: Array<u32>,
}

#[func]
impl Cells {
    fn node(&self, k: usize) -> [usize; 3] {
        [self.busy[[k, 0]], self.busy[[k, 1]], self.busy[[k, 2]]]
    }

    fn vertex(&self, node: [usize; 3], axis: u32) -> u32 {
        self.vertices[node] - vertices_before(self.cases[node], 3)
            + vertices_before(self.cases[node], axis)
    }
}

#[kernel]
fn place_vertices<T: Float>(cells: &Cells, field: &Array<T>, level: T, out: &mut Array<Point<T>>) {
    let node = cells.node(tid());
    for axis in 0..3_u32 {
        if vertices_before(cells.cases[node], axis + 1) > vertices_before(cells.cases[node], axis) {
            let mut point = Point::<T>::from_array(node.map(|index: usize| index.cast_to::<T>()));
            point[axis as usize] +=
                (level - field[node]) / (field[moved(node, 1 << axis)] - field[node]);
            out[cells.vertex(node, axis) as usize] = point;
        }
    }
}

#[kernel]
fn list_faces(
    cells: &Cells,
    triangles: &Array<[u32; 3]>,
    starts: &Array<u32>,
    out: &mut Array<[u32; 3]>,
) {
    let [i, j, k] = cells.node(tid());
    if (i + 1 < cells.cases.dim(0)) & (j + 1 < cells.cases.dim(1)) & (k + 1 < cells.cases.dim(2)) {
        let case = cells.cases[[i, j, k]] as usize;
        for row in starts[case]..starts[case + 1] {
            let vertex = |edge: u32| cells.vertex(moved([i, j, k], (edge / 3) as usize), edge % 3);
            out[(cells.faces[[i, j, k]] + row - starts[case + 1]) as usize] =
                triangles[row as usize].map(vertex);
        }
    }
}

/// The vertices and the faces of the surface where `field`, of rank 3, is `level`. Element
/// `[i, j, k]` lies at `(i, j, k)`, and faces look towards greater values. The surface is closed
/// except at the grid's border, and its vertices are differentiable in the field.
#[expect(clippy::type_complexity, reason = "they are the arguments of `Mesh::new`")]
pub fn marching_cubes<T: Float>(
    field: &Array<T>,
    level: T,
) -> Result<(Array<Point<T>>, Array<[u32; 3]>)> {
    if field.rank() != 3 || field.len() > 1 << 29 {
        return Err(Error::shape(
            "marching_cubes",
            format!("shape {:?} does not have rank 3 and at most 2^29 nodes", field.shape()),
        ));
    }
    with_device(field.device(), || {
        let (triangles, starts, shape) =
            (Array::from_slice(&CASES.0)?, Array::from_slice(&CASES.1)?, field.shape());
        let (mut cases, mut faces, mut vertices) =
            (Array::zeros(shape)?, Array::zeros(shape)?, Array::zeros(shape)?);
        launch(
            shape,
            classify(&field.detach(), level, &starts, &mut cases, &mut faces, &mut vertices),
        )?;
        let (busy, running) = (faces.add(&vertices)?.nonzero()?, |counts: &Array<u32>| {
            counts.flatten()?.cumsum(0)?.reshape(shape)
        });
        let (mut points, mut corners) = (
            Array::zeros(vertices.sum()?.item()? as usize)?,
            Array::zeros(faces.sum()?.item()? as usize)?,
        );
        let cells = Cells { busy, cases, faces: running(&faces)?, vertices: running(&vertices)? };
        launch(cells.busy.dim(0), place_vertices(&cells, field, level, &mut points))?;
        launch(cells.busy.dim(0), list_faces(&cells, &triangles, &starts, &mut corners))?;
        Ok((points, corners))
    })
}
