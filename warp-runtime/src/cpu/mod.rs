//! Runs a launch on the CPU's cores.
//!
//! Workers claim the chunks of a [`Plan`] in order. Where chunks may add to the same element, the
//! first adds to the array and each other one to a zeroed *private* copy, and the copies are merged
//! in order afterwards. So no add is atomic, and since the plan depends only on the launch and the
//! number of workers, neither does the result depend on which worker ran what.

mod gemm;
mod plan;
mod pool;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use wp_codegen::analysis::{Reach, Sharing};
use wp_codegen::cpu::{CpuKernel, Inputs, Stop, Target};
use wp_codegen::ir::{ArrayId, Function, Signature};
use wp_codegen::lower::Products;
use wp_native::scratch;

pub use self::gemm::multiply;
use self::plan::{Chunks, Plan};
use self::pool::Pool;
use crate::executable::{self, Executable, Journal, Outcome};
use crate::launch::PerArray;
use crate::memory::Buffer;
use crate::{Device, Error, Result, builtin};

/// A function for the CPU, and what keeps its adds apart.
pub struct Code {
    pub kernel: CpuKernel,
    /// The arrays that several threads may add to the same element of.
    added_to: Vec<(ArrayId, Reach)>,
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

/// Copies `bytes` from `source`, or else clears them, on every worker if they are many.
///
/// # Safety
///
/// Both are valid for that many bytes and do not overlap, and nothing else uses `destination`.
pub unsafe fn fill_bytes(destination: *mut u8, source: Option<*const u8>, bytes: usize) {
    const PIECE: usize = 256 << 10;
    let places = Shared((destination, source));
    // SAFETY: the caller vouches for all the bytes, and each range is filled once.
    let fill = |range: Range<usize>| unsafe {
        let (destination, source) = places.get();
        match (destination.add(range.start), source) {
            (start, Some(source)) => {
                start.copy_from_nonoverlapping(source.add(range.start), range.len())
            }
            (start, None) => start.write_bytes(0, range.len()),
        }
    };
    match (bytes >= 2 * PIECE).then(Pool::global) {
        Some(Ok(pool)) => {
            let chunks = Chunks::new((bytes / PIECE).min(4 * pool.workers()), bytes, 4096);
            pool.for_each(chunks.count, &|k| fill(chunks.range(k)));
        }
        _ => fill(0..bytes),
    }
}

/// Shares host code among the CPU's workers.
pub fn for_each_in_parallel<T: Send>(items: Vec<T>, run: impl Fn(T) + Sync) -> Result<()> {
    let (count, left) = (items.len(), Mutex::new(items.into_iter()));
    let next = || left.lock().unwrap_or_else(PoisonError::into_inner).next();
    Pool::global().map(|pool| pool.for_each(count, &|_| next().into_iter().for_each(&run)))
}

/// Runs `chunk` for each number below `chunks`, dealt into `phases` that run one after another.
/// Returns the failure of the earliest.
fn try_each(
    pool: &Pool,
    [chunks, phases]: [usize; 2],
    chunk: impl Fn(usize) -> Result<(), Box<Stop>> + Sync,
) -> Result<(), Box<Stop>> {
    let (earliest, has_failed) = (Mutex::new(None::<(usize, Box<Stop>)>), AtomicBool::new(false));
    let lock = || earliest.lock().unwrap_or_else(PoisonError::into_inner);
    let run = |k| {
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
    };
    for phase in 0..phases {
        pool.for_each((chunks - phase).div_ceil(phases), &|k| run(k * phases + phase));
    }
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
            added_to: shared(Sharing::AddOnly)
                .map(|array| (array, Reach::of(function, array)))
                .collect(),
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
            if work < 3 * self.chunk_work() || self.is_serial {
                return Ok(self.kernel.run(inputs, 0..threads));
            }
            let (signature, pool) = (&executable.function.signature, Pool::global()?);
            self.run_in_chunks(
                signature,
                inputs,
                pool,
                self.plan(signature, inputs.params, work, pool.workers()),
            )
        }
    }

    /// # Safety
    ///
    /// As for [`Self::run`].
    unsafe fn run_in_chunks(
        &self,
        signature: &Signature,
        inputs: Inputs,
        pool: &Pool,
        Plan { chunks, phases, private: privatised, stride }: Plan,
    ) -> Result<Result<(), Box<Stop>>> {
        let adders = privatised
            .iter()
            .map(|&(array, _)| builtin::add([&signature.arrays[array].element; 2], Device::cpu()));
        let adders: PerArray<_> = adders.collect::<Result<_>>()?;
        let private = (stride > 0 && chunks.count > 1)
            .then(|| Buffer::allocate(Device::cpu(), (chunks.count - 1) * stride, false));
        let private = private.transpose()?;
        let start = Shared(private.as_ref().map(Buffer::on_host).transpose()?);
        let copies = |chunk: usize| Some(start.get()?.wrapping_add(chunk.checked_sub(1)? * stride));
        let inputs = Shared(inputs);

        let mut result = try_each(pool, [chunks.count, phases], |chunk| {
            let mut arrays = PerArray::from(inputs.get().arrays);
            if let Some(copies) = copies(chunk) {
                // SAFETY: these `stride` bytes of the buffer belong to this chunk alone.
                unsafe { copies.write_bytes(0, stride) };
                for &(array, offset) in &privatised {
                    arrays[array.as_u32() as usize] = copies.wrapping_add(offset);
                }
            }
            // SAFETY: each copy has the size of its array and the padding of a buffer, chunks have
            // different threads, and the caller vouches for the rest.
            unsafe {
                self.kernel.run(Inputs { arrays: &arrays, ..inputs.get() }, chunks.range(chunk))
            }
        });

        for (&(array, offset), add) in privatised.iter().zip(adders) {
            let executable::Code::Cpu(add) = &add.forward.code else {
                unreachable!("it was made for the CPU")
            };
            let decl = &signature.arrays[array];
            let len = decl.len(inputs.get().params);
            let parts =
                add.merge_chunks(len, decl.element.size * (chunks.count - 1), pool.workers());
            let merge = |part| {
                (1..chunks.count).filter_map(copies).try_for_each(|copies| {
                    let arrays =
                        [inputs.get().arrays[array.as_u32() as usize], copies.wrapping_add(offset)];
                    let inputs = Inputs {
                        params: &builtin::add_params(len),
                        arrays: &arrays,
                        journal: None,
                    };
                    // SAFETY: both hold `len` elements, and parts have different ones.
                    unsafe { add.kernel.run(inputs, parts.range(part)) }
                })
            };
            result = result.and_then(|()| try_each(pool, [parts.count, 1], merge));
        }
        Ok(result)
    }
}
