//! What the passes and analyses make of small functions.

use wp_codegen::analysis::{Accesses, Sharing};
use wp_codegen::autodiff::{LoopState, differentiate};
use wp_codegen::ir::{ArrayId, Function, Prim, Scalar};
use wp_codegen::lower::{Features, Products, lower};
use wp_codegen::passes::{contract, optimise, remove_dead_code};

use crate::{at, of_floats, parsed};

/// Checks the instructions that `pass` makes of those in `before`.
#[track_caller]
fn assert_pass(pass: impl Fn(&Function) -> Function, before: &str, want: &str) {
    let got = pass(&parsed(before)).to_string();
    let is_declaration =
        |line: &&str| ["kernel ", "param ", "array "].iter().any(|word| line.starts_with(word));
    let lines: Vec<_> = got.lines().map(str::trim).skip_while(is_declaration).collect();
    assert_eq!(lines, want.lines().map(str::trim).chain(["}"]).collect::<Vec<_>>(), "{got}");
}

fn optimised(function: &Function) -> Function {
    optimise(function, &[])
}

/// `y[i] = fold(1, |state| step(state, x[index]))` over `i` iterations, whose counter is `v2`.
fn folding(step: &str, index: &str) -> String {
    format!(
        "v0: f32, v1: u64 = loop v2 up to thread0 (v3 = 1.0_f32) {{
           v4: f32 = load x[{index}].0
           v5: f32 = {step} v3, v4
           yield v5
         }}
         store y[thread0].0, v0"
    )
}

#[test]
fn memory_is_forwarded_and_dead_stores_go() {
    assert_pass(
        optimised,
        "v0: f32 = load x[thread0].0
         store y[thread0].0, v0
         v1: f32 = load x[thread0].0
         accumulate y[thread0].0, v1",
        "v0: f32 = load x[thread0].0
         v1: f32 = add v0, v0
         store y[thread0].0, v1",
    );
}

#[test]
fn only_the_identity_of_addition_is_dropped() {
    assert_pass(
        optimised,
        "v0: f32 = load x[thread0].0
         v1: f32 = add v0, -0.0_f32
         v2: f32 = add v1, 0.0_f32
         store y[thread0].0, v2",
        "v0: f32 = load x[thread0].0
         v1: f32 = add v0, 0.0_f32
         store y[thread0].0, v1",
    );
}

#[test]
fn an_invariant_load_leaves_a_loop_that_runs() {
    assert_pass(
        optimised,
        &folding("mul", "thread0"),
        "v0: bool = lt 0_u64, thread0
         v1: f32 = if v0 {
           v2: f32 = load x[thread0].0
           v3: f32, v4: u64 = loop v5 up to thread0 (v6 = 1.0_f32) {
             v7: f32 = mul v2, v6
             yield v7
           }
           yield v3
         } else {
           yield 1.0_f32
         }
         store y[thread0].0, v1",
    );
}

#[test]
fn state_that_only_feeds_itself_is_dead() {
    let pruned = |function: &Function| {
        let mut function = function.clone();
        remove_dead_code(&mut function);
        function
    };
    assert_pass(
        pruned,
        "v0: f32, v1: f32, v2: u64 = loop v3 up to thread0 (v4 = 1.0_f32, v5 = 2.0_f32) {
           v6: f32 = sin v4
           v7: f32 = cos v5
           yield v6, v7
         }
         store y[thread0].0, v1",
        "v0: f32, v1: u64 = loop v2 up to thread0 (v3 = 2.0_f32) {
           v4: f32 = cos v3
           yield v4
         }
         store y[thread0].0, v0",
    );
}

#[test]
fn only_a_product_with_one_use_is_fused() {
    assert_pass(
        |function| contract(function, Prim::Mul),
        "v0: f32 = load x[thread0].0
         v1: f32 = mul v0, v0
         v2: f32 = sub v1, v1
         v3: f32 = mul v0, v2
         v4: f32 = add v0, v3
         store y[thread0].0, v4",
        "v0: f32 = load x[thread0].0
         v1: f32 = mul v0, v0
         v2: f32 = sub v1, v1
         v3: f32 = fma v0, v2, v0
         store y[thread0].0, v3",
    );
}

#[test]
fn lowering_checks_every_address() {
    assert_pass(
        |function| lower(function, Products::Exact, Features::default()).function,
        "store y[thread0].0, 1.0_f32",
        "v0: bool = lt thread0, y.dim0
         check v0 else index of y axis 0 (thread0, y.dim0)
         store y[thread0].0, 1.0_f32",
    );
}

#[test]
fn an_adjoint_keeps_only_the_state_that_it_reads() {
    let saves = |step| {
        let kernel = optimised(&parsed(&folding(step, "v2")));
        let adjoint = differentiate(&kernel, &[true, false], LoopState::Growing).unwrap().adjoint;
        adjoint.to_string().matches("save").count()
    };
    assert_eq!([saves("add"), saves("mul")], [0, 1]);
}

#[test]
fn adds_are_classed_by_who_can_meet() {
    let sharing = |offsets: &[usize], reads: bool| {
        let function = of_floats(|build, i, [_, y]| {
            let one = build.float(Scalar::F32, 1.0);
            for &offset in offsets {
                let offset = build.index(offset);
                let index = build.prim(Prim::Add, &[i, offset]);
                build.accumulate(at(y, index), one);
            }
            reads.then(|| build.load(at(y, i)));
        });
        Accesses::of(&function)[ArrayId::from_u32(1)].sharing()
    };
    assert_eq!([sharing(&[3], false), sharing(&[0], true)], [Sharing::Exclusive; 2]);
    assert_eq!([sharing(&[0, 1], false), sharing(&[1], true)], [Sharing::AddOnly, Sharing::Mixed]);
}
