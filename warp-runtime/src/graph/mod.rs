//! Captures work once, and replays it many times.
//!
//! While a thread captures, nothing runs. Its new buffers are *planned*: each is only the number of
//! a *slot*, which is free for another buffer of its size once it is dropped. Clearing, copying and
//! launching become *commands* on slots. A slot is one of
//!
//! - the *state*: whichever buffer that array has when the graph is replayed;
//! - a *constant*: a real buffer that the work only read, which the graph shares;
//! - a *temporary*, which the graph allocates.
//!
//! So arrays stay values: the graph holds none of the state's buffers, and a replay copies those
//! that are shared before it writes them.

mod capture;
mod replay;

pub use capture::capture;
pub(crate) use capture::{Planned, PlannedJournal, with_capture};
pub use replay::RawGraph;

use crate::RawArray;
use crate::executable::Executable;

type Slot = usize;

/// An array of the state, and the type of its elements.
pub type StateArray<'a> = (std::any::TypeId, &'a mut RawArray);

enum Command {
    Clear(Slot),
    Copy {
        to: Slot,
        from: Slot,
    },
    Launch {
        code: &'static Executable,
        params: Box<[u64]>,
        arrays: Box<[Option<Slot>]>,
        journal: Option<usize>,
    },
}

impl Command {
    fn writes(&self, slot: Slot) -> bool {
        match self {
            Self::Clear(to) | Self::Copy { to, .. } => *to == slot,
            Self::Launch { code, arrays, .. } => {
                let mut arrays = arrays.iter().enumerate();
                arrays.any(|(k, &array)| {
                    array == Some(slot) && crate::launch::access(code, k).is_written()
                })
            }
        }
    }
}
