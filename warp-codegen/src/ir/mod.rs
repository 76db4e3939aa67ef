//! The intermediate representation: scalar SSA with structured control flow.
//!
//! A [`Function`] describes one thread. Its body is a tree of [`Block`]s: an [`If`] has two, a
//! [`Loop`] has one, and nothing jumps. Constants, parameters and thread indices belong to no
//! block. Every [`Prim`] is pure and total, so it may be moved or dropped freely; what can fail is
//! a separate [`Op::Check`].
//!
//! # The text form
//!
//! A function prints, and what it prints parses. Here is `x[i] *= 2.0`:
//!
//! ```
//! let text = r#"kernel double rank 1 at "main.rs":4 {
//!   param grid0: u64
//!   param x.dim0: u64
//!   array x[x.dim0]: (f32)
//!   site1 = "main.rs":6
//!   v0: bool = lt thread0, x.dim0 @site1
//!   check v0 else index of x axis 0 (thread0, x.dim0) @site1
//!   v1: f32 = load x[thread0].0 @site1
//!   v2: f32 = mul v1, 2.0_f32 @site1
//!   store x[thread0].0, v2 @site1
//! }
//! "#;
//! let function: wp_codegen::ir::Function = text.parse()?;
//! assert_eq!(function.to_string(), text);
//! # Ok::<(), wp_codegen::ir::ParseError>(())
//! ```
//!
//! | text | meaning |
//! |---|---|
//! | `x#2`, `"v1"` | The second of that name; a name that could be misread, in quotes |
//! | `(u8, f32 at 4) in 16 bytes` | An element with padding |
//! | `array d_x[n]: (f32) gradient` | An array of cotangents |
//! | `.. view of len from offset by [stride] last 1 overlapping` | A [view](Strided) |
//! | `local a[40]: (f32)`, `table b[1_u8, 2_u8]: (u8)` | The other kinds of [`Storage`] |
//! | `trail0 = growing`, `trail1 = 16 steps` | Trails |
//! | `format0 = closure` | A [`Format`]. One that was parsed just lists its values |
//! | `site2 = "lib.rs":9 from site1` | A line of an inlined function. `site0` is the kernel's own |
//! | `-3_i32`, `inf_f64`, `0xffc00001_f32` | Constants. The last is given by its bits |
//! | `v0: f32 = if v1 {` .. `yield v2` `} else {` .. `}` | An [`If`] |
//! | `v0: f32, v1: u64 = loop v2 up to n (v3 = v9) {` .. `} while v4` | A [`Loop`]. Its last result is its number of iterations |
//! | `// text` | A comment |

mod array;
mod builder;
mod eval;
mod fold;
mod function;
mod inst;
mod names;
mod parse;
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
pub use parse::ParseError;
pub use prim::{Args, MathFn, Prim};
pub use scalar::{Const, Scalar};
pub use verify::verify;
