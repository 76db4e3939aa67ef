//! Selects instructions for varying values. What has no vector instruction runs lane by lane.

use cranelift_codegen::ir::{self, InstBuilder, Type, types};
use smallvec::SmallVec;

use super::held::{Held, Parts, vector_type};
use super::shuffle::LOW_HALVES;
use super::statements::Translator;
use crate::ir::{Const, Prim, Scalar};
use crate::simd::{Expr, Reg};

impl Translator<'_> {
    /// Applies `combine` to the first part of every operand, then to the second, and so on.
    fn zip_parts(
        &mut self,
        operands: &[Parts],
        mut combine: impl FnMut(&mut Self, &[ir::Value]) -> Option<ir::Value>,
    ) -> Option<Parts> {
        let part = |k: usize| operands.iter().map(|parts| parts[k]).collect::<SmallVec<_, 3>>();
        (0..operands[0].len()).map(|k| combine(self, &part(k))).collect()
    }

    pub fn varying_prim(&mut self, prim: Prim, args: &[Reg]) -> Held {
        self.packed_prim(prim, args).unwrap_or_else(|| {
            let ty = self.scalar_of(args[0]);
            let operands: Vec<_> = args.iter().map(|&arg| self.split(arg)).collect();
            let lanes =
                self.zip_parts(&operands, |this, lane| Some(this.scalar_prim(prim, ty, lane)));
            Held::Split(lanes.expect("every primitive works on scalars"))
        })
    }

    fn packed_prim(&mut self, prim: Prim, args: &[Reg]) -> Option<Held> {
        let data = if prim == Prim::Select { &args[1..] } else { args };
        let ty = self.scalar_of(data[0]);
        let vector = vector_type(ty)?;
        let is_packed = |&arg: &Reg| matches!(self.held(arg), Held::Packed(_) | Held::WideMask(_));
        let is_split = |&arg: &Reg| matches!(self.held(arg), Held::Split(_));
        let is_long = ty.is_int() && ty.bytes() == 8;
        if is_long
            && (data.iter().any(is_split)
                || matches!(prim, Prim::Mul | Prim::Min | Prim::Max | Prim::Abs))
            || ty == Scalar::Bool && !args.iter().any(is_packed) && args.iter().any(is_split)
        {
            return None;
        }

        let parts = match prim {
            Prim::Cast(to) => return self.packed_cast(args[0], to),
            Prim::Bitcast(to) => {
                let to = vector_type(to)?;
                self.packed(args[0]).into_iter().map(|part| self.reinterpret(to, part)).collect()
            }
            Prim::Select => self.blend(vector, args),
            Prim::Shl | Prim::Shr => {
                let Held::Same(count, _) = *self.held(args[1]) else { return None };
                let operands = [self.packed(args[0])];
                self.zip_parts(&operands, |this, part| this.lanewise(prim, ty, &[part[0], count]))?
            }
            Prim::Neg | Prim::Abs | Prim::Copysign if ty.is_float() => {
                self.sign_bits(prim, vector, args)
            }
            Prim::Math(_) | Prim::CountOnes | Prim::LeadingZeros | Prim::TrailingZeros => {
                return None;
            }
            Prim::Div if ty.is_int() => return None,
            _ if args.iter().all(|&arg| matches!(self.held(arg), Held::WideMask(_))) => {
                let operands: Vec<_> =
                    args.iter().map(|&arg| self.mask_for(arg, types::I64X2)).collect();
                return self
                    .zip_parts(&operands, |this, part| this.lanewise(prim, ty, part))
                    .map(Held::WideMask);
            }
            _ => {
                let operand = |&arg: &Reg| {
                    if prim == Prim::Fma { self.fused_operand(arg) } else { self.packed(arg) }
                };
                let operands: Vec<_> = args.iter().map(operand).collect();
                self.zip_parts(&operands, |this, part| this.lanewise(prim, ty, part))?
            }
        };
        Some(if prim.compares() && ty.bytes() == 8 {
            Held::WideMask(parts)
        } else {
            Held::Packed(parts)
        })
    }

    /// A negation spelled so that Cranelift folds it into a fused multiply-add.
    fn fused_operand(&mut self, reg: Reg) -> Parts {
        match self.exprs[reg] {
            Some(Expr::Prim(Prim::Neg, args)) => {
                self.packed(args[0]).into_iter().map(|part| self.builder.ins().fneg(part)).collect()
            }
            _ => self.packed(reg),
        }
    }

    /// One instruction with a constant, where Cranelift's `fneg` and `fabs` take three.
    fn sign_bits(&mut self, prim: Prim, vector: Type, args: &[Reg]) -> Parts {
        let sign = 1 << (vector.lane_bits() - 1);
        let [sign, magnitude] = [sign, sign - 1].map(|bits| self.vector_constant(vector, |_| bits));
        let operands: Vec<_> = args.iter().map(|&arg| self.packed(arg)).collect();
        let parts = self.zip_parts(&operands, |this, part| {
            Some(match prim {
                Prim::Neg => this.builder.ins().bxor(part[0], sign),
                Prim::Abs => this.builder.ins().band(part[0], magnitude),
                _ => this.builder.ins().bitselect(sign, part[1], part[0]),
            })
        });
        parts.expect("each part has a result")
    }

    fn blend(&mut self, vector: Type, args: &[Reg]) -> Parts {
        let is_zero = [1, 2].map(|k| self.constant_of(args[k]).is_some_and(|c| c.bits() == 0));
        // Straight after a comparison, Cranelift finds a blend, minimum or maximum by itself.
        let is_comparison = matches!(self.exprs[args[0]], Some(Expr::Prim(prim, operands))
            if prim.compares() && vector_type(self.scalar_of(operands[0])) == Some(vector));
        let uses_blendv = !is_comparison && self.isa.has_blendv_lowering(vector);
        let operands = [self.mask_for(args[0], vector), self.packed(args[1]), self.packed(args[2])];
        let parts = self.zip_parts(&operands, |this, part| {
            let mask = this.reinterpret(vector, part[0]);
            Some(match is_zero {
                [_, true] => this.builder.ins().band(mask, part[1]),
                [true, _] => this.builder.ins().band_not(part[2], mask),
                _ if uses_blendv => {
                    let [mask, a, b] =
                        [mask, part[1], part[2]].map(|v| this.reinterpret(vector.as_int(), v));
                    let blended = this.builder.ins().blendv(mask, a, b);
                    this.reinterpret(vector, blended)
                }
                _ => this.builder.ins().bitselect(mask, part[1], part[2]),
            })
        });
        parts.expect("each part has a result")
    }

    fn packed_cast(&mut self, reg: Reg, to: Scalar) -> Option<Held> {
        use Scalar::{Bool, F32, F64, I32, I64, U32, U64};
        let from = self.scalar_of(reg);
        let parts = match (from, to) {
            (I32 | U32, I32 | U32) | (I64 | U64, I64 | U64) => return Some(self.held(reg).clone()),
            (Bool | I32 | U32 | F32, I32 | U32 | F32) | (F32 | I32, F64) | (F64, F32) => {
                self.packed(reg)
            }
            _ => return None,
        };
        if to == F64 {
            let halves: Parts = parts
                .iter()
                .flat_map(|&part| {
                    let ty = self.builder.func.dfg.value_type(part);
                    [part, self.shuffle(ty, [part; 2], [2, 3, 2, 3])]
                })
                .collect();
            return Some(Held::Packed(
                halves.into_iter().map(|half| self.widen_low(from, half)).collect(),
            ));
        }
        if from == F64 {
            let narrow = |pair: &[ir::Value]| {
                let pair = [0, 1].map(|k| self.builder.ins().fvdemote(pair[k]));
                self.shuffle(types::F32X4, pair, LOW_HALVES)
            };
            return Some(Held::Packed(parts.chunks(2).map(narrow).collect()));
        }
        let convert = |part| {
            let part = if from == Bool { self.builder.ins().ineg(part) } else { part };
            match (from, to) {
                (F32, I32) => self.builder.ins().fcvt_to_sint_sat(types::I32X4, part),
                (F32, _) => self.builder.ins().fcvt_to_uint_sat(types::I32X4, part),
                (U32, _) => self.builder.ins().fcvt_from_uint(types::F32X4, part),
                (_, F32) => self.builder.ins().fcvt_from_sint(types::F32X4, part),
                _ => part,
            }
        };
        Some(Held::Packed(parts.into_iter().map(convert).collect()))
    }

    /// The low two lanes of `part` as `f64`.
    fn widen_low(&mut self, from: Scalar, part: ir::Value) -> ir::Value {
        if from == Scalar::F32 {
            return self.builder.ins().fvpromote_low(part);
        }
        let long = self.builder.ins().swiden_low(part);
        self.builder.ins().fcvt_from_sint(types::F64X2, long)
    }

    pub fn ramp(&mut self, first: Reg, stride: i64) -> Held {
        let (ty, first) = (self.scalar_of(first), self.uniform(first));
        let step = |lane: usize| stride * lane as i64;
        if ty.bytes() == 8 {
            let lanes = (0..self.program.lanes)
                .map(|lane| self.builder.ins().iadd_imm_s(first, step(lane)));
            return Held::Split(lanes.collect());
        }
        let base = self.builder.ins().splat(types::I32X4, first);
        let starts = (0..self.program.lanes).step_by(4);
        let part = |start| {
            let steps = self.vector_constant(types::I32X4, |lane| step(start + lane) as u64);
            self.builder.ins().iadd(base, steps)
        };
        Held::Packed(starts.map(part).collect())
    }

    fn fold_parts(&mut self, prim: Prim, ty: Scalar, parts: Parts) -> ir::Value {
        let combine = |a, b| self.lanewise(prim, ty, &[a, b]).expect("it combines lanes");
        parts.into_iter().reduce(combine).expect("there is a lane")
    }

    /// Whether any (with `Or`) or all (with `And`) lanes of a mask are set.
    pub fn test_mask(&mut self, prim: Prim, reg: Reg) -> ir::Value {
        let parts = match self.held(reg).clone() {
            Held::One(value) | Held::Same(value, _) => return value,
            Held::Split(lanes) => return self.fold_parts(prim, Scalar::Bool, lanes),
            Held::Packed(parts) | Held::WideMask(parts) => parts,
        };
        let mask = self.fold_parts(prim, Scalar::Bool, parts);
        if prim == Prim::Or {
            return self.builder.ins().vany_true(mask);
        }
        let all = (1 << self.builder.func.dfg.value_type(mask).lane_count()) - 1;
        let (bits, all) = (
            self.builder.ins().vhigh_bits(types::I32, mask),
            self.constant(Const::int(Scalar::U32, all)),
        );
        self.scalar_prim(Prim::Eq, Scalar::U32, &[bits, all])
    }

    pub fn reduce(&mut self, prim: Prim, reg: Reg) -> ir::Value {
        let ty = self.scalar_of(reg);
        let Some(vector) = vector_type(ty).filter(|_| ty.is_float()) else {
            let lanes = self.split(reg);
            return self.fold_parts(prim, ty, lanes);
        };
        let parts = self.packed(reg);
        let mut sum = self.fold_parts(prim, ty, parts);
        for words in [[2, 3, 0, 1], [1, 0, 3, 2]].into_iter().take(vector.lane_count() as usize / 2)
        {
            let swapped = self.shuffle(vector, [sum; 2], words);
            sum = self.fold_parts(prim, ty, [sum, swapped].into_iter().collect());
        }
        self.builder.ins().extractlane(sum, 0)
    }
}
