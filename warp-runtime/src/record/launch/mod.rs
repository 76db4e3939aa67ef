//! A launch, as the recorder sees it.

mod launched;

use std::sync::Arc;

use smallvec::SmallVec;
use wp_codegen::analysis::{self, Paths};

use self::launched::Flow;
pub use self::launched::Launched;
use super::{Passage, Recorder, Replayed, Rerun, Work};
use crate::PerArray;
use crate::arguments::Arguments;
use crate::context;
use crate::error::{Error, Result};
use crate::kernel::Specialised;
use crate::lineage::{Gap, Levels, Node, Sources, Time, Union};
use crate::stream::Stream;

/// What a launch will leave in the lineage of an array that it writes.
struct Output {
    array: usize,
    /// `None` if they stay as they are.
    sources: Option<Sources>,
    /// The levels that follow any of them.
    followed: Levels,
    node: Option<Node>,
}

/// What a launch does to lineages.
struct Trace {
    outputs: SmallVec<Output, 4>,
    /// The node of each array whose contents can reach a gradient.
    before: PerArray<Option<Node>>,
    host_time: Time,
}

/// Runs `kernel`, passes its inputs' links to its outputs, and lists it on the tapes that follow any.
///
/// # Safety
///
/// `kernel` was specialised for `args`.
#[inline]
pub unsafe fn run_or_record(kernel: &Arc<Specialised>, args: &mut Arguments) -> Result<()> {
    context::with(|context::Work { recorder, stream }| {
        let host_time = host_time(kernel, args);
        let outputs = &kernel.dependence.outputs;
        if recorder.is_recording() || !outputs.iter().all(|output| is_settled(kernel, args, output))
        {
            // SAFETY: the caller vouches for the kernel.
            return unsafe { Trace::new(host_time).run(recorder, stream, kernel, args) };
        }
        // SAFETY: as above.
        let result = unsafe { args.run_plain(stream, kernel) };
        if let Err(error) = &result {
            let mut trace = Trace::new(host_time);
            trace.follow_links(recorder, kernel, args);
            trace.fail(recorder, kernel, args, error);
        } else {
            for output in outputs {
                args.arrays[output.array].get_mut().lineage.write(None, None, None, host_time);
            }
        }
        result
    })
}

/// Whether it is plain that an unrecorded launch leaves the links of `output` as they are. That is so
/// where nothing has any, and in a loop from its second step on.
#[inline]
fn is_settled(kernel: &Specialised, args: &Arguments, output: &analysis::Output) -> bool {
    let own = args.lineage(output.array);
    if !own.has_links() {
        return output.inputs.iter().all(|&(k, _)| !args.lineage(k).has_links());
    }
    let links = own.sources.links();
    if own.mark.is_some() || own.span.is_some() || links.len() > u32::BITS as usize {
        return false;
    }
    // The links that nothing is yet known to bring again.
    let mut unexplained = u32::MAX >> (u32::BITS as usize - links.len());
    for &(k, paths) in &output.inputs {
        let input = args.lineage(k);
        match (&input.mark, input.sources.is_empty()) {
            (None, true) => {}
            _ if !paths.floats || paths.to_bits || paths.from_bits => return false,
            (None, false) if input.sources.is(&own.sources) => unexplained = 0,
            (Some(mark), true) => {
                let link = mark.link(0);
                let Some(position) = links.iter().position(|it| it.covers(&link)) else {
                    return false;
                };
                unexplained &= !(u32::from(link.covers(&links[position])) << position);
            }
            _ => return false,
        }
    }
    unexplained == 0 || !args.replaces(output.array, kernel.forward.access(output.array))
}

#[inline]
fn host_time(kernel: &Specialised, args: &Arguments) -> Time {
    if kernel.dependence.takes_floats {
        return Time::now();
    }
    (0..args.arrays.len()).fold(Time::default(), |latest, k| {
        let time = args.lineage(k).host_time;
        if time > latest && args.is_input(k, kernel) { time } else { latest }
    })
}

impl Trace {
    #[inline]
    fn new(host_time: Time) -> Self {
        Self { outputs: SmallVec::new(), before: PerArray::new(), host_time }
    }

    /// # Safety
    ///
    /// `kernel` was specialised for `args`.
    #[inline(never)]
    unsafe fn run(
        &mut self,
        recorder: &mut Recorder,
        stream: &mut Stream,
        kernel: &Arc<Specialised>,
        args: &mut Arguments,
    ) -> Result<()> {
        self.follow_links(recorder, kernel, args);
        let result = match recorder.is_recording() {
            // SAFETY: the caller vouches for the kernel.
            true => unsafe { self.record(recorder, stream, kernel, args) }?,
            // SAFETY: as above.
            false => unsafe { args.run_plain(stream, kernel) },
        };
        if let Err(error) = &result {
            self.fail(recorder, kernel, args, error);
        } else {
            for output in &mut self.outputs {
                let lineage = &mut args.arrays[output.array].get_mut().lineage;
                let span = recorder.view.span.as_ref();
                lineage.write(output.sources.take(), span, output.node, self.host_time);
            }
        }
        result
    }

    #[inline]
    fn follow_links(&mut self, recorder: &mut Recorder, kernel: &Specialised, args: &Arguments) {
        let is_recording = recorder.is_recording();
        let mut seen = PerArray::new();
        for k in 0..args.arrays.len() {
            let mut array = recorder.view.see(args.lineage(k));
            if is_recording {
                let access = kernel.forward.access(k);
                let is_input = args.is_input(k, kernel);
                let boundary =
                    (is_input && access.stores && !array.is_current && array.lineage.has_links())
                        .then(|| recorder.open_boundary(&mut array, kernel, k));
                if !is_input && access.is_used() {
                    recorder.meet_replaced(&array);
                }
                let node = is_input.then(|| recorder.meet(&array));
                self.before.push(node.flatten().or(boundary.flatten()));
            } else {
                recorder.listen_for(array.lineage);
            }
            seen.push(array);
        }

        let gap = recorder
            .gap(args.operation.map_or(Gap::Unrecorded(kernel.label), Gap::UnrecordedOperation));
        for output in &kernel.dependence.outputs {
            let array = output.array;
            let is_kept = !args.replaces(array, kernel.forward.access(array));
            let mut union = Union::default();
            let mut followed = 0;
            for &(k, paths) in output.inputs.iter().chain(is_kept.then_some(&(array, Paths::COPY)))
            {
                let argument =
                    || (is_recording && args.operation.is_none()).then(|| kernel.array_label(k));
                seen[k].pass(
                    paths,
                    &mut union,
                    &Passage { gap, bits: Gap::Bits(kernel.label), argument },
                );
                followed |= if paths.floats { seen[k].followed } else { 0 };
            }
            if is_recording && kernel.has_floats[array] {
                recorder.add_reads(self.host_time, &mut union);
            }
            let sources = union.replacing(&args.lineage(array).sources);
            self.outputs.push(Output { array, sources, followed, node: None });
        }
    }

    #[inline]
    fn levels(&self) -> Levels {
        self.outputs.iter().fold(0, |levels, output| levels | output.followed)
    }

    /// Runs the launch, and lists it on the levels that follow it. The outer error is from before
    /// anything ran.
    ///
    /// # Safety
    ///
    /// `kernel` was specialised for `args`.
    #[inline]
    unsafe fn record(
        &mut self,
        recorder: &mut Recorder,
        stream: &mut Stream,
        kernel: &Arc<Specialised>,
        args: &mut Arguments,
    ) -> Result<Result<()>> {
        let levels = self.levels();
        let device = kernel.forward.device;
        let mut tracked = PerArray::new();
        self.before.iter().for_each(|node| tracked.push(node.is_some()));
        let derivative = (levels != 0).then(|| kernel.differentiated(&tracked)).transpose()?;
        let started = recorder.prepare(levels, device)?;
        let Some(derivative) = derivative else {
            // SAFETY: the caller vouches for the kernel, which has no logs.
            let result = unsafe { args.run(stream, &kernel.forward, &[], None) };
            recorder.keep_fence(device);
            return Ok(result.map(drop));
        };

        let mut replayed = recorder.keeps_replays(levels).then(|| self.replayed(kernel, args));
        // SAFETY: the derivative is that of a kernel that was specialised for `args`.
        let result = unsafe { Launched::run(stream, derivative, args) };
        recorder.keep_fence(device);
        let mut launched = match result {
            Ok(launched) => launched,
            Err(error) => return Ok(Err(error)),
        };
        for (array, _) in &derivative.gradients {
            let k = array.as_u32() as usize;
            let output = self.outputs.iter_mut().find(|output| output.array == k);
            let after = output.map(|output| *output.node.insert(recorder.new_node(levels)));
            launched.flows.push(Flow { before: self.before[k], after });
        }
        if let Some(replayed) = &mut replayed {
            replayed.made.extend(self.outputs.iter().filter_map(|it| Some((it.array, it.node?))));
        }
        debug_assert!(self.outputs.iter().all(|it| it.followed == 0 || it.node.is_some()));
        recorder.push(levels, Work::Launch(launched), replayed, started, device);
        Ok(Ok(()))
    }

    fn replayed(&self, kernel: &Arc<Specialised>, args: &Arguments) -> Replayed {
        let arrays = args.arrays.iter().map(|array| array.get().detached());
        Replayed {
            rerun: Rerun::Launch {
                kernel: kernel.clone(),
                grid: args.grid.clone(),
                params: args.params[..].into(),
            },
            arrays: arrays.zip(self.before.iter().copied()).collect(),
            made: Vec::new(),
        }
    }

    /// After a failure, an output may hold what it did before, or some of what it should.
    #[cold]
    fn fail(
        &self,
        recorder: &mut Recorder,
        kernel: &Specialised,
        args: &mut Arguments,
        error: &Error,
    ) {
        recorder.fail(self.levels(), &format_args!("a recorded launch failed: {error}"));
        let gap = Gap::Failed(kernel.label);
        for output in &self.outputs {
            let lineage = &mut args.arrays[output.array].get_mut().lineage;
            let new = output.sources.as_ref().unwrap_or(&lineage.sources).links().iter().copied();
            let sources = recorder.view.see(lineage).links(gap).chain(new).collect();
            let host_time = self.host_time.max(lineage.host_time);
            recorder.write_unfollowed(lineage, &sources, gap, host_time);
        }
    }
}
