//! Turns the types that rustc inferred for a body into values that the compiler can read.
//!
//! A `PhantomData` is a *slot*: the body's shadow ties its type to that of some expression, and a
//! function here turns it into a witness. See `wp-macros` for the whole scheme.

use std::any::type_name;
use std::marker::PhantomData;

use wp_codegen::frontend::{Body, Definition, Witness};

use crate::Value;

/// A closure that captures nothing and gives a function's body. Its type alone is enough.
pub trait Thunk {
    /// What the closure returns.
    fn body() -> Body;
}

impl<F: FnOnce() -> Body + Copy> Thunk for F {
    fn body() -> Body {
        const { assert!(size_of::<F>() == 0, "a thunk captures nothing") };
        // SAFETY: the closure is one that the macros wrote. It captures nothing, so it has no bytes
        // and exactly one value.
        unsafe { std::mem::zeroed::<F>()() }
    }
}

/// What a twin returns: the function's result type `R`, and its body `F`.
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
pub fn constant<T: Value>(_: PhantomData<T>, value: T) -> Witness {
    let mut leaves = Vec::new();
    value.for_each_leaf(&mut |bits| leaves.push(bits));
    Witness::Const(T::describe(), leaves)
}

/// The witness of the length of `[x; len]`.
pub fn length(len: usize) -> Witness {
    constant(PhantomData, len)
}

/// The witness of a cast or a struct.
pub fn type_of<T: Value>(_: PhantomData<T>) -> Witness {
    Witness::Type(T::describe())
}

/// The witness of a call.
pub fn callee<F: Thunk>(_: PhantomData<F>) -> Witness {
    Witness::Callee(F::body)
}

/// The witness of a call of the free function `Function`, whose twin was found in `Twin`.
///
/// A plain function can hide an imported `#[func]` without hiding its twin. The two then have
/// different paths.
pub fn free_callee<Twin, Function, F: Thunk>(
    _: PhantomData<Function>,
    thunk: PhantomData<F>,
) -> Witness {
    let generics = type_name::<Function>().strip_prefix(type_name::<Twin>());
    match generics.is_some_and(|generics| generics.is_empty() || generics.starts_with('<')) {
        true => callee(thunk),
        false => Witness::Unmarked(type_name::<Function>()),
    }
}
