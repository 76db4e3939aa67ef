//! The derivative of a backward pass.
//!
//! A tape that records inside another is *nested*: it shares the outer tape's nodes and entries, and
//! also keeps all that it needs to run them again. Its backward pass is one entry of the outer tape.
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

use super::backward::Pass;
use super::entry::Step;
use super::operation::{RawOperation, apply_shared};
use super::{Node, RawTape};
use crate::executable::Outcome;
use crate::kernel::Specialised;
use crate::launch::{Borrow, access, dispatch};
use crate::memory::Buffer;
use crate::tangent::Session;
use crate::{Arguments, Error, RawArray, Result, Shape, builtin};

#[derive(Clone)]
pub(super) enum Action {
    Launch { kernel: &'static Specialised, grid: Shape, params: Box<[u64]> },
    Operation(Arc<dyn RawOperation>),
}

/// An entry as it can be run again.
#[derive(Clone)]
pub(super) struct Replayed {
    pub action: Action,
    /// Each array as it was before, and its node unless it was constant.
    pub arrays: Vec<(RawArray, Option<Node>)>,
    /// The nodes that it made, each with its array. An operation's output follows its inputs.
    pub made: Vec<(usize, Node)>,
}

impl Replayed {
    pub fn giving(self, made: impl IntoIterator<Item = (usize, Node)>) -> Self {
        Self { made: made.into_iter().collect(), ..self }
    }

    fn element(&self, k: usize) -> Element {
        match &self.action {
            Action::Launch { kernel, .. } => {
                (*kernel.forward.function.signature.arrays.as_values_slice()[k].element).clone()
            }
            Action::Operation(operation) => operation.element(),
        }
    }

    /// # Safety
    ///
    /// `arrays` have the types, layouts and devices of its own.
    unsafe fn run(&self, arrays: &mut Vec<RawArray>) -> Result<()> {
        match self.action {
            Action::Launch { kernel, .. }
                if (0..arrays.len()).any(|k| access(&kernel.forward, k).atomics) =>
            {
                let name = &kernel.forward.function.signature.name;
                Err(Error::Gradient(format!(
                    "`{name}` has atomics, so a backward pass through it cannot be differentiated"
                )))
            }
            Action::Launch { kernel, ref grid, ref params } => {
                let mut args = Arguments::new(grid);
                args.params = params[..].into();
                args.arrays.extend(arrays.iter_mut().map(Borrow::Exclusive));
                // SAFETY: the kernel was launched with such arguments.
                unsafe { dispatch(kernel, &mut args) }
            }
            Action::Operation(ref operation) => {
                // SAFETY: so was the operation.
                let output =
                    unsafe { apply_shared(operation.clone(), &arrays.iter().collect::<Vec<_>>()) }?;
                arrays.push(output);
                Ok(())
            }
        }
    }
}

/// A nested tape's backward pass.
pub(super) struct BackwardPass {
    pub steps: Arc<Vec<Replayed>>,
    /// The node that it started from, and the type of that and of the seed.
    pub output: Node,
    pub element: Element,
    /// Contiguous, with an element for each one in the output's storage.
    pub seed: RawArray,
    pub seed_node: Option<Node>,
    /// Each node that it found a gradient for, and the node of that gradient.
    pub found: Vec<(Node, Node)>,
}

/// The state of a replay. Each array is the whole storage of a node, along one axis.
struct Replay {
    session: Arc<Session>,
    directions: FxHashMap<Node, Arc<Buffer>>,
    values: FxHashMap<Node, RawArray>,
    sources: Vec<(Node, RawArray, Element)>,
}

impl Replay {
    /// Makes `array` the value of `node`, with its direction added to its tangent.
    fn define(&mut self, node: Node, mut array: RawArray, element: &Element) -> Result<RawArray> {
        if let Some(direction) = self.directions.remove(&node) {
            let mut direction = RawArray::new(direction.to(array.device())?, array.shape.clone());
            // SAFETY: a node's gradient, and so its direction, has the node's type and size.
            unsafe {
                if let Some(tangent) = array.take_tangent(&self.session)? {
                    builtin::launch_add(&mut direction, &tangent, [element; 2])?;
                }
                array.set_tangent(&self.session, direction)?;
            }
        }
        self.values.insert(node, array.clone());
        Ok(array)
    }

    fn step(&mut self, step: &Replayed) -> Result<()> {
        let mut arrays = Vec::new();
        for (k, (array, node)) in step.arrays.iter().enumerate() {
            let Some(node) = *node else {
                arrays.push(array.clone());
                continue;
            };
            let value = match self.values.get(&node) {
                Some(value) => value.to(array.device())?,
                None => {
                    let mut source = array.storage();
                    source.require_grad();
                    self.sources.push((node, source.clone(), step.element(k)));
                    self.define(node, source, &step.element(k))?
                }
            };
            arrays.push(RawArray { shape: array.shape.clone(), view: array.view.clone(), ..value });
        }
        // SAFETY: each array is one of the step's own, or has the storage of the same node.
        unsafe { step.run(&mut arrays) }?;
        step.made.iter().try_for_each(|&(k, node)| {
            self.define(node, arrays[k].storage(), &step.element(k)).map(drop)
        })
    }
}

impl Step for BackwardPass {
    fn name(&self) -> &str {
        "backward"
    }

    fn sources(&self) -> Vec<(Node, &Element)> {
        Vec::new()
    }

    fn kept(&self) -> Vec<&Arc<Buffer>> {
        self.steps.iter().flat_map(|step| &step.arrays).map(|(array, _)| &array.buffer).collect()
    }

    fn reverse(&self, pass: &mut Pass) -> Result<Outcome> {
        let directions =
            self.found.iter().filter_map(|&(node, gradient)| Some((node, pass.finish(gradient)?)));
        let mut replay = Replay {
            session: Arc::default(),
            directions: directions.collect(),
            values: FxHashMap::default(),
            sources: Vec::new(),
        };
        if replay.directions.is_empty() {
            return Ok(Outcome::Done);
        }
        let (session, mut tape) = (replay.session.clone(), RawTape::default());
        let slope = tape.record(|| {
            session.run(|| {
                self.steps.iter().try_for_each(|step| replay.step(step))?;
                Ok(replay.values.get(&self.output).and_then(RawArray::tangent))
            })
        })?;
        // If no entry touched the output, it is its own source.
        let of_seed = slope
            .as_ref()
            .map(|slope| slope.buffer.clone())
            .or(replay.directions.remove(&self.output));
        if let Some((node, gradient)) = self.seed_node.zip(of_seed) {
            pass.deposit(node, gradient, &self.element)?;
        }
        let Some(slope) = slope.filter(|slope| slope.lineage.may_be_tracked()) else {
            return Ok(Outcome::Done);
        };
        let slope = RawArray { shape: self.seed.shape.clone(), ..slope };
        // SAFETY: the slope is the tangent of the output's storage, which has the seed's type.
        let gradients = unsafe { tape.backward(&slope, &self.seed, &|| self.element.clone()) }?;
        for (node, source, element) in &replay.sources {
            pass.deposit(*node, gradients.wrt(source)?.buffer, element)?;
        }
        Ok(Outcome::Done)
    }
}
