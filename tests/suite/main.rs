//! Tests through the public API. They run on the default device, which `WP_DEVICE` chooses.

mod arrays;
mod cuda;
mod devices;
mod diagnostics;
mod faults;
mod gradients;
mod graphs;
mod language;
mod math;
mod npy;
mod parallel;
mod scalars;
mod springs;
mod support;
mod tape;
mod transcendentals;
