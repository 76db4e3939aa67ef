//! Work that is captured once and replayed.

use wp::prelude::*;
use wp::{Result, capture, launch, tid};

use crate::support::{array, assert_close, assert_error, input, zeros};

#[wp::kernel]
fn misfit(x: &Array<f64>, goal: &Array<f64>, loss: &mut Array<f64>) {
    loss[0] += (x[tid()] - goal[tid()]).powi(2);
}

#[wp::kernel]
fn descend(slope: &Array<f64>, rate: f64, x: &mut Array<f64>) {
    x[tid()] -= rate * slope[tid()];
}

#[derive(Clone, wp::State)]
struct Fit {
    x: Array<f64>,
    loss: Array<f64>,
}

#[test]
fn a_training_step_replays_a_thousand_times() -> Result<()> {
    let (goal, mut fit) = (array(&[1.0, -2.0]), Fit { x: input(&[5.0, 6.0]), loss: zeros(1) });
    let graph = capture(&mut fit, |Fit { x, loss }| {
        let mut tape = Tape::new();
        loss.fill(0.0)?;
        tape.record(|| launch(2, misfit(x, &goal, loss)))?;
        launch(2, descend(&tape.backward(loss)?.wrt(x)?, 0.001, x))
    })?;
    let mut kept = Vec::new();
    for step in 0..=1000 {
        kept.extend((step % 500 == 0).then(|| (step, fit.clone())));
        graph.replay(&mut fit)?;
    }
    for (step, fit) in kept {
        let left = 0.998_f64.powi(step);
        assert_close(&fit.x.to_vec()?, &[1.0 + 4.0 * left, -2.0 + 8.0 * left], 1e-12);
        let loss = if step == 0 { 0.0 } else { 80.0 * (left / 0.998).powi(2) };
        assert_close(&fit.loss.to_vec()?, &[loss], 1e-12);
    }
    Ok(())
}

#[test]
fn a_replay_swaps_replaces_and_shares_as_the_work_did() -> Result<()> {
    let mut state = [1.0, 2.0, 3.0, 4.0].map(|value| array(&[value]));
    let graph = capture(&mut state, |[a, b, c, d]| {
        std::mem::swap(a, b);
        let mut scratch = Array::zeros(1)?;
        launch(1, descend(a, -10.0, &mut scratch))?;
        launch(1, descend(&scratch, -1.0, b))?;
        *c = b.clone();
        d.copy_from_slice(&[9.0])
    })?;
    let values = |state: &[Array<f64>; 4]| state.each_ref().map(|array| array.item().unwrap());
    assert_eq!(values(&state), [1.0, 2.0, 3.0, 4.0]);
    graph.replay(&mut state)?;
    assert_eq!(values(&state), [2.0, 21.0, 21.0, 9.0]);
    graph.replay(&mut state)?;
    assert_eq!(values(&state), [21.0, 212.0, 212.0, 9.0]);

    let mut aliases = std::array::from_fn(|_| state[0].clone());
    graph.replay(&mut aliases)?;
    assert_eq!((values(&aliases), state[0].item()?), ([21.0, 231.0, 231.0, 9.0], 21.0));
    Ok(())
}

#[test]
fn gradients_in_a_graph_survive_overwrites_and_infinite_slopes() -> Result<()> {
    #[wp::kernel]
    fn square(times: &Array<u32>, x: &mut Array<f64>) {
        for _ in 0..times[0] {
            x[tid()] *= x[tid()];
        }
        x[tid()] = x[tid()].max(x[tid()].sqrt() - 1.0);
    }
    let mut state = (array(&[2_u32]), input(&[1.0, 0.0]), zeros::<f64>(2));
    let graph = capture(&mut state, |(times, x, slope)| {
        let (mut tape, mut y) = (Tape::new(), x.clone());
        tape.record(|| launch(2, square(times, &mut y)))?;
        *slope = tape.backward_with(&y, &Array::full(2, 1.0)?)?.wrt(x)?;
        Ok(())
    })?;
    for times in [2, 40, 0] {
        state.0.set(0, times)?;
        graph.replay(&mut state)?;
        assert_eq!(state.2.to_vec()?, [(1_u64 << times) as f64, (times == 0).into()]);
    }
    Ok(())
}

#[test]
fn misuse_is_refused_and_loses_nothing() -> Result<()> {
    let (mut x, mut other) = (array(&[1.0]), array(&[2.0]));
    assert_error(capture(&mut x, |x| x.item().map(drop)), &["cannot be read"]);
    assert_error(
        capture(&mut x, |x| launch(1, descend(x, 1.0, &mut other))),
        &["not part of its state"],
    );
    assert_error(capture(&mut x, |x| Array::zeros(2).map(|longer| *x = longer)), &["[1]", "[2]"]);
    assert_eq!((x.item()?, other.item()?), (1.0, 2.0));
    launch(1, descend(&x, 1.0, &mut other))?;
    assert_eq!(other.item()?, 1.0);

    let graph = capture(&mut x, |x| launch(2, descend(&other, 1.0, x)))?;
    assert_error(graph.replay(&mut zeros(3)), &["[1]", "[3]"]);
    assert_error(Tape::new().record(|| graph.replay(&mut x)), &["recording"]);
    assert_error(graph.replay(&mut x).and_then(|()| x.item()), &["`descend`", "thread [1]"]);
    Ok(())
}
