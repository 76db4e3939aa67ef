//! `derive(State)`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Error, Result, parse_quote};

pub fn expand(mut input: DeriveInput) -> Result<TokenStream> {
    let Data::Struct(data) = &input.data else {
        return Err(Error::new(input.ident.span(), "only a struct can derive `State`"));
    };
    let bounds = &mut input.generics.make_where_clause().predicates;
    bounds.extend(data.fields.iter().map(|field| -> syn::WherePredicate {
        let ty = &field.ty;
        parse_quote!(#ty: ::wp::State)
    }));
    let (name, members) = (&input.ident, data.fields.members());
    let (generics, arguments, bounds) = input.generics.split_for_impl();
    Ok(quote! {
        impl #generics ::wp::State for #name #arguments #bounds {
            fn list<'__state>(&'__state mut self, _arrays: &mut ::wp::__private::StateArrays<'__state>) {
                #(::wp::State::list(&mut self.#members, _arrays);)*
            }
        }
    })
}
