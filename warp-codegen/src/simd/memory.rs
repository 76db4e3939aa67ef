//! Loads, stores and adds of a group, and its trails and journals.

use wp_native::scratch::TRAIL_ALIGNMENT;

use super::vectorise::{Mask, Vectoriser};
use super::{Cell, Expr, Place, Reg, RegType, Stmt, Transfer, Var, Version, Write};
use crate::analysis::{Action, Bundle, Lanes};
use crate::ir::{ArrayId, Const, Prim, Scalar, Slot, Value};

/// What a launch can expect to keep in the last level of the cache.
const CACHE_BYTES: usize = 24 << 20;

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
            Lanes::Varying => match self
                .is_whole(bundle, mask)
                .then(|| self.spacing(bundle.index, 4 * crate::MAX_RANK))
            {
                Some(Some([first, stride])) => Place::Spaced { first, stride },
                _ => Place::Each(first),
            },
        };
        let mask = mask.filter(|_| !self.is_whole(bundle, mask));
        let transfer = Transfer { array: bundle.array, place, mask, leaves: Vec::new() };
        match bundle.action {
            Action::Load => self.load(transfer, bundle.index, &leaves),
            action => self.write(action, transfer, bundle.index, &leaves),
        }
    }

    /// Whether every lane can take part in `bundle`.
    fn is_whole(&self, bundle: &Bundle, mask: Mask) -> bool {
        // The checks of a static line had one outcome in every lane, idle ones included.
        let is_static_line = self.version == Version::Interior
            && self.shapes.is_static(bundle.index)
            && self.shapes.shape(bundle.index) != Lanes::Varying;
        mask.is_none() || (bundle.action == Action::Load && is_static_line)
    }

    /// The first lane of an index and the step to the next, if its lanes are evenly spaced, as down
    /// a column of a matrix. Sums and products wrap, so that is exact. It looks through `depth` of them.
    fn spacing(&mut self, index: Value, depth: usize) -> Option<[Reg; 2]> {
        if let Lanes::Linear(stride) = self.shapes.shape(index) {
            return Some([self.reg(index), self.emit.index(stride as usize)]);
        }
        let (prim @ (Prim::Add | Prim::Mul), &[a, b]) = self.function.values.prim(index)? else {
            return None;
        };
        let (line, other) = if self.shapes.is_uniform(a) { (b, a) } else { (a, b) };
        if !self.shapes.is_uniform(other) {
            return None;
        }
        let ([first, stride], other) =
            (self.spacing(line, depth.checked_sub(1)?)?, self.reg(other));
        let stride =
            if prim == Prim::Mul { self.emit.prim(prim, &[stride, other]) } else { stride };
        Some([self.emit.prim(prim, &[first, other]), stride])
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
        if let Place::Run { .. } = transfer.place {
            self.listed.extend(leaves.iter().map(|&(_, value)| value));
        }
        if let Place::One(index) = transfer.place {
            transfer.mask = None;
            // Its checks are as invariant as its index, so they have gone to the prologue too.
            let is_fixed =
                self.emit.is_invariant(index) && !self.accesses[transfer.array].is_written();
            if depth == 1 && is_fixed {
                depth = 0;
            }
        }
        let load = |this: &mut Self, mut transfer: Transfer, depth| {
            let define = |&(leaf, value): &(usize, Value)| {
                (leaf, this.emit.reg(this.reg_type(value), depth))
            };
            transfer.leaves = leaves.iter().map(define).collect();
            let regs: Vec<_> = transfer.leaves.iter().map(|&(_, reg)| reg).collect();
            this.emit.push_at(depth, Stmt::Load(transfer));
            regs
        };
        let values: Vec<_> = leaves.iter().map(|&(_, value)| value).collect();
        let Some((cond, place)) = self.chance_run(&transfer, index) else {
            let regs = load(self, transfer, depth);
            return values.iter().zip(regs).for_each(|(&value, reg)| self.regs[value] = Some(reg));
        };
        let vars = self.variables(&values, None);
        let branches = [Transfer { place, ..transfer.clone() }, transfer].map(|transfer| {
            self.emit.open();
            for (&var, reg) in vars.iter().zip(load(self, transfer, depth + 1)) {
                self.emit.push(Stmt::Set(var, reg));
            }
            self.emit.close()
        });
        self.emit.push(Stmt::If { cond, branches, rare: None });
        self.define(&values, &vars);
    }

    /// Indices that come from an array are often consecutive, as in a grid or a chain, and a run is
    /// several times cheaper. For such indices, returns whether they are one, and its place.
    fn chance_run(&mut self, transfer: &Transfer, index: Value) -> Option<(Reg, Place)> {
        let (values, is_local) =
            (&self.function.values, self.function.signature.arrays[transfer.array].is_local());
        let stored = match values.prim(index) {
            Some((Prim::Cast(_), &[narrow])) => narrow,
            _ => index,
        };
        let (ty, is_whole) =
            (values.ty(stored), self.version == Version::Interior && transfer.mask.is_none());
        if !(matches!(transfer.place, Place::Each(_))
            && is_whole
            && !is_local
            && self.listed.contains(stored)
            && ty.is_int()
            && ty.bits() >= 32)
        {
            return None;
        }
        let indices = self.reg(stored);
        let first = self.emit.across(indices, Expr::First);
        let run = self.emit.ramp(first, 1);
        let agree = self.emit.prim(Prim::Eq, &[indices, run]);
        let limit =
            self.emit.constant(Const::int(ty, ty.range().1 - self.emit.program.lanes as i128));
        let tests = [self.emit.across(agree, Expr::All), self.emit.prim(Prim::Lt, &[first, limit])];
        let first = self.emit.prim(Prim::Cast(Scalar::U64), &[first]);
        Some((self.emit.prim(Prim::And, &tests), Place::Run { first, stride: 1 }))
    }

    fn write(
        &mut self,
        action: Action,
        mut transfer: Transfer,
        index: Value,
        leaves: &[(usize, Value)],
    ) {
        let write = match action {
            Action::Add => Write::Add,
            _ if self.version == Version::Interior && self.accesses[transfer.array].is_replaced => {
                Write::Stream(self.overflows_cache())
            }
            _ => Write::Store,
        };
        let stmt = |transfer| Stmt::Write(write, transfer);
        transfer.leaves = leaves.iter().map(|&(leaf, value)| (leaf, self.operand(value))).collect();
        if !matches!((write, transfer.place), (Write::Add, Place::One(_))) {
            self.watch_for_nan(&transfer);
        }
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
            _ if let Some((cond, place)) = self.chance_run(&transfer, index) => {
                let branches =
                    [Transfer { place, ..transfer.clone() }, transfer].map(|it| vec![stmt(it)]);
                self.emit.push(Stmt::If { cond, branches, rare: None });
            }
            _ => self.emit.push(stmt(transfer)),
        }
    }

    /// Whether the launch's arrays are too large for its results to be in the cache afterwards.
    fn overflows_cache(&mut self) -> Reg {
        let mut total = self.emit.index(0);
        for (array, decl) in &self.function.signature.arrays {
            if self.accesses[array].is_used() {
                let mut bytes = self.emit.index(decl.element.size);
                for &dim in &decl.dims {
                    let extent = self.emit.input(Scalar::U64, Expr::Param(dim));
                    bytes = self.emit.prim(Prim::Mul, &[extent, bytes]);
                }
                total = self.emit.prim(Prim::Add, &[total, bytes]);
            }
        }
        let cache = self.emit.index(CACHE_BYTES);
        self.emit.prim(Prim::Lt, &[cache, total])
    }

    pub(super) fn zero_when_idle(&mut self, reg: Reg, mask: Mask) -> Reg {
        let zero = self.emit.zero(self.emit.ty(reg));
        mask.map_or(reg, |mask| self.emit.prim(Prim::Select, &[mask, reg, zero]))
    }

    /// What a sum of terms like `term` starts from, and what its idle lanes add. A gradient can take
    /// plain zeros, which are cheaper to select.
    fn empty_sum(&mut self, array: ArrayId, term: Reg) -> Reg {
        let ty = self.emit.ty(term);
        if self.function.signature.arrays[array].is_gradient {
            return self.emit.zero(ty);
        }
        let empty = self.emit.constant(Const::empty_sum(ty.scalar));
        self.emit.splat(empty)
    }

    fn add_to_one(&mut self, index: Reg, mut transfer: Transfer) {
        if let Some(mask) = transfer.mask.take() {
            for (_, reg) in &mut transfer.leaves {
                let empty = self.empty_sum(transfer.array, *reg);
                *reg = self.emit.prim(Prim::Select, &[mask, *reg, empty]);
            }
        }
        let (array, access) = (transfer.array, self.accesses[transfer.array]);
        if !self.emit.is_invariant(index) || access.loads || access.stores || access.atomics {
            return self.add_lanes(transfer);
        }
        let [no, yes] = [false, true].map(|flag| self.emit.constant(Const::bool(flag)));
        let is_reached = self.emit.var_at(0, no);
        self.emit.push(Stmt::Set(is_reached, yes));
        let start_sum = |(leaf, reg)| {
            let empty = self.empty_sum(array, reg);
            let sum = self.emit.var_at(0, empty);
            self.emit.update(sum, Prim::Add, reg);
            (leaf, sum)
        };
        let sums = transfer.leaves.into_iter().map(start_sum).collect();
        self.totals.push(Total { array, index, sums, is_reached });
    }

    /// Adds the sum of the lanes to one element. A NaN is cheaper to find there than in the lanes.
    fn add_lanes(&mut self, mut transfer: Transfer) {
        self.emit.push(Stmt::Write(Write::Add, transfer.clone()));
        if self.wrote_nan.is_some() {
            for (_, reg) in &mut transfer.leaves {
                *reg = self
                    .emit
                    .reg(RegType { varying: false, ..self.emit.ty(*reg) }, self.emit.depth());
            }
            self.emit.push(Stmt::Load(transfer.clone()));
            self.watch_for_nan(&transfer);
        }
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
                let sum = self.emit.splat(sum);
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
        let bytes = scalar.bytes().max(4) * if varying { program.lanes } else { 1 };
        let offset = program.record_bytes[slot.trail].next_multiple_of(bytes.min(TRAIL_ALIGNMENT));
        program.record_bytes[slot.trail] = offset + bytes;
        self.emit.reserve(slot.trail, step_reg);
        self.slots.insert(slot, offset);
        let cell = self.cell(slot, step);
        self.emit.push(Stmt::Save(cell, reg));
    }

    /// The number of each lane's thread in the whole grid, or one out of range for an idle lane.
    pub(super) fn journal_entry(&mut self, mask: Mask) -> Reg {
        let row = self.row.first_thread(&mut self.emit);
        let first = self.emit.prim(Prim::Add, &[row, self.group]);
        let (threads, nobody) = (self.emit.ramp(first, 1), self.emit.index(usize::MAX));
        mask.map_or(threads, |mask| self.emit.prim(Prim::Select, &[mask, threads, nobody]))
    }
}
