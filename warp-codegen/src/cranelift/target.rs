//! Sets Cranelift up for a processor, and owns the code that it generates.

use std::mem::ManuallyDrop;
use std::sync::Mutex;

use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use wp_native::scratch::Scratch;

use super::statements::translate;
use crate::cpu::Call;
use crate::simd::{Exit, Program};
use crate::{Error, with_stack};

/// Code whose frame is no larger runs on its caller's stack.
const SMALL_FRAME_BYTES: usize = 32 << 10;

/// A compiled [`Program`]. It returns the code of an [`Exit`](crate::simd::Exit).
pub(super) type Entry = unsafe extern "C" fn(
    params: *const u64,
    arrays: *const *mut u8,
    scratch: *mut Scratch,
    row: *const u64,
    start: usize,
    end: usize,
) -> usize;

/// An instruction set that Cranelift generates code for.
#[derive(Clone)]
pub struct Isa(OwnedTargetIsa);

impl Isa {
    /// This processor's. On x86-64, one without extensions is SSE2.
    pub fn host(has_extensions: bool) -> Result<Self, Error> {
        Self::from_builder(
            cranelift_native::builder_with_options(has_extensions).map_err(unsupported)?,
        )
    }

    /// Another architecture, whose code can be generated but not run.
    pub fn named(triple: &str) -> Result<Self, Error> {
        Self::from_builder(isa::lookup_by_name(triple).map_err(unsupported)?)
    }

    fn from_builder(isa: isa::Builder) -> Result<Self, Error> {
        let mut flags = settings::builder();
        let verifies = if cfg!(debug_assertions) { "true" } else { "false" };
        for (name, value) in [
            // The IR is optimised already. Cranelift's optimiser would move each operation to its
            // first use, which undoes hoisting and interleaving: that measured 10 to 40% slower.
            ("opt_level", "none"),
            ("enable_verifier", verifies),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
            ("unwind_info", "false"),
            // Helpers may lie anywhere in the address space.
            ("use_colocated_libcalls", "false"),
            ("is_pic", "false"),
        ] {
            flags.set(name, value).expect("Cranelift has this setting");
        }
        isa.finish(settings::Flags::new(flags)).map(Self).map_err(unsupported)
    }

    /// Whether a fused multiply-add is one instruction.
    pub fn has_fma(&self) -> bool {
        self.0.has_native_fma()
    }

    /// The assembly text of `program`.
    pub fn assembly(&self, program: &Program) -> Result<String, String> {
        let mut context = Context::for_function(translate(program, &*self.0));
        context.set_disasm(true);
        let code = context.compile(&*self.0, &mut ControlPlane::default());
        Ok(code.map_err(|error| format!("{:?}", error.inner))?.vcode.clone().unwrap_or_default())
    }

    /// Compiles `program` into executable memory.
    pub fn compile(&self, program: &Program) -> Result<MachineCode, String> {
        let mut builder = JITBuilder::with_isa(self.0.clone(), default_libcall_names());
        builder.symbols(wp_native::math::fallback_routines());
        let mut module = OwnedModule(ManuallyDrop::new(JITModule::new(builder)));
        let mut context = Context::for_function(translate(program, &*self.0));
        let describe = |error| format!("{error:?}");
        let id = module.0.declare_anonymous_function(&context.func.signature).map_err(describe)?;
        module.0.define_function(id, &mut context).map_err(describe)?;
        module.0.finalize_definitions().map_err(describe)?;
        // SAFETY: `translate` gives the function the signature of `Entry`, in the C convention.
        let entry =
            unsafe { std::mem::transmute::<*const u8, Entry>(module.0.get_finalized_function(id)) };
        let frame = context.compiled_code().and_then(|code| code.buffer.frame_layout());
        let frame_bytes =
            frame.ok_or("Cranelift gave no frame layout")?.frame_to_fp_offset as usize;
        Ok(MachineCode { entry, frame_bytes, _module: Mutex::new(module) })
    }
}

fn unsupported(cause: impl ToString) -> Error {
    Error::Target(cause.to_string())
}

/// Executable code, which is freed on drop.
pub struct MachineCode {
    entry: Entry,
    /// What the code takes of the native stack, where Cranelift spills registers.
    frame_bytes: usize,
    /// The lock is never taken: it only lets threads share the code of a module that is not `Sync`.
    _module: Mutex<OwnedModule>,
}

impl MachineCode {
    /// Runs the program, and returns the code of its [`Exit`](crate::simd::Exit).
    ///
    /// # Safety
    ///
    /// `call` is valid for the program that this was compiled from.
    #[inline]
    pub unsafe fn run(&self, call: Call) -> usize {
        // SAFETY: the caller vouches for the call.
        unsafe {
            match self.frame_bytes {
                ..=SMALL_FRAME_BYTES => self.enter(call),
                _ => self.enter_on_own_stack(call),
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Self::run`], and the stack has room for the frame.
    #[inline]
    unsafe fn enter(&self, Call { params, arrays, scratch, row, start, end }: Call) -> usize {
        // SAFETY: the code lives as long as `self`, and the caller vouches for the rest.
        unsafe { (self.entry)(params, arrays, scratch, row, start, end) }
    }

    /// # Safety
    ///
    /// As for [`Self::run`].
    #[cold]
    unsafe fn enter_on_own_stack(&self, call: Call) -> usize {
        // The rest is for helpers. A print makes a few copies of values that the frame holds.
        let bytes = 4 * self.frame_bytes + (2 << 20);
        // SAFETY: the caller vouches for the call, which is plain memory that any thread may use.
        unsafe { with_stack(bytes, || self.enter(call)) }.unwrap_or(Exit::OutOfMemory.code())
    }
}

struct OwnedModule(ManuallyDrop<JITModule>);

impl Drop for OwnedModule {
    fn drop(&mut self) {
        // SAFETY: the module is not used again, and its code is called only through a borrow of the
        // `MachineCode` that is being dropped.
        unsafe { ManuallyDrop::take(&mut self.0).free_memory() }
    }
}
