//! How many vectors' worth of threads to run as one group.
//!
//! A long chain of dependent operations fills the processor's queues before the next group's can
//! start, so several chains must be *interleaved* in the code itself. That also shares uniform work
//! and reductions among more threads. It pays until the *pressure*, the number of vectors that are
//! needed at one time, is well past the number of registers.

use cranelift_entity::SecondaryMap;

use super::{Assumption, LaneShapes, Lanes, Speculate};
use crate::ir::{Block, Function, Op, Scalar, Value};

/// Interleaved code may have this many values. Compile time grows with it.
const MOST_VALUES: usize = 3000;
/// Code without loops that costs less than this is bound by memory, not by latency.
const SHORT_CHAIN: u64 = 40;

/// How a function's threads are best grouped.
pub struct Interleaving {
    /// How many vectors a group has.
    pub vectors: usize,
    /// Whether some threads, most likely at the ends of a row, break the interior's assumptions.
    pub has_margins: bool,
}

impl Interleaving {
    /// The choice for a lowered function, on a machine with this many `registers`.
    pub fn of(function: &Function, registers: usize) -> Self {
        let shapes = LaneShapes::of(function, Speculate::Yes);
        let mut ranges =
            Ranges { function, now: 0, ranges: SecondaryMap::new(), cost: 0, has_loop: false };
        ranges.block(&function.body);
        let pressure = ranges.pressure(&shapes);
        let gathers = function.body.any(&|op: &Op| {
            op.address().is_some_and(|at| shapes.shape(at.indices[0]) == Lanes::Varying)
        });
        // Gathers are long and independent already, and a loop of them mostly diverges.
        let most = if gathers {
            1 + usize::from(!ranges.has_loop && 2 * pressure <= registers)
        } else if ranges.has_loop || ranges.cost > SHORT_CHAIN {
            4
        } else {
            2
        };
        let fits = |&vectors: &usize| {
            vectors <= most
                && vectors * pressure <= 3 * registers
                && vectors * function.values.count() <= MOST_VALUES
        };
        let clamps = function
            .values
            .iter()
            .any(|value| matches!(shapes.assumption(value), Some(Assumption::Picks(_))));
        let branches = function
            .body
            .any(&|op| matches!(op, Op::If(branch) if shapes.assumption(branch.cond).is_some()));
        Self {
            vectors: [4, 2].into_iter().find(fits).unwrap_or(1),
            has_margins: clamps || branches,
        }
    }
}

/// When each value is defined and last used, counted in instructions.
struct Ranges<'a> {
    function: &'a Function,
    now: usize,
    ranges: SecondaryMap<Value, [usize; 2]>,
    cost: u64,
    has_loop: bool,
}

impl Ranges<'_> {
    fn pressure(&self, shapes: &LaneShapes) -> usize {
        let mut changes = vec![0_isize; self.now + 2];
        for (value, &[from, to]) in self.ranges.iter() {
            let ty = self.function.values.ty(value);
            if shapes.shape(value) == Lanes::Varying && ty != Scalar::Bool {
                let vectors = ty.bytes().div_ceil(4) as isize;
                changes[from] += vectors;
                changes[to.max(from)] -= vectors;
            }
        }
        let levels = changes.iter().scan(0, |level, change| {
            *level += change;
            Some(*level as usize)
        });
        levels.max().unwrap_or(0)
    }

    fn touch(&mut self, values: impl IntoIterator<Item = Value>, end: usize) {
        values.into_iter().for_each(|value| self.ranges[value][end] = self.now);
    }

    fn block(&mut self, block: &Block) {
        for inst in &block.insts {
            self.now += 1;
            self.touch(inst.op.operands(&self.function.values), 1);
            let start = self.now;
            if let Op::Loop(repeat) = &inst.op {
                self.has_loop = true;
                self.touch(repeat.carried.iter().map(|carried| carried.current), 0);
            }
            inst.op.blocks().iter().for_each(|inner| self.block(inner));
            match &inst.op {
                // What a loop takes from outside is needed until its last iteration.
                Op::Loop(repeat) => repeat.body.walk(&mut |op| {
                    for operand in op.operands(&self.function.values) {
                        if self.ranges[operand][0] < start {
                            self.touch([operand], 1);
                        }
                    }
                }),
                Op::Compute(_) => self.cost += 1,
                _ => {}
            }
            self.touch(inst.op.results(), 0);
        }
        self.touch(block.yields.iter().copied(), 1);
    }
}
