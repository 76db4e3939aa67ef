//! Arrays that are made of others' elements: joined, repeated or cut to a triangle.

use wp_runtime::{Error, Layout, Result, Shape};

use crate::array::slice::around;
use crate::{Array, Scalar, Value, fallible, kernel, launch, tid3};

/// A row shorter than this would leave most of a vector idle.
const SHORT_ROW: usize = 16;

/// Keeps the elements whose column less their row is within `bounds`.
#[kernel]
fn band<T: Scalar>(x: &Array<T>, bounds: [isize; 2], out: &mut Array<T>) {
    let [_, row, column] = tid3();
    let offset = column as isize - row as isize;
    let value = x[tid3()];
    out[tid3()] = if (bounds[0] <= offset) & (offset <= bounds[1]) { value } else { T::ZERO };
}

impl<T: Value> Array<T> {
    /// Joins `arrays` along `axis`. They have the same extent along every other.
    pub fn concatenate(arrays: &[&Self], axis: isize) -> Result<Self> {
        Self::joined("concatenate", arrays, axis)
    }

    fn joined(operation: &'static str, arrays: &[&Self], axis: isize) -> Result<Self> {
        let first = arrays
            .first()
            .ok_or_else(|| Error::shape(operation, "there are no arrays to join".to_owned()))?;
        let axis = first.axis(operation, axis)?;
        let fits = |array: &&Self| {
            array.rank() == first.rank()
                && (0..first.rank()).all(|k| k == axis || array.dim(k) == first.dim(k))
        };
        if !arrays.iter().all(fits) {
            let shapes: Vec<_> = arrays.iter().map(|array| array.shape()).collect();
            return Err(Error::shape(
                operation,
                format!("shapes {shapes:?} differ off axis {axis}"),
            ));
        }
        let len = arrays.iter().fold(0, |len: usize, array| len.saturating_add(array.dim(axis)));
        let shape: Shape =
            (0..first.rank()).map(|k| if k == axis { len } else { first.dim(k) }).collect();
        Self::computed(shape.clone(), first.device(), |out| {
            let mut start = 0;
            arrays.iter().try_for_each(|array| {
                let mut part = Layout::of(&shape);
                part.narrow(axis, start, array.dim(axis), 1);
                start += array.dim(axis);
                out.copy_through(part, array)
            })
        })
    }

    fn joined_as(
        operation: &'static str,
        arrays: &[&Self],
        axis: isize,
        view: impl Fn(&Self) -> Result<Self>,
    ) -> Result<Self> {
        let purpose = "a list of arrays to join";
        let views = fallible::try_collected(arrays.iter().map(|array| view(array)), purpose)?;
        Self::joined(operation, &fallible::collected(views.iter(), purpose)?, axis)
    }

    /// Joins `arrays`, which have one shape, along a new axis.
    pub fn stack(arrays: &[&Self], axis: isize) -> Result<Self> {
        Self::joined_as("stack", arrays, axis, |array| {
            crate::array::view::axis_among("stack", axis, array.rank() + 1, array.shape())?;
            array.unsqueeze(axis)
        })
    }

    /// Joins along the first axis, taking a number as a list of one: NumPy's `r_`.
    pub fn join_rows(arrays: &[&Self]) -> Result<Self> {
        Self::joined_as("join_rows", arrays, 0, |array| {
            if array.rank() == 0 { array.flatten() } else { Ok(array.clone()) }
        })
    }

    /// Joins along the last axis, taking a list as a column: NumPy's `c_`.
    #[doc(alias = "column_stack")]
    pub fn join_columns(arrays: &[&Self]) -> Result<Self> {
        Self::joined_as("join_columns", arrays, -1, |array| {
            if array.rank() < 2 { array.reshape([array.len(), 1]) } else { Ok(array.clone()) }
        })
    }

    /// Has each element along `axis` so many `times` in a row.
    pub fn repeat(&self, times: usize, axis: isize) -> Result<Self> {
        let axis = self.axis("repeat", axis)?;
        let [outer, len, inner] = around(self.shape(), axis..axis + 1);
        let shape: Shape = (0..self.rank())
            .map(|k| if k == axis { len.saturating_mul(times) } else { self.dim(k) })
            .collect();
        shape.count("repeat")?;
        let grid = [outer * len, times, inner];
        let mut copies = self.reshape([grid[0], 1, inner])?.broadcast_for("repeat", &grid)?;
        let mut target = Layout::of(&grid);
        if times * inner < SHORT_ROW {
            target.axes.reverse();
            copies = copies.transpose()?;
        }
        let repeated = Self::computed(grid, self.device(), |out| out.copy_through(target, &copies));
        repeated?.into_shape(shape)
    }
}

impl<T: Scalar> Array<T> {
    /// Each matrix along the last two axes, with zeros below the diagonal at `offset`.
    pub fn triu(&self, offset: isize) -> Result<Self> {
        self.banded("triu", [offset, isize::MAX])
    }

    /// The same with zeros above it.
    pub fn tril(&self, offset: isize) -> Result<Self> {
        self.banded("tril", [isize::MIN, offset])
    }

    fn banded(&self, operation: &'static str, bounds: [isize; 2]) -> Result<Self> {
        let rows = self.axis(operation, -2)?;
        let x = self.reshape(around(self.shape(), rows..rows + 1))?;
        Self::computed(x.shape(), x.device(), |out| launch(x.shape(), band(&x, bounds, out)))?
            .into_shape(self.shape())
    }
}
