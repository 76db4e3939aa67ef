//! The code that a launch would run, as text.

use wp_codegen::cuda::Indexing;
use wp_codegen::ir::Form;
use wp_codegen::lower::Products;
use wp_codegen::simd::Version;

use crate::device::Kind;
use crate::executable::{Code, Executable};
use crate::launch::access;
use crate::{Arguments, Device, Error, Kernel, Result};

/// The compiled form of a kernel for particular arguments, or of its adjoint.
#[derive(Clone)]
pub struct Inspection {
    kernel: Kernel,
    forms: Vec<Form>,
    functions: Vec<wp_codegen::frontend::Define>,
    /// The arrays to differentiate by.
    tracked: Vec<bool>,
    is_adjoint: bool,
    /// The code for the CPU, for a GPU, and for the device of the arguments.
    codes: [&'static Executable; 3],
}

impl Inspection {
    /// Compiles `kernel` for `args`, and for a grid of whatever rank its thread index has.
    #[doc(hidden)]
    pub fn new(kernel: Kernel, args: &Arguments) -> Result<Self> {
        let (mut forms, device) = (args.forms.to_vec(), args.device()?);
        let specialised = match kernel.specialise(&forms, &args.functions, device) {
            Err(Error::Compile(wp_codegen::Error::GridRank { needed, .. })) => {
                forms[0] = Form::new(needed, None);
                kernel.specialise(&forms, &args.functions, device)
            }
            other => other,
        }?;
        let of_floats = |test: &dyn Fn(usize) -> bool| -> Vec<_> {
            (0..args.arrays.len()).map(|k| specialised.has_floats[k] && test(k)).collect()
        };
        let mut tracked = of_floats(&|k| args.arrays[k].get().lineage.may_be_tracked());
        if !tracked.contains(&true) {
            tracked = of_floats(&|k| access(&specialised.forward, k).loads);
        }
        Self {
            kernel,
            forms,
            functions: args.functions.to_vec(),
            tracked,
            is_adjoint: false,
            codes: [&specialised.forward; 3],
        }
        .compiled()
    }

    fn compiled(self) -> Result<Self> {
        let form = |device| {
            let kernel = self.kernel.specialise(&self.forms, &self.functions, device)?;
            match self.is_adjoint {
                true => {
                    kernel.differentiated(&self.tracked)?.adjoint_for(&[], Products::Optimistic)
                }
                false => Ok(&kernel.forward),
            }
        };
        let codes =
            [form(Device::cpu())?, form(Device(Kind::Cuda(0)))?, form(self.codes[2].device)?];
        Ok(Self { codes, ..self })
    }

    /// The optimised scalar IR.
    pub fn ir(&self) -> String {
        self.codes[2].function.to_string()
    }

    /// The CPU's vectorised code for the interior of a launch, as assembly text.
    pub fn assembly(&self) -> Result<String> {
        let Code::Cpu(code) = &self.codes[0].code else { unreachable!("it is for the CPU") };
        Ok(code.kernel.assembly(Version::Interior)?)
    }

    /// Self-contained CUDA C++, for arrays of under 2^30 elements. This needs no GPU.
    pub fn cuda(&self) -> String {
        let Code::Cuda(code) = &self.codes[1].code else { unreachable!("it is for a GPU") };
        code.kernel.source(Indexing::Narrow)
    }

    /// The adjoint with respect to the arguments that are tracked, or if none is, to every array
    /// of floats that the kernel reads.
    pub fn adjoint(&self) -> Result<Self> {
        if self.is_adjoint {
            return Err(Error::Gradient("an adjoint has no adjoint of its own".to_owned()));
        }
        Self { is_adjoint: true, ..self.clone() }.compiled()
    }
}
