//! The forms in which a register is held, and the conversions between them.
//!
//! Floats, masks and 32-bit integers are *packed* into vectors. Other integers are mostly *split*
//! into one scalar for each lane: they are addresses as a rule, and 128 bits hold only two.

use cranelift_codegen::ir::{self, ConstantData, InstBuilder, Type, types};
use smallvec::SmallVec;

use super::statements::Translator;
use crate::ir::{Const, Scalar};
use crate::simd::{Reg, RegType};

/// The vectors or scalars of one register, first lane first.
pub type Parts = SmallVec<ir::Value, 4>;

#[derive(Clone)]
pub enum Held {
    /// A uniform value. A boolean is 0 or 1.
    One(ir::Value),
    /// The same in every lane, also as a vector if its type packs.
    Same(ir::Value, Option<ir::Value>),
    /// Vectors. A boolean is a 32-bit lane of zeros or ones.
    Packed(Parts),
    /// Booleans as 64-bit lanes, the way a comparison of 64-bit lanes leaves them.
    WideMask(Parts),
    /// One scalar for each lane.
    Split(Parts),
}

pub fn scalar_type(ty: Scalar) -> Type {
    match ty {
        Scalar::F32 => types::F32,
        Scalar::F64 => types::F64,
        _ => Type::int_with_byte_size(ty.bytes() as u16).expect("the size is a power of two"),
    }
}

/// The vector that lanes of `ty` pack into, if they do.
pub fn vector_type(ty: Scalar) -> Option<Type> {
    match ty.bytes() {
        _ if ty == Scalar::Bool => Some(types::I32X4),
        bytes @ (4 | 8) => scalar_type(ty).by(16 / bytes as u32),
        _ => None,
    }
}

impl Translator<'_> {
    pub fn scalar_of(&self, reg: Reg) -> Scalar {
        self.program.regs[reg].scalar
    }

    pub fn held(&self, reg: Reg) -> &Held {
        self.regs[reg].as_ref().expect("definitions precede uses")
    }

    pub fn uniform(&self, reg: Reg) -> ir::Value {
        match self.held(reg) {
            Held::One(value) | Held::Same(value, _) => *value,
            _ => unreachable!("{reg} is uniform"),
        }
    }

    /// A vector of `ty` whose lanes have these bits.
    pub fn vector_constant(&mut self, ty: Type, lane: impl Fn(usize) -> u64) -> ir::Value {
        let width = ty.lane_type().bytes() as usize;
        let bytes = (0..16).map(|byte| lane(byte / width).to_le_bytes()[byte % width]);
        let handle = self.builder.func.dfg.constants.insert(ConstantData::from_iter(bytes));
        self.builder.ins().vconst(ty, handle)
    }

    /// A boolean as a lane of a mask, and any other scalar as it is.
    fn as_lane(&mut self, ty: Scalar, value: ir::Value) -> ir::Value {
        if ty != Scalar::Bool {
            return value;
        }
        let wide = self.builder.ins().uextend(types::I32, value);
        self.builder.ins().ineg(wide)
    }

    pub fn splat(&mut self, reg: Reg) -> Held {
        let (ty, value) = (self.scalar_of(reg), self.uniform(reg));
        let vector = vector_type(ty).map(|vector| match self.constant_of(reg) {
            Some(constant) => self.splat_constant(vector, constant),
            None => {
                let lane = self.as_lane(ty, value);
                self.builder.ins().splat(vector, lane)
            }
        });
        Held::Same(value, vector)
    }

    fn splat_constant(&mut self, vector: Type, constant: Const) -> ir::Value {
        let is_mask = constant.ty() == Scalar::Bool;
        let bits = if is_mask { constant.bits().wrapping_neg() } else { constant.bits() };
        self.vector_constant(vector, |_| bits)
    }

    /// Gathers scalars into one vector.
    pub fn pack(&mut self, vector: Type, lanes: &[ir::Value]) -> ir::Value {
        let first = self.builder.ins().scalar_to_vector(vector, lanes[0]);
        (1..lanes.len()).fold(first, |sum, k| self.builder.ins().insertlane(sum, lanes[k], k as u8))
    }

    /// `reg` as vectors. Its type must pack.
    pub fn packed(&mut self, reg: Reg) -> Parts {
        let ty = self.scalar_of(reg);
        let vector = vector_type(ty).expect("the type packs");
        let width = vector.lane_count() as usize;
        match self.held(reg).clone() {
            Held::Packed(parts) => parts,
            Held::Same(_, Some(value)) => {
                // A constant is cheaper to load again than to keep in a register.
                let value = self.constant_of(reg).map_or(value, |c| self.splat_constant(vector, c));
                smallvec::from_elem(value, self.program.lanes / width)
            }
            Held::WideMask(parts) => parts
                .chunks(2)
                .map(|pair| self.shuffle(vector, [pair[0], pair[1]], [0, 2, 4, 6]))
                .collect(),
            Held::Split(lanes) => {
                let lanes: Parts = lanes.iter().map(|&lane| self.as_lane(ty, lane)).collect();
                lanes.chunks(width).map(|lanes| self.pack(vector, lanes)).collect()
            }
            Held::One(_) | Held::Same(_, None) => unreachable!("{reg} is varying"),
        }
    }

    /// The mask `reg` with one lane for each lane of `vector`.
    pub fn mask_for(&mut self, reg: Reg, vector: Type) -> Parts {
        match self.held(reg) {
            _ if vector.lane_count() == 4 => self.packed(reg),
            Held::WideMask(parts) => parts.clone(),
            _ => {
                let halves = self
                    .packed(reg)
                    .into_iter()
                    .flat_map(|part| [(part, [0, 0, 1, 1]), (part, [2, 2, 3, 3])]);
                halves.map(|(part, words)| self.shuffle(types::I64X2, [part; 2], words)).collect()
            }
        }
    }

    /// `reg` as one scalar for each lane.
    pub fn split(&mut self, reg: Reg) -> Parts {
        let lanes = self.program.lanes;
        match self.held(reg).clone() {
            Held::Split(parts) => parts,
            Held::One(value) | Held::Same(value, _) => smallvec::from_elem(value, lanes),
            _ if self.scalar_of(reg) == Scalar::Bool => {
                let bits = self.mask_bits(reg);
                let test = |lane| {
                    let bit = self.builder.ins().band_imm_u(bits, 1_i64 << lane);
                    self.builder.ins().icmp_imm_u(ir::condcodes::IntCC::NotEqual, bit, 0)
                };
                (0..lanes).map(test).collect()
            }
            Held::Packed(parts) | Held::WideMask(parts) => {
                let width = lanes / parts.len();
                (0..lanes)
                    .map(|k| self.builder.ins().extractlane(parts[k / width], (k % width) as u8))
                    .collect()
            }
        }
    }

    /// An `i32` with one bit for each lane of the mask `reg`.
    pub fn mask_bits(&mut self, reg: Reg) -> ir::Value {
        let parts = self.packed(reg);
        let first = self.builder.ins().vhigh_bits(types::I32, parts[0]);
        (1..parts.len()).fold(first, |bits, k| {
            let more = self.builder.ins().vhigh_bits(types::I32, parts[k]);
            let more = self.builder.ins().ishl_imm_u(more, 4 * k as i64);
            self.builder.ins().bor(bits, more)
        })
    }

    /// The type and number of the parts in which variables and trails keep `ty`.
    pub fn stored_layout(&self, ty: RegType) -> (Type, usize) {
        match vector_type(ty.scalar) {
            _ if !ty.varying => (scalar_type(ty.scalar), 1),
            Some(vector) => (vector, self.program.lanes / vector.lane_count() as usize),
            None => (scalar_type(ty.scalar), self.program.lanes),
        }
    }

    /// `reg` in its [`Self::stored_layout`].
    pub fn stored(&mut self, reg: Reg) -> Parts {
        match self.stored_layout(self.program.regs[reg]) {
            (ty, _) if ty.is_vector() => self.packed(reg),
            (_, count) => self.split(reg)[..count].into(),
        }
    }

    /// The inverse of [`Self::stored`].
    pub fn restored(&self, ty: RegType, parts: Parts) -> Held {
        match self.stored_layout(ty) {
            _ if !ty.varying => Held::One(parts[0]),
            (ty, _) if ty.is_vector() => Held::Packed(parts),
            _ => Held::Split(parts),
        }
    }
}
