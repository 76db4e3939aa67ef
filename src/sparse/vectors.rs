//! The steps that iterative methods take on arrays of rank 1.

use wp_runtime::Result;

use crate::{Array, Float, kernel, launch, tid};

#[kernel]
fn add_products<T: Float>(a: &Array<T>, b: &Array<T>, total: &mut Array<f64>) {
    total[0] += a[tid()].cast_to::<f64>() * b[tid()].cast_to::<f64>();
}

#[kernel]
fn add_scaled<T: Float>(a: &Array<T>, scale: T, b: &Array<T>, out: &mut Array<T>) {
    out[tid()] = a[tid()] + scale * b[tid()];
}

/// In `f64`, where the squares of a small residual do not vanish.
pub fn dot<T: Float>(a: &Array<T>, b: &Array<T>) -> Result<f64> {
    let mut total = crate::with_device(a.device(), || Array::zeros(1))?;
    launch(a.len(), add_products(a, b, &mut total))?;
    total.item()
}

/// `a + scale * b`.
pub fn plus_scaled<T: Float>(a: &Array<T>, scale: f64, b: &Array<T>) -> Result<Array<T>> {
    Array::computed(a.len(), a.device(), |out| {
        launch(a.len(), add_scaled(a, T::from_f64(scale), b, out))
    })
}
