//! What a launch passes to its kernel, and how it is cut into blocks.

use cranelift_entity::EntityRef;
use smallvec::SmallVec;
use wp_native::cuda::BLOCK_THREADS;

use super::adds::Adds;
use super::{CudaKernel, Indexing};
use crate::analysis::Accesses;
use crate::ir::{ArrayId, Def, Function, Op, Param};

const NARROW_LIMIT: u64 = 1 << 30;
const WARP: u64 = 32;
/// How many threads a light kernel runs at a time.
pub(super) const LIGHT_UNROLL: u64 = 4;
/// How many full blocks a multiprocessor holds.
const RESIDENT_BLOCKS: u64 = 8;
/// The shared memory that a block may take and still leave room for that many.
const SHARED_BYTES: usize = 16 << 10;
/// Every driver takes 4 KB of arguments. More than this many words go through memory.
const DIRECT_WORDS: usize = 500;

/// One word of a kernel's arguments.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Input {
    Threads,
    /// What divides by the grid's extent along this axis.
    Divider(usize),
    Param(Param),
    Array(ArrayId),
    /// Where an array's private copy ends in shared memory, or zero if it has none.
    PrivateEnd(ArrayId),
    Journal,
    JournalWords,
}

impl Input {
    pub fn all(function: &Function, accesses: &Accesses, adds: &Adds) -> Vec<Self> {
        let (signature, values) = (&function.signature, &function.values);
        let mut is_read = vec![false; signature.params.len()];
        let declared = values.iter().filter_map(|value| match values.def(value) {
            Def::Param(param) => Some(*param),
            _ => None,
        });
        let copied =
            adds.contended.iter().flat_map(|(array, _)| signature.arrays[*array].factors());
        for param in declared.chain(signature.grid()).chain(copied.copied()) {
            is_read[param.index()] = true;
        }

        let is_given = |&array: &ArrayId| {
            accesses[array].is_used() && signature.arrays[array].fixed_len().is_none()
        };
        let mut inputs = vec![Self::Threads];
        inputs.extend((1..signature.rank).map(Self::Divider));
        inputs.extend(signature.params.keys().filter(|p| is_read[p.index()]).map(Self::Param));
        inputs.extend(signature.arrays.keys().filter(is_given).map(Self::Array));
        inputs.extend(adds.contended.iter().map(|&(array, _)| Self::PrivateEnd(array)));
        if function.body.any(&|op| matches!(op, Op::JournalWrite { .. } | Op::JournalRead { .. })) {
            inputs.extend([Self::Journal, Self::JournalWords]);
        }
        inputs
    }
}

/// What a kernel is launched with.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    /// The bits of each parameter. The grid is not empty.
    pub params: &'a [u64],
    /// The address of each array.
    pub arrays: &'a [u64],
    /// The address of the journal, and its size in words.
    pub journal: [u64; 2],
    /// How many multiprocessors the GPU has.
    pub multiprocessors: u64,
}

/// How to make one launch.
pub struct Plan {
    /// The form of the kernel.
    pub indexing: Indexing,
    /// The number of blocks.
    pub blocks: u32,
    /// The threads in each.
    pub block_threads: u32,
    /// The dynamic shared memory of each.
    pub shared_bytes: u32,
    /// The arguments after the origin. See [`CudaKernel::takes_words_from_memory`].
    pub words: SmallVec<u64, 32>,
}

/// The multiplier and the shift that `wp::quotient` takes.
fn divider(divisor: u64) -> u64 {
    let shift = divisor.min(NARROW_LIMIT).next_power_of_two().ilog2();
    let multiplier = ((1_u64 << shift).saturating_sub(divisor) << 32) / divisor + 1;
    u64::from(shift) << 32 | multiplier
}

impl CudaKernel {
    /// Whether the kernel takes the address of the plan's words, and not the words themselves.
    pub fn takes_words_from_memory(&self) -> bool {
        self.inputs.len() > DIRECT_WORDS
    }

    fn indexing(&self, params: &[u64], threads: u64) -> Indexing {
        let arrays = self.function.signature.arrays.iter();
        let mut used = arrays.filter(|&(array, _)| self.accesses[array].is_used());
        let is_narrow = threads < NARROW_LIMIT
            && used.all(|(_, array)| {
                array
                    .extents(params)
                    .fold(1, |len, n| len * n.max(1) as u64)
                    .max(array.len(params) as u64)
                    < NARROW_LIMIT
            })
            && self.covered.iter().all(|&(_, axis, extent)| params[axis] <= params[extent.index()]);
        if is_narrow { Indexing::Narrow } else { Indexing::Wide }
    }

    /// Plans a launch.
    pub fn plan(&self, Launch { params, arrays, journal, multiprocessors }: Launch) -> Plan {
        let signature = &self.function.signature;
        let threads: u64 = params[..signature.rank].iter().product();
        // A small launch takes small blocks, to reach every multiprocessor.
        let block_threads =
            (threads / multiprocessors).next_multiple_of(WARP).clamp(WARP, BLOCK_THREADS as u64);
        let resident = multiprocessors * RESIDENT_BLOCKS;
        let mut blocks = threads.div_ceil(block_threads);
        if self.is_light {
            blocks = blocks.div_ceil(LIGHT_UNROLL).max(blocks.min(resident));
        }

        // A copy pays if a block has more threads to add to it than it has elements to merge.
        let (mut shared_bytes, mut ends) = (0, SmallVec::<_, 8>::new());
        for &(array, _) in &self.adds.contended {
            let decl = &signature.arrays[array];
            let len = decl.len(params);
            let end = shared_bytes + (len * decl.element.size).next_multiple_of(16);
            if end <= SHARED_BYTES && len as u64 <= threads / blocks.min(resident) {
                shared_bytes = end;
                ends.push((array, end as u64));
            }
        }
        let has_merges = shared_bytes > 0 || !self.adds.totals.is_empty();
        blocks = blocks.min(if has_merges { resident } else { NARROW_LIMIT / block_threads });

        let word = |input: &Input| match *input {
            Input::Threads => threads,
            Input::Divider(axis) => divider(params[axis]),
            Input::Param(param) => params[param.index()],
            Input::Array(array) => arrays[array.index()],
            Input::PrivateEnd(array) => {
                ends.iter().find(|end| end.0 == array).map_or(0, |end| end.1)
            }
            Input::Journal => journal[0],
            Input::JournalWords => journal[1],
        };
        Plan {
            indexing: self.indexing(params, threads),
            blocks: blocks as u32,
            block_threads: block_threads as u32,
            shared_bytes: shared_bytes as u32,
            words: self.inputs.iter().map(word).collect(),
        }
    }
}
