//! Captures work once, and replays it many times.
//!
//! A graph is a [captured](crate::stream::Capture) list of commands on a *state* of arrays. It holds none
//! of the state's buffers, and a replay copies those that are shared before it writes them, so arrays
//! stay values.

mod links;
mod replay;

use std::any::TypeId;

use self::links::Probes;
use self::replay::Expected;
pub use self::replay::RawGraph;
use crate::array::{RawArray, StateArray};
use crate::context;
use crate::error::{Error, Result};
use crate::stream::Capture;

/// Puts the state back as it was, also if the work panics.
struct Lent<'a, S> {
    state: &'a mut S,
    arrays: fn(&mut S) -> Vec<StateArray>,
    originals: Vec<(TypeId, RawArray)>,
}

impl<S> Drop for Lent<'_, S> {
    fn drop(&mut self) {
        let members = (self.arrays)(self.state).into_iter();
        for (member, (ty, original)) in members.zip(self.originals.drain(..)) {
            // Otherwise the work has rearranged the state, and each array keeps its stand-in.
            if member.ty == ty {
                *member.array = original;
            }
        }
    }
}

/// The graph of what `work` does to `state`, whose `arrays` are left as they are.
pub fn capture<S>(
    state: &mut S,
    arrays: fn(&mut S) -> Vec<StateArray>,
    work: impl FnOnce(&mut S) -> Result<()>,
) -> Result<RawGraph> {
    refuse_nesting("made")?;
    let expected: Vec<_> = arrays(state).iter().map(Expected::of).collect();
    Expected::compare(&expected, &arrays(state), "at the start of the capture")?;

    let mut lent = Lent { state, arrays, originals: Vec::new() };
    let mut probes = Probes::default();
    let mut capture = None;
    let list = || {
        context::with(|work| work.stream.capture = Some(Box::default()));
        for StateArray { ty, array, .. } in arrays(lent.state) {
            let buffer = with_capture(|capture| capture.plan_state(&array.buffer))?;
            let lineage = probes.stand_in(&array.lineage);
            let stand_in = RawArray { buffer, shape: array.shape.clone(), view: None, lineage };
            lent.originals.push((ty, std::mem::replace(array, stand_in)));
        }
        work(lent.state)?;
        let ends = arrays(lent.state);
        Expected::compare(&expected, &ends, "at the end of the capture")?;
        let buffers: Vec<_> = ends.iter().map(|end| end.array.buffer.clone()).collect();
        with_capture(|capture| capture.write_back(&buffers))?;
        Result::<_>::Ok(ends.iter().map(|end| probes.effect(&end.array.lineage)).collect())
    };
    let finish =
        || capture = context::with(|work| work.stream.capture.take()).inspect(|it| it.finish());
    let effects = context::scope(list, finish)?;
    drop(lent);

    let capture = capture.expect("it was set above");
    if capture.is_referred_to() {
        let cause =
            "the capture wrote or kept an array that is not part of its state; add it to the state";
        return Err(Error::Capture(cause.to_owned()));
    }
    RawGraph::new(*capture, expected, effects)
}

fn with_capture<R>(act: impl FnOnce(&mut Capture) -> R) -> R {
    context::with(|work| act(work.stream.capture.as_mut().expect("the thread is capturing")))
}

/// A tape cannot see into a graph, and neither can another graph.
fn refuse_nesting(action: &str) -> Result<()> {
    if context::with(|work| work.stream.is_capturing() || work.recorder.is_recording()) {
        return Err(Error::Capture(format!(
            "a graph cannot be {action} during a capture or a tape's recording"
        )));
    }
    Ok(())
}
