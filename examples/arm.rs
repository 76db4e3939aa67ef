//! Inverse kinematics: bends 64 arms of seven joints until each reaches its target. The kernel goes
//! from angles to positions, and Levenberg-Marquardt goes back.

#[path = "support/canvas.rs"]
mod canvas;

use wp::optim::LevenbergMarquardt;
use wp::prelude::*;
use wp::{Result, launch};

const ARMS: usize = 64;
const JOINTS: usize = 7;
const LINK: f32 = 0.2;

/// The joints twist and bend in turn.
#[wp::kernel]
fn pose(angles: &Array<f32>, joints: &mut Array<Vec3>) {
    let (arm, mut place, mut turn) = (wp::tid(), Vec3::ZERO, Quat::IDENTITY);
    for joint in 0..JOINTS {
        let axis = if joint % 2 == 0 { Vec3::Y } else { Vec3::Z };
        turn = turn * Quat::from_axis_angle(axis, angles[[arm, joint]]);
        place += turn * (Vec3::Y * LINK);
        joints[[arm, joint]] = place;
    }
}

fn posed(angles: &Array<f32>) -> Result<Array<Vec3>> {
    let mut joints = Array::zeros([ARMS, JOINTS])?;
    launch(ARMS, pose(angles, &mut joints)).map(|()| joints)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let target = |arm: usize| {
        let angle = arm as f32 / ARMS as f32 * std::f32::consts::TAU;
        Vec3::new(0.7 * angle.cos(), 0.65 + 0.3 * angle.sin(), 0.3)
    };
    let targets = Array::from_slice(&(0..ARMS).map(target).collect::<Vec<_>>())?;
    let misses = |angles: Array<f32>| posed(&angles)?.slice(s![.., -1])? - &targets;
    let worst = |angles: &Array<f32>| {
        misses(angles.clone())?.map(wp::function!(|miss: Vec3| miss.length()))?.max()?.item()
    };

    let (mut angles, mut canvas) =
        (Array::full([ARMS, JOINTS], 0.3)?, canvas::Canvas::new(3, Vec2::new(0.0, 0.6), 0.9));
    for (panel, iterations) in (0..).zip([0, 3, 100]) {
        let minimum = LevenbergMarquardt { iterations, tolerance: 1e-6, ..Default::default() }
            .minimize(misses, &mut angles)?;
        println!(
            "after {:3} more steps, the worst miss is {:.1e}",
            minimum.iterations,
            worst(&angles)?
        );
        for arm in posed(&angles)?.to_vec()?.chunks(JOINTS).step_by(4) {
            let starts = std::iter::once(&Vec3::ZERO).chain(arm);
            starts.zip(arm).for_each(|(a, b)| {
                canvas.line(panel, [a.truncate(), b.truncate()], 2.0, [60, 130, 230])
            });
        }
        (0..ARMS)
            .step_by(4)
            .for_each(|arm| canvas.line(panel, [target(arm).truncate(); 2], 7.0, [250, 150, 40]));
    }
    canvas.save("arm.png")?;
    assert!(worst(&angles)? < 1e-4, "an arm has missed its target");
    Ok(())
}
