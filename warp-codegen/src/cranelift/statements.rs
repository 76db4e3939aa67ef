//! Translates the statements of a program into Cranelift's blocks.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    self, AbiParam, InstBuilder, StackSlot, StackSlotData, StackSlotKind, UserFuncName, types,
};
use cranelift_codegen::isa::TargetIsa;
use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use rustc_hash::FxHashMap;
use wp_native::scratch::{MAX_LANES, Scratch, TrailView, grow_trail, journal_push, journal_read};

use super::held::{Held, Parts, scalar_type};
use super::memory::flags;
use crate::ir::{Const, Format, Prim, Scalar, Trail};
use crate::simd::{Cell, Exit, Expr, Program, Reg, Stmt, Var};

/// The arguments of an [`Entry`](super::target::Entry).
struct Arguments {
    params: ir::Value,
    scratch: ir::Value,
    row: ir::Value,
    start: ir::Value,
    end: ir::Value,
}

pub struct Translator<'a> {
    pub program: &'a Program,
    pub isa: &'a dyn TargetIsa,
    pub builder: FunctionBuilder<'a>,
    pub regs: SecondaryMap<Reg, Option<Held>>,
    pub exprs: SecondaryMap<Reg, Option<&'a Expr>>,
    /// The address of each array.
    pub arrays: Vec<ir::Value>,
    /// The dummy element of each size.
    pub dummies: FxHashMap<usize, StackSlot>,
    vars: PrimaryMap<Var, Vec<Variable>>,
    arguments: Arguments,
}

/// # Safety
///
/// `values` points to `count` constants.
unsafe extern "C" fn print(format: &Format, values: *const Const, count: usize) {
    // SAFETY: the caller vouches for them.
    crate::print(format, unsafe { std::slice::from_raw_parts(values, count) });
}

/// The Cranelift function for `program`, with the signature of an [`Entry`](super::target::Entry).
pub fn translate(program: &Program, isa: &dyn TargetIsa) -> ir::Function {
    let mut signature = ir::Signature::new(isa.default_call_conv());
    signature.params = vec![AbiParam::new(types::I64); 6];
    signature.returns = vec![AbiParam::new(types::I64)];
    let mut function = ir::Function::with_name_signature(UserFuncName::default(), signature);
    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut function, &mut context);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    builder.seal_block(entry);
    let &[params, table, scratch, row, start, end] = builder.block_params(entry) else {
        unreachable!("an entry has six parameters")
    };
    let address =
        |k| builder.ins().load(types::I64, flags().with_readonly(true), table, 8 * k as i32);
    let arrays = (0..program.signature.arrays.len()).map(address).collect();

    let mut translator = Translator {
        program,
        isa,
        builder,
        regs: SecondaryMap::new(),
        exprs: SecondaryMap::new(),
        arrays,
        dummies: FxHashMap::default(),
        vars: PrimaryMap::new(),
        arguments: Arguments { params, scratch, row, start, end },
    };
    for &ty in program.vars.values() {
        let (ty, count) = translator.stored_layout(ty);
        translator.vars.push((0..count).map(|_| translator.builder.declare_var(ty)).collect());
    }
    translator.stmts(&program.body);
    translator.exit(Exit::Done);
    translator.builder.finalize(isa.frontend_config());
    function
}

impl<'a> Translator<'a> {
    /// The constant that `reg` is, in one lane or in all.
    pub fn constant_of(&self, reg: Reg) -> Option<Const> {
        match self.exprs[reg]? {
            Expr::Const(constant) => Some(*constant),
            Expr::Splat(scalar) => self.constant_of(*scalar),
            _ => None,
        }
    }

    fn enter(&mut self, block: ir::Block) {
        self.builder.switch_to_block(block);
        self.builder.seal_block(block);
    }

    fn exit(&mut self, exit: Exit) {
        let code = self.builder.ins().iconst(types::I64, exit.code() as i64);
        self.builder.ins().return_(&[code]);
    }

    /// Returns whether control reaches the end.
    fn stmts(&mut self, stmts: &'a [Stmt]) -> bool {
        for stmt in stmts {
            match stmt {
                Stmt::Let(reg, expr) => {
                    self.regs[*reg] = Some(self.expr(*reg, expr));
                    self.exprs[*reg] = Some(expr);
                }
                Stmt::Set(var, reg) => {
                    for (part, &variable) in self.stored(*reg).into_iter().zip(&self.vars[*var]) {
                        self.builder.def_var(variable, part);
                    }
                }
                Stmt::Load(transfer) => self.load(transfer),
                Stmt::Write(write, transfer) => self.write(*write, transfer),
                Stmt::If { cond, branches, rare } => {
                    self.fork(self.uniform(*cond), *rare, |this, k| this.stmts(&branches[k]));
                }
                Stmt::Repeat { body, again } => {
                    let [head, after] = [(); 2].map(|()| self.builder.create_block());
                    self.builder.ins().jump(head, &[]);
                    self.builder.switch_to_block(head);
                    self.stmts(body);
                    let again = self.uniform(*again);
                    self.builder.ins().brif(again, head, &[], after, &[]);
                    self.builder.seal_block(head);
                    self.enter(after);
                }
                Stmt::Reserve { trail, step } => self.reserve(*trail, self.uniform(*step)),
                Stmt::Save(cell, reg) => {
                    let (record, (ty, _)) =
                        (self.record(cell), self.stored_layout(self.program.regs[*reg]));
                    for (k, part) in self.stored(*reg).into_iter().enumerate() {
                        self.builder.ins().store(
                            flags(),
                            part,
                            record,
                            cell.offset as i32 + k as i32 * ty.bytes() as i32,
                        );
                    }
                }
                Stmt::JournalWrite { thread, value } => {
                    for (thread, lane) in self.split(*thread).into_iter().zip(self.split(*value)) {
                        let bits = self.word_of(lane, self.scalar_of(*value));
                        self.call(
                            journal_push as *const () as usize,
                            &[self.arguments.scratch, thread, bits],
                            None,
                        );
                    }
                }
                Stmt::Atomic { transfer, update, expected, old } => {
                    self.atomic(transfer, *update, *expected, *old)
                }
                Stmt::Print { format, lanes, values } => self.print(*format, *lanes, values),
                Stmt::Report { group, lanes, details } => self.report(*group, *lanes, details),
                Stmt::Exit(exit) => {
                    self.exit(*exit);
                    return false;
                }
            }
        }
        true
    }

    /// Branches on `cond`. `branch` writes block 0 or 1, and returns whether it falls through.
    fn fork(
        &mut self,
        cond: ir::Value,
        rare: Option<usize>,
        mut branch: impl FnMut(&mut Self, usize) -> bool,
    ) {
        let [yes, no, after] = [(); 3].map(|()| self.builder.create_block());
        self.builder.ins().brif(cond, yes, &[], no, &[]);
        for (k, block) in [yes, no].into_iter().enumerate() {
            if rare == Some(k) {
                self.builder.set_cold_block(block);
            }
            self.enter(block);
            if branch(self, k) {
                self.builder.ins().jump(after, &[]);
            }
        }
        self.enter(after);
    }

    fn expr(&mut self, reg: Reg, expr: &Expr) -> Held {
        let ty = self.program.regs[reg];
        let fixed = flags().with_readonly(true);
        Held::One(match *expr {
            Expr::Const(constant) => self.constant(constant),
            Expr::Param(param) => {
                let offset = 8 * param.index() as i32;
                self.builder.ins().load(
                    scalar_type(ty.scalar),
                    fixed,
                    self.arguments.params,
                    offset,
                )
            }
            Expr::Row(axis) => {
                self.builder.ins().load(types::I64, fixed, self.arguments.row, 8 * axis as i32)
            }
            Expr::SpanStart => self.arguments.start,
            Expr::SpanEnd => self.arguments.end,
            Expr::Prim(prim, ref args) if ty.varying => return self.varying_prim(prim, args),
            Expr::Prim(prim, ref args) => {
                let operands: Parts = args.iter().map(|&arg| self.uniform(arg)).collect();
                self.scalar_prim(prim, self.scalar_of(args[0]), &operands)
            }
            Expr::Splat(scalar) => return self.splat(scalar),
            Expr::Ramp { first, stride } => return self.ramp(first, stride),
            Expr::Any(mask) => self.test_mask(Prim::Or, mask),
            Expr::All(mask) => self.test_mask(Prim::And, mask),
            Expr::Greatest(lanes) => self.reduce(Prim::Max, lanes),
            Expr::First(lanes) => self.split(lanes)[0],
            Expr::Get(var) => {
                let parts =
                    self.vars[var].iter().map(|&variable| self.builder.use_var(variable)).collect();
                return self.restored(ty, parts);
            }
            Expr::Restore(ref cell) => {
                let (record, (part, count)) = (self.record(cell), self.stored_layout(ty));
                let offset = |k: usize| (cell.offset + k * part.bytes() as usize) as i32;
                let parts = (0..count)
                    .map(|k| self.builder.ins().load(part, flags(), record, offset(k)))
                    .collect();
                return self.restored(ty, parts);
            }
            Expr::JournalRead { thread, position } => {
                let entries = self.split(thread).into_iter().zip(self.split(position));
                let read = |(thread, position)| {
                    let args = [self.arguments.scratch, thread, position];
                    let word =
                        self.call(journal_read as *const () as usize, &args, Some(types::I64));
                    self.of_word(word.expect("the helper returns a word"), ty.scalar)
                };
                return Held::Split(entries.map(read).collect());
            }
        })
    }

    /// The field at `offset` of a trail's [`TrailView`].
    fn trail_field(&mut self, trail: Trail, offset: usize) -> ir::Value {
        let views = self.builder.ins().load(
            types::I64,
            flags(),
            self.arguments.scratch,
            offset_of!(Scratch, trails) as i32,
        );
        let offset = trail.index() * size_of::<TrailView>() + offset;
        self.builder.ins().load(types::I64, flags(), views, offset as i32)
    }

    /// The address of the record that holds `cell`.
    fn record(&mut self, cell: &Cell) -> ir::Value {
        let (data, step) =
            (self.trail_field(cell.trail, offset_of!(TrailView, data)), self.uniform(cell.step));
        let distance =
            self.builder.ins().imul_imm_u(step, self.program.trail_stride(cell.trail) as i64);
        self.builder.ins().iadd(data, distance)
    }

    fn reserve(&mut self, trail: Trail, step: ir::Value) {
        let records = self.builder.ins().iadd_imm_u(step, 1);
        let bytes = self.builder.ins().imul_imm_u(records, self.program.trail_stride(trail) as i64);
        let capacity = self.trail_field(trail, offset_of!(TrailView, capacity));
        let is_short = self.builder.ins().icmp(IntCC::UnsignedLessThan, capacity, bytes);
        self.fork(is_short, Some(0), |this, k| {
            if k == 0 {
                let trail = this.builder.ins().iconst(types::I64, trail.index() as i64);
                let args = [this.arguments.scratch, trail, bytes];
                let grew = this.call(grow_trail as *const () as usize, &args, Some(types::I8));
                this.fork(grew.expect("the helper returns a flag"), Some(1), |this, k| {
                    if k == 1 {
                        this.exit(Exit::OutOfMemory);
                    }
                    k == 0
                });
            }
            true
        });
    }

    fn print(&mut self, format: usize, lanes: Option<Reg>, values: &[Reg]) {
        let bytes = size_of::<Const>() * values.len();
        let slot = self.builder.create_sized_stack_slot(StackSlotData::new(
            StackSlotKind::ExplicitSlot,
            bytes as u32,
            3,
        ));
        let words = self.builder.ins().stack_addr(types::I64, slot, 0);
        // The program's signature lives as long as its code.
        let format =
            std::ptr::from_ref(&self.program.signature.formats[format]).expose_provenance();
        let [format, count, always] = [format, values.len(), 1]
            .map(|word| self.builder.ins().iconst(types::I64, word as i64));
        let runs = lanes.map(|lanes| self.split(lanes));
        let columns: Vec<_> =
            values.iter().map(|&value| (self.scalar_of(value), self.split(value))).collect();
        for lane in 0..self.program.lanes {
            self.fork(runs.as_ref().map_or(always, |runs| runs[lane]), None, |this, k| {
                for (position, (ty, lanes)) in columns.iter().enumerate().filter(|_| k == 0) {
                    let pair = [
                        this.builder.ins().iconst(types::I64, *ty as i64),
                        this.word_of(lanes[lane], *ty),
                    ];
                    for (half, word) in pair.into_iter().enumerate() {
                        this.builder.ins().store(
                            flags(),
                            word,
                            words,
                            (16 * position + 8 * half) as i32,
                        );
                    }
                }
                if k == 0 {
                    this.call(print as *const () as usize, &[format, words, count], None);
                }
                true
            });
        }
    }

    fn report(&mut self, group: Reg, lanes: Option<Reg>, details: &[Reg]) {
        let lanes = match lanes {
            Some(mask) => self.mask_bits(mask),
            None => self.constant(Const::int(Scalar::U32, 1)),
        };
        let mut words = vec![
            (offset_of!(Scratch, fault_group), self.uniform(group)),
            (offset_of!(Scratch, fault_lanes), self.word_of(lanes, Scalar::U32)),
        ];
        for (k, &reg) in details.iter().enumerate() {
            let ty = self.program.regs[reg];
            let count = if ty.varying { self.program.lanes } else { 1 };
            for (lane, value) in self.split(reg).into_iter().enumerate().take(count) {
                let offset = offset_of!(Scratch, fault_details) + 8 * (k * MAX_LANES + lane);
                words.push((offset, self.word_of(value, ty.scalar)));
            }
        }
        for (offset, word) in words {
            self.builder.ins().store(flags(), word, self.arguments.scratch, offset as i32);
        }
    }
}
