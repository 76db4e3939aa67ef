//! A backward pass through a tape.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use wp_codegen::ir::Element;
use wp_codegen::lower::Products;

use super::second::BackwardPass;
use super::{RawGradients, RawTape};
use crate::array::RawArray;
use crate::backend::Buffer;
use crate::context::{self, suspended};
use crate::error::{Error, Result};
use crate::lineage::{Gap, Levels, Lineage, Link, Mark, Node, Route, Time, Union, too_deep};
use crate::record::{Contents, Gradient, Input, Kind, Pass, Recorder, Span, Viewpoint, Work, sums};

/// Where a pass starts, and what it goes through.
pub(super) struct Start {
    /// The output's node and its gradient, unless it is a constant.
    pub seed: Option<(Node, Arc<Buffer>)>,
    /// The spans that the output leads back to, in order.
    pub spans: Vec<Arc<Contents>>,
    /// The output's links, as this tape sees them.
    pub links: Vec<Link>,
    /// The versions that those spans and the tape's present round had met by then.
    pub inputs: Vec<Input>,
    pub time: Time,
    /// When floats from the host last came into the output.
    pub host_time: Time,
    pub round: u64,
}

/// The contents of `roots` and of the spans that they lead back to, in the order of recording.
pub(super) fn spans_behind(mut roots: Vec<Arc<Span>>) -> Result<Vec<Arc<Contents>>> {
    let mut visited = FxHashSet::default();
    let mut found = Vec::new();
    while let Some(span) = roots.pop() {
        if visited.insert(span.started.0) {
            let contents = span.contents().clone().ok_or_else(|| {
                Error::Gradient("the output comes from a recording that has not ended".to_owned())
            })?;
            roots.extend(contents.earlier.iter().cloned());
            // A standing span reads from no tape, but may have started while one was recording.
            found.push(((span.tape.kind != Kind::Standing, span.started), contents));
        }
    }
    found.sort_unstable_by_key(|&(order, _)| order);
    Ok(found.into_iter().map(|(_, contents)| contents).collect())
}

impl RawTape {
    /// # Safety
    ///
    /// `seed` is contiguous, and both have elements of type `element`.
    pub(super) unsafe fn start(
        &self,
        output: &RawArray,
        seed: &RawArray,
        element: &Element,
    ) -> Result<Start> {
        let refuse = |cause: &str| Error::Gradient(cause.to_owned());
        if self.book.recordings == 0 {
            return Err(refuse("this tape has recorded nothing"));
        }
        if output.shape != seed.shape {
            let cause = format!(
                "the output has shape {:?}, but its seed has {:?}",
                output.shape, seed.shape
            );
            return Err(Error::shape("backward", cause));
        }
        let seen = Viewpoint::new(vec![self.state.clone()], None).see(&output.lineage);
        let mark = output.lineage.mark.as_deref();
        let is_met = |mark: &Mark| {
            let key = (mark.value.version, self.book.round);
            self.book.inputs.as_ref().is_some_and(|inputs| inputs.all().contains_key(&key))
        };
        if seen.witnesses == 0 && !mark.is_some_and(is_met) {
            return Err(refuse(
                "the output was not computed in this tape's recording, or has been written since",
            ));
        }
        let spans = spans_behind(seen.span_at(0).into_iter().cloned().collect())?;
        spans.iter().try_for_each(|span| span.refuse_if_failed())?;
        let mut sessions = spans.iter().flat_map(|span| &span.sessions);
        if sessions.any(|session| session.is_running()) || seed.lineage.live_tangent().is_some() {
            return Err(too_deep());
        }
        // The host may have written the output itself, and then no launch has added these.
        let mut read = Union::default();
        self.state.add_reads(output.lineage.host_time, &mut read);
        let links = seen.links(Gap::OtherTape).chain(read.finish().links().to_vec()).collect();
        self.state.close();

        // Standing spans have no round, and a marked output may have been marked after its span.
        let own = spans.last().filter(|span| span.round > 0);
        let born = mark.map(|mark| mark.value.born).unwrap_or_default();
        let time = own.map_or_else(Time::now, |span| span.ended.max(born));
        let round = own.map_or(self.book.round, |span| span.round);
        let mut inputs: Vec<_> = spans.iter().flat_map(|span| &span.inputs).cloned().collect();
        if let Some(of_round) = own.map_or(&self.book.inputs, |span| &span.round_inputs) {
            inputs.extend(of_round.all().values().filter(|input| input.met <= time).cloned());
        }
        let node = seen.node().filter(|_| seen.followed != 0);
        inputs.extend(mark.filter(|_| seen.askers != 0).map(|mark| Input {
            version: mark.value.version,
            is_held: mark.is_latest(),
            token: Arc::downgrade(&mark.token),
            node,
            met: time,
            round,
            recording: self.book.recordings,
            place: self.book.place,
        }));
        // SAFETY: the seed has the output's type and shape.
        let gradient = || unsafe { sums::of_storage(seed.detached(), &output.outline(), element) };
        let seed = node.map(|node| gradient().map(|gradient| (node, gradient))).transpose()?;
        let host_time = output.lineage.host_time;
        Ok(Start { seed, spans, links, inputs, time, host_time, round })
    }

    pub(super) fn new_pass(
        &self,
        start: &Start,
        products: Products,
        element: &Element,
    ) -> Result<Pass> {
        let boundaries = start.spans.iter().flat_map(|span| &span.boundaries).map(|it| it.node);
        let wanted = start.inputs.iter().filter_map(|input| input.node).chain(boundaries);
        let mut pass = Pass::new(self.state.clone(), products, wanted);
        start.seed.clone().map(|(node, seed)| pass.deposit(node, seed, element)).transpose()?;
        Ok(pass)
    }

    /// The gradients of the sum of `output` times `seed`.
    ///
    /// # Safety
    ///
    /// `seed` is contiguous, and both have elements of type `element`.
    pub unsafe fn backward(
        &self,
        output: &RawArray,
        seed: &RawArray,
        element: &Element,
    ) -> Result<RawGradients> {
        // SAFETY: the caller's guarantees are passed on.
        let start = unsafe { self.start(output, seed, element) }?;
        // A graph cannot go back to use exact products.
        let is_capturing = context::with(|work| work.stream.is_capturing());
        let products = if is_capturing { Products::Exact } else { Products::Optimistic };
        let mut pass = self.new_pass(&start, products, element)?;
        suspended(|| {
            pass.run(start.spans.iter().rev().flat_map(|span| span.entries.iter().rev()))
        })?;
        // Waiting only now leaves a GPU no gap between the two passes.
        for span in &start.spans {
            span.fences.iter().try_for_each(|fence| fence.wait())?;
            span.refuse_if_failed()?;
        }
        let found = pass.into_wanted();

        let ends = Ends { output, seed, element };
        let (mut lineage, levels) =
            context::with(|work| self.lineage_of(&mut work.recorder, &start, ends));
        let nodes = if levels == 0 {
            FxHashMap::default()
        } else {
            join_outer(&start, ends, &found, levels)?
        };
        lineage.span = context::with(|work| work.recorder.view.span.clone());
        Ok(RawGradients::new(self, start, found, lineage, nodes))
    }

    /// The lineage of the gradients of a pass, and the levels around it that follow them.
    fn lineage_of(&self, recorder: &mut Recorder, start: &Start, ends: Ends) -> (Lineage, Levels) {
        let refusal = start.spans.iter().find_map(|span| match span.replays {
            None => Some(Gap::Backward),
            Some(Err(cause)) => Some(Gap::SecondOrder(cause)),
            Some(Ok(_)) => None,
        });
        let [output, seed] = [ends.output, ends.seed].map(|it| recorder.view.see(&it.lineage));
        let refusal = refusal.or((seed.followed != 0 && ends.output.view.is_some())
            .then_some(Gap::SecondOrder("its seed is tracked and its output is not `contiguous`")));
        let mut union = Union::default();
        let mut levels = 0;
        let links = output.links(Gap::Backward).chain(seed.links(Gap::Backward));
        for mut link in links.filter(|link| link.route != Route::Bits && !self.owns(link)) {
            link.route = Route::Gradient;
            link = refusal.map_or(link, |gap| link.lost(gap));
            levels |= link.followed;
            union.add(link);
        }
        let host_time = ends.output.lineage.host_time.max(ends.seed.lineage.host_time);
        recorder.add_reads(host_time, &mut union);
        (Lineage { sources: union.finish(), host_time, ..Lineage::default() }, levels)
    }
}

/// What a pass was asked for.
#[derive(Clone, Copy)]
struct Ends<'a> {
    output: &'a RawArray,
    seed: &'a RawArray,
    element: &'a Element,
}

/// Makes a pass an entry of the `levels` around it, and returns their node for each gradient `found`.
fn join_outer(
    start: &Start,
    ends: Ends,
    found: &FxHashMap<Node, Gradient>,
    levels: Levels,
) -> Result<FxHashMap<Node, Node>> {
    let Some((output, seed)) = start.seed.clone() else { return Ok(FxHashMap::default()) };
    // SAFETY: it is the gradient of the output's storage.
    let seed = unsafe { sums::narrowed(seed, ends.element) }?;
    let replays = start.spans.iter().filter_map(|span| span.replays.clone()?.ok());
    let device = ends.output.device();
    context::with(|context::Work { recorder, .. }| {
        recorder.prepare(levels, device)?;
        let [_, seed_node] =
            [ends.output, ends.seed].map(|it| recorder.meet(&recorder.view.see(&it.lineage)));
        // Those that the pass reached come in the order of meeting, so that a checkpoint's step numbers them alike in each run.
        let met = start.inputs.iter().filter_map(|input| input.node);
        let mut nodes = FxHashMap::default();
        for node in met.filter(|node| found[node].is_some()) {
            nodes.entry(node).or_insert_with(|| recorder.new_node(levels));
        }
        let pass = BackwardPass {
            steps: replays.collect(),
            output,
            element: ends.element.clone(),
            seed: RawArray::new(seed, ends.output.storage_len().into()),
            seed_node,
            found: nodes.clone(),
        };
        for depth in crate::record::depths(levels) {
            recorder.level(depth).stop_replays("a backward pass can be differentiated only once");
        }
        recorder.push(levels, Work::Other(Arc::new(pass)), None, None, device);
        Ok(nodes)
    })
}
