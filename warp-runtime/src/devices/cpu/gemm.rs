//! Matrix products on the `gemm` crate, shared among the pool's workers.

use crate::backend::Product;
use crate::error::Result;
use crate::host::{Chunks, Pool, Shared};

/// The multiply-adds that are worth a worker.
const TASK_WORK: usize = 400_000;
/// Tiles start on multiples of this, which the crate's own tiles divide.
const GRANULE: usize = 48;

/// # Safety
///
/// The buffers at `starts` hold elements of type `T` as `product` says. Nothing
/// else uses the result.
pub unsafe fn multiply<T: Copy + From<f32> + Sync + 'static>(
    product: &Product,
    starts: [*mut u8; 3],
) -> Result<()> {
    let Product { batch, rows, columns, depth, operands: [c, a, b], .. } = *product;
    let pool = Pool::global()?;
    let tasks =
        ((batch * rows * columns).saturating_mul(depth) / TASK_WORK).clamp(1, pool.workers());
    let batches = Chunks::new(tasks, batch, 1);
    // Each tile packs its share of both operands, so square ones pack least.
    let tiles = tasks / batches.count;
    let ideal = (tiles as f64 * rows as f64 / columns as f64).sqrt();
    let distance = |n: &usize| (*n as f64 / ideal).ln().abs();
    let down = (1..=tiles)
        .filter(|&n| tiles.is_multiple_of(n))
        .min_by(|a, b| distance(a).total_cmp(&distance(b)))
        .unwrap_or(1);
    let [down, across] =
        [(down, rows), (tiles / down, columns)].map(|(n, items)| Chunks::new(n, items, GRANULE));
    let starts = Shared(starts);
    pool.for_each(batches.count * down.count * across.count, &|task| {
        let (rows, columns) =
            (down.range(task % down.count), across.range(task / down.count % across.count));
        for matrix in batches.range(task / (down.count * across.count)) {
            let corner = |k: usize, row: usize, column: usize| {
                let operand = product.operands[k];
                let steps = operand.strides.iter().zip([matrix, row, column]);
                let distance: isize = steps.map(|(stride, index)| stride * index as isize).sum();
                starts.get()[k].cast::<T>().wrapping_add(operand.offset).wrapping_offset(distance)
            };
            let result = corner(0, rows.start, columns.start);
            let left = corner(1, rows.start, 0);
            let right = corner(2, 0, columns.start);
            let ([_, c_row, c_column], [_, a_row, a_column], [_, b_row, b_column]) =
                (c.strides, a.strides, b.strides);
            // SAFETY: the caller vouches for the matrices, and each task writes a tile of its own.
            unsafe {
                gemm::gemm(
                    rows.len(),
                    columns.len(),
                    depth,
                    result,
                    c_column,
                    c_row,
                    false,
                    left,
                    a_column,
                    a_row,
                    right,
                    b_column,
                    b_row,
                    T::from(0.0),
                    T::from(1.0),
                    false,
                    false,
                    false,
                    gemm::Parallelism::None,
                );
            }
        }
    });
    Ok(())
}
