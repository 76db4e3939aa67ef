//! Trains a small network to swing pendulums upright and hold them there. The network is array
//! operations and the pendulum is a kernel, and one tape differentiates both.

#[path = "support/canvas.rs"]
mod canvas;

use wp::optim::{Adam, clip_norm};
use wp::prelude::*;
use wp::{Result, launch};

const BATCH: usize = 64;
const HIDDEN: usize = 32;
const STEPS: usize = 60;
const DT: f32 = 0.05;

type Weights = [Array<f32>; 3];

/// An angle of zero is upright.
#[wp::kernel]
fn swing(torque: &Array<f32>, angle: &mut Array<f32>, speed: &mut Array<f32>) {
    let i = wp::tid();
    speed[i] += DT * (4.0 * angle[i].sin() + 6.0 * torque[i]);
    angle[i] += DT * speed[i];
}

/// The angles after each step, as `[STEPS, BATCH]`.
fn roll_out([first, bias, last]: &Weights, mut angle: Array<f32>) -> Result<Array<f32>> {
    let (mut speed, mut angles) = (angle.zeros_like()?, Vec::new());
    for _ in 0..STEPS {
        let senses = Array::stack(&[&angle.sin()?, &angle.cos()?, &speed], 1)?;
        let torque = senses.matmul(first)?.add(bias)?.tanh()?.matmul(last)?.tanh()?;
        launch(BATCH, swing(&torque, &mut angle, &mut speed))?;
        angles.push(angle.clone());
    }
    Array::stack(&angles.iter().collect::<Vec<_>>(), 0)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let starts = |seed| Array::<f32>::rand(BATCH, seed)?.sub(0.5)? * 6.0;
    let mut weights = [
        (Array::randn([3, HIDDEN], 0)? * 0.5)?,
        Array::zeros(HIDDEN)?,
        (Array::randn(HIDDEN, 1)? * 0.01)?,
    ];
    let mut optimisers =
        weights.iter().map(|layer| Adam::new(layer, 0.01)).collect::<Result<Vec<_>>>()?;
    let (untrained, unseen) = (weights.clone(), starts(1000)?);
    for step in 0..=300 {
        let loss = |weights| roll_out(&weights, starts(step)?)?.square()?.mean();
        let (loss, gradients) = wp::value_and_gradient(loss, &weights)?;
        for ((layer, gradient), adam) in weights.iter_mut().zip(&gradients).zip(&mut optimisers) {
            adam.step(layer, &clip_norm(gradient, 1.0)?)?;
        }
        if step % 50 == 0 {
            println!("step {step:3}  loss {:.3}", loss.item()?);
        }
    }

    // The angle against time, before and after training, from starts that it has not seen.
    let mut canvas = canvas::Canvas::new(2, Vec2::new(6.0, 0.0), 6.3);
    for (panel, weights) in (0..).zip([&untrained, &weights]) {
        let angles = roll_out(weights, unseen.clone())?.to_vec()?;
        let point = |k: usize| Vec2::new((k / BATCH) as f32 * 12.0 / STEPS as f32, angles[k]);
        (BATCH..angles.len())
            .for_each(|k| canvas.line(panel, [point(k - BATCH), point(k)], 1.0, [60, 130, 230]));
    }
    canvas.save("controller.png")?;
    let worst = roll_out(&weights, unseen)?.slice(s![-1])?.abs()?.max()?.item()?;
    println!("the worst pendulum ends {worst:.3} radians from upright");
    assert!(worst < 0.1, "a pendulum has fallen");
    Ok(())
}
