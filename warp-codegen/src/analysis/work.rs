//! An estimate of how much work one thread does, which decides how a launch is split.
//!
//! It depends only on the function and its parameters, never on a clock, so the same launch is
//! always split in the same way and its sums come out the same.

use crate::ir::{Block, Const, Def, Function, Op, Prim, Scalar, Value, Values};

/// What a loop is taken to run when its limit comes from memory, or it has none.
const GUESSED_TRIPS: u64 = 64;
/// Limits computed by a deeper expression than this are guessed.
const DEEPEST_LIMIT: usize = 6;
const MEMORY_COST: u64 = 2;

/// The cost of a block, in additions.
pub struct WorkModel {
    straight: u64,
    loops: Vec<(Option<Limit>, WorkModel)>,
}

/// A loop's limit, as an expression of the launch's parameters.
enum Limit {
    Const(Const),
    Param(usize, Scalar),
    /// The index of the middle thread along an axis.
    Middle(usize),
    Prim(Prim, Vec<Limit>),
}

impl WorkModel {
    /// The model of `function`.
    pub fn of(function: &Function) -> Self {
        Self::of_block(&function.body, &function.values)
    }

    fn of_block(block: &Block, values: &Values) -> Self {
        let mut model = Self { straight: 1, loops: Vec::new() };
        for inst in &block.insts {
            match &inst.op {
                Op::Compute(value) => {
                    model.straight += values.prim(*value).map_or(0, |(p, _)| p.cost())
                }
                Op::If(branch) => {
                    for inner in branch.branches.iter().map(|inner| Self::of_block(inner, values)) {
                        model.straight += inner.straight;
                        model.loops.extend(inner.loops);
                    }
                }
                Op::Loop(repeat) => {
                    let limit = Limit::of(repeat.limit, values, DEEPEST_LIMIT);
                    model.loops.push((limit, Self::of_block(&repeat.body, values)));
                }
                Op::Check { .. } => {}
                _ => model.straight += MEMORY_COST,
            }
        }
        model
    }

    /// The cost of a typical thread of the launch with these parameters.
    pub fn per_thread(&self, params: &[u64]) -> u64 {
        self.loops.iter().fold(self.straight, |total, (limit, body)| {
            let limit = limit.as_ref().map(|limit| limit.eval(params).bits());
            let trips = limit.filter(|&trips| trips != u64::MAX).unwrap_or(GUESSED_TRIPS);
            total.saturating_add(trips.saturating_mul(body.per_thread(params)))
        })
    }
}

impl Limit {
    fn of(value: Value, values: &Values, depth: usize) -> Option<Self> {
        Some(match values.def(value) {
            Def::Const(constant) => Self::Const(*constant),
            Def::Param(param) => Self::Param(param.as_u32() as usize, values.ty(value)),
            Def::Thread(axis) => Self::Middle(*axis),
            Def::Prim(prim, args) => {
                let args = args.iter().map(|&arg| Self::of(arg, values, depth.checked_sub(1)?));
                Self::Prim(*prim, args.collect::<Option<_>>()?)
            }
            Def::Opaque => return None,
        })
    }

    fn eval(&self, params: &[u64]) -> Const {
        match self {
            Self::Const(constant) => *constant,
            Self::Param(param, ty) => Const::from_bits(*ty, params[*param]),
            Self::Middle(axis) => Const::from_bits(Scalar::U64, params[*axis] / 2),
            Self::Prim(prim, args) => {
                let args: smallvec::SmallVec<[_; 3]> =
                    args.iter().map(|a| a.eval(params)).collect();
                prim.eval(&args)
            }
        }
    }
}
