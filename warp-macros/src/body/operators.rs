//! The operators that types can overload.

use proc_macro2::Span;
use quote::format_ident;
use syn::{BinOp, Ident, UnOp};

#[derive(Clone, Copy)]
pub struct Operator {
    /// The name of its method, without `_assign`.
    name: &'static str,
    pub assigns: bool,
}

impl Operator {
    /// The method of `Operands` that applies it as a release build does.
    pub fn apply_method(self, span: Span) -> Ident {
        format_ident!("{}{}", self.name, if self.assigns { "_assign" } else { "" }, span = span)
    }

    /// The method of `Operands` that gives its witness.
    pub fn witness_method(self, span: Span) -> Ident {
        format_ident!("{}_witness", self.apply_method(span), span = span)
    }

    /// Whether a debug build panics when it overflows an integer, and a release build does not.
    pub fn may_overflow(self) -> bool {
        matches!(self.name, "add" | "sub" | "mul" | "neg" | "shl" | "shr")
    }
}

pub fn unary_operator(op: &UnOp) -> Option<Operator> {
    let name = match op {
        UnOp::Neg(_) => "neg",
        UnOp::Not(_) => "not",
        _ => return None,
    };
    Some(Operator { name, assigns: false })
}

pub fn binary_operator(op: &BinOp) -> Option<Operator> {
    let (name, assigns) = match op {
        BinOp::Add(_) => ("add", false),
        BinOp::Sub(_) => ("sub", false),
        BinOp::Mul(_) => ("mul", false),
        BinOp::Div(_) => ("div", false),
        BinOp::Rem(_) => ("rem", false),
        BinOp::BitAnd(_) => ("bitand", false),
        BinOp::BitOr(_) => ("bitor", false),
        BinOp::BitXor(_) => ("bitxor", false),
        BinOp::Shl(_) => ("shl", false),
        BinOp::Shr(_) => ("shr", false),
        BinOp::AddAssign(_) => ("add", true),
        BinOp::SubAssign(_) => ("sub", true),
        BinOp::MulAssign(_) => ("mul", true),
        BinOp::DivAssign(_) => ("div", true),
        BinOp::RemAssign(_) => ("rem", true),
        BinOp::BitAndAssign(_) => ("bitand", true),
        BinOp::BitOrAssign(_) => ("bitor", true),
        BinOp::BitXorAssign(_) => ("bitxor", true),
        BinOp::ShlAssign(_) => ("shl", true),
        BinOp::ShrAssign(_) => ("shr", true),
        _ => return None,
    };
    Some(Operator { name, assigns })
}
