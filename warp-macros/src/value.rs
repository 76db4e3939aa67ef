//! `derive(Value)`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Error, Result, parse_quote};

use crate::body::member_name;

pub fn expand(mut input: DeriveInput) -> Result<TokenStream> {
    let Data::Struct(data) = &input.data else {
        return Err(Error::new(input.ident.span(), "only a struct can derive `Value`"));
    };
    let members: Vec<_> = data.fields.members().collect();
    let names = members.iter().map(member_name);
    let types: Vec<_> = data.fields.iter().map(|field| &field.ty).collect();
    for param in input.generics.type_params_mut() {
        param.bounds.push(parse_quote!(::wp::Value));
    }
    let (name, (generics, arguments, bounds)) = (&input.ident, input.generics.split_for_impl());
    // Borrowing each field also refuses a packed struct, whose fields may be unaligned.
    Ok(quote! {
        // SAFETY: every field is a `Value`, and is listed with its true offset.
        unsafe impl #generics ::wp::Value for #name #arguments #bounds {
            fn describe() -> ::wp::__private::Type {
                ::wp::__private::record::<Self>(
                    ::wp::__private::RecordKind::Opaque,
                    [#((#names, ::core::mem::offset_of!(Self, #members), <#types as ::wp::Value>::describe())),*],
                )
            }

            #[inline]
            fn for_each_leaf(&self, _visit: &mut impl ::core::ops::FnMut(::core::primitive::u64)) {
                #(::wp::Value::for_each_leaf(&self.#members, _visit);)*
            }
        }
    })
}
