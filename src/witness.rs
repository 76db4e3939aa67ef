//! Turns the types that rustc inferred for a body into values that the compiler can read.
//!
//! A `PhantomData` is a *slot*: the body's shadow ties its type to that of some expression, and a
//! function here turns it into a witness. See `wp-macros` for the whole scheme.

use std::any::type_name;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::sync::Arc;

use wp_codegen::frontend::{Body, Define, Definition, Witness};
use wp_codegen::ir::Const;
use wp_runtime::{Arguments, Shape};

use crate::value::Named;
use crate::{Argument, Function, Value};

/// A closure that captures nothing and gives a function's body. Its type alone is enough.
pub trait Thunk {
    /// What the closure returns.
    fn body() -> Body;
}

impl<F: FnOnce() -> Body + Copy> Thunk for F {
    fn body() -> Body {
        conjure::<F>(PhantomData).0()
    }
}

/// A function item, or a closure that captures nothing.
pub fn conjure<F: Copy>(_: PhantomData<F>) -> (F,) {
    const { assert!(size_of::<F>() == 0, "kernels call functions, not pointers to them") };
    // SAFETY: only the macros call this, on a function. It has no bytes and exactly one value.
    unsafe { std::mem::zeroed() }
}

/// What a twin returns: the function's result type `R`, and its body `F`. That of a free function
/// has its own enum as `R`.
pub struct Call<R, F>(PhantomData<(R, F)>);

impl<R, F: FnOnce() -> Body> Call<R, F> {
    /// The return value of a twin.
    pub fn new(_: F) -> Self {
        Self(PhantomData)
    }
}

impl<R, F> Call<R, F> {
    /// Ties the body to a slot, and stands for the result.
    pub fn tie(self, _: PhantomData<F>) -> (R,) {
        unreachable!("a shadow never runs")
    }
}

/// Ties the type of `value` to a slot.
pub fn tie<T>(_: PhantomData<T>, value: T) -> (T,) {
    (value,)
}

/// A body in the kernel language.
pub fn source<const N: usize>(
    file: &'static str,
    text: &'static str,
    witnesses: [Witness; N],
) -> Body {
    Body::Source(Definition { file, text, witnesses: witnesses.into() })
}

/// The witness of a constant.
pub fn constant<T: Argument>(_: PhantomData<T>, value: T) -> Witness {
    let grid = Shape::from([]);
    let mut args = Arguments::new(&grid);
    value.push(&mut args);
    Witness::Const(T::describe(), args.params().to_vec())
}

/// The witness of the length of `[x; len]`.
pub fn length(len: usize) -> Witness {
    constant(PhantomData, len)
}

/// The witness of a cast.
pub fn type_of<T: Value>(_: PhantomData<T>) -> Witness {
    Witness::Type(T::describe())
}

/// The witness of a struct or a variant.
pub fn names_of<T: Named>(_: PhantomData<T>) -> Witness {
    Witness::Names(T::NAMES)
}

/// The witness of a call.
pub fn callee<F: Thunk>(_: PhantomData<F>) -> Witness {
    Witness::Callee(F::body)
}

/// The witness of the free function `Function`, whose twin was found in `Twin`.
///
/// A plain function can hide an imported `#[func]` without hiding its twin. The two then have
/// different paths.
pub fn free_callee<Function, Twin, F: Thunk>(
    _: PhantomData<Function>,
    _: Call<Twin, F>,
) -> Witness {
    let generics = type_name::<Function>().strip_prefix(type_name::<Twin>());
    match generics.is_some_and(|generics| generics.is_empty() || generics.starts_with('<')) {
        true => Witness::Callee(F::body),
        false => Witness::Unmarked(type_name::<Function>()),
    }
}

/// A function that has the parameters and the result of `Twin`'s own.
pub trait HasTwin<Twin, Parameters> {
    /// The twin's body.
    type Body: Thunk;
}

macro_rules! has_twin {
    ($(($($parameter:ident)*))*) => {$(
        impl<F, Twin, R, Body: Thunk, $($parameter),*> HasTwin<Twin, ($($parameter,)*)> for F
        where
            F: FnOnce($($parameter),*) -> R,
            Twin: FnOnce($($parameter),*) -> Call<R, Body>,
        {
            type Body = Body;
        }
    )*};
}

has_twin!(() (A) (A B) (A B C) (A B C D));

/// The witness of a method that is named as a value.
pub fn method_callee<F: HasTwin<Twin, Parameters>, Twin, Parameters>(
    _: PhantomData<F>,
    _: Twin,
) -> Witness {
    Witness::Callee(F::Body::body)
}

/// Given what a method's name means on a type and in a trait, and the same for its twin, the path of
/// the type's own method if that hides the trait's and has no twin.
pub fn hider<Own, Trait, OwnTwin, TraitTwin>(
    _: (Own, Trait),
    _: (OwnTwin, TraitTwin),
) -> Option<&'static str> {
    (type_name::<Own>() != type_name::<Trait>()
        && type_name::<OwnTwin>() == type_name::<TraitTwin>())
    .then(type_name::<Own>)
}

/// What [`function!`](crate::function) gives.
pub fn function<F>(native: F, define: Define) -> Function<F> {
    Function { native, define }
}

/// Answers for the types to which a question does not apply. Method calls reach it through `Deref`.
pub struct Otherwise;

impl Otherwise {
    /// It is not an iterator.
    pub fn next(&self) -> Witness {
        Witness::Nothing
    }

    /// It has no `==`.
    pub fn are_distinct(&self) -> bool {
        false
    }
}

/// What a `for` runs over.
pub struct Iterable<T>(pub PhantomData<T>);

impl<T: crate::ops::Iterator> Iterable<T> {
    /// The witness of its `next`.
    pub fn next(&self) -> Witness {
        Witness::Callee(T::__wp_body)
    }
}

/// Every value of an enum without fields.
pub struct AllValues<'a, T>(pub &'a [T]);

impl<T: PartialEq> AllValues<'_, T> {
    /// Whether each equals itself and no other, as it does when `PartialEq` is derived.
    pub fn are_distinct(&self) -> bool {
        let all = || self.0.iter().enumerate();
        all().all(|(j, a)| all().all(|(k, b)| (a == b) == (j == k) && (a != b) == (j != k)))
    }
}

macro_rules! fall_back {
    ($($ty:ty),*) => {$(
        impl<T> Deref for $ty {
            type Target = Otherwise;

            fn deref(&self) -> &Otherwise {
                &Otherwise
            }
        }
    )*};
}

fall_back!(Iterable<T>, AllValues<'_, T>);

/// The slots of values that a message can show.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot show a `{Self}`",
    note = "show numbers, or arrays, tuples and structs of them"
)]
pub trait Shown {
    /// The values.
    type Rebuilt;

    /// Takes the numbers of a value from `scalars`.
    fn rebuild(scalars: &mut std::slice::Iter<Const>) -> Self::Rebuilt;
}

impl<T: Value> Shown for PhantomData<T> {
    type Rebuilt = T;

    fn rebuild(scalars: &mut std::slice::Iter<Const>) -> T {
        let mut value = MaybeUninit::<T>::zeroed();
        for (leaf, scalar) in T::describe().element().leaves.into_iter().zip(scalars) {
            let bits = Const::from_bits(leaf.ty.computed(), scalar.bits())
                .to_memory(leaf.ty)
                .to_le_bytes();
            // SAFETY: the leaf lies in the value.
            unsafe {
                value
                    .as_mut_ptr()
                    .cast::<u8>()
                    .add(leaf.offset)
                    .copy_from(bits.as_ptr(), leaf.ty.bytes())
            };
        }
        // SAFETY: each leaf is zero or a constant of its type, and any such leaves make a value.
        unsafe { value.assume_init() }
    }
}

impl Shown for () {
    type Rebuilt = ();

    fn rebuild(_: &mut std::slice::Iter<Const>) {}
}

impl<Earlier: Shown, Last: Shown> Shown for (Earlier, Last) {
    type Rebuilt = (Earlier::Rebuilt, Last::Rebuilt);

    fn rebuild(scalars: &mut std::slice::Iter<Const>) -> Self::Rebuilt {
        (Earlier::rebuild(scalars), Last::rebuild(scalars))
    }
}

/// The witness of a message, from the slots of its values as nested pairs.
pub fn format<Slots: Shown<Rebuilt: 'static> + 'static>(
    _: Slots,
    format: fn(Slots::Rebuilt) -> String,
) -> Witness {
    Witness::Format(Arc::new(move |scalars| format(Slots::rebuild(&mut scalars.iter()))))
}
