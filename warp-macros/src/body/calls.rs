//! Calls, functions as values, and closures. The shadow calls a method's twin.
//!
//! Syntax alone cannot tell `Type::f` from `module::f`, or a function from a tuple struct. Rust's
//! naming convention does: types and constructors start with a capital.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprClosure, ExprPath, PathArguments, Result, parse_quote_spanned};

use super::pattern::{is_capitalised, last_name};
use super::typing::looks_inside;
use super::{Translation, line, list, unsupported};
use crate::func::twin_name;

const PRIMITIVES: [&str; 15] = [
    "bool", "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize", "f16", "bf16",
    "f32", "f64",
];

/// The functions of `std` that have a `#[func]` of the same name, by their module.
const STANDARD: [(&str, &str); 3] = [("mem", "swap"), ("mem", "replace"), ("array", "from_fn")];

/// Whether `path` is an item of a type, and not of a module.
pub fn is_associated(path: &ExprPath) -> bool {
    let owner = path.path.segments.iter().rev().nth(1).map(|owner| &owner.ident);
    path.qself.is_some()
        || owner.is_some_and(|name| is_capitalised(name) || PRIMITIVES.iter().any(|it| name == it))
}

impl Translation {
    /// Replaces `expr` by `twin_call`, and returns the witness of the twin's body.
    fn call_twin(&mut self, expr: &mut Expr, twin_call: TokenStream, end: Span) -> usize {
        let slot = self.slot();
        *expr = Expr::Verbatim(quote_spanned!(end=> #twin_call.tie(#slot).0));
        self.witness(quote!(::wp::__private::callee(#slot)))
    }

    pub fn method_call(&mut self, expr: &mut Expr) -> Result<String> {
        let Expr::MethodCall(call) = expr else { unreachable!("it is a method call") };
        let (at, end) = (line(call.method.span()), call.paren_token.span.close());
        let args = self.exprs([&mut *call.receiver].into_iter().chain(&mut call.args))?;
        call.method = twin_name(&call.method);
        let twin_call = call.to_token_stream();
        Ok(format!("method {at} {} {}", self.call_twin(expr, twin_call, end), list(args)))
    }

    /// The witness of the free function that `expr`, a path, names.
    pub fn free_function(&mut self, expr: &mut Expr) -> usize {
        let Expr::Path(path) = expr else { unreachable!("it is a path") };
        let names: Vec<_> =
            path.path.segments.iter().map(|segment| segment.ident.to_string()).collect();
        let mut path = path.clone();
        if let [root, module, name] = &names[..]
            && (root == "std" || root == "core")
            && STANDARD.contains(&(module, name))
        {
            let last = path.path.segments.last();
            path = parse_quote_spanned!(path.span()=> ::wp::__private::standard::#last);
        }
        let function = path.path.segments.last_mut().expect("a path has a segment");
        let (span, generics) = (
            function.ident.span(),
            std::mem::replace(&mut function.arguments, PathArguments::None),
        );
        let slot = self.tie(expr);
        *expr = Expr::Verbatim(quote_spanned!(span=> (#expr)));
        // SAFETY: the slot has the type of a value that the body names.
        let function = quote!(unsafe { ::wp::__private::conjure(#slot) });
        let twin = quote_spanned!(span=> #path::__wp_func #generics((#function).0));
        self.witness(quote!(::wp::__private::free_callee(#slot, #twin)))
    }

    pub fn call(&mut self, expr: &mut Expr) -> Result<String> {
        let Expr::Call(call) = expr else { unreachable!("it is a call") };
        let (at, end) = (line(call.paren_token.span.open()), call.paren_token.span.close());
        let is_variable =
            |path: &ExprPath| self.scope.iter().any(|(name, _)| path.path.is_ident(name));
        let path = match &mut *call.func {
            Expr::Path(path) if !is_variable(path) => path,
            function => {
                return Ok(format!(
                    "invoke {at} {} {}",
                    self.expr(function)?,
                    list(self.exprs(&mut call.args)?)
                ));
            }
        };
        let (name, args) = (last_name(&path.path).clone(), self.exprs(&mut call.args)?);
        if is_capitalised(&name) {
            let fields = args.iter().enumerate().map(|(position, arg)| format!("{position} {arg}"));
            let function = self.tie(&mut call.func);
            let function_shadow = &call.func;
            *call.func = Expr::Verbatim(quote_spanned!(name.span()=> (#function_shadow)));
            let span = expr.span();
            let slot = self.tie(expr);
            let text = name.to_string();
            // An error is reported on the argument, so that needs tokens with the user's span.
            let names = self.witness(quote_spanned!(span=>
                ::wp::__private::constructor(#function, *&(#slot), #text, #at)
            ));
            return Ok(format!("struct {names} {name} {} [ ]", list(fields)));
        }
        let callee = if is_associated(path) {
            path.path.segments.last_mut().expect("a path has a segment").ident = twin_name(&name);
            let twin_call = call.to_token_stream();
            self.call_twin(expr, twin_call, end)
        } else {
            self.free_function(&mut call.func)
        };
        Ok(format!("call {at} {callee} {}", list(args)))
    }

    pub fn closure(&mut self, closure: &mut ExprClosure) -> Result<String> {
        if let Some(keyword) = closure.asyncness {
            return unsupported(keyword, "`async`", "remove it");
        }
        let (outer, mentioned) = (self.scope.clone(), self.mentioned.len());
        let result = self.closure_result.take();
        let mut prelude = TokenStream::new();
        let params = closure
            .inputs
            .iter_mut()
            .map(|input| {
                let is_checked = looks_inside(input);
                self.parameter(input, is_checked, &mut prelude)
            })
            .collect::<Result<Vec<_>>>()?;
        let body = self.expr(&mut closure.body)?;
        let captured = outer
            .iter()
            .map(|&(_, local)| local)
            .filter(|local| self.mentioned[mentioned..].contains(local));
        let captured = list(captured.map(|local| local.to_string()));
        self.scope = outer;
        // The shadow must not borrow its slots, and is dead code like the function around it.
        let (is_move, shadow) =
            (closure.capture.replace(Default::default()).is_some(), &closure.body);
        let shadow = match result {
            Some(slot) => quote!(::wp::__private::tie(#slot, #shadow).0),
            None => quote!(#shadow),
        };
        *closure.body = Expr::Verbatim(quote!({ let () = loop {}; #prelude #shadow }));
        Ok(format!("closure {is_move} {captured} {} {body}", list(params)))
    }
}
