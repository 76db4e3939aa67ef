//! Measures checkpointing, memory over long runs, and conjugate gradients. `warp_cg.py` is the peer.

#[path = "../../examples/workloads/heap.rs"]
mod heap;

use std::time::Instant;

use wp::prelude::*;
use wp::sparse::{Solver, SparseMatrix};
use wp::{Result, launch, tid};

const COUNT: usize = 10_000;
const SIDE: usize = 1000;

#[wp::kernel]
fn swing(x: &mut Array<Vec3>, v: &mut Array<Vec3>) {
    let i = tid();
    v[i] -= x[i] * (1e-3 / (1.0 + x[i].length_squared()).sqrt());
    x[i] += v[i] * 1e-3;
}

fn simulate(x: Array<Vec3>, steps: usize, budget: usize) -> Result<Array<f32>> {
    let mut state = (x.zeros_like()?, x);
    wp::checkpoint(&mut state, steps, budget, |_, (v, x)| launch(COUNT, swing(x, v)))?;
    state.1.components()?.square()?.sum()
}

fn least_seconds<R>(work: impl Fn() -> Result<R>) -> Result<f64> {
    let time = |least: f64, _| {
        let start = Instant::now();
        work().map(|_| least.min(start.elapsed().as_secs_f64()))
    };
    (0..3).try_fold(f64::MAX, time)
}

fn conjugate_gradients() -> Result<()> {
    let (mut rows, mut columns, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for row in 0..SIDE * SIDE {
        let (i, j) = (row / SIDE, row % SIDE);
        let around =
            [(i, j), (i.wrapping_sub(1), j), (i + 1, j), (i, j.wrapping_sub(1)), (i, j + 1)];
        for (i, j) in around.into_iter().filter(|&(i, j)| i < SIDE && j < SIDE) {
            rows.push(row);
            columns.push(i * SIDE + j);
            values.push(if i * SIDE + j == row { 4.01f32 } else { -1.0 });
        }
    }
    let [rows, columns] = [Array::from_slice(&rows)?, Array::from_slice(&columns)?];
    let a = SparseMatrix::from_triplets(
        [SIDE * SIDE; 2],
        &rows,
        &columns,
        &Array::from_slice(&values)?,
    )?;
    let b = Array::<f32>::ones(SIDE * SIDE)?;
    let solve = || Solver::cg().tolerance(1e-4).solve(a.clone(), &b);
    println!("CG: {} iterations in {:.3} s", solve()?.iterations, least_seconds(solve)?);
    Ok(())
}

fn main() -> Result<()> {
    let mut x = Array::<Vec3>::from_components(&Array::randn([COUNT, 3], 0)?)?;
    let gradient = |x: &Array<Vec3>, steps, budget| {
        wp::value_and_gradient(|x| simulate(x, steps, budget), x).map(|(_, gradient)| gradient)
    };
    match std::env::args().nth(1).as_deref() {
        Some("checkpoint") => {
            gradient(&x, COUNT, 80 << 20)?;
            println!("peak {} MB", heap::stop_counting() / 1_000_000);
            let [short, whole] =
                [80 << 20, usize::MAX].map(|budget| least_seconds(|| gradient(&x, COUNT, budget)));
            println!("{:.3} s, and {:.3} s on a whole tape", short?, whole?);
        }
        Some("adam") => {
            let mut adam = wp::optim::Adam::new(&x, 1e-3)?;
            for iteration in 1..=1000 {
                let gradient = gradient(&x, 10, usize::MAX)?;
                adam.step(&mut x, &gradient)?;
                if [10, 100, 1000].contains(&iteration) {
                    println!("peak after {iteration} iterations: {} bytes", heap::peak());
                }
            }
        }
        Some("threads") => {
            let work = |scale: f32| {
                let x = Array::full(100, scale)?;
                for _ in 0..20_000 {
                    let slope = wp::value_and_gradient(|x| x.square()?.mul(3.0)?.sum(), &x)?.1;
                    assert_eq!(slope.get(99)?, 6.0 * scale);
                }
                Ok::<_, wp::Error>(())
            };
            for round in 1..=4 {
                std::thread::scope(|scope| {
                    (1..=8).for_each(|k| _ = scope.spawn(move || work(k as f32).unwrap()))
                });
                println!("peak after {round} x 8 x 20,000 gradients: {} bytes", heap::peak());
            }
        }
        Some("cg") => {
            heap::stop_counting();
            conjugate_gradients()?;
        }
        _ => eprintln!("usage: solvers checkpoint|adam|threads|cg"),
    }
    Ok(())
}
