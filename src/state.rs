//! Groups of arrays.

use std::any::TypeId;

use wp_runtime::{RawArray, RawTape, Result, StateArray};

use crate::{Array, Value};

/// Some arrays: an `Array`, or a tuple, array, `Vec` or struct of states. Derive it for a struct.
/// A [`Graph`](crate::Graph), a [`checkpoint`](crate::checkpoint) and a [`jvp`](crate::jvp) each work on one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a state",
    note = "a state is made of arrays alone; a struct of them needs `#[derive(wp::State)]`"
)]
pub trait State {
    /// Lists the arrays.
    #[doc(hidden)]
    fn list<'a>(&'a mut self, arrays: &mut StateArrays<'a>);
}

/// The arrays of a state. Only [`Array`] can add to it, so each has the type that it claims.
pub struct StateArrays<'a>(Vec<&'a mut dyn AnyArray>);

/// What can be done to an array without knowing its type.
pub(crate) trait AnyArray {
    fn erased(&mut self) -> StateArray<'_>;
    /// The type of its elements, and the array.
    fn typed(&mut self) -> (TypeId, &mut RawArray);
    fn make_contiguous(&mut self) -> Result<()>;
    /// Makes it an input of a private `tape`, with a gradient of its own, apart from that of any clone.
    fn make_input(&mut self, tape: &RawTape) -> Result<()>;
    /// Replaces it with `raw`, or else with zeros.
    ///
    /// # Safety
    ///
    /// `raw` has its element type.
    unsafe fn replace(&mut self, raw: Option<RawArray>) -> Result<()>;
    fn replace_with_gradient(&mut self, gradients: &crate::Gradients) -> Result<()>;
}

impl<T: Value> AnyArray for Array<T> {
    fn erased(&mut self) -> StateArray<'_> {
        // SAFETY: the array holds elements of type `T`.
        unsafe { StateArray::new(TypeId::of::<T>(), || T::describe().element(), &mut self.raw) }
    }

    fn typed(&mut self) -> (TypeId, &mut RawArray) {
        (TypeId::of::<T>(), &mut self.raw)
    }

    fn make_contiguous(&mut self) -> Result<()> {
        self.contiguous().map(|contiguous| *self = contiguous)
    }

    fn make_input(&mut self, tape: &RawTape) -> Result<()> {
        let own = self.with_own_node()?;
        let is_new = own.map(|own| *self = own).is_some();
        tape.mark(&mut self.raw, is_new);
        Ok(())
    }

    unsafe fn replace(&mut self, raw: Option<RawArray>) -> Result<()> {
        self.raw = raw.map_or_else(|| self.zeros_like().map(|zeros| zeros.raw), Ok)?;
        Ok(())
    }

    fn replace_with_gradient(&mut self, gradients: &crate::Gradients) -> Result<()> {
        gradients.wrt(self).map(|gradient| *self = gradient)
    }
}

impl<T: Value> State for Array<T> {
    fn list<'a>(&'a mut self, arrays: &mut StateArrays<'a>) {
        arrays.0.push(self);
    }
}

impl<S: State + ?Sized> State for &mut S {
    fn list<'a>(&'a mut self, arrays: &mut StateArrays<'a>) {
        S::list(self, arrays);
    }
}

macro_rules! collections {
    ($([$($generics:tt)*] $ty:ty),*) => {$(
        impl<S: State, $($generics)*> State for $ty {
            fn list<'a>(&'a mut self, arrays: &mut StateArrays<'a>) {
                self.iter_mut().for_each(|state| state.list(arrays));
            }
        }
    )*};
}

collections!([] [S], [] Vec<S>, [] Option<S>, [const N: usize] [S; N]);

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: State, $($rest: State),*> State for ($first, $($rest),*) {
            #[expect(non_snake_case, reason = "each field is named as its type")]
            fn list<'a>(&'a mut self, arrays: &mut StateArrays<'a>) {
                let ($first, $($rest),*) = self;
                $first.list(arrays);
                $($rest.list(arrays);)*
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);

pub(crate) fn members<S: State>(state: &mut S) -> Vec<&mut dyn AnyArray> {
    let mut arrays = StateArrays(Vec::new());
    state.list(&mut arrays);
    arrays.0
}

pub(crate) fn arrays<S: State>(state: &mut S) -> Vec<StateArray<'_>> {
    members(state).into_iter().map(AnyArray::erased).collect()
}
