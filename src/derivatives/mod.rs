//! Derivatives of functions of arrays, each in one call.

mod check;
mod matrix;

use std::sync::Arc;

pub use check::gradcheck;
pub use matrix::{hessian, jacobian};
use wp_runtime::{Error, RawTape, Result, Session};

use crate::array::{Identity, LinearMap};
use crate::state::{arrays, members};
use crate::{Array, Float, Gradients, State, Tape, Value};

/// The value of `f` at `inputs`, and its derivative along `tangents`, by forward mode. It keeps no tape.
///
/// # Errors
///
/// If `tangents` do not have the shapes of `inputs`, or if `f` takes a derivative itself.
pub fn jvp<I: State + Clone, O: State + Clone>(
    f: impl FnOnce(I) -> Result<O>,
    inputs: &I,
    tangents: &I,
) -> Result<(O, O)> {
    let (session, mut inputs, mut tangents) =
        (Arc::<Session>::default(), inputs.clone(), tangents.clone());
    let outline = |state: &mut I| {
        members(state)
            .into_iter()
            .map(|member| member.typed())
            .map(|(ty, array)| (array.shape().to_vec(), ty))
            .unzip::<_, _, Vec<_>, Vec<_>>()
    };
    let (expected, given) = (outline(&mut inputs), outline(&mut tangents));
    if expected != given {
        return Err(Error::shape(
            "jvp",
            format!(
                "the inputs have shapes {:?}, but their tangents have {:?}",
                expected.0, given.0
            ),
        ));
    }
    for (input, tangent) in members(&mut inputs).into_iter().zip(members(&mut tangents)) {
        input.make_contiguous()?;
        tangent.make_contiguous()?;
        let ((ty, input), (tangent_ty, tangent)) = (input.typed(), tangent.typed());
        assert!(ty == tangent_ty, "a state lists the same arrays each time");
        // SAFETY: the two have one type.
        unsafe { input.set_tangent(&session, tangent.clone()) }?;
    }
    session.run(|| {
        let mut outputs = f(inputs)?;
        let mut slopes = outputs.clone();
        for slope in members(&mut slopes) {
            let tangent = slope.typed().1.take_final_tangent(&session)?;
            // SAFETY: a tangent has the type of its array.
            unsafe { slope.replace(tangent) }?;
        }
        members(&mut outputs)
            .into_iter()
            .try_for_each(|output| output.typed().1.take_tangent(&session).map(drop))?;
        Ok((outputs, slopes))
    })
}

/// A tape of one evaluation of a function, which can go backward many times.
pub(crate) struct Evaluation<I, T> {
    tape: Tape,
    inputs: I,
    pub output: Array<T>,
}

impl<I: State + Clone, T: Value> Evaluation<I, T> {
    pub fn new(f: impl FnOnce(I) -> Result<Array<T>>, inputs: &I) -> Result<Self> {
        let mut tape = Tape(RawTape::private());
        let mut inputs = inputs.clone();
        members(&mut inputs).into_iter().try_for_each(|input| input.make_input(&tape.0))?;
        // The last step puts even a constant on the tape, so that its gradient is zero.
        let output = tape.record(|| Identity.of(&f(inputs.clone())?))?;
        Ok(Self { tape, inputs, output })
    }

    /// The output, for use beyond this evaluation.
    pub fn value(&self) -> Array<T> {
        let mut value = self.output.clone();
        self.tape.0.unlink(&mut value.raw);
        value
    }

    fn of_inputs(&self, gradients: &Gradients) -> Result<I> {
        let mut result = self.inputs.clone();
        members(&mut result)
            .into_iter()
            .try_for_each(|input| input.replace_with_gradient(gradients))?;
        Ok(result)
    }

    /// The transpose of the Jacobian, times `seed`.
    pub fn pull_back(&self, seed: &Array<T>) -> Result<I> {
        self.of_inputs(&self.tape.backward_with(&self.output, seed)?)
    }
}

/// The value of `f`, which has one element, and its gradient with respect to each of `inputs`.
pub fn value_and_gradient<I: State + Clone, T: Float>(
    f: impl FnOnce(I) -> Result<Array<T>>,
    inputs: &I,
) -> Result<(Array<T>, I)> {
    let evaluation = Evaluation::new(f, inputs)?;
    let gradients = evaluation.of_inputs(&evaluation.tape.backward(&evaluation.output)?)?;
    Ok((evaluation.value(), gradients))
}

/// The Hessian of `f`, whose value has one element, times `direction`.
pub fn hvp<I: State + Clone, T: Float>(
    f: impl FnOnce(I) -> Result<Array<T>>,
    inputs: &I,
    direction: &I,
) -> Result<I> {
    Ok(value_and_gradient(|inputs| Ok(jvp(f, &inputs, direction)?.1), inputs)?.1)
}

/// Runs `step(k, state)` for each `k` below `steps`. A tape that records this keeps about `budget`
/// bytes at most, and runs the steps again going backward, to the same gradient.
///
/// `step` owns what it uses, since the tape keeps it: move clones of arrays into it. It must do the
/// same each time that it is given the same arguments, so seed random draws from `k`.
///
/// # Errors
///
/// If a step fails or panics, or if no schedule fits `budget`; the message then gives the least that
/// one needs. Going backward fails if a step does something else than it did.
pub fn checkpoint<S: State + Clone + Send + Sync + 'static>(
    state: &mut S,
    steps: usize,
    budget: usize,
    step: impl Fn(usize, &mut S) -> Result<()> + Send + Sync + 'static,
) -> Result<()> {
    wp_runtime::checkpoint(state, arrays, steps, budget, step)
}
