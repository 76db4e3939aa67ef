//! The steps that capture and replay graphs.

use wp::prelude::*;
use wp::{Graph, launch};

use super::{Both, Machine, Outcome, disagreed};
use crate::model::Shadow;
use crate::numbers::Number;
use crate::operations::{Write, blend, descend, total};
use crate::program::{Captured, Variable};

pub struct ModelledGraph {
    graph: Graph<(Array<f64>, Array<f64>)>,
    work: Captured,
    borrowed: Shadow,
}

impl Machine<'_> {
    /// Runs `work` on the arrays of two variables as one state, unless they are views, which a graph
    /// does not take. In a recording, it must fail.
    fn with_graph_state<T>(
        &mut self,
        [x, a]: [Variable; 2],
        work: impl FnOnce(&mut (Array<f64>, Array<f64>)) -> wp::Result<T>,
    ) -> Outcome<Option<T>> {
        if x == a || [x, a].iter().any(|&it| !self.variables[it].array.is_contiguous()) {
            return Ok(None);
        }
        let mut state = (self.take(x)?, self.take(a)?);
        let result = work(&mut state);
        (self.variables[x].array, self.variables[a].array) = state;
        match result {
            Ok(_) if self.model.is_recording() => {
                disagreed("a graph in a recording", String::new())
            }
            Err(_) if self.model.is_recording() => Ok(None),
            result => Ok(Some(result?)),
        }
    }

    pub(super) fn capture(&mut self, work: Captured, x: Variable, a: Variable) -> Outcome {
        if work == Captured::Train && !self.variables[x].shadow.is_marked() {
            return Ok(());
        }
        let Both { array: operand, shadow: borrowed } = self.variables[a].cloned();
        let len = operand.len();
        let body = |(x, a): &mut (Array<f64>, Array<f64>)| match work {
            Captured::Blend => launch(len, blend(a, x)),
            Captured::BlendBorrowed => launch(len, blend(&operand, x)),
            Captured::Train => {
                let mut tape = Tape::new();
                let mut loss = Array::zeros(1)?;
                tape.record(|| launch(len, total(&x.mul(a.detach())?, &mut loss)))?;
                launch(len, descend(&tape.backward(&loss)?.wrt(x)?, x))
            }
        };
        if let Some(graph) = self.with_graph_state([x, a], |state| wp::capture(state, body))? {
            self.graph = Some(ModelledGraph { graph, work, borrowed });
        }
        Ok(())
    }

    pub(super) fn replay(&mut self, x: Variable, a: Variable) -> Outcome {
        let len = self.len(x);
        let fits = |graph: &mut ModelledGraph| graph.borrowed.now.numbers.len() == len;
        let Some(graph) = self.graph.take_if(fits) else { return Ok(()) };
        if self.with_graph_state([x, a], |state| graph.graph.replay(state))?.is_some() {
            let a = self.variables[a].shadow.clone();
            let x = &mut self.variables[x].shadow;
            match graph.work {
                Captured::Blend => self.model.write(Write::Blend, x, &a, self.float),
                Captured::BlendBorrowed => {
                    self.model.write(Write::Blend, x, &graph.borrowed, self.float);
                }
                Captured::Train => {
                    let numbers = &mut self.model.numbers;
                    let slope = |(&x, &a): (&Number, &Number)| {
                        let a = numbers.constant(numbers.value(a));
                        let product = numbers.mul(x, a);
                        let cosine = numbers.cos(product);
                        numbers.mul(cosine, a)
                    };
                    let slopes: Vec<_> =
                        x.now.numbers.iter().zip(&a.now.numbers).map(slope).collect();
                    let gradient = self.model.gradient(&slopes, &[x.now.value]);
                    self.model.write(Write::Descend, x, &gradient, self.float);
                }
            }
            self.counts.replays += 1;
        }
        self.graph = Some(graph);
        Ok(())
    }
}
