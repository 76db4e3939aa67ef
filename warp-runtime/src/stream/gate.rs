//! The one check where code meets buffers.
//!
//! Generated code checks each index against extents that it is told. The gate checks what it is told
//! against the buffers: each is on the code's device and large enough, a view lies in its storage,
//! and one that is written has no other owner and appears once. So a mistake anywhere above, in a
//! tape for instance, is an `Err` and cannot reach outside a buffer.

use std::sync::Arc;

use wp_codegen::ir::ArrayDecl;

use crate::backend::{Action, Buffer, Buffers, Command, Device, Launch, Outcome, Product};
use crate::error::{Error, Result};
use crate::layout::{Axis, Layout};

/// Checks `command`, and runs it.
///
/// # Safety
///
/// A buffer that is written is borrowed from an owner that nothing else is using. Buffers hold the
/// types that a launch reads, and its journal is empty or that of the launch that it is the adjoint of.
#[inline]
pub unsafe fn run(command: Command) -> Result<Outcome> {
    let device = check(command)?;
    let buffer = |k: usize| Some(&***command.buffers.get(k)?.as_ref()?);
    let present = |k: usize| buffer(k).expect("it has been checked");
    // SAFETY: the command has just passed the gate.
    unsafe {
        match command.action {
            Action::Launch(launch) => {
                let span = tracing::trace_span!("launch", kernel = %launch.code.name(), %device);
                let _entered = span.enter();
                return launch.code.code.run(launch, command.buffers);
            }
            Action::Fill => device.backend().fill(present(0), buffer(1))?,
            Action::Multiply(product) => {
                device.backend().multiply(product, [0, 1, 2].map(present))?
            }
        }
    }
    Ok(Outcome::Done)
}

/// The device of `command`, if it may run.
#[inline]
pub fn check(Command { action, buffers }: Command) -> Result<Device> {
    match (action, buffers) {
        (Action::Launch(launch), _) => check_launch(launch, buffers).map(|()| launch.code.device),
        (Action::Fill, [Some(to)] | [Some(to), Some(_)]) => {
            let fits = |k| admits(buffers, k, to.device(), Some(to.bytes() as u64), k == 0);
            (0..buffers.len()).all(fits).then(|| to.device()).ok_or_else(|| refusal("a copy"))
        }
        (Action::Multiply(product), [Some(c), _, _]) => {
            let fits = |k| admits(buffers, k, c.device(), reach_of(product, k), k == 0);
            (0..3).all(fits).then(|| c.device()).ok_or_else(|| refusal("a matrix product"))
        }
        _ => Err(refusal("a command")),
    }
}

#[inline]
fn check_launch(Launch { code, params, .. }: Launch, buffers: Buffers) -> Result<()> {
    if params.len() != code.function.signature.params.len() {
        return Err(refusal(&format!("the parameters of kernel `{}`", code.name())));
    }
    for need in &code.needs {
        let mut factors = need.factors.iter().map(|&factor| params[factor as usize]);
        let bytes = factors.try_fold(need.element_size, u64::checked_mul);
        if !admits(buffers, need.array, code.device, bytes, need.is_written)
            || (need.is_view && !lies_in_storage(code.array(need.array), params))
        {
            let name = &code.array(need.array).name;
            return Err(refusal(&format!("`{name}` of kernel `{}`", code.name())));
        }
    }
    Ok(())
}

/// Whether buffer `k` is on `device`, has so many `bytes`, and may be written if it is.
#[inline]
fn admits(
    buffers: Buffers,
    k: usize,
    device: Device,
    bytes: Option<u64>,
    is_written: bool,
) -> bool {
    let Some(Some(buffer)) = buffers.get(k) else { return false };
    let is_same = |other: &&&Arc<Buffer>| Arc::ptr_eq(other, buffer);
    buffer.device() == device
        && bytes.is_some_and(|bytes| bytes <= buffer.bytes() as u64)
        && (!is_written
            || (buffer.is_exclusive() && buffers.iter().flatten().filter(is_same).count() == 1))
}

fn lies_in_storage(array: &ArrayDecl, params: &[u64]) -> bool {
    let Some(view) = &array.view else { return true };
    let param = |param: wp_codegen::ir::Param| params[param.as_u32() as usize];
    let mut reach = [i128::from(param(view.offset)); 2];
    for (axis, extent) in array.extents(params).enumerate() {
        // The code takes the last stride from its form, whatever the parameter says.
        let known = view.form.last_stride.filter(|_| axis + 1 == array.dims.len());
        let stride = known.map_or(param(view.strides[axis]) as i64, i64::from);
        let Some(last) = extent.checked_sub(1) else { return true };
        let end = &mut reach[usize::from(stride > 0)];
        *end = end.saturating_add(last as i128 * i128::from(stride));
    }
    reach[0] >= 0 && reach[1] < param(view.len).into()
}

/// The bytes that operand `k` needs, unless it starts before its buffer or is a result with gaps.
fn reach_of(product: &Product, k: usize) -> Option<u64> {
    let Product { batch, rows, columns, depth, .. } = *product;
    let extents = [[batch, rows, columns], [batch, rows, depth], [batch, depth, columns]][k];
    let operand = product.operands[k];
    let axes =
        extents.into_iter().zip(operand.strides).map(|(extent, stride)| Axis { extent, stride });
    let layout = Layout { offset: operand.offset, axes: axes.collect() };
    let [least, greatest] = layout.reach().map(|reach| reach + operand.offset as i128);
    let is_sound = least >= 0 && !extents.contains(&0) && (k > 0 || layout.is_dense());
    u64::try_from((greatest + 1).checked_mul(product.ty.bytes() as i128)?).ok().filter(|_| is_sound)
}

#[cold]
fn refusal(what: &str) -> Error {
    Error::Device(format!(
        "{what} was stopped before it ran, since its memory has the wrong size, device or owner"
    ))
}

#[cfg(test)]
mod tests {
    use wp_codegen::builtin;
    use wp_codegen::ir::{Element, Form, Scalar, ViewForm};
    use wp_codegen::lower::Products;

    use super::*;
    use crate::backend::Executable;

    fn buffer(device: &str, bytes: usize) -> Arc<Buffer> {
        Arc::new(Buffer::allocate(device.parse().unwrap(), bytes, true).unwrap())
    }

    /// Whether `sum += term` on `f32`s may run, where `sum` has this form.
    fn passes(form: Form, params: &[u64], buffers: Buffers) -> bool {
        let element = Element::scalar(Scalar::F32);
        let function = builtin::add(&element, &element, form);
        let code = &Executable::new(function, "cpu".parse().unwrap(), Products::Exact).unwrap();
        check(Command { action: Action::Launch(Launch { code, params, journal: None }), buffers })
            .is_ok()
    }

    #[test]
    fn a_buffer_has_the_size_the_device_and_the_owner_that_its_code_needs() {
        let passes = |buffers: Buffers| passes(Form::new(1, None), &[4; 3], buffers);
        let sum = buffer("cpu", 16);
        let term = buffer("cpu", 16);
        assert!(passes(&[Some(&sum), Some(&term)]));
        assert!(!passes(&[Some(&sum), Some(&buffer("cpu", 15))]));
        assert!(!passes(&[Some(&sum), Some(&buffer("debug", 16))]));
        assert!(!passes(&[Some(&sum), None]) && !passes(&[Some(&sum)]));
        assert!(!passes(&[Some(&sum), Some(&sum)]));
        assert!(!passes(&[Some(&sum.clone()), Some(&term)]));
    }

    #[test]
    fn a_view_lies_in_its_storage() {
        let form = Form::new(1, Some(ViewForm { last_stride: None, overlaps: false }));
        let buffers = [buffer("cpu", 28), buffer("cpu", 16)];
        let passes = |len: u64, offset: u64, stride: i64| {
            passes(form, &[4, 4, len, offset, stride as u64, 4], &buffers.each_ref().map(Some))
        };
        assert!(passes(7, 0, 2) && passes(7, 6, -2));
        assert!(
            !passes(7, 1, 2) && !passes(7, 5, -2) && !passes(8, 0, 2) && !passes(7, 0, i64::MAX)
        );
    }
}
