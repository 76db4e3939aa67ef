//! Specialises an adjoint on gradients that are zero when it starts, so that nobody has to fill
//! them: a load becomes a constant, and the first add becomes a store.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::analysis::Accesses;
use crate::ir::{Address, ArrayDecl, ArrayId, Function, Op};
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
    /// Zeros, to which the adjoint would only add another gradient. It takes that one's buffer.
    Shared,
}

/// The gradients that `adjoint` uses only to add another to, element by element, each with that
/// other, which it does not write.
pub fn passed_through(adjoint: &Function) -> Vec<(ArrayId, ArrayId)> {
    let (accesses, arrays) = (Accesses::of(adjoint), &adjoint.signature.arrays);
    let (mut loads, mut sources) = (FxHashMap::default(), SecondaryMap::<ArrayId, Vec<_>>::new());
    for inst in &adjoint.body.insts {
        match &inst.op {
            Op::Load { result, address } => {
                _ = loads.insert(*result, (address.array, address.leaf))
            }
            Op::Accumulate { address, value } => {
                sources[address.array].push((address.leaf, loads.get(value).copied()))
            }
            _ => {}
        }
    }
    let mut uses = SecondaryMap::<ArrayId, usize>::new();
    adjoint
        .body
        .walk(&mut |op| op.address().into_iter().for_each(|address| uses[address.array] += 1));
    let source_of = |(array, decl): (ArrayId, &ArrayDecl)| {
        let (source, _) = sources[array].first()?.1?;
        let has_leaf = |leaf| sources[array].contains(&(leaf, Some((source, leaf))));
        let is_copy = uses[array] == decl.element.leaves.len() && (0..uses[array]).all(has_leaf);
        let is_alike = arrays[source].is_gradient && arrays[source].element == decl.element;
        let is_pointwise = accesses[array].is_pointwise && accesses[source].is_pointwise;
        (is_copy && is_alike && is_pointwise && !accesses[source].is_written())
            .then_some((array, source))
    };
    arrays.iter().filter_map(source_of).collect()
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
            Op::Accumulate { address, .. }
                if self.incoming.contains(&(address.array, Incoming::Shared)) => {}
            _ => self.copy(op),
        }
    }
}
