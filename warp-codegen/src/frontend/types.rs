//! The types of values that can live in arrays and be passed to kernels.

use std::sync::Arc;

use crate::ir::{Element, Leaf, Scalar};

/// A Rust type, with its layout in memory.
#[derive(Clone)]
pub enum Type {
    /// A number or a boolean.
    Scalar(Scalar),
    /// `[T; N]`.
    List(Arc<Type>, usize),
    /// A struct or a tuple.
    Record(Arc<Record>),
}

/// A struct or a tuple.
pub struct Record {
    /// The name, for messages.
    pub name: &'static str,
    /// The size in bytes.
    pub size: usize,
    /// What the compiler may assume about its operators.
    pub kind: RecordKind,
    /// The fields, as declared.
    pub fields: Vec<Field>,
}

/// The operators of a record that have no `#[func]` to say what they do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RecordKind {
    /// There are none.
    Opaque,
    /// `==` compares the fields.
    Plain,
    /// As [`RecordKind::Plain`], and its one field is a list that `[..]` and `x`, `y`, `z` and `w`
    /// reach into.
    Components,
}

/// A field of a [`Record`].
pub struct Field {
    /// The name, which for a tuple is a number.
    pub name: &'static str,
    /// The distance in bytes from the start of the record.
    pub offset: usize,
    /// The type.
    pub ty: Type,
}

impl Type {
    /// The size in bytes.
    pub fn size(&self) -> usize {
        match self {
            Self::Scalar(ty) => ty.bytes(),
            Self::List(item, len) => item.size() * len,
            Self::Record(record) => record.size,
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
                record.fields.iter().for_each(|f| f.ty.collect_leaves(offset + f.offset, leaves));
            }
        }
    }
}
