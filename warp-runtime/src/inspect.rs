//! The code that a launch would run, as text.

use wp_codegen::analysis::Accesses;
use wp_codegen::cpu::{CpuKernel, Target};
use wp_codegen::cuda::{CudaKernel, Indexing};
use wp_codegen::ir::{Form, Function};
use wp_codegen::lower::Products;
use wp_codegen::pipeline::Options;
use wp_codegen::simd::Version;
use wp_codegen::{Error as CompileError, with_deep_stack};

use crate::arguments::Arguments;
use crate::backend::Device;
use crate::error::{Error, Result};
use crate::kernel::Kernel;

/// The compiled form of a kernel for particular arguments, or of its adjoint.
#[derive(Clone)]
pub struct Inspection {
    kernel: Kernel,
    forms: Vec<Form>,
    functions: Vec<wp_codegen::frontend::Define>,
    device: Device,
    /// Whether each array depends on a marked one.
    has_links: Vec<bool>,
    is_adjoint: bool,
    ir: String,
    cuda: String,
}

impl Inspection {
    /// Compiles `kernel` for `args`, and for a grid of whatever rank its thread index has.
    #[doc(hidden)]
    pub fn new(kernel: Kernel, args: &Arguments) -> Result<Self> {
        let mut forms = args.forms.to_vec();
        let functions = args.functions.to_vec();
        let elaborated = with_deep_stack(|| kernel.elaborate(&forms, &functions).map(drop));
        if let Err(CompileError::GridRank { needed, .. }) = elaborated {
            forms[0] = Form::new(needed, None);
        }
        Self {
            kernel,
            forms,
            functions,
            device: args.device()?,
            has_links: (0..args.arrays.len()).map(|k| args.lineage(k).has_links()).collect(),
            is_adjoint: false,
            ir: String::new(),
            cuda: String::new(),
        }
        .compiled()
    }

    fn compiled(self) -> Result<Self> {
        let (ir, cuda) = with_deep_stack(|| {
            let ir = self.function(self.device.backend().options()?)?.to_string();
            Ok((ir, CudaKernel::new(&self.function(Options::GPU)?).source(Indexing::Narrow)))
        })?;
        Ok(Self { ir, cuda, ..self })
    }

    /// The function that a device with these `options` would get.
    fn function(&self, options: Options) -> Result<Function, CompileError> {
        let forward = options.forward(&self.kernel.elaborate(&self.forms, &self.functions)?)?;
        if !self.is_adjoint {
            return Ok(forward);
        }
        let accesses = Accesses::of(&forward);
        let arrays = || forward.signature.arrays.iter().zip(&self.has_links);
        let has_any =
            arrays().any(|((_, decl), &has_links)| has_links && decl.element.has_floats());
        let is_tracked = arrays().map(|((array, decl), &has_links)| {
            decl.element.has_floats() && if has_any { has_links } else { accesses[array].loads }
        });
        let derivative = options.derivative(&forward, &is_tracked.collect::<Vec<_>>())?;
        options.adjoint(&derivative.adjoint, &[], &derivative.discarded)
    }

    /// The optimised scalar IR.
    pub fn ir(&self) -> String {
        self.ir.clone()
    }

    /// The CPU's vectorised code for the interior of a launch, as assembly text.
    pub fn assembly(&self) -> Result<String> {
        let products = if self.is_adjoint { Products::Optimistic } else { Products::Exact };
        Ok(with_deep_stack(|| {
            let target = Target::host()?;
            let function = self.function(Options::host(target.has_fma()))?;
            CpuKernel::new(&function, products, target).assembly(Version::Interior)
        })?)
    }

    /// Self-contained CUDA C++, for arrays of under 2^30 elements. This needs no GPU.
    pub fn cuda(&self) -> String {
        self.cuda.clone()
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
