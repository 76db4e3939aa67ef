//! Blocks, branches, loops and jumps.

use quote::{ToTokens, quote};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Block, Expr, ExprLit, Lifetime, Lit, Macro, RangeLimits, Result, Stmt, Token};

use super::{Label, Translation, line, list, unsupported};

const UNIT: &str = "items [ ]";

impl Translation {
    pub fn block(&mut self, block: &mut Block) -> Result<String> {
        let scope = self.scope.len();
        let has_value = matches!(block.stmts.last(), Some(Stmt::Expr(_, None)));
        let mut texts =
            block.stmts.iter_mut().map(|stmt| self.statement(stmt)).collect::<Result<Vec<_>>>()?;
        texts.extend((!has_value).then(|| UNIT.to_owned()));
        self.scope.truncate(scope);
        Ok(format!("block {}", list(texts)))
    }

    fn statement(&mut self, stmt: &mut Stmt) -> Result<String> {
        match stmt {
            Stmt::Local(local) => {
                refuse_conditional(&local.attrs)?;
                if let Some((keyword, _)) =
                    local.init.as_ref().and_then(|init| init.diverge.as_ref())
                {
                    return unsupported(keyword, "`let else`", "test the condition with `if`");
                }
                let init = self.exprs(local.init.as_mut().map(|init| &mut *init.expr))?;
                Ok(format!("let {} {}", self.pattern(&local.pat)?, list(init)))
            }
            Stmt::Expr(expr, _) => {
                let leading =
                    syn::parse::Parser::parse2(leading_attributes, expr.to_token_stream());
                refuse_conditional(&leading?)?;
                self.expr(expr)
            }
            Stmt::Macro(call) => {
                refuse_conditional(&call.attrs)?;
                let (text, shadow) = self.assertion(&call.mac)?;
                *stmt = Stmt::Expr(shadow, Some(Default::default()));
                Ok(text)
            }
            Stmt::Item(item) => {
                unsupported(item, "an item in an inner block", "move it to the top of the function")
            }
        }
    }

    pub fn control(&mut self, expr: &mut Expr) -> Result<String> {
        match expr {
            Expr::Block(block) if block.label.is_none() => self.block(&mut block.block),
            Expr::Block(block) => {
                let label = self.enter(&block.label, false);
                let body = self.block(&mut block.block)?;
                self.labels.pop();
                Ok(format!("labelled {label} {body}"))
            }
            Expr::If(branch) => {
                let (cond, yes) =
                    (self.expr(&mut branch.cond)?, self.block(&mut branch.then_branch)?);
                let no = self.value(branch.else_branch.as_mut().map(|(_, no)| no))?;
                Ok(format!("if {} {cond} {yes} {no}", line(branch.if_token.span)))
            }
            Expr::Loop(repeat) => {
                self.repeat(&repeat.label, line(repeat.loop_token.span), None, |this, _| {
                    this.block(&mut repeat.body)
                })
            }
            Expr::While(repeat) => {
                let at = line(repeat.while_token.span);
                self.repeat(&repeat.label, at, None, |this, label| {
                    let (cond, body) =
                        (this.expr(&mut repeat.cond)?, this.block(&mut repeat.body)?);
                    Ok(format!("if {at} {cond} {body} jump {label} {UNIT}"))
                })
            }
            Expr::ForLoop(repeat) => {
                let (scope, sequence) = (self.scope.len(), self.sequence(&mut repeat.expr)?);
                let over = format!("{} {sequence}", self.pattern(&repeat.pat)?);
                let text = self.repeat(
                    &repeat.label,
                    line(repeat.for_token.span),
                    Some(over),
                    |this, _| this.block(&mut repeat.body),
                );
                self.scope.truncate(scope);
                text
            }
            Expr::Break(jump) => {
                let label = self.label(&jump.label, &jump.break_token)?.break_id;
                Ok(format!("jump {label} {}", self.value(jump.expr.as_mut())?))
            }
            Expr::Continue(jump) => {
                let label = self.label(&jump.label, &jump.continue_token)?;
                Ok(format!("jump {} {UNIT}", label.continue_id.unwrap_or(label.break_id)))
            }
            Expr::Return(jump) => Ok(format!("jump 0 {}", self.value(jump.expr.as_mut())?)),
            Expr::Macro(call) => {
                let text;
                (text, *expr) = self.assertion(&call.mac)?;
                Ok(text)
            }
            Expr::Match(choice) => {
                unsupported(choice.match_token, "`match`", "use `if` and `else`")
            }
            Expr::Let(test) => {
                unsupported(test.let_token, "`if let` and `while let`", "test a condition")
            }
            Expr::Closure(closure) => unsupported(closure, "closures", "write a `#[wp::func]`"),
            Expr::Range(range) => {
                unsupported(range, "a range outside `for`", "compare with its two ends")
            }
            other => unsupported(
                other,
                "this expression",
                "compute it on the host, and pass the result in",
            ),
        }
    }

    fn value(&mut self, expr: Option<&mut Box<Expr>>) -> Result<String> {
        expr.map_or(Ok(UNIT.to_owned()), |expr| self.expr(expr))
    }

    /// Opens a loop or a labelled block, and returns the number that `break` jumps to.
    fn enter(&mut self, label: &Option<syn::Label>, is_loop: bool) -> usize {
        let break_id = self.last_label + 1;
        self.last_label += 2;
        let name = label.as_ref().map(|label| label.name.clone());
        self.labels.push(Label { name, break_id, continue_id: is_loop.then_some(break_id + 1) });
        break_id
    }

    fn label(&self, name: &Option<Lifetime>, keyword: &impl ToTokens) -> Result<&Label> {
        let mut matching = self.labels.iter().rev().filter(|label| match name {
            Some(_) => label.name == *name,
            None => label.continue_id.is_some(),
        });
        match (matching.next(), matching.next()) {
            // Macros can make these distinct, which cannot be seen from here.
            (Some(_), Some(_)) if name.is_some() => {
                unsupported(name, "nested labels of one name", "rename one")
            }
            (Some(label), _) => Ok(label),
            (None, _) => Err(syn::Error::new_spanned(keyword, "there is no such loop to leave")),
        }
    }

    fn repeat(
        &mut self,
        label: &Option<syn::Label>,
        at: usize,
        over: Option<String>,
        body: impl FnOnce(&mut Self, usize) -> Result<String>,
    ) -> Result<String> {
        let label = self.enter(label, true);
        let body = body(self, label)?;
        self.labels.pop();
        Ok(format!("loop {at} {label} {} {} {body}", label + 1, list(over)))
    }

    /// The shadow keeps `std`'s own adaptors. The compiler checks that they start from a range or
    /// an array, so they cannot be another type's methods.
    fn sequence(&mut self, expr: &mut Expr) -> Result<String> {
        match expr {
            Expr::Paren(inner) => self.sequence(&mut inner.expr),
            Expr::Range(range) => match (&mut range.start, &mut range.end) {
                (Some(start), Some(end)) => {
                    let inclusive = matches!(range.limits, RangeLimits::Closed(_));
                    Ok(format!("range {} {} {inclusive}", self.expr(start)?, self.expr(end)?))
                }
                _ => unsupported(range, "a range without both ends", "use `loop` and a counter"),
            },
            Expr::MethodCall(call) => {
                match (call.method.to_string().as_str(), call.args.first_mut()) {
                    (name @ ("rev" | "enumerate"), None) => {
                        Ok(format!("{name} {}", self.sequence(&mut call.receiver)?))
                    }
                    ("step_by", Some(step)) => Ok(format!(
                        "step_by {} {}",
                        self.sequence(&mut call.receiver)?,
                        self.expr(step)?
                    )),
                    ("iter" | "into_iter", None) => self.sequence(&mut call.receiver),
                    ("iter_mut", None) => {
                        Ok(format!("items borrow_mut {}", self.expr(&mut call.receiver)?))
                    }
                    _ => Ok(format!("items {}", self.expr(expr)?)),
                }
            }
            _ => Ok(format!("items {}", self.expr(expr)?)),
        }
    }

    /// The text and the shadow of `assert!`, the one macro that kernels have.
    fn assertion(&mut self, call: &Macro) -> Result<(String, Expr)> {
        if !call.path.is_ident("assert") {
            return unsupported(
                &call.path,
                "macros other than `assert!`",
                "write it out, or use a `#[wp::func]`",
            );
        }
        let mut args =
            call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)?.into_iter();
        let Some(mut cond) = args.next() else {
            return Err(syn::Error::new_spanned(call, "`assert!` needs a condition"));
        };
        let message = match (args.next(), args.next()) {
            (None, _) => format!("assertion failed: {}", cond.to_token_stream()),
            (Some(Expr::Lit(ExprLit { lit: Lit::Str(text), .. })), None)
                if !text.value().contains(['{', '}']) =>
            {
                text.value()
            }
            (Some(message), _) => {
                return unsupported(message, "a formatted message", "use plain text");
            }
        };
        let message = self.witness(quote!(::wp::__private::Witness::Text(#message)));
        syn::visit_mut::VisitMut::visit_expr_mut(&mut super::native::Ungroup, &mut cond);
        let text = format!("assert {} {message} {}", line(call.path.span()), self.expr(&mut cond)?);
        Ok((text, Expr::Verbatim(quote!(::core::assert!(#cond)))))
    }
}

fn leading_attributes(input: syn::parse::ParseStream) -> Result<Vec<syn::Attribute>> {
    let attributes = syn::Attribute::parse_outer(input)?;
    input.parse::<proc_macro2::TokenStream>()?;
    Ok(attributes)
}

/// The text would keep a statement that rustc drops.
fn refuse_conditional(attributes: &[syn::Attribute]) -> Result<()> {
    match attributes.iter().find(|attribute| attribute.path().is_ident("cfg")) {
        Some(attribute) => {
            unsupported(attribute, "`#[cfg]` on a statement", "use `if` with a constant")
        }
        None => Ok(()),
    }
}
