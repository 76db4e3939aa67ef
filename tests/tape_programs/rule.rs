//! The tape's rule: which value `wrt` means, and when it may or must be an `Err`.

use crate::model::{Contents, HostRead, Model, Origin, Shadow, TapeId, Time, Value, ValueId};
use crate::numbers::{Number, Slopes, Viewpoint};

/// A budget that no checkpoint here may find too small.
pub const AMPLE: usize = 1 << 20;

/// What a path from the loss to a value has passed through, as a set of these flags.
type Path = u8;
const STEP: Path = 1;
const GRADIENT: Path = 2;
/// Something that the tape did not see, or need not differentiate.
const GAP: Path = 4;

/// The kinds of path that reach one value.
#[derive(Clone, Copy, Default)]
struct Paths(u8);

impl Paths {
    fn add(&mut self, path: Path) {
        self.0 |= 1 << path;
    }

    fn iter(self) -> impl Iterator<Item = Path> {
        (0..8).filter(move |path| self.0 >> path & 1 == 1)
    }

    fn exist(self) -> bool {
        self.0 != 0
    }

    fn have_gap(self) -> bool {
        self.iter().any(|path| path & GAP != 0)
    }
}

/// What a float that the host has read is to a tape.
#[derive(Clone, Copy, PartialEq)]
enum Link {
    Constant,
    /// The rule does not say. It counts as a constant, and may be refused.
    Unsure,
    Live,
}

/// The model of a backward pass.
pub struct Pass {
    tape: TapeId,
    /// The loss, and the seed if there is one.
    pub inputs: Vec<ValueId>,
    /// The tapes that were recording.
    pub within: Vec<TapeId>,
    /// Whether they may refuse to differentiate it.
    pub is_final: bool,
    slopes: Slopes,
    paths: Vec<Paths>,
    /// The values that the tape recorded and that the loss depends on.
    work: Vec<ValueId>,
    /// When the loss was recorded, or else when the pass began.
    last: Time,
    /// When that recording ended.
    horizon: Time,
    /// Whether any gradient of this pass may be an `Err`.
    pub may_fail: bool,
    /// Whether the loss holds a gradient that the tape recorded.
    pub is_second_order: bool,
}

/// What `wrt` may give.
pub struct Verdict {
    /// The right gradient. There are several only where the rule leaves open which value is meant,
    /// and none where it demands an `Err`.
    pub answers: Vec<Vec<Number>>,
    pub may_fail: bool,
}

/// A value that a marked array held, and that no recorded write made.
struct Input<'a> {
    contents: &'a Contents,
    since: Time,
    /// When the tape first and last met it while the array held it.
    met: Option<Time>,
    last_met: Option<Time>,
    /// Whether the array held it during any of the loss's recorded work.
    is_current: bool,
    /// Whether that work read it then.
    is_used: bool,
    paths: Paths,
    /// Whether it came to the array as a clone's first value.
    is_borrowed: bool,
}

impl Model {
    /// Follows the sources back from `start`, adding a gap wherever `tape` did not see them.
    fn trace(&self, tape: TapeId, start: &[(ValueId, Path)]) -> Vec<Paths> {
        let mut paths = vec![Paths::default(); self.values.len()];
        start.iter().for_each(|&(value, path)| paths[value].add(path));
        for (id, value) in self.values.iter().enumerate().rev() {
            if value.origin == Origin::Gradient {
                let mut unstepped = Paths::default();
                paths[id].iter().filter(|path| path & STEP == 0).for_each(|p| unstepped.add(p));
                paths[id] = unstepped;
            }
            if !paths[id].exist() {
                continue;
            }
            for mut path in paths[id].iter() {
                let is_past_limit = path & GRADIENT != 0
                    && matches!(value.origin, Origin::Gradient | Origin::Checkpoint);
                if is_past_limit || value.is_opaque || !value.seen_by.contains(&tape) {
                    path |= GAP;
                }
                if value.origin == Origin::Gradient {
                    path |= GRADIENT;
                }
                // What is rebuilt from the bits of a gradient makes no optimiser's step.
                if value.is_opaque {
                    path &= !STEP;
                }
                // Only a tape that follows a write can tell that it left nothing of the old contents,
                // and it looks only at those from before its recording.
                if let Some(stale) = value.replaced
                    && !value.is_plain_overwrite
                    && (path & GAP != 0
                        || value.replaced_view
                        || self.values[stale].seen_by.contains(&tape))
                {
                    paths[stale].add(path);
                }
                for source in &value.sources {
                    let is_step = source.is_stepped && value.seen_by.is_empty();
                    paths[source.value].add(if is_step { path | STEP } else { path });
                }
            }
        }
        paths
    }

    /// The tapes for which marking `x` here is no optimiser's step, since they saw its gradients.
    /// `None` if the rule does not say what marking it means.
    pub fn connected_by_marking(&self, x: &Shadow) -> Option<Vec<TapeId>> {
        if x.is_marked() && !self.is_recording() {
            return None;
        }
        let mut connected = Vec::new();
        for &tape in &self.context.recording {
            let paths = self.trace(tape, &[(x.now.value, 0)]);
            let values = self.values.iter().zip(paths).filter(|(_, paths)| paths.exist());
            let gradients = values.filter(|(value, _)| value.origin == Origin::Gradient);
            let seen: Vec<_> = gradients.map(|(value, _)| value.seen_by.contains(&tape)).collect();
            match (seen.contains(&true), seen.contains(&false)) {
                (true, true) => return None,
                (_, false) => connected.push(tape),
                (false, true) => {}
            }
        }
        Some(connected)
    }

    /// Whether `tape` went backward between two times: `Some(true)` if any such pass succeeded.
    fn went_backward(&self, tape: TapeId, from: Time, to: Time) -> Option<bool> {
        let passes = self.tapes[tape].passes.iter();
        passes.filter(|pass| from < pass.time && pass.time < to).map(|pass| pass.is_ok).max()
    }

    fn link(&self, tape: TapeId, read: &HostRead) -> Link {
        let recordings = &self.tapes[tape].recordings;
        let started = recordings.partition_point(|recording| recording.start < read.time);
        let Some(before) = recordings[..started].last() else { return Link::Constant };
        if before.end < read.time {
            let Some(after) = recordings.get(started) else { return Link::Constant };
            match self.went_backward(tape, before.end, after.start) {
                Some(true) => return Link::Constant,
                Some(false) => return Link::Unsure,
                None => {}
            }
        }
        let is_recorded = self.values[read.value].seen_by.contains(&tape);
        if is_recorded || read.thread == before.thread { Link::Live } else { Link::Unsure }
    }

    /// The values that the host has read and could have passed on to `loss`.
    fn reads_in(&self, tape: TapeId, loss: ValueId) -> Vec<ValueId> {
        let mut found = vec![loss];
        // What one read gave may be in an array that a later one read.
        for read in self.reads.iter().rev() {
            let takers = found.iter().filter(|&&value| read.time < self.values[value].float_time);
            let paths = self.trace(tape, &takers.map(|&value| (value, 0)).collect::<Vec<_>>());
            let sources = self.values.iter().zip(paths).filter(|(_, paths)| paths.exist());
            let later = sources.filter(|(value, _)| read.time < value.time);
            // Any tape that recorded part of the work may have tied it to the read.
            let mut tapes = later.flat_map(|(value, _)| value.seen_by.iter().chain([&tape]));
            if tapes.any(|&tape| self.link(tape, read) != Link::Constant) {
                found.push(read.value);
            }
        }
        found.split_off(1)
    }

    /// Whether `tape` has recorded elsewhere than inside exactly the tapes that are recording now.
    fn has_recorded_elsewhere(&self, tape: TapeId) -> bool {
        self.tapes[tape].recordings.iter().any(|it| it.within != self.context.recording)
    }

    pub fn backward(&mut self, tape: TapeId, loss: &Shadow, seed: Option<&Shadow>) -> Pass {
        // A step in another tape's recording may be refused too, since `trace` goes through it.
        let is_step = |value: &Value| !value.connected_for.contains(&tape);
        let view = Viewpoint {
            is_live: self.reads.iter().map(|read| self.link(tape, read) == Link::Live).collect(),
            is_step: self.values.iter().map(is_step).collect(),
        };
        let one = [self.numbers.constant(1.0)];
        let seeds = seed.map_or(&one[..], |seed| &seed.now.numbers);
        let slopes = self.numbers.slopes(&loss.now.numbers, seeds, &view);

        let start = [(loss.now.value, 0)];
        let direct = self.trace(tape, &start);
        let sources = || self.values.iter().zip(&direct).filter(|it| it.1.exist()).map(|it| it.0);
        let reads = self.reads_in(tape, loss.now.value).into_iter();
        let start: Vec<_> = reads.map(|read| (read, GAP)).chain(start).collect();

        let has = |origin| sources().any(|value| value.origin == origin);
        let is_beyond_limits = self.is_recording()
            && (has(Origin::Checkpoint)
                || has(Origin::Gradient)
                || self.has_recorded_elsewhere(tape));
        // `backward` may refuse an output that no recorded launch wrote.
        let output = &self.values[loss.now.value];
        let is_foreign = !output.seen_by.contains(&tape)
            || output.is_from_host
            || output.is_opaque
            || output.origin == Origin::Marked;
        let may_fail = is_beyond_limits || is_foreign || self.tapes[tape].has_failed;

        let is_recorded = |&id: &ValueId| self.values[id].seen_by.contains(&tape);
        let work = (0..direct.len()).filter(|&id| direct[id].exist()).filter(is_recorded).collect();
        let is_second_order =
            sources().any(|it| it.origin == Origin::Gradient && it.seen_by.contains(&tape));
        let last = match is_recorded(&loss.now.value) {
            true => self.values[loss.now.value].time,
            false => self.tick(),
        };
        let recording = self.tapes[tape].recordings.iter().find(|it| last < it.end);
        Pass {
            tape,
            inputs: [Some(loss), seed].into_iter().flatten().map(|it| it.now.value).collect(),
            within: self.context.recording.clone(),
            is_final: self.tapes[tape].is_final || self.has_recorded_elsewhere(tape),
            slopes,
            paths: self.trace(tape, &start),
            work,
            last,
            horizon: recording.map_or(last, |recording| recording.end),
            may_fail,
            is_second_order,
        }
    }

    /// The values that `wrt(x)` could mean, oldest first.
    fn inputs<'a>(&self, pass: &Pass, x: &'a Shadow) -> Vec<Input<'a>> {
        let is_recorded = |id: ValueId| self.values[id].seen_by.contains(&pass.tape);
        let held = x.earlier.iter().flatten().chain([&x.now]).enumerate();
        let held: Vec<_> = held.filter(|(i, it)| *i == 0 || !is_recorded(it.value)).collect();
        let input = |i: usize| {
            let contents = held[i].1;
            let since = self.values[contents.value].time;
            let until = held.get(i + 1).map_or(Time::MAX, |next| self.values[next.1.value].time);
            let is_held = |id: ValueId| (since..until).contains(&self.values[id].time);
            let reads =
                |id: ValueId| self.values[id].sources.iter().any(|it| it.value == contents.value);
            let meets = |&id: &ValueId| {
                let is_touched = id == contents.value
                    || reads(id)
                    || self.values[id].replaced == Some(contents.value);
                is_touched && is_recorded(id) && is_held(id)
            };
            let meetings = (contents.value..self.values.len()).filter(meets);
            let meetings = meetings.map(|id| self.values[id].time).filter(|&it| it < pass.horizon);
            Input {
                contents,
                since,
                met: meetings.clone().min(),
                last_met: meetings.max(),
                is_current: (since..until).contains(&pass.last)
                    || pass.work.iter().any(|&id| is_held(id)),
                is_used: pass.inputs[0] == contents.value
                    || pass.work.iter().any(|&id| is_held(id) && reads(id)),
                paths: pass.paths.get(contents.value).copied().unwrap_or_default(),
                is_borrowed: i == 0 && x.is_clone,
            }
        };
        (0..held.len()).map(input).collect()
    }

    /// Whether an earlier round of the tape stored to an array that had `value` through a gap.
    fn was_missed_earlier(&self, pass: &Pass, value: ValueId) -> bool {
        let is_earlier = |it: &&Value| {
            it.seen_by.contains(&pass.tape)
                && self.went_backward(pass.tape, it.time, pass.last).is_some()
        };
        let stale = self.values.iter().filter(is_earlier).flat_map(|it| {
            it.replaced.into_iter().chain(it.sources.iter().map(|source| source.value))
        });
        self.trace(pass.tape, &stale.map(|it| (it, 0)).collect::<Vec<_>>())[value].have_gap()
    }

    pub fn verdict(&mut self, pass: &Pass, x: &Shadow) -> Verdict {
        let inputs = self.inputs(pass, x);
        let gradient = |it: &Input| self.numbers.gradient(&pass.slopes, &it.contents.numbers);
        let gradients: Vec<_> = inputs.iter().map(gradient).collect();
        let matters = |i: usize| gradients[i].iter().any(|&it| self.numbers.value(it) != 0.0);
        let current = inputs.iter().rposition(|it| it.since <= pass.last).unwrap_or(0);
        // `None` unless there are both times.
        let went_backward =
            |from: Option<Time>, to: Option<Time>| Some(self.went_backward(pass.tape, from?, to?));
        // A value counts from when the tape met it, or made the loss while the array held it.
        let beside_loss = |i: usize| (i == current).then_some(pass.last);
        let earliest = |i: usize| inputs[i].met.or(beside_loss(i));
        let latest = |i: usize| inputs[i].met.max(beside_loss(i));

        // The newest value that the loss depends on is meant, or else the one that it was made with.
        let is_candidate = |&i: &usize| inputs[i].is_current && inputs[i].paths.exist();
        let mut meant = Vec::new();
        for i in (0..inputs.len()).rev().filter(is_candidate) {
            meant.push(i);
            // Otherwise it is a dependence only when judged by whole arrays.
            if inputs[i].is_used || matters(i) {
                break;
            }
        }
        let oldest = meant.last().copied().unwrap_or(current);
        // After a backward pass, a newer value may be meant though the loss does not depend on it.
        let is_next_round =
            |&i: &usize| matches!(went_backward(inputs[oldest].met, latest(i)), Some(Some(_)));
        let next_rounds: Vec<_> = (oldest + 1..inputs.len()).filter(is_next_round).collect();
        meant.extend(&next_rounds);
        // So may the one that the array held at the end, if the loss never read the older from it.
        if !inputs[oldest].is_used || inputs[oldest].is_borrowed || meant.is_empty() {
            meant.push(current);
        }

        // Two values in one round may be refused, and must be if the loss used both.
        let may_be_ambiguous = (oldest..inputs.len()).any(|newer| {
            let is_rival = |older: usize| {
                went_backward(inputs[older].last_met, earliest(newer))
                    .is_some_and(|it| it != Some(true))
            };
            (0..newer).any(|older| inputs[older].paths.exist() && is_rival(older))
        });
        let is_ambiguous = matters(oldest)
            && inputs[oldest].met.is_some()
            && (0..oldest).any(|older| {
                let is_own = inputs[older].is_used && !inputs[older].is_borrowed;
                is_own
                    && matters(older)
                    && went_backward(inputs[older].met, latest(oldest)) == Some(None)
            });
        let may_be_refused = |&i: &usize| {
            let input = &inputs[i];
            let is_computed = self.values[input.contents.value].origin != Origin::Marked
                && self.values[input.contents.value].seen_by.contains(&pass.tape);
            input.paths.have_gap()
                || (input.paths.exist() && self.was_missed_earlier(pass, input.contents.value))
                || input.contents.is_broadcast
                || is_computed
        };
        let is_marked_late = inputs[0].since > pass.last;
        // An array does not remember all its values, so the tape must have met the one that is meant.
        let is_unknown = self.values[x.now.value].time > pass.last
            && inputs[current].met.is_none()
            && inputs.iter().any(|it| it.paths.have_gap());
        let answers = if is_ambiguous { &next_rounds } else { &meant };
        let answers = answers.iter().map(|&i| gradients[i].clone());
        Verdict {
            answers: answers.collect(),
            may_fail: pass.may_fail
                || is_marked_late
                || is_unknown
                || may_be_ambiguous
                || meant.iter().any(may_be_refused),
        }
    }
}
