//! Checkpoints whose steps leak arrays, differ, or fail. `tests/budget.rs` measures their memory.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use wp::prelude::*;
use wp::{Result, launch, tid};

use crate::support::{array, assert_array, assert_error, input, zeros};

type A = Array<f64>;

#[wp::kernel]
fn decay(rate: &A, x: &mut A) {
    x[tid()] *= rate[0];
}

fn gradient(f: impl FnOnce(A) -> Result<A>) -> Result<A> {
    Ok(wp::value_and_gradient(f, &array(&[1.0]))?.1)
}

#[test]
fn arrays_that_escape_a_step_have_their_gradients() {
    for budget in [30_000, 60_000, 1 << 30] {
        let sum_of_means = |rate: A| {
            let losses = Arc::new(Mutex::new(Vec::new()));
            let log = losses.clone();
            wp::checkpoint(&mut A::ones(100)?, 60, budget, move |_, x| {
                launch(100, decay(&rate, x))?;
                x.mean().map(|mean| log.lock().unwrap().push(mean))
            })?;
            let losses = losses.lock().unwrap().clone();
            losses.iter().try_fold(A::zeros([])?, |sum, loss| sum.add(loss))
        };
        // The means are the first sixty powers of the rate.
        assert_array(gradient(sum_of_means), &[1], &[1830]);
    }
}

#[test]
fn an_array_that_escapes_a_rerun_is_on_no_tape() -> Result<()> {
    let rate = input(&[1.0]);
    let frame = Arc::new(Mutex::new(zeros(1)));
    let log = frame.clone();
    let own_rate = rate.clone();
    let step = move |_, x: &mut A| {
        launch(100, decay(&own_rate, x)).map(|()| *log.lock().unwrap() = x.clone())
    };
    let mut x = A::ones(100)?;
    let mut tape = Tape::new();
    let loss = tape.record(|| wp::checkpoint(&mut x, 60, 30_000, step).and_then(|()| x.mean()))?;
    assert_array(tape.backward(&loss)?.wrt(&rate), &[1], &[60]);
    let loss = tape.record(|| frame.lock().unwrap().mean())?;
    assert_error(tape.backward(&loss)?.wrt(&rate), &["outside this tape"]);
    Ok(())
}

#[test]
fn a_step_that_does_not_repeat_is_refused() {
    let ways: [fn(&A, f64) -> Result<A>; 2] =
        [|rate, calls| rate.mul(calls), |rate, calls| rate.mul(array(&[calls]))];
    // A GPU's sums differ from run to run, so there the numbers in arrays are not compared.
    for &term in &ways[..if Device::current().unwrap().is_host() { 2 } else { 1 }] {
        let counting = |rate: A| {
            let calls = AtomicU32::new(0);
            let mut x = zeros(100);
            wp::checkpoint(&mut x, 60, 20_000, move |_, x| {
                x.add(term(&rate, calls.fetch_add(1, Relaxed).into())?).map(|sum| *x = sum)
            })?;
            x.mean()
        };
        assert_error(gradient(counting), &["checkpoint", "something else"]);
    }
}

#[test]
fn a_step_that_panics_is_an_error() {
    for failing_call in [10, 70] {
        let panicking = |rate: A| {
            let calls = AtomicU32::new(0);
            let mut x = A::ones(100)?;
            wp::checkpoint(&mut x, 60, 30_000, move |_, x| {
                assert!(calls.fetch_add(1, Relaxed) != failing_call, "out of fuel");
                launch(100, decay(&rate, x))
            })?;
            x.mean()
        };
        assert_error(gradient(panicking), &["panicked", "out of fuel"]);
    }
}

#[test]
fn loops_and_tapes_nest_in_a_step() {
    let nested = |rate: A| {
        let mut x = A::ones(100)?;
        wp::checkpoint(&mut x, 12, 60_000, move |_, x| {
            let inner_rate = rate.clone();
            wp::checkpoint(x, 20, 20_000, move |_, x| launch(100, decay(&inner_rate, x)))?;
            // That is `x` times the rate once more.
            let energy = |y: A| y.square()?.mul(&rate)?.mul(0.5)?.sum();
            wp::value_and_gradient(energy, x).map(|(_, force)| *x = force)
        })?;
        x.mean()
    };
    assert_array(gradient(nested), &[1], &[12 * 21]);
}

#[test]
fn the_least_budget_that_an_error_gives_is_enough() {
    let run = |budget| {
        gradient(|rate| {
            let mut x = A::ones(1000)?;
            wp::checkpoint(&mut x, 100, budget, move |_, x| launch(1000, decay(&rate, x)))?;
            x.mean()
        })
    };
    let message = run(1).unwrap_err().to_string();
    let least = message.split("they need ").nth(1).and_then(|rest| rest.split(' ').next());
    assert_array(run(least.unwrap().parse().unwrap()), &[1], &[100]);
}
