//! The portable CPU back end: selects Cranelift instructions for a vectorised program.
//!
//! Cranelift's vectors have 128 bits, so a varying value is held as several *parts*: see
//! [`held`]. Every processor that Cranelift supports runs the same code here, and only `blendv` is
//! chosen by target.

mod held;
mod memory;
mod scalar;
mod shuffle;
mod statements;
mod target;
mod vector;

pub use target::{Isa, MachineCode};
