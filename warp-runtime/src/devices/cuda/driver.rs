//! Loads the driver. cudarc panics on a missing library or symbol, so both are looked for first.

use std::sync::LazyLock;

use cudarc::driver::{DriverError, result, sys};

use crate::error::{Error, Result};

const OLDEST_MAJOR: u32 = 12;

/// Every function of the driver that is called. The tests' stand-in has these and no others.
const SYMBOLS: &str = "cuInit cuDriverGetVersion cuGetErrorString cuDeviceGetCount cuDeviceGet \
    cuDeviceGetAttribute cuDevicePrimaryCtxRetain cuCtxSetCurrent cuDeviceGetDefaultMemPool \
    cuMemPoolSetAttribute cuMemPoolTrimTo cuMemAllocAsync cuMemFreeAsync cuMemHostAlloc \
    cuMemHostGetDevicePointer_v2 cuMemsetD8Async cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 \
    cuMemcpyDtoDAsync_v2 cuStreamCreate cuStreamDestroy_v2 cuStreamSynchronize \
    cuStreamBeginCapture_v2 cuStreamEndCapture cuGraphInstantiateWithFlags cuGraphLaunch \
    cuGraphDestroy cuGraphExecDestroy cuModuleLoadData cuModuleGetFunction cuLaunchKernel";

/// One of the driver's objects.
pub struct Handle<T>(pub *mut T);

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

// SAFETY: the driver's objects may be used from any thread, and are never read through this pointer.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

#[derive(Clone, Copy)]
pub struct Driver {
    /// The newest major version of CUDA that it runs.
    pub major: u32,
    pub devices: i32,
}

impl Driver {
    pub fn get() -> Result<Self> {
        static DRIVER: LazyLock<Result<Driver, String>> = LazyLock::new(Driver::load);
        DRIVER.clone().map_err(|cause| Error::Device(format!("CUDA is not available: {cause}")))
    }

    fn load() -> Result<Self, String> {
        // SAFETY: a library of this name is NVIDIA's driver, which is safe to load.
        let Some(library) = (unsafe { sys::is_culib_present().then(|| sys::culib()) }) else {
            let mut names =
                cudarc::get_lib_name_candidates(if cfg!(windows) { "nvcuda" } else { "cuda" });
            names.sort();
            names.dedup();
            return Err(format!("NVIDIA's driver was not found; tried {}", names.join(", ")));
        };
        // SAFETY: the symbols are only looked up.
        let is_missing = |name: &&str| unsafe { library.get::<*const ()>(*name) }.is_err();
        let missing: Vec<_> = SYMBOLS.split_whitespace().filter(is_missing).collect();
        if !missing.is_empty() {
            return Err(format!("the driver lacks {}; update it", missing.join(", ")));
        }

        let mut version = 0;
        let start = result::init()
            // SAFETY: the version is written to a local.
            .and_then(|()| unsafe { sys::cuDriverGetVersion(&raw mut version) }.result())
            .and_then(|()| result::device::get_count());
        let devices =
            start.map_err(|error| format!("the driver did not start: {}", describe(error)))?;
        let major = version as u32 / 1000;
        if major < OLDEST_MAJOR {
            return Err(format!(
                "the driver is for CUDA {major}, and {OLDEST_MAJOR} or later is needed"
            ));
        }
        Ok(Self { major, devices })
    }
}

fn describe(error: DriverError) -> String {
    let text = error.error_string().map(|text| text.to_string_lossy());
    format!("{} (error {})", text.unwrap_or("unknown".into()), error.0 as u32)
}

#[cold]
pub fn failure(ordinal: u8, action: &str, error: DriverError) -> Error {
    match error.0 {
        sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
            Error::OutOfMemory(format!("{action} on cuda:{ordinal}"))
        }
        _ => Error::Device(format!("cuda:{ordinal} failed in {action}: {}", describe(error))),
    }
}
