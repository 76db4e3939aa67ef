//! Limited-memory BFGS, with a line search for the weak Wolfe conditions.

use std::collections::VecDeque;

use wp_runtime::Result;

use super::{Minimum, Parameter, flattened, overwrite, refuse_unless_finite, restored};
use crate::sparse::vectors::{dot, plus_scaled};
use crate::{Array, Float, value_and_gradient};

const SUFFICIENT_DECREASE: f64 = 1e-4;
const CURVATURE: f64 = 0.9;
const TRIALS: usize = 50;

/// Minimises a smooth function of one array.
#[derive(Clone, Copy, Debug)]
pub struct Lbfgs {
    /// The most steps to take. The default is 200.
    pub iterations: usize,
    /// How many steps it remembers. The default is 10.
    pub history: usize,
    /// It stops when the gradient is this fraction of the first. The default is 1e-8.
    pub tolerance: f64,
}

impl Default for Lbfgs {
    fn default() -> Self {
        Self { iterations: 200, history: 10, tolerance: 1e-8 }
    }
}

struct Point<W> {
    x: Array<W>,
    value: f64,
    gradient: Array<W>,
}

/// A step, the change in the gradient over it, and their product.
type Change<W> = (Array<W>, Array<W>, f64);

/// The gradient times the inverse Hessian that `changes` suggest.
fn direction<W: Float>(gradient: &Array<W>, changes: &VecDeque<Change<W>>) -> Result<Array<W>> {
    let (mut direction, mut weights) = (gradient.clone(), Vec::new());
    for (step, turn, product) in changes.iter().rev() {
        weights.push(dot(step, &direction)? / product);
        direction = plus_scaled(&direction, -weights[weights.len() - 1], turn)?;
    }
    let scale = match changes.back() {
        Some((_, turn, product)) => product / dot(turn, turn)?,
        None => dot(gradient, gradient)?.sqrt().recip(),
    };
    direction = direction.mul(W::from_f64(scale))?;
    for ((step, turn, product), weight) in changes.iter().zip(weights.into_iter().rev()) {
        direction = plus_scaled(&direction, weight - dot(turn, &direction)? / product, step)?;
    }
    Ok(direction)
}

/// A lower point against `direction`, found by doubling and bisection.
fn search<W: Float>(
    evaluate: &impl Fn(Array<W>) -> Result<Point<W>>,
    from: &Point<W>,
    direction: &Array<W>,
) -> Result<Option<Point<W>>> {
    let (descent, mut best) = (dot(&from.gradient, direction)?, None);
    let (mut too_short, mut length, mut too_long) = (0.0, 1.0, f64::INFINITY);
    for _ in 0..TRIALS {
        let point = evaluate(plus_scaled(&from.x, -length, direction)?)?;
        let slope = dot(&point.gradient, direction)?;
        if !(point.value < from.value - SUFFICIENT_DECREASE * length * descent.max(0.0)
            && slope.is_finite())
        {
            too_long = length;
        } else if slope > CURVATURE * descent {
            (too_short, best) = (length, Some(point));
        } else {
            return Ok(Some(point));
        }
        length = f64::midpoint(too_short, too_long).min(2.0 * length);
    }
    Ok(best)
}

impl Lbfgs {
    /// Moves `x` to a local minimum of `f`, whose value has one element.
    pub fn minimize<V: Parameter, T: Float>(
        &self,
        f: impl Fn(Array<V>) -> Result<Array<T>>,
        x: &mut Array<V>,
    ) -> Result<Minimum> {
        let evaluate = |numbers| {
            let (value, gradient) =
                value_and_gradient(|numbers| f(restored(&numbers, x.shape())?), &numbers)?;
            super::refuse_if_recorded("L-BFGS", &value)?;
            Ok(Point { x: numbers, value: value.item()?.cast_to(), gradient })
        };
        let (mut point, mut changes) = (evaluate(flattened(&x.detach())?)?, VecDeque::new());
        let (mut first, mut iterations) = (None, 0);
        let (gradient_norm, has_converged) = loop {
            let norm = dot(&point.gradient, &point.gradient)?.sqrt();
            refuse_unless_finite("L-BFGS", point.value, norm)?;
            let first = *first.get_or_insert(norm);
            if norm <= self.tolerance * first || iterations == self.iterations {
                break (norm, norm <= self.tolerance * first);
            }
            let Some(next) = search(&evaluate, &point, &direction(&point.gradient, &changes)?)?
            else {
                if changes.is_empty() {
                    // Nothing is lower even straight downhill: rounding, unless the slope is still steep.
                    break (
                        norm,
                        norm <= T::EPSILON.cast_to::<f64>().cbrt() * first.max(point.value.abs()),
                    );
                }
                changes.clear();
                continue;
            };
            let (step, turn) = (next.x.sub(&point.x)?, next.gradient.sub(&point.gradient)?);
            let product = dot(&step, &turn)?;
            if product > 0.0 {
                changes.push_back((step, turn, product));
                changes.drain(..changes.len().saturating_sub(self.history));
            }
            (point, iterations) = (next, iterations + 1);
        };
        overwrite(x, &point.x)?;
        Ok(Minimum { value: point.value, gradient_norm, iterations, has_converged })
    }
}
