//! Some steps of a loop, and what it takes to record them again.

use std::ops::Range;
use std::sync::Arc;

use super::{Body, Run};
use crate::array::RawArray;
use crate::backend::{Buffer, Outcome};
use crate::context;
use crate::error::{Error, Result};
use crate::lineage::{Lineage, Node, Session};
use crate::record::{Book, Digest, Level, Pass, Step, Tally, TapeState};

pub(super) struct Segment<B: Body> {
    body: Arc<B>,
    pub steps: Range<usize>,
    /// What the tape of its steps takes, and what that may take when they run again.
    pub cost: usize,
    pub budget: usize,
    snapshot: B::State,
    buffers: Vec<Arc<Buffer>>,
    /// For each lineage of the snapshot, whether it belongs in the span that is recording. Holding
    /// that would keep the span alive from within.
    is_in_span: Vec<bool>,
    /// Each level as the steps found it, innermost first.
    starts: Vec<Start>,
    /// The same as they left it, and a digest of the state then.
    ends: Vec<End>,
    state: u64,
    /// The session whose tangents the steps carried.
    session: Option<Arc<Session>>,
}

struct Start {
    tape: Arc<TapeState>,
    next: Node,
    digest: Option<Digest>,
}

#[derive(PartialEq)]
struct End {
    next: Node,
    digest: Option<[u64; 2]>,
}

impl End {
    fn of(level: &Level) -> Self {
        Self { next: level.next, digest: level.digest.as_ref().map(Digest::finish) }
    }
}

/// Calls `visit` with the lineage of each array of a state, and of its tangent.
fn for_each_lineage<B: Body>(body: &B, state: &mut B::State, mut visit: impl FnMut(&mut Lineage)) {
    for member in body.arrays(state) {
        let lineage = &mut member.array.lineage;
        visit(lineage);
        lineage.tangent.iter_mut().for_each(|tangent| visit(&mut tangent.lineage));
    }
}

fn buffers<B: Body>(body: &B, state: &mut B::State) -> Vec<Arc<Buffer>> {
    let both = |array: &RawArray| {
        [Some(array.buffer.clone()), array.lineage.tangent.as_ref().map(|it| it.buffer.clone())]
    };
    body.arrays(state).iter().flat_map(|member| both(member.array)).flatten().collect()
}

fn digest_of<B: Body>(body: &B, state: &mut B::State) -> u64 {
    let mut digest = Digest::new();
    for member in body.arrays(state) {
        digest.add_numbers(&[member.array.buffer.bytes() as u64]);
        // SAFETY: a state gives the true element of each of its arrays.
        unsafe { digest.add_contents(&member.array.buffer, &(member.element)()) };
    }
    digest.finish()[1]
}

impl<B: Body> Segment<B> {
    /// One that starts at step `first`, from `state`, and has no steps yet.
    pub fn start(body: &Arc<B>, first: usize, state: &B::State) -> Self {
        let mut snapshot = state.clone();
        let mut is_in_span = Vec::new();
        for_each_lineage(&**body, &mut snapshot, |lineage| {
            let translated = context::with(|work| {
                let seen = work.recorder.view.see(lineage);
                let links = lineage.sources.links().iter().map(|&(mut link)| {
                    link.followed = seen.translate(link.followed);
                    link
                });
                (seen.witnesses == work.recorder.view.all).then(|| links.collect())
            });
            is_in_span.push(translated.is_some());
            if let Some(sources) = translated {
                lineage.sources = sources;
                lineage.span = None;
            }
        });
        let start = |level: &mut Level| Start {
            tape: level.span.tape.clone(),
            next: level.next,
            digest: level.digest.clone(),
        };
        Self {
            body: body.clone(),
            steps: first..first,
            cost: 0,
            budget: 0,
            buffers: buffers(&**body, &mut snapshot),
            snapshot,
            is_in_span,
            starts: context::with(|work| work.recorder.window().map(start).collect()),
            ends: Vec::new(),
            state: 0,
            session: None,
        }
    }

    /// What one that starts from `state` takes, given that buffers before `first_id` are held anyway.
    pub fn size(body: &Arc<B>, state: &mut B::State, first_id: u64) -> usize {
        let mut tally = Tally::since(first_id);
        Self::count(&buffers(&**body, state), &mut tally);
        tally.bytes
    }

    fn count(buffers: &[Arc<Buffer>], tally: &mut Tally) {
        tally.bytes += size_of::<Self>() + size_of::<Start>() + size_of::<End>();
        buffers.iter().for_each(|buffer| tally.add_buffer(buffer));
    }

    pub fn add_step(&mut self, cost: usize) {
        self.steps.end += 1;
        self.cost = self.cost.saturating_add(cost);
    }

    /// Notes that its steps have led to `state`.
    pub fn end(&mut self, state: &mut B::State) {
        self.state = digest_of(&*self.body, state);
        context::with(|work| {
            for level in work.recorder.window() {
                self.ends.push(End::of(level));
                let running = level.contents.sessions.iter().find(|session| session.is_running());
                self.session = self.session.take().or(running.cloned());
            }
        });
    }

    /// Takes in the steps of the next segment.
    pub fn absorb(&mut self, later: Self) {
        self.steps.end = later.steps.end;
        self.cost = self.cost.saturating_add(later.cost);
        self.ends = later.ends;
        self.state = later.state;
        self.session = self.session.take().or(later.session);
    }

    /// Runs the steps from the snapshot, and returns the digest of the state that they lead to.
    fn run_again(&self) -> Result<u64> {
        let mut state = self.snapshot.clone();
        let span = context::with(|work| work.recorder.view.span.clone());
        let mut is_in_span = self.is_in_span.iter();
        for_each_lineage(&*self.body, &mut state, |lineage| {
            if is_in_span.next() == Some(&true) {
                lineage.span.clone_from(&span);
            }
        });
        if self.cost <= self.budget || self.steps.len() == 1 {
            self.steps.clone().try_for_each(|k| self.body.step(k, &mut state))?;
        } else {
            Run::new(&self.body, self.steps.clone(), self.budget, Some(self.cost))
                .over(&mut state)?;
        }
        Ok(digest_of(&*self.body, &mut state))
    }

    /// Records the steps again, on levels like those that first did, and adds those to `levels`.
    fn record_again(&self, levels: &mut Vec<Level>) -> Result<u64> {
        context::with(|context::Work { recorder, .. }| {
            for start in self.starts.iter().rev() {
                recorder.enter(&start.tape, Book::default(), start.next);
                recorder.level(0).digest.clone_from(&start.digest);
                recorder.level(0).stop_replays("its tape has a `checkpoint`");
            }
        });
        let run = || match &self.session {
            Some(session) => session.run(|| self.run_again()),
            None => self.run_again(),
        };
        let leave = || {
            context::with(|work| levels.extend(self.starts.iter().map(|_| work.recorder.leave())))
        };
        context::scope(run, leave)
    }
}

/// The levels of a rerun. Arrays that left it are on no tape once it is over.
struct Rerun(Vec<Level>);

impl Drop for Rerun {
    fn drop(&mut self) {
        self.0.iter().for_each(|level| level.span.make_void());
    }
}

impl<B: Body> Step for Segment<B> {
    fn name(&self) -> &str {
        "checkpoint"
    }

    fn count_kept(&self, tally: &mut Tally) {
        Self::count(&self.buffers, tally);
    }

    fn has_effects(&self) -> bool {
        true
    }

    fn reverse(&self, pass: &mut Pass) -> Result<Outcome> {
        let is_own = |node: Node| {
            self.starts
                .iter()
                .zip(&self.ends)
                .any(|(start, end)| node.lies_in(start.next, end.next))
        };
        if !pass.pending_nodes().any(is_own) {
            return Ok(Outcome::Done);
        }
        let depth = self.starts.iter().position(|start| Arc::ptr_eq(&start.tape, &pass.tape));
        let depth = depth.expect("a tape lists only the segments that it recorded");
        let mut rerun = Rerun(Vec::new());
        let state = self.record_again(&mut rerun.0)?;
        let level = &rerun.0[depth];
        level.contents.refuse_if_failed()?;
        if state != self.state
            || !rerun.0.iter().map(|it| it.next).eq(self.ends.iter().map(|it| it.next))
            || End::of(level) != self.ends[depth]
        {
            return Err(Error::Gradient(format!(
                "steps {:?} of `checkpoint` did something else when they ran again; a step may depend \
                 only on its number, its state and what it owns, so seed random draws from the number",
                self.steps
            )));
        }
        pass.run(level.contents.entries.iter().rev())?;
        Ok(Outcome::Done)
    }
}
