//! Scalar types and constants.

use std::fmt;

use half::{bf16, f16};

/// The type of an IR value or of a leaf in memory. `usize` and `isize` are the 64-bit integers.
///
/// Only leaves have the *half* types, `F16` and `BF16`. A value of one is an `F32` that has been
/// rounded, so its cotangent keeps full precision until it is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each is the Rust type of the same name")]
#[repr(u8)]
pub enum Scalar {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
}

impl Scalar {
    /// Every type.
    pub const ALL: [Self; 13] = {
        use Scalar::*;
        [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64]
    };

    /// The name in Rust.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::U8 => "u8",
            Self::U16 => "u16",
            Self::U32 => "u32",
            Self::U64 => "u64",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }

    /// The size in memory.
    pub fn bytes(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// The number of bits that carry the value.
    pub fn bits(self) -> u32 {
        if self == Self::Bool { 1 } else { 8 * self.bytes() as u32 }
    }

    /// Whether this is a floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64) || self.is_half()
    }

    /// Whether this is a float of 16 bits.
    pub fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// The type of the values that a leaf of this type holds.
    pub fn computed(self) -> Self {
        if self.is_half() { Self::F32 } else { self }
    }

    /// Whether this is an integer type, of either sign.
    pub fn is_int(self) -> bool {
        !self.is_float() && self != Self::Bool
    }

    /// Whether this is a signed integer type.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The unsigned integer type of the same size.
    pub fn unsigned(self) -> Self {
        [Self::U8, Self::U16, Self::U32, Self::U64][self.bytes().ilog2() as usize]
    }

    /// The signed integer type of the same size.
    pub fn signed(self) -> Self {
        [Self::I8, Self::I16, Self::I32, Self::I64][self.bytes().ilog2() as usize]
    }

    /// The least and greatest value of an integer type.
    pub fn range(self) -> (i128, i128) {
        let count = 1_i128 << self.bits();
        if self.is_signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A scalar of a known value. Two constants are equal when their types and bits are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Const {
    ty: Scalar,
    bits: u64,
}

impl Const {
    /// The constant whose representation is the low bits of `bits`.
    pub fn from_bits(ty: Scalar, bits: u64) -> Self {
        Self { ty, bits: bits & (u64::MAX >> (64 - ty.bits())) }
    }

    /// `value`, wrapped to an integer type or rounded to a float type.
    pub fn int(ty: Scalar, value: i128) -> Self {
        match ty {
            Scalar::F32 => Self::from_bits(ty, (value as f32).to_bits().into()),
            Scalar::F64 => Self::from_bits(ty, (value as f64).to_bits()),
            _ => Self::from_bits(ty, value as u64),
        }
    }

    /// `value`, rounded to a float type or saturated to an integer type.
    pub fn float(ty: Scalar, value: f64) -> Self {
        match ty {
            Scalar::F32 => Self::from_bits(ty, (value as f32).to_bits().into()),
            Scalar::F64 => Self::from_bits(ty, value.to_bits()),
            _ => Self::int(ty, (value as i128).clamp(ty.range().0, ty.range().1)),
        }
    }

    /// The value of a leaf of type `ty` that holds `bits`.
    pub fn from_memory(ty: Scalar, bits: u64) -> Self {
        match ty {
            Scalar::F16 => Self::float(Scalar::F32, f16::from_bits(bits as u16).into()),
            Scalar::BF16 => Self::float(Scalar::F32, bf16::from_bits(bits as u16).into()),
            _ => Self::from_bits(ty, bits),
        }
    }

    /// The bits of a leaf of type `ty` that holds this value, or the nearest that it can.
    pub fn to_memory(self, ty: Scalar) -> u64 {
        match ty {
            Scalar::F16 => f16::from_f32(self.as_float() as f32).to_bits().into(),
            Scalar::BF16 => bf16::from_f32(self.as_float() as f32).to_bits().into(),
            _ => self.bits,
        }
    }

    /// What changes no number when it is added. For floats that is `-0.0`, as `-0.0 + 0.0` is `0.0`.
    pub fn empty_sum(ty: Scalar) -> Self {
        Self::float(ty, -0.0)
    }

    /// A boolean.
    pub fn bool(value: bool) -> Self {
        Self::from_bits(Scalar::Bool, value.into())
    }

    /// The type.
    pub fn ty(self) -> Scalar {
        self.ty
    }

    /// The representation, extended with zeros.
    pub fn bits(self) -> u64 {
        self.bits
    }

    /// The value of an integer or boolean.
    pub fn as_int(self) -> i128 {
        let unused = 64 - self.ty.bits();
        if self.ty.is_signed() {
            ((self.bits << unused) as i64 >> unused).into()
        } else {
            self.bits.into()
        }
    }

    /// The value as a float, which is exact for the float types.
    pub fn as_float(self) -> f64 {
        match self.ty {
            Scalar::F32 => f32::from_bits(self.bits as u32).into(),
            Scalar::F64 => f64::from_bits(self.bits),
            _ => self.as_int() as f64,
        }
    }

    /// Whether a boolean is true.
    pub fn is_true(self) -> bool {
        self.bits != 0
    }
}

impl fmt::Display for Const {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.ty {
            Scalar::Bool => write!(f, "{}", self.is_true()),
            Scalar::F32 => write!(f, "{:?}", self.as_float() as f32),
            Scalar::F64 => write!(f, "{:?}", self.as_float()),
            _ => write!(f, "{}", self.as_int()),
        }
    }
}
