//! Private copies, to which chunks add in the place of an array that they share.
//!
//! A copy starts as negative zeros, since adding one changes nothing, while adding a positive zero
//! would clear the sign of a negative one. A gradient's zeros have no sign, so its copies are cleared.

use std::mem::MaybeUninit;

use wp_codegen::cpu::{CpuKernel, Target};
use wp_codegen::ir::{ArrayDecl, Element, Form};
use wp_codegen::lower::Products;
use wp_codegen::{builtin, with_deep_stack};

use crate::error::Result;
use crate::memo::Memo;

/// The bytes from which a pattern is copied, which stay in the first cache.
const PATTERN_BYTES: usize = 8 << 10;

fn has_signed_zeros(array: &ArrayDecl) -> bool {
    !array.is_gradient && array.element.has_floats()
}

/// Makes `copy`, which has whole elements of `array`, one to which nothing has been added.
pub fn reset(array: &ArrayDecl, copy: &mut [MaybeUninit<u8>]) {
    if !has_signed_zeros(array) || copy.is_empty() {
        return copy.fill(MaybeUninit::new(0));
    }
    let mut filled = array.element.size;
    copy[..filled].fill(MaybeUninit::new(0));
    for leaf in array.element.leaves.iter().filter(|leaf| leaf.ty.is_float()) {
        copy[leaf.offset + leaf.ty.bytes() - 1].write(0x80);
    }
    let mut pattern = filled;
    while filled < copy.len() {
        let count = pattern.min(copy.len() - filled);
        copy.copy_within(..count, filled);
        filled += count;
        pattern = if pattern < PATTERN_BYTES { filled } else { pattern };
    }
}

/// The kernel that adds a copy to `array`, and how many of its threads an element needs. It takes
/// [`builtin::params`].
pub fn merger(array: &ArrayDecl) -> Result<(&'static CpuKernel, usize)> {
    static KERNELS: Memo<(Element, bool), CpuKernel> = Memo::new();
    // As plain numbers, vectors need not be taken apart.
    let Element { leaves, size, .. } = &*array.element;
    let number = leaves.first().map(|leaf| leaf.ty).filter(|&ty| {
        leaves.iter().all(|leaf| leaf.ty == ty) && leaves.len() * ty.bytes() == *size
    });
    let number = number.map(Element::scalar);
    let element = number.as_ref().unwrap_or(&array.element);
    let has_signed_zeros = has_signed_zeros(array);
    let compile = || {
        let function = match has_signed_zeros {
            true => builtin::merge(element),
            false => builtin::add(element, element, Form::new(1, None)),
        };
        Ok(CpuKernel::new(&function, Products::Exact, Target::host()?))
    };
    let kernel = KERNELS.get_or_make(
        |key| key.0 == *element && key.1 == has_signed_zeros,
        || Result::<_>::Ok(((element.clone(), has_signed_zeros), with_deep_stack(compile)?)),
    )?;
    Ok((kernel, if number.is_some() { leaves.len() } else { 1 }))
}
