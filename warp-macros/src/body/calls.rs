//! Calls. The shadow calls the callee's twin.
//!
//! Syntax alone cannot tell `Type::f` from `module::f`, or a function from a tuple struct. Rust's
//! naming convention does: types and constructors start with a capital.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Expr, ExprPath, Ident, PathArguments, Result};

use super::{Translation, line, list, unsupported};
use crate::func::twin_name;

const PRIMITIVES: [&str; 13] =
    ["bool", "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize", "f32", "f64"];

fn names_type(name: &Ident) -> bool {
    let name = name.to_string();
    name.starts_with(char::is_uppercase) || PRIMITIVES.contains(&name.as_str())
}

impl Translation {
    /// Replaces `expr` by `twin_call`, and returns the slot that gets the twin's thunk.
    fn call_twin(&mut self, expr: &mut Expr, twin_call: TokenStream, end: Span) -> Ident {
        let slot = self.slot();
        *expr = Expr::Verbatim(quote_spanned!(end=> #twin_call.tie(#slot).0));
        slot
    }

    pub fn method_call(&mut self, expr: &mut Expr) -> Result<String> {
        let Expr::MethodCall(call) = expr else { unreachable!("it is a method call") };
        let (at, end) = (line(call.method.span()), call.paren_token.span.close());
        let args = self.exprs([&mut *call.receiver].into_iter().chain(&mut call.args))?;
        call.method = twin_name(&call.method);
        let twin_call = call.to_token_stream();
        let slot = self.call_twin(expr, twin_call, end);
        Ok(format!(
            "method {at} {} {}",
            self.witness(quote!(::wp::__private::callee(#slot))),
            list(args)
        ))
    }

    pub fn call(&mut self, expr: &mut Expr) -> Result<String> {
        let Expr::Call(call) = expr else { unreachable!("it is a call") };
        let is_variable =
            |path: &ExprPath| self.scope.iter().any(|(name, _)| path.path.is_ident(name));
        let mut path = match &*call.func {
            Expr::Path(path) if !is_variable(path) => path.clone(),
            other => {
                return unsupported(
                    other,
                    "calling a closure or a function pointer",
                    "call a `#[wp::func]` by its name",
                );
            }
        };
        let (args, end) = (self.exprs(&mut call.args)?, call.paren_token.span.close());
        let mut segments = path.path.segments.iter_mut().rev();
        let function = segments.next().expect("a path has a segment");
        let at = line(function.ident.span());

        if function.ident.to_string().starts_with(char::is_uppercase) {
            let fields = args.iter().enumerate().map(|(position, arg)| format!("{position} {arg}"));
            return Ok(format!("struct {} {} [ ]", self.type_witness(expr), list(fields)));
        }
        let witness = if path.qself.is_some()
            || segments.next().is_some_and(|owner| names_type(&owner.ident))
        {
            function.ident = twin_name(&function.ident);
            *call.func = Expr::Path(path);
            let twin_call = call.to_token_stream();
            let slot = self.call_twin(expr, twin_call, end);
            quote!(::wp::__private::callee(#slot))
        } else {
            let (start, generics) = (
                function.ident.span(),
                std::mem::replace(&mut function.arguments, PathArguments::None),
            );
            let (function, args) = (self.tie(&mut call.func), &call.args);
            let (native, twin) = (&call.func, quote_spanned!(start=> #path::__wp_func));
            let twin_call = quote_spanned!(end=> #twin #generics(#native, #args));
            let slot = self.call_twin(expr, twin_call, end);
            quote!(::wp::__private::free_callee::<#path, _, _>(#function, #slot))
        };
        Ok(format!("call {at} {} {}", self.witness(witness), list(args)))
    }
}
