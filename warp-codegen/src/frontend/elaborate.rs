//! The elaborator's state, and its calls, patterns and plain expressions.

use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;

use super::flow::{Guard, Target};
use super::parse::parse;
use super::syntax::{Expr, LabelId, Line, LocalId, Pattern, Syntax, WitnessId};
use super::value::{Place, Val};
use super::{Body, Define, Intrinsic, Type, Witness};
use crate::Error;
use crate::ir::{
    ArrayId, Builder, Const, Fault, Function, ParamDecl, Signature, Site, SiteData, Value,
};

/// The most operations that a kernel has once its calls are inlined and its loops unrolled.
const MAX_VALUES: usize = 1_000_000;
/// The deepest nesting of blocks. Each early exit nests what follows it.
const MAX_DEPTH: usize = 1000;
const MAX_CALL_DEPTH: usize = 128;

/// What a kernel is launched with, as far as its code depends on it.
pub enum Argument {
    /// A value. Each of its leaves is a parameter.
    Value(Type),
    /// An array. Each of its extents is a parameter.
    Array {
        /// The type of its elements.
        element: Type,
        /// The number of its axes.
        rank: usize,
        /// Whether it is borrowed mutably.
        is_writable: bool,
    },
}

/// Why an expression has no value.
pub(super) enum Stop {
    /// Every path through it jumps.
    Jumped,
    Failed(Error),
}

pub(super) type Flow<T> = Result<T, Stop>;

pub(super) struct Source {
    pub file: &'static str,
    pub syntax: Syntax,
    pub witnesses: Vec<Witness>,
}

#[derive(Clone)]
pub(super) enum Callee {
    Source(Rc<Source>),
    Intrinsic(Intrinsic),
}

/// A variable or a temporary.
#[derive(Clone)]
pub(super) struct Cell {
    pub value: Val,
    pub mutable: bool,
}

/// A call that is being inlined.
pub(super) struct Frame {
    pub source: Rc<Source>,
    /// The site of the call, unless this is the kernel.
    caller: Option<Site>,
    pub locals: FxHashMap<LocalId, usize>,
    pub labels: FxHashMap<LabelId, Target>,
    /// How often this function has indexed a local aggregate with anything but a constant's name.
    pub computed_lookups: usize,
}

pub(super) struct KernelArray {
    /// The shape of an element, with a [`Val::Leaf`] for each scalar.
    pub element: Val,
    pub is_writable: bool,
}

pub(super) struct Elaborator {
    pub build: Builder,
    pub arrays: PrimaryMap<ArrayId, KernelArray>,
    pub cells: Vec<Cell>,
    pub frames: Vec<Frame>,
    pub guards: Vec<Guard>,
    /// The first cell of the outermost target that has been jumped to since this was last reset.
    pub outermost_jump: usize,
    callees: FxHashMap<usize, Callee>,
    sites: FxHashMap<SiteData, Site>,
}

/// The IR of `kernel`, for a grid of `rank` axes and these arguments.
///
/// Its parameters are the extents of the grid and then those of each argument in turn.
pub fn elaborate(kernel: Define, rank: usize, arguments: &[Argument]) -> Result<Function, Error> {
    let Callee::Source(source) = Callee::new(kernel) else { panic!("a kernel has a body") };
    let Syntax { name, line, ref params, .. } = source.syntax;
    let mut elaborator = Elaborator {
        build: Builder::new(Arc::new(Signature::new(name, rank, source.file, line))),
        arrays: PrimaryMap::new(),
        cells: Vec::new(),
        frames: Vec::new(),
        guards: Vec::new(),
        outermost_jump: usize::MAX,
        callees: FxHashMap::default(),
        sites: FxHashMap::default(),
    };
    let args = params
        .iter()
        .zip(arguments)
        .map(|((name, _), arg)| elaborator.declare(name, arg))
        .collect();
    match elaborator.inline(&source, args) {
        Ok(_) | Err(Stop::Jumped) => Ok(elaborator.build.finish()),
        Err(Stop::Failed(error)) => Err(error),
    }
}

impl Callee {
    fn new(define: Define) -> Self {
        match define() {
            Body::Intrinsic(intrinsic) => Self::Intrinsic(intrinsic),
            Body::Source(definition) => {
                let (file, witnesses) = (definition.file, definition.witnesses);
                Self::Source(Rc::new(Source { file, syntax: parse(definition.text), witnesses }))
            }
        }
    }
}

impl Elaborator {
    fn declare(&mut self, name: &str, argument: &Argument) -> Val {
        let mut leaves = 0..;
        match argument {
            Argument::Value(ty) => Val::of_type(ty, &mut |scalar| {
                let name = match (ty, leaves.next()) {
                    (Type::List(..) | Type::Record(_), Some(leaf)) => format!("{name}.{leaf}"),
                    _ => name.to_owned(),
                };
                let param = Arc::make_mut(&mut self.build.signature)
                    .params
                    .push(ParamDecl { name, ty: scalar });
                Val::Scalar(self.build.param(param))
            }),
            Argument::Array { element, rank, is_writable } => {
                Arc::make_mut(&mut self.build.signature).add_array(name, element.element(), *rank);
                let element = Val::of_type(element, &mut |_| Val::Leaf(leaves.next().unwrap_or(0)));
                Val::Array(self.arrays.push(KernelArray { element, is_writable: *is_writable }))
            }
        }
    }

    /// An error at the present site.
    pub fn fail<T>(&self, cause: impl Display) -> Flow<T> {
        Err(Stop::Failed(Error::at(&self.build.signature, self.build.site, cause)))
    }

    pub fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("a function is being elaborated")
    }

    pub fn witness(&self, id: WitnessId) -> &Witness {
        &self.frames[self.frames.len() - 1].source.witnesses[id]
    }

    /// Makes `line` of the present function the site of what is built next.
    pub fn at(&mut self, line: Line) {
        let frame = self.frame();
        let data = SiteData { file: frame.source.file, line, caller: frame.caller };
        let sites = &mut Arc::make_mut(&mut self.build.signature).sites;
        self.build.site = *self.sites.entry(data).or_insert_with(|| sites.push(data));
    }

    pub fn callee(&mut self, id: WitnessId) -> Flow<Callee> {
        match *self.witness(id) {
            Witness::Callee(define) => Ok(self
                .callees
                .entry(define as usize)
                .or_insert_with(|| Callee::new(define))
                .clone()),
            Witness::Unmarked(path) => self.fail(format!("`{path}` needs `#[wp::func]`")),
            _ => unreachable!("a call names a callee"),
        }
    }

    pub fn new_cell(&mut self, value: Val, mutable: bool) -> usize {
        self.cells.push(Cell { value, mutable });
        self.cells.len() - 1
    }

    pub fn inline(&mut self, source: &Rc<Source>, args: Vec<Val>) -> Flow<Val> {
        let name = source.syntax.name;
        if self.frames.iter().any(|frame| Rc::ptr_eq(&frame.source, source)) {
            return self.fail(format!("`{name}` is recursive; write it as a loop"));
        }
        if self.frames.len() == MAX_CALL_DEPTH {
            return self.fail(format!("calls nest more than {MAX_CALL_DEPTH} deep"));
        }
        let site = self.build.site;
        self.frames.push(Frame {
            source: source.clone(),
            caller: (!self.frames.is_empty()).then_some(site),
            locals: FxHashMap::default(),
            labels: FxHashMap::default(),
            computed_lookups: 0,
        });
        let result = self.labelled(0, |this| {
            for ((_, pattern), arg) in source.syntax.params.iter().zip(args) {
                this.bind(pattern, arg)?;
            }
            this.expr(&source.syntax.body)
        });
        self.frames.pop();
        self.build.site = site;
        result
    }

    pub fn bind(&mut self, pattern: &Pattern, value: Val) -> Flow<()> {
        match pattern {
            Pattern::Ignore => {}
            Pattern::Bind { local, mutable } => {
                let is_unset = matches!(value, Val::Unset);
                let cell = self.new_cell(value, *mutable || is_unset);
                self.frame().locals.insert(*local, cell);
            }
            Pattern::Deref(inner) => {
                let value = self.referent(value)?;
                self.bind(inner, value)?;
            }
            Pattern::Fields(fields) => {
                for (name, inner) in fields {
                    let field = match &value {
                        Val::Ref(place) => {
                            Val::Ref(Rc::new(self.field(Place::clone(place), name)?))
                        }
                        Val::Group(group) if let Some(k) = group.position(name) => {
                            group.items[k].clone()
                        }
                        Val::Unset => Val::Unset,
                        _ => return self.fail(format!("this value has no field `{name}`")),
                    };
                    self.bind(inner, field)?;
                }
            }
        }
        Ok(())
    }

    pub fn constant(&mut self, id: WitnessId) -> Val {
        let source = self.frame().source.clone();
        let Witness::Const(ty, bits) = &source.witnesses[id] else {
            unreachable!("it is a constant")
        };
        let mut bits = bits.iter().copied();
        Val::of_type(ty, &mut |ty| {
            Val::Scalar(
                self.build.constant(Const::from_bits(ty, bits.next().expect("each leaf has bits"))),
            )
        })
    }

    /// The number or boolean that `value` is or refers to.
    pub fn scalar_of(&mut self, value: Val) -> Flow<Value> {
        match self.referent(value)? {
            Val::Scalar(value) => Ok(value),
            _ => self.fail("this operation is available in kernels only on numbers and booleans"),
        }
    }

    pub fn scalar(&mut self, expr: &Expr) -> Flow<Value> {
        let value = self.expr(expr)?;
        self.scalar_of(value)
    }

    pub fn exprs(&mut self, exprs: &[Expr]) -> Flow<Vec<Val>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    /// Fails if the kernel would be too large with `more` operations.
    pub fn make_room(&self, more: usize) -> Flow<()> {
        if self.build.values().count().saturating_add(more) > MAX_VALUES {
            return self.fail(format!(
                "the kernel has more than {MAX_VALUES} operations once its calls are inlined"
            ));
        }
        if self.build.depth() > MAX_DEPTH {
            return self
                .fail(format!("branches, loops and early exits nest more than {MAX_DEPTH} deep"));
        }
        Ok(())
    }

    pub fn expr(&mut self, expr: &Expr) -> Flow<Val> {
        self.make_room(0)?;
        Ok(match expr {
            Expr::Const(id) => self.constant(*id),
            Expr::Local(_)
            | Expr::Ambiguous(_)
            | Expr::Field { .. }
            | Expr::Index { .. }
            | Expr::Deref(_) => {
                let place = self.place(expr)?;
                self.read(&place)?
            }
            Expr::BorrowMut(place) => Val::Ref(Rc::new(self.place(place)?)),
            Expr::Items(items) => Val::group(None, self.exprs(items)?),
            Expr::Repeat { item, len } => {
                let Witness::Const(_, bits) = self.witness(*len) else {
                    unreachable!("a length is a constant")
                };
                let len = bits[0] as usize;
                self.make_room(len)?;
                Val::group(None, vec![self.expr(item)?; len])
            }
            Expr::Struct { ty, fields, base } => self.construct(*ty, fields, base.as_deref())?,
            Expr::Cast { value, ty } => {
                let &Witness::Type(Type::Scalar(ty)) = self.witness(*ty) else {
                    return self.fail("only numbers can be cast in kernels");
                };
                let value = self.scalar(value)?;
                Val::Scalar(if self.build.ty(value) == ty {
                    value
                } else {
                    self.build.cast(value, ty)
                })
            }
            Expr::Call { line, callee, is_method, args } => {
                self.call(*line, *callee, *is_method, args)?
            }
            Expr::Compare { line, comparison, operands } => {
                let (a, b) = (self.expr(&operands[0])?, self.expr(&operands[1])?);
                self.at(*line);
                Val::Scalar(self.compare(*comparison, a, b)?)
            }
            Expr::Assign { line, operator, place, value } => {
                let (value, place) = (self.expr(value)?, self.place(place)?);
                self.at(*line);
                self.assign(*operator, place, value)?;
                Val::unit()
            }
            Expr::Let { pattern, init } => {
                let value = init.as_ref().map_or(Ok(Val::Unset), |init| self.expr(init))?;
                self.bind(pattern, value)?;
                Val::unit()
            }
            Expr::Block(exprs) => self.block(exprs)?,
            Expr::If { line, cond, branches } => {
                let cond = self.scalar(cond)?;
                self.at(*line);
                self.branch(cond, |this, outcome| this.expr(&branches[usize::from(!outcome)]))?
            }
            Expr::Labelled { label, body } => self.labelled(*label, |this| this.expr(body))?,
            Expr::Loop(repeat) => self.repeat(repeat)?,
            Expr::Jump { label, value } => {
                let (value, target) = (self.expr(value)?, self.frame().labels[label]);
                return Err(self.jump(target, value));
            }
            Expr::Assert { line, message, cond } => {
                let &Witness::Text(message) = self.witness(*message) else {
                    unreachable!("it is text")
                };
                let holds = self.scalar(cond)?;
                self.at(*line);
                self.require(holds, message);
                Val::unit()
            }
        })
    }

    fn block(&mut self, exprs: &[Expr]) -> Flow<Val> {
        let (last, statements) = exprs.split_last().expect("a block ends with its value");
        for statement in statements {
            let cells = self.cells.len();
            self.expr(statement)?;
            if !matches!(statement, Expr::Let { .. }) {
                self.cells.truncate(cells);
            }
        }
        self.expr(last)
    }

    /// Adds a check that `message` describes in full.
    pub fn require(&mut self, holds: Value, message: &str) {
        let nothing = self.build.index(0);
        self.build.check(holds, Fault::Message(message.into()), [nothing; 2]);
    }

    fn construct(
        &mut self,
        ty: WitnessId,
        fields: &[(&str, Expr)],
        base: Option<&Expr>,
    ) -> Flow<Val> {
        let Witness::Type(Type::Record(record)) = self.witness(ty) else {
            return self.fail("only structs can be constructed in kernels");
        };
        let record = record.clone();
        let given: Vec<_> = fields.iter().map(|(_, expr)| self.expr(expr)).collect::<Flow<_>>()?;
        let mut items = match base.map(|base| self.expr(base)).transpose()? {
            Some(Val::Group(base)) => base.items.clone(),
            _ => vec![Val::Unset; record.fields.len()],
        };
        for ((name, _), value) in fields.iter().zip(given) {
            let position = record.fields.iter().position(|field| field.name == *name);
            let Some(position) = position else {
                return self.fail("a function that is called in a kernel needs a lower-case name");
            };
            items[position] = value;
        }
        Ok(Val::group(Some(record), items))
    }

    fn call(&mut self, line: Line, callee: WitnessId, is_method: bool, args: &[Expr]) -> Flow<Val> {
        self.at(line);
        let callee = self.callee(callee)?;
        let mut values = Vec::with_capacity(args.len());
        if is_method {
            let receiver = self.place(&args[0])?;
            let receiver = self.followed(receiver);
            values.push(match &callee {
                Callee::Source(source) if source.syntax.borrows_self_mutably => {
                    Val::Ref(Rc::new(receiver))
                }
                _ => self.read(&receiver)?,
            });
        }
        values.extend(self.exprs(&args[values.len()..])?);
        self.at(line);
        match callee {
            Callee::Source(source) => self.inline(&source, values),
            Callee::Intrinsic(intrinsic) => self.intrinsic(intrinsic, values),
        }
    }
}
