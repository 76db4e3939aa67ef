//! `#[kernel]`: the function becomes one that packs its arguments into a `Launch`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::{Error, FnArg, Ident, ItemFn, Lifetime, Pat, Result, ReturnType, Type, parse_quote};

use crate::body;

pub fn expand(kernel: ItemFn) -> TokenStream {
    let lifetime = Lifetime::new("'launch", Span::call_site());
    let mut signature = kernel.sig.clone();
    let mut arguments: Vec<(Ident, Type)> = Vec::new();
    for (position, input) in signature.inputs.iter_mut().enumerate() {
        let FnArg::Typed(input) = input else { continue };
        let name = match &*input.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            _ => format_ident!("argument{position}", span = Span::mixed_site()),
        };
        if let Type::Reference(reference) = &mut *input.ty {
            reference.lifetime.get_or_insert_with(|| lifetime.clone());
        }
        *input.pat = parse_quote!(#name);
        arguments.push((name, (*input.ty).clone()));
    }
    let borrows =
        |ty: &Type| matches!(ty, Type::Reference(r) if r.lifetime.as_ref() == Some(&lifetime));
    if arguments.iter().any(|(_, ty)| borrows(ty)) {
        signature.generics.params.insert(0, parse_quote!(#lifetime));
    }
    let nest = |(values, types), (name, ty): &(Ident, Type)| {
        (quote!((#name, #values)), quote!((#ty, #types)))
    };
    let (values, types) = arguments.iter().rev().fold((quote!(()), quote!(())), nest);
    signature.output = parse_quote!(-> ::wp::Launch<#types>);

    // After an error the function keeps its signature, so that its launches report nothing more.
    let (checks, definition) = parts(&kernel)
        .unwrap_or_else(|error| (error.into_compile_error(), quote!(::core::panic!())));
    let (attributes, visibility) = (&kernel.attrs, &kernel.vis);
    quote! {
        #(#attributes)*
        #[allow(clippy::too_many_arguments, clippy::type_complexity)]
        #visibility #signature {
            #checks
            ::wp::__private::bind(
                { static CACHE: ::wp::__private::KernelCache = ::wp::__private::KernelCache::new(); &CACHE },
                || #definition,
                #values,
            )
        }
    }
}

/// A statement that has rustc check the body, and the body as data.
fn parts(kernel: &ItemFn) -> Result<(TokenStream, TokenStream)> {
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
    let definition = body::definition(&kernel.sig, &kernel.block)?;
    let (inputs, mut block) = (&kernel.sig.inputs, (*kernel.block).clone());
    body::make_native(&kernel.sig, &mut block);
    Ok((quote!(let _ = |#inputs| -> () #block;), definition))
}
