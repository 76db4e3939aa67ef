//! Lists the commands of a closure.

use std::any::TypeId;
use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::replay::{Expected, RawGraph};
use super::{Command, Slot, StateArray};
use crate::executable::{Executable, Inputs, Journal};
use crate::memory::Buffer;
use crate::tape::{self, Epoch};
use crate::{Device, Error, RawArray, Result};

thread_local! {
    static CAPTURE: RefCell<Option<Box<Capture>>> = const { RefCell::new(None) };
}

/// Calls `act` with this thread's capture, if it is making one.
#[inline]
pub fn with_capture<R>(act: impl FnOnce(Option<&mut Capture>) -> R) -> R {
    CAPTURE.with_borrow_mut(|capture| act(capture.as_deref_mut()))
}

/// What a capture shares with its planned buffers.
#[derive(Default)]
struct Plan {
    is_finished: AtomicBool,
    /// The temporaries that nothing holds, by size.
    free: Mutex<FxHashMap<usize, Vec<Slot>>>,
}

impl Plan {
    fn free(&self) -> MutexGuard<'_, FxHashMap<usize, Vec<Slot>>> {
        self.free.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A buffer that will exist when a graph is replayed.
pub struct Planned {
    plan: Arc<Plan>,
    slot: Slot,
    /// The size, if the slot is a temporary.
    reusable: Option<usize>,
    /// The real buffer that its array had before the capture wrote it.
    original: Option<Arc<Buffer>>,
}

/// The number of a journal that each replay makes.
pub struct PlannedJournal(usize);

impl Planned {
    /// What an array that outlived its capture holds: as nothing ran, what it held before.
    pub fn stand_in(&self) -> Result<&Arc<Buffer>> {
        let cause = match (self.plan.is_finished.load(Relaxed), &self.original) {
            (true, Some(original)) => return Ok(original),
            (true, None) => "this array was made inside a capture, and has no contents outside it",
            (false, _) => {
                "a capture runs nothing, so its arrays cannot be read or moved; do that after a replay"
            }
        };
        Err(Error::Capture(cause.to_owned()))
    }
}

impl Drop for Planned {
    fn drop(&mut self) {
        if let Some(bytes) = self.reusable {
            self.plan.free().entry(bytes).or_default().push(self.slot);
        }
    }
}

pub(super) enum Source {
    State,
    Constant(Arc<Buffer>),
    Temporary(usize),
}

#[derive(Default)]
pub struct Capture {
    plan: Arc<Plan>,
    device: Option<Device>,
    slots: Vec<Source>,
    /// The slot of each constant, by its address.
    constants: FxHashMap<usize, Slot>,
    commands: Vec<Command>,
    journals: usize,
}

impl Capture {
    pub fn owns(&self, planned: &Planned) -> bool {
        Arc::ptr_eq(&self.plan, &planned.plan)
    }

    fn work_on(&mut self, device: Device) -> Result<()> {
        match *self.device.get_or_insert(device) {
            first if first == device => Ok(()),
            first => Err(Error::Capture(format!(
                "a graph runs on one device, not on {first} and {device}"
            ))),
        }
    }

    fn add_slot(&mut self, source: Source) -> Slot {
        self.slots.push(source);
        self.slots.len() - 1
    }

    /// A new temporary, perhaps in the place of another buffer.
    pub fn plan(
        &mut self,
        device: Device,
        bytes: usize,
        zeroed: bool,
        replaces: Option<&Arc<Buffer>>,
    ) -> Result<Arc<Buffer>> {
        self.work_on(device)?;
        let free = self.plan.free().get_mut(&bytes).and_then(Vec::pop);
        let slot = free.unwrap_or_else(|| self.add_slot(Source::Temporary(bytes)));
        self.commands.extend(zeroed.then_some(Command::Clear(slot)));
        let original = replaces
            .and_then(|old| old.as_planned().map_or(Some(old), |it| it.original.as_ref()))
            .cloned();
        Ok(Buffer::planned(
            Planned { plan: self.plan.clone(), slot, reusable: Some(bytes), original },
            device,
            bytes,
        ))
    }

    fn slot(&mut self, buffer: &Arc<Buffer>) -> Result<Slot> {
        self.work_on(buffer.device())?;
        let address = Arc::as_ptr(buffer).addr();
        match buffer.as_planned() {
            Some(planned) if self.owns(planned) => Ok(planned.slot),
            Some(planned) => self.slot(planned.stand_in()?),
            None if let Some(&slot) = self.constants.get(&address) => Ok(slot),
            None => {
                let slot = self.add_slot(Source::Constant(buffer.clone()));
                self.constants.insert(address, slot);
                Ok(slot)
            }
        }
    }

    pub fn copy(&mut self, to: &Arc<Buffer>, from: &Arc<Buffer>) -> Result<()> {
        let command = Command::Copy { to: self.slot(to)?, from: self.slot(from)? };
        self.commands.push(command);
        Ok(())
    }

    pub fn launch(&mut self, code: &'static Executable, inputs: Inputs) -> Result<()> {
        self.work_on(code.device)?;
        let slot =
            |buffer: &Option<&Arc<Buffer>>| buffer.map(|buffer| self.slot(buffer)).transpose();
        let arrays = inputs.arrays.iter().map(slot).collect::<Result<_>>()?;
        let new_journal = || {
            self.journals += 1;
            Journal::Planned(PlannedJournal(self.journals - 1))
        };
        let journal = match inputs.journal.map(|journal| journal.get_or_init(new_journal)) {
            Some(Journal::Planned(PlannedJournal(number))) => Some(*number),
            Some(_) => {
                return Err(Error::Capture(
                    "a capture goes backward only through what it recorded".to_owned(),
                ));
            }
            None => None,
        };
        self.commands.push(Command::Launch { code, params: inputs.params.into(), arrays, journal });
        Ok(())
    }

    /// Moves what the state's arrays ended with into the state's own slots, which come first.
    fn write_back(&mut self, ends: &[Arc<Buffer>]) -> Result<()> {
        let mut moves = Vec::new();
        for (to, end) in ends.iter().enumerate() {
            let mut from = self.slot(end)?;
            if from != to && from < ends.len() {
                // That slot may be overwritten before it is read, as after a swap.
                let aside = self.add_slot(Source::Temporary(end.bytes()));
                self.commands.push(Command::Copy { to: aside, from });
                from = aside;
            }
            moves.extend((from != to).then_some(Command::Copy { to, from }));
        }
        self.commands.extend(moves);
        Ok(())
    }
}

/// Puts the state back as it was, and ends the capture, also if the work panics.
struct Lent<'a, S> {
    state: &'a mut S,
    arrays: fn(&mut S) -> Vec<StateArray>,
    originals: Vec<(TypeId, RawArray)>,
    plan: Arc<Plan>,
}

impl<S> Drop for Lent<'_, S> {
    fn drop(&mut self) {
        CAPTURE.set(None);
        self.plan.is_finished.store(true, Relaxed);
        let arrays = (self.arrays)(self.state).into_iter();
        for ((element, array), (was, original)) in arrays.zip(self.originals.drain(..)) {
            // Otherwise the work has rearranged the state, and each array keeps its stand-in.
            if element == was {
                *array = original;
            }
        }
    }
}

/// The graph of what `work` does to `state`, whose `arrays` are left as they are.
pub fn capture<S>(
    state: &mut S,
    arrays: fn(&mut S) -> Vec<StateArray>,
    work: impl FnOnce(&mut S) -> Result<()>,
) -> Result<RawGraph> {
    refuse_nesting("made")?;
    let mut capture = Box::<Capture>::default();
    let (mut expected, mut originals) = (Vec::new(), Vec::new());
    for (element, array) in arrays(state) {
        capture.work_on(array.device())?;
        expected.push(Expected::of(element, array));
    }
    Expected::compare(&expected, &arrays(state), "at the start of the capture")?;
    for (element, array) in arrays(state) {
        let (slot, original) = (capture.add_slot(Source::State), Some(array.buffer.clone()));
        let planned = Planned { plan: capture.plan.clone(), slot, reusable: None, original };
        let buffer = Buffer::planned(planned, array.device(), array.buffer.bytes());
        // Before each replay the state is whatever it is, so to the work's tapes it has no past.
        let lineage = array.lineage.without_past();
        let stand_in = RawArray { buffer, shape: array.shape.clone(), view: None, lineage };
        originals.push((element, std::mem::replace(array, stand_in)));
    }

    let lent = Lent { state, arrays, originals, plan: capture.plan.clone() };
    CAPTURE.set(Some(capture));
    work(lent.state)?;
    let mut capture = CAPTURE.take().expect("it was set above");
    let ends = arrays(lent.state);
    Expected::compare(&expected, &ends, "at the end of the capture")?;
    let is_derived =
        ends.iter().map(|(_, array)| array.lineage.derived_at != Epoch::default()).collect();
    capture
        .write_back(&ends.into_iter().map(|(_, array)| array.buffer.clone()).collect::<Vec<_>>())?;
    drop(lent);

    let Capture { plan, device, slots, commands, journals, .. } = *capture;
    if Arc::strong_count(&plan) > 1 {
        let cause =
            "the capture wrote or kept an array that is not part of its state; add it to the state";
        return Err(Error::Capture(cause.to_owned()));
    }
    RawGraph::new(device.unwrap_or(Device::cpu()), expected, is_derived, slots, commands, journals)
}

/// A tape cannot see into a graph, and neither can another graph.
pub(super) fn refuse_nesting(action: &str) -> Result<()> {
    if with_capture(|capture| capture.is_some()) || tape::with_recording(|tape| tape.is_some()) {
        return Err(Error::Capture(format!(
            "a graph cannot be {action} during a capture or a tape's recording"
        )));
    }
    Ok(())
}
