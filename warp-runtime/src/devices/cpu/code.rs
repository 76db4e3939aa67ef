//! Runs a launch on the CPU's cores.
//!
//! Workers claim the chunks of a [`Plan`] in order. Where chunks may add to the same element, the
//! first adds to the array and each other one to a [private] copy, and the copies are merged
//! in order afterwards. So no add is atomic, and since the plan depends only on the launch and the
//! number of workers, neither does the result depend on which worker ran what.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use wp_codegen::analysis::{Reach, Sharing};
use wp_codegen::builtin;
use wp_codegen::cpu::{CpuKernel, Inputs, Stop, Target};
use wp_codegen::ir::{ArrayId, Function, Signature};
use wp_codegen::lower::Products;

use super::plan::{Plan, merge_chunks};
use super::private;
use crate::PerArray;
use crate::backend::{Buffers, Code, Launch, Outcome};
use crate::devices::on_host;
use crate::error::{Error, Result};
use crate::host::{Allocation, Pool, Shared};

/// A function for the CPU, and what keeps its adds apart.
pub struct CpuCode {
    pub kernel: CpuKernel,
    /// The arrays that several threads may add to the same element of.
    pub added_to: Vec<(ArrayId, Reach)>,
    /// Whether some adds can be neither left alone nor privatised. One worker beats atomics there.
    is_serial: bool,
}

impl Code for CpuCode {
    unsafe fn run(&self, launch: Launch, buffers: Buffers) -> Result<Outcome> {
        let threads = launch.threads();
        let work = self.kernel.work.per_thread(launch.params).saturating_mul(threads as u64);
        on_host::launch(launch, buffers, |inputs| {
            if work < 3 * super::plan::chunk_work(&self.kernel) || self.is_serial {
                // SAFETY: the gate has checked the buffers against the function.
                return Ok(unsafe { self.kernel.run(inputs, 0..threads) });
            }
            let signature = &launch.code.function.signature;
            let pool = Pool::global()?;
            let plan = self.plan(signature, inputs.params, work, pool.workers());
            // SAFETY: as above.
            unsafe { self.run_in_chunks(signature, inputs, pool, plan) }
        })
    }
}

/// Runs `chunk` for each number below `chunks`, dealt into `phases` that run one after another.
/// Returns the failure of the earliest.
fn try_each(
    pool: &Pool,
    chunks: usize,
    phases: usize,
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

impl CpuCode {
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
    /// `inputs` are as [`CpuKernel::run`] requires.
    unsafe fn run_in_chunks(
        &self,
        signature: &Signature,
        inputs: Inputs,
        pool: &Pool,
        Plan { chunks, phases, private: privatised, stride }: Plan,
    ) -> Result<Result<(), Box<Stop>>> {
        let mergers =
            privatised.iter().map(|&(array, _)| private::merger(&signature.arrays[array]));
        let mergers: PerArray<_> = mergers.collect::<Result<_>>()?;
        let bytes = (chunks.count - 1) * stride;
        let no_room = || Error::OutOfMemory(format!("{bytes} bytes of partial sums"));
        let memory = (bytes > 0).then(|| Allocation::new(bytes, false).ok_or_else(no_room));
        let memory = memory.transpose()?;
        let start = Shared(memory.as_ref().map(Allocation::start));
        let copies = |chunk: usize| Some(start.get()?.wrapping_add(chunk.checked_sub(1)? * stride));
        let inputs = Shared(inputs);

        let mut result = try_each(pool, chunks.count, phases, |chunk| {
            let mut arrays = PerArray::from(inputs.get().arrays);
            if let Some(copies) = copies(chunk) {
                for &(array, offset) in &privatised {
                    let decl = &signature.arrays[array];
                    let copy = copies.wrapping_add(offset);
                    let bytes = decl.len(inputs.get().params) * decl.element.size;
                    // SAFETY: the plan gives these bytes to this chunk's copy of the array alone.
                    private::reset(decl, unsafe {
                        std::slice::from_raw_parts_mut(copy.cast(), bytes)
                    });
                    arrays[array.as_u32() as usize] = copy;
                }
            }
            // SAFETY: each copy has the size of its array and the padding of a buffer, chunks have
            // different threads, and the caller vouches for the rest.
            unsafe {
                self.kernel.run(Inputs { arrays: &arrays, ..inputs.get() }, chunks.range(chunk))
            }
        });

        for (&(array, offset), (merger, threads)) in privatised.iter().zip(mergers) {
            let decl = &signature.arrays[array];
            let len = decl.len(inputs.get().params) * threads;
            let bytes = decl.element.size / threads * (chunks.count - 1);
            let parts = merge_chunks(merger, len, bytes, pool.workers());
            let merge = |part| {
                (1..chunks.count).filter_map(copies).try_for_each(|copies| {
                    let arrays =
                        [inputs.get().arrays[array.as_u32() as usize], copies.wrapping_add(offset)];
                    let inputs =
                        Inputs { params: &builtin::params(len), arrays: &arrays, journal: None };
                    // SAFETY: both hold `len` of its elements, and parts have different ones.
                    unsafe { merger.run(inputs, parts.range(part)) }
                })
            };
            result = result.and_then(|()| try_each(pool, parts.count, 1, merge));
        }
        Ok(result)
    }
}
