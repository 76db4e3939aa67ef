//! Capturing launches once, and replaying them.

use std::any::TypeId;
use std::marker::PhantomData;

use wp_runtime::{RawGraph, Result, StateArray};

use crate::{Array, Value};

/// The arrays that a [`Graph`] works on: an `Array`, or a tuple, array, `Vec` or struct of states.
/// Derive it for a struct.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the state of a graph",
    note = "a state is made of arrays alone; a struct of them needs `#[derive(wp::State)]`"
)]
pub trait State {
    /// Lists the arrays.
    #[doc(hidden)]
    fn list<'a>(&'a mut self, arrays: &mut StateArrays<'a>);
}

/// The arrays of a state. Only [`Array`] can add to it, so each has the type that it claims.
pub struct StateArrays<'a>(Vec<StateArray<'a>>);

impl<T: Value> State for Array<T> {
    fn list<'a>(&'a mut self, arrays: &mut StateArrays<'a>) {
        arrays.0.push((TypeId::of::<T>(), &mut self.raw));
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

fn arrays<S: State>(state: &mut S) -> Vec<StateArray<'_>> {
    let mut arrays = StateArrays(Vec::new());
    state.list(&mut arrays);
    arrays.0
}

/// Work on a state, ready to be repeated. See [`capture`].
pub struct Graph<S> {
    raw: RawGraph,
    state: PhantomData<fn(&mut S)>,
}

/// Lists what `work` does to the arrays of `state`, without running any of it.
///
/// `work` may launch kernels, make arrays, and record and go backward through tapes. The arrays
/// that it borrows from elsewhere, and by-value arguments, are constants of the graph.
///
/// # Errors
///
/// If `work` reads an array that it or the state has, changes the shape of one of the state's,
/// writes one that is not the state's or its own, or uses two devices. The state is unchanged.
pub fn capture<S: State>(
    state: &mut S,
    work: impl FnOnce(&mut S) -> Result<()>,
) -> Result<Graph<S>> {
    Ok(Graph { raw: wp_runtime::capture(state, arrays, work)?, state: PhantomData })
}

impl<S: State> Graph<S> {
    /// Does the work once more, to any state with the shapes and the device of the captured one.
    /// Clones of its arrays keep their values.
    pub fn replay(&self, state: &mut S) -> Result<()> {
        self.raw.replay(arrays(state))
    }
}
