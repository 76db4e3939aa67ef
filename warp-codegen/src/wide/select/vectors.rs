//! Instructions on whole vectors, and the ways between vectors, general registers and memory.

use regalloc2::VReg;

use super::{Held, Int, Parts, Selector, Src, lane_bytes};
use crate::ir::{Const, Prim, Scalar};
use crate::simd::{Reg, RegType};
use crate::wide::machine::{Arg, GENERAL, Mem, VECTOR, View};
use crate::wide::opcodes::{self, Op};

impl Src {
    /// As the operand that may be in memory.
    pub(super) fn any(self, view: View) -> Arg {
        match self {
            Self::Reg(reg) => Arg::Any(reg, view),
            Self::Mem(at) => Arg::Mem(at),
        }
    }
}

impl Selector<'_> {
    pub(super) fn vector_op(&mut self, op: Op, view: View, sources: &[Arg]) -> Src {
        Src::Reg(self.code.define(op.code(self.isa), VECTOR, view, sources))
    }

    /// `src` in a register. A constant is cheaper to load again than to keep in one.
    pub(super) fn loaded(&mut self, src: Src) -> VReg {
        match src {
            Src::Reg(reg) => reg,
            Src::Mem(at) => {
                self.code.define(opcodes::LOAD.code(self.isa), VECTOR, View::Full, &[Arg::Mem(at)])
            }
        }
    }

    pub(super) fn used(&mut self, src: Src, view: View) -> Arg {
        Arg::Use(self.loaded(src), view)
    }

    pub(super) fn unary(&mut self, op: Op, a: Src) -> Src {
        self.vector_op(op, View::Full, &[a.any(View::Full)])
    }

    pub(super) fn binary(&mut self, op: Op, a: Src, b: Src) -> Src {
        let a = self.used(a, View::Full);
        self.vector_op(op, View::Full, &[a, b.any(View::Full)])
    }

    pub(super) fn commutative(&mut self, op: Op, a: Src, b: Src) -> Src {
        if matches!(a, Src::Mem(_)) { self.binary(op, b, a) } else { self.binary(op, a, b) }
    }

    pub(super) fn with_immediate(&mut self, op: Op, a: Src, immediate: impl Into<i64>) -> Src {
        let a = self.used(a, View::Full);
        self.vector_op(op, View::Full, &[a, Arg::Imm(immediate.into())])
    }

    /// A vector of lanes of `ty` that have these bits.
    pub(super) fn lanes_of(&mut self, ty: Scalar, lane: impl Fn(usize) -> u64) -> Src {
        let words = lane_bytes(ty) / 4;
        Src::Mem(self.code.constant(|word| (lane(word / words) >> (32 * (word % words))) as u32))
    }

    pub(super) fn bits(&mut self, ty: Scalar, bits: u64) -> Src {
        self.lanes_of(ty, |_| bits)
    }

    pub(super) fn float(&mut self, ty: Scalar, value: f64) -> Src {
        self.bits(ty, Const::float(ty, value).bits())
    }

    pub(super) fn repeated(&self, ty: Scalar, part: Src) -> Parts {
        smallvec::from_elem(part, self.part_count(ty))
    }

    pub(super) fn map(
        &mut self,
        parts: &[Src],
        mut change: impl FnMut(&mut Self, Src) -> Src,
    ) -> Parts {
        parts.iter().map(|&part| change(self, part)).collect()
    }

    /// Applies `combine` to the first part of every operand, then to the second, and so on.
    pub(super) fn zip(
        &mut self,
        operands: &[Parts],
        mut combine: impl FnMut(&mut Self, &[Src]) -> Src,
    ) -> Parts {
        let part =
            |k: usize| operands.iter().map(|parts| parts[k]).collect::<smallvec::SmallVec<_, 3>>();
        let mut results = Parts::new();
        for k in 0..operands[0].len() {
            // Uniform floats have equal parts.
            let repeated = results.last().copied().filter(|_| part(k) == part(k - 1));
            results.push(repeated.unwrap_or_else(|| combine(self, &part(k))));
        }
        results
    }

    /// All the lanes of `reg`, which may be uniform.
    pub(super) fn parts(&mut self, reg: Reg) -> Parts {
        match self.held(reg).clone() {
            Held::Parts(parts) => parts,
            Held::LongMask(parts) => self.shorten_mask(&parts),
            Held::Int(int) => self.spread(self.scalar_of(reg), int),
        }
    }

    /// The same, but a constant that several parts read is loaded once for them all.
    pub(super) fn shared_parts(&mut self, reg: Reg) -> Parts {
        match self.parts(reg)[..] {
            [constant @ Src::Mem(_), _, ..] if self.constant_of(reg).is_some() => {
                let loaded = Src::Reg(self.loaded(constant));
                self.repeated(self.scalar_of(reg), loaded)
            }
            ref parts => parts.into(),
        }
    }

    pub(super) fn spread(&mut self, ty: Scalar, int: Int) -> Parts {
        let view = if ty.bytes() == 8 { View::Full } else { View::Dword };
        let part = match int {
            _ if ty == Scalar::Bool => self.spread_bool(int),
            Int::Const(value) => self.bits(ty, value as u64),
            Int::Reg(reg) if opcodes::BROADCAST_GENERAL.of(ty).is_in(self.isa) => self.vector_op(
                opcodes::BROADCAST_GENERAL.of(ty),
                View::Full,
                &[Arg::Use(reg, view)],
            ),
            Int::Reg(reg) => {
                let op = opcodes::LOAD_LOW[lane_bytes(ty).ilog2() as usize];
                let low = self.vector_op(op, View::Block, &[Arg::Any(reg, view)]);
                self.broadcast(ty, low)
            }
        };
        self.repeated(ty, part)
    }

    pub(super) fn broadcast(&mut self, ty: Scalar, low: Src) -> Src {
        self.vector_op(opcodes::BROADCAST.of(ty), View::Full, &[low.any(View::Block)])
    }

    /// The first lane of `held`, as a uniform value. Unless it is an integer, its lanes are all equal.
    pub(super) fn first_lane(&mut self, ty: Scalar, held: &Held) -> Held {
        let (Held::Parts(parts) | Held::LongMask(parts)) = held else { return held.clone() };
        if ty.is_float() {
            return Held::Parts(self.repeated(ty, parts[0]));
        }
        Held::Int(Int::Reg(if ty == Scalar::Bool {
            let cond = self.test_lanes(Prim::Or, held);
            self.flag(cond)
        } else {
            let view = if ty.bytes() == 8 { View::Full } else { View::Dword };
            let (op, low) = (
                opcodes::STORE_LOW[lane_bytes(ty).ilog2() as usize],
                self.used(parts[0], View::Block),
            );
            let bits = self.code.define(op.code(self.isa), GENERAL, view, &[low]);
            self.wrapped(ty, bits)
        }))
    }

    pub(super) fn load_uniform(&mut self, ty: Scalar, at: Mem) -> Held {
        if !ty.is_float() {
            return Held::Int(Int::Reg(self.load_int(ty, at)));
        }
        let part = self.broadcast(ty, Src::Mem(at));
        Held::Parts(self.repeated(ty, part))
    }

    pub(super) fn store_vector(&mut self, at: Mem, vector: Src) {
        let vector = self.used(vector, View::Full);
        self.code.push(opcodes::STORE.code(self.isa), &[Arg::Mem(at), vector]);
    }

    /// Stores the low `bytes` of a vector.
    pub(super) fn store_low(&mut self, bytes: usize, at: Mem, vector: Src) {
        let args = [Arg::Mem(at), self.used(vector, View::Block), Arg::Imm(0)];
        let code = opcodes::STORE_LOW[bytes.ilog2() as usize].code(self.isa);
        self.code.push(code, &args[..if bytes < 4 { 3 } else { 2 }]);
    }

    /// A vector whose low `bytes` are those at `at`.
    pub(super) fn load_low(&mut self, bytes: usize, at: Mem) -> Src {
        let op = opcodes::LOAD_LOW[bytes.ilog2() as usize];
        if bytes >= 4 {
            return self.vector_op(op, View::Block, &[Arg::Mem(at)]);
        }
        let zero = self.bits(Scalar::U32, 0);
        let zero = self.used(zero, View::Block);
        self.vector_op(op, View::Block, &[zero, Arg::Mem(at), Arg::Imm(0)])
    }

    /// Stores `held` as a column: each lane, or the one value, in [`lane_bytes`].
    pub(super) fn store_column(&mut self, ty: RegType, at: Mem, held: &Held) {
        let parts = match held {
            Held::Int(int) => {
                let reg = self.general(*int);
                return self.store_int(lane_bytes(ty.scalar), at, reg);
            }
            Held::Parts(parts) if !ty.varying => {
                return self.store_low(ty.scalar.bytes(), at, parts[0]);
            }
            Held::Parts(parts) => parts.clone(),
            Held::LongMask(parts) => self.shorten_mask(parts),
        };
        for (k, part) in parts.into_iter().enumerate() {
            let part = if ty.scalar == Scalar::Bool { self.mask_as_vector(part) } else { part };
            self.store_vector(at.plus(k * self.isa.bytes()), part);
        }
    }

    /// The inverse of [`Self::store_column`].
    pub(super) fn load_column(&mut self, ty: RegType, at: Mem) -> Held {
        if !ty.varying {
            return self.load_uniform(ty.scalar, at);
        }
        let count = self.part_count(ty.scalar);
        let part = |k: usize| {
            let part = Src::Mem(at.plus(k * self.isa.bytes()));
            if ty.scalar == Scalar::Bool {
                self.nonzero_lanes(part)
            } else {
                Src::Reg(self.loaded(part))
            }
        };
        Held::Parts((0..count).map(part).collect())
    }
}
