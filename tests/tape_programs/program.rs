//! Programs as data. A program has a few variables, each an array of a fixed length, a few tapes,
//! and the last of each of these: a float on the host, a backward pass, a graph, a logged frame.

use std::fmt::{self, Display, Formatter};

use crate::operations::{Compute, Read, View, Write};

pub type Variable = usize;

pub const TAPES: usize = 3;

#[derive(Clone)]
pub struct Program {
    /// The length of each variable.
    pub lens: Vec<usize>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub enum Step {
    Compute {
        how: Compute,
        to: Variable,
        a: Variable,
        b: Variable,
    },
    Write {
        how: Write,
        x: Variable,
        a: Variable,
    },
    Pair {
        x: Variable,
        y: Variable,
        a: Variable,
        b: Variable,
    },
    View {
        how: View,
        to: Variable,
        a: Variable,
    },
    Contiguous {
        to: Variable,
        a: Variable,
    },
    Detach {
        to: Variable,
        a: Variable,
    },
    Swap {
        x: Variable,
        y: Variable,
    },
    Mark {
        x: Variable,
    },
    Read {
        how: Read,
        a: Variable,
    },
    Print {
        a: Variable,
    },
    NewTape {
        tape: usize,
    },
    Backward {
        tape: usize,
        loss: Variable,
        seed: Option<Variable>,
    },
    /// Checks the gradient of every marked variable.
    AskAll,
    Gradient {
        to: Variable,
        of: Variable,
    },
    /// `value_and_gradient` of the sum of `b` times the sine of `a`, by `a`.
    ValueAndGradient {
        value: Variable,
        to: Variable,
        a: Variable,
        b: Variable,
    },
    /// Writes the gradient of `x` into it.
    Optimise {
        how: Write,
        x: Variable,
    },
    Checkpoint(Checkpoint),
    /// Takes the frame that the last checkpoint logged last, perhaps in a rerun.
    TakeFrame {
        to: Variable,
    },
    Capture {
        work: Captured,
        x: Variable,
        a: Variable,
    },
    Replay {
        x: Variable,
        a: Variable,
    },
    /// Unwinds to the nearest [`Scope::Catch`].
    Panic,
    Block {
        scope: Scope,
        steps: Vec<Step>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Record { tape: usize },
    Thread,
    Catch,
}

/// Steps that each do `how` to `x`, from a clone of `a`, and log a frame.
#[derive(Clone, Copy, Debug)]
pub struct Checkpoint {
    pub how: Write,
    pub x: Variable,
    pub a: Variable,
    pub steps: usize,
    pub budget: usize,
    /// Whether each step then puts a new array, its sine, in place of the state.
    pub replaces_state: bool,
    /// Whether a frame is the sine of the state, rather than a clone of it.
    pub logs_sine: bool,
    /// The variable that gets the frame of the middle step of the forward run.
    pub escapes_to: Option<Variable>,
    pub fault: Option<Fault>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Panics,
    PanicsInRerun,
    DiffersInRerun,
}

/// What a graph does to its state, which is `x` and `a`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Captured {
    /// Blends `a` into `x`.
    Blend,
    /// Blends into `x` what `a` held at the capture.
    BlendBorrowed,
    /// A step of gradient descent on `x`, with a tape of its own.
    Train,
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "lengths {:?}", self.lens)?;
        list(&self.steps, 0, f)
    }
}

fn list(steps: &[Step], indent: usize, f: &mut Formatter) -> fmt::Result {
    steps.iter().try_for_each(|step| match step {
        Step::Block { scope, steps } => {
            writeln!(f, "{:indent$}{scope:?}:", "")?;
            list(steps, indent + 4, f)
        }
        _ => writeln!(f, "{:indent$}{step:?}", ""),
    })
}

impl Program {
    /// Drops steps for as long as the program `still_fails`.
    pub fn shrunk(mut self, still_fails: impl Fn(&Self) -> bool) -> Self {
        loop {
            let shorter = shorter(&self.steps).into_iter();
            let mut programs = shorter.map(|steps| Self { lens: self.lens.clone(), steps });
            match programs.find(&still_fails) {
                Some(program) => self = program,
                None => return self,
            }
        }
    }
}

/// Each way to drop a step, or the scope around some. Those that drop the most come first.
fn shorter(steps: &[Step]) -> Vec<Vec<Step>> {
    let replaced = |i: usize, with: &[Step]| [&steps[..i], with, &steps[i + 1..]].concat();
    let mut ways: Vec<_> = (0..steps.len()).rev().map(|i| replaced(i, &[])).collect();
    for (i, step) in steps.iter().enumerate() {
        if let Step::Block { scope, steps: inner } = step {
            let block = |steps| replaced(i, &[Step::Block { scope: *scope, steps }]);
            ways.push(replaced(i, inner));
            ways.extend(shorter(inner).into_iter().map(block));
        }
    }
    ways
}
