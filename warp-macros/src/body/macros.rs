//! The macros of `std` that kernels have: assertions, panics, prints and `matches!`.
//!
//! A thread sends the host the numbers of the values that a message shows. The host makes values of
//! them again, and formats those with the message's own format string.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{
    Expr, ExprLit, Ident, Lit, LitStr, Macro, Pat, Result, Token, parse_quote, parse_quote_spanned,
};

use super::control::UNIT;
use super::pattern::last_name;
use super::{FindConditional, Translation, line, list, native, unsupported};

/// The names that a format string takes from its surroundings, as in `{x}` and `{:width$}`.
fn captured_names(format: &LitStr) -> Vec<Ident> {
    let text = format.value().replace("{{", "");
    let mut names = Vec::new();
    for field in text.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0)) {
        let (argument, options) = field.split_once(':').unwrap_or((field, ""));
        let counts = options.split_inclusive('$').filter_map(|part| part.strip_suffix('$'));
        let counts = counts
            .filter_map(|part| part.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next());
        for name in counts.map(|count| count.trim_start_matches('0')).chain([argument.trim()]) {
            if syn::parse_str::<Ident>(name).is_ok() && !names.iter().any(|known| known == name) {
                names.push(Ident::new(name, format.span()));
            }
        }
    }
    names
}

/// Does for an argument of a macro what has been done for the rest of the body.
fn prepare(argument: &mut Expr) -> Result<()> {
    native::Ungroup.visit_expr_mut(argument);
    let mut search = FindConditional(Ok(()));
    search.visit_expr_mut(argument);
    search.0
}

impl Translation {
    /// Refuses a macro that kernels lack, and has rustc confirm that `path` means `std`'s. Its name
    /// is imported by a glob in an inner block, which is ambiguous if it means another outside.
    fn check_macro(&mut self, path: &syn::Path) -> Result<()> {
        let root = &path.segments[0].ident;
        let is_in_std = path.segments.len() == 2 && (root == "std" || root == "core");
        let text = path.to_token_stream().to_string().replace(' ', "");
        let name = if is_in_std { last_name(path).to_string() } else { text.clone() };
        let arguments = match name.as_str() {
            "assert" => quote!(true),
            "assert_eq" | "assert_ne" | "matches" => quote!((), ()),
            "panic" | "unreachable" | "todo" | "unimplemented" | "println" | "dbg" => quote!(),
            "print" => quote!(""),
            _ => {
                let instead = "they have `assert!`, `assert_eq!`, `panic!`, `println!`, `matches!` and their kin";
                return unsupported(path, &format!("`{name}!`"), instead);
            }
        };
        if path.leading_colon.is_none() && !self.macro_checks.iter().any(|(it, _)| *it == text) {
            let check = quote!(if false { use ::wp::__private::macros::*; #path!(#arguments); });
            self.macro_checks.push((text, check));
        }
        Ok(())
    }

    /// Returns the text of the macro, and turns `expr`, which is its call, into its shadow.
    pub fn macro_call(&mut self, expr: &mut Expr, call: &Macro) -> Result<String> {
        let (name, span) = (last_name(&call.path).to_string(), call.path.span());
        self.check_macro(&call.path)?;
        if name == "matches" {
            *expr = matches_as_match.parse2(call.tokens.clone())?;
            prepare(expr)?;
            return self.expr(expr);
        }
        let mut args: Vec<_> = call
            .parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)?
            .into_iter()
            .collect();
        args.iter_mut().try_for_each(prepare)?;
        let [left, right] = ["left", "right"]
            .map(|name| format_ident!("{name}", span = proc_macro2::Span::mixed_site()));
        let (prefix, suffix) = match (name.as_str(), &args[..]) {
            ("assert", [cond, rest @ ..]) => {
                let text = format!("assertion failed: {}", cond.to_token_stream());
                let message =
                    if rest.is_empty() { quote!("{}", #text) } else { quote!(#(#rest),*) };
                *expr = parse_quote_spanned!(span=> if #cond {} else { ::std::panic!(#message) });
                return self.expr(expr);
            }
            ("assert_eq" | "assert_ne", [a, b, rest @ ..]) => {
                let operator = if name == "assert_eq" {
                    quote_spanned!(span=> ==)
                } else {
                    quote_spanned!(span=> !=)
                };
                let (format, rest) = match rest {
                    [Expr::Lit(ExprLit { lit: Lit::Str(format), .. }), rest @ ..] => {
                        (format.clone(), rest)
                    }
                    _ => (LitStr::new("", span), &[][..]),
                };
                let colon = if format.value().is_empty() { "" } else { ": " };
                let text = format!(
                    "assertion `left {operator} right` failed{colon}{} (left: {{wp_left:?}}, right: {{wp_right:?}})",
                    format.value()
                );
                let format = LitStr::new(&text, format.span());
                *expr = parse_quote_spanned!(span=> {
                    let (#left, #right) = (&(#a), &(#b));
                    if *#left #operator *#right {} else { ::std::panic!(#format, #(#rest,)* wp_left = *#left, wp_right = *#right) }
                });
                return self.expr(expr);
            }
            ("dbg", [value]) => {
                let place = format!(
                    "[{}:{}] {}",
                    span.unwrap().file(),
                    line(span),
                    value.to_token_stream()
                );
                *expr = parse_quote_spanned!(span=> { let #left = #value; ::std::println!("{} = {:?}", #place, #left); #left });
                return self.expr(expr);
            }
            ("panic", []) => ("explicit panic", ""),
            ("panic" | "print", _) => ("", ""),
            ("println", _) => ("", "\n"),
            ("unreachable", _) => ("entered unreachable code", ""),
            ("todo" | "unimplemented", _) => ("not implemented", ""),
            _ => {
                return Err(syn::Error::new_spanned(
                    call,
                    format!("`{name}!` lacks an operand, or has too many"),
                ));
            }
        };
        let (text, values) = self.message(args, [prefix, suffix], span)?;
        let prints = name.starts_with("print");
        let end = if prints { quote!() } else { quote!(loop {}) };
        *expr = Expr::Verbatim(quote!({ #(#values;)* #end }));
        Ok(if prints { format!("block [ print {text} {UNIT} ]") } else { format!("panic {text}") })
    }

    /// The text of a format string and its arguments, and the shadows of those that are values.
    fn message(
        &mut self,
        args: Vec<Expr>,
        [prefix, suffix]: [&str; 2],
        span: proc_macro2::Span,
    ) -> Result<(String, Vec<Expr>)> {
        let mut args = args.into_iter();
        let format = match args.next() {
            Some(Expr::Lit(ExprLit { lit: Lit::Str(format), .. })) => format,
            Some(other) => {
                return unsupported(other, "this format", "write it as one string literal");
            }
            None => LitStr::new("", span),
        };
        let mut args: Vec<(Option<Ident>, Expr)> = args
            .map(|arg| match &arg {
                Expr::Assign(named) if let Expr::Path(name) = &*named.left => {
                    (name.path.get_ident().cloned(), (*named.right).clone())
                }
                _ => (None, arg),
            })
            .collect();
        for name in captured_names(&format) {
            if !args.iter().any(|(given, _)| given.as_ref() == Some(&name)) {
                args.push((Some(name.clone()), parse_quote!(#name)));
            }
        }

        let (mut texts, mut shadows, mut passed) = (Vec::new(), Vec::new(), Vec::new());
        let (mut types, mut names) = (quote!(()), quote!(()));
        for (name, mut value) in args {
            let name = name.iter();
            if matches!(value, Expr::Lit(ExprLit { lit: Lit::Str(_) | Lit::Char(_), .. })) {
                passed.push(quote!(#(#name =)* #value));
                continue;
            }
            texts.push(self.expr(&mut value)?);
            let (slot, own) = (
                self.tie(&mut value),
                format_ident!("value{}", texts.len(), span = proc_macro2::Span::mixed_site()),
            );
            (types, names) = (quote!((#types, #slot)), quote!((#names, #own)));
            passed.push(quote!(#(#name =)* #own));
            shadows.push(value);
        }
        let colon = if prefix.is_empty() || format.value().is_empty() { "" } else { ": " };
        let whole = format!("{prefix}{colon}{}{suffix}", format.value());
        let (plain, whole) = (
            self.witness(quote!(::wp::__private::text(#whole))),
            LitStr::new(&whole, format.span()),
        );
        let format = self.witness(
            quote!(::wp::__private::format(#types, |#names| ::std::format!(#whole #(, #passed)*))),
        );
        Ok((format!("{} {plain} {format} {}", line(span), list(texts)), shadows))
    }
}

fn matches_as_match(input: ParseStream) -> Result<Expr> {
    let (value, _) = (input.parse::<Expr>()?, input.parse::<Token![,]>()?);
    let pattern = Pat::parse_multi_with_leading_vert(input)?;
    let guard = input
        .parse::<Option<Token![if]>>()?
        .map(|_| input.parse::<Expr>())
        .transpose()?
        .into_iter();
    input.parse::<TokenStream>()?;
    Ok(parse_quote!(match #value { #pattern #(if #guard)* => true, _ => false }))
}
