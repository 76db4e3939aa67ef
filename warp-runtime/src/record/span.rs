//! What one call of `record` leaves behind.
//!
//! The arrays that a recording wrote own its span, and a span owns the earlier ones that it read
//! from. So a tape that serves a whole training loop holds only what some array still leads back to.
//! Dropping the tape empties its spans, whoever owns them.

use std::panic::Location;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use rustc_hash::{FxHashMap, FxHashSet};
use wp_codegen::ir::Element;

use super::{Entry, Replayed, TapeState};
use crate::backend::Fence;
use crate::context;
use crate::error::{Error, Result};
use crate::kernel::Label;
use crate::lineage::{Link, Node, Session, Sources, Time, Token, Version};

pub struct Span {
    pub tape: Arc<TapeState>,
    /// The span of the tape that was recording around this one.
    pub outer: Option<Arc<Span>>,
    pub started: Time,
    /// Whether it was a checkpoint's rerun, and is over. Arrays that it wrote are on no tape.
    is_void: AtomicBool,
    /// `None` until it ends, and again once its tape is dropped.
    contents: Mutex<Option<Arc<Contents>>>,
}

// Its contents are whole whenever they can be reached, and never change.
impl std::panic::UnwindSafe for Span {}
impl std::panic::RefUnwindSafe for Span {}

#[derive(Default)]
pub struct Contents {
    pub entries: Vec<Entry>,
    /// The entries as they can be run again, for a tape around this one to differentiate a backward
    /// pass. The error says why it cannot, and is `None` if there is no such tape.
    pub replays: Option<Result<Arc<Vec<Replayed>>, &'static str>>,
    /// The spans that made nodes which the entries read.
    pub earlier: Vec<Arc<Span>>,
    pub inputs: Vec<Input>,
    pub boundaries: Vec<Boundary>,
    /// The links of what it read from other spans, unless it is of the first round.
    pub carried: Sources,
    /// The links of the boundaries in earlier spans that it has let go of.
    pub abandoned: Sources,
    /// What will tell whether its launches have faulted, on devices that report that late.
    pub fences: Vec<Arc<dyn Fence>>,
    /// The sessions whose tangents it has recorded.
    pub sessions: Vec<Arc<Session>>,
    /// Why the entries do not describe what happened, if they do not.
    pub failure: Option<String>,
    /// Which round of its tape it belongs to, counted from one. A standing span has zero.
    pub round: u64,
    pub round_inputs: Option<Arc<RoundInputs>>,
    pub started: Time,
    pub ended: Time,
}

/// A version that a recording met, and had not seen written.
#[derive(Clone)]
pub struct Input {
    pub version: Version,
    /// Whether the array that is its variable had it then. Otherwise only a clone or a copy did.
    pub is_held: bool,
    pub token: Weak<Token>,
    /// `None` if a checkpoint's step marked it, so that it is another array when the step runs again.
    pub node: Option<Node>,
    pub met: Time,
    pub round: u64,
    /// Which of the tape's recordings that was, counted from one, and where.
    pub recording: u64,
    pub place: &'static Location<'static>,
}

/// The versions that a round has met, each as it first did, and those of earlier rounds that can still
/// be asked for.
#[derive(Default)]
pub struct RoundInputs(Mutex<FxHashMap<(Version, u64), Input>>);

impl RoundInputs {
    pub fn all(&self) -> MutexGuard<'_, FxHashMap<(Version, u64), Input>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Those that the next round starts with: of each version, the first meeting.
    pub fn next_round(&self) -> Self {
        let mut first = FxHashMap::<Version, Input>::default();
        for input in self.all().values().filter(|input| input.token.strong_count() > 0) {
            let known = first.entry(input.version).or_insert_with(|| input.clone());
            if input.met < known.met {
                known.clone_from(input);
            }
        }
        Self(Mutex::new(first.into_values().map(|it| ((it.version, it.round), it)).collect()))
    }
}

/// Contents with lost links that a recording began to overwrite. Only their gradient can tell whether
/// any of them are left and matter, so the links count as followed unless that is not zero.
#[derive(Clone)]
pub struct Boundary {
    pub node: Node,
    pub sources: Sources,
    pub element: Arc<Element>,
    pub argument: Label,
}

impl Span {
    pub fn new(tape: Arc<TapeState>, outer: Option<Arc<Self>>) -> Arc<Self> {
        Arc::new(Self {
            tape,
            outer,
            started: Time::start_recording(),
            is_void: AtomicBool::new(false),
            contents: Mutex::new(None),
        })
    }

    /// It and the spans around it, innermost first.
    pub fn chain(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        std::iter::successors(Some(self), |span| span.outer.as_ref())
    }

    pub fn is_void(&self) -> bool {
        self.is_void.load(Relaxed)
    }

    /// Whether any tape that recorded it can still go backward through it.
    pub fn is_alive(self: &Arc<Self>) -> bool {
        self.chain().any(|span| span.tape.is_recording() || span.contents().is_some())
    }

    pub fn make_void(&self) {
        self.is_void.store(true, Relaxed);
    }

    pub fn contents(&self) -> MutexGuard<'_, Option<Arc<Contents>>> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Contents {
    pub fn fail(&mut self, cause: impl FnOnce() -> String) {
        self.failure.get_or_insert_with(cause);
    }

    /// Lets go of the spans of earlier rounds that lead to no input which can still be asked for. A
    /// state or a scratch array would otherwise tie each step of a training loop to all before it.
    pub fn release_spent(&mut self) {
        let mut abandoned = Vec::<Link>::new();
        let round = self.round;
        self.earlier.retain(|span| {
            let is_old = span.contents().as_ref().is_some_and(|it| (1..round).contains(&it.round));
            let spent = is_old.then(|| spent_behind(span)).flatten();
            for contents in spent.iter().flatten() {
                let boundaries = contents.boundaries.iter().map(|boundary| &boundary.sources);
                abandoned.extend(boundaries.chain([&contents.abandoned]).flat_map(Sources::links));
            }
            spent.is_none()
        });
        abandoned.retain(|link| self.carried.links().iter().any(|it| it.overlaps(link)));
        self.abandoned = abandoned.into_iter().collect();
    }

    pub fn refuse_if_failed(&self) -> Result<()> {
        let fault = || self.fences.iter().find_map(|fence| fence.fault());
        let cause = self
            .failure
            .clone()
            .or_else(|| Some(format!("a recorded launch failed: {}", fault()?)));
        cause.map_or(Ok(()), |cause| {
            Err(Error::Gradient(format!("this tape cannot run backward: {cause}")))
        })
    }
}

/// The contents of `span` and of all that it leads back to, unless any has an input that can be asked for.
fn spent_behind(span: &Arc<Span>) -> Option<Vec<Arc<Contents>>> {
    let mut visited = FxHashSet::default();
    let mut waiting = vec![span.clone()];
    let mut spent = Vec::new();
    while let Some(span) = waiting.pop() {
        if visited.insert(span.started.0) {
            let contents = span.contents().clone()?;
            if contents.inputs.iter().any(|input| input.token.strong_count() > 0) {
                return None;
            }
            waiting.extend(contents.earlier.iter().cloned());
            spent.push(contents);
        }
    }
    Some(spent)
}

impl Drop for Contents {
    /// A loop that records each step apart makes a chain that is too long to drop by recursion.
    fn drop(&mut self) {
        if !self.entries.is_empty() {
            context::discard((std::mem::take(&mut self.entries), self.replays.take()));
        }
        while let Some(span) = self.earlier.pop() {
            if let Some(span) = Arc::into_inner(span)
                && let Some(mut contents) = span.contents().take().and_then(Arc::into_inner)
            {
                self.earlier.append(&mut contents.earlier);
            }
        }
    }
}
