//! A block of water collapses in a tank, by smoothed particle hydrodynamics. A hash grid finds
//! each particle's neighbours.

#[path = "support/canvas.rs"]
mod canvas;

use wp::geometry::HashGrid;
use wp::prelude::*;
use wp::{Result, launch, tid};

const BLOCK: [usize; 3] = [16, 24, 6];
const SPACING: f32 = 0.025;
const RADIUS: f32 = 2.0 * SPACING;
const TANK: Vec3 = Vec3::new(1.0, 2.0, 6.0 * SPACING);
const STIFFNESS: f32 = 150.0;
const VISCOSITY: f32 = 40.0;
const DT: f32 = 1e-3;

/// How much a neighbour counts. The sum is one on the starting lattice.
#[wp::func]
fn weight(distance: f32) -> f32 {
    (1.0 - distance / RADIUS).powi(3) / 2.0707
}

#[wp::kernel]
fn find_pressure(grid: &HashGrid, x: &Array<Vec3>, pressure: &mut Array<f32>) {
    let (i, mut density) = (grid.point_index(tid()), 0.0);
    for j in grid.neighbors(x[i], RADIUS) {
        density += weight(x[i].distance(x[j]));
    }
    pressure[i] = STIFFNESS * (density - 1.0).max(0.0);
}

#[wp::kernel]
fn advance(grid: &HashGrid, now: &Particles, pressure: &Array<f32>, next: &mut Particles) {
    let i = grid.point_index(tid());
    let (x, v, mut acceleration) = (now.x[i], now.v[i], Vec3::new(0.0, -9.8, 0.0));
    for j in grid.neighbors(x, RADIUS) {
        let nearness = 1.0 - x.distance(now.x[j]) / RADIUS;
        acceleration += (x - now.x[j]).normalize()
            * ((pressure[i] + pressure[j]) * nearness * nearness * 1.45 / RADIUS);
        acceleration += (now.v[j] - v) * (VISCOSITY * weight(x.distance(now.x[j])));
    }
    // The walls are springs, half a spacing thick.
    let margin = Vec3::splat(0.5 * SPACING);
    acceleration += (x.clamp(margin, TANK - margin) - x) * 1e5;
    next.v[i] = v + acceleration * DT;
    next.x[i] = x + (v + acceleration * DT) * DT;
}

#[derive(Clone, wp::Value)]
struct Particles {
    x: Array<Vec3>,
    v: Array<Vec3>,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let count: usize = BLOCK.iter().product();
    let lattice = Array::<f32>::indices(BLOCK)?.reshape([3, count])?.transpose()?;
    let x = Array::from_components(
        &lattice.add(Array::rand([count, 3], 0)?.mul(0.1)?)?.add(0.45)?.mul(SPACING)?,
    )?;
    let mut now = Particles { v: x.zeros_like()?, x };
    let (mut next, mut pressure, mut steps) = (now.clone(), Array::zeros(count)?, 0);
    let (mut canvas, mut height) = (canvas::Canvas::new(4, Vec2::splat(0.5), 0.52), 0.0);
    for (panel, time) in (0..).zip([0.0, 0.25, 0.6, 2.0]) {
        while (steps as f32) * DT < time {
            let grid = HashGrid::new(&now.x, RADIUS)?;
            launch(count, find_pressure(&grid, &now.x, &mut pressure))?;
            launch(count, advance(&grid, &now, &pressure, &mut next))?;
            std::mem::swap(&mut now, &mut next);
            steps += 1;
        }
        height = now.x.components()?.mean_over(0)?.get(1)?;
        println!("{time:4} s  mean height {height:.3}");
        for (x, v) in now.x.to_vec()?.into_iter().zip(now.v.to_vec()?) {
            canvas.line(panel, [x.truncate(); 2], 6.0, [(70.0 * v.length()) as u8, 130, 230]);
        }
    }
    canvas.save("sph.png")?;
    let level = count as f32 * SPACING.powi(3) / (TANK.x * TANK.z);
    assert!((2.0 * height / level - 1.0).abs() < 0.15, "the water has not kept its volume");
    Ok(())
}
