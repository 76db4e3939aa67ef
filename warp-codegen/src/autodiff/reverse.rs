//! Builds the adjoint of a recorded kernel.
//!
//! ```text
//! sweep(block):
//!     run the block forwards without its writes; each of its own loops saves its state in a trail
//!     for each instruction, last first:
//!         a primitive:  pass its cotangent to its operands
//!         a branch:     take the same branch, and sweep that block
//!         a loop:       for each iteration, last first: restore the state, and sweep the body
//! ```
//!
//! An inner loop is run again for each iteration of the outer one, so a trail only ever holds one
//! run of one loop. The sweep asks for everything; dead code removal then drops the values, state
//! and whole forward loops that no cotangent needs. A sum keeps nothing, and inside a loop that
//! has a trail anyway its result is kept there, so that it need not run again.

use std::sync::Arc;

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;

use super::LoopState;
use super::activity::Activity;
use super::claims::Claims;
use super::rules::{has_slope, times_slope};
use super::trails::KeptResults;
use crate::Error;
use crate::analysis::Accesses;
use crate::ir::{
    Address, Args, ArrayId, Block, Function, If, Loop, Op, Order, Prim, Signature, Storage, Trail,
    Update, Value,
};
use crate::passes::{Copier, Rewrite};

/// The kernel's arrays, and those that go with them in the adjoint.
#[derive(Clone, Copy)]
pub struct Arrays<'a> {
    pub accesses: &'a Accesses,
    pub gradients: &'a SecondaryMap<ArrayId, Option<ArrayId>>,
    pub outcomes: &'a SecondaryMap<ArrayId, Option<ArrayId>>,
    pub claims: &'a Claims,
    pub first_log: ArrayId,
}

/// See the module. `signature` extends that of `recorded` by the outcomes and the gradients. Also
/// returns the trail of each loop, by its counter.
pub fn adjoint(
    recorded: &Function,
    signature: Arc<Signature>,
    activity: &Activity,
    arrays: Arrays,
    loop_state: LoopState,
    kept: &KeptResults,
) -> Result<(Function, FxHashMap<Value, Trail>), Error> {
    let mut pass = Reverse {
        copier: Copier::with_signature(recorded, signature.clone()),
        activity,
        arrays,
        cotangents: SecondaryMap::new(),
        trails: FxHashMap::default(),
        loop_state,
        kept,
        saving: None,
        refusal: None,
    };
    for (array, decl) in signature.arrays.iter().filter(|(_, decl)| decl.is_gradient) {
        if let Storage::Local(len) = decl.storage {
            let zero = pass.copier.build.float(decl.element.leaves[0].ty, 0.0);
            pass.copier.build.for_each(len, |build, k| {
                build.store(Address { array, indices: [k].into_iter().collect(), leaf: 0 }, zero);
            });
        }
    }
    pass.sweep(&recorded.body);
    pass.refusal.map_or_else(|| Ok((pass.copier.build.finish(), pass.trails)), Err)
}

pub(super) struct Reverse<'a> {
    pub copier: Copier<'a>,
    activity: &'a Activity,
    arrays: Arrays<'a>,
    /// Why there is no right adjoint, if there is none.
    refusal: Option<Error>,
    /// The cotangent of each of the source's values. `None` is a zero that is never computed.
    cotangents: SecondaryMap<Value, Option<Value>>,
    /// The trail of each loop that is being swept, by the loop's counter.
    pub trails: FxHashMap<Value, Trail>,
    pub loop_state: LoopState,
    pub kept: &'a KeptResults,
    /// The counter of the loop whose forward run is filling its trail.
    pub saving: Option<Value>,
}

/// The forward run. A logged load is redefined by the write to its log, which comes right after.
impl<'a> Rewrite<'a> for Reverse<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn op(&mut self, op: &'a Op) {
        match op {
            Op::Store { address, value } if address.array >= self.arrays.first_log => {
                let address = self.copier.address(address);
                let logged = self.copier.build.load(address);
                self.copier.set(*value, logged);
            }
            Op::JournalWrite { position, value } => {
                let (ty, position) =
                    (self.copier.source.values.ty(*value), self.copier.get(*position));
                let logged = self.copier.build.journal_read(ty, position);
                self.copier.set(*value, logged);
            }
            Op::Store { .. }
            | Op::Accumulate { .. }
            | Op::Atomic { .. }
            | Op::Check { .. }
            | Op::Print { .. } => {}
            Op::Loop(repeat) => {
                self.copy(op);
                self.save_results(repeat);
            }
            _ => self.copy(op),
        }
    }
}

impl<'a> Reverse<'a> {
    fn sweep(&mut self, block: &'a Block) {
        for inst in &block.insts {
            self.copier.build.site = inst.site;
            match &inst.op {
                Op::Loop(repeat) => {
                    self.run_and_save(repeat);
                    self.restore_results(repeat);
                }
                op => self.op(op),
            }
        }
        for inst in block.insts.iter().rev() {
            self.copier.build.site = inst.site;
            self.reverse(&inst.op);
        }
    }

    fn is_active(&self, value: Value) -> bool {
        self.activity.values.contains(value)
    }

    fn add_cotangent(&mut self, value: Value, share: Value) {
        if self.is_active(value) {
            let sum =
                self.cotangents[value].map(|sum| self.copier.build.prim(Prim::Add, &[sum, share]));
            self.cotangents[value] = sum.or(Some(share));
        }
    }

    /// Takes the cotangents of `values`, as computed zeros where they have none.
    fn take_cotangents(&mut self, values: &[Value]) -> Vec<Value> {
        let take = |&value: &Value| {
            let ty = self.copier.source.values.ty(value);
            self.cotangents[value].take().unwrap_or_else(|| self.copier.build.float(ty, 0.0))
        };
        values.iter().map(take).collect()
    }

    fn put_cotangents(&mut self, values: &[Value], cotangents: &[Value]) {
        for (&value, &cotangent) in values.iter().zip(cotangents) {
            self.cotangents[value] = Some(cotangent);
        }
    }

    /// Where the gradient of `address` is, if it has one.
    fn gradient_of(&mut self, address: &Address) -> Option<Address> {
        let leaves = &self.copier.source.signature.arrays[address.array].element.leaves;
        let array =
            self.arrays.gradients[address.array].filter(|_| leaves[address.leaf].ty.is_float())?;
        Some(Address { array, ..self.copier.address(address) })
    }

    fn reverse(&mut self, op: &'a Op) {
        match op {
            Op::Compute(value) => self.reverse_prim(*value),
            Op::Load { result, address } => {
                if let Some(cotangent) = self.cotangents[*result].take()
                    && let Some(gradient) = self.gradient_of(address)
                {
                    self.copier.build.accumulate(gradient, cotangent);
                }
            }
            Op::Store { address, value } | Op::Accumulate { address, value } => {
                if matches!(op, Op::Store { .. }) && address.array < self.arrays.first_log {
                    let address = self.copier.address(address);
                    self.arrays.claims.check(&mut self.copier.build, address);
                }
                let Some(gradient) = self.gradient_of(address) else { return };
                let cotangent = self.copier.build.load(gradient.clone());
                self.add_cotangent(*value, cotangent);
                if matches!(op, Op::Store { .. }) {
                    let zero = self.copier.build.float(self.copier.build.ty(cotangent), 0.0);
                    self.copier.build.store(gradient, zero);
                }
            }
            Op::Atomic { result, update, address, value, expected } => {
                self.reverse_atomic(*update, address, [*result, *value, *expected]);
            }
            Op::If(branch) => self.reverse_if(branch, &self.outer_values(op)),
            Op::Loop(repeat) => self.reverse_loop(repeat, &self.outer_values(op)),
            _ => {}
        }
    }

    fn refuse(&mut self, cause: &str) {
        let build = &self.copier.build;
        self.refusal.get_or_insert_with(|| Error::at(&build.signature, build.site, cause));
    }

    /// Every update but an add leaves one of its operands. The first thread to find that its own
    /// was left takes the gradient, and if none does, the gradient is that of the earlier contents.
    fn reverse_atomic(
        &mut self,
        update: Update,
        address: &Address,
        [old, value, expected]: [Value; 3],
    ) {
        let Some(gradient) = self.gradient_of(address) else { return };
        if self.cotangents[old].is_some() {
            return self.refuse(super::OLD_VALUE_OF_ATOMIC);
        }
        if update == Update::Combine(Prim::Add) {
            let cotangent = self.copier.build.load(gradient);
            return self.add_cotangent(value, cotangent);
        }
        let (access, mut also_adds) = (self.arrays.accesses[address.array], false);
        self.copier.source.body.walk(&mut |op| {
            let adds = matches!(
                op,
                Op::Accumulate { .. } | Op::Atomic { update: Update::Combine(Prim::Add), .. }
            );
            also_adds |= adds
                && op
                    .address()
                    .is_some_and(|at| (at.array, at.leaf) == (address.array, address.leaf));
        });
        if access.loads || also_adds {
            return self.refuse(
                "this atomic has no derivative in a kernel that also reads or adds to its array; use two launches",
            );
        }
        let array = self.arrays.outcomes[address.array].expect("the array is active");
        let [old, operand, expected] = [old, value, expected].map(|value| self.copier.get(value));
        let build = &mut self.copier.build;
        let outcome = build.load(Address { array, ..gradient.clone() });
        let mut is_left = build.same_bits(outcome, operand);
        if update == Update::CompareExchange {
            let succeeded = build.same_bits(old, expected);
            is_left = build.prim(Prim::And, &[is_left, succeeded]);
        }
        let zero = build.float(build.ty(operand), 0.0);
        let taken = build.when(is_left, vec![zero], |build| {
            vec![build.atomic(Update::Exchange, gradient, zero, zero)]
        });
        self.add_cotangent(value, taken[0]);
    }

    fn reverse_prim(&mut self, value: Value) {
        let Some(seed) = self.cotangents[value].take() else { return };
        let (prim, args) = self.copier.source.values.prim(value).expect("it is a primitive");
        let (copies, result): (Args, _) = (self.copier.get_all(args), self.copier.get(value));
        for (position, &arg) in args.iter().enumerate() {
            if self.is_active(arg) && has_slope(prim, position) {
                let share =
                    times_slope(&mut self.copier.build, (prim, &copies, result), position, seed);
                self.add_cotangent(arg, share);
            }
        }
    }

    /// The active values from outside `region` that its blocks use.
    fn outer_values(&self, region: &Op) -> Vec<Value> {
        let (mut seen, mut used) = (EntitySet::<Value>::new(), Vec::new());
        region.walk(&mut |op| {
            seen.extend(op.results());
            if let Op::Loop(repeat) = op {
                seen.extend(repeat.carried.iter().map(|carried| carried.current));
            }
            if !std::ptr::eq(op, region) {
                used.extend(op.operands(&self.copier.source.values));
            }
            used.extend(op.blocks().iter().flat_map(|block| &block.yields));
        });
        used.retain(|&value| self.is_active(value) && seen.insert(value));
        used
    }

    fn reverse_if(&mut self, branch: &'a If, outer: &[Value]) {
        let cond = self.copier.get(branch.cond);
        let seeds: Vec<_> = branch.results.iter().map(|&r| self.cotangents[r].take()).collect();
        let before: Vec<_> = outer.iter().map(|&value| self.cotangents[value]).collect();
        let blocks = [0, 1].map(|k| {
            self.copier.build.open_branch(cond, k == 0);
            for (&value, &cotangent) in outer.iter().zip(&before) {
                self.cotangents[value] = cotangent;
            }
            for (&value, seed) in branch.branches[k].yields.iter().zip(&seeds) {
                seed.inspect(|&seed| self.add_cotangent(value, seed));
            }
            self.sweep(&branch.branches[k]);
            let after = self.take_cotangents(outer);
            self.copier.build.close_block(after)
        });
        let after = self.copier.build.finish_if(cond, blocks);
        self.put_cotangents(outer, &after);
    }

    /// The reversed loop carries the cotangents of the active state, then those of `outer`, and
    /// then its place in the trail.
    fn reverse_loop(&mut self, repeat: &'a Loop, outer: &[Value]) {
        let state = repeat.carried.iter().zip(&repeat.body.yields);
        let active: Vec<_> = state.filter(|(carried, _)| self.is_active(carried.current)).collect();
        let results = active.iter().map(|(carried, _)| carried.result);
        let mut inits =
            self.take_cotangents(&results.chain(outer.iter().copied()).collect::<Vec<_>>());
        let cotangents = inits.len();
        inits.extend(self.top_of_trail(repeat));

        let trips = self.copier.get(repeat.trips);
        let head = self.copier.build.open_loop(trips, Order::Descending, inits);
        let top = self.restore_state(repeat, head.counter, head.current.get(cotangents).copied());
        self.put_cotangents(outer, &head.current[active.len()..]);
        for (&(_, &next), &seed) in active.iter().zip(&head.current) {
            self.add_cotangent(next, seed);
        }
        self.sweep(&repeat.body);
        let currents = active.iter().map(|(carried, _)| carried.current);
        let mut next =
            self.take_cotangents(&currents.chain(outer.iter().copied()).collect::<Vec<_>>());
        next.extend(top);
        let always = self.copier.build.bool(true);
        let (_, last) = self.copier.build.close_loop(head, always, next);

        self.put_cotangents(outer, &last[active.len()..]);
        for ((carried, _), &cotangent) in active.iter().zip(&last) {
            self.add_cotangent(carried.init, cotangent);
        }
    }
}
