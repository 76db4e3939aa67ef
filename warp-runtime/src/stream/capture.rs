//! Lists commands in the place of running them.
//!
//! A buffer that is made during a capture is *planned*: it is only the number of a *slot*, which is
//! free for another buffer of its size once it is dropped. A slot is one of
//!
//! - the *state*: whichever buffer that array has when the list is replayed;
//! - a *constant*: a real buffer that the work only read, which the list shares;
//! - a *temporary*, which the list's owner allocates.

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rustc_hash::FxHashMap;

use crate::backend::{
    Action, Buffer, Command, Deferred, Device, Executable, Journal, Launch, Product,
};
use crate::error::{Error, Result};

pub type Slot = usize;

pub enum Source {
    State,
    Constant(Arc<Buffer>),
    Temporary(usize),
}

/// A [`Command`] that is kept for later, with slots in the place of its buffers.
pub struct Listed {
    action: ListedAction,
    pub slots: Box<[Option<Slot>]>,
}

enum ListedAction {
    Launch { code: Arc<Executable>, params: Box<[u64]>, journal: Option<usize> },
    Fill,
    Multiply(Box<Product>),
}

impl Listed {
    /// What it does, given a cell for each of the list's journals.
    #[inline]
    pub fn action<'a>(&'a self, journals: &'a [OnceLock<Box<dyn Journal>>]) -> Action<'a> {
        match &self.action {
            ListedAction::Launch { code, params, journal } => {
                Action::Launch(Launch { code, params, journal: journal.map(|k| &journals[k]) })
            }
            ListedAction::Fill => Action::Fill,
            ListedAction::Multiply(product) => Action::Multiply(product),
        }
    }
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

/// A buffer that will exist when the list is replayed.
struct Planned {
    plan: Arc<Plan>,
    slot: Slot,
    /// The size, if the slot is a temporary.
    reusable: Option<usize>,
    /// The real buffer that its array had before the capture wrote it.
    original: Option<Arc<Buffer>>,
}

impl Deferred for Planned {
    /// As nothing ran, an array that outlived its capture holds what it held before.
    fn stand_in(&self) -> Result<&Arc<Buffer>> {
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

/// A journal that each replay makes.
struct PlannedJournal {
    plan: Arc<Plan>,
    number: usize,
}

impl Journal for PlannedJournal {
    fn bytes(&self) -> usize {
        0
    }
}

pub(super) fn is_planned(journal: &OnceLock<Box<dyn Journal>>) -> bool {
    journal.get().is_some_and(|journal| (&**journal as &dyn Any).is::<PlannedJournal>())
}

#[derive(Default)]
pub struct Capture {
    plan: Arc<Plan>,
    /// The slot of each constant, by its id.
    constants: FxHashMap<u64, Slot>,
    pub device: Option<Device>,
    pub slots: Vec<Source>,
    pub commands: Vec<Listed>,
    pub journals: usize,
}

impl Capture {
    pub fn owns(&self, buffer: &Buffer) -> bool {
        buffer.as_deferred().is_some_and(|planned: &Planned| Arc::ptr_eq(&self.plan, &planned.plan))
    }

    /// Lets the arrays that outlive it read their stand-ins.
    pub fn finish(&self) {
        self.plan.is_finished.store(true, Relaxed);
    }

    /// Whether anything still holds a buffer or a journal that it planned.
    pub fn is_referred_to(&self) -> bool {
        Arc::strong_count(&self.plan) > 1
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

    /// The next slot of the state, which `original` has now. Those come before all others.
    pub fn plan_state(&mut self, original: &Arc<Buffer>) -> Result<Arc<Buffer>> {
        self.work_on(original.device())?;
        let planned = Planned {
            plan: self.plan.clone(),
            slot: self.add_slot(Source::State),
            reusable: None,
            original: Some(original.clone()),
        };
        Buffer::deferred(planned, original.device(), original.bytes())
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
        zeroed.then(|| self.push(ListedAction::Fill, [Some(slot)].into())).transpose()?;
        let original = replaces
            .and_then(|old| {
                old.as_deferred().map_or(Some(old), |it: &Planned| it.original.as_ref())
            })
            .cloned();
        let planned = Planned { plan: self.plan.clone(), slot, reusable: Some(bytes), original };
        Buffer::deferred(planned, device, bytes)
    }

    fn slot(&mut self, buffer: &Arc<Buffer>) -> Result<Slot> {
        self.work_on(buffer.device())?;
        match buffer.as_deferred::<Planned>() {
            Some(planned) if self.owns(buffer) => Ok(planned.slot),
            Some(planned) => self.slot(planned.stand_in()?),
            None if let Some(&slot) = self.constants.get(&buffer.id()) => Ok(slot),
            None => {
                let slot = self.add_slot(Source::Constant(buffer.clone()));
                self.constants.insert(buffer.id(), slot);
                Ok(slot)
            }
        }
    }

    fn push(&mut self, action: ListedAction, slots: Box<[Option<Slot>]>) -> Result<()> {
        crate::host::make_room(&mut self.commands, "the commands of a graph")?;
        self.commands.push(Listed { action, slots });
        Ok(())
    }

    pub(super) fn list(&mut self, command: Command) -> Result<()> {
        let slot =
            |buffer: &Option<&Arc<Buffer>>| buffer.map(|buffer| self.slot(buffer)).transpose();
        let slots = command.buffers.iter().map(slot).collect::<Result<_>>()?;
        let action = match command.action {
            Action::Fill => ListedAction::Fill,
            Action::Multiply(product) => ListedAction::Multiply(Box::new(product.clone())),
            Action::Launch(Launch { code, params, journal }) => {
                self.work_on(code.device)?;
                let journal = journal.map(|journal| self.journal(journal)).transpose()?;
                ListedAction::Launch { code: code.clone(), params: params.into(), journal }
            }
        };
        self.push(action, slots)
    }

    fn journal(&mut self, cell: &OnceLock<Box<dyn Journal>>) -> Result<usize> {
        let journal = cell.get_or_init(|| {
            self.journals += 1;
            Box::new(PlannedJournal { plan: self.plan.clone(), number: self.journals - 1 })
        });
        match (&**journal as &dyn Any).downcast_ref::<PlannedJournal>() {
            Some(journal) if Arc::ptr_eq(&journal.plan, &self.plan) => Ok(journal.number),
            _ => {
                Err(Error::Capture("a capture goes backward only through what it recorded".into()))
            }
        }
    }

    /// Moves what the state's arrays ended with into the state's own slots.
    pub fn write_back(&mut self, ends: &[Arc<Buffer>]) -> Result<()> {
        let mut moves = Vec::new();
        for (to, end) in ends.iter().enumerate() {
            let mut from = self.slot(end)?;
            if from != to && from < ends.len() {
                // That slot may be overwritten before it is read, as after a swap.
                let aside = self.add_slot(Source::Temporary(end.bytes()));
                self.push(ListedAction::Fill, [Some(aside), Some(from)].into())?;
                from = aside;
            }
            moves.extend((from != to).then_some([Some(to), Some(from)]));
        }
        moves.into_iter().try_for_each(|slots| self.push(ListedAction::Fill, slots.into()))
    }
}
