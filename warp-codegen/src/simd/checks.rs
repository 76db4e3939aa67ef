//! Checks. A quick test comes first, and only if it fails are the lanes that run looked at.

use super::vectorise::{Mask, Vectoriser};
use super::{Exit, Expr, FaultSite, Reg, Stmt};
use crate::analysis::Lanes;
use crate::ir::{Const, Fault, Prim, Site, Value};

impl Vectoriser<'_> {
    pub(super) fn check(
        &mut self,
        holds: Value,
        fault: &Fault,
        details: &[Value],
        site: Site,
        mask: Mask,
    ) {
        let is_uniform = self.shapes.is_uniform(holds);
        let passes = if is_uniform { self.reg(holds) } else { self.every_lane_passes(holds) };
        let mut first: Vec<_> = details.iter().map(|&detail| self.reg(detail)).collect();
        // A check that every thread makes, with the same outcome, is made once for the span.
        let is_once = is_uniform && self.emit.depth() == 1 && self.emit.is_invariant(passes);
        let at_start = details
            .iter()
            .map(|&detail| self.at_start(detail))
            .collect::<Option<_>>()
            .filter(|_| is_once);
        let (depth, group) = match at_start {
            Some(at_start) => {
                first = at_start;
                (0, self.ends.first)
            }
            _ => (self.emit.depth(), self.group),
        };

        self.emit.open();
        let (lanes, details) = if depth == 0 || (is_uniform && mask.is_none()) {
            (None, first)
        } else if is_uniform {
            (mask, details.iter().map(|&detail| self.operand(detail)).collect())
        } else {
            let holds = self.regs[holds].unwrap_or_else(|| self.compute(holds));
            let fails = self.emit.prim(Prim::Not, &[holds]);
            (
                Some(self.narrowed(mask, fails)),
                details.iter().map(|&detail| self.operand(detail)).collect(),
            )
        };
        let types = details.iter().map(|&detail| self.emit.ty(detail)).collect();
        let group = self.row.place(&mut self.emit, group);
        let faults = &mut self.emit.program.faults;
        let exit = Stmt::Exit(Exit::Fault(faults.len()));
        faults.push(FaultSite { fault: fault.clone(), site, details: types });
        let report = vec![Stmt::Report { group, lanes, details }, exit];
        match lanes.filter(|_| !is_uniform) {
            Some(lanes) => {
                let any = self.emit.across(lanes, Expr::Any);
                self.emit.branch(any, true, report, true);
            }
            None => report.into_iter().for_each(|stmt| self.emit.push(stmt)),
        }
        let failed = self.emit.close();
        self.emit.push_at(
            depth,
            Stmt::If { cond: passes, branches: [Vec::new(), failed], rare: Some(1) },
        );
    }

    /// If `holds` varies, and is `index < bound` for an unsigned index that rises from lane to lane
    /// and a uniform bound: those two, and how much greater the last lane is than the first.
    pub(super) fn rising_bound(&self, holds: Value) -> Option<(Value, Value, Const)> {
        let (Prim::Lt, &[index, bound]) = self.function.values.prim(holds)? else { return None };
        let Lanes::Linear(stride @ 1..) = self.shapes.shape(index) else { return None };
        let (ty, reach) =
            (self.function.values.ty(index), stride * (self.emit.program.lanes as i64 - 1));
        (self.shapes.is_uniform(bound) && !self.shapes.is_uniform(holds) && !ty.is_signed())
            .then(|| (index, bound, Const::int(ty, reach.into())))
    }

    /// A quick test that `holds` is true in every lane, idle ones included.
    fn every_lane_passes(&mut self, holds: Value) -> Reg {
        if let Some((index, bound, reach)) = self.rising_bound(holds) {
            let (first, bound, reach) =
                (self.reg(index), self.reg(bound), self.emit.constant(reach));
            let at_least = self.emit.prim(Prim::Max, &[bound, reach]);
            let limit = self.emit.prim(Prim::Sub, &[at_least, reach]);
            return self.emit.prim(Prim::Lt, &[first, limit]);
        }
        let holds = self.reg(holds);
        self.emit.across(holds, Expr::All)
    }
}
