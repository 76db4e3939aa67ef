//! Forward mode across launches: one that reads an array with a tangent runs the kernel's dual
//! instead, on any host thread.

use std::sync::Arc;

use crate::arguments::{Arguments, Borrow};
use crate::array::RawArray;
use crate::error::Result;
use crate::kernel::Specialised;
use crate::lineage::{Gap, Session, Tangent};
use crate::record::run_or_record;
use crate::{PerArray, context};

/// Runs the dual of `kernel`, or else the kernel if it reads no tangent.
///
/// # Safety
///
/// `kernel` was specialised for `args`.
pub unsafe fn launch(kernel: &Arc<Specialised>, args: &mut Arguments) -> Result<()> {
    let has_tangent =
        |k: usize| args.is_input(k, kernel) && args.lineage(k).live_tangent().is_some();
    let tracked: PerArray<_> = (0..args.arrays.len()).map(has_tangent).collect();
    let inputs = (0..tracked.len()).filter(|&k| tracked[k]);
    let Some(session) = Session::of(inputs.map(|k| args.lineage(k)))? else {
        // SAFETY: the caller vouches for the kernel.
        return unsafe { run_or_record(kernel, args) };
    };
    let dual = kernel.dual(&tracked)?;
    context::with(|work| work.recorder.note_session(&session));

    let mut tangents = PerArray::new();
    for &k in &dual.active {
        let tangent = args.arrays[k].get().tangent().filter(|_| tracked[k]);
        tangents.push(tangent.map_or_else(|| zero_tangent(kernel, args, k), Ok)?);
    }
    let is_written = |k: usize| kernel.forward.access(k).is_written();
    // With no other owner, a tangent can be written in place.
    for &k in dual.active.iter().filter(|&&k| is_written(k)) {
        args.arrays[k].get_mut().lineage.tangent = None;
    }

    let mut extended = args.reborrow();
    extended.arrays.extend(tangents.iter_mut().map(Borrow::Exclusive));
    // SAFETY: the dual takes these arrays next, each with the type and the layout of its primal.
    let result = unsafe { run_or_record(&dual.kernel, &mut extended) };
    drop(extended);
    for (&k, RawArray { buffer, lineage, .. }) in dual.active.iter().zip(tangents) {
        // After a failure, a new buffer may not have been written.
        if is_written(k) && (result.is_ok() || tracked[k]) {
            args.arrays[k].get_mut().lineage.tangent =
                Some(Box::new(Tangent { session: session.clone(), buffer, lineage }));
        }
    }
    for output in &kernel.dependence.outputs {
        if output.inputs.iter().any(|&(k, paths)| paths.to_bits && tracked[k]) {
            let sources = &mut args.arrays[output.array].get_mut().lineage.sources;
            let link = session.link_to_bits(Gap::Bits(kernel.label));
            *sources = sources.links().iter().copied().chain([link]).collect();
        }
    }
    result
}

/// A tangent for array `k`, which has none. It is left unwritten if the dual will replace it.
fn zero_tangent(kernel: &Specialised, args: &Arguments, k: usize) -> Result<RawArray> {
    let array = args.arrays[k].get();
    let element = &kernel.forward.array(k).element;
    // A dual writes only the tangents of floats.
    let is_replaced = args.replaces(k, kernel.forward.access(k))
        && element.leaves.iter().all(|leaf| leaf.ty.is_float());
    let buffer = context::with(|work| match is_replaced {
        true => work.stream.unwritten(array.device(), array.buffer.bytes(), element, None),
        false => work.stream.zeroed(array.device(), array.buffer.bytes()),
    })?;
    Ok(RawArray { view: array.view.clone(), ..RawArray::new(buffer, array.shape.clone()) })
}
