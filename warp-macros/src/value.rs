//! `derive(Value)`.
//!
//! Any struct or enum can then be made in kernels. It is an `Argument` if its fields are, and a
//! struct is a `Value` if they are. Those bounds are written `for<'_>`, which makes rustc check them
//! where the type is used, and not here.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{
    Data, DataEnum, DeriveInput, Error, Fields, Ident, Result, Type, Visibility, parse_quote,
};

use crate::body::member_name;

/// What differs between structs and enums.
struct Parts {
    names: TokenStream,
    /// The offset and the type of each field of the record.
    fields: TokenStream,
    scalars: TokenStream,
    push: TokenStream,
    push_mut: TokenStream,
}

pub fn expand(input: DeriveInput) -> Result<TokenStream> {
    let mut kind = quote!(Opaque);
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("wp")) {
        attribute.parse_nested_meta(|option| match option.path.is_ident("compares_fields") {
            true => Ok(()),
            false => Err(option.error("the only option is `compares_fields`")),
        })?;
        kind = quote!(Plain);
    }
    let (parts, types, bound): (_, Vec<_>, _) = match &input.data {
        Data::Struct(data) => {
            (of_struct(&input.ident, kind, &data.fields), types(&data.fields), quote!(Argument))
        }
        Data::Enum(data) => (
            of_enum(&input, kind, data),
            data.variants.iter().flat_map(|it| types(&it.fields)).collect(),
            quote!(Value),
        ),
        Data::Union(data) => {
            return Err(Error::new(data.union_token.span, "a union cannot derive `Value`"));
        }
    };
    let header = |name: TokenStream, bounds: Vec<TokenStream>| {
        let mut generics = input.generics.clone();
        generics.make_where_clause().predicates.extend(
            bounds.iter().map(|it| -> syn::WherePredicate { parse_quote!(for<'__wp> #it) }),
        );
        let (ty, (generics, arguments, bounds)) = (&input.ident, generics.split_for_impl());
        quote!(impl #generics #name for #ty #arguments #bounds)
    };
    let each =
        |bound: &TokenStream| types.iter().map(|ty| quote!(#ty: ::wp::#bound)).collect::<Vec<_>>();
    let (named, argument) = (
        header(quote!(::wp::__private::Named), Vec::new()),
        header(quote!(::wp::Argument), each(&bound)),
    );
    let value = matches!(input.data, Data::Struct(_)).then(|| {
        let own = quote!(Self: ::core::marker::Copy + ::core::marker::Send + ::core::marker::Sync + 'static);
        let header = header(quote!(::wp::Value), [each(&quote!(Value)), vec![own]].concat());
        // SAFETY: every field is a `Value`, and is listed with its true offset.
        quote!(#[automatically_derived] unsafe #header {})
    });
    let Parts { names, fields, scalars, push, push_mut } = parts;
    Ok(quote! {
        // SAFETY: these are the type's own fields and variants.
        #[automatically_derived]
        unsafe #named {
            const NAMES: &'static ::wp::__private::Names = &#names;
        }

        // SAFETY: the fields are described and added in the same order.
        #[automatically_derived]
        #[allow(unused_variables, clippy::all, clippy::pedantic)]
        unsafe #argument {
            const SCALARS: usize = #scalars;

            fn describe() -> ::wp::__private::Type {
                ::wp::__private::record::<Self>(::core::option::Option::Some(<Self as ::wp::__private::Named>::NAMES), #fields)
            }

            #[inline]
            fn push<'__args>(&'__args self, args: &mut ::wp::__private::Arguments<'__args>) { #push }

            #[inline]
            fn push_mut<'__args>(&'__args mut self, args: &mut ::wp::__private::Arguments<'__args>) { #push_mut }
        }

        #value
    })
}

fn types(fields: &Fields) -> Vec<&Type> {
    fields.iter().map(|field| &field.ty).collect()
}

fn names(
    name: &Ident,
    kind: TokenStream,
    fields: &Fields,
    variants: &[TokenStream],
) -> TokenStream {
    let name = name.unraw().to_string();
    let members = fields.members().map(|member| member_name(&member));
    let types = types(fields);
    let visibilities = fields.iter().map(|field| visibility(&field.vis));
    quote!(::wp::__private::Names {
        name: #name,
        kind: ::wp::__private::RecordKind::#kind,
        fields: &[#(#members),*],
        variants: &[#(#variants),*],
        declaration: ::core::option::Option::Some(::wp::__private::Declaration {
            type_name: ::core::any::type_name::<Self>,
            module: ::core::module_path!(),
            fields: &[#(::wp::__private::Field {
                type_name: ::core::any::type_name::<#types>,
                visibility: ::wp::__private::Visibility::#visibilities,
            }),*],
        }),
    })
}

fn visibility(visibility: &Visibility) -> TokenStream {
    let segments = match visibility {
        Visibility::Public(_) => return quote!(Public),
        Visibility::Restricted(restricted) => &restricted.path.segments,
        _ => return quote!(Above(0)),
    };
    // The path names a module around the type, so each name leads one level back towards it.
    let levels_up = segments.iter().fold(0, |levels, segment| match &segment.ident {
        name if name == "self" => levels,
        name if name == "super" => levels + 1,
        _ => levels - 1,
    });
    let distance = isize::unsigned_abs(levels_up);
    if levels_up < 0 { quote!(Depth(#distance)) } else { quote!(Above(#distance)) }
}

fn scalars(fields: &Fields) -> TokenStream {
    let types = types(fields);
    quote!((0 #(+ <#types as ::wp::Argument>::SCALARS)*))
}

/// Borrowing each field also refuses a packed struct, whose fields may be unaligned.
fn of_struct(name: &Ident, kind: TokenStream, fields: &Fields) -> Parts {
    let (members, types): (Vec<_>, _) = (fields.members().collect(), types(fields));
    Parts {
        names: names(name, kind, fields, &[]),
        fields: quote!([#((::core::mem::offset_of!(Self, #members), <#types as ::wp::Argument>::describe())),*]),
        scalars: scalars(fields),
        push: quote!(#(::wp::Argument::push(&self.#members, args);)*),
        push_mut: quote!(#(::wp::Argument::push_mut(&mut self.#members, args);)*),
    }
}

/// An enum is the number of its variant and then the fields of all, with zeros for the others'.
fn of_enum(input: &DeriveInput, kind: TokenStream, data: &DataEnum) -> Parts {
    let is_fieldless = data.variants.iter().all(|variant| matches!(variant.fields, Fields::Unit))
        && input.generics.params.is_empty();
    let (ty, all): (_, Vec<_>) =
        (&input.ident, data.variants.iter().map(|variant| &variant.ident).collect());
    let sizes: Vec<_> = data.variants.iter().map(|variant| scalars(&variant.fields)).collect();
    let (mut variants, mut fields, mut arms) = (Vec::new(), Vec::new(), Vec::new());
    for (k, variant) in data.variants.iter().enumerate() {
        let (name, types) = (&variant.ident, types(&variant.fields));
        let (own, discriminant) = (
            names(name, quote!(Plain), &variant.fields, &[]),
            if is_fieldless { quote!(#ty::#name as i128) } else { quote!(0) },
        );
        variants.push(quote!((#own, #discriminant)));
        let own = quote!(::core::option::Option::Some(&<Self as ::wp::__private::Named>::NAMES.variants[#k].0));
        fields.push(quote!((0, ::wp::__private::record::<()>(#own, [#((0, <#types as ::wp::Argument>::describe())),*]))));
        let (members, locals): (Vec<_>, Vec<_>) =
            variant.fields.members().zip((0_usize..).map(|k| format_ident!("field{k}"))).unzip();
        let (before, after) = (&sizes[..k], &sizes[k + 1..]);
        arms.push(quote!(Self::#name { #(#members: ref #locals),* } => {
            args.push_bits(#k as u64);
            args.push_zeros(0 #(+ #before)*);
            #(::wp::Argument::push(#locals, args);)*
            args.push_zeros(0 #(+ #after)*);
        }));
    }
    let kind = match is_fieldless {
        true => quote!(Tried(|| ::wp::__private::AllValues(&[#(#ty::#all),*]).are_distinct())),
        false => kind,
    };
    Parts {
        names: names(ty, kind, &Fields::Unit, &variants),
        fields: quote!([(0, <u32 as ::wp::Argument>::describe()), #(#fields),*]),
        scalars: quote!(1 #(+ #sizes)*),
        push: quote!(match *self { #(#arms)* }),
        push_mut: quote!(::wp::Argument::push(self, args)),
    }
}
