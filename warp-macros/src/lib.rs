//! The macros of `wp`. They deal in syntax only: rustc does the typing, and `wp-codegen` the rest.

mod body;
mod func;
mod kernel;
mod state;
mod value;

use proc_macro::TokenStream;
use quote::ToTokens;
use syn::{DeriveInput, Item, ItemFn, parse_macro_input};

/// Makes a function a kernel, which [`launch`](fn.launch.html) runs once for each thread.
///
/// Its parameters are `&Array<T>`, `&mut Array<T>` and values. Calling it runs nothing: it returns
/// a `Launch` that holds the arguments.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(options as syn::parse::Nothing);
    kernel::expand(parse_macro_input!(item as ItemFn)).into()
}

/// Makes a function callable from kernels. It stays callable from the host.
///
/// It goes on a free function, an `impl` block (of an operator too) or a trait. A trait and each of
/// its impls all need it.
///
/// `#[wp::func(derivative = slope)]` on `fn f(a: A, b: B) -> R` takes its derivative from
/// `fn slope(a: A, b: B, result: R, da: A, db: B) -> R`, another `#[wp::func]`, which gives the
/// change of the result and is linear in `da` and `db`.
#[proc_macro_attribute]
pub fn func(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut derivative = None;
    let parser = syn::meta::parser(|option| match option.path.is_ident("derivative") {
        true => option.value()?.parse().map(|path| derivative = Some(path)),
        false => Err(option.error("the only option is `derivative = function`")),
    });
    parse_macro_input!(options with parser);
    let item = parse_macro_input!(item as Item);
    // The item is kept after an error, so that its uses report nothing more.
    let keep = |error: syn::Error| {
        [item.to_token_stream(), error.into_compile_error()].into_iter().collect()
    };
    func::expand(item.clone(), derivative).unwrap_or_else(keep).into()
}

/// Makes a closure or a `#[wp::func]` the argument of a kernel, which is compiled for it.
///
/// A closure names the types of its parameters, and captures nothing.
#[proc_macro]
pub fn function(value: TokenStream) -> TokenStream {
    kernel::function(parse_macro_input!(value as syn::Expr))
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Lets kernels make and take a struct or an enum. A struct of values can also be an array element,
/// and one of arrays bundles them as one argument.
///
/// Kernels cannot see a `PartialEq` impl. If it is derived, `#[wp(compares_fields)]` gives them `==`.
#[proc_macro_derive(Value, attributes(wp))]
pub fn derive_value(item: TokenStream) -> TokenStream {
    value::expand(parse_macro_input!(item as DeriveInput))
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Lets a struct of arrays be the state of a graph.
#[proc_macro_derive(State)]
pub fn derive_state(item: TokenStream) -> TokenStream {
    state::expand(parse_macro_input!(item as DeriveInput))
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}
