//! The product of two sparse matrices.
//!
//! The host finds which blocks the product has, and a kernel adds each term to its block. Terms can
//! far outnumber blocks, so nothing is stored for each of them.

use wp_runtime::{Error, Result};

use super::SparseMatrix;
use crate::{Array, Float, Matrix, Value, fallible, func, kernel, launch, tid, with_device};

const PURPOSE: &str = "the product of two sparse matrices";

/// Where the blocks of a matrix lie, on the host.
struct Pattern {
    starts: Vec<u32>,
    columns: Vec<u32>,
}

impl Pattern {
    fn of<T: Float, const R: usize, const C: usize>(
        matrix: &SparseMatrix<T, R, C>,
    ) -> Result<Self> {
        Ok(Self { starts: matrix.starts.to_vec()?, columns: matrix.columns.to_vec()? })
    }

    fn row(&self, row: u32) -> &[u32] {
        &self.columns[self.starts[row as usize] as usize..self.starts[row as usize + 1] as usize]
    }

    fn rows(&self) -> impl Iterator<Item = &[u32]> {
        (0..self.starts.len() - 1).map(|row| self.row(row as u32))
    }

    /// The fewest blocks that its product with `right` can have. This is quick to find.
    fn least_in_product(&self, right: &Self) -> usize {
        let longest = |row: &[u32]| row.iter().map(|&middle| right.row(middle).len()).max();
        self.rows().filter_map(longest).sum()
    }

    fn times(&self, right: &Self) -> Result<Self> {
        let mut starts = fallible::with_capacity(self.starts.len(), PURPOSE)?;
        let mut columns = Vec::new();
        let mut reached = Vec::new();
        starts.push(0);
        for row in self.rows() {
            reached.clear();
            for part in row.iter().map(|&middle| right.row(middle)) {
                fallible::reserve(&mut reached, part.len(), PURPOSE)?;
                reached.extend_from_slice(part);
            }
            reached.sort_unstable();
            reached.dedup();
            fallible::reserve(&mut columns, reached.len(), PURPOSE)?;
            columns.extend_from_slice(&reached);
            starts.push(block_count(columns.len())?);
        }
        Ok(Self { starts, columns })
    }
}

fn block_count(count: usize) -> Result<u32> {
    let cause = || format!("the product has {count} blocks or more, past the limit of 2^32");
    count.try_into().map_err(|_| Error::shape("matmul", cause()))
}

/// Where the blocks of a matrix lie, on its device.
#[derive(Value)]
struct Rows {
    starts: Array<u32>,
    columns: Array<u32>,
}

#[func]
impl Rows {
    /// The number of the block at this place, which must have one.
    fn find(&self, row: u32, column: u32) -> usize {
        let mut first = self.starts[row as usize];
        let mut count = self.starts[row as usize + 1] - first;
        while count > 1 {
            let half = count / 2;
            if self.columns[(first + half) as usize] <= column {
                first += half;
            }
            count -= half;
        }
        first as usize
    }
}

/// Each thread multiplies one block of the left matrix with a row of the right one.
#[kernel]
fn add_terms<T: Float, const R: usize, const C: usize, const K: usize>(
    left_places: &Array<[u32; 2]>,
    left: &Array<Matrix<T, R, C>>,
    right_rows: &Rows,
    right: &Array<Matrix<T, C, K>>,
    rows: &Rows,
    blocks: &mut Array<Matrix<T, R, K>>,
) {
    let [row, middle] = left_places[tid()];
    let factor = left[tid()];
    for k in right_rows.starts[middle as usize]..right_rows.starts[middle as usize + 1] {
        blocks[rows.find(row, right_rows.columns[k as usize])] += factor * right[k as usize];
    }
}

impl<T: Float, const R: usize, const C: usize> SparseMatrix<T, R, C> {
    /// Its product with another sparse matrix. The memory that this takes follows the number of
    /// blocks in the three matrices.
    pub fn matmul<const K: usize>(
        &self,
        other: &SparseMatrix<T, C, K>,
    ) -> Result<SparseMatrix<T, R, K>> {
        if self.shape[1] != other.shape[0] {
            return Err(Error::shape(
                "matmul",
                format!("shapes {:?} and {:?} do not multiply", self.shape, other.shape),
            ));
        }
        let left = Pattern::of(self)?;
        let right = Pattern::of(other)?;
        with_device(self.blocks.device(), || {
            // A product that cannot fit is refused before the long search for its blocks.
            let least = block_count(left.least_in_product(&right))?;
            Array::<(u32, Matrix<T, R, K>)>::zeros(least as usize)?;

            let rows = left.times(&right).and_then(|Pattern { starts, columns }| {
                Ok(Rows {
                    starts: Array::from_slice(&starts)?,
                    columns: Array::from_slice(&columns)?,
                })
            })?;
            let mut blocks = Array::zeros(rows.columns.len())?;
            let places = Array::from_slice(&self.places()?)?;
            let right_rows = Rows { starts: other.starts.clone(), columns: other.columns.clone() };
            launch(
                places.len(),
                add_terms(&places, &self.blocks, &right_rows, &other.blocks, &rows, &mut blocks),
            )?;
            let shape = [self.shape[0], other.shape[1]];
            Ok(SparseMatrix { shape, starts: rows.starts, columns: rows.columns, blocks })
        })
    }
}
