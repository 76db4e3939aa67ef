//! What the macros hand to the compiler.

use super::{Names, Type};
use crate::ir::{Format, Prim, Scalar, Update};

/// Gives the body of one instance of a function. Its address identifies that instance.
pub type Define = fn() -> Body;

/// What a call does.
pub enum Body {
    /// A function in the kernel language.
    Source(Definition),
    /// Something that the compiler provides.
    Intrinsic(Intrinsic),
    /// rustc calls the function with this path, which hides a `#[func]` of the same name.
    Unmarked(&'static str),
}

/// A function in the kernel language.
pub struct Definition {
    /// The file that it is in.
    pub file: &'static str,
    /// The function, in the grammar that `parse.rs` reads.
    pub text: &'static str,
    /// What the text refers to by number.
    pub witnesses: Vec<Witness>,
}

/// Something that rustc resolved.
pub enum Witness {
    /// A constant: its type, and the bits of its leaves.
    Const(Type, Vec<u64>),
    /// The type of a cast.
    Type(Type),
    /// The struct or enum that is constructed.
    Names(&'static Names),
    /// The function that a call or an operator means.
    Callee(Define),
    /// A call of the function with this path, which hides a `#[func]` of the same name.
    Unmarked(&'static str),
    /// What a `for` runs over is not an iterator with a `#[func]`.
    Nothing,
    /// The variable that a name means, where macros have declared several with that spelling.
    Local(usize),
    /// The message of an assertion.
    Text(&'static str),
    /// The same with values in it, or the text of a print.
    Format(Format),
    /// The type of an expression, as [`std::any::type_name`] spells it.
    TypeName(&'static str),
    /// The path of the module that the function is in. If there is one, it is the last witness.
    Module(&'static str),
    /// Something that rustc accepts, but that a kernel would not do as Rust does.
    Refused {
        /// Where it is in the function's file.
        line: u32,
        /// What is wrong.
        cause: String,
    },
}

/// An operation that cannot be written in the kernel language.
#[derive(Clone, Copy)]
pub enum Intrinsic {
    /// The primitive, with the checks and conversions that the Rust operation has.
    Prim(Prim),
    /// The same on values of a half type, to which the result is rounded.
    Rounded(Prim, Scalar),
    /// The thread's index in a grid of this rank: a number for rank 1, and otherwise an array.
    ThreadIndex(usize),
    /// The thread's index along every axis of its grid, as a tuple.
    ThreadIndices,
    /// The number of elements of an array.
    Len,
    /// The extent of an array along an axis.
    Dim,
    /// The number of axes of an array.
    Rank,
    /// An atomic on each leaf of an element. It takes the array, the index and the operands.
    Atomic(Update),
    /// The operand itself.
    Identity,
    /// The operand, with no derivative.
    Detach,
    /// The first operand, with the derivative of the second.
    WithSlopes,
    /// A mutable borrow of the receiver.
    BorrowMut,
    /// The local array of this length whose items a function makes from their positions.
    FromFn(usize),
}
