//! A GPU as the rest of the run time sees it.

use std::any::Any;
use std::sync::Arc;

use wp_codegen::Error as CompileError;
use wp_codegen::ir::Function;
use wp_codegen::lower::Products;
use wp_codegen::pipeline::Options;

use super::{Allocation, CudaCode, Gpu, Graph, blas, faults};
use crate::backend::{
    Backend, Batch, Buffer, Capabilities, Code, Command, Description, Device, Fence, Memory, Owner,
    Product,
};
use crate::error::{Error, Result};

/// The GPU with this number, which [`open`] has opened.
struct Cuda(u8);

const CAPABILITIES: Capabilities = Capabilities {
    is_host: false,
    is_synchronous: false,
    is_repeatable: false,
    has_optimistic_products: false,
    runs_rustc_build: false,
    alignment: Some(16),
};

/// The device of GPU `ordinal`.
pub fn open(ordinal: usize) -> Result<Device> {
    let too_high = |_| Error::Device(format!("there is no cuda:{ordinal}"));
    let ordinal = ordinal.try_into().map_err(too_high)?;
    Ok(Device(Gpu::get(ordinal)?.description.get_or_init(|| Description {
        name: "cuda",
        ordinal: Some(ordinal),
        capabilities: CAPABILITIES,
        backend: Box::leak(Box::new(Cuda(ordinal))),
    })))
}

/// The memory of a buffer that the gate found on a GPU.
#[inline]
pub fn on_gpu(buffer: &Buffer) -> Result<&Allocation> {
    let Memory::Device(memory) = buffer.real()? else { unreachable!("a GPU has its own memory") };
    Ok((&**memory as &dyn Any).downcast_ref().expect("the buffer is on a GPU"))
}

impl Backend for Cuda {
    fn options(&self) -> Result<Options, CompileError> {
        Ok(Options::GPU)
    }

    fn compile(&self, function: &Function, _: Products) -> Result<Box<dyn Code>, CompileError> {
        Ok(Box::new(CudaCode::new(function, self.0)))
    }

    fn allocate(&self, bytes: usize, zeroed: bool) -> Result<Option<Memory>> {
        let allocation = Allocation::new(Gpu::get(self.0)?, bytes)?;
        zeroed.then(|| allocation.clear()).transpose()?;
        Ok(Some(Memory::Device(Box::new(allocation))))
    }

    unsafe fn borrow(&self, start: usize, bytes: usize, owner: Owner) -> Result<Option<Memory>> {
        let allocation = Allocation::borrowed(Gpu::get(self.0)?, start as u64, bytes, owner);
        Ok(Some(Memory::Device(Box::new(allocation))))
    }

    fn release_memory(&self) -> Result<()> {
        Gpu::get(self.0)?.release_memory()
    }

    unsafe fn fill(&self, destination: &Buffer, source: Option<&Buffer>) -> Result<()> {
        match source {
            Some(source) => on_gpu(destination)?.copy_from(on_gpu(source)?),
            None => on_gpu(destination)?.clear(),
        }
    }

    fn can_multiply(&self, product: &Product, is_captured: bool) -> Result<bool> {
        Ok(!is_captured && blas::can_multiply(Gpu::get(self.0)?, product)?)
    }

    unsafe fn multiply(&self, product: &Product, [c, a, b]: [&Buffer; 3]) -> Result<()> {
        // SAFETY: the gate found that the matrices lie in the buffers.
        unsafe { blas::multiply(product, [on_gpu(c)?, on_gpu(a)?, on_gpu(b)?]) }
    }

    fn synchronize(&self) -> Result<()> {
        Gpu::get(self.0)?.synchronize()
    }

    fn fence(&self) -> Option<Arc<dyn Fence>> {
        Some(faults::latest_watch(self.0).filter(|watch| !watch.is_closed())?)
    }

    fn end_fence(&self) {
        faults::start_watches(self.0);
    }

    fn batch(&self, commands: &[Command]) -> Result<Option<Box<dyn Batch>>> {
        Ok(Graph::of(Gpu::get(self.0)?, commands)?.map(|graph| Box::new(graph) as _))
    }
}
