//! The CPU, with its cores and its vector lanes.

mod code;
mod gemm;
mod plan;
mod private;

use wp_codegen::Error as CompileError;
use wp_codegen::cpu::Target;
use wp_codegen::ir::{Function, Scalar};
use wp_codegen::lower::Products;
use wp_codegen::pipeline::Options;

use self::code::CpuCode;
use super::on_host;
use crate::backend::{Backend, Buffer, Capabilities, Code, Description, Memory, Owner, Product};
use crate::error::Result;
use crate::host;

pub static CPU: Description = Description {
    name: "cpu",
    ordinal: None,
    capabilities: Capabilities {
        is_host: true,
        is_synchronous: true,
        is_repeatable: true,
        has_optimistic_products: true,
        runs_rustc_build: false,
        alignment: None,
    },
    backend: &Cpu,
};

struct Cpu;

impl Backend for Cpu {
    fn options(&self) -> Result<Options, CompileError> {
        Ok(Options::host(Target::host()?.has_fma()))
    }

    fn compile(
        &self,
        function: &Function,
        products: Products,
    ) -> Result<Box<dyn Code>, CompileError> {
        Ok(Box::new(CpuCode::new(function, products, Target::host()?)))
    }

    fn allocate(&self, bytes: usize, zeroed: bool) -> Result<Option<Memory>> {
        Ok(on_host::allocate(bytes, zeroed))
    }

    unsafe fn borrow(&self, start: usize, bytes: usize, owner: Owner) -> Result<Option<Memory>> {
        // SAFETY: the caller's guarantees are passed on.
        Ok(unsafe { on_host::borrow(start, bytes, owner) })
    }

    fn release_memory(&self) -> Result<()> {
        host::release_kept();
        Ok(())
    }

    unsafe fn fill(&self, destination: &Buffer, source: Option<&Buffer>) -> Result<()> {
        // SAFETY: the caller's guarantees are passed on.
        unsafe { on_host::fill(destination, source) }
    }

    fn can_multiply(&self, product: &Product, _: bool) -> Result<bool> {
        Ok(matches!(product.ty, Scalar::F32 | Scalar::F64))
    }

    unsafe fn multiply(&self, product: &Product, [c, a, b]: [&Buffer; 3]) -> Result<()> {
        let starts = [c.on_host()?, a.on_host()?, b.on_host()?];
        // SAFETY: the gate found that the matrices lie in the buffers, and any bits are a float.
        unsafe {
            match product.ty {
                Scalar::F32 => gemm::multiply::<f32>(product, starts),
                _ => gemm::multiply::<f64>(product, starts),
            }
        }
    }
}
