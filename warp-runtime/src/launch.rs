//! The top of a launch: finds the kernel's code, and sends it on its way.
//!
//! ```text
//! launch → tangents → recorder → stream: capture | gate → backend
//! ```

use std::sync::Arc;

use crate::arguments::Arguments;
use crate::error::{Error, Result};
use crate::kernel::{Kernel, OwnedKernel, Specialised};
use crate::record::run_or_record;
use crate::{context, tangent};

/// Runs `kernel` over the grid, and records it on the tapes that follow its inputs.
///
/// # Safety
///
/// `args` are the arguments that `kernel.describe` lists, in order and of those types.
pub unsafe fn launch(kernel: Kernel, args: &mut Arguments) -> Result<()> {
    args.failure.take().map_or(Ok(()), |error| Err(*error))?;
    let threads = args.threads()?;
    let device = args.device()?;
    let kernel = kernel.specialise(&args.forms, &args.functions, device)?;
    refuse_misuse(kernel, args, threads)?;
    if !device.capabilities().runs_rustc_build || context::with(|work| work.stream.is_capturing()) {
        // SAFETY: the kernel was specialised for these arguments.
        return unsafe { dispatch(kernel, args) };
    }

    let written = kernel.dependence.outputs.iter().map(|output| output.array);
    let earlier: Vec<_> = written.map(|k| (k, args.arrays[k].get().buffer.clone())).collect();
    // SAFETY: as above.
    let result = unsafe { dispatch(kernel, args) };
    earlier.into_iter().for_each(|(k, buffer)| args.arrays[k].get_mut().buffer = buffer);
    args.is_left_to_rustc = matches!(result, Ok(()) | Err(Error::Fault(_)));
    result
}

/// The same for a kernel that was made from IR.
///
/// # Safety
///
/// `args` are the parameters and the given arrays of its signature, in order, with those types and
/// forms. Each array that it writes is lent for that, and it has no trails and no journal.
pub unsafe fn launch_owned(kernel: &OwnedKernel, args: &mut Arguments) -> Result<()> {
    let threads = args.threads()?;
    let kernel = kernel.specialise(args.device()?)?;
    refuse_misuse(kernel, args, threads)?;
    // SAFETY: the caller vouches for the arguments.
    unsafe { dispatch(kernel, args) }
}

#[inline]
fn refuse_misuse(kernel: &Specialised, args: &Arguments, threads: usize) -> Result<()> {
    args.check_devices(&kernel.forward)?;
    if threads > 1 { kernel.refuse_races(&args.params) } else { Ok(()) }
}

/// # Safety
///
/// `kernel` was specialised for `args`.
#[inline]
pub(crate) unsafe fn dispatch(kernel: &Arc<Specialised>, args: &mut Arguments) -> Result<()> {
    let has_tangents = args.arrays.iter().any(|array| array.get().lineage.tangent.is_some());
    // SAFETY: the caller vouches for the kernel.
    unsafe {
        if has_tangents { tangent::launch(kernel, args) } else { run_or_record(kernel, args) }
    }
}
