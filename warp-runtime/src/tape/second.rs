//! The derivative of a backward pass.
//!
//! A tape that records inside another is *nested*, and keeps all that it needs to run its entries
//! again. Its backward pass is one entry of the outer tape.
//! That entry takes the seed `s` and the sources `x` to gradients `g = Jᵀs`. Given their cotangents
//! `v`, it replays the nested tape with tangents `v`, on a new tape, to get `Jv`:
//!
//! | cotangent of | is                                      |
//! |--------------|-----------------------------------------|
//! | `s`          | `Jv`                                    |
//! | `x`          | the gradient of `s · Jv`, by that tape  |

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wp_codegen::ir::Element;

use super::RawTape;
use super::operation::apply_shared;
use crate::arguments::{Arguments, Borrow};
use crate::array::RawArray;
use crate::backend::{Buffer, Outcome};
use crate::error::{Error, Result};
use crate::kernel::adder;
use crate::launch::dispatch;
use crate::lineage::{Node, Session};
use crate::record::{Digest, Pass, Replayed, Rerun, Step, Tally, run_or_record, sums};

impl Replayed {
    fn element(&self, k: usize) -> Element {
        match &self.rerun {
            Rerun::Launch { kernel, .. } => (*kernel.forward.array(k).element).clone(),
            Rerun::Operation(operation, _) => operation.element(),
        }
    }

    /// # Safety
    ///
    /// `arrays` have the types, layouts and devices of its own.
    unsafe fn run(&self, arrays: &mut Vec<RawArray>) -> Result<()> {
        match &self.rerun {
            Rerun::Launch { kernel, .. }
                if (0..arrays.len()).any(|k| kernel.forward.access(k).atomics) =>
            {
                let name = &kernel.forward.function.signature.name;
                Err(Error::Gradient(format!(
                    "`{name}` has atomics, so a backward pass through it cannot be differentiated"
                )))
            }
            Rerun::Launch { kernel, grid, params } => {
                let mut args = Arguments::new(grid);
                args.params = params[..].into();
                args.arrays.extend(arrays.iter_mut().map(Borrow::Exclusive));
                // SAFETY: the kernel was launched with such arguments.
                unsafe { dispatch(kernel, &mut args) }
            }
            Rerun::Operation(operation, first) => {
                // SAFETY: so was the operation.
                let output =
                    unsafe { apply_shared(operation.clone(), &arrays.iter().collect::<Vec<_>>()) }?;
                // SAFETY: an operation returns contiguous arrays of its element.
                let is_same = || unsafe { agree([first, &output], &operation.element()) };
                if output.shape != first.shape || !(operation.is_pure() || is_same()) {
                    return Err(Error::Gradient(format!(
                        "`{}` gave another output when it ran again for a second derivative",
                        operation.name()
                    )));
                }
                arrays.push(output);
                Ok(())
            }
        }
    }
}

/// Whether two outputs are the same, as far as their device repeats itself and they can be read.
///
/// # Safety
///
/// Both are contiguous arrays of `element`.
unsafe fn agree(outputs: [&RawArray; 2], element: &Element) -> bool {
    /// How far the order of a GPU's sums may move a norm.
    const TOLERANCE: f64 = 1e-5;
    if !outputs[0].device().capabilities().is_repeatable {
        // SAFETY: the caller vouches for the elements.
        return match outputs.map(|output| unsafe { sums::norm(&output.buffer, element) }) {
            [Ok(first), Ok(second)] if first.is_finite() => {
                (first - second).abs() <= TOLERANCE * first
            }
            _ => true,
        };
    }
    let [first, second] = outputs.map(|output| {
        let mut digest = Digest::new();
        // SAFETY: as above.
        unsafe { digest.add_contents(&output.buffer, element) };
        digest.finish()[1]
    });
    first == second
}

/// A nested tape's backward pass.
pub(super) struct BackwardPass {
    pub steps: Vec<Arc<Vec<Replayed>>>,
    /// The node that it started from, and the type of that and of the seed.
    pub output: Node,
    pub element: Element,
    /// Contiguous, with an element for each one in the output's storage.
    pub seed: RawArray,
    pub seed_node: Option<Node>,
    /// Each node that it found a gradient for, and the node of that gradient.
    pub found: FxHashMap<Node, Node>,
}

/// The state of a replay. Each array is the whole storage of a node, along one axis.
struct Replay {
    session: Arc<Session>,
    directions: FxHashMap<Node, Arc<Buffer>>,
    values: FxHashMap<Node, RawArray>,
    sources: Vec<(Node, RawArray, Element)>,
}

impl Replay {
    /// Cuts `array` off from the steps that made it, so that the outer pass gets its cotangent at `node`.
    fn source(&mut self, node: Node, array: RawArray, element: Element) -> RawArray {
        let mut source = array.detached();
        source.require_grad(false);
        self.sources.push((node, source.clone(), element));
        source.lineage.tangent = array.lineage.tangent;
        source
    }

    /// Makes `array` the value of `node`, with its direction added to its tangent.
    fn define(&mut self, node: Node, mut array: RawArray, element: &Element) -> Result<RawArray> {
        if let Some(direction) = self.directions.remove(&node) {
            // SAFETY: a node's gradient, and so its direction, has the node's type.
            let direction = unsafe { sums::narrowed(direction, element) }?.to(array.device())?;
            let mut direction = RawArray::new(direction, array.shape.clone());
            if let Some(tangent) = array.take_tangent(&self.session)? {
                let add = adder(element, element, direction.form(), direction.device())?;
                let mut args = Arguments::new(&array.shape);
                args.push_array_mut(&mut direction);
                args.push_array(&tangent);
                // SAFETY: the kernel was built for these arguments.
                unsafe { run_or_record(add, &mut args) }?;
            }
            // SAFETY: as above.
            unsafe { array.set_tangent(&self.session, direction) }?;
        }
        self.values.insert(node, array.clone());
        Ok(array)
    }

    fn step(&mut self, step: &Replayed, outer: &Pass) -> Result<()> {
        let mut arrays = Vec::new();
        for (k, (array, node)) in step.arrays.iter().enumerate() {
            let Some(node) = *node else {
                arrays.push(array.clone());
                continue;
            };
            let value = match self.values.get(&node) {
                Some(value) => value.to(array.device())?,
                None => {
                    let source = self.source(node, array.storage(), step.element(k));
                    self.define(node, source, &step.element(k))?
                }
            };
            arrays.push(RawArray { shape: array.shape.clone(), view: array.view.clone(), ..value });
        }
        // SAFETY: each array is one of the step's own, or has the storage of the same node.
        unsafe { step.run(&mut arrays) }?;
        step.made.iter().try_for_each(|&(k, node)| {
            let mut made = arrays[k].storage();
            if outer.wants(node) {
                made = self.source(node, made, step.element(k));
            }
            self.define(node, made, &step.element(k)).map(drop)
        })
    }
}

impl Step for BackwardPass {
    fn name(&self) -> &str {
        "backward"
    }

    fn count_kept(&self, tally: &mut Tally) {
        tally.add_buffer(&self.seed.buffer);
        self.steps.iter().flat_map(|steps| steps.iter()).for_each(|step| tally.add_replayed(step));
    }

    fn digest(&self, digest: &mut Digest) {
        digest.add_structure(self.found.len());
        digest.add_node(Some(self.output));
        digest.add_node(self.seed_node);
    }

    fn has_effects(&self) -> bool {
        true
    }

    fn reverse(&self, pass: &mut Pass) -> Result<Outcome> {
        let directions =
            self.found.iter().filter_map(|(&node, &gradient)| Some((node, pass.finish(gradient)?)));
        let mut replay = Replay {
            session: Arc::default(),
            directions: directions.collect(),
            values: FxHashMap::default(),
            sources: Vec::new(),
        };
        if replay.directions.is_empty() {
            return Ok(Outcome::Done);
        }
        let session = replay.session.clone();
        let mut tape = RawTape::default();
        let slope = tape.record(|| {
            session.run(|| {
                self.steps
                    .iter()
                    .flat_map(|steps| steps.iter())
                    .try_for_each(|step| replay.step(step, pass))?;
                Ok(replay.values.get(&self.output).and_then(RawArray::tangent))
            })
        })?;
        if let Some(node) = self.seed_node {
            // SAFETY: the slope is the tangent of the output's storage.
            let of_slope = |slope: &RawArray| unsafe {
                sums::of_storage(slope.detached(), &slope.outline(), &self.element)
            };
            // If no entry touched the output, it is its own source.
            let gradient = slope.as_ref().map(of_slope).transpose()?;
            if let Some(gradient) = gradient.or(replay.directions.remove(&self.output)) {
                pass.deposit(node, gradient, &sums::wide(&self.element))?;
            }
        }
        let Some(slope) = slope.filter(|slope| slope.lineage.node.is_some()) else {
            return Ok(Outcome::Done);
        };
        let slope = RawArray { shape: self.seed.shape.clone(), ..slope };
        // SAFETY: the slope has the seed's type.
        let gradients = unsafe { tape.backward(&slope, &self.seed, &self.element) }?;
        for (node, source, element) in &replay.sources {
            if let Some(gradient) = gradients.found_for(source)? {
                pass.deposit(*node, gradient, &sums::wide(element))?;
            }
        }
        Ok(Outcome::Done)
    }
}
