//! What is compiled for a kernel, and when.
//!
//! ```text
//! kernel ─ types and ranks → Specialised ─ tracked arrays → Differentiated ─ zero gradients → adjoint
//! ```
//!
//! Each step is taken at the first launch that needs it, and kept for the life of the process.

use wp_codegen::analysis::Accesses;
use wp_codegen::autodiff::{Derivative, Incoming, LoopState, assume_zeros, differentiate};
use wp_codegen::frontend::{Argument, Define, elaborate};
use wp_codegen::ir::{ArrayId, Function, Prim};
use wp_codegen::lower::Products;
use wp_codegen::passes::{contract, optimise};
use wp_codegen::{Error as CompileError, with_deep_stack};

use crate::executable::Executable;
use crate::memo::Memo;
use crate::{Device, Result};

/// The code of one `#[kernel]` function, for all its generic instances.
pub struct KernelCache(Memo<Key, Specialised>);

impl KernelCache {
    /// An empty cache.
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self(Memo::new())
    }
}

/// One instance of a kernel.
#[derive(Clone, Copy)]
pub struct Kernel {
    /// Its code.
    pub cache: &'static KernelCache,
    /// Its body.
    pub define: Define,
    /// Lists its arguments, with a rank of zero for each array.
    pub describe: fn(&mut Vec<Argument>),
}

/// Functions are compared by address. Equal addresses mean equal code, and one function with two
/// addresses costs only a second compilation.
struct Key {
    instance: (usize, usize, Device),
    ranks: Box<[u8]>,
}

impl Kernel {
    /// `ranks` are those of the grid and then of each array.
    #[inline]
    pub(crate) fn specialise(self, ranks: &[u8], device: Device) -> Result<&'static Specialised> {
        let instance = (self.define as usize, self.describe as usize, device);
        self.cache.0.get_or_make(
            |key| key.instance == instance && key.ranks.iter().eq(ranks),
            || {
                Ok((
                    Key { instance, ranks: ranks.into() },
                    with_deep_stack(|| self.compile(ranks, device))?,
                ))
            },
        )
    }

    fn compile(self, ranks: &[u8], device: Device) -> Result<Specialised, CompileError> {
        let mut arguments = Vec::new();
        (self.describe)(&mut arguments);
        let mut ranks = ranks.iter().map(|&rank| usize::from(rank));
        let grid_rank = ranks.next().expect("the grid has a rank");
        for argument in &mut arguments {
            if let Argument::Array { rank, .. } = argument {
                *rank = ranks.next().expect("each array has a rank");
            }
        }
        let function = optimise(&elaborate(self.define, grid_rank, &arguments)?, &[]);
        let function = fused(function, Prim::Mul, device)?;
        let has_floats =
            function.signature.arrays.values().map(|array| array.element.has_floats()).collect();
        let forward = Executable::new(function, device, Products::Exact)?;
        Ok(Specialised { forward, has_floats, derivatives: Memo::new() })
    }
}

fn fused(function: Function, product: Prim, device: Device) -> Result<Function, CompileError> {
    Ok(if Executable::has_fma(device)? { contract(&function, product) } else { function })
}

/// A kernel for a device and for arguments of given types and ranks.
pub(crate) struct Specialised {
    pub forward: Executable,
    /// Whether each array can carry a gradient.
    pub has_floats: Box<[bool]>,
    derivatives: Memo<Box<[bool]>, Differentiated>,
}

impl Specialised {
    /// The derivative with respect to the arrays that are `tracked` on entry.
    #[inline]
    pub fn differentiated(&self, tracked: &[bool]) -> Result<&Differentiated> {
        self.derivatives.get_or_make(
            |key| **key == *tracked,
            || {
                Ok((
                    tracked.into(),
                    with_deep_stack(|| Differentiated::new(&self.forward, tracked))?,
                ))
            },
        )
    }
}

pub(crate) struct Differentiated {
    /// What a recording runs in place of the kernel.
    pub recorded: Executable,
    /// The adjoint for gradients that all hold values, and how it uses its arrays.
    pub adjoint: Function,
    pub adjoint_accesses: Accesses,
    /// Each active array of the kernel, and its gradient among the adjoint's arrays.
    pub gradients: Vec<(ArrayId, ArrayId)>,
    discarded: Vec<ArrayId>,
    adjoints: Memo<AdjointKey, Executable>,
}

type AdjointKey = (Box<[(ArrayId, Incoming)]>, Products);

impl Differentiated {
    fn new(forward: &Executable, tracked: &[bool]) -> Result<Self, CompileError> {
        let loop_state =
            if forward.device.is_host() { LoopState::Growing } else { LoopState::Bounded };
        let Derivative { recorded, adjoint, gradients, discarded } =
            differentiate(&forward.function, tracked, loop_state)?;
        Ok(Self {
            recorded: Executable::new(recorded, forward.device, Products::Exact)?,
            adjoint_accesses: Accesses::of(&adjoint),
            adjoint,
            gradients: gradients
                .iter()
                .filter_map(|(array, &gradient)| Some((array, gradient?)))
                .collect(),
            discarded,
            adjoints: Memo::new(),
        })
    }

    /// The adjoint for gradients that start as `incoming` says.
    #[inline]
    pub fn adjoint_for(
        &self,
        incoming: &[(ArrayId, Incoming)],
        products: Products,
    ) -> Result<&Executable> {
        let device = self.recorded.device;
        let compile = || {
            let adjoint = optimise(&assume_zeros(&self.adjoint, incoming), &self.discarded);
            Executable::new(fused(adjoint, Prim::AbsorbingMul, device)?, device, products)
        };
        self.adjoints.get_or_make(
            |key| *key.0 == *incoming && key.1 == products,
            || Ok(((incoming.into(), products), with_deep_stack(compile)?)),
        )
    }
}
