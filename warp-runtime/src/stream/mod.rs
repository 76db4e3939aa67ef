//! The way of every command: into a capture if there is one, or else through the gate to its device.

mod capture;
pub mod gate;

use std::sync::Arc;

use wp_codegen::ir::{Element, Scalar};

pub use self::capture::{Capture, Listed, Slot, Source};
use crate::backend::{Action, Buffer, Command, Device, Outcome};
use crate::error::{Error, Result};

/// While it captures, its new buffers are only planned, and its commands only listed.
pub struct Stream {
    pub capture: Option<Box<Capture>>,
}

impl Stream {
    #[inline]
    pub fn is_capturing(&self) -> bool {
        self.capture.is_some()
    }

    /// # Safety
    ///
    /// As for [`gate::run`].
    #[inline]
    pub unsafe fn submit(&mut self, command: Command) -> Result<Outcome> {
        if let Some(capture) = &mut self.capture {
            return capture.list(command).map(|()| Outcome::Done);
        }
        if let Action::Launch(launch) = command.action
            && launch.journal.is_some_and(capture::is_planned)
        {
            let cause = "a tape that recorded inside a capture goes backward only there";
            return Err(Error::Capture(cause.to_owned()));
        }
        // SAFETY: the caller's guarantees are passed on.
        unsafe { gate::run(command) }
    }

    /// Whether a command may write `buffer` in place. A capture writes only what it has planned.
    #[inline]
    pub fn is_writable(&self, buffer: &mut Arc<Buffer>) -> bool {
        match &self.capture {
            Some(capture) => capture.owns(buffer) && Arc::strong_count(buffer) == 1,
            None => buffer.is_exclusive(),
        }
    }

    #[inline]
    fn allocate(
        &mut self,
        device: Device,
        bytes: usize,
        zeroed: bool,
        replaces: Option<&Arc<Buffer>>,
    ) -> Result<Arc<Buffer>> {
        match &mut self.capture {
            Some(capture) => capture.plan(device, bytes, zeroed, replaces),
            None => Buffer::allocate(device, bytes, zeroed).map(Arc::new),
        }
    }

    pub fn zeroed(&mut self, device: Device, bytes: usize) -> Result<Arc<Buffer>> {
        self.allocate(device, bytes, true, None)
    }

    /// A buffer that a launch is about to fill with `element`s, perhaps in the place of another.
    #[inline]
    pub fn unwritten(
        &mut self,
        device: Device,
        bytes: usize,
        element: &Element,
        replaces: Option<&Arc<Buffer>>,
    ) -> Result<Arc<Buffer>> {
        // A GPU's fault, or a graph's, is found too late to withhold the buffer.
        self.allocate(device, bytes, has_bools(element), replaces)
    }

    /// The same, which is `spare` if that has the size and the device, and no other owner.
    #[inline]
    pub fn reused(
        &mut self,
        spare: Option<Arc<Buffer>>,
        device: Device,
        bytes: usize,
        element: &Element,
    ) -> Result<Arc<Buffer>> {
        match spare.filter(|it| it.bytes() == bytes && it.device() == device && it.is_exclusive()) {
            Some(spare) if !self.is_capturing() && !has_bools(element) => Ok(spare),
            _ => self.unwritten(device, bytes, element, None),
        }
    }

    /// A copy of `buffer` that is writable.
    pub fn duplicate(&mut self, buffer: &Arc<Buffer>) -> Result<Arc<Buffer>> {
        let copy = self.allocate(buffer.device(), buffer.bytes(), false, Some(buffer))?;
        let command = Command { action: Action::Fill, buffers: &[Some(&copy), Some(buffer)] };
        // SAFETY: the copy is new.
        unsafe { self.submit(command) }?;
        Ok(copy)
    }

    /// Copies `buffer`, unless it is writable already.
    #[inline]
    pub fn make_writable(&mut self, buffer: &mut Arc<Buffer>) -> Result<()> {
        if !self.is_writable(buffer) {
            *buffer = self.duplicate(buffer)?;
        }
        Ok(())
    }
}

/// Whether some bytes are no valid `element`.
#[inline]
fn has_bools(element: &Element) -> bool {
    element.leaves.iter().any(|leaf| leaf.ty == Scalar::Bool)
}
