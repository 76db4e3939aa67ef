//! Compares derivatives with finite differences.

use wp_runtime::{Error, Result};

use super::Evaluation;
use crate::{Array, Components, Float, fallible, s};

/// A derivative that is not what differences give.
struct Mismatch {
    output: usize,
    input: usize,
    found: f64,
    expected: f64,
}

/// The first derivative of `f` that is wrong. It takes and gives arrays of rank 1.
fn first_mismatch<T: Float>(
    f: &dyn Fn(Array<T>) -> Result<Array<T>>,
    x: &Array<T>,
) -> Result<Option<Mismatch>> {
    let on_host = |array: Array<T>| array.cast::<f64>()?.to_vec();
    let (evaluation, epsilon) = (Evaluation::new(f, x)?, T::EPSILON.cast_to::<f64>());
    let row = |output| {
        let mut seed = evaluation.output.zeros_like()?;
        seed.set(output, T::ONE)?;
        on_host(evaluation.pull_back(&seed)?)
    };
    let outputs = evaluation.output.len();
    let count = outputs.saturating_mul(x.len());
    let mut jacobian = fallible::with_capacity(count, "the derivatives that `gradcheck` compares")?;
    for output in 0..outputs {
        jacobian.extend(row(output)?);
    }

    for (input, centre) in on_host(x.clone())?.into_iter().enumerate() {
        let at = |offset: f64| {
            let (mut moved, value) = (x.detach(), T::from_f64(centre + offset));
            moved.set(input, value)?;
            Ok::<_, Error>((value.cast_to::<f64>(), on_host(f(moved)?)?))
        };
        let step = epsilon.cbrt() * centre.abs().max(0.1);
        let samples = [at(step)?, at(-step)?, at(2.0 * step)?, at(-2.0 * step)?];
        for (output, row) in jacobian.chunks(x.len()).enumerate() {
            let slope = |k: usize| {
                (samples[k].1[output] - samples[k + 1].1[output])
                    / (samples[k].0 - samples[k + 1].0)
            };
            // The two steps cancel the leading error, and their difference bounds what is left.
            let (near, far) = (slope(0), slope(2));
            let (found, expected) = (row[input], (4.0 * near - far) / 3.0);
            let size = samples.iter().map(|(_, values)| values[output].abs()).fold(0.0, f64::max);
            let rounding = epsilon * 4.0 * size / step + epsilon.sqrt() * (expected.abs() + 0.1);
            if !((found - expected).abs() <= (near - far).abs() + rounding && expected.is_finite())
            {
                return Ok(Some(Mismatch { output, input, found, expected }));
            }
        }
    }
    Ok(None)
}

/// Checks the derivatives of `f` at `inputs` against central differences, up to `order`, which is 1
/// or 2. The steps and the tolerance follow from the precision of the numbers.
///
/// It evaluates `f` four times for each number of the inputs, so keep them small. Inputs of
/// different value types can be passed as their [`components`](Array::components).
///
/// # Errors
///
/// If a derivative is wrong. The message names the input, the element and both values.
pub fn gradcheck<A, B, T>(
    f: impl Fn(&[Array<A>]) -> Result<Array<B>>,
    inputs: &[&Array<A>],
    order: usize,
) -> Result<()>
where
    A: Components<Number = T>,
    B: Components<Number = T>,
    T: Float,
{
    if !(1..=2).contains(&order) {
        return Err(Error::Gradient(format!("`gradcheck` checks order 1 or 2, not {order}")));
    }
    let parts =
        inputs.iter().map(|input| input.detach().components()).collect::<Result<Vec<_>>>()?;
    let flat = parts.iter().map(Array::flatten).collect::<Result<Vec<_>>>()?;
    let x = Array::concatenate(&flat.iter().collect::<Vec<_>>(), 0)?;
    let start = |k: usize| parts[..k].iter().map(Array::len).sum::<usize>();
    let numbers = |x: Array<T>| {
        let input = |k: usize| {
            Array::from_components(&x.slice(s![start(k)..start(k + 1)])?.reshape(parts[k].shape())?)
        };
        f(&(0..parts.len()).map(input).collect::<Result<Vec<_>>>()?)?.components()
    };
    let (whole, output) = (|x| numbers(x)?.flatten(), numbers(x.clone())?);
    let name = |position: usize| {
        let k = (0..parts.len()).rfind(|&k| start(k) <= position).unwrap_or(0);
        format!("element {:?} of input {k}", index_of(position - start(k), parts[k].shape()))
    };
    let refuse = |what: String, Mismatch { input, found, expected, .. }| {
        Err(Error::Gradient(format!(
            "the derivative of {what} with respect to {} is {found:e}, but finite differences give {expected:e}",
            name(input)
        )))
    };

    if let Some(mismatch) = first_mismatch(&whole, &x)? {
        return refuse(
            format!("element {:?} of the output", index_of(mismatch.output, output.shape())),
            mismatch,
        );
    }
    if order == 2 {
        let weights = crate::with_device(output.device(), || Array::<T>::rand(output.len(), 0))?
            .add(T::from_f64(0.5))?;
        if let Some(mismatch) =
            first_mismatch(&|x| Evaluation::new(whole, &x)?.pull_back(&weights), &x)?
        {
            return refuse(format!("the gradient at {}", name(mismatch.output)), mismatch);
        }
    }
    Ok(())
}

/// The index of the element with this number in row-major order.
fn index_of(number: usize, shape: &[usize]) -> Vec<usize> {
    (0..shape.len())
        .map(|axis| number / shape[axis + 1..].iter().product::<usize>() % shape[axis])
        .collect()
}
