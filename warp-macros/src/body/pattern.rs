//! Patterns, and the variables that they declare.
//!
//! Syntax alone cannot tell a variable from a variant or a constant. Rust's naming convention does:
//! `name`, `Name` and `NAME`. The shadow makes rustc confirm that a variable or a variant is one.

use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Ident, Lit, Pat, Path, RangeLimits, Result, parse_quote};

use super::{Translation, line, list, member_name, unsupported};

pub fn is_capitalised(name: &Ident) -> bool {
    name.to_string().trim_start_matches('_').starts_with(char::is_uppercase)
}

pub fn last_name(path: &Path) -> &Ident {
    &path.segments.last().expect("a path has a segment").ident
}

impl Translation {
    /// The text of `pattern`. Its variables come into scope.
    pub fn pattern(&mut self, pattern: &mut Pat) -> Result<String> {
        match pattern {
            Pat::Wild(_) => Ok("_".to_owned()),
            Pat::Ident(name)
                if is_capitalised(&name.ident)
                    && name.subpat.is_none()
                    && name.mutability.is_none()
                    && self.is_refutable =>
            {
                let path = name.ident.clone().into();
                Ok(self.named(&path, pattern))
            }
            Pat::Path(path) if path.qself.is_some() => {
                Ok(format!("equal {}", self.constant_bound(path.to_token_stream())))
            }
            Pat::Path(path) => Ok(self.named(&path.path.clone(), pattern)),
            Pat::Ident(binding) => {
                let (at, inner) =
                    binding.subpat.get_or_insert_with(|| (Default::default(), parse_quote!(_)));
                at.spans = [binding.ident.span()];
                let inner = self.pattern(inner)?;
                // Each choice of an or-pattern declares the same variables.
                let earlier =
                    self.choices.iter().flatten().find(|(name, _)| *name == binding.ident);
                let local = earlier.map_or(self.locals, |&(_, local)| local);
                self.scope.push((binding.ident.clone(), local));
                self.locals += 1;
                let (is_mutable, by_ref) = (binding.mutability.is_some(), binding.by_ref.is_some());
                Ok(format!(
                    "bind {local} {} {} {inner}",
                    is_mutable && !by_ref,
                    is_mutable && by_ref
                ))
            }
            Pat::Type(typed) => self.pattern(&mut typed.pat),
            Pat::Paren(inner) => self.pattern(&mut inner.pat),
            Pat::Reference(reference) => Ok(format!("deref {}", self.pattern(&mut reference.pat)?)),
            Pat::Tuple(tuple) => self.numbered("_", &mut tuple.elems),
            Pat::Slice(slice) => self.numbered("_", &mut slice.elems),
            Pat::TupleStruct(tuple) => {
                self.numbered(&last_name(&tuple.path).to_string(), &mut tuple.elems)
            }
            Pat::Struct(record) => {
                let fields = record.fields.iter_mut().map(|field| {
                    field.colon_token.get_or_insert_default();
                    Ok(format!("{} {}", member_name(&field.member), self.pattern(&mut field.pat)?))
                });
                Ok(format!(
                    "fields {} {}",
                    last_name(&record.path),
                    list(fields.collect::<Result<Vec<_>>>()?)
                ))
            }
            Pat::Lit(literal) => Ok(format!("equal {}", self.bound(&Expr::Lit(literal.clone()))?)),
            Pat::Range(range) => {
                let [start, end] = [&range.start, &range.end]
                    .map(|end| end.iter().map(|end| self.bound(end)).collect::<Result<Vec<_>>>());
                Ok(format!(
                    "range {} {} {}",
                    list(start?),
                    list(end?),
                    matches!(range.limits, RangeLimits::Closed(_))
                ))
            }
            Pat::Or(or) => {
                let (own, mut texts) = (self.scope.len(), Vec::new());
                for (k, choice) in or.cases.iter_mut().enumerate() {
                    self.choices.extend((k > 0).then(|| self.scope.split_off(own)));
                    texts.push(self.pattern(choice)?);
                    self.choices.pop_if(|_| k > 0);
                }
                Ok(format!("or {}", list(texts)))
            }
            _ => unsupported(pattern, "this pattern", "bind the whole value, and take its parts"),
        }
    }

    /// The same for the pattern of a `match`, an `if let` or a `let else`.
    pub fn refutable(&mut self, pattern: &mut Pat) -> Result<String> {
        self.is_refutable = true;
        let text = self.pattern(pattern);
        self.is_refutable = false;
        text
    }

    /// A variant without fields, or a constant.
    fn named(&mut self, path: &Path, pattern: &mut Pat) -> String {
        match last_name(path) {
            name if name.to_string().contains(char::is_lowercase) => {
                // rustc takes braces after a variant or a struct, but not a constant or a variable.
                *pattern = Pat::Verbatim(quote_spanned!(name.span()=> #path {}));
                format!("fields {name} [ ]")
            }
            _ => format!("equal {}", self.constant_bound(path.to_token_stream())),
        }
    }

    fn constant_bound(&mut self, tokens: proc_macro2::TokenStream) -> String {
        let at = line(tokens.span());
        let witness = quote_spanned!(tokens.span()=> ::wp::__private::constant(::core::marker::PhantomData, #tokens, #at));
        format!("const {}", self.witness(witness))
    }

    fn bound(&mut self, bound: &Expr) -> Result<String> {
        let Expr::Lit(literal) = bound else {
            return Ok(self.constant_bound(bound.to_token_stream()));
        };
        Ok(match &literal.lit {
            Lit::Int(number) => format!("literal {}", number.base10_digits()),
            Lit::Float(number) => format!("literal {}", number.base10_digits()),
            Lit::Bool(flag) => format!("literal {}", flag.value),
            Lit::Byte(byte) => format!("literal {}", byte.value()),
            other => return unsupported(other, "text", "use a number or an enum"),
        })
    }

    fn numbered<'p>(
        &mut self,
        name: &str,
        items: impl IntoIterator<Item = &'p mut Pat>,
    ) -> Result<String> {
        let items: Vec<_> = items.into_iter().collect();
        let (len, mut is_from_end, mut fields) = (items.len() as isize, false, Vec::new());
        for (position, item) in (0..).zip(items) {
            match item {
                Pat::Rest(_) => is_from_end = true,
                _ => fields.push(format!(
                    "{} {}",
                    position - if is_from_end { len } else { 0 },
                    self.pattern(item)?
                )),
            }
        }
        Ok(format!("fields {name} {}", list(fields)))
    }

    /// The text of the variable `name`, if there is one.
    ///
    /// Macros can declare distinct variables with one spelling, or one that has an item's. So where
    /// there is any doubt, rustc picks: the variables are declared again as their witnesses, with
    /// their own hygiene.
    pub fn variable(&mut self, name: &Ident) -> Option<String> {
        let candidates = self.scope.iter().filter(|(declared, _)| declared == name);
        let (names, numbers): (Vec<_>, Vec<_>) = candidates.cloned().unzip();
        self.mentioned.extend(&numbers);
        Some(match numbers[..] {
            [] => return None,
            [only] if hygiene(&names[0]) == hygiene(name) => format!("local {only}"),
            _ => {
                let choice = quote!({ #(let #names = ::wp::__private::local(#numbers);)* #name });
                format!("ambiguous {}", self.witness(choice))
            }
        })
    }
}

/// What tells the expansion that `name` comes from. Only `Debug` shows it, as in `#7 bytes(0..1)`.
fn hygiene(name: &Ident) -> String {
    format!("{:?}", name.span()).split(' ').next().unwrap_or_default().to_owned()
}
