//! What is compiled for a kernel, and when.
//!
//! ```text
//! kernel ─ types and forms → Specialised ─ tracked arrays → Differentiated ─ zero gradients → adjoint
//!                                 └─ arrays with tangents → its dual, which is another Specialised
//! ```
//!
//! Each step is taken at the first launch that needs it. The kernel owns what is made from it, and
//! tapes and graphs share that.

mod differentiated;
mod label;
mod specialised;

use std::hash::BuildHasher;
use std::sync::Arc;

use wp_codegen::frontend::{Arguments, Define, Type, elaborate};
use wp_codegen::ir::{Element, Form, Function};
use wp_codegen::{Error as CompileError, builtin, with_deep_stack};

pub use self::differentiated::Differentiated;
pub use self::label::Label;
pub use self::specialised::Specialised;
use crate::backend::Device;
use crate::error::Result;
use crate::memo::Memo;

/// The code of one `#[kernel]` function, for all its generic instances.
pub struct KernelCache([Memo<Key, Arc<Specialised>>; BUCKETS]);

/// A kernel of the library may have hundreds of instances.
const BUCKETS: usize = 16;

impl KernelCache {
    /// An empty cache.
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self([const { Memo::new() }; BUCKETS])
    }
}

/// One instance of a `#[kernel]` function.
#[derive(Clone, Copy)]
pub struct Kernel {
    /// Its code.
    pub cache: &'static KernelCache,
    /// Its body.
    pub define: Define,
    /// Gives the types of its arguments.
    pub describe: fn() -> Vec<Type>,
}

/// Functions are compared by address. Equal addresses mean equal code, and one function with two
/// addresses costs only a second compilation.
struct Key {
    instance: (usize, usize, Device),
    forms: Box<[Form]>,
    functions: Box<[Define]>,
}

impl Kernel {
    /// Its IR, before any pass. `forms` are those of the grid and then of each array.
    pub(crate) fn elaborate(
        self,
        forms: &[Form],
        functions: &[Define],
    ) -> Result<Function, CompileError> {
        elaborate((self.define)(), Arguments { types: &(self.describe)(), forms, functions })
    }

    #[inline]
    pub(crate) fn specialise(
        self,
        forms: &[Form],
        functions: &[Define],
        device: Device,
    ) -> Result<&'static Arc<Specialised>> {
        let instance = (self.define as usize, self.describe as usize, device);
        let hash = rustc_hash::FxBuildHasher
            .hash_one((instance.0, functions.first().map(|&f| f as usize)));
        let compile = || Specialised::of_kernel(&self.elaborate(forms, functions)?, device);
        self.cache.0[hash as usize % BUCKETS].get_or_make(
            |key| {
                key.instance == instance
                    && key.forms.iter().eq(forms)
                    && key
                        .functions
                        .iter()
                        .zip(functions)
                        .all(|(&a, &b)| std::ptr::fn_addr_eq(a, b))
            },
            || {
                let key = Key { instance, forms: forms.into(), functions: functions.into() };
                Ok((key, with_deep_stack(compile)?))
            },
        )
    }
}

/// A kernel that was made while the program ran, from IR. Its code is freed once the kernel, and
/// every tape and graph that has it, are dropped.
pub struct OwnedKernel {
    function: Function,
    devices: Memo<Device, Arc<Specialised>>,
}

impl OwnedKernel {
    /// A kernel from what the front end or the IR's parser gives. Its first launch verifies it.
    pub fn new(function: Function) -> Self {
        Self { function, devices: Memo::new() }
    }

    pub(crate) fn specialise(&self, device: Device) -> Result<&Arc<Specialised>> {
        let compile = || Specialised::of_kernel(&self.function, device);
        self.devices.get_or_make(|&key| key == device, || Ok((device, with_deep_stack(compile)?)))
    }
}

/// The kernel [`builtin::add`].
pub fn adder(
    sum: &Element,
    term: &Element,
    form: Form,
    device: Device,
) -> Result<&'static Arc<Specialised>> {
    static KERNELS: Memo<(Element, Element, Form, Device), Arc<Specialised>> = Memo::new();
    let compile = || Ok(Arc::new(Specialised::new(builtin::add(sum, term, form), device)?));
    KERNELS.get_or_make(
        |key| (&key.0, &key.1, key.2, key.3) == (sum, term, form, device),
        || Ok(((sum.clone(), term.clone(), form, device), with_deep_stack(compile)?)),
    )
}
