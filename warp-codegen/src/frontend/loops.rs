//! `for`, `while` and `loop`.
//!
//! A `for` whose count is constant
//! is unrolled if it is short, or if it indexes a vector or a local array, which then costs
//! nothing. That is how generic code over `Vector<T, N>` becomes plain scalars.

use super::elaborate::{Elaborator, Flow};
use super::flow::{CHOSEN_BORROW, Target};
use super::sequences::Counted;
use super::syntax::{Loop, Pattern};
use super::value::Val;
use crate::ir::{Order, Value};

/// The most operations that a loop is unrolled to.
const UNROLL_SIZE: usize = 128;
/// The same for a loop that indexes a local aggregate.
const UNROLL_SIZE_WITH_LOOKUPS: usize = 1 << 15;

type Over<'a> = Option<(&'a Pattern, &'a Counted)>;

impl Elaborator {
    pub fn repeat(&mut self, repeat: &Loop) -> Flow<Val> {
        self.at(repeat.line);
        let counted =
            repeat.over.as_ref().map(|(_, sequence)| self.counted(sequence)).transpose()?;
        let over = repeat.over.as_ref().map(|(pattern, _)| pattern).zip(counted.as_ref());
        self.labelled(repeat.break_label, |this| {
            let count =
                counted.as_ref().and_then(|counted| this.build.values().constant(counted.count));
            match count {
                Some(count) if this.try_unrolling(repeat, over, count.bits() as usize)? => {
                    Ok(Val::unit())
                }
                _ => this.emit_loop(repeat, over),
            }
        })
    }

    fn iteration(&mut self, repeat: &Loop, over: Over, position: Value, end: Target) -> Flow<()> {
        self.frame().labels.insert(repeat.continue_label, end);
        self.run_to(end, |this| {
            if let Some((pattern, counted)) = over {
                let done = this.frame().labels[&repeat.break_label];
                let item = this.item(counted, position, done)?;
                this.bind(pattern, item)?;
            }
            this.expr(&repeat.body).map(|_| Val::unit())
        })
    }

    /// Unrolls the loop, unless its first iteration shows that it is too large.
    fn try_unrolling(&mut self, repeat: &Loop, over: Over, count: usize) -> Flow<bool> {
        if count > UNROLL_SIZE_WITH_LOOKUPS {
            return Ok(false);
        }
        let (mark, cells, guards) = (self.build.mark(), self.cells.clone(), self.guards.len());
        let (values, lookups) = (self.build.values().count(), self.frame().computed_lookups);
        for position in 0..count {
            let index = self.build.index(position);
            self.with_target(|this, end| this.iteration(repeat, over, index, end))?;
            if position > 0 || count == 1 {
                continue;
            }
            let size = (self.build.values().count() - values).max(1) * count;
            let has_lookups = self.frame().computed_lookups > lookups;
            if size > if has_lookups { UNROLL_SIZE_WITH_LOOKUPS } else { UNROLL_SIZE } {
                self.build.rewind(&mark);
                self.guards.truncate(guards);
                self.cells = cells;
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Every mutable cell is carried; later passes drop those that do not change. The loop as a
    /// whole arrives at its end if its last iteration did.
    fn emit_loop(&mut self, repeat: &Loop, over: Over) -> Flow<Val> {
        let limit = over.map_or_else(|| self.build.index(usize::MAX), |(_, counted)| counted.count);
        self.with_target(|this, end| {
            loop {
                let (mark, mut at_entry) = (this.build.mark(), this.cells.clone());
                let [no, yes] = [false, true].map(|flag| Val::Scalar(this.build.bool(flag)));
                this.cells[end.arrived].value = yes;
                let mutable = (0..this.cells.len()).filter(|&cell| this.cells[cell].mutable);
                let (unset, mut carried): (Vec<_>, Vec<_>) =
                    mutable.partition(|&cell| matches!(this.cells[cell].value, Val::Unset));
                let inits = this.scalars_in(&carried);
                let mut head = this.build.open_loop(limit, Order::Ascending, inits);
                this.refill(&carried, &head.current);
                let before = this.cells.clone();
                this.cells[end.arrived].value = no;

                this.iteration(repeat, over, head.counter, end)?;

                this.at(repeat.line);
                // An enum may come round as a variant that the body took to be impossible.
                let mut has_grown = false;
                for &cell in &carried {
                    let (now, was) = (&mut this.cells[cell].value, &mut at_entry[cell].value);
                    if let Some(wider) = was.widened(now, &mut this.build) {
                        (*was, has_grown) = (wider, true);
                    }
                    *now = now
                        .widened(&before[cell].value, &mut this.build)
                        .unwrap_or_else(|| now.clone());
                }
                if has_grown {
                    this.build.rewind(&mark);
                    this.cells = at_entry;
                    continue;
                }
                if carried
                    .iter()
                    .any(|&cell| !this.cells[cell].value.has_shape_of(&before[cell].value))
                {
                    return this.fail(CHOSEN_BORROW);
                }
                for value in this.scalars_in(&unset) {
                    let zero = this.build.int(this.build.ty(value), 0);
                    this.build.extend_loop(&mut head, zero);
                }
                carried.extend(unset);
                let (proceed, next) = (this.has_arrived(end), this.scalars_in(&carried));
                let (_, results) = this.build.close_loop(head, proceed, next);
                this.refill(&carried, &results);
                if over.is_none() {
                    this.cells[end.arrived].value = Val::Scalar(this.build.bool(false));
                }
                return Ok(());
            }
        })?;
        Ok(Val::unit())
    }

    fn scalars_in(&self, cells: &[usize]) -> Vec<Value> {
        let mut scalars = Vec::new();
        cells.iter().for_each(|&cell| self.cells[cell].value.collect_scalars(&mut scalars));
        scalars
    }
}
