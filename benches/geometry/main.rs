//! Times spatial builds and queries. `compare.py` writes the inputs, and runs this beside Warp.

use std::path::PathBuf;
use std::time::Instant;

use wp::geometry::{Aabb, HashGrid, Mesh};
use wp::prelude::*;
use wp::{Result, launch, tid};

const RADIUS: f32 = 0.025;

#[wp::kernel]
fn neighbors(grid: &HashGrid, points: &Array<Vec3>, out: &mut Array<f32>) {
    let mut count = 0.0;
    for _ in grid.neighbors(points[grid.point_index(tid())], RADIUS) {
        count += 1.0;
    }
    out[tid()] = count;
}

#[wp::kernel]
fn closest_point(mesh: &Mesh, points: &Array<Vec3>, out: &mut Array<f32>) {
    out[tid()] = mesh.closest_point(points[tid()], 10.0).map_or(0.0, |it| it.distance);
}

#[wp::kernel]
fn signed_distance(mesh: &Mesh, points: &Array<Vec3>, out: &mut Array<f32>) {
    out[tid()] = mesh.signed_distance(points[tid()], 10.0).unwrap_or(0.0);
}

#[wp::kernel]
fn ray_cast(mesh: &Mesh, points: &Array<Vec3>, out: &mut Array<f32>) {
    let direction = (Vec3::splat(0.5) - points[tid()]).normalize();
    out[tid()] = mesh.ray_cast(points[tid()], direction, 10.0).map_or(0.0, |it| it.distance);
}

#[wp::kernel]
fn overlaps(mesh: &Mesh, points: &Array<Vec3>, out: &mut Array<f32>) {
    let mut count = 0.0;
    for _ in mesh.overlaps(Aabb::<f32>::around(points[tid()], RADIUS)) {
        count += 1.0;
    }
    out[tid()] = count;
}

/// Prints the least milliseconds of `work`, and what it returns.
fn time(name: &str, mut work: impl FnMut() -> Result<f32>) -> Result<()> {
    let (check, mut least) = (work()?, f64::MAX);
    for _ in 0..3 {
        let start = Instant::now();
        work()?;
        least = least.min(start.elapsed().as_secs_f64());
    }
    println!("{name} {} {check}", least * 1e3);
    Ok(())
}

fn main() -> Result<()> {
    let folder = PathBuf::from(std::env::args_os().nth(1).unwrap_or_default());
    let (vertices, faces) =
        (Array::load_npy(folder.join("vertices.npy"))?, Array::load_npy(folder.join("faces.npy"))?);
    let points = Array::<Vec3>::load_npy(folder.join("points.npy"))?;
    let (mut mesh, grid, mut out) = (
        Mesh::new(&vertices, &faces)?,
        HashGrid::new(&points, RADIUS)?,
        Array::zeros(points.len())?,
    );
    time("grid_build", || HashGrid::new(&points, RADIUS).map(|_| 0.0))?;
    time("mesh_build", || Mesh::new(&vertices, &faces).map(|_| 0.0))?;
    time("mesh_refit", || mesh.refit(&vertices).map(|()| 0.0))?;
    macro_rules! queries {
        ($($kernel:ident($structure:ident)),*) => {$(
            time(stringify!($kernel), || {
                launch(points.len(), $kernel(&$structure, &points, &mut out))?;
                out.mean()?.item()
            })?;
        )*};
    }
    queries!(
        neighbors(grid),
        closest_point(mesh),
        signed_distance(mesh),
        ray_cast(mesh),
        overlaps(mesh)
    );
    Ok(())
}
