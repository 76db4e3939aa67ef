//! A whole simulation, with reused buffers and updates in place.

use wp::prelude::*;

const GRAVITY: Vec3 = Vec3::new(0.0, -9.8, 0.0);

#[derive(Clone, Copy, wp::Value)]
struct Spring {
    a: u32,
    b: u32,
    rest: f32,
}

#[wp::func] // callable from kernels, from other crates' kernels and from host code
fn pull(d: Vec3, rest: f32) -> Vec3 {
    d * (1.0 - rest / d.length())
}

#[wp::kernel]
fn forces(springs: &Array<Spring>, k: &Array<f32>, x: &Array<Vec3>, f: &mut Array<Vec3>) {
    let s = springs[wp::tid()];
    let (a, b) = (s.a as usize, s.b as usize);
    let force = k[0] * pull(x[b] - x[a], s.rest);
    f[a] += force; // `+=` and `-=` on an array element are safe from any number of threads
    f[b] -= force;
}

#[wp::kernel]
fn advance(f: &Array<Vec3>, dt: f32, x: &mut Array<Vec3>, v: &mut Array<Vec3>) {
    let i = wp::tid();
    v[i] += (f[i] + GRAVITY) * dt;
    x[i] += v[i] * dt;
}

#[wp::kernel]
fn misfit<T: Float, const N: usize>(
    x: &Array<Vector<T, N>>,
    goal: &Array<Vector<T, N>>,
    loss: &mut Array<T>,
) {
    let i = wp::tid();
    loss[0] += (x[i] - goal[i]).length_squared();
}

fn slope(springs: &Array<Spring>, start: &Array<Vec3>, goal: &Array<Vec3>) -> wp::Result<f32> {
    let n = start.len();
    let k = Array::from_slice(&[40.0f32])?.requires_grad();
    let (mut x, mut v, mut f) = (start.clone(), Array::zeros(n)?, Array::zeros(n)?);
    let mut loss = Array::zeros(1)?;

    let mut tape = Tape::new();
    tape.record(|| {
        for _ in 0..500 {
            // buffers reused and updated in place: the gradient is still right
            f.fill(Vec3::ZERO)?;
            wp::launch(springs.len(), forces(springs, &k, &x, &mut f))?;
            wp::launch(n, advance(&f, 1e-3, &mut x, &mut v))?;
        }
        wp::launch(n, misfit(&x, goal, &mut loss))
    })?;
    let grads = tape.backward(&loss)?;
    grads.wrt(&k)?.item()
}

#[test]
fn the_slope_of_a_simulation_matches_finite_differences() {
    let springs: Vec<_> = (0..12).map(|a| Spring { a, b: (a + 1) % 12, rest: 0.4 }).collect();
    let ring = |k: usize| Vec3::new((k as f32 * 0.5).cos(), (k as f32 * 0.5).sin(), 0.1 * k as f32);
    let (start, goal): (Vec<_>, Vec<_>) = (0..12).map(|k| (ring(k), ring(k + 1))).unzip();

    let loss = |k: &[f64]| {
        let wide = |v: Vec3| Vec3d::from_array(v.to_array().map(f64::from));
        let (mut x, mut v) =
            (start.iter().copied().map(wide).collect::<Vec<_>>(), [Vec3d::ZERO; 12]);
        for _ in 0..500 {
            for s in &springs {
                let d = x[s.b as usize] - x[s.a as usize];
                let impulse = d * (1e-3 * k[0] * (1.0 - f64::from(s.rest) / d.length()));
                v[s.a as usize] += impulse;
                v[s.b as usize] -= impulse;
            }
            for (x, v) in x.iter_mut().zip(&mut v) {
                *v += wide(GRAVITY) * 1e-3;
                *x += *v * 1e-3;
            }
        }
        x.iter().zip(&goal).map(|(x, &goal)| x.distance_squared(wide(goal))).sum()
    };
    let want = crate::support::finite_differences(&[40.0], loss)[0];

    let [start, goal] = [&start, &goal].map(|points| Array::from_slice(points).unwrap());
    let got = f64::from(slope(&Array::from_slice(&springs).unwrap(), &start, &goal).unwrap());
    assert!((got / want - 1.0).abs() < 1e-3, "got {got}, want {want}");
}
