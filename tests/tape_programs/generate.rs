//! Random programs. Each has the outline of a training loop, and its own few kinds of step, so that
//! some follow the rule throughout and others break it in one way many times.

use fastrand::Rng;

use crate::operations::{Compute, Read, View, Write};
use crate::program::{Captured, Checkpoint, Fault, Program, Scope, Step, TAPES, Variable};
use crate::rule::AMPLE;

const VARIABLES: usize = 8;
/// The variables of one element.
const LOSSES: [Variable; 2] = [6, 7];
const MAX_DEPTH: usize = 3;
/// From too small for any schedule, through some that need reruns, to ample.
const BUDGETS: [usize; 8] = [1000, 4500, 5000, 5500, 6000, 6500, 8000, AMPLE];

#[derive(Clone, Copy)]
enum Kind {
    Compute,
    Write,
    Overwrite,
    FromHost,
    Poke,
    Bits,
    Pair,
    View,
    Detach,
    Swap,
    Mark,
    Read,
    Gradient,
    Checkpoint,
    Graph,
    Round,
    Thread,
    Panic,
}

struct Generator {
    rng: Rng,
    lens: Vec<usize>,
    kinds: Vec<Kind>,
    /// The variable that was written last. Reading it often makes long chains.
    recent: Variable,
    /// The tapes that are recording.
    busy: Vec<usize>,
    depth: usize,
}

pub fn program(seed: u64) -> Program {
    use Kind::*;
    let mut rng = Rng::with_seed(seed);
    let long = [3, 4, 6, 18][rng.usize(..4)];
    let lens = vec![long, long, long, long, 2, 2, 1, 1];
    let mut kinds = vec![
        Overwrite, FromHost, FromHost, Poke, Bits, Pair, View, View, Detach, Swap, Mark, Read,
        Read, Gradient, Checkpoint, Checkpoint, Graph, Round, Round, Thread, Panic,
    ];
    let share = rng.usize(1..5);
    kinds.retain(|_| rng.usize(..6) < share);
    kinds.extend([Compute, Compute, Write, Write]);

    let marked = (0..VARIABLES).filter(|&x| x == 0 || rng.usize(..3) == 0);
    let mut steps: Vec<_> = marked.map(|x| Step::Mark { x }).collect();
    let mut generator = Generator { rng, lens, kinds, recent: 0, busy: Vec::new(), depth: 0 };
    let untidiness = generator.rng.usize(..4);
    for _ in 0..generator.rng.usize(1..5) {
        steps.extend(generator.steps(untidiness));
        steps.extend(generator.round(untidiness));
    }
    Program { lens: generator.lens, steps }
}

impl Generator {
    fn one_in(&mut self, n: usize) -> bool {
        self.rng.usize(..n) == 0
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    fn any(&mut self) -> Variable {
        let count = self.pick(&[4, VARIABLES]);
        self.rng.usize(..count)
    }

    fn source(&mut self) -> Variable {
        if self.rng.bool() { self.recent } else { self.any() }
    }

    /// A variable as long as `other`.
    fn like(&mut self, other: Variable) -> Variable {
        let alike: Vec<_> = (0..VARIABLES).filter(|&x| self.lens[x] == self.lens[other]).collect();
        self.pick(&alike)
    }

    /// A variable as long as `other`, to be written.
    fn target(&mut self, other: Variable) -> Variable {
        self.recent = self.like(other);
        self.recent
    }

    fn steps(&mut self, most: usize) -> Vec<Step> {
        (0..self.rng.usize(..=most)).flat_map(|_| self.step()).collect()
    }

    fn block(&mut self, scope: Scope, fill: impl FnOnce(&mut Self) -> Vec<Step>) -> Step {
        self.depth += 1;
        let steps = fill(self);
        self.depth -= 1;
        Step::Block { scope, steps }
    }

    fn free_tape(&mut self) -> usize {
        let free: Vec<_> = (0..TAPES).filter(|tape| !self.busy.contains(tape)).collect();
        if self.one_in(4) { self.pick(&free) } else { free[0] }
    }

    fn record(&mut self, tape: usize, fill: impl FnOnce(&mut Self) -> Vec<Step>) -> Step {
        self.busy.push(tape);
        let block = self.block(Scope::Record { tape }, fill);
        self.busy.pop();
        block
    }

    /// Records a loss, goes backward and uses the gradients, with stray steps in between.
    fn round(&mut self, strays: usize) -> Vec<Step> {
        let tape = self.free_tape();
        let loss = self.pick(&LOSSES);
        let mut steps = Vec::new();
        if self.one_in(3) || (self.depth > 0 && !self.one_in(4)) {
            steps.push(Step::NewTape { tape });
        }
        if self.one_in(3) {
            steps.push(self.record(tape, |this| this.steps(3)));
            steps.extend(self.steps(strays));
        }
        steps.push(self.record(tape, |this| {
            let mut steps = this.steps(5 - this.depth);
            let a = this.recent;
            steps.push(Step::Compute { how: Compute::Dot, to: loss, a, b: this.like(a) });
            if this.rng.bool() {
                steps.push(Step::Write { how: Write::Total, x: loss, a: this.any() });
            }
            steps
        }));
        if self.one_in(4) {
            steps.extend(self.steps(strays));
        }
        steps.push(match self.rng.usize(..12) {
            0 => Step::Backward { tape, loss: self.recent, seed: Some(self.like(self.recent)) },
            1 => Step::Backward { tape, loss: self.pick(&LOSSES), seed: None },
            _ => Step::Backward { tape, loss, seed: None },
        });
        steps.push(Step::AskAll);
        if self.depth > 0 {
            let of = self.pick(&[0, 0, self.recent]);
            steps.push(Step::Gradient { to: self.target(of), of });
        }
        for _ in 0..self.rng.usize(..3 - self.depth.min(1)) {
            let x = if self.rng.bool() { 0 } else { self.any() };
            steps.push(Step::Optimise { how: self.pick(&[Write::Sgd, Write::Descend]), x });
        }
        if self.one_in(4) {
            steps.extend(self.steps(strays));
            steps.push(Step::AskAll);
        }
        steps
    }

    fn compute(&mut self, ways: &[Compute]) -> Step {
        let how = self.pick(ways);
        let a = self.source();
        let is_broadcast = how != Compute::Tangent && self.one_in(5);
        let b = if is_broadcast { self.pick(&LOSSES) } else { self.like(a) };
        let to = self.target(if how == Compute::Dot { LOSSES[0] } else { a });
        Step::Compute { how, to, a, b }
    }

    fn write(&mut self, ways: &[Write]) -> Step {
        let how = self.pick(ways);
        let a = self.source();
        let like = if matches!(how, Write::Total | Write::Wrap) { self.any() } else { a };
        Step::Write { how, x: self.target(like), a }
    }

    fn view(&mut self) -> Vec<Step> {
        let a = self.source();
        let other = self.any();
        let how = self.pick(&[View::Clone, View::Clone, View::Flip, View::Tail, View::Broadcast]);
        let to = self.target(match how {
            View::Broadcast => other,
            View::Tail if self.lens[other] < self.lens[a] => other,
            _ => a,
        });
        let mut steps = vec![Step::View { how, to, a }];
        if self.one_in(3) {
            steps.push(Step::Contiguous { to: self.target(to), a: to });
        }
        steps
    }

    fn checkpoint(&mut self) -> Step {
        let a = self.source();
        let x = self.target(a);
        let fault = self.pick(&[Fault::Panics, Fault::PanicsInRerun, Fault::DiffersInRerun]);
        Step::Checkpoint(Checkpoint {
            how: self.pick(&[Write::Blend, Write::Blend, Write::Accumulate, Write::Evens]),
            x,
            a,
            steps: self.pick(&[1, 3, 10, 14, 18, 22]),
            budget: self.pick(&BUDGETS),
            replaces_state: self.one_in(3),
            logs_sine: self.rng.bool(),
            escapes_to: self.rng.bool().then(|| self.target(a)),
            fault: self.one_in(6).then_some(fault),
        })
    }

    fn graph(&mut self) -> Vec<Step> {
        let a = self.source();
        let work = self.pick(&[Captured::Blend, Captured::BlendBorrowed, Captured::Train]);
        let x = self.target(a);
        let capture = Step::Capture { work, x, a };
        match self.rng.usize(..4) {
            0 => vec![Step::Replay { x, a }],
            1 => vec![capture, Step::Replay { x: self.target(a), a: self.like(a) }],
            _ => vec![capture, Step::Replay { x, a }],
        }
    }

    fn panicking(&mut self) -> Vec<Step> {
        let mut steps = self.steps(2);
        if self.depth < MAX_DEPTH && self.rng.bool() {
            let tape = self.free_tape();
            steps.push(self.record(tape, Self::panicking));
        } else {
            steps.push(Step::Panic);
        }
        steps
    }

    fn step(&mut self) -> Vec<Step> {
        use Write::*;
        let kind = self.kinds[self.rng.usize(..self.kinds.len())];
        let a = self.source();
        let step = match kind {
            Kind::Round | Kind::Thread | Kind::Panic if self.depth >= MAX_DEPTH => return vec![],
            Kind::Compute => {
                use Compute::*;
                self.compute(&[Sin, Sin, Add, Add, Mul, Mul, Mul, Dot, Cumsum, Tangent, Zeros])
            }
            Kind::Write => self.write(&[Blend, Blend, Accumulate, Total, BlendFirst, Descend]),
            Kind::Overwrite => self.write(&[Wrap, Reverse, Evens, EvensThenOdds, AssignFirst]),
            Kind::FromHost if self.rng.bool() => self.compute(&[Compute::Scale, Compute::Upload]),
            Kind::FromHost => self.write(&[Scale, Fill, CopyFromSlice, Set]),
            Kind::Poke => self.write(&[Poke]),
            Kind::Bits => self.compute(&[Compute::Bits]),
            Kind::Pair => Step::Pair { x: self.target(a), y: self.target(a), a, b: self.like(a) },
            Kind::View => return self.view(),
            Kind::Detach => Step::Detach { to: self.target(a), a },
            Kind::Swap => Step::Swap { x: a, y: self.target(a) },
            Kind::Mark => Step::Mark { x: a },
            Kind::Read if self.one_in(6) => Step::Print { a },
            Kind::Read => {
                use Read::*;
                Step::Read { how: self.pick(&[Get, Item, ToVec, Iter, Index, Detached]), a }
            }
            Kind::Gradient if self.rng.bool() => Step::ValueAndGradient {
                value: self.pick(&LOSSES),
                to: self.target(a),
                a,
                b: self.like(a),
            },
            Kind::Gradient => Step::Gradient { to: self.target(a), of: a },
            Kind::Checkpoint if self.one_in(3) => Step::TakeFrame { to: self.target(a) },
            Kind::Checkpoint => self.checkpoint(),
            Kind::Graph => return self.graph(),
            Kind::Round => return self.round(0),
            Kind::Thread => self.block(Scope::Thread, |this| this.steps(3)),
            Kind::Panic => self.block(Scope::Catch, Self::panicking),
        };
        vec![step]
    }
}
