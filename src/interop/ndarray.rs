//! The arrays of `ndarray`.

use ndarray::{ArrayD, ArrayRef, Dimension};
use wp_runtime::{Error, Result};

use crate::{Array, Value, fallible};

impl<T: Value> Array<T> {
    /// A copy of an array or a view of any layout.
    pub fn from_ndarray<D: Dimension>(array: &ArrayRef<T, D>) -> Result<Self> {
        let flat = match array.as_slice() {
            Some(ordered) => Self::from_slice(ordered),
            None => {
                let purpose = "an ndarray in row-major order";
                Self::from_slice(&fallible::collected(array.iter().copied(), purpose)?)
            }
        };
        flat?.reshape(array.shape())
    }

    /// A copy on the host.
    #[track_caller]
    pub fn to_ndarray(&self) -> Result<ArrayD<T>> {
        ArrayD::from_shape_vec(self.shape(), self.to_vec()?)
            .map_err(|error| Error::shape("to_ndarray", error.to_string()))
    }
}
