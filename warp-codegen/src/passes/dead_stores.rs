//! Removes writes that nothing can read: those that a later store in the same block overwrites,
//! and those to a discarded array that the thread does not load from again.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Address, ArrayId, Block, Function, Op};

/// See the module. Nothing reads the arrays in `discarded` after the launch.
pub fn remove_dead_stores(function: &mut Function, discarded: &[ArrayId]) {
    sweep(&mut function.body, &mut discarded.iter().copied().collect());
}

/// Walks backwards. `unread` holds the discarded arrays that nothing later loads from.
fn sweep(block: &mut Block, unread: &mut FxHashSet<ArrayId>) {
    let mut overwritten: FxHashMap<ArrayId, FxHashSet<Address>> = FxHashMap::default();
    block.insts.reverse();
    block.insts.retain_mut(|inst| {
        if let Some(address) = inst.op.written() {
            let later = overwritten.entry(address.array).or_default();
            let is_dead = unread.contains(&address.array) || later.contains(address);
            if matches!(inst.op, Op::Store { .. }) {
                later.insert(address.clone());
            }
            return !is_dead;
        }
        // The loads of a region count before its writes, as a loop comes round again.
        inst.op.walk(&mut |op| {
            if let Op::Load { address, .. } = op {
                unread.remove(&address.array);
                overwritten.remove(&address.array);
            }
        });
        for inner in inst.op.blocks_mut() {
            sweep(inner, unread);
        }
        true
    });
    block.insts.reverse();
}
