//! A list of a tape's entries, with what each costs and the gradient that it passes on.

use std::fmt;
use std::sync::Weak;
use std::time::{Duration, Instant};

use wp_codegen::ir::Element;
use wp_codegen::lower::Products;

use super::RawTape;
use super::backward::spans_behind;
use crate::array::RawArray;
use crate::context::suspended;
use crate::error::Result;
use crate::record::{Contents, Entry, Pass, Tally, sums};

/// What a tape did, and what going backward through it does. It prints as a table.
#[derive(Clone, Debug)]
pub struct Report {
    /// The launches and operations that depend on tracked arrays, in the order of recording.
    pub launches: Vec<LaunchReport>,
}

/// One line of a [`Report`].
#[derive(Clone, Debug)]
pub struct LaunchReport {
    /// The name of the kernel or the operation.
    pub name: String,
    /// How long it took, if the tape is a timed one.
    pub forward: Option<Duration>,
    /// How long its adjoint took. The first time, that includes compiling it.
    pub backward: Duration,
    /// The memory that the tape keeps for it and for no earlier launch: arrays, what its threads set
    /// aside, and a few hundred bytes for the entry itself.
    pub kept_bytes: usize,
    /// The Euclidean norm of its inputs' gradients, once it has added to them.
    pub gradient_norm: f64,
}

impl Report {
    /// The position of the launch at which, going backward, a gradient first stops being finite.
    pub fn first_non_finite(&self) -> Option<usize> {
        self.launches.iter().rposition(|launch| !launch.gradient_norm.is_finite())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "{:>6}  {:24}{:>10}{:>10}{:>12}{:>12}",
            "", "launch", "forward", "backward", "kept bytes", "gradient"
        )?;
        for (k, LaunchReport { name, forward, backward, kept_bytes, gradient_norm }) in
            self.launches.iter().enumerate()
        {
            let forward = forward.map_or(String::new(), |time| format!("{time:.1?}"));
            writeln!(
                f,
                "{k:6}  {name:24}{forward:>10}{backward:>10.1?}{kept_bytes:12}{gradient_norm:12.3e}"
            )?;
        }
        self.first_non_finite().map_or(Ok(()), |k| {
            writeln!(
                f,
                "the gradient stops being finite at launch {k}, `{}`",
                self.launches[k].name
            )
        })
    }
}

impl RawTape {
    /// Goes backward as [`Self::backward`] does, and lists what each entry does.
    ///
    /// # Safety
    ///
    /// As for [`Self::backward`].
    pub unsafe fn report(
        &self,
        output: &RawArray,
        seed: &RawArray,
        element: &Element,
    ) -> Result<Report> {
        // SAFETY: the caller's guarantees are passed on.
        let start = unsafe { self.start(output, seed, element) }?;
        let mut pass = self.new_pass(&start, Products::Exact, element)?;
        let spans = spans_behind(self.book.spans.iter().filter_map(Weak::upgrade).collect())?;
        let mut tally = Tally::default();
        let mut launches: Vec<_> = spans.iter().flat_map(|span| costs(span, &mut tally)).collect();
        let entries = spans.iter().flat_map(|span| &span.entries);
        for (entry, launch) in entries.rev().zip(launches.iter_mut().rev()) {
            let started = Instant::now();
            suspended(|| entry.step().reverse(&mut pass))?;
            output.device().synchronize()?;
            launch.backward = started.elapsed();
            launch.gradient_norm = gradient_norm(entry, &pass)?;
        }
        Ok(Report { launches })
    }
}

/// A line for each entry of `span`, with nothing about going backward yet.
fn costs(span: &Contents, tally: &mut Tally) -> Vec<LaunchReport> {
    let mut replays = span.replays.iter().flatten().flat_map(|replays| replays.iter());
    let line = |entry: &Entry| {
        tally.add_entry(entry);
        replays.next().inspect(|replayed| tally.add_replayed(replayed));
        LaunchReport {
            name: entry.step().name().to_owned(),
            forward: entry.time,
            backward: Duration::ZERO,
            kept_bytes: std::mem::take(&mut tally.bytes),
            gradient_norm: 0.0,
        }
    };
    span.entries.iter().map(line).collect()
}

fn gradient_norm(entry: &Entry, pass: &Pass) -> Result<f64> {
    let sources = entry.step().sources();
    let mut norm = 0.0_f64;
    for (k, &(node, element)) in sources.iter().enumerate() {
        if let Some(gradient) =
            pass.peek(node).filter(|_| sources[..k].iter().all(|it| it.0 != node))
        {
            // SAFETY: it is the gradient of that node.
            norm = norm.hypot(unsafe { sums::norm(gradient, element) }?);
        }
    }
    Ok(norm)
}
