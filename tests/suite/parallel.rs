//! Launches that are large enough to be split, and shapes that meet the edges of groups.

use wp::prelude::*;
use wp::{launch, tid};

use crate::support::{array, assert_close, input, random, sum_and_gradient, zeros};

#[wp::kernel]
fn histogram(keys: &Array<u32>, weight: f32, counts: &mut Array<u32>, sums: &mut Array<Vec3>) {
    let key = keys[tid()] as usize;
    counts[key] += 1;
    sums[key] -= Vec3::new(1.0, 2.0, weight * tid() as f32);
}

#[test]
fn adds_from_many_threads_are_all_kept() {
    for bins in [1, 7, 100_000] {
        let keys: Vec<_> =
            (0..1_000_003_u32).map(|k| k.wrapping_mul(2_654_435_761) % bins).collect();
        let mut want = vec![5; bins as usize];
        keys.iter().for_each(|&key| want[key as usize] += 1);
        let (mut counts, mut sums) = (Array::full(want.len(), 5).unwrap(), zeros(want.len()));
        launch(keys.len(), histogram(&array(&keys), 0.0, &mut counts, &mut sums)).unwrap();
        assert_eq!(counts.to_vec().unwrap(), want);
        assert!(
            sums.to_vec()
                .unwrap()
                .iter()
                .zip(want)
                .all(|(sum, count)| sum.y == -2.0 * (count - 5) as f32)
        );
    }
}

#[test]
fn sums_on_the_cpu_have_the_same_bits_on_every_run_and_host_thread() {
    let run = || {
        wp::with_device(Device::cpu(), || {
            let (keys, mut sums) = (array(&[0, 1, 2].repeat(100_000)), zeros(3));
            launch(keys.len(), histogram(&keys, 0.1, &mut zeros(3), &mut sums)).unwrap();
            sums.to_vec().unwrap()
        })
    };
    let first = run();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..5).for_each(|_| assert_eq!(run(), first)));
        }
    });
}

#[test]
fn a_long_sum_stays_accurate() {
    #[wp::kernel]
    fn tenths(sum: &mut Array<f32>) {
        sum[0] += 0.1;
    }
    if crate::support::is_debug() {
        return;
    }
    let mut sum = zeros(1);
    launch(20_000_000, tenths(&mut sum)).unwrap();
    assert_close(&[sum.item().unwrap().into()], &[2e6], 1e-4);
}

#[test]
fn a_thread_sees_its_own_adds_beside_shared_ones() {
    #[wp::kernel]
    fn both(a: &mut Array<u32>) {
        let own = 2 * tid() + 1;
        a[0] += 1;
        for k in 0..3 + a[own] {
            a[own + k as usize % 2] += a[own] + 1;
        }
    }
    let mut a = zeros(400_001);
    launch(200_000, both(&mut a)).unwrap();
    assert_eq!(a.to_vec().unwrap(), [vec![200_000], [3, 2].repeat(200_000)].concat());
}

#[wp::func]
fn neighbours(i: usize, n: usize) -> [usize; 4] {
    let mirrored = if i < n / 2 { i } else { n - 1 - i };
    [(i as i32 - 2).max(0) as usize, (i + 1).min(n - 1), (i + n - 1) % n, mirrored]
}

#[test]
fn stencils_are_right_at_every_edge() {
    #[wp::kernel]
    fn blur(x: &Array<f64>, y: &mut Array<f64>) {
        let [row, i] = wp::tid2();
        let [a, b, c, d] = neighbours(i, x.dim(1));
        y[[row, i]] = x[[row, a]] + 2.0 * x[[row, b]] + 3.0 * x[[row, c]] + 4.0 * x[[row, d]];
    }
    for (rows, n) in (1..36).map(|n| (2, n)).chain([(300, 257), (2, 40_001)]) {
        let values = random(rows * n, 3);
        let (mut want, mut slopes) = (vec![0.0; rows * n], vec![0.0; rows * n]);
        for (position, sum) in want.iter_mut().enumerate() {
            for (weight, column) in
                [1.0, 2.0, 3.0, 4.0].into_iter().zip(neighbours(position % n, n))
            {
                *sum += weight * values[position / n * n + column];
                slopes[position / n * n + column] += weight;
            }
        }
        let (x, mut y) =
            (input(&values).reshape([rows, n]).unwrap(), Array::zeros([rows, n]).unwrap());
        let (_, gradient) =
            sum_and_gradient(&[&x], || launch([rows, n], blur(&x, &mut y)).map(|()| y.clone()));
        assert_close(&y.to_vec().unwrap(), &want, 1e-14);
        assert_close(&gradient, &slopes, 0.0);
    }
}

#[test]
fn an_adjoint_keeps_as_many_iterations_as_there_are() {
    #[wp::kernel]
    fn decay(rate: &Array<f64>, y: &mut Array<f64>) {
        let mut amount = 1.0;
        for _ in 0..tid() * 50_000 {
            amount *= rate[tid()];
        }
        y[tid()] = amount;
    }
    let (rate, mut y) = (input(&[0.99999; 5]), zeros(5));
    let (_, gradient) = sum_and_gradient(&[&rate], || launch(5, decay(&rate, &mut y)).map(|()| y));
    let want = [0.0, 5e4, 1e5, 1.5e5, 2e5].map(|steps| steps * 0.99999_f64.powf(steps - 1.0));
    assert_close(&gradient, &want, 1e-9);
}
