//! The tangents of forward mode.
//!
//! An array carries its tangent with it, in a buffer that is laid out as its own is. Tangents
//! belong to a *session*, and count only while it runs.

use std::panic::Location;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::{Gap, Lineage, Link, Route, Time, Variable, Version};
use crate::backend::Buffer;
use crate::context;
use crate::error::{Error, Result};

/// One evaluation of a derivative in forward mode.
pub struct Session {
    runs: AtomicUsize,
    /// What the bits of its floats are linked to, since integers have no tangents.
    probe: Variable,
    /// Where the host first assigned to an array that has a tangent, and when and where it read one.
    host_write: OnceLock<&'static Location<'static>>,
    host_read: OnceLock<(Time, &'static Location<'static>)>,
}

#[derive(Clone)]
pub struct Tangent {
    pub session: Arc<Session>,
    pub buffer: Arc<Buffer>,
    pub lineage: Lineage,
}

pub fn too_deep() -> Error {
    Error::Gradient(
        "`jvp` cannot be taken of another `jvp` or of a backward pass; use `hvp`".to_owned(),
    )
}

impl Default for Session {
    fn default() -> Self {
        Self {
            runs: AtomicUsize::new(0),
            probe: Variable::probe(),
            host_write: OnceLock::new(),
            host_read: OnceLock::new(),
        }
    }
}

impl Session {
    /// Runs `work`, during which this session's tangents count.
    pub fn run<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        struct Stop<'a>(&'a Session);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.runs.fetch_sub(1, Relaxed);
            }
        }
        self.runs.fetch_add(1, Relaxed);
        let _stop = Stop(self);
        context::with_tangents(true, work)
    }

    /// Fails if a result with this lineage depends on the inputs in a way that its tangent lacks.
    pub(crate) fn refuse_gaps(&self, lineage: &Lineage) -> Result<()> {
        let mut links = lineage.sources.links().iter();
        let rebuilt = links.find(|link| link.has_variable(self.probe) && link.route != Route::Bits);
        let read = self.host_read.get().filter(|&&(time, _)| time <= lineage.host_time);
        let gap = (self.host_write.get().map(|&place| Gap::HostWrite(place)))
            .or(read.map(|&(_, place)| Gap::HostRead(place)))
            .or(rebuilt.and_then(|link| link.gap));
        gap.map_or(Ok(()), |gap| {
            Err(Error::Gradient(format!("`jvp`: a result depends on the inputs through {gap}")))
        })
    }

    pub(crate) fn is_running(&self) -> bool {
        self.runs.load(Relaxed) > 0
    }

    /// The link of integers that hold the bits of a float with a tangent.
    pub(crate) fn link_to_bits(&self, gap: Gap) -> Link {
        let mut link = Link::to(Version { variable: self.probe, number: 0 }, 0).lost(gap);
        link.route = Route::Bits;
        link
    }

    pub(crate) fn note_host_write(&self, place: &'static Location<'static>) {
        self.host_write.get_or_init(|| place);
    }

    pub(crate) fn note_host_read(&self, place: &'static Location<'static>) {
        self.host_read.get_or_init(|| (Time::tick(), place));
    }

    /// The session of those of `lineages` that have tangents.
    pub(crate) fn of<'a>(lineages: impl Iterator<Item = &'a Lineage>) -> Result<Option<Arc<Self>>> {
        let mut sessions = lineages.filter_map(|lineage| Some(&lineage.live_tangent()?.session));
        match sessions.next() {
            Some(first) if sessions.any(|other| !Arc::ptr_eq(first, other)) => Err(too_deep()),
            first => Ok(first.cloned()),
        }
    }
}

impl Lineage {
    #[inline]
    pub fn live_tangent(&self) -> Option<&Tangent> {
        let counts = |tangent: &&Tangent| tangent.session.is_running() && context::has_tangents();
        self.tangent.as_deref().filter(counts)
    }
}
