#![doc = include_str!("../README.md")]

// The macros name this crate, and the standard library is written with them.
extern crate self as wp;

mod array;
mod graph;
mod launch;
mod math;
pub mod ops;
mod scalar;
mod tape;
mod thread;
mod value;
mod witness;

pub use array::{Array, ArrayIndex};
pub use graph::{Graph, State, capture};
pub use launch::{Argument, Arguments, Launch, launch};
pub use math::*;
pub use scalar::{Float, Scalar, Signed};
pub use tape::{Gradients, Tape};
pub use thread::{tid, tid2, tid3, tid4};
pub use value::Value;
pub use wp_macros::{State, Value, func, kernel};
pub use wp_runtime::{Device, Error, Inspection, Result, Shape, with_device};

/// The names that most programs use.
pub mod prelude {
    pub use crate::math::*;
    pub use crate::{Array, Device, Float, Scalar, Signed, Tape, Value};
}

/// What the macros' output refers to.
#[doc(hidden)]
pub mod __private {
    pub use wp_codegen::frontend::{Body, Intrinsic, RecordKind, Type, Witness};
    pub use wp_runtime::KernelCache;

    pub use crate::graph::StateArrays;
    pub use crate::launch::bind;
    pub use crate::ops::dispatch::{Operand, Operands};
    pub use crate::value::record;
    pub use crate::witness::*;

    /// The traits that hold the twins of `std`'s methods on numbers.
    pub mod twins {
        pub use crate::scalar::{
            Float as _, Integer as _, Number as _, Scalar as _, SignedNumber as _,
        };
    }
}

/// Runs the examples of the manual.
#[cfg(doctest)]
#[doc = include_str!("../docs/kernels.md")]
#[doc = include_str!("../docs/gradients.md")]
#[doc = include_str!("../docs/devices.md")]
struct Manual;
