//! How each value differs between the threads of a *group*: neighbours along the grid's last axis,
//! which run together in the lanes of a vector.
//!
//! With `i` the thread index, `x.len()` is *uniform*, `2 * i + 1` is *linear* and `x[i]` is
//! *varying*. A linear index makes a vector load; a uniform condition makes a real branch.
//!
//! `(i + 1).min(n - 1)` is linear and `i < n` is uniform everywhere but in one group. So the
//! analysis may *speculate*: it takes the good shape and records an [`Assumption`], which is tested
//! once for a whole *span* of groups. Only *static* values, the pure functions of the thread index
//! and the parameters, can be tested before the span runs. Each assumption is about a value that
//! changes monotonically, so it holds throughout the span if it holds at both ends.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;

use crate::ir::{Block, Def, Function, Loop, Op, Prim, Scalar, Signature, Slot, Value, Values};

/// The most threads in a span.
pub const MAX_SPAN: usize = 1 << 14;
/// With [`MAX_SPAN`], this keeps a linear value of 32 bits from wrapping all the way round.
const MAX_STRIDE: u64 = 1 << 16;
/// A smaller constant divisor changes its quotient too often for spans to pay.
const MIN_DIVISOR: i128 = 64;

/// The shape of a value across a group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lanes {
    /// The same in every lane that runs.
    #[default]
    Uniform,
    /// An integer that grows by this much from lane to lane, wrapping.
    Linear(i64),
    /// Anything else.
    Varying,
}

impl Lanes {
    fn stride(self) -> Option<i64> {
        match self {
            Self::Uniform => Some(0),
            Self::Linear(stride) => Some(stride),
            Self::Varying => None,
        }
    }

    fn with_stride(stride: Option<i64>) -> Self {
        match stride {
            Some(0) => Self::Uniform,
            Some(stride) if stride.unsigned_abs() <= MAX_STRIDE => Self::Linear(stride),
            _ => Self::Varying,
        }
    }

    fn uniform_if(is_uniform: bool) -> Self {
        if is_uniform { Self::Uniform } else { Self::Varying }
    }
}

/// Whether the analysis may make assumptions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Speculate {
    /// The shapes hold for every group.
    No,
    /// The shapes hold for the spans that pass every assumption.
    Yes,
}

/// What a span must pass for the shape of a primitive to hold. Besides, none of the primitive's
/// linear operands may wrap around within the span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assumption {
    /// Nothing more: the primitive widens a linear value.
    Widens,
    /// The result is the same throughout the span.
    Settles,
    /// The result is this operand throughout the span.
    Picks(usize),
}

/// The shape of every value of a function.
pub struct LaneShapes<'a> {
    values: &'a Values,
    signature: &'a Signature,
    speculate: Speculate,
    shapes: SecondaryMap<Value, Lanes>,
    statics: EntitySet<Value>,
    assumptions: SecondaryMap<Value, Option<Assumption>>,
    saved: FxHashMap<Slot, Lanes>,
    changed: bool,
}

impl<'a> LaneShapes<'a> {
    /// Analyses `function`.
    pub fn of(function: &'a Function, speculate: Speculate) -> Self {
        let values = &function.values;
        let mut analysis = Self {
            values,
            signature: &function.signature,
            speculate,
            shapes: SecondaryMap::new(),
            statics: EntitySet::new(),
            assumptions: SecondaryMap::new(),
            saved: FxHashMap::default(),
            changed: true,
        };
        analysis.statics.extend(values.iter().filter(|&value| values.is_global(value)));
        let lane_axis = function.signature.rank.checked_sub(1).map(Def::Thread);
        if let Some(index) =
            values.iter().find(|&value| Some(values.def(value)) == lane_axis.as_ref())
        {
            analysis.shapes[index] = Lanes::Linear(1);
        }
        // Loop state starts uniform and only ever becomes varying.
        while std::mem::take(&mut analysis.changed) {
            analysis.block(&function.body);
        }
        analysis
    }

    /// The shape of `value`.
    pub fn shape(&self, value: Value) -> Lanes {
        self.shapes[value]
    }

    /// Whether `value` is the same in every lane.
    pub fn is_uniform(&self, value: Value) -> bool {
        self.shapes[value] == Lanes::Uniform
    }

    /// Whether `value` is a pure function of the thread index and the parameters.
    pub fn is_static(&self, value: Value) -> bool {
        self.statics.contains(value)
    }

    /// What the shape of the primitive `value` rests on.
    pub fn assumption(&self, value: Value) -> Option<Assumption> {
        self.assumptions[value]
    }

    /// Whether the lanes may run different numbers of iterations.
    pub fn diverges(&self, repeat: &Loop) -> bool {
        !self.is_uniform(repeat.limit) || !self.is_uniform(repeat.proceed)
    }

    fn block(&mut self, block: &Block) {
        for inst in &block.insts {
            match &inst.op {
                Op::Compute(value) => self.compute(*value),
                Op::Load { result, address } => {
                    let is_uniform = address.indices.iter().all(|&index| self.is_uniform(index));
                    let is_shared = !self.signature.arrays[address.array].is_local();
                    self.shapes[*result] = Lanes::uniform_if(is_uniform && is_shared);
                }
                Op::If(branch) => {
                    branch.branches.iter().for_each(|inner| self.block(inner));
                    for (k, &result) in branch.results.iter().enumerate() {
                        let [a, b] = branch.branches.each_ref().map(|inner| inner.yields[k]);
                        self.shapes[result] = self.choice(branch.cond, a, b);
                    }
                }
                Op::Loop(repeat) => self.repeat(repeat),
                Op::Save { slot, value, .. } => {
                    self.saved.insert(*slot, Lanes::uniform_if(self.is_uniform(*value)));
                }
                Op::Restore { result, slot, .. } => self.shapes[*result] = self.saved[slot],
                Op::JournalRead { result, .. } | Op::Atomic { result, .. } => {
                    self.shapes[*result] = Lanes::Varying
                }
                Op::Store { .. }
                | Op::Accumulate { .. }
                | Op::Check { .. }
                | Op::Print { .. }
                | Op::JournalWrite { .. } => {}
            }
        }
    }

    fn choice(&self, cond: Value, a: Value, b: Value) -> Lanes {
        let agree = self.is_uniform(cond) && self.shape(a) == self.shape(b);
        if agree { self.shape(a) } else { Lanes::Varying }
    }

    fn repeat(&mut self, repeat: &Loop) {
        self.block(&repeat.body);
        let diverges = self.diverges(repeat);
        self.shapes[repeat.trips] = Lanes::uniform_if(!diverges);
        for (carried, &next) in repeat.carried.iter().zip(&repeat.body.yields) {
            let is_uniform =
                [carried.init, carried.current, next].map(|value| self.is_uniform(value));
            let shape = Lanes::uniform_if(!diverges && is_uniform == [true; 3]);
            self.changed |= shape != self.shapes[carried.current];
            self.shapes[carried.current] = shape;
            self.shapes[carried.result] = shape;
        }
    }

    fn compute(&mut self, value: Value) {
        let (prim, args) = self.values.prim(value).expect("a computed value is a primitive");
        self.shapes[value] = self.exact_shape(prim, args);
        if args.iter().all(|&arg| self.statics.contains(arg)) && !matches!(prim, Prim::Math(_)) {
            self.statics.insert(value);
            if self.speculate == Speculate::Yes
                && self.shapes[value] == Lanes::Varying
                && let Some((shape, assumption)) = self.likely_shape(prim, args)
            {
                self.shapes[value] = shape;
                self.assumptions[value] = Some(assumption);
            }
        }
    }

    fn exact_shape(&self, prim: Prim, args: &[Value]) -> Lanes {
        if args.iter().all(|&arg| self.is_uniform(arg)) {
            return Lanes::Uniform;
        }
        let stride = |k: usize| self.shape(args[k]).stride();
        let constant = |k: usize| {
            let constant = self.values.constant(args[k])?;
            Some(Prim::Bitcast(constant.ty().signed()).eval(&[constant]).as_int() as i64)
        };
        let linear = || match prim {
            Prim::Add => Some(stride(0)? + stride(1)?),
            Prim::Sub => Some(stride(0)? - stride(1)?),
            Prim::Neg => Some(-stride(0)?),
            Prim::Mul => stride(0)?.checked_mul(constant(1)?),
            Prim::Shl => Some(stride(0)? << constant(1).filter(|count| (0..32).contains(count))?),
            Prim::Cast(to) if is_linear_type(to) && to.bits() <= self.values.ty(args[0]).bits() => {
                stride(0)
            }
            Prim::Select => self.choice(args[0], args[1], args[2]).stride(),
            _ => None,
        };
        Lanes::with_stride(linear())
    }

    /// The shape that a static primitive has in most spans.
    fn likely_shape(&self, prim: Prim, args: &[Value]) -> Option<(Lanes, Assumption)> {
        if args.iter().any(|&arg| self.shape(arg) == Lanes::Varying) {
            return None;
        }
        let linear = args.iter().position(|&arg| !self.is_uniform(arg))?;
        let shape = self.shape(args[linear]);
        match prim {
            _ if prim.compares() => Some((Lanes::Uniform, Assumption::Settles)),
            Prim::Cast(to) if is_linear_type(to) => Some((shape, Assumption::Widens)),
            Prim::Min | Prim::Max | Prim::Select => Some((shape, Assumption::Picks(linear))),
            Prim::Div if self.is_uniform(args[1]) => {
                let divisor = self.values.constant(args[1]);
                let is_small = divisor.is_some_and(|divisor| divisor.as_int() < MIN_DIVISOR);
                (!is_small).then_some((Lanes::Uniform, Assumption::Settles))
            }
            _ => None,
        }
    }
}

fn is_linear_type(ty: Scalar) -> bool {
    ty.is_int() && ty.bits() >= 32
}
