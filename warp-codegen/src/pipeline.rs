//! The order of the passes, from a kernel's IR to each function that a back end compiles.
//!
//! ```text
//! kernel ─ forward ─┬─ derivative ─ adjoint
//!                   └─ dual, which is a forward function again
//! ```
//!
//! Multiply-adds are fused before differentiating, since an adjoint that recomputed other bits could
//! take another branch. Each result is verified, in every build.

use crate::Error;
use crate::autodiff::{self, Derivative, Dual, Incoming, LoopState};
use crate::ir::{ArrayId, Function, Prim, Site, verify};
use crate::passes::{contract, optimise};

/// What the passes need to know of a device.
#[derive(Clone, Copy)]
pub struct Options {
    /// Whether a fused multiply-add is one instruction.
    pub has_fma: bool,
    /// Whether no other thread comes between two atomics of one statement.
    pub has_ordered_atomics: bool,
    /// Where an adjoint keeps the state of its loops.
    pub loop_state: LoopState,
}

impl Options {
    /// Those of a GPU.
    pub const GPU: Self =
        Self { has_fma: true, has_ordered_atomics: false, loop_state: LoopState::Bounded };

    /// Those of code that runs on the host.
    pub const fn host(has_fma: bool) -> Self {
        Self { has_fma, has_ordered_atomics: true, loop_state: LoopState::Growing }
    }

    /// The function that a plain launch of `kernel` runs.
    pub fn forward(self, kernel: &Function) -> Result<Function, Error> {
        check(kernel)?;
        self.finish(optimise(kernel, &[]), Prim::Mul)
    }

    /// The dual of a `forward` function, for tangents of the arrays that are `tracked` on entry.
    pub fn dual(self, forward: &Function, tracked: &[bool]) -> Result<Dual, Error> {
        let dual = autodiff::dual(forward, tracked, self.has_ordered_atomics)?;
        Ok(Dual { function: self.finish(dual.function, Prim::AbsorbingMul)?, ..dual })
    }

    /// The derivative of a `forward` function by the arrays that are `tracked` on entry.
    pub fn derivative(self, forward: &Function, tracked: &[bool]) -> Result<Derivative, Error> {
        let derivative = autodiff::differentiate(forward, tracked, self.loop_state)?;
        [&derivative.recorded].into_iter().chain(&derivative.claim).try_for_each(check)?;
        Ok(derivative)
    }

    /// The `adjoint` of a derivative, for gradients that start as `incoming` says, and of which
    /// nothing reads those in `discarded`.
    pub fn adjoint(
        self,
        adjoint: &Function,
        incoming: &[(ArrayId, Incoming)],
        discarded: &[ArrayId],
    ) -> Result<Function, Error> {
        let adjoint = optimise(&autodiff::assume_zeros(adjoint, incoming), discarded);
        self.finish(adjoint, Prim::AbsorbingMul)
    }

    fn finish(self, function: Function, product: Prim) -> Result<Function, Error> {
        let function = if self.has_fma { contract(&function, product) } else { function };
        check(&function).map(|()| function)
    }
}

fn check(function: &Function) -> Result<(), Error> {
    verify(function).map_err(|cause| {
        Error::at(&function.signature, Site::default(), format!("its IR is not valid: {cause}"))
    })
}
