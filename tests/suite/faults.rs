//! What would panic in Rust is an error that says what and where, and harms nothing.

use wp::prelude::*;
use wp::{launch, tid};

use crate::support::{array, assert_error, input, zeros};

const GATHER_LINE: u32 = line!() + 3;
#[wp::kernel]
fn gather(x: &Array<f32>, index: &Array<i32>, y: &mut Array<f32>) {
    y[tid()] = x[index[tid()] as usize];
}

/// The outcome of a launch, which some devices report only when its output is read.
fn finished<T: Value>(launched: wp::Result<()>, output: &Array<T>) -> wp::Result<Vec<T>> {
    launched.and_then(|()| output.to_vec())
}

#[test]
fn a_bad_index_names_the_kernel_line_thread_and_values() {
    let x = array(&[1.0, 2.0, 3.0]);
    for (threads, thread, bad, text) in
        [(3, 2, 3, "index 3 "), (64, 37, -1, "(-1)"), (1 << 20, 900_001, i32::MAX, "2147483647")]
    {
        let (mut index, mut y) = (zeros(threads), zeros(threads));
        index.set(thread, bad).unwrap();
        let place = format!("faults.rs:{GATHER_LINE}, thread [{thread}]");
        assert_error(
            finished(launch(threads, gather(&x, &index, &mut y)), &y),
            &["`gather`", &place, text, "`x`", "length is 3"],
        );

        index.set(thread, 2).unwrap();
        launch(threads, gather(&x, &index, &mut y)).unwrap();
        assert_eq!((y.get(thread).unwrap(), x.to_vec().unwrap()), (3.0, vec![1.0, 2.0, 3.0]));
    }
}

#[test]
fn an_array_shorter_than_the_grid_faults_at_its_end() {
    for len in [0, 5, 16, 1000] {
        let mut y = zeros(len);
        let launched = launch(len + 1, gather(&zeros(1), &zeros(len + 1), &mut y));
        assert_error(finished(launched, &y), &[&format!("thread [{len}]"), "`y`"]);
    }
}

#[test]
fn each_axis_is_checked_on_its_own() {
    #[wp::kernel]
    fn shift(u: &Array<f32>, v: &mut Array<f32>) {
        let [i, j] = wp::tid2();
        v[[i, j]] = if i == 1 { u[[i, j + 1]] } else { 0.0 };
    }
    let mut v = Array::zeros([3, 40]).unwrap();
    let launched = launch([3, 40], shift(&v.clone(), &mut v));
    assert_error(finished(launched, &v), &["thread [1, 39]", "index 40", "axis 1 of `u`"]);
}

#[test]
fn a_branch_that_is_not_taken_does_not_fault() {
    #[wp::kernel]
    fn guarded(x: &Array<i32>, empty: &Array<i32>, y: &mut Array<i32>) {
        let v = x[tid()];
        if v > 0 && (v as usize) < x.len() {
            y[tid()] = x[v as usize] / v;
        }
        for _ in 0..empty.len() {
            y[tid()] += empty[tid()];
        }
    }
    let (x, mut y) = ([0, 2, i32::MIN, -1, 1, i32::MAX, 4, 0, 6].repeat(3), zeros(27));
    launch(27, guarded(&array(&x), &zeros(0), &mut y)).unwrap();
    assert_eq!(y.to_vec().unwrap(), [0, i32::MIN / 2, 0, 0, 2, 0, 0, 0, 0].repeat(3));
}

#[test]
fn arithmetic_and_assertions_fault() {
    #[wp::kernel]
    fn risky(a: i32, b: i32, k: usize, y: &mut Array<Vec2i>) {
        assert!(k < 5, "k is \"small\"");
        y[0] = Vec2i::splat(a) / b;
        y[0][k] = 1;
    }
    let outcome = |a, b, k| {
        let mut y = zeros(1);
        finished(launch(1, risky(a, b, k, &mut y)), &y)
    };
    assert_error(outcome(6, 0, 0), &["division by zero (6 / 0)", "called from", "faults.rs:"]);
    assert_error(outcome(i32::MIN, -1, 0), &["overflows i32"]);
    assert_error(outcome(6, 2, 2), &["index 2", "length 2"]);
    assert_error(outcome(6, 2, 5), &["k is \"small\""]);
    assert_eq!(outcome(6, 2, 1).unwrap(), [Vec2i::new(3, 1)]);
}

#[test]
fn a_wrong_rank_is_refused_before_anything_runs() {
    let (grid, mut y) = (Array::zeros([2, 2]).unwrap(), array(&[7.0]));
    assert_error(
        launch(1, gather(&grid, &zeros(1), &mut y)),
        &["`x` has rank 2", "rank 1", "faults.rs:"],
    );
    assert_error(
        launch([1, 1], gather(&zeros(1), &zeros(1), &mut y)),
        &["launch of rank 1", "has rank 2"],
    );
    assert_error(
        launch([usize::MAX, 2], gather(&zeros(1), &zeros(1), &mut y)),
        &["launch", "too large"],
    );
    assert_eq!(y.item().unwrap(), 7.0);
}

#[test]
fn a_fault_leaves_clones_alone_and_spoils_the_tape() {
    let (x, kept, mut tape) = (input(&[1.0]), array(&[5.0, 6.0]), Tape::new());
    let mut y = kept.clone();
    let launched = tape.record(|| launch(2, gather(&x, &array(&[0, 1]), &mut y)));
    assert_error(finished(launched, &y), &["out of range"]);
    assert_eq!(kept.to_vec().unwrap(), [5.0, 6.0]);
    assert_error(tape.backward_with(&y, &kept), &["cannot run backward", "out of range"]);
}

#[test]
fn a_fault_in_a_later_row_names_its_thread() {
    #[wp::kernel]
    fn probe(bad: [usize; 3], y: &mut Array<u32>) {
        let [i, j, k] = wp::tid3();
        assert!((i != bad[0]) | (j != bad[1]) | (k != bad[2]));
        y[[i, j, k]] = 1;
    }
    for bad in [[0, 0, 99], [2, 1, 5], [3, 2, 97]] {
        let mut y = Array::zeros([4, 3, 100]).unwrap();
        let result = launch([4, 3, 100], probe(bad, &mut y)).and_then(|()| y.to_vec());
        assert_error(result, &[&format!("{bad:?}")]);
    }
}
