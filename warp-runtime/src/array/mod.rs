//! Arrays whose element type is known only by its size.

mod foreign;
mod host;
mod tangent;

use std::any::TypeId;
use std::sync::Arc;

use wp_codegen::ir::{Element, Form};

pub use self::foreign::Foreign;
use crate::backend::{Buffer, Device};
use crate::context;
use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::lineage::Lineage;
use crate::shape::Shape;

/// An array, whose *storage* is a whole buffer. Clones and views share a buffer, and a write copies a shared one first.
///
/// Its bytes are always valid elements: they are zeros, copies of the host's, or a kernel's.
#[derive(Clone)]
pub struct RawArray {
    pub(crate) buffer: Arc<Buffer>,
    pub(crate) shape: Shape,
    /// `None` if it is all its storage, in row-major order.
    pub(crate) view: Option<View>,
    pub(crate) lineage: Lineage,
}

/// Every element of the layout lies in the storage.
#[derive(Clone)]
pub(crate) struct View {
    pub layout: Layout,
    /// How many elements the storage has.
    pub len: usize,
    /// Whether writes are meant to reach the storage.
    pub is_target: bool,
}

/// How an array lies in its storage, which this does not keep.
pub(crate) struct Outline {
    pub shape: Shape,
    pub view: Option<View>,
}

/// An array among others whose types differ.
pub struct StateArray<'a> {
    pub(crate) ty: TypeId,
    pub(crate) element: fn() -> Element,
    pub(crate) array: &'a mut RawArray,
}

impl<'a> StateArray<'a> {
    /// # Safety
    ///
    /// The array's elements have this type, and `element` gives their layout.
    pub unsafe fn new(ty: TypeId, element: fn() -> Element, array: &'a mut RawArray) -> Self {
        Self { ty, element, array }
    }
}

fn byte_count(operation: &'static str, shape: &Shape, element_size: usize) -> Result<usize> {
    let too_large =
        || Error::OutOfMemory(format!("shape {shape:?} with elements of {element_size} bytes"));
    shape.count(operation)?.checked_mul(element_size).ok_or_else(too_large)
}

impl std::fmt::Debug for RawArray {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Array{:?} on {}", self.shape, self.device())
    }
}

impl RawArray {
    pub(crate) fn new(buffer: Arc<Buffer>, shape: Shape) -> Self {
        Self { buffer, shape, view: None, lineage: Lineage::default() }
    }

    /// An array whose bytes are all zero.
    pub fn zeroed(device: Device, shape: Shape, element_size: usize) -> Result<Self> {
        let bytes = byte_count("new array", &shape, element_size)?;
        let buffer = context::with(|work| work.stream.zeroed(device, bytes))?;
        Ok(Self::new(buffer, shape))
    }

    /// An array that has yet to be written.
    ///
    /// # Safety
    ///
    /// Nothing may read an element before it is written. `element` gives their type, of that size.
    #[inline]
    pub unsafe fn unwritten(
        device: Device,
        shape: Shape,
        size: usize,
        element: fn() -> Element,
    ) -> Result<Self> {
        let bytes = byte_count("new array", &shape, size)?;
        let buffer = context::with(|context::Work { stream, .. }| {
            match device.capabilities().is_synchronous && !stream.is_capturing() {
                true => Buffer::allocate(device, bytes, false).map(Arc::new),
                false => stream.unwritten(device, bytes, &element(), None),
            }
        })?;
        Ok(Self::new(buffer, shape))
    }

    /// A copy of `values`, of rank 1.
    pub fn from_slice<T: Copy>(device: Device, values: &[T]) -> Result<Self> {
        let shape = Shape::from(values.len());
        let bytes = byte_count("new array", &shape, size_of::<T>())?;
        // SAFETY: that is the size of the slice.
        let buffer = unsafe { Buffer::from_host(device, values.as_ptr().cast(), bytes) }?;
        Ok(Self { buffer, shape, view: None, lineage: Lineage::from_host() })
    }

    /// The extents.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    #[inline]
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// The device that holds the elements.
    #[inline]
    pub fn device(&self) -> Device {
        self.buffer.device()
    }

    /// Whether it is all its storage, in row-major order.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.view.is_none()
    }

    /// Whether it is a view that must become an array of its own before it is written.
    #[inline]
    pub fn needs_own_storage(&self) -> bool {
        self.view.as_ref().is_some_and(|view| !view.is_target)
    }

    /// Where its elements lie in its storage.
    #[inline]
    pub fn layout(&self) -> Layout {
        self.view.as_ref().map_or_else(|| Layout::of(&self.shape), |view| view.layout.clone())
    }

    /// Where the element at `index` lies, which must be in range.
    #[inline]
    pub fn position(&self, index: &[usize]) -> usize {
        match &self.view {
            Some(view) => view.layout.position(index),
            None => index
                .iter()
                .zip(&*self.shape)
                .fold(0, |outer, (index, extent)| outer * extent + index),
        }
    }

    /// How many elements its storage has.
    #[inline]
    pub fn storage_len(&self) -> usize {
        self.view.as_ref().map_or_else(|| self.count(), |view| view.len)
    }

    #[inline]
    pub(crate) fn form(&self) -> Form {
        Form::new(self.shape.len(), self.view.as_ref().map(|view| view.layout.form()))
    }

    pub(crate) fn outline(&self) -> Outline {
        Outline { shape: self.shape.clone(), view: self.view.clone() }
    }

    /// All its storage, along one axis.
    pub(crate) fn storage(&self) -> Self {
        Self { shape: self.storage_len().into(), view: None, ..self.clone() }
    }

    /// Sees its storage through `layout`, for `operation`. If `is_target`, writes reach the storage.
    ///
    /// # Panics
    ///
    /// If an element would lie outside the storage.
    #[inline]
    pub fn set_layout(
        &mut self,
        operation: &'static str,
        layout: Layout,
        is_target: bool,
    ) -> Result<()> {
        let (shape, len) = (layout.shape(), self.storage_len());
        let is_whole = shape.count(operation)? == len
            && (len == 0 || (layout.offset == 0 && layout.is_dense()));
        assert!(is_whole || layout.fits(len), "a view lies in its storage");
        (self.shape, self.view) = (shape, (!is_whole).then_some(View { layout, len, is_target }));
        Ok(())
    }

    /// Sees the bytes of a contiguous array as other elements, with this shape.
    ///
    /// # Safety
    ///
    /// Those are valid elements of `size` bytes, made of the same type of number as its own.
    pub unsafe fn regroup(
        &mut self,
        operation: &'static str,
        shape: Shape,
        size: usize,
    ) -> Result<()> {
        assert!(
            self.is_contiguous() && byte_count(operation, &shape, size)? == self.buffer.bytes()
        );
        self.shape = shape;
        Ok(())
    }

    /// Changes the extents of a contiguous array, and returns the old ones.
    #[inline]
    pub fn reshape(&mut self, shape: Shape) -> Result<Shape> {
        assert!(self.is_contiguous());
        if shape.count("reshape")? != self.count() {
            let cause =
                format!("shapes {:?} and {shape:?} have different numbers of elements", self.shape);
            return Err(Error::shape("reshape", cause));
        }
        Ok(std::mem::replace(&mut self.shape, shape))
    }

    /// The same array on `device`. To a tape it is a clone.
    pub fn to(&self, device: Device) -> Result<Self> {
        let mut moved = Self { buffer: self.buffer.to(device)?, ..self.clone() };
        if let Some(tangent) = &mut moved.lineage.tangent {
            tangent.buffer = tangent.buffer.to(device)?;
        }
        Ok(moved)
    }

    /// The same elements, as a constant.
    #[inline]
    pub fn detached(&self) -> Self {
        Self { view: self.view.clone(), ..Self::new(self.buffer.clone(), self.shape.clone()) }
    }

    /// Copies its storage, if another array or a tape has it too.
    #[inline]
    pub fn unshare(&mut self) -> Result<()> {
        context::with(|work| work.stream.make_writable(&mut self.buffer))
    }
}
