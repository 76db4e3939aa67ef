//! Going forward: turns launches into entries.

use std::sync::{Arc, OnceLock};

use super::inputs::Inputs;
use super::{Epoch, Lineage, Node};
use crate::cuda::{self, Watch};
use crate::device::Kind;
use crate::executable::Journal;
use crate::kernel::{Differentiated, Specialised};
use crate::launch::{PerArray, access};
use crate::memory::Buffer;
use crate::{Arguments, Error, Result};

/// A launch that depends on a tracked array.
pub(super) struct Entry {
    pub kernel: &'static Differentiated,
    pub params: Box<[u64]>,
    /// For each array of the recorded kernel and each outcome, its buffer if the adjoint reads it.
    pub kept: Box<[Option<Arc<Buffer>>]>,
    /// One for each of the kernel's gradients.
    pub flows: Box<[Flow]>,
    pub journal: Option<Box<OnceLock<Journal>>>,
}

/// The nodes that an active array was before and after a launch.
#[derive(Clone, Copy)]
pub(super) struct Flow {
    /// `None` if its earlier contents were constant, or of no account.
    pub before: Option<Node>,
    /// `None` if the launch only read it.
    pub after: Option<Node>,
}

pub(crate) struct Recording {
    pub(super) id: Epoch,
    /// When the present call of `record` began.
    resumed: Epoch,
    pub(super) nodes: usize,
    pub(super) entries: Vec<Entry>,
    pub(super) inputs: Inputs,
    /// Why the entries no longer describe what happened, if they do not.
    pub(super) spoiled: Option<String>,
    /// What will tell whether its launches on GPUs have faulted.
    pub(super) watches: Vec<Arc<Watch>>,
}

/// A tracked array that was computed behind the tape's back.
pub(super) struct Missed;

impl Recording {
    pub(super) fn new() -> Self {
        let id = Epoch::tick();
        Self {
            id,
            resumed: id,
            nodes: 0,
            entries: Vec::new(),
            inputs: Inputs::default(),
            spoiled: None,
            watches: Vec::new(),
        }
    }

    pub(super) fn resume(&mut self) {
        self.resumed = Epoch::tick();
    }

    pub(super) fn spoil(&mut self, cause: impl ToString) {
        self.spoiled.get_or_insert_with(|| cause.to_string());
    }

    fn new_node(&mut self) -> Node {
        self.nodes += 1;
        self.nodes - 1
    }

    /// The node of an array's present contents, unless they are constant.
    #[inline]
    pub(super) fn meet(&mut self, lineage: &Lineage) -> Result<Option<Node>, Missed> {
        if let Some((_, node)) = lineage.recorded.filter(|&(tape, _)| tape == self.id) {
            if let (Some(mark), Some(node)) = (&lineage.mark, node) {
                self.inputs.meet(mark, node);
            }
            return Ok(node);
        }
        let node = lineage.mark.as_ref().map(|mark| {
            let node = self.inputs.node_of(mark).unwrap_or_else(|| self.new_node());
            self.inputs.meet_source(mark, node);
            node
        });
        // Between two recordings, a write to an input is an optimiser's step: a new version.
        let is_input = lineage.mark.as_ref().is_some_and(|mark| !mark.is_inherited);
        if lineage.derived_at >= if is_input { self.resumed } else { self.id } {
            Err(Missed)
        } else {
            Ok(node)
        }
    }

    pub(super) fn make_constant(&mut self, lineage: &mut Lineage) {
        // The contents are discarded, so it does not matter how they were computed.
        _ = self.meet(lineage);
        lineage.written(Some((self.id, None)), Epoch::default());
    }

    /// Runs and records a launch.
    ///
    /// # Safety
    ///
    /// `kernel` was specialised for `args`.
    pub unsafe fn launch(
        &mut self,
        kernel: &'static Specialised,
        args: &mut Arguments,
    ) -> Result<()> {
        let mut before = PerArray::new();
        for (k, array) in args.arrays.iter().enumerate() {
            let is_input = args.is_input(k, kernel);
            let is_met = is_input || access(&kernel.forward, k).is_written();
            before.push(match is_met.then(|| self.meet(&array.get().lineage)) {
                Some(Ok(node)) if is_input => node,
                Some(Err(Missed)) if is_input => return Err(missed(kernel, k)),
                _ => None,
            });
        }
        let tracked: PerArray<_> = before.iter().map(Option::is_some).collect();
        let derivative =
            tracked.contains(&true).then(|| kernel.differentiated(&tracked)).transpose()?;
        let is_written = |k: usize| access(&kernel.forward, k).is_written();
        let derivative = derivative
            .filter(|d| d.gradients.iter().any(|(array, _)| is_written(array.as_u32() as usize)));
        let derived_at = args.derived_at(kernel);

        let mut after = PerArray::from_elem(None, before.len());
        let result = match derivative {
            // SAFETY: the derivative is that of a kernel that was specialised for `args`.
            Some(derivative) => unsafe { run_recorded(derivative, args) }.map(|mut entry| {
                let flow = |(array, _): &(wp_codegen::ir::ArrayId, _)| {
                    let k = array.as_u32() as usize;
                    after[k] = is_written(k).then(|| self.new_node());
                    Flow { before: before[k], after: after[k] }
                };
                entry.flows = derivative.gradients.iter().map(flow).collect();
                self.entries.push(entry);
            }),
            // SAFETY: the caller vouches for the kernel, which has no logs.
            None => unsafe { args.run(&kernel.forward, &[], None) },
        };
        if let Err(error) = &result {
            self.spoil(format!("a recorded launch failed: {error}"));
        }
        if let Kind::Cuda(ordinal) = kernel.forward.device.0
            && let Some(watch) = cuda::latest_watch(ordinal).filter(|watch| !watch.is_closed())
            && self.watches.last().is_none_or(|last| !Arc::ptr_eq(last, &watch))
        {
            self.watches.push(watch);
        }
        for (k, array) in args.arrays.iter_mut().enumerate().filter(|&(k, _)| is_written(k)) {
            array.get_mut().lineage.written(Some((self.id, after[k])), derived_at);
        }
        result
    }
}

/// Runs the recorded form of a kernel, and returns its entry, which has no flows yet.
///
/// # Safety
///
/// `kernel` is a derivative of a kernel that was specialised for `args`.
unsafe fn run_recorded(kernel: &'static Differentiated, args: &mut Arguments) -> Result<Entry> {
    let (threads, code) = (args.threads()?, &kernel.recorded);
    let no_room = || {
        Error::OutOfMemory(format!(
            "the values that the gradient of `{}` needs",
            code.function.signature.name
        ))
    };
    let mut kept = Vec::with_capacity(code.function.signature.arrays.len());
    for (array, decl) in &code.function.signature.arrays {
        let is_read = kernel.adjoint_accesses[array].loads && decl.fixed_len().is_none();
        if let Some(given) = args.arrays.get(kept.len()) {
            kept.push(is_read.then(|| given.get().buffer.clone()));
        } else {
            let bytes = threads.checked_mul(decl.element.size).ok_or_else(no_room)?;
            kept.push(
                is_read
                    .then(|| Buffer::unwritten(code.device, bytes, &decl.element, None))
                    .transpose()?,
            );
        }
    }
    let journal: Option<Box<_>> = code.writes_journal.then(Box::default);
    // SAFETY: the kernel writes only the logs that the adjoint reads, and each of those is new and
    // has an element for every thread.
    unsafe { args.run(code, &kept[args.arrays.len()..], journal.as_deref()) }?;
    kept.extend(kernel.outcomes.iter().map(|&(array, outcome)| {
        kernel.adjoint_accesses[outcome]
            .loads
            .then(|| args.arrays[array.as_u32() as usize].get().buffer.clone())
    }));
    Ok(Entry {
        kernel,
        params: args.params[..].into(),
        kept: kept.into(),
        flows: Box::default(),
        journal,
    })
}

#[cold]
fn missed(kernel: &Specialised, k: usize) -> Error {
    let signature = &kernel.forward.function.signature;
    let array = &signature.arrays.as_values_slice()[k].name;
    Error::Gradient(format!(
        "kernel `{}`: `{array}` was computed from tracked data outside this tape's recording, so its \
         gradient would be lost; compute it inside `record`, or `detach` it",
        signature.name
    ))
}
