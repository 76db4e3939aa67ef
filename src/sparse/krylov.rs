//! Conjugate gradients and BiCGSTAB, on arrays of rank 1.

use wp_runtime::Result;

use super::vectors::{dot, plus_scaled};
use crate::{Array, Float, kernel, launch, tid};

pub type Map<'a, T> = &'a dyn Fn(&Array<T>) -> Result<Array<T>>;

#[derive(Clone, Copy)]
pub enum Method {
    ConjugateGradients,
    Bicgstab,
}

pub struct Iteration<'a, T> {
    pub apply: Map<'a, T>,
    pub precondition: Map<'a, T>,
    /// The length of residual at which it stops.
    pub goal: f64,
    pub limit: usize,
}

/// An estimate, with the residual that the method's recurrence gives for it.
pub struct Progress<T> {
    pub x: Array<T>,
    residual: Array<T>,
    pub residual_norm: f64,
    pub iterations: usize,
}

#[kernel]
fn advance<T: Float>(
    length: T,
    direction: &Array<T>,
    image: &Array<T>,
    x: &mut Array<T>,
    residual: &mut Array<T>,
    square: &mut Array<f64>,
) {
    let i = tid();
    let left = residual[i] - length * image[i];
    x[i] += length * direction[i];
    residual[i] = left;
    square[0] += left.cast_to::<f64>() * left.cast_to::<f64>();
}

impl<T: Float> Progress<T> {
    /// Moves along `direction`, which the matrix takes to `image`. Returns whether it could.
    fn advance(&mut self, length: f64, direction: &Array<T>, image: &Array<T>) -> Result<bool> {
        if length.is_finite() {
            let mut square = crate::with_device(self.x.device(), || Array::zeros(1))?;
            launch(
                self.x.len(),
                advance(
                    T::from_f64(length),
                    direction,
                    image,
                    &mut self.x,
                    &mut self.residual,
                    &mut square,
                ),
            )?;
            self.residual_norm = square.item()?.sqrt();
        }
        Ok(length.is_finite())
    }
}

impl<T: Float> Iteration<'_, T> {
    /// Improves `x`, whose residual is given, until the goal, the limit or a breakdown.
    pub fn run(&self, method: Method, x: Array<T>, residual: Array<T>) -> Result<Progress<T>> {
        let mut progress = Progress {
            x,
            residual_norm: dot(&residual, &residual)?.sqrt(),
            residual,
            iterations: 0,
        };
        match method {
            Method::ConjugateGradients => self.conjugate_gradients(&mut progress)?,
            Method::Bicgstab => self.bicgstab(&mut progress)?,
        }
        Ok(progress)
    }

    fn goes_on(&self, progress: &Progress<T>) -> bool {
        progress.residual_norm > self.goal && progress.iterations < self.limit
    }

    fn conjugate_gradients(&self, progress: &mut Progress<T>) -> Result<()> {
        let mut last: Option<(Array<T>, f64)> = None;
        while self.goes_on(progress) {
            let mut direction = (self.precondition)(&progress.residual)?;
            let product = dot(&progress.residual, &direction)?;
            if let Some((last, last_product)) = last {
                direction = plus_scaled(&direction, product / last_product, &last)?;
            }
            let image = (self.apply)(&direction)?;
            if !progress.advance(product / dot(&direction, &image)?, &direction, &image)? {
                break;
            }
            progress.iterations += 1;
            last = Some((direction, product));
        }
        Ok(())
    }

    fn bicgstab(&self, progress: &mut Progress<T>) -> Result<()> {
        let (shadow, mut direction) = (progress.residual.clone(), progress.residual.clone());
        let mut product = dot(&shadow, &shadow)?;
        while self.goes_on(progress) && product != 0.0 {
            let step = (self.precondition)(&direction)?;
            let image = (self.apply)(&step)?;
            let length = product / dot(&shadow, &image)?;
            if !progress.advance(length, &step, &image)? {
                break;
            }
            progress.iterations += 1;
            if progress.residual_norm <= self.goal {
                break;
            }
            let smoothing = (self.precondition)(&progress.residual)?;
            let smoothed = (self.apply)(&smoothing)?;
            let weight = dot(&smoothed, &progress.residual)? / dot(&smoothed, &smoothed)?;
            if !progress.advance(weight, &smoothing, &smoothed)? {
                break;
            }
            let last = std::mem::replace(&mut product, dot(&shadow, &progress.residual)?);
            direction = plus_scaled(
                &progress.residual,
                product / last * length / weight,
                &plus_scaled(&direction, -weight, &image)?,
            )?;
        }
        Ok(())
    }
}
