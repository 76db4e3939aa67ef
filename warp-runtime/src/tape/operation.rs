//! Operations whose derivatives are host code.

use std::sync::Arc;

use wp_codegen::ir::Element;

use super::is_differentiated;
use crate::PerArray;
use crate::array::{Outline, RawArray};
use crate::backend::{Device, Outcome};
use crate::context::{self, unrecorded};
use crate::error::{Error, Result};
use crate::lineage::{Gap, Lineage, Node, Session, Time};
use crate::record::{
    Digest, Pass, RawOperation, Recorder, Replayed, Rerun, Step, Tally, Viewpoint, Work, sums,
};
use crate::shape::Shape;

struct Applied {
    operation: Arc<dyn RawOperation>,
    element: Element,
    /// That of a gradient.
    wide: Option<Element>,
    saved: Vec<RawArray>,
    /// The node of each input that is tracked, and how it lies in its storage.
    inputs: Vec<Option<(Node, Outline)>>,
    output: Node,
    shape: Shape,
    device: Device,
}

/// Runs `operation`, and records it or carries tangents through it.
///
/// # Safety
///
/// `inputs` have the operation's element type.
#[inline]
pub unsafe fn apply(operation: impl RawOperation, inputs: &[&RawArray]) -> Result<RawArray> {
    let has_tangents = inputs.iter().any(|input| input.lineage.tangent.is_some());
    if has_tangents || !operation.is_pure() || context::with(|work| work.recorder.is_recording()) {
        // SAFETY: the caller's guarantee is passed on.
        return unsafe { apply_shared(Arc::new(operation), inputs) };
    }
    let mut output = operation.forward(inputs, &mut Vec::new())?;
    note_derived(operation.name(), &mut output, inputs);
    Ok(output)
}

/// Makes `output` a new array that `name` computed from `inputs` alone, in a way that no tape follows.
#[inline]
pub fn note_derived(name: &'static str, output: &mut RawArray, inputs: &[&RawArray]) {
    let host_time = host_time(inputs);
    output.lineage = Lineage { host_time, ..Lineage::default() };
    context::with(|context::Work { recorder, .. }| {
        if recorder.is_recording() || inputs.iter().any(|input| input.lineage.has_links()) {
            let gap = Gap::UnrecordedOperation(name);
            let derived =
                recorder.derive(inputs.iter().map(|input| &input.lineage), gap, host_time);
            match derived.followed {
                0 => output.lineage.write(
                    Some(derived.sources),
                    recorder.view.span.as_ref(),
                    None,
                    host_time,
                ),
                _ => {
                    recorder.write_unfollowed(&mut output.lineage, &derived.sources, gap, host_time)
                }
            }
        }
    });
}

fn host_time(inputs: &[&RawArray]) -> Time {
    inputs.iter().map(|input| input.lineage.host_time).max().unwrap_or_default()
}

/// # Safety
///
/// As for [`apply`].
pub(super) unsafe fn apply_shared(
    operation: Arc<dyn RawOperation>,
    inputs: &[&RawArray],
) -> Result<RawArray> {
    let name = operation.name();
    let session = Session::of(inputs.iter().map(|input| &input.lineage))?;
    let started = context::with(|context::Work { recorder, .. }| {
        let seen = inputs.iter().map(|input| recorder.view.see(&input.lineage).followed);
        let levels = seen.fold(0, |levels, followed| levels | followed);
        inputs.first().map_or(Ok(None), |first| recorder.prepare(levels, first.device()))
    })?;

    let constants: PerArray<_> = inputs.iter().map(|input| input.detached()).collect();
    let mut saved = Vec::new();
    let mut output =
        unrecorded(|| operation.forward(&constants.iter().collect::<PerArray<_>>(), &mut saved))?;
    if output.lineage.live_tangent().is_some() {
        return Err(Error::Gradient(format!("`jvp` cannot go through {}", Gap::Unlisted(name))));
    }
    saved.iter_mut().for_each(|array| array.lineage = Lineage::default());
    let is_tracked = context::with(|context::Work { recorder, .. }| {
        record(recorder, &operation, inputs, &mut output, saved, started)
    });

    let Some(session) = session else { return Ok(output) };
    let has_tracked_tangent =
        || inputs.iter().filter_map(|input| input.tangent()).any(|it| is_differentiated(&[&it]));
    if (is_tracked || has_tracked_tangent()) && !operation.has_recordable_tangent() {
        return Err(Error::Gradient(format!("`{name}` has no second derivative")));
    }
    context::with(|work| work.recorder.note_session(&session));
    let mut primals: PerArray<_> = inputs.iter().map(|&input| input.clone()).collect();
    let tangents: PerArray<_> =
        primals.iter_mut().map(|input| input.take_tangent(&session)).collect::<Result<_>>()?;
    let tangent =
        operation.tangent(&primals.iter().collect::<PerArray<_>>(), &output, &tangents)?;
    if tangent.shape != output.shape {
        let cause = format!(
            "the output has shape {:?}, but its tangent has {:?}",
            output.shape, tangent.shape
        );
        return Err(Error::shape(name, cause));
    }
    // SAFETY: both have the operation's element type.
    unsafe { output.set_tangent(&session, tangent) }?;
    Ok(output)
}

/// Gives `output` its lineage, and returns whether a tape has listed the operation.
fn record(
    recorder: &mut Recorder,
    operation: &Arc<dyn RawOperation>,
    inputs: &[&RawArray],
    output: &mut RawArray,
    saved: Vec<RawArray>,
    started: Option<std::time::Instant>,
) -> bool {
    let name = operation.name();
    let device = output.device();
    recorder.keep_fence(device);
    let is_pure = operation.is_pure();
    if !is_pure && inputs.iter().any(|input| recorder.view.see(&input.lineage).followed != 0) {
        recorder.renew_spans();
    }
    let host_time = if is_pure { host_time(inputs) } else { Time::now() };
    let lineages = inputs.iter().map(|input| &input.lineage);
    let derived = recorder.derive(lineages, Gap::UnrecordedOperation(name), host_time);
    let mut sources = derived.sources;
    if output.lineage.has_links() {
        let unlisted =
            Viewpoint::NONE.see(&output.lineage).links(Gap::OtherTape).map(|mut link| {
                link.gap = Some(Gap::Unlisted(name));
                link
            });
        sources = unlisted.chain(sources.links().iter().copied()).collect();
    }
    let levels = derived.followed;
    let node = (levels != 0).then(|| recorder.new_node(levels));
    output.lineage = Lineage {
        sources,
        span: recorder.view.span.clone(),
        node,
        host_time,
        ..Lineage::default()
    };
    let Some(node) = node else { return false };

    let with_nodes = || inputs.iter().zip(derived.nodes.iter().copied());
    let replayed = recorder.keeps_replays(levels).then(|| Replayed {
        rerun: Rerun::Operation(operation.clone(), output.detached().into()),
        arrays: with_nodes().map(|(input, node)| (input.detached(), node)).collect(),
        made: vec![(inputs.len(), node)],
    });
    let element = operation.element();
    let applied = Applied {
        operation: operation.clone(),
        wide: element.widened(),
        element,
        saved,
        inputs: with_nodes().map(|(input, node)| Some((node?, input.outline()))).collect(),
        output: node,
        shape: output.shape.clone(),
        device,
    };
    recorder.push(levels, Work::Other(Arc::new(applied)), replayed, started, device);
    true
}

impl Applied {
    fn gradient_element(&self) -> &Element {
        self.wide.as_ref().unwrap_or(&self.element)
    }
}

impl Step for Applied {
    fn name(&self) -> &str {
        self.operation.name()
    }

    fn sources(&self) -> Vec<(Node, &Element)> {
        self.inputs.iter().flatten().map(|&(node, _)| (node, self.gradient_element())).collect()
    }

    fn count_kept(&self, tally: &mut Tally) {
        tally.bytes += size_of::<Self>() + size_of_val(&*self.operation);
        tally.bytes +=
            size_of_val(&self.inputs[..]) + self.saved.capacity() * size_of::<RawArray>();
        self.saved.iter().for_each(|array| tally.add_buffer(&array.buffer));
    }

    fn digest(&self, digest: &mut Digest) {
        digest.add_structure((self.name(), &*self.shape));
        self.element.leaves.iter().for_each(|leaf| digest.add_structure((leaf.offset, leaf.ty)));
        self.inputs.iter().for_each(|input| digest.add_node(input.as_ref().map(|it| it.0)));
        // A view's storage may have elements that were never written.
        for array in self.saved.iter().filter(|array| array.is_contiguous()) {
            // SAFETY: an operation saves arrays of its element.
            unsafe { digest.add_sample(&array.buffer, &self.element) };
        }
    }

    fn has_effects(&self) -> bool {
        !self.operation.is_pure()
    }

    fn reverse(&self, pass: &mut Pass) -> Result<Outcome> {
        let Some(seed) = pass.finish(self.output) else { return Ok(Outcome::Done) };
        let name = self.name();
        // SAFETY: it is the gradient of the output.
        let seed = unsafe { sums::narrowed(seed, &self.element) }?.to(self.device)?;
        // The host will index it, so this is a gate too.
        if seed.bytes() != self.shape.count(self.operation.name())? * self.element.size {
            return Err(Error::Gradient(format!("the gradient for `{name}` has the wrong size")));
        }
        let seed = RawArray::new(seed, self.shape.clone());
        let wanted: PerArray<_> = self.inputs.iter().map(Option::is_some).collect();
        let gradients = self.operation.backward(&self.saved, &seed, &wanted)?;
        drop(seed);
        if gradients.len() != wanted.len() {
            return Err(Error::Gradient(format!(
                "`{name}` has {} inputs, but gave {} gradients",
                wanted.len(),
                gradients.len()
            )));
        }
        for (k, (input, gradient)) in self.inputs.iter().zip(gradients).enumerate() {
            let Some((node, outline)) = input else { continue };
            let Some(gradient) = gradient.filter(|gradient| gradient.shape == outline.shape) else {
                return Err(Error::Gradient(format!(
                    "`{name}` gave no gradient of shape {:?} for input {k}",
                    outline.shape
                )));
            };
            // SAFETY: the gradient is contiguous, and has the input's type and shape.
            let stored = unsafe { sums::of_storage(gradient, outline, &self.element) }?;
            pass.deposit(*node, stored, self.gradient_element())?;
        }
        Ok(Outcome::Done)
    }
}
