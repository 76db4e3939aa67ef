//! How a function uses each of its arrays: whether it reads, overwrites or adds, and whether two
//! threads can meet at one element.
//!
//! An array is *owned* when some axes of every access are the thread's own indices, each perhaps
//! shifted by an amount that is fixed for the launch. `y[[i, k]]` is owned in a launch over `i`,
//! whatever `k` is; `y[index[i]]` is not, nor are `y[i]` and `y[i + 1]` together.

use std::ops::Index;

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashSet;

use crate::ir::{Address, ArrayId, Block, Def, Function, Op, Prim, Value, Values};

/// What keeps threads that add to an array from losing each other's adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// No two threads add to the same element, so plain adds do.
    Exclusive,
    /// The function does nothing but add, so partial sums can be kept apart and merged.
    AddOnly,
    /// There are atomics, or adds that may meet are mixed with loads or stores. Each must reach the array at once.
    Mixed,
}

/// The use of one array.
#[derive(Clone, Copy, Debug, Default)]
pub struct Access {
    /// It is read.
    pub loads: bool,
    /// It is overwritten.
    pub stores: bool,
    /// It is added to.
    pub adds: bool,
    /// It is updated by atomics, other than adds whose old value is not used.
    pub atomics: bool,
    /// No two threads touch the same element.
    pub is_owned: bool,
    /// It is contiguous, and every access is to the element at the thread's own indices.
    pub is_pointwise: bool,
    /// Each thread stores every leaf of its own element and does nothing else. If the array has
    /// the shape of the grid, its earlier contents are of no account.
    pub is_replaced: bool,
}

impl Access {
    /// Whether the array is overwritten or added to.
    pub fn is_written(&self) -> bool {
        self.stores || self.adds || self.atomics
    }

    /// Whether the array is touched at all.
    pub fn is_used(&self) -> bool {
        self.loads || self.is_written()
    }

    /// How its adds must be done.
    pub fn sharing(&self) -> Sharing {
        match self {
            _ if !(self.adds || self.atomics) || self.is_owned => Sharing::Exclusive,
            _ if self.loads || self.stores || self.atomics => Sharing::Mixed,
            _ => Sharing::AddOnly,
        }
    }
}

/// The use of every array of a function that has not been lowered.
#[derive(Clone)]
pub struct Accesses(SecondaryMap<ArrayId, Access>);

impl Index<ArrayId> for Accesses {
    type Output = Access;

    fn index(&self, array: ArrayId) -> &Access {
        &self.0[array]
    }
}

impl Accesses {
    /// Analyses `function`.
    pub fn of(function: &Function) -> Self {
        let mut accesses: SecondaryMap<ArrayId, Access> = SecondaryMap::new();
        let mut addresses: SecondaryMap<ArrayId, Vec<&Address>> = SecondaryMap::new();
        function.body.walk(&mut |op| {
            if let Some(address) = op.address() {
                let access = &mut accesses[address.array];
                access.loads |= matches!(op, Op::Load { .. });
                access.stores |= matches!(op, Op::Store { .. });
                access.adds |= matches!(op, Op::Accumulate { .. });
                access.atomics |= matches!(op, Op::Atomic { .. });
                addresses[address.array].push(address);
            }
        });

        let (values, rank) = (&function.values, function.signature.rank);
        let follows = thread_axes(values);
        let stored = always_stored(&function.body);
        for (array, decl) in &function.signature.arrays {
            let (access, addresses) = (&mut accesses[array], &addresses[array]);
            let common_index = |axis: usize| {
                let index = *addresses.first()?.indices.get(axis)?;
                addresses.iter().all(|address| address.indices[axis] == index).then_some(index)
            };
            let common: Vec<_> = (0..decl.dims.len()).map(common_index).collect();
            let is_followed =
                |axis| common.iter().flatten().any(|&index| follows[index] == Follows::Axis(axis));
            let is_own_index =
                |axis: usize| common[axis].is_some_and(|i| *values.def(i) == Def::Thread(axis));
            let is_stored = |leaf| stored.contains(&(array, leaf));
            access.is_owned = decl.is_local() || (!decl.overlaps() && (0..rank).all(is_followed));
            access.is_pointwise = decl.fixed_len().is_none()
                && decl.view.is_none()
                && common.len() == rank
                && (0..rank).all(is_own_index);
            access.is_replaced = access.is_pointwise
                && (access.stores && !access.loads && !access.adds && !access.atomics)
                && (0..decl.element.leaves.len()).all(is_stored);
        }
        Self(accesses)
    }
}

/// The values that are the same in every thread, being functions of the parameters alone.
pub fn fixed_values(values: &Values) -> EntitySet<Value> {
    let (follows, mut fixed) = (thread_axes(values), EntitySet::new());
    fixed.extend(values.iter().filter(|&value| follows[value] == Follows::Launch));
    fixed
}

/// How a value depends on the thread.
#[derive(Clone, Copy, Default, PartialEq)]
enum Follows {
    /// It is the same in every thread.
    Launch,
    /// Threads that differ along this axis have different values.
    Axis(usize),
    #[default]
    Unknown,
}

fn thread_axes(values: &Values) -> SecondaryMap<Value, Follows> {
    let mut follows = SecondaryMap::with_capacity(values.count());
    for value in values.iter() {
        follows[value] = match values.def(value) {
            Def::Const(_) | Def::Param(_) => Follows::Launch,
            Def::Thread(axis) => Follows::Axis(*axis),
            Def::Prim(_, args) if args.iter().all(|&a| follows[a] == Follows::Launch) => {
                Follows::Launch
            }
            Def::Prim(Prim::Add | Prim::Sub, args) => match (follows[args[0]], follows[args[1]]) {
                (Follows::Launch, other) | (other, Follows::Launch) => other,
                _ => Follows::Unknown,
            },
            Def::Prim(..) | Def::Opaque => Follows::Unknown,
        };
    }
    follows
}

/// The leaves that every path through `block` stores to.
fn always_stored(block: &Block) -> FxHashSet<(ArrayId, usize)> {
    let mut stored = FxHashSet::default();
    for inst in &block.insts {
        match &inst.op {
            Op::Store { address, .. } => _ = stored.insert((address.array, address.leaf)),
            Op::If(branch) => {
                let [yes, no] = branch.branches.each_ref().map(always_stored);
                stored.extend(yes.intersection(&no));
            }
            _ => {}
        }
    }
    stored
}
