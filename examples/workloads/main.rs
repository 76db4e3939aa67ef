//! The ten benchmark workloads. `benches/peers/compare.py` runs this beside the peers.

mod heap;
mod kernels;
mod protocol;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use wp::prelude::*;
use wp::{Result, launch};

use crate::protocol::{Case, single_launch};

#[derive(Clone, Copy, ValueEnum)]
enum Workload {
    Saxpy,
    Elementwise,
    Particles,
    Nbody,
    Springs,
    Wave,
    Tets,
    Skinning,
    Raymarch,
    Rollout,
}

/// Times one workload, forward and gradient.
#[derive(Parser)]
struct Options {
    workload: Workload,
    /// A folder with a .npy file for each input, seed.npy and wrt.txt
    case: PathBuf,
    /// The folder for out.npy and the gradients
    out: PathBuf,
    device: Device,
    /// Time a JVP and an HVP, on the CPU, and write nothing
    #[arg(long)]
    higher_order: bool,
}

fn main() -> ExitCode {
    let Options { workload, case, out, device, higher_order } = Options::parse();
    let open = || Case::open(case, out, higher_order);
    match wp::with_device(device, || run(workload, &open()?)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run(workload: Workload, case: &Case) -> Result<()> {
    match workload {
        Workload::Saxpy => single_launch!(case, kernels::saxpy(x, y)),
        Workload::Elementwise => single_launch!(case, kernels::elementwise(x)),
        Workload::Particles => single_launch!(case, kernels::particles(x, v)),
        Workload::Nbody => single_launch!(case, kernels::nbody(x, m)),
        Workload::Springs => {
            single_launch!(case, kernels::springs(a, b, x, rest, k) from Vec3::ZERO)
        }
        Workload::Wave => single_launch!(case, kernels::wave(u, prev, c)),
        Workload::Tets => single_launch!(case, kernels::tets(tet, x, rest_inv) from 0.0),
        Workload::Skinning => single_launch!(case, kernels::skinning(x, bone, w, q, t)),
        Workload::Raymarch => single_launch!(case, kernels::raymarch(origin, center, density)),
        Workload::Rollout => rollout(case),
    }
}

fn rollout(case: &Case) -> Result<()> {
    const STEPS: usize = 1000;
    let (x0, v0) = (case.load("x")?, case.load("v")?);
    let n = x0.len();
    let (mut x, mut x_next, mut v_next) = (Array::zeros(n)?, Array::zeros(n)?, Array::zeros(n)?);
    let simulate = |[x0, v0]: [&Array<Vec3>; 2], [x, v, x_next, v_next]: [&mut Array<Vec3>; 4]| {
        launch(n, kernels::rollout(x0, v0, x, v))?;
        for _ in 1..STEPS {
            launch(n, kernels::rollout(x, v, x_next, v_next))?;
            std::mem::swap(x, x_next);
            std::mem::swap(v, v_next);
        }
        Ok(())
    };
    if case.is_higher_order {
        return protocol::time_derivatives(&[x0, v0], |start| {
            let mut buffers = [(); 4].map(|()| x.clone());
            simulate(start.each_ref(), buffers.each_mut()).map(|()| buffers[1].clone())
        });
    }
    case.run(&[("x", &x0), ("v", &v0)], |v| {
        simulate([&x0, &v0], [&mut x, v, &mut x_next, &mut v_next])
    })
}
