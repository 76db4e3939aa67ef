//! Memory that is shared with other libraries.

use std::sync::Arc;

use crate::memory::{Buffer, Owner};
use crate::{Device, Error, Layout, RawArray, Result};

/// Generated code for a GPU may load this many aligned bytes at once.
const GPU_ALIGNMENT: usize = 16;

impl RawArray {
    /// An array over another library's memory, whose first element is at `address`. It is never
    /// written: a write copies it first. The offset of `layout` is ignored.
    ///
    /// # Safety
    ///
    /// The elements are valid, have `size` bytes, and lie in one allocation of `device`. They stay
    /// there, and nothing writes them, until `owner` is dropped.
    pub unsafe fn borrowed(
        operation: &'static str,
        (device, address, size): (Device, usize, usize),
        mut layout: Layout,
        owner: Owner,
    ) -> Result<Self> {
        let shape = layout.shape();
        if shape.count(operation)? == 0 {
            return Self::zeroed(device, shape, size);
        }
        let refuse = |cause: &str| {
            Error::shape(operation, format!("{cause}, for shape {shape:?} at {address:#x}"))
        };
        if address == 0 || !address.is_multiple_of(size) {
            return Err(refuse("the address is null or not a multiple of the element's size"));
        }
        let granule = if device.is_host() { size } else { GPU_ALIGNMENT };
        let place = |reach: i128| {
            usize::try_from(reach.checked_mul(size as i128)?.checked_add(address as i128)?).ok()
        };
        let [least, greatest] = layout.reach();
        let (Some(first), Some(end)) =
            (place(least), place(greatest + 1).filter(|&end| end <= isize::MAX as usize))
        else {
            return Err(refuse("the strides lead outside memory"));
        };
        let start = first - first % granule;
        // SAFETY: these are the caller's bytes, from the start of their first granule.
        let buffer = unsafe { Buffer::borrowed(device, start, end - start, owner) }?;
        let mut array = Self::new(Arc::new(buffer), ((end - start) / size).into());
        layout.offset = (address - start) / size;
        array.set_layout(operation, layout, false).map(|()| array)
    }

    /// Waits for its elements, which have `size` bytes. Returns the address of the first, and
    /// whether this array alone has them, so that they may be written while it lives.
    pub fn lend(&mut self, size: usize) -> Result<(usize, bool)> {
        self.read::<u8>(0, &mut [])?;
        let start = match self.device().is_host() {
            true => self.buffer.on_host()?.expose_provenance(),
            false => self.buffer.on_gpu()?.address as usize,
        };
        let layout = self.layout();
        Ok((start + layout.offset * size, self.buffer.is_writable() && layout.is_one_to_one()))
    }
}
