//! The list of devices. Each has a folder, and nothing else in the run time names one.

mod cpu;
#[cfg(feature = "cuda")]
pub mod cuda;
mod debug;
mod on_host;

use std::str::FromStr;

use crate::backend::Device;
use crate::error::{Error, Result};

impl Device {
    /// The CPU.
    pub const fn cpu() -> Self {
        Self(&cpu::CPU)
    }

    /// Runs each kernel as rustc compiled it, one thread at a time, so that breakpoints work. A race
    /// is an error, and so is a new NaN that reaches an array, in adjoints too.
    pub const fn debug() -> Self {
        Self(&debug::DEBUG)
    }

    /// The NVIDIA GPU with this number, counted from zero.
    ///
    /// # Errors
    ///
    /// If there is no such GPU, or no driver or NVRTC. The message lists what was tried.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        cfg_select! {
            feature = "cuda" => cuda::open(ordinal),
            _ => Err(Error::Device(format!(
                "there is no cuda:{ordinal}: `wp` was built without its `cuda` feature"
            ))),
        }
    }

    /// The number of the GPU, if it is one.
    pub fn cuda_ordinal(self) -> Option<usize> {
        self.0.ordinal.filter(|_| self.0.name == "cuda").map(usize::from)
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "cpu" => Ok(Self::cpu()),
            "debug" => Ok(Self::debug()),
            "cuda" => Self::cuda(0),
            _ if let Some(Ok(ordinal)) = name.strip_prefix("cuda:").map(str::parse) => {
                Self::cuda(ordinal)
            }
            _ => Err(Error::Device(format!(
                "there is no device `{name}`; use `cpu`, `debug`, `cuda` or `cuda:1`"
            ))),
        }
    }
}
