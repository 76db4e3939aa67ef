//! The verifier finds broken IR. In each text, a comment marks the line to blame and gives the cause.

use wp_codegen::ir::{Address, ArrayId, Function, Op, Value, verify};

use crate::{at, kernel_text, of_floats};

#[track_caller]
fn assert_broken(body: &str) {
    let text = kernel_text(body);
    let mut lines = (1..).zip(text.lines());
    let want = lines.find_map(|(number, line)| Some((number, line.split_once("// ")?.1)));
    let error = text.parse::<Function>().err().expect("the function is broken");
    assert_eq!(Some((error.line, &*error.cause)), want);
}

#[test]
fn a_value_cannot_leave_its_block() {
    assert_broken(
        "v0: u64 = loop v1 up to 5_u64 () {
           v7: f32 = load x[thread0].0
         }
         store y[thread0].0, v7 // v7 is used where it is not defined",
    );
    assert_broken(
        "v0: f32 = if true {
           store y[thread0].0, v0 // v0 is used where it is not defined
           yield 1.0_f32
         } else {
           yield 2.0_f32
         }",
    );
}

#[test]
fn types_must_match() {
    assert_broken("store y[thread0].0, thread0 // thread0 is u64, not f32");
    assert_broken("v0: f32 = load x[1.0_f32].0 // 1.0_f32 is f32, not u64");
    assert_broken("v0: f32 = add 1.0_f32, 1_u8 // add does not take (f32, u8)");
    assert_broken("v0: f32 = lt 1_u8, 2_u8 // v0 is f32, not bool");
    assert_broken("v0: f16 = cast 1_u8 // v0 is a half, which only a leaf can be");
    assert_broken("v0: f32 = roundto(u8) 1.0_f32 // roundto(u8) does not take (f32)");
    assert_broken("v0: f32 = atomic xor y[0_u64].0, 1.0_f32 // xor cannot update a f32");
    assert_broken("v0: f32 = atomic mul y[0_u64].0, 1.0_f32 // mul cannot update a f32");
    assert_broken("v0: u8 = atomic add y[0_u64].0, 1.0_f32 // v0 is u8, not f32");
}

#[test]
fn what_is_named_must_exist() {
    assert_broken("v0: f32 = load x[thread1].0 // thread1 is used where it is not defined");
    assert_broken("v0: f32 = load x[thread0].1 // x has no leaf 1");
    assert_broken("v0: f32 = load x[thread0].0 @site4 // there is no site4");
    assert_broken("check true else index of x axis 1 (0_u64, 0_u64) // x has no axis 1");
    assert_broken("check true else division (0_u64) // this fault has two details, not 1");
    assert_broken("print format0 () // there is no format0");
    assert_broken("save trail0.0, 0_u64, true // there is no trail0");
    assert_broken("site1 = \"a.rs\":1 from site1 // the caller of site1 does not precede it");
}

#[test]
fn an_address_has_an_index_for_each_axis() {
    assert_broken("v0: f32 = load x[].0 // x takes 1 indices, not 0");
    assert_broken(
        "array z[x.dim0, y.dim0]: (f32)
         v0: f32 = load z[thread0].0 // z takes 2 indices, not 1",
    );
}

#[test]
fn arrays_must_be_well_laid_out() {
    assert_broken("array z[]: (f32 at 4) in 4 bytes // z: leaf 0 lies outside its element");
    assert_broken("array z[]: (f64, u32 at 4) // z: leaf 1 overlaps another");
    assert_broken("array z[]: (u8, f32) in 8 bytes // z: leaf 1 is not aligned");
    assert_broken(
        "array z[grid0]: (u8) view of grid0 from grid0 by [] // z: it has 0 strides for 1 axes",
    );
    assert_broken("param n: i8\narray z[n]: (u8) // z: n is i8, not u64");
    assert_broken("local z[4]: (u8, u8) // z: its element must be the type of one value");
    assert_broken("table z[1_u8, 1_i8]: (u8) // z: a constant is not u8");
    assert_broken("table z[1_u8]: (u8)\nstore z[0_u64].0, 2_u8 // the table z is written");
}

#[test]
fn loops_and_trails_must_be_whole() {
    assert_broken(
        "v0: u64 = loop v1 down from thread0 () { // a descending loop has an early exit
         } while false",
    );
    assert_broken(
        "v0: u8, v1: u64 = loop v2 up to thread0 (v3 = 0_u8) { // a block yields 0 values for 1 results
         }",
    );
    assert_broken("trail0 = 0 steps // trail0 has 0 steps");
    assert_broken("trail0 = growing\nv0: f32 = restore trail0.0, 0_u64 // trail0.0 was not saved");
    assert_broken(
        "trail0 = 4 steps
         save trail0.0, 0_u64, true
         save trail0.0, 1_u64, 1_u8 // 1_u8 is u8, not bool",
    );
}

#[test]
fn built_functions_are_checked_for_what_no_text_can_say() {
    let mut function = of_floats(|build, i, [x, _]| _ = build.load(at(x, i)));
    let Op::Load { result, address } = function.body.insts[0].op.clone() else { panic!() };
    let mut cause = |op| {
        function.body.insts[0].op = op;
        verify(&function).unwrap_err()
    };
    let unknown = Address { array: ArrayId::from_u32(9), ..address.clone() };
    assert_eq!(cause(Op::Load { result, address: unknown }), "test.rs:1: there is no array9");
    assert_eq!(cause(Op::Compute(result)), "test.rs:1: v0 is not a primitive");
    let value = Value::from_u32(99);
    assert_eq!(cause(Op::Store { address, value }), "test.rs:1: undefined99 does not exist");
}
