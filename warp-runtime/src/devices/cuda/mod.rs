//! NVIDIA GPUs, through a driver and a compiler that are loaded at run time.
//!
//! Each GPU has one stream, which orders every allocation, copy and launch of every host thread.
//! Only a transfer or a `synchronize` waits for it, and that is when faults come to light.

mod backend;
mod blas;
mod cache;
mod code;
mod driver;
mod faults;
mod graph;
mod memory;
mod nvrtc;
mod prints;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use cudarc::driver::{DriverError, result};
use wp_native::cuda::Origin;

pub use self::backend::open;
use self::code::{CudaCode, Prepared};
use self::driver::{Driver, Handle};
use self::faults::{Ledger, Watch};
use self::graph::Graph;
use self::memory::Allocation;
pub use self::nvrtc::{Cubin, Nvrtc};
use crate::backend::Description;
use crate::error::{Error, Result};

/// An open GPU. It stays open for the life of the process.
pub struct Gpu {
    ordinal: u8,
    description: OnceLock<Description>,
    context: Handle<sys::CUctx_st>,
    stream: Handle<sys::CUstream_st>,
    pool: Handle<sys::CUmemPoolHandle_st>,
    /// The compute capability: 90 for 9.0.
    architecture: u32,
    multiprocessors: u64,
    nvrtc: &'static Nvrtc,
    blas: OnceLock<Option<blas::Blas>>,
    prints: prints::Prints,
    /// Held while work is added to the stream or waited for, so that it knows what has finished.
    ledger: Mutex<Ledger>,
}

/// Something for a stream to do.
pub enum Work<'a> {
    Clear(&'a Allocation),
    Copy {
        to: &'a Allocation,
        from: &'a Allocation,
    },
    Launch(&'a Prepared),
    /// A call of a library that has been given the stream.
    Library(&'a dyn Fn()),
}

impl Gpu {
    #[inline]
    pub fn get(ordinal: u8) -> Result<&'static Self> {
        static OPEN: [OnceLock<Gpu>; 256] = [const { OnceLock::new() }; 256];
        static OPENING: Mutex<()> = Mutex::new(());
        let slot = &OPEN[usize::from(ordinal)];
        if let Some(gpu) = slot.get() {
            return Ok(gpu);
        }
        // A failure is not kept: a GPU that is full or taken now may be free later.
        let _alone = OPENING.lock();
        if slot.get().is_none() {
            _ = slot.set(Self::open(ordinal)?);
        }
        Ok(slot.get().expect("it has been set"))
    }

    fn open(ordinal: u8) -> Result<Self> {
        let Driver { major, devices } = Driver::get()?;
        if i32::from(ordinal) >= devices {
            return Err(Error::Device(format!(
                "there is no cuda:{ordinal}; CUDA finds {devices} devices"
            )));
        }
        let nvrtc = Nvrtc::get(major)?;
        let open = || {
            let device = result::device::get(ordinal.into())?;
            // SAFETY: the driver has just given this device, and the attribute that is set is a `u64`.
            unsafe {
                let attribute = |attribute| result::device::get_attribute(device, attribute);
                let context = result::primary_ctx::retain(device)?;
                result::ctx::set_current(context)?;
                // By default, every wait would give the pool's free memory back to the system.
                let (pool, mut never) = (result::device::get_default_mem_pool(device)?, u64::MAX);
                let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
                result::mem_pool::set_attribute(pool, threshold, (&raw mut never).cast())?;
                let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
                let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
                Ok(Self {
                    ordinal,
                    description: OnceLock::new(),
                    context: Handle(context),
                    stream: Handle(result::stream::create(
                        result::stream::StreamKind::NonBlocking,
                    )?),
                    pool: Handle(pool),
                    architecture: (10 * major + minor) as u32,
                    multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
                        as u64,
                    nvrtc,
                    blas: OnceLock::new(),
                    prints: prints::Prints::new()?,
                    ledger: Mutex::default(),
                })
            }
        };
        open().map_err(|error| driver::failure(ordinal, "opening it", error))
    }

    /// Makes calls of the driver in this GPU's context.
    #[inline]
    fn call<R>(&self, action: &str, calls: impl FnOnce() -> Result<R, DriverError>) -> Result<R> {
        // SAFETY: the context is never released.
        let bound = unsafe { result::ctx::set_current(self.context.0) };
        bound.and_then(|()| calls()).map_err(|error| driver::failure(self.ordinal, action, error))
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds `work` to the stream. `touched` are its buffers, and whether it writes each.
    ///
    /// # Safety
    ///
    /// As for [`Work::enqueue`].
    pub unsafe fn submit<'a>(
        &self,
        work: Work,
        touched: impl Iterator<Item = (&'a Allocation, bool)> + Clone,
    ) -> Result<()> {
        let mut ledger = self.ledger();
        let (watch, origin) = ledger.admit(self, touched.clone().map(|(buffer, _)| buffer))?;
        // SAFETY: the caller vouches for the work, and the ledger keeps the record until it is done.
        self.call("starting work", || unsafe { work.enqueue(self.stream.0, origin) })?;
        mark_written(touched, &watch);
        Ok(())
    }

    /// Waits for the stream, and returns the first fault of this thread's launches since it last did.
    pub fn synchronize(&self) -> Result<()> {
        self.ledger().settle(self)?;
        faults::take_own(self.ordinal)
    }

    /// Returns the pool's free memory to the system.
    pub fn release_memory(&self) -> Result<()> {
        self.ledger().settle(self)?;
        // SAFETY: the pool is the device's own, and is never destroyed.
        self.call("releasing memory", || unsafe { result::mem_pool::trim_to(self.pool.0, 0) })
    }
}

fn mark_written<'a>(touched: impl Iterator<Item = (&'a Allocation, bool)>, watch: &Arc<Watch>) {
    touched.filter(|&(_, is_written)| is_written).for_each(|(buffer, _)| buffer.set_watch(watch));
}

impl Work<'_> {
    /// # Safety
    ///
    /// The context of the buffers is current. The two of a copy have one size, and those of a launch
    /// are as [`CudaCode::prepare`] requires. The record of `origin` lives until the work is done.
    unsafe fn enqueue(&self, stream: sys::CUstream, origin: Origin) -> Result<(), DriverError> {
        // SAFETY: the caller vouches for the buffers, which are freed only in the stream's order.
        unsafe {
            match *self {
                Self::Clear(Allocation { bytes: 0, .. })
                | Self::Copy { to: Allocation { bytes: 0, .. }, .. } => Ok(()),
                Self::Clear(buffer) => {
                    result::memset_d8_async(buffer.address, 0, buffer.bytes, stream)
                }
                Self::Copy { to, from } => {
                    result::memcpy_dtod_async(to.address, from.address, to.bytes, stream)
                }
                Self::Launch(launch) => launch.enqueue(stream, origin),
                Self::Library(call) => {
                    call();
                    Ok(())
                }
            }
        }
    }
}
