//! The kernels that the run time itself needs, built as IR. Each takes `sum` and then a contiguous
//! `term`, both of the grid's shape.

use std::sync::Arc;

use crate::ir::{Address, Builder, Element, Form, Function, Prim, Scalar, Signature, Value};

/// `sum[i] += term[i]` for each number, where `sum` has this `form`. One of the two elements may be
/// the [widened](Element::widened) form of the other.
pub fn add(sum: &Element, term: &Element, form: Form) -> Function {
    for_each_number(sum, term, form, Builder::accumulate)
}

/// The same for contiguous arrays of rank 1, where a term of negative zero leaves every bit alone.
pub fn merge(element: &Element) -> Function {
    for_each_number(element, element, Form::new(1, None), |build, sum, term| {
        let old = build.load(sum.clone());
        let mut new = build.prim(Prim::Add, &[old, term]);
        if build.ty(term).is_float() {
            let nothing = build.float(build.ty(term), -0.0);
            let is_untouched = build.same_bits(term, nothing);
            new = build.select(is_untouched, old, new);
        }
        build.store(sum, new);
    })
}

/// The parameters of either kernel for two contiguous arrays of `len` elements along one axis.
pub fn params(len: usize) -> [u64; 3] {
    [len as u64; 3]
}

fn for_each_number(
    element: &Element,
    term_element: &Element,
    form: Form,
    update: impl Fn(&mut Builder, Address, Value),
) -> Function {
    let mut signature = Signature::new("add", form.rank(), file!(), line!());
    let sum = signature.add_formed("sum", element.clone(), form);
    let term = signature.add_array("term", term_element.clone(), form.rank());
    let mut build = Builder::new(Arc::new(signature));
    let indices = build.thread();
    for leaf in (0..element.leaves.len()).filter(|&leaf| element.leaves[leaf].ty != Scalar::Bool) {
        let value = build.load(Address { array: term, indices: indices.clone(), leaf });
        update(&mut build, Address { array: sum, indices: indices.clone(), leaf }, value);
    }
    build.finish()
}
