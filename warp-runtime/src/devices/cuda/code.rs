//! Compiles, loads and launches a kernel.

use std::any::Any;
use std::ffi::{CString, c_void};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cudarc::driver::{DriverError, result, sys};
use smallvec::SmallVec;
use wp_codegen::cuda::{self, CudaKernel, Indexing, Plan};
use wp_codegen::ir::Function;
use wp_native::cuda::Origin;

use super::backend::on_gpu;
use super::driver::Handle;
use super::{Allocation, Gpu, Work, cache};
use crate::PerArray;
use crate::backend::{Buffer, Buffers, Code, DeviceMemory, Launch, Outcome};
use crate::error::{Error, Result};

/// The words of journal that a thread is first given.
const GUESSED_WORDS: u64 = 12;

/// A function for a GPU. Each form is compiled when it is first needed, and is never unloaded.
pub struct CudaCode {
    kernel: Arc<CudaKernel>,
    ordinal: u8,
    forms: [OnceLock<Loaded>; 2],
    /// The threads of the last launch that had a journal, and the words that were enough for it.
    last_journal: Mutex<(u64, u64)>,
}

#[derive(Clone, Copy)]
struct Loaded {
    function: Handle<sys::CUfunc_st>,
    /// The [`Origin::kernel`].
    number: u32,
}

/// A launch that has only to be put in a stream.
pub struct Prepared {
    loaded: Loaded,
    plan: Plan,
    /// The arguments, if there are too many to pass directly.
    spilled: Option<Allocation>,
}

impl CudaCode {
    pub fn new(function: &Function, ordinal: u8) -> Self {
        let kernel = Arc::new(CudaKernel::new(function));
        Self { kernel, ordinal, forms: Default::default(), last_journal: Mutex::default() }
    }

    fn loaded(&self, gpu: &Gpu, indexing: Indexing) -> Result<Loaded> {
        let form = &self.forms[indexing as usize];
        if let Some(loaded) = form.get() {
            return Ok(*loaded);
        }
        let (source, entry) = (self.kernel.source(indexing), self.kernel.entry());
        let compile = || Ok(cache::compiled(gpu.nvrtc, &source, gpu.architecture));
        let image = wp_codegen::with_deep_stack(compile)?
            .map_err(|log| Error::Device(format!("NVRTC cannot compile `{entry}`: {log}")))?;
        let entry = CString::new(entry).expect("it is an identifier");
        // SAFETY: the image is NVRTC's, or has the checksum that NVRTC's had.
        let function = gpu.call("loading a kernel", || unsafe {
            result::module::get_function(result::module::load_data(image.as_ptr().cast())?, entry)
        })?;
        let kernels = &mut gpu.ledger().kernels;
        kernels.push(self.kernel.clone());
        Ok(*form.get_or_init(|| Loaded {
            function: Handle(function),
            number: kernels.len() as u32 - 1,
        }))
    }

    /// Plans a launch of a grid that is not empty, and compiles what it needs.
    pub fn prepare(
        &self,
        params: &[u64],
        buffers: Buffers,
        journal: Option<&Allocation>,
    ) -> Result<Prepared> {
        let gpu = Gpu::get(self.ordinal)?;
        let address =
            |buffer: &Option<&Arc<Buffer>>| buffer.map_or(Ok(0), |it| Ok(on_gpu(it)?.address));
        let arrays: PerArray<_> = buffers.iter().map(address).collect::<Result<_>>()?;
        let plan = self.kernel.plan(cuda::Launch {
            params,
            arrays: &arrays,
            journal: journal.map_or([0; 2], |journal| [journal.address, journal.bytes as u64 / 8]),
            multiprocessors: gpu.multiprocessors,
        });
        let mut spilled = None;
        if self.kernel.takes_words_from_memory() {
            let words = spilled.insert(Allocation::new(gpu, size_of_val(&plan.words[..]))?);
            // SAFETY: the allocation has the size of the words.
            unsafe { words.upload(plan.words.as_ptr().cast()) }?;
        }
        Ok(Prepared { loaded: self.loaded(gpu, plan.indexing)?, plan, spilled })
    }

    /// Only a launch tells how large its journal is. If that was too small, the launch's writes
    /// are undone and it runs again.
    fn fill_journal<'a>(
        &self,
        threads: u64,
        written: impl Iterator<Item = &'a Allocation>,
        launch: impl Fn(Option<&Allocation>) -> Result<()>,
    ) -> Result<Allocation> {
        let gpu = Gpu::get(self.ordinal)?;
        let back_up = |original: &'a Allocation| {
            let copy = Allocation::new(gpu, original.bytes)?;
            copy.copy_from(original).map(|()| (original, copy))
        };
        let backups = written.map(back_up).collect::<Result<Vec<_>>>()?;
        let (last_threads, last_words) =
            *self.last_journal.lock().unwrap_or_else(PoisonError::into_inner);
        let mut room = if last_threads == threads {
            last_words
        } else {
            threads.saturating_mul(GUESSED_WORDS)
        };
        loop {
            let bytes = room.saturating_add(1 + threads).saturating_mul(8);
            let (journal, mut claimed) = (Allocation::new(gpu, bytes as usize)?, 0_u64);
            journal.clear()?;
            launch(Some(&journal))?;
            // SAFETY: the journal starts with that count.
            unsafe { journal.download(0, size_of::<u64>(), (&raw mut claimed).cast()) }?;
            let enough = claimed + claimed / 4;
            if claimed <= room {
                *self.last_journal.lock().unwrap_or_else(PoisonError::into_inner) =
                    (threads, enough);
                return Ok(journal);
            }
            backups.iter().try_for_each(|(original, copy)| original.copy_from(copy))?;
            room = enough;
        }
    }
}

impl Code for CudaCode {
    unsafe fn run(&self, launch: Launch, buffers: Buffers) -> Result<Outcome> {
        let threads = launch.threads() as u64;
        let mut touched = PerArray::new();
        for need in &launch.code.needs {
            let buffer = buffers[need.array].expect("the gate found it");
            touched.push((on_gpu(buffer)?, need.is_written));
        }
        let start = |journal: Option<&Allocation>| {
            if threads == 0 {
                return Ok(());
            }
            let prepared = self.prepare(launch.params, buffers, journal)?;
            // SAFETY: the gate has checked the buffers, and generated code checks every index.
            unsafe {
                Gpu::get(self.ordinal)?.submit(Work::Launch(&prepared), touched.iter().copied())
            }
        };
        match launch.journal.map(|cell| (cell, cell.get())) {
            None => start(None)?,
            Some((_, Some(journal))) => {
                let journal = (&**journal as &dyn Any).downcast_ref();
                start(Some(journal.expect("an adjoint runs where its kernel did")))?;
            }
            Some((cell, None)) => {
                let written = touched.iter().filter(|(_, is_written)| *is_written).map(|it| it.0);
                _ = cell.set(Box::new(self.fill_journal(threads, written, start)?));
            }
        }
        Ok(Outcome::Done)
    }
}

impl Prepared {
    /// # Safety
    ///
    /// As for [`Work::enqueue`].
    pub(super) unsafe fn enqueue(
        &self,
        stream: sys::CUstream,
        origin: Origin,
    ) -> Result<(), DriverError> {
        let (origin, plan) = (Origin { kernel: self.loaded.number, ..origin }, &self.plan);
        let words =
            self.spilled.as_ref().map_or(&plan.words[..], |it| std::slice::from_ref(&it.address));
        let mut arguments = SmallVec::<*mut c_void, 32>::new();
        arguments.push((&raw const origin).cast_mut().cast());
        arguments.extend(words.iter().map(|word| std::ptr::from_ref(word).cast_mut().cast()));
        let (grid, block) = ((plan.blocks, 1, 1), (plan.block_threads, 1, 1));
        // SAFETY: these are the arguments that the kernel declares, which the driver only reads.
        unsafe {
            result::launch_kernel(
                self.loaded.function.0,
                grid,
                block,
                plan.shared_bytes,
                stream,
                &mut arguments,
            )
        }
    }
}
