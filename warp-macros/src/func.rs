//! `#[func]`: each function gets a *twin*, which is never called.
//!
//! ```text
//! fn length(self) -> f32
//! fn __wp_func_length(self) -> Call<f32, impl Thunk>
//! ```
//!
//! A twin sits beside its function with the same parameters, so rustc resolves a call of one as it
//! does a call of the other, and the twin's return type then carries the body. The twin of a free
//! function belongs to an empty enum of the same name, which every `use` of the function imports
//! too. An operator's body goes into an impl of the trait of the same name in `wp::ops`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::{
    Attribute, Block, Error, Expr, FnArg, Ident, ImplItem, Item, ItemFn, ItemImpl, ItemTrait,
    Result, ReturnType, Signature, TraitItem, parse_quote,
};

use crate::body;

const OPERATORS: [&str; 12] =
    ["Add", "Sub", "Mul", "Div", "Rem", "BitAnd", "BitOr", "BitXor", "Shl", "Shr", "Neg", "Not"];

pub fn expand(item: Item) -> Result<TokenStream> {
    match item {
        Item::Fn(function) => free_function(function),
        Item::Impl(block) => impl_block(block),
        Item::Trait(definition) => trait_definition(definition),
        other => {
            Err(Error::new_spanned(other, "`#[wp::func]` goes on a function, an `impl` or a trait"))
        }
    }
}

/// The twin's name. It has the function's span, so that a missing twin is reported on the call.
pub fn twin_name(function: &Ident) -> Ident {
    format_ident!("__wp_func_{}", function)
}

fn result_type(signature: &Signature) -> TokenStream {
    match &signature.output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, ty) => quote!(#ty),
    }
}

fn twin_signature(signature: &Signature, name: Ident) -> Signature {
    let result = result_type(signature);
    let output = parse_quote!(-> ::wp::__private::Call<#result, impl ::wp::__private::Thunk>);
    let mut twin = Signature { ident: name, constness: None, output, ..signature.clone() };
    for input in &mut twin.inputs {
        match input {
            FnArg::Typed(input) => *input.pat = parse_quote!(_),
            FnArg::Receiver(receiver) if receiver.reference.is_none() => receiver.mutability = None,
            FnArg::Receiver(_) => {}
        }
    }
    twin
}

/// The attributes of a function that its twin needs too.
fn twin_attributes(attributes: &[Attribute]) -> TokenStream {
    let conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    quote!(#(#conditions)* #[doc(hidden)] #[allow(dead_code, non_camel_case_types, non_snake_case, clippy::all, clippy::pedantic)])
}

/// The body of a function as data, unless it has none. `block` becomes its native form.
///
/// Within `wp` itself, `#[intrinsic(..)]` names an operation of the compiler as the body.
fn definition(
    attributes: &mut Vec<Attribute>,
    signature: &Signature,
    block: Option<&mut Block>,
) -> Result<Option<TokenStream>> {
    if let Some(position) =
        attributes.iter().position(|attribute| attribute.path().is_ident("intrinsic"))
    {
        let intrinsic: Expr = attributes.remove(position).parse_args()?;
        return Ok(Some(quote!(::wp::__private::Body::Intrinsic(#intrinsic))));
    }
    let Some(block) = block else { return Ok(None) };
    let definition = body::definition(signature, block)?;
    body::make_native(signature, block);
    Ok(Some(definition))
}

/// The twin of a method. Without a body, it is a declaration.
fn method_twin(
    attributes: &mut Vec<Attribute>,
    visibility: TokenStream,
    signature: &Signature,
    block: Option<&mut Block>,
) -> Result<TokenStream> {
    let body = definition(attributes, signature, block)?;
    let body = body.map_or(quote!(;), |body| quote!({ ::wp::__private::Call::new(|| #body) }));
    let (attributes, twin) =
        (twin_attributes(attributes), twin_signature(signature, twin_name(&signature.ident)));
    Ok(quote!(#attributes #visibility #twin #body))
}

fn free_function(mut function: ItemFn) -> Result<TokenStream> {
    if let Some(receiver) = function.sig.receiver() {
        return Err(Error::new_spanned(
            receiver,
            "put `#[wp::func]` on the whole `impl` or trait, not on a method",
        ));
    }
    let body = definition(&mut function.attrs, &function.sig, Some(&mut function.block))?;
    let (name, visibility, attributes) =
        (&function.sig.ident, &function.vis, twin_attributes(&function.attrs));
    let mut twin = twin_signature(&function.sig, Ident::new("__wp_func", Span::call_site()));
    // The function itself is passed first. That ties its generics to the twin's.
    let types = function.sig.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(input) => Some(&input.ty),
        FnArg::Receiver(_) => None,
    });
    let result = result_type(&function.sig);
    twin.inputs.insert(0, parse_quote!(_: fn(#(#types),*) -> #result));
    Ok(quote! {
        #function
        #attributes
        #visibility enum #name {}
        #attributes
        impl #name {
            #visibility #twin { ::wp::__private::Call::new(|| #body) }
        }
    })
}

fn impl_block(mut block: ItemImpl) -> Result<TokenStream> {
    let implemented = block.trait_.as_ref().and_then(|(_, path, _)| path.segments.last()).cloned();
    let is_operator =
        |name: String| OPERATORS.contains(&name.strip_suffix("Assign").unwrap_or(&name));
    let operator = implemented.clone().filter(|segment| is_operator(segment.ident.to_string()));
    let mut added = Vec::new();
    for item in &mut block.items {
        let ImplItem::Fn(method) = item else { continue };
        let (attributes, visibility, code) =
            (&mut method.attrs, &method.vis, Some(&mut method.block));
        added.push(match operator {
            Some(_) => {
                definition(attributes, &method.sig, code)?.expect("a method of an impl has a body")
            }
            None => method_twin(attributes, quote!(#visibility), &method.sig, code)?,
        });
    }

    if let Some(operator) = operator {
        let ((generics, _, bounds), ty) = (block.generics.split_for_impl(), &block.self_ty);
        let attributes = twin_attributes(&block.attrs);
        return Ok(quote! {
            #block
            #attributes
            impl #generics ::wp::ops::#operator for #ty #bounds {
                fn __wp_body() -> ::wp::__private::Body { #(#added)* }
            }
        });
    }
    added.extend(implemented.map(|_| {
        quote!(
            fn __this_impl_needs_wp_func() {}
        )
    }));
    block.items.extend(added.into_iter().map(ImplItem::Verbatim));
    Ok(quote!(#block))
}

fn trait_definition(mut definition: ItemTrait) -> Result<TokenStream> {
    // Without this, an unmarked impl could override a default method and keep the default's twin.
    let mut added = vec![quote!(
        #[doc(hidden)]
        #[allow(dead_code)]
        fn __this_impl_needs_wp_func();
    )];
    for item in &mut definition.items {
        if let TraitItem::Fn(method) = item {
            added.push(method_twin(
                &mut method.attrs,
                quote!(),
                &method.sig,
                method.default.as_mut(),
            )?);
        }
    }
    definition.items.extend(added.into_iter().map(TraitItem::Verbatim));
    Ok(quote!(#definition))
}
