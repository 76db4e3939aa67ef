//! One tape, while it records.

use std::panic::Location;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::{Contents, Digest, Entry, Input, Kind, Replayed, RoundInputs, Span};
use crate::backend::Device;
use crate::lineage::{Mark, Node, Sources, Time, Union, Version};

/// What a tape keeps from one recording to the next. A *round* is its recordings up to a backward pass.
pub struct Book {
    pub spans: Vec<Weak<Span>>,
    /// `None` until it has recorded.
    pub inputs: Option<Arc<RoundInputs>>,
    pub round: u64,
    /// How many recordings it has begun, and where the latest did.
    pub recordings: u64,
    pub place: &'static Location<'static>,
    pub is_timed: bool,
}

impl Default for Book {
    #[track_caller]
    fn default() -> Self {
        Self {
            spans: Vec::new(),
            inputs: None,
            round: 0,
            recordings: 0,
            place: Location::caller(),
            is_timed: false,
        }
    }
}

pub struct Level {
    pub span: Arc<Span>,
    pub contents: Contents,
    pub book: Book,
    /// Its next node.
    pub next: Node,
    /// What it has recorded in the steps of a checkpoint, if it is in one.
    pub digest: Option<Digest>,
    /// The versions among the span's inputs.
    met: FxHashSet<Version>,
    /// The devices on which the span's work has fences of its own.
    fenced: SmallVec<Device, 1>,
}

fn empty_contents(span: &Span) -> Contents {
    let mut contents = Contents::default();
    let is_nested = span.outer.is_some() || span.tape.kind == Kind::Standing;
    contents.replays = is_nested.then(|| Ok(Arc::default()));
    contents
}

impl Level {
    pub fn new(span: Arc<Span>, book: Book, next: Node) -> Self {
        Self {
            contents: empty_contents(&span),
            span,
            book,
            next,
            digest: None,
            met: FxHashSet::default(),
            fenced: SmallVec::new(),
        }
    }

    /// Ends its span, and returns its book.
    pub fn finish(mut self) -> Book {
        self.publish(Contents::default());
        self.book
    }

    /// Ends its span, and goes on in a new one inside `outer`.
    pub fn renew(&mut self, outer: Option<Arc<Span>>) {
        let span = Span::new(self.span.tape.clone(), outer);
        self.publish(empty_contents(&span));
        self.span = span;
        self.met.clear();
    }

    fn publish(&mut self, next: Contents) {
        let mut contents = std::mem::replace(&mut self.contents, next);
        contents.round = self.book.round;
        contents.round_inputs.clone_from(&self.book.inputs);
        contents.started = self.span.started;
        contents.ended = Time::end_recording();
        if contents.round > 1 {
            contents.release_spent();
        }
        *self.span.contents() = Some(Arc::new(contents));
        let spans = &mut self.book.spans;
        if spans.len() == spans.capacity() {
            spans.retain(|span| span.strong_count() > 0);
            spans.reserve(spans.len());
        }
        spans.push(Arc::downgrade(&self.span));
    }

    /// Keeps earlier work on `device` from behind this level's fences.
    pub fn start_fence(&mut self, device: Device) {
        if !self.fenced.contains(&device) {
            device.backend().end_fence();
            self.fenced.push(device);
        }
    }

    /// The same for later work.
    pub fn end_fences(&mut self) {
        self.fenced.drain(..).for_each(|device| device.backend().end_fence());
    }

    #[inline]
    pub fn meet_input(&mut self, mark: &Mark, node: Node) {
        let latest = self.contents.inputs.last();
        if latest.is_none_or(|input| input.version != mark.value.version)
            && self.met.insert(mark.value.version)
        {
            self.add_input(mark, node);
        }
    }

    fn add_input(&mut self, mark: &Mark, node: Node) {
        let is_stable = self.digest.as_ref().is_none_or(|digest| digest.is_stable(node));
        let input = Input {
            version: mark.value.version,
            is_held: mark.is_latest() && self.span.tape.kind != Kind::Standing,
            token: Arc::downgrade(&mark.token),
            node: is_stable.then_some(node),
            met: Time::tick(),
            round: self.book.round,
            recording: self.book.recordings,
            place: self.book.place,
        };
        if let Some(inputs) = &self.book.inputs {
            inputs.all().entry((input.version, input.round)).or_insert_with(|| input.clone());
        }
        self.contents.inputs.push(input);
    }

    /// Notes that an entry reads a node that `span` made, which has these `sources`.
    pub fn read_from(&mut self, span: &Arc<Span>, sources: &Sources) {
        const RECENT: usize = 8;
        if self.book.round > 1 {
            let mut union = Union::default();
            union.include(&self.contents.carried);
            union.include(sources);
            let carried = union.finish();
            drop(union);
            self.contents.carried = carried;
        }
        let earlier = &mut self.contents.earlier;
        let is_same = |other| Arc::ptr_eq(other, span);
        if !is_same(&self.span) && !earlier.iter().rev().take(RECENT).any(is_same) {
            earlier.push(span.clone());
        }
    }

    #[inline]
    pub fn push(&mut self, entry: Entry, replayed: Option<Replayed>) {
        if let Some(digest) = &mut self.digest {
            entry.step().digest(digest);
        }
        if let Some(Ok(replays)) = &mut self.contents.replays {
            Arc::make_mut(replays).extend(replayed);
        }
        self.contents.entries.push(entry);
    }

    /// Notes that a backward pass through this span has no derivative, for this reason.
    pub fn stop_replays(&mut self, cause: &'static str) {
        if let Some(replays @ Ok(_)) = &mut self.contents.replays {
            *replays = Err(cause);
        }
    }
}
