//! Turns a function's body into data.
//!
//! That has three parts. The *text* is the body in the grammar of `wp-codegen`'s parser. The
//! *shadow* is a copy of the body that is type-checked but never run, in which each constant,
//! operand and call ties its type to a *slot*. The *witnesses* turn the slots' types into values:
//!
//! ```text
//! source      2.0 * x
//! text        call 7 1 [ const 0 local 0 ]
//! shadow      tie(s1, tie(s0, 2.0).0).0 * tie(s2, x).0
//! witnesses   constant(s0, 2.0), Operands(s1, s2).mul_witness()
//! ```
//!
//! The shadow keeps Rust's own operators, so its literals get the types that they have in the
//! source. Each wrapper has the span of what it wraps, so that rustc reports a mistake only once.

mod calls;
mod control;
mod expr;
mod native;
mod operators;
mod pattern;

pub use native::make_native;
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::visit_mut::VisitMut;
use syn::{
    Block, Error, Expr, FnArg, Ident, Item, Lifetime, Member, Pat, Result, Signature, Stmt, Type,
};

/// A place that `break` or `continue` can name.
struct Label {
    name: Option<Lifetime>,
    break_id: usize,
    /// `None` for a labelled block.
    continue_id: Option<usize>,
}

#[derive(Default)]
struct Translation {
    witnesses: Vec<TokenStream>,
    slots: Vec<Ident>,
    /// The variables in scope, innermost last, and their numbers.
    scope: Vec<(Ident, usize)>,
    locals: usize,
    /// The enclosing loops and labelled blocks, innermost last.
    labels: Vec<Label>,
    /// The last label number given out. `return` has 0.
    last_label: usize,
}

/// An expression of type `Body` for this function.
pub fn definition(signature: &Signature, block: &Block) -> Result<TokenStream> {
    refuse_unsupported(signature)?;
    let mut translation = Translation::default();
    let (mut inputs, mut params) = (Vec::new(), Vec::new());
    for (position, input) in signature.inputs.iter().enumerate() {
        let (pattern, ty) = match input {
            FnArg::Typed(input) => ((*input.pat).clone(), &input.ty),
            FnArg::Receiver(receiver) => {
                let (name, mutability) =
                    (self_name(), receiver.mutability.filter(|_| receiver.reference.is_none()));
                (syn::parse_quote!(#mutability #name), &receiver.ty)
            }
        };
        let name = match &pattern {
            Pat::Ident(binding) => binding.ident.unraw().to_string(),
            _ => format!("argument{position}"),
        };
        params.push(format!("{name} {}", translation.pattern(&pattern)?));
        inputs.push(quote!(#pattern: #ty));
    }

    // Witnesses name the function's own items, so those go where both they and the shadow see them.
    let mut block = block.clone();
    native::Ungroup.visit_block_mut(&mut block);
    let items: Vec<_> = block.stmts.extract_if(.., |stmt| matches!(stmt, Stmt::Item(_))).collect();
    if let Some(item) =
        items.iter().find(|item| matches!(item, Stmt::Item(Item::Impl(_) | Item::Macro(_))))
    {
        return unsupported(item, "an `impl` or a macro definition", "move it out of the function");
    }
    let body = translation.block(&mut block)?;

    let borrows_self_mutably = signature.receiver().is_some_and(|receiver| {
        matches!(&*receiver.ty, Type::Reference(reference) if reference.mutability.is_some())
    });
    let start = signature.fn_token.span;
    let text = format!(
        "{} {} {borrows_self_mutably} {} {body}",
        signature.ident.unraw(),
        line(start),
        list(params)
    );
    let (file, Translation { witnesses, slots, .. }) = (start.unwrap().file(), translation);
    let output = match &signature.output {
        syn::ReturnType::Default => quote!(-> ()),
        output => quote!(#output),
    };
    let statements = block.stmts;
    Ok(quote! {{
        #[allow(warnings, unused, unreachable_code, arithmetic_overflow, unconditional_panic, clippy::all, clippy::pedantic, clippy::nursery)]
        let definition = {
            use ::wp::__private::twins::*;
            #(#items)*
            #(let #slots = ::core::marker::PhantomData;)*
            let _ = |#(#inputs),*| #output { let () = loop {}; #(#statements)* };
            ::wp::__private::source(#file, #text, [#(#witnesses),*])
        };
        definition
    }})
}

fn refuse_unsupported(signature: &Signature) -> Result<()> {
    struct FindImpl(Result<()>);
    impl VisitMut for FindImpl {
        fn visit_type_impl_trait_mut(&mut self, ty: &mut syn::TypeImplTrait) {
            self.0 = unsupported(ty, "`impl Trait`", "name the type, or a generic parameter");
        }
    }
    if let Some(keyword) = signature.asyncness {
        return unsupported(keyword, "`async`", "remove it");
    }
    if let Some(keyword) = signature.unsafety {
        return unsupported(keyword, "`unsafe`", "remove it");
    }
    let mut search = FindImpl(Ok(()));
    search.visit_signature_mut(&mut signature.clone());
    search.0
}

fn unsupported<T>(tokens: impl ToTokens, what: &str, instead: &str) -> Result<T> {
    Err(Error::new_spanned(tokens, format!("kernels do not support {what}; {instead}")))
}

/// What `self` is called in the shadow, which is a closure.
fn self_name() -> Ident {
    Ident::new("this", Span::mixed_site())
}

fn line(span: Span) -> usize {
    span.unwrap().line()
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[ {} ]", items.into_iter().collect::<Vec<_>>().join(" "))
}

pub fn member_name(member: &Member) -> String {
    match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(index) => index.index.to_string(),
    }
}

/// The spans of the first and last token.
fn ends(tokens: &TokenStream) -> (Span, Span) {
    let mut spans = tokens.clone().into_iter().map(|token| token.span());
    let first = spans.next().unwrap_or_else(Span::call_site);
    (first, spans.last().unwrap_or(first))
}

impl Translation {
    fn witness(&mut self, tokens: TokenStream) -> usize {
        self.witnesses.push(tokens);
        self.witnesses.len() - 1
    }

    fn slot(&mut self) -> Ident {
        let slot = format_ident!("slot{}", self.slots.len(), span = Span::mixed_site());
        self.slots.push(slot.clone());
        slot
    }

    /// Ties the type of `expr` to a new slot. The `.0` keeps an expected type from flowing in.
    fn tie(&mut self, expr: &mut Expr) -> Ident {
        let (slot, tokens) = (self.slot(), expr.to_token_stream());
        let (first, last) = ends(&tokens);
        let function = quote_spanned!(first=> ::wp::__private::tie);
        *expr = Expr::Verbatim(quote_spanned!(last=> #function(#slot, #tokens).0));
        slot
    }
}
