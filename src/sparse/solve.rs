//! Linear solves, and their derivatives.
//!
//! The iterations are not recorded. Once they have found `x`, the residual `b - A x` is, with `x`
//! held constant, and then an operation that takes it to `x` and has the derivative `A⁻¹`. That is
//! the implicit function theorem, and it reaches `b` and whatever `A` is made from.

use std::sync::Arc;

use wp_runtime::{Error, Result, suspended};

use super::SparseMatrix;
use super::krylov::{Iteration, Map, Method};
use super::vectors::dot;
use crate::derivatives::Evaluation;
use crate::{Array, Components, Float, Operation};

type Shared<T> = Arc<dyn Fn(&Array<T>) -> Result<Array<T>> + Send + Sync>;

/// A square linear map: a [`SparseMatrix`], or a closure that owns what it uses.
pub trait Linear<V: Components>: Send + Sync + 'static {
    /// The map of `x`, which has its shape.
    fn apply(&self, x: &Array<V>) -> Result<Array<V>>;

    /// The numbers on the diagonal, if it knows them. The default preconditioner divides by them.
    fn known_diagonal(&self) -> Result<Option<Array<V::Number>>> {
        Ok(None)
    }
}

impl<V: Components, F: Fn(&Array<V>) -> Result<Array<V>> + Send + Sync + 'static> Linear<V> for F {
    fn apply(&self, x: &Array<V>) -> Result<Array<V>> {
        self(x)
    }
}

impl<V: Components<Number = T>, T: Float, const N: usize> Linear<V> for SparseMatrix<T, N, N> {
    fn apply(&self, x: &Array<V>) -> Result<Array<V>> {
        self.mul_vector(x)
    }

    fn known_diagonal(&self) -> Result<Option<Array<T>>> {
        self.diagonal().map(Some)
    }
}

/// An iterative solver of `A x = b`, for arrays of `V`.
#[derive(Clone)]
pub struct Solver<V: Components> {
    method: Method,
    tolerance: f64,
    iterations: Option<usize>,
    start: Option<Array<V>>,
    preconditioner: Option<Arc<dyn Linear<V>>>,
}

/// What a [`Solver`] found.
pub struct Solution<V> {
    /// The answer. Its derivatives are those of the exact one, at the cost of one more solve.
    pub x: Array<V>,
    /// How many iterations it took.
    pub iterations: usize,
    /// The length of `b - A x`, over that of `b`.
    pub residual: f64,
}

/// A system, on the numbers of its arrays along one axis.
struct System<T> {
    apply: Shared<T>,
    precondition: Shared<T>,
    method: Method,
    tolerance: f64,
    limit: usize,
}

impl<T: Float> System<T> {
    /// Solves with `apply`, which is the system's map or its transpose.
    fn solve(&self, apply: Map<T>, b: &Array<T>, start: Option<Array<T>>) -> Result<Solution<T>> {
        let norm = |v: &Array<T>| dot(v, v).map(f64::sqrt);
        let size = norm(b)?;
        let (goal, mut iterations, mut allowed) = (self.tolerance * size, 0, self.tolerance * size);
        let mut x = start.filter(|_| size != 0.0).map_or_else(|| b.zeros_like(), Ok)?;
        let mut is_stuck = false;
        // A recurrence drifts from the true residual, and can break down, so it may need a restart.
        loop {
            let residual = b.sub(apply(&x)?)?;
            let left = norm(&residual)?;
            let relative = if size == 0.0 { left } else { left / size };
            if left <= allowed && left.is_finite() {
                return Ok(Solution { x: x.detach(), iterations, residual: relative });
            }
            if is_stuck || iterations >= self.limit || !left.is_finite() {
                let name = match self.method {
                    Method::ConjugateGradients => "CG",
                    Method::Bicgstab => "BiCGSTAB",
                };
                return Err(Error::NoConvergence(format!(
                    "{name} did not converge: after {iterations} iterations the relative \
                     residual is {relative:.1e}, and the tolerance is {:.1e}",
                    self.tolerance
                )));
            }
            let iteration = Iteration {
                apply,
                precondition: &*self.precondition,
                goal,
                limit: self.limit - iterations,
            };
            let progress = iteration.run(self.method, x, residual)?;
            (x, iterations, is_stuck, allowed) =
                (progress.x, iterations + progress.iterations, progress.iterations == 0, goal);
            if progress.residual_norm <= goal {
                // Rounding `x` leaves about this much, whatever the method does.
                let probe = crate::with_device(b.device(), || Array::<T>::randn(b.len(), 0))?;
                let rounding =
                    8.0 * T::EPSILON.cast_to::<f64>() * norm(&x)? * norm(&apply(&probe)?)?
                        / norm(&probe)?;
                allowed += rounding.min(0.1 * size);
            }
        }
    }
}

/// Takes the residual of `x` to `x`.
struct Implicit<T> {
    system: System<T>,
    x: Array<T>,
}

impl<T: Float> Operation<T> for Implicit<T> {
    const NAME: &'static str = "solve";

    fn forward(&self, _: &[&Array<T>], saved: &mut Vec<Array<T>>) -> Result<Array<T>> {
        // A tape counts what is saved against a checkpoint's budget.
        saved.push(self.x.clone());
        Ok(self.x.clone())
    }

    fn backward(
        &self,
        _: &[Array<T>],
        seed: &Array<T>,
        _: &[bool],
    ) -> Result<Vec<Option<Array<T>>>> {
        let map = Evaluation::new(|x| (self.system.apply)(&x), &self.x)?;
        Ok(vec![Some(self.system.solve(&|v| map.pull_back(v), seed, None)?.x)])
    }

    fn tangent(
        &self,
        _: &[&Array<T>],
        _: &Array<T>,
        tangents: &[Option<Array<T>>],
    ) -> Result<Array<T>> {
        suspended(|| {
            Ok(self.system.solve(&*self.system.apply, crate::array::only(tangents), None)?.x)
        })
    }
}

/// `map` on the numbers of arrays of `shape`.
fn on_numbers<V: Components>(map: Arc<dyn Linear<V>>, shape: &[usize]) -> Shared<V::Number> {
    let numbers = [shape, &V::block()].concat();
    Arc::new(move |x| {
        let x = Array::<V>::from_components(&x.reshape(&numbers[..])?)?;
        match map.apply(&x)? {
            image if image.shape() == x.shape() => image.components()?.flatten(),
            image => Err(Error::shape(
                "solve",
                format!(
                    "the map takes shape {:?} to {:?}, so it is not square",
                    x.shape(),
                    image.shape()
                ),
            )),
        }
    })
}

impl<V: Components<Number = T>, T: Float> Solver<V> {
    fn new(method: Method) -> Self {
        Self {
            method,
            tolerance: T::EPSILON.cast_to::<f64>().powf(0.75),
            iterations: None,
            start: None,
            preconditioner: None,
        }
    }

    /// Conjugate gradients, for a map that is symmetric and positive definite.
    pub fn cg() -> Self {
        Self::new(Method::ConjugateGradients)
    }

    /// BiCGSTAB, for any other.
    pub fn bicgstab() -> Self {
        Self::new(Method::Bicgstab)
    }

    /// Stops when the residual is this fraction of `b`, or as near as rounding `x` allows. The
    /// default is 6e-6 in `f32` and 2e-12 in `f64`.
    #[must_use]
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Gives up after so many iterations. The default is ten for each unknown, up to 100,000.
    #[must_use]
    pub fn iterations(self, iterations: usize) -> Self {
        Self { iterations: Some(iterations), ..self }
    }

    /// Starts from `guess`, not from zero.
    #[must_use]
    pub fn start(self, guess: &Array<V>) -> Self {
        Self { start: Some(guess.detach()), ..self }
    }

    /// Uses `inverse`, which is near the inverse of the map. By default a matrix uses its diagonal.
    #[must_use]
    pub fn preconditioner(self, inverse: impl Linear<V>) -> Self {
        Self { preconditioner: Some(Arc::new(inverse)), ..self }
    }

    /// Finds the `x` that `a` takes to `b`. A tape keeps `a`, so pass a matrix's clone, which is cheap.
    ///
    /// # Errors
    ///
    /// [`Error::NoConvergence`] if it does not reach the tolerance, here or for a derivative.
    pub fn solve(&self, a: impl Linear<V>, b: &Array<V>) -> Result<Solution<V>> {
        if let Some(start) = self.start.as_ref().filter(|start| start.shape() != b.shape()) {
            return Err(Error::shape(
                "solve",
                format!("the start has shape {:?}, but `b` has {:?}", start.shape(), b.shape()),
            ));
        }
        let (a, numbers) = (Arc::new(a), b.components()?);
        let flat = numbers.flatten()?;
        let (system, Solution { x, iterations, residual }) = suspended(|| {
            let precondition: Shared<T> = match &self.preconditioner {
                Some(inverse) => on_numbers(inverse.clone(), b.shape()),
                None if let Some(diagonal) = a.known_diagonal()? => {
                    let inverse =
                        diagonal.detach().map(crate::function!(|x: T| if x == T::ZERO {
                            T::ONE
                        } else {
                            x.recip()
                        }))?;
                    Arc::new(move |r| r.mul(&inverse))
                }
                None => Arc::new(|r| Ok(r.clone())),
            };
            let limit = self.iterations.unwrap_or(flat.len().saturating_mul(10).min(100_000));
            let system = System {
                apply: on_numbers(a, b.shape()),
                precondition,
                method: self.method,
                tolerance: self.tolerance,
                limit,
            };
            let start =
                self.start.as_ref().map(|start| start.components()?.flatten()).transpose()?;
            system.solve(&*system.apply, &flat.detach(), start).map(|solution| (system, solution))
        })?;
        let left = flat.sub((system.apply)(&x)?)?;
        let x = Implicit { system, x }.apply(&[&left])?;
        Ok(Solution {
            x: Array::from_components(&x.reshape(numbers.shape())?)?,
            iterations,
            residual,
        })
    }
}
