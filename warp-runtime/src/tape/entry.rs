//! What a tape is a list of, and the commonest kind: a launch.

use std::sync::{Arc, OnceLock};

use wp_codegen::autodiff::Incoming;
use wp_codegen::ir::{ArrayId, Element};

use super::Node;
use super::backward::{Gradient, Pass};
use crate::Result;
use crate::executable::{Inputs, Journal, Outcome};
use crate::kernel::Differentiated;
use crate::launch::PerArray;
use crate::memory::Buffer;

/// Something that led from nodes to new ones.
pub(super) trait Step: Send + Sync {
    fn name(&self) -> &str;

    /// The nodes that it read, as far as it knows their types.
    fn sources(&self) -> Vec<(Node, &Element)>;

    /// The memory that it holds for going backward.
    fn kept(&self) -> Vec<&Arc<Buffer>>;

    /// Finishes the gradients of the nodes that it made, and passes them on.
    fn reverse(&self, pass: &mut Pass) -> Result<Outcome>;
}

/// A launch is held in place, which saves each one an allocation.
#[derive(Clone)]
pub(super) enum Entry {
    Launch(Launched),
    Other(Arc<dyn Step>),
}

impl Entry {
    pub fn step(&self) -> &dyn Step {
        match self {
            Self::Launch(launched) => launched,
            Self::Other(step) => &**step,
        }
    }
}

/// A launch that depends on a tracked array.
#[derive(Clone)]
pub(super) struct Launched {
    pub kernel: &'static Differentiated,
    pub params: Box<[u64]>,
    /// For each array of the recorded kernel and each outcome, its buffer if the adjoint reads it.
    pub kept: Box<[Option<Arc<Buffer>>]>,
    /// One for each of the kernel's gradients.
    pub flows: Box<[Flow]>,
    pub journal: Option<Arc<OnceLock<Journal>>>,
}

/// The nodes that an active array was before and after a launch.
#[derive(Clone, Copy)]
pub(super) struct Flow {
    /// `None` if its earlier contents were constant, or of no account.
    pub before: Option<Node>,
    /// `None` if the launch only read it.
    pub after: Option<Node>,
}

impl Launched {
    fn element(&self, k: usize) -> &Element {
        &self.kernel.adjoint.signature.arrays[self.kernel.gradients[k].0].element
    }

    /// The element in which the adjoint sums gradient `k` from zero, if that is not its own.
    fn wide_element(&self, k: usize) -> Option<&Element> {
        let element = &*self.kernel.adjoint.signature.arrays[self.kernel.gradients[k].1].element;
        (element.size != self.element(k).size).then_some(element)
    }

    fn spans_grid(&self, array: ArrayId) -> bool {
        let signature = &self.kernel.adjoint.signature;
        let grid = self.params[..signature.rank].iter().map(|&extent| extent as usize);
        signature.arrays[array].extents(&self.params).eq(grid)
    }

    /// Gives gradient `k` of those that were `taken` the buffer that the adjoint needs, if any.
    fn prepare(&self, k: usize, taken: &mut [Gradient]) -> Result<Incoming> {
        let (kernel, array) = (self.kernel, self.kernel.gradients[k].1);
        let (decl, access) =
            (&kernel.adjoint.signature.arrays[array], kernel.adjoint_accesses[array]);
        let (device, bytes) = (kernel.recorded.device, decl.len(&self.params) * decl.element.size);
        let is_shared =
            access.is_written() && taken[k].as_mut().is_some_and(|buffer| !buffer.is_writable());
        let same_as = || {
            let &(_, source) = kernel.passed_through.iter().find(|pair| pair.0 == array)?;
            let position = kernel.gradients.iter().position(|pair| pair.1 == source)?;
            taken[position].clone().filter(|_| self.spans_grid(array) && self.spans_grid(source))
        };
        let (state, buffer) = match &taken[k] {
            Some(buffer) if is_shared => (Incoming::Values, buffer.duplicate()?),
            Some(_) => return Ok(Incoming::Values),
            None if !access.is_written() => return Ok(Incoming::Absent),
            None if let Some(buffer) = same_as() => (Incoming::Shared, buffer),
            None if access.is_pointwise && self.spans_grid(array) => {
                (Incoming::Uninitialised, Buffer::unwritten(device, bytes, &decl.element, None)?)
            }
            None => (Incoming::Values, Buffer::zeroed(device, bytes)?),
        };
        taken[k] = Some(buffer);
        Ok(state)
    }
}

impl Step for Launched {
    fn name(&self) -> &str {
        &self.kernel.adjoint.signature.name
    }

    fn sources(&self) -> Vec<(Node, &Element)> {
        self.flows
            .iter()
            .enumerate()
            .filter_map(|(k, flow)| Some((flow.before?, self.element(k))))
            .collect()
    }

    fn kept(&self) -> Vec<&Arc<Buffer>> {
        self.kept.iter().flatten().collect()
    }

    /// Each gradient is taken from its node while the adjoint runs. So if two arguments hold the
    /// same node, the second starts from zero, and the two are added afterwards.
    fn reverse(&self, pass: &mut Pass) -> Result<Outcome> {
        if !self
            .flows
            .iter()
            .filter_map(|flow| flow.after)
            .any(|node| pass.gradients[node].is_some())
        {
            return Ok(Outcome::Done);
        }
        let (kernel, device) = (self.kernel, self.kernel.recorded.device);
        let (mut taken, mut incoming) = (PerArray::new(), PerArray::new());
        for (k, flow) in self.flows.iter().enumerate() {
            let mut gradient = match (flow.after, flow.before) {
                _ if self.wide_element(k).is_some() => None,
                (Some(after), _) => pass.finish(after),
                (None, before) => before.and_then(|before| pass.gradients[before].take()),
            };
            if let Some(buffer) = gradient.as_mut().filter(|buffer| buffer.device() != device) {
                *buffer = buffer.to(device)?;
            }
            taken.push(gradient);
        }
        for (k, &(_, array)) in kernel.gradients.iter().enumerate() {
            incoming.push((array, self.prepare(k, &mut taken)?));
        }

        let mut arrays = PerArray::new();
        self.kept.iter().chain(&taken).for_each(|buffer| arrays.push(buffer.as_ref()));
        let adjoint = kernel.adjoint_for(&incoming, pass.products)?;
        // SAFETY: the entry kept every array that the adjoint reads, as it was launched. Each
        // gradient has the size of its array's storage, is absent only if the adjoint was compiled
        // not to touch it, and has no other owner if the adjoint writes it.
        let outcome = unsafe {
            adjoint.run(Inputs {
                params: &self.params,
                arrays: &arrays,
                journal: self.journal.as_deref(),
            })
        }?;
        drop(arrays);

        if outcome == Outcome::Done {
            for (k, (flow, gradient)) in self.flows.iter().zip(&mut taken).enumerate() {
                if let (Some(before), Some(gradient)) = (flow.before, gradient.take()) {
                    match self.wide_element(k) {
                        Some(wide) => pass.deposit_wide(before, gradient, [self.element(k), wide]),
                        None => pass.deposit(before, gradient, self.element(k)),
                    }?;
                }
            }
        }
        Ok(outcome)
    }
}
