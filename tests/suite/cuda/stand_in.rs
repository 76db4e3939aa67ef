//! Runs tests of this binary again, through cudarc, on the stand-in driver. None of it is a GPU run.

use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Output};

use tempfile::tempdir;
use wp::prelude::*;

use super::{ARCHITECTURES, nvrtc, skip};
use crate::support::{array, assert_error};

const STEP: &str = "a_training_step_replays_a_thousand_times";

/// The command that runs this binary on the stand-in, if that can be built.
fn stand_in(test: &str) -> Option<Command> {
    if !cfg!(target_os = "linux") || Command::new("g++").arg("--version").output().is_err() {
        skip(test, "the stand-in driver needs Linux and g++");
        return None;
    }
    let mut command =
        Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stand-in/run"));
    command.arg(std::env::current_exe().unwrap());
    Some(command)
}

fn text(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

/// Runs some tests, and returns the stand-in's counts.
#[track_caller]
fn passes(command: &mut Command) -> HashMap<String, i64> {
    let counts = tempfile::NamedTempFile::new().unwrap();
    let output = command.env("STAND_IN_COUNTS", counts.path()).output().unwrap();
    assert!(output.status.success() && !text(&output).contains(" 0 passed"), "{}", text(&output));
    let count =
        |line: &str| line.split_once(' ').map(|(name, n)| (name.to_owned(), n.parse().unwrap()));
    std::fs::read_to_string(counts).unwrap().lines().filter_map(count).collect()
}

fn files(folder: &Path) -> Vec<std::path::PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
#[ignore = "slow, so `.ci/run` runs it"]
fn the_suite_passes_and_nvrtc_compiles_its_kernels() {
    let Some(mut command) = stand_in("the suite on the stand-in") else { return };
    let [sources, cache] = [(); 2].map(|()| tempdir().unwrap());
    command.env("STAND_IN_SOURCES", sources.path()).env("STAND_IN_CACHE", cache.path());
    let counts = passes(command.args(["--skip", "cuda::", "--skip", "diagnostics::"]));
    assert!(counts["cuLaunchKernel"] > 1000 && counts["live"] == 0, "{counts:?}");

    let Some(nvrtc) = nvrtc("compiling the suite's kernels") else { return };
    std::thread::scope(|scope| {
        for architecture in ARCHITECTURES {
            let sources = files(sources.path());
            scope.spawn(move || {
                for source in sources.iter().map(|path| std::fs::read_to_string(path).unwrap()) {
                    nvrtc
                        .compile(&source, architecture)
                        .unwrap_or_else(|log| panic!("{log}\n{source}"));
                }
            });
        }
    });
}

#[test]
#[ignore = "slow, so `.ci/run` runs it"]
fn a_replay_is_one_call_until_the_state_moves() {
    let Some(mut command) = stand_in("counting a graph's calls") else { return };
    let counts = passes(command.arg(STEP));
    // The test takes three clones, each of which makes the next replay move the state.
    assert_eq!((counts["cuGraphLaunch"], counts["cuGraphInstantiateWithFlags"]), (1001, 3));
    assert!(counts["cuLaunchKernel"] < 30 && counts["cuMemAllocAsync"] < 30, "{counts:?}");
}

#[test]
#[ignore = "slow, so `.ci/run` runs it"]
fn a_damaged_or_unwritable_cache_costs_a_compilation() {
    let (cache, Some(_)) = (tempdir().unwrap(), stand_in("the kernel cache")) else { return };
    let compilations = |cache: &Path| {
        let (sources, mut command) = (tempdir().unwrap(), stand_in("").unwrap());
        passes(
            command.arg(STEP).env("STAND_IN_CACHE", cache).env("STAND_IN_SOURCES", sources.path()),
        );
        files(sources.path()).len()
    };
    let racing = std::thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(|| compilations(cache.path()))).map(|run| run.join().unwrap())
    });
    let entries = files(cache.path());
    assert!(entries.len() >= 4 && racing.iter().sum::<usize>() >= entries.len());
    assert_eq!(compilations(cache.path()), 0);

    let [mut flipped, whole] = [0, 3].map(|k| std::fs::read(&entries[k]).unwrap());
    *flipped.last_mut().unwrap() ^= 1;
    for (entry, damaged) in entries.iter().zip([&flipped[..], &[], &whole]) {
        std::fs::write(entry, damaged).unwrap();
    }
    assert_eq!([compilations(cache.path()), compilations(cache.path())], [3, 0]);
    assert_eq!(compilations(&entries[0].join("under a file")), entries.len());
}

#[test]
#[ignore = "slow, so `.ci/run` runs it"]
fn what_is_missing_is_named() {
    let (folder, Some(_)) = (tempdir().unwrap(), stand_in("missing libraries")) else { return };
    let fails_with = |command: &mut Command, parts: &[&str]| {
        let output = command.arg("devices::gradients_cross_devices").output().unwrap();
        let is_error =
            output.status.code() == Some(101) && text(&output).contains("`Err` value: Device(");
        assert!(
            is_error && parts.iter().all(|part| text(&output).contains(part)),
            "{}",
            text(&output)
        );
    };
    let with = |name, value: &str| {
        let mut command = stand_in("").unwrap();
        command.env(name, value);
        command
    };
    let empty = folder.path().to_str().unwrap();
    fails_with(&mut with("STAND_IN_VERSION", "11080"), &["for CUDA 11"]);
    fails_with(
        &mut with("STAND_IN_NVRTC", empty),
        &["WP_NVRTC", empty, "libnvrtc.so.13", "libnvrtc.so.12"],
    );
    passes(with("STAND_IN_VERSION", "12040").arg(STEP));

    let hollow = folder.path().join("libcuda.so");
    assert!(
        Command::new("g++")
            .args(["-shared", "-xc", "/dev/null", "-o"])
            .arg(&hollow)
            .status()
            .unwrap()
            .success()
    );
    fails_with(&mut with("STAND_IN_NVRTC", hollow.to_str().unwrap()), &["nvrtcVersion"]);
    let mut bare = Command::new(std::env::current_exe().unwrap());
    fails_with(
        bare.env("WP_DEVICE", "cuda").env("LD_LIBRARY_PATH", empty),
        &["lacks cuInit", "cuLaunchKernel"],
    );
}

#[test]
#[ignore = "slow, so `.ci/run` runs it"]
fn running_out_of_memory_harms_no_array() {
    let Some(mut command) = stand_in("running out of memory") else { return };
    passes(command.args(["--ignored", "with_a_megabyte"]).env("STAND_IN_BYTES", "1000000"));
}

#[test]
#[ignore = "the test above runs it, on a device with a megabyte"]
fn with_a_megabyte() {
    let original = array(&[7_u8; 600_000]);
    let mut shared = original.clone();
    assert_error(Array::<u8>::zeros(600_000), &["out of memory", "600000 bytes on cuda:0"]);
    assert_error(shared.set(0, 1), &["out of memory"]);
    assert!(shared.to_vec().unwrap() == [7; 600_000]);
    drop(original);
    shared.set(0, 1).unwrap();
    assert_eq!([0, 1].map(|k| shared.get(k).unwrap()), [1, 7]);
}
