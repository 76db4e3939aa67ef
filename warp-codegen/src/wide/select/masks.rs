//! Varying booleans. AVX-512 has registers for them. AVX2 has lanes of all zeros or all ones.

use iced_x86::Code::{self, *};
use regalloc2::VReg;

use super::{Held, Int, Parts, Selector, Src};
use crate::ir::{Prim, Scalar};
use crate::simd::Reg;
use crate::wide::Isa;
use crate::wide::machine::{Arg, Cond, GENERAL, MASK, VECTOR, View};
use crate::wide::opcodes::{self, Op};

impl Selector<'_> {
    fn has_mask_registers(&self) -> bool {
        self.isa == Isa::Avx512
    }

    fn mask_op(&mut self, code: Code, masks: &[Src], immediate: Option<i64>) -> Src {
        let masks = masks.iter().map(|&mask| self.used(mask, View::Full));
        let args: smallvec::SmallVec<_, 2> = masks.chain(immediate.map(Arg::Imm)).collect();
        Src::Reg(self.code.define(code, MASK, View::Full, &args))
    }

    pub(super) fn comparison(&mut self, op: Op, a: Src, b: Src, predicate: Option<i64>) -> Src {
        let args = [self.used(a, View::Full), b.any(View::Full), Arg::Imm(predicate.unwrap_or(0))];
        let class = if self.has_mask_registers() { MASK } else { VECTOR };
        let args = &args[..2 + usize::from(predicate.is_some())];
        Src::Reg(self.code.define(op.code(self.isa), class, View::Full, args))
    }

    /// `And`, `Or`, `Xor` or `Not` of masks.
    pub(super) fn logic(&mut self, prim: Prim, masks: &[Src]) -> Src {
        if !self.has_mask_registers() {
            return self.integer(prim, Scalar::U32, masks);
        }
        let code = match prim {
            Prim::And => VEX_Kandw_kr_kr_kr,
            Prim::Or => VEX_Korw_kr_kr_kr,
            Prim::Xor => VEX_Kxorw_kr_kr_kr,
            _ => VEX_Knotw_kr_kr,
        };
        self.mask_op(code, masks, None)
    }

    /// `yes` in the lanes of `mask`, which is for lanes of `ty`, and `no` in the others.
    pub(super) fn blend(&mut self, ty: Scalar, mask: Src, yes: Src, no: Src) -> Src {
        if ty == Scalar::Bool {
            let differences = self.logic(Prim::Xor, &[yes, no]);
            let changes = self.logic(Prim::And, &[mask, differences]);
            return self.logic(Prim::Xor, &[no, changes]);
        }
        let (mask, no) = (self.loaded(mask), self.used(no, View::Full));
        let mask = if self.has_mask_registers() {
            Arg::Masked { mask, zeroes: false }
        } else {
            Arg::Use(mask, View::Full)
        };
        self.vector_op(opcodes::BLEND.of(ty), View::Full, &[no, yes.any(View::Full), mask])
    }

    /// `value` in the lanes of `mask`, and zero in the others.
    pub(super) fn keep(&mut self, ty: Scalar, mask: Src, value: Src) -> Src {
        if !self.has_mask_registers() {
            return self.commutative(opcodes::AND, mask, value);
        }
        let code = if ty.bytes() == 8 { EVEX_Vmovupd_zmm_k1z_zmmm512 } else { opcodes::LOAD.1 };
        let mask = Arg::Masked { mask: self.loaded(mask), zeroes: true };
        Src::Reg(self.code.define(code, VECTOR, View::Full, &[value.any(View::Full), mask]))
    }

    pub(super) fn spread_bool(&mut self, flag: Int) -> Src {
        let ones = match flag {
            Int::Const(flag) => Int::Const(-flag),
            Int::Reg(_) => Int::Reg(self.int_prim(Prim::Neg, Scalar::I64, &[flag])),
        };
        if !self.has_mask_registers() {
            return self.spread(Scalar::I32, ones)[0];
        }
        let ones = Arg::Use(self.general(ones), View::Dword);
        Src::Reg(self.code.define(VEX_Kmovw_kr_r32, MASK, View::Full, &[ones]))
    }

    /// The mask of the words for which `is_set`.
    pub(super) fn constant_mask(&mut self, is_set: impl Fn(usize) -> bool) -> Src {
        if !self.has_mask_registers() {
            return self.lanes_of(Scalar::U32, |word| u64::from(is_set(word)).wrapping_neg());
        }
        let bits =
            self.general(Int::Const((0..16).map(|word| i64::from(is_set(word)) << word).sum()));
        Src::Reg(self.code.define(
            VEX_Kmovw_kr_r32,
            MASK,
            View::Full,
            &[Arg::Use(bits, View::Dword)],
        ))
    }

    /// Words of all zeros or all ones.
    pub(super) fn mask_as_vector(&mut self, mask: Src) -> Src {
        if !self.has_mask_registers() {
            return mask;
        }
        let mask = self.used(mask, View::Full);
        Src::Reg(self.code.define(EVEX_Vpmovm2d_zmm_kr, VECTOR, View::Full, &[mask]))
    }

    /// The inverse of [`Self::mask_as_vector`].
    pub(super) fn vector_as_mask(&mut self, words: Src) -> Src {
        if self.has_mask_registers() {
            self.mask_op(EVEX_Vpmovd2m_kr_zmm, &[words], None)
        } else {
            words
        }
    }

    pub(super) fn nonzero_lanes(&mut self, words: Src) -> Src {
        let zero = self.bits(Scalar::U32, 0);
        self.integer(Prim::Ne, Scalar::U32, &[words, zero])
    }

    pub(super) fn shorten_mask(&mut self, parts: &[Src]) -> Parts {
        if !self.has_mask_registers() {
            return self.low_words(parts);
        }
        parts
            .chunks(2)
            .map(|pair| self.mask_op(VEX_Kunpckbw_kr_kr_kr, &[pair[1], pair[0]], None))
            .collect()
    }

    /// The mask `reg`, for lanes of `ty`. Instructions on 64-bit lanes ignore a register's high byte.
    pub(super) fn mask_for(&mut self, reg: Reg, ty: Scalar) -> Parts {
        if let (Held::LongMask(parts), 8) = (self.held(reg), ty.bytes()) {
            return parts.clone();
        }
        let short = self.parts(reg);
        match ty.bytes() {
            8 if self.has_mask_registers() => short
                .into_iter()
                .flat_map(|part| [part, self.mask_op(VEX_Kshiftrw_kr_kr_imm8, &[part], Some(8))])
                .collect(),
            8 => self.widen(opcodes::I32_TO_I64, &short),
            _ => short,
        }
    }

    fn bits_of_mask(&mut self, mask: Src) -> VReg {
        let code = if self.has_mask_registers() { VEX_Kmovw_r32_kr } else { VEX_Vmovmskps_r32_ymm };
        let mask = self.used(mask, View::Full);
        self.code.define(code, GENERAL, View::Dword, &[mask])
    }

    /// One bit for each lane of the mask `reg`.
    pub(super) fn mask_bits(&mut self, reg: Reg) -> VReg {
        let parts = self.parts(reg);
        let mut bits = self.bits_of_mask(parts[0]);
        for (k, &part) in parts.iter().enumerate().skip(1) {
            let more =
                [Int::Reg(self.bits_of_mask(part)), Int::Const((k * self.isa.words()) as i64)];
            let more = self.int_prim(Prim::Shl, Scalar::U64, &more);
            bits = self.int_prim(Prim::Or, Scalar::U64, &[bits, more].map(Int::Reg));
        }
        bits
    }

    /// Sets the flags for whether any (with `Or`) or all (with `And`) lanes of a mask are set.
    pub(super) fn test_lanes(&mut self, prim: Prim, mask: &Held) -> Cond {
        let parts = match mask {
            Held::Int(flag) => return self.is_nonzero(*flag),
            Held::Parts(parts) | Held::LongMask(parts) => parts,
        };
        let folded = parts[1..].iter().fold(parts[0], |a, &b| self.logic(prim, &[a, b]));
        if !self.has_mask_registers() {
            let bits = Int::Reg(self.bits_of_mask(folded));
            return match prim {
                Prim::Or => self.is_nonzero(bits),
                _ => self.compare_ints(Prim::Eq, Scalar::U64, bits, Int::Const(0xff)),
            };
        }
        let code =
            if matches!(mask, Held::LongMask(_)) { VEX_Kortestb_kr_kr } else { VEX_Kortestw_kr_kr };
        let folded = self.used(folded, View::Full);
        self.code.compare(code, [folded; 2]);
        // It sets the zero flag if no lane is set, and the carry if all are.
        if prim == Prim::Or { Cond::Unequal } else { Cond::Below }
    }
}
