//! Runs neighbouring threads in the lanes of vectors.
//!
//! The vectoriser turns the program of one thread into a [`Program`] for a *span*: a run of threads
//! along the last axis of the grid, taken one *group* of lanes at a time. One call runs a *tile*:
//! the same span of some consecutive rows. All its control flow is uniform. Where threads disagree,
//! both paths run, each under a *mask* of the lanes that took it.
//!
//! Each kernel has two [`Version`]s. The interior one runs whole groups and speculates (see
//! [`LaneShapes`](crate::analysis::LaneShapes)); it declines a span that breaks an assumption. The
//! edge one takes any span. Both compute the same bits for a thread.

mod checks;
mod control;
mod emit;
mod memory;
mod program;
mod rows;
mod span;
mod vectorise;

pub use program::{
    Cell, Exit, Expr, FaultSite, Field, Place, Program, Reg, RegType, Stmt, Transfer, Var, Version,
    Write,
};
pub use vectorise::vectorise;
