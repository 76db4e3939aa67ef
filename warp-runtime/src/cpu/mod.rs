//! Runs a launch on the CPU's cores.
//!
//! The threads of a launch are cut into *chunks*, which workers claim in order. Where threads may
//! add to the same element, the first chunk adds to the array and each other one to a zeroed
//! *private* copy, and the copies are merged in order afterwards. So no add is atomic, and since
//! the cut depends only on the launch and the number of workers, neither does the result depend on
//! which worker ran what.

mod pool;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use wp_codegen::analysis::Sharing;
use wp_codegen::cpu::{CpuKernel, Inputs, READ_AHEAD, Stop};
use wp_codegen::cranelift::Target;
use wp_codegen::ir::{ArrayId, Function, Signature};
use wp_codegen::lower::Products;
use wp_native::scratch;

use self::pool::Pool;
use crate::executable::{self, Executable, Journal, Outcome};
use crate::launch::PerArray;
use crate::memory::Buffer;
use crate::{Device, Error, Result, builtin};

/// The least work, in additions, that is worth a chunk: about five microseconds.
const CHUNK_WORK: u64 = 100_000;
/// More chunks than workers even out threads of unequal cost.
const CHUNKS_PER_WORKER: usize = 16;
/// Chunks start on multiples of this, so that they hold whole groups of lanes.
const GRANULE: usize = 8;
/// The work of clearing and merging one byte of a private copy.
const PRIVATE_BYTE_WORK: u64 = 2;
/// Private copies may always take this much memory, and a quarter of the arrays' size besides.
const PRIVATE_ALLOWANCE: usize = 8 << 20;

/// A function for the CPU, and what keeps its adds apart.
pub struct Code {
    pub kernel: CpuKernel,
    privatised: Vec<ArrayId>,
    /// Whether some adds can be neither left alone nor privatised. One worker beats atomics there.
    is_serial: bool,
}

/// Lets workers share a launch's addresses.
struct Shared<T>(T);

// SAFETY: the addresses are used only to run chunks, which touch disjoint elements unless the
// kernel itself has a race, and then only generated code is involved.
unsafe impl<T> Sync for Shared<T> {}

impl<T: Copy> Shared<T> {
    fn get(&self) -> T {
        self.0
    }
}

/// Chunk `k` of `count` items.
fn chunk_range(k: usize, chunks: usize, count: usize) -> Range<usize> {
    let granules = count.div_ceil(GRANULE) as u128;
    let start = |k: usize| ((granules * k as u128 / chunks as u128) as usize * GRANULE).min(count);
    start(k)..start(k + 1)
}

/// Runs `chunk` for each number below `chunks`, and returns the failure of the earliest.
fn try_each(
    pool: &Pool,
    chunks: usize,
    chunk: impl Fn(usize) -> Result<(), Box<Stop>> + Sync,
) -> Result<(), Box<Stop>> {
    let (earliest, has_failed) = (Mutex::new(None::<(usize, Box<Stop>)>), AtomicBool::new(false));
    let lock = || earliest.lock().unwrap_or_else(PoisonError::into_inner);
    pool.for_each(chunks, &|k| {
        let is_moot = || lock().as_ref().is_some_and(|&(failed, _)| failed < k);
        if !(has_failed.load(Ordering::Relaxed) && is_moot())
            && let Err(stop) = chunk(k)
        {
            let mut earliest = lock();
            if earliest.as_ref().is_none_or(|&(failed, _)| k < failed) {
                *earliest = Some((k, stop));
            }
            has_failed.store(true, Ordering::Relaxed);
        }
    });
    lock().take().map_or(Ok(()), |(_, stop)| Err(stop))
}

/// Calls `run` with the host's addresses for `given`, and interprets how it stopped.
#[inline]
pub fn on_host(
    executable: &Executable,
    given: executable::Inputs,
    run: impl FnOnce(Inputs) -> Result<Result<(), Box<Stop>>>,
) -> Result<Outcome> {
    let (signature, mut arrays) = (&executable.function.signature, PerArray::new());
    for buffer in given.arrays {
        arrays.push(buffer.map_or(Ok(std::ptr::null_mut()), |buffer| buffer.on_host())?);
    }
    let journal = given
        .journal
        .map(|journal| open_journal(journal, executable.threads(given.params), signature));
    match run(Inputs { params: given.params, arrays: &arrays, journal: journal.transpose()? })?
        .map_err(|stop| *stop)
    {
        Ok(()) => Ok(Outcome::Done),
        Err(Stop::WroteNan) => Ok(Outcome::NeedsExactProducts),
        Err(stop) => Err(Error::stopped(stop, &signature.name)),
    }
}

fn open_journal<'a>(
    journal: &'a OnceLock<Journal>,
    threads: usize,
    signature: &Signature,
) -> Result<&'a scratch::Journal> {
    if journal.get().is_none() {
        let empty = scratch::Journal::new(threads)
            .map_err(|_| Error::stopped(Stop::OutOfMemory, &signature.name))?;
        _ = journal.set(Journal::Host(empty));
    }
    let Some(Journal::Host(journal)) = journal.get() else {
        unreachable!("an adjoint runs where its kernel did")
    };
    Ok(journal)
}

impl Code {
    pub fn new(function: &Function, products: Products, target: Target) -> Self {
        let kernel = CpuKernel::new(function, products, target);
        let shared = |sharing| {
            let accesses = &kernel.accesses;
            function
                .signature
                .arrays
                .keys()
                .filter(move |&array| accesses[array].sharing() == sharing)
        };
        Self {
            privatised: shared(Sharing::AddOnly).collect(),
            is_serial: shared(Sharing::Mixed).next().is_some(),
            kernel,
        }
    }

    /// # Safety
    ///
    /// As for [`Executable::run`]. This is the code of `executable`.
    #[inline]
    pub unsafe fn run(
        &self,
        executable: &Executable,
        inputs: Inputs,
    ) -> Result<Result<(), Box<Stop>>> {
        let threads = executable.threads(inputs.params);
        let work = self.kernel.work.per_thread(inputs.params).saturating_mul(threads as u64);
        // SAFETY: the caller vouches for the inputs.
        unsafe {
            if work < 3 * CHUNK_WORK || self.is_serial {
                return Ok(self.kernel.run(inputs, 0..threads));
            }
            self.run_in_chunks(&executable.function.signature, inputs, threads, work)
        }
    }

    fn chunk_count(
        &self,
        signature: &Signature,
        params: &[u64],
        work: u64,
        workers: usize,
        private_bytes: usize,
    ) -> usize {
        let chunks = ((work / CHUNK_WORK) as usize).min(workers * CHUNKS_PER_WORKER);
        if workers == 1 || private_bytes == 0 {
            return if workers == 1 { 1 } else { chunks };
        }
        let used =
            signature.arrays.iter().filter(|&(array, _)| self.kernel.accesses[array].is_used());
        let array_bytes: usize =
            used.map(|(_, array)| array.len(params) * array.element.size).sum();
        let affordable = ((PRIVATE_ALLOWANCE + array_bytes / 4) / private_bytes).max(1);
        // A copy for each worker pays while copies cost less than the launch. More only improve
        // the balance, so they must cost next to nothing.
        let break_even = (work / (private_bytes as u64 * PRIVATE_BYTE_WORK)) as usize;
        let worthwhile = break_even.min(workers - 1).max(break_even / 50);
        chunks.min(1 + affordable.min(worthwhile))
    }

    /// # Safety
    ///
    /// As for [`Self::run`].
    unsafe fn run_in_chunks(
        &self,
        signature: &Signature,
        inputs: Inputs,
        threads: usize,
        work: u64,
    ) -> Result<Result<(), Box<Stop>>> {
        let pool = Pool::global()?;
        // Each chunk's copies lie side by side, each on cache lines of its own.
        let mut offsets = PerArray::new();
        let mut stride = 0;
        for array in self.privatised.iter().map(|&array| &signature.arrays[array]) {
            offsets.push(stride);
            stride +=
                (array.len(inputs.params) * array.element.size + READ_AHEAD).next_multiple_of(128);
        }
        let chunks = self.chunk_count(signature, inputs.params, work, pool.workers(), stride);
        let chunks = chunks.min(threads.div_ceil(GRANULE));
        let adders = self
            .privatised
            .iter()
            .map(|&array| builtin::add(&signature.arrays[array].element, Device::cpu()));
        let adders: PerArray<_> = adders.collect::<Result<_>>()?;
        let private = (stride > 0 && chunks > 1)
            .then(|| Buffer::allocate(Device::cpu(), (chunks - 1) * stride, false));
        let private = private.transpose()?;
        let start = Shared(private.as_ref().map(Buffer::on_host).transpose()?);
        let copies = |chunk: usize| Some(start.get()?.wrapping_add(chunk.checked_sub(1)? * stride));
        let inputs = Shared(inputs);

        let mut result = try_each(pool, chunks, |chunk| {
            let mut arrays = PerArray::from_slice(inputs.get().arrays);
            if let Some(copies) = copies(chunk) {
                // SAFETY: these `stride` bytes of the buffer belong to this chunk alone.
                unsafe { copies.write_bytes(0, stride) };
                for (array, &offset) in self.privatised.iter().zip(&offsets) {
                    arrays[array.as_u32() as usize] = copies.wrapping_add(offset);
                }
            }
            // SAFETY: each copy has the size of its array and the padding of a buffer, chunks have
            // different threads, and the caller vouches for the rest.
            unsafe {
                self.kernel.run(
                    Inputs { arrays: &arrays, ..inputs.get() },
                    chunk_range(chunk, chunks, threads),
                )
            }
        });

        for ((&array, offset), add) in self.privatised.iter().zip(offsets).zip(adders) {
            let executable::Code::Cpu(add) = &add.code else {
                unreachable!("it was made for the CPU")
            };
            let decl = &signature.arrays[array];
            let len = decl.len(inputs.get().params);
            let merge_work =
                (len * decl.element.size * (chunks - 1)) as u64 * PRIVATE_BYTE_WORK / 2;
            let parts =
                ((merge_work / CHUNK_WORK) as usize).clamp(1, pool.workers() * CHUNKS_PER_WORKER);
            let merge = |part| {
                (1..chunks).filter_map(copies).try_for_each(|copies| {
                    let arrays =
                        [inputs.get().arrays[array.as_u32() as usize], copies.wrapping_add(offset)];
                    let inputs = Inputs {
                        params: &builtin::add_params(len),
                        arrays: &arrays,
                        journal: None,
                    };
                    // SAFETY: both hold `len` elements, and parts have different ones.
                    unsafe { add.kernel.run(inputs, chunk_range(part, parts, len)) }
                })
            };
            result = result.and_then(|()| try_each(pool, parts, merge));
        }
        Ok(result)
    }
}
