//! What sets a GPU apart from the CPU. Each test holds on every device.

use wp::prelude::*;
use wp::{Result, launch, tid, with_device};

use crate::support::{array, assert_close, assert_error, input, sum_and_gradient, zeros};

#[wp::kernel]
fn square(x: &Array<f64>, y: &mut Array<f64>) {
    y[tid()] += x[tid()] * x[tid()];
}

/// The CPU, the default device, and a second GPU if the default is one and there are two.
fn devices() -> Vec<Device> {
    let mut devices = vec![Device::cpu(), Device::current().unwrap()];
    devices.dedup();
    devices.extend(devices.get(1).and_then(|_| Device::cuda(1).ok()));
    devices
}

#[test]
fn gradients_cross_devices() {
    let x = input(&[1.5, -1.0]);
    let (sum, gradient) = sum_and_gradient(&[&x], || {
        let mut y = x.clone();
        for device in devices() {
            y = y.to(device)?;
            launch(2, square(&x.to(device)?, &mut y))?;
        }
        y.to(x.device())
    });
    let n = devices().len() as f64;
    assert_eq!((sum, gradient), (0.5 + 3.25 * n, vec![1.0 + 3.0 * n, 1.0 - 2.0 * n]));
}

#[test]
fn a_launch_has_one_device() -> Result<()> {
    for pair in devices().windows(2) {
        let [x, mut y] = [0, 1].map(|k| with_device(pair[k], || array(&[3.0])));
        let places = [format!("`x` is on {}", pair[0]), format!("`y` is on {}", pair[1])];
        assert_error(launch(1, square(&x, &mut y)), &["`square`", &places[0], &places[1]]);
        assert_eq!(y.item()?, 3.0);
    }
    assert!(Device::cuda(200).is_err());
    Ok(())
}

#[test]
fn a_fault_reaches_its_own_thread_and_whoever_takes_its_output() -> Result<()> {
    let (device, bystander) = (Device::current()?, array(&[4.0]));
    let faulty = || {
        let mut y = zeros(2);
        launch(2, square(&zeros(1), &mut y)).map(|()| y)
    };
    let passed_on = std::thread::spawn(faulty).join().unwrap();
    assert_eq!(bystander.item()?, 4.0);
    let used = passed_on.and_then(|y| launch(2, square(&y, &mut zeros(2))));
    assert_error(used, &["thread [1]"]);

    assert_error(faulty().and_then(|_| device.synchronize()), &["thread [1]"]);
    device.synchronize()
}

#[test]
fn a_tape_is_spoiled_by_its_own_faults_alone() -> Result<()> {
    let (x, mut y, mut good, mut bad) = (input(&[3.0]), zeros(1), Tape::new(), Tape::new());
    good.record(|| launch(1, square(&x, &mut y)))?;
    let mut z = zeros(1);
    let launched = bad.record(|| launch(2, square(&x, &mut z)));
    let gradients = good.backward(&y)?;
    assert_error(bad.backward(&z), &["cannot run backward", "thread [1]"]);
    assert_error(launched.and_then(|()| x.device().synchronize()), &["thread [1]"]);
    assert_eq!(gradients.wrt(&x)?.item()?, 6.0);
    Ok(())
}

#[test]
fn adds_are_all_kept_however_they_collide() -> Result<()> {
    #[wp::kernel]
    fn count(run: usize, bins: &mut Array<(u8, i16, i64, f64)>) {
        if tid() % 7 != 3 {
            let k = tid() / run % bins.len();
            let bin = &mut bins[k];
            bin.0 += 1;
            bin.1 -= 3;
            bin.2 -= 1 << 40;
            bin.3 += 0.5;
        }
    }
    const THREADS: usize = 20_011;
    for (run, len) in [(1, 1), (1, 5), (3, 5), (3, 9000), (50, 9000), (1, 30_000)] {
        let mut counts = vec![0_i64; len];
        (0..THREADS).filter(|k| k % 7 != 3).for_each(|k| counts[k / run % len] += 1);
        let want: Vec<_> =
            counts.iter().map(|&n| (n as u8, (-3 * n) as i16, -n << 40, n as f64 / 2.0)).collect();
        let mut bins = zeros(len);
        launch(THREADS, count(run, &mut bins))?;
        assert!(bins.to_vec()? == want, "runs of {run} in {len} bins");
    }
    Ok(())
}

#[test]
fn every_axis_of_a_grid_is_counted_right() -> Result<()> {
    #[wp::kernel]
    fn number(y: &mut Array<[usize; 4]>) {
        y[wp::tid4()] = wp::tid4();
    }
    for shape @ [_, b, c, d] in [[1, 1, 1, 1], [3, 1, 7, 64], [2, 33, 5, 129], [70, 3, 2, 1]] {
        let mut y = Array::zeros(shape)?;
        launch(shape, number(&mut y))?;
        assert!(
            (0..)
                .zip(y.to_vec()?)
                .all(|(k, got)| got == [k / d / c / b, k / d / c % b, k / d % c, k % d])
        );
    }
    Ok(())
}

#[test]
fn an_argument_may_be_larger_than_a_gpu_takes() -> Result<()> {
    #[wp::kernel]
    fn pick(table: [u16; 600], y: &mut Array<u16>) {
        y[tid()] = table[tid() * 299];
    }
    let mut y = zeros(3);
    launch(3, pick(std::array::from_fn(|k| k as u16 + 1), &mut y))?;
    assert_eq!(y.to_vec()?, [1, 300, 599]);
    Ok(())
}

#[test]
fn loops_of_every_length_are_reversed() {
    #[wp::kernel]
    fn grow(x: &Array<f64>, y: &mut Array<f64>) {
        let mut s = x[tid()];
        for k in 0..tid() {
            for _ in 0..if k == 1 { 150 } else { 1 } {
                s /= 1.0 + s * s * 0.01;
            }
        }
        y[tid()] = s;
    }
    let (x, mut y) = (input(&[0.7; 300]), zeros(300));
    let (_, gradient) = sum_and_gradient(&[&x], || launch(300, grow(&x, &mut y)).map(|()| y));
    let slope = |trips: usize| {
        let step = |(s, slope): (f64, f64), _| {
            let scale = 1.0 + s * s * 0.01;
            (s / scale, slope * (2.0 - scale) / (scale * scale))
        };
        (0..trips + if trips > 1 { 149 } else { 0 }).fold((0.7, 1.0), step).1
    };
    assert_close(&gradient, &(0..300).map(slope).collect::<Vec<_>>(), 1e-12);
}

#[test]
fn names_and_messages_stay_out_of_the_code() {
    #[wp::kernel]
    fn größe(r#struct: &Array<f32>, int: f32, threads: &mut Array<f32>) {
        assert!(int > 0.0, "*/ \" \\\n#error \0");
        threads[0] = r#struct[0];
    }
    let (x, mut y) = (zeros(1), zeros(1));
    let source = größe(&x, 0.0, &mut y).inspect().unwrap().cuda();
    assert!(source.is_ascii() && !source.contains("#error"));
    assert_error(
        launch(1, größe(&x, 0.0, &mut y)).and_then(|()| y.item()),
        &["`größe`", "*/ \" \\\n#error \0"],
    );
}
