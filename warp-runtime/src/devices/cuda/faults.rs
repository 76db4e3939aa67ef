//! Brings each fault to the host thread, the tape and the arrays that it concerns, and to no others.
//!
//! A *watch* covers a series of launches by one host thread. They share a *record*, in which the GPU
//! writes the first fault. Waiting for the stream *settles* every watch. A thread hears of its own
//! watches when it next reads or synchronizes, a tape keeps those of its recordings, and a buffer
//! keeps that of its last write, in case it moves to another thread.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};

use cudarc::driver::result;
use wp_codegen::FaultReport;
use wp_codegen::cuda::CudaKernel;
use wp_native::cuda::{FaultRecord, Origin};

use super::driver::Handle;
use super::{Allocation, Gpu};
use crate::backend::Fence;
use crate::error::Result;

/// How many records are allocated at a time. With that many watches open, the host waits.
const RECORDS: usize = 256;

pub struct Watch {
    ordinal: u8,
    thread: ThreadId,
    /// The device's address of the record, until the watch is settled.
    record: u64,
    outcome: OnceLock<Option<FaultReport>>,
    is_closed: AtomicBool,
    is_reported: AtomicBool,
}

thread_local! {
    /// This thread's watches that it has yet to hear the outcome of, oldest first.
    static OWN: RefCell<Vec<Arc<Watch>>> = const { RefCell::new(Vec::new()) };
}

impl Fence for Watch {
    fn fault(&self) -> Option<&FaultReport> {
        self.outcome.get()?.as_ref()
    }

    fn wait(&self) -> Result<()> {
        let gpu = Gpu::get(self.ordinal)?;
        if self.outcome.get().is_none() { gpu.ledger().settle(gpu) } else { Ok(()) }
    }
}

impl Watch {
    /// Whether its launches came before the last call of [`start_watches`].
    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    fn is_open(&self) -> bool {
        self.outcome.get().is_none() && !self.is_closed()
    }

    fn report(&self) -> Result<()> {
        self.is_reported.store(true, Relaxed);
        self.fault().map_or(Ok(()), |fault| Err(fault.clone().into()))
    }
}

/// Makes this thread's next launches on a GPU go under a new watch.
pub fn start_watches(ordinal: u8) {
    latest_watch(ordinal).inspect(|watch| watch.is_closed.store(true, Relaxed));
}

/// The watch over this thread's latest launch on a GPU.
pub fn latest_watch(ordinal: u8) -> Option<Arc<Watch>> {
    OWN.with_borrow(|own| own.iter().rfind(|watch| watch.ordinal == ordinal).cloned())
}

/// The first fault among this thread's settled watches on a GPU, which it then forgets.
pub(super) fn take_own(ordinal: u8) -> Result<()> {
    let is_due = |watch: &mut Arc<Watch>| watch.ordinal == ordinal && watch.outcome.get().is_some();
    OWN.with_borrow_mut(|own| {
        own.extract_if(.., is_due).map(|watch| watch.report()).fold(Ok(()), Result::and)
    })
}

/// A [`FaultRecord`] in pinned memory, which is never freed.
pub(super) struct Record {
    host: Handle<FaultRecord>,
    pub device: u64,
}

/// What is known of the work in a GPU's stream.
#[derive(Default)]
pub(super) struct Ledger {
    /// The unsettled watches, and the records that they wait on. A graph has a record of its own.
    open: Vec<(Arc<Watch>, Arc<Record>)>,
    /// Every record. One is free if nothing else refers to it.
    records: Vec<Arc<Record>>,
    /// The kernels that have been loaded, by [`Origin::kernel`].
    pub kernels: Vec<Arc<CudaKernel>>,
    launches: u32,
}

impl Ledger {
    pub fn free_record(&mut self, gpu: &Gpu) -> Result<Arc<Record>> {
        if let Some(record) = self.records.iter().find(|&record| Arc::strong_count(record) == 1) {
            return Ok(record.clone());
        }
        let (host, device) =
            gpu.call("allocating pinned memory", || super::memory::pinned::<FaultRecord>(RECORDS))?;
        self.records.extend((0..RECORDS).map(|k| {
            let device = device + (k * size_of::<FaultRecord>()) as u64;
            Arc::new(Record { host: Handle(host.wrapping_add(k)), device })
        }));
        self.free_record(gpu)
    }

    /// Clears the way for work on `buffers`, and returns its watch and its origin.
    pub fn admit<'a>(
        &mut self,
        gpu: &Gpu,
        mut buffers: impl Iterator<Item = &'a Allocation>,
    ) -> Result<(Arc<Watch>, Origin)> {
        buffers.try_for_each(|buffer| self.take_over(buffer))?;
        let latest = latest_watch(gpu.ordinal).filter(|watch| watch.is_open());
        let watch = latest.map_or_else(|| self.start_watch(gpu), Ok)?;
        self.launches = self.launches.wrapping_add(1);
        let origin = Origin {
            record: watch.record,
            prints: gpu.prints.device,
            launch: self.launches,
            kernel: 0,
        };
        Ok((watch, origin))
    }

    fn start_watch(&mut self, gpu: &Gpu) -> Result<Arc<Watch>> {
        if self.open.len() >= RECORDS {
            self.settle(gpu)?;
        }
        let record = self.free_record(gpu)?;
        let watch = Arc::new(Watch {
            ordinal: gpu.ordinal,
            thread: thread::current().id(),
            record: record.device,
            outcome: OnceLock::new(),
            is_closed: AtomicBool::new(false),
            is_reported: AtomicBool::new(false),
        });
        self.open.push((watch.clone(), record));
        OWN.with_borrow_mut(|own| {
            own.retain(|watch| !matches!(watch.outcome.get(), Some(None)));
            own.push(watch.clone());
        });
        Ok(watch)
    }

    /// Makes `watch` wait on a graph's record too.
    pub fn extend(&mut self, watch: &Arc<Watch>, record: &Arc<Record>) {
        if !self.open.iter().any(|(w, r)| Arc::ptr_eq(w, watch) && Arc::ptr_eq(r, record)) {
            self.open.push((watch.clone(), record.clone()));
        }
    }

    /// Fails if another thread's launches wrote `buffer` and faulted, and nobody has been told.
    pub fn take_over(&mut self, buffer: &Allocation) -> Result<()> {
        thread_local!(static THIS: ThreadId = thread::current().id());
        let watch = buffer.watch();
        let Some(watch) = watch.as_ref().filter(|it| !it.is_reported.load(Relaxed)) else {
            return Ok(());
        };
        if THIS.with(|this| *this == watch.thread) {
            return Ok(());
        }
        if watch.outcome.get().is_none() {
            self.settle(buffer.gpu)?;
        }
        watch.report()
    }

    /// Waits for the stream, and gives every watch its outcome.
    pub fn settle(&mut self, gpu: &Gpu) -> Result<()> {
        // SAFETY: the stream is never destroyed.
        gpu.call("running its work", || unsafe { result::stream::synchronize(gpu.stream.0) })?;
        // SAFETY: the stream is idle, and stays so while the ledger is borrowed.
        unsafe { gpu.prints.flush(&self.kernels) };
        for (watch, record) in &self.open {
            // SAFETY: as above.
            let found = unsafe { record.host.0.read_volatile() };
            if found.is_set != 0 {
                let kernel = &self.kernels[found.kernel as usize];
                _ = watch.outcome.set(Some(kernel.report(
                    found.check as usize,
                    &found.indices,
                    &found.details,
                )));
            }
        }
        for (watch, record) in self.open.drain(..) {
            _ = watch.outcome.set(None);
            // SAFETY: as above.
            unsafe { record.host.0.write_volatile(FaultRecord::default()) };
        }
        Ok(())
    }
}
