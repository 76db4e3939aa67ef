//! Where a tape lost a link, and what to write instead.

use std::fmt;
use std::panic::Location;

use crate::kernel::Label;

#[derive(Clone, Copy)]
pub enum Gap {
    /// This kernel ran outside the tape's recording.
    Unrecorded(Label),
    /// The same for an operation, by its name.
    UnrecordedOperation(&'static str),
    /// The operation with this name used an array that was not one of its inputs.
    Unlisted(&'static str),
    /// Another tape recorded the work.
    OtherTape,
    /// An array was marked here, outside the tape's recording.
    Marked(&'static Location<'static>),
    /// A graph was replayed.
    Graph,
    /// The array is a gradient, from a backward pass outside the tape's recording.
    Backward,
    /// The same from a pass inside it that has no derivative, for this reason.
    SecondOrder(&'static str),
    /// This kernel stored a float's bits.
    Bits(Label),
    /// The host read the array here.
    HostRead(&'static Location<'static>),
    /// The host assigned to an element here.
    HostWrite(&'static Location<'static>),
    /// This kernel failed.
    Failed(Label),
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const OUTSIDE: &str = "outside this tape's recording; do that inside `record` on the \
                               recording thread, or `detach` the result";
        match self {
            Self::Unrecorded(kernel) => write!(f, "{kernel}, which ran {OUTSIDE}"),
            Self::UnrecordedOperation(name) => write!(f, "`{name}`, which ran {OUTSIDE}"),
            Self::Unlisted(name) => write!(
                f,
                "`{name}`, which uses a tracked array that is not one of its inputs; make it one, or \
                 `detach` it"
            ),
            Self::OtherTape => write!(f, "work that was done {OUTSIDE}"),
            Self::Marked(place) => write!(f, "`requires_grad` at {place}, {OUTSIDE}"),
            Self::Graph => f.write_str(
                "the replay of a graph, which no tape records; launch the work inside `record`, or \
                 `detach` the result",
            ),
            Self::Backward => write!(f, "a gradient that was taken {OUTSIDE}"),
            Self::SecondOrder(cause) => write!(
                f,
                "a gradient that cannot be differentiated, since {cause}; use `hvp`, or `detach` it"
            ),
            Self::Bits(kernel) => write!(
                f,
                "a float's bits, which {kernel} stored and which have no derivative; use \
                 arithmetic, or `detach` the float"
            ),
            Self::HostRead(place) => write!(
                f,
                "the host, which read tracked numbers at {place} and could have passed them to later \
                 work; read them after `detach`, or keep them in arrays"
            ),
            Self::HostWrite(place) => write!(
                f,
                "an array that the host assigned to at {place}; use `set` inside `record`, or \
                 `detach` the array"
            ),
            Self::Failed(kernel) => write!(f, "{kernel}, which failed; record again"),
        }
    }
}
