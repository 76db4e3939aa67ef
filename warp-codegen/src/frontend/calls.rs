//! Calls, all of which are inlined: of functions, of closures, and with a custom derivative.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::elaborate::{Elaborator, Flow, Frame, Source};
use super::parse::parse;
use super::syntax::{Closure, Expr, Line, LocalId, Pattern, Receiver, WitnessId};
use super::typing::MISTYPED;
use super::value::{Place, Step, Val};
use super::{Body, Define, Intrinsic, Witness};
use crate::ir::{Prim, Value};

const MAX_CALL_DEPTH: usize = 128;

#[derive(Clone)]
pub enum Callee {
    Source(Rc<Source>),
    Intrinsic(Intrinsic),
}

/// What a function that is a value runs.
#[derive(Clone)]
pub enum Code {
    Function(Callee),
    /// A closure, and the function that it is written in.
    Closure(Rc<Source>, Rc<Closure>),
}

impl Code {
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Function(Callee::Source(a)), Self::Function(Callee::Source(b))) => {
                Rc::ptr_eq(a, b)
            }
            (Self::Closure(_, a), Self::Closure(_, b)) => Rc::ptr_eq(a, b),
            _ => false,
        }
    }
}

impl Callee {
    /// The body, or the path of a function that hides it.
    pub fn new(define: Define) -> Result<Self, &'static str> {
        Self::of(define())
    }

    pub fn of(body: Body) -> Result<Self, &'static str> {
        Ok(match body {
            Body::Intrinsic(intrinsic) => Self::Intrinsic(intrinsic),
            Body::Unmarked(path) => return Err(path),
            Body::Source(definition) => {
                let (file, witnesses) = (definition.file, definition.witnesses);
                Self::Source(Rc::new(Source { file, syntax: parse(definition.text), witnesses }))
            }
        })
    }
}

/// How a method takes its receiver. A `self` taken by value is a borrow in an impl for `&mut T`.
fn receiver_of(method: &Source) -> Receiver {
    match method.syntax.params.first() {
        Some((_, Pattern::Typed(typing, _)))
            if let Witness::TypeName(name) = method.witnesses[typing.witness]
                && name.starts_with("&mut ") =>
        {
            Receiver::Mutable
        }
        _ => method.syntax.receiver,
    }
}

impl Elaborator {
    pub fn callee(&mut self, id: WitnessId) -> Flow<Callee> {
        let callee = match *self.witness(id) {
            Witness::Callee(define) => {
                self.callees.entry(define as usize).or_insert_with(|| Callee::new(define)).clone()
            }
            Witness::Unmarked(path) => Err(path),
            _ => return self.refuse(id),
        };
        callee.or_else(|path| {
            self.fail(format!(
                "`{path}` needs `#[wp::func]`, or another name than the function that it hides"
            ))
        })
    }

    pub fn call(
        &mut self,
        line: Line,
        callee: WitnessId,
        is_method: bool,
        args: &[Expr],
    ) -> Flow<Val> {
        self.at(line);
        let callee = self.callee(callee)?;
        let mut values = Vec::with_capacity(args.len());
        if is_method {
            let place = self.place(&args[0])?;
            let place = self.followed(place);
            let receiver = match &callee {
                Callee::Source(source) => receiver_of(source),
                Callee::Intrinsic(Intrinsic::BorrowMut) => Receiver::Mutable,
                _ => Receiver::Shared,
            };
            values.push(match receiver {
                Receiver::Mutable => Val::Ref(Rc::new(place)),
                Receiver::Shared => self.shared(place)?,
                Receiver::Value => self.read(&place)?,
            });
        }
        values.extend(self.exprs(&args[values.len()..])?);
        self.at(line);
        self.call_with(callee, values)
    }

    pub fn call_with(&mut self, callee: Callee, args: Vec<Val>) -> Flow<Val> {
        match callee {
            Callee::Source(source) => self.inline(&source, args),
            Callee::Intrinsic(intrinsic) => self.intrinsic(intrinsic, args),
        }
    }

    pub fn inline(&mut self, source: &Rc<Source>, args: Vec<Val>) -> Flow<Val> {
        let syntax = &source.syntax;
        if self.frames.iter().any(|frame| Rc::ptr_eq(&frame.source, source)) {
            // Instances that differ only in a function that they take may share one body.
            let mut takes_function = false;
            args.iter().for_each(|arg| {
                arg.visit(&mut |atom| takes_function |= matches!(atom, Val::Code(_) | Val::Ref(_)))
            });
            if !takes_function || self.frames.len() + 1 >= MAX_CALL_DEPTH {
                return self.fail(format!("`{}` is recursive; write it as a loop", syntax.name));
            }
        }
        self.in_frame(source, FxHashMap::default(), |this| {
            let params = syntax.params.iter().map(|(_, pattern)| pattern);
            match syntax.derivative {
                None => this.run(params, args, &syntax.body),
                Some(derivative) => {
                    let result = this.run(params, args.clone(), &syntax.body)?;
                    this.with_derivative(derivative, args, result)
                }
            }
        })
    }

    fn in_frame(
        &mut self,
        source: &Rc<Source>,
        locals: FxHashMap<LocalId, Place>,
        body: impl FnOnce(&mut Self) -> Flow<Val>,
    ) -> Flow<Val> {
        if self.frames.len() == MAX_CALL_DEPTH {
            return self.fail(format!("calls nest more than {MAX_CALL_DEPTH} deep"));
        }
        let site = self.build.site;
        let caller = (!self.frames.is_empty()).then_some(site);
        self.frames.push(Frame {
            source: source.clone(),
            caller,
            locals,
            labels: FxHashMap::default(),
            computed_lookups: 0,
        });
        let result = body(self);
        self.frames.pop();
        self.build.site = site;
        result
    }

    fn run<'p>(
        &mut self,
        params: impl Iterator<Item = &'p Pattern>,
        args: Vec<Val>,
        body: &Expr,
    ) -> Flow<Val> {
        self.labelled(0, |this| {
            params.zip(args).try_for_each(|(pattern, arg)| this.bind(pattern, arg))?;
            this.expr(body)
        })
    }

    /// The derivative is called on tangents that are zero but have the slopes of the arguments. It
    /// is linear in them, so its own slopes are those that the result should have.
    fn with_derivative(&mut self, derivative: WitnessId, args: Vec<Val>, result: Val) -> Flow<Val> {
        let mut is_plain = true;
        for value in args.iter().chain([&result]) {
            value.visit(&mut |atom| is_plain &= matches!(atom, Val::Scalar(_) | Val::Unset));
        }
        if !is_plain {
            return self.fail("a function with a custom derivative takes and returns values, not arrays, borrows or functions");
        }
        let mut inputs: Vec<_> =
            args.iter().chain([&result]).map(|value| self.detached(value)).collect();
        for arg in &args {
            inputs.push(arg.map_scalars(&mut |x| {
                let zero = self.build.int(self.build.ty(x), 0);
                self.with_slope(zero, x)
            }));
        }
        let derivative = self.callee(derivative)?;
        let tangent = self.call_with(derivative, inputs)?;
        self.with_slopes(&result, &tangent)
    }

    pub fn with_slopes(&mut self, value: &Val, tangent: &Val) -> Flow<Val> {
        let Some([value, tangent]) = Val::unified(value, tangent, &mut self.build) else {
            return self.fail(MISTYPED);
        };
        let mut slopes = Vec::new();
        tangent.collect_scalars(&mut slopes);
        let mut slopes = slopes.into_iter();
        Ok(value.map_scalars(&mut |x| self.with_slope(x, slopes.next().unwrap_or(x))))
    }

    fn with_slope(&mut self, value: Value, slope: Value) -> Value {
        if self.build.ty(value).is_float() {
            self.build.prim(Prim::WithSlope, &[value, slope])
        } else {
            value
        }
    }

    pub fn detached(&mut self, value: &Val) -> Val {
        value.map_scalars(&mut |x| {
            let zero = self.build.int(self.build.ty(x), 0);
            self.with_slope(x, zero)
        })
    }

    pub fn function(&mut self, callee: WitnessId) -> Flow<Val> {
        Ok(Val::group(None, vec![Val::Code(Code::Function(self.callee(callee)?))]))
    }

    pub fn closure(&mut self, closure: &Rc<Closure>) -> Flow<Val> {
        let mut items =
            vec![Val::Code(Code::Closure(self.frame().source.clone(), closure.clone()))];
        for local in &closure.captures {
            let place = self.frame().locals[local].clone();
            items.push(if closure.is_move { self.read(&place)? } else { Val::Ref(Rc::new(place)) });
        }
        Ok(Val::group(None, items))
    }

    /// Calls the function that `place` holds.
    pub fn invoke(&mut self, place: Place, args: Vec<Val>) -> Flow<Val> {
        let place = self.followed(place);
        let items = if let Val::Group(group) = self.shape_at(&place) {
            group.items.clone()
        } else {
            Vec::new()
        };
        let (source, closure) = match items.first() {
            Some(Val::Code(Code::Function(callee))) => return self.call_with(callee.clone(), args),
            Some(Val::Code(Code::Closure(source, closure))) => (source, closure),
            _ => return self.fail("only a closure or a `#[wp::func]` can be called"),
        };
        let captured = closure.captures.iter().zip(1..).map(|(&local, k)| match &items[k] {
            Val::Ref(outer) if !closure.is_move => (local, Place::clone(outer)),
            _ => (local, place.clone().then(Step::Item(k))),
        });
        self.in_frame(source, captured.collect(), |this| {
            this.run(closure.params.iter(), args, &closure.body)
        })
    }
}
