//! Operations whose derivatives are host code.

use std::sync::Arc;

use wp_codegen::ir::Element;

use super::backward::Pass;
use super::entry::{Entry, Step};
use super::record::{Missed, missed};
use super::second::Action;
use super::{Epoch, Node, unrecorded, with_recording};
use crate::executable::Outcome;
use crate::launch::PerArray;
use crate::memory::Buffer;
use crate::tangent::Session;
use crate::{Error, RawArray, Result, builtin};

/// An operation on untyped arrays. `wp::Operation` describes the methods.
///
/// # Safety
///
/// Given arrays of [`Self::element`], each method returns contiguous arrays of that element.
#[expect(missing_docs, reason = "see `wp::Operation`")]
pub unsafe trait RawOperation: Send + Sync + 'static {
    fn name(&self) -> &'static str;
    fn element(&self) -> Element;
    fn has_recordable_tangent(&self) -> bool;
    fn forward(&self, inputs: &[&RawArray], saved: &mut Vec<RawArray>) -> Result<RawArray>;
    fn backward(
        &self,
        saved: &[RawArray],
        seed: &RawArray,
        wanted: &[bool],
    ) -> Result<Vec<Option<RawArray>>>;
    fn tangent(
        &self,
        inputs: &[&RawArray],
        output: &RawArray,
        tangents: &[Option<RawArray>],
    ) -> Result<RawArray>;
}

struct Applied {
    operation: Arc<dyn RawOperation>,
    element: Element,
    saved: Vec<RawArray>,
    /// The node of each input that is tracked, and how it lies in its storage.
    inputs: Vec<Option<(Node, crate::array::Outline)>>,
    output: [Node; 1],
    shape: crate::Shape,
    device: crate::Device,
}

/// Whether a derivative is being taken of anything that is computed from `inputs`.
pub fn is_differentiated(inputs: &[&RawArray]) -> bool {
    inputs.iter().any(|input| input.lineage.live_tangent().is_some())
        || with_recording(|recording| {
            recording.is_some_and(|recording| {
                inputs.iter().any(|input| !matches!(recording.meet(&input.lineage), Ok(None)))
            })
        })
}

/// Runs `operation`, and records it or carries tangents through it.
///
/// # Safety
///
/// `inputs` have the operation's element type.
#[inline]
pub unsafe fn apply(operation: impl RawOperation, inputs: &[&RawArray]) -> Result<RawArray> {
    let has_tangents = inputs.iter().any(|input| input.lineage.tangent.is_some());
    if has_tangents || with_recording(|recording| recording.is_some()) {
        // SAFETY: the caller's guarantee is passed on.
        return unsafe { apply_shared(Arc::new(operation), inputs) };
    }
    let mut output = operation.forward(inputs, &mut Vec::new())?;
    if output.lineage.live_tangent().is_some() {
        return Err(unlisted(operation.name()));
    }
    note_derived(&mut output, inputs);
    Ok(output)
}

fn unlisted(name: &str) -> Error {
    Error::Gradient(format!("`{name}` uses a tracked array that is not one of its inputs"))
}

/// # Safety
///
/// As for [`apply`].
pub(super) unsafe fn apply_shared(
    operation: Arc<dyn RawOperation>,
    inputs: &[&RawArray],
) -> Result<RawArray> {
    let (name, session) = (operation.name(), Session::of(inputs.iter().copied())?);
    let meet = |recording: &mut super::Recording| {
        let node = |(k, input): (usize, &&RawArray)| {
            recording.meet(&input.lineage).map_err(|Missed| missed(format!("`{name}`: input {k}")))
        };
        inputs.iter().enumerate().map(node).collect::<Result<PerArray<_>>>()
    };
    let nodes = with_recording(|recording| recording.map(meet)).transpose()?;
    let started = with_recording(|recording| recording?.start_timing());

    let (constants, mut saved): (PerArray<_>, _) =
        (inputs.iter().map(|input| input.detached()).collect(), Vec::new());
    let mut output =
        unrecorded(|| operation.forward(&constants.iter().collect::<PerArray<_>>(), &mut saved))?;
    if output.lineage.live_tangent().is_some() {
        return Err(unlisted(name));
    }
    let own_past = output.lineage.passes_on();
    output = output.detached();
    let derived_at = inputs.iter().map(|input| input.lineage.passes_on()).max().unwrap_or_default();

    let mut is_tracked = false;
    let recorded = with_recording(|recording| {
        let (Some(recording), Some(nodes)) = (recording, nodes) else { return Ok(None) };
        if own_past >= recording.id {
            return Err(unlisted(name));
        }
        is_tracked = nodes.iter().any(Option::is_some);
        let node = is_tracked.then(|| recording.new_node());
        if let Some(node) = node {
            let action = || Action::Operation(operation.clone());
            let replayed = recording.replayed(action, constants.iter().zip(nodes.iter().copied()));
            let applied = Applied {
                element: operation.element(),
                operation: operation.clone(),
                saved,
                inputs: inputs
                    .iter()
                    .zip(nodes)
                    .map(|(input, node)| Some((node?, input.outline())))
                    .collect(),
                output: [node],
                shape: output.shape.clone(),
                device: output.device(),
            };
            recording.push(
                Entry::Other(Arc::new(applied)),
                replayed.map(|it| it.giving([(inputs.len(), node)])),
                started,
                output.device(),
            );
        }
        Ok(Some((recording.id, node)))
    })?;
    output.lineage.written(recorded, derived_at.max(own_past));

    if let Some(session) = session {
        let has_tracked_tangent = || {
            inputs.iter().filter_map(|input| input.tangent()).any(|it| is_differentiated(&[&it]))
        };
        if (is_tracked || has_tracked_tangent()) && !operation.has_recordable_tangent() {
            return Err(Error::Gradient(format!("`{name}` has no second derivative")));
        }
        super::note_session(&session);
        let mut primals: PerArray<_> = inputs.iter().map(|&input| input.clone()).collect();
        let tangents: PerArray<_> =
            primals.iter_mut().map(|input| input.take_tangent(&session)).collect::<Result<_>>()?;
        let tangent =
            operation.tangent(&primals.iter().collect::<PerArray<_>>(), &output, &tangents)?;
        if tangent.shape != output.shape {
            return Err(Error::shape(
                name,
                format!(
                    "the output has shape {:?}, but its tangent has {:?}",
                    output.shape, tangent.shape
                ),
            ));
        }
        // SAFETY: both have the operation's element type.
        unsafe { output.set_tangent(&session, tangent) }?;
    }
    Ok(output)
}

/// Makes `output` a new array that was computed from `inputs`, where no launch saw it.
#[inline]
pub fn note_derived(output: &mut RawArray, inputs: &[&RawArray]) {
    let pasts = inputs.iter().map(|input| input.lineage.passes_on());
    let derived_at = pasts.fold(output.lineage.passes_on(), Epoch::max);
    output.lineage = super::Lineage::default();
    output.lineage.derived_at = derived_at;
}

impl Step for Applied {
    fn name(&self) -> &str {
        self.operation.name()
    }

    fn sources(&self) -> Vec<(Node, &Element)> {
        self.inputs.iter().flatten().map(|&(node, _)| (node, &self.element)).collect()
    }

    fn kept(&self) -> Vec<&Arc<Buffer>> {
        self.saved.iter().map(|array| &array.buffer).collect()
    }

    fn reverse(&self, pass: &mut Pass) -> Result<Outcome> {
        let Some(seed) = pass.finish(self.output[0]) else { return Ok(Outcome::Done) };
        let (seed, name) = (RawArray::new(seed.to(self.device)?, self.shape.clone()), self.name());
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
            let stored = unsafe { builtin::into_storage(gradient, outline, &self.element) }?;
            pass.deposit(*node, stored, &self.element)?;
        }
        Ok(Outcome::Done)
    }
}
