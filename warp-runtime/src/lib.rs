//! The run time of `wp`: devices, memory, untyped arrays, launches and the tape.
//!
//! Programs use it through the `wp` crate, which adds the types.

mod array;
mod builtin;
mod cpu;
mod cuda;
pub mod debug;
mod device;
mod error;
mod executable;
mod foreign;
mod graph;
mod inspect;
mod kernel;
mod launch;
mod layout;
mod memo;
mod memory;
mod product;
mod shape;
mod tangent;
mod tape;

pub use array::RawArray;
pub use cpu::for_each_in_parallel;
pub use cuda::{Cubin, Nvrtc};
pub use device::{Device, with_device};
pub use error::{Error, Result};
pub use graph::{RawGraph, StateArray, capture};
pub use inspect::Inspection;
pub use kernel::{Kernel, KernelCache};
pub use launch::{Arguments, launch};
pub use layout::{Axis, Layout};
pub use product::multiply;
pub use shape::Shape;
pub use tangent::Session;
pub use tape::{
    LaunchReport, RawGradients, RawOperation, RawTape, Report, apply, checkpoint,
    is_differentiated, note_derived, suspended,
};
