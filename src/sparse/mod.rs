//! Block-sparse matrices, and iterative solvers with implicit derivatives.

pub(crate) mod krylov;
mod matrix;
mod product;
mod solve;
pub(crate) mod vectors;

pub use matrix::{Block, SparseMatrix};
pub use solve::{Linear, Solution, Solver};
