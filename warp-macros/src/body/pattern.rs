//! Patterns, and the variables that they declare.

use quote::quote;
use syn::{Ident, Pat, Result};

use super::{Translation, list, member_name, unsupported};

impl Translation {
    /// The text of `pattern`. Its variables come into scope.
    pub fn pattern(&mut self, pattern: &Pat) -> Result<String> {
        match pattern {
            Pat::Wild(_) => Ok("_".to_owned()),
            Pat::Ident(binding) if binding.by_ref.is_none() && binding.subpat.is_none() => {
                self.scope.push((binding.ident.clone(), self.locals));
                self.locals += 1;
                Ok(format!("bind {} {}", self.locals - 1, binding.mutability.is_some()))
            }
            Pat::Type(typed) => self.pattern(&typed.pat),
            Pat::Paren(inner) => self.pattern(&inner.pat),
            Pat::Reference(reference) => Ok(format!("deref {}", self.pattern(&reference.pat)?)),
            Pat::Tuple(tuple) => self.numbered(&tuple.elems),
            Pat::TupleStruct(tuple) => self.numbered(&tuple.elems),
            Pat::Slice(slice) => self.numbered(&slice.elems),
            Pat::Struct(record) => self.fields(
                record.fields.iter().map(|field| (member_name(&field.member), &*field.pat)),
            ),
            _ => unsupported(pattern, "this pattern", "bind the whole value, and take its parts"),
        }
    }

    fn numbered<'p>(&mut self, items: impl IntoIterator<Item = &'p Pat>) -> Result<String> {
        let mut items: Vec<_> = items.into_iter().collect();
        items.pop_if(|last| matches!(last, Pat::Rest(_)));
        self.fields(
            items.into_iter().enumerate().map(|(position, item)| (position.to_string(), item)),
        )
    }

    fn fields<'p>(&mut self, fields: impl Iterator<Item = (String, &'p Pat)>) -> Result<String> {
        let fields = fields.map(|(name, field)| Ok(format!("{name} {}", self.pattern(field)?)));
        Ok(format!("fields {}", list(fields.collect::<Result<Vec<_>>>()?)))
    }

    /// The text of the variable `name`, if there is one.
    ///
    /// Macros can declare distinct variables with one spelling. So where several are in scope,
    /// rustc picks: they are declared again as their numbers, with their own hygiene.
    pub fn variable(&mut self, name: &Ident) -> Option<String> {
        let candidates = self.scope.iter().filter(|(declared, _)| declared == name);
        let (names, numbers): (Vec<_>, Vec<_>) = candidates.cloned().unzip();
        Some(match numbers[..] {
            [] => return None,
            [only] => format!("local {only}"),
            _ => {
                let choice =
                    quote!(::wp::__private::Witness::Local({ #(let #names = #numbers;)* #name }));
                format!("ambiguous {}", self.witness(choice))
            }
        })
    }
}
