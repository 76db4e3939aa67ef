//! `array[i]` and `array[[i, j]]`.

use std::ops::{Index, IndexMut};

use wp_runtime::{Error, RawArray, Result};

use crate::{Array, Value};

/// The index of an element: a `usize` for an array of rank 1, `[usize; N]` for one of rank `N`, or
/// [`here()`](crate::here).
#[diagnostic::on_unimplemented(
    message = "an array cannot be indexed by `{Self}`",
    note = "an index is a `usize`, or `[i, j]` for several axes; convert other integers with `as usize`"
)]
pub trait ArrayIndex: sealed::Sealed {
    /// The index along each axis.
    #[doc(hidden)]
    fn as_slice(&self) -> &[usize];
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for usize {}
    impl Sealed for super::Here {}
    impl<const N: usize> Sealed for [usize; N] {}
}

impl ArrayIndex for usize {
    #[inline]
    fn as_slice(&self) -> &[usize] {
        std::slice::from_ref(self)
    }
}

impl<const N: usize> ArrayIndex for [usize; N] {
    #[inline]
    fn as_slice(&self) -> &[usize] {
        self
    }
}

/// What [`here`](crate::here) gives.
#[derive(Clone, Copy, Debug)]
pub struct Here {
    pub(crate) indices: [usize; wp_codegen::MAX_RANK],
    pub(crate) rank: usize,
}

impl ArrayIndex for Here {
    #[inline]
    fn as_slice(&self) -> &[usize] {
        &self.indices[..self.rank]
    }
}

/// Where the element at `index` lies in the storage.
#[inline]
pub fn position(operation: &'static str, index: &[usize], array: &RawArray) -> Result<usize> {
    let shape = array.shape();
    if index.len() != shape.len() || index.iter().zip(shape).any(|(index, extent)| index >= extent)
    {
        let problem =
            if index.len() == shape.len() { "is out of range" } else { "has the wrong rank" };
        return Err(Error::shape(
            operation,
            format!("index {index:?} {problem} for shape {shape:?}"),
        ));
    }
    Ok(array.position(index))
}

#[track_caller]
pub fn or_panic<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

/// On the host this panics, as a slice does, if the index does not fit or the array is not on the
/// CPU. [`Array::get`] returns an error instead.
impl<T: Value, I: ArrayIndex> Index<I> for Array<T> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, index: I) -> &T {
        let position = or_panic(position("indexing", index.as_slice(), &self.raw));
        // SAFETY: the element exists and is a valid `T`, and nothing writes a borrowed array.
        unsafe { &*or_panic(self.raw.host_address()).cast::<T>().add(position) }
    }
}

/// On the host this panics as reading does. A tape cannot record it: see [`Array::set`].
impl<T: Value, I: ArrayIndex> IndexMut<I> for Array<T> {
    #[track_caller]
    fn index_mut(&mut self, index: I) -> &mut T {
        or_panic(self.own_storage());
        let position = or_panic(position("indexing", index.as_slice(), &self.raw));
        // SAFETY: the element exists and is a valid `T`, in a buffer that only this array has.
        unsafe { &mut *or_panic(self.raw.host_address_mut()).cast::<T>().add(position) }
    }
}
