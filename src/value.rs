//! The types that kernels compute with and arrays hold.

use std::mem::offset_of;
use std::sync::Arc;

use wp_codegen::frontend::{Field, Record, RecordKind, Type};
use wp_codegen::ir::Scalar as ScalarType;

/// A type that can be an array element, a kernel argument or a constant in a kernel: a number, a
/// `bool`, or an array, tuple or struct of those. Derive it for your own structs.
///
/// # Safety
///
/// The hidden methods must describe the type's true layout, and any values of its fields must make
/// a valid value. The derive macro sees to that.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a value that kernels can use",
    note = "kernels use numbers, `bool`, and arrays, tuples and structs of them; a struct needs `#[derive(Clone, Copy, wp::Value)]`"
)]
pub unsafe trait Value: Copy + Send + Sync + 'static {
    /// The layout.
    #[doc(hidden)]
    fn describe() -> Type;

    /// Visits the bits of each scalar, in the order that `describe` lists them.
    #[doc(hidden)]
    fn for_each_leaf(&self, visit: &mut impl FnMut(u64));
}

/// The layout of `T`, from the name, offset and type of each field.
pub fn record<T>(
    kind: RecordKind,
    fields: impl IntoIterator<Item = (&'static str, usize, Type)>,
) -> Type {
    const { assert!(align_of::<T>() <= 64, "array elements are aligned to at most 64 bytes") };
    let fields = fields.into_iter().map(|(name, offset, ty)| Field { name, offset, ty }).collect();
    Type::Record(Arc::new(Record {
        name: std::any::type_name::<T>(),
        size: size_of::<T>(),
        kind,
        fields,
    }))
}

macro_rules! scalars {
    ($($ty:ty => $scalar:ident $(by $to_bits:ident)?,)*) => {$(
        // SAFETY: this is the scalar of the type's size and kind. Kernels write only 0 and 1 to a
        // `bool`, and any bits are a valid number.
        unsafe impl Value for $ty {
            fn describe() -> Type {
                Type::Scalar(ScalarType::$scalar)
            }

            #[inline]
            fn for_each_leaf(&self, visit: &mut impl FnMut(u64)) {
                visit((*self)$(.$to_bits())? as u64);
            }
        }
    )*};
}

scalars! {
    bool => Bool,
    i8 => I8, i16 => I16, i32 => I32, i64 => I64, isize => I64,
    u8 => U8, u16 => U16, u32 => U32, u64 => U64, usize => U64,
    f32 => F32 by to_bits, f64 => F64 by to_bits,
}

// SAFETY: an array's items lie side by side.
unsafe impl<T: Value, const N: usize> Value for [T; N] {
    fn describe() -> Type {
        Type::List(Arc::new(T::describe()), N)
    }

    #[inline]
    fn for_each_leaf(&self, visit: &mut impl FnMut(u64)) {
        self.iter().for_each(|item| item.for_each_leaf(visit));
    }
}

macro_rules! tuples {
    ($(($($index:tt $ty:ident),*))*) => {$(
        // SAFETY: each field is listed with its true offset.
        unsafe impl<$($ty: Value),*> Value for ($($ty,)*) {
            fn describe() -> Type {
                record::<Self>(RecordKind::Plain, [$((stringify!($index), offset_of!(Self, $index), $ty::describe())),*])
            }

            #[inline]
            fn for_each_leaf(&self, visit: &mut impl FnMut(u64)) {
                $(self.$index.for_each_leaf(visit);)*
            }
        }
    )*};
}

tuples!((0 A) (0 A, 1 B) (0 A, 1 B, 2 C) (0 A, 1 B, 2 C, 3 D) (0 A, 1 B, 2 C, 3 D, 4 E) (0 A, 1 B, 2 C, 3 D, 4 E, 5 F));
