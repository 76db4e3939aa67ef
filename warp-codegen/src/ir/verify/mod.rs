//! Checks the invariants of the IR:
//!
//! - Every value, parameter, array, axis, site, trail and format that is named exists.
//! - Extents and strides are `u64`. Leaves are aligned, inside their element and apart.
//! - A local array or a table holds plain scalars, and nothing writes a table.
//! - Each value is defined once, and used only after that, in the same block or one inside it.
//! - No value is a half. The operands of a primitive or an atomic have types that fit it.
//! - Conditions are `bool`. Indices, limits, steps and journal positions are `u64`.
//! - An address has one index for each axis (or just one, after lowering), names a leaf that
//!   exists, and is read and written with that leaf's type.
//! - A block yields one value of the right type for each result or piece of loop state.
//! - A descending loop has no early exit.
//! - A slot is saved before it is restored, and always has the same type.
//!
//! It does not check what only a run shows, such as that a step lies within its trail.

mod signature;

use cranelift_entity::{EntityRef, EntitySet};
use rustc_hash::FxHashMap;

use super::names::Names;
use super::{
    Address, ArrayDecl, ArrayId, Block, Const, Def, Fault, Function, Inst, Loop, Op, Order, Param,
    Prim, Scalar, Site, Slot, Storage, Trail, Update, Value,
};

/// The first broken invariant of `function`, described with its source position. Values have the
/// names that they have when it is printed.
pub fn verify(function: &Function) -> Result<(), String> {
    match first_violation(function, &|value| Names::of(function).value(value)) {
        None => Ok(()),
        Some(Violation { site: None, cause, .. }) => Err(cause),
        Some(Violation { site: Some(site), cause, .. }) => {
            Err(format!("{}: {cause}", function.signature.locate(site)))
        }
    }
}

/// The part of a function that breaks an invariant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Culprit {
    Kernel,
    Param(Param),
    Array(ArrayId),
    Trail(Trail),
    Site(Site),
    /// An instruction, numbered in program order. It answers for what its blocks yield.
    Inst(usize),
}

pub(super) struct Violation {
    pub culprit: Culprit,
    pub site: Option<Site>,
    pub cause: String,
}

/// The first broken invariant, with each value called by its `name`.
pub(super) fn first_violation(
    function: &Function,
    name: &dyn Fn(Value) -> String,
) -> Option<Violation> {
    let mut verifier = Verifier {
        function,
        name,
        inst_count: 0,
        defined: EntitySet::new(),
        visible: EntitySet::new(),
        saved: FxHashMap::default(),
    };
    let blame = |cause| Violation { culprit: Culprit::Kernel, site: None, cause };
    signature::check(&function.signature)
        .and_then(|()| verifier.insts(&function.body))
        .and_then(|()| verifier.yields(&function.body, &[]).map_err(blame))
        .err()
}

struct Verifier<'a> {
    function: &'a Function,
    name: &'a dyn Fn(Value) -> String,
    inst_count: usize,
    defined: EntitySet<Value>,
    visible: EntitySet<Value>,
    saved: FxHashMap<Slot, Scalar>,
}

type Verdict = Result<(), String>;

fn require(holds: bool, message: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(message()) }
}

impl Verifier<'_> {
    fn ty(&self, value: Value) -> Scalar {
        self.function.values.ty(value)
    }

    fn claim(&self, holds: bool, value: Value, otherwise: &str) -> Verdict {
        require(holds, || format!("{} {otherwise}", (self.name)(value)))
    }

    fn exists(&self, value: Value) -> Verdict {
        self.claim(value.index() < self.function.values.count(), value, "does not exist")?;
        self.claim(!self.ty(value).is_half(), value, "is a half, which only a leaf can be")
    }

    fn define(&mut self, value: Value) -> Verdict {
        self.visible.insert(value);
        let is_new = self.defined.insert(value);
        self.claim(is_new, value, "is defined twice")
    }

    /// Checks a value that an instruction other than `Compute` defines.
    fn opaque(&self, value: Value) -> Verdict {
        self.exists(value)?;
        self.claim(*self.function.values.def(value) == Def::Opaque, value, "is defined twice")
    }

    fn used(&self, value: Value) -> Verdict {
        self.exists(value)?;
        let signature = &self.function.signature;
        let is_defined = match *self.function.values.def(value) {
            Def::Const(_) => true,
            Def::Param(param) => {
                signature.params.get(param).is_some_and(|decl| decl.ty == self.ty(value))
            }
            Def::Thread(axis) => axis < signature.rank,
            Def::Prim(..) | Def::Opaque => self.visible.contains(value),
        };
        self.claim(is_defined, value, "is used where it is not defined")
    }

    fn typed(&self, value: Value, ty: Scalar) -> Verdict {
        let found = self.ty(value);
        require(found == ty, || format!("{} is {found}, not {ty}", (self.name)(value)))
    }

    fn insts(&mut self, block: &Block) -> Result<(), Violation> {
        block.insts.iter().try_for_each(|inst| self.inst(inst))
    }

    fn inst(&mut self, Inst { op, site }: &Inst) -> Result<(), Violation> {
        let culprit = Culprit::Inst(self.inst_count);
        self.inst_count += 1;
        let known = Some(*site).filter(|&site| self.function.signature.sites.is_valid(site));
        let blame = |cause| Violation { culprit, site: known, cause };
        require(known.is_some(), || format!("there is no {site}")).map_err(blame)?;
        self.op(op).map_err(blame)?;
        for block in op.blocks() {
            self.insts(block)?;
            self.leave(op, block).map_err(blame)?;
        }
        op.results().into_iter().try_for_each(|value| self.define(value)).map_err(blame)
    }

    /// Checks the end of a block of `op`, and hides what the block defined.
    fn leave(&mut self, op: &Op, block: &Block) -> Verdict {
        let mut results = op.results();
        if let Op::Loop(repeat) = op {
            self.used(repeat.proceed)?;
            self.typed(repeat.proceed, Scalar::Bool)?;
            let proceed = self.function.values.constant(repeat.proceed);
            let is_allowed =
                proceed.is_some_and(Const::is_true) || repeat.order == Order::Ascending;
            require(is_allowed, || "a descending loop has an early exit".to_owned())?;
            results.truncate(repeat.carried.len());
        }
        self.yields(block, &results)?;
        if let Op::Loop(repeat) = op {
            inputs(repeat).for_each(|input| _ = self.visible.remove(input));
        }
        for value in block.insts.iter().flat_map(|inst| inst.op.results()) {
            self.visible.remove(value);
        }
        Ok(())
    }

    fn yields(&self, block: &Block, results: &[Value]) -> Verdict {
        let found = block.yields.len();
        let wanted = results.len();
        require(found == wanted, || format!("a block yields {found} values for {wanted} results"))?;
        for (&value, &result) in block.yields.iter().zip(results) {
            self.used(value)?;
            self.typed(value, self.ty(result))?;
        }
        Ok(())
    }

    /// Checks an operation apart from its blocks. Inlining this would deepen the stack of nested
    /// blocks.
    #[inline(never)]
    fn op(&mut self, op: &Op) -> Verdict {
        let values = &self.function.values;
        if let Op::Compute(value) = *op {
            return self.compute(value);
        }
        op.results().into_iter().try_for_each(|result| self.opaque(result))?;
        op.operands(values).into_iter().try_for_each(|operand| self.used(operand))?;
        match *op {
            Op::Compute(_) => unreachable!("it was checked above"),
            Op::Load { result: value, ref address } | Op::Store { ref address, value } => {
                self.access(op, address, value)
            }
            Op::Accumulate { ref address, value } => {
                self.access(op, address, value)?;
                self.combines(Prim::Add, value)
            }
            Op::Atomic { result, update, ref address, value, expected } => {
                self.access(op, address, value)?;
                self.typed(result, self.ty(value))?;
                self.typed(expected, self.ty(value))?;
                if let Update::Combine(prim) = update { self.combines(prim, value) } else { Ok(()) }
            }
            Op::Print { format, .. } => self.format(format),
            Op::Check { holds, ref fault, ref details } => {
                self.typed(holds, Scalar::Bool)?;
                self.fault(fault, details.len())
            }
            Op::If(ref branch) => self.typed(branch.cond, Scalar::Bool),
            Op::Loop(ref repeat) => self.enter(repeat),
            Op::Save { slot, step, value } => {
                let is_declared = self.function.signature.trails.is_valid(slot.trail);
                require(is_declared, || format!("there is no {}", slot.trail))?;
                let saved = *self.saved.entry(slot).or_insert(values.ty(value));
                self.typed(value, saved)?;
                self.typed(step, Scalar::U64)
            }
            Op::Restore { result, slot, step } => {
                let unsaved = || format!("{}.{} was not saved", slot.trail, slot.column);
                self.typed(result, *self.saved.get(&slot).ok_or_else(unsaved)?)?;
                self.typed(step, Scalar::U64)
            }
            Op::JournalWrite { position, .. } | Op::JournalRead { position, .. } => {
                self.typed(position, Scalar::U64)
            }
        }
    }

    fn compute(&self, value: Value) -> Verdict {
        self.exists(value)?;
        let Some((prim, args)) = self.function.values.prim(value) else {
            return self.claim(false, value, "is not a primitive");
        };
        args.iter().try_for_each(|&arg| self.used(arg))?;
        let types: smallvec::SmallVec<_, 3> = args.iter().map(|&arg| self.ty(arg)).collect();
        let ty = prim.result_type(&types).ok_or_else(|| {
            let names: Vec<_> = types.iter().map(|ty| ty.name()).collect();
            format!("{prim} does not take ({})", names.join(", "))
        })?;
        self.typed(value, ty)
    }

    /// Checks that `prim` can update memory with `value`.
    fn combines(&self, prim: Prim, value: Value) -> Verdict {
        use Prim::*;
        let ty = self.ty(value);
        let fits = matches!(prim, Add | Min | Max | And | Or | Xor)
            && prim.result_type(&[ty, ty]).is_some();
        require(fits, || format!("{prim} cannot update a {ty}"))
    }

    fn array(&self, array: ArrayId) -> Result<&ArrayDecl, String> {
        self.function.signature.arrays.get(array).ok_or_else(|| format!("there is no {array}"))
    }

    fn format(&self, format: usize) -> Verdict {
        let is_declared = format < self.function.signature.formats.len();
        require(is_declared, || format!("there is no format{format}"))
    }

    fn fault(&self, fault: &Fault, details: usize) -> Verdict {
        match *fault {
            Fault::Message(_) => return Ok(()),
            Fault::Formatted(format) => return self.format(format),
            Fault::Index { array, axis } => {
                let decl = self.array(array)?;
                require(axis < axes(decl), || format!("{} has no axis {axis}", decl.name))?;
            }
            Fault::Component | Fault::Division => {}
        }
        require(details == 2, || format!("this fault has two details, not {details}"))
    }

    fn access(&self, op: &Op, address: &Address, value: Value) -> Verdict {
        let signature = &self.function.signature;
        let decl = self.array(address.array)?;
        let name = &decl.name;
        let found = address.indices.len();
        let wanted = if signature.is_lowered { 1 } else { axes(decl) };
        require(found == wanted, || format!("{name} takes {wanted} indices, not {found}"))?;
        address.indices.iter().try_for_each(|&index| self.typed(index, Scalar::U64))?;
        let is_table = matches!(decl.storage, Storage::Table(_));
        require(!is_table || op.written().is_none(), || format!("the table {name} is written"))?;
        let leaf = decl.element.leaves.get(address.leaf);
        let leaf = leaf.ok_or_else(|| format!("{name} has no leaf {}", address.leaf))?;
        match op {
            Op::Accumulate { .. } => self.typed(value, leaf.ty.computed()),
            _ => self.typed(value, signature.moved_type(address.array, address.leaf)),
        }
    }

    /// Checks the head of a loop, and defines what its body starts with.
    fn enter(&mut self, repeat: &Loop) -> Verdict {
        inputs(repeat)
            .try_for_each(|input| self.opaque(input).and_then(|()| self.define(input)))?;
        for count in [repeat.limit, repeat.counter, repeat.trips] {
            self.typed(count, Scalar::U64)?;
        }
        for carried in &repeat.carried {
            self.typed(carried.current, self.ty(carried.init))?;
            self.typed(carried.result, self.ty(carried.init))?;
        }
        Ok(())
    }
}

fn inputs(repeat: &Loop) -> impl Iterator<Item = Value> {
    repeat.carried.iter().map(|carried| carried.current).chain([repeat.counter])
}

fn axes(decl: &ArrayDecl) -> usize {
    if decl.fixed_len().is_some() { 1 } else { decl.dims.len() }
}
