//! The steps that take gradients, and judge them by the rule.

use wp::Gradients;
use wp::prelude::*;

use super::{Both, Machine, ModelledTape, Outcome, disagreed, is_close};
use crate::model::PassEvent;
use crate::operations::Compute;
use crate::program::Variable;
use crate::rule::Pass;

pub struct Backward {
    gradients: wp::Result<Gradients>,
    pass: Pass,
}

impl Machine<'_> {
    pub(super) fn go_backward(&mut self, tape: usize, loss: Variable, seed: Option<Variable>) {
        let Some(ModelledTape { tape, id }) = &self.tapes[tape] else { return };
        if self.model.tapes[*id].recordings.is_empty() {
            return;
        }
        let loss = &self.variables[loss];
        let seed = seed.map(|seed| &self.variables[seed]);
        let logged = self.log.steps_run();
        let gradients = match seed {
            Some(seed) => tape.backward_with(&loss.array, &seed.array),
            None => tape.backward(&loss.array),
        };
        self.counts.reruns += usize::from(self.log.steps_run() > logged);
        let mut pass = self.model.backward(*id, &loss.shadow, seed.map(|seed| &seed.shadow));
        pass.is_final |= seed.is_some() && !loss.array.is_contiguous();
        let event = PassEvent { time: self.model.tick(), is_ok: gradients.is_ok() };
        self.model.tapes[*id].passes.push(event);
        self.model.make_tapes_final();
        self.backward = Some(Backward { gradients, pass });
    }

    /// Asks the last backward pass for the gradient of `x`, if it has one, and judges the reply.
    pub(super) fn wrt(&mut self, variable: Variable) -> Outcome<Option<Both>> {
        let x = &self.variables[variable];
        let Some(Backward { gradients, pass }) = &self.backward else { return Ok(None) };
        if !x.shadow.has_gradient() {
            return Ok(None);
        }
        let verdict = self.model.verdict(pass, &x.shadow);
        let answers = verdict.answers.iter().map(|answer| self.values(answer));
        let answers = answers.collect::<Outcome<Vec<_>>>()?;
        let reply = match gradients {
            Ok(gradients) => gradients.wrt(&x.array).map_err(|error| error.to_string()),
            Err(error) => Err(format!("from `backward`: {error}")),
        };
        let array = match reply {
            Ok(array) => array,
            Err(_) if verdict.may_fail => {
                self.counts.refused += 1;
                return Ok(None);
            }
            Err(error) => return disagreed("a needless Err", format!("wrt {variable}: {error}")),
        };
        let got = array.detach().to_vec()?;
        let Some(right) = answers.iter().position(|answer| is_close(&got, answer)) else {
            let or_err = if verdict.may_fail { " or an Err" } else { "" };
            let details = format!("wrt {variable}: got {got:?}, want one of {answers:?}{or_err}");
            return disagreed("a wrong gradient", details);
        };
        let is_nonzero = got.iter().any(|&it| it != 0.0);
        self.counts.checked += 1;
        self.counts.nonzero += usize::from(is_nonzero);
        self.counts.second_order += usize::from(is_nonzero && pass.is_second_order);
        self.counts.open += usize::from(answers.iter().any(|answer| !is_close(&got, answer)));

        let shadow = self.model.gradient(&verdict.answers[right], &pass.inputs);
        let value = &mut self.model.values[shadow.now.value];
        value.seen_by.retain(|tape| pass.within.contains(tape));
        value.is_opaque = pass.is_final;
        Ok(Some(Both { array, shadow }))
    }

    pub(super) fn value_and_gradient(
        &mut self,
        value: Variable,
        to: Variable,
        a: Variable,
        b: Variable,
    ) -> Outcome {
        let a = &self.variables[a];
        let b = &self.variables[b];
        let f = |a: Array<f64>| Compute::Dot.run(&a.sin()?, &b.array, 0.0);
        let (found, gradient) = wp::value_and_gradient(f, &a.array)?;
        let sine = self.model.compute(Compute::Sin, &a.shadow, &a.shadow, self.float);
        let sum = self.model.compute(Compute::Dot, &sine, &b.shadow, self.float);
        let slopes = self.model.compute(Compute::Tangent, &a.shadow, &b.shadow, self.float).now;
        let shadow = self.model.gradient(&slopes.numbers, &[slopes.value]);
        self.model.make_tapes_final();
        self.set(value, found, sum)?;
        self.set(to, gradient, shadow)
    }
}
