//! What generated code leaves to Rust.
//!
//! The code stores a job's operands in its frame, each as a *column* of lanes, and calls [`perform`]
//! through a stub that keeps every register. So a job on a rare path costs the usual path nothing.

use wp_native::scratch::{grow_trail, journal_push, journal_read};

use super::frame::Header;
use crate::ir::{Const, Prim, Scalar};
use crate::simd::RegType;

pub enum Task {
    /// Computes a primitive.
    Evaluate(Prim),
    /// Makes this trail as long as the operand, and tells whether it could.
    GrowTrail(usize),
    /// Takes each lane's thread and value.
    JournalWrite,
    /// Takes each lane's thread and position.
    JournalRead,
    /// Takes the group's first thread, a bit for each lane that failed, and then the details.
    Report,
}

/// A value in the frame. A lane takes at least 32 bits, and an integer is extended to fill it.
#[derive(Clone, Copy)]
pub struct Column {
    pub offset: usize,
    pub ty: RegType,
}

pub struct Job {
    pub task: Task,
    pub lanes: usize,
    pub operands: Vec<Column>,
    pub result: Option<Column>,
}

/// The frame of the code that is waiting for a job, which holds that job's columns.
struct Columns(*mut u8);

impl Columns {
    /// Where `lane` of `column` lies, and whether it takes 64 bits.
    #[inline]
    fn place(&self, column: Column, lane: usize) -> (*mut u8, bool) {
        let bytes = column.ty.scalar.bytes().max(4);
        let lane = if column.ty.varying { lane } else { 0 };
        (self.0.wrapping_add(column.offset + lane * bytes), bytes == 8)
    }

    #[inline]
    fn get(&self, column: Column, lane: usize) -> Const {
        let (at, is_long) = self.place(column, lane);
        // SAFETY: the column is in the frame and aligned, and the code has just written it.
        let bits = unsafe { if is_long { *at.cast() } else { u64::from(*at.cast::<u32>()) } };
        Const::from_bits(column.ty.scalar, bits)
    }

    #[inline]
    fn set(&self, column: Column, lane: usize, value: Const) {
        let (at, is_long) = self.place(column, lane);
        let bits = value.as_int() as u64;
        // SAFETY: the column is in the frame and aligned.
        unsafe { if is_long { *at.cast() = bits } else { *at.cast() = bits as u32 } }
    }
}

/// Does the job that the frame asks for.
///
/// # Safety
///
/// `frame` is that of running code, which has stored the job's number and operands.
pub unsafe extern "C" fn perform(frame: *mut Header) {
    // SAFETY: the code's jobs and scratch outlive its run, and it waits for this call to return.
    let (job, scratch) =
        unsafe { (&*(*frame).jobs.add((*frame).job as usize), &mut *(*frame).call.scratch) };
    let columns = Columns(frame.cast());
    let operand = |k: usize, lane| columns.get(job.operands[k], lane);
    let index = |k, lane| operand(k, lane).bits() as usize;
    let define = |lane_value: &mut dyn FnMut(usize, Scalar) -> Const| {
        let result = job.result.expect("the task has a result");
        for lane in 0..if result.ty.varying { job.lanes } else { 1 } {
            columns.set(result, lane, lane_value(lane, result.ty.scalar));
        }
    };
    match job.task {
        Task::Evaluate(Prim::Math(function)) => {
            let (routine, last) = (function.double(), job.operands.len() - 1);
            define(&mut |lane, ty| {
                Const::float(
                    ty,
                    routine(operand(0, lane).as_float(), operand(last, lane).as_float()),
                )
            });
        }
        Task::Evaluate(prim) => define(&mut |lane, _| prim.eval(&[operand(0, lane)])),
        Task::GrowTrail(trail) => {
            define(&mut |_, _| Const::bool(grow_trail(scratch, trail, index(0, 0))));
        }
        Task::JournalWrite => (0..job.lanes).for_each(|lane| {
            // SAFETY: the caller of the kernel has left these threads' entries to this worker.
            unsafe { journal_push(scratch, index(0, lane), operand(1, lane).bits()) }
        }),
        Task::JournalRead => define(&mut |lane, ty| {
            // SAFETY: nothing appends to a journal that an adjoint reads.
            Const::from_bits(ty, unsafe { journal_read(scratch, index(0, lane), index(1, lane)) })
        }),
        Task::Report => {
            [scratch.fault_group, scratch.fault_lanes] = [0, 1].map(|k| operand(k, 0).bits());
            scratch.fault_details.write(std::array::from_fn(|k| {
                let is_given = |lane| k + 2 < job.operands.len() && lane < job.lanes;
                std::array::from_fn(
                    |lane| if is_given(lane) { operand(k + 2, lane).bits() } else { 0 },
                )
            }));
        }
    }
}
