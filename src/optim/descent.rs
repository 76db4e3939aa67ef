//! Steps down a given gradient.

use wp_runtime::{Error, Result};

use super::{Parameter, Wide, flattened, restored};
use crate::state::StateArrays;
use crate::{Array, Float, Scalar, State, kernel, launch, tid};

#[kernel]
fn sgd_step<T: Float, W: Float>(
    x: &mut Array<T>,
    gradient: &Array<T>,
    velocity: &mut Array<W>,
    [rate, momentum, decay]: [W; 3],
) {
    let i = tid();
    let value = x[i].cast_to::<W>();
    velocity[i] = momentum * velocity[i] + gradient[i].cast_to::<W>() + decay * value;
    x[i] = (value - rate * velocity[i]).cast_to::<T>();
}

#[kernel]
fn advance(powers: &mut Array<f64>, betas: [f64; 2]) {
    powers[tid()] *= betas[tid()];
}

#[kernel]
fn adam_step<T: Float, W: Float>(
    x: &mut Array<T>,
    gradient: &Array<T>,
    mean: &mut Array<W>,
    square: &mut Array<W>,
    powers: &Array<f64>,
    [rate, mean_gain, square_gain, epsilon, decay]: [W; 5],
) {
    let i = tid();
    let (value, slope) = (x[i].cast_to::<W>(), gradient[i].cast_to::<W>());
    let (m, s) = (
        mean[i] + mean_gain * (slope - mean[i]),
        square[i] + square_gain * (slope * slope - square[i]),
    );
    let (mean_scale, square_scale) =
        ((1.0 / (1.0 - powers[0])).cast_to::<W>(), (1.0 / (1.0 - powers[1])).cast_to::<W>());
    x[i] = (value
        - rate * (m * mean_scale / ((s * square_scale).sqrt() + epsilon) + decay * value))
        .cast_to::<T>();
    mean[i] = m;
    square[i] = s;
}

/// The numbers of `gradient`, if it goes with `x` and with an optimiser's `memory`.
fn checked<V: Parameter>(
    x: &Array<V>,
    gradient: &Array<V>,
    memory: &Array<Wide<V>>,
) -> Result<Array<V::Number>> {
    let numbers = gradient.components()?.flatten()?;
    if x.shape() != gradient.shape() || numbers.len() != memory.len() {
        let (shape, other, len) = (x.shape(), gradient.shape(), memory.len());
        return Err(Error::shape(
            "step",
            format!(
                "the array has shape {shape:?} and its gradient {other:?}, and the optimiser is for {len} numbers"
            ),
        ));
    }
    Ok(numbers)
}

/// Gradient descent with momentum, for one array. It is a [`State`], so its steps can be captured.
#[derive(Clone)]
pub struct Sgd<V: Parameter> {
    /// The learning rate.
    pub rate: f64,
    /// How much of the last step's velocity stays. The default is zero.
    pub momentum: f64,
    /// So much of the array is added to its gradient. The default is zero.
    pub weight_decay: f64,
    velocity: Array<Wide<V>>,
}

impl<V: Parameter> Sgd<V> {
    /// An optimiser for `x`.
    pub fn new(x: &Array<V>, rate: f64) -> Result<Self> {
        Ok(Self { rate, momentum: 0.0, weight_decay: 0.0, velocity: flattened(&x.zeros_like()?)? })
    }

    /// Moves `x` against `gradient`.
    pub fn step(&mut self, x: &mut Array<V>, gradient: &Array<V>) -> Result<()> {
        let gradient = checked(x, gradient, &self.velocity)?;
        let settings = [self.rate, self.momentum, self.weight_decay].map(Scalar::from_f64);
        x.write_components(|x| {
            launch(x.len(), sgd_step(x, &gradient, &mut self.velocity, settings))
        })
    }
}

impl<V: Parameter> State for Sgd<V> {
    fn list<'a>(&'a mut self, arrays: &mut StateArrays<'a>) {
        self.velocity.list(arrays);
    }
}

/// Kingma and Ba's Adam, for one array. It is a [`State`], so its steps can be captured.
#[derive(Clone)]
pub struct Adam<V: Parameter> {
    /// The learning rate.
    pub rate: f64,
    /// How much stays of the mean and of the mean square. The defaults are 0.9 and 0.999.
    pub betas: [f64; 2],
    /// What is added to the root of the mean square. The default is 1e-8.
    pub epsilon: f64,
    /// Decay apart from the gradient, as in AdamW. The default is zero.
    pub weight_decay: f64,
    moments: [Array<Wide<V>>; 2],
    /// Each beta to the number of steps. They are on the device, so that a replay advances them.
    powers: Array<f64>,
}

impl<V: Parameter> Adam<V> {
    /// An optimiser for `x`.
    pub fn new(x: &Array<V>, rate: f64) -> Result<Self> {
        let (zeros, powers) =
            (flattened(&x.zeros_like()?)?, crate::with_device(x.device(), || Array::ones(2))?);
        Ok(Self {
            rate,
            betas: [0.9, 0.999],
            epsilon: 1e-8,
            weight_decay: 0.0,
            moments: [zeros.zeros_like()?, zeros],
            powers,
        })
    }

    /// Moves `x` against `gradient`.
    pub fn step(&mut self, x: &mut Array<V>, gradient: &Array<V>) -> Result<()> {
        let [mean, square] = &mut self.moments;
        let gradient = checked(x, gradient, mean)?;
        let settings =
            [self.rate, 1.0 - self.betas[0], 1.0 - self.betas[1], self.epsilon, self.weight_decay]
                .map(Scalar::from_f64);
        launch(2, advance(&mut self.powers, self.betas))?;
        x.write_components(|x| {
            launch(x.len(), adam_step(x, &gradient, mean, square, &self.powers, settings))
        })
    }
}

impl<V: Parameter> State for Adam<V> {
    fn list<'a>(&'a mut self, arrays: &mut StateArrays<'a>) {
        self.moments.list(arrays);
        self.powers.list(arrays);
    }
}

/// `gradient`, scaled down if its length is over `limit`. To clip each number, use [`Array::clamp`].
pub fn clip_norm<V: Parameter>(gradient: &Array<V>, limit: f64) -> Result<Array<V>> {
    let numbers = flattened(gradient)?;
    // In `f64`, since a gradient that needs clipping may have squares that overflow.
    let length = numbers.cast::<f64>()?.square()?.sum()?.sqrt()?;
    let scale = length.greater(limit)?.select((limit / &length)?, 1.0)?;
    restored(&numbers.mul(scale.cast::<Wide<V>>()?)?, gradient.shape())
}
