//! How near the default device's bandwidth streaming kernels come, and what a launch costs its host.

#[path = "../examples/workloads/kernels.rs"]
#[allow(dead_code, reason = "only the streaming kernels are timed")]
mod kernels;

use divan::Bencher;
use divan::counter::{BytesCount, ItemsCount};
use wp::prelude::*;
use wp::{Result, launch};

/// Far more than any cache holds.
const FLOATS: usize = 3 << 25;
/// Fewer than a GPU's queue holds, so the host never waits.
const LAUNCHES: usize = 500;

/// Times `work`, which reads or writes each of this many arrays once.
fn stream(bencher: Bencher, arrays: usize, mut work: impl FnMut() -> Result<()>) {
    let device = Device::current().unwrap();
    let mut run = || work().and_then(|()| device.synchronize()).unwrap();
    run();
    bencher.counter(BytesCount::of_many::<f32>(arrays * FLOATS)).bench_local(run);
}

/// Writing to a clone makes the device copy it.
#[divan::bench(sample_count = 20)]
fn copy(bencher: Bencher) {
    let x = Array::full(FLOATS, 1.0_f32).unwrap();
    stream(bencher, 2, || x.clone().set(0, 0.0));
}

#[divan::bench(sample_count = 20)]
fn saxpy(bencher: Bencher) {
    let [x, y, mut out] = [(); 3].map(|()| Array::full(FLOATS, 1.0).unwrap());
    stream(bencher, 3, || launch(FLOATS, kernels::saxpy(&x, &y, &mut out)));
}

#[divan::bench(sample_count = 20)]
fn particles(bencher: Bencher) {
    let [x, v, mut out] = [(); 3].map(|()| Array::full(FLOATS / 3, Vec3::ONE).unwrap());
    stream(bencher, 3, || launch(FLOATS / 3, kernels::particles(&x, &v, &mut out)));
}

#[divan::bench(sample_count = 20)]
fn wave(bencher: Bencher) {
    let shape = [FLOATS >> 13, 1 << 13];
    let [u, previous, c, mut out] = [(); 4].map(|()| Array::full(shape, 1.0).unwrap());
    stream(bencher, 4, || launch(shape, kernels::wave(&u, &previous, &c, &mut out)));
}

#[divan::bench(sample_size = 1)]
fn launches_without_waiting(bencher: Bencher) {
    let [x, y, mut out] = [(); 3].map(|()| Array::full(32, 1.0).unwrap());
    let idle = || x.device().synchronize().unwrap();
    bencher.counter(ItemsCount::new(LAUNCHES)).with_inputs(idle).bench_local_values(|()| {
        (0..LAUNCHES).for_each(|_| launch(32, kernels::saxpy(&x, &y, &mut out)).unwrap());
    });
}

fn main() {
    divan::main();
}
