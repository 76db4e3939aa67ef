//! Aligns a scan with a displaced, noisy copy of itself, by gradient descent through a kernel.
//!
//! ```sh
//! cargo run --release --example align -- [scan.obj]
//! ```

#[path = "../support/obj.rs"]
mod obj;
mod panels;
#[path = "../support/picture.rs"]
mod picture;
mod scan;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use wp::prelude::*;

/// The standard deviation of the noise, as a fraction of the scan's radius.
const NOISE: f32 = 0.01;
const STEPS: usize = 300;
const STEP_SIZE: f32 = 0.05;
const MOMENTUM: f32 = 0.8;

/// Recovers an unknown rotation and translation of a scan.
#[derive(Parser)]
struct Options {
    /// An OBJ file. Without one, a knot is used
    scan: Option<PathBuf>,
    /// The picture to write: before on the left, after on the right
    #[arg(long, default_value = "align.png")]
    out: PathBuf,
    /// Chooses the pose and the noise
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[derive(Clone, Copy, wp::Value)]
struct Pose {
    rotation: Quat,
    translation: Vec3,
}

#[wp::func]
impl Pose {
    /// Normalising here keeps the gradient of the rotation along the unit sphere.
    fn apply(self, point: Vec3) -> Vec3 {
        self.rotation.normalize() * point + self.translation
    }
}

/// The mean squared distance from each moved point to its partner.
#[wp::kernel]
fn misfit(pose: &Array<Pose>, points: &Array<Vec3>, partners: &Array<Vec3>, loss: &mut Array<f32>) {
    let i = wp::tid();
    loss[0] += pose[0].apply(points[i]).distance_squared(partners[i]) / points.len() as f32;
}

/// One step of gradient descent with momentum.
#[wp::kernel]
fn descend(gradient: &Array<Pose>, velocity: &mut Array<Pose>, pose: &mut Array<Pose>) {
    let step = Pose {
        rotation: velocity[0].rotation * MOMENTUM - gradient[0].rotation * STEP_SIZE,
        translation: velocity[0].translation * MOMENTUM - gradient[0].translation * STEP_SIZE,
    };
    velocity[0] = step;
    pose[0].rotation = (pose[0].rotation + step.rotation).normalize();
    pose[0].translation += step.translation;
}

/// The pose that takes `points` closest to `partners`.
fn fit(points: &[Vec3], partners: &[Vec3]) -> wp::Result<Pose> {
    let (points, partners) = (Array::from_slice(points)?, Array::from_slice(partners)?);
    let start = Pose { rotation: Quat::IDENTITY, translation: Vec3::ZERO };
    let mut pose = Array::from_slice(&[start])?.requires_grad();
    let mut velocity = Array::zeros(1)?;
    for step in 0..=STEPS {
        let (mut tape, mut loss) = (Tape::new(), Array::zeros(1)?);
        tape.record(|| wp::launch(points.len(), misfit(&pose, &points, &partners, &mut loss)))?;
        let gradient = tape.backward(&loss)?.wrt(&pose)?;
        wp::launch(1, descend(&gradient, &mut velocity, &mut pose))?;
        if step % 50 == 0 {
            println!("step {step:3}: rms distance {:.5}", loss.item()?.sqrt());
        }
    }
    pose.item()
}

/// A vector of independent normal draws.
fn gaussian(rng: &mut fastrand::Rng) -> Vec3 {
    let draw =
        |_| (-2.0 * (1.0 - rng.f32()).ln()).sqrt() * (std::f32::consts::TAU * rng.f32()).cos();
    Vec3::from_array(std::array::from_fn(draw))
}

fn run(options: Options) -> Result<(), Box<dyn Error>> {
    let original = scan::normalised(match &options.scan {
        Some(path) => obj::load(path)?.0,
        None => scan::knot(),
    })?;
    println!("{} points; distances are in units of the scan's radius", original.len());

    let mut rng = fastrand::Rng::with_seed(options.seed);
    let rotation = Quat::from_axis_angle(gaussian(&mut rng).normalize(), 0.6 + rng.f32());
    let truth = Pose { rotation, translation: gaussian(&mut rng).normalize() * 0.8 };
    let displaced: Vec<_> =
        original.iter().map(|&p| truth.apply(p) + gaussian(&mut rng) * NOISE).collect();

    let found = fit(&original, &displaced)?;
    let angle = found.rotation.angle_between(truth.rotation).to_degrees();
    println!(
        "rotation error {angle:.4} degrees, of {:.1}",
        truth.rotation.angle_between(Quat::IDENTITY).to_degrees()
    );
    println!(
        "translation error {:.5}, of {:.1}",
        found.translation.distance(truth.translation),
        truth.translation.length()
    );

    let restored: Vec<_> =
        displaced.iter().map(|&p| found.rotation.conjugate() * (p - found.translation)).collect();
    panels::before_and_after(&original, [&displaced, &restored]).save(&options.out)?;
    Ok(())
}

fn main() -> ExitCode {
    match run(Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
