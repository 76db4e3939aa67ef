//! The run time's own kernel, which is built as IR: `sum[i] += term[i]`, for every number in an element.
//! One of the two elements may be the [widened](Element::widened) form of the other.

use std::sync::Arc;

use wp_codegen::ir::{Address, Builder, Element, Form, Function, Scalar, Signature};

use crate::array::Outline;
use crate::kernel::Specialised;
use crate::launch::run_or_record;
use crate::memo::Memo;
use crate::memory::Buffer;
use crate::{Arguments, Device, RawArray, Result};

/// The kernel for a `sum` of this form, and a contiguous `term`, with these `elements`.
fn formed(elements: [&Element; 2], form: Form, device: Device) -> Result<&'static Specialised> {
    static KERNELS: Memo<([Element; 2], Form, Device), Specialised> = Memo::new();
    KERNELS.get_or_make(
        |key| (key.0.each_ref(), key.1, key.2) == (elements, form, device),
        || {
            Ok((
                (elements.map(Element::clone), form, device),
                Specialised::new(build(elements, form), device)?,
            ))
        },
    )
}

/// The kernel for two contiguous arrays of rank 1. See [`add_params`].
pub fn add(elements: [&Element; 2], device: Device) -> Result<&'static Specialised> {
    formed(elements, Form::new(1, None), device)
}

/// The parameters of [`add`] for two arrays of `len` elements.
pub fn add_params(len: usize) -> [u64; 3] {
    [len as u64; 3]
}

/// Launches the kernel like any other, so that a tape records it.
///
/// # Safety
///
/// They have these `elements` and one device, and `term` is contiguous.
pub unsafe fn launch_add(
    sum: &mut RawArray,
    term: &RawArray,
    elements: [&Element; 2],
) -> Result<()> {
    let (grid, kernel) = (sum.shape.clone(), formed(elements, sum.form(), sum.device())?);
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
    let zeros =
        |element: &Element| RawArray::zeroed(gradient.device(), view.len.into(), element.size);
    let wide = element.widened().filter(|_| view.layout.form().overlaps);
    let summed = wide.as_ref().unwrap_or(element);
    let mut sum =
        RawArray { shape: outline.shape.clone(), view: outline.view.clone(), ..zeros(summed)? };
    // SAFETY: the caller vouches for the gradient, and the sum has been made to match.
    unsafe { launch_add(&mut sum, &gradient, [summed, element]) }?;
    if wide.is_none() {
        return Ok(sum.buffer);
    }
    let mut rounded = zeros(element)?;
    // SAFETY: both have just been made with these elements.
    unsafe { launch_add(&mut rounded, &sum.storage(), [element, summed]) }.map(|()| rounded.buffer)
}

fn build([element, term_element]: [&Element; 2], form: Form) -> Function {
    let mut signature = Signature::new("add", form.rank(), file!(), line!());
    let sum = signature.add_formed("sum", element.clone(), form);
    let term = signature.add_array("term", term_element.clone(), form.rank());
    let mut build = Builder::new(Arc::new(signature));
    let indices = build.thread();
    for leaf in (0..element.leaves.len()).filter(|&leaf| element.leaves[leaf].ty != Scalar::Bool) {
        let value = build.load(Address { array: term, indices: indices.clone(), leaf });
        build.accumulate(Address { array: sum, indices: indices.clone(), leaf }, value);
    }
    build.finish()
}
