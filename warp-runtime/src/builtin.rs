//! The run time's own kernel, which is built as IR: `sum[i] += term[i]`, for every number in an element.

use std::sync::Arc;

use wp_codegen::ir::{Address, Builder, Element, Form, Function, Scalar, Signature};

use crate::array::Outline;
use crate::kernel::Specialised;
use crate::launch::run_or_record;
use crate::memo::Memo;
use crate::memory::Buffer;
use crate::{Arguments, Device, RawArray, Result};

/// The kernel for a `sum` of this form, and a contiguous `term`.
fn formed(element: &Element, form: Form, device: Device) -> Result<&'static Specialised> {
    static KERNELS: Memo<(Element, Form, Device), Specialised> = Memo::new();
    KERNELS.get_or_make(
        |key| (&key.0, key.1, key.2) == (element, form, device),
        || Ok(((element.clone(), form, device), Specialised::new(build(element, form), device)?)),
    )
}

/// The kernel for two contiguous arrays of rank 1. See [`add_params`].
pub fn add(element: &Element, device: Device) -> Result<&'static Specialised> {
    formed(element, Form::new(1, None), device)
}

/// The parameters of [`add`] for two arrays of `len` elements.
pub fn add_params(len: usize) -> [u64; 3] {
    [len as u64; 3]
}

/// Launches the kernel like any other, so that a tape records it.
///
/// # Safety
///
/// Both have elements of type `element` and one device, and `term` is contiguous.
pub unsafe fn launch_add(sum: &mut RawArray, term: &RawArray, element: &Element) -> Result<()> {
    let (grid, kernel) = (sum.shape.clone(), formed(element, sum.form(), sum.device())?);
    assert!(term.shape == grid && term.is_contiguous());
    let mut args = Arguments::new(&grid);
    args.push_array_mut(sum);
    args.push_array(term);
    // SAFETY: the kernel was built for these arguments.
    unsafe { run_or_record(kernel, &mut args) }
}

/// The gradient of a whole storage, from that of the array with this `outline` in it.
///
/// # Safety
///
/// `gradient` is contiguous, and has elements of type `element`.
pub unsafe fn into_storage(
    gradient: RawArray,
    outline: &Outline,
    element: &Element,
) -> Result<Arc<Buffer>> {
    let Some(view) = &outline.view else { return Ok(gradient.buffer) };
    let zeros = RawArray::zeroed(gradient.device(), view.len.into(), element.size)?;
    let mut sum = RawArray { shape: outline.shape.clone(), view: outline.view.clone(), ..zeros };
    // SAFETY: the caller vouches for the gradient, and the sum has been made to match.
    unsafe { launch_add(&mut sum, &gradient, element) }.map(|()| sum.buffer)
}

fn build(element: &Element, form: Form) -> Function {
    let mut signature = Signature::new("add", form.rank(), file!(), line!());
    let sum = signature.add_formed("sum", element.clone(), form);
    let term = signature.add_array("term", element.clone(), form.rank());
    let mut build = Builder::new(Arc::new(signature));
    let indices = build.thread();
    for leaf in (0..element.leaves.len()).filter(|&leaf| element.leaves[leaf].ty != Scalar::Bool) {
        let value = build.load(Address { array: term, indices: indices.clone(), leaf });
        build.accumulate(Address { array: sum, indices: indices.clone(), leaf }, value);
    }
    build.finish()
}
