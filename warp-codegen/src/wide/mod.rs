//! The wide tier: AVX2 and AVX-512 code for the same vectorised programs that Cranelift takes.
//!
//! ```text
//! simd::Program ─select→ machine code on virtual registers ─regalloc2→ ─iced-x86→ bytes
//! ```
//!
//! Generated code keeps everything but its registers in a *frame*: memory that its caller provides,
//! so that no kernel is too large for a thread's stack. What is rare and has no instruction is a
//! *job* that the code hands to Rust: see [`jobs`].

mod allocate;
mod assemble;
mod frame;
mod jobs;
mod machine;
#[rustfmt::skip]
mod opcodes;
mod select;

use memmap2::{Mmap, MmapMut};

use self::frame::{Frame, Header};
use self::jobs::Job;
use crate::analysis::Accesses;
use crate::cpu::Call;
use crate::ir::{Function, Op};
use crate::simd::{Exit, Program};

/// An instruction set of the wide tier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    /// With FMA, F16C and the bit manipulation instructions: x86-64 level 3.
    Avx2,
    /// With its CD, DQ, BW and VL parts: x86-64 level 4.
    Avx512,
}

impl Isa {
    /// Whether this process can run it. The code follows the System V calling convention.
    pub fn is_available(self) -> bool {
        cfg_select! {
            all(target_arch = "x86_64", unix) => {
                macro_rules! has {
                    ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
                }
                has!("avx2" "fma" "f16c" "bmi1" "bmi2" "lzcnt" "popcnt")
                    && (self == Self::Avx2 || has!("avx512f" "avx512cd" "avx512dq" "avx512bw" "avx512vl"))
            }
            _ => false,
        }
    }

    /// The size of a vector.
    pub fn bytes(self) -> usize {
        if self == Self::Avx2 { 32 } else { 64 }
    }

    /// How many lanes of 32 bits a vector has.
    pub fn words(self) -> usize {
        self.bytes() / 4
    }

    /// How many vector registers there are.
    pub fn registers(self) -> usize {
        if self == Self::Avx2 { 16 } else { 32 }
    }

    /// The assembly text of `program`.
    pub fn assembly(self, program: &Program) -> Result<String, String> {
        Ok(assemble::assemble(select::select(program, self).0, true)?.text)
    }

    /// Compiles `program`, whose lanes fill whole vectors, into executable memory.
    pub fn compile(self, program: &Program) -> Result<MachineCode, String> {
        assert!(self.is_available(), "the code is about to run here");
        let (machine, jobs) = select::select(program, self);
        let assembled = assemble::assemble(machine, false)?;
        let map = || {
            let mut memory = MmapMut::map_anon(assembled.bytes.len())?;
            memory.copy_from_slice(&assembled.bytes);
            memory.make_exec()
        };
        let memory = map().map_err(|error| format!("no executable memory: {error}"))?;
        Ok(MachineCode { memory, entry: assembled.entry, frame_bytes: assembled.frame_bytes, jobs })
    }
}

/// Whether the wide tier has instructions for `function`, which is not yet lowered. The rest act
/// lane after lane, so they gain nothing from width.
pub fn covers(function: &Function, accesses: &Accesses) -> bool {
    !function.body.any(&|op| match op {
        Op::Atomic { .. } | Op::Print { .. } => true,
        Op::Accumulate { address, .. } => {
            let leaves = &function.signature.arrays[address.array].element.leaves;
            leaves[address.leaf].ty.is_half() && !accesses[address.array].is_owned
        }
        _ => false,
    })
}

/// Executable code, which is freed on drop.
pub struct MachineCode {
    memory: Mmap,
    entry: usize,
    frame_bytes: usize,
    jobs: Vec<Job>,
}

impl MachineCode {
    /// Runs the program, and returns the code of its [`Exit`]. Its stores may bypass the cache, so
    /// other threads see them only after a fence.
    ///
    /// # Safety
    ///
    /// `call` is valid for the program that this was compiled from.
    #[inline(always)]
    pub unsafe fn run<'a>(&self, call: Call<'a>) -> usize {
        // SAFETY: `assemble` put a function of this signature at `entry`, the frame has the size
        // that it asked for and a header's alignment, and the caller vouches for the rest.
        let run = move |frame: *mut Header<'a>| unsafe {
            frame.write(Header { call, jobs: self.jobs.as_ptr(), job: 0 });
            let entry = self.memory.as_ptr().add(self.entry);
            std::mem::transmute::<*const u8, unsafe extern "C" fn(*mut Header) -> usize>(entry)(
                frame,
            )
        };
        Frame::with(self.frame_bytes, run).unwrap_or(Exit::OutOfMemory.code())
    }
}
