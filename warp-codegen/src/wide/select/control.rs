//! Branches and loops. Variables become the parameters of the blocks where paths meet.

use iced_x86::Code::{Tzcnt_r64_rm64, VEX_Blsr_r64_rm64};
use regalloc2::VReg;

use super::{Held, Int, Parts, Selector, Src};
use crate::ir::Prim;
use crate::simd::{Reg, Stmt, Var};
use crate::wide::machine::{Arg, Cond, End, View};

impl<'a> Selector<'a> {
    /// Branches on the flags. `branch` writes block 0 or 1, and returns the values that it leaves
    /// unless it exits.
    pub(super) fn fork(
        &mut self,
        cond: Cond,
        rare: Option<usize>,
        mut branch: impl FnMut(&mut Self, usize) -> Option<Vec<VReg>>,
    ) -> Vec<VReg> {
        let (labels, after) =
            ([0, 1].map(|k| self.code.label(rare == Some(k))), self.code.label(false));
        self.code.end(End::Branch(cond, labels));
        let mut results = None;
        for (k, label) in labels.into_iter().enumerate() {
            self.code.enter(label);
            if let Some(values) = branch(self, k) {
                results.get_or_insert_with(|| self.code.params_like(after, &values));
                self.code.end(End::Jump(after, values));
            }
        }
        self.code.enter(after);
        results.expect("at most one branch exits")
    }

    /// Runs `body` on a state that starts as `init`, until the flags that it leaves say to stop.
    /// Returns the last state.
    fn repeat(
        &mut self,
        init: Vec<VReg>,
        body: impl FnOnce(&mut Self, Vec<VReg>) -> (Vec<VReg>, Cond),
    ) -> Vec<VReg> {
        let [head, back, after] = [(); 3].map(|()| self.code.label(false));
        let state = self.code.params_like(head, &init);
        self.code.end(End::Jump(head, init));
        self.code.enter(head);
        let (next, again) = body(self, state);
        self.code.end(End::Branch(again, [back, after]));
        self.code.enter(back);
        self.code.end(End::Jump(head, next.clone()));
        self.code.enter(after);
        next
    }

    /// Runs `body` with the position of each bit that is set, lowest first.
    pub(super) fn for_each_bit(&mut self, bits: VReg, body: impl Fn(&mut Self, VReg)) {
        let has_any = self.is_nonzero(Int::Reg(bits));
        self.fork(has_any, None, |this, branch| {
            if branch == 0 {
                this.repeat(vec![bits], |this, state| {
                    let bits = [Arg::Any(state[0], View::Full)];
                    let [position, rest] = [Tzcnt_r64_rm64, VEX_Blsr_r64_rm64]
                        .map(|code| this.general_op(code, &bits));
                    body(this, position);
                    (vec![rest], this.is_nonzero(Int::Reg(rest)))
                });
            }
            Some(Vec::new())
        });
    }

    /// `usual` if a mask for 64-bit lanes has them all, and otherwise `rare`.
    pub(super) fn guarded(
        &mut self,
        holds: Parts,
        usual: impl Fn(&mut Self) -> Parts,
        rare: impl Fn(&mut Self) -> Parts,
    ) -> Parts {
        let all = self.test_lanes(Prim::And, &Held::LongMask(holds));
        let results = self.fork(all, Some(1), |this, branch| {
            let parts = if branch == 0 { usual(this) } else { rare(this) };
            Some(parts.into_iter().map(|part| this.loaded(part)).collect())
        });
        results.into_iter().map(Src::Reg).collect()
    }

    pub(super) fn set(&mut self, var: Var, reg: Reg) {
        self.vars[var] = match *self.held(reg) {
            Held::Int(int) => vec![self.general(int)],
            _ => {
                let count = if self.program.vars[var].varying { usize::MAX } else { 1 };
                self.parts(reg).into_iter().take(count).map(|part| self.loaded(part)).collect()
            }
        };
    }

    pub(super) fn get(&self, var: Var) -> Held {
        let (ty, regs) = (self.program.vars[var], &self.vars[var]);
        match ty.scalar.is_float() {
            _ if ty.varying => Held::Parts(regs.iter().copied().map(Src::Reg).collect()),
            true => Held::Parts(self.repeated(ty.scalar, Src::Reg(regs[0]))),
            false => Held::Int(Int::Reg(regs[0])),
        }
    }

    /// The variables from outside `stmt` that it sets.
    fn changed_by(&self, stmt: &Stmt) -> Vec<Var> {
        let mut vars = Vec::new();
        stmt.walk(&mut |inner| {
            if let Stmt::Set(var, _) = *inner
                && !self.vars[var].is_empty()
            {
                vars.push(var);
            }
        });
        vars.sort_unstable();
        vars.dedup();
        vars
    }

    fn state(&self, vars: &[Var]) -> Vec<VReg> {
        vars.iter().flat_map(|&var| &self.vars[var]).copied().collect()
    }

    fn set_state(&mut self, vars: &[Var], state: &[VReg]) {
        let mut state = state.iter();
        for &var in vars {
            self.vars[var].iter_mut().zip(&mut state).for_each(|(reg, new)| *reg = *new);
        }
    }

    /// An `If` or a `Repeat`.
    pub(super) fn structure(&mut self, stmt: &'a Stmt) {
        let vars = self.changed_by(stmt);
        let before = self.state(&vars);
        let after = match stmt {
            Stmt::If { cond, branches, rare } => {
                let cond = self.test(*cond);
                self.fork(cond, *rare, |this, k| {
                    this.set_state(&vars, &before);
                    this.stmts(&branches[k]).then(|| this.state(&vars))
                })
            }
            Stmt::Repeat { body, again } => self.repeat(before, |this, state| {
                this.set_state(&vars, &state);
                this.stmts(body);
                (this.state(&vars), this.test(*again))
            }),
            _ => unreachable!("only these have blocks"),
        };
        self.set_state(&vars, &after);
    }
}
