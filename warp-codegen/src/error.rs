//! Why a kernel cannot be compiled, or did not run to its end.

use std::fmt::Display;

use crate::ir::{Const, Fault, Signature, Site};

/// Why there is no code for a kernel.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The kernel cannot be compiled or differentiated for these arguments.
    #[error("kernel `{kernel}` at {location}: {cause}")]
    Kernel {
        /// The name of the kernel.
        kernel: String,
        /// The file and line.
        location: String,
        /// What is wrong there.
        cause: String,
    },
    /// The kernel asks for a thread index of another rank than its launch has.
    #[error(
        "kernel `{kernel}` at {location}: it needs a launch of rank {needed}, but this one has rank {given}"
    )]
    GridRank {
        /// The name of the kernel.
        kernel: String,
        /// The file and line.
        location: String,
        /// The rank of the thread index.
        needed: usize,
        /// The rank of the launch.
        given: usize,
    },
    /// Cranelift does not support this processor.
    #[error("cannot generate code for this processor: {0}")]
    Target(String),
    /// The system refused a thread.
    #[error("cannot start the compiler's thread: {0}")]
    Thread(std::io::ErrorKind),
}

impl Error {
    pub(crate) fn at(signature: &Signature, site: Site, cause: impl Display) -> Self {
        let location = signature.locate(site).to_string();
        Self::Kernel { kernel: signature.name.clone(), location, cause: cause.to_string() }
    }
}

/// A thread that did what would panic in Rust.
#[derive(Clone, Debug, thiserror::Error)]
#[error("kernel `{kernel}` at {location}, thread {thread:?}: {cause}")]
pub struct FaultReport {
    /// The name of the kernel.
    pub kernel: String,
    /// The file and line.
    pub location: String,
    /// The thread's index along each axis of the grid.
    pub thread: Vec<u64>,
    /// What it did, and with which values.
    pub cause: String,
}

impl FaultReport {
    /// Describes a failed check, given its details.
    pub fn new(
        signature: &Signature,
        fault: &Fault,
        site: Site,
        thread: Vec<u64>,
        details: &[Const],
    ) -> Self {
        let [a, b] = [0, 1].map(|k| details.get(k).copied().unwrap_or(Const::bool(false)));
        // An index that wrapped below zero is clearer as the negative number it was meant to be.
        let index = match a.bits() as i64 {
            wrapped @ ..0 => format!("index {a} ({wrapped})"),
            _ => format!("index {a}"),
        };
        let cause = match fault {
            Fault::Index { array, axis } => {
                let array = &signature.arrays[*array];
                let along =
                    if array.dims.len() > 1 { format!("axis {axis} of ") } else { String::new() };
                format!("{index} is out of range for {along}`{}`, whose length is {b}", array.name)
            }
            Fault::Component => format!("{index} is out of range for a value of length {b}"),
            Fault::Division if b.bits() == 0 => format!("division by zero ({a} / {b})"),
            Fault::Division => format!("division overflows {} ({a} / {b})", a.ty()),
            Fault::Message(text) => text.to_string(),
            Fault::Formatted(format) => signature.formats[*format](details),
        };
        Self::at(signature, site, thread, cause)
    }

    pub(crate) fn at(signature: &Signature, site: Site, thread: Vec<u64>, cause: String) -> Self {
        let location = signature.locate(site).to_string();
        Self { kernel: signature.name.clone(), location, thread, cause }
    }
}
