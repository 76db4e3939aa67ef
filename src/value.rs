//! The types that kernels take, and those that arrays hold.

use std::mem::offset_of;
use std::sync::Arc;

use half::{bf16, f16};
use wp_codegen::frontend::{Define, Names, OPTION, Record, Type};
use wp_codegen::ir::Scalar as ScalarType;
use wp_runtime::Arguments;

use crate::Array;

/// What a kernel can take, or have as a constant: a [`Value`], a borrowed [`Array`], an `Option` or
/// other enum of values, or an array, tuple or struct of those. `#[derive(wp::Value)]` implements it.
///
/// # Safety
///
/// The hidden items must agree: `push` and `push_mut` add what `describe` lists, in that order.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take `{Self}`",
    note = "a kernel takes `&Array<T>`, `&mut Array<T>` and values; a struct or an enum needs `#[derive(wp::Value)]`"
)]
pub unsafe trait Argument {
    /// How many numbers `push` adds.
    #[doc(hidden)]
    const SCALARS: usize;

    #[doc(hidden)]
    fn describe() -> Type;

    #[doc(hidden)]
    fn push<'a>(&'a self, args: &mut Arguments<'a>);

    /// The same, lending any array for writing.
    #[doc(hidden)]
    #[inline]
    fn push_mut<'a>(&'a mut self, args: &mut Arguments<'a>) {
        Self::push(self, args);
    }
}

/// A type that can be an array element: a number, a `bool`, or an array, tuple or struct of those.
/// Derive it for your own structs.
///
/// # Safety
///
/// [`Argument`] must describe the type's true layout, and any values of its fields must make a valid
/// value. The derive macro sees to that.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a value that arrays can hold",
    note = "values are numbers, `bool`, and arrays, tuples and structs of them; a struct needs `#[derive(Clone, Copy, wp::Value)]`, and an enum is stored as an integer"
)]
pub unsafe trait Value: Argument + Copy + Send + Sync + 'static {}

/// A struct or an enum that kernels can make.
///
/// # Safety
///
/// The names are those of the type's own fields and variants, in order.
#[diagnostic::on_unimplemented(
    message = "kernels cannot make a `{Self}`",
    note = "give it `#[derive(wp::Value)]`"
)]
pub unsafe trait Named {
    /// Its fields or variants.
    const NAMES: &'static Names;
}

/// The layout of `T`, from the offset and type of each field.
pub fn record<T>(
    names: Option<&'static Names>,
    fields: impl IntoIterator<Item = (usize, Type)>,
) -> Type {
    Type::Record(Arc::new(Record {
        names,
        size: size_of::<T>(),
        fields: fields.into_iter().collect(),
    }))
}

macro_rules! scalars {
    ($($ty:ty => $scalar:ident $(by $($to_bits:ident)*)?,)*) => {$(
        // SAFETY: it is one scalar, of this size and kind.
        unsafe impl Argument for $ty {
            const SCALARS: usize = 1;

            fn describe() -> Type {
                Type::Scalar(ScalarType::$scalar)
            }

            #[inline]
            fn push(&self, args: &mut Arguments) {
                args.push_bits((*self)$($(.$to_bits())*)? as u64);
            }
        }

        // SAFETY: kernels write only 0 and 1 to a `bool`, and any bits are a valid number.
        unsafe impl Value for $ty {}
    )*};
}

scalars! {
    bool => Bool,
    i8 => I8, i16 => I16, i32 => I32, i64 => I64, isize => I64,
    u8 => U8, u16 => U16, u32 => U32, u64 => U64, usize => U64,
    f16 => F16 by to_f32 to_bits, bf16 => BF16 by to_f32 to_bits, f32 => F32 by to_bits, f64 => F64 by to_bits,
}

// SAFETY: the items are described and added in order.
unsafe impl<T: Argument, const N: usize> Argument for [T; N] {
    const SCALARS: usize = N * T::SCALARS;

    fn describe() -> Type {
        Type::List(Arc::new(T::describe()), N)
    }

    #[inline]
    fn push<'a>(&'a self, args: &mut Arguments<'a>) {
        self.iter().for_each(|item| item.push(args));
    }

    #[inline]
    fn push_mut<'a>(&'a mut self, args: &mut Arguments<'a>) {
        self.iter_mut().for_each(|item| item.push_mut(args));
    }
}

// SAFETY: an array's items lie side by side.
unsafe impl<T: Value, const N: usize> Value for [T; N] {}

macro_rules! tuples {
    ($(($($index:tt $ty:ident),*))*) => {$(
        // SAFETY: the fields are described and added in order.
        unsafe impl<$($ty: Argument),*> Argument for ($($ty,)*) {
            const SCALARS: usize = 0 $(+ $ty::SCALARS)*;

            fn describe() -> Type {
                record::<Self>(None, [$((offset_of!(Self, $index), $ty::describe())),*])
            }

            #[inline]
            fn push<'a>(&'a self, _args: &mut Arguments<'a>) {
                $(self.$index.push(_args);)*
            }

            #[inline]
            fn push_mut<'a>(&'a mut self, _args: &mut Arguments<'a>) {
                $(self.$index.push_mut(_args);)*
            }
        }

        // SAFETY: each field is listed with its true offset.
        unsafe impl<$($ty: Value),*> Value for ($($ty,)*) {}
    )*};
}

tuples! {
    () (0 A) (0 A, 1 B) (0 A, 1 B, 2 C) (0 A, 1 B, 2 C, 3 D) (0 A, 1 B, 2 C, 3 D, 4 E) (0 A, 1 B, 2 C, 3 D, 4 E, 5 F)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G) (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G, 7 H)
}

// SAFETY: those are its variants.
unsafe impl<T> Named for Option<T> {
    const NAMES: &'static Names = &OPTION;
}

// SAFETY: the number of the variant comes first, and then the value or as many zeros.
unsafe impl<T: Value> Argument for Option<T> {
    const SCALARS: usize = 1 + T::SCALARS;

    fn describe() -> Type {
        let variant = |k: usize, field: Option<Type>| {
            (0, record::<()>(Some(&OPTION.variants[k].0), field.map(|ty| (0, ty))))
        };
        record::<Self>(
            Some(&OPTION),
            [(0, u32::describe()), variant(0, None), variant(1, Some(T::describe()))],
        )
    }

    fn push<'a>(&'a self, args: &mut Arguments<'a>) {
        args.push_bits(self.is_some().into());
        match self {
            Some(value) => value.push(args),
            None => args.push_zeros(T::SCALARS),
        }
    }
}

// SAFETY: the array holds elements of type `T`.
unsafe impl<T: Value> Argument for Array<T> {
    const SCALARS: usize = 0;

    fn describe() -> Type {
        Type::Array(Arc::new(T::describe()))
    }

    #[inline]
    fn push<'a>(&'a self, args: &mut Arguments<'a>) {
        args.push_array(&self.raw);
    }

    #[inline]
    fn push_mut<'a>(&'a mut self, args: &mut Arguments<'a>) {
        self.own_storage().unwrap_or_else(|error| args.fail(error));
        args.push_array_mut(&mut self.raw);
    }
}

// SAFETY: it adds what it refers to, and lends nothing for writing.
unsafe impl<T: Argument> Argument for &T {
    const SCALARS: usize = T::SCALARS;

    fn describe() -> Type {
        Type::Shared(Arc::new(T::describe()))
    }

    #[inline]
    fn push<'a>(&'a self, args: &mut Arguments<'a>) {
        T::push(self, args);
    }
}

// SAFETY: it adds what it refers to.
unsafe impl<T: Argument> Argument for &mut T {
    const SCALARS: usize = T::SCALARS;

    fn describe() -> Type {
        Type::Mutable(Arc::new(T::describe()))
    }

    #[inline]
    fn push<'a>(&'a self, args: &mut Arguments<'a>) {
        T::push(self, args);
    }

    #[inline]
    fn push_mut<'a>(&'a mut self, args: &mut Arguments<'a>) {
        T::push_mut(self, args);
    }
}

/// A function as the argument of a kernel. [`function!`](crate::function) makes one.
#[derive(Clone, Copy)]
pub struct Function<F> {
    pub(crate) native: F,
    pub(crate) define: Define,
}

// SAFETY: it adds one function.
unsafe impl<F> Argument for Function<F> {
    const SCALARS: usize = 0;

    fn describe() -> Type {
        Type::Function
    }

    fn push(&self, args: &mut Arguments) {
        args.push_function(self.define);
    }
}
