//! Facts about a function, kept in tables beside it.

mod access;
mod lanes;
mod work;

pub use access::{Access, Accesses, Sharing};
pub use lanes::{Assumption, LaneShapes, Lanes, MAX_SPAN, Speculate};
pub use work::WorkModel;
