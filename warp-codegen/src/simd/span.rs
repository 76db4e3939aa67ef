//! Tests the assumptions of the lane analysis, by evaluating static values in the first and last
//! thread of a span.

use cranelift_entity::{EntitySet, SecondaryMap};
use smallvec::SmallVec;

use super::Reg;
use super::emit::Emitter;
use super::vectorise::Vectoriser;
use crate::analysis::{Assumption, Lanes};
use crate::ir::{Prim, Value};

/// The two ends of a span, and what has been assumed about it.
pub(super) struct Ends {
    pub first: Reg,
    last: Reg,
    /// The static values that have been evaluated in the two threads.
    evaluated: SecondaryMap<Value, Option<[Reg; 2]>>,
    conditions: EntitySet<Reg>,
}

impl Ends {
    pub fn new(emit: &mut Emitter, start: Reg, end: Reg) -> Self {
        let one = emit.index(1);
        let last = emit.prim(Prim::Sub, &[end, one]);
        Self { first: start, last, evaluated: SecondaryMap::new(), conditions: EntitySet::new() }
    }
}

impl Vectoriser<'_> {
    /// `value` in the first and last thread, if the prologue can compute it.
    fn at_ends(&mut self, value: Value) -> Option<[Reg; 2]> {
        if let Some(reg) = self.regs[value]
            .filter(|&reg| self.shapes.is_uniform(value) && self.emit.is_invariant(reg))
        {
            return Some([reg; 2]);
        }
        if self.function.values.is_global(value) {
            return Some([
                self.global(value, self.ends.first)?,
                self.global(value, self.ends.last)?,
            ]);
        }
        if self.ends.evaluated[value].is_none() && self.shapes.is_static(value) {
            let (prim, args) = self.function.values.prim(value)?;
            let args: SmallVec<_, 3> =
                args.iter().map(|&arg| self.at_ends(arg)).collect::<Option<_>>()?;
            let at = |end: usize| args.iter().map(|arg| arg[end]).collect::<SmallVec<_, 3>>();
            self.ends.evaluated[value] = Some([0, 1].map(|end| self.emit.prim(prim, &at(end))));
        }
        self.ends.evaluated[value]
    }

    /// `value` in the first thread, if the prologue can compute it.
    pub(super) fn at_start(&mut self, value: Value) -> Option<Reg> {
        Some(self.at_ends(value)?[0])
    }

    fn require(&mut self, prim: Prim, pair: [Reg; 2]) {
        let condition = self.emit.prim(prim, &pair);
        self.ends.conditions.insert(condition);
    }

    /// Records what the shape of `value` rests on. Returns its register, if that settles it.
    pub(super) fn assume(&mut self, value: Value) -> Option<Reg> {
        let assumption = self.shapes.assumption(value)?;
        let (prim, args) = self.function.values.prim(value)?;
        let mut static_ends =
            |value| self.at_ends(value).expect("assumptions are about static values");
        let result = static_ends(value);
        let ends: SmallVec<_, 3> = args.iter().map(|&arg| static_ends(arg)).collect();
        for (&arg, &[first, last]) in args.iter().zip(&ends) {
            if let Lanes::Linear(stride) = self.shapes.shape(arg) {
                self.require(Prim::Lt, if stride > 0 { [first, last] } else { [last, first] });
            }
        }
        match assumption {
            Assumption::Widens => None,
            Assumption::Picks(k) => {
                (0..2).for_each(|end| self.require(Prim::Eq, [result[end], ends[k][end]]));
                Some(self.reg(args[k]))
            }
            Assumption::Settles if prim == Prim::Div => {
                self.require(Prim::Eq, result);
                Some(result[0])
            }
            Assumption::Settles => {
                // Two lines may be unequal at both ends and still cross.
                let orders: &[Prim] = if matches!(prim, Prim::Eq | Prim::Ne) {
                    &[Prim::Lt, Prim::Le]
                } else {
                    &[prim]
                };
                for &order in orders {
                    let outcomes =
                        [0, 1].map(|end| self.emit.prim(order, &[ends[0][end], ends[1][end]]));
                    let differs = self.emit.prim(Prim::Xor, &outcomes);
                    let agrees = self.emit.prim(Prim::Not, &[differs]);
                    self.ends.conditions.insert(agrees);
                }
                Some(result[0])
            }
        }
    }

    pub(super) fn decline_unless_assumptions_hold(&mut self) {
        let conditions = self.ends.conditions.iter();
        if let Some(all) = conditions.reduce(|all, next| self.emit.prim(Prim::And, &[all, next])) {
            self.emit.open();
            self.row.decline(&mut self.emit);
            let decline = self.emit.close();
            self.emit.branch(all, false, decline, true);
        }
    }
}
