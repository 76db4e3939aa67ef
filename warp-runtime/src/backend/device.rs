//! Where arrays live and kernels run.

use std::fmt;

use super::Backend;
use crate::error::Result;

/// A processor and its memory. A launch runs on the device of its arrays.
#[derive(Clone, Copy)]
pub struct Device(pub(crate) &'static Description);

/// All there is to a device. Each has one, in a static.
pub struct Description {
    /// Its kind, as `WP_DEVICE` spells it.
    pub name: &'static str,
    /// Its number, if there may be several of its kind.
    pub ordinal: Option<u8>,
    pub capabilities: Capabilities,
    pub backend: &'static dyn Backend,
}

/// How devices differ, as far as the rest of the run time cares.
#[derive(Clone, Copy)]
pub struct Capabilities {
    /// Its memory is the host's.
    pub is_host: bool,
    /// A command has finished when it returns, so the device has no fences.
    pub is_synchronous: bool,
    /// The same command on the same data gives the same bits.
    pub is_repeatable: bool,
    /// It gains from optimistic products, and says at once when they give a NaN.
    pub has_optimistic_products: bool,
    /// rustc's build of a kernel runs after the device's own, and gives the result.
    pub runs_rustc_build: bool,
    /// Its code may load this many aligned bytes at once, or else single numbers.
    pub alignment: Option<usize>,
}

impl Device {
    #[inline]
    pub(crate) fn backend(self) -> &'static dyn Backend {
        self.0.backend
    }

    #[inline]
    pub(crate) fn capabilities(self) -> Capabilities {
        self.0.capabilities
    }

    /// Whether its memory is the host's.
    #[inline]
    pub fn is_host(self) -> bool {
        self.0.capabilities.is_host
    }

    /// Waits for the work that has been launched. On the CPU there never is any.
    ///
    /// # Errors
    ///
    /// The first fault of this thread's launches that it has not been told of.
    pub fn synchronize(self) -> Result<()> {
        self.backend().synchronize()
    }

    /// Returns to the system the memory that is kept for reuse. That is never more than arrays
    /// and tapes once held at one time.
    pub fn release_memory(self) -> Result<()> {
        self.backend().release_memory()
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Device {}

// A backend keeps its state behind locks, and leaves it whole when a caller unwinds.
impl std::panic::UnwindSafe for Device {}
impl std::panic::RefUnwindSafe for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0.name)?;
        self.0.ordinal.map_or(Ok(()), |ordinal| write!(f, ":{ordinal}"))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
