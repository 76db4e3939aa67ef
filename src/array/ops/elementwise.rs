//! Operations on each element, with broadcasting.

use std::borrow::Cow;

use wp_runtime::{Layout, RawArray, Result, Shape};

use super::{is_nan, naming};
use crate::array::view::common_shape;
use crate::{
    Array, Float, Function, Integer, Scalar, Signed, Value, function, here, kernel, launch, ops,
};

/// What an array combines with: another array, which broadcasts with it, or one value.
pub trait Operand<T: Value> {
    #[doc(hidden)]
    fn as_array(&self) -> Result<&Array<T>, T>;

    /// It as an array, on the device of `other` if it is not one.
    #[doc(hidden)]
    fn beside<U: Value>(&self, other: &Array<U>) -> Result<Cow<'_, Array<T>>> {
        self.as_array()
            .map(Cow::Borrowed)
            .or_else(|value| other.scalar_beside(value).map(Cow::Owned))
    }
}

impl<T: Value> Operand<T> for T {
    #[inline]
    fn as_array(&self) -> Result<&Array<T>, T> {
        Err(*self)
    }
}

impl<T: Value> Operand<T> for Array<T> {
    #[inline]
    fn as_array(&self) -> Result<&Array<T>, T> {
        Ok(self)
    }
}

impl<T: Value> Operand<T> for &Array<T> {
    #[inline]
    fn as_array(&self) -> Result<&Array<T>, T> {
        Ok(self)
    }
}

/// The shape that `arrays` broadcast to, and their layouts over as few axes as will do, unless
/// their own have just one.
#[inline]
fn aligned<const N: usize>(
    operation: &'static str,
    arrays: [&RawArray; N],
) -> Result<(Shape, Option<[Layout; N]>)> {
    let first = arrays[0].shape();
    if arrays.iter().all(|array| array.is_contiguous() && array.shape().iter().eq(first)) {
        return Ok((
            first.into(),
            (first.len() != 1).then(|| arrays.map(|array| Layout::of(&[array.count()]))),
        ));
    }
    let shape = common_shape(operation, &arrays.map(RawArray::shape))?;
    shape.count(operation)?;
    let mut layouts =
        arrays.map(|array| array.layout().broadcast(&shape).expect("it is their common shape"));
    Layout::merge(&mut layouts);
    Ok((shape, Some(layouts)))
}

/// Defines a kernel that applies a function to the elements of some arrays and to a value, and a
/// function that broadcasts the arrays and launches it.
macro_rules! maps {
    ($($name:ident $kernel:ident($first:ident: $first_ty:ident $(, $array:ident: $ty:ident)*) $(with $value:ident: $value_ty:ident)?;)*) => {$(
        #[kernel]
        fn $kernel<$first_ty: Value, $($ty: Value,)* $($value_ty: Value,)? U: Value>(
            f: impl Fn($first_ty $(, $ty)* $(, $value_ty)?) -> U,
            $first: &Array<$first_ty>, $($array: &Array<$ty>,)* $($value: $value_ty,)?
            out: &mut Array<U>,
        ) {
            out[here()] = f($first[here()] $(, $array[here()])* $(, $value)?);
        }

        #[inline]
        pub(crate) fn $name<$first_ty: Value, $($ty: Value,)* $($value_ty: Value,)? U: Value>(
            operation: &'static str,
            $first: &Array<$first_ty>, $($array: &Array<$ty>,)* $($value: $value_ty,)?
            f: Function<impl Fn($first_ty $(, $ty)* $(, $value_ty)?) -> U>,
        ) -> Result<Array<U>> {
            let (shape, layouts) = aligned(operation, [&$first.raw $(, &$array.raw)*])?;
            let run = |$first: &Array<$first_ty> $(, $array: &Array<$ty>)*| {
                Array::computed($first.shape(), $first.device(), |out| {
                    launch($first.shape(), $kernel(f, $first, $($array,)* $($value,)? out).for_operation(operation))
                })
            };
            let result = match layouts {
                None => run($first $(, $array)*),
                Some(layouts) => {
                    let mut layouts = layouts.into_iter();
                    let mut next = || layouts.next().expect("each array has one");
                    run(&$first.viewed(operation, next())? $(, &$array.viewed(operation, next())?)*)
                        .and_then(|out| out.into_shape(shape))
                }
            };
            naming(operation, &[$first.shape() $(, $array.shape())*], result)
        }
    )*};
}

maps! {
    map1 map(a: A);
    map1_with map_with(a: A) with value: V;
    map2 zip(a: A, b: B);
    map3 zip3(a: A, b: B, c: C);
}

impl<T: Value> Array<T> {
    /// `f` of each element: `x.map(wp::function!(|x: f32| x * x))`.
    pub fn map<U: Value>(&self, f: Function<impl Fn(T) -> U>) -> Result<Array<U>> {
        map1("map", self, f)
    }

    /// `f` of each element and the matching one of `other`.
    pub fn zip_map<B: Value, U: Value>(
        &self,
        other: impl Operand<B>,
        f: Function<impl Fn(T, B) -> U>,
    ) -> Result<Array<U>> {
        self.combined("zip_map", other, f)
    }

    #[inline]
    fn combined<B: Value, U: Value>(
        &self,
        operation: &'static str,
        other: impl Operand<B>,
        f: Function<impl Fn(T, B) -> U>,
    ) -> Result<Array<U>> {
        match other.as_array() {
            Ok(other) => map2(operation, self, other, f),
            Err(value) => map1_with(operation, self, value, f),
        }
    }
}

macro_rules! arithmetic {
    ($($operator:ident $method:ident $sign:tt;)*) => {$(
        impl<T: Value + ops::$operator<Output = T>> Array<T> {
            #[doc = concat!("`self ", stringify!($sign), " other`, element by element. The operator gives the same `Result`.")]
            pub fn $method(&self, other: impl Operand<T>) -> Result<Self> {
                self.combined(stringify!($method), other, function!(|a: T, b: T| a $sign b))
            }
        }

        impl<T: Value + ops::$operator<Output = T>, O: Operand<T>> std::ops::$operator<O> for &Array<T> {
            type Output = Result<Array<T>>;

            fn $method(self, other: O) -> Self::Output {
                Array::$method(self, other)
            }
        }

        impl<T: Value + ops::$operator<Output = T>, O: Operand<T>> std::ops::$operator<O> for Array<T> {
            type Output = Result<Self>;

            fn $method(self, other: O) -> Self::Output {
                Array::$method(&self, other)
            }
        }

        arithmetic!(@left $operator $method $sign: f32 f64 crate::f16 crate::bf16 i32 i64 u32 u64 usize);
    )*};
    (@left $operator:ident $method:ident $sign:tt: $($ty:ty)*) => {$(
        impl std::ops::$operator<&Array<$ty>> for $ty {
            type Output = Result<Array<$ty>>;

            fn $method(self, array: &Array<$ty>) -> Self::Output {
                array.combined(stringify!($method), self, function!(|b: $ty, a: $ty| a $sign b))
            }
        }
    )*};
}

arithmetic! {
    Add add +;
    Sub sub -;
    Mul mul *;
    Div div /;
    Rem rem %;
}

impl<T: Value + ops::Neg<Output = T>> std::ops::Neg for &Array<T> {
    type Output = Result<Array<T>>;

    fn neg(self) -> Self::Output {
        map1("neg", self, function!(|x: T| -x))
    }
}

/// Methods that apply an expression to each element, or to each pair.
macro_rules! methods {
    ([$($generics:tt)*] $ty:ty { $($(#[$doc:meta])* $name:ident($a:ident $(, $b:ident)?) -> $result:ty = $body:expr;)* }) => {
        impl<$($generics)*> Array<$ty> {$(
            methods!(@one $ty, $(#[$doc])* $name($a $(, $b)?) -> $result = $body);
        )*}
    };
    (@one $ty:ty, $(#[$doc:meta])* $name:ident($a:ident) -> $result:ty = $body:expr) => {
        $(#[$doc])*
        pub fn $name(&self) -> Result<Array<$result>> {
            map1(stringify!($name), self, function!(|$a: $ty| $body))
        }
    };
    (@one $ty:ty, $(#[$doc:meta])* $name:ident($a:ident, $b:ident) -> $result:ty = $body:expr) => {
        $(#[$doc])*
        pub fn $name(&self, other: impl Operand<$ty>) -> Result<Array<$result>> {
            self.combined(stringify!($name), other, function!(|$a: $ty, $b: $ty| $body))
        }
    };
}
pub(super) use methods;

methods! { [T: Scalar] T {
    /// `self == other`, element by element.
    equal(a, b) -> bool = a == b;
    /// `self != other`, element by element.
    not_equal(a, b) -> bool = a != b;
    /// `self < other`, element by element.
    less(a, b) -> bool = a < b;
    /// `self <= other`, element by element.
    less_equal(a, b) -> bool = a <= b;
    /// `self > other`, element by element.
    greater(a, b) -> bool = a > b;
    /// `self >= other`, element by element.
    greater_equal(a, b) -> bool = a >= b;
    /// The lesser of each pair, or NaN if either is. A tie splits the gradient.
    minimum(a, b) -> T = if is_nan(a) { a } else if is_nan(b) { b } else { a.min(b) };
    /// The greater of each pair, likewise.
    maximum(a, b) -> T = if is_nan(a) { a } else if is_nan(b) { b } else { a.max(b) };
    /// The square of each element.
    square(x) -> T = x * x;
    /// Each element, or zero if it is negative. The slope at zero is zero.
    relu(x) -> T = if x <= T::ZERO { T::ZERO } else { x };
}}

methods! { [T: Signed] T {
    /// The magnitude of each element.
    abs(x) -> T = x.abs();
    /// -1, 0 or 1 for each element.
    sign(x) -> T = if x < T::ZERO { -T::ONE } else if x > T::ZERO { T::ONE } else { crate::detach(x) };
}}

methods! { [] bool {
    /// `self & other`, element by element.
    and(a, b) -> bool = a & b;
    /// `self | other`, element by element.
    or(a, b) -> bool = a | b;
    /// `self ^ other`, element by element.
    xor(a, b) -> bool = a ^ b;
    /// The opposite of each element.
    not(x) -> bool = !x;
}}

macro_rules! as_in_std {
    ($($name:ident($($other:ident)?))* ; $($test:ident)*) => {
        methods! { [T: Float] T {
            $(
                #[doc = concat!("[`f32::", stringify!($name), "`] of each element.")]
                $name(x $(, $other)?) -> T = x.$name($($other)?);
            )*
            $(
                #[doc = concat!("[`f32::", stringify!($test), "`] of each element.")]
                $test(x) -> bool = x.$test();
            )*
        }}
    };
}

as_in_std! {
    exp() exp2() exp_m1() ln() log2() log10() ln_1p() sqrt() cbrt() recip() sin() cos() tan() asin() acos()
    atan() sinh() cosh() tanh() asinh() acosh() atanh() floor() ceil() trunc() fract() round() round_ties_even()
    powf(y) atan2(y) hypot(y) copysign(y);
    is_nan is_infinite is_finite
}

methods! { [T: Float] T {
    /// The error function of each element.
    erf(x) -> T = crate::erf(x);
}}

impl<T: Scalar> Array<T> {
    /// Each element `as U`.
    pub fn cast<U: Scalar>(&self) -> Result<Array<U>> {
        map1("cast", self, function!(|x: T| x.cast_to::<U>()))
    }

    /// The nearest number from `min` to `max`, for each element.
    #[doc(alias = "clip")]
    pub fn clamp(&self, min: T, max: T) -> Result<Self> {
        map1_with(
            "clamp",
            self,
            [min, max],
            function!(|x: T, [min, max]: [T; 2]| x.clamp(min, max)),
        )
    }
}

impl<T: Float> Array<T> {
    /// Each element to a whole power.
    pub fn powi(&self, exponent: i32) -> Result<Self> {
        map1_with("powi", self, exponent, function!(|x: T, exponent: i32| x.powi(exponent)))
    }

    /// The floor of each element, `as I`.
    pub fn floor_to<I: Integer>(&self) -> Result<Array<I>> {
        map1("floor_to", self, function!(|x: T| x.floor().cast_to::<I>()))
    }
}

impl Array<bool> {
    /// `yes` where this is true, and `no` elsewhere: NumPy's `where`. The other gets no gradient.
    #[doc(alias = "where")]
    pub fn select<T: Value>(&self, yes: impl Operand<T>, no: impl Operand<T>) -> Result<Array<T>> {
        map3("select", self, &*yes.beside(self)?, &*no.beside(self)?, function!(crate::select::<T>))
    }

    /// One where this is true, and zero elsewhere.
    pub fn to_numbers<T: Scalar>(&self) -> Result<Array<T>> {
        map1("to_numbers", self, function!(|flag: bool| if flag { T::ONE } else { T::ZERO }))
    }
}
