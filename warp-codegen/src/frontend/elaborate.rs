//! The elaborator's state, and its plain expressions.

use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::additions::Additions;
use super::calls::Callee;
use super::flow::{Guard, Target};
use super::stored::{Memory, Variable};
use super::syntax::{Expr, LabelId, Line, LocalId, Syntax, WitnessId};
use super::typing::MISTYPED;
use super::value::{Place, Root, Val};
use super::{Body, Define, Names, RecordKind, Type, Witness};
use crate::Error;
use crate::ir::{
    ArrayId, Builder, Const, Fault, Form, Function, ParamDecl, Prim, Scalar, Signature, Site,
    SiteData, Value, verify,
};

/// The most operations that a kernel has once its calls are inlined and its loops unrolled.
const MAX_VALUES: usize = 1_000_000;
/// The deepest nesting of blocks. Each early exit nests what follows it.
const MAX_DEPTH: usize = 1000;
/// The most expressions that are elaborated, which also bounds work that folds to constants.
const MAX_STEPS: usize = 10 * MAX_VALUES;

/// What a kernel is launched with, as far as its code depends on it.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    /// The type of each. Every scalar in them is a parameter, and so is every extent of an array.
    pub types: &'a [Type],
    /// The form of the grid, and then of each array.
    pub forms: &'a [Form],
    /// For each function, one that returns it.
    pub functions: &'a [Define],
}

/// Why an expression has no value.
pub(super) enum Stop {
    /// Every path through it jumps.
    Jumped,
    Failed(Error),
    /// A variable has turned out to belong in memory, so elaboration starts again.
    Restart,
}

pub(super) type Flow<T> = Result<T, Stop>;

pub struct Source {
    pub file: &'static str,
    pub syntax: Syntax,
    pub witnesses: Vec<Witness>,
}

/// A variable or a temporary.
#[derive(Clone)]
pub(super) struct Cell {
    pub value: Val,
    pub mutable: bool,
    /// The variable, unless it is a temporary.
    pub variable: Option<Variable>,
}

/// A call that is being inlined.
pub(super) struct Frame {
    pub source: Rc<Source>,
    /// The site of the call, unless this is the kernel.
    pub caller: Option<Site>,
    pub locals: FxHashMap<LocalId, Place>,
    pub labels: FxHashMap<LabelId, Target>,
    /// How often this function has indexed a local aggregate with anything but a constant's name.
    pub computed_lookups: usize,
}

#[derive(Clone)]
pub(super) struct KernelArray {
    /// The shape of an element, with a [`Val::Leaf`] for each scalar.
    pub element: Val,
    pub is_writable: bool,
}

pub(super) struct Elaborator {
    pub build: Builder,
    /// The arrays that the launch gives.
    pub arrays: SecondaryMap<ArrayId, Option<KernelArray>>,
    pub memory: Memory,
    pub additions: Additions,
    pub cells: Vec<Cell>,
    pub frames: Vec<Frame>,
    pub guards: Vec<Guard>,
    /// The first cell of the outermost target that has been jumped to since this was last reset.
    pub outermost_jump: usize,
    pub callees: FxHashMap<usize, Result<Callee, &'static str>>,
    /// The large constants, by the address of their witness.
    constants: FxHashMap<usize, Val>,
    steps: usize,
    sites: FxHashMap<SiteData, Site>,
}

/// The IR of `kernel`. Its parameters are the extents of the grid, and then those of each argument.
pub fn elaborate(kernel: Body, arguments: Arguments) -> Result<Function, Error> {
    let Ok(Callee::Source(source)) = Callee::of(kernel) else { panic!("a kernel has a body") };
    let Syntax { name, line, ref params, .. } = source.syntax;
    let mut memory = Memory::default();
    let mut additions = Additions::default();
    let mut callees = FxHashMap::default();
    loop {
        let signature = Signature::new(name, arguments.forms[0].rank(), source.file, line);
        let mut elaborator = Elaborator {
            build: Builder::new(Arc::new(signature)),
            arrays: SecondaryMap::new(),
            memory,
            additions,
            cells: Vec::new(),
            frames: Vec::new(),
            guards: Vec::new(),
            outermost_jump: usize::MAX,
            callees,
            constants: FxHashMap::default(),
            steps: 0,
            sites: FxHashMap::default(),
        };
        let mut rest = Arguments { forms: &arguments.forms[1..], ..arguments };
        let declare =
            |((name, _), ty): (&(&str, _), _)| elaborator.declare(name, ty, None, &mut rest);
        let args = params.iter().zip(arguments.types).map(declare).collect();
        match elaborator.inline(&source, args) {
            Ok(_) | Err(Stop::Jumped) => {
                let function = verified(elaborator.build.finish())?;
                if !elaborator.additions.find_shared(&function) {
                    return Ok(function);
                }
            }
            Err(Stop::Failed(error)) => return Err(error),
            Err(Stop::Restart) => {}
        }
        memory = elaborator.memory.restarted();
        additions = elaborator.additions.restarted();
        callees = elaborator.callees;
    }
}

/// The back ends trust the types in the IR, so a slip of the elaborator must stop here.
fn verified(function: Function) -> Result<Function, Error> {
    match verify(&function) {
        Ok(()) => Ok(function),
        Err(cause) => {
            let cause = format!("it cannot be translated faithfully: {cause}");
            Err(Error::at(&function.signature, Site::default(), cause))
        }
    }
}

impl Elaborator {
    /// An argument. `is_mutable` says which kind of borrow it is reached through, if any.
    fn declare(
        &mut self,
        name: &str,
        ty: &Type,
        is_mutable: Option<bool>,
        rest: &mut Arguments,
    ) -> Val {
        let signature = Arc::make_mut(&mut self.build.signature);
        match ty {
            Type::Scalar(ty) => {
                let param =
                    signature.params.push(ParamDecl { name: name.to_owned(), ty: ty.computed() });
                Val::Scalar(self.build.param(param))
            }
            Type::List(item, len) => Val::group(
                None,
                (0..*len)
                    .map(|k| self.declare(&format!("{name}.{k}"), item, is_mutable, rest))
                    .collect(),
            ),
            Type::Record(record) => {
                let items = record.fields.iter().enumerate().map(|(k, (_, ty))| {
                    let field = record.names.and_then(|names| names.fields.get(k));
                    let name = field
                        .map_or_else(|| format!("{name}.{k}"), |field| format!("{name}.{field}"));
                    self.declare(&name, ty, is_mutable, rest)
                });
                Val::group(record.names, items.collect())
            }
            Type::Array(element) => {
                let (form, mut leaves) =
                    (*rest.forms.split_off_first().expect("each array has a form"), 0..);
                let array = signature.add_formed(name, element.element(), form);
                let element = Val::of_type(element, &mut |_| Val::Leaf(leaves.next().unwrap_or(0)));
                self.arrays[array] =
                    Some(KernelArray { element, is_writable: is_mutable == Some(true) });
                Val::Array(array)
            }
            Type::Shared(inner) => self.declare(name, inner, Some(false), rest),
            Type::Mutable(inner) => {
                match self.declare(name, inner, is_mutable.or(Some(true)), rest) {
                    array @ Val::Array(_) => array,
                    // Only its arrays can be written: anything else would change for one thread alone.
                    other => Val::Ref(Rc::new(Place::cell(self.new_cell(other, false)))),
                }
            }
            Type::Function => {
                let maker =
                    Callee::new(*rest.functions.split_off_first().expect("each function is named"));
                maker.ok().and_then(|it| self.call_with(it, Vec::new()).ok()).unwrap_or(Val::Unset)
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

    /// The error for a witness that is not of the kind that the text needs.
    pub fn refuse<T>(&mut self, id: WitnessId) -> Flow<T> {
        let source = self.frame().source.clone();
        let Witness::Refused { line, cause } = &source.witnesses[id] else {
            return self.fail("the macros' output does not fit this compiler");
        };
        self.at(*line);
        self.fail(cause)
    }

    /// Makes `line` of the present function the site of what is built next.
    pub fn at(&mut self, line: Line) {
        let frame = self.frame();
        let data = SiteData { file: frame.source.file, line, caller: frame.caller };
        let sites = &mut Arc::make_mut(&mut self.build.signature).sites;
        self.build.site = *self.sites.entry(data).or_insert_with(|| sites.push(data));
    }

    pub fn new_cell(&mut self, value: Val, mutable: bool) -> usize {
        self.cells.push(Cell { value, mutable, variable: None });
        self.cells.len() - 1
    }

    pub fn constant(&mut self, id: WitnessId) -> Flow<Val> {
        const LARGE: usize = 16;
        let source = self.frame().source.clone();
        let Witness::Const(ty, bits) = &source.witnesses[id] else { return self.refuse(id) };
        let key = (bits.len() > LARGE).then(|| bits.as_ptr().addr());
        if let Some(known) = key.and_then(|key| self.constants.get(&key)) {
            return Ok(known.clone());
        }
        let value = self.constant_of(ty, &mut bits.iter().copied());
        self.constants.extend(key.map(|key| (key, value.clone())));
        Ok(value)
    }

    fn constant_of(&mut self, ty: &Type, bits: &mut impl Iterator<Item = u64>) -> Val {
        Val::of_type(ty, &mut |atom| match atom {
            Type::Scalar(ty) => {
                let bits = bits.next().expect("each leaf has bits");
                Val::Scalar(self.build.constant(Const::from_bits(ty.computed(), bits)))
            }
            Type::Shared(inner) => self.constant_of(inner, bits),
            _ => Val::Unset,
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
        if self.build.values().count().saturating_add(more) > MAX_VALUES || self.steps > MAX_STEPS {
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
        self.steps += 1;
        self.make_room(0)?;
        Ok(match expr {
            Expr::Const(id) => self.constant(*id)?,
            Expr::Local(_)
            | Expr::Ambiguous(_)
            | Expr::Field { .. }
            | Expr::Index { .. }
            | Expr::Deref(..) => {
                let place = self.place(expr)?;
                self.read(&place)?
            }
            Expr::Typed(typing, inner) => {
                let value = self.expr(inner)?;
                self.check_type(*typing, &value)?;
                value
            }
            Expr::Borrow(place) => {
                let place = self.place(place)?;
                self.shared(place)?
            }
            Expr::Function(callee) => self.function(*callee)?,
            Expr::Closure(closure) => self.closure(closure)?,
            Expr::Invoke { line, function, args } => {
                let (function, args) = (self.place(function)?, self.exprs(args)?);
                self.at(*line);
                self.invoke(function, args)?
            }
            Expr::Match { line, value, arms } => {
                let place = self.place(value)?;
                self.at(*line);
                self.choose(&place, arms)?
            }
            Expr::Try(option) => {
                let (option, target) = (self.expr(option)?, self.frame().labels[&0]);
                self.unwrap_or_jump(option, target, true)?
            }
            Expr::Discard => Val::Unset,
            Expr::BorrowMut(place) => Val::Ref(Rc::new(self.place(place)?)),
            Expr::Items(items) => Val::group(None, self.exprs(items)?),
            Expr::Repeat { item, len } => {
                let Witness::Const(_, bits) = self.witness(*len) else {
                    return self.refuse(*len);
                };
                let len = bits[0] as usize;
                self.make_room(len)?;
                Val::group(None, vec![self.expr(item)?; len])
            }
            Expr::Struct { ty, name, fields, base } => {
                self.construct(*ty, name, fields, base.as_deref())?
            }
            Expr::Cast { value, ty } => {
                let &Witness::Type(Type::Scalar(ty)) = self.witness(*ty) else {
                    return self.fail("only numbers can be cast in kernels");
                };
                let value = self.expr(value)?;
                let value = self.discriminant(&value)?.map_or_else(|| self.scalar_of(value), Ok)?;
                Val::Scalar(if self.build.ty(value) == ty.computed() {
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
                if let [Expr::Typed(left, _), Expr::Typed(right, _)] = **operands {
                    self.check_comparable([left, right], &a)?;
                }
                Val::Scalar(self.compare(*comparison, a, b)?)
            }
            Expr::Assign { line, operator, place, value } => {
                let value = self.expr(value)?;
                self.assign_to(*line, *operator, place, value)?;
                Val::unit()
            }
            Expr::Let { pattern, init, otherwise } => {
                self.declare_variables(pattern, init.as_deref(), otherwise.as_deref())?;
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
            Expr::Panic(message) => return Err(self.panic(message)?),
            Expr::Print(message) => self.print(message)?,
        })
    }

    fn assign_to(
        &mut self,
        line: Line,
        operator: Option<WitnessId>,
        place: &Expr,
        value: Val,
    ) -> Flow<()> {
        match (place, value) {
            (Expr::Discard, _) => Ok(()),
            (Expr::Items(places), Val::Group(parts)) if parts.names.is_none() => places
                .iter()
                .zip(&parts.items)
                .try_for_each(|(place, part)| self.assign_to(line, operator, place, part.clone())),
            (Expr::Items(_), _) => self.fail(MISTYPED),
            (_, value) => {
                let place = self.place(place)?;
                self.at(line);
                self.assign(operator, place, value)
            }
        }
    }

    /// What `as` makes of an enum.
    fn discriminant(&mut self, value: &Val) -> Flow<Option<Value>> {
        let Val::Group(group) = value else { return Ok(None) };
        let (RecordKind::Tried(_), Some(variants)) = (group.kind(), group.variants()) else {
            return self.fail("`as` in a kernel takes a number, or an enum that has only unit variants and no generics");
        };
        let mut number = self.build.int(Scalar::I64, 0);
        for (k, (_, discriminant)) in variants.iter().enumerate() {
            let (is_variant, own) =
                (self.is_variant(group, k), self.build.int(Scalar::I64, *discriminant));
            number = self.build.select(is_variant, own, number);
        }
        Ok(Some(number))
    }

    /// `&place`.
    pub fn shared(&mut self, place: Place) -> Flow<Val> {
        match (&place.root, self.shape_at(&place)) {
            (Root::Stored(_), Val::Group(_)) => Ok(Val::Ref(Rc::new(place))),
            _ => self.read(&place),
        }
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
        self.build.check(holds, Fault::Message(message.into()), []);
    }

    fn construct(
        &mut self,
        ty: WitnessId,
        name: &str,
        fields: &[(&str, Expr)],
        base: Option<&Expr>,
    ) -> Flow<Val> {
        let &Witness::Names(ty) = self.witness(ty) else { return self.refuse(ty) };
        let variant = ty.variants.iter().position(|(variant, _)| variant.name == name);
        if variant.is_none() && !ty.variants.is_empty() {
            return self.fail(format!(
                "`{}` has no variant `{name}`; use the variant's own name",
                ty.name
            ));
        }
        let names = variant.map_or(ty, |k| &ty.variants[k].0);
        let given: Vec<_> = fields.iter().map(|(_, expr)| self.expr(expr)).collect::<Flow<_>>()?;
        let mut items = match base.map(|base| self.expr(base)).transpose()? {
            Some(Val::Group(base)) if Names::agree(base.names, Some(names)) => base.items.clone(),
            Some(_) => return self.fail(MISTYPED),
            None => vec![Val::Unset; names.fields.len()],
        };
        for ((name, _), value) in fields.iter().zip(given) {
            let Some(position) = names.fields.iter().position(|field| field == name) else {
                return self.fail(format!("`{}` has no field `{name}`", names.name));
            };
            items[position] = value;
        }
        if base.is_none() && fields.len() != names.fields.len() {
            return self.fail(format!(
                "`{name}` does not construct a `{}`; a function needs a name in lower case, and a constant one in capitals",
                ty.name
            ));
        }
        Ok(match variant {
            Some(k) => self.variant(ty, k, items),
            None => Val::group(Some(ty), items),
        })
    }

    /// Variant `k` of an enum.
    pub fn variant(&mut self, ty: &'static Names, k: usize, fields: Vec<Val>) -> Val {
        let mut items = vec![Val::Unset; 1 + ty.variants.len()];
        items[0] = Val::Scalar(self.build.int(Scalar::U32, k as u64));
        items[1 + k] = Val::group(Some(&ty.variants[k].0), fields);
        Val::group(Some(ty), items)
    }

    pub fn and(&mut self, a: Value, b: Value) -> Value {
        self.build.prim(Prim::And, &[a, b])
    }
}
