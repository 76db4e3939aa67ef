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
#[proc_macro_attribute]
pub fn func(options: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(options as syn::parse::Nothing);
    let item = parse_macro_input!(item as Item);
    // The item is kept after an error, so that its uses report nothing more.
    let keep = |error: syn::Error| {
        [item.to_token_stream(), error.into_compile_error()].into_iter().collect()
    };
    func::expand(item.clone()).unwrap_or_else(keep).into()
}

/// Lets a struct be an array element, a kernel argument, and a value in kernels.
#[proc_macro_derive(Value)]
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
