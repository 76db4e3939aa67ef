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
}

/// The operators of a record that have no `#[func]` to say what they do.
#[derive(Clone, Copy)]
pub enum RecordKind {
    /// There are none.
    Opaque,
    /// `==` compares the fields.
    Plain,
    /// It is plain if the function, which tries `==` on every pair of values, says so.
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
    (Names { name, kind: RecordKind::Plain, fields, variants: &[] }, 0)
}

/// The names of `Option`.
pub static OPTION: Names = Names {
    name: "Option",
    kind: RecordKind::Plain,
    fields: &[],
    variants: &[variant("None", &[]), variant("Some", &["0"])],
};
