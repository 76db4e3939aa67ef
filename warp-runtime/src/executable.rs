//! A function that is ready to run on a device.

use std::sync::{Arc, OnceLock};

use wp_codegen::Error as CompileError;
use wp_codegen::analysis::Accesses;
use wp_codegen::cpu::Target;
use wp_codegen::interpreter::interpret;
use wp_codegen::ir::{Function, Op};
use wp_codegen::lower::Products;

use crate::device::Kind;
use crate::memory::Buffer;
use crate::{Device, Result, cpu, cuda, graph};

pub struct Executable {
    pub function: Function,
    pub accesses: Accesses,
    pub device: Device,
    pub writes_journal: bool,
    pub code: Code,
}

#[expect(clippy::large_enum_variant, reason = "it is never moved")]
pub enum Code {
    Cpu(cpu::Code),
    Cuda(cuda::Code),
    Interpreted,
}

/// What a function is launched with.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    /// The bits of each parameter.
    pub params: &'a [u64],
    /// The buffer of each array, which may be left out if the function does not use it.
    pub arrays: &'a [Option<&'a Arc<Buffer>>],
    /// The journal, which a recorded kernel sets and its adjoint reads.
    pub journal: Option<&'a OnceLock<Journal>>,
}

/// The values that each thread of a recorded launch set aside.
pub enum Journal {
    Host(wp_native::scratch::Journal),
    Cuda(cuda::Allocation),
    /// One that each replay of a graph makes.
    Planned(graph::PlannedJournal),
}

/// How a launch that did not fail ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// The optimistic products gave a NaN, so nothing that the launch wrote can be trusted.
    NeedsExactProducts,
}

impl Executable {
    pub fn new(
        function: Function,
        device: Device,
        products: Products,
    ) -> Result<Self, CompileError> {
        let code = match device.0 {
            Kind::Cpu => Code::Cpu(cpu::Code::new(&function, products, Target::host()?)),
            Kind::Debug => Code::Interpreted,
            Kind::Cuda(ordinal) => Code::Cuda(cuda::Code::new(&function, ordinal)),
        };
        let writes_journal = function.body.any(&|op| matches!(op, Op::JournalWrite { .. }));
        Ok(Self { accesses: Accesses::of(&function), function, device, writes_journal, code })
    }

    /// Whether a fused multiply-add is one instruction on `device`.
    pub fn has_fma(device: Device) -> Result<bool, CompileError> {
        Ok(match device.0 {
            Kind::Cpu => Target::host()?.has_fma(),
            Kind::Cuda(_) => true,
            Kind::Debug => false,
        })
    }

    /// The size of the grid in a launch with these parameters.
    #[inline]
    pub fn threads(&self, params: &[u64]) -> usize {
        params[..self.function.signature.rank].iter().product::<u64>() as usize
    }

    /// Runs every thread of the grid, or lists the launch if this thread is capturing.
    ///
    /// # Safety
    ///
    /// `inputs` has every parameter and array of the signature. Each array that the function uses
    /// is on the device, and has the size that its extents give. Nothing else uses a buffer that the
    /// function writes. A journal is empty, or is that of the launch that this is the adjoint of.
    #[inline]
    pub unsafe fn run(&'static self, inputs: Inputs) -> Result<Outcome> {
        if let Some(listed) = graph::with_capture(|capture| Some(capture?.launch(self, inputs))) {
            return listed.map(|()| Outcome::Done);
        }
        let kernel = &self.function.signature.name;
        let _span = tracing::trace_span!("launch", %kernel, device = %self.device).entered();
        // SAFETY: the caller's guarantees are passed on.
        unsafe {
            match &self.code {
                Code::Cpu(code) => cpu::on_host(self, inputs, |inputs| code.run(self, inputs)),
                Code::Interpreted => {
                    cpu::on_host(self, inputs, |inputs| Ok(interpret(&self.function, inputs)))
                }
                Code::Cuda(code) => code.run(self, inputs).map(|()| Outcome::Done),
            }
        }
    }
}
