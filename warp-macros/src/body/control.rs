//! Blocks, branches, loops and jumps.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{BinOp, Block, Expr, ExprMatch, Lifetime, Pat, RangeLimits, Result, Stmt};

use super::typing::looks_inside;
use super::{Label, Translation, line, list, unsupported};

pub const UNIT: &str = "items [ ]";

impl Translation {
    pub fn block(&mut self, block: &mut Block) -> Result<String> {
        let scope = self.scope.len();
        let has_value = matches!(
            block.stmts.last(),
            Some(Stmt::Expr(_, None) | Stmt::Macro(syn::StmtMacro { semi_token: None, .. }))
        );
        let mut texts =
            block.stmts.iter_mut().map(|stmt| self.statement(stmt)).collect::<Result<Vec<_>>>()?;
        texts.extend((!has_value).then(|| UNIT.to_owned()));
        self.scope.truncate(scope);
        Ok(format!("block {}", list(texts)))
    }

    fn statement(&mut self, stmt: &mut Stmt) -> Result<String> {
        match stmt {
            Stmt::Local(local) => {
                let (mut init, mut otherwise) = (None, None);
                if let Some(given) = &mut local.init {
                    init = Some(match &local.pat {
                        Pat::Type(typed) if looks_inside(&typed.pat) => {
                            self.coerced(&mut given.expr, &typed.ty)?
                        }
                        pattern => self.scrutinee(&mut given.expr, [pattern])?,
                    });
                    otherwise =
                        given.diverge.as_mut().map(|(_, block)| self.expr(block)).transpose()?;
                }
                let pattern = if otherwise.is_some() {
                    self.refutable(&mut local.pat)
                } else {
                    self.pattern(&mut local.pat)
                };
                Ok(format!("let {} {} {}", pattern?, list(init), list(otherwise)))
            }
            Stmt::Expr(expr, _) => self.expr(expr),
            Stmt::Macro(call) => {
                let (mut shadow, semicolon) = (Expr::PLACEHOLDER, call.semi_token);
                let text = self.macro_call(&mut shadow, &call.mac)?;
                *stmt = Stmt::Expr(shadow, semicolon);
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
                let (at, no) = (
                    line(branch.if_token.span),
                    self.value(branch.else_branch.as_mut().map(|(_, no)| no))?,
                );
                self.conditional(at, &mut branch.cond, &mut branch.then_branch, &no)
            }
            Expr::Loop(repeat) => {
                self.repeat(&repeat.label, line(repeat.loop_token.span), None, |this, _| {
                    this.block(&mut repeat.body)
                })
            }
            Expr::While(repeat) => {
                let at = line(repeat.while_token.span);
                self.repeat(&repeat.label, at, None, |this, label| {
                    this.conditional(
                        at,
                        &mut repeat.cond,
                        &mut repeat.body,
                        &format!("jump {label} {UNIT}"),
                    )
                })
            }
            Expr::ForLoop(repeat) => {
                let (scope, sequence) = (self.scope.len(), self.sequence(&mut repeat.expr)?);
                // `copied` copies an item out of a borrow, as the pattern `&item` does.
                let is_checked = looks_inside(&repeat.pat) || sequence.contains("copied ");
                let mut prelude = TokenStream::new();
                let over = format!(
                    "{} {sequence}",
                    self.parameter(&mut repeat.pat, is_checked, &mut prelude)?
                );
                let text = self.repeat(
                    &repeat.label,
                    line(repeat.for_token.span),
                    Some(over),
                    |this, _| this.block(&mut repeat.body),
                );
                repeat.body.stmts.insert(0, Stmt::Item(syn::Item::Verbatim(prelude)));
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
                let call = call.mac.clone();
                self.macro_call(expr, &call)
            }
            Expr::Match(choice) => self.choice(choice),
            Expr::Try(attempt) => Ok(format!("try {}", self.expr(&mut attempt.expr)?)),
            Expr::Closure(closure) => self.closure(closure),
            Expr::Lit(literal) => {
                unsupported(literal, "text outside a message", "use a number or an enum")
            }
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

    fn choice(&mut self, choice: &mut ExprMatch) -> Result<String> {
        let value = self.scrutinee(&mut choice.expr, choice.arms.iter().map(|arm| &arm.pat))?;
        let mut arms = Vec::new();
        for arm in &mut choice.arms {
            let (pattern, guard) = match &mut arm.pat {
                Pat::Guard(guarded) => (&mut *guarded.pat, Some(&mut *guarded.guard)),
                pattern => (pattern, None),
            };
            let scope = self.scope.len();
            let pattern = self.refutable(pattern)?;
            let guard = self.exprs(guard)?;
            arms.push(format!("{pattern} {} {}", list(guard), self.expr(&mut arm.body)?));
            arm.comma.get_or_insert_default();
            self.scope.truncate(scope);
        }
        Ok(format!("match {} {value} {}", line(choice.match_token.span), list(arms)))
    }

    /// `if cond { yes } else { no }`, where the condition may have a `let`, or a chain of them.
    fn conditional(
        &mut self,
        at: usize,
        cond: &mut Expr,
        yes: &mut Block,
        no: &str,
    ) -> Result<String> {
        fn has_let(cond: &Expr) -> bool {
            matches!(cond, Expr::Let(_))
                || matches!(cond, Expr::Binary(both) if has_let(&both.left) || has_let(&both.right))
        }
        let (mut links, mut rest, scope) = (Vec::new(), cond, self.scope.len());
        while has_let(rest)
            && matches!(rest, Expr::Binary(both) if matches!(both.op, BinOp::And(_)))
        {
            let Expr::Binary(both) = rest else { unreachable!("it was just matched") };
            links.push(&mut *both.right);
            rest = &mut both.left;
        }
        let mut heads = Vec::new();
        for link in links.into_iter().chain([rest]).rev() {
            heads.push(match link {
                Expr::Let(test) => (
                    self.scrutinee(&mut test.expr, [&*test.pat])?,
                    Some(self.refutable(&mut test.pat)?),
                ),
                cond => (self.expr(cond)?, None),
            });
        }
        let yes = self.block(yes)?;
        self.scope.truncate(scope);
        let nest = |yes: String, no: &str| {
            heads.iter().rev().fold(yes, |yes, (value, pattern)| match pattern {
                Some(pattern) => format!("match {at} {value} [ {pattern} [ ] {yes} _ [ ] {no} ]"),
                None => format!("if {at} {value} {yes} {no}"),
            })
        };
        if heads.len() == 1 {
            return Ok(nest(yes, no));
        }
        self.last_label += 1;
        let label = self.last_label;
        Ok(format!("labelled {label} block [ {} {no} ]", nest(format!("jump {label} {yes}"), UNIT)))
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

    /// Adaptors are known by their names. A method of that name may be a user's own, so the shadow
    /// requires each to give the type that `std`'s does.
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
            _ => {
                if let Expr::MethodCall(call) = expr
                    && let Some(text) = self.adaptor(call)?
                {
                    let name = call.method.clone();
                    if name != "into_iter" {
                        let inner = self.peek(&mut call.receiver);
                        *expr = Expr::Verbatim(quote_spanned!(name.span()=>
                            ::wp::__private::tie(::wp::__private::adapted::#name(#inner), #call).0
                        ));
                    }
                    return Ok(text);
                }
                let (text, slot) = (self.expr(expr)?, self.tie(expr));
                Ok(format!(
                    "items {text} {}",
                    self.witness(quote!(::wp::__private::Iterable(#slot).next()))
                ))
            }
        }
    }

    fn adaptor(&mut self, call: &mut syn::ExprMethodCall) -> Result<Option<String>> {
        let (name, inner) = (call.method.to_string(), &mut *call.receiver);
        Ok(Some(match (name.as_str(), call.args.first_mut()) {
            ("copied" | "cloned", None) => format!("copied {}", self.sequence(inner)?),
            ("rev" | "enumerate" | "into_iter", None) => {
                format!("{name} {}", self.sequence(inner)?)
            }
            ("step_by" | "skip" | "take", Some(count)) => {
                format!("{name} {} {}", self.sequence(inner)?, self.expr(count)?)
            }
            ("zip", Some(other)) => {
                format!("zip {} {}", self.sequence(inner)?, self.sequence(other)?)
            }
            _ => return Ok(None),
        }))
    }
}
