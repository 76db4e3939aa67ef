//! Uniform integers and booleans, in general registers.

use iced_x86::Code::{self, *};
use regalloc2::{Operand, PReg, VReg};

use super::{Held, Int, Selector};
use crate::ir::{Prim, Scalar};
use crate::simd::{Expr, Reg};
use crate::wide::machine::{Arg, Cond, GENERAL, Mem, View};

fn any(reg: VReg) -> Arg {
    Arg::Any(reg, View::Full)
}

impl Selector<'_> {
    pub(super) fn int(&self, reg: Reg) -> Int {
        let Held::Int(int) = self.held(reg) else { unreachable!("{reg} is a uniform integer") };
        *int
    }

    pub(super) fn general_op(&mut self, code: Code, sources: &[Arg]) -> VReg {
        self.code.define(code, GENERAL, View::Full, sources)
    }

    pub(super) fn general(&mut self, int: Int) -> VReg {
        match int {
            Int::Reg(reg) => reg,
            Int::Const(value) => self.general_op(Mov_r64_imm64, &[Arg::Imm(value)]),
        }
    }

    /// The instruction of the two that takes `source`, the first if it can be an immediate.
    fn with_source(&mut self, [immediate, register]: [Code; 2], source: Int) -> (Code, Arg) {
        match source {
            Int::Const(value) if i32::try_from(value).is_ok() => (immediate, Arg::Imm(value)),
            _ => (register, any(self.general(source))),
        }
    }

    fn two_address(&mut self, codes: [Code; 2], a: Int, b: Int) -> VReg {
        let (a, (code, b)) = (self.general(a), self.with_source(codes, b));
        self.code.modify(code, a, &[b])
    }

    /// The low bits of `source`, as an integer of type `ty`.
    fn extended(&mut self, ty: Scalar, source: impl Fn(View) -> Arg) -> VReg {
        let (code, view) = match ty {
            Scalar::I8 => (Movsx_r64_rm8, View::Byte),
            Scalar::U8 | Scalar::Bool => (Movzx_r64_rm8, View::Byte),
            Scalar::I16 => (Movsx_r64_rm16, View::Word),
            Scalar::U16 => (Movzx_r64_rm16, View::Word),
            Scalar::I32 => (Movsxd_r64_rm32, View::Dword),
            Scalar::U32 => {
                return self.code.define(
                    Mov_r32_rm32,
                    GENERAL,
                    View::Dword,
                    &[source(View::Dword)],
                );
            }
            _ => (Mov_r64_rm64, View::Full),
        };
        self.general_op(code, &[source(view)])
    }

    pub(super) fn wrapped(&mut self, ty: Scalar, reg: VReg) -> VReg {
        if ty.bytes() == 8 { reg } else { self.extended(ty, |view| Arg::Any(reg, view)) }
    }

    pub(super) fn load_int(&mut self, ty: Scalar, at: Mem) -> VReg {
        self.extended(ty, |_| Arg::Mem(at))
    }

    pub(super) fn store_int(&mut self, bytes: usize, at: Mem, reg: VReg) {
        let (code, view) = match bytes {
            1 => (Mov_rm8_r8, View::Byte),
            2 => (Mov_rm16_r16, View::Word),
            4 => (Mov_rm32_r32, View::Dword),
            _ => (Mov_rm64_r64, View::Full),
        };
        self.code.push(code, &[Arg::Mem(at), Arg::Use(reg, view)]);
    }

    /// The address `base + index * size`.
    pub(super) fn element_at(&mut self, base: VReg, index: VReg, size: usize) -> Mem {
        let scale = 1 << size.trailing_zeros().min(3);
        let index = match size / scale {
            1 => index,
            odd @ (2 | 3 | 5 | 9) => {
                self.general_op(Lea_r64_m, &[Arg::Mem(Mem::at(index).indexed(index, odd - 1))])
            }
            factor => {
                self.int_prim(Prim::Mul, Scalar::U64, &[Int::Reg(index), Int::Const(factor as i64)])
            }
        };
        Mem::at(base).indexed(index, scale)
    }

    /// Sets the flags, and returns what they say if `prim` holds.
    pub(super) fn compare_ints(&mut self, prim: Prim, ty: Scalar, a: Int, b: Int) -> Cond {
        let (a, (code, b)) = (self.general(a), self.with_source([Cmp_rm64_imm32, Cmp_r64_rm64], b));
        self.code.compare(code, [Arg::Use(a, View::Full), b]);
        match (prim, ty.is_signed()) {
            (Prim::Eq, _) => Cond::Equal,
            (Prim::Ne, _) => Cond::Unequal,
            (Prim::Lt, true) => Cond::Less,
            (Prim::Lt, false) => Cond::Below,
            (_, true) => Cond::AtMost,
            (_, false) => Cond::NotAbove,
        }
    }

    pub(super) fn is_nonzero(&mut self, int: Int) -> Cond {
        self.compare_ints(Prim::Ne, Scalar::U64, int, Int::Const(0))
    }

    /// Sets the flags for the uniform boolean `reg`, from its operands where that is as quick.
    pub(super) fn test(&mut self, reg: Reg) -> Cond {
        match self.exprs[reg].filter(|_| self.homes[reg] == self.code.current()) {
            Some(Expr::Prim(Prim::Not, args)) => self.test(args[0]).opposite(),
            Some(&Expr::Prim(prim, ref args))
                if prim.compares() && self.scalar_of(args[0]).is_int() =>
            {
                self.compare_ints(
                    prim,
                    self.scalar_of(args[0]),
                    self.int(args[0]),
                    self.int(args[1]),
                )
            }
            Some(&Expr::Any(mask)) => self.test_lanes(Prim::Or, &self.held(mask).clone()),
            Some(&Expr::All(mask)) => self.test_lanes(Prim::And, &self.held(mask).clone()),
            _ => self.is_nonzero(self.int(reg)),
        }
    }

    /// What the flags say, as a boolean.
    pub(super) fn flag(&mut self, cond: Cond) -> VReg {
        let byte = self.code.define(cond.codes()[1], GENERAL, View::Byte, &[]);
        self.wrapped(Scalar::Bool, byte)
    }

    fn choose(&mut self, choices: [Int; 2], test: impl FnOnce(&mut Self) -> Cond) -> VReg {
        let [yes, no] = choices.map(|choice| self.general(choice));
        let cond = test(self);
        self.code.modify(cond.codes()[2], no, &[any(yes)])
    }

    /// The instruction traps on a divisor of zero and on `MIN / -1`.
    fn divide(&mut self, ty: Scalar, a: Int, b: Int) -> VReg {
        let (one, [rax, rdx]) = (Int::Const(1), [0, 2].map(|k| PReg::new(k, GENERAL)));
        let minus_one = ty.is_signed().then_some(Int::Const(-1));
        let mut divisor = b;
        for trap in [Some(Int::Const(0)), minus_one].into_iter().flatten() {
            divisor = Int::Reg(
                self.choose([one, divisor], |this| this.compare_ints(Prim::Eq, ty, b, trap)),
            );
        }
        let high = if ty.is_signed() {
            Int::Reg(self.int_prim(Prim::Shr, Scalar::I64, &[a, Int::Const(63)]))
        } else {
            Int::Const(0)
        };
        let [low, high, divisor] = [a, high, divisor].map(|int| self.general(int));
        let [quotient, remainder] = [(); 2].map(|()| self.code.register(GENERAL));
        self.code.push(
            if ty.is_signed() { Idiv_rm64 } else { Div_rm64 },
            &[
                Arg::Use(divisor, View::Full),
                Arg::Implied(Operand::reg_fixed_use(low, rax)),
                Arg::Implied(Operand::reg_fixed_use(high, rdx)),
                Arg::Implied(Operand::reg_fixed_def(quotient, rax)),
                Arg::Implied(Operand::reg_fixed_def(remainder, rdx)),
            ],
        );
        let Some(minus_one) = minus_one else { return quotient };
        let negated = self.code.modify(Neg_rm64, quotient, &[]);
        self.choose([negated, quotient].map(Int::Reg), |this| {
            this.compare_ints(Prim::Eq, ty, b, minus_one)
        })
    }

    fn shift(&mut self, prim: Prim, ty: Scalar, a: Int, count: Int) -> VReg {
        let [immediate, register] = match prim {
            Prim::Shl => [Shl_rm64_imm8, VEX_Shlx_r64_rm64_r64],
            _ if ty.is_signed() => [Sar_rm64_imm8, VEX_Sarx_r64_rm64_r64],
            _ => [Shr_rm64_imm8, VEX_Shrx_r64_rm64_r64],
        };
        let (a, most) = (self.general(a), i64::from(ty.bits()) - 1);
        if let Int::Const(count) = count {
            return self.code.modify(immediate, a, &[Arg::Imm(count & most)]);
        }
        let count = self.int_prim(Prim::And, ty, &[count, Int::Const(most)]);
        self.general_op(register, &[any(a), Arg::Use(count, View::Full)])
    }

    fn count_bits(&mut self, prim: Prim, ty: Scalar, a: Int) -> VReg {
        let a = self.general(a);
        let (bits, width) = (self.wrapped(ty.unsigned(), a), i64::from(ty.bits()));
        let (code, correction) = match prim {
            Prim::CountOnes => return self.general_op(Popcnt_r64_rm64, &[any(bits)]),
            Prim::LeadingZeros => (Lzcnt_r64_rm64, (Prim::Sub, 64 - width)),
            _ => (Tzcnt_r64_rm64, (Prim::Min, width)),
        };
        let count = self.general_op(code, &[any(bits)]);
        self.int_prim(correction.0, Scalar::U64, &[Int::Reg(count), Int::Const(correction.1)])
    }

    /// `prim` of integers or booleans. `ty` is the type of its last operand.
    pub(super) fn int_prim(&mut self, prim: Prim, ty: Scalar, args: &[Int]) -> VReg {
        let (a, b) = (args[0], args[args.len() - 1]);
        let (ty, unwrapped) = match (prim, b) {
            (Prim::Add, Int::Const(term)) if i32::try_from(term).is_ok() => {
                let sum = Mem::at(self.general(a)).plus(term);
                (ty, self.general_op(Lea_r64_m, &[Arg::Mem(sum)]))
            }
            (Prim::Add, _) => (ty, self.two_address([Add_rm64_imm32, Add_r64_rm64], a, b)),
            (Prim::Sub, _) => (ty, self.two_address([Sub_rm64_imm32, Sub_r64_rm64], a, b)),
            (Prim::Neg, _) => {
                (ty, self.two_address([Sub_rm64_imm32, Sub_r64_rm64], Int::Const(0), a))
            }
            (Prim::Mul, _) => {
                let (a, (code, b)) =
                    (self.general(a), self.with_source([Imul_r64_rm64_imm32, Imul_r64_rm64], b));
                (
                    ty,
                    if code == Imul_r64_rm64 {
                        self.code.modify(code, a, &[b])
                    } else {
                        self.general_op(code, &[any(a), b])
                    },
                )
            }
            (Prim::Div, _) => (ty, self.divide(ty, a, b)),
            (Prim::Abs, _) if ty.is_signed() => {
                let negated = Int::Reg(self.int_prim(Prim::Neg, ty, args));
                return self.int_prim(Prim::Max, ty, &[a, negated]);
            }
            (Prim::Abs, _) => return self.general(a),
            (Prim::Min | Prim::Max, _) => {
                let choices = if prim == Prim::Min { [a, b] } else { [b, a] };
                return self.choose(choices, |this| this.compare_ints(Prim::Lt, ty, a, b));
            }
            (Prim::And, _) => return self.two_address([And_rm64_imm32, And_r64_rm64], a, b),
            (Prim::Or, _) => return self.two_address([Or_rm64_imm32, Or_r64_rm64], a, b),
            (Prim::Xor, _) => return self.two_address([Xor_rm64_imm32, Xor_r64_rm64], a, b),
            (Prim::Not, _) => {
                let ones = if ty.is_signed() { -1 } else { ty.range().1 as i64 };
                return self.int_prim(Prim::Xor, ty, &[a, Int::Const(ones)]);
            }
            (Prim::Shl | Prim::Shr, _) => (ty, self.shift(prim, ty, a, b)),
            (Prim::CountOnes | Prim::LeadingZeros | Prim::TrailingZeros, _) => {
                return self.count_bits(prim, ty, a);
            }
            (Prim::Select, _) => return self.choose([args[1], b], |this| this.is_nonzero(a)),
            (Prim::Cast(to) | Prim::Bitcast(to), _) => (to, self.general(a)),
            _ => {
                assert!(prim.compares(), "lowering removed {prim}");
                let cond = self.compare_ints(prim, ty, a, b);
                return self.flag(cond);
            }
        };
        self.wrapped(ty, unwrapped)
    }
}
