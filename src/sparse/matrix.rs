//! Matrices of blocks, stored by compressed rows.
//!
//! Row `i` has the blocks `starts[i]..starts[i + 1]`, in the order of their columns. The host works
//! out where blocks go, and kernels move them, so gradients reach the triplets' values.

use wp_runtime::{Error, Result};

use crate::{Array, Components, Float, Integer, Matrix, Vector, fallible, kernel, launch, tid};

const PURPOSE: &str = "the places of a sparse matrix's blocks";

/// An entry of a sparse matrix: a number, or a matrix of `R` rows and `C` columns.
pub trait Block<T, const R: usize, const C: usize>: Components<Number = T> {}

impl<T: Float> Block<T, 1, 1> for T {}
impl<T: Float, const R: usize, const C: usize> Block<T, R, C> for Matrix<T, R, C> {}

/// A sparse matrix of blocks of `R` by `C` numbers. A clone is cheap.
#[derive(Clone)]
pub struct SparseMatrix<T: Float, const R: usize = 1, const C: usize = 1> {
    pub(super) shape: [usize; 2],
    pub(super) starts: Array<u32>,
    pub(super) columns: Array<u32>,
    pub(super) blocks: Array<Matrix<T, R, C>>,
}

#[kernel]
fn add_to_slots<T: Float, const R: usize, const C: usize>(
    values: &Array<Matrix<T, R, C>>,
    slots: &Array<u32>,
    blocks: &mut Array<Matrix<T, R, C>>,
) {
    blocks[slots[tid()] as usize] += values[tid()];
}

#[kernel]
fn multiply_rows<T: Float, const R: usize, const C: usize>(
    starts: &Array<u32>,
    columns: &Array<u32>,
    blocks: &Array<Matrix<T, R, C>>,
    x: &Array<Vector<T, C>>,
    out: &mut Array<Vector<T, R>>,
) {
    let mut total = Vector::<T, R>::ZERO;
    for k in starts[tid()]..starts[tid() + 1] {
        total += blocks[k as usize] * x[columns[k as usize] as usize];
    }
    out[tid()] = total;
}

#[kernel]
fn find_diagonal<T: Float, const N: usize>(
    starts: &Array<u32>,
    columns: &Array<u32>,
    blocks: &Array<Matrix<T, N, N>>,
    out: &mut Array<Vector<T, N>>,
) {
    let mut found = Vector::<T, N>::ZERO;
    for k in starts[tid()]..starts[tid() + 1] {
        if columns[k as usize] as usize == tid() {
            found = blocks[k as usize].diagonal();
        }
    }
    out[tid()] = found;
}

impl<T: Float, const R: usize, const C: usize> SparseMatrix<T, R, C> {
    /// The matrix of `shape`, in blocks, that has `values[k]` at `[rows[k], columns[k]]`. Values at
    /// one place add up. It is on the device of `values`.
    ///
    /// # Errors
    ///
    /// If the arrays differ in length, a place is outside `shape`, or a count is 2³² or more.
    pub fn from_triplets<I: Integer, B: Block<T, R, C>>(
        shape: [usize; 2],
        rows: &Array<I>,
        columns: &Array<I>,
        values: &Array<B>,
    ) -> Result<Self> {
        let refuse = |cause| Error::shape("from_triplets", cause);
        if rows.len() != values.len() || columns.len() != values.len() {
            return Err(refuse(format!(
                "there are {} rows, {} columns and {} values",
                rows.len(),
                columns.len(),
                values.len()
            )));
        }
        let place = |(k, (row, column)): (usize, (I, I))| match [row, column]
            .map(|index| index.cast_to::<u64>())
        {
            place if place[0] < shape[0] as u64 && place[1] < shape[1] as u64 => {
                Ok(place.map(|index| index as u32))
            }
            _ => Err(refuse(format!(
                "triplet {k} is at [{row:?}, {column:?}], outside shape {shape:?}"
            ))),
        };
        let pairs = rows.to_vec()?.into_iter().zip(columns.to_vec()?);
        let places = fallible::try_collected(pairs.enumerate().map(place), PURPOSE)?;
        Self::assemble(
            shape,
            &places,
            &Array::from_components(&values.components()?.reshape([values.len(), R, C])?)?,
        )
    }

    fn assemble(
        shape: [usize; 2],
        places: &[[u32; 2]],
        values: &Array<Matrix<T, R, C>>,
    ) -> Result<Self> {
        if shape[0].max(shape[1]).max(places.len()) > u32::MAX as usize {
            return Err(Error::shape(
                "from_triplets",
                format!("shape {shape:?} with {} triplets is past the limit of 2^32", places.len()),
            ));
        }
        let mut starts = fallible::with_capacity(shape[0] + 1, PURPOSE)?;
        let mut slots = fallible::filled(0, places.len(), PURPOSE)?;
        let numbered = places.iter().copied().zip(0..places.len() as u32);
        let mut order = fallible::collected(numbered, PURPOSE)?;
        order.sort_unstable();
        let distinct = order.chunk_by(|a, b| a.0 == b.0).count();
        let mut columns = fallible::with_capacity(distinct, PURPOSE)?;
        for same in order.chunk_by(|a, b| a.0 == b.0) {
            let ([row, column], slot) = (same[0].0, columns.len() as u32);
            starts.resize(row as usize + 1, slot);
            columns.push(column);
            same.iter().for_each(|&(_, k)| slots[k as usize] = slot);
        }
        starts.resize(shape[0] + 1, columns.len() as u32);
        crate::with_device(values.device(), || {
            let mut blocks = Array::zeros(columns.len())?;
            let slots = Array::from_slice(&slots)?;
            let add = || launch(values.len(), add_to_slots(values, &slots, &mut blocks));
            wp_runtime::copying(&values.raw, add)?;
            Ok(Self {
                shape,
                starts: Array::from_slice(&starts)?,
                columns: Array::from_slice(&columns)?,
                blocks,
            })
        })
    }

    /// How many rows and columns of blocks it has.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The stored blocks, by row and then by column.
    pub fn blocks(&self) -> &Array<Matrix<T, R, C>> {
        &self.blocks
    }

    /// The row and the column of each stored block.
    pub fn places(&self) -> Result<Vec<[u32; 2]>> {
        let (starts, columns) = (self.starts.to_vec()?, self.columns.to_vec()?);
        let rows =
            starts.windows(2).zip(0..).flat_map(|(ends, row)| (ends[0]..ends[1]).map(move |_| row));
        let mut places = fallible::with_capacity(columns.len(), PURPOSE)?;
        places.extend(rows.zip(columns).map(<[u32; 2]>::from));
        Ok(places)
    }

    /// Its product with the vector of all the numbers of `x`, which may be numbers or vectors. The
    /// result has the shape of `x` if the matrix is square, and otherwise one axis.
    pub fn mul_vector<V: Components<Number = T>>(&self, x: &Array<V>) -> Result<Array<V>> {
        let ([rows, columns], numbers, block) = (self.shape, x.components()?, V::block());
        if numbers.len() != columns * C {
            return Err(Error::shape(
                "mul_vector",
                format!(
                    "the matrix has {} columns, but the vector has {} numbers",
                    columns * C,
                    numbers.len()
                ),
            ));
        }
        let vectors = Array::from_components(&numbers.reshape([columns, C])?)?;
        let product = Array::computed(rows, x.device(), |out| {
            launch(rows, multiply_rows(&self.starts, &self.columns, &self.blocks, &vectors, out))
        })?;
        let shape = match rows * R == numbers.len() {
            true => numbers.shape().to_vec(),
            false => [&[rows * R / block.iter().product::<usize>().max(1)], &block[..]].concat(),
        };
        Array::from_components(&product.components()?.reshape(&shape[..])?)
    }

    /// Its transpose.
    pub fn transpose(&self) -> Result<SparseMatrix<T, C, R>> {
        let mut places = self.places()?;
        places.iter_mut().for_each(|place| place.reverse());
        let blocks =
            self.blocks.map(crate::function!(|block: Matrix<T, R, C>| block.transpose()))?;
        SparseMatrix::assemble([self.shape[1], self.shape[0]], &places, &blocks)
    }
}

impl<T: Float, const N: usize> SparseMatrix<T, N, N> {
    /// The number on the diagonal in each row.
    pub fn diagonal(&self) -> Result<Array<T>> {
        let rows = self.shape[0];
        let found = Array::computed(rows, self.blocks.device(), |out| {
            launch(rows, find_diagonal(&self.starts, &self.columns, &self.blocks, out))
        })?;
        found.components()?.flatten()
    }
}
