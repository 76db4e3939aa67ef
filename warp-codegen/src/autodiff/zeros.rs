//! Specialises an adjoint on gradients that are zero when it starts, so that nobody has to fill
//! them: a load becomes a constant, and the first add becomes a store.

use crate::ir::{Address, ArrayId, Function, Op};
use crate::passes::{Copier, Rewrite};

/// What a gradient holds when its adjoint starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Incoming {
    /// The values in its buffer.
    Values,
    /// Zeros, and the adjoint does not write it. It needs no buffer.
    Absent,
    /// Zeros, whatever its buffer holds. It has the shape of the grid and is used pointwise, so
    /// each thread clears its own element.
    Uninitialised,
}

/// The adjoint for these `incoming` gradients. It has yet to be optimised.
pub fn assume_zeros(adjoint: &Function, incoming: &[(ArrayId, Incoming)]) -> Function {
    let mut pass = AssumeZeros { copier: Copier::new(adjoint), incoming };
    let build = &mut pass.copier.build;
    for &(array, _) in incoming.iter().filter(|(_, state)| *state == Incoming::Uninitialised) {
        for (leaf, layout) in adjoint.signature.arrays[array].element.leaves.iter().enumerate() {
            let (indices, zero) = (build.thread(), build.int(layout.ty.computed(), 0));
            build.store(Address { array, indices, leaf }, zero);
        }
    }
    pass.block(&adjoint.body);
    pass.copier.build.finish()
}

struct AssumeZeros<'a> {
    copier: Copier<'a>,
    incoming: &'a [(ArrayId, Incoming)],
}

impl<'a> Rewrite<'a> for AssumeZeros<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn op(&mut self, op: &'a Op) {
        match op {
            Op::Load { result, address }
                if self.incoming.contains(&(address.array, Incoming::Absent)) =>
            {
                let zero = self.copier.build.int(self.copier.source.values.ty(*result), 0);
                self.copier.set(*result, zero);
            }
            _ => self.copy(op),
        }
    }
}
