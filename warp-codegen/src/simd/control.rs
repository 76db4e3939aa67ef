//! Branches and loops whose lanes may disagree.
//!
//! ```text
//! if c { a } else { b }    =>    if any(mask & c) { a under mask & c }
//!                                if any(mask & !c) { b under mask & !c }
//! ```
//!
//! A loop runs until its last lane is done, and a lane that is done keeps its state. The counter
//! stays uniform in both directions: a descending loop starts at the greatest limit, and each lane
//! joins when the counter gets below its own.

use super::vectorise::{Mask, Vectoriser};
use super::{Expr, Reg, Stmt, Var};
use crate::ir::{Block, If, Loop, Op, Order, Prim, Value};

/// A pure block that costs at most this runs without asking whether any lane wants it.
const SKIP_COST: u64 = 24;

impl<'a> Vectoriser<'a> {
    /// Assigns `values` to `vars` in the lanes of `mask`. `shapes` are the values that they hold.
    fn assign(&mut self, vars: &[Var], shapes: &[Value], values: &[Value], mask: Mask) {
        for ((&var, &like), &value) in vars.iter().zip(shapes).zip(values) {
            let mut new = self.shaped_like(value, like);
            if let Some(mask) = mask {
                let old = self.emit.get(var);
                new = self.emit.prim(Prim::Select, &[mask, new, old]);
            }
            self.emit.push(Stmt::Set(var, new));
        }
    }

    /// Whether `value` is `old` in the lanes outside `mask`, having changed only under it.
    fn keeps(&self, value: Value, old: Value, mask: Reg) -> bool {
        let earlier = |&value: &Value| {
            self.origins[value].filter(|origin| origin.1 == mask).map(|origin| origin.0)
        };
        std::iter::successors(Some(value), earlier).any(|value| value == old)
    }

    /// Changes `vars` from `olds` to `values`, which a block yields under `mask`. State that nested
    /// branches and loops pass outwards is blended only once, by the innermost.
    fn update(&mut self, vars: &[Var], olds: &[Value], values: &[Value], mask: Reg) {
        for ((&var, &old), &value) in vars.iter().zip(olds).zip(values) {
            let (lanes, new, rest) = match self.function.values.prim(value) {
                _ if self.keeps(value, old, mask) => {
                    let new = self.spread(value);
                    self.emit.push(Stmt::Set(var, new));
                    continue;
                }
                Some((Prim::Select, &[cond, yes, no])) if self.keeps(no, old, mask) => {
                    let cond = self.operand(cond);
                    (self.narrowed(Some(mask), cond), yes, no)
                }
                Some((Prim::Select, &[cond, yes, no])) if self.keeps(yes, old, mask) => {
                    let cond = self.operand(cond);
                    let opposite = self.emit.prim(Prim::Not, &[cond]);
                    (self.narrowed(Some(mask), opposite), no, yes)
                }
                _ => (mask, value, old),
            };
            let choices = [new, rest].map(|value| self.spread(value));
            let blend = self.emit.prim(Prim::Select, &[lanes, choices[0], choices[1]]);
            self.emit.push(Stmt::Set(var, blend));
        }
    }

    /// Notes that `results` started as `olds`, and changed only in some lanes of `mask`.
    fn note_origins(&mut self, results: &[Value], olds: &[Value], mask: Mask) {
        for (&result, &old) in results.iter().zip(olds) {
            self.origins[result] = mask.map(|mask| (old, mask));
        }
    }

    pub(super) fn define(&mut self, values: &[Value], vars: &[Var]) {
        for (&value, &var) in values.iter().zip(vars) {
            self.regs[value] = Some(self.emit.get(var));
        }
    }

    /// Variables for `shapes` that start as `inits`, or as zeros.
    pub(super) fn variables(&mut self, shapes: &[Value], inits: Option<&[Value]>) -> Vec<Var> {
        let variable = |(k, &like): (usize, &Value)| {
            let init = match inits {
                Some(inits) => self.shaped_like(inits[k], like),
                None => self.emit.zero(self.reg_type(like)),
            };
            self.emit.var(init)
        };
        shapes.iter().enumerate().map(variable).collect()
    }

    pub(super) fn branch(&mut self, branch: &'a If, mask: Mask) {
        let (cond, results) = (self.reg(branch.cond), &branch.results[..]);
        // An empty block only supplies the values that the other may replace.
        let empty = branch.branches.iter().position(|block| block.insts.is_empty());
        let vars = self.variables(results, empty.map(|k| &branch.branches[k].yields[..]));
        let rare = (0..2).find(|&k| self.is_slow_path(&branch.branches[k]));

        if self.shapes.is_uniform(branch.cond) {
            let branches = branch.branches.each_ref().map(|block| {
                self.emit.open();
                self.block(block, mask);
                self.assign(&vars, results, &block.yields, None);
                self.emit.close()
            });
            self.emit.push(Stmt::If { cond, branches, rare });
        } else {
            for (k, block) in branch.branches.iter().enumerate().filter(|&(k, _)| Some(k) != empty)
            {
                let chosen = if k == 0 { cond } else { self.emit.prim(Prim::Not, &[cond]) };
                let lanes = self.narrowed(mask, chosen);
                let is_cheap =
                    block.pure_cost(&self.function.values).is_some_and(|cost| cost <= SKIP_COST);
                let any = (!is_cheap).then(|| self.emit.across(lanes, Expr::Any));
                any.inspect(|_| self.emit.open());
                self.block(block, Some(lanes));
                match empty.map(|k| &branch.branches[k].yields) {
                    Some(olds) => {
                        self.update(&vars, olds, &block.yields, lanes);
                        self.note_origins(results, olds, mask);
                    }
                    None => self.assign(&vars, results, &block.yields, (k == 1).then_some(chosen)),
                }
                if let Some(any) = any {
                    let body = self.emit.close();
                    self.emit.branch(any, true, body, rare == Some(k));
                }
            }
        }
        self.define(results, &vars);
    }

    /// Whether `block` is nothing but a call, like the fallback of a polynomial.
    fn is_slow_path(&self, block: &Block) -> bool {
        let is_call = |value| matches!(self.function.values.prim(value), Some((Prim::Math(_), _)));
        matches!(&block.insts[..], [only] if matches!(only.op, Op::Compute(value) if is_call(value)))
    }

    pub(super) fn repeat(&mut self, repeat: &'a Loop, mask: Mask) {
        let column = |pick: fn(&crate::ir::Carried) -> Value| {
            repeat.carried.iter().map(pick).collect::<Vec<_>>()
        };
        let (state, diverges) = (column(|carried| carried.current), self.shapes.diverges(repeat));
        let vars = self.variables(&state, Some(&column(|carried| carried.init)));
        let trips =
            self.used.contains(repeat.trips).then(|| self.variables(&[repeat.trips], None)[0]);
        let (zero, one, limit) =
            (self.emit.index(0), self.emit.index(1), self.operand(repeat.limit));
        let ascends = repeat.order == Order::Ascending;

        let start = if ascends { zero } else { self.greatest(limit, mask) };
        let counter = self.emit.var(start);
        let mut enters = self.emit.prim(Prim::Lt, &[zero, if ascends { limit } else { start }]);
        let running = (diverges && ascends).then(|| {
            let lanes = self.narrowed(mask, enters);
            enters = self.emit.across(lanes, Expr::Any);
            self.emit.var(lanes)
        });

        self.emit.open();
        self.emit.open();
        let before = self.emit.get(counter);
        let now = if ascends { before } else { self.emit.prim(Prim::Sub, &[before, one]) };
        self.regs[repeat.counter] = Some(now);
        let lanes = match running {
            Some(running) => Some(self.emit.get(running)),
            None if diverges => {
                let has_joined = self.emit.prim(Prim::Lt, &[now, limit]);
                Some(self.narrowed(mask, has_joined))
            }
            None => None,
        };
        self.define(&state, &vars);
        self.block(&repeat.body, lanes.or(mask));
        match lanes {
            Some(lanes) => {
                self.update(&vars, &state, &repeat.body.yields, lanes);
                self.note_origins(
                    &column(|carried| carried.result),
                    &column(|carried| carried.init),
                    mask,
                );
            }
            None => self.assign(&vars, &state, &repeat.body.yields, None),
        }
        let after = if ascends { self.emit.prim(Prim::Add, &[now, one]) } else { now };
        self.emit.push(Stmt::Set(counter, after));
        let again = if ascends {
            trips.inspect(|&trips| self.count_trip(trips, after, lanes));
            self.goes_on(repeat, after, limit, running.zip(lanes))
        } else {
            self.emit.prim(Prim::Lt, &[zero, after])
        };
        let body = self.emit.close();
        self.emit.push(Stmt::Repeat { body, again });
        let body = self.emit.close();
        self.emit.branch(enters, true, body, false);

        self.define(&column(|carried| carried.result), &vars);
        self.regs[repeat.trips] =
            if ascends { trips.map(|trips| self.emit.get(trips)) } else { Some(limit) };
    }

    /// The greatest `limit` among the lanes that run.
    fn greatest(&mut self, limit: Reg, mask: Mask) -> Reg {
        if !self.emit.ty(limit).varying {
            return limit;
        }
        let limit = self.zero_when_idle(limit, mask);
        self.emit.across(limit, Expr::Greatest)
    }

    fn count_trip(&mut self, trips: Var, mut count: Reg, lanes: Mask) {
        if let Some(lanes) = lanes {
            let old = self.emit.get(trips);
            count = self.emit.prim(Prim::Select, &[lanes, count, old]);
        }
        self.emit.push(Stmt::Set(trips, count));
    }

    /// Whether an ascending loop runs iteration `next`, in any of the lanes that are `running`.
    fn goes_on(
        &mut self,
        repeat: &Loop,
        next: Reg,
        limit: Reg,
        running: Option<(Var, Reg)>,
    ) -> Reg {
        let (in_range, proceeds) =
            (self.emit.prim(Prim::Lt, &[next, limit]), self.reg(repeat.proceed));
        let always = self.function.values.constant(repeat.proceed).is_some_and(|c| c.is_true());
        // No counter lives to reach the limit of a `while`.
        let is_endless =
            self.function.values.constant(repeat.limit).is_some_and(|c| c.bits() == u64::MAX);
        let tests = [(always || !is_endless).then_some(in_range), (!always).then_some(proceeds)]
            .into_iter()
            .flatten();
        let (varying, mut uniform): (Vec<_>, Vec<_>) =
            tests.partition(|&test| self.emit.ty(test).varying);
        if let Some((running, lanes)) = running {
            let lanes =
                varying.into_iter().fold(lanes, |lanes, test| self.narrowed(Some(lanes), test));
            self.emit.push(Stmt::Set(running, lanes));
            uniform.push(self.emit.across(lanes, Expr::Any));
        }
        uniform
            .into_iter()
            .reduce(|a, b| self.emit.prim(Prim::And, &[a, b]))
            .expect("there is a test")
    }
}
