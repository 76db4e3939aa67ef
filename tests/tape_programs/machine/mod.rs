//! Runs a program on `wp` and on the model, step by step, and compares them.

mod checkpoints;
mod gradients;
mod graphs;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use wp::launch;
use wp::prelude::*;

use self::checkpoints::Log;
use self::gradients::Backward;
use self::graphs::ModelledGraph;
use crate::Counts;
use crate::model::{Context, Model, Shadow, TapeId};
use crate::numbers::Number;
use crate::operations::{Read, Write, pair};
use crate::program::{Program, Scope, Step, TAPES, Variable};

/// Past this, rounding errors could pass for wrong numbers.
const LARGEST: f64 = 1e3;
const TOLERANCE: f64 = 1e-8;

/// Why a program ended early.
pub enum Stop {
    /// Its numbers grew too large to compare.
    Diverged,
    Disagreed(String),
}

impl From<wp::Error> for Stop {
    fn from(error: wp::Error) -> Self {
        Self::Disagreed(format!("a step failed: {error}"))
    }
}

type Outcome<T = ()> = Result<T, Stop>;

fn disagreed<T>(kind: &str, details: String) -> Outcome<T> {
    Err(Stop::Disagreed(format!("{kind}: {details}")))
}

/// The payload of the panics that programs make.
struct OnPurpose;

/// An array and its model.
struct Both {
    array: Array<f64>,
    shadow: Shadow,
}

impl Both {
    fn cloned(&self) -> Self {
        Self { array: self.array.clone(), shadow: self.shadow.cloned() }
    }
}

struct ModelledTape {
    tape: Tape,
    id: TapeId,
}

struct Machine<'a> {
    model: Model,
    variables: Vec<Both>,
    /// `None` while a tape is recording.
    tapes: Vec<Option<ModelledTape>>,
    float: Number,
    backward: Option<Backward>,
    graph: Option<ModelledGraph>,
    log: Log,
    is_catching: bool,
    counts: &'a mut Counts,
}

pub fn run(program: &Program, counts: &mut Counts) -> Outcome {
    let mut model = Model::default();
    let mut variables = Vec::new();
    for (variable, &len) in program.lens.iter().enumerate() {
        let value = |i: usize| 0.7 + 0.4 * ((7 * variable + 3 * i) as f64).sin();
        let values: Vec<_> = (0..len).map(value).collect();
        variables
            .push(Both { array: Array::from_slice(&values)?, shadow: model.constant(&values) });
    }
    let new_tape = |_| Some(ModelledTape { tape: Tape::new(), id: model.new_tape() });
    let mut machine = Machine {
        tapes: (0..TAPES).map(new_tape).collect(),
        float: model.numbers.constant(0.75),
        model,
        variables,
        backward: None,
        graph: None,
        log: Log::default(),
        is_catching: false,
        counts,
    };
    let Ok(outcome) = catch_unwind(AssertUnwindSafe(|| machine.steps(&program.steps))) else {
        return disagreed("a panic", String::new());
    };
    outcome?;
    machine.variables.iter().try_for_each(|variable| machine.compare(variable))
}

fn is_close(got: &[f64], want: &[f64]) -> bool {
    let limit = TOLERANCE * want.iter().fold(1.0, |largest, it| it.abs().max(largest));
    got.len() == want.len() && got.iter().zip(want).all(|(got, want)| (got - want).abs() <= limit)
}

impl Machine<'_> {
    fn steps(&mut self, steps: &[Step]) -> Outcome {
        steps.iter().try_for_each(|step| self.step(step))
    }

    fn values(&self, numbers: &[Number]) -> Outcome<Vec<f64>> {
        let values = self.model.numbers.values(numbers);
        if values.iter().all(|it| it.abs() < LARGEST) { Ok(values) } else { Err(Stop::Diverged) }
    }

    fn compare(&self, both: &Both) -> Outcome {
        let got = both.array.detach().to_vec()?;
        let want = self.values(&both.shadow.now.numbers)?;
        if !is_close(&got, &want) {
            return disagreed("a wrong value", format!("got {got:?}, want {want:?}"));
        }
        Ok(())
    }

    fn len(&self, variable: Variable) -> usize {
        self.variables[variable].array.len()
    }

    fn set(&mut self, to: Variable, array: Array<f64>, shadow: Shadow) -> Outcome {
        self.values(&shadow.now.numbers)?;
        self.variables[to] = Both { array, shadow };
        Ok(())
    }

    /// Moves an array out of its variable, so that no clone of it is made.
    fn take(&mut self, x: Variable) -> Outcome<Array<f64>> {
        Ok(std::mem::replace(&mut self.variables[x].array, Array::zeros(0)?))
    }

    /// A step that does not fit where it stands does nothing, so any step can be dropped.
    fn step(&mut self, step: &Step) -> Outcome {
        let float = self.model.numbers.value(self.float);
        match *step {
            Step::Compute { how, to, a, b } => {
                let a = &self.variables[a];
                let b = &self.variables[b];
                let array = how.run(&a.array, &b.array, float)?;
                let shadow = self.model.compute(how, &a.shadow, &b.shadow, self.float);
                self.set(to, array, shadow)?;
            }
            Step::Write { how, x, a } => self.write(how, x, &self.variables[a].cloned())?,
            Step::Pair { x, y, a, b } => {
                let a = self.variables[a].cloned();
                let b = self.variables[b].cloned();
                if let Ok([x, y]) = self.variables.get_disjoint_mut([x, y]) {
                    launch(a.array.len(), pair(&a.array, &b.array, &mut x.array, &mut y.array))?;
                    self.model.write(Write::Wrap, &mut x.shadow, &a.shadow, self.float);
                    self.model.write(Write::Blend, &mut y.shadow, &b.shadow, self.float);
                    self.model.join_launch(&x.shadow, &y.shadow);
                }
            }
            Step::View { how, to, a } => {
                let len = self.len(to);

                let a = &self.variables[a];
                self.set(to, how.run(&a.array, len)?, a.shadow.view(how, len))?;
            }
            Step::Contiguous { to, a } => {
                let a = &self.variables[a];
                let shadow = match a.array.is_contiguous() {
                    true => a.shadow.cloned(),
                    false => self.model.copy_of_view(&a.shadow),
                };
                self.set(to, a.array.contiguous()?, shadow)?;
            }
            Step::Detach { to, a } => {
                let shadow = self.model.detach(&self.variables[a].shadow);
                self.set(to, self.variables[a].array.detach(), shadow)?;
            }
            Step::Swap { x, y } => self.variables.swap(x, y),
            Step::Mark { x } => {
                if let Some(tapes) = self.model.connected_by_marking(&self.variables[x].shadow) {
                    let shadow = self.model.mark(&self.variables[x].shadow, tapes);
                    let array = self.take(x)?.requires_grad();
                    self.set(x, array, shadow)?;
                }
            }
            Step::Read { how, a } => self.read(how, a)?,
            Step::Print { a } => drop(format!("{0} {0:?}", self.variables[a].array)),
            Step::NewTape { tape } => {
                if let Some(old) = &mut self.tapes[tape] {
                    *old = ModelledTape { tape: Tape::new(), id: self.model.new_tape() };
                }
            }
            Step::Backward { tape, loss, seed } => self.go_backward(tape, loss, seed),
            Step::AskAll => (0..self.variables.len()).try_for_each(|x| self.wrt(x).map(drop))?,
            Step::Gradient { to, of } => {
                if let Some(gradient) = self.wrt(of)? {
                    self.variables[to] = gradient;
                }
            }
            Step::ValueAndGradient { value, to, a, b } => {
                self.value_and_gradient(value, to, a, b)?
            }
            Step::Optimise { how, x } => {
                if let Some(gradient) = self.wrt(x)? {
                    self.write(how, x, &gradient)?;
                }
            }
            Step::Checkpoint(checkpoint) => self.checkpoint(checkpoint)?,
            Step::TakeFrame { to } => self.take_frame(to)?,
            Step::Capture { work, x, a } => self.capture(work, x, a)?,
            Step::Replay { x, a } => self.replay(x, a)?,
            Step::Panic if self.is_catching => resume_unwind(Box::new(OnPurpose)),
            Step::Panic => {}
            Step::Block { scope: Scope::Record { tape }, ref steps } => self.record(tape, steps)?,
            Step::Block { scope: Scope::Thread, ref steps } => self.on_thread(steps)?,
            Step::Block { scope: Scope::Catch, ref steps } => self.catch(steps)?,
        }
        Ok(())
    }

    fn write(&mut self, how: Write, x: Variable, a: &Both) -> Outcome {
        let x = &mut self.variables[x];
        let is_view = !x.array.is_contiguous();
        how.run(&mut x.array, &a.array, self.model.numbers.value(self.float))?;
        self.model.write(how, &mut x.shadow, &a.shadow, self.float);
        self.model.values[x.shadow.now.value].replaced_view = is_view;
        Ok(())
    }

    fn read(&mut self, how: Read, a: Variable) -> Outcome {
        let a = &self.variables[a];
        let got = how.run(&a.array)?;
        let want = self.values(&a.shadow.now.numbers[..1])?;
        if !is_close(&[got], &want) {
            return disagreed("a wrong value", format!("read {got}, want {want:?}"));
        }
        self.float = match how {
            Read::Detached => self.model.numbers.constant(want[0]),
            _ => self.model.read(&a.shadow),
        };
        Ok(())
    }

    fn record(&mut self, index: usize, steps: &[Step]) -> Outcome {
        let Some(ModelledTape { mut tape, id }) = self.tapes[index].take() else { return Ok(()) };
        self.model.start_recording(id);
        let result = catch_unwind(AssertUnwindSafe(|| tape.record(|| Ok(self.steps(steps)))));
        self.model.end_recording();
        self.tapes[index] = Some(ModelledTape { tape, id });
        result.unwrap_or_else(|payload| resume_unwind(payload))?
    }

    fn on_thread(&mut self, steps: &[Step]) -> Outcome {
        let context = Context { thread: self.model.tick(), recording: Vec::new() };
        let outer = std::mem::replace(&mut self.model.context, context);
        let result = std::thread::scope(|scope| scope.spawn(|| self.steps(steps)).join());
        self.model.context = outer;
        result.unwrap_or_else(|payload| resume_unwind(payload))
    }

    fn catch(&mut self, steps: &[Step]) -> Outcome {
        let was_catching = std::mem::replace(&mut self.is_catching, true);
        let result = catch_unwind(AssertUnwindSafe(|| self.steps(steps)));
        self.is_catching = was_catching;
        match result {
            Ok(outcome) => outcome,
            Err(payload) if payload.is::<OnPurpose>() => Ok(()),
            Err(payload) => resume_unwind(payload),
        }
    }
}
