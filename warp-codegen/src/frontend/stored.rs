//! Variables that are in memory.
//!
//! A variable is a tree of scalars as a rule, and a run-time index into it is a chain of selects. One
//! that is large, or has such an index into a long list, is *stored* instead. Each scalar of its
//! type becomes a *column*: a local array with an element for each item of the lists around it.
//!
//! ```text
//! [(f32, [u32; 3]); 100]    =>    f32[100], u32[300]
//! ```
//!
//! Its *template* is a tree of its shape with the columns as atoms, in which the items of a list
//! are all one. A large constant is stored likewise, in tables that all threads share.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::elaborate::{Elaborator, Flow, Stop};
use super::syntax::LocalId;
use super::value::{Group, Place, Root, Step, Val};
use crate::ir::{Address, ArrayDecl, ArrayId, Const, Element, Order, Prim, Storage, Value};

/// The most scalars of a list that a run-time index chooses among with selects.
const MOST_SELECTED: usize = 32;
/// A mutable local array with more scalars than this is stored, whatever its indices are.
const MOST_HELD: usize = 256;
/// The most scalars of a stored variable. A GPU's thread has 512 KB.
const MOST_STORED: usize = 1 << 20;

/// A variable: the address of its function's text, and its number there.
pub type Variable = (usize, LocalId);

#[derive(Default)]
pub struct Memory {
    /// The variables that have been found to need storing. Only this outlasts a restart.
    wanted: FxHashSet<Variable>,
    pub templates: Vec<Val>,
    /// The template of each variable at each depth of calls. Its calls take turns with the columns.
    variables: FxHashMap<(Variable, usize), usize>,
    /// Each constant that has tables, which is kept so that its address stays its own.
    tables: Vec<(Rc<Group>, usize)>,
}

impl Memory {
    pub fn restarted(self) -> Self {
        Self { wanted: self.wanted, ..Self::default() }
    }
}

/// The item that all of a template's are, if it is a list.
fn repeated(group: &Group) -> Option<&Val> {
    group.items.get(1).filter(|second| second.is(&group.items[0]))
}

fn is_large_list(value: &Val) -> bool {
    matches!(value, Val::Group(list) if list.names.is_none()) && value.size() > MOST_HELD
}

impl Elaborator {
    /// Whether two values have scalars of the same types in the same places, and nothing else.
    fn have_one_type(&self, a: &Val, b: &Val) -> bool {
        match (a, b) {
            (Val::Scalar(a), Val::Scalar(b)) => self.build.ty(*a) == self.build.ty(*b),
            (Val::Group(a), Val::Group(b)) if a.is_like(b) && a.variants().is_none() => {
                let distinct = if repeated(a).is_some()
                    && Rc::ptr_eq(a, b)
                    && a.items.iter().all(|it| it.is(&a.items[0]))
                {
                    1
                } else {
                    a.items.len()
                };
                a.items.iter().zip(&b.items).take(distinct).all(|(a, b)| self.have_one_type(a, b))
            }
            _ => false,
        }
    }

    /// The template of `copies` values like `value`. `all` are those values, if they are constants.
    fn template(&mut self, value: &Val, copies: usize, all: Option<Vec<&Val>>) -> Val {
        let Val::Group(group) = value else {
            let Val::Scalar(scalar) = value else { unreachable!("it has only scalars") };
            let constant = |value: &Val| {
                if let Val::Scalar(it) = value { self.build.values().constant(*it) } else { None }
            };
            let table =
                all.map(|all| all.into_iter().filter_map(constant).collect::<Arc<[Const]>>());
            let (element, storage) = (
                Element::scalar(self.build.ty(*scalar)),
                table.map_or(Storage::Local(copies), Storage::Table),
            );
            let arrays = &mut Arc::make_mut(&mut self.build.signature).arrays;
            let decl =
                ArrayDecl::given(format!("local{}", arrays.len()), element, Default::default());
            return Val::Column(arrays.push(ArrayDecl { storage, ..decl }));
        };
        fn items(value: &Val) -> &[Val] {
            if let Val::Group(group) = value { &group.items } else { &[] }
        }
        let (len, first) = (group.items.len(), group.items.first());
        if let Some(first) = first.filter(|first| {
            group.items.iter().all(|it| it.is(first) || self.have_one_type(it, first))
        }) {
            let all = all.map(|all| all.into_iter().flat_map(items).collect());
            return Val::group(group.names, vec![self.template(first, copies * len, all); len]);
        }
        let field = |(k, item)| {
            self.template(
                item,
                copies,
                all.as_ref().map(|all| all.iter().map(|it| &items(it)[k]).collect()),
            )
        };
        Val::group(group.names, group.items.iter().enumerate().map(field).collect())
    }

    /// Makes `value` the variable `local` of the present function.
    pub fn define(&mut self, local: LocalId, mutable: bool, value: Val) -> Flow<()> {
        let variable = (Rc::as_ptr(&self.frame().source).addr(), local);
        if !((self.memory.wanted.contains(&variable) || mutable && is_large_list(&value))
            && self.have_one_type(&value, &value))
        {
            let mutable = mutable || matches!(value, Val::Unset);
            let cell = self.new_cell(value, mutable);
            self.cells[cell].variable = Some(variable);
            self.frame().locals.insert(local, Place::cell(cell));
            return Ok(());
        }
        if value.size() > MOST_STORED {
            return self.fail(format!("a local array has more than {MOST_STORED} numbers; give the kernel an `Array` for them"));
        }
        let key = (variable, self.frames.len());
        // Instances of a generic function may share one body, though their variables' types differ.
        let known = self.memory.variables.get(&key).map(|&it| &self.memory.templates[it]);
        if !known.is_some_and(|template| self.fits(&value, template, None)) {
            let template = self.template(&value, 1, None);
            self.memory.variables.insert(key, self.memory.templates.len());
            self.memory.templates.push(template);
        }
        let place = Place { root: Root::Stored(self.memory.variables[&key]), path: Vec::new() };
        self.write_stored(&place, &value)?;
        self.frame().locals.insert(local, place);
        Ok(())
    }

    /// Makes a copy of `original` the mutable variable `local`. A large list is copied by loops,
    /// since code that holds all its numbers at once takes minutes to compile.
    pub fn define_copy(&mut self, local: LocalId, original: &Place) -> Flow<()> {
        let shape = self.shape_at(original).clone();
        if !matches!(original.root, Root::Stored(_)) || !is_large_list(&shape) {
            let value = self.read(original)?;
            return self.define(local, true, value);
        }
        let zeros = self.zeros_like(&shape);
        self.define(local, true, zeros)?;
        let copy = self.frame().locals[&local].clone();
        let (from, from_position) = self.locate(original);
        let (to, to_position) = self.locate(&copy);
        self.copy_part(&from, from_position, &to, to_position);
        Ok(())
    }

    /// A value that fits `part` of a template.
    fn zeros_like(&mut self, part: &Val) -> Val {
        let Val::Group(group) = part else {
            let ty = self.build.signature.moved_type(column(part), 0);
            return Val::Scalar(self.build.int(ty, 0));
        };
        let items = match repeated(group) {
            Some(item) => vec![self.zeros_like(item); group.items.len()],
            None => group.items.iter().map(|item| self.zeros_like(item)).collect(),
        };
        Val::group(group.names, items)
    }

    fn copy_part(&mut self, from: &Val, from_position: Value, to: &Val, to_position: Value) {
        let (Val::Group(from), Val::Group(to)) = (from, to) else {
            let value = self.build.load(address(from, from_position));
            return self.build.store(address(to, to_position), value);
        };
        let copy_item = |this: &mut Self, k: usize, index| {
            let from_position = this.within(from, from_position, index);
            let to_position = this.within(to, to_position, index);
            this.copy_part(&from.items[k], from_position, &to.items[k], to_position);
        };
        if repeated(from).is_some() && repeated(to).is_some() {
            return self.for_each_item(from, |this, index| copy_item(this, 0, index));
        }
        for k in 0..from.items.len() {
            let index = self.build.index(k);
            copy_item(self, k, index);
        }
    }

    /// Adds a loop over the indices of `list`.
    fn for_each_item(&mut self, list: &Group, body: impl FnOnce(&mut Self, Value)) {
        let len = self.build.index(list.items.len());
        let always = self.build.bool(true);
        let head = self.build.open_loop(len, Order::Ascending, Vec::new());
        body(self, head.counter);
        self.build.close_loop(head, always, Vec::new());
    }

    /// The place to use for `list`, which is about to get a run-time index.
    pub fn prepared_for_index(&mut self, list: Place) -> Flow<Place> {
        let Root::Cell(cell) = list.root else { return Ok(list) };
        let (cell, size) = (self.cells[cell].clone(), self.shape_at(&list).size());
        let Val::Group(whole) = &cell.value else { return Ok(list) };
        if let Some(&(_, table)) =
            self.memory.tables.iter().find(|(known, _)| Rc::ptr_eq(known, whole) && !cell.mutable)
        {
            return Ok(Place { root: Root::Stored(table), ..list });
        }
        if size <= MOST_SELECTED || !self.have_one_type(&cell.value, &cell.value) {
            return Ok(list);
        }
        let mut is_constant = !cell.mutable;
        cell.value.visit(&mut |atom| {
            is_constant &=
                matches!(atom, Val::Scalar(it) if self.build.values().constant(*it).is_some())
        });
        if is_constant {
            let template = self.template(&cell.value, 1, Some(vec![&cell.value]));
            self.memory.tables.push((whole.clone(), self.memory.templates.len()));
            self.memory.templates.push(template);
            return self.prepared_for_index(list);
        }
        match cell.variable {
            Some(variable) if self.memory.wanted.insert(variable) => Err(Stop::Restart),
            _ => Ok(list),
        }
    }

    /// The part of the template that `place` is, and its position among the copies of that part.
    fn locate(&mut self, place: &Place) -> (Val, Value) {
        let Root::Stored(stored) = place.root else { unreachable!("the place is stored") };
        let start = (self.memory.templates[stored].clone(), self.build.index(0));
        place.path.iter().fold(start, |(part, position), step| {
            let Val::Group(group) = part else { unreachable!("a path leads through groups") };
            let (item, index) = match *step {
                Step::Item(item) => (item, self.build.index(item)),
                Step::Computed(index) => (0, index),
            };
            (group.items[item].clone(), self.within(&group, position, index))
        })
    }

    fn within(&mut self, group: &Group, position: Value, index: Value) -> Value {
        if repeated(group).is_none() {
            return position;
        }
        let len = self.build.index(group.items.len());
        let start = self.build.prim(Prim::Mul, &[position, len]);
        self.build.prim(Prim::Add, &[start, index])
    }

    pub fn read_stored(&mut self, place: &Place) -> Flow<Val> {
        let (part, position) = self.locate(place);
        self.make_room(part.size())?;
        Ok(self.load_part(&part, position))
    }

    fn load_part(&mut self, part: &Val, position: Value) -> Val {
        let Val::Group(group) = part else {
            return Val::Scalar(self.build.load(address(part, position)));
        };
        let item = |(k, item)| {
            let index = self.build.index(k);
            let position = self.within(group, position, index);
            self.load_part(item, position)
        };
        Val::group(group.names, group.items.iter().enumerate().map(item).collect())
    }

    pub fn write_stored(&mut self, place: &Place, value: &Val) -> Flow<()> {
        let (part, position) = self.locate(place);
        self.store_part(&part, position, value);
        self.make_room(0)
    }

    fn store_part(&mut self, part: &Val, position: Value, value: &Val) {
        const UNROLLED: usize = 4;
        let (Val::Group(group), Val::Group(values)) = (part, value) else {
            let Val::Scalar(value) = value else { unreachable!("the value fits the template") };
            return self.build.store(address(part, position), *value);
        };
        let is_uniform =
            values.items.len() > UNROLLED && values.items.iter().all(|it| it.is(&values.items[0]));
        if let Some(item) = repeated(group).filter(|_| is_uniform) {
            return self.for_each_item(group, |this, index| {
                let position = this.within(group, position, index);
                this.store_part(item, position, &values.items[0]);
            });
        }
        for (k, (item, value)) in group.items.iter().zip(&values.items).enumerate() {
            let index = self.build.index(k);
            let position = self.within(group, position, index);
            self.store_part(item, position, value);
        }
    }
}

fn column(atom: &Val) -> ArrayId {
    let &Val::Column(array) = atom else { unreachable!("a template is made of columns") };
    array
}

fn address(atom: &Val, position: Value) -> Address {
    Address { array: column(atom), indices: [position].into_iter().collect(), leaf: 0 }
}
