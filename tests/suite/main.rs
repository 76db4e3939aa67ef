//! Tests through the public API. They run on the default device, which `WP_DEVICE` chooses.

mod arrays;
mod atomics;
mod checkpoints;
#[cfg(feature = "cuda")]
mod cuda;
mod debugging;
mod decompositions;
mod derivatives;
mod devices;
mod diagnostics;
#[cfg(feature = "dlpack")]
mod dlpack;
mod faults;
mod functions;
mod geometry;
mod gradients;
mod graphs;
mod halves;
mod interop;
mod language;
mod links;
mod locals;
mod math;
mod npy;
#[path = "../../examples/support/obj.rs"]
mod obj;
mod operations;
mod optimisers;
mod parallel;
mod patterns;
mod random;
mod rigid;
mod scalars;
mod sparse;
mod springs;
mod support;
mod tape;
mod transcendentals;
mod trust;
mod vectors;
