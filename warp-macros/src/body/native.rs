//! The body that rustc compiles, rewritten to mean what the kernel means.
//!
//! - An assignment evaluates its right side and then its indices before it borrows its target, so
//!   `v[i] -= v[i] * 0.1` and `a[a.len() - 1] = x` compile.
//! - Integers wrap in every profile. The operator itself stays, in a branch that never runs,
//!   because rustc infers the types of literals from it.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, ExprLit, ExprParen, Ident, Lit, Signature, UnOp};

use super::operators::{binary_operator, unary_operator};

/// Rewrites `block`, unless it is that of a `const fn`, which can call no trait.
pub fn make_native(signature: &Signature, block: &mut Block) {
    Ungroup.visit_block_mut(block);
    if signature.constness.is_none() {
        Native.visit_block_mut(block);
    }
}

/// Puts parentheses in place of the invisible group around a `macro_rules` argument. rustc forgets
/// such a group once it has passed through another macro.
pub struct Ungroup;

impl VisitMut for Ungroup {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        visit_mut::visit_expr_mut(self, expr);
        if let Expr::Group(group) = expr {
            *expr = match (*group.expr).clone() {
                plain @ (Expr::Path(_) | Expr::Lit(_) | Expr::Block(_)) => plain,
                inner => Expr::Paren(ExprParen {
                    attrs: Vec::new(),
                    paren_token: Default::default(),
                    expr: inner.into(),
                }),
            };
        }
    }
}

/// Whether `expr` is a literal, perhaps with signs and parentheses.
pub fn is_literal(expr: &Expr) -> bool {
    match expr {
        Expr::Lit(_) => true,
        Expr::Paren(inner) => is_literal(&inner.expr),
        Expr::Unary(unary) => !matches!(unary.op, UnOp::Deref(_)) && is_literal(&unary.expr),
        _ => false,
    }
}

/// Keeps a cast's type from flowing into a block, as it cannot flow through the shadow's wrappers.
pub fn shield(operand: &mut Expr) {
    fn ends_in_block(expr: &Expr) -> bool {
        match expr {
            Expr::Paren(inner) => ends_in_block(&inner.expr),
            Expr::Unary(unary) => ends_in_block(&unary.expr),
            other => matches!(other, Expr::Block(_)),
        }
    }
    if ends_in_block(operand) {
        *operand = Expr::Verbatim(quote!((#operand,).0));
    }
}

fn is_float(expr: &Expr) -> bool {
    matches!(expr, Expr::Lit(ExprLit { lit: Lit::Float(_), .. }))
}

/// Whether `place` is part of a variable, so that no temporary has to outlive its borrow.
fn is_rooted(place: &Expr) -> bool {
    match place {
        Expr::Field(field) => is_rooted(&field.base),
        Expr::Index(index) => is_rooted(&index.expr),
        other => matches!(other, Expr::Path(_)),
    }
}

/// Moves the indices of `place` into variables, outermost first, and returns their `let`s.
fn hoist_indices(place: &mut Expr, lets: &mut Vec<TokenStream>) {
    match place {
        Expr::Paren(inner) => hoist_indices(&mut inner.expr, lets),
        Expr::Field(field) => hoist_indices(&mut field.base, lets),
        Expr::Unary(unary) => hoist_indices(&mut unary.expr, lets),
        Expr::Index(index) => {
            hoist_indices(&mut index.expr, lets);
            let Held { name, operand } = Held::new(&format!("index{}", lets.len()), &index.index);
            let value = std::mem::replace(&mut *index.index, Expr::Verbatim(operand));
            lets.push(quote!(let #name = (#value,);));
        }
        _ => {}
    }
}

struct Native;

impl VisitMut for Native {
    // Constant contexts can call no trait, and overflow in them is a compile error.
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}
    fn visit_type_mut(&mut self, _: &mut syn::Type) {}
    fn visit_generic_argument_mut(&mut self, _: &mut syn::GenericArgument) {}
    fn visit_expr_const_mut(&mut self, _: &mut syn::ExprConst) {}
    fn visit_expr_repeat_mut(&mut self, repeat: &mut syn::ExprRepeat) {
        self.visit_expr_mut(&mut repeat.expr);
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if is_literal(expr) {
            return;
        }
        visit_mut::visit_expr_mut(self, expr);
        if let Some(rewritten) = rewrite(expr) {
            *expr = Expr::Verbatim(rewritten);
        }
    }
}

/// A one-item tuple that holds an operand, and the operand again, with the spans of the original.
/// rustc then reports a mistake in it exactly as it does in the shadow, and so only once.
struct Held {
    name: Ident,
    operand: TokenStream,
}

impl Held {
    fn new(role: &str, original: &Expr) -> Self {
        let (first, last) = super::ends(&quote!(#original));
        let name = format_ident!("__wp_{role}", span = first);
        Self { operand: quote_spanned!(last=> #name.0), name }
    }
}

fn rewrite(expr: &mut Expr) -> Option<TokenStream> {
    let mut indices = Vec::new();
    match expr {
        Expr::Cast(cast) => {
            shield(&mut cast.expr);
            None
        }
        Expr::Reference(borrow) if borrow.mutability.is_some() && is_rooted(&borrow.expr) => {
            hoist_indices(&mut borrow.expr, &mut indices);
            (!indices.is_empty()).then(|| quote!(({ #(#indices)* #borrow })))
        }
        Expr::Assign(assign) => {
            hoist_indices(&mut assign.left, &mut indices);
            let (place, op, value) = (&assign.left, assign.eq_token, &assign.right);
            let Held { name, operand } = Held::new("right", value);
            (!indices.is_empty())
                .then(|| quote!({ let #name = (#value,); #(#indices)* #place #op #operand; }))
        }
        Expr::Unary(unary) => {
            let (op, value, span) = (unary.op, &unary.expr, unary.op.span());
            let method =
                unary_operator(&op).filter(|operator| operator.may_overflow())?.apply_method(span);
            let Held { name, operand } = Held::new("operand", value);
            let apply =
                quote_spanned!(span=> ::wp::__private::Operand::of(&#operand).#method(#operand));
            Some(quote!((match (#value,) { #name => if false { #op #operand } else { #apply } })))
        }
        Expr::Binary(binary) => {
            let (op, span) = (binary.op, binary.op.span());
            let operator = binary_operator(&op)?;
            let wraps =
                operator.may_overflow() && !is_float(&binary.left) && !is_float(&binary.right);
            let Held { name: left_name, operand: left } = Held::new("left", &binary.left);
            let Held { name: right_name, operand: right } = Held::new("right", &binary.right);
            let (value, method) = (&binary.right, operator.apply_method(span));
            if !operator.assigns {
                let first = &binary.left;
                let apply = quote_spanned!(span=> ::wp::__private::Operands::of(&#left, &#right).#method(#left, #right));
                let choice = quote!(if false { #left #op #right } else { #apply });
                return wraps.then(|| quote!((match ((#first,), (#value,)) { (#left_name, #right_name) => #choice })));
            }
            hoist_indices(&mut binary.left, &mut indices);
            let place = &binary.left;
            let apply = quote_spanned!(span=> ::wp::__private::Operands::of(&*#left, &#right).#method(#left, #right));
            let update = match wraps {
                true => {
                    quote!(if false { #place #op #right; } else { let #left_name = (&mut #place,); #apply; })
                }
                false => quote!(#place #op #right;),
            };
            Some(quote!({ let #right_name = (#value,); #(#indices)* #update }))
        }
        _ => None,
    }
}
