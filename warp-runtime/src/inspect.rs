//! The code that a launch would run, as text.

use wp_codegen::lower::Products;
use wp_codegen::simd::Version;

use crate::executable::Executable;
use crate::kernel::Specialised;
use crate::launch::access;
use crate::{Arguments, Error, Kernel, Result};

/// The compiled form of a kernel for particular arguments, or of its adjoint.
pub struct Inspection {
    code: &'static Executable,
    /// The kernel and the arrays to differentiate it by, unless this is an adjoint already.
    primal: Option<(&'static Specialised, Vec<bool>)>,
}

impl Inspection {
    /// Compiles `kernel` for `args`, and for a grid of whatever rank its thread index has.
    #[doc(hidden)]
    pub fn new(kernel: Kernel, args: &Arguments) -> Result<Self> {
        let (mut ranks, device) = (args.ranks.clone(), args.device()?);
        let kernel = match kernel.specialise(&ranks, device) {
            Err(Error::Compile(wp_codegen::Error::GridRank { needed, .. })) => {
                ranks[0] = needed as u8;
                kernel.specialise(&ranks, device)
            }
            other => other,
        }?;
        let of_floats = |test: &dyn Fn(usize) -> bool| -> Vec<_> {
            (0..args.arrays.len()).map(|k| kernel.has_floats[k] && test(k)).collect()
        };
        let mut tracked = of_floats(&|k| args.arrays[k].get().lineage.may_be_tracked());
        if !tracked.contains(&true) {
            tracked = of_floats(&|k| access(&kernel.forward, k).loads);
        }
        Ok(Self { code: &kernel.forward, primal: Some((kernel, tracked)) })
    }

    /// The optimised scalar IR.
    pub fn ir(&self) -> String {
        self.code.function.to_string()
    }

    /// The CPU's vectorised code for the interior of a launch, as assembly text.
    pub fn assembly(&self) -> Result<String> {
        Ok(self.code.code.kernel.assembly(Version::Interior)?)
    }

    /// The adjoint with respect to the arguments that are tracked, or if none is, to every array
    /// of floats that the kernel reads.
    pub fn adjoint(&self) -> Result<Self> {
        let Some((kernel, tracked)) = &self.primal else {
            return Err(Error::Gradient("an adjoint cannot be differentiated again".to_owned()));
        };
        let code = kernel.differentiated(tracked)?.adjoint_for(&[], Products::Optimistic)?;
        Ok(Self { code, primal: None })
    }
}
