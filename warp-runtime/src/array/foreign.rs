//! Memory that is shared with other libraries.

use std::sync::Arc;

use super::RawArray;
use crate::backend::{Buffer, Device, Owner};
use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::lineage::Lineage;

/// Another library's memory.
pub struct Foreign {
    /// Where it is.
    pub device: Device,
    /// The address of the first element.
    pub address: usize,
    /// The size of an element.
    pub size: usize,
    /// Where the others lie. Its offset is ignored.
    pub layout: Layout,
    /// What keeps it alive.
    pub owner: Owner,
}

impl RawArray {
    /// An array over another library's memory. It is never written: a write copies it first.
    ///
    /// # Safety
    ///
    /// The elements are valid, and lie in one allocation of the device. They stay
    /// there, and nothing writes them, until the owner is dropped.
    pub unsafe fn borrowed(operation: &'static str, foreign: Foreign) -> Result<Self> {
        let Foreign { device, address, size, mut layout, owner } = foreign;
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
        let granule = device.capabilities().alignment.unwrap_or(size);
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
        array.lineage = Lineage::from_host();
        layout.offset = (address - start) / size;
        array.set_layout(operation, layout, false).map(|()| array)
    }

    /// Waits for its elements, which have `size` bytes. Returns the address of the first, and
    /// whether this array alone has them, so that they may be written while it lives.
    #[track_caller]
    pub fn lend(&self, size: usize) -> Result<(usize, bool)> {
        self.read::<u8>(0, &mut [])?;
        let layout = self.layout();
        let is_alone = self.buffer.is_exclusive() && layout.is_one_to_one();
        Ok((self.buffer.address()? + layout.offset * size, is_alone))
    }
}
