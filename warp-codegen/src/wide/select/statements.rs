//! Sends each statement and expression to the code that selects for it.

use std::mem::offset_of;

use cranelift_entity::EntityRef;
use iced_x86::Code;
use regalloc2::VReg;
use smallvec::SmallVec;
use wp_native::scratch::{Scratch, TrailView};

use super::{Held, Int, Parts, Selector, Src, lane_bytes};
use crate::ir::{Prim, Scalar, Trail};
use crate::simd::{Cell, Exit, Expr, Place, Reg, RegType, Stmt, Transfer};
use crate::wide::frame::Header;
use crate::wide::jobs::{Column, Job, Task};
use crate::wide::machine::{Arg, End, Mem};

const WORD: RegType = RegType { scalar: Scalar::U64, varying: false };

impl<'a> Selector<'a> {
    fn pointer(&mut self, at: Mem) -> VReg {
        self.load_int(Scalar::U64, at)
    }

    /// The memory that the header's field at `offset` points to.
    fn through(&mut self, offset: usize) -> Mem {
        Mem::at(self.pointer(Mem::frame(offset)))
    }

    pub(super) fn start(&mut self) {
        let table = self.through(offset_of!(Header, call.arrays));
        self.arrays = (0..self.program.signature.arrays.len())
            .map(|k| self.pointer(table.plus(8 * k)))
            .collect();
        for stmt in &self.program.body {
            stmt.walk(&mut |stmt| {
                if let Stmt::Let(reader, Expr::Prim(_, args)) = stmt {
                    args.iter().for_each(|&arg| self.last_readers[arg] = Some(*reader));
                }
            });
        }
    }

    /// Returns whether control reaches the end.
    pub(super) fn stmts(&mut self, stmts: &'a [Stmt]) -> bool {
        for stmt in stmts {
            self.exchanged = 0;
            match stmt {
                Stmt::Let(reg, expr) => {
                    self.regs[*reg] = Some(self.expr(*reg, expr));
                    (self.exprs[*reg], self.homes[*reg]) = (Some(expr), self.code.current());
                }
                Stmt::Set(var, reg) => self.set(*var, *reg),
                Stmt::Load(transfer) => self.load(transfer),
                Stmt::Write(write, transfer) => {
                    match (transfer.place, self.dense(transfer, Some(*write))) {
                        (Place::One(index), _) => self.write_one(*write, transfer, index),
                        (_, Some((layout, start))) => {
                            self.write_dense(*write, transfer, &layout, start)
                        }
                        _ => self.scatter(*write, transfer),
                    }
                }
                Stmt::If { .. } | Stmt::Repeat { .. } => self.structure(stmt),
                Stmt::Reserve { trail, step } => self.reserve(*trail, *step),
                Stmt::Save(cell, reg) => {
                    let (at, (ty, held)) = (self.cell(cell), self.operand(*reg));
                    self.store_column(ty, at, &held);
                }
                Stmt::JournalWrite { thread, value } => {
                    self.job(
                        Task::JournalWrite,
                        &[*thread, *value].map(|reg| self.operand(reg)),
                        None,
                    );
                }
                Stmt::Report { group, lanes, details } => {
                    let lanes =
                        lanes.map_or(Int::Const(1), |lanes| Int::Reg(self.mask_bits(lanes)));
                    let mut operands = vec![self.operand(*group), (WORD, Held::Int(lanes))];
                    operands.extend(details.iter().map(|&detail| self.operand(detail)));
                    self.job(Task::Report, &operands, None);
                }
                Stmt::Exit(exit) => {
                    self.code.end(End::Return(exit.code()));
                    return false;
                }
                Stmt::Atomic { .. } | Stmt::Print { .. } => unreachable!("Cranelift runs these"),
            }
        }
        true
    }

    fn load(&mut self, transfer: &Transfer) {
        match (transfer.place, self.dense(transfer, None)) {
            (Place::One(index), _) => self.load_one(transfer, index),
            (_, Some((layout, start))) => self.load_dense(transfer, &layout, start),
            _ => self.gather(transfer),
        }
        transfer.leaves.iter().for_each(|&(_, reg)| self.homes[reg] = self.code.current());
    }

    fn expr(&mut self, reg: Reg, expr: &Expr) -> Held {
        let ty = self.program.regs[reg];
        let at = match *expr {
            Expr::Param(param) => {
                self.through(offset_of!(Header, call.params)).plus(8 * param.index())
            }
            Expr::Row(axis) => self.through(offset_of!(Header, call.row)).plus(8 * axis),
            Expr::SpanStart => Mem::frame(offset_of!(Header, call.start)),
            Expr::SpanEnd => Mem::frame(offset_of!(Header, call.end)),
            Expr::Restore(ref cell) => self.cell(cell),
            Expr::Const(constant) if ty.scalar.is_float() => {
                let part = self.bits(ty.scalar, constant.bits());
                return Held::Parts(self.repeated(ty.scalar, part));
            }
            Expr::Const(constant) => return Held::Int(Int::Const(constant.as_int() as i64)),
            Expr::Prim(prim, ref args) => return self.prim(reg, prim, args),
            Expr::Splat(scalar) => return Held::Parts(self.parts(scalar)),
            Expr::Ramp { first, stride } => return Held::Parts(self.ramp(first, stride)),
            Expr::Any(mask) | Expr::All(mask) => {
                let prim = if matches!(expr, Expr::Any(_)) { Prim::Or } else { Prim::And };
                let cond = self.test_lanes(prim, &self.held(mask).clone());
                return Held::Int(Int::Reg(self.flag(cond)));
            }
            Expr::First(lanes) => return self.first_lane(ty.scalar, &self.held(lanes).clone()),
            Expr::Greatest(lanes) => {
                let parts = self.parts(lanes);
                let total = self.reduce(Prim::Max, ty.scalar, &[parts]);
                return self.first_lane(ty.scalar, &Held::Parts([total].into_iter().collect()));
            }
            Expr::Get(var) => return self.get(var),
            Expr::JournalRead { thread, position } => {
                let operands = [thread, position].map(|reg| self.operand(reg));
                return self.job(Task::JournalRead, &operands, Some(ty)).expect("it has a result");
            }
        };
        self.load_column(ty, at)
    }

    fn prim(&mut self, result: Reg, prim: Prim, args: &[Reg]) -> Held {
        let (ty, last) = (self.program.regs[result], self.scalar_of(args[args.len() - 1]));
        if let Prim::Math(_) = prim {
            let operands: Vec<_> = args.iter().map(|&arg| self.operand(arg)).collect();
            return self.job(Task::Evaluate(prim), &operands, Some(ty)).expect("it has a result");
        }
        if !(ty.varying || ty.scalar.is_float() || last.is_float()) {
            let ints: SmallVec<_, 3> = args.iter().map(|&arg| self.int(arg)).collect();
            return Held::Int(Int::Reg(self.int_prim(prim, last, &ints)));
        }
        let is_long_mask = |&arg: &Reg| matches!(self.held(arg), Held::LongMask(_));
        let held = if ty.scalar == Scalar::Bool && args.iter().all(is_long_mask) {
            let masks: Vec<_> = args.iter().map(|&arg| self.mask_for(arg, Scalar::U64)).collect();
            Held::LongMask(self.zip(&masks, |this, part| this.lanewise(prim, last, part)))
        } else if prim.compares() && last.bytes() == 8 {
            Held::LongMask(self.varying_prim(result, prim, args))
        } else {
            Held::Parts(self.varying_prim(result, prim, args))
        };
        if ty.varying { held } else { self.first_lane(ty.scalar, &held) }
    }

    fn varying_prim(&mut self, result: Reg, prim: Prim, args: &[Reg]) -> Parts {
        let (ty, last) =
            (self.scalar_of(args[args.len() - 1]), self.constant_of(args[args.len() - 1]));
        let mut operands: SmallVec<Parts, 3> =
            args.iter().map(|&arg| self.shared_parts(arg)).collect();
        if prim == Prim::Select {
            operands[0] = self.mask_for(args[0], ty);
        }
        match (prim, last) {
            (Prim::Fma, _) => self.fused(result, args),
            (Prim::Select, _) if let Some(parts) = self.extreme(args) => parts,
            (Prim::Select, Some(zero)) if zero.bits() == 0 && ty != Scalar::Bool => {
                self.zip(&operands, |this, part| this.keep(ty, part[0], part[1]))
            }
            (Prim::Cast(to), _) => self.cast(ty, to, &operands[0]),
            (Prim::Bitcast(to), _) => {
                self.map(&operands[0], |this, part| this.wrapped_lanes(to, part))
            }
            (Prim::RoundTo(_) | Prim::ToHalf(_) | Prim::FromHalf(_), _) => {
                self.map(&operands[0], |this, part| this.convert_half(prim, part))
            }
            (Prim::Shl | Prim::Shr, Some(count)) => self.map(&operands[0], |this, part| {
                this.shift_lanes(prim, ty, part, Ok(count.bits() as u32))
            }),
            (Prim::Mul, Some(factor)) if ty.is_int() && factor.bits().is_power_of_two() => self
                .map(&operands[0], |this, part| {
                    this.shift_lanes(Prim::Shl, ty, part, Ok(factor.bits().ilog2()))
                }),
            (Prim::Div, _) if ty.is_int() => self.divide_lanes(ty, &operands),
            (Prim::CountOnes | Prim::LeadingZeros | Prim::TrailingZeros, _) => {
                self.map(&operands[0], |this, part| this.count_lanes(prim, ty, part))
            }
            _ => self.zip(&operands, |this, part| this.lanewise(prim, ty, part)),
        }
    }

    /// `prim` of one part of each operand, the last of which has lanes of `ty`.
    pub(super) fn lanewise(&mut self, prim: Prim, ty: Scalar, args: &[Src]) -> Src {
        match ty {
            _ if prim == Prim::Select => self.blend(ty, args[0], args[1], args[2]),
            Scalar::Bool => self.logic(prim, args),
            Scalar::F32 | Scalar::F64 => self.floating(prim, ty, args),
            _ => self.integer(prim, ty, args),
        }
    }

    pub(super) fn ramp(&mut self, first: Reg, stride: i64) -> Parts {
        let (ty, firsts) = (self.scalar_of(first), self.parts(first));
        let width = self.isa.bytes() / lane_bytes(ty);
        let part = |(k, first)| {
            let steps = self.lanes_of(ty, |lane| (stride * (k * width + lane) as i64) as u64);
            self.integer(Prim::Add, ty, &[first, steps])
        };
        firsts.into_iter().enumerate().map(part).collect()
    }

    fn operand(&self, reg: Reg) -> (RegType, Held) {
        (self.program.regs[reg], self.held(reg).clone())
    }

    pub(super) fn job(
        &mut self,
        task: Task,
        operands: &[(RegType, Held)],
        result: Option<RegType>,
    ) -> Option<Held> {
        let lanes = self.program.lanes;
        let column = |this: &mut Self, ty: RegType| Column {
            offset: this.exchange(lanes * lane_bytes(ty.scalar)).distance as usize,
            ty,
        };
        let store = |(ty, held): &(RegType, Held)| {
            let column = column(self, *ty);
            self.store_column(*ty, Mem::frame(column.offset), held);
            column
        };
        let operands = operands.iter().map(store).collect();
        let result = result.map(|ty| column(self, ty));
        self.code.push(Code::Call_rel32_64, &[Arg::Imm(self.jobs.len() as i64)]);
        self.jobs.push(Job { task, lanes, operands, result });
        result.map(|column| self.load_column(column.ty, Mem::frame(column.offset)))
    }

    /// The field at `offset` of a trail's [`TrailView`].
    fn trail_field(&mut self, trail: Trail, offset: usize) -> VReg {
        let views =
            self.through(offset_of!(Header, call.scratch)).plus(offset_of!(Scratch, trails));
        let views = Mem::at(self.pointer(views));
        self.pointer(views.plus(trail.index() * size_of::<TrailView>() + offset))
    }

    fn cell(&mut self, &Cell { trail, step, offset }: &Cell) -> Mem {
        let key = (trail, step, self.code.current());
        let record = match self.record {
            Some((last, record)) if last == key => record,
            _ => {
                let (data, step) = (
                    self.trail_field(trail, offset_of!(TrailView, data)),
                    self.general(self.int(step)),
                );
                let record = self.element_at(data, step, self.program.trail_stride(trail));
                self.general_op(Code::Lea_r64_m, &[Arg::Mem(record)])
            }
        };
        self.record = Some((key, record));
        Mem::at(record).plus(offset)
    }

    fn reserve(&mut self, trail: Trail, step: Reg) {
        let records =
            Int::Reg(self.int_prim(Prim::Add, Scalar::U64, &[self.int(step), Int::Const(1)]));
        let stride = Int::Const(self.program.trail_stride(trail) as i64);
        let bytes = Int::Reg(self.int_prim(Prim::Mul, Scalar::U64, &[records, stride]));
        let capacity = Int::Reg(self.trail_field(trail, offset_of!(TrailView, capacity)));
        let is_short = self.compare_ints(Prim::Lt, Scalar::U64, capacity, bytes);
        self.fork(is_short, Some(0), |this, branch| {
            let flag = RegType { scalar: Scalar::Bool, varying: false };
            if branch == 0
                && let Some(Held::Int(grew)) = this.job(
                    Task::GrowTrail(trail.index()),
                    &[(WORD, Held::Int(bytes))],
                    Some(flag),
                )
            {
                let grew = this.is_nonzero(grew);
                this.fork(grew, None, |this, branch| {
                    this.code.end(End::Return(Exit::OutOfMemory.code()));
                    (branch == 0).then(Vec::new)
                });
            }
            Some(Vec::new())
        });
    }
}
