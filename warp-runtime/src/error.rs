//! What can go wrong.

use std::path::PathBuf;

use wp_codegen::FaultReport;

/// The result of anything in `wp` that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Its message names the cause and, for a kernel, the file and line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A kernel cannot be compiled or differentiated for these arguments, as when an array has
    /// the wrong rank. Nothing has been written.
    #[error(transparent)]
    Compile(#[from] wp_codegen::Error),
    /// A thread did what would panic in Rust. The kernel's inputs are intact, and its outputs hold
    /// valid but unspecified values.
    #[error(transparent)]
    Fault(#[from] FaultReport),
    /// A shape, a rank or an index does not fit.
    #[error("{operation}: {cause}")]
    Shape {
        /// What was attempted.
        operation: &'static str,
        /// What does not fit.
        cause: String,
    },
    /// There is not enough memory for this.
    #[error("out of memory for {0}")]
    OutOfMemory(String),
    /// A gradient cannot be taken.
    #[error("{0}")]
    Gradient(String),
    /// A solver stopped before it found an answer.
    #[error("{0}")]
    NoConvergence(String),
    /// A device is unavailable or misconfigured.
    #[error("{0}")]
    Device(String),
    /// Work cannot be captured or replayed.
    #[error("{0}")]
    Capture(String),
    /// A file cannot be read or written.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: std::io::Error,
    },
}

impl Error {
    #[doc(hidden)]
    #[cold]
    pub fn shape(operation: &'static str, cause: String) -> Self {
        Self::Shape { operation, cause }
    }
}
