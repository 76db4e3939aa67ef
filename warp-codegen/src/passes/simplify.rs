//! Rebuilds a function, which folds, shares and hoists its primitives, and forwards memory.
//!
//! ```text
//! accumulate v[i], a          old = load v[i]
//! b = load v[i]          =>   b = add old, a
//!                             store v[i], b
//! ```
//!
//! Both steps rest on the rule that a thread may not touch what another writes, except by adding.
//! So an address keeps its contents until this thread writes its array, and an address that this
//! thread is sure to load or store is one that no other thread adds to.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Copier, Rewrite};
use crate::analysis::Accesses;
use crate::ir::{Address, ArrayId, Block, Function, Op, Prim, Value};

/// See the module.
pub fn simplify(function: &Function) -> Function {
    let mut pass = Simplify {
        copier: Copier::new(function),
        contents: FxHashMap::default(),
        learned: Vec::new(),
        writes: FxHashMap::default(),
        exclusive: FxHashSet::default(),
        accesses: Accesses::of(function),
    };
    pass.block(&function.body);
    pass.copier.build.finish()
}

struct Simplify<'a> {
    copier: Copier<'a>,
    /// What each address holds, valid while its count in `writes` is unchanged.
    contents: FxHashMap<Address, (Value, u32)>,
    /// The keys of `contents` in order, so that a block can take back its own.
    learned: Vec<Address>,
    /// How many writes each leaf of each array has seen.
    writes: FxHashMap<(ArrayId, usize), u32>,
    /// The source's addresses that the open blocks load or store.
    exclusive: FxHashSet<&'a Address>,
    accesses: Accesses,
}

impl Simplify<'_> {
    fn writes_to(&mut self, address: &Address) -> &mut u32 {
        self.writes.entry((address.array, address.leaf)).or_default()
    }

    fn known(&mut self, address: &Address) -> Option<Value> {
        let (value, writes) = *self.contents.get(address)?;
        (writes == *self.writes_to(address)).then_some(value)
    }

    fn learn(&mut self, address: Address, value: Value) {
        let writes = *self.writes_to(&address);
        self.learned.push(address.clone());
        self.contents.insert(address, (value, writes));
    }

    fn load(&mut self, address: Address) -> Value {
        self.known(&address).unwrap_or_else(|| {
            let value = self.copier.build.load(address.clone());
            self.learn(address, value);
            value
        })
    }

    fn store(&mut self, address: Address, value: Value) {
        if self.known(&address) != Some(value) {
            *self.writes_to(&address) += 1;
            self.copier.build.store(address.clone(), value);
            self.learn(address, value);
        }
    }

    /// Loads once, before `branch`, what it loads and the thread is sure to load after it.
    fn load_ahead(&mut self, branch: &Op) {
        let site = self.copier.build.site;
        for block in branch.blocks() {
            block.walk_insts(&mut |inst| {
                if let Op::Load { address, .. } = &inst.op
                    && self.exclusive.contains(address)
                    && !self.accesses[address.array].is_written()
                {
                    self.copier.build.site = inst.site;
                    let address = self.copier.address(address);
                    self.load(address);
                }
            });
        }
        self.copier.build.site = site;
    }

    fn add_exclusively(&mut self, address: Address, value: Value) {
        let old = self.load(address.clone());
        let build = &mut self.copier.build;
        let is_zero = build.values().constant(old).is_some_and(|old| old.bits() == 0);
        let starts_gradient = is_zero && build.signature.arrays[address.array].is_gradient;
        let mut sum = if starts_gradient { value } else { build.prim(Prim::Add, &[old, value]) };
        if !build.signature.arrays[address.array].is_gradient {
            sum = build.as_stored(&address, sum);
        }
        self.store(address, sum);
    }
}

impl<'a> Rewrite<'a> for Simplify<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn block(&mut self, block: &'a Block) {
        let touched = block.insts.iter().filter_map(|inst| match &inst.op {
            Op::Load { address, .. } | Op::Store { address, .. } => Some(address),
            _ => None,
        });
        let claimed: Vec<_> = touched.filter(|&address| self.exclusive.insert(address)).collect();
        let learned_before = self.learned.len();
        self.insts(block);
        for address in self.learned.drain(learned_before..) {
            self.contents.remove(&address);
        }
        for address in claimed {
            self.exclusive.remove(address);
        }
    }

    fn op(&mut self, op: &'a Op) {
        match op {
            Op::Load { result, address } => {
                let address = self.copier.address(address);
                let value = self.load(address);
                self.copier.set(*result, value);
            }
            Op::Store { address, value } => {
                let (address, value) = (self.copier.address(address), self.copier.get(*value));
                self.store(address, value);
            }
            Op::Accumulate { address, value } if self.exclusive.contains(address) => {
                let (address, value) = (self.copier.address(address), self.copier.get(*value));
                self.add_exclusively(address, value);
            }
            Op::Atomic { result, update, address, value, expected }
                if self.accesses[address.array].is_owned =>
            {
                let [value, expected] = [*value, *expected].map(|operand| self.copier.get(operand));
                let address = self.copier.address(address);
                let old = self.load(address.clone());
                let new = self.copier.build.updated(*update, old, value, expected);
                let new = self.copier.build.as_stored(&address, new);
                self.store(address, new);
                self.copier.set(*result, old);
            }
            // A loop's body starts after its own writes of the iteration before.
            Op::Accumulate { .. } | Op::Atomic { .. } | Op::Loop(_) => {
                op.walk(&mut |inner| {
                    if let Some(address) = inner.written() {
                        *self.writes_to(address) += 1;
                    }
                });
                self.copy(op);
            }
            Op::If(_) => {
                self.load_ahead(op);
                self.copy(op);
            }
            _ => self.copy(op),
        }
    }
}
