//! The same work as plain Rust on rayon.

use std::ops::AddAssign;

use rayon::prelude::*;
use wp::prelude::*;

use crate::kernels::{self, Hidden};

fn each<T: Send>(out: &mut [T], value: impl Fn(usize) -> T + Sync) {
    out.par_iter_mut().enumerate().with_min_len(64).for_each(|(i, out)| *out = value(i));
}

/// `out` is a square or a cube of this `side`.
fn each_in_row<T: Send>(out: &mut [T], side: usize, value: impl Fn(usize, usize) -> T + Sync) {
    out.par_chunks_mut(side).enumerate().for_each(|(row, out)| {
        out.iter_mut().enumerate().for_each(|(column, out)| *out = value(row, column));
    });
}

/// Each thread adds to a copy of its own.
fn scatter<T: Copy + Send + Sync + AddAssign>(
    out: &mut [T],
    zero: T,
    items: usize,
    add: impl Fn(usize, &mut [T]) + Sync,
) {
    let copies = rayon::broadcast(|thread| {
        let (mut copy, share) = (vec![zero; out.len()], items.div_ceil(thread.num_threads()));
        (0..items).skip(thread.index() * share).take(share).for_each(|item| add(item, &mut copy));
        copy
    });
    out.copy_from_slice(&copies[0]);
    for copy in &copies[1..] {
        out.iter_mut().zip(copy).for_each(|(sum, term)| *sum += *term);
    }
}

pub fn splat(x: &[Vec3], v: &[Vec3], out: &mut [Vec3]) {
    scatter(out, Vec3::ZERO, x.len(), |p, out| {
        let ([a, b, c], w) = kernels::stencil(x[p]);
        for i in 0..3 {
            for j in 0..3 {
                for k in 0..3 {
                    out[((a + i) * 32 + b + j) * 32 + c + k] += w[i].x * w[j].y * w[k].z * v[p];
                }
            }
        }
    });
}

pub fn heat(u: &[f32], out: &mut [f32]) {
    let n = (u.len() as f64).cbrt().round() as usize;
    let (at, last) = (|i: usize, j: usize, k: usize| u[(i * n + j) * n + k], n - 1);
    each_in_row(out, n, |row, k| {
        let (i, j) = (row / n, row % n);
        let mut around = at(i.saturating_sub(1), j, k) + at((i + 1).min(last), j, k);
        around += at(i, j.saturating_sub(1), k) + at(i, (j + 1).min(last), k);
        around += at(i, j, k.saturating_sub(1)) + at(i, j, (k + 1).min(last));
        at(i, j, k) + 0.1 * (around - 6.0 * at(i, j, k))
    });
}

pub fn mlp(
    x: &[Vec4],
    w1: &[Matrix<f32, 16, 4>],
    w2: &[Matrix<f32, 16, 16>],
    w3: &[Hidden],
    out: &mut [f32],
) {
    each(out, |i| kernels::network(x[i], w1[0], w2[0], w3[0]));
}

pub fn pendulum(start: &[Vec2], out: &mut [Vec2]) {
    each(out, |i| kernels::swing(start[i]));
}

pub fn histogram(x: &[f32], w: &[f32], out: &mut [f32]) {
    scatter(out, 0.0, x.len(), |i, out| out[(x[i] * 256.0) as usize] += w[i]);
}

pub fn rows(start: &[i32], end: &[i32], column: &[i32], value: &[f32], x: &[f32], out: &mut [f32]) {
    each(out, |i| {
        (start[i] as usize..end[i] as usize).map(|k| value[k] * x[column[k] as usize]).sum()
    });
}

pub fn doubles(x: &[Vec3d], out: &mut [f64]) {
    each(out, |i| kernels::potential(x[i]));
}

pub fn strided(a: &[f32], b: &[f32], c: &[f32], out: &mut [f32]) {
    let n = a.len().isqrt();
    each_in_row(out, n, |i, j| a[i * n + j] * b[j * n + i] + c[2 * (i * n + j)]);
}

pub fn blur(image: &[Vec3], taps: &[f32], out: &mut [Vec3]) {
    let n = image.len().isqrt();
    let near = |i: usize, step: usize| (i + step).saturating_sub(2).min(n - 1);
    each_in_row(out, n, |i, j| {
        let mut total = Vec3::ZERO;
        for di in 0..5 {
            for dj in 0..5 {
                total += taps[di * 5 + dj] * image[near(i, di) * n + near(j, dj)];
            }
        }
        total
    });
}

pub fn hashing(x: &[f32], out: &mut [f32]) {
    each(out, |i| x[i] * kernels::hash(i));
}
