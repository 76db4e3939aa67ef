//! Matrix products on the `gemm` crates, shared among the pool's workers.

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
pub unsafe fn multiply<T: Number>(product: &Product, starts: [*mut u8; 3]) -> Result<()> {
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
            let result = Matrix::new(corner(0, rows.start, columns.start), c.strides);
            let left = Matrix::new(corner(1, rows.start, 0), a.strides);
            let right = Matrix::new(corner(2, 0, columns.start), b.strides);
            // SAFETY: the caller vouches for the matrices, and each task writes a tile of its own.
            unsafe { multiply_tile(rows.len(), columns.len(), depth, left, right, result) };
        }
    });
    Ok(())
}

/// The routine of a `gemm` crate. The crate that chooses among them would also build those for
/// complex numbers.
#[rustfmt::skip]
type Routine<T> = unsafe fn(
    usize, usize, usize,
    *mut T, isize, isize, bool,
    *const T, isize, isize,
    *const T, isize, isize,
    T, T, bool, bool, bool, gemm_common::Parallelism,
);

pub trait Number: Copy + From<f32> + Sync {
    fn routine() -> Routine<Self>;
}

impl Number for f32 {
    fn routine() -> Routine<Self> {
        gemm_f32::gemm::f32::get_gemm_fn()
    }
}

impl Number for f64 {
    fn routine() -> Routine<Self> {
        gemm_f64::gemm::f64::get_gemm_fn()
    }
}

#[derive(Clone, Copy)]
struct Matrix<T> {
    start: *mut T,
    row_stride: isize,
    column_stride: isize,
}

impl<T> Matrix<T> {
    fn new(start: *mut T, [_, row_stride, column_stride]: [isize; 3]) -> Self {
        Self { start, row_stride, column_stride }
    }

    fn transposed(self) -> Self {
        Self { row_stride: self.column_stride, column_stride: self.row_stride, ..self }
    }

    fn with_columns_reversed(self, columns: usize) -> Self {
        let start = self.start.wrapping_offset((columns as isize - 1) * self.column_stride);
        Self { start, column_stride: -self.column_stride, ..self }
    }
}

/// # Safety
///
/// `left` is `rows` by `depth`, `right` is `depth` by `columns`, and nothing else uses `result`,
/// whose strides are positive.
unsafe fn multiply_tile<T: Number>(
    mut rows: usize,
    mut columns: usize,
    depth: usize,
    mut left: Matrix<T>,
    mut right: Matrix<T>,
    mut result: Matrix<T>,
) {
    // The routines are written for a result in column-major order, and a left operand whose
    // columns ascend in memory.
    if result.column_stride < result.row_stride {
        std::mem::swap(&mut rows, &mut columns);
        (left, right) = (right.transposed(), left.transposed());
        result = result.transposed();
    }
    if left.column_stride < 0 {
        left = left.with_columns_reversed(depth);
        right = right.transposed().with_columns_reversed(depth).transposed();
    }
    // SAFETY: these are the caller's elements, in an order that gives the same product.
    unsafe {
        T::routine()(
            rows,
            columns,
            depth,
            result.start,
            result.column_stride,
            result.row_stride,
            false,
            left.start,
            left.column_stride,
            left.row_stride,
            right.start,
            right.column_stride,
            right.row_stride,
            T::from(0.0),
            T::from(1.0),
            false,
            false,
            false,
            gemm_common::Parallelism::None,
        );
    }
}
