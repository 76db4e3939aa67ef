//! Moves loads and checks that are the same in every iteration out of their loop.
//!
//! ```text
//! loop k up to n {            if 0 < n {
//!   a = load x[i]       =>      a = load x[i]
//!   ..                          loop k up to n { .. }
//! }                           }
//! ```
//!
//! The adjoint then sums the cotangent of `a` in a register and adds it to memory once.

use cranelift_entity::EntitySet;

use super::{Copier, Rewrite};
use crate::analysis::Accesses;
use crate::ir::{Block, Function, Inst, Loop, Op, Prim, Value};

/// See the module.
pub fn hoist_loads(function: &Function) -> Function {
    let mut pass = Hoist { copier: Copier::new(function), accesses: Accesses::of(function) };
    pass.block(&function.body);
    pass.copier.build.finish()
}

struct Hoist<'a> {
    copier: Copier<'a>,
    accesses: Accesses,
}

impl<'a> Hoist<'a> {
    /// The instructions of the body that can leave the loop, and the others.
    fn split(&self, repeat: &'a Loop) -> (Vec<&'a Inst>, Vec<&'a Inst>) {
        let mut changing = EntitySet::<Value>::new();
        changing.extend(repeat.carried.iter().map(|c| c.current).chain([repeat.counter]));
        repeat.body.insts.iter().partition(|inst| {
            let movable = match &inst.op {
                Op::Compute(_) | Op::Check { .. } => true,
                Op::Load { address, .. } => !self.accesses[address.array].is_written(),
                _ => false,
            };
            let operands = inst.op.operands(&self.copier.source.values);
            let leaves = movable && !operands.iter().any(|&operand| changing.contains(operand));
            if !leaves {
                changing.extend(inst.op.results());
            }
            leaves
        })
    }

    fn rewrite_all(&mut self, insts: &[&'a Inst]) {
        for inst in insts {
            self.copier.build.site = inst.site;
            self.op(&inst.op);
        }
    }
}

impl<'a> Rewrite<'a> for Hoist<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn op(&mut self, op: &'a Op) {
        let Op::Loop(repeat) = op else { return self.copy(op) };
        let (leaving, staying) = self.split(repeat);
        if leaving.iter().all(|inst| matches!(inst.op, Op::Compute(_))) {
            return self.copy(op);
        }

        let (zero, limit) = (self.copier.build.index(0), self.copier.get(repeat.limit));
        let runs = self.copier.build.prim(Prim::Lt, &[zero, limit]);
        let guarded = self.copier.build.known(runs) != Some(true);
        if guarded {
            self.copier.build.open_branch(runs, true);
        }
        self.rewrite_all(&leaving);
        let head = self.copier.open_loop(repeat, &[]);
        self.rewrite_all(&staying);
        self.copier.close_loop(repeat, head, &[]);
        if guarded {
            let results = self.copier.get_all(&op.results());
            let taken = self.copier.build.close_block(results);
            let inits = repeat.carried.iter().map(|carried| self.copier.get(carried.init));
            let skipped = Block { insts: Vec::new(), yields: inits.chain([zero]).collect() };
            let results = self.copier.build.finish_if(runs, [taken, skipped]);
            self.copier.set_all(op.results(), &results);
        }
    }
}
