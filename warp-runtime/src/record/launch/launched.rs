//! The entry of a launch: what its adjoint needs, and running that.

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;
use wp_codegen::autodiff::Incoming;
use wp_codegen::ir::{ArrayId, Element};

use crate::PerArray;
use crate::arguments::Arguments;
use crate::backend::{Action, Buffer, Command, Executable, Journal, Launch, Outcome};
use crate::context;
use crate::error::{Error, Result};
use crate::kernel::Differentiated;
use crate::lineage::Node;
use crate::record::{Digest, Gradient, Pass, Step, Tally};
use crate::stream::Stream;

/// Beside the work on a larger buffer, allocating it costs nothing.
const SPARE_BYTES: usize = 64 << 10;

/// A launch that depends on a tracked array.
#[derive(Clone)]
pub struct Launched {
    kernel: Arc<Differentiated>,
    params: SmallVec<u64, 6>,
    /// For each array of the recorded kernel and each outcome, its buffer if the adjoint reads it.
    kept: SmallVec<Option<Arc<Buffer>>, 4>,
    /// How many of those arrays the launch was given.
    given: usize,
    /// One for each of the kernel's gradients.
    pub flows: SmallVec<Flow, 4>,
    journal: Option<Arc<OnceLock<Box<dyn Journal>>>>,
}

/// The nodes that an active array was before and after a launch.
#[derive(Clone, Copy)]
pub struct Flow {
    /// `None` if its earlier contents were constant, or of no account.
    pub before: Option<Node>,
    /// `None` if the launch only read it.
    pub after: Option<Node>,
}

impl Launched {
    /// Runs the recorded form of a kernel, and returns its entry, which has no flows yet.
    ///
    /// # Safety
    ///
    /// `kernel` is a derivative of a kernel that was specialised for `args`.
    #[inline]
    pub unsafe fn run(
        stream: &mut Stream,
        kernel: &Arc<Differentiated>,
        args: &mut Arguments,
    ) -> Result<Self> {
        let code = &kernel.recorded;
        let given = args.arrays.len();
        let no_room = || {
            Error::OutOfMemory(format!("the values that the gradient of `{}` needs", code.name()))
        };
        let mut kept = SmallVec::<_, 4>::new();
        for (array, decl) in &code.function.signature.arrays {
            let is_read = kernel.adjoint_accesses[array].loads && decl.fixed_len().is_none();
            kept.push(match args.arrays.get(kept.len()) {
                _ if !is_read => None,
                Some(array) => Some(array.get().buffer.clone()),
                None => {
                    let bytes =
                        args.threads()?.checked_mul(decl.element.size).ok_or_else(no_room)?;
                    Some(stream.unwritten(code.device, bytes, &decl.element, None)?)
                }
            });
        }
        let journal: Option<Arc<_>> = code.writes_journal.then(Arc::default);
        // SAFETY: the caller vouches for the arguments, and the logs and the journal are new.
        unsafe { args.run(stream, code, &kept[given..], journal.as_deref()) }?;
        for &(array, outcome) in &kernel.outcomes {
            let buffer = &args.arrays[array.as_u32() as usize].get().buffer;
            kept.push(kernel.adjoint_accesses[outcome].loads.then(|| buffer.clone()));
        }
        Ok(Self {
            kernel: kernel.clone(),
            params: args.params[..].into(),
            kept,
            given,
            flows: SmallVec::new(),
            journal,
        })
    }

    /// The element of gradient `k`.
    fn element(&self, k: usize) -> &Element {
        &self.kernel.adjoint.signature.arrays[self.kernel.gradients[k].1].element
    }

    fn spans_grid(&self, array: ArrayId) -> bool {
        let signature = &self.kernel.adjoint.signature;
        let grid = self.params[..signature.rank].iter().map(|&extent| extent as usize);
        signature.arrays[array].extents(&self.params).eq(grid)
    }

    /// The size of one of the adjoint's arrays.
    #[inline]
    fn bytes(&self, array: ArrayId) -> usize {
        let decl = &self.kernel.adjoint.signature.arrays[array];
        decl.len(&self.params).saturating_mul(decl.element.size)
    }

    /// A buffer for one of those that the adjoint fills, which is the `spare` one if that will do.
    #[inline]
    fn unwritten(
        &self,
        stream: &mut Stream,
        array: ArrayId,
        spare: &mut Gradient,
    ) -> Result<Arc<Buffer>> {
        let element = &self.kernel.adjoint.signature.arrays[array].element;
        stream.reused(spare.take(), self.kernel.recorded.device, self.bytes(array), element)
    }

    /// Gives gradient `k` of those that were `taken` the buffer that the adjoint needs, if any.
    fn prepare(
        &self,
        stream: &mut Stream,
        k: usize,
        taken: &mut [Gradient],
        spare: &mut Gradient,
    ) -> Result<Incoming> {
        let kernel = &self.kernel;
        let array = kernel.gradients[k].1;
        let access = kernel.adjoint_accesses[array];
        if let Some(buffer) = &mut taken[k] {
            access.is_written().then(|| stream.make_writable(buffer)).transpose()?;
            return Ok(Incoming::Values);
        }
        let same_as = || {
            let &(_, source) = kernel.passed_through.iter().find(|pair| pair.0 == array)?;
            let position = kernel.gradients.iter().position(|pair| pair.1 == source)?;
            taken[position].clone().filter(|_| self.spans_grid(array) && self.spans_grid(source))
        };
        let (state, buffer) = match () {
            () if !access.is_written() => return Ok(Incoming::Absent),
            () if let Some(buffer) = same_as() => (Incoming::Shared, buffer),
            () if access.is_pointwise && self.spans_grid(array) => {
                (Incoming::Uninitialised, self.unwritten(stream, array, spare)?)
            }
            () => {
                *spare = None;
                (Incoming::Values, stream.zeroed(kernel.recorded.device, self.bytes(array))?)
            }
        };
        taken[k] = Some(buffer);
        Ok(state)
    }

    /// Runs the adjoint, which updates the gradients that were `taken` from their nodes.
    fn run_adjoint(
        &self,
        stream: &mut Stream,
        pass: &mut Pass,
        taken: &mut [Gradient],
    ) -> Result<Outcome> {
        let kernel = &self.kernel;
        let mut incoming = PerArray::new();
        for (k, &(_, array)) in kernel.gradients.iter().enumerate() {
            incoming.push((array, self.prepare(stream, k, taken, &mut pass.spare)?));
        }
        let adjoint = kernel.adjoint_for(&incoming, pass.products)?;
        let mut claims = Vec::new();
        for &array in &kernel.claims {
            claims.push(self.unwritten(stream, array, &mut None)?);
        }

        let mut buffers = PerArray::new();
        self.kept.iter().for_each(|buffer| buffers.push(buffer.as_ref()));
        taken.iter().for_each(|buffer| buffers.push(buffer.as_ref()));
        for (array, claim) in kernel.claims.iter().zip(&claims) {
            // The gradients of local arrays come before, and have no buffers.
            buffers.resize(array.as_u32() as usize, None);
            buffers.push(Some(claim));
        }
        let mut run = |code: &Arc<Executable>| {
            let launch = Launch { code, params: &self.params, journal: self.journal.as_deref() };
            // SAFETY: the kept arrays and the journal are those of the launch, each gradient has the
            // type of its node, and this function owns whatever is written.
            unsafe { stream.submit(Command { action: Action::Launch(launch), buffers: &buffers }) }
        };
        kernel.claim.as_ref().map(&mut run).transpose()?;
        run(adjoint)
    }
}

impl Step for Launched {
    fn name(&self) -> &str {
        self.kernel.recorded.name()
    }

    fn sources(&self) -> Vec<(Node, &Element)> {
        let flows = self.flows.iter().enumerate();
        flows.filter_map(|(k, flow)| Some((flow.before?, self.element(k)))).collect()
    }

    fn count_kept(&self, tally: &mut Tally) {
        self.kept.iter().flatten().for_each(|buffer| tally.add_buffer(buffer));
        let journal = self.journal.as_ref().and_then(|journal| journal.get());
        tally.bytes += journal.map_or(0, |journal| journal.bytes());
        let spilled = [
            (self.params.spilled(), size_of_val(&self.params[..])),
            (self.kept.spilled(), self.kept.capacity() * size_of::<Gradient>()),
            (self.flows.spilled(), self.flows.capacity() * size_of::<Flow>()),
        ];
        tally.bytes += spilled.iter().filter(|it| it.0).map(|it| it.1).sum::<usize>();
    }

    fn digest(&self, digest: &mut Digest) {
        digest.add_structure(Arc::as_ptr(&self.kernel));
        digest.add_numbers(&self.params);
        self.flows.iter().for_each(|flow| digest.add_node(flow.before));
        for (k, buffer) in self.kept[..self.given].iter().enumerate() {
            let is_active = || self.kernel.gradients.iter().any(|it| it.0.as_u32() as usize == k);
            if let Some(buffer) = buffer.as_ref().filter(|_| !is_active()) {
                // SAFETY: the launch was given the buffer as this array.
                unsafe { digest.add_sample(buffer, &self.kernel.recorded.array(k).element) };
            }
        }
    }

    fn has_effects(&self) -> bool {
        false
    }

    /// Each gradient is taken from its node while the adjoint runs. So if two arguments hold the
    /// same node, the second starts from zero, and the two are added afterwards.
    fn reverse(&self, pass: &mut Pass) -> Result<Outcome> {
        let mut taken = PerArray::new();
        self.flows
            .iter()
            .for_each(|flow| taken.push(flow.after.and_then(|node| pass.finish(node))));
        if taken.iter().all(Option::is_none) {
            return Ok(Outcome::Done);
        }
        let device = self.kernel.recorded.device;
        for (flow, gradient) in self.flows.iter().zip(&mut taken) {
            if let (Some(before), None) = (flow.before, flow.after) {
                *gradient = pass.take(before);
            }
            if let Some(buffer) = gradient.as_mut().filter(|buffer| buffer.device() != device) {
                *buffer = buffer.to(device)?;
            }
        }
        let outcome = context::with(|work| self.run_adjoint(&mut work.stream, pass, &mut taken))?;
        if outcome == Outcome::Done {
            for (k, (flow, gradient)) in self.flows.iter().zip(&mut taken).enumerate() {
                match (flow.before, gradient.take()) {
                    (Some(before), Some(gradient)) => {
                        pass.deposit(before, gradient, self.element(k))?
                    }
                    (None, Some(spent)) if spent.bytes() <= SPARE_BYTES => pass.spare = Some(spent),
                    _ => {}
                }
            }
        }
        Ok(outcome)
    }
}
