//! The steps that run checkpoints, and take the arrays that escape from them.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};

use wp::prelude::*;

use super::{Both, Machine, OnPurpose, Outcome, disagreed};
use crate::model::{Origin, Shadow};
use crate::operations::{Compute, Write};
use crate::program::{Checkpoint, Fault, Variable};
use crate::rule::AMPLE;

struct Frame {
    step: usize,
    array: Array<f64>,
}

/// What the steps of a checkpoint have logged, and the model of the forward run's frames.
#[derive(Default)]
pub struct Log {
    frames: Arc<Mutex<Vec<Frame>>>,
    shadows: Vec<Shadow>,
}

impl Log {
    pub fn steps_run(&self) -> usize {
        self.frames.lock().unwrap().len()
    }
}

impl Machine<'_> {
    pub(super) fn checkpoint(&mut self, checkpoint: Checkpoint) -> Outcome {
        let Checkpoint { how, x, a, steps, budget, replaces_state, logs_sine, escapes_to, fault } =
            checkpoint;
        let Both { array: operand, shadow: operand_shadow } = self.variables[a].cloned();
        self.log = Log::default();
        let frames = Arc::downgrade(&self.log.frames);
        let has_run = Mutex::new(vec![false; steps]);
        let step = move |step: usize, x: &mut Array<f64>| {
            let is_rerun = std::mem::replace(&mut has_run.lock().unwrap()[step], true);
            match fault {
                Some(Fault::Panics) if step == steps / 2 => resume_unwind(Box::new(OnPurpose)),
                Some(Fault::PanicsInRerun) if is_rerun => resume_unwind(Box::new(OnPurpose)),
                Some(Fault::DiffersInRerun) if is_rerun => Write::Descend.run(x, &operand, 0.0)?,
                _ => how.run(x, &operand, 0.0)?,
            }
            if replaces_state {
                *x = x.sin()?;
            }
            let array = if logs_sine { x.sin()? } else { x.clone() };
            if let Some(frames) = frames.upgrade() {
                frames.lock().unwrap().push(Frame { step, array });
            }
            Ok(())
        };
        let state = &mut self.variables[x];
        let run = || wp::checkpoint(&mut state.array, steps, budget, step);
        let result = match catch_unwind(AssertUnwindSafe(run)) {
            Ok(result) => result.map_err(|error| error.to_string()),
            // With no tape, it is a plain loop.
            Err(payload) if payload.is::<OnPurpose>() && !self.model.is_recording() => {
                Err(String::new())
            }
            Err(payload) => resume_unwind(payload),
        };

        // Those that came before a failure still ran.
        let first = self.model.values.len();
        for _ in 0..self.log.steps_run() {
            let state = &mut state.shadow;
            self.model.write(how, state, &operand_shadow, self.float);
            if replaces_state {
                *state = self.model.compute(Compute::Sin, state, state, self.float);
            }
            self.log.shadows.push(match logs_sine {
                true => self.model.compute(Compute::Sin, state, state, self.float),
                false => state.cloned(),
            });
        }
        self.model.values[first..].iter_mut().for_each(|value| value.origin = Origin::Checkpoint);
        self.model.make_tapes_final();
        if fault.is_some() || result.is_err() {
            self.model.fail_tapes();
        }
        if let Err(error) = result {
            return self.after_failed_checkpoint(checkpoint, error);
        }
        if let Some(to) = escapes_to {
            let array = self.log.frames.lock().unwrap()[steps / 2].array.clone();
            self.set(to, array, self.log.shadows[steps / 2].clone())?;
        }
        // A rerun that differs logs frames that the model does not have.
        if fault.is_some() {
            self.log = Log::default();
        }
        Ok(())
    }

    fn after_failed_checkpoint(&mut self, checkpoint: Checkpoint, error: String) -> Outcome {
        let recording = &self.model.context.recording;
        let is_tight = !recording.is_empty() && checkpoint.budget < AMPLE;
        if checkpoint.fault != Some(Fault::Panics) && recording.len() < 2 && !is_tight {
            return disagreed("a needless Err", format!("from `checkpoint`: {error}"));
        }
        self.counts.failed_checkpoints += 1;

        // Nothing is promised of the state.
        self.log = Log::default();
        let len = self.len(checkpoint.x);
        let shadow = self.model.constant(&vec![0.0; len]);
        self.set(checkpoint.x, Array::zeros(len)?, shadow)
    }

    pub(super) fn take_frame(&mut self, to: Variable) -> Outcome {
        let frames = Arc::clone(&self.log.frames);
        let frames = frames.lock().unwrap();
        let Some(frame) = frames.last().filter(|it| it.array.len() == self.len(to)) else {
            return Ok(());
        };
        let mut shadow = self.log.shadows[frame.step].clone();
        if frames.len() > self.log.shadows.len() {
            shadow = self.model.copy(&shadow);
            self.model.values[shadow.now.value].is_opaque = true;
        }
        self.set(to, frame.array.clone(), shadow)
    }
}
