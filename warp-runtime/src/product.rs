//! Hands batches of matrix products to a tuned library, where the device has one.

use wp_codegen::ir::Scalar;

use crate::array::RawArray;
use crate::backend::{Action, Command, Operand, Product};
use crate::error::Result;
use crate::{context, tape};

/// Overwrites `c` with `a b` and returns true, unless no library can.
///
/// # Safety
///
/// All three have elements of type `ty`.
pub unsafe fn multiply(ty: Scalar, [a, b]: [&RawArray; 2], c: &mut RawArray) -> Result<bool> {
    let (&[batch, rows, columns], &[_, _, depth]) = (c.shape(), a.shape()) else {
        panic!("they have rank 3")
    };
    assert!(a.shape() == [batch, rows, depth] && b.shape() == [batch, depth, columns]);
    let device = c.device();
    if [batch, rows, columns, depth].contains(&0) || [a.device(), b.device()] != [device; 2] {
        return Ok(false);
    }
    let operands = [&*c, a, b].map(RawArray::layout).map(|layout| Operand {
        offset: layout.offset,
        strides: [0, 1, 2].map(|k| layout.axes[k].stride),
    });
    let product = Product { ty, batch, rows, columns, depth, operands };
    let has_run = context::with(|context::Work { stream, .. }| {
        if !device.backend().can_multiply(&product, stream.is_capturing())? {
            return Ok(false);
        }
        stream.make_writable(&mut c.buffer)?;
        let buffers = [&c.buffer, &a.buffer, &b.buffer].map(Some);
        // SAFETY: the caller vouches for the types, and `c` is borrowed exclusively.
        unsafe { stream.submit(Command { action: Action::Multiply(&product), buffers: &buffers }) }
            .map(|_| true)
    })?;
    if has_run {
        tape::note_derived("matmul", c, &[a, b]);
    }
    Ok(has_run)
}
