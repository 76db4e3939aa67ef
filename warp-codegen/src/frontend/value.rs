//! The symbolic values that the elaborator computes with.

use std::rc::Rc;
use std::sync::Arc;

use super::{Record, RecordKind, Type};
use crate::ir::{ArrayId, Builder, Scalar, Value};

/// The value of a Rust expression.
#[derive(Clone)]
pub enum Val {
    Scalar(Value),
    Group(Rc<Group>),
    /// A borrow, of either kind, of one of the kernel's arrays.
    Array(ArrayId),
    /// A mutable borrow of anything else.
    Ref(Rc<Place>),
    /// This leaf of an array element, in the tree that describes the element.
    Leaf(usize),
    /// A variable that has no value yet.
    Unset,
}

/// A struct, tuple or local array.
#[derive(Clone)]
pub struct Group {
    /// The type, unless the items are known only by their numbers.
    pub record: Option<Arc<Record>>,
    pub items: Vec<Val>,
}

/// Something that can be assigned to.
#[derive(Clone, PartialEq)]
pub struct Place {
    pub root: Root,
    pub path: Vec<Step>,
}

#[derive(Clone, PartialEq)]
pub enum Root {
    Cell(usize),
    Element(ArrayId, Vec<Value>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Item(usize),
    /// An item whose number is known only at run time, and has been checked.
    Computed(Value),
}

impl Group {
    pub fn kind(&self) -> RecordKind {
        self.record.as_ref().map_or(RecordKind::Plain, |record| record.kind)
    }

    /// The position of the field `name`.
    pub fn position(&self, name: &str) -> Option<usize> {
        match &self.record {
            Some(record) => record.fields.iter().position(|field| field.name == name),
            None => name.parse().ok(),
        }
    }
}

impl Val {
    pub fn group(record: Option<Arc<Record>>, items: Vec<Val>) -> Self {
        Self::Group(Rc::new(Group { record, items }))
    }

    pub fn unit() -> Self {
        Self::group(None, Vec::new())
    }

    /// A value of type `ty`, whose leaves come from `leaf` in order.
    pub fn of_type(ty: &Type, leaf: &mut impl FnMut(Scalar) -> Val) -> Self {
        match ty {
            Type::Scalar(ty) => leaf(*ty),
            Type::List(item, len) => {
                Self::group(None, (0..*len).map(|_| Self::of_type(item, leaf)).collect())
            }
            Type::Record(record) => {
                let items = record.fields.iter().map(|field| Self::of_type(&field.ty, leaf));
                Self::group(Some(record.clone()), items.collect())
            }
        }
    }

    /// The same tree with everything but its groups replaced.
    pub fn map(&self, replace: &mut impl FnMut(&Val) -> Val) -> Self {
        match self {
            Self::Group(group) => Self::group(
                group.record.clone(),
                group.items.iter().map(|item| item.map(replace)).collect(),
            ),
            other => replace(other),
        }
    }

    /// Visits everything but its groups, in order.
    pub fn visit(&self, visit: &mut impl FnMut(&Val)) {
        match self {
            Self::Group(group) => group.items.iter().for_each(|item| item.visit(visit)),
            other => visit(other),
        }
    }

    /// The same tree with every IR value replaced, the indices inside its borrows included.
    pub fn map_scalars(&self, replace: &mut impl FnMut(Value) -> Value) -> Self {
        self.map(&mut |atom| match atom {
            Self::Scalar(value) => Self::Scalar(replace(*value)),
            Self::Ref(place) => Self::Ref(Rc::new(place.map_indices(replace))),
            other => other.clone(),
        })
    }

    /// Appends the values that [`Val::map_scalars`] visits.
    pub fn collect_scalars(&self, scalars: &mut Vec<Value>) {
        self.map_scalars(&mut |value| {
            scalars.push(value);
            value
        });
    }

    /// A placeholder of the same shape, for a path on which the value is never read.
    pub fn zeroed(&self, build: &mut Builder) -> Self {
        self.map_scalars(&mut |value| build.int(build.ty(value), 0))
    }

    /// Whether the two are certainly the same. This is quick, and may say no when they are.
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Scalar(a), Self::Scalar(b)) => a == b,
            (Self::Group(a), Self::Group(b)) => Rc::ptr_eq(a, b),
            (Self::Array(a), Self::Array(b)) => a == b,
            (Self::Ref(a), Self::Ref(b)) => a == b,
            (Self::Unset, Self::Unset) => true,
            _ => false,
        }
    }

    /// Whether the two differ only in their IR values, so that a choice between them is a choice
    /// between those.
    pub fn has_shape_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Scalar(_), Self::Scalar(_)) => true,
            (Self::Group(a), Self::Group(b)) => {
                a.items.len() == b.items.len()
                    && a.items.iter().zip(&b.items).all(|(a, b)| a.has_shape_of(b))
            }
            (Self::Ref(a), Self::Ref(b)) => {
                let [a, b] = [a, b].map(|place| place.map_indices(&mut |_| Value::from_u32(0)));
                a == b
            }
            _ => self.is(other),
        }
    }
}

impl Place {
    pub fn cell(cell: usize) -> Self {
        Self { root: Root::Cell(cell), path: Vec::new() }
    }

    pub fn then(mut self, step: Step) -> Self {
        self.path.push(step);
        self
    }

    fn map_indices(&self, replace: &mut impl FnMut(Value) -> Value) -> Self {
        let mut place = self.clone();
        if let Root::Element(_, indices) = &mut place.root {
            indices.iter_mut().for_each(|index| *index = replace(*index));
        }
        for step in &mut place.path {
            if let Step::Computed(index) = step {
                *index = replace(*index);
            }
        }
        place
    }
}
