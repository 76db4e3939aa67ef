//! The verifier finds broken IR.

use wp_codegen::ir::{Function, Op, Order, Scalar, Slot, Trail, verify};

use crate::{at, of_floats};

#[track_caller]
fn assert_broken(function: &Function, message: &str) {
    let found = verify(function).unwrap_err();
    assert!(found.contains(message), "{found}");
}

#[test]
fn a_value_cannot_leave_its_block() {
    let escapes = of_floats(|build, i, [x, y]| {
        let (limit, yes) = (build.index(5), build.bool(true));
        let head = build.open_loop(limit, Order::Ascending, Vec::new());
        let inner = build.load(at(x, i));
        build.close_loop(head, yes, Vec::new());
        build.store(at(y, i), inner);
    });
    assert_broken(&escapes, "test.rs:1: v5 is used where it is not defined");
}

#[test]
fn types_must_match() {
    assert_broken(&of_floats(|build, i, [_, y]| build.store(at(y, i), i)), "is u64, not f32");
    let float_index = of_floats(|build, i, [x, _]| {
        let value = build.load(at(x, i));
        build.load(at(x, value));
    });
    assert_broken(&float_index, "is f32, not u64");
}

#[test]
fn loops_and_trails_must_be_whole() {
    let mut exits = of_floats(|build, i, _| {
        let no = build.bool(false);
        let head = build.open_loop(i, Order::Descending, vec![i]);
        build.close_loop(head, no, vec![i]);
    });
    assert_broken(&exits, "descending loop has an early exit");
    let Op::Loop(repeat) = &mut exits.body.insts[0].op else { panic!("it is a loop") };
    repeat.order = Order::Ascending;
    repeat.body.yields.clear();
    assert_broken(&exits, "yields 0 values for 1 results");

    let slot = Slot { trail: Trail::from_u32(0), column: 0 };
    assert_broken(
        &of_floats(|build, i, _| _ = build.restore(Scalar::F32, slot, i)),
        "was not saved",
    );
}
