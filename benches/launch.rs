//! What a launch costs when its kernel does next to nothing: three arrays and a number, 8 threads.

use divan::Bencher;
use divan::counter::ItemsCount;
use wp::prelude::*;

const THREADS: usize = 8;
const LAUNCHES: usize = 1000;

#[wp::kernel]
fn axpy(a: f32, x: &Array<f32>, y: &Array<f32>, out: &mut Array<f32>) {
    let i = wp::tid();
    out[i] = a * x[i] * y[i] + y[i];
}

/// Launches in a chain, each reading the output of the one before.
fn chain(x: &Array<f32>, [from, to]: &mut [Array<f32>; 2]) -> wp::Result<()> {
    for _ in 0..LAUNCHES {
        wp::launch(THREADS, axpy(0.0, x, from, to))?;
        std::mem::swap(from, to);
    }
    Ok(())
}

fn arrays() -> (Array<f32>, [Array<f32>; 2]) {
    let ones = || Array::full(THREADS, 1.0).unwrap();
    (ones().requires_grad(), [ones(), ones()])
}

#[divan::bench]
fn thousand_plain(bencher: Bencher) {
    let (x, mut state) = arrays();
    bencher.counter(ItemsCount::new(LAUNCHES)).bench_local(|| chain(&x, &mut state).unwrap());
}

/// Includes making and dropping the tape.
#[divan::bench]
fn thousand_recorded(bencher: Bencher) {
    let (x, mut state) = arrays();
    bencher
        .counter(ItemsCount::new(LAUNCHES))
        .bench_local(|| Tape::new().record(|| chain(&x, &mut state)).unwrap());
}

#[divan::bench]
fn thousand_backward(bencher: Bencher) {
    let ((x, mut state), mut tape) = (arrays(), Tape::new());
    tape.record(|| chain(&x, &mut state)).unwrap();
    bencher
        .counter(ItemsCount::new(LAUNCHES))
        .bench_local(|| tape.backward_with(&state[0], &x).unwrap());
}

fn main() {
    divan::main();
}
