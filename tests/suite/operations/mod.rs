//! Operations on arrays.

mod edges;
mod fixtures;
mod gradients;
mod sorting;
mod values;
