//! Operations on arrays. Each is a kernel or a few, so it runs on every device and on any tape.
//!
//! Work along one axis sees its array as `[outer, len, inner]`. Neighbouring threads should touch
//! neighbouring elements, so when `inner` is one the kernel takes `[outer, 1, len]` instead: it is
//! compiled with `LAST` set, and [`at`] puts its indices in that order.

mod attention;
mod create;
mod elementwise;
mod fold;
mod gather;
mod join;
mod keys;
mod matmul;
mod network;
mod reduce;
mod scan;
mod sort;

pub use attention::{attention, causal_attention};
pub use elementwise::Operand;
pub use reduce::Truth;
use wp_runtime::{Device, Error, Result};

use crate::{Value, func};

/// The indices of an element, or the extents of an array, in the order that `LAST` asks for. It is
/// its own inverse.
#[func]
fn at<const LAST: bool>([outer, along, inner]: [usize; 3]) -> [usize; 3] {
    if LAST { [outer, inner, along] } else { [outer, along, inner] }
}

/// Evaluates `$work` with the constant `$last` set if `$inner` is one.
macro_rules! by_order {
    ($last:ident = $inner:expr => $work:expr) => {
        if $inner == 1 {
            const $last: bool = true;
            $work
        } else {
            const $last: bool = false;
            $work
        }
    };
}
use by_order;

/// Makes a kernel's fault an error of the operation that launched it, on arrays of these shapes.
pub(super) fn naming<R>(
    operation: &'static str,
    shapes: &[&[usize]],
    result: Result<R>,
) -> Result<R> {
    result.map_err(|error| match error {
        Error::Fault(fault) => {
            Error::shape(operation, format!("{}, for shapes {shapes:?}", fault.cause))
        }
        other => other,
    })
}

/// The same for a kernel that checks indices. It waits for a GPU, which would report them later.
pub(super) fn checking<R>(
    operation: &'static str,
    device: Device,
    shapes: &[&[usize]],
    result: Result<R>,
) -> Result<R> {
    naming(operation, shapes, result.and_then(|result| device.synchronize().map(|()| result)))
}

/// Whether `T` is a float of 16 bits, whose sums are taken in `f32`.
#[inline]
fn is_half<T: Value>() -> bool {
    [std::any::TypeId::of::<crate::f16>(), std::any::TypeId::of::<crate::bf16>()]
        .contains(&std::any::TypeId::of::<T>())
}

/// Returns `$work` of `$array` as `f32`, if it holds halves.
macro_rules! halves_in_single {
    ($array:expr, |$single:ident| $work:expr) => {
        if super::is_half::<T>() {
            let $single = $array.cast::<f32>()?;
            return $work?.cast();
        }
    };
}
use halves_in_single;

/// `seed * slope`, but zero for a zero seed, whatever the slope is.
#[func]
fn absorbing<T: crate::Scalar>(seed: T, slope: T) -> T {
    if seed == T::ZERO { T::ZERO } else { seed * slope }
}

/// Whether `x` is a NaN, for any number.
#[func]
#[expect(clippy::eq_op, reason = "only a NaN differs from itself")]
fn is_nan<T: crate::Scalar>(x: T) -> bool {
    x != x
}
