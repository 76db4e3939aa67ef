//! The arrays of a function, and how their elements lie in memory.

use std::sync::Arc;

use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use super::{Const, Param, Scalar};

/// One scalar of an array element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leaf {
    /// The distance in bytes from the start of the element.
    pub offset: usize,
    /// The type.
    pub ty: Scalar,
}

/// The memory layout of an array element.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Element {
    /// The size in bytes, padding included.
    pub size: usize,
    /// The scalars, in the order in which their fields were declared.
    pub leaves: Vec<Leaf>,
}

impl Element {
    /// An element that is one scalar.
    pub fn scalar(ty: Scalar) -> Self {
        Self { size: ty.bytes(), leaves: vec![Leaf { offset: 0, ty }] }
    }

    /// The element with `f32` in the place of each half, if it has any. Sums of halves would stall.
    pub fn widened(&self) -> Option<Self> {
        let widen = |leaf: &Leaf| Leaf { offset: 2 * leaf.offset, ty: leaf.ty.computed() };
        let has_halves = self.leaves.iter().any(|leaf| leaf.ty.is_half());
        has_halves
            .then(|| Self { size: 2 * self.size, leaves: self.leaves.iter().map(widen).collect() })
    }

    /// Whether any of its scalars can have a gradient.
    pub fn has_floats(&self) -> bool {
        self.leaves.iter().any(|leaf| leaf.ty.is_float())
    }
}

/// Where an array's memory comes from.
#[derive(Clone, Debug, Default)]
pub enum Storage {
    /// The launch gives it.
    #[default]
    Given,
    /// Each thread has this many scalars of its own, which it writes before it reads them.
    Local(usize),
    /// It is these constants.
    Table(Arc<[Const]>),
}

/// An array. One that is not given has one axis, and no parameter for it.
#[derive(Clone, Debug)]
pub struct ArrayDecl {
    /// The name, for printing and for faults.
    pub name: String,
    /// The layout of each element.
    pub element: Arc<Element>,
    /// The parameters that hold its extents. A gradient shares those of its array.
    pub dims: SmallVec<Param, 4>,
    /// Whether it holds cotangents, in which the sign of a zero has no meaning.
    pub is_gradient: bool,
    /// Where its memory comes from.
    pub storage: Storage,
    /// Its strides, unless it is contiguous and row-major. A gradient shares those too.
    pub view: Option<Strided>,
}

impl ArrayDecl {
    /// An array of the launch that is not a gradient.
    pub fn given(name: String, element: Element, dims: SmallVec<Param, 4>) -> Self {
        Self {
            name,
            element: Arc::new(element),
            dims,
            is_gradient: false,
            storage: Storage::Given,
            view: None,
        }
    }

    /// Its number of elements, unless the launch gives it.
    pub fn fixed_len(&self) -> Option<usize> {
        match &self.storage {
            Storage::Given => None,
            Storage::Local(len) => Some(*len),
            Storage::Table(constants) => Some(constants.len()),
        }
    }

    /// Whether each thread has its own.
    pub fn is_local(&self) -> bool {
        matches!(self.storage, Storage::Local(_))
    }

    /// Its extents in a launch with these parameters.
    #[inline]
    pub fn extents(&self, params: &[u64]) -> impl Iterator<Item = usize> {
        self.dims.iter().map(|dim| params[dim.index()] as usize)
    }

    /// The parameters whose product is the number of elements in its storage.
    pub fn factors(&self) -> &[Param] {
        self.view.as_ref().map_or(&self.dims, |view| std::slice::from_ref(&view.len))
    }

    /// The number of elements in its storage, in a launch with these parameters.
    #[inline]
    pub fn len(&self, params: &[u64]) -> usize {
        self.factors().iter().map(|factor| params[factor.index()] as usize).product()
    }

    /// Whether several indices may name one element.
    pub fn overlaps(&self) -> bool {
        self.view.as_ref().is_some_and(|view| view.form.overlaps)
    }
}

/// Where the elements of a *view* lie in its storage: at `offset + Σ index × stride`.
#[derive(Clone, Debug)]
pub struct Strided {
    /// How many elements the storage has.
    pub len: Param,
    /// The position of the first element.
    pub offset: Param,
    /// The stride along each axis, in two's complement.
    pub strides: SmallVec<Param, 4>,
    /// What code may assume about them.
    pub form: ViewForm,
}

/// What code for a view is specialised on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ViewForm {
    /// The last stride, if it is -1, 0 or 1.
    pub last_stride: Option<i8>,
    /// Whether several indices may name one element, as after a broadcast.
    pub overlaps: bool,
}

/// What code for an array or a grid is specialised on, packed to be compared at every launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Form(u8);

impl Form {
    /// The form of an array of this rank, which is contiguous unless it has a `view`.
    #[inline]
    pub fn new(rank: usize, view: Option<ViewForm>) -> Self {
        let kind = |view: ViewForm| {
            (view.last_stride.unwrap_or(2) + 2) as u8 | u8::from(view.overlaps) << 3
        };
        Self(rank.min(15) as u8 | view.map_or(0, kind) << 4)
    }

    /// The number of axes.
    pub fn rank(self) -> usize {
        (self.0 & 15).into()
    }

    /// The form of its view, unless it is contiguous.
    pub fn view(self) -> Option<ViewForm> {
        let last_stride = Some((self.0 >> 4 & 7) as i8 - 2).filter(|&stride| stride < 2);
        (self.0 >> 4 != 0).then_some(ViewForm { last_stride, overlaps: self.0 >> 7 == 1 })
    }
}
