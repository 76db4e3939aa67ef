//! The kernels, and the functions that they share with the plain Rust beside them.

use wp::prelude::*;

pub type Hidden = Vector<f32, 16>;

/// The first of the three nodes along each axis that a particle touches, and their weights.
#[wp::func]
pub fn stencil(x: Vec3) -> ([usize; 3], [Vec3; 3]) {
    let cell = x.map(|x| (x - 0.5).floor());
    let f = x - cell;
    let (a, b, c) = (Vec3::splat(1.5) - f, f - Vec3::ONE, f - Vec3::splat(0.5));
    let weights = [0.5 * a * a, Vec3::splat(0.75) - b * b, 0.5 * c * c];
    ([cell.x as usize, cell.y as usize, cell.z as usize], weights)
}

#[wp::kernel]
pub fn splat(x: &Array<Vec3>, v: &Array<Vec3>, out: &mut Array<Vec3>) {
    let ([a, b, c], w) = stencil(x[wp::tid()]);
    for i in 0..3 {
        for j in 0..3 {
            for k in 0..3 {
                out[[a + i, b + j, c + k]] += w[i].x * w[j].y * w[k].z * v[wp::tid()];
            }
        }
    }
}

#[wp::kernel]
pub fn heat(u: &Array<f32>, out: &mut Array<f32>) {
    let ([i, j, k], last) = (wp::tid3(), u.dim(0) - 1);
    let mut around = u[[i.saturating_sub(1), j, k]] + u[[(i + 1).min(last), j, k]];
    around += u[[i, j.saturating_sub(1), k]] + u[[i, (j + 1).min(last), k]];
    around += u[[i, j, k.saturating_sub(1)]] + u[[i, j, (k + 1).min(last)]];
    out[[i, j, k]] = u[[i, j, k]] + 0.1 * (around - 6.0 * u[[i, j, k]]);
}

#[wp::func]
pub fn network(x: Vec4, w1: Matrix<f32, 16, 4>, w2: Matrix<f32, 16, 16>, w3: Hidden) -> f32 {
    w3.dot((w2 * (w1 * x).map(|z| z.tanh())).map(|z| z.tanh()))
}

#[wp::kernel]
pub fn mlp(
    x: &Array<Vec4>,
    w1: &Array<Matrix<f32, 16, 4>>,
    w2: &Array<Matrix<f32, 16, 16>>,
    w3: &Array<Hidden>,
    out: &mut Array<f32>,
) {
    out[wp::tid()] = network(x[wp::tid()], w1[0], w2[0], w3[0]);
}

#[wp::func]
pub fn swing(mut y: Vec2) -> Vec2 {
    let slope = |y: Vec2| Vec2::new(y.y, -y.x.sin() - 0.1 * y.y);
    for _ in 0..200 {
        y += 0.02 * slope(y + 0.01 * slope(y));
    }
    y
}

#[wp::kernel]
pub fn pendulum(start: &Array<Vec2>, out: &mut Array<Vec2>) {
    out[wp::tid()] = swing(start[wp::tid()]);
}

#[wp::kernel]
pub fn histogram(x: &Array<f32>, w: &Array<f32>, out: &mut Array<f32>) {
    let i = wp::tid();
    out[(x[i] * 256.0) as usize] += w[i];
}

#[wp::kernel]
pub fn rows(
    start: &Array<i32>,
    end: &Array<i32>,
    column: &Array<i32>,
    value: &Array<f32>,
    x: &Array<f32>,
    out: &mut Array<f32>,
) {
    let (i, mut total) = (wp::tid(), 0.0);
    for k in start[i] as usize..end[i] as usize {
        total += value[k] * x[column[k] as usize];
    }
    out[i] = total;
}

#[wp::func]
pub fn potential(p: Vec3d) -> f64 {
    let r = p.length();
    (-r).exp() / r + p.x.sin() * r.ln() + r.powf(p.y)
}

#[wp::kernel]
pub fn doubles(x: &Array<Vec3d>, out: &mut Array<f64>) {
    out[wp::tid()] = potential(x[wp::tid()]);
}

#[wp::kernel]
pub fn strided(a: &Array<f32>, b: &Array<f32>, c: &Array<f32>, out: &mut Array<f32>) {
    let [i, j] = wp::tid2();
    out[[i, j]] = a[[i, j]] * b[[j, i]] + c[[i, 2 * j]];
}

#[wp::kernel]
pub fn blur(image: &Array<Vec3>, taps: &Array<f32>, out: &mut Array<Vec3>) {
    let ([i, j], last, mut total) = (wp::tid2(), image.dim(0) - 1, Vec3::ZERO);
    for di in 0..5 {
        for dj in 0..5 {
            let (y, x) =
                ((i + di).saturating_sub(2).min(last), (j + dj).saturating_sub(2).min(last));
            total += taps[[di, dj]] * image[[y, x]];
        }
    }
    out[[i, j]] = total;
}

#[wp::func]
pub fn hash(i: usize) -> f32 {
    let mut h = i as u32;
    for _ in 0..8 {
        h = h.wrapping_mul(747796405).wrapping_add(2891336453);
        h ^= h >> ((h >> 28) + 4);
    }
    (h % 1000) as f32
}

#[wp::kernel]
pub fn hashing(x: &Array<f32>, out: &mut Array<f32>) {
    out[wp::tid()] = x[wp::tid()] * hash(wp::tid());
}
