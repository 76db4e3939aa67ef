//! Optimisers.

use wp::Result;
use wp::optim::{Adam, Lbfgs, LevenbergMarquardt, Sgd, clip_norm};
use wp::prelude::*;

use crate::derivatives::rosenbrock;
use crate::support::{array, assert_array, assert_close, assert_error, input};

#[test]
fn steps_follow_their_formulas() -> Result<()> {
    let (mut x, mut y) = (input(&[1.0, -2.0]), input(&[1.0, -2.0]));
    let (mut sgd, mut adam) = (Sgd::new(&x, 0.1)?, Adam::new(&y, 0.1)?);
    sgd.momentum = 0.5;
    let (mut want, mut velocity, mut mean, mut square) = ([1.0f64; 2], 0.0, 0.0, 0.0);
    for step in 1..6 {
        let mut tape = Tape::new();
        let loss = tape.record(|| x.square()?.add(y.square()?)?.sum())?;
        let gradients = tape.backward(&loss)?;
        let (of_x, of_y) = (gradients.wrt(&x)?, gradients.wrt(&y)?);
        sgd.step(&mut x, &of_x)?;
        adam.step(&mut y, &of_y)?;
        velocity = 0.5 * velocity + 2.0 * want[0];
        (mean, square) = (0.9 * mean + 0.2 * want[1], 0.999 * square + 0.004 * want[1] * want[1]);
        want[0] -= 0.1 * velocity;
        want[1] -= 0.1 * mean
            / (1.0 - 0.9f64.powi(step))
            / ((square / (1.0 - 0.999f64.powi(step))).sqrt() + 1e-8);
        assert_close(&[x.get(0)?, y.get(0)?], &want, 1e-12);
    }
    assert_error(adam.step(&mut y, &array(&[1.0])), &["step", "[2]", "[1]"]);
    Ok(())
}

#[test]
fn adam_replays_from_a_graph_on_vectors_of_halves() -> Result<()> {
    let x = array(&[Vector::<f16, 2>::splat(f16::ONE)]);
    let step = |(x, adam): &mut (Array<_>, Adam<_>)| {
        let gradient = wp::value_and_gradient(|x| x.components()?.square()?.sum(), x)?.1;
        adam.step(x, &gradient)
    };
    let mut direct = (x.clone(), Adam::new(&x, 0.05)?);
    let mut replayed = direct.clone();
    let graph = wp::capture(&mut replayed, step)?;
    (0..10).try_for_each(|_| step(&mut direct).and_then(|()| graph.replay(&mut replayed)))?;
    assert_eq!(direct.0.to_vec()?, replayed.0.to_vec()?);
    assert!((0.45..0.6).contains(&direct.0.item()?.x.to_f32()));
    Ok(())
}

#[test]
fn clipping_keeps_the_direction() -> Result<()> {
    assert_array(
        clip_norm(&array(&[Vec2::new(3e30, -4e30)]), 1.0)?.components(),
        &[1, 2],
        &[0.6, -0.8],
    );
    assert_array(clip_norm(&array(&[3.0, 4.0]), 10.0), &[2], &[3, 4]);
    assert_array(clip_norm(&array(&[0.0]), 1.0), &[1], &[0]);
    Ok(())
}

#[test]
fn lbfgs_finds_the_floor_of_rosenbrocks_valley() -> Result<()> {
    let mut x = array(&[-1.2, 1.0, 0.5]);
    let stopped =
        Lbfgs { iterations: 2, ..Lbfgs::default() }.minimize(rosenbrock, &mut x.clone())?;
    let minimum = Lbfgs { tolerance: 1e-10, ..Lbfgs::default() }.minimize(rosenbrock, &mut x)?;
    assert!(
        !stopped.has_converged && minimum.has_converged && minimum.iterations < 100,
        "{minimum:?}"
    );
    assert_array(Ok(x), &[3], &[1; 3]);
    Ok(())
}

#[test]
fn levenberg_marquardt_fits_a_curve() -> Result<()> {
    let times = Array::<f32>::linspace(0.0, 2.0, 30)?;
    let model = |p: &Array<Vec2>| {
        times.mul(p.components()?.slice(s![0, 1])?)?.exp()?.mul(p.components()?.slice(s![0, 0])?)
    };
    let (data, mut p) = (model(&array(&[Vec2::new(2.0, -1.5)]))?, array(&[Vec2::new(0.5, 0.5)]));
    let minimum = LevenbergMarquardt::default().minimize(|p| model(&p)? - &data, &mut p)?;
    assert!(minimum.has_converged && minimum.iterations < 25, "{minimum:?}");
    assert_array(p.components(), &[1, 2], &[2.0, -1.5]);
    Ok(())
}
