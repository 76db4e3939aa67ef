//! Optimisers, over arrays of numbers, vectors, matrices or quaternions of any float type.
//!
//! [`Sgd`] and [`Adam`] take one step at a time, from a gradient that the caller has found.
//! [`Lbfgs`] and [`LevenbergMarquardt`] are given the function, and run until they stop.

mod descent;
mod lbfgs;
mod least_squares;

pub use descent::{Adam, Sgd, clip_norm};
pub use lbfgs::Lbfgs;
pub use least_squares::LevenbergMarquardt;
use wp_runtime::{Error, Result};

use crate::{Array, Components, Float, bf16, f16};

/// A float, and the type that an optimiser computes with for it.
pub trait Widened: Float {
    /// `f32` for the halves, and otherwise the type itself.
    type Wide: Float;
}

macro_rules! widened {
    ($($ty:ty => $wide:ty),*) => {$(
        impl Widened for $ty {
            type Wide = $wide;
        }
    )*};
}

widened!(f16 => f32, bf16 => f32, f32 => f32, f64 => f64);

/// A value that can be optimised: a block of floats.
pub trait Parameter: Components<Number: Widened> {}

impl<V: Components<Number: Widened>> Parameter for V {}

type Wide<V> = <<V as Components>::Number as Widened>::Wide;

/// Where a minimiser stopped.
#[derive(Clone, Copy, Debug)]
#[must_use = "it may not have converged"]
pub struct Minimum {
    /// The value of the function. For least squares, it is half the sum of the squares.
    pub value: f64,
    /// The length of the gradient.
    pub gradient_norm: f64,
    /// How many steps were taken.
    pub iterations: usize,
    /// Whether the gradient is within the tolerance, or the value as low as its precision can show.
    pub has_converged: bool,
}

/// The numbers of `x`, along one axis.
fn flattened<V: Parameter>(x: &Array<V>) -> Result<Array<Wide<V>>> {
    x.components()?.flatten()?.cast()
}

/// The inverse of [`flattened`].
fn restored<V: Parameter>(numbers: &Array<Wide<V>>, shape: &[usize]) -> Result<Array<V>> {
    Array::from_components(
        &numbers.cast::<V::Number>()?.reshape(&[shape, &V::block()].concat()[..])?,
    )
}

fn overwrite<V: Parameter>(x: &mut Array<V>, numbers: &Array<Wide<V>>) -> Result<()> {
    x.write_components(|x| x.assign(crate::s![..], numbers.cast::<V::Number>()?))
}

/// The steps depend on numbers that the host reads, so a tape would get their gradient wrong.
fn refuse_if_recorded<T>(name: &str, output: &Array<T>) -> Result<()> {
    match wp_runtime::is_differentiated(&[&output.raw]) {
        true => Err(Error::Gradient(format!(
            "{name} cannot be differentiated; minimise outside the recording"
        ))),
        false => Ok(()),
    }
}

fn refuse_unless_finite(name: &str, value: f64, gradient_norm: f64) -> Result<()> {
    match value.is_finite() && gradient_norm.is_finite() {
        true => Ok(()),
        false => Err(Error::NoConvergence(format!(
            "{name} cannot go on from a value of {value} with a gradient of length {gradient_norm}"
        ))),
    }
}
