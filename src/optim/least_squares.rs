//! Levenberg-Marquardt with no matrix: each step solves `(JᵀJ + λ) step = Jᵀr` by conjugate
//! gradients, with `J` from forward mode and `Jᵀ` from a tape. The damping follows Nielsen's rule.

use wp_runtime::Result;

use super::{Minimum, Parameter, flattened, overwrite, refuse_unless_finite, restored};
use crate::derivatives::Evaluation;
use crate::sparse::krylov::{Iteration, Method};
use crate::sparse::vectors::{dot, plus_scaled};
use crate::{Array, Float, Scalar, jvp};

/// After this many steps in a row that lower nothing, the damping has grown by 2 to the 78.
const FAILURES: i32 = 12;

/// Minimises the sum of the squares of some residuals.
#[derive(Clone, Copy, Debug)]
pub struct LevenbergMarquardt {
    /// The most steps to take. The default is 100.
    pub iterations: usize,
    /// The most products with `JᵀJ` for one step. The default is 100.
    pub inner_iterations: usize,
    /// It stops when the gradient is this fraction of the first. The default is 1e-10.
    pub tolerance: f64,
}

impl Default for LevenbergMarquardt {
    fn default() -> Self {
        Self { iterations: 100, inner_iterations: 100, tolerance: 1e-10 }
    }
}

impl LevenbergMarquardt {
    /// Moves `x` to where the numbers of `residuals(x)` have a least sum of squares.
    pub fn minimize<V: Parameter, R: Parameter<Number = V::Number>>(
        &self,
        residuals: impl Fn(Array<V>) -> Result<Array<R>>,
        x: &mut Array<V>,
    ) -> Result<Minimum> {
        let f = |numbers| flattened(&residuals(restored(&numbers, x.shape())?)?);
        let (mut point, mut first, mut damping, mut iterations) =
            (flattened(&x.detach())?, None, None, 0);
        let minimum = 'steps: loop {
            let evaluation = Evaluation::new(f, &point)?;
            super::refuse_if_recorded("Levenberg-Marquardt", &evaluation.output)?;
            let gradient = evaluation.pull_back(&evaluation.output.detach())?;
            let (value, norm) = (
                dot(&evaluation.output, &evaluation.output)? / 2.0,
                dot(&gradient, &gradient)?.sqrt(),
            );
            refuse_unless_finite("Levenberg-Marquardt", value, norm)?;
            let (first, stop) = (*first.get_or_insert(norm), |has_converged| Minimum {
                value,
                gradient_norm: norm,
                iterations,
                has_converged,
            });
            if norm <= self.tolerance * first || iterations == self.iterations {
                break stop(norm <= self.tolerance * first);
            }
            let curved = |v: &Array<_>| evaluation.pull_back(&jvp(f, &point, v)?.1.detach());
            let mut lambda = damping.map_or_else(
                || {
                    Ok::<_, crate::Error>(
                        1e-3 * dot(&gradient, &curved(&gradient)?)? / (norm * norm),
                    )
                },
                Ok,
            )?;
            for failures in 1..=FAILURES {
                let apply = |v: &Array<_>| plus_scaled(&curved(v)?, lambda, v);
                let inner = Iteration {
                    apply: &apply,
                    precondition: &|r| Ok(r.clone()),
                    goal: 1e-5 * norm,
                    limit: self.inner_iterations,
                };
                let step = inner
                    .run(Method::ConjugateGradients, gradient.zeros_like()?, gradient.clone())?
                    .x;
                let trial = point.sub(&step)?;
                let (reached, promised) =
                    (f(trial.clone())?, dot(&step, &plus_scaled(&gradient, lambda, &step)?)? / 2.0);
                let gain = value - dot(&reached, &reached)? / 2.0;
                if gain > 0.0 {
                    damping = Some(
                        lambda
                            * (1.0 - (2.0 * gain / promised - 1.0).powi(3)).clamp(1.0 / 3.0, 2.0),
                    );
                    (point, iterations) = (trial, iterations + 1);
                    continue 'steps;
                }
                lambda *= 2f64.powi(failures);
            }
            break stop(norm <= V::Number::EPSILON.cast_to::<f64>().cbrt() * first.max(value));
        };
        overwrite(x, &point)?;
        Ok(minimum)
    }
}
