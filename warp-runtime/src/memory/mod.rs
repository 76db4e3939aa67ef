//! Device memory.

mod host;

pub use host::release_kept;
use wp_codegen::cpu::READ_AHEAD;

use crate::device::Kind;
use crate::{Device, Error, Result};

/// Bytes on a device, followed by [`READ_AHEAD`] more that generated code may read.
///
/// Arrays and tapes share buffers through `Arc`, and write only to one that they hold alone.
pub struct Buffer {
    allocation: host::Allocation,
    bytes: usize,
}

impl Buffer {
    fn new(device: Device, bytes: usize, zeroed: bool) -> Result<Self> {
        let Kind::Cpu = device.0;
        let allocation =
            bytes.checked_add(READ_AHEAD).and_then(|padded| host::Allocation::new(padded, zeroed));
        let allocation =
            allocation.ok_or_else(|| Error::OutOfMemory(format!("{bytes} bytes on {device}")))?;
        Ok(Self { allocation, bytes })
    }

    pub fn zeroed(device: Device, bytes: usize) -> Result<Self> {
        Self::new(device, bytes, true)
    }

    /// A buffer whose contents must be written before they are read.
    pub fn uninitialised(device: Device, bytes: usize) -> Result<Self> {
        Self::new(device, bytes, false)
    }

    pub fn device(&self) -> Device {
        Device::cpu()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The address on the device, aligned to 64 bytes.
    #[inline]
    pub fn address(&self) -> *mut u8 {
        self.allocation.start()
    }

    pub fn duplicate(&self) -> Result<Self> {
        let mut copy = Self::uninitialised(self.device(), self.bytes)?;
        // SAFETY: this buffer has that many bytes, and is not the new one.
        unsafe { copy.upload(self.address()) }?;
        Ok(copy)
    }

    /// Overwrites the whole buffer from the host.
    ///
    /// # Safety
    ///
    /// `source` must be valid for reads of the buffer's size, and lie outside it.
    pub unsafe fn upload(&mut self, source: *const u8) -> Result<()> {
        // SAFETY: the caller vouches for the source, and `&mut self` for the destination.
        unsafe { self.address().copy_from_nonoverlapping(source, self.bytes) };
        Ok(())
    }

    /// Copies `bytes` from `offset` on to the host.
    ///
    /// # Safety
    ///
    /// `destination` must be valid for writes of `bytes`, and lie outside the buffer.
    pub unsafe fn download(&self, offset: usize, bytes: usize, destination: *mut u8) -> Result<()> {
        assert!(offset <= self.bytes && bytes <= self.bytes - offset);
        // SAFETY: the range lies in the buffer, and the caller vouches for the destination.
        unsafe { destination.copy_from_nonoverlapping(self.address().add(offset), bytes) };
        Ok(())
    }
}
