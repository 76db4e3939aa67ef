//! A list of work as a CUDA graph.

use std::any::Any;
use std::sync::Arc;

use cudarc::driver::{result, sys};
use wp_native::cuda::Origin;

use super::backend::on_gpu;
use super::driver::Handle;
use super::faults::Record;
use super::{CudaCode, Gpu, Prepared, Work, mark_written};
use crate::PerArray;
use crate::backend::{Action, Batch, Buffer, Command};
use crate::error::Result;

pub struct Graph {
    gpu: &'static Gpu,
    executable: Handle<sys::CUgraphExec_st>,
    record: Arc<Record>,
    /// They may own the memory that holds their arguments.
    launches: Vec<Option<Prepared>>,
}

impl Graph {
    /// `None` if a launch has a journal. That has to be waited for, which a graph cannot do.
    pub fn of(gpu: &'static Gpu, commands: &[Command]) -> Result<Option<Self>> {
        let mut launches = Vec::new();
        for command in commands {
            launches.push(match command.action {
                Action::Launch(launch) if launch.journal.is_some() => return Ok(None),
                Action::Multiply(_) => return Ok(None),
                Action::Launch(launch) if launch.threads() > 0 => {
                    let code = (&*launch.code.code as &dyn Any).downcast_ref::<CudaCode>();
                    let code = code.expect("a graph has one device");
                    Some(code.prepare(launch.params, command.buffers, None)?)
                }
                Action::Launch(_) | Action::Fill => None,
            });
        }
        let mut work = Vec::new();
        for (command, launch) in commands.iter().zip(&launches) {
            work.extend(match (command.action, command.buffers) {
                (Action::Fill, [Some(to)]) => Some(Work::Clear(on_gpu(to)?)),
                (Action::Fill, [Some(to), Some(from)]) => {
                    Some(Work::Copy { to: on_gpu(to)?, from: on_gpu(from)? })
                }
                _ => launch.as_ref().map(Work::Launch),
            });
        }
        let mut graph = Self::new(gpu, &work)?;
        graph.launches = launches;
        Ok(Some(graph))
    }

    /// Captures `work` on a stream of its own, so that other threads can go on using the GPU.
    fn new(gpu: &'static Gpu, work: &[Work]) -> Result<Self> {
        let record = gpu.ledger().free_record(gpu)?;
        // SAFETY: capturing runs nothing. The stream and the graph are new, and each is destroyed
        // once, after its last use.
        let executable = gpu.call("building a graph", || unsafe {
            let stream = result::stream::create(result::stream::StreamKind::NonBlocking)?;
            let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
            let executable = result::stream::begin_capture(stream, mode).and_then(|()| {
                let origin = |launch| Origin {
                    record: record.device,
                    prints: gpu.prints.device,
                    launch,
                    kernel: 0,
                };
                let captured =
                    (0..).zip(work).try_for_each(|(k, work)| work.enqueue(stream, origin(k)));
                let graph = result::stream::end_capture(stream)?;
                let flags = sys::CUgraphInstantiate_flags_enum(0);
                let executable = captured.and_then(|()| result::graph::instantiate(graph, flags));
                result::graph::destroy(graph).and(executable)
            });
            result::stream::destroy(stream).and(executable)
        })?;
        Ok(Self { gpu, executable: Handle(executable), record, launches: Vec::new() })
    }
}

impl Batch for Graph {
    unsafe fn run(&self, shared: &[(&Buffer, bool)]) -> Result<()> {
        let touched = shared.iter().map(|&(buffer, is_written)| Ok((on_gpu(buffer)?, is_written)));
        let touched: PerArray<_> = touched.collect::<Result<_>>()?;
        let touched = touched.iter().copied();
        let (gpu, mut ledger) = (self.gpu, self.gpu.ledger());
        let (watch, _) = ledger.admit(gpu, touched.clone().map(|(buffer, _)| buffer))?;
        ledger.extend(&watch, &self.record);
        // SAFETY: the caller vouches for the work, and the ledger keeps the record until it is done.
        gpu.call("launching a graph", || unsafe {
            result::graph::launch(self.executable.0, gpu.stream.0)
        })?;
        mark_written(touched, &watch);
        Ok(())
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: it is not launched again, and the driver lets launches in flight finish.
        _ = self.gpu.call("freeing", || unsafe { result::graph::exec_destroy(self.executable.0) });
    }
}
