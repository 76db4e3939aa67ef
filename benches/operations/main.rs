//! Times array operations. `compare.py` runs this beside NumPy and JAX.
//!
//! Each line has a name, an axis, a size, the sum of the result's magnitudes, and the microseconds
//! of the operation and of it with its gradient.

use std::time::{Duration, Instant};

use wp::Result;
use wp::prelude::*;

type A = Array<f32>;

/// The arguments that the operations choose from.
struct Given {
    y: A,
    index: Array<i32>,
    axis: isize,
}

type Operation = fn(&A, &Given) -> Result<A>;

fn heads(x: &A) -> Result<A> {
    let side = x.dim(0).min(100);
    x.reshape([x.len() / (side * side), side, side])
}

const PLAIN: &[(&str, Operation)] = &[
    ("add", |x, it| x + &it.y),
    ("mul", |x, it| x * &it.y),
    ("exp", |x, _| x.exp()),
    ("ln", |x, _| x.ln()),
    ("tanh", |x, _| x.tanh()),
    ("relu", |x, _| x.relu()),
    ("sigmoid", |x, _| x.sigmoid()),
    ("select", |x, it| x.greater(&it.y)?.select(x, &it.y)),
    ("transpose", |x, _| x.transpose()?.contiguous()),
    ("triu", |x, _| x.triu(0)),
    ("max_pool2d", |x, _| x.max_pool2d([2, 2], [2, 2])),
    ("matmul", |x, it| x.matmul(&it.y.transpose()?)),
    ("attention", |x, it| wp::attention(&heads(x)?, &heads(&it.y)?, &heads(x)?)),
];

const ALONG_AN_AXIS: &[(&str, Operation)] = &[
    ("sum", |x, it| x.sum_over(it.axis)),
    ("mean", |x, it| x.mean_over(it.axis)),
    ("prod", |x, it| x.prod_over(it.axis)),
    ("max", |x, it| x.max_over(it.axis)),
    ("argmax", |x, it| x.argmax_over(it.axis)?.cast()),
    ("var", |x, it| x.var_over(it.axis, 0)),
    ("cumsum", |x, it| x.cumsum(it.axis)),
    ("softmax", |x, it| x.softmax(it.axis)),
    ("sort", |x, it| x.sort(it.axis)),
    ("flip", |x, it| x.flip(it.axis)?.contiguous()),
    ("concatenate", |x, it| A::concatenate(&[x, &it.y], it.axis)),
    ("repeat", |x, it| x.repeat(2, it.axis)),
    ("gather", |x, it| x.gather(it.axis, &it.index)),
    ("scatter_add", |x, it| it.y.scatter_add(it.axis, &it.index, x)),
];

fn best_microseconds<R>(call: impl Fn() -> Result<R>) -> Result<f64> {
    call()?;
    let (began, mut best, mut calls) = (Instant::now(), Duration::MAX, 0);
    while calls < 2 || began.elapsed() < Duration::from_millis(50) {
        let start = Instant::now();
        call()?;
        (best, calls) = (best.min(start.elapsed()), calls + 1);
    }
    Ok(best.as_secs_f64() * 1e6)
}

/// Numbers near one, whose products stay finite.
fn noise(shape: [usize; 2], seed: u32) -> Result<A> {
    let number = |k: u32| {
        (k + seed).wrapping_mul(k + 7).wrapping_mul(2_654_435_761) as f32 / 2f32.powi(35) + 0.9375
    };
    A::from_slice(&(0..(shape[0] * shape[1]) as u32).map(number).collect::<Vec<_>>())?
        .reshape(shape)
}

fn main() -> Result<()> {
    let chosen: Vec<_> = std::env::args().skip(1).collect();
    for shape in [[10, 10], [100, 100], [2500, 4000]] {
        let (x, y) = (noise(shape, 1)?, noise(shape, 2)?);
        for (axis, operations) in [(0, PLAIN), (0, ALONG_AN_AXIS), (1, ALONG_AN_AXIS)] {
            let index = y.sub(0.9375)?.mul(8.0 * (shape[axis] - 1) as f32)?.floor_to()?;
            let (given, marked) =
                (Given { y: y.clone(), index, axis: axis as isize }, x.clone().requires_grad());
            for (name, operation) in operations
                .iter()
                .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|it| it == name))
            {
                let seed = operation(&x, &given)?;
                let forward = best_microseconds(|| operation(&x, &given))?;
                let gradient = best_microseconds(|| {
                    let mut tape = Tape::new();
                    let output = tape.record(|| operation(&marked, &given))?;
                    tape.backward_with(&output, &seed)?.wrt(&marked)
                })?;
                println!(
                    "{name} {axis} {} {} {forward} {gradient}",
                    x.len(),
                    seed.abs()?.sum()?.item()?
                );
            }
        }
    }
    Ok(())
}
