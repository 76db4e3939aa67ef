//! The arrays of `ndarray`.

use ndarray::{ArrayD, ArrayRef, Dimension};
use wp_runtime::{Error, Result};

use crate::{Array, Value};

impl<T: Value> Array<T> {
    /// A copy of an array or a view of any layout.
    pub fn from_ndarray<D: Dimension>(array: &ArrayRef<T, D>) -> Result<Self> {
        let ordered = array.as_standard_layout();
        Self::from_slice(ordered.as_slice().expect("the layout is standard"))?
            .reshape(array.shape())
    }

    /// A copy on the host.
    pub fn to_ndarray(&self) -> Result<ArrayD<T>> {
        ArrayD::from_shape_vec(self.shape(), self.to_vec()?)
            .map_err(|error| Error::shape("to_ndarray", error.to_string()))
    }
}
