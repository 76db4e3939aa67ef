//! Tests of the compiler on IR that is written as text or built by hand.

mod folding;
mod passes;
#[cfg(feature = "other-targets")]
mod targets;
mod text;
mod tiers;
mod verifier;

use std::sync::Arc;

use wp_codegen::ir::{
    Address, ArrayId, Builder, Const, Element, Function, Scalar, Signature, Value,
};

/// A function over one axis, with arrays `x` and `y` of `element`.
fn function(element: &Element, body: impl FnOnce(&mut Builder, Value, [ArrayId; 2])) -> Function {
    let mut signature = Signature::new("test", 1, "test.rs", 1);
    let arrays = ["x", "y"].map(|name| signature.add_array(name, element.clone(), 1));
    let mut build = Builder::new(Arc::new(signature));
    let thread = build.thread()[0];
    body(&mut build, thread, arrays);
    build.finish()
}

fn of_floats(body: impl FnOnce(&mut Builder, Value, [ArrayId; 2])) -> Function {
    function(&Element::scalar(Scalar::F32), body)
}

/// The text of a function with the signature that [`of_floats`] gives.
fn kernel_text(body: &str) -> String {
    format!(
        "kernel test rank 1 at \"test.rs\":1 {{
           param grid0: u64
           param x.dim0: u64
           param y.dim0: u64
           array x[x.dim0]: (f32)
           array y[y.dim0]: (f32)
           {body}
         }}"
    )
}

#[track_caller]
fn parsed(body: &str) -> Function {
    kernel_text(body).parse().unwrap()
}

fn at(array: ArrayId, index: Value) -> Address {
    Address { array, indices: [index].into_iter().collect(), leaf: 0 }
}

use Scalar::*;
const SCALARS: [Scalar; 11] = [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64];

/// Every primitive, with the types of each list of operands that it takes.
fn primitives() -> Vec<(wp_codegen::ir::Prim, Vec<Scalar>)> {
    use wp_codegen::ir::Prim::*;
    use wp_codegen::ir::{MathFn, Prim};
    // Lowering makes the first of these, and the second is gone before it.
    let plain = Prim::PLAIN.iter().copied().filter(|prim| !matches!(prim, Scale | WithSlope));
    let all = plain
        .chain(SCALARS.map(Cast))
        .chain(SCALARS.map(Bitcast))
        .chain(MathFn::ALL.iter().map(|&f| Math(f)));
    let operands = |ty| [vec![ty], vec![ty; 2], vec![ty; 3], vec![Bool, ty, ty]];
    let candidates =
        all.flat_map(|prim| SCALARS.into_iter().flat_map(operands).map(move |types| (prim, types)));
    candidates.filter(|(prim, types)| prim.result_type(types).is_some()).collect()
}

fn awkward(ty: Scalar, rng: &mut fastrand::Rng) -> Const {
    let floats = [0.0, -0.0, 1.0, -1.0, 2.0, 0.1, 0.25, 1e-40, 3e38, f64::INFINITY, f64::NAN];
    let ints = [0, 0, 1, -1, 2, 8, 100, 128, 1 << 31, i64::MIN.into()];
    if ty.is_float() {
        Const::float(ty, rng.choice(floats).unwrap())
    } else {
        Const::int(ty, rng.choice(ints).unwrap())
    }
}
