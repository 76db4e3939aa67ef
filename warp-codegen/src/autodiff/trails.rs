//! Keeps the state of a loop, so that its iterations can be visited last first.
//!
//! A trail that grows has a step for every iteration. So has a bounded one, if the loop is short.
//! Otherwise a bounded trail is a stack of *checkpoints*: the states of some iterations, each with
//! its number. The state that is wanted is reached by running the loop again from the top one:
//!
//! ```text
//! for wanted in (0..trips).rev():
//!     while top.iteration < wanted:
//!         run some iterations from the top's state, and push the result
//!     state = pop()
//! ```
//!
//! With `c` free steps, and no iteration run more than `r` times, `binomial(c + r, r)` iterations
//! can be reversed, and each run goes as far as the greatest such number allows. So 32 steps serve
//! 500 iterations at twice the forward work, and 50,000 at four times.

use std::sync::Arc;

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;

use super::LoopState;
use super::reverse::Reverse;
use crate::ir::{Block, Builder, Function, Loop, Op, Order, Prim, Slot, Trail, Value};
use crate::passes::Rewrite;

/// The memory that a bounded trail aims for, and the range of its steps.
const TRAIL_BYTES: usize = 1024;
const STEPS: [usize; 2] = [16, 128];

/// The loops whose results are kept in the trail of the loop around them. For each counter, that
/// loop's counter and the first column.
#[derive(Default)]
pub struct KeptResults(FxHashMap<Value, (Value, usize)>);

impl KeptResults {
    /// The loops of `kernel` that keep no state in `adjoint`, directly inside one that does.
    pub fn find(
        kernel: &Function,
        adjoint: &Function,
        trails: &FxHashMap<Value, Trail>,
    ) -> Option<Self> {
        fn visit(
            block: &Block,
            mut outer: Option<&mut (Value, usize)>,
            has_state: &impl Fn(&Loop) -> bool,
            kept: &mut KeptResults,
        ) {
            for inst in &block.insts {
                let Op::Loop(repeat) = &inst.op else {
                    inst.op
                        .blocks()
                        .iter()
                        .for_each(|inner| visit(inner, outer.as_deref_mut(), has_state, kept));
                    continue;
                };
                if let Some(next) = outer.as_deref_mut().filter(|_| !has_state(repeat)) {
                    kept.0.insert(repeat.counter, *next);
                    next.1 += repeat.carried.len() + 1;
                }
                let mut own = has_state(repeat).then_some((repeat.counter, repeat.carried.len()));
                visit(&repeat.body, own.as_mut(), has_state, kept);
            }
        }
        let (mut used, mut kept) = (EntitySet::new(), Self::default());
        adjoint.body.walk(&mut |op| {
            if let Op::Restore { slot, .. } = op {
                used.insert(slot.trail);
            }
        });
        visit(&kernel.body, None, &|repeat| used.contains(trails[&repeat.counter]), &mut kept);
        (!kept.0.is_empty()).then_some(kept)
    }
}

impl<'a> Reverse<'a> {
    /// Runs a loop forwards, and fills a new trail.
    pub(super) fn run_and_save(&mut self, repeat: &'a Loop) {
        let steps = (self.loop_state == LoopState::Bounded).then(|| {
            let values = &self.copier.source.values;
            let bytes: usize = repeat.carried.iter().map(|c| values.ty(c.init).bytes()).sum();
            let steps = (TRAIL_BYTES / bytes.max(1)).clamp(STEPS[0], STEPS[1]);
            steps.min(self.most_trips(repeat).max(1))
        });
        let trail = Arc::make_mut(&mut self.copier.build.signature).trails.push(steps);
        self.trails.insert(repeat.counter, trail);
        let head = self.copier.open_loop(repeat, &[]);
        let step = self.too_few_steps(repeat).map_or(head.counter, |steps| {
            let last = self.copier.build.index(steps - 1);
            self.copier.build.prim(Prim::Min, &[head.counter, last])
        });
        let state: Vec<_> = repeat.carried.iter().map(|c| self.copier.get(c.current)).collect();
        self.save(trail, step, &state);
        self.saving = Some(repeat.counter);
        self.block(&repeat.body);
        self.saving = None;
        self.copier.close_loop(repeat, head, &[]);
    }

    /// Where each result of `repeat` is kept, if they are, and the step.
    fn kept_results(&mut self, repeat: &'a Loop) -> Option<(Vec<(Value, Slot)>, Value)> {
        let &(outer, first) = self.kept.0.get(&repeat.counter)?;
        let (trail, results) =
            (self.trails[&outer], repeat.carried.iter().map(|carried| carried.result));
        let slots = (first..).map(|column| Slot { trail, column });
        Some((results.chain([repeat.trips]).zip(slots).collect(), self.copier.get(outer)))
    }

    pub(super) fn save_results(&mut self, repeat: &'a Loop) {
        if self.kept.0.get(&repeat.counter).is_some_and(|&(outer, _)| self.saving == Some(outer))
            && let Some((results, step)) = self.kept_results(repeat)
        {
            for (result, slot) in results {
                let value = self.copier.get(result);
                self.copier.build.save(slot, step, value);
            }
        }
    }

    pub(super) fn restore_results(&mut self, repeat: &'a Loop) {
        let Some((results, step)) = self.kept_results(repeat) else { return };
        for (result, slot) in results {
            // A loop that runs to its limit has no count of its own to keep.
            let value = self.copier.get(result);
            if result != repeat.trips || value != self.copier.get(repeat.limit) {
                let restored = self.copier.build.restore(self.copier.build.ty(value), slot, step);
                self.copier.set(result, restored);
            }
        }
    }

    fn most_trips(&self, repeat: &Loop) -> usize {
        self.copier.source.values.constant(repeat.limit).map_or(usize::MAX, |n| n.bits() as usize)
    }

    /// The steps of the loop's trail, if it may run more iterations than that.
    fn too_few_steps(&self, repeat: &Loop) -> Option<usize> {
        let steps = self.copier.build.signature.trails[self.trails[&repeat.counter]];
        steps.filter(|&steps| steps < self.most_trips(repeat))
    }

    fn save(&mut self, trail: Trail, step: Value, state: &[Value]) {
        for (column, &value) in state.iter().enumerate() {
            self.copier.build.save(Slot { trail, column }, step, value);
        }
    }

    fn restore(&mut self, repeat: &Loop, step: Value) -> Vec<Value> {
        let (trail, values) = (self.trails[&repeat.counter], &self.copier.source.values);
        let types = repeat.carried.iter().map(|carried| values.ty(carried.current)).enumerate();
        types
            .map(|(column, ty)| self.copier.build.restore(ty, Slot { trail, column }, step))
            .collect()
    }

    /// Where the number of each checkpoint's iteration is kept.
    fn numbers(&self, repeat: &Loop) -> Slot {
        Slot { trail: self.trails[&repeat.counter], column: repeat.carried.len() }
    }

    /// Whether the forward run found a step for every iteration.
    fn has_every_iteration(&mut self, repeat: &Loop, steps: usize) -> Value {
        let (trips, steps) = (self.copier.get(repeat.trips), self.copier.build.index(steps));
        self.copier.build.prim(Prim::Le, &[trips, steps])
    }

    /// The top step after the forward run, if the trail may be a stack of checkpoints.
    pub(super) fn top_of_trail(&mut self, repeat: &Loop) -> Option<Value> {
        let is_whole = self.has_every_iteration(repeat, self.too_few_steps(repeat)?);
        let (trips, numbers) = (self.copier.get(repeat.trips), self.numbers(repeat));
        let build = &mut self.copier.build;
        let [zero, one] = [0, 1].map(|number| build.index(number));
        build.save(numbers, zero, zero);
        let last = build.prim(Prim::Sub, &[trips, one]);
        Some(build.select(is_whole, last, zero))
    }

    /// Defines the loop's counter and state as they were in iteration `wanted`. Returns the next top.
    pub(super) fn restore_state(
        &mut self,
        repeat: &'a Loop,
        wanted: Value,
        top: Option<Value>,
    ) -> Option<Value> {
        let top = top.map(|top| self.replay_to(repeat, wanted, top));
        let state = self.restore(repeat, top.unwrap_or(wanted));
        self.enter(repeat, wanted, &state);
        let one = self.copier.build.index(1);
        top.map(|top| self.copier.build.prim(Prim::Sub, &[top, one]))
    }

    fn enter(&mut self, repeat: &Loop, iteration: Value, state: &[Value]) {
        self.copier.set(repeat.counter, iteration);
        self.copier.set_all(repeat.carried.iter().map(|carried| carried.current), state);
    }

    /// Pushes checkpoints until the top one is iteration `wanted`, and returns its step.
    fn replay_to(&mut self, repeat: &'a Loop, wanted: Value, top: Value) -> Value {
        let steps = self.too_few_steps(repeat).expect("only such a trail has a top");
        let (is_whole, numbers) = (self.has_every_iteration(repeat, steps), self.numbers(repeat));
        let build = &mut self.copier.build;
        let [zero, one, last, most] = [0, 1, steps - 1, usize::MAX].map(|n| build.index(n));
        let number = build.restore(build.ty(top), numbers, top);
        let is_short = build.prim(Prim::Lt, &[number, wanted]);
        let limit = build.select(is_short, most, zero);
        let limit = build.select(is_whole, zero, limit);

        let pushes = build.open_loop(limit, Order::Ascending, vec![top, number]);
        let (top, number) = (pushes.current[0], pushes.current[1]);
        let (free, distance) =
            (build.prim(Prim::Sub, &[last, top]), build.prim(Prim::Sub, &[wanted, number]));
        let length = run_length(build, free, distance);
        let state = self.restore(repeat, top);
        let state = self.run_again(repeat, number, length, state);

        let build = &mut self.copier.build;
        let (top, number) =
            (build.prim(Prim::Add, &[top, one]), build.prim(Prim::Add, &[number, length]));
        self.save(numbers.trail, top, &[&state[..], &[number]].concat());
        let is_short = self.copier.build.prim(Prim::Lt, &[number, wanted]);
        self.copier.build.close_loop(pushes, is_short, vec![top, number]).1[0]
    }

    /// The state after `length` iterations from `first` on, none of which is the loop's last.
    fn run_again(
        &mut self,
        repeat: &'a Loop,
        first: Value,
        length: Value,
        state: Vec<Value>,
    ) -> Vec<Value> {
        let head = self.copier.build.open_loop(length, Order::Ascending, state);
        let iteration = self.copier.build.prim(Prim::Add, &[first, head.counter]);
        self.enter(repeat, iteration, &head.current);
        self.block(&repeat.body);
        let (next, always) =
            (self.copier.get_all(&repeat.body.yields), self.copier.build.bool(true));
        self.copier.build.close_loop(head, always, next).1
    }
}

/// The greatest `binomial(free + r, r)` that is at most `distance`.
fn run_length(build: &mut Builder, free: Value, distance: Value) -> Value {
    let one = build.index(1);
    let head = build.open_loop(distance, Order::Ascending, vec![one]);
    let (length, r) = (head.current[0], build.prim(Prim::Add, &[head.counter, one]));
    let factor = build.prim(Prim::Add, &[free, r]);
    let product = build.prim(Prim::Mul, &[length, factor]);
    let longer = build.prim(Prim::Div, &[product, r]);
    let fits = build.prim(Prim::Le, &[longer, distance]);
    let next = build.select(fits, longer, length);
    build.close_loop(head, fits, vec![next]).1[0]
}
