//! What real NVRTC makes of the workloads.

#[path = "../../../examples/workloads/kernels.rs"]
mod kernels;

use wp::prelude::*;
use wp::{Inspection, Result};

use super::{ARCHITECTURES, nvrtc};

fn line<T: Value>() -> Array<T> {
    Array::zeros(1).unwrap()
}

fn plane() -> Array<f32> {
    Array::zeros([1, 1]).unwrap()
}

fn workloads() -> [(&'static str, Result<Inspection>); 10] {
    macro_rules! inspected {
        ($($kernel:ident($($argument:expr),*);)*) => {
            [$((stringify!($kernel), kernels::$kernel($($argument),*).inspect())),*]
        };
    }
    inspected! {
        saxpy(&line(), &line(), &mut line());
        elementwise(&line(), &mut line());
        particles(&line(), &line(), &mut line());
        nbody(&line(), &line(), &mut line());
        springs(&line(), &line(), &line(), &line(), &line(), &mut line());
        wave(&plane(), &plane(), &plane(), &mut plane());
        tets(&line(), &line(), &line(), &mut line());
        skinning(&line(), &line(), &line(), &line(), &line(), &mut line());
        raymarch(&line(), &line(), &line(), &mut line());
        rollout(&line(), &line(), &mut line(), &mut line());
    }
}

#[test]
#[ignore = "slow, so `.ci/run` runs it"]
fn the_workloads_compile_without_spills_or_needless_atomics() {
    let Some(nvrtc) = nvrtc("compiling the workloads") else { return };
    for (name, forward) in workloads() {
        let forward = forward.unwrap();
        for (source, architecture) in [forward.cuda(), forward.adjoint().unwrap().cuda()]
            .iter()
            .flat_map(|source| ARCHITECTURES.map(|architecture| (source, architecture)))
        {
            let cubin =
                nvrtc.compile(source, architecture).unwrap_or_else(|log| panic!("{name}: {log}"));
            let spills: Vec<_> = cubin.log.lines().filter(|line| line.contains("spill")).collect();
            let is_clean =
                |line: &&str| line.ends_with(" 0 bytes spill stores, 0 bytes spill loads");
            assert!(!spills.is_empty() && spills.iter().all(is_clean), "{name}: {}", cubin.log);

            let has_atomics = cubin.ptx.contains("atom.") || cubin.ptx.contains("red.");
            match name {
                "saxpy" | "elementwise" | "particles" => {
                    assert!(!has_atomics, "{name}: {}", cubin.ptx)
                }
                "springs" | "tets" => {
                    assert!(has_atomics && cubin.ptx.contains("shfl.sync"), "{name}")
                }
                "skinning" => assert!(cubin.ptx.contains("ld.global.nc.v4"), "{}", cubin.ptx),
                _ => {}
            }
        }
    }
}
