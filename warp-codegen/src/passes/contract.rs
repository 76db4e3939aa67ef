//! Fuses a product into the sum that uses it.
//!
//! This is the one pass that changes rounding, so it runs once on each operation: on a kernel's
//! products before the kernel is differentiated, and on an adjoint's absorbing products after.
//! A product with several uses stays, so that `p - p` is still zero.

use cranelift_entity::SecondaryMap;

use super::{Copier, Rewrite, remove_dead_code};
use crate::ir::{Block, Function, Op, Prim, Value};

/// Fuses each `product`, which is [`Prim::Mul`] or [`Prim::AbsorbingMul`].
pub fn contract(function: &Function, product: Prim) -> Function {
    let mut pass = Contract { copier: Copier::new(function), product, uses: SecondaryMap::new() };
    pass.count_uses(&function.body, &mut 0);
    pass.block(&function.body);
    let mut function = pass.copier.build.finish();
    remove_dead_code(&mut function);
    function
}

#[derive(Clone, Default)]
struct Uses {
    count: u32,
    /// The number of the block that defines the value.
    home: u32,
}

struct Contract<'a> {
    copier: Copier<'a>,
    product: Prim,
    uses: SecondaryMap<Value, Uses>,
}

impl<'a> Contract<'a> {
    fn count_uses(&mut self, block: &Block, blocks: &mut u32) {
        *blocks += 1;
        let home = *blocks;
        for inst in &block.insts {
            for operand in inst.op.operands(&self.copier.source.values) {
                self.uses[operand].count += 1;
            }
            for result in inst.op.results() {
                self.uses[result].home = home;
            }
            for inner in inst.op.blocks() {
                self.count_uses(inner, blocks);
            }
        }
        for &value in &block.yields {
            self.uses[value].count += 1;
        }
    }

    /// The factors of `term`, if it is a product that only `sum` uses, in the same block.
    fn factors(&self, term: Value, sum: Value) -> Option<&'a [Value]> {
        let (prim, factors) = self.copier.source.values.prim(term)?;
        let Uses { count, home } = self.uses[term];
        (prim == self.product && count == 1 && home == self.uses[sum].home).then_some(factors)
    }

    fn signed(&mut self, value: Value, negate: bool) -> Value {
        let value = self.copier.get(value);
        if negate { self.copier.build.prim(Prim::Neg, &[value]) } else { value }
    }

    fn fuse(&mut self, sum: Value) -> Option<Value> {
        let values = &self.copier.source.values;
        let (prim @ (Prim::Add | Prim::Sub), &[left, right]) = values.prim(sum)? else {
            return None;
        };
        if !values.ty(sum).is_float() {
            return None;
        }
        let subtracts = prim == Prim::Sub;
        let (factors, negate_product, addend) = match self.factors(right, sum) {
            Some(factors) => (factors, subtracts, self.signed(left, false)),
            None => (self.factors(left, sum)?, false, self.signed(right, subtracts)),
        };
        let (a, b) = (self.signed(factors[0], false), self.signed(factors[1], negate_product));
        let fused = if self.product == Prim::Mul { Prim::Fma } else { Prim::AbsorbingFma };
        Some(self.copier.build.prim(fused, &[a, b, addend]))
    }
}

impl<'a> Rewrite<'a> for Contract<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn op(&mut self, op: &'a Op) {
        match op {
            Op::Compute(sum) if let Some(fused) = self.fuse(*sum) => self.copier.set(*sum, fused),
            _ => self.copy(op),
        }
    }
}
