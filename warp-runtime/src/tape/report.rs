//! A list of a tape's entries, with what each costs and the gradient that it passes on.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;
use wp_codegen::ir::{Const, Element};
use wp_codegen::lower::Products;

use super::backward::Pass;
use super::{Node, Recording};
use crate::memory::Buffer;
use crate::{Device, Result};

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
    /// The size of the arrays that the tape keeps for it and for no earlier launch.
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

fn norm(gradient: &Arc<Buffer>, element: &Element) -> Result<f64> {
    let host =
        gradient.to(if gradient.device().is_host() { gradient.device() } else { Device::cpu() })?;
    let (start, floats) =
        (host.on_host()?, element.leaves.iter().filter(|leaf| leaf.ty.is_float()));
    let offsets = (0..host.bytes())
        .step_by(element.size)
        .flat_map(|at| floats.clone().map(move |leaf| (at + leaf.offset, leaf.ty)));
    Ok(offsets.fold(0.0, |norm, (offset, ty)| {
        let mut bits = 0_u64;
        // SAFETY: the leaf lies in the buffer, and has been written.
        unsafe { start.add(offset).copy_to_nonoverlapping((&raw mut bits).cast(), ty.bytes()) };
        Const::from_memory(ty, bits).as_float().hypot(norm)
    }))
}

impl Recording {
    pub(super) fn report(
        &self,
        start: Option<(Node, Arc<Buffer>)>,
        device: Device,
    ) -> Result<Report> {
        let (mut pass, mut seen, mut launches) =
            (Pass::new(self, start, Products::Exact), FxHashSet::default(), Vec::new());
        for (k, step) in self.entries.iter().map(|entry| entry.step()).enumerate() {
            let unseen = step.kept().into_iter().filter(|&buffer| seen.insert(Arc::as_ptr(buffer)));
            launches.push(LaunchReport {
                name: step.name().to_owned(),
                forward: self.times.as_ref().and_then(|times| times[k]),
                backward: Duration::ZERO,
                kept_bytes: unseen.map(|buffer| buffer.bytes()).sum(),
                gradient_norm: 0.0,
            });
        }
        for (entry, launch) in self.entries.iter().zip(&mut launches).rev() {
            let started = Instant::now();
            entry.step().reverse(&mut pass)?;
            device.synchronize()?;
            launch.backward = started.elapsed();
            let mut sources = entry.step().sources();
            sources.sort_by_key(|&(node, _)| node);
            sources.dedup_by_key(|&mut (node, _)| node);
            for (gradient, element) in sources
                .into_iter()
                .filter_map(|(node, element)| Some((pass.gradients[node].as_ref()?, element)))
            {
                launch.gradient_norm = launch.gradient_norm.hypot(norm(gradient, element)?);
            }
        }
        Ok(Report { launches })
    }
}
