//! Expressions. Each method returns the text of one, and turns it into its shadow in place.

use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprBinary, ExprCast, ExprStruct, ExprUnary, Lit, Result, UnOp};

use super::calls::is_associated;
use super::native::is_literal;
use super::operators::{Operator, binary_operator, unary_operator};
use super::pattern::{is_capitalised, last_name};
use super::typing::Depth;
use super::{Translation, line, list, member_name, self_name, unsupported};

impl Translation {
    pub fn exprs<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e mut Expr>,
    ) -> Result<Vec<String>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    pub fn expr(&mut self, expr: &mut Expr) -> Result<String> {
        if is_constant(expr) {
            return Ok(self.constant(expr));
        }
        Ok(match expr {
            Expr::Path(path) => {
                if path.path.is_ident("self") {
                    path.path = self_name().into();
                }
                let name = path.path.get_ident().filter(|_| path.qself.is_none());
                match (name.and_then(|name| self.variable(name)), last_name(&path.path)) {
                    (Some(variable), _) => variable,
                    (None, name) if name == "None" => {
                        format!("struct {} None [ ] [ ]", self.names_witness(expr))
                    }
                    (None, name) if is_capitalised(name) => self.constant(expr),
                    (None, name) if is_associated(path) => {
                        let mut twin = path.clone();
                        twin.path.segments.last_mut().expect("a path has a segment").ident =
                            crate::func::twin_name(name);
                        let slot = self.tie(expr);
                        format!(
                            "function {}",
                            self.witness(quote!(::wp::__private::method_callee(#slot, #twin)))
                        )
                    }
                    _ => format!("function {}", self.free_function(expr)),
                }
            }
            Expr::Infer(_) => "_".to_owned(),
            Expr::Paren(inner) => self.expr(&mut inner.expr)?,
            Expr::Tuple(tuple) => format!("items {}", list(self.exprs(&mut tuple.elems)?)),
            Expr::Array(array) => format!("items {}", list(self.exprs(&mut array.elems)?)),
            Expr::Repeat(repeat) => {
                let len = &repeat.len;
                let len = self.witness(quote!(::wp::__private::length(#len)));
                format!("repeat {} {len}", self.expr(&mut repeat.expr)?)
            }
            Expr::Struct(record) => {
                let (name, parts) = (last_name(&record.path).clone(), self.struct_parts(record)?);
                format!("struct {} {name} {parts}", self.names_witness(expr))
            }
            Expr::Field(field) => {
                let at = line(field.dot_token.span);
                let base = self.with_type(&mut field.base, Depth::Outermost)?;
                format!("field {at} typed {base} {}", member_name(&field.member))
            }
            Expr::Index(index) => {
                let at = line(index.bracket_token.span.open());
                format!(
                    "index {at} {} {}",
                    self.expr(&mut index.expr)?,
                    self.expr(&mut index.index)?
                )
            }
            Expr::Reference(borrow) if borrow.mutability.is_some() => {
                format!("borrow_mut {}", self.expr(&mut borrow.expr)?)
            }
            Expr::Reference(borrow) => format!("borrow {}", self.expr(&mut borrow.expr)?),
            Expr::Cast(cast) => {
                let value = self.cast_operand(cast)?;
                format!("cast {value} {}", self.type_witness(expr))
            }
            Expr::Unary(unary) => self.unary(unary)?,
            Expr::Binary(binary) => self.binary(binary)?,
            Expr::Assign(assign) => {
                if matches!(*assign.left, Expr::Struct(_) | Expr::Call(_)) {
                    return unsupported(
                        &assign.left,
                        "assignment to a struct's pattern",
                        "use `let`, and assign each part",
                    );
                }
                let at = line(assign.eq_token.span);
                format!(
                    "assign {at} [ ] {} {}",
                    self.expr(&mut assign.left)?,
                    self.expr(&mut assign.right)?
                )
            }
            Expr::Call(_) => self.call(expr)?,
            Expr::MethodCall(_) => self.method_call(expr)?,
            _ => self.control(expr)?,
        })
    }

    /// rustc evaluates a constant, in the witness.
    fn constant(&mut self, expr: &mut Expr) -> String {
        let (value, span) = (expr.to_token_stream(), expr.span());
        let slot = self.tie(expr);
        let at = line(span);
        format!(
            "const {}",
            self.witness(quote_spanned!(span=> ::wp::__private::constant(#slot, #value, #at)))
        )
    }

    pub fn names_witness(&mut self, expr: &mut Expr) -> usize {
        let (span, slot) = (expr.span(), self.tie(expr));
        let at = line(span);
        // An error is reported on the argument, so that needs tokens with the user's span.
        self.witness(quote_spanned!(span=> ::wp::__private::names_of(*&(#slot), #at)))
    }

    fn type_witness(&mut self, expr: &mut Expr) -> usize {
        let (span, slot) = (expr.span(), self.tie(expr));
        self.witness(quote_spanned!(span=> ::wp::__private::type_of(#slot)))
    }

    fn cast_operand(&mut self, cast: &mut ExprCast) -> Result<String> {
        let text = self.expr(&mut cast.expr)?;
        super::native::shield(&mut cast.expr);
        Ok(text)
    }

    fn struct_parts(&mut self, record: &mut ExprStruct) -> Result<String> {
        let mut fields = Vec::new();
        for field in &mut record.fields {
            field.colon_token.get_or_insert_default();
            fields.push(format!("{} {}", member_name(&field.member), self.expr(&mut field.expr)?));
        }
        Ok(format!("{} {}", list(fields), list(self.exprs(record.rest.as_deref_mut())?)))
    }

    fn unary(&mut self, unary: &mut ExprUnary) -> Result<String> {
        let Some(operator) = unary_operator(&unary.op) else {
            return Ok(format!("deref {}", self.with_type(&mut unary.expr, Depth::Outermost)?));
        };
        let span = unary.op.span();
        let operand = self.expr(&mut unary.expr)?;
        let (slot, method) = (self.tie(&mut unary.expr), operator.witness_method(span));
        let callee = self.witness(quote_spanned!(span=> ::wp::__private::Operand(#slot).#method()));
        Ok(format!("call {} {callee} [ {operand} ]", line(span)))
    }

    fn binary(&mut self, binary: &mut ExprBinary) -> Result<String> {
        let span = binary.op.span();
        if matches!(binary.op, BinOp::Eq(_) | BinOp::Ne(_))
            && !is_literal(&binary.left)
            && !is_literal(&binary.right)
        {
            let left = self.with_type(&mut binary.left, Depth::Whole)?;
            let right = self.with_type(&mut binary.right, Depth::Whole)?;
            let comparison = binary.op.to_token_stream();
            return Ok(format!("compare {} {comparison} typed {left} typed {right}", line(span)));
        }
        let (at, left, right) =
            (line(span), self.expr(&mut binary.left)?, self.expr(&mut binary.right)?);
        let Some(operator) = binary_operator(&binary.op) else {
            let mut flag = |value: bool| {
                self.witness(
                    quote!(::wp::__private::constant(::core::marker::PhantomData, #value, #at)),
                )
            };
            return Ok(match binary.op {
                BinOp::And(_) => format!("if {at} {left} {right} const {}", flag(false)),
                BinOp::Or(_) => format!("if {at} {left} const {} {right}", flag(true)),
                comparison => {
                    format!("compare {at} {} {left} {right}", comparison.to_token_stream())
                }
            });
        };
        let (a, b, method) = (
            self.tie(&mut binary.left),
            self.tie(&mut binary.right),
            operator.witness_method(span),
        );
        let callee =
            self.witness(quote_spanned!(span=> ::wp::__private::Operands(#a, #b).#method()));
        Ok(match operator {
            Operator { assigns: true, .. } => format!("assign {at} [ {callee} ] {left} {right}"),
            Operator { .. } => format!("call {at} {callee} [ {left} {right} ]"),
        })
    }
}

/// Whether `expr` must be evaluated whole. A literal takes its type from a cast, and its range
/// from a minus sign.
fn is_constant(expr: &Expr) -> bool {
    match expr {
        Expr::Lit(literal) => {
            matches!(literal.lit, Lit::Int(_) | Lit::Float(_) | Lit::Bool(_) | Lit::Byte(_))
        }
        Expr::Unary(ExprUnary { op: UnOp::Neg(_), expr, .. })
        | Expr::Cast(ExprCast { expr, .. }) => is_literal(expr),
        Expr::Const(_) => true,
        _ => false,
    }
}
