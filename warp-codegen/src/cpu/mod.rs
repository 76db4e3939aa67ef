//! A function compiled for the CPU.

mod runner;
mod target;

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cranelift_entity::EntityRef;
use wp_native::scratch::{Journal, Scratch};

use self::runner::Runner;
pub use self::target::Target;
use self::target::{BackEnd, MachineCode};
use crate::analysis::{Accesses, Interleaving, WorkModel};
use crate::ir::{Function, Site, Storage};
use crate::lower::{Lowered, Products, lower};
use crate::simd::{FaultSite, Program, Version, vectorise};
use crate::{Error, FaultReport, with_deep_stack};

/// How many bytes past the end of an array generated code may read.
pub const READ_AHEAD: usize = 16;

/// A function with no more values than this compiles in about a millisecond.
const QUICK_VALUES: usize = 200;

/// Why a range of threads did not all run to their end with the right result.
#[derive(Debug)]
pub enum Stop {
    /// A check failed.
    Fault(FaultReport),
    /// There was no memory left for the state of a loop.
    OutOfMemory,
    /// The threads ran, but with [`Products::Optimistic`] their results cannot be trusted.
    WroteNan,
    /// A version that had not been needed before could not be compiled.
    Compile(Error),
}

/// A function ready to run on the CPU. Each version is compiled when it is first needed.
pub struct CpuKernel {
    lowered: Lowered,
    back_end: BackEnd,
    interleaving: Interleaving,
    trails: usize,
    /// The arrays that the launch does not give, and the memory of those that are tables.
    fixed: Vec<(usize, Vec<u64>)>,
    /// The edge version, and the interior one with one, two and four vectors to a group.
    versions: [OnceLock<Result<Compiled, Error>>; 4],
    has_run: AtomicBool,
    /// How the function uses its arrays.
    pub accesses: Accesses,
    /// What a thread costs.
    pub work: WorkModel,
}

struct Compiled {
    code: MachineCode,
    faults: Vec<FaultSite>,
}

/// What the threads of one launch share.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    /// The bits of each parameter.
    pub params: &'a [u64],
    /// The address of each array.
    pub arrays: &'a [*mut u8],
    /// The journal, if the function has one.
    pub journal: Option<&'a Journal>,
}

/// What generated code is given to run one tile.
#[repr(C)]
pub(crate) struct Call<'a> {
    pub params: *const u64,
    pub arrays: *const *mut u8,
    pub scratch: *mut Scratch<'a>,
    /// The first row's indices along the axes before the last, and then the number of rows.
    pub row: *const u64,
    pub start: usize,
    pub end: usize,
}

impl CpuKernel {
    /// Prepares an optimised function.
    pub fn new(function: &Function, products: Products, target: Target) -> Self {
        let accesses = Accesses::of(function);
        let back_end = target.back_end(function, &accesses);
        let lowered = lower(function, products, back_end.features());
        let arrays = function.signature.arrays.iter();
        let fixed =
            arrays.filter(|(array, decl)| decl.fixed_len().is_some() && accesses[*array].is_used());
        Self {
            fixed: fixed.map(|(array, decl)| (array.index(), table_words(&decl.storage))).collect(),
            interleaving: Interleaving::of(&lowered.function, back_end.registers()),
            lowered,
            back_end,
            trails: function.signature.trails.len(),
            versions: Default::default(),
            has_run: AtomicBool::new(false),
            accesses,
            work: WorkModel::of(function),
        }
    }

    /// How many threads run together, at most.
    pub fn group(&self) -> usize {
        self.interleaving.vectors * self.width()
    }

    /// The largest group that leaves little of these `rows` to the edge version.
    #[inline]
    fn group_for(&self, rows: u64, width: usize) -> usize {
        let (mut lanes, margin) = (self.group(), self.width());
        while rows > 1 && lanes > width && width >= margin {
            lanes /= 2;
        }
        let left_over = |lanes: usize| width.saturating_sub(margin + 1) & (lanes - 1);
        while self.interleaving.has_margins && left_over(lanes) >= margin.max(width / 16) {
            lanes /= 2;
        }
        lanes
    }

    /// How many additions one instruction does.
    pub fn width(&self) -> usize {
        self.back_end.width()
    }

    fn program(&self, version: Version, lanes: usize) -> Program {
        vectorise(&self.lowered, &self.accesses, lanes, version)
    }

    fn error(&self, cause: String) -> Error {
        Error::at(&self.lowered.function.signature, Site::default(), cause)
    }

    /// The assembly text of a version.
    pub fn assembly(&self, version: Version) -> Result<String, Error> {
        with_deep_stack(|| {
            self.back_end
                .assembly(&self.program(version, self.width()))
                .map_err(|cause| self.error(cause))
        })
    }

    #[inline]
    fn compiled(&self, version: Version, lanes: usize) -> Result<&Compiled, Box<Stop>> {
        let compile = || {
            let program = self.program(version, lanes);
            let code = self.back_end.compile(&program).map_err(|cause| self.error(cause))?;
            Ok(Compiled { code, faults: program.faults })
        };
        let slot = usize::from(version == Version::Interior)
            + (lanes.ilog2() - self.width().ilog2()) as usize;
        let compiled = self.versions[slot].get_or_init(|| with_deep_stack(compile));
        compiled.as_ref().map_err(|error| Box::new(Stop::Compile(error.clone())))
    }

    /// Compiles both versions at once, if rows of this `width` are going to need both, or if that is
    /// so quick that a later shape should not have to. An error comes again when its version is called.
    #[cold]
    fn compile_together(&self, width: usize, lanes: usize) {
        self.has_run.store(true, Relaxed);
        let needs_both =
            width >= lanes && (self.interleaving.has_margins || !width.is_multiple_of(lanes));
        if needs_both || (width > 1 && self.lowered.function.values.count() <= QUICK_VALUES) {
            std::thread::scope(|scope| {
                _ = std::thread::Builder::new()
                    .spawn_scoped(scope, || self.compiled(Version::Edge, self.width()).is_ok());
                _ = self.compiled(Version::Interior, lanes);
            });
        }
    }

    /// Runs the `threads` of the grid, which are numbered in row-major order.
    ///
    /// # Safety
    ///
    /// - `inputs` has every parameter and given array of the signature, and `threads` lie in the grid.
    /// - Each array that the function uses is valid for reads of the size of its storage, and
    ///   of [`READ_AHEAD`] bytes more; and for writes of that size if the function writes it.
    /// - Every element of a view lies in its storage, and its strides have its form.
    /// - Until this returns, only generated code touches an array that is written, and nothing else
    ///   touches the journal entries of `threads` if the function writes them.
    pub unsafe fn run(&self, inputs: Inputs, threads: Range<usize>) -> Result<(), Box<Stop>> {
        if self.fixed.is_empty() {
            // SAFETY: the caller vouches for every array.
            return unsafe { self.run_rows(inputs, threads) };
        }
        let (decls, mut locals) =
            (self.lowered.function.signature.arrays.as_values_slice(), Vec::new());
        let mut arrays = inputs.arrays.to_vec();
        arrays.resize(decls.len(), std::ptr::null_mut());
        for (array, table) in &self.fixed {
            arrays[*array] = table.as_ptr().cast_mut().cast();
            if let Storage::Local(len) = decls[*array].storage {
                let (mut memory, words) = (
                    Vec::<u64>::new(),
                    (len * self.group() * decls[*array].element.size + READ_AHEAD).div_ceil(8),
                );
                memory.try_reserve_exact(words).map_err(|_| Stop::OutOfMemory)?;
                memory.resize(words, 0);
                arrays[*array] = memory.as_mut_ptr().cast();
                locals.push(memory);
            }
        }
        // SAFETY: a local array has room for every lane, and a table is only read.
        unsafe { self.run_rows(Inputs { arrays: &arrays, ..inputs }, threads) }
    }

    /// # Safety
    ///
    /// As for [`Self::run`], and `inputs` has the local arrays and the tables too.
    #[inline]
    unsafe fn run_rows(&self, inputs: Inputs, threads: Range<usize>) -> Result<(), Box<Stop>> {
        let grid = &inputs.params[..self.lowered.function.signature.rank];
        let (&width, outer) = grid.split_last().unwrap_or((&1, &[]));
        let width = width as usize;
        let mut scratch = Scratch::new(inputs.journal);
        scratch.add_trails(self.trails);
        let lanes = self.group_for(outer.iter().product(), width);
        if !self.has_run.load(Relaxed) {
            self.compile_together(width, lanes);
        }
        let mut runner = Runner {
            kernel: self,
            inputs,
            scratch: &mut scratch,
            outer,
            width,
            lanes,
            has_margins: false,
        };
        runner.run(threads)?;
        if runner.scratch.journal_is_full() { Err(Box::new(Stop::OutOfMemory)) } else { Ok(()) }
    }
}

/// The constants of a table, side by side, with room to read ahead.
fn table_words(storage: &Storage) -> Vec<u64> {
    let Storage::Table(constants) = storage else { return Vec::new() };
    let bytes =
        constants.iter().flat_map(|it| it.bits().to_le_bytes().into_iter().take(it.ty().bytes()));
    let bytes: Vec<_> = bytes.chain([0; READ_AHEAD + 8]).collect();
    bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect()
}
