//! What a `for` runs over: a count, and a way to compute the item at each position. An iterator
//! has the greatest count, and leaves the loop when it has no item.

use std::rc::Rc;

use super::Witness;
use super::calls::Callee;
use super::elaborate::{Elaborator, Flow};
use super::flow::Target;
use super::syntax::{Sequence, WitnessId};
use super::value::{Place, Val};
use crate::ir::{ArrayId, Prim, Scalar, Value};

/// A sequence whose operands have been evaluated.
pub struct Counted {
    pub count: Value,
    item: Item,
}

/// How to get the item at a position.
enum Item {
    From(Value),
    Of {
        list: Place,
        by_ref: bool,
    },
    Element(ArrayId),
    Next(Place, Callee),
    /// That of the inner sequence at `start + step * position`.
    Moved {
        inner: Box<Counted>,
        start: Value,
        step: Value,
    },
    Numbered(Box<Counted>),
    Copied(Box<Counted>),
    Zipped(Box<[Counted; 2]>),
}

impl Counted {
    fn is_iterator(&self) -> bool {
        match &self.item {
            Item::Next(..) => true,
            Item::Numbered(inner) | Item::Copied(inner) => inner.is_iterator(),
            Item::Zipped(pair) => pair.iter().any(Self::is_iterator),
            _ => false,
        }
    }
}

impl Elaborator {
    pub fn counted(&mut self, sequence: &Sequence) -> Flow<Counted> {
        let (zero, one) = (self.build.index(0), self.build.index(1));
        let (inner, operand) = match sequence {
            Sequence::Range { start, end, inclusive } => {
                let (start, end) = (self.scalar(start)?, self.scalar(end)?);
                return Ok(Counted {
                    count: self.range_len(start, end, *inclusive),
                    item: Item::From(start),
                });
            }
            Sequence::Items(list, next) => {
                let value = self.expr(list)?;
                return self.items_of(value, *next);
            }
            Sequence::Zip(pair) => {
                let pair = [self.counted(&pair[0])?, self.counted(&pair[1])?];
                let mut second = pair[1].count;
                // `zip` takes an item from the first before it finds that the second has none.
                if pair[0].is_iterator() {
                    let most = self.build.index(usize::MAX - 1);
                    let capped = self.build.prim(Prim::Min, &[second, most]);
                    second = self.build.prim(Prim::Add, &[capped, one]);
                }
                let count = self.build.prim(Prim::Min, &[pair[0].count, second]);
                return Ok(Counted { count, item: Item::Zipped(pair.into()) });
            }
            Sequence::IntoIter(inner) => {
                let counted = self.counted(inner)?;
                // The type may have a method of that name, which rustc would call.
                if matches!(**inner, Sequence::Items(..)) && counted.is_iterator() {
                    return self
                        .fail("kernels do not call `into_iter` on an iterator; leave it out");
                }
                return Ok(counted);
            }
            Sequence::Rev(inner) | Sequence::Enumerate(inner) | Sequence::Copied(inner) => {
                (self.counted(inner)?, zero)
            }
            Sequence::StepBy(inner, operand)
            | Sequence::Skip(inner, operand)
            | Sequence::Take(inner, operand) => (self.counted(inner)?, self.scalar(operand)?),
        };
        let (count, inner, build) = (inner.count, Box::new(inner), &mut self.build);
        let (last, taken) =
            (build.prim(Prim::Sub, &[count, one]), build.prim(Prim::Min, &[count, operand]));
        let (count, start, step) = match sequence {
            Sequence::Enumerate(_) => return Ok(Counted { count, item: Item::Numbered(inner) }),
            Sequence::Copied(_) => return Ok(Counted { count, item: Item::Copied(inner) }),
            Sequence::Take(..) => return Ok(Counted { count: taken, ..*inner }),
            _ if inner.is_iterator() => {
                return self.fail("an iterator in a kernel has `enumerate`, `take` and `zip`, but not `rev`, `skip` or `step_by`");
            }
            Sequence::Rev(_) => (count, last, build.index(usize::MAX)),
            Sequence::Skip(..) => (build.prim(Prim::Sub, &[count, taken]), taken, one),
            _ => {
                let (moves, is_empty) =
                    (build.prim(Prim::Ne, &[operand, zero]), build.prim(Prim::Eq, &[count, zero]));
                let steps = build.prim(Prim::Div, &[last, operand]);
                let count = build.prim(Prim::Add, &[steps, one]);
                self.require(moves, "the step of `step_by` is zero");
                (self.build.select(is_empty, zero, count), zero, operand)
            }
        };
        Ok(Counted { count, item: Item::Moved { inner, start, step } })
    }

    fn items_of(&mut self, value: Val, next: WitnessId) -> Flow<Counted> {
        let (by_ref, is_iterator) =
            (matches!(value, Val::Ref(_)), !matches!(self.witness(next), Witness::Nothing));
        let list = Place::cell(self.new_cell(value, is_iterator));
        let list = self.followed(list);
        let (count, item) = match self.shape_at(&list).clone() {
            _ if is_iterator => {
                (self.build.index(usize::MAX), Item::Next(list, self.callee(next)?))
            }
            Val::Group(group) if group.names.is_none() => {
                (self.build.index(group.items.len()), Item::Of { list, by_ref })
            }
            Val::Array(array) if let [len] = self.dims(Val::Array(array))?[..] => {
                (len, Item::Element(array))
            }
            _ => {
                return self.fail(
                    "a `for` in a kernel runs over a range, an array of rank 1, or an iterator whose impl has `#[wp::func]`",
                );
            }
        };
        Ok(Counted { count, item })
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

    /// The item at `position`. An iterator that has none jumps to `done`.
    pub fn item(&mut self, counted: &Counted, position: Value, done: Target) -> Flow<Val> {
        let build = &mut self.build;
        match &counted.item {
            Item::From(start) => {
                let offset = build.cast(position, build.ty(*start));
                Ok(Val::Scalar(build.prim(Prim::Add, &[*start, offset])))
            }
            Item::Of { list, by_ref } => {
                let is_lookup = !self.is_in_memory(list);
                self.frame().computed_lookups += usize::from(is_lookup);
                let place = self.component(list.clone(), position)?;
                if *by_ref { Ok(Val::Ref(Rc::new(place))) } else { self.read(&place) }
            }
            Item::Element(array) => {
                let place = self.element(*array, vec![position])?;
                self.read(&place)
            }
            Item::Next(iterator, next) => {
                let item =
                    self.call_with(next.clone(), vec![Val::Ref(Rc::new(iterator.clone()))])?;
                self.unwrap_or_jump(item, done, false)
            }
            Item::Moved { inner, start, step } => {
                let distance = build.prim(Prim::Mul, &[position, *step]);
                let position = build.prim(Prim::Add, &[*start, distance]);
                self.item(inner, position, done)
            }
            Item::Numbered(inner) => {
                Ok(Val::group(None, vec![Val::Scalar(position), self.item(inner, position, done)?]))
            }
            Item::Copied(inner) => {
                let item = self.item(inner, position, done)?;
                self.referent(item)
            }
            Item::Zipped(pair) => {
                let first = self.item(&pair[0], position, done)?;
                if pair[0].is_iterator() {
                    let has_second = self.build.prim(Prim::Lt, &[position, pair[1].count]);
                    self.unless(has_second, |this| Err(this.jump(done, Val::unit())))?;
                }
                Ok(Val::group(None, vec![first, self.item(&pair[1], position, done)?]))
            }
        }
    }
}
