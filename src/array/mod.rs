//! Arrays of values.

mod atomic;
mod display;
mod index;
mod npy;
mod operation;
pub mod ops;
mod slice;
mod view;

use std::marker::PhantomData;

pub use atomic::Numbers;
pub use index::{ArrayIndex, Here};
pub use operation::Operation;
pub(crate) use operation::{Identity, LinearMap, only};
pub use slice::{Index, Positions, Range, SliceMut};
pub use view::{Axes, Components, ReshapeMut, keepdims};
use wp_codegen::frontend::Intrinsic;
use wp_runtime::{Device, Error, RawArray, Result, Shape};

use crate::{Value, func, here, kernel, launch};

/// An array of any rank from 0 to 8, on some device.
///
/// Arrays are values. A clone or a view shares its storage until either is written, so it is cheap,
/// and a write through one never shows in another.
#[derive(Clone)]
#[repr(transparent)]
pub struct Array<T> {
    pub(crate) raw: RawArray,
    element: PhantomData<T>,
}

#[kernel]
fn fill<T: Value>(array: &mut Array<T>, value: T) {
    array[here()] = value;
}

#[kernel]
fn set<T: Value>(array: &mut Array<T>, position: usize, value: T) {
    array[position] = value;
}

/// The methods that kernels have too.
#[func]
impl<T: Value> Array<T> {
    /// The number of elements.
    #[intrinsic(Intrinsic::Len)]
    #[inline]
    pub fn len(&self) -> usize {
        self.raw.count()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of axes.
    #[intrinsic(Intrinsic::Rank)]
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The extent along `axis`.
    ///
    /// # Panics
    ///
    /// On the host, if there is no such axis. In a kernel, that is a fault.
    #[intrinsic(Intrinsic::Dim)]
    #[track_caller]
    pub fn dim(&self, axis: usize) -> usize {
        self.shape()[axis]
    }

    /// The elements. In a kernel, the array has rank 1.
    ///
    /// # Panics
    ///
    /// On the host, if the array is not on the CPU.
    #[intrinsic(Intrinsic::Identity)]
    #[track_caller]
    pub fn iter(&self) -> Elements<'_, T> {
        let start = index::or_panic(self.raw.host_address()).cast();
        Elements { array: self, start, numbers: 0..self.len() }
    }
}

/// The elements of an array, in row-major order.
#[derive(Clone)]
pub struct Elements<'a, T> {
    array: &'a Array<T>,
    start: *const T,
    numbers: std::ops::Range<usize>,
}

impl<'a, T: Value> Elements<'a, T> {
    #[inline]
    fn element(&self, number: usize) -> &'a T {
        // SAFETY: the element lies in the storage and is valid, and nothing writes a borrowed array.
        unsafe { &*self.start.add(self.array.position_of(number)) }
    }
}

impl<'a, T: Value> Iterator for Elements<'a, T> {
    type Item = &'a T;

    #[inline]
    fn next(&mut self) -> Option<&'a T> {
        self.numbers.next().map(|number| self.element(number))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.numbers.size_hint()
    }
}

impl<T: Value> DoubleEndedIterator for Elements<'_, T> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.numbers.next_back().map(|number| self.element(number))
    }
}

impl<T: Value> ExactSizeIterator for Elements<'_, T> {}

impl<'a, T: Value> IntoIterator for &'a Array<T> {
    type Item = &'a T;
    type IntoIter = Elements<'a, T>;

    #[track_caller]
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T: Value> Array<T> {
    /// # Safety
    ///
    /// `raw` holds elements of type `T`.
    pub(crate) unsafe fn from_raw(raw: RawArray) -> Self {
        const { assert!(align_of::<T>() <= 64, "array elements are aligned to at most 64 bytes") };
        Self { raw, element: PhantomData }
    }

    /// The array that `write` fills. It must overwrite every element, and read none.
    #[inline]
    pub(crate) fn computed(
        shape: impl Into<Shape>,
        device: Device,
        write: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Self> {
        // SAFETY: the array is handed out only once `write` has filled it with values of `T`.
        let mut array = unsafe {
            Self::from_raw(RawArray::unwritten(device, shape.into(), size_of::<T>(), || {
                T::describe().element()
            })?)
        };
        write(&mut array)?;
        Ok(array)
    }

    /// An array of zeros, of shape `n` or `[n, m, ..]`.
    pub fn zeros(shape: impl Into<Shape>) -> Result<Self> {
        // SAFETY: zero bytes are a valid value of every number and of `bool`.
        Ok(unsafe {
            Self::from_raw(RawArray::zeroed(Device::current()?, shape.into(), size_of::<T>())?)
        })
    }

    /// An array in which every element is `value`.
    pub fn full(shape: impl Into<Shape>, value: T) -> Result<Self> {
        Self::computed(shape, Device::current()?, |array| array.fill(value))
    }

    /// Zeros of the same shape, on the same device.
    pub fn zeros_like(&self) -> Result<Self> {
        crate::with_device(self.device(), || Self::zeros(self.shape()))
    }

    /// An array of rank 0 on the same device.
    pub(crate) fn scalar_beside<U: Value>(&self, value: U) -> Result<Array<U>> {
        crate::with_device(self.device(), || Array::full([], value))
    }

    /// A copy of `values`, of rank 1.
    pub fn from_slice(values: &[T]) -> Result<Self> {
        // SAFETY: the elements are copies of values of `T`.
        Ok(unsafe { Self::from_raw(RawArray::from_slice(Device::current()?, values)?) })
    }

    /// The extent along each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.raw.shape()
    }

    /// The device that holds the elements.
    pub fn device(&self) -> Device {
        self.raw.device()
    }

    /// The same array on `device`. Gradients flow back through the move, as through a clone.
    pub fn to(&self, device: Device) -> Result<Self> {
        Ok(Self { raw: self.raw.to(device)?, ..*self })
    }

    /// Marks the array as an input that gradients can be asked for. One that a tape is tracking stays
    /// connected to its sources.
    #[must_use]
    #[track_caller]
    pub fn requires_grad(self) -> Self {
        // If that fails, the array is marked as it is, and its next use reports the cause.
        let own = wp_runtime::copying(&self.raw, || self.with_own_node()).unwrap_or(None);
        let is_new = own.is_some();
        let mut marked = own.unwrap_or(self);
        marked.raw.require_grad(is_new);
        marked
    }

    /// A contiguous array with the same elements, whose gradient a tape keeps apart from this one's.
    /// `None` if this one will do.
    pub(crate) fn with_own_node(&self) -> Result<Option<Self>> {
        if !self.is_contiguous() {
            return self.contiguous().map(Some);
        }
        wp_runtime::is_differentiated(&[&self.raw]).then(|| Identity.of(self)).transpose()
    }

    /// The same elements as a constant, through which no gradient flows.
    #[must_use]
    pub fn detach(&self) -> Self {
        Self { raw: self.raw.detached(), ..*self }
    }

    /// Runs `write` on the array as one of rank 1, so that one kernel serves every rank.
    fn flattened(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.own_storage()?;
        let shape = self.raw.reshape(self.len().into())?;
        let result = write(self);
        self.raw.reshape(shape)?;
        result
    }

    /// Sets every element to `value`.
    pub fn fill(&mut self, value: T) -> Result<()> {
        self.flattened(|array| launch(array.len(), fill(array, value)))
    }

    /// Sets the elements, in row-major order, to `values`, which must be as many.
    pub fn copy_from_slice(&mut self, values: &[T]) -> Result<()> {
        // SAFETY: the elements are of type `T`.
        unsafe { self.raw.overwrite(values) }
    }

    /// Sets one element. Unlike `array[index] = value`, this is recorded and works on any device.
    pub fn set(&mut self, index: impl ArrayIndex, value: T) -> Result<()> {
        self.own_storage()?;
        let position = index::position("set", index.as_slice(), &self.raw)?;
        self.flattened(|array| launch(1, set(array, position, value)))
    }

    /// One element. A tape cannot follow what the host reads, so during a recording, read a tracked
    /// array through [`detach`](Self::detach). The same goes for every other way to read.
    #[track_caller]
    pub fn get(&self, index: impl ArrayIndex) -> Result<T> {
        self.read_one(index::position("get", index.as_slice(), &self.raw)?)
    }

    /// The only element.
    #[track_caller]
    pub fn item(&self) -> Result<T> {
        if self.len() != 1 {
            return Err(Error::shape(
                "item",
                format!("shape {:?} does not have exactly one element", self.shape()),
            ));
        }
        self.read_one(self.position_of(0))
    }

    /// Where the element with this number in row-major order lies in the storage.
    #[inline]
    fn position_of(&self, mut number: usize) -> usize {
        if self.is_contiguous() {
            return number;
        }
        let mut index = [0; wp_codegen::MAX_RANK];
        for (index, extent) in index.iter_mut().zip(self.shape()).rev() {
            (number, *index) = (number / extent, number % extent);
        }
        self.raw.position(&index)
    }

    /// A contiguous constant with the same elements, for the host to read.
    #[track_caller]
    fn on_its_own(&self) -> Result<Self> {
        self.raw.note_read();
        wp_runtime::suspended(|| self.detach().contiguous())
    }

    #[track_caller]
    fn read_one(&self, position: usize) -> Result<T> {
        let mut value = [std::mem::MaybeUninit::uninit()];
        self.raw.read(position, &mut value)?;
        // SAFETY: `read` has copied an element, which is a valid `T`.
        Ok(unsafe { value[0].assume_init() })
    }

    /// The elements, in row-major order.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let (mut values, len) = (Vec::new(), self.len());
        values
            .try_reserve_exact(len)
            .map_err(|_| Error::OutOfMemory(format!("a vector of {len} elements")))?;
        self.on_its_own()?.raw.read(0, &mut values.spare_capacity_mut()[..len])?;
        // SAFETY: `read` has copied that many elements, which are valid values of `T`.
        unsafe { values.set_len(len) };
        Ok(values)
    }
}
