//! Recording launches, and taking gradients.

use wp_runtime::{Error, RawGradients, RawTape, Report, Result};

use crate::{Array, Float, Value};

/// A record of launches, from which gradients follow.
///
/// Mark the inputs with [`Array::requires_grad`]; whatever depends on them is tracked. Arrays may
/// be updated in place, reused, filled or changed after recording, and the gradient is still that
/// of what was recorded.
#[derive(Default)]
pub struct Tape(pub(crate) RawTape);

impl Tape {
    /// An empty tape.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty tape that waits for each launch, so that its [`report`](Self::report) has their times.
    pub fn timed() -> Self {
        Self(RawTape::timed())
    }

    /// Runs `work`, and records the launches that it makes on this thread. A later call continues
    /// the record.
    ///
    /// If `work` records on a new tape and goes backward through it, those gradients can be
    /// differentiated on this one.
    #[track_caller]
    pub fn record<R>(&mut self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        self.0.record(work)
    }

    /// The gradients of `loss`, which has one element. The tape is unchanged, so this can be called
    /// again, for the same loss or another.
    pub fn backward<T: Float>(&self, loss: &Array<T>) -> Result<Gradients> {
        self.backward_with(loss, &unit_seed(loss)?)
    }

    /// The gradients of the sum over all elements of `output` times `seed`, which has its shape.
    pub fn backward_with<T: Value>(&self, output: &Array<T>, seed: &Array<T>) -> Result<Gradients> {
        // SAFETY: both hold elements of type `T`.
        unsafe { self.0.backward(&output.raw, &seed.contiguous()?.raw, &T::describe().element()) }
            .map(Gradients)
    }

    /// Goes backward from `loss`, and lists each launch with its time, the memory kept for it and
    /// the size of the gradient that it passes on.
    pub fn report<T: Float>(&self, loss: &Array<T>) -> Result<Report> {
        // SAFETY: both hold elements of type `T`.
        unsafe { self.0.report(&loss.raw, &unit_seed(loss)?.raw, &T::describe().element()) }
    }
}

fn unit_seed<T: Float>(loss: &Array<T>) -> Result<Array<T>> {
    if loss.len() != 1 {
        let cause = format!(
            "a loss has one element, not shape {:?}; sum it, or use `backward_with`",
            loss.shape()
        );
        return Err(Error::shape("backward", cause));
    }
    // Detached, it does not count as numbers that the host could have read from a tracked array.
    crate::with_device(loss.device(), || Array::full(loss.shape(), T::ONE).map(|it| it.detach()))
}

/// The result of a backward pass.
pub struct Gradients(RawGradients);

impl Gradients {
    /// The gradient with respect to `input`, at the value that it held when the recording of the loss
    /// met it. It is zero only if the loss does not depend on that.
    ///
    /// # Errors
    ///
    /// If `input` was never marked with [`Array::requires_grad`], if the loss depends on it in a way
    /// that the tape did not see, or if it could mean two values. The message says which, and where.
    pub fn wrt<T: Value>(&self, input: &Array<T>) -> Result<Array<T>> {
        // SAFETY: a gradient has the element type of its array.
        unsafe { self.0.wrt(&input.raw, &T::describe().element()).map(|raw| Array::from_raw(raw)) }
    }
}
