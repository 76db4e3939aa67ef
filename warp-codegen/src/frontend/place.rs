//! Places: finding them, reading them and assigning to them.
//!
//! A component with a run-time index stands for each of the components that it could be, under a
//! condition. Reading it selects among them, and writing it updates each if its condition holds.

use std::rc::Rc;

use super::calls::Callee;
use super::elaborate::{Elaborator, Flow, KernelArray};
use super::flow::CHOSEN_BORROW;
use super::syntax::{Expr, WitnessId};
use super::typing::MISTYPED;
use super::value::{Place, Root, Step, Val};
use super::{Intrinsic, Witness};
use crate::ir::{Address, ArrayId, Builder, Fault, Prim, Value};

const NOT_WRITABLE: &str = "a kernel can assign only to its variables, and to the elements of arrays that it borrows mutably";

fn descend(value: &Val, path: impl IntoIterator<Item = usize>) -> &Val {
    path.into_iter().fold(value, |value, item| match value {
        Val::Group(group) => group.items.get(item).unwrap_or(&Val::Unset),
        other => other,
    })
}

fn descend_mut<'v>(value: &'v mut Val, path: &[usize]) -> &'v mut Val {
    path.iter().fold(value, |value, &item| match value {
        Val::Group(group) => &mut Rc::make_mut(group).items[item],
        other => other,
    })
}

impl Elaborator {
    /// The place that `expr` names, or a new temporary that holds its value.
    pub fn place(&mut self, expr: &Expr) -> Flow<Place> {
        match expr {
            Expr::Local(local) => Ok(self.frame().locals[local].clone()),
            Expr::Ambiguous(id) => {
                let &Witness::Local(local) = self.witness(*id) else {
                    return self.refuse(*id);
                };
                self.place(&Expr::Local(local))
            }
            Expr::Typed(typing, inner) => {
                let place = self.place(inner)?;
                self.check_type(*typing, &self.shape_at(&place).clone())?;
                Ok(place)
            }
            Expr::Deref(typing, inner) => {
                let operand = self.place(inner)?;
                self.dereferenced(*typing, operand)
            }
            Expr::Field { line, base, name } => {
                let base = self.place(base)?;
                let base = self.followed(base);
                self.at(*line);
                self.check_visible(&base, name)?;
                self.field(base, name)
            }
            Expr::Index { line, base, index } => {
                let base = self.place(base)?;
                let base = self.followed(base);
                let is_array = matches!(self.shape_at(&base), Val::Array(_));
                if !is_array && !matches!(**index, Expr::Const(_)) && !self.is_in_memory(&base) {
                    self.frame().computed_lookups += 1;
                }
                let index = self.expr(index)?;
                self.at(*line);
                let indices = self.indices(index)?;
                match is_array.then(|| self.read(&base)).transpose()? {
                    Some(Val::Array(array)) => self.element(array, indices),
                    _ => indices
                        .into_iter()
                        .try_fold(base, |place, index| self.component(place, index)),
                }
            }
            _ => {
                let value = self.expr(expr)?;
                // A large constant is never written, so it can be a table.
                let is_table = matches!(expr, Expr::Const(_)) && value.size() > 16;
                Ok(Place::cell(self.new_cell(value, !is_table)))
            }
        }
    }

    /// Whether a run-time index into `list` costs no more than a constant one.
    pub fn is_in_memory(&self, list: &Place) -> bool {
        const LONG: usize = 64;
        matches!(list.root, Root::Stored(_))
            || matches!(self.shape_at(list), Val::Group(list) if list.names.is_none() && list.items.len() > LONG)
    }

    /// The indices in `i` or `[i, j]`.
    pub fn indices(&mut self, index: Val) -> Flow<Vec<Value>> {
        match index {
            Val::Group(list) if list.names.is_none() => {
                list.items.iter().map(|index| self.scalar_of(index.clone())).collect()
            }
            index => Ok(vec![self.scalar_of(index)?]),
        }
    }

    pub fn given(&self, array: ArrayId) -> &KernelArray {
        self.arrays[array].as_ref().expect("the launch gives it")
    }

    fn root(&self, root: &Root) -> &Val {
        match root {
            Root::Cell(cell) => &self.cells[*cell].value,
            Root::Element(array, _) => &self.given(*array).element,
            Root::Stored(stored) => &self.memory.templates[*stored],
        }
    }

    /// A value of the shape that `place` holds.
    pub fn shape_at(&self, place: &Place) -> &Val {
        let item = |step: &Step| if let Step::Item(item) = step { *item } else { 0 };
        descend(self.root(&place.root), place.path.iter().map(item))
    }

    /// What the mutable borrow in `place` refers to, if it holds one.
    pub fn borrowed(&self, place: &Place) -> Option<Place> {
        if let Val::Ref(referent) = self.shape_at(place) {
            Some(Place::clone(referent))
        } else {
            None
        }
    }

    /// `place` after following every borrow, as `.` and `[]` do.
    pub fn followed(&self, place: Place) -> Place {
        self.borrowed(&place).map_or(place, |referent| self.followed(referent))
    }

    /// `value`, or what it refers to.
    pub fn referent(&mut self, value: Val) -> Flow<Val> {
        match value {
            Val::Ref(place) => self.read(&self.followed(Place::clone(&place))),
            other => Ok(other),
        }
    }

    pub fn field(&mut self, base: Place, name: &str) -> Flow<Place> {
        let base = self.followed(base);
        if let Val::Group(group) = self.shape_at(&base) {
            if let Some(item) = group.position(name) {
                return Ok(base.then(Step::Item(item)));
            }
            let axis = ["x", "y", "z", "w"].iter().position(|&axis| axis == name);
            if let Some(axis) = axis.filter(|_| group.has_components()) {
                return Ok(base.then(Step::Item(0)).then(Step::Item(axis)));
            }
        }
        self.fail(format!(
            "`{name}` is not a field of this type, and kernels do not follow `Deref`"
        ))
    }

    /// Item `index` of a local array, vector or matrix.
    pub fn component(&mut self, base: Place, index: Value) -> Flow<Place> {
        let list = match self.shape_at(&base) {
            Val::Group(group) if group.has_components() => {
                return self.component(base.then(Step::Item(0)), index);
            }
            Val::Group(group) if group.names.is_none() => group.clone(),
            _ => {
                return self
                    .fail("kernels do not call a type's own `Index` or `Deref`; use a `#[wp::func]` method");
            }
        };
        let Some(first) = list.items.first() else {
            return self.fail("this indexes an empty array");
        };
        let len = self.build.index(list.items.len());
        let holds = self.build.prim(Prim::Lt, &[index, len]);
        self.build.check(holds, Fault::Component, [index, len]);
        let mut holds_borrows = false;
        if self.build.values().constant(index).is_none() {
            first.visit(&mut |atom| holds_borrows |= matches!(atom, Val::Ref(_) | Val::Code(_)));
        }
        match self.build.values().constant(index) {
            // What follows a failed check never runs.
            Some(index) => {
                Ok(base.then(Step::Item((index.bits() as usize).min(list.items.len() - 1))))
            }
            None if holds_borrows => self.fail(CHOSEN_BORROW),
            None => {
                if first.has_enum() {
                    self.widen_items(&base)?;
                }
                Ok(self.prepared_for_index(base)?.then(Step::Computed(index)))
            }
        }
    }

    /// Gives every item of `list` the variants that any has, since the first one's shape stands for
    /// that of an item with a run-time index.
    fn widen_items(&mut self, list: &Place) -> Flow<()> {
        let Root::Cell(cell) = list.root else { return Ok(()) };
        for (_, path) in self.alternatives(list)? {
            let Val::Group(group) = descend_mut(&mut self.cells[cell].value, &path) else {
                continue;
            };
            let mut widen = |own: &Val, other: &Val| {
                own.widened(other, &mut self.build).unwrap_or_else(|| own.clone())
            };
            let widest = group.items.iter().fold(group.items[0].clone(), |own, it| widen(&own, it));
            Rc::make_mut(group).items.iter_mut().for_each(|item| *item = widen(item, &widest));
        }
        Ok(())
    }

    pub fn element(&mut self, array: ArrayId, indices: Vec<Value>) -> Flow<Place> {
        let decl = self.build.signature.arrays[array].clone();
        if indices.len() != decl.dims.len() {
            let (name, rank, count) = (decl.name, decl.dims.len(), indices.len());
            return self.fail(format!(
                "`{name}` has rank {rank}, but is indexed as if it had rank {count}"
            ));
        }
        for (axis, (&index, dim)) in indices.iter().zip(decl.dims).enumerate() {
            let extent = self.build.param(dim);
            let holds = self.build.prim(Prim::Lt, &[index, extent]);
            self.build.check(holds, Fault::Index { array, axis }, [index, extent]);
        }
        Ok(Place { root: Root::Element(array, indices), path: Vec::new() })
    }

    /// Each fixed path that `place` could be, and the condition under which it is.
    fn alternatives(&mut self, place: &Place) -> Flow<Vec<(Value, Vec<usize>)>> {
        let mut found = vec![(self.build.bool(true), Vec::new())];
        for step in &place.path {
            match *step {
                Step::Item(item) => found.iter_mut().for_each(|(_, path)| path.push(item)),
                Step::Computed(index) => {
                    let Val::Group(list) = descend(self.root(&place.root), found[0].1.clone())
                    else {
                        return self.fail(MISTYPED);
                    };
                    let len = list.items.len();
                    self.make_room(found.len() * len)?;
                    let choices =
                        found.iter().flat_map(|choice| (0..len).map(move |item| (choice, item)));
                    let narrow = |((cond, path), item): (&(Value, Vec<usize>), usize)| {
                        let number = self.build.index(item);
                        let matches = self.build.prim(Prim::Eq, &[index, number]);
                        (
                            self.build.prim(Prim::And, &[*cond, matches]),
                            [path, &[item][..]].concat(),
                        )
                    };
                    found = choices.map(narrow).collect();
                }
            }
        }
        Ok(found)
    }

    pub fn read(&mut self, place: &Place) -> Flow<Val> {
        if let Root::Stored(_) = place.root {
            return self.read_stored(place);
        }
        let mut chosen: Option<Val> = None;
        for (cond, path) in self.alternatives(place)? {
            let mut value = descend(self.root(&place.root), path).clone();
            if let Root::Element(array, indices) = &place.root {
                self.additions.touch(*array);
                value = value
                    .map(&mut |atom| Val::Scalar(self.build.load(address(*array, indices, atom))));
            }
            if let Some(other) = chosen {
                let Some(either) = Val::select(&mut self.build, cond, &value, &other) else {
                    return self.fail(CHOSEN_BORROW);
                };
                value = either;
            }
            chosen = Some(value);
        }
        Ok(chosen.expect("a place has an alternative"))
    }

    /// `place = value`, or the compound assignment that `operator` names.
    pub fn assign(&mut self, operator: Option<WitnessId>, place: Place, value: Val) -> Flow<()> {
        let intrinsic = match operator.map(|operator| self.callee(operator)).transpose()? {
            None => return self.write(&place, &value),
            Some(Callee::Source(source)) => return self.update(&source, place, value),
            Some(Callee::Intrinsic(intrinsic)) => intrinsic,
        };
        let (Intrinsic::Prim(prim) | Intrinsic::Rounded(prim, _)) = intrinsic else {
            unreachable!("an operator is a primitive")
        };
        let mut operand = self.scalar_of(value)?;
        if let (Root::Element(..), Prim::Add | Prim::Sub) = (&place.root, prim) {
            if prim == Prim::Sub {
                operand = self.build.prim(Prim::Neg, &[operand]);
            }
            let operand = Val::Scalar(operand);
            self.check_fit(&place, &operand)?;
            return self.write_element(&place, &operand, Builder::accumulate);
        }
        let old = self.read(&place)?;
        let new = self.intrinsic(intrinsic, vec![old, Val::Scalar(operand)])?;
        self.write(&place, &new)
    }

    /// Fails unless `value` has the shape and the types of `place`, if that is in memory.
    pub fn check_fit(&self, place: &Place, value: &Val) -> Flow<()> {
        let array = match place.root {
            Root::Cell(_) => return Ok(()),
            Root::Element(array, _) => Some(array),
            Root::Stored(_) => None,
        };
        if self.fits(value, self.shape_at(place), array) { Ok(()) } else { self.fail(MISTYPED) }
    }

    /// Overwrites a variable or an element.
    fn write(&mut self, place: &Place, value: &Val) -> Flow<()> {
        self.check_fit(place, value)?;
        let cell = match place.root {
            Root::Stored(_) => return self.write_stored(place, value),
            Root::Element(array, _) => {
                self.additions.touch(array);
                return self.write_element(place, value, Builder::store);
            }
            Root::Cell(cell) if self.cells[cell].mutable => cell,
            Root::Cell(_) => return self.fail(NOT_WRITABLE),
        };
        for (cond, path) in self.alternatives(place)? {
            let old = descend_mut(&mut self.cells[cell].value, &path);
            match Val::select(&mut self.build, cond, value, old) {
                Some(new) => *old = new,
                None => return self.fail(CHOSEN_BORROW),
            }
        }
        Ok(())
    }

    /// Applies `to_memory` to each leaf of an element for which `value`, of its shape, is set.
    pub fn write_element(
        &mut self,
        place: &Place,
        value: &Val,
        to_memory: fn(&mut Builder, Address, Value),
    ) -> Flow<()> {
        let (array, indices) = match &place.root {
            Root::Element(array, indices) if self.given(*array).is_writable => (*array, indices),
            _ => return self.fail(NOT_WRITABLE),
        };
        let mut atoms = Vec::new();
        value.visit(&mut |atom| atoms.push(atom.clone()));
        for (cond, path) in self.alternatives(place)? {
            let leaves = descend(&self.given(array).element, path).clone();
            let mut atoms = atoms.iter();
            self.build.when(cond, Vec::new(), |build| {
                leaves.visit(&mut |leaf| {
                    if let Some(&Val::Scalar(scalar)) = atoms.next() {
                        to_memory(build, address(array, indices, leaf), scalar);
                    }
                });
                Vec::new()
            });
        }
        Ok(())
    }
}

pub fn address(array: ArrayId, indices: &[Value], leaf: &Val) -> Address {
    let Val::Leaf(leaf) = *leaf else { unreachable!("an element is made of leaves") };
    Address { array, indices: indices.into(), leaf }
}
