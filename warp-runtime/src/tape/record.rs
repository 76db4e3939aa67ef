//! Going forward: turns launches into entries.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::entry::{Entry, Flow, Launched};
use super::inputs::Inputs;
use super::second::{Action, Replayed};
use super::{Epoch, Lineage, Node};
use crate::cuda::{self, Watch};
use crate::device::Kind;
use crate::kernel::{Differentiated, Specialised};
use crate::launch::{PerArray, access};
use crate::memory::Buffer;
use crate::tangent::Session;
use crate::{Arguments, Device, Error, RawArray, Result};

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
    /// The sessions whose tangents it has recorded.
    pub(super) sessions: Vec<Arc<Session>>,
    /// How long each entry took, if it is timed.
    pub(super) times: Option<Vec<Option<Duration>>>,
    /// The tapes that are recording inside it now, outermost first.
    pub(super) nested: Vec<Recording>,
    /// Its entries as they can be run again, if it is nested.
    pub(super) replayed: Option<Arc<Vec<Replayed>>>,
    /// The nodes before this one were there when it was nested.
    first_node: Node,
    /// The nodes that the outer tape made between the recordings of this one.
    pub(super) gaps: Vec<std::ops::Range<Node>>,
}

/// A tracked array that was computed behind the tape's back.
pub(super) struct Missed;

impl Recording {
    /// An empty recording whose own nodes start at `first_node`.
    pub(super) fn new(id: Epoch, first_node: Node, is_timed: bool) -> Self {
        Self {
            id,
            resumed: id,
            nodes: first_node,
            entries: Vec::new(),
            inputs: Inputs::default(),
            spoiled: None,
            watches: Vec::new(),
            sessions: Vec::new(),
            times: is_timed.then(Vec::new),
            nested: Vec::new(),
            replayed: None,
            first_node,
            gaps: Vec::new(),
        }
    }

    /// An empty recording that knows the arrays that this one has met.
    pub(super) fn sequel(&self, first_node: Node) -> Self {
        Self {
            inputs: self.inputs.clone(),
            resumed: self.resumed,
            ..Self::new(self.id, first_node, false)
        }
    }

    /// Hands back the innermost of the nested tapes.
    pub(super) fn release_nested(&mut self) -> Option<Self> {
        let mut tape = self.nested.pop()?;
        (tape.nodes, tape.watches, tape.sessions) =
            (self.nodes, self.watches.clone(), self.sessions.clone());
        tape.spoiled = tape.spoiled.or_else(|| self.spoiled.clone());
        Some(tape)
    }

    pub(super) fn resume(&mut self) {
        self.resumed = Epoch::tick();
    }

    pub(super) fn spoil(&mut self, cause: impl ToString) {
        self.spoiled.get_or_insert_with(|| cause.to_string());
    }

    pub(super) fn new_node(&mut self) -> Node {
        self.nodes += 1;
        self.nodes - 1
    }

    /// The time, if this tape or one inside it is timed.
    #[inline]
    pub(super) fn start_timing(&self) -> Option<Instant> {
        std::iter::once(self)
            .chain(&self.nested)
            .any(|tape| tape.times.is_some())
            .then(Instant::now)
    }

    /// What the nested tapes keep of an entry that is about to run, if there are any.
    pub(super) fn replayed<'a>(
        &self,
        action: impl FnOnce() -> Action,
        arrays: impl Iterator<Item = (&'a RawArray, Option<Node>)>,
    ) -> Option<Replayed> {
        let arrays = arrays.map(|(array, node)| (array.detached(), node));
        (!self.nested.is_empty()).then(|| Replayed {
            action: action(),
            arrays: arrays.collect(),
            made: Vec::new(),
        })
    }

    /// Adds an entry that ran on `device`, here and to the nested tapes.
    #[inline]
    pub(super) fn push(
        &mut self,
        entry: Entry,
        replayed: Option<Replayed>,
        started: Option<Instant>,
        device: Device,
    ) {
        let time = started.map(|started| {
            device
                .synchronize()
                .unwrap_or_else(|error| self.spoil(format!("a recorded launch failed: {error}")));
            started.elapsed()
        });
        for tape in &mut self.nested {
            tape.entries.push(entry.clone());
            tape.times.iter_mut().for_each(|times| times.push(time));
            tape.replayed
                .iter_mut()
                .for_each(|steps| Arc::make_mut(steps).extend(replayed.clone()));
        }
        self.entries.push(entry);
        self.times.iter_mut().for_each(|times| times.push(time));
    }

    pub(super) fn forget_entries_from(&mut self, count: usize) {
        self.entries.truncate(count);
        self.times.iter_mut().for_each(|times| times.truncate(count));
    }

    /// The node of an array's present contents, unless they are constant.
    #[inline]
    pub(super) fn meet(&mut self, lineage: &Lineage) -> Result<Option<Node>, Missed> {
        let found = self.find(lineage);
        let is_recorded = lineage.recorded.is_some_and(|(tape, _)| tape == self.id);
        let is_in_gap =
            |node| self.nested.iter().flat_map(|tape| &tape.gaps).any(|gap| gap.contains(node));
        if is_recorded
            && matches!(&found, Ok(Some(node)) if is_in_gap(node))
            && lineage.mark.as_ref().is_none_or(|mark| mark.version != mark.author)
        {
            return Err(Missed);
        }
        if let (Some(mark), Ok(Some(node))) = (&lineage.mark, &found) {
            for tape in &mut self.nested {
                match is_recorded && *node >= tape.first_node {
                    true => tape.inputs.meet(mark, *node),
                    false => tape.inputs.meet_source(mark, *node),
                }
            }
        }
        found
    }

    #[inline]
    fn find(&mut self, lineage: &Lineage) -> Result<Option<Node>, Missed> {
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
                Some(Err(Missed)) if is_input => {
                    let signature = &kernel.forward.function.signature;
                    let array = &signature.arrays.as_values_slice()[k].name;
                    return Err(missed(format!("kernel `{}`: `{array}`", signature.name)));
                }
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

        let mut after = smallvec::from_elem::<_, 16>(None, before.len());
        let result = match derivative {
            Some(derivative) => {
                let action = || Action::Launch {
                    kernel,
                    grid: args.grid.clone(),
                    params: args.params[..].into(),
                };
                let replayed = self.replayed(
                    action,
                    args.arrays.iter().map(|array| array.get()).zip(before.iter().copied()),
                );
                let started = self.start_timing();
                // SAFETY: the derivative is that of a kernel that was specialised for `args`.
                unsafe { run_recorded(derivative, args) }.map(|mut entry| {
                    let flow = |(array, _): &(wp_codegen::ir::ArrayId, _)| {
                        let k = array.as_u32() as usize;
                        after[k] = is_written(k).then(|| self.new_node());
                        Flow { before: before[k], after: after[k] }
                    };
                    entry.flows = derivative.gradients.iter().map(flow).collect();
                    let made = after.iter().enumerate().filter_map(|(k, &node)| Some((k, node?)));
                    self.push(
                        Entry::Launch(entry),
                        replayed.map(|it| it.giving(made)),
                        started,
                        kernel.forward.device,
                    );
                })
            }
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
unsafe fn run_recorded(kernel: &'static Differentiated, args: &mut Arguments) -> Result<Launched> {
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
    let journal: Option<Arc<_>> = code.writes_journal.then(Arc::default);
    // SAFETY: the kernel writes only the logs that the adjoint reads, and each of those is new and
    // has an element for every thread.
    unsafe { args.run(code, &kept[args.arrays.len()..], journal.as_deref()) }?;
    kept.extend(kernel.outcomes.iter().map(|&(array, outcome)| {
        kernel.adjoint_accesses[outcome]
            .loads
            .then(|| args.arrays[array.as_u32() as usize].get().buffer.clone())
    }));
    Ok(Launched {
        kernel,
        params: args.params[..].into(),
        kept: kept.into(),
        flows: Box::default(),
        journal,
    })
}

#[cold]
pub(super) fn missed(array: impl Display) -> Error {
    Error::Gradient(format!(
        "{array} was computed from tracked data outside this tape's recording, so its gradient would \
         be lost; compute it inside `record`, or `detach` it"
    ))
}
