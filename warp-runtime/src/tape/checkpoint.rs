//! Loops whose steps are recorded again going backward.
//!
//! The steps are cut into *segments*. Going forward, a segment is recorded like any other work, so
//! that the tape meets all that it reads, but only a *snapshot* of the state at its start is kept.
//! Going backward it is recorded again from the snapshot, either whole or as smaller segments.
//!
//! With `r` levels of `f` segments each, `n` steps need `r f` snapshots and the tape of `n / f^r`
//! steps, and each step runs `r + 1` times.

use std::any::TypeId;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wp_codegen::ir::Element;

use super::backward::Pass;
use super::entry::{Entry, Step};
use super::{Lineage, Node, RawTape, Recording, with_recording};
use crate::executable::Outcome;
use crate::memory::Buffer;
use crate::tangent::Session;
use crate::{Error, Result, StateArray};

/// About what an entry takes besides its arrays.
const ENTRY_BYTES: usize = 400;

struct Loop<S, F> {
    arrays: fn(&mut S) -> Vec<StateArray>,
    step: F,
}

#[derive(Clone, Copy)]
struct Schedule {
    levels: i32,
    segments: usize,
}

impl Schedule {
    /// The one with the fewest levels that fits `budget`, or else the least that any needs.
    fn fitting(
        steps: usize,
        [state_bytes, step_bytes]: [usize; 2],
        budget: usize,
    ) -> Result<Self, usize> {
        let ([steps, state, step], mut least) =
            ([steps, state_bytes.max(1), step_bytes].map(|n| n as f64), f64::MAX);
        for levels in 0..64 {
            let segments =
                (steps * step / state).powf(1.0 / f64::from(levels + 1)).min(steps).ceil().max(2.0);
            let bytes = f64::from(levels) * segments * state
                + (steps / segments.powi(levels)).ceil() * step;
            if bytes <= budget as f64 {
                return Ok(Self { levels, segments: segments as usize });
            }
            least = least.min(bytes);
        }
        Err(least as usize)
    }
}

struct Segment<S, F> {
    body: Arc<Loop<S, F>>,
    steps: Range<usize>,
    schedule: Schedule,
    snapshot: S,
    buffers: Vec<Arc<Buffer>>,
    /// The session whose tangents the steps carried.
    session: Option<Arc<Session>>,
    /// The nodes of the state at its end.
    ends: Vec<Option<Node>>,
    /// The type and the size of each array then, which the gradients of those nodes have.
    sizes: Vec<(TypeId, usize)>,
}

fn recording<R>(act: impl FnOnce(&mut Recording) -> R) -> R {
    with_recording(|recording| act(recording.expect("the loop is being recorded")))
}

/// Each buffer that `entries` keep, by its address.
fn kept(entries: &[Entry]) -> FxHashMap<usize, usize> {
    let buffers = entries.iter().flat_map(|entry| entry.step().kept());
    buffers.map(|buffer| (Arc::as_ptr(buffer).addr(), buffer.bytes())).collect()
}

impl<S, F> Loop<S, F>
where
    S: Clone + Send + Sync + 'static,
    F: Fn(usize, &mut S) -> Result<()> + Send + Sync + 'static,
{
    fn buffers(&self, state: &mut S) -> Vec<Arc<Buffer>> {
        let arrays = (self.arrays)(state).into_iter();
        arrays
            .flat_map(|(_, array)| {
                [Some(array.buffer.clone()), array.tangent().map(|it| it.buffer)]
            })
            .flatten()
            .collect()
    }

    fn sizes(&self, state: &mut S) -> Vec<(TypeId, usize)> {
        (self.arrays)(state).into_iter().map(|(ty, array)| (ty, array.buffer.bytes())).collect()
    }

    /// The node of each array of the state, and of its tangent.
    fn nodes(&self, state: &mut S) -> Vec<Option<Node>> {
        let node = |lineage: Option<&Lineage>| {
            recording(|recording| recording.meet(lineage?).unwrap_or(None))
        };
        let arrays = (self.arrays)(state).into_iter();
        arrays
            .flat_map(|(_, array)| {
                [Some(&array.lineage), array.lineage.live_tangent().map(|it| &it.lineage)].map(node)
            })
            .collect()
    }

    fn run(
        self: &Arc<Self>,
        state: &mut S,
        mut steps: Range<usize>,
        Schedule { levels, segments }: Schedule,
    ) -> Result<()> {
        if levels == 0 {
            return steps.try_for_each(|step| (self.step)(step, state));
        }
        let length = steps.len().div_ceil(segments).max(1);
        for start in steps.clone().step_by(length) {
            let steps = start..steps.end.min(start + length);
            let (snapshot, buffers, earlier) =
                (state.clone(), self.buffers(state), recording(|it| it.entries.len()));
            for step in steps.clone() {
                // Earlier steps are forgotten by now, so the tape cannot go on without this one.
                (self.step)(step, state).inspect_err(|error| {
                    recording(|it| it.spoil(format!("a step of `checkpoint` failed: {error}")))
                })?;
                recording(|it| it.forget_entries_from(earlier));
            }
            let session =
                recording(|it| it.sessions.iter().find(|session| session.is_running()).cloned());
            let (schedule, ends) = (Schedule { levels: levels - 1, segments }, self.nodes(state));
            let segment = Segment {
                body: self.clone(),
                steps,
                schedule,
                snapshot,
                buffers,
                session,
                ends,
                sizes: self.sizes(state),
            };
            recording(|it| {
                it.push(Entry::Other(Arc::new(segment)), None, None, crate::Device::cpu())
            });
        }
        Ok(())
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
    let is_nested =
        with_recording(|recording| recording.map(|recording| !recording.nested.is_empty()));
    if is_nested == Some(true) {
        return Err(Error::Gradient(
            "a tape that records inside another keeps every array, so it cannot checkpoint"
                .to_owned(),
        ));
    }
    // What the second step keeps beyond the first tells what each later one will.
    let measured = if is_nested.is_some() { steps.min(2) } else { steps };
    let count = || with_recording(|recording| recording.map_or(0, |it| it.entries.len()));
    let mut marks = [count(); 2];
    for k in 0..measured {
        marks[1] = count();
        step(k, state)?;
    }
    if measured == steps {
        return Ok(());
    }
    let step_bytes = recording(|it| {
        let (first, second) = (kept(&it.entries[marks[0]..marks[1]]), &it.entries[marks[1]..]);
        let added = kept(second).into_iter().filter(|(address, _)| !first.contains_key(address));
        added.map(|(_, bytes)| bytes).sum::<usize>() + ENTRY_BYTES * second.len()
    });
    let body = Arc::new(Loop { arrays, step });
    let state_bytes =
        body.buffers(state).iter().map(|buffer| buffer.bytes()).sum::<usize>() + ENTRY_BYTES;
    let spent = measured * step_bytes;
    let schedule = Schedule::fitting(
        steps - measured,
        [state_bytes, step_bytes],
        budget.saturating_sub(spent),
    )
    .map_err(|least| {
        Error::OutOfMemory(format!(
            "the checkpoints of {steps} steps: they need {} bytes, and the budget is {budget}",
            least + spent
        ))
    })?;
    body.run(state, measured..steps, schedule)
}

impl<S, F> Step for Segment<S, F>
where
    S: Clone + Send + Sync + 'static,
    F: Fn(usize, &mut S) -> Result<()> + Send + Sync + 'static,
{
    fn name(&self) -> &str {
        "checkpoint"
    }

    fn sources(&self) -> Vec<(Node, &Element)> {
        Vec::new()
    }

    fn kept(&self) -> Vec<&Arc<Buffer>> {
        self.buffers.iter().collect()
    }

    fn reverse(&self, pass: &mut Pass) -> Result<Outcome> {
        if self.ends.iter().flatten().all(|&node| pass.gradients[node].is_none()) {
            return Ok(Outcome::Done);
        }
        let first_new = pass.gradients.len();
        let mut tape = RawTape::continuing(pass.recording, first_new);
        let again = || {
            let mut state = self.snapshot.clone();
            self.body.run(&mut state, self.steps.clone(), self.schedule)?;
            Ok((self.body.nodes(&mut state), self.body.sizes(&mut state)))
        };
        let (ends, sizes) =
            tape.lend(|| self.session.as_ref().map_or_else(again, |session| session.run(again)))?;
        let recording = tape.recording.expect("it has recorded");
        recording.refuse_if_failed()?;
        pass.gradients.resize(recording.nodes, None);
        let differs = || {
            Error::Gradient(
                "a step of `checkpoint` did something else when it ran again".to_owned(),
            )
        };
        if ends.len() != self.ends.len() || sizes != self.sizes {
            return Err(differs());
        }
        for pair in self.ends.iter().copied().zip(ends).filter(|(old, new)| old != new) {
            let (Some(old), Some(new)) = pair else { return Err(differs()) };
            let gradient = pass.finish(old);
            pass.gradients[new] = gradient.or(pass.gradients[new].take());
        }
        let outcome = pass.run(&recording.entries)?;
        pass.gradients.truncate(first_new);
        Ok(outcome)
    }
}
