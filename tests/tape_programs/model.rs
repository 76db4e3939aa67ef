//! What a program has done, array by array: what each value came from, and which tapes saw that.

use crate::numbers::{Formula, Number, Numbers};
use crate::operations::{Compute, View, Write};

/// A place in [`Model::values`]. Sources come before what is made from them.
pub type ValueId = usize;
/// A place in [`Model::tapes`].
pub type TapeId = usize;
/// Counts events.
pub type Time = usize;

/// The contents of an array between two writes.
#[derive(Default)]
pub struct Value {
    pub time: Time,
    pub sources: Vec<Source>,
    /// What it overwrote completely.
    pub replaced: Option<ValueId>,
    /// Whether that shows without looking at which elements a kernel stores to.
    pub is_plain_overwrite: bool,
    /// Whether it overwrote a view, which is copied first.
    pub replaced_view: bool,
    /// The tapes that saw it being made from its sources.
    pub seen_by: Vec<TapeId>,
    /// The tapes for which it is no optimiser's step.
    pub connected_for: Vec<TapeId>,
    pub origin: Origin,
    /// Whether even a tape that saw it need not follow it.
    pub is_opaque: bool,
    pub takes_float: bool,
    /// When floats from the host last came into the work that it was made from.
    pub float_time: Time,
    /// Whether the host made it, with no launch.
    pub is_from_host: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Origin {
    #[default]
    Computed,
    Marked,

    Gradient,
    Checkpoint,
}

#[derive(Clone, Copy)]
pub struct Source {
    pub value: ValueId,
    /// Whether it goes into a marked array, which may be an optimiser's step.
    pub is_stepped: bool,
}

/// A value, or a view of one.
#[derive(Clone)]
pub struct Contents {
    pub value: ValueId,
    pub numbers: Vec<Number>,
    pub is_broadcast: bool,
}

/// The model of an array.
#[derive(Clone)]
pub struct Shadow {
    pub now: Contents,
    /// What it held before, since it was marked or cloned. `None` if it is not marked.
    pub earlier: Option<Vec<Contents>>,
    /// Whether it began as a clone or a view of another array.
    pub is_clone: bool,
}

impl Shadow {
    fn unmarked(now: Contents) -> Self {
        Self { now, earlier: None, is_clone: false }
    }

    pub fn is_marked(&self) -> bool {
        self.earlier.is_some()
    }

    /// The rule does not say what `wrt` means for a broadcast view that has been written.
    pub fn has_gradient(&self) -> bool {
        self.earlier.as_ref().is_some_and(|earlier| !earlier.iter().any(|it| it.is_broadcast))
    }

    pub fn view(&self, how: View, len: usize) -> Self {
        let now = Contents {
            value: self.now.value,
            numbers: how.model(&self.now.numbers, len),
            is_broadcast: self.now.is_broadcast || how == View::Broadcast,
        };
        Self { now, earlier: self.is_marked().then(Vec::new), is_clone: true }
    }

    pub fn cloned(&self) -> Self {
        self.view(View::Clone, self.now.numbers.len())
    }

    fn source(&self, is_stepped: bool) -> Source {
        Source { value: self.now.value, is_stepped }
    }
}

#[derive(Default)]
pub struct TapeHistory {
    pub recordings: Vec<Recording>,
    pub passes: Vec<PassEvent>,
    /// Whether it has recorded a checkpoint that failed, or whose reruns would.
    pub has_failed: bool,
    /// Whether it has recorded a checkpoint or a backward pass, so that its gradients need have no
    /// derivative.
    pub is_final: bool,
}

pub struct Recording {
    pub start: Time,
    pub end: Time,
    pub thread: usize,
    /// The tapes that were recording around it.
    pub within: Vec<TapeId>,
}

/// A call of `backward`.
pub struct PassEvent {
    pub time: Time,
    pub is_ok: bool,
}

pub struct HostRead {
    pub time: Time,
    pub value: ValueId,
    pub thread: usize,
}

/// Where the running step is.
#[derive(Default)]
pub struct Context {
    pub thread: usize,
    /// The tapes that are recording on this thread, outermost first.
    pub recording: Vec<TapeId>,
}

#[derive(Default)]
pub struct Model {
    pub numbers: Numbers,
    pub values: Vec<Value>,
    pub tapes: Vec<TapeHistory>,
    pub reads: Vec<HostRead>,
    pub context: Context,
    clock: Time,
}

impl Model {
    pub fn tick(&mut self) -> Time {
        self.clock += 1;
        self.clock
    }

    pub fn is_recording(&self) -> bool {
        !self.context.recording.is_empty()
    }

    pub fn new_tape(&mut self) -> TapeId {
        self.tapes.push(TapeHistory::default());
        self.tapes.len() - 1
    }

    pub fn start_recording(&mut self, tape: TapeId) {
        let recording = Recording {
            start: self.tick(),
            end: Time::MAX,
            thread: self.context.thread,
            within: self.context.recording.clone(),
        };
        self.tapes[tape].recordings.push(recording);
        self.context.recording.push(tape);
    }

    pub fn end_recording(&mut self) {
        let end = self.tick();
        let tape = self.context.recording.pop().expect("a tape is recording");
        self.tapes[tape].recordings.last_mut().expect("it has started").end = end;
    }

    pub fn fail_tapes(&mut self) {
        self.context.recording.iter().for_each(|&tape| self.tapes[tape].has_failed = true);
    }

    pub fn make_tapes_final(&mut self) {
        self.context.recording.iter().for_each(|&tape| self.tapes[tape].is_final = true);
    }

    /// A new value, which the tapes that are recording see.
    fn contents(&mut self, numbers: Vec<Number>, value: Value) -> Contents {
        let time = self.tick();
        let stale = value.replaced.filter(|_| !value.is_plain_overwrite);
        let sources = value.sources.iter().map(|source| source.value).chain(stale);
        let inherited = sources.map(|source| self.values[source].float_time);
        let float_time = if value.takes_float { time } else { inherited.max().unwrap_or(0) };
        let seen_by = self.context.recording.clone();
        self.values.push(Value { time, float_time, seen_by, ..value });
        Contents { value: self.values.len() - 1, numbers, is_broadcast: false }
    }

    pub fn constant(&mut self, values: &[f64]) -> Shadow {
        let numbers = values.iter().map(|&value| self.numbers.constant(value)).collect();
        Shadow::unmarked(self.contents(numbers, Value::default()))
    }

    /// It is no recorded work, so no tape sees it.
    pub fn detach(&mut self, a: &Shadow) -> Shadow {
        let detached = self.constant(&self.numbers.values(&a.now.numbers));
        self.values[detached.now.value].seen_by.clear();
        detached
    }

    pub fn compute(&mut self, how: Compute, a: &Shadow, b: &Shadow, float: Number) -> Shadow {
        let numbers = how.model(&mut self.numbers, &a.now.numbers, &b.now.numbers, float);
        let sources = [a.source(false), b.source(false)][..how.operands()].to_vec();
        let is_opaque = how == Compute::Bits;
        let is_from_host = sources.is_empty();
        let value = Value {
            sources,
            is_opaque,
            is_from_host,
            takes_float: how.takes_float(),
            ..Value::default()
        };
        Shadow::unmarked(self.contents(numbers, value))
    }

    /// An unmarked copy of `a`.
    pub fn copy(&mut self, a: &Shadow) -> Shadow {
        let value = Value { sources: vec![a.source(false)], ..Value::default() };
        Shadow::unmarked(self.contents(a.now.numbers.clone(), value))
    }

    /// What `contiguous` makes of a view. Every tape follows that of a marked one outside a recording,
    /// unless a recording made its contents.
    pub fn copy_of_view(&mut self, a: &Shadow) -> Shadow {
        match a.is_marked() && !self.is_recording() && self.values[a.now.value].seen_by.is_empty() {
            true => Shadow::unmarked(a.now.clone()),
            false => self.copy(a),
        }
    }

    pub fn write(&mut self, how: Write, x: &mut Shadow, a: &Shadow, float: Number) {
        if how == Write::Poke {
            // It lends the element to the host, which may read it too.
            self.read(x);
        }
        let is_marked = x.is_marked();
        let mut on_its_way =
            |it: &Shadow| if is_marked { self.stepped(it) } else { it.now.numbers.clone() };
        let before = on_its_way(x);
        let operand = on_its_way(a);
        let mut numbers = how.model(&mut self.numbers, &before, &operand, float);
        if is_marked {
            numbers = self.numbers.linked(&numbers, Formula::Input);
        }
        let mut value = Value { takes_float: how.takes_float(), ..Value::default() };
        match how.replaces_all(numbers.len()) {
            true => value.replaced = Some(x.now.value),
            false => value.sources.push(x.source(is_marked)),
        }
        value.sources.extend(how.reads_operand().then(|| a.source(is_marked)));
        value.connected_for = self.context.recording.clone();

        value.is_plain_overwrite = matches!(how, Write::Wrap | Write::Fill | Write::CopyFromSlice);
        value.is_opaque = how == Write::Poke;
        value.is_from_host = matches!(how, Write::Poke | Write::CopyFromSlice);
        let now = self.contents(numbers, value);
        let old = std::mem::replace(&mut x.now, now);
        if let Some(earlier) = &mut x.earlier {
            earlier.push(old);
        }
    }

    /// One launch wrote both, so each is work that took whatever floats the other did.
    pub fn join_launch(&mut self, x: &Shadow, y: &Shadow) {
        let outputs = [x.now.value, y.now.value];
        let [first, second] = outputs.map(|output| self.values[output].float_time);
        outputs.into_iter().for_each(|output| self.values[output].float_time = first.max(second));
    }

    pub fn mark(&mut self, x: &Shadow, connected_for: Vec<TapeId>) -> Shadow {
        let numbers = self.stepped(x);
        let numbers = self.numbers.linked(&numbers, Formula::Input);
        let sources = vec![x.source(true)];
        let value = Value { sources, connected_for, origin: Origin::Marked, ..Value::default() };
        Shadow { now: self.contents(numbers, value), earlier: Some(Vec::new()), is_clone: false }
    }

    /// The numbers of `a`, on their way into the next value, which is a marked array's.
    fn stepped(&mut self, a: &Shadow) -> Vec<Number> {
        let write = self.values.len();
        self.numbers.linked(&a.now.numbers, |source| Formula::Stepped { source, write })
    }

    /// An array of `numbers`, which came from a backward pass that read `from`.
    pub fn gradient(&mut self, numbers: &[Number], from: &[ValueId]) -> Shadow {
        let numbers = self.numbers.linked(numbers, Formula::Gradient);
        let sources = from.iter().map(|&value| Source { value, is_stepped: false }).collect();
        let value = Value { sources, origin: Origin::Gradient, ..Value::default() };
        Shadow::unmarked(self.contents(numbers, value))
    }

    /// The first element of `a`, as the host reads it without `detach`.
    pub fn read(&mut self, a: &Shadow) -> Number {
        let read = self.reads.len();
        let time = self.tick();
        self.reads.push(HostRead { time, value: a.now.value, thread: self.context.thread });
        self.numbers.linked(&a.now.numbers[..1], |source| Formula::Read { source, read })[0]
    }
}
