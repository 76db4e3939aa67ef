//! Removes what no write or check depends on: values, results of branches, loop state, whole
//! branches and loops, and the saving of state that is never restored.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashSet;

use crate::ir::{Block, Function, Loop, Op, Prim, Slot, Update, Value, Values};

/// See the module.
pub fn remove_dead_code(function: &mut Function) {
    let (live, restored) = (EntitySet::new(), FxHashSet::default());
    let mut liveness = Liveness { values: &function.values, live, restored, grew: true };
    // Each round carries liveness once around every loop.
    while std::mem::take(&mut liveness.grew) {
        liveness.mark_block(&function.body);
    }
    liveness.sweep(&mut function.body);
}

struct Liveness<'a> {
    values: &'a Values,
    live: EntitySet<Value>,
    restored: FxHashSet<Slot>,
    grew: bool,
}

impl Liveness<'_> {
    fn mark(&mut self, value: Value) -> bool {
        self.live.insert(value)
    }

    /// Whether `op` is needed for its results or for an effect of its own.
    fn is_needed(&self, op: &Op) -> bool {
        match op {
            Op::Store { .. }
            | Op::Accumulate { .. }
            | Op::Atomic { .. }
            | Op::Print { .. }
            | Op::Check { .. }
            | Op::JournalWrite { .. } => true,
            Op::Save { slot, .. } => self.restored.contains(slot),
            _ => op.results().iter().any(|&result| self.live.contains(result)),
        }
    }

    /// Returns whether anything in `block` is needed.
    fn mark_block(&mut self, block: &Block) -> bool {
        block.insts.iter().rev().fold(false, |any, inst| self.mark_op(&inst.op) | any)
    }

    fn mark_op(&mut self, op: &Op) -> bool {
        let mut needed = self.is_needed(op);
        match op {
            Op::If(branch) => {
                for block in &branch.branches {
                    for (&result, &value) in branch.results.iter().zip(&block.yields) {
                        if self.live.contains(result) {
                            self.mark(value);
                        }
                    }
                    needed |= self.mark_block(block);
                }
            }
            Op::Loop(repeat) => {
                self.mark_loop(repeat, needed);
                needed |= self.mark_block(&repeat.body);
                self.grew |= self.mark_loop(repeat, needed);
                return needed;
            }
            Op::Restore { slot, .. } if needed => self.grew |= self.restored.insert(*slot),
            _ => {}
        }
        if needed {
            self.live.extend(op.operands(self.values));
        }
        needed
    }

    /// Marks what the loop's control and live state read. Returns whether its body gained any.
    fn mark_loop(&mut self, repeat: &Loop, needed: bool) -> bool {
        let mut grew = false;
        if needed {
            self.mark(repeat.limit);
            grew |= self.mark(repeat.proceed);
        }
        for (carried, &next) in repeat.carried.iter().zip(&repeat.body.yields) {
            if self.live.contains(carried.result) || self.live.contains(carried.current) {
                self.mark(carried.init);
                grew |= self.mark(carried.current) | self.mark(next);
            }
        }
        grew
    }

    fn sweep(&self, block: &mut Block) {
        block.insts.retain_mut(|inst| {
            let keep: Vec<bool> = match &mut inst.op {
                Op::If(branch) => branch.results.iter().map(|&r| self.live.contains(r)).collect(),
                Op::Loop(repeat) => {
                    repeat.carried.iter().map(|c| self.live.contains(c.current)).collect()
                }
                Op::Atomic {
                    result, update: Update::Combine(Prim::Add), address, value, ..
                } if !self.live.contains(*result) => {
                    inst.op = Op::Accumulate { address: address.clone(), value: *value };
                    return true;
                }
                op => return self.is_needed(op),
            };
            match &mut inst.op {
                Op::If(branch) => retain_where(&mut branch.results, &keep),
                Op::Loop(repeat) => retain_where(&mut repeat.carried, &keep),
                _ => {}
            }
            for inner in inst.op.blocks_mut() {
                retain_where(&mut inner.yields, &keep);
                self.sweep(inner);
            }
            self.is_needed(&inst.op) || inst.op.blocks().iter().any(|inner| !inner.insts.is_empty())
        });
    }
}

fn retain_where<T>(items: &mut Vec<T>, keep: &[bool]) {
    let mut keep = keep.iter();
    items.retain(|_| keep.next() == Some(&true));
}
