//! How a launch is cut into *chunks* of threads, and how their adds are kept apart.
//!
//! If only neighbouring chunks can meet in an array, as in the adjoint of a stencil, the even ones
//! run as one *phase* and the odd ones as another. Any other array that chunks can meet in gets a
//! private copy for each, which limits how many chunks are worth having.

use wp_codegen::cpu::{CpuKernel, READ_AHEAD};
use wp_codegen::ir::{ArrayId, Signature};

use super::CpuCode;
use crate::PerArray;
use crate::host::Chunks;

/// The least work, in instructions, that is worth a chunk: about three microseconds.
const CHUNK_INSTRUCTIONS: u64 = 12_000;
/// More chunks than workers even out threads of unequal cost.
const CHUNKS_PER_WORKER: usize = 16;
/// The work of clearing and merging one byte of a private copy.
const PRIVATE_BYTE_WORK: u64 = 2;
/// Private copies may always take this much memory, and a quarter of the arrays' size besides.
const PRIVATE_ALLOWANCE: usize = 8 << 20;

pub struct Plan {
    pub chunks: Chunks,
    pub phases: usize,
    /// The arrays that have private copies, and where each lies among those of a chunk.
    pub private: PerArray<(ArrayId, usize)>,
    /// The size of one chunk's copies.
    pub stride: usize,
}

/// The least work of `kernel` that is worth a chunk.
#[inline]
pub fn chunk_work(kernel: &CpuKernel) -> u64 {
    CHUNK_INSTRUCTIONS * kernel.width() as u64
}

/// The chunks in which `merger` adds `bytes` of copies to each of `len` elements.
pub fn merge_chunks(merger: &CpuKernel, len: usize, bytes: usize, workers: usize) -> Chunks {
    let wanted = (len * bytes) as u64 * PRIVATE_BYTE_WORK / 2 / chunk_work(merger);
    Chunks::new((wanted as usize).min(workers * CHUNKS_PER_WORKER), len, merger.group())
}

impl CpuCode {
    pub(super) fn plan(
        &self,
        signature: &Signature,
        params: &[u64],
        work: u64,
        workers: usize,
    ) -> Plan {
        let threads = params[..signature.rank].iter().product::<u64>() as usize;
        let most = if workers == 1 { 1 } else { workers * CHUNKS_PER_WORKER };
        let finest = Chunks::new(
            ((work / chunk_work(&self.kernel)) as usize).min(most),
            threads,
            self.kernel.group(),
        );
        let bytes = |array: ArrayId| {
            signature.arrays[array].len(params) * signature.arrays[array].element.size
        };
        let array_bytes: usize = signature
            .arrays
            .keys()
            .filter(|&array| self.kernel.accesses[array].is_used())
            .map(bytes)
            .sum();
        let privatising = |is_private: &dyn Fn(usize) -> bool| {
            let mut plan = Plan { chunks: finest, phases: 1, private: PerArray::new(), stride: 0 };
            for (_, &(array, _)) in self.added_to.iter().enumerate().filter(|&(k, _)| is_private(k))
            {
                plan.private.push((array, plan.stride));
                // Each copy has cache lines of its own.
                plan.stride += (bytes(array) + READ_AHEAD).next_multiple_of(128);
            }
            if let Some(affordable) = (PRIVATE_ALLOWANCE + array_bytes / 4).checked_div(plan.stride)
            {
                // A copy for each worker pays while copies cost less than the launch. More only
                // improve the balance, so they must cost next to nothing.
                let break_even = (work / (plan.stride as u64 * PRIVATE_BYTE_WORK)) as usize;
                let worthwhile = break_even.min(workers - 1).max(break_even / 50);
                plan.chunks.count = finest.count.min(1 + affordable.max(1).min(worthwhile));
            }
            plan.chunks.count -=
                if plan.chunks.count > workers { plan.chunks.count % workers } else { 0 };
            plan
        };
        let phases = |chunks: Chunks, k: usize| {
            self.added_to[k].1.phases(params, (0..chunks.count).map(move |k| chunks.range(k)))
        };

        let banded: PerArray<_> = (0..self.added_to.len()).map(|k| phases(finest, k)).collect();
        let plan = privatising(&|k| banded[k].is_none());
        let mut needs = (0..banded.len()).filter(|&k| banded[k].is_some());
        let needed = |k: usize| {
            if plan.chunks.count == finest.count { banded[k] } else { phases(plan.chunks, k) }
        };
        match needs.try_fold(1, |most, k| Some(needed(k)?.max(most))) {
            Some(phases) if phases == 1 || plan.chunks.count >= phases * workers => {
                Plan { phases, ..plan }
            }
            _ => privatising(&|_| true),
        }
    }
}
