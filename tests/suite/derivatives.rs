//! Forward mode, second order, checkpoints and checks.

use std::collections::HashMap;

use wp::prelude::*;
use wp::{Operation, Result, launch, tid};

use crate::support::{array, assert_array, assert_close, assert_error, input, random, zeros};

type A = Array<f64>;

#[wp::kernel]
fn swing(x: &mut A, v: &mut A, stiffness: &A, seed: u64) {
    let i = tid();
    v[i] += 0.1 * (Rng::new(seed, i).uniform::<f64>() - stiffness[0] * x[i].sin());
    x[i] += 0.1 * v[i];
}

#[wp::kernel]
fn rosenbrock_terms(x: &A, total: &mut A) {
    let (a, b) = (x[tid()], x[tid() + 1]);
    total[0] += 100.0 * (b - a * a).powi(2) + (1.0 - a).powi(2);
}

pub fn rosenbrock(x: A) -> Result<A> {
    let mut total = A::zeros(1)?;
    launch(x.len() - 1, rosenbrock_terms(&x, &mut total)).map(|()| total)
}

/// Updates in place, several times.
fn swung(inputs: &[A]) -> Result<A> {
    let (mut x, mut v) = (inputs[0].clone(), inputs[0].zeros_like()?);
    (0..5).try_for_each(|step| launch(x.len(), swing(&mut x, &mut v, &inputs[1], step)))?;
    x.mul(&v)
}

#[test]
fn jacobians_come_by_either_mode() -> Result<()> {
    let x = array(&[2.0, 3.0]);
    assert_array(wp::jacobian(|x| x.prod(), &x), &[2], &[3, 2]);
    assert_array(wp::jacobian(|x| x.outer(&x), &x), &[2, 2, 2], &[4, 0, 3, 2, 3, 2, 0, 6]);
    let turn = |x: Array<Vec2>| x.map(wp::function!(|v: Vec2| Vec3::new(v.y, -v.x, v.x * v.y)));
    assert_array(
        wp::jacobian(turn, &array(&[Vec2::new(2.0, 3.0)])),
        &[1, 3, 1, 2],
        &[0, 1, -1, 0, 3, 2],
    );
    Ok(())
}

#[test]
fn a_hessian_is_right_where_every_cotangent_is_zero() {
    let want = [802, -400, 0, -400, 1002, -400, 0, -400, 200];
    assert_array(wp::hessian(rosenbrock, &array(&[1.0; 3])), &[3, 3], &want);
    assert_array(
        wp::jacobian(|x| Ok(wp::value_and_gradient(rosenbrock, &x)?.1), &array(&[1.0; 3])),
        &[3, 3],
        &want,
    );
    assert_array(wp::hessian(|x| x.sum(), &array(&[1.0; 2])), &[2, 2], &[0; 4]);
}

#[test]
fn updates_in_place_have_second_derivatives() -> Result<()> {
    let (x, stiffness) = (array(&random(3, 0)), array(&[1.5]));
    wp::gradcheck(swung, &[&x, &stiffness], 2)?;
    let f = |z: A| swung(&[z.slice(s![..3])?, z.slice(s![3..])?])?.sum();
    let z = A::concatenate(&[&x, &stiffness], 0)?;
    let (hessian, twice) =
        (wp::hessian(f, &z)?, wp::jacobian(|z| Ok(wp::value_and_gradient(f, &z)?.1), &z)?);
    assert_close(&hessian.to_vec()?, &hessian.transpose()?.to_vec()?, 1e-13);
    assert_close(&hessian.to_vec()?, &twice.to_vec()?, 1e-13);
    Ok(())
}

/// The first point is the optimum, where every residual and so every cotangent is zero.
#[test]
fn hessians_through_updates_in_place_match_jax() -> Result<()> {
    #[wp::kernel]
    fn pull(x: &A, stiffness: &A, force: &mut A) {
        let pull = stiffness[0] * (x[tid() + 1] - x[tid()]).sin();
        force[tid()] += pull;
        force[tid() + 1] -= pull;
    }
    #[wp::kernel]
    fn advance(force: &A, x: &mut A, v: &mut A) {
        let i = tid();
        v[i] += 0.2 * force[i];
        if v[i] > 0.0 {
            v[i] /= 1.0 + v[i] * v[i];
        }
        x[i] += 0.2 * v[i];
    }
    let chain = |z: A| {
        let (mut x, mut v, mut force) = (z.slice(s![..4])?, zeros(4), zeros(4));
        for _ in 0..6 {
            force.fill(0.0)?;
            launch(3, pull(&x, &z.slice(s![4..])?, &mut force))?;
            launch(4, advance(&force, &mut x, &mut v))?;
        }
        A::concatenate(&[&x, &v.softmax(0)?], 0)
    };
    let cases: Vec<HashMap<String, Vec<f64>>> =
        serde_json::from_str(include_str!("../data/hessians.json")).unwrap();
    let goal = chain(array(&cases[0]["at"]))?;
    let misfit = |z| chain(z)?.sub(&goal)?.square()?.sum();
    assert_eq!(wp::value_and_gradient(misfit, &array(&cases[0]["at"]))?.1.to_vec()?, [0.0; 5]);
    for case in &cases {
        let z = array(&case["at"]);
        let by_tapes = wp::jacobian(|z| Ok(wp::value_and_gradient(misfit, &z)?.1), &z)?;
        for hessian in [wp::hessian(misfit, &z)?, by_tapes] {
            assert_close(&hessian.to_vec()?, &case["hessian"], 1e-11);
            assert_close(&hessian.transpose()?.to_vec()?, &case["hessian"], 1e-11);
        }
    }
    Ok(())
}

#[test]
fn a_gradient_penalty_has_a_gradient() -> Result<()> {
    let (w, x, mut tape) = (input(&[2.0, 3.0]), input(&[1.0, -1.0]), Tape::new());
    let penalty = tape.record(|| {
        let mut inner = Tape::new();
        let y = inner.record(|| x.powi(3)?.mul(&w)?.sum())?;
        inner.backward(&y)?.wrt(&x)?.square()?.sum()? + y
    })?;
    // It is the sum of 9 w² x⁴ + w x³.
    let gradients = tape.backward(&penalty)?;
    assert_array(gradients.wrt(&w), &[2], &[37, 53]);
    assert_array(gradients.wrt(&x), &[2], &[150, -315]);
    Ok(())
}

struct WrongSquare;

impl Operation<f64> for WrongSquare {
    const NAME: &str = "wrong_square";

    fn forward(&self, inputs: &[&A], saved: &mut Vec<A>) -> Result<A> {
        saved.push(inputs[0].clone());
        inputs[0].square()
    }

    fn backward(&self, saved: &[A], seed: &A, _: &[bool]) -> Result<Vec<Option<A>>> {
        Ok(vec![Some(saved[0].mul(seed)?.mul(array(&[2.0, 3.0]))?)])
    }
}

#[test]
fn what_cannot_be_differentiated_is_an_error() -> Result<()> {
    let (x, f) = (array(&[1.0, 2.0]), |x: A| WrongSquare.apply(&[&x])?.sum());
    assert_error(wp::jvp(f, &x, &x), &["wrong_square", "tangent"]);
    assert_error(wp::hvp(f, &x, &x), &["wrong_square"]);
    assert_error(
        wp::value_and_gradient(|x| wp::value_and_gradient(f, &x)?.1.sum(), &x),
        &["wrong_square"],
    );
    assert_error(wp::jvp(|x| Ok(wp::jvp(rosenbrock, &x, &x)?.1), &x, &x), &["jvp"]);
    assert_error(wp::jvp(|x| Ok(wp::value_and_gradient(rosenbrock, &x)?.1), &x, &x), &["jvp"]);
    assert_error(wp::jvp(rosenbrock, &x, &zeros(3)), &["jvp", "[2]", "[3]"]);

    // Past second order, a result is right or refused.
    let gradient = |f: &dyn Fn(A) -> Result<A>, x: A| wp::value_and_gradient(f, &x)?.1.sum();
    let by_tapes = gradient(&|x| gradient(&|x| gradient(&|x| x.powi(4)?.sum(), x), x), x.clone());
    let by_hvp = gradient(&|x| wp::hvp(|x| x.powi(4)?.sum(), &x, &A::ones(2)?)?.sum(), x.clone());
    for third in [by_tapes, by_hvp] {
        match third {
            Ok(third) => assert_array(Ok(third), &[], &[72]),
            Err(error) => {
                assert!(matches!(error, wp::Error::Gradient(_) | wp::Error::Compile(_)), "{error}")
            }
        }
    }
    Ok(())
}

#[test]
fn gradcheck_names_what_is_wrong() {
    let (x, y) = (array(&[1.0, 2.0]), array(&[3.0, 4.0]));
    let wrong = wp::gradcheck(|x| WrongSquare.apply(&[&x[1]])? + &x[0], &[&x, &y], 1);
    assert_error(
        wrong,
        &[
            "element [1] of the output",
            "element [1] of input 1",
            "1.2e1",
            "finite differences give",
        ],
    );
    assert_error(
        wp::gradcheck(|x| x[0].mul(x[0].detach()), &[&x.cast::<f16>().unwrap()], 1),
        &["input 0"],
    );
}

fn simulate(steps: usize, budget: Option<usize>, (x, stiffness): (A, A)) -> Result<A> {
    let mut state = (x.clone(), x.zeros_like()?);
    let step =
        move |k: usize, (x, v): &mut (A, A)| launch(x.len(), swing(x, v, &stiffness, k as u64));
    match budget {
        Some(budget) => wp::checkpoint(&mut state, steps, budget, step)?,
        None => (0..steps).try_for_each(|k| step(k, &mut state))?,
    }
    state.0.mul(&state.1)?.sum()
}

#[test]
fn checkpoints_give_the_gradient_of_the_whole_tape() -> Result<()> {
    let inputs = (array(&random(100, 1)), array(&[1.5]));
    let derivatives = |steps, budget| {
        let f = |inputs| simulate(steps, budget, inputs);
        let (gradient, curvature) = (
            wp::value_and_gradient(f, &inputs)?.1,
            wp::hvp(|inputs| simulate(steps, budget.map(|it| 2 * it), inputs), &inputs, &inputs)?,
        );
        A::concatenate(&[&gradient.0, &gradient.1, &curvature.0, &curvature.1], 0)?.to_vec()
    };
    for (steps, budget) in [(0, 0), (1, 1 << 20), (7, 1 << 20), (200, 80_000), (200, 40_000)] {
        assert_close(&derivatives(steps, Some(budget))?, &derivatives(steps, None)?, 1e-10);
    }
    assert_error(
        wp::value_and_gradient(|inputs| simulate(200, Some(1000), inputs), &inputs),
        &["checkpoints", "budget is 1000"],
    );
    Ok(())
}

#[test]
fn a_report_names_the_launch_whose_gradient_is_not_finite() -> Result<()> {
    #[wp::kernel]
    fn steep(x: &A, y: &mut A) {
        y[tid()] = x[tid()].sqrt();
    }
    let (x, mut y, mut tape) = (input(&[0.0, 4.0]), zeros(2), Tape::timed());
    let loss = tape.record(|| launch(2, steep(&x.add(0.0)?, &mut y)).and_then(|()| y.sum()))?;
    let report = tape.report(&loss)?;
    assert_eq!(report.first_non_finite(), Some(1));
    assert!(report.to_string().contains("steep"), "{report}");
    Ok(())
}

#[test]
fn tangents_are_zero_where_nothing_varies() -> Result<()> {
    let x = array(&[0.0, 4.0]);
    let (_, pairs) = wp::jvp(|x| x.map(wp::function!(|x: f64| (x * x, 7_u64))), &x, &x)?;
    assert_eq!(pairs.to_vec()?, [(0.0, 0), (32.0, 0)]);

    #[wp::kernel]
    fn add_root(x: &mut A) {
        x[tid()] += x[tid()].sqrt();
    }
    let (value, slope) =
        wp::jvp(|x| x.add(0.0).and_then(|mut x| launch(2, add_root(&mut x)).map(|()| x)), &x, &x)?;
    assert_array(Ok(value), &[2], &[0, 6]);
    assert_array(Ok(slope), &[2], &[0, 5]);
    Ok(())
}

#[test]
fn gaps_in_a_tape_are_refused() {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    static LEN: AtomicUsize = AtomicUsize::new(1);
    let x = input(&[1.0]);
    let changing = |mut x: A| {
        wp::checkpoint(&mut x, 1000, 100_000, |_, x| {
            x.sum()?.broadcast_to(LEN.load(Relaxed))?.sin().map(|y| *x = y)
        })?;
        LEN.store(1000, Relaxed);
        x.sum()
    };
    assert_error(wp::value_and_gradient(changing, &x), &["checkpoint", "something else"]);
    let stopped = |mut x: A| {
        _ = wp::checkpoint(&mut x, 1000, 100_000, |k, x| {
            x.sin()?.reshape(1 + k / 500).map(|y| *x = y)
        });
        x.sum()
    };
    assert_error(wp::value_and_gradient(stopped, &x), &["checkpoint", "failed"]);
    let resumed = Tape::new().record(|| {
        let mut inner = Tape::new();
        let between = inner.record(|| x.square())?.mul(2.0)?;
        let loss = inner.record(|| between.sum())?;
        inner.backward(&loss)?.wrt(&x)
    });
    assert_error(resumed, &["outside this tape"]);
    let solve = |b: A| Ok(wp::sparse::Solver::cg().solve(|x: &A| x.mul(2.0), &b)?.x);
    assert_error(Tape::new().record(|| wp::jvp(solve, &x.detach(), &x)), &["solve", "second"]);
    let minimise =
        || wp::optim::Lbfgs::default().minimize(|y| y.sub(&x)?.square(), &mut zeros::<f64>(1));
    assert_error(Tape::new().record(minimise), &["L-BFGS", "cannot be differentiated"]);
}
