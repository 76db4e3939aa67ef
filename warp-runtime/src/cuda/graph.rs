//! A list of work as a CUDA graph.

use std::sync::Arc;

use cudarc::driver::{result, sys};
use wp_native::cuda::Origin;

use super::driver::Handle;
use super::faults::Record;
use super::{Allocation, Gpu, Work, mark_written};
use crate::Result;

pub struct Graph {
    gpu: &'static Gpu,
    executable: Handle<sys::CUgraphExec_st>,
    record: Arc<Record>,
}

impl Graph {
    /// Captures `work` on a stream of its own, so that other threads can go on using the GPU.
    pub fn new(gpu: &'static Gpu, work: &[Work]) -> Result<Self> {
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
        Ok(Self { gpu, executable: Handle(executable), record })
    }

    /// Adds the graph to the stream. `touched` are the buffers that others can see, and whether it
    /// writes each.
    ///
    /// # Safety
    ///
    /// The work is sound to enqueue, and all its memory is still allocated.
    pub unsafe fn launch<'a>(
        &self,
        touched: impl Iterator<Item = (&'a Allocation, bool)> + Clone,
    ) -> Result<()> {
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
