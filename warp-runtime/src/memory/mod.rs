//! Device memory.

mod host;

use std::sync::Arc;

pub use host::release_kept;
use wp_codegen::cpu::READ_AHEAD;
use wp_codegen::ir::{Element, Scalar};

use crate::cpu::fill_bytes;
use crate::cuda::{self, Gpu};
use crate::device::Kind;
use crate::graph::{self, Planned};
use crate::{Device, Error, Result};

/// Bytes on a device. On the CPU, [`READ_AHEAD`] more follow, which generated code may read.
///
/// Arrays and tapes share buffers through `Arc`, and write only to one that
/// [`is_writable`](Self::is_writable). While a thread captures, its new buffers are only planned,
/// and what it does to them is only listed.
pub struct Buffer {
    storage: Storage,
    bytes: usize,
    device: Device,
}

/// What keeps another library's memory alive.
pub type Owner = Box<dyn Send + Sync>;

/// Memory is mapped in multiples of this, on every system.
const PAGE: usize = 4096;

enum Storage {
    Host(host::Allocation),
    /// Another library's memory on the host, by its address.
    Borrowed {
        start: usize,
        _owner: Owner,
    },
    Cuda(cuda::Allocation),
    Planned(Planned),
}

impl Buffer {
    /// Real memory, even during a capture.
    pub fn allocate(device: Device, bytes: usize, zeroed: bool) -> Result<Self> {
        let storage = match device.0 {
            Kind::Cpu | Kind::Debug => {
                let padded = bytes.checked_add(READ_AHEAD);
                let allocation = padded.and_then(|padded| host::Allocation::new(padded, zeroed));
                Storage::Host(
                    allocation
                        .ok_or_else(|| Error::OutOfMemory(format!("{bytes} bytes on {device}")))?,
                )
            }
            Kind::Cuda(ordinal) => {
                let allocation = cuda::Allocation::new(Gpu::get(ordinal)?, bytes)?;
                zeroed.then(|| allocation.clear()).transpose()?;
                Storage::Cuda(allocation)
            }
        };
        Ok(Self { storage, bytes, device })
    }

    /// Another library's memory, which is never written.
    ///
    /// # Safety
    ///
    /// These bytes, one at least, are valid for reads on `device` until `owner` is dropped.
    pub unsafe fn borrowed(
        device: Device,
        start: usize,
        bytes: usize,
        owner: Owner,
    ) -> Result<Self> {
        let last = start + bytes - 1;
        let storage = match device.0 {
            Kind::Cuda(ordinal) => Storage::Cuda(cuda::Allocation::borrowed(
                Gpu::get(ordinal)?,
                start as u64,
                bytes,
                owner,
            )),
            _ if last / PAGE == (last + READ_AHEAD) / PAGE => {
                Storage::Borrowed { start, _owner: owner }
            }
            // Generated code reads ahead, and the next page may not be mapped.
            _ => {
                let mut copy = Self::allocate(device, bytes, false)?;
                // SAFETY: the caller vouches for the source, which is not the new buffer.
                unsafe { copy.upload(std::ptr::with_exposed_provenance(start)) }?;
                return Ok(copy);
            }
        };
        Ok(Self { storage, bytes, device })
    }

    fn is_borrowed(&self) -> bool {
        match &self.storage {
            Storage::Cuda(allocation) => allocation.owner.is_some(),
            other => matches!(other, Storage::Borrowed { .. }),
        }
    }

    pub fn planned(planned: Planned, device: Device, bytes: usize) -> Arc<Self> {
        Arc::new(Self { storage: Storage::Planned(planned), bytes, device })
    }

    fn new(
        device: Device,
        bytes: usize,
        zeroed: bool,
        replaces: Option<&Arc<Self>>,
    ) -> Result<Arc<Self>> {
        graph::with_capture(|capture| match capture {
            Some(capture) => capture.plan(device, bytes, zeroed, replaces),
            None => Self::allocate(device, bytes, zeroed).map(Arc::new),
        })
    }

    pub fn zeroed(device: Device, bytes: usize) -> Result<Arc<Self>> {
        Self::new(device, bytes, true, None)
    }

    /// A buffer that a launch is about to fill with `element`s, perhaps in the place of another.
    pub fn unwritten(
        device: Device,
        bytes: usize,
        element: &Element,
        replaces: Option<&Arc<Self>>,
    ) -> Result<Arc<Self>> {
        // A GPU's fault, or a graph's, is found too late to withhold the buffer.
        let may_be_invalid = element.leaves.iter().any(|leaf| leaf.ty == Scalar::Bool);
        Self::new(device, bytes, may_be_invalid, replaces)
    }

    /// # Safety
    ///
    /// `source` is valid for reads of `bytes`.
    pub unsafe fn from_host(device: Device, source: *const u8, bytes: usize) -> Result<Arc<Self>> {
        let mut buffer = Self::allocate(device, bytes, false)?;
        // SAFETY: the caller vouches for the source, which is not the new buffer.
        unsafe { buffer.upload(source) }?;
        Ok(Arc::new(buffer))
    }

    #[inline]
    pub fn device(&self) -> Device {
        self.device
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn as_planned(&self) -> Option<&Planned> {
        if let Storage::Planned(planned) = &self.storage { Some(planned) } else { None }
    }

    /// Whether a launch may write it in place. A capture writes only what it has planned.
    #[inline]
    pub fn is_writable(self: &mut Arc<Self>) -> bool {
        let is_own = graph::with_capture(|capture| match (capture, self.as_planned()) {
            (Some(capture), Some(planned)) => capture.owns(planned),
            (capture, planned) => capture.is_none() && planned.is_none(),
        });
        is_own && !self.is_borrowed() && Arc::get_mut(self).is_some()
    }

    /// The address of a buffer on the CPU. Unless it is borrowed, it is aligned to 64 bytes.
    #[inline]
    pub fn on_host(&self) -> Result<*mut u8> {
        match &self.storage {
            Storage::Host(allocation) => Ok(allocation.start()),
            Storage::Borrowed { start, .. } => Ok(std::ptr::with_exposed_provenance_mut(*start)),
            Storage::Cuda(_) => Err(Error::Device(format!(
                "the host cannot index an array on {}; use `get`, `set` or `to_vec`",
                self.device
            ))),
            Storage::Planned(planned) => planned.stand_in()?.on_host(),
        }
    }

    /// The memory of a buffer on a GPU.
    #[inline]
    pub fn on_gpu(&self) -> Result<&cuda::Allocation> {
        match &self.storage {
            Storage::Host(_) | Storage::Borrowed { .. } => {
                unreachable!("work is sent to the device of its buffers")
            }
            Storage::Cuda(allocation) => Ok(allocation),
            Storage::Planned(planned) => planned.stand_in()?.on_gpu(),
        }
    }

    /// # Safety
    ///
    /// Nothing else is using the buffer.
    pub unsafe fn clear(&self) -> Result<()> {
        match self.device.0 {
            Kind::Cuda(_) => self.on_gpu()?.clear()?,
            // SAFETY: the buffer has that size, and the caller has it alone.
            _ => unsafe { fill_bytes(self.on_host()?, None, self.bytes) },
        }
        Ok(())
    }

    /// Copies another buffer of the same size and device.
    ///
    /// # Safety
    ///
    /// Nothing else is using this buffer.
    pub unsafe fn copy_from(&self, source: &Self) -> Result<()> {
        assert!(self.bytes == source.bytes && self.device == source.device);
        match self.device.0 {
            Kind::Cuda(_) => self.on_gpu()?.copy_from(source.on_gpu()?)?,
            // SAFETY: both have that size, and the caller has this one alone.
            _ => unsafe { fill_bytes(self.on_host()?, Some(source.on_host()?), self.bytes) },
        }
        Ok(())
    }

    /// A copy that is writable.
    pub fn duplicate(self: &Arc<Self>) -> Result<Arc<Self>> {
        let copy = Self::new(self.device, self.bytes, false, Some(self))?;
        graph::with_capture(|capture| match capture {
            Some(capture) => capture.copy(&copy, self),
            // SAFETY: the copy is new.
            None => unsafe { copy.copy_from(self) },
        })?;
        Ok(copy)
    }

    /// The same bytes on `device`. Between two GPUs they pass through the host.
    pub fn to(self: &Arc<Self>, device: Device) -> Result<Arc<Self>> {
        if device == self.device {
            return Ok(self.clone());
        }
        if self.device.is_host() {
            // SAFETY: the buffer has that size.
            return unsafe { Self::from_host(device, self.on_host()?, self.bytes) };
        }
        let staged = Self::allocate(
            if device.is_host() { device } else { Device::cpu() },
            self.bytes,
            false,
        )?;
        // SAFETY: the new buffer has that size.
        unsafe { self.download(0, self.bytes, staged.on_host()?) }?;
        Arc::new(staged).to(device)
    }

    /// Overwrites the whole of a buffer that is neither planned nor borrowed.
    ///
    /// # Safety
    ///
    /// `source` must be valid for reads of the buffer's size, and lie outside it.
    pub unsafe fn upload(&mut self, source: *const u8) -> Result<()> {
        // SAFETY: the caller vouches for the source, and `&mut self` for the destination.
        unsafe {
            match &mut self.storage {
                Storage::Host(allocation) => {
                    fill_bytes(allocation.start(), Some(source), self.bytes)
                }
                Storage::Cuda(allocation) => allocation.upload(source)?,
                Storage::Planned(_) | Storage::Borrowed { .. } => {
                    unreachable!("an upload replaces such a buffer")
                }
            }
        }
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
        unsafe {
            match self.device.0 {
                Kind::Cuda(_) => self.on_gpu()?.download(offset, bytes, destination)?,
                _ => destination.copy_from_nonoverlapping(self.on_host()?.add(offset), bytes),
            }
        }
        Ok(())
    }
}
