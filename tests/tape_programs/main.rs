//! Random tape programs, run on `wp` and on a model that knows the true dependence.
//!
//! A gradient must be the true derivative, or an `Err` where the program broke the tape's rule.
//! `WP_SEEDS=1000..2000` runs other programs than the default ones. A failure prints its seed, and
//! its program without the steps that it does not need.

mod generate;
#[cfg(unix)]
mod guard;
mod machine;
mod model;
mod numbers;
mod operations;
mod program;
mod rule;

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;

use machine::Stop;
use program::Program;

const DEFAULT_SEEDS: Range<u64> = 0..1000;
/// How many failures with one symptom are shrunk and printed.
const SHOWN: usize = 3;

/// What a run has checked.
#[derive(Debug, Default)]
struct Counts {
    /// Gradients that were right.
    checked: usize,
    nonzero: usize,
    /// Nonzero ones of a loss that holds a recorded gradient.
    second_order: usize,
    /// Right ones for which the rule allows another answer too.
    open: usize,
    /// Gradients that were an `Err`, as the rule allows.
    refused: usize,
    /// Backward passes that ran a checkpoint's steps again.
    reruns: usize,
    failed_checkpoints: usize,
    replays: usize,
    diverged: usize,
}

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("WP_SEEDS") else { return DEFAULT_SEEDS };
    let parse = |(start, end): (&str, &str)| Some(start.parse().ok()?..end.parse().ok()?);
    range.split_once("..").and_then(parse).expect("WP_SEEDS is like 0..100")
}

/// What failures of one cause have in common: the start of their text, without its numbers.
fn symptom(failure: &str) -> String {
    failure.chars().filter(|it| it.is_alphabetic()).take(60).collect()
}

fn show_failure(seed: u64, program: Program, failure: String) {
    let same_failure = |program: &Program| match machine::run(program, &mut Counts::default()) {
        Err(Stop::Disagreed(found)) if symptom(&found) == symptom(&failure) => Some(found),
        _ => None,
    };
    let program = program.shrunk(|program| same_failure(program).is_some());
    println!("seed {seed}: {}\n{program}", same_failure(&program).as_ref().unwrap_or(&failure));
}

#[test]
fn gradients_are_right_or_rightly_refused() {
    #[cfg(unix)]
    guard::name_the_seed_of_a_crash();
    let seeds = seeds();
    let programs = seeds.clone().count();
    let mut counts = Counts::default();
    let mut symptoms = BTreeMap::new();
    let mut failed = Vec::new();
    for seed in seeds {
        #[cfg(unix)]
        guard::begin(seed);
        let program = generate::program(seed);
        if programs == 1 {
            // Unlike `eprintln!`, this is not held back, so it shows after a crash.
            _ = writeln!(std::io::stderr(), "{program}");
        }
        match machine::run(&program, &mut counts) {
            Ok(()) => {}
            Err(Stop::Diverged) => counts.diverged += 1,
            Err(Stop::Disagreed(failure)) => {
                let alike = symptoms.entry(symptom(&failure)).or_insert(0);
                *alike += 1;
                if *alike <= SHOWN {
                    show_failure(seed, program, failure);
                }
                failed.push(seed);
            }
        }
    }
    println!("{programs} programs: {counts:?}");
    assert!(failed.is_empty(), "{symptoms:#?}\nseeds that failed: {failed:?}");

    // A short run may lack any of these by chance.
    if programs >= 500 {
        assert!(counts.nonzero > programs && counts.checked > 2 * counts.refused);
        assert!(counts.diverged < programs / 10);
        let rare = [counts.refused, counts.second_order, counts.reruns, counts.replays];
        assert!(rare.iter().all(|&count| count > programs / 100));
    }
}
