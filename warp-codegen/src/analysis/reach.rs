//! Which part of an array a range of threads can touch.
//!
//! The adjoint of a stencil adds to each thread's neighbours, so threads meet. But a range of threads
//! touches only a *band* of the array, and ranges whose bands are apart can run at the same time.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::formula::{Bounds, Formula, Formulas};
use crate::ir::{ArrayId, Function};

/// The indices of every access to an array, along each axis where they all have formulas.
pub struct Reach {
    axes: Vec<Vec<Formula>>,
    rank: usize,
}

impl Reach {
    /// Analyses `array` in a function that has not been lowered.
    pub fn of(function: &Function, array: ArrayId) -> Self {
        let mut axes = vec![FxHashSet::default(); function.signature.arrays[array].dims.len()];
        function.body.walk(&mut |op| {
            if let Some(address) = op.address().filter(|address| address.array == array) {
                axes.iter_mut()
                    .zip(&address.indices)
                    .for_each(|(axis, &index)| _ = axis.insert(index));
            }
        });
        axes.retain(|_| !function.signature.arrays[array].overlaps());
        let formulas = Formulas::of(function);
        let known =
            |axis: FxHashSet<_>| axis.into_iter().map(|index| formulas.get(index)).collect();
        Self { axes: axes.into_iter().filter_map(known).collect(), rank: function.signature.rank }
    }

    /// Into how many phases `chunks` must be dealt, one or two, so that those of a phase never meet.
    /// They are ranges of threads in row-major order, and none is empty.
    pub fn phases(
        &self,
        params: &[u64],
        chunks: impl Iterator<Item = Range<usize>> + Clone,
    ) -> Option<usize> {
        let mut threads: Vec<Bounds> =
            params[..self.rank].iter().map(|&n| 0..=i128::from(n) - 1).collect();
        let row: u64 = params[..self.rank].get(1..)?.iter().product();
        self.axes.iter().find_map(|indices| {
            let band = |chunk: Range<usize>| {
                threads[0] =
                    (chunk.start as u64 / row).into()..=((chunk.end as u64 - 1) / row).into();
                // An index below zero has wrapped out of range, so it touches nothing.
                indices.iter().try_fold((i128::MAX, i128::MIN), |(low, high), index| {
                    let bounds = index.unwrapped(params, &threads)?;
                    Some((low.min(*bounds.start()), high.max(*bounds.end())))
                })
            };
            let bands: Vec<_> = chunks.clone().map(band).collect::<Option<_>>()?;
            (1..=2).find(|&step| bands.windows(step + 1).all(|window| window[0].1 < window[step].0))
        })
    }
}
