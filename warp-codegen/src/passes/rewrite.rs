//! The frame of every pass that rebuilds a function: copy each instruction, except those that the
//! pass treats in its own way.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;

use crate::ir::{Address, Block, Builder, Def, Function, If, Loop, LoopHead, Op, Signature, Value};

/// A function being copied, and what each of its values became.
pub struct Copier<'a> {
    /// The function being read.
    pub source: &'a Function,
    /// The function being written.
    pub build: Builder,
    copies: SecondaryMap<Value, Option<Value>>,
}

impl<'a> Copier<'a> {
    /// Starts a copy with the same signature.
    pub fn new(source: &'a Function) -> Self {
        Self::with_signature(source, source.signature.clone())
    }

    /// Starts a copy whose signature extends that of `source`.
    pub fn with_signature(source: &'a Function, signature: Arc<Signature>) -> Self {
        Self { source, build: Builder::new(signature), copies: SecondaryMap::new() }
    }

    /// The copy of `value`.
    pub fn get(&mut self, value: Value) -> Value {
        match *self.source.values.def(value) {
            Def::Const(constant) => self.build.constant(constant),
            Def::Param(param) => self.build.param(param),
            Def::Thread(axis) => self.build.thread()[axis],
            Def::Prim(..) | Def::Opaque => self.copies[value].expect("definitions precede uses"),
        }
    }

    /// The copies of `values`.
    pub fn get_all<C: FromIterator<Value>>(&mut self, values: &[Value]) -> C {
        values.iter().map(|&value| self.get(value)).collect()
    }

    /// Makes `copy` stand for `value`.
    pub fn set(&mut self, value: Value, copy: Value) {
        self.copies[value] = Some(copy);
    }

    /// Makes each of `copies` stand for the matching one of `values`.
    pub fn set_all(&mut self, values: impl IntoIterator<Item = Value>, copies: &[Value]) {
        for (value, &copy) in values.into_iter().zip(copies) {
            self.set(value, copy);
        }
    }

    /// The copy of `address`.
    pub fn address(&mut self, address: &Address) -> Address {
        Address { indices: self.get_all(&address.indices), ..*address }
    }

    /// Opens the copy of a loop. The state of the copy starts with that of `repeat`, and `extra`
    /// gives the initial values of the rest.
    pub fn open_loop(&mut self, repeat: &Loop, extra: &[Value]) -> LoopHead {
        let limit = self.get(repeat.limit);
        let mut inits: Vec<_> = repeat.carried.iter().map(|c| self.get(c.init)).collect();
        inits.extend(extra);
        let head = self.build.open_loop(limit, repeat.order, inits.clone());
        self.set(repeat.counter, head.counter);
        for (k, (carried, &next)) in repeat.carried.iter().zip(&repeat.body.yields).enumerate() {
            let current = if carried.is_invariant(next) { inits[k] } else { head.current[k] };
            self.set(carried.current, current);
        }
        head
    }

    /// Closes the copy of a loop, given the next values of the extra state. Returns its last ones.
    pub fn close_loop(&mut self, repeat: &Loop, head: LoopHead, extra: &[Value]) -> Vec<Value> {
        let mut next: Vec<_> = self.get_all(&repeat.body.yields);
        next.extend(extra);
        let proceed = self.get(repeat.proceed);
        let (trips, mut results) = self.build.close_loop(head, proceed, next);
        self.set(repeat.trips, trips);
        self.set_all(repeat.carried.iter().map(|carried| carried.result), &results);
        results.split_off(repeat.carried.len())
    }
}

/// A pass that rebuilds a function. It overrides [`Rewrite::op`] and falls back on
/// [`Rewrite::copy`].
pub trait Rewrite<'a> {
    /// The copy in progress.
    fn copier(&mut self) -> &mut Copier<'a>;

    /// Rewrites one operation.
    fn op(&mut self, op: &'a Op);

    /// Rewrites the instructions of a block into the open one.
    fn block(&mut self, block: &'a Block) {
        self.insts(block);
    }

    /// What [`Rewrite::block`] does unless it is overridden.
    fn insts(&mut self, block: &'a Block) {
        for inst in &block.insts {
            self.copier().build.site = inst.site;
            self.op(&inst.op);
        }
    }

    /// Copies one operation, and rewrites the blocks inside it.
    fn copy(&mut self, op: &'a Op) {
        let copier = self.copier();
        let values = &copier.source.values;
        let operands: smallvec::SmallVec<Value, 4> = copier.get_all(&op.operands(values));
        let address = op.address().map(|address| copier.address(address));
        let build = &mut copier.build;
        let (result, copy) = match (op, address, &operands[..]) {
            (Op::Compute(value), ..) => {
                (value, build.prim(values.prim(*value).unwrap().0, &operands))
            }
            (Op::Load { result, .. }, Some(address), _) => (result, build.load(address)),
            (Op::Restore { result, slot, .. }, _, &[step]) => {
                (result, build.restore(values.ty(*result), *slot, step))
            }
            (Op::JournalRead { result, .. }, _, &[position]) => {
                (result, build.journal_read(values.ty(*result), position))
            }
            (Op::Store { .. }, Some(address), &[.., value]) => return build.store(address, value),
            (Op::Accumulate { .. }, Some(address), &[.., value]) => {
                return build.accumulate(address, value);
            }
            (Op::Atomic { result, update, .. }, Some(address), &[.., value, expected]) => {
                (result, build.atomic(*update, address, value, expected))
            }
            (Op::Print { format, .. }, ..) => return build.print(*format, operands.to_vec()),
            (Op::Check { fault, .. }, _, [holds, details @ ..]) => {
                return build.check(*holds, fault.clone(), details.iter().copied());
            }
            (Op::Save { slot, .. }, _, &[step, value]) => return build.save(*slot, step, value),
            (Op::JournalWrite { .. }, _, &[position, value]) => {
                return build.journal_write(position, value);
            }
            (Op::If(branch), _, &[cond]) => return self.copy_if(branch, cond),
            (Op::Loop(repeat), ..) => {
                let head = copier.open_loop(repeat, &[]);
                self.block(&repeat.body);
                self.copier().close_loop(repeat, head, &[]);
                return;
            }
            _ => unreachable!("the operands match the operation"),
        };
        copier.set(*result, copy);
    }

    /// Copies a branch whose condition became `cond`.
    fn copy_if(&mut self, branch: &'a If, cond: Value) {
        let results = if let Some(outcome) = self.copier().build.known(cond) {
            let taken = &branch.branches[usize::from(!outcome)];
            self.block(taken);
            self.copier().get_all(&taken.yields)
        } else {
            let blocks = [0, 1].map(|k| {
                self.copier().build.open_branch(cond, k == 0);
                self.block(&branch.branches[k]);
                let yields = self.copier().get_all(&branch.branches[k].yields);
                self.copier().build.close_block(yields)
            });
            self.copier().build.finish_if(cond, blocks)
        };
        self.copier().set_all(branch.results.iter().copied(), &results);
    }
}
