//! Bytes on a device.

use std::any::Any;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use wp_codegen::ir::{Const, Element};

use super::Device;
use crate::error::{Error, Result};
use crate::host::{self, fill_bytes};

/// Arrays and tapes share a buffer through `Arc`, and write only to one that has a single owner.
pub struct Buffer {
    memory: Memory,
    bytes: usize,
    device: Device,
    id: u64,
}

// Its memory is plain bytes, which are valid whenever a caller can unwind.
impl UnwindSafe for Buffer {}
impl RefUnwindSafe for Buffer {}

/// What keeps another library's memory alive.
pub type Owner = Box<dyn Send + Sync>;

pub enum Memory {
    /// It is followed by the bytes that generated code may read ahead.
    Host(host::Allocation),
    /// Another library's memory on the host, by its address.
    Borrowed {
        start: usize,
        _owner: Owner,
    },
    #[allow(dead_code, reason = "a build may have no device with memory of its own")]
    Device(Box<dyn DeviceMemory>),
    Deferred(Box<dyn Deferred>),
}

/// Memory that the host reaches only by copying.
pub trait DeviceMemory: Any + Send + Sync {
    /// The device's address of it.
    fn address(&self) -> usize;

    /// Whether it is another library's.
    fn is_borrowed(&self) -> bool;

    /// Overwrites all of it.
    ///
    /// # Safety
    ///
    /// `source` is valid for reads of its size.
    unsafe fn upload(&mut self, source: *const u8) -> Result<()>;

    /// Copies to the host, unless a launch that led here has faulted.
    ///
    /// # Safety
    ///
    /// The range lies in it, and `destination` is valid for writes of `bytes`.
    unsafe fn download(&self, offset: usize, bytes: usize, destination: *mut u8) -> Result<()>;
}

/// Memory that does not exist yet.
pub trait Deferred: Any + Send + Sync {
    /// The buffer of the same size and device to read in its place, or why there is none.
    fn stand_in(&self) -> Result<&Arc<Buffer>>;
}

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

impl Buffer {
    #[inline]
    fn new(memory: Option<Memory>, device: Device, bytes: usize) -> Result<Self> {
        let memory =
            memory.ok_or_else(|| Error::OutOfMemory(format!("{bytes} bytes on {device}")))?;
        Ok(Self { memory, bytes, device, id: NEXT_ID.fetch_add(1, Ordering::Relaxed) })
    }

    #[inline]
    pub fn allocate(device: Device, bytes: usize, zeroed: bool) -> Result<Self> {
        Self::new(device.backend().allocate(bytes, zeroed)?, device, bytes)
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
        // SAFETY: the caller's guarantees are passed on.
        Self::new(unsafe { device.backend().borrow(start, bytes, owner) }?, device, bytes)
    }

    pub fn deferred(deferred: impl Deferred, device: Device, bytes: usize) -> Result<Arc<Self>> {
        Self::new(Some(Memory::Deferred(Box::new(deferred))), device, bytes).map(Arc::new)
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

    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The memory that it takes, with about what the allocator and its own fields do.
    pub fn footprint(&self) -> usize {
        self.bytes + 192
    }

    /// A number that no other buffer has, and that is greater for a later one.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The least [`id`](Self::id) of the buffers that are yet to be made.
    pub fn next_id() -> u64 {
        NEXT_ID.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn as_deferred<T: Deferred>(&self) -> Option<&T> {
        let Memory::Deferred(deferred) = &self.memory else { return None };
        (&**deferred as &dyn Any).downcast_ref()
    }

    /// Whether this is its only owner, and its memory is real and ours to write.
    #[inline]
    pub fn is_exclusive(self: &Arc<Self>) -> bool {
        let is_own = match &self.memory {
            Memory::Host(_) => true,
            Memory::Device(memory) => !memory.is_borrowed(),
            Memory::Borrowed { .. } | Memory::Deferred(_) => false,
        };
        // No buffer has weak owners. The fence orders a write after the reads of those that have gone.
        let is_alone = Arc::strong_count(self) == 1;
        fence(Ordering::Acquire);
        is_own && is_alone
    }

    /// Its address on the host. Unless it is borrowed, that is aligned to 64 bytes.
    #[inline]
    pub fn on_host(&self) -> Result<*mut u8> {
        match &self.memory {
            Memory::Host(allocation) => Ok(allocation.start()),
            _ => self.on_host_otherwise(),
        }
    }

    fn on_host_otherwise(&self) -> Result<*mut u8> {
        match self.real()? {
            Memory::Host(allocation) => Ok(allocation.start()),
            Memory::Borrowed { start, .. } => Ok(std::ptr::with_exposed_provenance_mut(*start)),
            _ => Err(Error::Device(format!(
                "the host cannot index an array on {}; use `get`, `set` or `to_vec`",
                self.device
            ))),
        }
    }

    /// Its memory, or else that of its stand-in.
    pub fn real(&self) -> Result<&Memory> {
        match &self.memory {
            Memory::Deferred(deferred) => deferred.stand_in()?.real(),
            memory => Ok(memory),
        }
    }

    /// Its address on its device.
    pub fn address(&self) -> Result<usize> {
        match self.real()? {
            Memory::Device(memory) => Ok(memory.address()),
            _ => Ok(self.on_host()?.expose_provenance()),
        }
    }

    /// The same bytes on `device`. Between two devices with memories of their own, they pass
    /// through the host.
    pub fn to(self: &Arc<Self>, device: Device) -> Result<Arc<Self>> {
        if device == self.device {
            return Ok(self.clone());
        }
        if !device.is_host() || self.device.is_host() {
            // SAFETY: the source has that size.
            return self.read(|source| unsafe { Self::from_host(device, source, self.bytes) })?;
        }
        let copy = Self::allocate(device, self.bytes, false)?;
        // SAFETY: the new buffer has that size.
        unsafe { self.download(0, self.bytes, copy.on_host()?) }?;
        Ok(Arc::new(copy))
    }

    /// Calls `read` with the address of its bytes on the host, copied there if need be.
    pub fn read<R>(&self, read: impl FnOnce(*const u8) -> R) -> Result<R> {
        if self.device.is_host() {
            return Ok(read(self.on_host()?));
        }
        let staged = host::Allocation::new(self.bytes, false)
            .ok_or_else(|| Error::OutOfMemory(format!("{} bytes on the host", self.bytes)))?;
        // SAFETY: the new allocation has that size.
        unsafe { self.download(0, self.bytes, staged.start()) }?;
        Ok(read(staged.start()))
    }

    /// Calls `visit` with each number of its first `count` elements, or of all if they are fewer.
    ///
    /// # Safety
    ///
    /// It holds such elements, and they have been written.
    pub unsafe fn for_each_number(
        &self,
        element: &Element,
        count: usize,
        mut visit: impl FnMut(Const),
    ) -> Result<()> {
        let count = self.bytes.checked_div(element.size).unwrap_or(0).min(count);
        self.read(|start| {
            for position in 0..count {
                for leaf in &element.leaves {
                    // SAFETY: the leaf lies in the buffer, and the caller vouches for its contents.
                    let bits = unsafe {
                        let number = start.add(position * element.size + leaf.offset);
                        match leaf.ty.bytes() {
                            1 => number.read().into(),
                            2 => number.cast::<u16>().read_unaligned().into(),
                            4 => number.cast::<u32>().read_unaligned().into(),
                            _ => number.cast::<u64>().read_unaligned(),
                        }
                    };
                    visit(Const::from_memory(leaf.ty, bits));
                }
            }
        })
    }

    /// Overwrites the whole of a buffer whose memory is real and ours.
    ///
    /// # Safety
    ///
    /// `source` must be valid for reads of the buffer's size, and lie outside it.
    pub unsafe fn upload(&mut self, source: *const u8) -> Result<()> {
        // SAFETY: the caller vouches for the source, and `&mut self` for the destination.
        unsafe {
            match &mut self.memory {
                Memory::Host(memory) => fill_bytes(memory.start(), Some(source), self.bytes),
                Memory::Device(memory) => memory.upload(source)?,
                Memory::Deferred(_) | Memory::Borrowed { .. } => {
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
            match self.real()? {
                Memory::Device(memory) => memory.download(offset, bytes, destination)?,
                _ => destination.copy_from_nonoverlapping(self.on_host()?.add(offset), bytes),
            }
        }
        Ok(())
    }
}
