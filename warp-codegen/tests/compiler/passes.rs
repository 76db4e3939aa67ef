//! What the passes and analyses make of small functions.

use wp_codegen::analysis::{Accesses, Sharing};
use wp_codegen::autodiff::differentiate;
use wp_codegen::ir::{ArrayId, Builder, Function, Order, Prim, Scalar, Value};
use wp_codegen::passes::{contract, optimise};

use crate::{at, of_floats};

/// Compares the instructions, without their results and with every value written as `v`.
#[track_caller]
fn assert_outline(function: &Function, want: &[&str]) {
    let text = function.to_string();
    let is_declaration = |line: &&str| {
        ["kernel ", "param ", "array ", "}"].iter().any(|word| line.starts_with(word))
    };
    let outline = |line: &str| {
        let code = if line.starts_with('v') { line.split_once(" = ").unwrap().1 } else { line };
        let mut after_v = false;
        let keep = |&c: &char| {
            let is_number = after_v && c.is_ascii_digit();
            after_v = c == 'v' || is_number;
            !is_number
        };
        code.chars().filter(keep).collect::<String>()
    };
    let got: Vec<_> =
        text.lines().map(str::trim).filter(|line| !is_declaration(line)).map(outline).collect();
    assert_eq!(got, want, "{text}");
}

/// `y[i] = fold(1, |state| step(state, x[index]))` over `i` iterations.
fn folding(step: Prim, index: fn(Value, Value) -> Value) -> Function {
    let body = |build: &mut Builder, i, [x, y]: [ArrayId; 2]| {
        let (one, yes) = (build.float(Scalar::F32, 1.0), build.bool(true));
        let head = build.open_loop(i, Order::Ascending, vec![one]);
        let item = build.load(at(x, index(i, head.counter)));
        let next = build.prim(step, &[head.current[0], item]);
        let (_, results) = build.close_loop(head, yes, vec![next]);
        build.store(at(y, i), results[0]);
    };
    optimise(&of_floats(body), &[])
}

#[test]
fn memory_is_forwarded_and_dead_stores_go() {
    let function = of_floats(|build, i, [x, y]| {
        let first = build.load(at(x, i));
        build.store(at(y, i), first);
        let again = build.load(at(x, i));
        build.accumulate(at(y, i), again);
    });
    assert_outline(
        &optimise(&function, &[]),
        &["load x[thread0].0", "add v, v", "store y[thread0].0, v"],
    );
}

#[test]
fn an_invariant_load_leaves_a_loop_that_runs() {
    let want = [
        "lt 0, thread0",
        "if v {",
        "load x[thread0].0",
        "loop v up to thread0 (v = 1.0) {",
        "mul v, v",
        "yield v",
        "yield v",
        "yield 1.0",
        "store y[thread0].0, v",
    ];
    assert_outline(&folding(Prim::Mul, |i, _| i), &want);
}

#[test]
fn only_a_product_with_one_use_is_fused() {
    let function = of_floats(|build, i, [x, y]| {
        let a = build.load(at(x, i));
        let shared = build.prim(Prim::Mul, &[a, a]);
        let zero = build.prim(Prim::Sub, &[shared, shared]);
        let single = build.prim(Prim::Mul, &[zero, a]);
        let sum = build.prim(Prim::Add, &[a, single]);
        build.store(at(y, i), sum);
    });
    assert_outline(
        &contract(&function, Prim::Mul),
        &["load x[thread0].0", "mul v, v", "sub v, v", "fma v, v, v", "store y[thread0].0, v"],
    );
}

#[test]
fn an_adjoint_keeps_only_the_state_that_it_reads() {
    let saves = |step| {
        differentiate(
            &folding(step, |_, k| k),
            &[true, false],
            wp_codegen::autodiff::LoopState::Growing,
        )
        .unwrap()
        .adjoint
        .to_string()
        .matches("save")
        .count()
    };
    assert_eq!([saves(Prim::Add), saves(Prim::Mul)], [0, 1]);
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
