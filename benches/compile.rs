//! The time of a first gradient, which is nearly all compilation, for kernels of growing size.

use std::time::Instant;

use wp::prelude::*;
use wp::{Result, launch, tid};

const THREADS: usize = 64;

#[wp::kernel]
fn product<const N: usize>(
    a: &Array<Matrix<f64, N, N>>,
    b: &Array<Matrix<f64, N, N>>,
    y: &mut Array<Matrix<f64, N, N>>,
) {
    y[tid()] = a[tid()] * b[tid()];
}

#[wp::kernel]
fn table<const N: usize>(a: &Array<f32>, b: &Array<f32>, y: &mut Array<f32>) {
    let mut table = [[0.5; N]; N];
    for i in 1..y.len() / 8 {
        for j in 1..y.len() / 8 {
            table[i][j] = a[i] * table[i - 1][j] + b[j] * table[i][j - 1];
        }
    }
    y[tid()] = table[5][tid() % 8];
}

fn first_gradient<T: Value>(
    name: &str,
    forward: impl Fn(&Array<T>, &Array<T>, &mut Array<T>) -> Result<()>,
) -> Result<()> {
    let [a, b] = [Array::zeros(THREADS)?.requires_grad(), Array::zeros(THREADS)?.requires_grad()];
    let (mut y, mut tape, start) = (Array::zeros(THREADS)?, Tape::new(), Instant::now());
    tape.record(|| forward(&a, &b, &mut y))?;
    tape.backward_with(&y, &a)?;
    println!("{name}: {:.1?}", start.elapsed());
    Ok(())
}

fn main() -> Result<()> {
    first_gradient("3x3 product", |a, b, y| launch(THREADS, product::<3>(a, b, y)))?;
    first_gradient("6x6 product", |a, b, y| launch(THREADS, product::<6>(a, b, y)))?;
    first_gradient("12x12 product", |a, b, y| launch(THREADS, product::<12>(a, b, y)))?;
    first_gradient("20x20 table", |a, b, y| launch(THREADS, table::<20>(a, b, y)))?;
    first_gradient("200x200 table", |a, b, y| launch(THREADS, table::<200>(a, b, y)))
}
