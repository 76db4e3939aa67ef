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
mod macros;
mod native;
mod operators;
mod pattern;
mod typing;

use std::collections::HashMap;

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
    /// Every variable that has been named so far, from which a closure's captures follow.
    mentioned: Vec<usize>,
    /// The variables of the choice before this one, for each or-pattern around this pattern.
    choices: Vec<Vec<(Ident, usize)>>,
    /// Whether the pattern being read may fail to match.
    is_refutable: bool,
    /// The enclosing loops and labelled blocks, innermost last.
    labels: Vec<Label>,
    /// The last label number given out. `return` has 0.
    last_label: usize,
    /// The witness of each variable's type that has been needed, by the variable's text.
    variable_types: HashMap<String, usize>,
    /// For each of `std`'s macros that is called, code that compiles only if its name means that.
    macro_checks: Vec<(String, TokenStream)>,
    /// A slot of the surrounding code, which is tied to the result of the first closure.
    closure_result: Option<Ident>,
}

/// An expression of type `Body` for this function.
pub fn definition(
    signature: &Signature,
    block: &Block,
    derivative: Option<&syn::Path>,
) -> Result<TokenStream> {
    translate(Translation::default(), signature, block, derivative)
}

/// The same for a function that returns a closure, whose result has the type of the slot `result`.
pub fn closure_definition(
    signature: &Signature,
    block: &Block,
    result: Ident,
) -> Result<TokenStream> {
    let translation = Translation { closure_result: Some(result), ..Translation::default() };
    translate(translation, signature, block, None)
}

fn translate(
    mut translation: Translation,
    signature: &Signature,
    block: &Block,
    derivative: Option<&syn::Path>,
) -> Result<TokenStream> {
    refuse_unsupported(signature)?;
    refuse_conditional(signature, block)?;
    let (mut inputs, mut params) = (Vec::new(), Vec::new());
    let mut prelude = TokenStream::new();
    for (position, input) in signature.inputs.iter().enumerate() {
        let (mut pattern, ty) = match input {
            FnArg::Typed(input) => ((*input.pat).clone(), (*input.ty).clone()),
            FnArg::Receiver(receiver) => {
                let (name, mutability) = (self_name(), receiver.mutability);
                (syn::parse_quote!(#mutability #name), crate::func::receiver_type(receiver))
            }
        };
        let name = match &pattern {
            Pat::Ident(binding) => binding.ident.unraw().to_string(),
            _ => format!("argument{position}"),
        };
        // A call may copy its receiver out of what `Deref` gives.
        let copies_receiver =
            matches!(input, FnArg::Receiver(_)) && !matches!(ty, Type::Reference(_));
        let is_checked = copies_receiver || typing::looks_inside(&pattern);
        params.push(format!(
            "{name} {}",
            translation.parameter(&mut pattern, is_checked, &mut prelude)?
        ));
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

    let receiver = match signature.receiver().map(crate::func::receiver_type) {
        Some(Type::Reference(reference)) if reference.mutability.is_some() => "mutable",
        Some(Type::Reference(_)) => "shared",
        _ => "value",
    };
    let (result, mut checks) = (crate::func::result_type(signature), TokenStream::new());
    let derivative = derivative.map(|path| {
        let (mut function, types): (_, Vec<_>) =
            (syn::parse_quote!(#path), crate::func::input_types(signature).collect());
        let witness = translation.free_function(&mut function);
        checks = quote!(let _: fn(#(#types,)* #result #(, #types)*) -> #result = #function;);
        witness.to_string()
    });
    let start = signature.fn_token.span;
    let (name, derivative, params) = (signature.ident.unraw(), list(derivative), list(params));
    let text = format!("{name} {} {receiver} {derivative} {params} {body}", line(start));
    let file = start.unwrap().file();
    let Translation { witnesses, slots, macro_checks, .. } = translation;
    let macro_checks = macro_checks.into_iter().map(|(_, check)| check);
    let list = Ident::new("witnesses", Span::mixed_site());
    let statements = block.stmts;
    Ok(quote! {{
        #[allow(warnings, unused, unreachable_code, arithmetic_overflow, unconditional_panic, clippy::all, clippy::pedantic, clippy::nursery)]
        let definition = {
            use ::wp::__private::twins::*;
            #(#items)*
            #(let #slots = ::core::marker::PhantomData;)*
            let _ = |#(#inputs),*| -> #result { let () = loop {}; #(#macro_checks)* #checks #prelude #(#statements)* };
            let #list = [#(#witnesses),*];
            // SAFETY: the text and the witnesses have been made together.
            unsafe { ::wp::__private::source(#file, ::core::module_path!(), #text, #list) }
        };
        definition
    }})
}

/// The signature with a generic parameter in the place of each `impl Trait` that it takes.
pub fn with_named_generics(signature: &Signature) -> Signature {
    struct Name(Vec<syn::GenericParam>);
    impl VisitMut for Name {
        fn visit_type_mut(&mut self, ty: &mut Type) {
            syn::visit_mut::visit_type_mut(self, ty);
            if let Type::ImplTrait(syn::TypeImplTrait { bounds, .. }) = ty {
                let name = format_ident!("WpImpl{}", self.0.len());
                self.0.push(syn::parse_quote!(#name: #bounds));
                *ty = syn::parse_quote!(#name);
            }
        }
    }
    let (mut signature, mut name) = (signature.clone(), Name(Vec::new()));
    signature.inputs.iter_mut().for_each(|input| name.visit_fn_arg_mut(input));
    signature.generics.params.extend(name.0);
    signature
}

fn refuse_unsupported(signature: &Signature) -> Result<()> {
    struct FindImpl(Result<()>);
    impl VisitMut for FindImpl {
        fn visit_type_impl_trait_mut(&mut self, ty: &mut syn::TypeImplTrait) {
            self.0 = unsupported(ty, "`impl Trait` as a result", "name the type");
        }
    }
    if let Some(keyword) = signature.asyncness {
        return unsupported(keyword, "`async`", "remove it");
    }
    if let syn::Safety::Unsafe(keyword) = signature.safety {
        return unsupported(keyword, "`unsafe`", "remove it");
    }
    let mut search = FindImpl(Ok(()));
    search.visit_signature_mut(&mut signature.clone());
    search.0
}

/// The text would keep what rustc drops. An item is no part of the text.
fn refuse_conditional(signature: &Signature, block: &Block) -> Result<()> {
    let mut search = FindConditional(Ok(()));
    search.visit_signature_mut(&mut signature.clone());
    search.visit_block_mut(&mut block.clone());
    search.0
}

struct FindConditional(Result<()>);

impl VisitMut for FindConditional {
    fn visit_item_mut(&mut self, _: &mut Item) {}

    fn visit_attribute_mut(&mut self, attribute: &mut syn::Attribute) {
        fn names_cfg(tokens: TokenStream) -> bool {
            tokens.into_iter().any(|token| match token {
                proc_macro2::TokenTree::Group(group) => names_cfg(group.stream()),
                other => other.to_string() == "cfg",
            })
        }
        let path = attribute.path();
        if path.is_ident("cfg")
            || (path.is_ident("cfg_attr") && names_cfg(attribute.meta.to_token_stream()))
        {
            self.0 =
                unsupported(attribute, "`#[cfg]` inside a function", "use `if` with a constant");
        }
    }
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
