//! Atomic updates of array elements.

use wp_codegen::frontend::Intrinsic;
use wp_codegen::ir::{Prim, Update};

use crate::scalar::Integer;
use crate::{Array, ArrayIndex, Float, Matrix, Quaternion, Scalar, Value, Vector, func, ops};

mod sealed {
    use crate::{Matrix, Quaternion, Scalar, Vector};

    pub trait Sealed {}
    impl<T: Scalar> Sealed for T {}
    impl<T, const N: usize> Sealed for Vector<T, N> {}
    impl<T, const R: usize, const C: usize> Sealed for Matrix<T, R, C> {}
    impl<T> Sealed for Quaternion<T> {}
}

/// A number, or a vector, matrix or quaternion of them. An atomic acts on each number on its own.
pub trait Numbers: Value + sealed::Sealed {
    /// The type of the numbers.
    type Number: Scalar;

    /// Replaces each number by `change` of it and of the matching ones of `others`.
    #[doc(hidden)]
    fn change(&mut self, others: [Self; 2], change: &impl Fn([Self::Number; 3]) -> Self::Number);
}

impl<T: Scalar> Numbers for T {
    type Number = T;

    fn change(&mut self, [a, b]: [T; 2], change: &impl Fn([T; 3]) -> T) {
        *self = change([*self, a, b]);
    }
}

impl<T: Scalar, const N: usize> Numbers for Vector<T, N> {
    type Number = T;

    fn change(&mut self, others: [Self; 2], change: &impl Fn([T; 3]) -> T) {
        (0..N).for_each(|k| self[k].change(others.map(|other| other[k]), change));
    }
}

impl<T: Scalar, const R: usize, const C: usize> Numbers for Matrix<T, R, C> {
    type Number = T;

    fn change(&mut self, others: [Self; 2], change: &impl Fn([T; 3]) -> T) {
        (0..R).for_each(|r| self[r].change(others.map(|other| other[r]), change));
    }
}

impl<T: Float> Numbers for Quaternion<T> {
    type Number = T;

    fn change(&mut self, others: [Self; 2], change: &impl Fn([T; 3]) -> T) {
        let mut parts = self.to_vec4();
        parts.change(others.map(Self::to_vec4), change);
        *self = Self::from_vec4(parts);
    }
}

/// The bits of a number.
fn bits<T: Scalar>(number: &T) -> &[u8] {
    // SAFETY: a number has no padding.
    unsafe { std::slice::from_raw_parts(std::ptr::from_ref(number).cast(), size_of::<T>()) }
}

macro_rules! atomics {
    ($bound:ident: $($(#[$doc:meta])* $method:ident($($operand:ident),*) = $update:expr, |$old:ident| $new:expr;)*) => {
        /// Atomics return the old value. Any number of threads may apply them to one element.
        #[func]
        impl<T: Numbers<Number: $bound>> Array<T> {$(
            $(#[$doc])*
            #[intrinsic(Intrinsic::Atomic($update))]
            #[track_caller]
            pub fn $method<I: ArrayIndex>(&mut self, index: I, $($operand: T),*) -> T {
                let (element, operands) = (&mut self[index], [$($operand),*]);
                let old = *element;
                element.change([operands[0], operands[operands.len() - 1]], &|[$old, $($operand,)* ..]| $new);
                old
            }
        )*}
    };
}

atomics! { Scalar:
    /// Adds `value`.
    atomic_add(value) = Update::Combine(Prim::Add), |old| ops::Add::__wp_apply(old, value);
    /// Keeps the lesser. One of the threads whose value is left gets the gradient.
    atomic_min(value) = Update::Combine(Prim::Min), |old| if value < old || old.to_f64().is_nan() { value } else { old };
    /// Keeps the greater, likewise.
    atomic_max(value) = Update::Combine(Prim::Max), |old| if old < value || old.to_f64().is_nan() { value } else { old };
    /// Stores `value`.
    atomic_exchange(value) = Update::Exchange, |_old| value;
    /// Stores `value` if the element has the bits of `expected`.
    atomic_compare_exchange(expected, value) = Update::CompareExchange, |old| if bits(&old) == bits(&expected) { value } else { old };
}

atomics! { Integer:
    /// Keeps the bits that `value` has too.
    atomic_and(value) = Update::Combine(Prim::And), |old| old & value;
    /// Sets the bits that `value` has.
    atomic_or(value) = Update::Combine(Prim::Or), |old| old | value;
    /// Flips the bits that `value` has.
    atomic_xor(value) = Update::Combine(Prim::Xor), |old| old ^ value;
}

#[func]
impl<T: Numbers + std::ops::Neg<Output = T> + ops::Neg> Array<T> {
    /// Subtracts `value`. For an unsigned type, add its `wrapping_neg`.
    pub fn atomic_sub<I: ArrayIndex>(&mut self, index: I, value: T) -> T {
        self.atomic_add(index, -value)
    }
}
