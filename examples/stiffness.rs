//! Recovers the stiffness of a soft beam from 1,000 steps of its motion. `wp::checkpoint` keeps the
//! tape small, and L-BFGS finds the value.

#[path = "support/canvas.rs"]
mod canvas;

use std::sync::Arc;

use wp::optim::Lbfgs;
use wp::prelude::*;
use wp::{Result, launch};

const GRID: [usize; 2] = [6, 20];
const SPACING: f32 = 0.1;
const STEPS: usize = 1000;
const DT: f32 = 1e-3;
const TRUTH: f32 = 40_000.0;

#[derive(Clone, wp::State)]
struct Beam {
    x: Array<Vec2>,
    v: Array<Vec2>,
    /// How far it has strayed from what was observed.
    error: Array<f32>,
}

/// Each mass has a spring to its eight neighbours. The first column is fixed to a wall.
#[wp::kernel]
fn accelerate(x: &Array<Vec2>, stiffness: &Array<f32>, v: &mut Array<Vec2>) {
    let [i, j] = wp::tid2();
    let mut force = Vec2::new(0.0, -3.0) - v[[i, j]];
    for (di, dj) in [(-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1)] {
        let (k, l) = ((i as i32 + di) as usize, (j as i32 + dj) as usize);
        if k < GRID[0] && l < GRID[1] {
            let (spring, rest) =
                (x[[k, l]] - x[[i, j]], SPACING * ((di * di + dj * dj) as f32).sqrt());
            force += spring * (stiffness[0] * (1.0 - rest / spring.length()));
        }
    }
    if j > 0 {
        v[[i, j]] += force * DT;
    }
}

impl Beam {
    fn at_rest() -> Result<Self> {
        let place = |k: usize| Vec2::new((k % GRID[1]) as f32, (k / GRID[1]) as f32) * SPACING;
        let x = Array::from_slice(&(0..GRID[0] * GRID[1]).map(place).collect::<Vec<_>>())?
            .reshape(GRID)?;
        Ok(Self { x, v: Array::zeros(GRID)?, error: Array::zeros([])? })
    }

    fn step(&mut self, stiffness: &Array<f32>) -> Result<()> {
        launch(GRID, accelerate(&self.x, stiffness, &mut self.v))?;
        self.x = self.x.zip_map(&self.v, wp::function!(|x: Vec2, v: Vec2| x + v * DT))?;
        Ok(())
    }
}

fn trajectory(stiffness: f32) -> Result<Vec<Array<Vec2>>> {
    let (mut beam, stiffness) = (Beam::at_rest()?, Array::full(1, stiffness)?);
    (0..STEPS).map(|_| beam.step(&stiffness).map(|()| beam.x.clone())).collect()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (observed, guess) = (Arc::new(trajectory(TRUTH)?), TRUTH / 3.0);
    // In the logarithm, the stiffness stays positive and steps are in proportion to it.
    let loss = |logarithm: Array<f32>| {
        let (mut beam, stiffness, observed) =
            (Beam::at_rest()?, logarithm.exp()?, observed.clone());
        print!("stiffness {:8.1}", stiffness.item()?);
        wp::checkpoint(&mut beam, STEPS, 1 << 20, move |k, beam| {
            beam.step(&stiffness)?;
            beam.error =
                (&beam.error + beam.x.sub(&observed[k])?.components()?.square()?.mean()?)?;
            Ok(())
        })?;
        println!("  error {:.2e}", beam.error.item()?);
        Ok(beam.error)
    };
    let mut logarithm = Array::full(1, guess.ln())?;
    let minimum = Lbfgs { tolerance: 1e-4, ..Lbfgs::default() }.minimize(loss, &mut logarithm)?;
    let found = logarithm.item()?.exp();
    println!("found {found:.0} in {} steps; the truth is {TRUTH}", minimum.iterations);

    // The observed end in blue, under that of the guess and that of the result in orange.
    let mut canvas = canvas::Canvas::new(2, Vec2::new(1.0, -0.2), 1.2);
    for (panel, stiffness) in (0..).zip([guess, found]) {
        for (end, width, colour) in [
            (&observed[STEPS - 1], 4.0, [60, 130, 230]),
            (&trajectory(stiffness)?[STEPS - 1], 1.5, [250, 150, 40]),
        ] {
            let x = end.to_vec()?;
            let across = (0..x.len()).filter(|k| k % GRID[1] > 0).map(|k| [x[k - 1], x[k]]);
            across
                .chain((GRID[1]..x.len()).map(|k| [x[k - GRID[1]], x[k]]))
                .for_each(|ends| canvas.line(panel, ends, width, colour));
        }
    }
    canvas.save("stiffness.png")?;
    assert!((found / TRUTH - 1.0).abs() < 0.01, "the stiffness is off by more than 1%");
    Ok(())
}
