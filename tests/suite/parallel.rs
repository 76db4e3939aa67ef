//! Launches that are large enough to be split, and shapes that meet the edges of groups.

use wp::prelude::*;
use wp::{launch, tid};

use crate::support::{array, assert_close, assert_error, input, random, sum_and_gradient, zeros};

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
    for (rows, n) in
        (1..36).chain([63, 65, 81, 82, 130, 150]).map(|n| (2, n)).chain([(300, 257), (2, 40_001)])
    {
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

/// Ranges of rows that are far apart never meet, so they need no private copies.
#[test]
fn adds_to_nearby_rows_are_all_kept() {
    #[wp::kernel]
    fn spread(reach: usize, y: &mut Array<u32>, total: &mut Array<u32>) {
        let [i, j] = wp::tid2();
        for step in 0..2 * reach + 1 {
            y[[(i + step).saturating_sub(reach).min(y.dim(0) - 1), j]] += 1;
        }
        total[0] += 1;
    }
    for (rows, columns, reach) in [(700, 300, 1), (700, 300, 30), (3, 70_001, 2), (70_001, 3, 2)] {
        let (mut y, mut total) = (Array::zeros([rows, columns]).unwrap(), zeros(1));
        launch([rows, columns], spread(reach, &mut y, &mut total)).unwrap();
        let mut want = vec![0; rows];
        for (i, step) in (0..rows).flat_map(|i| (0..=2 * reach).map(move |step| (i, step))) {
            want[(i + step).saturating_sub(reach).min(rows - 1)] += 1;
        }
        let y = y.to_vec().unwrap();
        assert!(y.chunks(columns).zip(want).all(|(row, want)| row.iter().all(|&n| n == want)));
        assert_eq!(total.item().unwrap() as usize, rows * columns);
    }
}

#[test]
fn indices_that_come_in_runs_are_like_any_others() {
    #[wp::kernel]
    fn moved(from: &Array<i32>, to: &Array<u32>, x: &Array<f64>, y: &mut Array<f64>) {
        y[to[tid()] as usize] += x[from[tid()] as usize] * tid() as f64;
    }
    let (n, values) = (1000, random(1000, 4));
    let from: Vec<_> = (0..n).map(|k| if k % 150 == 149 { 3 } else { k % 410 }).collect();
    let to: Vec<_> = (0..n as u32).map(|k| (k + 7) % 333).collect();
    let (mut want, mut slopes) = (vec![0.0; n as usize], vec![0.0; n as usize]);
    for (k, (&from, &to)) in from.iter().zip(&to).enumerate() {
        want[to as usize] += values[from as usize] * k as f64;
        slopes[from as usize] += k as f64;
    }
    let (x, mut y, to) = (input(&values), zeros(want.len()), array(&to));
    let (_, gradient) = sum_and_gradient(&[&x], || {
        launch(to.len(), moved(&array(&from), &to, &x, &mut y)).map(|()| y.clone())
    });
    assert_close(&y.to_vec().unwrap(), &want, 1e-12);
    assert_close(&gradient, &slopes, 0.0);

    let past_the_end: Vec<_> = (1..=n).collect();
    let result = launch(to.len(), moved(&array(&past_the_end), &to, &x, &mut y));
    assert_error(result.and_then(|()| y.to_vec()), &["thread [999]", "index 1000"]);
}

/// These arrays are large enough for stores to bypass the cache. The slope of `y` is the seed itself.
#[test]
fn results_and_gradients_too_large_for_the_cache_are_whole() {
    #[wp::kernel]
    fn axpy(x: &Array<Vec3>, y: &Array<Vec3>, out: &mut Array<Vec3>) {
        out[tid()] = 2.0 * x[tid()] + y[tid()];
    }
    if Device::current().unwrap() != Device::cpu() {
        return;
    }
    let values: Vec<_> = (0..750_001).map(|k| Vec3::new(k as f32, 1.0, -k as f32)).collect();
    let (x, y, seed) = (input(&values), input(&values), array(&values));
    let (mut out, mut tape) = (zeros(values.len()), Tape::new());
    tape.record(|| launch(values.len(), axpy(&x, &y, &mut out))).unwrap();
    let gradients = tape.backward_with(&out, &seed).unwrap();
    let mut of_y = gradients.wrt(&y).unwrap();
    for (got, factor) in [(&out, 3.0), (&gradients.wrt(&x).unwrap(), 2.0), (&of_y, 1.0)] {
        assert!(got.iter().zip(&values).all(|(&got, &value)| got == value * factor));
    }
    of_y.fill(Vec3::ZERO).unwrap();
    assert!(seed.iter().eq(&values));
}

#[test]
#[ignore = "the next test runs it on each tier"]
fn digest() {
    #[wp::kernel]
    fn busy(x: &Array<Mat33>, y: &mut Array<f32>) {
        let (m, mut rng) = (x[tid()], Rng::new(1, tid()));
        let mut sum =
            m.svd().1.length() + wp::noise(1, m.row(0)) + f16::from_f32(m.trace()).to_f32();
        while sum < 9.0 {
            sum += (sum * rng.normal::<f32>()).sin().exp()
                + sum.atan2(m.determinant()).abs().powf(1.3);
        }
        y[tid()] = sum;
    }
    let entries = random(9 * 1001, 5);
    let matrix = |entries: &[f64]| Mat33::from_fn(|r, c| entries[3 * r + c] as f32);
    let x = input(&entries.chunks(9).map(matrix).collect::<Vec<_>>());
    let (mut y, mut tape) = (zeros(x.len()), Tape::new());
    tape.record(|| launch(x.len(), busy(&x, &mut y))).unwrap();
    let slopes = tape.backward_with(&y, &y).unwrap().wrt(&x).unwrap();
    println!("digest {:?} {:?}", y.to_vec().unwrap(), slopes.to_vec().unwrap());
}

#[test]
fn every_tier_gives_each_thread_the_same_bits() {
    let digest = |tier| {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.args(["--ignored", "--nocapture", "parallel::digest"]);
        let output = command.env("WP_CPU", tier).env("WP_DEVICE", "cpu").output().unwrap();
        let [text, errors] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        let digest = text.lines().find_map(|line| Some(line.split_once("digest [")?.1.to_owned()));
        assert!(digest.is_some() || errors.contains("this machine cannot run"), "{errors}");
        digest
    };
    let want = digest("cranelift").unwrap();
    for tier in ["avx2", "avx512"] {
        assert!(digest(tier).is_none_or(|got| got == want), "{tier} differs");
    }
}

/// The diagonal breaks the interior version's assumptions in a different place in each row.
#[test]
fn every_thread_of_short_rows_runs_once() -> wp::Result<()> {
    #[wp::kernel]
    fn mark(y: &mut Array<usize>) {
        let [i, j, k] = wp::tid3();
        y[[i, j, k]] += if k + 40 < 3 * j { i + 1 } else { (k + 1).min(y.dim(2) - 1) };
    }
    for shape @ [planes, rows, width] in
        [[3, 70, 100], [50, 1, 16], [2, 90, 33], [7, 5, 3], [1, 200, 192]]
    {
        let mut y = Array::zeros(shape)?;
        launch(shape, mark(&mut y))?;
        let want = |n: usize| {
            let [i, j, k] = [n / width / rows, n / width % rows, n % width];
            if k + 40 < 3 * j { i + 1 } else { (k + 1).min(width - 1) }
        };
        assert!(y.to_vec()?.into_iter().eq((0..planes * rows * width).map(want)), "for {shape:?}");
    }
    Ok(())
}
