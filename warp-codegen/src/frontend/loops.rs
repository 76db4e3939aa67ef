//! `for`, `while` and `loop`.
//!
//! A `for` is a count, and a way to compute the item at each position. One whose count is constant
//! is unrolled if it is short, or if it indexes a vector or a local array, which then costs
//! nothing. That is how generic code over `Vector<T, N>` becomes plain scalars.

use std::rc::Rc;

use super::elaborate::{Elaborator, Flow};
use super::flow::{CHOSEN_BORROW, Target};
use super::syntax::{Loop, Pattern, Sequence};
use super::value::{Place, Val};
use crate::ir::{Order, Prim, Scalar, Value};

/// The most operations that a loop is unrolled to.
const UNROLL_SIZE: usize = 128;
/// The same for a loop that indexes a local aggregate.
const UNROLL_SIZE_WITH_LOOKUPS: usize = 1 << 15;

/// A sequence whose operands have been evaluated.
struct Counted {
    count: Value,
    item: Item,
}

/// How to get the item at a position.
enum Item {
    From(Value),
    Of { list: Place, by_ref: bool },
    Reversed(Box<Counted>),
    Stepped(Box<Counted>, Value),
    Numbered(Box<Counted>),
}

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
                let item = this.item(counted, position)?;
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
            if carried.iter().any(|&cell| !this.cells[cell].value.has_shape_of(&before[cell].value))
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
            Ok(())
        })?;
        Ok(Val::unit())
    }

    fn scalars_in(&self, cells: &[usize]) -> Vec<Value> {
        let mut scalars = Vec::new();
        cells.iter().for_each(|&cell| self.cells[cell].value.collect_scalars(&mut scalars));
        scalars
    }

    fn counted(&mut self, sequence: &Sequence) -> Flow<Counted> {
        let (zero, one) = (self.build.index(0), self.build.index(1));
        Ok(match sequence {
            Sequence::Range { start, end, inclusive } => {
                let (start, end) = (self.scalar(start)?, self.scalar(end)?);
                Counted { count: self.range_len(start, end, *inclusive), item: Item::From(start) }
            }
            Sequence::Items(list) => {
                let value = self.expr(list)?;
                let by_ref = matches!(value, Val::Ref(_));
                let list = Place::cell(self.new_cell(value, false));
                let list = self.followed(list);
                let len = match self.shape_at(&list) {
                    Val::Group(group) if group.record.is_none() => group.items.len(),
                    _ => {
                        return self.fail("a `for` in a kernel runs over a range or a local array");
                    }
                };
                Counted { count: self.build.index(len), item: Item::Of { list, by_ref } }
            }
            Sequence::Rev(inner) | Sequence::Enumerate(inner) => {
                let inner = Box::new(self.counted(inner)?);
                let item = if matches!(sequence, Sequence::Rev(_)) {
                    Item::Reversed
                } else {
                    Item::Numbered
                };
                Counted { count: inner.count, item: item(inner) }
            }
            Sequence::StepBy(inner, step) => {
                let (inner, step) = (Box::new(self.counted(inner)?), self.scalar(step)?);
                let moves = self.build.prim(Prim::Ne, &[step, zero]);
                self.require(moves, "the step of `step_by` is zero");
                let last = self.build.prim(Prim::Sub, &[inner.count, one]);
                let steps = self.build.prim(Prim::Div, &[last, step]);
                let count = self.build.prim(Prim::Add, &[steps, one]);
                let is_empty = self.build.prim(Prim::Eq, &[inner.count, zero]);
                Counted {
                    count: self.build.select(is_empty, zero, count),
                    item: Item::Stepped(inner, step),
                }
            }
        })
    }

    fn range_len(&mut self, start: Value, end: Value, inclusive: bool) -> Value {
        let build = &mut self.build;
        let (ty, zero) = (build.ty(start), build.index(0));
        let distance = build.prim(Prim::Sub, &[end, start]);
        let distance = build.cast(distance, ty.unsigned());
        let mut len = build.cast(distance, Scalar::U64);
        if inclusive {
            let (most, one) = (build.index(usize::MAX - 1), build.index(1));
            let capped = build.prim(Prim::Min, &[len, most]);
            len = build.prim(Prim::Add, &[capped, one]);
        }
        // `end < start` folds away for a range that starts at an unsigned zero.
        let is_empty = build.prim(Prim::Lt, &[end, start]);
        build.select(is_empty, zero, len)
    }

    fn item(&mut self, counted: &Counted, position: Value) -> Flow<Val> {
        let build = &mut self.build;
        match &counted.item {
            Item::From(start) => {
                let offset = build.cast(position, build.ty(*start));
                Ok(Val::Scalar(build.prim(Prim::Add, &[*start, offset])))
            }
            Item::Of { list, by_ref } => {
                self.frame().computed_lookups += 1;
                let place = self.component(list.clone(), position)?;
                if *by_ref { Ok(Val::Ref(Rc::new(place))) } else { self.read(&place) }
            }
            Item::Reversed(inner) => {
                let one = build.index(1);
                let last = build.prim(Prim::Sub, &[inner.count, one]);
                let position = build.prim(Prim::Sub, &[last, position]);
                self.item(inner, position)
            }
            Item::Stepped(inner, step) => {
                let position = build.prim(Prim::Mul, &[position, *step]);
                self.item(inner, position)
            }
            Item::Numbered(inner) => {
                Ok(Val::group(None, vec![Val::Scalar(position), self.item(inner, position)?]))
            }
        }
    }
}
