//! The result of a backward pass, and which value of an array `wrt` means.
//!
//! It means the value that the array held as an input of the loss's recordings. A write that the tape
//! recorded makes no new input. Any other write does, and if the tape went backward in between, as
//! before an optimiser's step, the newer input takes the older one's place. Otherwise a loss that
//! depends on the older one could mean either.

use std::panic::Location;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wp_codegen::ir::Element;

use super::RawTape;
use super::backward::Start;
use crate::array::RawArray;
use crate::context;
use crate::error::{Error, Result};
use crate::lineage::{Gap, Lineage, Link, Mark, Node, Route, Time, Variable, Version};
use crate::record::{Boundary, Gradient, Input, TapeState, Viewpoint, sums};

/// The gradients that a backward pass found.
pub struct RawGradients {
    tape: Arc<TapeState>,
    place: &'static Location<'static>,
    /// The links of the loss, and when and in which round it was recorded.
    links: Vec<Link>,
    time: Time,
    round: u64,
    inputs: FxHashMap<Variable, SmallVec<Input, 2>>,
    boundaries: Vec<Boundary>,
    found: FxHashMap<Node, Gradient>,
    /// That of every gradient, and the node of each on the tapes that recorded the pass.
    lineage: Lineage,
    nodes: FxHashMap<Node, Node>,
}

fn refuse<T>(cause: impl std::fmt::Display) -> Result<T> {
    Err(Error::Gradient(format!("`wrt`: {cause}")))
}

impl RawGradients {
    pub(super) fn new(
        tape: &RawTape,
        start: Start,
        found: FxHashMap<Node, Gradient>,
        lineage: Lineage,
        nodes: FxHashMap<Node, Node>,
    ) -> Self {
        let Start { mut links, spans, time, round, .. } = start;
        links.retain(|link| link.route != Route::Bits);
        let abandoned = spans.iter().flat_map(|span| span.abandoned.links());
        links.extend(abandoned.map(|link| link.lost(Gap::OtherTape)));
        let mut inputs = FxHashMap::<_, SmallVec<Input, 2>>::default();
        for input in start.inputs {
            // Of the meetings with one version in one round, only the first matters.
            let meetings = inputs.entry(input.version.variable).or_default();
            let key = |input: &Input| (input.version, input.node, input.round);
            match meetings.iter_mut().rev().take(2).find(|other| key(other) == key(&input)) {
                Some(other) if other.met <= input.met => {}
                Some(other) => *other = input,
                None => meetings.push(input),
            }
        }
        let boundaries = spans.iter().flat_map(|span| span.boundaries.iter().cloned()).collect();
        let RawTape { state, book, .. } = tape;
        Self {
            tape: state.clone(),
            place: book.place,
            links,
            time,
            round,
            inputs,
            boundaries,
            found,
            lineage,
            nodes,
        }
    }

    /// The gradient with respect to `array`, which has its type and shape.
    ///
    /// # Safety
    ///
    /// The array has elements of type `element`.
    pub unsafe fn wrt(&self, array: &RawArray, element: &Element) -> Result<RawArray> {
        let node = self.node_of(array)?;
        let buffer = match node.and_then(|node| self.found[&node].clone()) {
            // SAFETY: it is the gradient of a value of this array.
            Some(gradient) => unsafe { sums::narrowed(gradient, element) }?.to(array.device())?,
            None => context::with(|work| work.stream.zeroed(array.device(), array.buffer.bytes()))?,
        };
        if buffer.bytes() != array.buffer.bytes() {
            return refuse("the gradient that was found does not have the size of this array");
        }
        let mut lineage = Lineage {
            node: node.and_then(|it| self.nodes.get(&it).copied()),
            ..self.lineage.clone()
        };
        if lineage.node.is_none() && lineage.span.is_some() {
            // It is zero along every path that was followed.
            let lost = lineage.sources.links().iter().filter(|link| link.followed == 0);
            lineage.sources = lost.copied().collect();
        }
        Ok(RawArray { buffer, shape: array.shape.clone(), view: array.view.clone(), lineage })
    }

    /// The same as the pass found it.
    pub(super) fn found_for(&self, array: &RawArray) -> Result<Gradient> {
        Ok(self.node_of(array)?.and_then(|node| self.found[&node].clone()))
    }

    /// The node whose gradient is that of `array`, or `None` if that is zero.
    fn node_of(&self, array: &RawArray) -> Result<Option<Node>> {
        let Some(mark) = &array.lineage.mark else {
            return refuse("this array was never marked with `requires_grad`");
        };
        if array.form().view().is_some_and(|view| view.overlaps) {
            return refuse(
                "a broadcast view has no gradient of its own; ask for that of its source",
            );
        }
        let view = Viewpoint::new(vec![self.tape.clone()], None);
        let is_input = view.see(&array.lineage).askers != 0;
        let version = match mark.is_clone {
            true => mark.version,
            false => self.meant_version(mark, is_input)?,
        };
        let mut nodes =
            self.meetings(version.variable).filter(|it| it.version == version).map(|it| it.node);
        let first = nodes.next();
        let mut links = self.links.iter().filter(|link| link.has(version));
        if first.is_none() && !is_input && version == mark.version && links.clone().next().is_some()
        {
            return refuse(
                "this array holds a value that was computed in the recording; call `requires_grad` on \
                 it there, and use the result",
            );
        }
        links.find(|link| link.followed == 0).map_or(Ok(()), |link| self.lost(link))?;
        self.refuse_leftovers(version)?;
        match first {
            Some(None) => refuse("this array was marked in a step of `checkpoint`; mark it before"),
            Some(node) if nodes.any(|other| other != node) => self.lost(&Link::to(version, 0)),
            node => Ok(node.flatten()),
        }
    }

    fn lost<T>(&self, link: &Link) -> Result<T> {
        let gap = link.gap.unwrap_or(Gap::OtherTape);
        let entry =
            link.used_as.map(|argument| format!(" It came into the recording as {argument}."));
        refuse(format!(
            "the loss depends on this array through {gap}.{} The tape last recorded at {}",
            entry.unwrap_or_default(),
            self.place
        ))
    }

    fn meetings(&self, variable: Variable) -> impl Iterator<Item = &Input> {
        self.inputs.get(&variable).into_iter().flatten()
    }

    /// Which of its values the array with `mark` stands for. `is_input` says that the tape did not
    /// record its last write.
    fn meant_version(&self, mark: &Mark, is_input: bool) -> Result<Version> {
        let as_clone = mark.parent.iter().flat_map(|&(version, written)| {
            self.meetings(version.variable)
                .filter(move |it| it.version == version && it.met < written)
        });
        let mut met: SmallVec<_, 4> = self.meetings(mark.version.variable).collect();
        met.sort_by_key(|input| input.version.number);
        // Going from the newest value back: when the next one began, and in which round it counts.
        let mut next_born = Time::NEVER;
        let mut next_round = 0;
        let mut meant: Option<(Version, Option<&Input>)> = None;
        if met.last().is_none_or(|input| input.version != mark.version) {
            next_born = mark.born;
            if is_input && mark.born <= self.time {
                next_round = self.round;
                meant = Some((mark.version, None));
            }
        }
        let as_clone: SmallVec<_, 2> = as_clone.collect();
        for same in met.chunk_by(|a, b| a.version == b.version).rev().chain([&as_clone[..]]) {
            // Once the array has moved on, the tape meets an old value only in a clone.
            let held = same.iter().find(|input| input.met < next_born && input.round >= next_round);
            match (held, meant) {
                (Some(&input), None) => meant = Some((input.version, Some(input))),
                (Some(older), Some((_, newer)))
                    if self.links.iter().any(|it| it.has(older.version)) =>
                {
                    return ambiguous(older, newer);
                }
                _ => {}
            }
            for input in same {
                next_born = next_born.min(input.born);
                next_round = next_round.max(input.round);
            }
        }
        if let Some((version, _)) = meant {
            return Ok(version);
        }
        // The tape never met it, and it has been written since the loss, so any value could be meant.
        let is_related = |link: &&Link| {
            link.has_variable(mark.version.variable) || mark.parent.is_some_and(|it| link.has(it.0))
        };
        let boundaries = self.boundaries.iter().flat_map(|boundary| boundary.sources.links());
        self.links
            .iter()
            .chain(boundaries)
            .find(is_related)
            .map_or(Ok(mark.version), |link| self.lost(link))
    }

    /// Fails if what a recording overwrote in part still ties the loss to `version`.
    fn refuse_leftovers(&self, version: Version) -> Result<()> {
        for boundary in &self.boundaries {
            if let Some(link) = boundary.sources.links().iter().find(|link| link.has(version))
                && let Some(gradient) = &self.found[&boundary.node]
            {
                // SAFETY: it is the gradient of such elements. One that is only planned cannot be read.
                match unsafe { sums::norm(gradient, &sums::wide(&boundary.element)) } {
                    Ok(0.0) => {}
                    Ok(_) | Err(Error::Capture(_)) => return self.lost(link),
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }
}

fn ambiguous<T>(older: &Input, newer: Option<&Input>) -> Result<T> {
    let name = |input: &Input| {
        format!("the one that it had in recording {}, at {}", input.recording, input.place)
    };
    refuse(format!(
        "this could mean two values of the array: {}, and {}. It was written outside the recording \
         in between; write it inside `record`, or ask for a clone that was taken at the time",
        name(older),
        newer.map_or("the one that it has now".to_owned(), name),
    ))
}
