//! Perlin noise: each point of the integer lattice has a random slope, and those are blended.

use super::{GOLDEN, mix};
use crate::{Float, Scalar, Vector, func};

/// Smooth noise of about unit wavelength, in one to four dimensions. It is zero at whole coordinates.
#[func]
pub fn noise<T: Float, const N: usize>(seed: u32, point: Vector<T, N>) -> T {
    noise_with_gradient(seed, point).0
}

/// [`noise`], and its gradient.
#[func]
pub fn noise_with_gradient<T: Float, const N: usize>(
    seed: u32,
    point: Vector<T, N>,
) -> (T, Vector<T, N>) {
    blend(seed, point, |_, cell| cell)
}

/// Noise that repeats after each of these positive periods.
#[func]
pub fn periodic_noise<T: Float, const N: usize>(
    seed: u32,
    point: Vector<T, N>,
    periods: Vector<i32, N>,
) -> T {
    blend(seed, point, |axis, cell| cell.rem_euclid(periods[axis])).0
}

#[func]
fn blend<T: Float, const N: usize>(
    seed: u32,
    point: Vector<T, N>,
    wrap: impl Fn(usize, i32) -> i32,
) -> (T, Vector<T, N>) {
    const { assert!(N <= 4, "noise has at most four dimensions") };
    let (floor, number) = (point.floor(), |value| T::from_f64(value));
    let (cell, offset) = (floor.cast::<i32>(), point - floor);
    let fade = offset.map(|t| t * t * t * (t * (t * number(6.0) - number(15.0)) + number(10.0)));
    let fade_slope = offset.map(|t| (t * (T::ONE - t)).powi(2) * number(30.0));

    let (mut sum, mut gradient) = (T::ZERO, Vector::<T, N>::ZERO);
    for corner in 0..1 << N {
        let (mut hash, mut from_corner, mut weights, mut weight_slopes) =
            (mix(seed + GOLDEN), offset, fade, fade_slope);
        for axis in 0..N {
            let side: i32 = corner >> axis & 1;
            hash = mix(hash + wrap(axis, cell[axis] + side) as u32 * GOLDEN);
            if side == 1 {
                from_corner[axis] -= T::ONE;
            } else {
                (weights[axis], weight_slopes[axis]) = (T::ONE - fade[axis], -fade_slope[axis]);
            }
        }
        let slope = Vector::<T, N>::from_fn(|axis| {
            (((hash >> (8 * axis) & 255) as i32 as f32 - 127.5) / 128.0).cast_to()
        });
        let (height, weight) = (slope.dot(from_corner), weights.element_product());
        sum += weight * height;
        for axis in 0..N {
            let mut factors = weights;
            factors[axis] = weight_slopes[axis];
            gradient[axis] += weight * slope[axis] + factors.element_product() * height;
        }
    }
    (sum, gradient)
}

/// The gradient of a sum of octaves, each `lacunarity` times as fine and `gain` times as strong.
#[func]
fn octaves_of<T: Float, const N: usize>(
    seed: u32,
    point: Vector<T, N>,
    (octaves, lacunarity, gain): (u32, T, T),
) -> Vector<T, N> {
    let (mut sum, mut frequency, mut weight) = (Vector::<T, N>::ZERO, T::ONE, T::ONE);
    for octave in 0..octaves {
        sum += noise_with_gradient(seed + 3 * octave, point * frequency).1 * weight;
        (frequency, weight) = (frequency * lacunarity, weight * gain);
    }
    sum
}

/// A smooth flow in the plane that has no divergence. Each octave is `lacunarity` times as fine as
/// the last, and `gain` times as strong. Coordinates after the second, such as time, vary the flow.
#[func]
pub fn curl_noise2<T: Float, const N: usize>(
    seed: u32,
    point: Vector<T, N>,
    octaves: u32,
    lacunarity: T,
    gain: T,
) -> Vector<T, 2> {
    const { assert!(N >= 2, "a flow in the plane needs two coordinates") };
    let slope = octaves_of(mix(seed), point, (octaves, lacunarity, gain));
    Vector([slope[1], -slope[0]])
}

/// The same in space.
#[func]
pub fn curl_noise3<T: Float, const N: usize>(
    seed: u32,
    point: Vector<T, N>,
    octaves: u32,
    lacunarity: T,
    gain: T,
) -> Vector<T, 3> {
    const { assert!(N >= 3, "a flow in space needs three coordinates") };
    let [x, y, z] =
        [0, 1, 2].map(|axis| octaves_of(mix(seed) + axis, point, (octaves, lacunarity, gain)));
    Vector([z[1] - y[2], x[2] - z[0], y[0] - x[1]])
}
