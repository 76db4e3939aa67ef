//! What a device can be told to do.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use wp_codegen::ir::Scalar;

use super::{Buffer, Executable};

/// The buffers of a command. One that a launch does not use may be left out.
pub type Buffers<'a> = &'a [Option<&'a Arc<Buffer>>];

/// One piece of work. Launches, adjoints, copies and library calls are all commands.
#[derive(Clone, Copy)]
pub struct Command<'a> {
    pub action: Action<'a>,
    pub buffers: Buffers<'a>,
}

#[derive(Clone, Copy)]
pub enum Action<'a> {
    /// It has a buffer for each array of the function.
    Launch(Launch<'a>),
    /// Copies the second buffer to the first, or with no second, clears the first.
    Fill,
    /// Overwrites the first buffer with the product of the other two.
    Multiply(&'a Product),
}

#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub code: &'a Arc<Executable>,
    /// The bits of each parameter.
    pub params: &'a [u64],
    /// The journal, which a recorded kernel sets and its adjoint reads.
    pub journal: Option<&'a OnceLock<Box<dyn Journal>>>,
}

/// The values that each thread of a recorded launch set aside, in the device's own form.
pub trait Journal: Any + Send + Sync {
    /// The memory that it takes, once its launch has returned.
    fn bytes(&self) -> usize;
}

/// How a command that did not fail ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// The optimistic products gave a NaN, so nothing that the launch wrote can be trusted.
    NeedsExactProducts,
}

/// A batch of matrices in a buffer.
#[derive(Clone, Copy)]
pub struct Operand {
    /// The position of the first element.
    pub offset: usize,
    /// In elements: between matrices, rows and columns.
    pub strides: [isize; 3],
}

/// `c = a b` for each matrix of a batch. No extent is zero.
#[derive(Clone)]
pub struct Product {
    pub ty: Scalar,
    pub batch: usize,
    /// The rows and columns of `c`, and the columns of `a`.
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    /// `c`, `a` and `b`.
    pub operands: [Operand; 3],
}

impl Launch<'_> {
    /// The size of the grid.
    #[inline]
    pub fn threads(&self) -> usize {
        self.params[..self.code.function.signature.rank].iter().product::<u64>() as usize
    }
}

impl Action<'_> {
    /// Whether it writes buffer `k`.
    pub fn writes(&self, k: usize) -> bool {
        match self {
            Self::Launch(launch) => launch.code.access(k).is_written(),
            Self::Fill | Self::Multiply(_) => k == 0,
        }
    }
}
