//! Running sums.
//!
//! A thread sums one *block* along the axis, starting from the total of the blocks before it. Those
//! totals are themselves a running sum. There is one block unless the axis is long, or has too few
//! others beside it to occupy the threads.

use wp_runtime::{Layout, Result};

use super::elementwise::map1;
use super::reduce::Truth;
use super::{at, by_order, halves_in_single};
use crate::array::LinearMap;
use crate::array::slice::around;
use crate::{Array, Scalar, function, kernel, launch, s, tid, tid3};

/// Not a power of two, at which neighbouring threads would share the cache's sets.
const BLOCK: usize = 240;
const RUN: usize = 8;
const LONGEST_BLOCK: usize = 1 << 14;
const ENOUGH_THREADS: usize = 32;

#[kernel]
fn block_sums<const LAST: bool, T: Scalar>(x: &Array<T>, sums: &mut Array<T>) {
    let ([o, c, i], mut sum) = (at::<LAST>(tid3()), T::ZERO);
    // In two levels, since every later block inherits the error.
    for run in 0..BLOCK / RUN {
        let mut part = T::ZERO;
        for step in 0..RUN {
            part += x[[o, c * BLOCK + run * RUN + step, i]];
        }
        sum += part;
    }
    sums[[o, c + 1, i]] = sum;
}

#[kernel]
fn scan_blocks<const LAST: bool, const CARRIES: bool, T: Scalar>(
    x: &Array<T>,
    starts: &Array<T>,
    (first, block, exclusive): (usize, usize, bool),
    out: &mut Array<T>,
) {
    let [o, c, i] = at::<LAST>(tid3());
    let (start, mut sum) = (if CARRIES { starts[[o, c, i]] } else { T::ZERO }, T::ZERO);
    for step in 0..block {
        let (l, before) = (first + c * block + step, sum);
        sum += x[[o, l, i]];
        out[[o, l, i]] = start + if exclusive { before } else { sum };
    }
}

/// The running sum along the middle axis of `[outer, len, inner]`.
#[derive(Clone, Copy)]
struct Scan {
    reverse: bool,
    exclusive: bool,
}

impl Scan {
    fn run<T: Scalar>(self, x: &Array<T>) -> Result<Array<T>> {
        let &[outer, len, inner] = x.shape() else { unreachable!("it has three axes") };
        let is_one_block =
            len <= 4 * BLOCK || (len <= LONGEST_BLOCK && outer.max(inner) >= ENOUGH_THREADS);
        let arrange = |layout: &mut Layout| {
            if self.reverse {
                layout.flip(1);
            }
            if is_one_block && inner < outer.min(ENOUGH_THREADS / 2) {
                layout.axes.reverse();
            }
        };
        let (view, mut target) = (x.changed("cumsum", arrange)?, Layout::of(x.shape()));
        arrange(&mut target);
        Array::computed(x.shape(), x.device(), |out| {
            out.through(target, |out| match is_one_block {
                true => launch([view.dim(0), 1, view.dim(2)], scan_blocks::<false, false, T>(&view, &view, (0, len, self.exclusive), out)),
                false => by_order!(LAST = inner.div_ceil(ENOUGH_THREADS / 2) => self.in_blocks::<LAST, T>(&view, out)),
            })
        })
    }

    fn in_blocks<const LAST: bool, T: Scalar>(
        self,
        x: &Array<T>,
        out: &mut Array<T>,
    ) -> Result<()> {
        let (outer, blocks, inner) = (x.dim(0), x.dim(1) / BLOCK, x.dim(2));
        let (mut sums, grid) = (
            crate::with_device(x.device(), || Array::zeros([outer, blocks + 1, inner]))?,
            at::<LAST>([outer, blocks, inner]),
        );
        launch(grid, block_sums::<LAST, T>(x, &mut sums))?;
        let starts = Self { reverse: false, exclusive: false }.run(&sums)?;
        launch(grid, scan_blocks::<LAST, true, T>(x, &starts, (0, BLOCK, self.exclusive), out))?;
        let rest = (blocks * BLOCK, x.dim(1) % BLOCK, self.exclusive);
        launch(
            [outer, 1, inner],
            scan_blocks::<false, true, T>(x, &starts.slice(s![.., blocks..])?, rest, out),
        )
    }
}

impl<T: Scalar> LinearMap<T> for Scan {
    const NAME: &'static str = "cumsum";

    fn image(self, x: &Array<T>) -> Result<Array<T>> {
        self.run(x)
    }

    fn transposed(self, seed: &Array<T>) -> Result<Array<T>> {
        Self { reverse: !self.reverse, ..self }.run(seed)
    }
}

impl<T: Scalar> Array<T> {
    /// The running sum along `axis`.
    pub fn cumsum(&self, axis: isize) -> Result<Self> {
        self.cumsum_with(axis, false, false)
    }

    /// The same, from the far end if `reverse`, and leaving out each element itself if `exclusive`.
    pub fn cumsum_with(&self, axis: isize, reverse: bool, exclusive: bool) -> Result<Self> {
        halves_in_single!(self, |x| x.cumsum_with(axis, reverse, exclusive));
        let axis = self.axis("cumsum", axis)?;
        Scan { reverse, exclusive }
            .of(&self.reshape(around(self.shape(), axis..axis + 1))?)?
            .into_shape(self.shape())
    }
}

#[kernel]
fn list_found(counts: &Array<usize>, found: &mut Array<usize>) {
    let count = counts[tid()];
    if count > if tid() == 0 { 0 } else { counts[tid() - 1] } {
        found[count - 1] = tid();
    }
}

impl<T: Truth> Array<T> {
    /// The index of each element that is true or not zero, in row-major order, as `[count, rank]`.
    /// It reads that count, so it waits for a GPU and cannot be captured.
    #[doc(alias = "argwhere")]
    pub fn nonzero(&self) -> Result<Array<usize>> {
        let counts = map1("nonzero", &self.detach(), function!(|x: T| x.is_true() as usize))?
            .flatten()?
            .cumsum(0)?;
        let count = counts.len().checked_sub(1).map_or(Ok(0), |last| counts.get(last))?;
        let found = Array::computed(count, self.device(), |found| {
            launch(counts.len(), list_found(&counts, found))
        })?;
        let along = |axis: usize| {
            let [_, extent, stride] = around(self.shape(), axis..axis + 1);
            found.zip_map(
                [extent, stride],
                function!(|number: usize, [extent, stride]: [usize; 2]| number / stride % extent),
            )
        };
        match self.rank() {
            0 => found.reshape([count, 1])?.slice(s![.., ..0]),
            1 => found.reshape([count, 1]),
            rank => Array::stack(
                &(0..rank).map(along).collect::<Result<Vec<_>>>()?.iter().collect::<Vec<_>>(),
                0,
            )?
            .transpose(),
        }
    }
}
