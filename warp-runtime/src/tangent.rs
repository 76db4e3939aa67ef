//! Forward mode across launches.
//!
//! An array carries its tangent with it, in a buffer that is laid out as its own is. A launch that
//! reads such an array runs the kernel's dual instead, on any host thread. Tangents belong to a
//! *session*, and count only while it runs.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::kernel::Specialised;
use crate::launch::{Borrow, PerArray, access, run_or_record};
use crate::memory::Buffer;
use crate::tape::{self, Lineage};
use crate::{Arguments, Error, RawArray, Result};

thread_local! {
    pub(crate) static IGNORES_TANGENTS: Cell<bool> = const { Cell::new(false) };
}

/// One evaluation of a derivative in forward mode.
#[derive(Default)]
pub struct Session {
    runs: AtomicUsize,
    has_lost_a_tangent: AtomicBool,
}

#[derive(Clone)]
pub(crate) struct Tangent {
    pub session: Arc<Session>,
    pub buffer: Arc<Buffer>,
    pub lineage: Lineage,
}

pub(crate) fn too_deep() -> Error {
    Error::Gradient(
        "`jvp` cannot be taken of another `jvp` or of a backward pass; use `hvp`".to_owned(),
    )
}

impl Session {
    /// Runs `work`, during which this session's tangents count.
    pub fn run<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        struct Stop<'a>(&'a Session, bool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.runs.fetch_sub(1, Relaxed);
                IGNORES_TANGENTS.set(self.1);
            }
        }
        self.runs.fetch_add(1, Relaxed);
        let _stop = Stop(self, IGNORES_TANGENTS.replace(false));
        let result = work()?;
        match self.has_lost_a_tangent.load(Relaxed) {
            true => Err(Error::Gradient(
                "the host assigned to an element of an array that has a tangent; use `set`"
                    .to_owned(),
            )),
            false => Ok(result),
        }
    }

    pub(crate) fn is_running(&self) -> bool {
        self.runs.load(Relaxed) > 0
    }

    pub(crate) fn note_loss(&self) {
        self.has_lost_a_tangent.store(true, Relaxed);
    }

    /// The session of those of `arrays` that have tangents.
    pub(crate) fn of<'a>(arrays: impl Iterator<Item = &'a RawArray>) -> Result<Option<Arc<Self>>> {
        let mut sessions = arrays.filter_map(|array| Some(&array.lineage.live_tangent()?.session));
        match sessions.next() {
            Some(first) if sessions.any(|other| !Arc::ptr_eq(first, other)) => Err(too_deep()),
            first => Ok(first.cloned()),
        }
    }
}

impl Lineage {
    #[inline]
    pub(crate) fn live_tangent(&self) -> Option<&Tangent> {
        self.tangent
            .as_deref()
            .filter(|tangent| tangent.session.is_running() && !IGNORES_TANGENTS.get())
    }
}

impl RawArray {
    /// Its tangent, unless that is zero.
    pub fn tangent(&self) -> Option<Self> {
        let Tangent { buffer, lineage, .. } = self.lineage.live_tangent()?.clone();
        Some(Self { buffer, lineage, shape: self.shape.clone(), view: self.view.clone() })
    }

    /// Removes its tangent, which must be that of `session` if it has one, and returns it.
    pub fn take_tangent(&mut self, session: &Arc<Session>) -> Result<Option<Self>> {
        if self
            .lineage
            .live_tangent()
            .is_some_and(|tangent| !Arc::ptr_eq(&tangent.session, session))
        {
            return Err(too_deep());
        }
        let tangent = self.tangent();
        self.lineage.tangent = None;
        Ok(tangent)
    }

    /// Gives it a tangent, unless either has one already.
    ///
    /// # Safety
    ///
    /// The two have one element type.
    pub unsafe fn set_tangent(&mut self, session: &Arc<Session>, tangent: Self) -> Result<()> {
        if [&*self, &tangent].iter().any(|array| array.lineage.live_tangent().is_some()) {
            return Err(too_deep());
        }
        assert!(
            self.shape == tangent.shape
                && self.layout() == tangent.layout()
                && self.storage_len() == tangent.storage_len()
        );
        let Self { buffer, lineage, .. } = tangent.to(self.device())?;
        self.lineage.tangent =
            Some(Box::new(Tangent { session: session.clone(), buffer, lineage }));
        Ok(())
    }
}

/// Runs the dual of `kernel`, or else the kernel if it reads no tangent.
///
/// # Safety
///
/// `kernel` was specialised for `args`.
pub(crate) unsafe fn launch(kernel: &'static Specialised, args: &mut Arguments) -> Result<()> {
    let has_tangent = |k: usize| {
        args.is_input(k, kernel) && args.arrays[k].get().lineage.live_tangent().is_some()
    };
    let tracked: PerArray<_> = (0..args.arrays.len()).map(has_tangent).collect();
    let inputs = args.arrays.iter().zip(&tracked).filter(|(_, is_tracked)| **is_tracked);
    let Some(session) = Session::of(inputs.map(|(array, _)| array.get()))? else {
        // SAFETY: the caller vouches for the kernel.
        return unsafe { run_or_record(kernel, args) };
    };
    let (dual, active) = kernel.dual(&tracked)?;
    tape::note_session(&session);

    let is_written = |k: usize| access(&kernel.forward, k).is_written();
    let mut tangents = PerArray::new();
    for &k in active {
        let (array, is_replaced) =
            (args.arrays[k].get(), args.replaces(k, access(&kernel.forward, k)));
        let (device, bytes) = (array.device(), array.buffer.bytes());
        let element = &kernel.forward.function.signature.arrays.as_values_slice()[k].element;
        // A dual writes only the tangents of floats.
        let is_replaced = is_replaced && element.leaves.iter().all(|leaf| leaf.ty.is_float());
        let fresh = || {
            let buffer = if is_replaced {
                Buffer::unwritten(device, bytes, element, None)
            } else {
                Buffer::zeroed(device, bytes)
            };
            Ok::<_, Error>(RawArray { buffer: buffer?, ..array.detached() })
        };
        tangents.push(array.tangent().filter(|_| tracked[k]).map_or_else(fresh, Ok)?);
    }
    // With no other owner, a tangent can be written in place.
    active
        .iter()
        .filter(|&&k| is_written(k))
        .for_each(|&k| args.arrays[k].get_mut().lineage.tangent = None);

    let mut extended = args.reborrow();
    extended.arrays.extend(tangents.iter_mut().map(Borrow::Exclusive));
    // SAFETY: the dual takes these arrays next, each with the type and the layout of its primal.
    let result = unsafe { run_or_record(dual, &mut extended) };
    drop(extended);
    for (&k, RawArray { buffer, lineage, .. }) in active.iter().zip(tangents) {
        // After a failure, a new buffer may not have been written.
        if is_written(k) && (result.is_ok() || tracked[k]) {
            args.arrays[k].get_mut().lineage.tangent =
                Some(Box::new(Tangent { session: session.clone(), buffer, lineage }));
        }
    }
    result
}
