//! The run time of `wp`: devices, memory, untyped arrays, launches and the tape.
//!
//! Programs use it through the `wp` crate, which adds the types. Each layer imports only from its
//! own and those below it, which `tests/layers.rs` checks:
//!
//! | layer | modules | job |
//! |---|---|---|
//! | 6 | `launch`, `tangent`, `product`, `tape`, `graph`, `inspect` | What `wp` calls |
//! | 5 | `array`, `arguments`, `lineage`, `record`, `context` | Arrays, and what is recorded of them |
//! | 4 | `kernel`, `stream` | Compiled kernels; the way of every command, through a capture or the gate |
//! | 3 | `devices` | One folder for each device |
//! | 2 | `backend` | What a device provides: buffers, code and commands |
//! | 1 | `host` | The host's memory and workers |
//! | 0 | `error`, `shape`, `layout`, `memo`, `debug` | Plain data |

mod arguments;
mod array;
mod backend;
mod context;
pub mod debug;
mod devices;
mod error;
mod graph;
mod host;
mod inspect;
mod kernel;
mod launch;
mod layout;
mod lineage;
mod memo;
mod product;
mod record;
mod shape;
mod stream;
mod tangent;
mod tape;

pub use arguments::Arguments;
pub use array::{Foreign, RawArray, StateArray};
pub use backend::Device;
pub use context::{suspended, with_device};
#[cfg(feature = "cuda")]
pub use devices::cuda::{Cubin, Nvrtc};
pub use error::{Error, Result};
pub use graph::{RawGraph, capture};
pub use host::for_each_in_parallel;
pub use inspect::Inspection;
pub use kernel::{Kernel, KernelCache, OwnedKernel};
pub use launch::{launch, launch_owned};
pub use layout::{Axis, Layout};
pub use lineage::Session;
pub use product::multiply;
pub use record::RawOperation;
pub use shape::Shape;
pub use tape::{
    LaunchReport, RawGradients, RawTape, Report, apply, checkpoint, copying, is_differentiated,
    note_derived,
};

/// A list with an item for each array of a launch. It allocates only for very many.
type PerArray<T> = smallvec::SmallVec<T, 16>;
