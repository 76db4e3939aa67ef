//! Branches and early exits, as structured control flow.
//!
//! Whatever can be left early has a *target*: two cells, for whether control has arrived at its
//! end and with what value. A jump fills them in. Where only some paths have jumped, a *guard*
//! opens, an `if` around everything up to the end of the enclosing target:
//!
//! ```text
//! if c { return a; }          if c { value = a }
//! work();               =>    if !c { work(); value = b }
//! b
//! ```

use super::elaborate::{Cell, Elaborator, Flow, Stop};
use super::syntax::LabelId;
use super::value::{Root, Val};
use crate::ir::{Block, Value};

/// The end of a function, branch, loop or iteration.
#[derive(Clone, Copy)]
pub(super) struct Target {
    /// The cell that says whether control has arrived. The next one holds the value.
    pub arrived: usize,
}

impl Target {
    fn value(self) -> usize {
        self.arrived + 1
    }

    /// The number of cells that outlive what it encloses.
    pub fn cells(self) -> usize {
        self.arrived + 2
    }
}

/// An open `if` around the code that follows a possible jump.
pub(super) struct Guard {
    goes_on: Value,
    /// The cells on the paths that jumped.
    skipped: Vec<Cell>,
}

pub(super) const CHOSEN_BORROW: &str = "which array, variable or function is meant cannot depend on run-time values; choose between the values instead";

impl Elaborator {
    pub fn new_target(&mut self) -> Target {
        let no = self.build.bool(false);
        let arrived = self.new_cell(Val::Scalar(no), true);
        self.new_cell(Val::Unset, true);
        Target { arrived }
    }

    pub fn has_arrived(&self, target: Target) -> Value {
        let Val::Scalar(arrived) = self.cells[target.arrived].value else {
            unreachable!("it is a flag")
        };
        arrived
    }

    pub fn jump(&mut self, target: Target, value: Val) -> Stop {
        self.cells[target.arrived].value = Val::Scalar(self.build.bool(true));
        self.cells[target.value()].value = value;
        self.outermost_jump = self.outermost_jump.min(target.arrived);
        Stop::Jumped
    }

    /// Elaborates `body` up to `target`, and closes the guards that it opened.
    pub fn run_to(
        &mut self,
        target: Target,
        body: impl FnOnce(&mut Self) -> Flow<Val>,
    ) -> Flow<()> {
        let guards = self.guards.len();
        match body(self) {
            Ok(value) => _ = self.jump(target, value),
            Err(Stop::Jumped) => {}
            Err(failed) => return Err(failed),
        }
        self.cells.truncate(target.cells());
        for Guard { goes_on, skipped } in self.guards.split_off(guards).into_iter().rev() {
            let taken = self.build.close_block(Vec::new());
            let after = std::mem::take(&mut self.cells);
            self.join(goes_on, [(taken, after), (Block::default(), skipped)])?;
        }
        Ok(())
    }

    /// Elaborates `body`, which must run to the target that it is given, and goes on from there.
    pub fn with_target(&mut self, body: impl FnOnce(&mut Self, Target) -> Flow<()>) -> Flow<Val> {
        let target = self.new_target();
        let earlier_jump = std::mem::replace(&mut self.outermost_jump, usize::MAX);
        body(self, target)?;
        let may_escape = self.outermost_jump < target.arrived;
        self.outermost_jump = self.outermost_jump.min(earlier_jump);

        let (goes_on, value) = (self.has_arrived(target), self.cells[target.value()].value.clone());
        self.cells.truncate(target.arrived);
        let mut dangles = false;
        value.visit(&mut |atom| {
            dangles |= matches!(atom, Val::Ref(place) if matches!(place.root, Root::Cell(cell) if cell >= target.arrived));
        });
        if dangles {
            return self.fail(
                "a borrow of a temporary cannot leave its branch; give the value a name before it",
            );
        }
        match self.build.known(goes_on) {
            Some(false) => return Err(Stop::Jumped),
            None if may_escape => {
                self.guards.push(Guard { goes_on, skipped: self.cells.clone() });
                self.build.open_branch(goes_on, true);
            }
            _ => {}
        }
        Ok(value)
    }

    /// Elaborates `body`, which `label` leaves.
    pub fn labelled(
        &mut self,
        label: LabelId,
        body: impl FnOnce(&mut Self) -> Flow<Val>,
    ) -> Flow<Val> {
        self.with_target(|this, target| {
            this.frame().labels.insert(label, target);
            this.run_to(target, body)
        })
    }

    /// Elaborates `arm` for each outcome that `cond` can have.
    pub fn branch(&mut self, cond: Value, arm: impl Fn(&mut Self, bool) -> Flow<Val>) -> Flow<Val> {
        if let Some(outcome) = self.build.known(cond) {
            return arm(self, outcome);
        }
        self.with_target(|this, target| {
            let (before, site) = (this.cells.clone(), this.build.site);
            let mut take = |outcome| {
                this.build.open_branch(cond, outcome);
                this.run_to(target, |this| arm(this, outcome))?;
                Ok((
                    this.build.close_block(Vec::new()),
                    std::mem::replace(&mut this.cells, before.clone()),
                ))
            };
            let paths = [take(true)?, take(false)?];
            this.build.site = site;
            this.join(cond, paths)
        })
    }

    /// Goes on only where `cond` holds. Elsewhere `leave` runs, which jumps.
    pub fn unless(&mut self, cond: Value, leave: impl Fn(&mut Self) -> Flow<Val>) -> Flow<()> {
        self.branch(cond, |this, holds| if holds { Ok(Val::unit()) } else { leave(this) }).map(drop)
    }

    /// Ends an `if`, given the block and the cells of each path. The first has the cells to keep.
    fn join(
        &mut self,
        cond: Value,
        [(mut yes, mut cells), (mut no, others)]: [(Block, Vec<Cell>); 2],
    ) -> Flow<()> {
        let mut changed = Vec::new();
        for (k, (cell, other)) in cells.iter_mut().zip(others).enumerate() {
            if cell.value.is(&other.value) {
                continue;
            }
            let Some([value, other]) = Val::unified(&cell.value, &other.value, &mut self.build)
            else {
                return self.fail(CHOSEN_BORROW);
            };
            cell.value = value;
            cell.value.collect_scalars(&mut yes.yields);
            other.collect_scalars(&mut no.yields);
            changed.push(k);
        }
        self.cells = cells;
        let results = self.build.finish_if(cond, [yes, no]);
        self.refill(&changed, &results);
        Ok(())
    }

    /// Replaces the IR values in `cells` by `values`, in order.
    pub fn refill(&mut self, cells: &[usize], values: &[Value]) {
        let mut values = values.iter().copied();
        for &cell in cells {
            let value = &mut self.cells[cell].value;
            *value =
                value.map_scalars(&mut |_| values.next().expect("there is one for each scalar"));
        }
    }
}
