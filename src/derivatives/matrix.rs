//! Whole matrices of derivatives.

use wp_runtime::Result;

use super::{Evaluation, hvp, jvp};
use crate::{Array, Components, Float, fallible, with_device};

/// The results of `line` for each unit array of the shape of `like`, as the rows of a matrix.
fn rows<A, B, T>(
    like: &Array<A>,
    width: usize,
    line: impl Fn(&Array<A>) -> Result<Array<B>>,
) -> Result<Array<T>>
where
    A: Components<Number = T>,
    B: Components<Number = T>,
    T: Float,
{
    let zeros = like.zeros_like()?.components()?;
    // A matrix that cannot fit is refused before any row is computed.
    with_device(zeros.device(), || Array::<T>::zeros([zeros.len(), width]))?;
    let row = |k: usize| {
        let mut unit = zeros.clone();
        unit.reshape_mut(zeros.len())?.set(k, T::ONE)?;
        line(&Array::from_components(&unit)?)?.components()?.flatten()
    };
    let purpose = "the rows of a matrix of derivatives";
    match fallible::try_collected((0..zeros.len()).map(row), purpose)? {
        rows if rows.is_empty() => zeros.reshape([0, width]),
        rows => Array::stack(&fallible::collected(rows.iter(), purpose)?, 0),
    }
}

/// The shape of the numbers of `array`, and how many they are.
fn numbers<A: Components>(array: &Array<A>) -> (Vec<usize>, usize) {
    let shape = [array.shape(), &A::block()].concat();
    let count = shape.iter().product();
    (shape, count)
}

/// The derivative of each number of `f(x)` with respect to each number of `x`. Its shape is that
/// of the first's [`components`](Array::components), and then that of the second's.
///
/// It takes a backward pass for each number of the output or a [`jvp`] for each of the input,
/// whichever are fewer.
pub fn jacobian<A, B, T>(f: impl Fn(Array<A>) -> Result<Array<B>>, x: &Array<A>) -> Result<Array<T>>
where
    A: Components<Number = T>,
    B: Components<Number = T>,
    T: Float,
{
    let ((output_shape, outputs), (input_shape, inputs)) =
        (numbers(&wp_runtime::suspended(|| f(x.detach()))?), numbers(x));
    let matrix = if outputs <= inputs {
        let evaluation = Evaluation::new(&f, x)?;
        rows(&evaluation.output, inputs, |seed| evaluation.pull_back(seed))?
    } else {
        rows(x, outputs, |tangent| Ok(jvp(&f, x, tangent)?.1))?.transpose()?
    };
    matrix.contiguous()?.reshape(&[output_shape, input_shape].concat()[..])
}

/// The second derivatives of `f`, whose value has one element. Its shape is that of the
/// [`components`](Array::components) of `x`, twice.
pub fn hessian<A: Components<Number = T>, T: Float>(
    f: impl Fn(Array<A>) -> Result<Array<T>>,
    x: &Array<A>,
) -> Result<Array<T>> {
    let (shape, count) = numbers(x);
    rows(x, count, |direction| hvp(&f, x, direction))?.reshape(&shape.repeat(2)[..])
}
