//! An estimate of how much work one thread does, which decides how a launch is split.
//!
//! It depends only on the function and its parameters, never on a clock, so the same launch is
//! always split in the same way and its sums come out the same.

use super::formula::{Formula, Formulas};
use super::{LaneShapes, Lanes, Speculate};
use crate::ir::{Block, Function, Op, Values};

/// What a loop is taken to run when its limit comes from memory, or it has none.
const GUESSED_TRIPS: u64 = 64;
/// Loops that nest deeper count as just very costly, since the estimate recurses on the stack of
/// the thread that launches.
const DEEPEST: usize = 32;
const MEMORY_COST: u64 = 2;
/// The cost of an access that takes each lane apart.
const SCATTERED_COST: u64 = 16;

/// The cost of a block, in additions.
pub struct WorkModel {
    straight: u64,
    /// How many levels of loops there are.
    depth: usize,
    loops: Vec<(Option<Formula>, WorkModel)>,
}

impl WorkModel {
    /// The model of `function`.
    pub fn of(function: &Function) -> Self {
        let shapes = LaneShapes::of(function, Speculate::Yes);
        Self::of_block(&function.body, &function.values, &shapes, &Formulas::of(function))
    }

    fn of_block(block: &Block, values: &Values, shapes: &LaneShapes, formulas: &Formulas) -> Self {
        let of_block = |inner| Self::of_block(inner, values, shapes, formulas);
        let mut model = Self { straight: 1, depth: 0, loops: Vec::new() };
        for inst in &block.insts {
            match &inst.op {
                Op::Compute(value) => {
                    model.straight += values.prim(*value).map_or(0, |(p, _)| p.cost())
                }
                Op::If(branch) => {
                    for inner in branch.branches.iter().map(of_block) {
                        model.straight += inner.straight;
                        model.depth = model.depth.max(inner.depth);
                        model.loops.extend(inner.loops);
                    }
                }
                Op::Loop(repeat) => {
                    let mut body = of_block(&repeat.body);
                    if body.depth == DEEPEST {
                        body = Self { straight: u32::MAX.into(), depth: 0, loops: Vec::new() };
                    }
                    model.depth = model.depth.max(body.depth + 1);
                    model.loops.push((formulas.get(repeat.limit), body));
                }
                Op::Check { .. } => {}
                op => {
                    let mut indices = op.address().into_iter().flat_map(|address| &address.indices);
                    let is_scattered = indices.any(|&index| shapes.shape(index) == Lanes::Varying);
                    model.straight += if is_scattered { SCATTERED_COST } else { MEMORY_COST };
                }
            }
        }
        model
    }

    /// The cost of a typical thread of the launch with these parameters.
    pub fn per_thread(&self, params: &[u64]) -> u64 {
        self.loops.iter().fold(self.straight, |total, (limit, body)| {
            let limit = limit.as_ref().map(|limit| limit.typical(params).bits());
            let trips = limit.filter(|&trips| trips != u64::MAX).unwrap_or(GUESSED_TRIPS);
            total.saturating_add(trips.saturating_mul(body.per_thread(params)))
        })
    }
}
