//! A stable merge sort, in which NaN comes last.
//!
//! Each element first finds its place in a short *run* by counting those that come before it. Runs
//! are then merged in pairs. A thread makes one *stretch* of a merge: it finds by bisection how many
//! elements each run gave to the stretches before, and goes on from there.

use wp_runtime::Result;

use super::is_nan;
use crate::array::slice::around;
use crate::{Array, Scalar, func, kernel, launch, tid2, tid3};

const RUN: usize = 128;
const STRETCH: usize = 128;

#[func]
fn precedes<T: Scalar>(a: T, b: T) -> bool {
    (a < b) | (is_nan(b) & !is_nan(a))
}

/// The elements, and where each came from unless nobody asks.
#[derive(crate::Value)]
struct Sorted<T: Scalar> {
    keys: Array<T>,
    origins: Array<usize>,
}

#[kernel]
fn sort_runs<const ORIGINS: bool, T: Scalar>(
    x: &Array<T>,
    first_run: usize,
    count: usize,
    out: &mut Sorted<T>,
) {
    let [row, run, k] = tid3();
    let start = (first_run + run) * RUN;
    let (own, mut place) = (x[[row, start + k]], 0_u32);
    for other in 0..count {
        let key = x[[row, start + other]];
        place += (precedes(key, own) | (!precedes(own, key) & ((other as u32) < k as u32))) as u32;
    }
    out.keys[[row, start + place as usize]] = own;
    if ORIGINS {
        out.origins[[row, start + place as usize]] = start + k;
    }
}

/// Merges runs of `1 << shift` elements. Each row is `len` long, and has `stretches` of them.
#[kernel]
fn merge_runs<const ORIGINS: bool, T: Scalar>(
    from: &Sorted<T>,
    (len, stretches, shift): (usize, usize, u32),
    out: &mut Sorted<T>,
) {
    let [_, thread] = tid2();
    let (base, first) = (thread / stretches * len, thread % stretches * STRETCH);
    let (start, run) = (first >> (shift + 1) << (shift + 1), 1_usize << shift);
    let [middle, end] = [start + run, start + 2 * run].map(|bound| base + bound.min(len));
    let (start, done) = (base + start, first - start);
    let (mut low, mut high) = (done.saturating_sub(end - middle), done.min(middle - start));
    while low < high {
        let taken = (low + high) / 2;
        if precedes(from.keys[[0, middle + done - taken - 1]], from.keys[[0, start + taken]]) {
            high = taken
        } else {
            low = taken + 1
        }
    }
    let (mut left, mut right) = (start + low, middle + done - low);
    let (mut a, mut b) = (from.keys[[0, left.min(end - 1)]], from.keys[[0, right.min(end - 1)]]);
    for place in start + done..(start + done + STRETCH).min(end) {
        let takes_right = (left == middle) | ((right < end) & precedes(b, a));
        let source = if takes_right { right } else { left };
        out.keys[[0, place]] = if takes_right { b } else { a };
        if ORIGINS {
            out.origins[[0, place]] = from.origins[[0, source]];
        }
        let next = from.keys[[0, (source + 1).min(end - 1)]];
        (left, right, a, b) =
            if takes_right { (left, right + 1, a, next) } else { (left + 1, right, next, b) };
    }
}

impl<T: Scalar> Sorted<T> {
    /// `write` must overwrite every key, and every origin if there are any.
    fn computed<const ORIGINS: bool>(
        like: &Array<T>,
        write: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Self> {
        let keys = Array::computed(like.shape(), like.device(), |_| Ok(()))?;
        let origins =
            Array::computed(if ORIGINS { like.shape() } else { &[0, 0] }, like.device(), |_| {
                Ok(())
            })?;
        let mut sorted = Self { keys, origins };
        write(&mut sorted).map(|()| sorted)
    }

    /// Sorts each row of a contiguous matrix.
    fn rows<const ORIGINS: bool>(x: &Array<T>) -> Result<Self> {
        let (rows, len) = (x.dim(0), x.dim(1));
        let mut sorted = Self::computed::<ORIGINS>(x, |out| {
            let parts = [(0, len / RUN, RUN), (len / RUN, 1, len % RUN)]
                .into_iter()
                .filter(|&(_, runs, count)| runs * count > 0);
            parts.into_iter().try_for_each(|(first, runs, count)| {
                launch([rows, runs, count], sort_runs::<ORIGINS, T>(x, first, count, out))
            })
        })?;
        for shift in (RUN.ilog2()..).take_while(|&shift| 1 << shift < len) {
            let flat = Self {
                keys: sorted.keys.into_shape([1, x.len()])?,
                origins: {
                    let count = sorted.origins.len();
                    sorted.origins.into_shape([1, count])?
                },
            };
            let stretches = len.div_ceil(STRETCH);
            sorted = Self::computed::<ORIGINS>(&flat.keys, |out| {
                launch(
                    [1, rows * stretches],
                    merge_runs::<ORIGINS, T>(&flat, (len, stretches, shift), out),
                )
            })?;
        }
        Ok(sorted)
    }
}

impl<T: Scalar> Array<T> {
    /// What `pick` takes of the sorted lines along `axis`.
    fn sorted<const ORIGINS: bool, U: Scalar>(
        &self,
        operation: &'static str,
        axis: isize,
        pick: fn(Sorted<T>) -> Array<U>,
    ) -> Result<Array<U>> {
        let last = self.axis(operation, axis).map(|_| self.rank() - 1)?;
        let turned = self.detach().swap_axes(axis, -1)?.contiguous()?;
        let [rows, len, _] = around(turned.shape(), last..last + 1);
        pick(Sorted::rows::<ORIGINS>(&turned.reshape([rows, len])?)?)
            .into_shape(turned.shape())?
            .swap_axes(axis, -1)
    }

    /// The elements in ascending order along `axis`, with NaN last.
    pub fn sort(&self, axis: isize) -> Result<Self> {
        if wp_runtime::is_differentiated(&[&self.raw]) {
            return self
                .gather(axis, &self.sorted::<true, _>("sort", axis, |sorted| sorted.origins)?);
        }
        let mut sorted = self.sorted::<false, _>("sort", axis, |sorted| sorted.keys)?;
        wp_runtime::note_derived(&mut sorted.raw, &[&self.raw]);
        Ok(sorted)
    }

    /// The indices along `axis` that sort it. Equal elements keep their order.
    pub fn argsort(&self, axis: isize) -> Result<Array<usize>> {
        self.sorted::<true, _>("argsort", axis, |sorted| sorted.origins)
    }
}
