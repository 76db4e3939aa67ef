//! The types of what can be passed to kernels, and the names of structs and enums.

use std::sync::Arc;

use crate::ir::{Element, Leaf, Scalar};

/// A Rust type. One that an array can hold has its true layout in memory.
#[derive(Clone)]
pub enum Type {
    /// A number or a boolean.
    Scalar(Scalar),
    /// `[T; N]`.
    List(Arc<Type>, usize),
    /// A struct, a tuple or an enum.
    Record(Arc<Record>),
    /// An array with these elements.
    Array(Arc<Type>),
    /// `&T`.
    Shared(Arc<Type>),
    /// `&mut T`.
    Mutable(Arc<Type>),
    /// A function, which the launch names.
    Function,
}

/// A struct or a tuple. An enum is a record too: of a `u32` that numbers its variant, and then of
/// one record for each variant.
pub struct Record {
    /// The names, unless the fields are known only by their numbers.
    pub names: Option<&'static Names>,
    /// The size in bytes.
    pub size: usize,
    /// The offset in bytes and the type of each field, as declared.
    pub fields: Vec<(usize, Type)>,
}

/// What a struct, an enum or one of its variants declares.
pub struct Names {
    /// Its own name.
    pub name: &'static str,
    /// What the compiler may assume about its operators.
    pub kind: RecordKind,
    /// The fields of a struct or variant. Those of a tuple struct are numbers.
    pub fields: &'static [&'static str],
    /// The variants of an enum, with the discriminant of each if none has fields.
    pub variants: &'static [(Names, i128)],
    /// What is known of a type that derives `Value`, which may have any trait of its own.
    pub declaration: Option<Declaration>,
}

/// What tells a user's type from another, and a field of its own from one behind `Deref`.
#[derive(Clone, Copy)]
pub struct Declaration {
    /// The name of the type with its generic arguments. A variant has that of its enum.
    pub type_name: fn() -> &'static str,
    /// The path of the module that declares it.
    pub module: &'static str,
    /// One for each of [`Names::fields`].
    pub fields: &'static [Field],
}

/// A field of a user's struct or variant.
pub struct Field {
    /// The name of its type.
    pub type_name: fn() -> &'static str,
    /// Where it can be named.
    pub visibility: Visibility,
}

/// The module within which a field can be named, among those around its type.
#[derive(Clone, Copy)]
pub enum Visibility {
    /// `pub`.
    Public,
    /// So many levels above the type's module: 0 if it is private, and 1 for `pub(super)`.
    Above(usize),
    /// The module whose path has so many segments: 1 for `pub(crate)`.
    Depth(usize),
}

impl Names {
    /// Whether the two belong to one type. `None` stands for tuples and lists.
    pub(super) fn agree(a: Option<&Self>, b: Option<&Self>) -> bool {
        let type_name = |names: &Self| names.declaration.map(|it| (it.type_name)());
        match (a, b) {
            (Some(a), Some(b)) => {
                std::ptr::eq(a, b) || (a.name == b.name && type_name(a) == type_name(b))
            }
            _ => a.is_none() && b.is_none(),
        }
    }
}

impl Declaration {
    /// Whether code in `module` can name field number `field`.
    pub(super) fn shows(&self, field: usize, module: &str) -> bool {
        let own = self.module.split("::");
        let depth = match self.fields[field].visibility {
            Visibility::Public => 0,
            Visibility::Above(levels) => own.clone().count().saturating_sub(levels),
            Visibility::Depth(depth) => depth,
        };
        own.take(depth).eq(module.split("::").take(depth))
    }
}

/// The operators of a record that have no `#[func]` to say what they do.
#[derive(Clone, Copy)]
pub enum RecordKind {
    /// There are none.
    Opaque,
    /// `==` compares the fields.
    Plain,
    /// It is an enum of unit variants, and plain if the function, which tries `==` on every pair of
    /// values, says so.
    Tried(fn() -> bool),
    /// It is plain, and its one field is a list that `[..]` and `x`, `y`, `z` and `w` reach into.
    Components,
}

impl Type {
    /// The size in bytes.
    pub fn size(&self) -> usize {
        match self {
            Self::Scalar(ty) => ty.bytes(),
            Self::List(item, len) => item.size() * len,
            Self::Record(record) => record.size,
            _ => unreachable!("an element is made of numbers"),
        }
    }

    /// The layout of an array element of this type.
    pub fn element(&self) -> Element {
        let mut leaves = Vec::new();
        self.collect_leaves(0, &mut leaves);
        Element { size: self.size(), leaves }
    }

    fn collect_leaves(&self, offset: usize, leaves: &mut Vec<Leaf>) {
        match self {
            Self::Scalar(ty) => leaves.push(Leaf { offset, ty: *ty }),
            Self::List(item, len) => {
                (0..*len).for_each(|k| item.collect_leaves(offset + k * item.size(), leaves));
            }
            Self::Record(record) => {
                record.fields.iter().for_each(|(at, ty)| ty.collect_leaves(offset + at, leaves));
            }
            _ => unreachable!("an element is made of numbers"),
        }
    }
}

const fn variant(name: &'static str, fields: &'static [&'static str]) -> (Names, i128) {
    (Names { name, kind: RecordKind::Plain, fields, variants: &[], declaration: None }, 0)
}

/// The names of `Option`.
pub static OPTION: Names = Names {
    name: "Option",
    kind: RecordKind::Plain,
    fields: &[],
    variants: &[variant("None", &[]), variant("Some", &["0"])],
    declaration: None,
};
