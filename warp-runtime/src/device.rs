//! Where arrays live and kernels run.

use std::cell::Cell;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use crate::cuda::Gpu;
use crate::{Error, Result, memory};

/// A processor and its memory. A launch runs on the device of its arrays.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Device(pub(crate) Kind);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Cpu,
    Cuda(u8),
    Debug,
}

thread_local! {
    static CHOSEN: Cell<Option<Device>> = const { Cell::new(None) };
}

impl Device {
    /// The CPU.
    pub const fn cpu() -> Self {
        Self(Kind::Cpu)
    }

    /// Runs each kernel as rustc compiled it, one thread at a time, so that breakpoints work. A race
    /// is an error, and so is a new NaN that reaches an array, in adjoints too.
    pub const fn debug() -> Self {
        Self(Kind::Debug)
    }

    /// The NVIDIA GPU with this number, counted from zero.
    ///
    /// # Errors
    ///
    /// If there is no such GPU, or no driver or NVRTC. The message lists what was tried.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        let too_high = |_| Error::Device(format!("there is no cuda:{ordinal}"));
        let ordinal = ordinal.try_into().map_err(too_high)?;
        Gpu::get(ordinal).map(|_| Self(Kind::Cuda(ordinal)))
    }

    /// The number of the GPU, if it is one.
    pub fn cuda_ordinal(self) -> Option<usize> {
        if let Kind::Cuda(ordinal) = self.0 { Some(ordinal.into()) } else { None }
    }

    /// Whether its memory is the host's.
    #[inline]
    pub fn is_host(self) -> bool {
        !matches!(self.0, Kind::Cuda(_))
    }

    /// Waits for the work that has been launched. On the CPU there never is any.
    ///
    /// # Errors
    ///
    /// The first fault of this thread's launches that it has not been told of.
    pub fn synchronize(self) -> Result<()> {
        match self.0 {
            Kind::Cuda(ordinal) => Gpu::get(ordinal)?.synchronize(),
            _ => Ok(()),
        }
    }

    /// The device that new arrays go to: the one given to [`with_device`], or else the one that
    /// `WP_DEVICE` names, or else the CPU.
    pub fn current() -> Result<Self> {
        static NAMED: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("WP_DEVICE").ok());
        match (CHOSEN.get(), &*NAMED) {
            (Some(device), _) => Ok(device),
            (None, Some(name)) => name.parse(),
            (None, None) => Ok(Self::cpu()),
        }
    }

    /// Returns to the system the memory that is kept for reuse. That is never more than arrays
    /// and tapes once held at one time.
    pub fn release_memory(self) -> Result<()> {
        match self.0 {
            Kind::Cuda(ordinal) => Gpu::get(ordinal)?.release_memory()?,
            _ => memory::release_kept(),
        }
        Ok(())
    }
}

/// Runs `work` with `device` as the one that this thread's new arrays go to.
pub fn with_device<R>(device: Device, work: impl FnOnce() -> R) -> R {
    struct Restore(Option<Device>);
    impl Drop for Restore {
        fn drop(&mut self) {
            CHOSEN.set(self.0);
        }
    }
    let _restore = Restore(CHOSEN.replace(Some(device)));
    work()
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

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Kind::Cpu => f.write_str("cpu"),
            Kind::Debug => f.write_str("debug"),
            Kind::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
