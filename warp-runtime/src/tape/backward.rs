//! Going backward: reverses each entry, last first.
//!
//! A pass changes nothing but its own buffers, so it can be abandoned. It first runs with the cheap
//! optimistic products, and starts again with exact ones if those ever give a NaN.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wp_codegen::ir::Element;
use wp_codegen::lower::Products;

use super::entry::Entry;
use super::inputs::Inputs;
use super::record::{Missed, Recording, missed};
use super::second::BackwardPass;
use super::{Epoch, Node, suspended, with_recording};
use crate::executable::{Inputs as LaunchInputs, Outcome};
use crate::memory::Buffer;
use crate::{Error, RawArray, Result, builtin, graph, tangent};

/// `None` is zero.
pub(super) type Gradient = Option<Arc<Buffer>>;

/// The gradients that a backward pass found.
pub struct RawGradients {
    inputs: Inputs,
    found: FxHashMap<Node, Gradient>,
    derived_at: Epoch,
    /// The tape that recorded the pass, and its node for each gradient.
    recorded: Option<(Epoch, FxHashMap<Node, Node>)>,
}

impl RawGradients {
    /// The gradient with respect to `array`, which has its type and shape.
    pub fn wrt(&self, array: &RawArray) -> Result<RawArray> {
        let refuse = |cause: &str| Error::Gradient(cause.to_owned());
        let mark = array
            .lineage
            .mark
            .as_ref()
            .ok_or_else(|| refuse("this array was never marked with `requires_grad`"))?;
        if array.form().view().is_some_and(|view| view.overlaps) {
            return Err(refuse(
                "a broadcast view has no gradient of its own; ask for that of its source",
            ));
        }
        let node = self.inputs.resolve(mark);
        let buffer = match node.and_then(|node| self.found[&node].clone()) {
            Some(buffer) => buffer.to(array.device())?,
            None => Buffer::zeroed(array.device(), array.buffer.bytes())?,
        };
        assert_eq!(
            buffer.bytes(),
            array.buffer.bytes(),
            "a marked array keeps its storage's size for life"
        );
        let mut gradient =
            RawArray { view: array.view.clone(), ..RawArray::new(buffer, array.shape.clone()) };
        let recorded = self
            .recorded
            .as_ref()
            .map(|(tape, nodes)| (*tape, node.and_then(|node| nodes.get(&node).copied())));
        gradient.lineage.written(recorded, self.derived_at);
        Ok(gradient)
    }
}

impl Recording {
    /// The node that a pass from `output` starts at, and its gradient.
    ///
    /// # Safety
    ///
    /// `seed` is contiguous, and both have elements of type `element`.
    pub(super) unsafe fn start(
        &self,
        output: &RawArray,
        seed: &RawArray,
        element: &dyn Fn() -> Element,
    ) -> Result<Option<(Node, Arc<Buffer>)>> {
        if output.shape != seed.shape {
            let cause = format!(
                "the output has shape {:?}, but its seed has {:?}",
                output.shape, seed.shape
            );
            return Err(Error::shape("backward", cause));
        }
        self.refuse_if_failed()?;
        if self.sessions.iter().any(|session| session.is_running())
            || seed.lineage.live_tangent().is_some()
        {
            return Err(tangent::too_deep());
        }
        let as_input = || output.lineage.mark.as_ref().and_then(|mark| self.inputs.node_of(mark));
        let node = match output.lineage.recorded {
            Some((tape, node)) if tape == self.id && node.is_none_or(|node| node < self.nodes) => node,
            _ => Some(as_input().ok_or_else(|| {
                Error::Gradient("the output was not computed in this tape's recording, or has been written since".to_owned())
            })?),
        };
        let gradient = match output.view {
            None => seed.buffer.clone(),
            // SAFETY: the seed has the output's type and shape.
            Some(_) => unsafe {
                suspended(|| builtin::into_storage(seed.detached(), &output.outline(), &element()))
            }?,
        };
        Ok(node.map(|node| (node, gradient)))
    }

    /// # Safety
    ///
    /// As for [`Self::start`].
    pub(super) unsafe fn backward(
        &self,
        output: &RawArray,
        seed: &RawArray,
        element: &dyn Fn() -> Element,
    ) -> Result<RawGradients> {
        // SAFETY: the caller's guarantees are passed on.
        let start = unsafe { self.start(output, seed, element) }?;
        // A graph cannot start again, and a GPU would have to be waited for.
        let may_retry =
            output.device().is_host() && graph::with_capture(|capture| capture.is_none());
        for products in
            [Products::Optimistic, Products::Exact].into_iter().skip((!may_retry).into())
        {
            let mut pass = Pass::new(self, start.clone(), products);
            if suspended(|| pass.run(&self.entries))? == Outcome::Done {
                // Waiting only now leaves the GPU no gap between the two passes.
                self.watches.iter().try_for_each(|watch| watch.wait())?;
                self.refuse_if_failed()?;
                for (&node, found) in &mut pass.found {
                    *found = found.take().or(pass.gradients[node].take());
                }
                let mut gradients = RawGradients {
                    inputs: self.inputs.clone(),
                    found: pass.found,
                    derived_at: Epoch::now(),
                    recorded: None,
                };
                if self.replayed.is_some() {
                    gradients.recorded =
                        self.join_outer(&gradients, start, [output, seed], element())?;
                }
                return Ok(gradients);
            }
        }
        unreachable!("exact products always finish")
    }

    /// Makes a nested tape's backward pass an entry of the outer tape, if that is still recording.
    fn join_outer(
        &self,
        gradients: &RawGradients,
        start: Option<(Node, Arc<Buffer>)>,
        [output, seed]: [&RawArray; 2],
        element: Element,
    ) -> Result<Option<(Epoch, FxHashMap<Node, Node>)>> {
        with_recording(|outer| {
            let Some(outer) = outer.filter(|outer| outer.id == self.id) else { return Ok(None) };
            let Some((start, seed_buffer)) = start else {
                return Ok(Some((self.id, FxHashMap::default())));
            };
            let seed_node =
                outer.meet(&seed.lineage).map_err(|Missed| missed("`backward`: the seed"))?;
            if seed_node.is_some() && output.view.is_some() {
                return Err(Error::Gradient(
                    "with a tracked seed, the output must be `contiguous`".to_owned(),
                ));
            }
            let reached = gradients.found.iter().filter(|(_, gradient)| gradient.is_some());
            let found: Vec<_> = reached.map(|(&node, _)| (node, outer.new_node())).collect();
            let pass = BackwardPass {
                steps: self.replayed.clone().expect("the tape is nested"),
                output: start,
                element,
                seed: RawArray::new(seed_buffer, output.storage_len().into()),
                seed_node,
                found: found.clone(),
            };
            outer.nested.iter_mut().for_each(|tape| {
                tape.spoil("a backward pass can be differentiated once, not twice")
            });
            outer.push(Entry::Other(Arc::new(pass)), None, None, output.device());
            Ok(Some((self.id, found.into_iter().collect())))
        })
    }

    pub(super) fn refuse_if_failed(&self) -> Result<()> {
        let fault = || self.watches.iter().find_map(|watch| watch.fault());
        let cause = self
            .spoiled
            .clone()
            .or_else(|| Some(format!("a recorded launch failed: {}", fault()?)));
        cause.map_or(Ok(()), |cause| {
            Err(Error::Gradient(format!("this tape cannot run backward: {cause}")))
        })
    }
}

pub(super) struct Pass<'a> {
    pub recording: &'a Recording,
    /// The gradient of each node so far. It has the type and size of the node's storage.
    pub gradients: Vec<Gradient>,
    /// The finished gradients of the nodes that can be asked for.
    found: FxHashMap<Node, Gradient>,
    pub products: Products,
}

impl<'a> Pass<'a> {
    pub fn new(
        recording: &'a Recording,
        start: Option<(Node, Arc<Buffer>)>,
        products: Products,
    ) -> Self {
        let mut gradients = vec![None; recording.nodes];
        start.into_iter().for_each(|(node, seed)| gradients[node] = Some(seed));
        Self {
            recording,
            gradients,
            found: recording.inputs.nodes().map(|node| (node, None)).collect(),
            products,
        }
    }

    pub fn run(&mut self, entries: &[Entry]) -> Result<Outcome> {
        for entry in entries.iter().rev() {
            if entry.step().reverse(self)? != Outcome::Done {
                return Ok(Outcome::NeedsExactProducts);
            }
        }
        Ok(Outcome::Done)
    }

    /// Takes the gradient of a node that the entry being reversed made, which is now complete.
    pub fn finish(&mut self, node: Node) -> Gradient {
        let gradient = self.gradients[node].take();
        if let Some(found) = self.found.get_mut(&node).filter(|_| gradient.is_some()) {
            found.clone_from(&gradient);
        }
        gradient
    }

    /// Adds `term`, a gradient with elements of type `element`, to that of `node`.
    pub fn deposit(&mut self, node: Node, mut term: Arc<Buffer>, element: &Element) -> Result<()> {
        let Some(sum) = &mut self.gradients[node] else {
            self.gradients[node] = Some(term);
            return Ok(());
        };
        assert_eq!(sum.bytes(), term.bytes(), "both are gradients of one node");
        if !sum.is_writable() {
            let writable = if term.is_writable() { term } else { term.duplicate()? };
            term = std::mem::replace(sum, writable);
        }
        // SAFETY: both have that many elements, and the sum has no other owner.
        unsafe { add(sum, &term, [element; 2]) }
    }

    /// The same for a `term` that has the [widened](Element::widened) one of the two `elements`.
    pub fn deposit_wide(
        &mut self,
        node: Node,
        term: Arc<Buffer>,
        elements: [&Element; 2],
    ) -> Result<()> {
        let rounded =
            Buffer::zeroed(term.device(), term.bytes() / elements[1].size * elements[0].size)?;
        // SAFETY: the new buffer has been made to match.
        unsafe { add(&rounded, &term, elements) }?;
        self.deposit(node, rounded, elements[0])
    }
}

/// # Safety
///
/// The two have equally many of their `elements`, and nothing else uses `sum`.
unsafe fn add(sum: &Arc<Buffer>, term: &Arc<Buffer>, elements: [&Element; 2]) -> Result<()> {
    let (term, add) = (term.to(sum.device())?, &builtin::add(elements, sum.device())?.forward);
    let (params, arrays) =
        (builtin::add_params(sum.bytes() / elements[0].size), [Some(sum), Some(&term)]);
    // SAFETY: the caller vouches for the buffers.
    unsafe { add.run(LaunchInputs { params: &params, arrays: &arrays, journal: None }) }.map(drop)
}
