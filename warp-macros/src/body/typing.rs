//! Tells the compiler the type that rustc found for each value that a body looks into.
//!
//! rustc calls a type's own `Deref` without a trace in the syntax. With these types the compiler
//! can tell where it did, and refuse.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Ident, Pat, Result, Type, parse_quote};

use super::pattern::is_capitalised;
use super::{Translation, ends, line};

/// How much of a value is checked against its type.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// The value itself, or what it refers to.
    Outermost,
    /// That, and every part of it.
    Whole,
}

/// Whether `pattern` can look into a struct or an enum, or copy one out of a borrow.
pub fn looks_inside(pattern: &Pat) -> bool {
    struct Search(bool);
    impl VisitMut for Search {
        fn visit_pat_mut(&mut self, pattern: &mut Pat) {
            self.0 |= match &*pattern {
                Pat::Ident(binding) => is_capitalised(&binding.ident),
                other => matches!(
                    other,
                    Pat::Reference(_) | Pat::Struct(_) | Pat::TupleStruct(_) | Pat::Path(_)
                ),
            };
            visit_mut::visit_pat_mut(self, pattern);
        }
    }
    let mut search = Search(false);
    search.visit_pat_mut(&mut pattern.clone());
    search.0
}

impl Translation {
    /// Ties the type of `expr` to a new slot. Unlike [`Self::tie`] this does not move the value,
    /// which would make a closure around it an `FnOnce`.
    pub fn peek(&mut self, expr: &mut Expr) -> Ident {
        let slot = self.slot();
        let tokens = expr.to_token_stream();
        let (first, last) = ends(&tokens);
        let function = quote_spanned!(first=> ::wp::__private::peek);
        *expr = Expr::Verbatim(quote_spanned!(last=> #function(#slot, &(#tokens)).0));
        slot
    }

    /// The text of `expr`, preceded by its line, the witness of its type, and `depth`.
    pub fn with_type(&mut self, expr: &mut Expr, depth: Depth) -> Result<String> {
        let at = line(expr.span());
        let text = self.expr(expr)?;
        // A variable has one type, so its uses share a witness.
        let witness = match self.variable_types.get(&text) {
            Some(&known) => known,
            None => self.name_type(expr),
        };
        if text.starts_with("local ") {
            self.variable_types.insert(text.clone(), witness);
        }
        Ok(format!("{at} {witness} {} {text}", depth == Depth::Whole))
    }

    fn name_type(&mut self, expr: &mut Expr) -> usize {
        let slot = self.peek(expr);
        self.witness(quote!(::wp::__private::name_of(#slot)))
    }

    /// The text of `expr`, which `patterns` are matched against.
    pub fn scrutinee<'p>(
        &mut self,
        expr: &mut Expr,
        patterns: impl IntoIterator<Item = &'p Pat>,
    ) -> Result<String> {
        match patterns.into_iter().any(looks_inside) {
            true => Ok(format!("typed {}", self.with_type(expr, Depth::Whole)?)),
            false => self.expr(expr),
        }
    }

    /// The text of `init` in `let pattern: ty = init`, whose value is coerced before it is matched.
    pub fn coerced(&mut self, init: &mut Expr, ty: &Type) -> Result<String> {
        let at = line(init.span());
        let text = self.expr(init)?;
        let held = self.held_name();
        *init = Expr::Verbatim(quote!({ let #held: #ty = #init; #held }));
        Ok(format!("typed {at} {} true {text}", self.name_type(init)))
    }

    /// The text of the pattern of a parameter or a `for`. If it `is_checked`, the shadow takes the
    /// value whole, and `prelude` gets the statement that takes it apart.
    pub fn parameter(
        &mut self,
        pattern: &mut Pat,
        is_checked: bool,
        prelude: &mut TokenStream,
    ) -> Result<String> {
        if let Pat::Type(typed) = pattern {
            return self.parameter(&mut typed.pat, is_checked, prelude);
        }
        let at = line(pattern.span());
        let text = self.pattern(pattern)?;
        if !is_checked {
            return Ok(text);
        }
        let held = self.held_name();
        let mut value = parse_quote!(#held);
        let witness = self.name_type(&mut value);
        prelude.extend(quote!(let (#pattern) = #value;));
        *pattern = parse_quote!(#held);
        Ok(format!("typed {at} {witness} true {text}"))
    }

    fn held_name(&self) -> Ident {
        format_ident!("held{}", self.slots.len(), span = proc_macro2::Span::mixed_site())
    }
}
