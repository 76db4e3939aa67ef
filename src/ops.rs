//! The operators of `std::ops`, for types whose operator kernels can call.
//!
//! `#[wp::func]` on an operator's `impl` implements the trait of the same name here. Generic kernel
//! code needs these as bounds, where [`Scalar`](crate::Scalar) or [`Float`](crate::Float) will not
//! do: `T: wp::ops::Add<Output = T>`.

use wp_codegen::frontend::{Body, Intrinsic};
use wp_codegen::ir::{Prim, Scalar};

use self::dispatch::{IllTyped, Operand, Operands};
use crate::witness::{Call, Thunk, Vouches, Witness};
use crate::{bf16, f16};

/// How the macros reach an operator from the types of its operands.
///
/// If the operands do not have the operator at all, rustc has said so already. The method is then
/// found on [`IllTyped`](dispatch::IllTyped) instead, which accepts anything.
pub(crate) mod dispatch {
    use std::marker::PhantomData;
    use std::ops::Deref;

    /// The type of the operand of a unary operator.
    pub struct Operand<T>(pub PhantomData<T>);
    /// The types of the operands of a binary operator.
    pub struct Operands<L, R>(pub PhantomData<L>, pub PhantomData<R>);
    /// Has every operator.
    pub struct IllTyped;

    impl<T> Operand<T> {
        /// The type of this operand.
        #[inline(always)]
        pub fn of(_: &T) -> Self {
            Self(PhantomData)
        }
    }

    impl<L, R> Operands<L, R> {
        /// The types of these operands.
        #[inline(always)]
        pub fn of(_: &L, _: &R) -> Self {
            Self(PhantomData, PhantomData)
        }
    }

    impl<T> Deref for Operand<T> {
        type Target = IllTyped;

        fn deref(&self) -> &IllTyped {
            &IllTyped
        }
    }

    impl<L, R> Deref for Operands<L, R> {
        type Target = IllTyped;

        fn deref(&self) -> &IllTyped {
            &IllTyped
        }
    }
}

/// Declares one operator. `$receiver` and `$output` give the signature of its method.
macro_rules! operator {
    (
        $name:ident $(<$rhs:ident>)?, $method:ident $witness:ident,
        $dispatch:ty, $receiver:ty => $output:ty
    ) => {
        #[doc = concat!("[`std::ops::", stringify!($name), "`], callable from kernels.")]
        ///
        /// # Safety
        ///
        /// The hidden items do what the operator does. `#[wp::func]` sees to that.
        #[diagnostic::on_unimplemented(
            message = "this operator on `{Self}` is not available in kernels",
            note = "put `#[wp::func]` on the operator's impl"
        )]
        pub unsafe trait $name$(<$rhs = Self>)?: std::ops::$name$(<$rhs>)? + Sized {
            #[doc(hidden)]
            fn __wp_body() -> Body;

            /// The operator as a release build has it.
            #[doc(hidden)]
            #[inline(always)]
            fn __wp_apply(left: $receiver $(, right: $rhs)?) -> $output {
                <Self as std::ops::$name$(<$rhs>)?>::$method(left $(, std::convert::identity::<$rhs>(right))?)
            }
        }

        impl IllTyped {
            #[doc(hidden)]
            pub fn $witness(&self) -> Witness {
                unreachable!("the program does not compile")
            }

            #[doc(hidden)]
            pub fn $method<L, $($rhs,)? Output>(&self, _: L $(, _: $rhs)?) -> Output {
                unreachable!("the program does not compile")
            }
        }

        impl<L: std::ops::$name$(<$rhs>, $rhs)?> $dispatch {
            #[doc(hidden)]
            pub fn $witness(&self) -> Witness
            where
                L: $name$(<$rhs>)?,
            {
                Witness::callee(<L as $name$(<$rhs>)?>::__wp_body)
            }
        }
    };
}

macro_rules! binary_operators {
    ($($name:ident $method:ident $witness:ident, $assign:ident $assign_method:ident $assign_witness:ident;)*) => {$(
        operator!($name<R>, $method $witness, Operands<L, R>, Self => Self::Output);
        operator!($assign<R>, $assign_method $assign_witness, Operands<L, R>, &mut Self => ());

        impl<L: std::ops::$name<R>, R> Operands<L, R> {
            #[doc(hidden)]
            #[inline(always)]
            pub fn $method(&self, left: L, right: R) -> L::Output
            where
                L: $name<R>,
            {
                <L as $name<R>>::__wp_apply(left, right)
            }
        }

        impl<L: std::ops::$assign<R>, R> Operands<L, R> {
            #[doc(hidden)]
            #[inline(always)]
            pub fn $assign_method(&self, left: &mut L, right: R)
            where
                L: $assign<R>,
            {
                <L as $assign<R>>::__wp_apply(left, right)
            }
        }
    )*};
}

binary_operators! {
    Add add add_witness, AddAssign add_assign add_assign_witness;
    Sub sub sub_witness, SubAssign sub_assign sub_assign_witness;
    Mul mul mul_witness, MulAssign mul_assign mul_assign_witness;
    Div div div_witness, DivAssign div_assign div_assign_witness;
    Rem rem rem_witness, RemAssign rem_assign rem_assign_witness;
    BitAnd bitand bitand_witness, BitAndAssign bitand_assign bitand_assign_witness;
    BitOr bitor bitor_witness, BitOrAssign bitor_assign bitor_assign_witness;
    BitXor bitxor bitxor_witness, BitXorAssign bitxor_assign bitxor_assign_witness;
    Shl shl shl_witness, ShlAssign shl_assign shl_assign_witness;
    Shr shr shr_witness, ShrAssign shr_assign shr_assign_witness;
}
operator!(Neg, neg neg_witness, Operand<L>, Self => Self::Output);
operator!(Not, not not_witness, Operand<L>, Self => Self::Output);

impl<L: std::ops::Neg> Operand<L> {
    #[doc(hidden)]
    #[inline(always)]
    pub fn neg(&self, operand: L) -> L::Output
    where
        L: Neg,
    {
        <L as Neg>::__wp_apply(operand)
    }
}

/// Implements an operator and its assignment for primitives and references to them. `$wrapping`
/// replaces the operator where it could overflow.
macro_rules! primitive {
    ($prim:ident: $name:ident $assign:ident for $left:ty, $right:ty $(, $wrapping:ident as $count:ty)?) => {
        primitive!(@value $prim: $name for $left, $left, $right $(, $wrapping $right as $count)?);
        primitive!(@value $prim: $name for $left, &$left, $right $(, $wrapping $right as $count)?);
        primitive!(@value $prim: $name for $left, $left, &$right $(, $wrapping $right as $count)?);
        primitive!(@value $prim: $name for $left, &$left, &$right $(, $wrapping $right as $count)?);
        primitive!(@assign $prim: $name $assign for $left, $right);
        primitive!(@assign $prim: $name $assign for $left, &$right);
    };
    (@value $prim:ident: $name:ident for $output:ty, $left:ty, $right:ty $(, $wrapping:ident $plain:ty as $count:ty)?) => {
        // SAFETY: the primitive is this operator.
        unsafe impl $name<$right> for $left {
            primitive!(@body $prim);
            $(
                #[inline(always)]
                fn __wp_apply(left: Self, right: $right) -> $output {
                    left.$wrapping(*std::borrow::Borrow::<$plain>::borrow(&right) as $count)
                }
            )?
        }
    };
    (@assign $prim:ident: $name:ident $assign:ident for $left:ty, $right:ty) => {
        // SAFETY: the primitive is this operator.
        unsafe impl $assign<$right> for $left {
            primitive!(@body $prim);

            #[inline(always)]
            fn __wp_apply(left: &mut Self, right: $right) {
                *left = <Self as $name<$right>>::__wp_apply(*left, right);
            }
        }
    };
    (@body $prim:ident) => {
        fn __wp_body() -> Body {
            Body::Intrinsic(Intrinsic::Prim(Prim::$prim))
        }
    };
}

macro_rules! bitwise {
    ($($ty:ty)*) => {$(
        primitive!(And: BitAnd BitAndAssign for $ty, $ty);
        primitive!(Or: BitOr BitOrAssign for $ty, $ty);
        primitive!(Xor: BitXor BitXorAssign for $ty, $ty);
        // SAFETY: the primitive is this operator.
        unsafe impl Not for $ty {
            primitive!(@body Not);
        }
    )*};
}

macro_rules! shifts {
    ($ty:ty: $($count:ty)*) => {$(
        primitive!(Shl: Shl ShlAssign for $ty, $count, wrapping_shl as u32);
        primitive!(Shr: Shr ShrAssign for $ty, $count, wrapping_shr as u32);
    )*};
}

macro_rules! integers {
    ($($ty:ty)*) => {$(
        primitive!(Add: Add AddAssign for $ty, $ty, wrapping_add as $ty);
        primitive!(Sub: Sub SubAssign for $ty, $ty, wrapping_sub as $ty);
        primitive!(Mul: Mul MulAssign for $ty, $ty, wrapping_mul as $ty);
        primitive!(Div: Div DivAssign for $ty, $ty);
        primitive!(Rem: Rem RemAssign for $ty, $ty);
        bitwise!($ty);
        shifts!($ty: i8 i16 i32 i64 isize u8 u16 u32 u64 usize);
    )*};
}

macro_rules! negation {
    ($($ty:ty: $negate:path,)*) => {$(
        // SAFETY: the primitive is this operator.
        unsafe impl Neg for $ty {
            primitive!(@body Neg);

            #[inline(always)]
            fn __wp_apply(operand: Self) -> Self {
                $negate(operand)
            }
        }
    )*};
}

macro_rules! floats {
    ($($ty:ty)*) => {$(
        primitive!(Add: Add AddAssign for $ty, $ty);
        primitive!(Sub: Sub SubAssign for $ty, $ty);
        primitive!(Mul: Mul MulAssign for $ty, $ty);
        primitive!(Div: Div DivAssign for $ty, $ty);
        primitive!(Rem: Rem RemAssign for $ty, $ty);
        negation!($ty: std::ops::Neg::neg,);
    )*};
}

bitwise!(bool);
integers!(i8 i16 i32 i64 isize u8 u16 u32 u64 usize);
negation! {
    i8: i8::wrapping_neg, i16: i16::wrapping_neg, i32: i32::wrapping_neg,
    i64: i64::wrapping_neg, isize: isize::wrapping_neg,
}
floats!(f32 f64);

macro_rules! halves {
    ($($ty:ty: $half:ident),*) => {$(
        halves!(@each $ty, $half: Add AddAssign, Sub SubAssign, Mul MulAssign, Div DivAssign, Rem RemAssign);
        negation!($ty: std::ops::Neg::neg,);
    )*};
    (@each $ty:ty, $half:ident: $($name:ident $assign:ident),*) => {$(
        halves!(@one $half $name: $name<$ty> for $ty, $name<&$ty> for $ty, $name<$ty> for &$ty, $name<&$ty> for &$ty);
        halves!(@one $half $name: $assign<$ty> for $ty, $assign<&$ty> for $ty);
    )*};
    (@one $half:ident $prim:ident: $($name:ident<$right:ty> for $left:ty),*) => {$(
        // SAFETY: `half` computes in `f32`, and rounds the result.
        unsafe impl $name<$right> for $left {
            fn __wp_body() -> Body {
                Body::Intrinsic(Intrinsic::Rounded(Prim::$prim, Scalar::$half))
            }
        }
    )*};
}

halves!(f16: F16, bf16: BF16);

/// An iterator that a kernel's `for` can run over. `#[wp::func]` on its impl implements this.
///
/// # Safety
///
/// The hidden items do what `next` does.
pub unsafe trait Iterator: std::iter::Iterator {
    #[doc(hidden)]
    fn __wp_body() -> Body;

    #[doc(hidden)]
    fn __wp_func_next(&mut self) -> Call<Option<Self::Item>, impl Thunk> {
        struct Impl;
        // SAFETY: the impl of this trait vouches for its body.
        unsafe impl Vouches for Impl {}
        Call::new(Impl, Self::__wp_body)
    }
}

// SAFETY: `std` passes `next` on to `I`.
unsafe impl<I: Iterator> Iterator for &mut I {
    fn __wp_body() -> Body {
        I::__wp_body()
    }
}
