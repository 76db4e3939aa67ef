//! Shrinks a sphere onto a mesh. Each surface is drawn towards the other by closest-point queries,
//! whose gradients reach both the query and the vertices of the mesh that is queried.
//!
//! ```sh
//! cargo run --release --example wrap -- [mesh.obj]
//! ```

#[path = "support/canvas.rs"]
mod canvas;
#[path = "support/obj.rs"]
mod obj;

use wp::geometry::{Mesh, marching_cubes};
use wp::prelude::*;
use wp::{Result, launch};

use crate::obj::Surface;

const STEPS: usize = 400;
const SAMPLES: usize = 5000;

#[wp::kernel]
fn add_distances(mesh: &Mesh, points: &Array<Vec3>, loss: &mut Array<f32>) {
    if let Some(nearest) = mesh.closest_point(points[wp::tid()], f32::INFINITY) {
        loss[0] += nearest.distance * nearest.distance / points.len() as f32;
    }
}

/// Short edges keep the triangles even.
#[wp::kernel]
fn add_tension(mesh: &Mesh, weight: f32, loss: &mut Array<f32>) {
    let it = mesh.triangle(wp::tid());
    loss[0] += weight
        * (it.a.distance_squared(it.b) + it.b.distance_squared(it.c) + it.c.distance_squared(it.a));
}

/// Where `field` is zero, within two of the origin.
fn level_set(side: usize, field: impl Fn(Vec3) -> f32) -> Result<Surface> {
    let place = |node: Vec3| node * (4.0 / side as f32) - Vec3::splat(1.97);
    let node = |k: usize| {
        Vec3::from_array([k / side / side, k / side % side, k % side].map(|index| index as f32))
    };
    let values: Vec<_> = (0..side.pow(3)).map(|k| field(place(node(k)))).collect();
    let (vertices, faces) = marching_cubes(&Array::from_slice(&values)?.reshape([side; 3])?, 0.0)?;
    Ok((vertices.to_vec()?.into_iter().map(place).collect(), faces.to_vec()?))
}

/// The same, within one of the origin, and without the vertices that no face uses.
fn normalised((vertices, faces): Surface) -> Result<(Surface, Vec<Vec3>), &'static str> {
    let used: Vec<_> = faces.iter().flatten().map(|&k| vertices[k as usize]).collect();
    let (low, high) =
        used.iter().fold((Vec3::splat(f32::MAX), Vec3::splat(f32::MIN)), |(low, high), &p| {
            (low.min(p), high.max(p))
        });
    let radius = used.iter().map(|p| p.distance(low.lerp(high, 0.5))).fold(0.0, f32::max);
    if !radius.is_normal() || !used.iter().all(|p| p.is_finite()) {
        return Err("the mesh needs faces (`f` lines) whose vertices are finite and not all alike");
    }
    let scaled = |&p: &Vec3| (p - low.lerp(high, 0.5)) / radius;
    let samples = (0..SAMPLES).map(|k| scaled(&used[k * used.len() / SAMPLES])).collect();
    Ok(((vertices.iter().map(scaled).collect(), faces), samples))
}

fn draw(canvas: &mut canvas::Canvas, panel: u32, vertices: &[Vec3], faces: &[[u32; 3]]) {
    let turn = Quat::from_axis_angle(Vec3::Y, 0.5);
    let mut triangles: Vec<_> =
        faces.iter().map(|face| face.map(|k| turn * vertices[k as usize])).collect();
    triangles.sort_by(|a, b| a[0].z.total_cmp(&b[0].z));
    for [a, b, c] in triangles {
        let (normal, light) = ((b - a).cross(c - a).normalize(), Vec3::new(-0.4, 0.5, 0.77));
        let colour = [90.0, 160.0, 250.0]
            .map(|full| (full * (0.3 + 0.7 * normal.dot(light).max(0.0))) as u8);
        (0..=12).for_each(|k| {
            canvas.line(panel, [a.truncate(), b.lerp(c, k as f32 / 12.0).truncate()], 1.5, colour)
        });
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let bumpy = |p: Vec3| p.length() - 1.2 - 0.4 * (2.5 * p.x).sin() * (2.5 * p.y).cos();
    let surface = match std::env::args_os().nth(1) {
        Some(path) => obj::load(path.as_ref())?,
        None => level_set(48, bumpy)?,
    };
    let ((vertices, faces), samples) = normalised(surface)?;
    let (target, samples) = (
        Mesh::new(&Array::from_slice(&vertices)?, &Array::from_slice(&faces)?)?,
        Array::from_slice(&samples)?,
    );
    let (start, skin) = level_set(56, |p| p.length() - 1.0)?;
    let mut x = Array::from_slice(&start)?.requires_grad();
    let (mut mesh, mut adam) =
        (Mesh::new(&x, &Array::from_slice(&skin)?)?, wp::optim::Adam::new(&x, 0.01)?);

    let mut distance = f32::INFINITY;
    for step in 0..=STEPS {
        let (mut tape, mut loss, left) =
            (Tape::new(), Array::zeros(1)?, 1.0 - step as f32 / STEPS as f32);
        tape.record(|| {
            mesh.refit(&x)?;
            launch(x.len(), add_distances(&target, &x, &mut loss))?;
            launch(SAMPLES, add_distances(&mesh, &samples, &mut loss))?;
            distance = (loss.item()? / 2.0).sqrt();
            launch(
                skin.len(),
                add_tension(&mesh, (0.1 + 5.0 * left.powi(4)) / skin.len() as f32, &mut loss),
            )
        })?;
        let gradient = tape.backward(&loss)?.wrt(&x)?;
        adam.rate = f64::from(0.001 + 0.01 * left);
        adam.step(&mut x, &gradient)?;
        if step % 50 == 0 {
            println!("step {step:3}  distance {distance:.4}");
        }
    }
    let mut canvas = canvas::Canvas::new(3, Vec2::ZERO, 1.05);
    draw(&mut canvas, 0, &start, &skin);
    draw(&mut canvas, 1, &x.to_vec()?, &skin);
    draw(&mut canvas, 2, &vertices, &faces);
    canvas.save("wrap.png")?;
    assert!(distance < 0.02, "the surfaces are more than 2% of the radius apart");
    Ok(())
}
