#![doc = include_str!("../README.md")]

// The macros name this crate, and the standard library is written with them.
extern crate self as wp;

/// For an impl whose type's own methods mean the same as the trait's.
macro_rules! never_hidden {
    () => {
        fn __this_impl_needs_wp_func(_: &str) -> Option<&'static str> {
            None
        }
    };
}
use never_hidden;

mod array;
mod derivatives;
mod fallible;
pub mod geometry;
mod graph;
mod interop;
mod launch;
mod math;
pub mod ops;
pub mod optim;
mod random;
mod scalar;
pub mod sparse;
mod standard;
mod state;
mod tape;
mod thread;
mod value;
mod witness;

pub use array::ops::{Operand, Truth, attention, causal_attention};
pub use array::{
    Array, ArrayIndex, Axes, Components, Elements, Here, Index, Numbers, Operation, Positions,
    Range, ReshapeMut, SliceMut, keepdims,
};
pub use derivatives::*;
pub use graph::{Graph, capture};
pub use half::{bf16, f16};
#[cfg(feature = "mpi")]
pub use interop::mpi;
pub use launch::{Launch, launch};
pub use math::*;
pub use random::*;
pub use scalar::special::*;
pub use scalar::{Float, Integer, Scalar, Signed};
pub use state::State;
pub use tape::{Gradients, Tape};
pub use thread::{detach, here, tid, tid2, tid3, tid4, with_derivative_of};
pub use value::{Argument, Function, Value};
pub use wp_macros::{State, Value, func, function, kernel};
pub use wp_runtime::{Device, Error, Inspection, LaunchReport, Report, Result, Shape, with_device};

/// The names that most programs use.
pub mod prelude {
    pub use crate::math::*;
    pub use crate::{Array, Device, Float, Rng, Scalar, Signed, Tape, Value, bf16, f16, s};
}

/// What the macros' output refers to.
#[doc(hidden)]
pub mod __private {
    pub use wp_codegen::frontend::{Body, Declaration, Field, Names, RecordKind, Type, Visibility};
    pub use wp_runtime::{Arguments, KernelCache};

    pub use crate::launch::bind;
    pub use crate::ops::dispatch::{Operand, Operands};
    pub use crate::state::StateArrays;
    pub use crate::value::{Named, record};
    pub use crate::witness::*;

    /// What the macros that kernels have must mean.
    pub mod macros {
        pub use ::std::{
            assert, assert_eq, assert_ne, dbg, matches, panic, print, println, todo, unimplemented,
            unreachable,
        };
        pub use {::core, ::std};
    }

    /// The twins of `std`'s functions.
    pub mod standard {
        pub use crate::standard::{from_fn, replace, swap};
    }

    /// The traits that hold the twins of `std`'s methods.
    pub mod twins {
        pub use crate::ops::Iterator as _;
        pub use crate::scalar::{
            Float as _, Half as _, Integer as _, Number as _, Scalar as _, SignedNumber as _,
        };
        pub use crate::standard::{BoolMethods as _, ListMethods as _, OptionMethods as _};
    }
}

/// Runs the examples of the manual.
#[cfg(doctest)]
#[doc = include_str!("../docs/kernels.md")]
#[doc = include_str!("../docs/gradients.md")]
#[doc = include_str!("../docs/devices.md")]
#[doc = include_str!("../docs/arrays.md")]
#[doc = include_str!("../docs/derivatives.md")]
#[doc = include_str!("../docs/geometry.md")]
#[doc = include_str!("../docs/from-warp.md")]
struct Manual;
