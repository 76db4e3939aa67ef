//! The run time's own kernel, which is built as IR.

use std::sync::Arc;

use wp_codegen::ir::{Address, Builder, Element, Function, Scalar, Signature};
use wp_codegen::lower::Products;

use crate::executable::Executable;
use crate::memo::Memo;
use crate::{Device, Result};

/// `sum[i] += term[i]`, for every number in an element. See [`add_params`].
pub fn add(element: &Element, device: Device) -> Result<&'static Executable> {
    static KERNELS: Memo<(Element, Device), Executable> = Memo::new();
    KERNELS.get_or_make(
        |key| key.0 == *element && key.1 == device,
        || {
            Ok((
                (element.clone(), device),
                Executable::new(build_add(element), device, Products::Exact)?,
            ))
        },
    )
}

/// The parameters of [`add`] for two arrays of `len` elements.
pub fn add_params(len: usize) -> [u64; 3] {
    [len as u64; 3]
}

fn build_add(element: &Element) -> Function {
    let mut signature = Signature::new("add", 1, file!(), line!());
    let [sum, term] = ["sum", "term"].map(|name| signature.add_array(name, element.clone(), 1));
    let mut build = Builder::new(Arc::new(signature));
    let indices = build.thread();
    for leaf in (0..element.leaves.len()).filter(|&leaf| element.leaves[leaf].ty != Scalar::Bool) {
        let value = build.load(Address { array: term, indices: indices.clone(), leaf });
        build.accumulate(Address { array: sum, indices: indices.clone(), leaf }, value);
    }
    build.finish()
}
