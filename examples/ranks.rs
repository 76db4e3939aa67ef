//! A wave on a grid whose rows are shared among MPI ranks. Each rank checks its gradient against
//! that of the whole grid in one process.
//!
//! ```sh
//! cargo build --release --features mpi --example ranks && mpirun -n 2 target/release/examples/ranks
//! ```

use mpi::traits::Communicator;
use wp::prelude::*;
use wp::{Result, launch};

type Field = Array<f64>;

const ROWS: usize = 12;
const COLUMNS: usize = 40;

/// `padded` has one more row at each end.
#[wp::kernel]
fn accelerate(padded: &Field, v: &mut Field) {
    let [i, j] = wp::tid2();
    let along = padded[[i + 1, (j + 1) % COLUMNS]] + padded[[i + 1, (j + COLUMNS - 1) % COLUMNS]];
    v[[i, j]] += 0.2 * (padded[[i, j]] + padded[[i + 2, j]] + along - 4.0 * padded[[i + 1, j]]);
}

fn energy(mut u: Field, pad: impl Fn(&Field) -> Result<Field>) -> Result<Field> {
    let mut v = u.zeros_like()?;
    for _ in 0..50 {
        launch(u.shape(), accelerate(&pad(&u)?, &mut v))?;
        u = (u + &v)?;
    }
    u.square()?.sum()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let universe = mpi::initialize().ok_or("MPI has started already")?;
    let (rank, ranks) = (universe.world().rank() as usize, universe.world().size() as usize);
    let (whole, own, edge) = (
        Field::randn([ranks * ROWS, COLUMNS], 0)?,
        s![rank * ROWS..(rank + 1) * ROWS],
        Field::zeros([1, COLUMNS])?,
    );

    // Every rank has the same loss, and the gradient is that of their sum.
    let shared =
        |u| wp::mpi::all_reduce(&energy(u, |u| wp::mpi::with_halo(u, 1))?)?.sqrt()? / ranks as f64;
    let alone = |u| energy(u, |u| Field::concatenate(&[&edge, u, &edge], 0))?.sqrt();
    let got = wp::value_and_gradient(shared, &whole.slice(&own)?)?.1;
    let error =
        got.sub(wp::value_and_gradient(alone, &whole)?.1.slice(&own)?)?.abs()?.max()?.item()?;
    println!("rank {rank} of {ranks}: the gradients differ by {error:.1e}");
    assert!(error < 1e-13 && got.abs()?.max()?.item()? > 1e-3);
    Ok(())
}
