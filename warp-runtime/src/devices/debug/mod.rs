//! The debug device, whose code is the IR's interpreter.

use wp_codegen::Error as CompileError;
use wp_codegen::interpreter::interpret;
use wp_codegen::ir::Function;
use wp_codegen::lower::Products;
use wp_codegen::pipeline::Options;

use super::on_host;
use crate::backend::{
    Backend, Buffer, Buffers, Capabilities, Code, Description, Launch, Memory, Outcome, Owner,
};
use crate::error::Result;
use crate::host;

pub static DEBUG: Description = Description {
    name: "debug",
    ordinal: None,
    capabilities: Capabilities {
        is_host: true,
        is_synchronous: true,
        is_repeatable: true,
        has_optimistic_products: false,
        runs_rustc_build: true,
        alignment: None,
    },
    backend: &Interpreter,
};

struct Interpreter;

impl Backend for Interpreter {
    fn options(&self) -> Result<Options, CompileError> {
        Ok(Options::host(false))
    }

    fn compile(&self, _: &Function, _: Products) -> Result<Box<dyn Code>, CompileError> {
        Ok(Box::new(Self))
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
}

impl Code for Interpreter {
    unsafe fn run(&self, launch: Launch, buffers: Buffers) -> Result<Outcome> {
        let function = &launch.code.function;
        // SAFETY: the gate has checked the buffers against the function.
        on_host::launch(launch, buffers, |inputs| Ok(unsafe { interpret(function, inputs) }))
    }
}
