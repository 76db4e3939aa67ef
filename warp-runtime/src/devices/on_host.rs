//! What the devices whose memory is the host's have in common.

use std::any::Any;

use wp_codegen::cpu::{Inputs, READ_AHEAD, Stop};
use wp_native::scratch;

use crate::PerArray;
use crate::backend::{Buffer, Buffers, Journal, Launch, Memory, Outcome, Owner};
use crate::error::{Error, Result};
use crate::host::{Allocation, fill_bytes};

/// Memory is mapped in multiples of this, on every system.
const PAGE: usize = 4096;

#[inline]
pub fn allocate(bytes: usize, zeroed: bool) -> Option<Memory> {
    Allocation::new(bytes.checked_add(READ_AHEAD)?, zeroed).map(Memory::Host)
}

/// # Safety
///
/// As for [`Backend::borrow`](crate::backend::Backend::borrow).
pub unsafe fn borrow(start: usize, bytes: usize, owner: Owner) -> Option<Memory> {
    let last = start + bytes - 1;
    if last / PAGE == (last + READ_AHEAD) / PAGE {
        return Some(Memory::Borrowed { start, _owner: owner });
    }
    // Generated code reads ahead, and the next page may not be mapped.
    let copy = Allocation::new(bytes + READ_AHEAD, false)?;
    // SAFETY: the caller vouches for the source, which is not the new allocation.
    unsafe { fill_bytes(copy.start(), Some(std::ptr::with_exposed_provenance(start)), bytes) };
    Some(Memory::Host(copy))
}

/// # Safety
///
/// As for [`Backend::fill`](crate::backend::Backend::fill).
pub unsafe fn fill(destination: &Buffer, source: Option<&Buffer>) -> Result<()> {
    let source = source.map(Buffer::on_host).transpose()?.map(<*mut u8>::cast_const);
    // SAFETY: the gate found that both have that size, and that nothing else has the destination.
    unsafe { fill_bytes(destination.on_host()?, source, destination.bytes()) };
    Ok(())
}

/// Calls `run` with the host's addresses for a launch, and interprets how it stopped.
#[inline]
pub fn launch(
    launch: Launch,
    buffers: Buffers,
    run: impl FnOnce(Inputs) -> Result<Result<(), Box<Stop>>>,
) -> Result<Outcome> {
    let mut arrays = PerArray::new();
    for buffer in buffers {
        arrays.push(buffer.map_or(Ok(std::ptr::null_mut()), |buffer| buffer.on_host())?);
    }
    let journal = launch.journal.map(|_| open_journal(launch)).transpose()?;
    let Err(stop) = run(Inputs { params: launch.params, arrays: &arrays, journal })? else {
        return Ok(Outcome::Done);
    };
    match *stop {
        Stop::WroteNan => Ok(Outcome::NeedsExactProducts),
        Stop::Fault(report) => Err(report.into()),
        Stop::Compile(error) => Err(error.into()),
        Stop::OutOfMemory => Err(no_room(launch)),
    }
}

#[cold]
fn no_room(launch: Launch) -> Error {
    Error::OutOfMemory(format!("the local arrays and loop state of `{}`", launch.code.name()))
}

impl Journal for scratch::Journal {
    fn bytes(&self) -> usize {
        // SAFETY: only the launch that made it appends, and that has returned.
        unsafe { self.bytes() }
    }
}

fn open_journal<'a>(launch: Launch<'a>) -> Result<&'a scratch::Journal> {
    let cell = launch.journal.expect("the launch has a journal");
    if cell.get().is_none() {
        let empty = scratch::Journal::new(launch.threads()).map_err(|_| no_room(launch))?;
        _ = cell.set(Box::new(empty));
    }
    let journal = cell.get().and_then(|journal| (&**journal as &dyn Any).downcast_ref());
    Ok(journal.expect(
        "the gate found that the journal is real, and an adjoint runs where its kernel did",
    ))
}
