//! Recording: passes links from inputs to outputs, and lists as *entries* the work that tapes follow.
//!
//! A *node* is the contents of an array between two writes. An entry leads from the nodes that it read
//! to new ones for the arrays that it wrote, so a buffer that is reused or updated in place is simply
//! a series of nodes. It shares the buffers that its adjoint will read, so a later write copies them
//! first. Tapes that record one inside another are *levels*, and each lists the entries whose outputs
//! it follows a link to. [`lineage`](crate::lineage) has the model.

mod digest;
mod entry;
mod launch;
mod level;
mod pass;
mod span;
mod state;
pub mod sums;
mod viewpoint;

use std::panic::Location;
use std::sync::Arc;
use std::time::Instant;

use wp_codegen::analysis::Paths;

pub use self::digest::Digest;
pub use self::entry::{Entry, RawOperation, Replayed, Rerun, Step, Tally, Work};
pub use self::launch::run_or_record;
pub use self::level::{Book, Level};
pub use self::pass::{Gradient, Pass};
pub use self::span::{Boundary, Contents, Input, RoundInputs, Span};
pub use self::state::{Kind, TapeState};
pub use self::viewpoint::{Passage, Seen, Viewpoint, WINDOW, depths};
use crate::PerArray;
use crate::backend::Device;
use crate::error::Result;
use crate::kernel::Specialised;
use crate::lineage::{Gap, Levels, Lineage, Node, Session, Sources, Time, Union};

/// The tapes of one thread.
pub struct Recorder {
    /// Those that are recording, outermost first.
    levels: Vec<Level>,
    pub view: Viewpoint,
    /// Those that have recorded here and may go on, which must hear of what the host reads.
    listeners: Vec<Arc<TapeState>>,
    /// Whether the work is hidden from tapes, as a solver's is, whose derivative is given otherwise.
    is_hidden: bool,
}

/// What the output of an operation has from its inputs.
pub struct Derivation {
    pub sources: Sources,
    /// The levels that follow any input, and the node of each input that one does.
    pub followed: Levels,
    pub nodes: PerArray<Option<Node>>,
}

impl Recorder {
    pub const fn new() -> Self {
        Self { levels: Vec::new(), view: Viewpoint::NONE, listeners: Vec::new(), is_hidden: false }
    }

    pub fn hidden() -> Self {
        Self { is_hidden: true, ..Self::new() }
    }

    /// One that records nothing, and tells the same tapes of what the host reads.
    pub fn listening(&self) -> Self {
        Self { listeners: self.listeners.clone(), is_hidden: self.is_hidden, ..Self::new() }
    }

    #[inline]
    pub fn is_recording(&self) -> bool {
        !self.levels.is_empty()
    }

    /// The levels that can follow links, innermost first.
    pub fn window(&mut self) -> impl Iterator<Item = &mut Level> {
        self.levels.iter_mut().rev().take(WINDOW)
    }

    #[inline]
    pub fn level(&mut self, depth: usize) -> &mut Level {
        let position = self.levels.len() - 1 - depth;
        &mut self.levels[position]
    }

    fn update_view(&mut self) {
        let tapes = self.window().map(|level| level.span.tape.clone()).collect();
        self.view = Viewpoint::new(tapes, self.levels.last().map(|level| level.span.clone()));
    }

    /// Starts a level inside the present ones, whose nodes start at `next`.
    pub fn enter(&mut self, tape: &Arc<TapeState>, book: Book, next: Node) {
        let span = Span::new(tape.clone(), self.view.span.clone());
        self.levels.push(Level::new(span, book, next));
        self.update_view();
    }

    pub fn leave(&mut self) -> Level {
        let mut level = self.levels.pop().expect("a level has been entered");
        level.end_fences();
        self.update_view();
        level
    }

    /// Goes on in new spans. An entry that owns arrays calls this first, since it would otherwise own
    /// the span that owns it, and neither would be freed before the tape.
    pub fn renew_spans(&mut self) {
        if self.levels.iter().all(|level| level.digest.is_none()) {
            let mut outer = None;
            for level in &mut self.levels {
                level.renew(outer);
                outer = Some(level.span.clone());
            }
            self.update_view();
        }
    }

    pub fn add_listener(&mut self, tape: &Arc<TapeState>) {
        if self.listeners.len() == self.listeners.capacity() {
            self.listeners.retain(|other| other.is_open());
            self.listeners.sort_unstable_by_key(|other| other.id);
            self.listeners.dedup_by_key(|other| other.id);
            self.listeners.reserve(self.listeners.len());
        }
        self.listeners.push(tape.clone());
    }

    /// Has the tapes that recorded an array hear of this thread's reads, since it is about to use it.
    #[inline]
    pub fn listen_for(&mut self, lineage: &Lineage) {
        for tape in lineage.span.iter().flat_map(|span| span.chain()).map(|span| &span.tape) {
            if !self.is_hidden
                && tape.is_open()
                && !self.listeners.iter().rev().take(WINDOW).any(|it| it.id == tape.id)
            {
                self.add_listener(tape);
            }
        }
    }

    /// Tells the tapes of this thread, and those that recorded the array, that the host read it.
    pub fn note_read(&self, lineage: &Lineage, place: &'static Location<'static>) {
        if let Some(mark) =
            lineage.mark.as_ref().filter(|_| !self.is_recording() && !self.is_hidden)
        {
            mark.note_read(place);
        }
        let writers = lineage.span.iter().flat_map(|span| span.chain()).map(|span| &span.tape);
        for tape in self.listeners.iter().chain(writers).filter(|tape| tape.is_open()) {
            let gap = Gap::HostRead(place);
            tape.note_read(Viewpoint::NONE.see(lineage).links(gap).map(|mut link| {
                link.gap = Some(gap);
                link.used_as = None;
                link.route = link.route.min(crate::lineage::Route::Gradient);
                link
            }));
        }
    }

    /// Notes that what is about to be recorded carries the tangents of `session`.
    pub fn note_session(&mut self, session: &Arc<Session>) {
        for sessions in self.window().map(|level| &mut level.contents.sessions) {
            if !sessions.iter().any(|other| Arc::ptr_eq(other, session)) {
                sessions.push(session.clone());
            }
        }
    }

    /// Where a link is lost that comes into work with this gap for a name.
    #[inline]
    pub fn gap(&self, unrecorded: Gap) -> Gap {
        if self.is_recording() { Gap::OtherTape } else { unrecorded }
    }

    /// Notes that the levels have met an array, and returns its node if any of them follows it.
    #[inline]
    pub fn meet(&mut self, seen: &Seen) -> Option<Node> {
        if !seen.is_current {
            self.listen_for(seen.lineage);
        }
        let node = seen.node().filter(|_| seen.followed != 0)?;
        if let Some(mark) = &seen.lineage.mark {
            depths(seen.askers).for_each(|depth| self.level(depth).meet_input(mark, node));
        }
        if !seen.is_current {
            for depth in depths(seen.witnesses & seen.followed) {
                seen.span_at(depth)
                    .into_iter()
                    .for_each(|span| self.level(depth).read_from(span, &seen.lineage.sources));
            }
        }
        Some(node)
    }

    /// The same for one whose contents are about to be replaced. Unless it is marked, what made them is
    /// of no account, and a scratch array must not tie one step of a loop to the last.
    #[inline]
    pub fn meet_replaced(&mut self, seen: &Seen) {
        if seen.lineage.mark.is_some() {
            self.meet(seen);
        }
    }

    /// Makes array `k`, which `kernel` is about to store to, a [`Boundary`] of each level that has lost one
    /// of its links, and returns its node if there is any such level.
    pub fn open_boundary(
        &mut self,
        seen: &mut Seen,
        kernel: &Specialised,
        k: usize,
    ) -> Option<Node> {
        let unopened = *seen;
        let lost_by = |depth: usize| {
            let links = unopened.sources(Gap::OtherTape);
            links.filter(move |link| viewpoint::can_open(link) && link.followed & 1 << depth == 0)
        };
        let strangers = depths(self.view.public & !seen.witnesses);
        let levels = strangers.filter(|&depth| lost_by(depth).next().is_some());
        let levels = levels.fold(0, |levels, depth| levels | 1 << depth);
        let node = (levels != 0).then(|| seen.node().unwrap_or_else(|| self.new_node(levels)))?;
        for depth in depths(levels) {
            let boundary = Boundary {
                node,
                sources: lost_by(depth).collect(),
                element: kernel.forward.array(k).element.clone(),
                argument: kernel.array_label(k),
            };
            self.level(depth).contents.boundaries.push(boundary);
        }
        seen.open(levels);
        Some(node)
    }

    /// Adds the links of whatever the host could have put into floats that it gave by `host_time`.
    #[inline]
    pub fn add_reads(&self, host_time: Time, union: &mut Union) {
        self.view.tapes.iter().for_each(|tape| tape.add_reads(host_time, union));
    }

    /// Meets the `inputs` of an operation whose floats from the host date from `host_time`.
    pub fn derive<'a>(
        &mut self,
        inputs: impl IntoIterator<Item = &'a Lineage>,
        unrecorded: Gap,
        host_time: Time,
    ) -> Derivation {
        let gap = self.gap(unrecorded);
        let mut union = Union::default();
        let mut followed = 0;
        let mut nodes = PerArray::new();
        for lineage in inputs {
            let seen = self.view.see(lineage);
            seen.pass(Paths::COPY, &mut union, &Passage { gap, bits: gap, argument: || None });
            followed |= seen.followed;
            nodes.push(self.meet(&seen));
        }
        self.add_reads(host_time, &mut union);
        Derivation { sources: union.finish(), followed, nodes }
    }

    /// Notes a write that no tape can follow, after which `lineage` has these `sources`.
    pub fn write_unfollowed(
        &mut self,
        lineage: &mut Lineage,
        sources: &Sources,
        gap: Gap,
        host_time: Time,
    ) {
        self.meet_replaced(&self.view.see(lineage));
        let lost = sources.links().iter().map(|link| link.lost(gap)).collect();
        lineage.write(Some(lost), self.view.span.as_ref(), None, host_time);
    }

    /// A node for an entry of `levels`. It is numbered by the outermost, whose numbers then do not
    /// depend on work that it does not follow.
    #[inline]
    pub fn new_node(&mut self, levels: Levels) -> Node {
        self.level(levels.ilog2() as usize).next.advance()
    }

    /// Gets `levels` ready for an entry that is about to run on `device`. Returns the time, if any
    /// of them is timed.
    #[inline]
    pub fn prepare(&mut self, levels: Levels, device: Device) -> Result<Option<Instant>> {
        if !device.capabilities().is_synchronous {
            self.window().for_each(|level| level.start_fence(device));
        }
        let mut is_timed = false;
        for depth in depths(levels) {
            let level = self.level(depth);
            crate::host::make_room(&mut level.contents.entries, "the entries of a tape")?;
            if let Some(Ok(replays)) = &mut level.contents.replays {
                crate::host::make_room(Arc::make_mut(replays), "the entries of a tape")?;
            }
            is_timed |= level.book.is_timed;
        }
        Ok(is_timed.then(Instant::now))
    }

    /// Has the levels keep the fence behind the work that has just been given to `device`.
    #[inline]
    pub fn keep_fence(&mut self, device: Device) {
        if !device.capabilities().is_synchronous
            && let Some(fence) = device.backend().fence()
        {
            for fences in self.window().map(|level| &mut level.contents.fences) {
                if fences.last().is_none_or(|last| !Arc::ptr_eq(last, &fence)) {
                    fences.push(fence.clone());
                }
            }
        }
    }

    /// Whether any of `levels` keeps what it needs to run its entries again.
    #[inline]
    pub fn keeps_replays(&mut self, levels: Levels) -> bool {
        depths(levels).any(|depth| matches!(self.level(depth).contents.replays, Some(Ok(_))))
    }

    /// Adds an entry that has run on `device` to `levels`, of which there is one at least.
    #[inline]
    pub fn push(
        &mut self,
        levels: Levels,
        work: Work,
        replayed: Option<Replayed>,
        started: Option<Instant>,
        device: Device,
    ) {
        let time = started.map(|started| {
            if let Err(error) = device.synchronize() {
                self.fail(levels, &format_args!("a recorded launch failed: {error}"));
            }
            started.elapsed()
        });
        let entry = Entry { work, time };
        for depth in depths(levels).skip(1) {
            self.level(depth).push(entry.clone(), replayed.clone());
        }
        self.level(levels.trailing_zeros() as usize).push(entry, replayed);
    }

    /// Keeps `levels` from going backward through their present spans.
    #[cold]
    pub fn fail(&mut self, levels: Levels, cause: &dyn std::fmt::Display) {
        depths(levels).for_each(|depth| self.level(depth).contents.fail(|| cause.to_string()));
    }
}
