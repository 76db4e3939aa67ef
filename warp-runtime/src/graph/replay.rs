//! Runs a graph's commands on a state: as a CUDA graph on a GPU, and otherwise one by one.

use std::any::TypeId;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::capture::{Source, refuse_nesting};
use super::{Command, Slot, StateArray};
use crate::cuda::{self, Gpu, Prepared, Work};
use crate::device::Kind;
use crate::executable::{Code, Inputs};
use crate::launch::PerArray;
use crate::memory::Buffer;
use crate::tape::Epoch;
use crate::{Device, Error, RawArray, Result, Shape};

/// What an array of the state must be.
#[derive(PartialEq)]
pub(super) struct Expected {
    element: TypeId,
    shape: Shape,
    device: Device,
}

impl Expected {
    pub fn of(element: TypeId, array: &RawArray) -> Self {
        Self { element, shape: array.shape.clone(), device: array.device() }
    }

    pub fn compare(expected: &[Self], state: &[StateArray], when: &str) -> Result<()> {
        if let Some(k) = state
            .iter()
            .position(|(_, array)| !array.is_contiguous() || array.lineage.live_tangent().is_some())
        {
            return Err(Error::Capture(format!(
                "array {k} of the state is a view or has a tangent {when}; make it `contiguous`, outside `jvp`"
            )));
        }
        let mut pairs = expected.iter().zip(state);
        let cause =
            match pairs.position(|(was, (element, array))| *was != Self::of(*element, array)) {
                _ if expected.len() != state.len() => {
                    format!("{} arrays, and has {}", expected.len(), state.len())
                }
                Some(k) if expected[k].element != state[k].0 => {
                    format!("another type as array {k} than it has")
                }
                Some(k) => {
                    let (was, is) = (&expected[k], &state[k].1);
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
    device: Device,
    expected: Vec<Expected>,
    /// For each array of the state, whether a replay writes it, and whether from a marked array.
    is_written: Vec<bool>,
    is_derived: Vec<bool>,
    /// The buffers of the slots that follow the state's.
    buffers: Vec<Arc<Buffer>>,
    commands: Vec<Command>,
    journals: usize,
    /// Held during a replay, which has the temporaries to itself.
    built: Mutex<Option<Built>>,
}

/// The CUDA graph for a state at these addresses.
struct Built {
    addresses: PerArray<u64>,
    graph: cuda::Graph,
    _launches: Vec<Option<Prepared>>,
}

impl RawGraph {
    pub(super) fn new(
        device: Device,
        expected: Vec<Expected>,
        is_derived: Vec<bool>,
        slots: Vec<Source>,
        commands: Vec<Command>,
        journals: usize,
    ) -> Result<Self> {
        let buffer = |source| match source {
            Source::State => None,
            Source::Constant(buffer) => Some(Ok(buffer)),
            Source::Temporary(bytes) => Some(Buffer::allocate(device, bytes, true).map(Arc::new)),
        };
        let buffers = slots.into_iter().filter_map(buffer).collect::<Result<_>>()?;
        let is_written =
            (0..expected.len()).map(|slot| commands.iter().any(|it| it.writes(slot))).collect();
        Ok(Self {
            device,
            expected,
            is_written,
            is_derived,
            buffers,
            commands,
            journals,
            built: Mutex::new(None),
        })
    }

    /// Does to `state` what the captured work would.
    pub fn replay(&self, mut state: Vec<StateArray>) -> Result<()> {
        refuse_nesting("replayed")?;
        Expected::compare(&self.expected, &state, "now")?;
        for ((_, array), _) in
            state.iter_mut().zip(&self.is_written).filter(|(_, is_written)| **is_written)
        {
            array.unshare()?;
        }

        let mut built = self.built.lock().unwrap_or_else(PoisonError::into_inner);
        let buffer = |slot: Slot| {
            state.get(slot).map_or_else(|| &self.buffers[slot - state.len()], |it| &it.1.buffer)
        };
        // SAFETY: the state has the types, shapes and device that it was captured with, so every slot
        // has the size that its commands were listed for. Commands write only temporaries, which the
        // lock guards, and arrays of the state that have just been made writable.
        let result = unsafe {
            match self.device.0 {
                // A launch with a journal has to be waited for, which a CUDA graph cannot do.
                Kind::Cuda(ordinal) if self.journals == 0 => {
                    self.run_graph(Gpu::get(ordinal)?, &buffer, &mut built)
                }
                _ => self.run_list(&buffer),
            }
        };

        let inherited =
            state.iter().map(|(_, array)| array.lineage.derived_at).max().unwrap_or_default();
        for (k, (_, array)) in state.iter_mut().enumerate().filter(|&(k, _)| self.is_written[k]) {
            array.lineage.written(None, if self.is_derived[k] { Epoch::now() } else { inherited });
        }
        result
    }

    /// # Safety
    ///
    /// Each slot's buffer has its size and the graph's device, and nothing else uses one that is written.
    unsafe fn run_list<'a>(&self, buffer: &impl Fn(Slot) -> &'a Arc<Buffer>) -> Result<()> {
        let journals: Vec<_> = (0..self.journals).map(|_| OnceLock::new()).collect();
        // SAFETY: the caller vouches for the buffers, and each launch was sound when it was listed.
        self.commands.iter().try_for_each(|command| unsafe {
            match command {
                Command::Clear(slot) => buffer(*slot).clear(),
                Command::Copy { to, from } => buffer(*to).copy_from(buffer(*from)),
                Command::Launch { code, params, arrays, journal } => {
                    let arrays: PerArray<_> = arrays.iter().map(|slot| slot.map(buffer)).collect();
                    code.run(Inputs {
                        params,
                        arrays: &arrays,
                        journal: journal.map(|k| &journals[k]),
                    })
                    .map(drop)
                }
            }
        })
    }

    /// # Safety
    ///
    /// As for [`Self::run_list`].
    unsafe fn run_graph<'a>(
        &self,
        gpu: &'static Gpu,
        buffer: &impl Fn(Slot) -> &'a Arc<Buffer>,
        built: &mut Option<Built>,
    ) -> Result<()> {
        let state = (0..self.expected.len())
            .map(|slot| Ok((buffer(slot).on_gpu()?, self.is_written[slot])));
        let state: PerArray<_> = state.collect::<Result<_>>()?;
        let addresses: PerArray<_> = state.iter().map(|(memory, _)| memory.address).collect();
        let built = match built.take().filter(|built| built.addresses == addresses) {
            Some(current) => built.insert(current),
            None => built.insert(self.build(gpu, buffer, addresses)?),
        };
        // SAFETY: the graph was built for a state at these addresses, and `self` holds the rest.
        unsafe { built.graph.launch(state.iter().copied()) }
    }

    fn build<'a>(
        &self,
        gpu: &'static Gpu,
        buffer: &impl Fn(Slot) -> &'a Arc<Buffer>,
        addresses: PerArray<u64>,
    ) -> Result<Built> {
        let prepare = |command: &Command| match command {
            &Command::Launch { code, ref params, ref arrays, .. } if code.threads(params) > 0 => {
                let Code::Cuda(code) = &code.code else { unreachable!("a graph has one device") };
                let arrays: PerArray<_> = arrays.iter().map(|slot| slot.map(buffer)).collect();
                code.prepare(Inputs { params, arrays: &arrays, journal: None }, None).map(Some)
            }
            _ => Ok(None),
        };
        let launches = self.commands.iter().map(prepare).collect::<Result<Vec<_>>>()?;
        let mut work = Vec::new();
        for (command, launch) in self.commands.iter().zip(&launches) {
            work.extend(match *command {
                Command::Clear(slot) => Some(Work::Clear(buffer(slot).on_gpu()?)),
                Command::Copy { to, from } => {
                    Some(Work::Copy { to: buffer(to).on_gpu()?, from: buffer(from).on_gpu()? })
                }
                Command::Launch { .. } => launch.as_ref().map(Work::Launch),
            });
        }
        Ok(Built { addresses, graph: cuda::Graph::new(gpu, &work)?, _launches: launches })
    }
}
