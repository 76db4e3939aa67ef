//! Host vectors whose size follows the input. Those of `std` abort when memory runs out, and these
//! give [`Error::OutOfMemory`], which names their `purpose`.

use wp_runtime::{Error, Result};

/// Makes room for `more` items in `vector`, with the slack that makes repeated growth cheap.
pub fn reserve<T>(vector: &mut Vec<T>, more: usize, purpose: &str) -> Result<()> {
    vector.try_reserve(more).map_err(|_| refusal::<T>(vector.len().saturating_add(more), purpose))
}

/// An empty vector with room for `len` items.
pub fn with_capacity<T>(len: usize, purpose: &str) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    vector.try_reserve_exact(len).map_err(|_| refusal::<T>(len, purpose))?;
    Ok(vector)
}

/// `vec![value; len]`.
pub fn filled<T: Clone>(value: T, len: usize, purpose: &str) -> Result<Vec<T>> {
    collected(std::iter::repeat_n(value, len), purpose)
}

/// `items.collect()`.
pub fn collected<T>(items: impl ExactSizeIterator<Item = T>, purpose: &str) -> Result<Vec<T>> {
    let mut vector = with_capacity(items.len(), purpose)?;
    vector.extend(items);
    Ok(vector)
}

/// The same for items that can fail.
pub fn try_collected<T>(
    items: impl ExactSizeIterator<Item = Result<T>>,
    purpose: &str,
) -> Result<Vec<T>> {
    let mut vector = with_capacity(items.len(), purpose)?;
    for item in items {
        vector.push(item?);
    }
    Ok(vector)
}

/// The error for `len` items of type `T` that do not fit.
pub fn refusal<T>(len: usize, purpose: &str) -> Error {
    Error::OutOfMemory(format!("{purpose} ({} bytes)", len as u128 * size_of::<T>() as u128))
}
