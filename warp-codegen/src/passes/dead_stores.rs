//! Removes writes that nothing can read: those that a later store in the same block overwrites,
//! and those to a local or discarded array that the thread does not load from again.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Address, ArrayId, Block, Function, Op};

/// One leaf of every element of an array.
type Column = (ArrayId, usize);

/// See the module. Nothing reads the arrays in `discarded` after the launch.
pub fn remove_dead_stores(function: &mut Function, discarded: &[ArrayId]) {
    let leaves = |array: ArrayId| function.signature.arrays[array].element.leaves.len();
    let locals = function
        .signature
        .arrays
        .iter()
        .filter(|(_, decl)| decl.is_local())
        .map(|(array, _)| array);
    let columns = discarded
        .iter()
        .copied()
        .chain(locals)
        .flat_map(|array| (0..leaves(array)).map(move |leaf| (array, leaf)));
    let mut unread = columns.collect();
    sweep(&mut function.body, &mut unread);
}

/// Walks backwards. `unread` holds the discarded columns that nothing later loads from.
fn sweep(block: &mut Block, unread: &mut FxHashSet<Column>) {
    let mut overwritten: FxHashMap<Column, FxHashSet<Address>> = FxHashMap::default();
    block.insts.reverse();
    block.insts.retain_mut(|inst| {
        if let Op::Store { address, .. } | Op::Accumulate { address, .. } = &inst.op {
            let column = (address.array, address.leaf);
            let later = overwritten.entry(column).or_default();
            let is_dead = unread.contains(&column) || later.contains(address);
            if matches!(inst.op, Op::Store { .. }) {
                later.insert(address.clone());
            }
            return !is_dead;
        }
        // The loads of a region count before its writes, as a loop comes round again.
        inst.op.walk(&mut |op| {
            if let Op::Load { address, .. } | Op::Atomic { address, .. } = op {
                unread.remove(&(address.array, address.leaf));
                overwritten.remove(&(address.array, address.leaf));
            }
        });
        for inner in inst.op.blocks_mut() {
            sweep(inner, unread);
        }
        true
    });
    block.insts.reverse();
}
