//! Tests through the public API. They run on the default device, which `WP_DEVICE` chooses.

mod arrays;
mod atomics;
mod cuda;
mod debugging;
mod decompositions;
mod devices;
mod diagnostics;
mod faults;
mod functions;
mod gradients;
mod graphs;
mod halves;
mod language;
mod locals;
mod math;
mod npy;
mod parallel;
mod patterns;
mod random;
mod rigid;
mod scalars;
mod springs;
mod support;
mod tape;
mod transcendentals;
mod vectors;
