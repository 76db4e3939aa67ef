//! The host's reads and writes, which no tape can record and every tape must hear of.

use std::mem::MaybeUninit;
use std::panic::Location;
use std::sync::Arc;

use super::RawArray;
use crate::error::{Error, Result};
use crate::lineage::{Gap, Time};
use crate::{context, debug};

impl RawArray {
    /// Tells tapes and `jvp` that the caller's caller reads the elements.
    #[inline]
    #[track_caller]
    pub fn note_read(&self) {
        if self.lineage.has_links() || self.lineage.tangent.is_some() {
            self.note_tracked_read(Location::caller());
        }
    }

    fn note_tracked_read(&self, place: &'static Location<'static>) {
        if debug::is_in_kernel() {
            return;
        }
        let tangent = self.lineage.live_tangent();
        tangent.inspect(|tangent| tangent.session.note_host_read(place));
        if self.lineage.has_links() {
            context::with(|work| work.recorder.note_read(&self.lineage, place));
        }
    }

    /// Copies its storage from `start` on into `destination`, whose memory is then initialised.
    #[track_caller]
    pub fn read<T: Copy>(&self, start: usize, destination: &mut [MaybeUninit<T>]) -> Result<()> {
        self.note_read();
        // SAFETY: an exclusive slice is valid for writes of its size, and is not the buffer.
        unsafe {
            self.buffer.download(
                start * size_of::<T>(),
                size_of_val(destination),
                destination.as_mut_ptr().cast(),
            )
        }
    }

    /// Replaces every element. On a tape, the array becomes a constant.
    ///
    /// # Safety
    ///
    /// `T` must be the type of the elements.
    pub unsafe fn overwrite<T: Copy>(&mut self, values: &[T]) -> Result<()> {
        if values.len() != self.count() {
            let cause =
                format!("{} values do not fill an array of shape {:?}", values.len(), self.shape);
            return Err(Error::shape("copy_from_slice", cause));
        }
        if self.view.is_some() {
            let own = Self::from_slice(self.device(), values)?;
            context::with(|work| work.recorder.meet(&work.recorder.view.see(&self.lineage)));
            self.move_to(Self { shape: self.shape.clone(), ..own });
        } else {
            let is_in_place =
                self.buffer.is_exclusive() && !context::with(|work| work.stream.is_capturing());
            match Arc::get_mut(&mut self.buffer).filter(|_| is_in_place) {
                // SAFETY: the slice has as many elements as the buffer, which is borrowed exclusively.
                Some(buffer) => unsafe { buffer.upload(values.as_ptr().cast()) }?,
                None => self.buffer = Self::from_slice(self.device(), values)?.buffer,
            }
        }
        context::with(|context::Work { recorder, .. }| {
            let sources = recorder.derive([], Gap::OtherTape, Time::now()).sources;
            recorder.write_unfollowed(&mut self.lineage, &sources, Gap::OtherTape, Time::now());
        });
        Ok(())
    }

    /// The address of its storage, aligned for its elements, for the host to read.
    #[inline]
    #[track_caller]
    pub fn host_address(&self) -> Result<*const u8> {
        self.note_read();
        Ok(self.buffer.on_host()?)
    }

    /// The same for the host to read and write, for as long as the array stays borrowed.
    #[track_caller]
    pub fn host_address_mut(&mut self) -> Result<*mut u8> {
        self.unshare()?;
        let address = self.buffer.on_host()?;
        if !debug::is_in_kernel() {
            self.note_read();
            self.note_write(Location::caller());
        }
        Ok(address)
    }

    fn note_write(&mut self, place: &'static Location<'static>) {
        let lineage = &mut self.lineage;
        lineage.live_tangent().inspect(|tangent| tangent.session.note_host_write(place));
        if !lineage.has_links() {
            return lineage.write(None, None, None, Time::now());
        }
        context::with(|context::Work { recorder, .. }| {
            let gap = Gap::HostWrite(place);
            let sources = recorder.view.see(lineage).links(gap).collect();
            recorder.write_unfollowed(lineage, &sources, gap, Time::now());
        });
    }
}
