//! The vectoriser's state, its loop over the groups of a span, and its straight-line code.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::emit::Emitter;
use super::memory::Total;
use super::rows::Row;
use super::span::Ends;
use super::{Exit, Expr, Place, Program, Reg, RegType, Stmt, Transfer, Var, Version};
use crate::analysis::{Accesses, Bundles, LaneShapes, Lanes, Speculate};
use crate::ir::{Block, Const, Def, Function, Op, Prim, Scalar, Slot, Value};
use crate::lower::Lowered;

/// The lanes that are running, unless all are. At least one is, wherever memory is touched.
pub(super) type Mask = Option<Reg>;

pub(super) struct Vectoriser<'a> {
    pub function: &'a Function,
    pub accesses: &'a Accesses,
    pub shapes: LaneShapes<'a>,
    pub version: Version,
    pub emit: Emitter,
    /// The register of each value: all its lanes if it is varying, and otherwise its first.
    pub regs: SecondaryMap<Value, Option<Reg>>,
    /// The index of the group's first thread along the last axis.
    pub group: Reg,
    pub row: Row,
    pub ends: Ends,
    /// The values that anything reads, other than as the condition of a check.
    pub used: EntitySet<Value>,
    /// The values that are loaded from a run of elements.
    pub listed: EntitySet<Value>,
    /// For a result of a branch or a loop: what it still is, in the lanes outside this mask.
    pub origins: SecondaryMap<Value, Option<(Value, Reg)>>,
    /// Where each slot lies in its trail's record.
    pub slots: FxHashMap<Slot, usize>,
    pub totals: Vec<Total>,
    /// The lanes that have written a NaN, if that has to be reported.
    pub wrote_nan: Option<Var>,
}

/// Vectorises a function over groups of `lanes` threads. `accesses` dates from before lowering.
pub fn vectorise(
    lowered: &Lowered,
    accesses: &Accesses,
    lanes: usize,
    version: Version,
) -> Program {
    let function = &lowered.function;
    let speculate = if version == Version::Interior { Speculate::Yes } else { Speculate::No };
    let mut emit = Emitter::new(function.signature.clone(), lanes);
    let (start, end) =
        (emit.input(Scalar::U64, Expr::SpanStart), emit.input(Scalar::U64, Expr::SpanEnd));
    let row = Row::first(&mut emit);
    let wrote_nan = lowered.must_watch_for_nan.then(|| {
        let none = emit.zero(RegType { scalar: Scalar::Bool, varying: true });
        emit.var(none)
    });
    let mut used = EntitySet::new();
    function.body.walk(&mut |op| {
        match op {
            Op::Check { details, .. } => used.extend(details.iter().copied()),
            _ => used.extend(op.operands(&function.values)),
        }
        used.extend(op.blocks().iter().flat_map(|block| block.yields.iter().copied()));
    });
    let next_group = emit.var(start);
    emit.open();
    let mut vectoriser = Vectoriser {
        function,
        accesses,
        shapes: LaneShapes::of(function, speculate),
        version,
        regs: SecondaryMap::new(),
        group: emit.get(next_group),
        row,
        ends: Ends::new(&mut emit, start, end),
        used,
        listed: EntitySet::new(),
        origins: SecondaryMap::new(),
        slots: FxHashMap::default(),
        totals: Vec::new(),
        wrote_nan,
        emit,
    };

    let width = vectoriser.emit.index(lanes);
    let mask = (version == Version::Edge).then(|| vectoriser.lanes_before(end, width));
    vectoriser.block(&function.body, mask);
    let emit = &mut vectoriser.emit;
    let next = emit.prim(Prim::Add, &[vectoriser.group, width]);
    emit.push(Stmt::Set(next_group, next));
    let again = emit.prim(Prim::Lt, &[next, end]);
    let body = emit.close();
    vectoriser.decline_unless_assumptions_hold();
    vectoriser.emit.push(Stmt::Repeat { body, again });

    vectoriser.add_totals();
    let mut emit = vectoriser.emit;
    if let Some(wrote_nan) = wrote_nan {
        let wrote_nan = emit.get(wrote_nan);
        let any = emit.across(wrote_nan, Expr::Any);
        emit.branch(any, true, vec![Stmt::Exit(Exit::WroteNan)], true);
    }
    let again = vectoriser.row.advance(&mut emit);
    emit.finish(again)
}

impl<'a> Vectoriser<'a> {
    /// The lanes of this group whose threads come before `end`.
    fn lanes_before(&mut self, end: Reg, width: Reg) -> Reg {
        let left = self.emit.prim(Prim::Sub, &[end, self.group]);
        let count = self.emit.prim(Prim::Min, &[left, width]);
        let count = self.emit.prim(Prim::Cast(Scalar::I32), &[count]);
        let zero = self.emit.constant(Const::int(Scalar::I32, 0));
        let lane = self.emit.ramp(zero, 1);
        self.emit.prim(Prim::Lt, &[lane, count])
    }

    /// A value that belongs to no block, in the thread whose last index is `thread`.
    pub fn global(&mut self, value: Value, thread: Reg) -> Option<Reg> {
        let ty = self.function.values.ty(value);
        Some(match *self.function.values.def(value) {
            Def::Const(constant) => self.emit.constant(constant),
            Def::Param(param) => self.emit.input(ty, Expr::Param(param)),
            Def::Thread(axis) if axis + 1 == self.function.signature.rank => thread,
            Def::Thread(axis) => self.row.indices[axis],
            Def::Prim(..) | Def::Opaque => return None,
        })
    }

    /// The register of `value`, which for a linear one holds its first lane.
    pub fn reg(&mut self, value: Value) -> Reg {
        self.regs[value]
            .or_else(|| self.global(value, self.group))
            .expect("definitions precede uses")
    }

    /// `value` as a register that is uniform, or else has all its lanes.
    pub fn operand(&mut self, value: Value) -> Reg {
        let reg = self.reg(value);
        match self.shapes.shape(value) {
            Lanes::Linear(stride) => self.emit.ramp(reg, stride),
            Lanes::Uniform | Lanes::Varying => reg,
        }
    }

    /// All the lanes of `value`.
    pub fn spread(&mut self, value: Value) -> Reg {
        let operand = self.operand(value);
        self.emit.splat(operand)
    }

    /// `value` in the form that a register of `like` has.
    pub fn shaped_like(&mut self, value: Value, like: Value) -> Reg {
        if self.reg_type(like).varying { self.spread(value) } else { self.reg(value) }
    }

    pub fn reg_type(&self, value: Value) -> RegType {
        let varying = self.shapes.shape(value) == Lanes::Varying;
        RegType { scalar: self.function.values.ty(value), varying }
    }

    /// The lanes of `mask` in which `cond` holds.
    pub fn narrowed(&mut self, mask: Mask, cond: Reg) -> Reg {
        let cond = self.emit.splat(cond);
        mask.map_or(cond, |mask| self.emit.prim(Prim::And, &[mask, cond]))
    }

    pub fn block(&mut self, block: &'a Block, mask: Mask) {
        let mut bundles = Bundles::of(block);
        for (position, inst) in block.insts.iter().enumerate() {
            match &inst.op {
                // Only a check that is about to fail needs its lanes.
                Op::Compute(value)
                    if !self.used.contains(*value) && self.rising_bound(*value).is_some() => {}
                Op::Compute(value) => self.regs[*value] = Some(self.compute(*value)),
                Op::Load { .. } | Op::Store { .. } | Op::Accumulate { .. } => {
                    if let Some(bundle) = bundles.take(position) {
                        self.transfer(&bundle, mask);
                    }
                }
                Op::Check { holds, fault, details } => {
                    self.check(*holds, fault, details, inst.site, mask)
                }
                Op::Atomic { result, update, address, value, expected } => {
                    let (place, array) =
                        (Place::Each(self.spread(address.indices[0])), address.array);
                    let transfer = Transfer {
                        array,
                        place,
                        mask,
                        leaves: vec![(address.leaf, self.spread(*value))],
                    };
                    let expected = self.spread(*expected);
                    let old = self.emit.reg(self.reg_type(*result), self.emit.depth());
                    self.regs[*result] = Some(old);
                    self.emit.push(Stmt::Atomic { transfer, update: *update, expected, old });
                }
                Op::Print { format, values } => {
                    let values = values.iter().map(|&value| self.operand(value)).collect();
                    self.emit.push(Stmt::Print { format: *format, lanes: mask, values });
                }
                Op::If(branch) => self.branch(branch, mask),
                Op::Loop(repeat) => self.repeat(repeat, mask),
                Op::Save { slot, step, value } => self.save(*slot, *step, *value),
                Op::Restore { result, slot, step } => {
                    let cell = self.cell(*slot, *step);
                    self.regs[*result] =
                        Some(self.emit.read(self.reg_type(*result), Expr::Restore(cell)));
                }
                Op::JournalWrite { value, .. } => {
                    let (thread, value) = (self.journal_entry(mask), self.spread(*value));
                    self.emit.push(Stmt::JournalWrite { thread, value });
                }
                Op::JournalRead { result, position } => {
                    let (thread, position) = (self.journal_entry(mask), self.spread(*position));
                    let read = Expr::JournalRead { thread, position };
                    self.regs[*result] = Some(self.emit.read(self.reg_type(*result), read));
                }
            }
        }
    }

    pub fn compute(&mut self, value: Value) -> Reg {
        if let Some(reg) = self.assume(value) {
            return reg;
        }
        let (prim, args) = self.function.values.prim(value).expect("it is a primitive");
        let varying = self.reg_type(value).varying;
        let reg = |&arg: &Value| if varying { self.operand(arg) } else { self.reg(arg) };
        let args: SmallVec<Reg, 3> = args.iter().map(reg).collect();
        self.emit.prim(prim, &args)
    }
}
