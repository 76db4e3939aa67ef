//! Elaboration: from what the macros emit to scalar SSA.
//!
//! A macro keeps a function's body as text, and leaves the typing to rustc. Wherever the meaning
//! of the text depends on types, it names a *witness*, which the compiled program supplies:
//!
//! ```text
//! 2.0 * v.length()    =>    call 7 2 [ const 0 method 7 1 [ local 0 ] ]
//!
//! witness 0: the f32 2.0    witness 1: the body of Vec3::length    witness 2: the product of f32s
//! ```
//!
//! The elaborator interprets that text over symbolic values. Calls are inlined, aggregates are
//! trees of scalars, variables are cells that it merges where control flow joins, and short loops
//! are unrolled. Start reading at `elaborate.rs`.

mod additions;
mod calls;
mod definition;
mod elaborate;
mod flow;
mod intrinsics;
mod loops;
mod messages;
mod parse;
mod patterns;
mod place;
mod sequences;
mod stored;
mod syntax;
mod types;
mod typing;
mod value;

pub use definition::{Body, Define, Definition, Intrinsic, Witness};
pub use elaborate::{Arguments, elaborate};
pub use types::{Declaration, Field, Names, OPTION, Record, RecordKind, Type, Visibility};
