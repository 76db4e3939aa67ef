//! Random draws have the moments of their distributions, and are the same everywhere.

use wp::prelude::*;
use wp::{curl_noise2, curl_noise3, launch, noise, noise_with_gradient, periodic_noise, tid};

use crate::support::{
    agrees_with_rustc, array, assert_close, finite_differences, has_right_gradient, input, points,
    sum_and_gradient, zeros,
};

#[test]
fn a_kernel_draws_what_the_host_does() {
    agrees_with_rustc!(
        (0..40).map(|k| k << (k % 50)),
        |stream: usize| -> (u64, i32, f16, f32, f64) {
            let mut rng = Rng::new(7, stream);
            (rng.next_u64(), rng.range(-3, 4), rng.uniform(), rng.uniform(), rng.uniform())
        }
    );
}

#[test]
fn draws_have_their_means_and_variances() {
    const DRAWS: usize = 40_000;
    #[wp::kernel]
    fn draw(cdf: &Array<f64>, y: &mut Array<[f64; 17]>) {
        let (mut rng, mut neighbour) = (Rng::new(1, tid()), Rng::new(1, tid() + 1));
        y[tid()] = [
            rng.uniform::<f64>() * neighbour.uniform::<f64>(),
            rng.uniform::<f64>() * rng.uniform::<f64>(),
            rng.uniform_in(2.0_f32, 8.0) as f64,
            rng.uniform::<bf16>().to_f64(),
            rng.range(-1, 3) as f64,
            rng.normal(),
            rng.poisson(3.0) as f64,
            rng.poisson(12.5) as f64,
            rng.poisson(4e4_f32) as f64,
            rng.sample_cdf(cdf) as f64,
            rng.in_triangle::<f64>().y,
            rng.in_cube::<f64, 3>().z,
            rng.on_circle::<f64>().y,
            rng.in_disk::<f64>().x,
            rng.on_sphere::<f64>().x,
            rng.on_hemisphere::<f64>().z,
            rng.in_hemisphere::<f64>().z,
        ];
    }
    let twelfth = 1.0 / 12.0;
    let moments = [
        (0.25, 7.0 / 144.0),
        (0.25, 7.0 / 144.0),
        (5.0, 3.0),
        (255.0 / 512.0, twelfth),
        (0.5, 1.25),
        (0.0, 1.0),
        (3.0, 3.0),
        (12.5, 12.5),
        (4e4, 4e4),
        (2.5, 0.75),
        (1.0 / 3.0, 1.0 / 18.0),
        (0.0, twelfth),
        (0.0, 0.5),
        (0.0, 0.25),
        (0.0, 1.0 / 3.0),
        (0.5, twelfth),
        (0.375, 19.0 / 320.0),
    ];
    let mut y = zeros(DRAWS);
    launch(DRAWS, draw(&array(&[0.0, 0.25, 0.25, 1.0]), &mut y)).unwrap();
    let (y, error) = (y.to_vec().unwrap(), 4.0 / (DRAWS as f64).sqrt());
    for (k, (mean, variance)) in moments.into_iter().enumerate() {
        let moment = |power| {
            y.iter().map(|draws| ((draws[k] - mean) / variance.sqrt()).powi(power)).sum::<f64>()
                / DRAWS as f64
        };
        assert!(
            moment(1).abs() < error && (moment(2) - 1.0).abs() < 1.6 * error,
            "draw {k}: {}, {}",
            moment(1),
            moment(2)
        );
    }
}

#[test]
fn an_adjoint_has_the_draws_of_its_kernel() {
    #[wp::kernel]
    fn weigh(x: &Array<f64>, draws: &mut Array<f64>, y: &mut Array<f64>) {
        let (mut rng, n) = (Rng::new(42, tid()), x.len() / y.len());
        for k in n * tid()..n * (tid() + 1) {
            let u = rng.uniform();
            draws[k] = u;
            y[tid()] += u * x[k] * x[k];
        }
    }
    for threads in [1, 3] {
        let (x, mut draws, mut y) = (input(&[0.5, 1.5, 2.0]), zeros(3), zeros(threads));
        let (_, gradient) =
            sum_and_gradient(&[&x], || launch(threads, weigh(&x, &mut draws, &mut y)).map(|()| y));
        let draws = draws.to_vec().unwrap();
        assert_close(&gradient, &[draws[0], 3.0 * draws[1], 4.0 * draws[2]], 1e-15);
    }
}

#[test]
fn noise_is_smooth_periodic_and_free_of_divergence() {
    for point in points::<3>().into_iter().map(|it| Vec3d::from(it) * 5.0) {
        let slopes = |f: &dyn Fn(Vec3d) -> f64| {
            finite_differences(point.as_ref(), |x| f(Vec3d::new(x[0], x[1], x[2])))
        };
        let (value, gradient) = noise_with_gradient(3, point);
        assert!(
            value != 0.0
                && value.abs() < 1.5
                && value != noise(4, point)
                && noise(3, point.round()) == 0.0
        );
        assert_close(gradient.as_ref(), &slopes(&|p| noise(3, p)), 1e-8);
        let periodic = |p| periodic_noise(3, p, Vec3i::new(2, 3, 7));
        assert_close(&[periodic(point + Vec3d::new(-4.0, 3.0, 7.0))], &[periodic(point)], 1e-13);
        let in_space = (0..3).map(|k| slopes(&|p| curl_noise3(1, p, 2, 2.0, 0.5)[k])[k]).sum();
        let in_plane = (0..2).map(|k| slopes(&|p| curl_noise2(1, p, 2, 2.0, 0.5)[k])[k]).sum();
        assert_close(&[in_space, in_plane], &[0.0; 2], 1e-7);
    }
    has_right_gradient!(points(), |x: [f64; 4]| {
        let p = Vec4d::from_array(x) * 3.0;
        noise(1, p) + curl_noise2(2, p.truncate().truncate(), 3, 2.0, 0.5).x
    });
}
