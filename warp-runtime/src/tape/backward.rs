//! Going backward: runs the adjoint of each entry, last first.
//!
//! A pass changes nothing but its own buffers, so it can be abandoned. It first runs with the cheap
//! optimistic products, and starts again with exact ones if those ever give a NaN.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wp_codegen::autodiff::Incoming;
use wp_codegen::ir::ArrayDecl;
use wp_codegen::lower::Products;

use super::inputs::Inputs;
use super::record::{Entry, Recording};
use super::{Epoch, Node};
use crate::executable::{Inputs as LaunchInputs, Outcome};
use crate::launch::PerArray;
use crate::memory::Buffer;
use crate::{Error, RawArray, Result, builtin, graph};

/// `None` is zero.
type Gradient = Option<Arc<Buffer>>;

/// The gradients that a backward pass found.
pub struct RawGradients {
    inputs: Inputs,
    found: FxHashMap<Node, Gradient>,
    derived_at: Epoch,
}

impl RawGradients {
    /// The gradient with respect to `array`, which has its type and shape.
    pub fn wrt(&self, array: &RawArray) -> Result<RawArray> {
        let unmarked =
            || Error::Gradient("this array was never marked with `requires_grad`".to_owned());
        let node = self.inputs.resolve(array.lineage.mark.as_ref().ok_or_else(unmarked)?);
        let buffer = match node.and_then(|node| self.found[&node].clone()) {
            Some(buffer) => buffer.to(array.device())?,
            None => Buffer::zeroed(array.device(), array.buffer.bytes())?,
        };
        assert_eq!(buffer.bytes(), array.buffer.bytes(), "an array keeps its size for life");
        let mut gradient = RawArray::new(buffer, array.shape.clone());
        gradient.lineage.written(None, self.derived_at);
        Ok(gradient)
    }
}

impl Recording {
    /// # Safety
    ///
    /// `seed` has the element type and shape of `output`.
    pub(super) unsafe fn backward(
        &self,
        output: &RawArray,
        seed: &RawArray,
    ) -> Result<RawGradients> {
        self.refuse_if_failed()?;
        let as_input = || output.lineage.mark.as_ref().and_then(|mark| self.inputs.node_of(mark));
        let start = match output.lineage.recorded {
            Some((tape, node)) if tape == self.id => node,
            _ => Some(as_input().ok_or_else(|| {
                Error::Gradient("the output was not computed in this tape's recording, or has been written since".to_owned())
            })?),
        };

        // A graph cannot start again, and a GPU would have to be waited for.
        let may_retry =
            output.device().is_host() && graph::with_capture(|capture| capture.is_none());
        for products in
            [Products::Optimistic, Products::Exact].into_iter().skip((!may_retry).into())
        {
            let found = self.inputs.nodes().map(|node| (node, None)).collect();
            let mut pass = Pass { gradients: vec![None; self.nodes], found, products };
            if let Some(start) = start {
                pass.gradients[start] = Some(seed.buffer.clone());
            }
            if pass.run(&self.entries)? == Outcome::Done {
                // Waiting only now leaves the GPU no gap between the two passes.
                self.watches.iter().try_for_each(|watch| watch.wait())?;
                self.refuse_if_failed()?;
                return Ok(RawGradients {
                    inputs: self.inputs.clone(),
                    found: pass.found,
                    derived_at: Epoch::now(),
                });
            }
        }
        unreachable!("exact products always finish")
    }

    fn refuse_if_failed(&self) -> Result<()> {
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

struct Pass {
    /// The gradient of each node so far. It has the type and size of the node's array.
    gradients: Vec<Gradient>,
    /// The finished gradients of the nodes that can be asked for.
    found: FxHashMap<Node, Gradient>,
    products: Products,
}

impl Pass {
    fn run(&mut self, entries: &[Entry]) -> Result<Outcome> {
        for entry in entries.iter().rev() {
            let has_gradient = entry
                .flows
                .iter()
                .filter_map(|flow| flow.after)
                .any(|node| self.gradients[node].is_some());
            if has_gradient && self.reverse(entry)? != Outcome::Done {
                return Ok(Outcome::NeedsExactProducts);
            }
        }
        for (&node, found) in &mut self.found {
            *found = found.take().or(self.gradients[node].take());
        }
        Ok(Outcome::Done)
    }

    /// Takes the gradient of a node that the launch being reversed wrote, which is now complete.
    fn finish(&mut self, node: Node) -> Gradient {
        let gradient = self.gradients[node].take();
        if let Some(found) = self.found.get_mut(&node) {
            found.clone_from(&gradient);
        }
        gradient
    }

    /// Each gradient is taken from its node while the adjoint runs. So if two arguments hold the
    /// same node, the second starts from zero, and the two are added afterwards.
    fn reverse(&mut self, entry: &Entry) -> Result<Outcome> {
        let (kernel, params) = (entry.kernel, &entry.params[..]);
        let (signature, device) = (&kernel.adjoint.signature, kernel.recorded.device);
        let (mut taken, mut incoming) = (PerArray::new(), PerArray::new());
        for flow in &entry.flows {
            let mut gradient = match (flow.after, flow.before) {
                (Some(after), _) => self.finish(after),
                (None, before) => before.and_then(|before| self.gradients[before].take()),
            };
            if let Some(buffer) = gradient.as_mut().filter(|buffer| buffer.device() != device) {
                *buffer = buffer.to(device)?;
            }
            taken.push(gradient);
        }
        let spans_grid = |array| {
            signature.arrays[array]
                .extents(params)
                .eq(params[..signature.rank].iter().map(|&n| n as usize))
        };
        for (k, &(_, array)) in kernel.gradients.iter().enumerate() {
            let (decl, access) = (&signature.arrays[array], kernel.adjoint_accesses[array]);
            let bytes = decl.len(params) * decl.element.size;
            let is_shared = access.is_written()
                && taken[k].as_mut().is_some_and(|buffer| !buffer.is_writable());
            let same_as = || {
                let &(_, source) = kernel.passed_through.iter().find(|pair| pair.0 == array)?;
                let position = kernel.gradients.iter().position(|pair| pair.1 == source)?;
                taken[position].clone().filter(|_| spans_grid(array) && spans_grid(source))
            };
            let (state, new) = match &taken[k] {
                Some(buffer) if is_shared => (Incoming::Values, Some(buffer.duplicate()?)),
                Some(_) => (Incoming::Values, None),
                None if !access.is_written() => (Incoming::Absent, None),
                None if let Some(buffer) = same_as() => (Incoming::Shared, Some(buffer)),
                None if access.is_pointwise && spans_grid(array) => (
                    Incoming::Uninitialised,
                    Some(Buffer::unwritten(device, bytes, &decl.element, None)?),
                ),
                None => (Incoming::Values, Some(Buffer::zeroed(device, bytes)?)),
            };
            incoming.push((array, state));
            taken[k] = new.or(taken[k].take());
        }

        let arrays: PerArray<_> = entry.kept.iter().chain(&taken).map(Option::as_ref).collect();
        let adjoint = kernel.adjoint_for(&incoming, self.products)?;
        // SAFETY: the entry kept every array that the adjoint reads, as it was launched. Each
        // gradient has the size of its array, is absent only if the adjoint was compiled not to
        // touch it, and has no other owner if the adjoint writes it.
        let outcome = unsafe {
            adjoint.run(LaunchInputs { params, arrays: &arrays, journal: entry.journal.as_deref() })
        }?;
        drop(arrays);

        if outcome == Outcome::Done {
            for ((flow, gradient), (array, _)) in entry.flows.iter().zip(taken).zip(incoming) {
                if let (Some(before), Some(gradient)) = (flow.before, gradient) {
                    self.deposit(before, gradient, &signature.arrays[array], params)?;
                }
            }
        }
        Ok(outcome)
    }

    /// Adds `term`, a gradient of the array `decl`, to that of `node`.
    fn deposit(
        &mut self,
        node: Node,
        term: Arc<Buffer>,
        decl: &ArrayDecl,
        params: &[u64],
    ) -> Result<()> {
        let Some(sum) = &mut self.gradients[node] else {
            self.gradients[node] = Some(term);
            return Ok(());
        };
        if !sum.is_writable() {
            *sum = sum.duplicate()?;
        }
        let term = term.to(sum.device())?;
        let (params, arrays) = (builtin::add_params(decl.len(params)), [Some(&*sum), Some(&term)]);
        let add = builtin::add(&decl.element, sum.device())?;
        // SAFETY: both are gradients of one node, so of one size, and the sum has no other owner.
        unsafe { add.run(LaunchInputs { params: &params, arrays: &arrays, journal: None }) }
            .map(drop)
    }
}
