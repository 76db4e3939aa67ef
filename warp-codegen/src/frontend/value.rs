//! The symbolic values that the elaborator computes with.

use std::rc::Rc;

use super::calls::Code;
use super::{Names, RecordKind, Type};
use crate::ir::{ArrayId, Builder, Value};

/// The value of a Rust expression.
#[derive(Clone)]
pub enum Val {
    Scalar(Value),
    Group(Rc<Group>),
    /// A borrow, of either kind, of one of the kernel's arrays.
    Array(ArrayId),
    /// A mutable borrow of anything else, or a shared one of a variable that is in memory.
    Ref(Rc<Place>),
    /// This leaf of an array element, in the tree that describes the element.
    Leaf(usize),
    /// The local array that holds this scalar of every item, in the tree that describes a variable
    /// that is in memory.
    Column(ArrayId),
    /// The first item of a group that is a function. The others are what it captures.
    Code(Code),
    /// A variable that has no value yet, or the fields of a variant that an enum is not.
    Unset,
}

/// A struct, tuple, enum or local array.
#[derive(Clone)]
pub struct Group {
    /// The names, unless the items are known only by their numbers.
    pub names: Option<&'static Names>,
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
    /// This one of the variables that are in memory.
    Stored(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Item(usize),
    /// An item whose number is known only at run time, and has been checked.
    Computed(Value),
}

impl Group {
    pub fn kind(&self) -> RecordKind {
        self.names.map_or(RecordKind::Plain, |names| names.kind)
    }

    /// Whether the two have one type, going by their names and lengths.
    pub fn is_like(&self, other: &Self) -> bool {
        self.items.len() == other.items.len() && Names::agree(self.names, other.names)
    }

    pub fn has_components(&self) -> bool {
        matches!(self.kind(), RecordKind::Components)
    }

    /// The variants, if this is an enum.
    pub fn variants(&self) -> Option<&'static [(Names, i128)]> {
        self.names.map(|names| names.variants).filter(|variants| !variants.is_empty())
    }

    /// The position of the field `name`. A negative number counts from the end.
    pub fn position(&self, name: &str) -> Option<usize> {
        match (name.parse::<isize>(), self.names) {
            (Ok(from_end @ ..0), _) => self.items.len().checked_add_signed(from_end),
            (Ok(position), _) => Some(position as usize).filter(|&it| it < self.items.len()),
            (Err(_), names) => names?.fields.iter().position(|&field| field == name),
        }
    }
}

impl Val {
    pub fn group(names: Option<&'static Names>, items: Vec<Val>) -> Self {
        Self::Group(Rc::new(Group { names, items }))
    }

    pub fn unit() -> Self {
        Self::group(None, Vec::new())
    }

    /// A value of type `ty`. `atom` makes each part that is not a list or a record, in order.
    pub fn of_type(ty: &Type, atom: &mut dyn FnMut(&Type) -> Val) -> Self {
        match ty {
            Type::List(item, len) => {
                Self::group(None, (0..*len).map(|_| Self::of_type(item, atom)).collect())
            }
            Type::Record(record) => Self::group(
                record.names,
                record.fields.iter().map(|(_, ty)| Self::of_type(ty, atom)).collect(),
            ),
            other => atom(other),
        }
    }

    /// How many atoms it has. That is quick for a list of copies of one item.
    pub fn size(&self) -> usize {
        match self {
            Self::Group(group)
                if let [first, .., last] = &group.items[..]
                    && first.is(last) =>
            {
                group.items.len().saturating_mul(first.size())
            }
            Self::Group(group) => group.items.iter().map(Self::size).fold(0, usize::saturating_add),
            _ => 1,
        }
    }

    /// Whether it is an enum, or has one among its parts.
    pub fn has_enum(&self) -> bool {
        matches!(self, Self::Group(group)
            if group.variants().is_some() || group.items.iter().any(Self::has_enum))
    }

    /// This value with zeros for the parts that only `other` has, unless there are none.
    pub fn widened(&self, other: &Self, build: &mut Builder) -> Option<Self> {
        match (self, other) {
            _ if self.is(other) => None,
            (Self::Unset, _) => Some(other.zeroed(build)),
            (Self::Group(own), Self::Group(others)) if own.is_like(others) => {
                let mut wider: Option<Group> = None;
                for (k, other) in others.items.iter().enumerate() {
                    if let Some(item) = own.items[k].widened(other, build) {
                        wider.get_or_insert_with(|| Group::clone(own)).items[k] = item;
                    }
                }
                wider.map(|group| Self::Group(Rc::new(group)))
            }
            _ => None,
        }
    }

    /// The two with one shape, so that a choice between them is a choice between their scalars.
    pub fn unified(a: &Self, b: &Self, build: &mut Builder) -> Option<[Self; 2]> {
        let [a, b] = [(a, b), (b, a)]
            .map(|(own, other)| own.widened(other, build).unwrap_or_else(|| own.clone()));
        a.has_shape_of(&b).then_some([a, b])
    }

    /// `if cond { a } else { b }`, unless they hold different borrows or functions.
    pub fn select(build: &mut Builder, cond: Value, a: &Self, b: &Self) -> Option<Self> {
        if let Some(cond) = build.values().constant(cond) {
            return Some(if cond.is_true() { a } else { b }.clone());
        }
        let ([a, b], mut others) = (Self::unified(a, b, build)?, Vec::new());
        b.collect_scalars(&mut others);
        let mut others = others.into_iter();
        Some(a.map_scalars(&mut |a| build.select(cond, a, others.next().unwrap_or(a))))
    }

    /// The same tree with everything but its groups replaced.
    pub fn map(&self, replace: &mut impl FnMut(&Val) -> Val) -> Self {
        match self {
            Self::Group(group) => {
                Self::group(group.names, group.items.iter().map(|item| item.map(replace)).collect())
            }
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
        self.visit(&mut |atom| match atom {
            Self::Scalar(value) => scalars.push(*value),
            Self::Ref(place) => {
                place.map_indices(&mut |index| {
                    scalars.push(index);
                    index
                });
            }
            _ => {}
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
            (Self::Array(a), Self::Array(b)) | (Self::Column(a), Self::Column(b)) => a == b,
            (Self::Code(a), Self::Code(b)) => a.is(b),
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
                a.is_like(b) && a.items.iter().zip(&b.items).all(|(a, b)| a.has_shape_of(b))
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
