//! `#[kernel]`: the function becomes one that packs its arguments into a `Launch`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{
    Error, FnArg, Ident, ItemFn, Lifetime, Pat, Result, ReturnType, Signature, Type, parse_quote,
};

use crate::body;

/// Gives one name to the lifetimes that are left out, so that the result can have them.
struct NameLifetimes {
    name: Lifetime,
    is_used: bool,
}

impl VisitMut for NameLifetimes {
    fn visit_type_reference_mut(&mut self, reference: &mut syn::TypeReference) {
        reference.lifetime.get_or_insert_with(|| parse_quote!('_));
        visit_mut::visit_type_reference_mut(self, reference);
    }

    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        if lifetime.ident == "_" {
            (*lifetime, self.is_used) = (self.name.clone(), true);
        }
    }
}

/// Whether `ty` is a generic parameter that is bounded by `Fn` or its kin.
fn is_function(ty: &Type, signature: &Signature) -> bool {
    let name = ty.to_token_stream().to_string();
    let inline = signature
        .generics
        .type_params()
        .filter(|param| param.ident == name)
        .map(|param| &param.bounds);
    let later =
        signature.generics.where_clause.iter().flat_map(|clause| &clause.predicates).filter_map(
            |it| match it {
                syn::WherePredicate::Type(it)
                    if it.bounded_ty.to_token_stream().to_string() == name =>
                {
                    Some(&it.bounds)
                }
                _ => None,
            },
        );
    inline.chain(later).flatten().any(|bound| {
        matches!(bound, syn::TypeParamBound::Trait(it)
            if it.path.segments.iter().any(|it| matches!(it.arguments, syn::PathArguments::Parenthesized(_))))
    })
}

pub fn expand(mut kernel: ItemFn) -> TokenStream {
    kernel.sig = body::with_named_generics(&kernel.sig);
    let mut lifetimes =
        NameLifetimes { name: Lifetime::new("'launch", Span::call_site()), is_used: false };
    let mut signature = kernel.sig.clone();
    let [mut values, mut types, mut patterns] = [(); 3].map(|()| quote!(()));
    let mut unwrapped = TokenStream::new();
    for (position, input) in signature.inputs.iter_mut().enumerate().rev() {
        let FnArg::Typed(input) = input else { continue };
        let (mut pattern, ty) = (input.pat.to_token_stream(), &mut *input.ty);
        let name = match &*input.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            _ => format_ident!("argument{position}", span = Span::mixed_site()),
        };
        if is_function(ty, &kernel.sig) {
            let held = format_ident!("function{position}", span = Span::mixed_site());
            unwrapped.extend(quote!(let #pattern = ::wp::__private::native(#held);));
            *ty = parse_quote!(::wp::Function<#ty>);
            pattern = quote!(#held);
        }
        lifetimes.visit_type_mut(ty);
        (values, types, patterns) =
            (quote!((#name, #values)), quote!((#ty, #types)), quote!((#pattern, #patterns)));
        *input.pat = parse_quote!(#name);
    }
    if let NameLifetimes { name, is_used: true } = lifetimes {
        signature.generics.params.insert(0, parse_quote!(#name));
    }
    signature.output = parse_quote!(-> ::wp::Launch<#types>);

    // After an error the function keeps its signature, so that its launches report nothing more.
    let (native, definition) = match parts(&kernel) {
        Ok((mut native, definition)) => {
            native.stmts.insert(0, syn::Stmt::Item(syn::Item::Verbatim(unwrapped)));
            (quote!(|#patterns| -> () #native), definition)
        }
        Err(error) => (quote!(|_| ()), error.into_compile_error()),
    };
    let (attributes, visibility) = (&kernel.attrs, &kernel.vis);
    let [native_name, define] = ["native", "define"].map(|it| Ident::new(it, Span::mixed_site()));
    quote! {
        #(#attributes)*
        #[allow(clippy::too_many_arguments, clippy::type_complexity, clippy::elidable_lifetime_names)]
        #visibility #signature {
            let #native_name: fn(#types) = #native;
            let #define: fn() -> ::wp::__private::Body = || { #definition };
            // SAFETY: both are made from one body, whose parameters are these arguments.
            unsafe {
                ::wp::__private::bind(
                    { static CACHE: ::wp::__private::KernelCache = ::wp::__private::KernelCache::new(); &CACHE },
                    #values,
                    #native_name,
                    #define,
                )
            }
        }
    }
}

/// The body for rustc to compile, and the body as data.
fn parts(kernel: &ItemFn) -> Result<(syn::Block, TokenStream)> {
    if let ReturnType::Type(arrow, _) = &kernel.sig.output {
        return Err(Error::new_spanned(
            arrow,
            "a kernel returns nothing; write its result to an array",
        ));
    }
    if let Some(receiver) = kernel.sig.receiver() {
        return Err(Error::new_spanned(
            receiver,
            "a kernel cannot take `self`; pass it as a named parameter",
        ));
    }
    let (definition, mut block) =
        (body::definition(&kernel.sig, &kernel.block, None)?, (*kernel.block).clone());
    body::make_native(&kernel.sig, &mut block);
    Ok((block, definition))
}

/// `function!`: the value, and the body of a function that returns it.
pub fn function(value: syn::Expr) -> Result<TokenStream> {
    let span = syn::spanned::Spanned::span(&value);
    let maker: ItemFn = syn::parse_quote_spanned!(span=> fn function() -> _ { #value });
    let [result, native, define] =
        ["result", "native", "define"].map(|it| Ident::new(it, Span::mixed_site()));
    let mut block = (*maker.block).clone();
    body::make_native(&maker.sig, &mut block);
    let value = &block.stmts[0];
    // A literal in a closure's result may take its type from the kernel that calls the closure.
    // Only the native closure meets that kernel, so it hands the type on to the shadow.
    let (tie, definition) = match value {
        syn::Stmt::Expr(syn::Expr::Closure(closure), _) => {
            let arguments = closure.inputs.iter().map(|_| quote!(loop {}));
            let call = quote!(#native(#(#arguments),*));
            let tie = quote! {
                let #result = ::core::marker::PhantomData;
                #[allow(warnings, unreachable_code, clippy::all, clippy::pedantic)]
                if false { let () = loop {}; ::wp::__private::tie(#result, #call); }
            };
            (tie, body::closure_definition(&maker.sig, &maker.block, result)?)
        }
        _ => (quote!(), body::definition(&maker.sig, &maker.block, None)?),
    };
    Ok(quote!({
        let #native = #value;
        #tie
        let #define = move || #definition;
        // SAFETY: both are made from one expression.
        unsafe { ::wp::__private::function(#native, #define) }
    }))
}
