//! Differentiation. This is reverse mode, and [`dual`] is the other.
//!
//! A value is *active* when it depends on a tracked array. Its *cotangent* is the derivative of
//! the loss with respect to it. Each active array has a *gradient* array of the same shape. The
//! *adjoint* of a kernel turns the gradients of the arrays as they were after the launch into the
//! gradients of the arrays as they were before, in place:
//!
//! | kernel            | adjoint                                  |
//! |-------------------|------------------------------------------|
//! | `v = load a[i]`   | `da[i] += dv`                            |
//! | `store a[i], v`   | `dv += da[i]; da[i] = 0`                 |
//! | `accumulate a[i], v` | `dv += da[i]`                         |
//! | `atomic max a[i], v` | `if v is the final a[i] { dv += exchange(da[i], 0) }` |
//!
//! The adjoint recomputes the kernel's values. `replay` makes that possible where the kernel
//! overwrites what it read, `activity` finds what to differentiate, `reverse` builds the
//! adjoint from the `rules`, and `zeros` specialises it on gradients that start as zero.

mod activity;
mod claims;
mod forward;
mod replay;
mod reverse;
mod rules;
mod trails;
mod zeros;

use std::sync::Arc;

use cranelift_entity::{EntityRef, SecondaryMap};

pub use forward::{Dual, dual};
pub(crate) use rules::has_slope;
pub use zeros::{Incoming, assume_zeros, passed_through};

use self::claims::Claims;
use self::trails::KeptResults;
use crate::Error;
use crate::analysis::Accesses;
use crate::ir::{ArrayDecl, ArrayId, Function, Op};
use crate::passes::{checked, optimise};

const OLD_VALUE_OF_ATOMIC: &str = "the old value of an atomic on a tracked array depends on the order of \
    the threads, so it has no derivative; pass it through `wp::detach`, or read the array in a later launch";

/// A kernel prepared for recording, and its adjoint.
///
/// Both take the kernel's parameters. The recorded kernel takes the kernel's arrays and then the
/// logs; the adjoint takes those, the outcomes, the gradients and then the claims.
pub struct Derivative {
    /// The kernel, also writing what the adjoint could not read again.
    pub recorded: Function,
    /// The adjoint.
    pub adjoint: Function,
    /// What must run before it to write `claims`, if there are any. It takes the same arrays.
    pub claim: Option<Function>,
    /// The arrays by which the adjoint tells that two threads stored to one element.
    pub claims: Vec<ArrayId>,
    /// For each of the kernel's arrays, its gradient if it is active. That of a given array has a
    /// [widened](crate::ir::Element::widened) element, if there is one.
    pub gradients: SecondaryMap<ArrayId, Option<ArrayId>>,
    /// For each active array that has atomics, the array that holds it as the launch left it.
    pub outcomes: SecondaryMap<ArrayId, Option<ArrayId>>,
    /// The gradients that nothing needs after the adjoint: those of arrays that only became active
    /// in the kernel.
    pub discarded: Vec<ArrayId>,
}

/// Where an adjoint keeps the state of its loops. Neither limits the number of iterations.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LoopState {
    /// In memory that grows.
    Growing,
    /// In memory of a fixed size. What does not fit is computed again from checkpoints.
    Bounded,
}

/// Differentiates an optimised kernel with respect to the arrays that are `tracked` on entry.
pub fn differentiate(
    kernel: &Function,
    tracked: &[bool],
    loop_state: LoopState,
) -> Result<Derivative, Error> {
    let mut tracked = tracked.to_vec();
    tracked.resize(kernel.signature.arrays.len(), false);
    let mut recorded = checked(replay::add_logs(kernel));
    let activity = activity::Activity::of(&recorded, &tracked)?;
    let (accesses, mut signature) = (Accesses::of(kernel), (*recorded.signature).clone());
    let arrays = kernel.signature.arrays.iter();
    let active = arrays
        .filter(|(array, decl)| activity.arrays.contains(*array) && decl.element.has_floats());
    let active: Vec<_> = active.collect();

    let mut outcomes = SecondaryMap::new();
    for &(array, decl) in active.iter().filter(|it| accesses[it.0].atomics) {
        let name = format!("final_{}", decl.name);
        outcomes[array] = Some(signature.arrays.push(ArrayDecl { name, ..decl.clone() }));
    }
    let (mut gradients, mut discarded) = (SecondaryMap::new(), Vec::new());
    for (array, decl) in active {
        let name = format!("d_{}", decl.name);
        let wide = decl.element.widened().filter(|_| decl.fixed_len().is_none());
        let element = wide.map_or_else(|| decl.element.clone(), Arc::new);
        let gradient =
            signature.arrays.push(ArrayDecl { name, element, is_gradient: true, ..decl.clone() });
        gradients[array] = Some(gradient);
        discarded.extend((!tracked[array.index()]).then_some(gradient));
    }
    let claims = Claims::declare(&recorded, &activity, &mut signature);
    let first_log = kernel.signature.arrays.next_key();
    let arrays = reverse::Arrays {
        accesses: &accesses,
        gradients: &gradients,
        outcomes: &outcomes,
        claims: &claims,
        first_log,
    };
    let signature = Arc::new(signature);
    let build = |kept: &KeptResults| {
        let (adjoint, trails) =
            reverse::adjoint(&recorded, signature.clone(), &activity, arrays, loop_state, kept)?;
        let claim = claims.writer(&adjoint).map(|writer| optimise(&checked(writer), &[]));
        Ok::<_, Error>((optimise(&checked(adjoint), &discarded), claim, trails))
    };
    let (mut adjoint, claim, trails) = build(&KeptResults::default())?;
    if loop_state == LoopState::Growing
        && let Some(kept) = KeptResults::find(&recorded, &adjoint, &trails)
    {
        adjoint = build(&kept)?.0;
    }

    let reads = Accesses::of(&adjoint);
    let logs = recorded.signature.arrays.keys().skip(tracked.len());
    let unread: Vec<_> = logs.filter(|&log| !reads[log].loads).collect();
    if !adjoint.body.any(&|op| matches!(op, Op::JournalRead { .. })) {
        recorded.body.retain(&|op| !matches!(op, Op::JournalWrite { .. }));
    }
    Ok(Derivative {
        recorded: optimise(&recorded, &unread),
        adjoint,
        claim,
        claims: claims.arrays(),
        gradients,
        outcomes,
        discarded,
    })
}
