//! Instructions and blocks.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{ArrayId, Prim, Site, Trail, Value, Values};

/// Instructions that run in order, and the values that they hand to the enclosing instruction.
#[derive(Clone, Default)]
pub struct Block {
    /// The instructions.
    pub insts: Vec<Inst>,
    /// The results of a branch, or a loop's state for the next iteration.
    pub yields: Vec<Value>,
}

/// An operation and where the user wrote it.
#[derive(Clone)]
pub struct Inst {
    /// What it does.
    pub op: Op,
    /// Where it comes from.
    pub site: Site,
}

/// One scalar of one array element.
///
/// An access out of range is a fault: lowering checks every address, whatever earlier passes did.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// The array.
    pub array: ArrayId,
    /// One `u64` for each axis, or after lowering the element's position in memory.
    pub indices: SmallVec<Value, 2>,
    /// Which of the element's leaves.
    pub leaf: usize,
}

/// Where one scalar of a loop's state is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    /// The loop's trail.
    pub trail: Trail,
    /// Which scalar of its state.
    pub column: usize,
}

/// Why a [`Op::Check`] can fail, which tells what its details are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// An index and the extent that it should be less than.
    Index {
        /// The array that was indexed.
        array: ArrayId,
        /// The axis that the index belongs to.
        axis: usize,
    },
    /// An index into a vector, matrix or local array, and its length.
    Component,
    /// An integer dividend and its divisor.
    Division,
    /// A failure that the text describes in full.
    Message(Arc<str>),
    /// The values that this one of the signature's formats takes.
    Formatted(usize),
}

/// How an [`Op::Atomic`] makes the new value from the old one and its operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    /// With `Add`, `Min`, `Max`, `And`, `Or` or `Xor`.
    Combine(Prim),
    /// It is the operand.
    Exchange,
    /// It is the operand if the old value has the expected bits.
    CompareExchange,
}

/// The values that describe a fault.
pub type Details = SmallVec<Value, 2>;

/// What an instruction does.
#[derive(Clone)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Op {
    /// Computes a value whose definition is a primitive.
    Compute(Value),
    /// Reads `address`.
    Load { result: Value, address: Address },
    /// Overwrites `address`.
    Store { address: Address, value: Value },
    /// Adds to `address`, which other threads may add to as well.
    Accumulate { address: Address, value: Value },
    /// Updates `address` in one step, and gives its old value. Unless the update compares,
    /// `expected` is `value`.
    Atomic { result: Value, update: Update, address: Address, value: Value, expected: Value },
    /// Prints the text that this one of the signature's formats makes of `values`.
    Print { format: usize, values: Vec<Value> },
    /// Ends the launch with `fault` unless `holds`.
    Check { holds: Value, fault: Fault, details: Details },
    /// Runs one of two blocks.
    If(Box<If>),
    /// Repeats a block.
    Loop(Box<Loop>),
    /// Keeps `value` at `step`. In a trail that grows, that is the counter of the enclosing loop.
    Save { slot: Slot, step: Value, value: Value },
    /// Reads what the latest `Save` to this slot and step kept.
    Restore { result: Value, slot: Slot, step: Value },
    /// Appends `value` to this thread's journal, which holds `position` values so far.
    JournalWrite { position: Value, value: Value },
    /// Reads what the recorded launch wrote at `position` of this thread's journal.
    JournalRead { result: Value, position: Value },
}

/// A branch. Its results are the yields of the block that ran.
#[derive(Clone)]
pub struct If {
    /// The condition.
    pub cond: Value,
    /// The blocks for true and for false.
    pub branches: [Block; 2],
    /// The results.
    pub results: Vec<Value>,
}

/// The direction in which a loop counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// From zero up to the limit, or until `proceed` is false.
    Ascending,
    /// From one below the limit down to zero. `proceed` is the constant true.
    Descending,
}

/// One scalar of a loop's state.
#[derive(Clone, Copy)]
pub struct Carried {
    /// Its value before the loop.
    pub init: Value,
    /// Its value inside the body.
    pub current: Value,
    /// Its value after the loop.
    pub result: Value,
}

/// The one kind of loop. `while` and `loop` have the greatest `u64` as their limit.
///
/// ```text
/// for counter in 0..limit { (proceed, state) = body(counter, state); if !proceed { break } }
/// ```
#[derive(Clone)]
pub struct Loop {
    /// The most iterations, a `u64`.
    pub limit: Value,
    /// The direction.
    pub order: Order,
    /// The number of the iteration, inside the body.
    pub counter: Value,
    /// The state. The body yields its next values.
    pub carried: Vec<Carried>,
    /// The body.
    pub body: Block,
    /// Whether to go on after this iteration.
    pub proceed: Value,
    /// How many iterations ran, after the loop.
    pub trips: Value,
}

impl Op {
    /// The blocks directly inside.
    pub fn blocks(&self) -> &[Block] {
        match self {
            Self::If(branch) => &branch.branches,
            Self::Loop(repeat) => std::slice::from_ref(&repeat.body),
            _ => &[],
        }
    }

    /// The blocks directly inside, to change.
    pub fn blocks_mut(&mut self) -> &mut [Block] {
        match self {
            Self::If(branch) => &mut branch.branches,
            Self::Loop(repeat) => std::slice::from_mut(&mut repeat.body),
            _ => &mut [],
        }
    }

    /// The address that it reads or writes.
    pub fn address(&self) -> Option<&Address> {
        match self {
            Self::Load { address, .. } => Some(address),
            _ => self.written(),
        }
    }

    /// The address that it overwrites or adds to.
    pub fn written(&self) -> Option<&Address> {
        match self {
            Self::Store { address, .. }
            | Self::Accumulate { address, .. }
            | Self::Atomic { address, .. } => Some(address),
            _ => None,
        }
    }

    /// The values that it reads before any block inside it runs.
    pub fn operands(&self, values: &Values) -> SmallVec<Value, 4> {
        let mut operands = SmallVec::new();
        operands.extend(self.address().into_iter().flat_map(|at| at.indices.iter().copied()));
        match self {
            Self::Compute(value) => operands.extend(values.prim(*value).unwrap().1),
            Self::Load { .. } => {}
            Self::Store { value, .. } | Self::Accumulate { value, .. } => operands.push(*value),
            Self::Check { holds, details, .. } => {
                operands.extend([*holds].into_iter().chain(details.clone()))
            }
            Self::Atomic { value, expected, .. } => operands.extend([*value, *expected]),
            Self::Print { values, .. } => operands.extend(values),
            Self::If(branch) => operands.push(branch.cond),
            Self::Loop(repeat) => {
                operands.push(repeat.limit);
                operands.extend(repeat.carried.iter().map(|carried| carried.init));
            }
            Self::Save { step: at, value, .. } | Self::JournalWrite { position: at, value } => {
                operands.extend([*at, *value]);
            }
            Self::Restore { step: at, .. } | Self::JournalRead { position: at, .. } => {
                operands.push(*at);
            }
        }
        operands
    }

    /// The values that it defines for the instructions after it.
    pub fn results(&self) -> SmallVec<Value, 4> {
        match self {
            Self::Compute(result)
            | Self::Load { result, .. }
            | Self::Atomic { result, .. }
            | Self::Restore { result, .. }
            | Self::JournalRead { result, .. } => [*result].into_iter().collect(),
            Self::If(branch) => branch.results.iter().copied().collect(),
            Self::Loop(repeat) => {
                repeat.carried.iter().map(|carried| carried.result).chain([repeat.trips]).collect()
            }
            Self::Store { .. }
            | Self::Accumulate { .. }
            | Self::Check { .. }
            | Self::Print { .. }
            | Self::Save { .. }
            | Self::JournalWrite { .. } => SmallVec::new(),
        }
    }

    /// Visits this operation and then every one inside it, in program order.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Op)) {
        visit(self);
        for block in self.blocks() {
            block.walk(visit);
        }
    }
}

impl Block {
    /// Visits every operation at any depth, in program order.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Op)) {
        for inst in &self.insts {
            inst.op.walk(visit);
        }
    }

    /// The same for instructions.
    pub fn walk_insts<'a>(&'a self, visit: &mut impl FnMut(&'a Inst)) {
        for inst in &self.insts {
            visit(inst);
            inst.op.blocks().iter().for_each(|block| block.walk_insts(visit));
        }
    }

    /// Whether any operation, at any depth, passes `test`.
    pub fn any(&self, test: &impl Fn(&Op) -> bool) -> bool {
        let mut ops = self.insts.iter().map(|inst| &inst.op);
        ops.any(|op| test(op) || op.blocks().iter().any(|block| block.any(test)))
    }

    /// Removes the operations, at any depth, that fail `keep`.
    pub fn retain(&mut self, keep: &impl Fn(&Op) -> bool) {
        self.insts.retain(|inst| keep(&inst.op));
        for block in self.insts.iter_mut().flat_map(|inst| inst.op.blocks_mut()) {
            block.retain(keep);
        }
    }

    /// The total cost of a block that only computes primitives.
    pub fn pure_cost(&self, values: &Values) -> Option<u64> {
        let cost = |inst: &Inst| match inst.op {
            Op::Compute(value) => Some(values.prim(value)?.0.cost()),
            _ => None,
        };
        self.insts.iter().map(cost).sum()
    }
}
