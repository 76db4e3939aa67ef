//! Arrays of values.

mod atomic;
mod index;
mod npy;

use std::fmt;
use std::marker::PhantomData;

pub use atomic::Numbers;
pub use index::ArrayIndex;
use wp_codegen::frontend::Intrinsic;
use wp_runtime::{Device, Error, RawArray, Result, Shape};

use crate::{Value, func, kernel, launch};

/// An array of any rank from 0 to 8, in row-major order, on some device.
///
/// Arrays are values. A clone shares its storage until either is written, so it is cheap, and a
/// write through one never shows in another.
#[derive(Clone)]
pub struct Array<T> {
    pub(crate) raw: RawArray,
    element: PhantomData<T>,
}

#[kernel]
fn fill<T: Value>(array: &mut Array<T>, value: T) {
    array[crate::tid()] = value;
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
    pub fn iter(&self) -> std::slice::Iter<'_, T> {
        // SAFETY: there are that many valid elements, and nothing writes a borrowed array.
        unsafe {
            std::slice::from_raw_parts(index::or_panic(self.raw.host_address()).cast(), self.len())
        }
        .iter()
    }
}

impl<'a, T: Value> IntoIterator for &'a Array<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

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

    /// An array of zeros, of shape `n` or `[n, m, ..]`.
    pub fn zeros(shape: impl Into<Shape>) -> Result<Self> {
        // SAFETY: zero bytes are a valid value of every number and of `bool`.
        Ok(unsafe {
            Self::from_raw(RawArray::zeroed(Device::current()?, shape.into(), size_of::<T>())?)
        })
    }

    /// An array in which every element is `value`.
    pub fn full(shape: impl Into<Shape>, value: T) -> Result<Self> {
        let mut array = Self::zeros(shape)?;
        array.fill(value)?;
        Ok(array)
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

    /// The same elements, in the same order, with another shape. Nothing is copied.
    pub fn reshape(&self, shape: impl Into<Shape>) -> Result<Self> {
        let mut reshaped = self.clone();
        reshaped.raw.reshape(shape.into())?;
        Ok(reshaped)
    }

    /// Marks the array as an input that gradients can be asked for.
    #[must_use]
    pub fn requires_grad(mut self) -> Self {
        self.raw.require_grad();
        self
    }

    /// The same elements as a constant, through which no gradient flows.
    #[must_use]
    pub fn detach(&self) -> Self {
        Self { raw: self.raw.detached(), ..*self }
    }

    /// Runs `write` on the array as one of rank 1, so that one kernel serves every rank.
    fn flattened(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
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
        let position = index::position("set", index.as_slice(), self.shape())?;
        self.flattened(|array| launch(1, set(array, position, value)))
    }

    /// One element. What the host reads is a constant to a tape.
    pub fn get(&self, index: impl ArrayIndex) -> Result<T> {
        self.read_one(index::position("get", index.as_slice(), self.shape())?)
    }

    /// The only element.
    pub fn item(&self) -> Result<T> {
        if self.len() != 1 {
            return Err(Error::shape(
                "item",
                format!("shape {:?} does not have exactly one element", self.shape()),
            ));
        }
        self.read_one(0)
    }

    fn read_one(&self, position: usize) -> Result<T> {
        let mut value = [std::mem::MaybeUninit::uninit()];
        self.raw.read(position, &mut value)?;
        // SAFETY: `read` has copied an element, which is a valid `T`.
        Ok(unsafe { value[0].assume_init() })
    }

    /// The elements, in row-major order.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let (mut values, len) = (Vec::new(), self.len());
        values
            .try_reserve_exact(len)
            .map_err(|_| Error::OutOfMemory(format!("a vector of {len} elements")))?;
        self.raw.read(0, &mut values.spare_capacity_mut()[..len])?;
        // SAFETY: `read` has copied that many elements, which are valid values of `T`.
        unsafe { values.set_len(len) };
        Ok(values)
    }
}

impl<T: Value + fmt::Debug> fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const SHOWN: usize = 16;
        write!(f, "Array{:?} on {} ", self.shape(), self.device())?;
        let mut list = f.debug_list();
        list.entries((0..self.len().min(SHOWN)).map_while(|position| self.read_one(position).ok()));
        if self.len() > SHOWN { list.finish_non_exhaustive() } else { list.finish() }
    }
}
