//! Operations on arrays.

mod edges;
mod fixtures;
mod gradients;
mod values;
