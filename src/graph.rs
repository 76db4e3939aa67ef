//! Capturing launches once, and replaying them.

use std::marker::PhantomData;

use wp_runtime::{RawGraph, Result};

use crate::state::{State, arrays};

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
