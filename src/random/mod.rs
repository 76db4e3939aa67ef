//! Random numbers and noise. Both are functions of integers alone, so every device and every
//! adjoint gets the same draws.

mod perlin;

use std::f64::consts::TAU;

pub use perlin::{curl_noise2, curl_noise3, noise, noise_with_gradient, periodic_noise};

use crate::{Array, Float, Scalar, Value, Vector, func, lower_bound};

/// A bijection in which each bit of the input changes about half of those of the output. The
/// constants are those of Chris Wellons's `lowbias32`.
#[func]
fn mix(mut bits: u32) -> u32 {
    bits = (bits ^ (bits >> 16)) * 0x7feb_352d;
    bits = (bits ^ (bits >> 15)) * 0x846c_a68b;
    bits ^ (bits >> 16)
}

/// 2^32 over the golden ratio: an odd step whose multiples are well spread.
const GOLDEN: u32 = 0x9e37_79b9;

/// A stream of 2^32 random words, each a hash of a key and a counter. It is not cryptographic.
///
/// Give each thread a stream of its own: `let mut rng = Rng::new(seed, wp::tid());`.
#[derive(Clone, Copy, Debug, Value)]
pub struct Rng {
    counter: u32,
    key: u32,
}

#[func]
impl Rng {
    /// Stream number `stream` of those that `seed` gives.
    pub fn new(seed: u64, stream: usize) -> Self {
        let salt = mix(mix((seed >> 32) as u32 + GOLDEN) + seed as u32);
        let first = mix(stream as u32 + salt);
        let key = mix((mix(seed as u32 ^ GOLDEN) + (stream >> 32) as u32) ^ first);
        Self { counter: mix(key + salt) ^ first, key }
    }

    /// Any `u32`.
    pub fn next_u32(&mut self) -> u32 {
        self.counter += GOLDEN;
        mix(mix(self.counter) ^ self.key)
    }

    /// Any `u64`.
    pub fn next_u64(&mut self) -> u64 {
        (self.next_u32() as u64) << 32 | self.next_u32() as u64
    }

    /// A whole number from `low` up to but not including `high`.
    pub fn range(&mut self, low: i32, high: i32) -> i32 {
        assert!(low < high, "the range of a random integer is empty");
        low + ((self.next_u32() as u64 * (high - low) as u32 as u64) >> 32) as i32
    }

    /// A number from zero up to but not including one.
    pub fn uniform<T: Float>(&mut self) -> T {
        let step = 0.5 * T::EPSILON.to_f64();
        if step < 1e-10 {
            let (high, low) = ((self.next_u32() >> 5) as i32, (self.next_u32() >> 6) as i32);
            return T::from_f64((high as f64 * 67_108_864.0 + low as f64) * step);
        }
        let unused = 32 - ((1.0 / step) as u32).ilog2();
        ((self.next_u32() >> unused) as i32 as f32 * step as f32).cast_to()
    }

    /// A number from `low` to `high`.
    pub fn uniform_in<T: Float>(&mut self, low: T, high: T) -> T {
        low + (high - low) * self.uniform()
    }

    /// A draw from the normal distribution of mean zero and variance one.
    pub fn normal<T: Float>(&mut self) -> T {
        let radius = (T::from_f64(-2.0) * (T::ONE - self.uniform()).ln()).sqrt();
        radius * (T::from_f64(TAU) * self.uniform()).cos()
    }

    /// A draw from the Poisson distribution with this mean, or zero if that is not positive.
    pub fn poisson<T: Float>(&mut self, mean: T) -> u32 {
        let mean = mean.to_f64();
        if mean >= 10.0 {
            return self.poisson_by_rejection(mean.min(4e9));
        }
        let (limit, mut product, mut count) = ((-mean).exp(), self.uniform::<f64>(), 0);
        while product > limit {
            product *= self.uniform::<f64>();
            count += 1;
        }
        count
    }

    /// Hörmann's transformed rejection with squeeze.
    fn poisson_by_rejection(&mut self, mean: f64) -> u32 {
        let b = 0.931 + 2.53 * mean.sqrt();
        let a = 0.02483 * b - 0.059;
        loop {
            let (u, v) = (self.uniform::<f64>() - 0.5, self.uniform::<f64>());
            let margin = 0.5 - u.abs();
            let count = ((2.0 * a / margin + b) * u + mean + 0.43).floor();
            if margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2.0) {
                return count as u32;
            }
            if count >= 0.0 && (margin >= 0.013 || v <= margin) {
                let height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b);
                if height.ln() <= count * mean.ln() - mean - ln_factorial(count) {
                    return count as u32;
                }
            }
        }
    }

    /// The position of a draw from the distribution whose running sums, which end at one, are `cdf`.
    pub fn sample_cdf<T: Float>(&mut self, cdf: &Array<T>) -> usize {
        lower_bound(cdf, T::ONE - self.uniform()).min(cdf.len() - 1)
    }

    /// The first two barycentric coordinates of a point in a triangle.
    pub fn in_triangle<T: Float>(&mut self) -> Vector<T, 2> {
        let root = self.uniform::<T>().sqrt();
        Vector([T::ONE - root, root * self.uniform()])
    }

    /// A point in the square or cube of side one about the origin.
    pub fn in_cube<T: Float, const N: usize>(&mut self) -> Vector<T, N> {
        Vector(std::array::from_fn(|_| self.uniform::<T>() - T::from_f64(0.5)))
    }

    /// A point on the unit circle.
    pub fn on_circle<T: Float>(&mut self) -> Vector<T, 2> {
        let (sin, cos) = (T::from_f64(TAU) * self.uniform()).sin_cos();
        Vector([cos, sin])
    }

    /// A point in the unit disk.
    pub fn in_disk<T: Float>(&mut self) -> Vector<T, 2> {
        self.on_circle::<T>() * self.uniform::<T>().sqrt()
    }

    /// A point on the unit sphere.
    pub fn on_sphere<T: Float>(&mut self) -> Vector<T, 3> {
        let z = self.uniform_in(-T::ONE, T::ONE);
        (self.on_circle::<T>() * (T::ONE - z * z).sqrt()).extend(z)
    }

    /// A point in the unit ball.
    pub fn in_sphere<T: Float>(&mut self) -> Vector<T, 3> {
        // The greatest of three draws is distributed as the cube root of one.
        self.on_sphere::<T>() * self.uniform::<T>().max(self.uniform()).max(self.uniform())
    }

    /// A point on the half of the unit sphere where `z` is not negative.
    pub fn on_hemisphere<T: Float>(&mut self) -> Vector<T, 3> {
        let point = self.on_sphere::<T>();
        point.truncate().extend(point.z.abs())
    }

    /// A point in that half of the unit ball.
    pub fn in_hemisphere<T: Float>(&mut self) -> Vector<T, 3> {
        let point = self.in_sphere::<T>();
        point.truncate().extend(point.z.abs())
    }
}

/// Stirling's series, taken three further on, where it is within 1e-7.
#[func]
fn ln_factorial(n: f64) -> f64 {
    let x = n + 4.0;
    let series = (1.0 / 12.0 - (1.0 / 360.0 - 1.0 / (1260.0 * x * x)) / (x * x)) / x;
    (x - 0.5) * x.ln() - x + series + (TAU.sqrt() / ((n + 1.0) * (n + 2.0) * (n + 3.0))).ln()
}
