//! Loads, stores and adds of a group, and its trails and journals.

use super::vectorise::{Mask, Vectoriser};
use super::{Cell, Expr, Place, Reg, RegType, Stmt, Transfer, Var, Version};
use crate::analysis::{Action, Bundle, Lanes};
use crate::ir::{ArrayId, Const, Param, Prim, Scalar, Slot, Value};

/// Adds to an element that is the same for the whole span. They are summed in registers, and reach
/// the array when the span is done.
pub(super) struct Total {
    array: ArrayId,
    index: Reg,
    sums: Vec<(usize, Var)>,
    /// Whether any thread got here, and so checked the index.
    is_reached: Var,
}

impl Vectoriser<'_> {
    pub(super) fn transfer(&mut self, bundle: &Bundle, mask: Mask) {
        let element = &self.function.signature.arrays[bundle.array].element;
        let mut leaves = bundle.leaves.clone();
        leaves.sort_by_key(|&(leaf, _)| element.leaves[leaf].offset);
        let first = self.reg(bundle.index);
        let place = match self.shapes.shape(bundle.index) {
            _ if self.function.signature.arrays[bundle.array].is_local() => {
                self.own_place(bundle.index)
            }
            Lanes::Uniform => Place::One(first),
            Lanes::Linear(stride) => Place::Run { first, stride },
            Lanes::Varying => Place::Each(first),
        };
        let transfer = Transfer { array: bundle.array, place, mask, leaves: Vec::new() };
        match bundle.action {
            Action::Load => self.load(transfer, bundle.index, &leaves),
            action => self.write(action, transfer, &leaves),
        }
    }

    /// The lanes' local arrays are interleaved, so one index in all of them is one vector.
    fn own_place(&mut self, index: Value) -> Place {
        let (index, lanes) = (self.operand(index), self.emit.index(self.emit.program.lanes));
        let first = self.emit.prim(Prim::Mul, &[index, lanes]);
        if !self.emit.ty(first).varying {
            return Place::Run { first, stride: 1 };
        }
        let zero = self.emit.index(0);
        let lane = self.emit.ramp(zero, 1);
        Place::Each(self.emit.prim(Prim::Add, &[first, lane]))
    }

    fn load(&mut self, mut transfer: Transfer, index: Value, leaves: &[(usize, Value)]) {
        let mut depth = self.emit.depth();
        match transfer.place {
            Place::One(index) => {
                transfer.mask = None;
                // Its checks are as invariant as its index, so they have gone to the prologue too.
                let is_fixed =
                    self.emit.is_invariant(index) && !self.accesses[transfer.array].is_written();
                if depth == 1 && is_fixed {
                    depth = 0;
                }
            }
            // The checks of a static line had one outcome in every lane, idle ones included.
            Place::Run { .. }
                if self.version == Version::Interior && self.shapes.is_static(index) =>
            {
                transfer.mask = None;
            }
            Place::Run { .. } | Place::Each(_) => {}
        }
        for &(leaf, value) in leaves {
            let reg = self.emit.reg(self.reg_type(value), depth);
            self.regs[value] = Some(reg);
            transfer.leaves.push((leaf, reg));
        }
        self.emit.push_at(depth, Stmt::Load(transfer));
    }

    fn write(&mut self, action: Action, mut transfer: Transfer, leaves: &[(usize, Value)]) {
        let stmt = if action == Action::Add { Stmt::Add } else { Stmt::Store };
        transfer.leaves = leaves.iter().map(|&(leaf, value)| (leaf, self.operand(value))).collect();
        self.watch_for_nan(&transfer);
        let is_uniform = leaves.iter().all(|&(_, value)| self.shapes.is_uniform(value));
        if let (Action::Store, Place::One(_), true) = (action, transfer.place, is_uniform) {
            return self.emit.push(stmt(Transfer { mask: None, ..transfer }));
        }
        for (_, reg) in &mut transfer.leaves {
            *reg = self.emit.splat(*reg);
        }
        match (transfer.place, transfer.mask) {
            (Place::One(index), _) if action == Action::Add => self.add_to_one(index, transfer),
            (Place::One(first), _) => {
                self.emit
                    .push(stmt(Transfer { place: Place::Run { first, stride: 0 }, ..transfer }));
            }
            (Place::Run { stride: 1, .. }, Some(mask)) if self.version == Version::Interior => {
                let cond = self.emit.across(mask, Expr::All);
                let whole = stmt(Transfer { mask: None, ..transfer.clone() });
                self.emit.push(Stmt::If {
                    cond,
                    branches: [vec![whole], vec![stmt(transfer)]],
                    rare: None,
                });
            }
            _ => self.emit.push(stmt(transfer)),
        }
    }

    pub(super) fn zero_when_idle(&mut self, reg: Reg, mask: Mask) -> Reg {
        let zero = self.emit.zero(self.emit.ty(reg));
        mask.map_or(reg, |mask| self.emit.prim(Prim::Select, &[mask, reg, zero]))
    }

    fn add_to_one(&mut self, index: Reg, mut transfer: Transfer) {
        let mask = transfer.mask.take();
        for (_, reg) in &mut transfer.leaves {
            *reg = self.zero_when_idle(*reg, mask);
        }
        let (array, access) = (transfer.array, self.accesses[transfer.array]);
        if !self.emit.is_invariant(index) || access.loads || access.stores || access.atomics {
            return self.add_lanes(transfer);
        }
        let [no, yes] = [false, true].map(|flag| self.emit.constant(Const::bool(flag)));
        let is_reached = self.emit.var_at(0, no);
        self.emit.push(Stmt::Set(is_reached, yes));
        let start_sum = |(leaf, reg)| {
            let zero = self.emit.zero(self.emit.ty(reg));
            let sum = self.emit.var_at(0, zero);
            self.emit.update(sum, Prim::Add, reg);
            (leaf, sum)
        };
        let sums = transfer.leaves.into_iter().map(start_sum).collect();
        self.totals.push(Total { array, index, sums, is_reached });
    }

    /// Adds the sum of the lanes to one element.
    fn add_lanes(&mut self, mut transfer: Transfer) {
        for (_, reg) in &mut transfer.leaves {
            *reg = self.emit.across(*reg, |lanes| Expr::Reduce(Prim::Add, lanes));
        }
        self.emit.push(Stmt::Add(transfer));
    }

    pub(super) fn add_totals(&mut self) {
        for Total { array, index, sums, is_reached } in std::mem::take(&mut self.totals) {
            let is_reached = self.emit.get(is_reached);
            self.emit.open();
            let leaves = sums.into_iter().map(|(leaf, sum)| (leaf, self.emit.get(sum))).collect();
            self.add_lanes(Transfer { array, place: Place::One(index), mask: None, leaves });
            let body = self.emit.close();
            self.emit.branch(is_reached, true, body, false);
        }
    }

    /// One test serves all the floats of a type, since a sum that includes a NaN is NaN.
    fn watch_for_nan(&mut self, transfer: &Transfer) {
        let Some(wrote_nan) = self.wrote_nan else { return };
        for ty in [Scalar::F32, Scalar::F64] {
            let regs = transfer.leaves.iter().map(|&(_, reg)| reg);
            let floats: Vec<_> = regs.filter(|&reg| self.emit.ty(reg).scalar == ty).collect();
            if let Some(sum) = floats.into_iter().reduce(|a, b| self.emit.prim(Prim::Add, &[a, b]))
            {
                let is_nan = self.emit.prim(Prim::Ne, &[sum, sum]);
                let lanes = self.narrowed(transfer.mask, is_nan);
                self.emit.update(wrote_nan, Prim::Or, lanes);
            }
        }
    }

    pub(super) fn cell(&mut self, slot: Slot, step: Value) -> Cell {
        Cell { trail: slot.trail, step: self.reg(step), offset: self.slots[&slot] }
    }

    pub(super) fn save(&mut self, slot: Slot, step: Value, value: Value) {
        let (reg, step_reg) = (self.operand(value), self.reg(step));
        let RegType { scalar, varying } = self.emit.ty(reg);
        let program = &mut self.emit.program;
        let offset = program.trail_strides[slot.trail];
        program.trail_strides[slot.trail] +=
            scalar.bytes().max(4) * if varying { program.lanes } else { 1 };
        if offset == 0 {
            self.emit.push(Stmt::Reserve { trail: slot.trail, step: step_reg });
        }
        self.slots.insert(slot, offset);
        let cell = self.cell(slot, step);
        self.emit.push(Stmt::Save(cell, reg));
    }

    /// The number of each lane's thread in the whole grid, or one out of range for an idle lane.
    pub(super) fn journal_entry(&mut self, mask: Mask) -> Reg {
        let mut row = self.emit.index(0);
        for axis in 1..self.function.signature.rank {
            let index = self.emit.input(Scalar::U64, Expr::Row(axis - 1));
            let extent = self.emit.input(Scalar::U64, Expr::Param(Param::from_u32(axis as u32)));
            let outer = self.emit.prim(Prim::Add, &[row, index]);
            row = self.emit.prim(Prim::Mul, &[outer, extent]);
        }
        let first = self.emit.prim(Prim::Add, &[row, self.group]);
        let (threads, nobody) = (self.emit.ramp(first, 1), self.emit.index(usize::MAX));
        mask.map_or(threads, |mask| self.emit.prim(Prim::Select, &[mask, threads, nobody]))
    }
}
