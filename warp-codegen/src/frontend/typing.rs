//! Checks that a value has the type that rustc gave it.
//!
//! rustc calls a type's own `Deref` where the text shows nothing: at `.`, and wherever a borrow is
//! passed, returned or assigned. The elaborator does not, so an `&Outer` can arrive where rustc has
//! an `&Inner`. Whatever looks into a value therefore checks it first:
//!
//! - `.`, `*`, `==`, a pattern and a `self` taken by value carry the name of the type that rustc
//!   found, which is compared with the name of the value's own type.
//! - Only a struct or an enum can have its own `Deref`. What needs a number, a list or an array
//!   refuses those anyway.
//! - A store compares the value with the memory that it goes to.

use super::elaborate::{Elaborator, Flow};
use super::syntax::Typing;
use super::value::{Group, Place, Root, Val};
use super::{Declaration, Witness};
use crate::ir::ArrayId;

/// The error for a value that is not of the kind that its operation takes.
pub(super) const MISTYPED: &str = "this value does not have the type that rustc gives it; kernels do not call a type's own `Deref`";

/// The name of what a type refers to, through any number of borrows.
fn referent_name(mut name: &str) -> &str {
    while let Some(rest) = name.strip_prefix('&') {
        name = rest.strip_prefix("mut ").unwrap_or(rest);
    }
    name
}

/// Cuts `text` at each `separator` that no bracket encloses.
fn split_outside_brackets(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let mut previous = ' ';
    let is_cut = move |letter| {
        match letter {
            '<' | '(' | '[' => depth += 1,
            '>' if previous == '-' => {}
            '>' | ')' | ']' => depth -= 1,
            _ => {}
        }
        previous = letter;
        depth == 0 && letter == separator
    };
    text.split(is_cut).map(str::trim)
}

fn enclosed<'a>(name: &'a str, open: &str, close: &str) -> Option<&'a str> {
    name.strip_prefix(open)?.strip_suffix(close)
}

fn declaration(group: &Group) -> Option<Declaration> {
    group.names?.declaration
}

/// A value of the type `found`, where rustc has one of the type `wanted`.
struct Mismatch {
    found: &'static str,
    wanted: &'static str,
}

impl Elaborator {
    pub fn type_name(&mut self, typing: Typing) -> Flow<&'static str> {
        match *self.witness(typing.witness) {
            Witness::TypeName(name) => Ok(name),
            _ => self.refuse(typing.witness),
        }
    }

    /// Fails unless `value`, or what it refers to, has the type that `typing` names.
    pub fn check_type(&mut self, typing: Typing, value: &Val) -> Flow<()> {
        let name = self.type_name(typing)?;
        let Some(Mismatch { found, wanted }) = self.mismatch(value, name, typing.is_deep) else {
            return Ok(());
        };
        self.at(typing.line);
        self.fail(format!(
            "a `{found}` is used as a `{wanted}`, but kernels do not call a type's own `Deref`; name the field, or use a `#[wp::func]` method"
        ))
    }

    fn mismatch(&self, value: &Val, name: &'static str, is_deep: bool) -> Option<Mismatch> {
        let wanted = referent_name(name);
        let group = match value {
            // A part that is never read again may still borrow a variable that has ended.
            Val::Ref(place) if matches!(place.root, Root::Cell(it) if it >= self.cells.len()) => {
                return None;
            }
            Val::Ref(place) => return self.mismatch(self.shape_at(place), wanted, is_deep),
            Val::Group(group) => group,
            _ => return None,
        };
        let found = declaration(group).map(|it| (it.type_name)());
        if let Some(found) = found.filter(|&found| found != wanted) {
            return Some(Mismatch { found, wanted });
        }
        if !is_deep || !wanted.contains("::") {
            return None;
        }
        let check = |(item, name)| self.mismatch(item, name, true);
        let mut items = group.items.iter();
        if let Some(declaration) = declaration(group) {
            match group.variants() {
                Some(_) => items.find_map(|variant| check((variant, wanted))),
                None => {
                    items.zip(declaration.fields.iter().map(|it| (it.type_name)())).find_map(check)
                }
            }
        } else if let Some(inner) = enclosed(wanted, "core::option::Option<", ">") {
            let Some(Val::Group(some)) = items.next_back() else { return None };
            check((some.items.first()?, inner))
        } else if let Some(fields) = enclosed(wanted, "(", ")") {
            items.zip(split_outside_brackets(fields, ',')).find_map(check)
        } else {
            let inner = split_outside_brackets(enclosed(wanted, "[", "]")?, ';').next()?;
            items.find_map(|item| check((item, inner)))
        }
    }

    /// The place that `*` makes of `operand`.
    pub fn dereferenced(&mut self, typing: Typing, operand: Place) -> Flow<Place> {
        let name = self.type_name(typing)?;
        let shape = self.shape_at(&operand).clone();
        let is_vector = matches!(&shape, Val::Group(group) if group.has_components());
        if !name.starts_with('&') && !is_vector {
            self.at(typing.line);
            return self.fail(format!(
                "kernels do not call the `Deref` of `{name}`; name the field, or use a `#[wp::func]` method"
            ));
        }
        self.check_type(typing, &shape)?;
        Ok(self.borrowed(&operand).unwrap_or(operand))
    }

    /// Fails if `base` has a field `name` that the present function cannot see. rustc has then
    /// passed over it, and found another of that name through `Deref`.
    pub fn check_visible(&mut self, base: &Place, name: &str) -> Flow<()> {
        let Some(&Witness::Module(module)) = self.frame().source.witnesses.last() else {
            return Ok(());
        };
        if let Val::Group(group) = self.shape_at(base)
            && let Some(names) = group.names
            && let Some(declaration) = names.declaration
            && !names
                .fields
                .iter()
                .position(|&it| it == name)
                .is_some_and(|k| declaration.shows(k, module))
        {
            return self.fail(format!(
                "`{}` has no field `{name}` that is visible here, and kernels do not call a type's own `Deref`",
                names.name
            ));
        }
        Ok(())
    }

    /// Fails if `==` has operands of two types, of which one is a user's. That calls another impl
    /// of `PartialEq` than the one that compares the fields.
    pub fn check_comparable(&mut self, operands: [Typing; 2], value: &Val) -> Flow<()> {
        let left = self.type_name(operands[0])?;
        let right = self.type_name(operands[1])?;
        let is_users =
            matches!(self.referent(value.clone())?, Val::Group(it) if declaration(&it).is_some());
        if is_users && left.replace("&mut ", "&") != right.replace("&mut ", "&") {
            return self.fail(format!(
                "kernels do not call the `PartialEq` between `{left}` and `{right}`; compare their fields"
            ));
        }
        Ok(())
    }

    /// Whether `value` can be stored where `layout` is: a part of an element of `array`, or without
    /// one, a part of a template.
    pub fn fits(&self, value: &Val, layout: &Val, array: Option<ArrayId>) -> bool {
        let is_moved = |value, array, leaf| {
            self.build.ty(value) == self.build.signature.moved_type(array, leaf)
        };
        match (value, layout, array) {
            (&Val::Scalar(value), &Val::Leaf(leaf), Some(array)) => is_moved(value, array, leaf),
            (&Val::Scalar(value), &Val::Column(column), None) => is_moved(value, column, 0),
            (Val::Group(value), Val::Group(layout), _) if value.is_like(layout) => {
                let pairs = || value.items.iter().zip(&layout.items);
                let Some((first, its_layout)) = pairs().next() else { return true };
                // A long list of copies is checked once.
                self.fits(first, its_layout, array)
                    && pairs().skip(1).all(|(item, part)| {
                        (item.is(first) && part.is(its_layout)) || self.fits(item, part, array)
                    })
            }
            _ => false,
        }
    }
}
