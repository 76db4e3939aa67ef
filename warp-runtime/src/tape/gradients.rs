//! The result of a backward pass, and which value of an array `wrt` means.
//!
//! It means the value that the array held as an input of the loss's recordings. A write that the tape
//! recorded makes no new input. Any other write does, and if the tape went backward in between, as
//! before an optimiser's step, the newer input takes the older one's place. Otherwise a loss that
//! depends on the older one could mean either.

use std::ops::RangeInclusive;
use std::panic::Location;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wp_codegen::ir::Element;

use super::RawTape;
use super::backward::Start;
use crate::array::{RawArray, View};
use crate::context;
use crate::error::{Error, Result};
use crate::lineage::{
    Gap, Lineage, Link, Mark, Node, Origin, Past, Route, Time, Variable, Version,
};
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
    /// The times of its recordings at which a read on another thread could have reached the loss.
    exposed: Vec<RangeInclusive<Time>>,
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
        let Start { mut links, spans, time, host_time, round, .. } = start;
        let periods = spans.iter().map(|span| span.started..=span.ended.min(host_time));
        let exposed = periods.filter(|period| !period.is_empty()).collect();
        links.retain(|link| link.route != Route::Bits);
        let abandoned = spans.iter().flat_map(|span| span.abandoned.links());
        let abandoned = abandoned.filter(|link| links.iter().any(|it| it.overlaps(link)));
        let abandoned: Vec<_> = abandoned.map(|link| link.lost(Gap::OtherTape)).collect();
        links.extend(abandoned);
        let mut inputs = FxHashMap::<_, SmallVec<Input, 2>>::default();
        for input in start.inputs {
            inputs.entry(input.version.variable).or_default().push(input);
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
            exposed,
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
        let (node, earlier_view) = self.node_of(array)?;
        let (bytes, view) = match earlier_view {
            Some(view) => (view.len * element.size, Some(view)),
            None => (array.buffer.bytes(), array.view.clone()),
        };
        let buffer = match node.and_then(|node| self.found[&node].clone()) {
            // SAFETY: it is the gradient of a value of this array.
            Some(gradient) => unsafe { sums::narrowed(gradient, element) }?.to(array.device())?,
            None => context::with(|work| work.stream.zeroed(array.device(), bytes))?,
        };
        if buffer.bytes() != bytes {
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
        Ok(RawArray { buffer, shape: array.shape.clone(), view, lineage })
    }

    /// The same as the pass found it.
    pub(super) fn found_for(&self, array: &RawArray) -> Result<Gradient> {
        Ok(self.node_of(array)?.0.and_then(|node| self.found[&node].clone()))
    }

    /// The node whose gradient is that of `array`, or `None` if that is zero. With it comes the
    /// view that the array was at the time, if it has had its own storage since.
    fn node_of(&self, array: &RawArray) -> Result<(Option<Node>, Option<View>)> {
        let Some(mark) = &array.lineage.mark else {
            return refuse("this array was never marked with `requires_grad`");
        };
        if mark.value.origin == Origin::Marked && mark.value.born > self.time {
            return refuse("this array was marked after the loss was recorded; mark it before");
        }
        let view = Viewpoint::new(vec![self.tape.clone()], None);
        let is_input = view.see(&array.lineage).askers != 0;
        let version = match mark.is_clone {
            true => mark.value.version,
            false => self.meant_version(mark, is_input)?,
        };
        let earlier_view = (mark.past.as_ref())
            .filter(|_| version.variable != mark.value.version.variable)
            .and_then(|past| past.parent_view.clone())
            .map(|(layout, len)| View { layout, len, is_target: false });
        if earlier_view.as_ref().or(array.view.as_ref()).is_some_and(|it| it.layout.form().overlaps)
        {
            return refuse(
                "a broadcast view has no gradient of its own; ask for that of its source",
            );
        }
        if earlier_view.as_ref().is_some_and(|it| it.layout.shape() != array.shape) {
            return refuse("this array was a view with another shape when the tape met it");
        }
        let meeting = self.meetings(version.variable).find(|input| input.version == version);
        let mut links = self.links.iter().filter(|link| link.has(version));
        if mark.is_clone && !is_input && meeting.is_none() && links.clone().next().is_some() {
            return computed();
        }
        links.find(|link| link.followed == 0).map_or(Ok(()), |link| self.lost(link))?;
        if let Some(place) = mark.read_within(version, &self.exposed) {
            return self.lost(&mark.link(0).lost(Gap::HostRead(place)));
        }
        self.refuse_leftovers(version)?;
        match meeting.map(|input| input.node) {
            Some(None) => refuse("this array was marked in a step of `checkpoint`; mark it before"),
            node => Ok((node.flatten(), earlier_view)),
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
        let Past { parent, parent_view, last_recorded, .. } =
            mark.past.as_deref().cloned().unwrap_or_default();
        let variable = mark.value.version.variable;
        let as_clone = parent.iter().flat_map(|&(version, written)| {
            self.meetings(version.variable)
                .filter(move |it| it.version == version && it.met < written)
        });
        let is_copy = |version| parent_view.is_some() && version == Version { variable, number: 0 };
        let own = self.meetings(variable).filter(|input| input.is_held && !is_copy(input.version));
        let held = own.chain(as_clone);
        let mut held: SmallVec<_, 4> = held.collect();
        let age = |version: Version| (version.variable == variable, version.number);
        held.sort_by_key(|input| (age(input.version), input.met));

        // What it held when the loss was recorded is an input too, though the tape may not have met it.
        let then = match last_recorded {
            _ if mark.value.born <= self.time => is_input.then_some(mark.value),
            other => other.filter(|it| it.born <= self.time && it.is_input_to(self.tape.id)),
        };
        let Some(meant) = then.map(|it| it.version).or(held.last().map(|it| it.version)) else {
            // The tape met no value of it, so any that the loss depends on could be meant.
            let is_related = |link: &&Link| {
                link.has_variable(variable) || parent.is_some_and(|it| link.has(it.0))
            };
            return match self.links.iter().find(is_related) {
                Some(link) if link.gap.is_some() => self.lost(link),
                Some(_) => computed(),
                None => Ok(mark.value.version),
            };
        };
        let first_meeting = held.iter().copied().find(|input| input.version == meant);
        let round = first_meeting.map_or(self.round, |input| input.round);
        let rival = held
            .iter()
            .find(|input| input.version != meant && input.round >= round && self.depends_on(input));
        rival.map_or(Ok(meant), |older| ambiguous(older, first_meeting))
    }

    fn depends_on(&self, input: &Input) -> bool {
        let is_reached = || {
            input.node.is_none_or(|node| self.found[&node].is_some())
                || self.refuse_leftovers(input.version).is_err()
        };
        let mut links = self.links.iter().filter(|link| link.has(input.version));
        links.any(|link| link.followed == 0 || is_reached())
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
                    Ok(_) | Err(Error::Capture(_)) => return left_over(boundary, link),
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }
}

fn left_over<T>(boundary: &Boundary, link: &Link) -> Result<T> {
    refuse(format!(
        "the loss uses elements that {} held before the recording; `fill` or `detach` that array first \
         if they are constants. It depends on this one through {}",
        boundary.argument,
        link.gap.unwrap_or(Gap::OtherTape),
    ))
}

fn computed<T>() -> Result<T> {
    refuse(
        "this array stands for a value that was computed in the recording; call `requires_grad` on it \
         there, and use the result",
    )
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
