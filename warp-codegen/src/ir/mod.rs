//! The intermediate representation: scalar SSA with structured control flow.
//!
//! A [`Function`] describes one thread. Its body is a tree of [`Block`]s: an [`If`] has two, a
//! [`Loop`] has one, and nothing jumps. `y[i] = x[i] * 2.0` prints as
//!
//! ```text
//! v4: bool = lt thread0, x.dim0
//! check v4 else index of x (thread0, x.dim0)
//! v5: f32 = load x[thread0].0
//! v7: f32 = mul v5, 2.0
//! ..
//! store y[thread0].0, v7
//! ```
//!
//! Constants, parameters and thread indices belong to no block. Every [`Prim`] is pure and total,
//! so it may be moved or dropped freely; what can fail is a separate [`Op::Check`].

mod array;
mod builder;
mod eval;
mod fold;
mod function;
mod inst;
mod prim;
mod print;
mod scalar;
mod verify;

pub use array::{ArrayDecl, Element, Form, Leaf, Storage, Strided, ViewForm};
pub use builder::{Builder, LoopHead, Mark};
pub use function::{
    ArrayId, Def, Format, Function, Param, ParamDecl, Signature, Site, SiteData, Trail, Value,
    Values,
};
pub use inst::{Address, Block, Carried, Details, Fault, If, Inst, Loop, Op, Order, Slot, Update};
pub use prim::{Args, MathFn, Prim};
pub use scalar::{Const, Scalar};
pub use verify::verify;
