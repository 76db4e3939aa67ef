//! Adds gradients, and converts them to and from the form that a backward pass keeps them in: that of
//! a whole storage, with [widened](Element::widened) elements.

use std::sync::Arc;

use wp_codegen::builtin;
use wp_codegen::ir::{Element, Form};

use crate::arguments::Arguments;
use crate::array::{Outline, RawArray};
use crate::backend::{Action, Buffer, Command, Launch};
use crate::context;
use crate::error::Result;
use crate::kernel::adder;
use crate::stream::Stream;

/// The element of the gradient of `element`.
pub fn wide(element: &Element) -> Element {
    element.widened().unwrap_or_else(|| element.clone())
}

/// `sum += term`.
///
/// # Safety
///
/// Each has its element, and one of those is the other or its widened form.
pub unsafe fn add(
    stream: &mut Stream,
    sum: &mut Arc<Buffer>,
    element: &Element,
    term: &Arc<Buffer>,
    term_element: &Element,
) -> Result<()> {
    let term = term.to(sum.device())?;
    let code = &adder(element, term_element, Form::new(1, None), sum.device())?.forward;
    let params = builtin::params(sum.bytes().checked_div(element.size).unwrap_or(0));
    let action = Action::Launch(Launch { code, params: &params, journal: None });
    // SAFETY: the caller vouches for the types, and has lent the sum exclusively.
    unsafe { stream.submit(Command { action, buffers: &[Some(sum), Some(&term)] }) }.map(drop)
}

/// A pass's `gradient` of some `element`s, rounded to those.
///
/// # Safety
///
/// It is such a gradient.
pub unsafe fn narrowed(gradient: Arc<Buffer>, element: &Element) -> Result<Arc<Buffer>> {
    let Some(wide) = element.widened() else { return Ok(gradient) };
    context::with(|work| {
        let mut narrow = work.stream.zeroed(gradient.device(), gradient.bytes() / 2)?;
        // SAFETY: the caller vouches for the gradient, and the new buffer has been made to match.
        unsafe { add(&mut work.stream, &mut narrow, element, &gradient, &wide) }.map(|()| narrow)
    })
}

/// A pass's gradient of a whole storage, from the `gradient` of the array with this `outline` in it.
///
/// # Safety
///
/// `gradient` is contiguous, has the outline's shape, and has elements of type `element`.
pub unsafe fn of_storage(
    gradient: RawArray,
    outline: &Outline,
    element: &Element,
) -> Result<Arc<Buffer>> {
    let wide = element.widened();
    if wide.is_none() && outline.view.is_none() {
        return Ok(gradient.buffer);
    }
    let summed = wide.as_ref().unwrap_or(element);
    let len = outline.view.as_ref().map_or_else(|| gradient.count(), |view| view.len);
    let zeros = RawArray::zeroed(gradient.device(), len.into(), summed.size)?;
    let mut sum = RawArray { shape: outline.shape.clone(), view: outline.view.clone(), ..zeros };
    let code = &adder(summed, element, sum.form(), sum.device())?.forward;
    let mut args = Arguments::new(&outline.shape);
    args.push_array_mut(&mut sum);
    args.push_array(&gradient);
    // SAFETY: the kernel was built for these arguments.
    context::with(|work| unsafe { args.run(&mut work.stream, code, &[], None) })?;
    drop(args);
    Ok(sum.buffer)
}

/// The Euclidean norm of a buffer's floats.
///
/// # Safety
///
/// It holds such elements.
pub unsafe fn norm(buffer: &Buffer, element: &Element) -> Result<f64> {
    let mut norm = 0.0_f64;
    let add = |number: wp_codegen::ir::Const| {
        if number.ty().is_float() && number.as_float() != 0.0 {
            norm = norm.hypot(number.as_float());
        }
    };
    // SAFETY: the caller vouches for the elements.
    unsafe { buffer.for_each_number(element, usize::MAX, add) }?;
    Ok(norm)
}
