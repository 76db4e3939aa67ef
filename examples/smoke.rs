//! Finds the first velocity of a fluid that carries a disc of smoke into the shape of a cross. The
//! gradient goes back through every advection and pressure solve.

#[path = "support/canvas.rs"]
mod canvas;

use wp::geometry::bilinear;
use wp::optim::Lbfgs;
use wp::prelude::*;
use wp::{Result, launch, tid2};

const SIDE: usize = 64;
const GRID: [usize; 2] = [SIDE; 2];
/// The first velocity has few nodes, which keeps it smooth.
const NODES: usize = 16;
const STEPS: usize = 20;

#[wp::func]
fn place() -> Vec2 {
    Vec2::from_array(tid2().map(|index: usize| index as f32))
}

/// The cells on either side of this one along x, and then along y. The grid wraps around.
#[wp::func]
fn around() -> [[usize; 2]; 4] {
    let [i, j] = tid2();
    [
        [(i + SIDE - 1) % SIDE, j],
        [(i + 1) % SIDE, j],
        [i, (j + SIDE - 1) % SIDE],
        [i, (j + 1) % SIDE],
    ]
}

#[wp::kernel]
fn refine(coarse: &Array<Vec2>, v: &mut Array<Vec2>) {
    v[tid2()] = bilinear(coarse, place() * ((NODES - 1) as f32 / (SIDE - 1) as f32));
}

/// One Jacobi iteration towards the pressure that cancels the divergence.
#[wp::kernel]
fn relax(v: &Array<Vec2>, pressure: &Array<f32>, next: &mut Array<f32>) {
    let [west, east, south, north] = around();
    let divergence = 0.5 * (v[east].x - v[west].x + v[north].y - v[south].y);
    next[tid2()] =
        0.25 * (pressure[west] + pressure[east] + pressure[south] + pressure[north] - divergence);
}

#[wp::kernel]
fn project(pressure: &Array<f32>, v: &mut Array<Vec2>) {
    let [west, east, south, north] = around();
    v[tid2()] -=
        Vec2::new(pressure[east] - pressure[west], pressure[north] - pressure[south]) * 0.5;
}

/// Each cell takes what was upstream of it.
#[wp::kernel]
fn advect(
    v: &Array<Vec2>,
    smoke: &Array<f32>,
    next_v: &mut Array<Vec2>,
    next_smoke: &mut Array<f32>,
) {
    let upstream = place() - v[tid2()];
    next_v[tid2()] = bilinear(v, upstream);
    next_smoke[tid2()] = bilinear(smoke, upstream);
}

fn simulate(coarse: &Array<Vec2>, mut smoke: Array<f32>, steps: usize) -> Result<Array<f32>> {
    let (mut v, mut next_v, mut pressure, mut next) =
        (Array::zeros(GRID)?, Array::zeros(GRID)?, Array::zeros(GRID)?, Array::zeros(GRID)?);
    launch(GRID, refine(coarse, &mut v))?;
    for _ in 0..steps {
        for _ in 0..20 {
            launch(GRID, relax(&v, &pressure, &mut next))?;
            std::mem::swap(&mut pressure, &mut next);
        }
        launch(GRID, project(&pressure, &mut v))?;
        launch(GRID, advect(&v, &smoke, &mut next_v, &mut next))?;
        std::mem::swap(&mut v, &mut next_v);
        std::mem::swap(&mut smoke, &mut next);
    }
    Ok(smoke)
}

fn cell(k: usize) -> Vec2 {
    Vec2::new((k / SIDE) as f32, (k % SIDE) as f32) - Vec2::splat(31.5)
}

/// Smoke wherever `distance` is negative.
fn picture(distance: impl Fn(Vec2) -> f32) -> Result<Array<f32>> {
    let values: Vec<_> =
        (0..SIDE * SIDE).map(|k| (0.5 - distance(cell(k)) / 3.0).clamp(0.0, 1.0)).collect();
    Array::from_slice(&values)?.reshape(GRID)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let disc = picture(|p| p.length() - 15.0)?;
    let cross = picture(|p| (p.abs().min_element() - 5.0).max(p.abs().max_element() - 20.0))?;
    let loss =
        |coarse: Array<Vec2>| simulate(&coarse, disc.clone(), STEPS)?.sub(&cross)?.square()?.mean();
    let mut coarse = Array::zeros([NODES; 2])?;
    let (first, mut last) = (f64::from(loss(coarse.clone())?.item()?), 0.0);
    for round in 1..=5 {
        last = Lbfgs { iterations: 20, ..Lbfgs::default() }.minimize(loss, &mut coarse)?.value;
        println!("round {round}  {:.1}% of the first error", 100.0 * last / first);
    }
    let mut canvas = canvas::Canvas::new(4, Vec2::ZERO, 32.0);
    let frames = [
        disc.clone(),
        simulate(&coarse, disc.clone(), STEPS / 2)?,
        simulate(&coarse, disc.clone(), STEPS)?,
        cross.clone(),
    ];
    for (panel, frame) in (0..).zip(frames) {
        for (k, density) in frame.to_vec()?.into_iter().enumerate() {
            canvas.line(panel, [cell(k); 2], 9.0, [(255.0 * (1.0 - density)) as u8; 3]);
        }
    }
    canvas.save("smoke.png")?;
    assert!(last < 0.05 * first, "the smoke has not reached the cross");
    Ok(())
}
