//! Integers that the host can work out before a launch, from its parameters and a thread's indices.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ir::{Const, Def, Function, Op, Prim, Scalar, Value, Values};

/// A deeper expression than this is not worked out.
const DEEPEST: usize = 10;

/// The least and the greatest of some whole numbers.
pub type Bounds = RangeInclusive<i128>;

pub enum Formula {
    Const(Const),
    Param(usize, Scalar),
    Thread(usize),
    /// The counter of a loop with this limit.
    Counter(Box<Formula>),
    Prim(Prim, Scalar, Vec<Formula>),
}

/// Makes the formulas of a function's values.
pub struct Formulas<'a> {
    values: &'a Values,
    limits: FxHashMap<Value, Value>,
}

impl<'a> Formulas<'a> {
    pub fn of(function: &'a Function) -> Self {
        let mut limits = FxHashMap::default();
        function.body.walk(&mut |op| {
            if let Op::Loop(repeat) = op {
                limits.insert(repeat.counter, repeat.limit);
            }
        });
        Self { values: &function.values, limits }
    }

    /// The formula of `value`, unless it depends on memory.
    pub fn get(&self, value: Value) -> Option<Formula> {
        self.within(value, DEEPEST)
    }

    fn within(&self, value: Value, depth: usize) -> Option<Formula> {
        let inner = |value| self.within(value, depth.checked_sub(1)?);
        Some(match self.values.def(value) {
            Def::Const(constant) => Formula::Const(*constant),
            Def::Param(param) => Formula::Param(param.as_u32() as usize, self.values.ty(value)),
            Def::Thread(axis) => Formula::Thread(*axis),
            Def::Prim(prim, args) => {
                let args = args.iter().map(|&arg| inner(arg)).collect::<Option<_>>()?;
                Formula::Prim(*prim, self.values.ty(value), args)
            }
            Def::Opaque => Formula::Counter(Box::new(inner(*self.limits.get(&value)?)?)),
        })
    }
}

impl Formula {
    fn ty(&self) -> Scalar {
        match *self {
            Self::Const(constant) => constant.ty(),
            Self::Param(_, ty) | Self::Prim(_, ty, _) => ty,
            Self::Thread(_) | Self::Counter(_) => Scalar::U64,
        }
    }

    /// The value in the middle thread, halfway through every loop.
    pub fn typical(&self, params: &[u64]) -> Const {
        match self {
            Self::Const(constant) => *constant,
            Self::Param(param, ty) => Const::from_bits(*ty, params[*param]),
            Self::Thread(axis) => Const::from_bits(Scalar::U64, params[*axis] / 2),
            Self::Counter(limit) => Const::from_bits(Scalar::U64, limit.typical(params).bits() / 2),
            Self::Prim(prim, _, args) => {
                prim.eval(&args.iter().map(|arg| arg.typical(params)).collect::<SmallVec<_, 3>>())
            }
        }
    }

    /// Bounds on a number that the value equals once it has wrapped to its type, in the threads whose
    /// indices are within `threads`. They fit in an `i64`.
    pub fn unwrapped(&self, params: &[u64], threads: &[Bounds]) -> Option<Bounds> {
        let loose = |formula: &Self| formula.unwrapped(params, threads).map(Bounds::into_inner);
        let exact = |formula: &Self| {
            let (least, greatest) = formula.ty().range();
            loose(formula).filter(|&(low, high)| least <= low && high <= greatest)
        };
        let hull = |ends: [i128; 4]| Some((*ends.iter().min()?, *ends.iter().max()?));
        let (low, high) = match self {
            _ if !self.ty().is_int() => return None,
            Self::Const(_) | Self::Param(..) => {
                let value = i128::from(self.typical(params).as_int() as i64);
                (value, value)
            }
            Self::Thread(axis) => threads[*axis].clone().into_inner(),
            Self::Counter(limit) => (0, (exact(limit)?.1 - 1).max(0)),
            Self::Prim(Prim::Cast(_), _, args) => exact(&args[0])?,
            Self::Prim(prim, _, args) => {
                let [a, b] = args.last_chunk()?;
                let ((a, b), (c, d)) = match prim {
                    Prim::Add | Prim::Sub | Prim::Mul | Prim::Select => (loose(a)?, loose(b)?),
                    _ => (exact(a)?, exact(b)?),
                };
                match prim {
                    Prim::Add => (a + c, b + d),
                    Prim::Sub => (a - d, b - c),
                    Prim::Mul => hull([a * c, a * d, b * c, b * d])?,
                    Prim::Select => hull([a, b, c, d])?,
                    Prim::Min => (a.min(c), b.min(d)),
                    Prim::Max => (a.max(c), b.max(d)),
                    Prim::Div if c > 0 => hull([a / c, a / d, b / c, b / d])?,
                    Prim::Shr if c == d && (0..self.ty().bits().into()).contains(&c) => {
                        (a >> c, b >> c)
                    }
                    _ => return None,
                }
            }
        };
        [low, high].iter().all(|&end| i64::try_from(end).is_ok()).then_some(low..=high)
    }
}
