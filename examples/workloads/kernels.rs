//! The kernels of the ten workloads.

use wp::prelude::*;

#[wp::kernel]
pub fn saxpy(x: &Array<f32>, y: &Array<f32>, out: &mut Array<f32>) {
    let i = wp::tid();
    out[i] = 2.5 * x[i] + y[i];
}

#[wp::kernel]
pub fn elementwise(x: &Array<f32>, out: &mut Array<f32>) {
    let i = wp::tid();
    let v = x[i];
    out[i] = (-v * v).exp() * (3.0 * v).sin() + (1.0 + v * v).ln();
}

#[wp::kernel]
pub fn particles(x: &Array<Vec3>, v: &Array<Vec3>, out: &mut Array<Vec3>) {
    let i = wp::tid();
    let u = v[i];
    out[i] = x[i] + (u + (Vec3::new(0.0, -9.8, 0.0) - 0.1 * u.length() * u) * 0.1) * 0.1;
}

#[wp::kernel]
pub fn nbody(x: &Array<Vec3>, m: &Array<f32>, out: &mut Array<Vec3>) {
    let i = wp::tid();
    let p = x[i];
    let mut acceleration = Vec3::ZERO;
    for j in 0..x.len() {
        let d = x[j] - p;
        let inverse = 1.0 / (d.dot(d) + 0.01).sqrt();
        acceleration += d * (m[j] * inverse * inverse * inverse);
    }
    out[i] = acceleration;
}

#[wp::kernel]
pub fn springs(
    a: &Array<i32>,
    b: &Array<i32>,
    x: &Array<Vec3>,
    rest: &Array<f32>,
    k: &Array<f32>,
    out: &mut Array<Vec3>,
) {
    let s = wp::tid();
    let (a, b) = (a[s] as usize, b[s] as usize);
    let d = x[b] - x[a];
    let length = d.length();
    let force = d * (k[s] * (length - rest[s]) / length);
    out[a] += force;
    out[b] -= force;
}

#[wp::kernel]
pub fn wave(u: &Array<f32>, prev: &Array<f32>, c: &Array<f32>, out: &mut Array<f32>) {
    let [i, j] = wp::tid2();
    let rows = u[[i.saturating_sub(1), j]] + u[[(i + 1).min(u.dim(0) - 1), j]];
    let cols = u[[i, j.saturating_sub(1)]] + u[[i, (j + 1).min(u.dim(1) - 1)]];
    let (mid, speed) = (u[[i, j]], c[[i, j]]);
    out[[i, j]] = 2.0 * mid - prev[[i, j]] + speed * speed * (rows + cols - 4.0 * mid);
}

#[wp::kernel]
pub fn tets(tet: &Array<Vec4i>, x: &Array<Vec3>, rest_inv: &Array<Mat33>, out: &mut Array<f32>) {
    let e = wp::tid();
    let t = tet[e];
    let base = x[t[0] as usize];
    let edges = [x[t[1] as usize] - base, x[t[2] as usize] - base, x[t[3] as usize] - base];
    let f = Mat33::from_cols(edges) * rest_inv[e];
    let log_j = f.determinant().ln();
    out[0] += 0.5 * (f.ddot(f) - 3.0) - log_j + 2.0 * log_j * log_j;
}

#[wp::kernel]
pub fn skinning(
    x: &Array<Vec3>,
    bone: &Array<Vec4i>,
    w: &Array<Vec4>,
    q: &Array<Quat>,
    t: &Array<Vec3>,
    out: &mut Array<Vec3>,
) {
    let i = wp::tid();
    let (p, ids, weights) = (x[i], bone[i], w[i]);
    let mut blended = Vec3::ZERO;
    for k in 0..4 {
        let id = ids[k] as usize;
        blended += weights[k] * (q[id].rotate(p) + t[id]);
    }
    out[i] = blended;
}

#[wp::kernel]
pub fn raymarch(
    origin: &Array<Vec3>,
    center: &Array<Vec3>,
    density: &Array<f32>,
    out: &mut Array<f32>,
) {
    let i = wp::tid();
    let (mut light, mut depth) = (1.0, 0.0);
    for s in 0..64 {
        if light < 0.01 {
            break;
        }
        let z = s as f32 / 32.0;
        let p = origin[i] + Vec3::new(0.0, 0.0, z);
        let mut sigma: f32 = 0.0;
        for k in 0..center.len() {
            sigma += density[k] * (-8.0 * (p - center[k]).length_squared()).exp();
        }
        let alpha = 1.0 - (-sigma / 32.0).exp();
        depth += light * alpha * z;
        light *= 1.0 - alpha;
    }
    out[i] = depth;
}

#[wp::func]
fn pull(d: Vec3) -> Vec3 {
    d * (1.0 - 1.0 / d.length())
}

#[wp::kernel]
pub fn rollout(
    x: &Array<Vec3>,
    v: &Array<Vec3>,
    x_next: &mut Array<Vec3>,
    v_next: &mut Array<Vec3>,
) {
    let i = wp::tid();
    let mut f = Vec3::ZERO;
    if i + 1 < x.len() {
        f += pull(x[i + 1] - x[i]);
    }
    if i > 0 {
        f += pull(x[i - 1] - x[i]);
    }
    let u = v[i] + f * 0.005;
    v_next[i] = u;
    x_next[i] = x[i] + u * 0.005;
}
