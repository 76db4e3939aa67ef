//! Loops whose steps are recorded again going backward.
//!
//! Going forward, each step is recorded like any other work, so that links pass through it and its
//! cost is known. If the whole loop will not fit the budget, the entries are forgotten, and the steps
//! are cut into *segments* of about equal cost, each of which keeps a *snapshot* of the state at its
//! start. Going backward a segment is recorded again, whole or as smaller segments. That gives the same
//! nodes as before, so an array that left a step by another way than the state has its gradient too.

mod schedule;
mod segment;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use smallvec::SmallVec;

use self::schedule::Load;
use self::segment::Segment;
use crate::array::StateArray;
use crate::backend::Buffer;
use crate::context;
use crate::debug::panic_text;
use crate::error::{Error, Result};
use crate::lineage::Levels;
use crate::record::{Digest, Entry, Tally, WINDOW, Work, depths};

/// Going backward, the state and its gradients take about this many snapshots' worth besides.
const WORKING_COPIES: usize = 4;

/// A user's state and step.
trait Body: Send + Sync + 'static {
    type State: Clone + Send + Sync;

    fn arrays<'a>(&self, state: &'a mut Self::State) -> Vec<StateArray<'a>>;

    fn step(&self, k: usize, state: &mut Self::State) -> Result<()>;
}

impl<S, F> Body for (fn(&mut S) -> Vec<StateArray>, F)
where
    S: Clone + Send + Sync + 'static,
    F: Fn(usize, &mut S) -> Result<()> + Send + Sync + 'static,
{
    type State = S;

    fn arrays<'a>(&self, state: &'a mut S) -> Vec<StateArray<'a>> {
        self.0(state)
    }

    fn step(&self, k: usize, state: &mut S) -> Result<()> {
        catch_unwind(AssertUnwindSafe(|| self.1(k, state))).unwrap_or_else(|panic| {
            Err(Error::Gradient(format!(
                "step {k} of `checkpoint` panicked: {}",
                panic_text(&*panic)
            )))
        })
    }
}

/// Runs `step` for each of `steps`. A tape that records this keeps about `budget` bytes at most.
pub fn checkpoint<S: Clone + Send + Sync + 'static>(
    state: &mut S,
    arrays: fn(&mut S) -> Vec<StateArray>,
    steps: usize,
    budget: usize,
    step: impl Fn(usize, &mut S) -> Result<()> + Send + Sync + 'static,
) -> Result<()> {
    let body = Arc::new((arrays, step));
    if steps == 0 || !context::with(|work| work.recorder.is_recording()) {
        return (0..steps).try_for_each(|k| body.step(k, state));
    }
    // The levels for which this is the outermost loop.
    let mut outermost: Levels = 0;
    context::with(|context::Work { recorder, .. }| {
        recorder.renew_spans();
        for (depth, level) in recorder.window().enumerate() {
            outermost |= Levels::from(level.digest.is_none()) << depth;
            level.digest.get_or_insert_with(Digest::new);
            level.stop_replays("its tape has a `checkpoint`");
        }
    });
    let leave = || {
        context::with(|work| depths(outermost).for_each(|it| work.recorder.level(it).digest = None))
    };
    let load = context::scope(|| Run::new(&body, 0..steps, budget, None).over(state), leave)?;
    match load.least() {
        least if least > budget => Err(Error::OutOfMemory(format!(
            "the checkpoints of {steps} steps: they need {least} bytes, and the budget is {budget}"
        ))),
        _ => Ok(()),
    }
}

/// One recording of some steps, within a budget.
struct Run<'a, B: Body> {
    body: &'a Arc<B>,
    steps: Range<usize>,
    budget: usize,
    /// What their tape takes, if they have run before.
    expected: Option<usize>,
    /// What the steps so far need.
    load: Load,
    /// How many entries each level had before, and the first buffer that the steps made.
    first_entries: SmallVec<usize, WINDOW>,
    first_id: u64,
    /// The levels that have recorded any of the steps.
    levels: Levels,
    segments: Vec<Segment<B>>,
}

fn entry_counts() -> SmallVec<usize, WINDOW> {
    context::with(|work| work.recorder.window().map(|level| level.contents.entries.len()).collect())
}

impl<'a, B: Body> Run<'a, B> {
    fn new(body: &'a Arc<B>, steps: Range<usize>, budget: usize, expected: Option<usize>) -> Self {
        Self {
            body,
            steps,
            budget,
            expected,
            load: Load::default(),
            first_entries: entry_counts(),
            first_id: Buffer::next_id(),
            levels: 0,
            segments: Vec::new(),
        }
    }

    /// Runs the steps, and returns what they turned out to need.
    fn over(mut self, state: &mut B::State) -> Result<Load> {
        let mut open = Segment::start(self.body, self.steps.start, state);
        let mut is_kept = true;
        // The estimate from which `count` was worked out.
        let mut planned = Load::default();
        let mut count = 2;
        for k in self.steps.clone() {
            let earlier = entry_counts();
            let result = self.body.step(k, state);
            let cost = self.measure(&earlier);
            if let Err(error) = &result {
                // The steps before it may have been forgotten.
                let cause = format_args!("a step of `checkpoint` failed: {error}");
                context::with(|work| work.recorder.fail(self.levels, &cause));
            }
            result?;
            open.add_step(cost);
            let estimate = self.estimate();
            is_kept &= estimate.total <= self.budget;
            if is_kept {
                continue;
            }
            self.forget();
            let is_last = k + 1 == self.steps.end;
            let is_full = open.cost >= estimate.total / count
                || open.steps.len() >= self.steps.len().div_ceil(2);
            if is_full
                || is_last
                || planned.steps == 0
                || estimate.total.abs_diff(planned.total) > planned.total / 8
            {
                self.load.snapshot =
                    self.load.snapshot.max(Segment::size(self.body, state, self.first_id));
                planned = self.estimate();
                count = planned.segments(self.allowance());
            }
            if is_last {
                break;
            }
            if open.cost >= planned.total / count
                || open.steps.len() >= self.steps.len().div_ceil(2)
            {
                open.end(state);
                self.segments.push(open);
                self.thin(count.max(3) - 1);
                open = Segment::start(self.body, k + 1, state);
            }
        }
        if !is_kept {
            open.end(state);
            self.segments.push(open);
            self.thin(count);
            self.list_segments();
        }
        Ok(self.load)
    }

    /// Notes a step whose entries follow the `earlier` ones of each level, and returns what they keep.
    fn measure(&mut self, earlier: &[usize]) -> usize {
        let mut tally = Tally::since(self.first_id);
        context::with(|work| {
            for (depth, (level, &earlier)) in work.recorder.window().zip(earlier).enumerate() {
                let entries = &level.contents.entries[earlier..];
                entries.iter().for_each(|entry| tally.add_entry(entry));
                self.levels |= Levels::from(!entries.is_empty()) << depth;
            }
        });
        self.load.steps += 1;
        self.load.total = self.load.total.saturating_add(tally.bytes);
        self.load.largest = self.load.largest.max(tally.bytes);
        tally.bytes
    }

    /// What all the steps will need, if the rest are like those so far.
    fn estimate(&self) -> Load {
        let steps = self.steps.len();
        let scaled = self.load.total as f64 * (steps as f64 / self.load.steps as f64);
        let total = self.expected.unwrap_or(scaled as usize).max(self.load.total);
        Load { steps, total, ..self.load }
    }

    /// What the snapshots and the tape of a segment may take.
    fn allowance(&self) -> usize {
        let working = if self.expected.is_none() { WORKING_COPIES * self.load.snapshot } else { 0 };
        self.budget.saturating_sub(working)
    }

    /// Drops the steps' entries, outside the context, since they may own users' closures.
    fn forget(&self) {
        let forgotten: SmallVec<_, 2> = context::with(|work| {
            let levels = work.recorder.window().zip(&self.first_entries);
            levels
                .map(|(level, &first)| level.contents.entries.drain(first..).collect::<Vec<_>>())
                .collect()
        });
        drop(forgotten);
    }

    /// Joins the cheapest neighbours until there are at most `count` segments.
    fn thin(&mut self, count: usize) {
        while self.segments.len() > count {
            let cost = |k: &usize| self.segments[k - 1].cost + self.segments[*k].cost;
            let cheapest = (1..self.segments.len()).min_by_key(cost).expect("there are two");
            let later = self.segments.remove(cheapest);
            self.segments[cheapest - 1].absorb(later);
        }
    }

    fn list_segments(&mut self) {
        // A rerun's first snapshot shares its buffers with that of the segment which it cuts up.
        let held =
            (self.segments.len() - usize::from(self.expected.is_some())) * self.load.snapshot;
        let budget = self.allowance().saturating_sub(held);
        for mut segment in self.segments.drain(..) {
            segment.budget = budget;
            let entry = Entry { work: Work::Other(Arc::new(segment)), time: None };
            context::with(|work| {
                depths(self.levels)
                    .for_each(|depth| work.recorder.level(depth).push(entry.clone(), None));
            });
        }
    }
}
