//! Sorting, in which NaN comes last.

mod network;

use wp_runtime::{Layout, Result};

use super::keys::{Key, Packed, Paired};
use crate::array::slice::around;
use crate::{Array, Scalar};

impl<T: Scalar> Array<T> {
    /// The results of the keys of type `K`, in order along `axis`.
    fn sorted<K: Key, U: Scalar>(&self, axis: usize) -> Result<Array<U>> {
        let (x, [outer, len, inner]) = (self.detach(), around(self.shape(), axis..axis + 1));
        if outer == 1 {
            let lines = x.reshape([len, inner])?;
            return Array::computed([len, inner], x.device(), |out| {
                network::sort::<T, K, U>(&lines, out)
            })?
            .into_shape(self.shape());
        }
        let (turned, shape) = (x.swap_axes(axis as isize, -1)?, [outer * inner, len]);
        let (lines, mut target) = (turned.reshape(shape)?.transpose()?, Layout::of(&shape));
        target.axes.reverse();
        Array::computed(shape, x.device(), |out| {
            out.through(target, |out| network::sort::<T, K, U>(&lines, out))
        })?
        .into_shape(turned.shape())?
        .swap_axes(axis as isize, -1)
    }

    /// The elements in ascending order along `axis`, with NaN last.
    pub fn sort(&self, axis: isize) -> Result<Self> {
        let position = self.axis("sort", axis)?;
        if wp_runtime::is_differentiated(&[&self.raw]) {
            return self.gather(axis, &self.argsort(axis)?);
        }
        let mut sorted = match size_of::<T>() {
            ..=4 => self.sorted::<i32, T>(position),
            _ => self.sorted::<i64, T>(position),
        }?;
        wp_runtime::note_derived("sort", &mut sorted.raw, &[&self.raw]);
        Ok(sorted)
    }

    /// The indices along `axis` that sort it. Equal elements keep their order.
    pub fn argsort(&self, axis: isize) -> Result<Array<usize>> {
        let axis = self.axis("argsort", axis)?;
        match Packed::fits::<T>(self.dim(axis)) {
            true => self.sorted::<Packed, usize>(axis),
            false => self.sorted::<Paired, usize>(axis),
        }
    }
}
