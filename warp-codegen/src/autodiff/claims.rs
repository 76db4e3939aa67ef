//! Finds out whether two threads stored to one element, where no analysis can tell.
//!
//! In `x[index[i]] = v[i]` with a repeated index, one store survives, but the adjoint would give the
//! gradient to any or all of them. So such an array gets a *claim* for each element. A launch before
//! the adjoint writes each thread's number to the claims of what it stored, and the adjoint faults if
//! a thread finds another's number there.

use std::sync::Arc;

use cranelift_entity::{EntitySet, SecondaryMap};

use super::activity::Activity;
use crate::analysis::{Accesses, fixed_values};
use crate::ir::{
    Address, ArrayDecl, ArrayId, Builder, Def, Element, Fault, Function, Leaf, Op, Prim, Scalar,
    Signature, Value,
};
use crate::passes::{Copier, Rewrite};

/// For each array that needs them, the array of its claims, and the leaf there for each of its own.
/// Leaves that are always stored together share the first one's claim.
#[derive(Default)]
pub struct Claims(SecondaryMap<ArrayId, Option<(ArrayId, Leaves)>>);

type Leaves = Vec<Option<usize>>;

impl Claims {
    /// Declares in `signature` the claims that the adjoint of `kernel` needs.
    pub fn declare(kernel: &Function, activity: &Activity, signature: &mut Signature) -> Self {
        let accesses = Accesses::of(kernel);
        let regular = regular_values(kernel);
        let mut stores = SecondaryMap::<ArrayId, Vec<(&Address, Value)>>::new();
        kernel.body.walk(&mut |op| {
            if let Op::Store { address, value } = op {
                stores[address.array].push((address, *value));
            }
        });
        let is_scattered = |&(address, value): &(&Address, Value)| {
            activity.values.contains(value)
                && address.indices.iter().any(|&index| !regular.contains(index))
        };
        let mut claims = Self::default();
        for (array, stores) in stores.iter() {
            if accesses[array].is_owned || !stores.iter().any(is_scattered) {
                continue;
            }
            let decl = signature.arrays[array].clone();
            let mut places = vec![Vec::new(); decl.element.leaves.len()];
            stores.iter().for_each(|(address, _)| places[address.leaf].push(&address.indices));
            let mut leaves = Vec::new();
            let claim_of = |leaf: usize| {
                let is_first = !places[leaf].is_empty() && !places[..leaf].contains(&places[leaf]);
                leaves.extend(is_first.then(|| Leaf { offset: 4 * leaves.len(), ty: Scalar::U32 }));
                is_first.then(|| leaves.len() - 1)
            };
            let numbers = (0..places.len()).map(claim_of).collect();
            let element = Arc::new(Element { size: 4 * leaves.len(), leaves });
            claims.0[array] = Some((signature.arrays.push(ArrayDecl { element, ..decl }), numbers));
        }
        claims
    }

    /// The arrays of claims.
    pub fn arrays(&self) -> Vec<ArrayId> {
        self.0.values().flatten().map(|&(array, _)| array).collect()
    }

    /// Makes an adjoint check that this thread holds the claim for a store to `address`.
    pub fn check(&self, build: &mut Builder, address: Address) {
        let Some((array, leaves)) = &self.0[address.array] else { return };
        let Some(leaf) = leaves[address.leaf] else { return };
        let claimant = build.load(Address { array: *array, leaf, ..address });
        let own = thread_number(build);
        let holds = build.prim(Prim::Eq, &[claimant, own]);
        let message = format!(
            "another thread stores to the same element of `{}`, which is a race and has no \
             gradient; use `+=`, an atomic or `Array::scatter`",
            build.signature.arrays[*array].name
        );
        build.check(holds, Fault::Message(message.into()), []);
    }

    /// The function that writes the claims that `adjoint`, not yet optimised, reads.
    pub fn writer(&self, adjoint: &Function) -> Option<Function> {
        let mut pass = Writer { copier: Copier::new(adjoint), claims: self.arrays() };
        (!pass.claims.is_empty()).then(|| {
            pass.block(&adjoint.body);
            pass.copier.build.finish()
        })
    }
}

fn thread_number(build: &mut Builder) -> Value {
    let indices = build.thread();
    let number = build.flat_index(&indices, &build.signature.grid());
    build.cast(number, Scalar::U32)
}

/// The sums and products of thread indices, loop counters and parameters. A race among indices of
/// that kind is found before the launch.
fn regular_values(kernel: &Function) -> EntitySet<Value> {
    let mut regular = fixed_values(&kernel.values);
    kernel.body.walk(&mut |op| {
        if let Op::Loop(repeat) = op {
            regular.insert(repeat.counter);
        }
    });
    for value in kernel.values.iter() {
        let is_regular = match kernel.values.def(value) {
            Def::Thread(_) => true,
            Def::Prim(Prim::Add | Prim::Sub | Prim::Mul | Prim::Shl | Prim::Neg, args) => {
                args.iter().all(|&arg| regular.contains(arg))
            }
            Def::Prim(Prim::Cast(ty), args) => {
                ty.is_int() && ty.bits() >= 32 && regular.contains(args[0])
            }
            _ => false,
        };
        regular.extend(is_regular.then_some(value));
    }
    regular
}

struct Writer<'a> {
    copier: Copier<'a>,
    claims: Vec<ArrayId>,
}

impl<'a> Rewrite<'a> for Writer<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn op(&mut self, op: &'a Op) {
        match op {
            Op::Load { result, address } if self.claims.contains(&address.array) => {
                let address = self.copier.address(address);
                let own = thread_number(&mut self.copier.build);
                self.copier.build.store(address, own);
                self.copier.set(*result, own);
            }
            // An adjoint writes only gradients, on which no index depends.
            Op::Atomic { result, value, .. } => {
                let value = self.copier.get(*value);
                self.copier.set(*result, value);
            }
            Op::Store { .. } | Op::Accumulate { .. } | Op::Check { .. } => {}
            _ => self.copy(op),
        }
    }
}
