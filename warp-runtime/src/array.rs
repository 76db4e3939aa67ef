//! Arrays whose element type is known only by its size.

use std::sync::Arc;

use crate::memory::Buffer;
use crate::tape::{self, Lineage};
use crate::{Device, Error, Result, Shape};

/// A contiguous, row-major array. Clones share a buffer, and a write copies a shared one first.
///
/// Its bytes are always valid elements: they are zeros, copies of the host's, or a kernel's.
#[derive(Clone)]
pub struct RawArray {
    pub(crate) buffer: Arc<Buffer>,
    pub(crate) shape: Shape,
    pub(crate) lineage: Lineage,
}

fn byte_count(operation: &'static str, shape: &Shape, element_size: usize) -> Result<usize> {
    let too_large =
        || Error::OutOfMemory(format!("shape {shape:?} with elements of {element_size} bytes"));
    shape.count(operation)?.checked_mul(element_size).ok_or_else(too_large)
}

impl RawArray {
    pub(crate) fn new(buffer: Arc<Buffer>, shape: Shape) -> Self {
        Self { buffer, shape, lineage: Lineage::default() }
    }

    /// An array whose bytes are all zero.
    pub fn zeroed(device: Device, shape: Shape, element_size: usize) -> Result<Self> {
        let buffer = Buffer::zeroed(device, byte_count("new array", &shape, element_size)?)?;
        Ok(Self::new(buffer, shape))
    }

    /// A copy of `values`, of rank 1.
    pub fn from_slice<T: Copy>(device: Device, values: &[T]) -> Result<Self> {
        let shape = Shape::from(values.len());
        let bytes = byte_count("new array", &shape, size_of::<T>())?;
        // SAFETY: that is the size of the slice.
        let buffer = unsafe { Buffer::from_host(device, values.as_ptr().cast(), bytes) }?;
        Ok(Self::new(buffer, shape))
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

    /// Changes the extents, and returns the old ones.
    pub fn reshape(&mut self, shape: Shape) -> Result<Shape> {
        if shape.count("reshape")? != self.count() {
            let cause =
                format!("shapes {:?} and {shape:?} have different numbers of elements", self.shape);
            return Err(Error::shape("reshape", cause));
        }
        Ok(std::mem::replace(&mut self.shape, shape))
    }

    /// The same array on `device`. To a tape it is a clone.
    pub fn to(&self, device: Device) -> Result<Self> {
        Ok(Self { buffer: self.buffer.to(device)?, ..self.clone() })
    }

    /// Marks the array as an input that gradients can be asked for.
    pub fn require_grad(&mut self) {
        self.lineage.mark();
    }

    /// The same elements, as a constant.
    pub fn detached(&self) -> Self {
        Self::new(self.buffer.clone(), self.shape.clone())
    }

    /// Copies the elements from `start` on into `destination`, whose memory is then initialised.
    pub fn read<T: Copy>(
        &self,
        start: usize,
        destination: &mut [std::mem::MaybeUninit<T>],
    ) -> Result<()> {
        // SAFETY: an exclusive slice is valid for writes of its size, and is not the buffer.
        unsafe {
            self.buffer.download(
                start * size_of::<T>(),
                size_of_val(destination),
                destination.as_mut_ptr().cast(),
            )
        }
    }

    /// Replaces every element. On a tape, the array becomes a constant.
    ///
    /// # Safety
    ///
    /// `T` must be the type of the elements.
    pub unsafe fn overwrite<T: Copy>(&mut self, values: &[T]) -> Result<()> {
        if values.len() != self.count() {
            let cause =
                format!("{} values do not fill an array of shape {:?}", values.len(), self.shape);
            return Err(Error::shape("copy_from_slice", cause));
        }
        let is_in_place = self.buffer.is_writable() && self.buffer.as_planned().is_none();
        match Arc::get_mut(&mut self.buffer).filter(|_| is_in_place) {
            // SAFETY: the slice has as many elements as the buffer, which is borrowed exclusively.
            Some(buffer) => unsafe { buffer.upload(values.as_ptr().cast()) }?,
            None => self.buffer = Self::from_slice(self.device(), values)?.buffer,
        }
        tape::note_overwrite(&mut self.lineage);
        Ok(())
    }

    /// The address of the first element, aligned to 64 bytes, for the host to read.
    #[inline]
    pub fn host_address(&self) -> Result<*const u8> {
        Ok(self.buffer.on_host()?)
    }

    /// The same for the host to write, for as long as the array stays borrowed.
    pub fn host_address_mut(&mut self) -> Result<*mut u8> {
        if !self.buffer.is_writable() {
            self.buffer = self.buffer.duplicate()?;
        }
        let address = self.buffer.on_host()?;
        if !crate::debug::is_in_kernel() {
            tape::note_host_write(&mut self.lineage);
        }
        Ok(address)
    }
}
