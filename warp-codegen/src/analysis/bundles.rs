//! The IR touches one scalar at a time. Accesses to the leaves of one element are gathered into a
//! *bundle*, so that a back end can move whole elements.

use rustc_hash::FxHashMap;

use crate::ir::{ArrayId, Block, Op, Value};

/// What a bundle does.
#[derive(Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are the IR's accesses")]
pub enum Action {
    Load,
    Store,
    Add,
}

/// Accesses of one kind to distinct leaves of one element.
pub struct Bundle {
    /// The kind.
    pub action: Action,
    /// The array.
    pub array: ArrayId,
    /// The element's position in memory.
    pub index: Value,
    /// Each leaf, and the value that is read or written.
    pub leaves: Vec<(usize, Value)>,
}

/// The bundles of a block, by the position at which each is carried out: that of its first load,
/// or of its last write.
pub struct Bundles(FxHashMap<usize, Bundle>);

impl Bundles {
    /// The bundles of a lowered block, leaving out the blocks inside it.
    pub fn of(block: &Block) -> Self {
        let mut bundles: FxHashMap<usize, Bundle> = FxHashMap::default();
        // For each array, the bundles that can still grow: loads of any element, or one write.
        let mut open: FxHashMap<ArrayId, (Action, FxHashMap<Value, usize>)> = FxHashMap::default();
        for (position, inst) in block.insts.iter().enumerate() {
            let (action, address, value) = match &inst.op {
                Op::Load { result, address } => (Action::Load, address, *result),
                Op::Store { address, value } => (Action::Store, address, *value),
                Op::Accumulate { address, value } => (Action::Add, address, *value),
                Op::If(_) | Op::Loop(_) | Op::Atomic { .. } => {
                    open.clear();
                    continue;
                }
                _ => continue,
            };
            let (array, index) = (address.array, address.indices[0]);
            let (open_action, growing) =
                open.entry(array).or_insert((action, FxHashMap::default()));
            let has_room =
                |at: &usize| bundles[at].leaves.iter().all(|&(leaf, _)| leaf != address.leaf);
            let joined =
                growing.get(&index).copied().filter(|at| *open_action == action && has_room(at));
            if *open_action != action || action != Action::Load {
                growing.clear();
            }
            let fresh = || Bundle { action, array, index, leaves: Vec::new() };
            let mut bundle = joined.and_then(|at| bundles.remove(&at)).unwrap_or_else(fresh);
            bundle.leaves.push((address.leaf, value));
            let at = joined.filter(|_| action == Action::Load).unwrap_or(position);
            bundles.insert(at, bundle);
            growing.insert(index, at);
            *open_action = action;
        }
        Self(bundles)
    }

    /// The bundle that is carried out at this instruction, if one is.
    pub fn take(&mut self, position: usize) -> Option<Bundle> {
        self.0.remove(&position)
    }
}
