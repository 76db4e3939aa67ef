//! Runs a graph's commands on a state: as one batch if the device has those, and otherwise one by one.

use std::any::TypeId;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::links::Effect;
use super::refuse_nesting;
use crate::PerArray;
use crate::array::StateArray;
use crate::backend::{Batch, Buffer, Command, Device, Journal};
use crate::error::{Error, Result};
use crate::shape::Shape;
use crate::stream::{Capture, Listed, Slot, Source, gate};

/// What an array of the state must be.
#[derive(PartialEq)]
pub(super) struct Expected {
    element: TypeId,
    shape: Shape,
    device: Device,
}

impl Expected {
    pub fn of(member: &StateArray) -> Self {
        Self {
            element: member.ty,
            shape: member.array.shape.clone(),
            device: member.array.device(),
        }
    }

    pub fn compare(expected: &[Self], state: &[StateArray], when: &str) -> Result<()> {
        if let Some(k) = state
            .iter()
            .position(|it| !it.array.is_contiguous() || it.array.lineage.live_tangent().is_some())
        {
            return Err(Error::Capture(format!(
                "array {k} of the state is a view or has a tangent {when}; make it `contiguous`, outside `jvp`"
            )));
        }
        let mut pairs = expected.iter().zip(state);
        let cause = match pairs.position(|(was, member)| *was != Self::of(member)) {
            _ if expected.len() != state.len() => {
                format!("{} arrays, and has {}", expected.len(), state.len())
            }
            Some(k) if expected[k].element != state[k].ty => {
                format!("another type as array {k} than it has")
            }
            Some(k) => {
                let (was, is) = (&expected[k], &state[k].array);
                format!(
                    "shape {:?} on {} as array {k}, and has {:?} on {}",
                    was.shape,
                    was.device,
                    is.shape,
                    is.device()
                )
            }
            None => return Ok(()),
        };
        Err(Error::Capture(format!("the state was captured with {cause} {when}")))
    }
}

/// Captured work on untyped arrays.
pub struct RawGraph {
    /// `None` if it has neither a state nor commands.
    device: Option<Device>,
    expected: Vec<Expected>,
    /// For each array of the state, what a replay does to its links, if it writes the array.
    effects: Vec<Option<Effect>>,
    /// The buffers of the slots that follow the state's.
    buffers: Vec<Arc<Buffer>>,
    commands: Vec<Listed>,
    journals: usize,
    /// Held during a replay, which has the temporaries to itself.
    built: Mutex<Option<Built>>,
}

/// The device's batch, if it has one, for a state at these addresses.
struct Built {
    addresses: PerArray<usize>,
    batch: Option<Box<dyn Batch>>,
}

type Journals = Vec<OnceLock<Box<dyn Journal>>>;

impl RawGraph {
    pub(super) fn new(
        capture: Capture,
        expected: Vec<Expected>,
        effects: Vec<Effect>,
    ) -> Result<Self> {
        let Capture { device, slots, commands, journals, .. } = capture;
        let buffer = |source| match source {
            Source::State => None,
            Source::Constant(buffer) => Some(Ok(buffer)),
            Source::Temporary(bytes) => Some(Buffer::allocate(device?, bytes, true).map(Arc::new)),
        };
        let buffers = slots.into_iter().filter_map(buffer).collect::<Result<_>>()?;
        let cells: Journals = (0..journals).map(|_| OnceLock::new()).collect();
        let mut is_written = vec![false; expected.len()];
        for command in &commands {
            for (k, slot) in command.slots.iter().enumerate() {
                if let Some(is_written) = slot.and_then(|slot| is_written.get_mut(slot)) {
                    *is_written |= command.action(&cells).writes(k);
                }
            }
        }
        let effects =
            effects.into_iter().zip(is_written).map(|(effect, is)| is.then_some(effect)).collect();
        Ok(Self { device, expected, effects, buffers, commands, journals, built: Mutex::new(None) })
    }

    /// Does to `state` what the captured work would.
    pub fn replay(&self, mut state: Vec<StateArray>) -> Result<()> {
        refuse_nesting("replayed")?;
        Expected::compare(&self.expected, &state, "now")?;
        let Some(device) = self.device else { return Ok(()) };
        for (member, _) in state.iter_mut().zip(&self.effects).filter(|it| it.1.is_some()) {
            member.array.unshare()?;
        }

        let mut built = self.built.lock().unwrap_or_else(PoisonError::into_inner);
        let buffer = |slot: Slot| {
            state.get(slot).map_or_else(|| &self.buffers[slot - state.len()], |it| &it.array.buffer)
        };
        // SAFETY: the state has the types that it was captured with. Commands write only temporaries,
        // which the lock guards, and arrays of the state, which are borrowed exclusively.
        let result = unsafe { self.run(device, &buffer, &mut built) };

        let effects: PerArray<_> =
            self.effects.iter().map(|it| Some(it.as_ref()?.apply(&state))).collect();
        for (member, effect) in state.iter_mut().zip(effects) {
            if let Some((sources, host_time)) = effect {
                member.array.lineage.write(Some(sources), None, None, host_time);
            }
        }
        result
    }

    /// # Safety
    ///
    /// Each slot's buffer has the type that it was listed with, and nothing else uses one that is written.
    unsafe fn run<'a>(
        &self,
        device: Device,
        buffer: &impl Fn(Slot) -> &'a Arc<Buffer>,
        built: &mut Option<Built>,
    ) -> Result<()> {
        let journals: Journals = (0..self.journals).map(|_| OnceLock::new()).collect();
        let state = 0..self.expected.len();
        let addresses = state.clone().map(|slot| buffer(slot).address()).collect::<Result<_>>()?;
        let is_current = |built: &Built| built.batch.is_none() || built.addresses == addresses;
        let built = match built.take().filter(is_current) {
            Some(current) => built.insert(current),
            None => {
                built.insert(Built { addresses, batch: self.build(device, buffer, &journals)? })
            }
        };
        if let Some(batch) = &built.batch {
            let shared = state.map(|slot| (&**buffer(slot), self.effects[slot].is_some()));
            // SAFETY: the batch was built for a state of these sizes at these addresses, which has just
            // been made writable where it is written, and `self` holds the rest.
            return unsafe { batch.run(&shared.collect::<PerArray<_>>()) };
        }
        for listed in &self.commands {
            let mut buffers = PerArray::new();
            listed.slots.iter().for_each(|slot| buffers.push(slot.map(buffer)));
            // SAFETY: the caller vouches for the buffers, and the journals are new.
            unsafe { gate::run(Command { action: listed.action(&journals), buffers: &buffers }) }?;
        }
        Ok(())
    }

    fn build<'a>(
        &self,
        device: Device,
        buffer: &impl Fn(Slot) -> &'a Arc<Buffer>,
        journals: &Journals,
    ) -> Result<Option<Box<dyn Batch>>> {
        let resolve = |listed: &Listed| listed.slots.iter().map(|slot| slot.map(buffer)).collect();
        let buffers: Vec<Vec<_>> = self.commands.iter().map(resolve).collect();
        let commands = self.commands.iter().zip(&buffers);
        let commands: Vec<_> = commands
            .map(|(listed, buffers)| Command { action: listed.action(journals), buffers })
            .collect();
        commands.iter().try_for_each(|&command| gate::check(command).map(drop))?;
        device.backend().batch(&commands)
    }
}
