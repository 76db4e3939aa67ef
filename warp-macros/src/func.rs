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
use quote::{format_ident, quote, quote_spanned};
use syn::{
    Attribute, Block, Error, Expr, FnArg, Ident, ImplItem, Item, ItemFn, ItemImpl, ItemTrait, Path,
    Receiver, ReceiverKind, Result, ReturnType, Signature, TraitItem, Type, parse_quote,
};

use crate::body;

const OPERATORS: [&str; 13] = [
    "Add", "Sub", "Mul", "Div", "Rem", "BitAnd", "BitOr", "BitXor", "Shl", "Shr", "Neg", "Not",
    "Iterator",
];

pub fn expand(item: Item, derivative: Option<Path>) -> Result<TokenStream> {
    match item {
        Item::Fn(function) => free_function(function, derivative.as_ref()),
        _ if derivative.is_some() => {
            Err(Error::new_spanned(derivative, "only a free function can have a custom derivative"))
        }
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

/// The type of `self`, which the short forms leave unwritten.
pub fn receiver_type(receiver: &Receiver) -> Type {
    let name = Ident::new("Self", receiver.self_token.span);
    match &receiver.kind {
        ReceiverKind::Reference(and, lifetime, mutability) => {
            parse_quote!(#and #lifetime #mutability #name)
        }
        ReceiverKind::Typed(_, ty) => (**ty).clone(),
        _ => parse_quote!(#name),
    }
}

pub fn input_types(signature: &Signature) -> impl Iterator<Item = Type> {
    signature.inputs.iter().map(|input| match input {
        FnArg::Typed(input) => (*input.ty).clone(),
        FnArg::Receiver(receiver) => receiver_type(receiver),
    })
}

pub fn result_type(signature: &Signature) -> TokenStream {
    match &signature.output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, ty) => quote!(#ty),
    }
}

fn twin_signature(signature: &Signature, name: Ident) -> Signature {
    let result = result_type(signature);
    let output = parse_quote!(-> ::wp::__private::Call<#result, impl ::wp::__private::Thunk>);
    let mut twin =
        Signature { ident: name, constness: None, output, ..body::with_named_generics(signature) };
    for input in &mut twin.inputs {
        match input {
            FnArg::Typed(input) => *input.pat = parse_quote!(_),
            FnArg::Receiver(receiver) => receiver.mutability = None,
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
/// `#[intrinsic(..)]` names an operation of the compiler as the body. Nothing checks that it is the
/// right one, so it expands to a call that only `wp` itself can make.
fn definition(
    attributes: &mut Vec<Attribute>,
    signature: &Signature,
    block: Option<&mut Block>,
    derivative: Option<&Path>,
) -> Result<Option<TokenStream>> {
    if let Some(position) =
        attributes.iter().position(|attribute| attribute.path().is_ident("intrinsic"))
    {
        let attribute = attributes.remove(position);
        let intrinsic: Expr = attribute.parse_args()?;
        return Ok(Some(
            quote_spanned!(attribute.pound_token.span=> ::wp::__private::intrinsic(#intrinsic)),
        ));
    }
    let Some(block) = block else { return Ok(None) };
    let definition = body::definition(&body::with_named_generics(signature), block, derivative)?;
    body::make_native(signature, block);
    Ok(Some(definition))
}

/// The body of a twin. The type that vouches for it is hidden by the twin's `impl Thunk`, so safe
/// code cannot pair it with another closure.
fn twin_body(definition: TokenStream) -> TokenStream {
    quote!({
        ::wp::__private::Call::new(
            // SAFETY: the closure captures nothing, and is made from the function's own body.
            { struct Macro; unsafe impl ::wp::__private::Vouches for Macro {} Macro },
            || { #definition },
        )
    })
}

/// The twin of a method, perhaps one of the trait `owner`. Without a body, it is a declaration.
fn method_twin(
    attributes: &mut Vec<Attribute>,
    visibility: TokenStream,
    owner: Option<&TokenStream>,
    signature: &Signature,
    block: Option<&mut Block>,
) -> Result<TokenStream> {
    let (body, name) =
        (definition(attributes, signature, block, None)?, signature.ident.to_string());
    let hidden = owner.map(|owner| {
        quote!(if let Some(path) = <Self as #owner>::__this_impl_needs_wp_func(#name) {
            return ::wp::__private::Body::Unmarked(path);
        })
    });
    let body = body.map_or(quote!(;), |body| twin_body(quote!(#hidden #body)));
    let (attributes, twin) =
        (twin_attributes(attributes), twin_signature(signature, twin_name(&signature.ident)));
    Ok(quote!(#attributes #visibility #twin #body))
}

fn free_function(mut function: ItemFn, derivative: Option<&Path>) -> Result<TokenStream> {
    if let Some(receiver) = function.sig.receiver() {
        return Err(Error::new_spanned(
            receiver,
            "put `#[wp::func]` on the whole `impl` or trait, not on a method",
        ));
    }
    let body =
        definition(&mut function.attrs, &function.sig, Some(&mut function.block), derivative)?;
    let body = twin_body(quote!(#body));
    let (name, visibility, attributes) =
        (&function.sig.ident, &function.vis, twin_attributes(&function.attrs));
    let mut twin = twin_signature(&function.sig, Ident::new("__wp_func", Span::call_site()));
    // It takes the function itself, which ties the generics of the two.
    let (types, result): (Vec<_>, _) = (
        input_types(&body::with_named_generics(&function.sig)).collect(),
        result_type(&function.sig),
    );
    twin.inputs = parse_quote!(_: fn(#(#types),*) -> #result);
    twin.output = parse_quote!(-> ::wp::__private::Call<Self, impl ::wp::__private::Thunk>);
    Ok(quote! {
        #function
        #attributes
        #visibility enum #name {}
        #attributes
        impl #name {
            #visibility #twin #body
        }
    })
}

fn impl_block(mut block: ItemImpl) -> Result<TokenStream> {
    let implemented = block.trait_.as_ref().and_then(|(path, _)| path.segments.last()).cloned();
    let is_operator =
        |name: String| OPERATORS.contains(&name.strip_suffix("Assign").unwrap_or(&name));
    let operator = implemented.clone().filter(|segment| is_operator(segment.ident.to_string()));
    let (owner, mut added) = (block.trait_.as_ref().map(|(path, _)| quote!(#path)), Vec::new());
    for item in &mut block.items {
        // A method that a macro adds has no twin, so kernels would call the trait's default.
        if let (ImplItem::Macro(call), Some(_), None) = (&item, &owner, &operator) {
            return Err(Error::new_spanned(
                call,
                "`#[wp::func]` cannot see what a macro adds to a trait's impl; write the items out",
            ));
        }
        let ImplItem::Fn(method) = item else { continue };
        let (attributes, visibility, code) =
            (&mut method.attrs, &method.vis, Some(&mut method.block));
        added.push(match &operator {
            // An iterator's other methods are not called.
            Some(operator) if operator.ident == "Iterator" && method.sig.ident != "next" => {
                continue;
            }
            Some(operator) => {
                let body = definition(attributes, &method.sig, code, None)?;
                // The operator is known by its name alone, so rustc confirms that it is `std`'s.
                let module = if operator.ident == "Iterator" { quote!(iter) } else { quote!(ops) };
                let name = &method.sig.ident;
                let check = quote_spanned!(name.span()=>
                    ::wp::__private::same_function(&<Self as #owner>::#name, &<Self as ::core::#module::#operator>::#name);
                );
                quote!(#check #body)
            }
            None => {
                method_twin(attributes, quote!(#visibility), owner.as_ref(), &method.sig, code)?
            }
        });
    }

    if let Some(operator) = operator {
        let ((generics, _, bounds), ty) = (block.generics.split_for_impl(), &block.self_ty);
        let attributes = twin_attributes(&block.attrs);
        return Ok(quote! {
            #block
            #attributes
            // SAFETY: the body is made from that of the operator.
            unsafe impl #generics ::wp::ops::#operator for #ty #bounds {
                fn __wp_body() -> ::wp::__private::Body { #(#added)* }
            }
        });
    }
    if let Some((path, _)) = &block.trait_ {
        let mut methods = path.clone();
        methods
            .segments
            .iter_mut()
            .for_each(|segment| segment.arguments = syn::PathArguments::None);
        added.push(quote! {
            #[allow(unused, clippy::all)]
            fn __this_impl_needs_wp_func(method: &str) -> ::core::option::Option<&'static str> { #methods!(method, #path) }
        });
    }
    block.items.extend(added.into_iter().map(ImplItem::Verbatim));
    Ok(quote!(#block))
}

fn trait_definition(mut definition: ItemTrait) -> Result<TokenStream> {
    // Without this, an unmarked impl could override a default method and keep the default's twin.
    // It gives the path of an inherent method that has no twin and hides the trait's `method`.
    let mut added = vec![quote!(
        #[doc(hidden)]
        fn __this_impl_needs_wp_func(method: &str) -> ::core::option::Option<&'static str>;
    )];
    let (name, (_, arguments, _)) = (&definition.ident, definition.generics.split_for_impl());
    let (owner, mut probes) = (quote!(#name #arguments), Vec::new());
    for item in &mut definition.items {
        let TraitItem::Fn(method) = item else { continue };
        added.push(method_twin(
            &mut method.attrs,
            quote!(),
            Some(&owner),
            &method.sig,
            method.default.as_mut(),
        )?);
        let generics = body::with_named_generics(&method.sig).generics;
        let is_conditional = method.attrs.iter().any(|attribute| attribute.path().is_ident("cfg"));
        if generics.params.len() == generics.lifetimes().count()
            && generics.where_clause.is_none()
            && !is_conditional
        {
            let (function, twin, text) =
                (&method.sig.ident, twin_name(&method.sig.ident), method.sig.ident.to_string());
            probes.push(quote!(#text => ::wp::__private::hider(
                (Self::#function, <Self as $owner>::#function), (Self::#twin, <Self as $owner>::#twin),
            ),));
        }
    }

    // Only an impl can see its type's own methods, and only the trait knows all their names. So the
    // trait brings a macro of its own name.
    let place = name.span().unwrap();
    let unique = std::hash::BuildHasher::hash_one(
        &std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new(),
        (place.file(), place.line(), quote!(#definition).to_string()),
    );
    let (probe, name, visibility) =
        (format_ident!("__wp_methods_{unique:x}"), name.clone(), definition.vis.clone());
    let export = matches!(visibility, syn::Visibility::Public(_)).then(|| quote!(#[macro_export]));
    definition.items.extend(added.into_iter().map(TraitItem::Verbatim));
    Ok(quote! {
        #definition
        #[doc(hidden)] #[allow(non_local_definitions, unused_macros)] #export
        macro_rules! #probe {
            ($method:ident, $owner:path) => { match $method { #(#probes)* _ => ::core::option::Option::None } };
        }
        #[doc(hidden)] #[allow(unused_imports)]
        #visibility use #probe as #name;
    })
}
