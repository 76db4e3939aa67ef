//! A function that is ready to run on a device.

use wp_codegen::Error as CompileError;
use wp_codegen::analysis::Accesses;
use wp_codegen::cpu::Inputs;
use wp_codegen::cranelift::Target;
use wp_codegen::ir::Function;
use wp_codegen::lower::Products;

use crate::device::Kind;
use crate::{Device, Result, cpu};

pub struct Executable {
    pub function: Function,
    pub accesses: Accesses,
    pub device: Device,
    pub code: cpu::Code,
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
        let Kind::Cpu = device.0;
        let code = cpu::Code::new(&function, products, Target::host()?);
        Ok(Self { accesses: Accesses::of(&function), function, device, code })
    }

    /// Whether a fused multiply-add is one instruction on `device`.
    pub fn has_fma(device: Device) -> Result<bool, CompileError> {
        let Kind::Cpu = device.0;
        Ok(Target::host()?.has_fma())
    }

    /// Runs every thread of the grid.
    ///
    /// # Safety
    ///
    /// `inputs` has every parameter and array of the signature. Each array that the function uses
    /// is a whole buffer on the device, of the size that its extents give. Nothing else uses a
    /// buffer or journal that the function writes.
    #[inline]
    pub unsafe fn run(&self, inputs: Inputs) -> Result<Outcome> {
        // SAFETY: the caller's guarantees are passed on.
        unsafe { self.code.run(&self.function.signature, inputs) }
    }
}
