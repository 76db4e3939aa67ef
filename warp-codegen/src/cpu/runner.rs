//! Cuts a range of threads into tiles, and gives each part of a tile to the version that takes it.
//!
//! ```text
//!  edge |  interior  | edge        a stencil, whose rows have margins
//!  edge |  interior  | edge
//! ```

use std::ops::Range;

use wp_native::scratch::Scratch;

use super::{Call, CpuKernel, Inputs, Stop};
use crate::analysis::MAX_SPAN;
use crate::ir::Const;
use crate::simd::{Exit, FaultSite, RegType, Version};
use crate::{FaultReport, MAX_RANK};

/// Rows share a tile up to this many threads, whose data stay in the cache from part to part.
const TILE_THREADS: usize = 4096;

/// Rows, which are numbered through all the axes but the last.
type Rows = Range<usize>;

/// A call of [`CpuKernel::run`], whose caller has vouched for the inputs.
pub(super) struct Runner<'a, 'j> {
    pub kernel: &'a CpuKernel,
    pub inputs: Inputs<'a>,
    /// Borrowed, since it is too large to move on every launch.
    pub scratch: &'a mut Scratch<'j>,
    /// The extents of the grid before the last, and the last.
    pub outer: &'a [u64],
    pub width: usize,
    /// The size of a group in the interior version.
    pub lanes: usize,
    /// Whether a whole span has been declined, so that the next ones will be too.
    pub has_margins: bool,
}

impl Drop for Runner<'_, '_> {
    fn drop(&mut self) {
        self.kernel.back_end.finish_stores();
    }
}

impl Runner<'_, '_> {
    #[inline]
    pub fn run(&mut self, threads: Range<usize>) -> Result<(), Box<Stop>> {
        let (mut next, width) = (threads.start, self.width);
        while next < threads.end {
            let (row, start) = if next < width { (0, next) } else { (next / width, next % width) };
            let left = threads.end - next;
            let count = left.min(width - start).min(MAX_SPAN);
            let is_whole = count == width && left > width;
            let rows = if is_whole { (left.min(TILE_THREADS) / width).max(1) } else { 1 };
            self.tile(row..row + rows, start, start + count)?;
            next += rows * count;
        }
        Ok(())
    }

    /// An assumption that fails mostly fails near the ends of a row, so those are split off first.
    #[inline]
    fn tile(&mut self, rows: Rows, start: usize, end: usize) -> Result<(), Box<Stop>> {
        let (lanes, margin) = (self.lanes, self.kernel.width());
        let groups = |from: usize, to: usize| from + (to.saturating_sub(from) & !(lanes - 1));
        let done = groups(start, end);
        let left = match self.has_margins && done > start {
            true => rows.clone(),
            false => self.call(Version::Interior, rows.clone(), start, done)?,
        };
        self.call(Version::Edge, rows.start..left.start, done, end)?;
        if !left.is_empty() {
            self.has_margins = true;
            let inner = (start + margin).min(end);
            let done = groups(inner, end - 1);
            // The interior streams through memory, and leaves the later rows' margins in the cache.
            self.call(Version::Edge, left.start..left.start + 1, start, inner)?;
            self.bisect(left.clone(), inner, done)?;
            self.call(Version::Edge, left.start + 1..left.end, start, inner)?;
            self.call(Version::Edge, left, done, end)?;
        }
        Ok(())
    }

    fn bisect(&mut self, rows: Rows, start: usize, end: usize) -> Result<(), Box<Stop>> {
        let left = self.call(Version::Interior, rows, start, end)?;
        let middle = start + (((end - start) / 2) & !(self.lanes - 1));
        if left.is_empty() || middle == start {
            return self.call(Version::Edge, left, start, end).map(drop);
        }
        self.bisect(left.clone(), start, middle)?;
        self.bisect(left, middle, end)
    }

    /// Sets `indices` to those of `row`, followed by `last`. A copy of them would stall a small launch.
    #[inline]
    fn find_indices(&self, mut row: usize, last: usize, indices: &mut [u64; MAX_RANK]) {
        indices[self.outer.len()] = last as u64;
        for (index, &extent) in indices.iter_mut().zip(self.outer).rev() {
            let extent = extent as usize;
            (row, *index) =
                if row < extent { (0, row as u64) } else { (row / extent, (row % extent) as u64) };
        }
    }

    /// Returns the rows that the version declined.
    #[inline]
    fn call(
        &mut self,
        version: Version,
        rows: Rows,
        start: usize,
        end: usize,
    ) -> Result<Rows, Box<Stop>> {
        if rows.is_empty() || start == end {
            return Ok(rows.end..rows.end);
        }
        let lanes = if version == Version::Edge { self.kernel.width() } else { self.lanes };
        let compiled = self.kernel.compiled(version, lanes)?;
        let mut row = [0; MAX_RANK];
        self.find_indices(rows.start, rows.len(), &mut row);
        let (params, arrays) = (self.inputs.params.as_ptr(), self.inputs.arrays.as_ptr());
        self.scratch.fault_group = 0;
        let call = Call { params, arrays, scratch: self.scratch, row: row.as_ptr(), start, end };
        // SAFETY: the caller of `run` vouched for the inputs, the tile lies in the grid, is not empty
        // and suits the version, and the code checks each index against its extent.
        let code = unsafe { compiled.code.run(call) };
        Err(Box::new(match Exit::from_code(code) {
            Exit::Done => return Ok(rows.end..rows.end),
            Exit::Declined => {
                return Ok(rows.start + self.scratch.fault_group as usize / self.width..rows.end);
            }
            Exit::WroteNan => Stop::WroteNan,
            Exit::OutOfMemory => Stop::OutOfMemory,
            Exit::Fault(index) => Stop::Fault(self.report(rows.start, &compiled.faults[index])),
        }))
    }

    #[cold]
    fn report(
        &self,
        first_row: usize,
        FaultSite { fault, site, details }: &FaultSite,
    ) -> FaultReport {
        let signature = &self.kernel.lowered.function.signature;
        let lane = self.scratch.fault_lanes.trailing_zeros() as usize;
        let place = self.scratch.fault_group as usize + lane;
        let mut thread = [0; MAX_RANK];
        self.find_indices(first_row + place / self.width, place % self.width, &mut thread);
        let detail = |(k, ty): (usize, &RegType)| {
            let lane = if ty.varying { lane } else { 0 };
            // SAFETY: the code has just written this lane of each of the fault's details.
            Const::from_bits(ty.scalar, unsafe { (*self.scratch.fault_details.as_ptr())[k][lane] })
        };
        let details: Vec<_> = details.iter().enumerate().map(detail).collect();
        FaultReport::new(signature, fault, *site, thread[..signature.rank].to_vec(), &details)
    }
}
