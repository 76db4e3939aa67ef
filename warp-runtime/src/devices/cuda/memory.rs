//! Device memory, from the driver's stream-ordered pool.

use std::sync::{Arc, Mutex, PoisonError};

use cudarc::driver::{result, sys};

use super::{Gpu, Watch, Work};
use crate::backend::{DeviceMemory, Journal, Owner};
use crate::error::{Error, Result};

/// Adds of small integers go through the whole word that holds them.
const WORD: usize = 4;

pub struct Allocation {
    pub gpu: &'static Gpu,
    pub address: sys::CUdeviceptr,
    pub bytes: usize,
    /// What keeps it alive, if it is another library's.
    pub owner: Option<Owner>,
    /// The watch over the launch that last wrote it.
    watch: Mutex<Option<Arc<Watch>>>,
}

impl Allocation {
    pub fn new(gpu: &'static Gpu, bytes: usize) -> Result<Self> {
        let padded = bytes.max(1).checked_next_multiple_of(WORD).unwrap_or(bytes);
        // SAFETY: the stream is never destroyed.
        let address =
            gpu.call("allocating", || Ok(unsafe { result::malloc_async(gpu.stream.0, padded) }))?;
        let address = address.map_err(|error| match error.0 {
            // That is what a size past the address space gives.
            sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY | sys::CUresult::CUDA_ERROR_INVALID_VALUE => {
                Error::OutOfMemory(format!("{bytes} bytes on cuda:{}", gpu.ordinal))
            }
            _ => super::driver::failure(gpu.ordinal, "allocating", error),
        })?;
        Ok(Self { gpu, address, bytes, owner: None, watch: Mutex::new(None) })
    }

    pub fn borrowed(
        gpu: &'static Gpu,
        address: sys::CUdeviceptr,
        bytes: usize,
        owner: Owner,
    ) -> Self {
        Self { gpu, address, bytes, owner: Some(owner), watch: Mutex::new(None) }
    }

    pub(super) fn watch(&self) -> std::sync::MutexGuard<'_, Option<Arc<Watch>>> {
        self.watch.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn set_watch(&self, watch: &Arc<Watch>) {
        *self.watch() = Some(watch.clone());
    }

    pub fn clear(&self) -> Result<()> {
        // SAFETY: only the stream touches device memory, one piece of work at a time.
        unsafe { self.gpu.submit(Work::Clear(self), [(self, true)].into_iter()) }
    }

    pub fn copy_from(&self, from: &Self) -> Result<()> {
        assert!(self.bytes == from.bytes && std::ptr::eq(self.gpu, from.gpu));
        // SAFETY: the two have one size and one context.
        unsafe {
            self.gpu
                .submit(Work::Copy { to: self, from }, [(self, true), (from, false)].into_iter())
        }
    }
}

impl Journal for Allocation {
    fn bytes(&self) -> usize {
        self.bytes
    }
}

impl DeviceMemory for Allocation {
    fn address(&self) -> usize {
        self.address as usize
    }

    fn is_borrowed(&self) -> bool {
        self.owner.is_some()
    }

    unsafe fn upload(&mut self, source: *const u8) -> Result<()> {
        let (gpu, mut ledger) = (self.gpu, self.gpu.ledger());
        *self.watch() = None;
        if self.bytes > 0 {
            // SAFETY: the caller vouches for the source, which is not given back before the wait below.
            gpu.call("copying to it", || unsafe {
                sys::cuMemcpyHtoDAsync_v2(self.address, source.cast(), self.bytes, gpu.stream.0)
                    .result()
            })?;
        }
        ledger.settle(gpu)
    }

    unsafe fn download(&self, offset: usize, bytes: usize, destination: *mut u8) -> Result<()> {
        let (gpu, mut ledger) = (self.gpu, self.gpu.ledger());
        if bytes > 0 {
            let source = self.address + offset as u64;
            // SAFETY: the caller vouches for both, and gets the destination back after the wait below.
            gpu.call("copying from it", || unsafe {
                sys::cuMemcpyDtoHAsync_v2(destination.cast(), source, bytes, gpu.stream.0).result()
            })?;
        }
        ledger.settle(gpu)?;
        ledger.take_over(self)?;
        super::faults::take_own(gpu.ordinal)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the memory is freed or given back once, after the work that is in the stream. This
        // fails only if the context is lost, which the next call reports.
        _ = self.gpu.call("freeing", || unsafe {
            match self.owner {
                Some(_) => result::stream::synchronize(self.gpu.stream.0),
                None => result::free_async(self.address, self.gpu.stream.0),
            }
        });
    }
}

/// Zeroed host memory that the GPU of the present context can write, and its address there. It is
/// never freed.
pub(super) fn pinned<T>(count: usize) -> Result<(*mut T, u64), cudarc::driver::DriverError> {
    let mut device = 0;
    // SAFETY: the new block has room for that many.
    unsafe {
        let host = result::malloc_host(count * size_of::<T>(), sys::CU_MEMHOSTALLOC_DEVICEMAP)?;
        host.cast::<T>().write_bytes(0, count);
        sys::cuMemHostGetDevicePointer_v2(&raw mut device, host, 0).result()?;
        Ok((host.cast(), device))
    }
}
