//! The extents of an array or of a grid of threads.

use std::fmt;
use std::ops::Deref;

use smallvec::SmallVec;
use wp_codegen::MAX_RANK;

use crate::error::{Error, Result};

/// The extent along each axis, outermost first. It converts from `n` and from `[n, m, ..]`.
#[derive(Clone, PartialEq, Eq)]
pub struct Shape(SmallVec<usize, 4>);

impl Shape {
    /// The number of elements, or an error if `operation` cannot take this shape.
    #[doc(hidden)]
    #[inline(always)]
    pub fn count(&self, operation: &'static str) -> Result<usize> {
        if self.len() > MAX_RANK {
            return Err(Error::shape(
                operation,
                format!("shape {self:?} has more than {MAX_RANK} axes"),
            ));
        }
        // Generated code relies on every extent being at most `isize::MAX`, even beside a zero.
        let product =
            self.iter().try_fold(1_usize, |product, &extent| product.checked_mul(extent.max(1)));
        match product.filter(|&product| isize::try_from(product).is_ok()) {
            Some(product) => Ok(if self.contains(&0) { 0 } else { product }),
            None => Err(Error::shape(operation, format!("shape {self:?} is too large"))),
        }
    }
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.0
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<usize> for Shape {
    #[inline]
    fn from(len: usize) -> Self {
        [len].into()
    }
}

impl<const N: usize> From<[usize; N]> for Shape {
    #[inline]
    fn from(extents: [usize; N]) -> Self {
        extents[..].into()
    }
}

impl From<&[usize]> for Shape {
    #[inline]
    fn from(extents: &[usize]) -> Self {
        Self(SmallVec::from(extents))
    }
}

impl FromIterator<usize> for Shape {
    #[inline]
    fn from_iter<I: IntoIterator<Item = usize>>(extents: I) -> Self {
        let mut shape = SmallVec::new();
        extents.into_iter().for_each(|extent| shape.push(extent));
        Self(shape)
    }
}
