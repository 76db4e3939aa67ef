//! Other libraries' types, each behind the feature of its name.

#[cfg(feature = "dlpack")]
mod dlpack;
#[cfg(feature = "mint")]
mod mint;
#[cfg(feature = "mpi")]
pub mod mpi;
#[cfg(feature = "ndarray")]
mod ndarray;
