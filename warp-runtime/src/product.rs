//! Hands batches of matrix products to a tuned library, where the device has one.

use wp_codegen::ir::Scalar;

use crate::device::Kind;
use crate::{RawArray, Result, cpu, cuda, graph, tape};

/// A batch of matrices.
#[derive(Clone, Copy)]
pub(crate) struct Operand {
    /// The address of the first element.
    pub address: u64,
    /// In elements: between matrices, rows and columns.
    pub strides: [isize; 3],
}

/// `c = a b`. No extent is zero.
pub(crate) struct Product {
    pub ty: Scalar,
    /// The size of the batch, the rows and columns of `c`, and the columns of `a`.
    pub extents: [usize; 4],
    pub operands: [Operand; 3],
}

/// Overwrites `c` with `a b` and returns true, unless no library can, as during a capture.
///
/// # Safety
///
/// All three have elements of type `ty`.
pub unsafe fn multiply(ty: Scalar, [a, b]: [&RawArray; 2], c: &mut RawArray) -> Result<bool> {
    let (&[batch, rows, columns], &[_, _, depth]) = (c.shape(), a.shape()) else {
        panic!("they have rank 3")
    };
    assert!(
        a.shape() == [batch, rows, depth]
            && b.shape() == [batch, depth, columns]
            && c.view.is_none()
    );
    let (extents, device) = ([batch, rows, columns, depth], c.device());
    let is_plain = graph::with_capture(|capture| capture.is_none()) && c.buffer.is_writable();
    if !(is_plain
        && matches!(ty, Scalar::F32 | Scalar::F64)
        && !extents.contains(&0)
        && [a.device(), b.device()] == [device; 2])
    {
        return Ok(false);
    }
    let operand = |array: &RawArray| {
        let (layout, buffer) = (array.layout(), &array.buffer);
        let start = if device.is_host() {
            buffer.on_host()?.expose_provenance() as u64
        } else {
            buffer.on_gpu()?.address
        };
        Result::<_>::Ok(Operand {
            address: start + (layout.offset * ty.bytes()) as u64,
            strides: [0, 1, 2].map(|k| layout.axes[k].stride),
        })
    };
    let product = Product { ty, extents, operands: [operand(a)?, operand(b)?, operand(c)?] };
    // SAFETY: every element of a view lies in its storage, and `c` has no other owner.
    let has_run = unsafe {
        match (device.0, ty) {
            (Kind::Cpu, Scalar::F32) => cpu::multiply::<f32>(&product).map(|()| true),
            (Kind::Cpu, _) => cpu::multiply::<f64>(&product).map(|()| true),
            (Kind::Cuda(_), _) => cuda::multiply(
                &product,
                [a.buffer.on_gpu()?, b.buffer.on_gpu()?, c.buffer.on_gpu()?],
            ),
            (Kind::Debug, _) => Ok(false),
        }
    }?;
    tape::note_derived(c, &[a, b]);
    Ok(has_run)
}
