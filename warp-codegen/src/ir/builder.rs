//! The only way to make IR. It folds, shares and hoists primitives as they are added, so every
//! pass that rebuilds a function also optimises it.
//!
//! The builder keeps a stack of open blocks, the *frames*. A value's *depth* is the frame that
//! defines it. A primitive whose operands are all defined outside a loop goes to the frame just
//! outside that loop:
//!
//! ```text
//! loop { v2 = mul v0, v1; .. }    =>    v2 = mul v0, v1; loop { .. }
//! ```

use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{
    Address, Args, Block, Carried, Const, Def, Fault, Function, If, Inst, Loop, Op, Order, Param,
    Prim, Scalar, Signature, Site, Slot, Update, Value, Values,
};

/// A branch that costs at most this is cheaper to compute always than to skip.
const SPECULATION_COST: u64 = 8;

#[derive(Default)]
struct Frame {
    insts: Vec<Inst>,
    is_loop: bool,
    /// The conditions whose outcome became known in this frame.
    facts: Vec<Value>,
}

/// Builds a [`Function`].
pub struct Builder {
    /// The signature of the function being built.
    pub signature: Arc<Signature>,
    /// The position given to new instructions.
    pub site: Site,
    pub(super) values: Values,
    depths: SecondaryMap<Value, usize>,
    frames: Vec<Frame>,
    available: FxHashMap<Def, Value>,
    facts: FxHashMap<Value, bool>,
    /// Whether transcendentals are calls on a slow path, which must stay in their branch.
    pins_calls: bool,
}

/// A loop whose body is being built.
pub struct LoopHead {
    /// The number of the iteration.
    pub counter: Value,
    /// The state inside the body.
    pub current: Vec<Value>,
    inits: Vec<Value>,
    limit: Value,
    order: Order,
}

/// A point that a builder can return to.
pub struct Mark {
    frames: usize,
    insts: usize,
    facts: usize,
}

impl Builder {
    /// Starts a function with an empty body.
    pub fn new(signature: Arc<Signature>) -> Self {
        Self {
            signature,
            site: Site::default(),
            values: Values::default(),
            depths: SecondaryMap::new(),
            frames: vec![Frame::default()],
            available: FxHashMap::default(),
            facts: FxHashMap::default(),
            pins_calls: false,
        }
    }

    /// Keeps every [`Prim::Math`] in the block where it is added.
    pub fn pin_calls(&mut self) {
        self.pins_calls = true;
    }

    /// Ends the function.
    pub fn finish(mut self) -> Function {
        let body = self.close_block(Vec::new());
        debug_assert!(self.frames.is_empty(), "a block was left open");
        Function { signature: self.signature, values: self.values, body }
    }

    /// The values so far.
    pub fn values(&self) -> &Values {
        &self.values
    }

    /// The type of `value`.
    pub fn ty(&self, value: Value) -> Scalar {
        self.values.ty(value)
    }

    /// How many blocks enclose the next instruction.
    pub fn depth(&self) -> usize {
        self.frames.len() - 1
    }

    /// The outcome of a condition, if it is certain at this point.
    pub fn known(&self, cond: Value) -> Option<bool> {
        let constant = self.values.constant(cond).map(Const::is_true);
        constant.or_else(|| self.facts.get(&cond).copied())
    }

    fn global(&mut self, ty: Scalar, def: Def) -> Value {
        *self.available.entry(def).or_insert_with_key(|def| self.values.push(ty, def.clone()))
    }

    /// A constant.
    pub fn constant(&mut self, constant: Const) -> Value {
        self.global(constant.ty(), Def::Const(constant))
    }

    /// A whole number of any type.
    pub fn int(&mut self, ty: Scalar, value: impl Into<i128>) -> Value {
        self.constant(Const::int(ty, value.into()))
    }

    /// A `usize`.
    pub fn index(&mut self, value: usize) -> Value {
        self.int(Scalar::U64, value as u64)
    }

    /// A float.
    pub fn float(&mut self, ty: Scalar, value: f64) -> Value {
        self.constant(Const::float(ty, value))
    }

    /// A boolean.
    pub fn bool(&mut self, value: bool) -> Value {
        self.constant(Const::bool(value))
    }

    /// A parameter of the launch.
    pub fn param(&mut self, param: Param) -> Value {
        self.global(self.signature.params[param].ty, Def::Param(param))
    }

    /// The thread's index along every axis of the grid.
    pub fn thread(&mut self) -> SmallVec<Value, 2> {
        (0..self.signature.rank).map(|axis| self.global(Scalar::U64, Def::Thread(axis))).collect()
    }

    /// The position in row-major order of `indices` among `dims`.
    pub fn flat_index(&mut self, indices: &[Value], dims: &[Param]) -> Value {
        let zero = self.index(0);
        indices.iter().zip(dims).fold(zero, |outer, (&index, &dim)| {
            let dim = self.param(dim);
            let row = self.prim(Prim::Mul, &[outer, dim]);
            self.prim(Prim::Add, &[row, index])
        })
    }

    /// Applies a primitive, whose operands must have fitting types.
    pub fn prim(&mut self, prim: Prim, args: &[Value]) -> Value {
        let mut args = Args::from(args);
        let order = |value| (self.values.constant(value).is_some(), value);
        if prim.commutes() && order(args[0]) > order(args[1]) {
            args.swap(0, 1);
        }
        let types: SmallVec<Scalar, 3> = args.iter().map(|&arg| self.ty(arg)).collect();
        let ty = prim.result_type(&types).unwrap_or_else(|| panic!("{prim} of {types:?}"));
        if let Some(value) = self.fold(prim, &args, ty) {
            return value;
        }

        let needs = args.iter().map(|&arg| self.depths[arg]).max().unwrap_or(0);
        let def = Def::Prim(prim, args);
        if let Some(&value) = self.available.get(&def) {
            return value;
        }
        let pinned = self.pins_calls && matches!(prim, Prim::Math(_));
        let loop_to_leave = self.frames[needs + 1..].iter().position(|frame| frame.is_loop);
        let depth = loop_to_leave.filter(|_| !pinned).map_or(self.depth(), |above| needs + above);
        let value = self.values.push(ty, def.clone());
        self.available.insert(def, value);
        self.depths[value] = depth;
        self.frames[depth].insts.push(Inst { op: Op::Compute(value), site: self.site });
        value
    }

    /// `if cond { a } else { b }`.
    pub fn select(&mut self, cond: Value, a: Value, b: Value) -> Value {
        self.prim(Prim::Select, &[cond, a, b])
    }

    /// `value as ty`.
    pub fn cast(&mut self, value: Value, ty: Scalar) -> Value {
        self.prim(Prim::Cast(ty), &[value])
    }

    fn opaque(&mut self, ty: Scalar) -> Value {
        let value = self.values.push(ty, Def::Opaque);
        self.depths[value] = self.depth();
        value
    }

    fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("the function is not finished")
    }

    fn push(&mut self, op: Op) {
        let site = self.site;
        self.frame().insts.push(Inst { op, site });
    }

    /// Adds [`Op::Load`].
    pub fn load(&mut self, address: Address) -> Value {
        let result = self.opaque(self.signature.moved_type(address.array, address.leaf));
        self.push(Op::Load { result, address });
        result
    }

    /// Adds [`Op::Store`].
    pub fn store(&mut self, address: Address, value: Value) {
        self.push(Op::Store { address, value });
    }

    /// Adds [`Op::Accumulate`].
    pub fn accumulate(&mut self, address: Address, value: Value) {
        self.push(Op::Accumulate { address, value });
    }

    /// Adds [`Op::Atomic`].
    pub fn atomic(
        &mut self,
        update: Update,
        address: Address,
        value: Value,
        expected: Value,
    ) -> Value {
        let result = self.opaque(self.ty(value));
        self.push(Op::Atomic { result, update, address, value, expected });
        result
    }

    /// Whether an atomic leaves `value` in place of `old`, unless it combines the two.
    pub fn replaces(
        &mut self,
        update: Update,
        old: Value,
        value: Value,
        expected: Value,
    ) -> Option<Value> {
        Some(match update {
            Update::Exchange => self.bool(true),
            // A tie has one winner, where the primitive would split its gradient.
            Update::Combine(prim @ (Prim::Min | Prim::Max)) => {
                let wins = self
                    .prim(Prim::Lt, &if prim == Prim::Min { [value, old] } else { [old, value] });
                let is_nan = self.prim(Prim::Ne, &[old, old]);
                self.prim(Prim::Or, &[wins, is_nan])
            }
            Update::Combine(_) => return None,
            Update::CompareExchange => self.same_bits(old, expected),
        })
    }

    /// What an atomic leaves in place of `old`.
    pub fn updated(&mut self, update: Update, old: Value, value: Value, expected: Value) -> Value {
        match (self.replaces(update, old, value, expected), update) {
            (Some(replaces), _) => self.select(replaces, value, old),
            (None, Update::Combine(prim)) => self.prim(prim, &[old, value]),
            (None, _) => unreachable!("only that combines"),
        }
    }

    /// Whether two numbers have the same bits.
    pub fn same_bits(&mut self, a: Value, b: Value) -> Value {
        let bits = [a, b].map(|value| self.prim(Prim::Bitcast(self.ty(a).unsigned()), &[value]));
        self.prim(Prim::Eq, &bits)
    }

    /// `value`, as a store to `address` would leave it.
    pub fn as_stored(&mut self, address: &Address, value: Value) -> Value {
        let ty = self.signature.arrays[address.array].element.leaves[address.leaf].ty;
        if ty.is_half() { self.prim(Prim::RoundTo(ty), &[value]) } else { value }
    }

    /// Adds [`Op::Print`].
    pub fn print(&mut self, format: usize, values: Vec<Value>) {
        self.push(Op::Print { format, values });
    }

    /// Adds a loop of `count` iterations that has no state.
    pub fn for_each(&mut self, count: usize, body: impl FnOnce(&mut Self, Value)) {
        let (limit, always) = (self.index(count), self.bool(true));
        let head = self.open_loop(limit, Order::Ascending, Vec::new());
        body(self, head.counter);
        self.close_loop(head, always, Vec::new());
    }

    /// Adds [`Op::Check`], unless the condition is known to hold.
    pub fn check(&mut self, holds: Value, fault: Fault, details: impl IntoIterator<Item = Value>) {
        if self.known(holds) != Some(true) {
            self.push(Op::Check { holds, fault, details: details.into_iter().collect() });
            self.assume(holds, true);
        }
    }

    /// Adds [`Op::Save`].
    pub fn save(&mut self, slot: Slot, step: Value, value: Value) {
        self.push(Op::Save { slot, step, value });
    }

    /// Adds [`Op::Restore`].
    pub fn restore(&mut self, ty: Scalar, slot: Slot, step: Value) -> Value {
        let result = self.opaque(ty);
        self.push(Op::Restore { result, slot, step });
        result
    }

    /// Adds [`Op::JournalWrite`].
    pub fn journal_write(&mut self, position: Value, value: Value) {
        self.push(Op::JournalWrite { position, value });
    }

    /// Adds [`Op::JournalRead`].
    pub fn journal_read(&mut self, ty: Scalar, position: Value) -> Value {
        let result = self.opaque(ty);
        self.push(Op::JournalRead { result, position });
        result
    }

    fn assume(&mut self, cond: Value, outcome: bool) {
        if self.known(cond).is_none() {
            self.facts.insert(cond, outcome);
            self.frame().facts.push(cond);
        }
    }

    /// Opens the block that runs when `cond` is `outcome`.
    pub fn open_branch(&mut self, cond: Value, outcome: bool) {
        self.frames.push(Frame::default());
        self.assume(cond, outcome);
    }

    /// Closes the innermost block.
    pub fn close_block(&mut self, yields: Vec<Value>) -> Block {
        let frame = self.frames.pop().expect("a block is open");
        self.forget(&frame.insts, &frame.facts);
        Block { insts: frame.insts, yields }
    }

    fn forget(&mut self, insts: &[Inst], facts: &[Value]) {
        for inst in insts {
            if let Op::Compute(value) = inst.op {
                self.available.remove(self.values.def(value));
            }
        }
        for fact in facts {
            self.facts.remove(fact);
        }
    }

    /// Adds an [`If`] of two closed blocks and returns its results. What is cheap, or is only a
    /// choice between earlier values, becomes a select.
    pub fn finish_if(&mut self, cond: Value, mut branches: [Block; 2]) -> Vec<Value> {
        let depth = self.depth();
        let mut failures = Vec::new();
        for (k, block) in branches.iter_mut().enumerate() {
            // A branch that does nothing but fail is a check of its condition.
            if let [Inst { op: Op::Check { holds, details, .. }, .. }] = &block.insts[..]
                && self.values.constant(*holds).is_some_and(|holds| !holds.is_true())
                && details.iter().all(|&detail| self.depths[detail] <= depth)
            {
                failures.extend(block.insts.pop().map(|inst| (k, inst)));
            }
        }
        for (k, Inst { op, site }) in failures {
            let Op::Check { fault, details, .. } = op else { unreachable!("it is a check") };
            let holds = if k == 0 { self.prim(Prim::Not, &[cond]) } else { cond };
            let outer = std::mem::replace(&mut self.site, site);
            self.check(holds, fault, details);
            self.site = outer;
        }
        let cheap = |block: &Block| {
            block.pure_cost(&self.values).is_some_and(|cost| cost <= SPECULATION_COST)
        };
        if branches.iter().all(cheap) {
            for inst in branches.iter_mut().flat_map(|block| block.insts.drain(..)) {
                self.depths[inst.op.results()[0]] = depth;
                self.frames[depth].insts.push(inst);
            }
        }

        let [yes, no] = branches.each_mut().map(|block| std::mem::take(&mut block.yields));
        let mut branch = If { cond, branches, results: Vec::new() };
        let mut merge = |(a, b)| {
            if self.depths[a] <= depth && self.depths[b] <= depth {
                return self.select(cond, a, b);
            }
            let result = self.opaque(self.ty(a));
            branch.branches[0].yields.push(a);
            branch.branches[1].yields.push(b);
            branch.results.push(result);
            result
        };
        let results = yes.into_iter().zip(no).map(&mut merge).collect();
        if branch.branches.iter().any(|block| !block.insts.is_empty()) {
            self.push(Op::If(Box::new(branch)));
        }
        results
    }

    /// Builds an [`If`] whose second block only yields `otherwise`.
    pub fn when(
        &mut self,
        cond: Value,
        otherwise: Vec<Value>,
        body: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        match self.known(cond) {
            Some(true) => body(self),
            Some(false) => otherwise,
            None => {
                self.open_branch(cond, true);
                let yields = body(self);
                let taken = self.close_block(yields);
                self.finish_if(cond, [taken, Block { insts: Vec::new(), yields: otherwise }])
            }
        }
    }

    /// Opens the body of a [`Loop`].
    pub fn open_loop(&mut self, limit: Value, order: Order, inits: Vec<Value>) -> LoopHead {
        self.frames.push(Frame { is_loop: true, ..Frame::default() });
        let counter = self.opaque(Scalar::U64);
        let current = inits.iter().map(|&init| self.opaque(self.ty(init))).collect();
        let in_range = self.prim(Prim::Lt, &[counter, limit]);
        self.assume(in_range, true);
        LoopHead { counter, current, inits, limit, order }
    }

    /// Gives the innermost open loop one more piece of state, which its body has not read.
    pub fn extend_loop(&mut self, head: &mut LoopHead, init: Value) {
        head.current.push(self.opaque(self.ty(init)));
        head.inits.push(init);
    }

    /// Closes a loop. Returns how many iterations it ran, and its final state.
    pub fn close_loop(
        &mut self,
        head: LoopHead,
        proceed: Value,
        next: Vec<Value>,
    ) -> (Value, Vec<Value>) {
        let LoopHead { counter, current, inits, limit, order } = head;
        let runs_to_limit = self.values.constant(proceed).is_some_and(Const::is_true);
        let body = self.close_block(next);
        let carry = |(init, current)| Carried { init, current, result: self.opaque(self.ty(init)) };
        let carried: Vec<_> = inits.into_iter().zip(current).map(carry).collect();
        let settle = |(carried, &next): (&Carried, _)| {
            if carried.is_invariant(next) { carried.init } else { carried.result }
        };
        let results = carried.iter().zip(&body.yields).map(settle).collect();
        let trips = self.opaque(Scalar::U64);
        self.push(Op::Loop(Box::new(Loop {
            limit,
            order,
            counter,
            carried,
            body,
            proceed,
            trips,
        })));
        (if runs_to_limit { limit } else { trips }, results)
    }

    /// The present point.
    pub fn mark(&self) -> Mark {
        let frame = &self.frames[self.depth()];
        Mark { frames: self.frames.len(), insts: frame.insts.len(), facts: frame.facts.len() }
    }

    /// Discards what was added since `mark`, whose block must still be open.
    pub fn rewind(&mut self, mark: &Mark) {
        while self.frames.len() > mark.frames {
            self.close_block(Vec::new());
        }
        let insts = self.frame().insts.split_off(mark.insts);
        let facts = self.frame().facts.split_off(mark.facts);
        self.forget(&insts, &facts);
    }
}

impl Carried {
    /// Whether it never changes, given that the body yields `next` for it.
    pub fn is_invariant(&self, next: Value) -> bool {
        next == self.current || next == self.init
    }
}
