//! What is compiled for a kernel, and when.
//!
//! ```text
//! kernel ─ types and forms → Specialised ─ tracked arrays → Differentiated ─ zero gradients → adjoint
//!                                 └─ arrays with tangents → its dual, which is another Specialised
//! ```
//!
//! Each step is taken at the first launch that needs it, and kept for the life of the process.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use wp_codegen::analysis::{Accesses, Suspects};
use wp_codegen::autodiff::{
    Derivative, Incoming, LoopState, assume_zeros, differentiate, dual, passed_through,
};
use wp_codegen::frontend::{Arguments, Define, Type, elaborate};
use wp_codegen::ir::{ArrayId, Form, Function, Prim};
use wp_codegen::lower::Products;
use wp_codegen::passes::{contract, optimise};
use wp_codegen::{Error as CompileError, with_deep_stack};

use crate::executable::Executable;
use crate::memo::Memo;
use crate::{Device, Result};

/// The code of one `#[kernel]` function, for all its generic instances.
pub struct KernelCache([Memo<Key, Specialised>; BUCKETS]);

/// A kernel of the library may have hundreds of instances.
const BUCKETS: usize = 16;
/// A search for races takes microseconds, and a time loop may bring other parameters at each step.
const CLEARED: usize = 4096;

impl KernelCache {
    /// An empty cache.
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self([const { Memo::new() }; BUCKETS])
    }
}

/// One instance of a kernel.
#[derive(Clone, Copy)]
pub struct Kernel {
    /// Its code.
    pub cache: &'static KernelCache,
    /// Its body.
    pub define: Define,
    /// Gives the types of its arguments.
    pub describe: fn() -> Vec<Type>,
    /// Whether the caller can run rustc's build of it. If not, the debug device only interprets it.
    pub has_native: bool,
}

/// Functions are compared by address. Equal addresses mean equal code, and one function with two
/// addresses costs only a second compilation.
struct Key {
    instance: (usize, usize, Device),
    forms: Box<[Form]>,
    functions: Box<[Define]>,
}

impl Kernel {
    /// `forms` are those of the grid and then of each array.
    #[inline]
    pub(crate) fn specialise(
        self,
        forms: &[Form],
        functions: &[Define],
        device: Device,
    ) -> Result<&'static Specialised> {
        let instance = (self.define as usize, self.describe as usize, device);
        let hash = rustc_hash::FxBuildHasher
            .hash_one((instance.0, functions.first().map(|&f| f as usize)));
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
                Ok((
                    Key { instance, forms: forms.into(), functions: functions.into() },
                    with_deep_stack(|| self.compile(forms, functions, device))?,
                ))
            },
        )
    }

    fn compile(
        self,
        forms: &[Form],
        functions: &[Define],
        device: Device,
    ) -> Result<Specialised, CompileError> {
        let arguments = Arguments { types: &(self.describe)(), forms, functions };
        let function = optimise(&elaborate(self.define, arguments)?, &[]);
        let mut kernel = Specialised::new(fused(function, Prim::Mul, device)?, device)?;
        kernel.suspects = Suspects::of(&kernel.forward.function, &kernel.forward.accesses)
            .map(|suspects| (suspects, (0..CLEARED).map(|_| AtomicU64::new(0)).collect()));
        Ok(kernel)
    }
}

fn fused(function: Function, product: Prim, device: Device) -> Result<Function, CompileError> {
    Ok(if Executable::has_fma(device)? { contract(&function, product) } else { function })
}

/// A kernel for a device and for arguments of given types and ranks.
pub(crate) struct Specialised {
    pub forward: Executable,
    /// The same with optimistic products, for a dual on the CPU that can run twice.
    pub optimistic: Option<Executable>,
    /// Whether each array can carry a gradient.
    pub has_floats: Box<[bool]>,
    /// The arrays that might race, and the hashes of parameters for which no race was proved.
    suspects: Option<(Suspects, Box<[AtomicU64]>)>,
    derivatives: Memo<Box<[bool]>, Differentiated>,
    /// Each dual, and which arrays have tangents in it.
    duals: Memo<Box<[bool]>, (Specialised, Vec<usize>)>,
    /// Why it cannot be differentiated, if it is the dual of a kernel that has no second derivative.
    refusal: Option<CompileError>,
}

impl Specialised {
    /// An optimised function that is not checked for races.
    pub fn new(function: Function, device: Device) -> Result<Self, CompileError> {
        Ok(Self {
            has_floats: function
                .signature
                .arrays
                .values()
                .map(|array| array.element.has_floats())
                .collect(),
            optimistic: None,
            forward: Executable::new(function, device, Products::Exact)?,
            suspects: None,
            derivatives: Memo::new(),
            duals: Memo::new(),
            refusal: None,
        })
    }

    /// The dual for tangents of the arrays that are `tracked` on entry.
    pub fn dual(&self, tracked: &[bool]) -> Result<&(Self, Vec<usize>)> {
        let device = self.forward.device;
        let compile = || {
            self.refusal.clone().map_or(Ok(()), Err)?;
            let dual = dual(&self.forward.function, tracked, device.is_host())?;
            let kernel = Self::new(fused(dual.function, Prim::AbsorbingMul, device)?, device)?;
            let active = dual.active.iter().map(|array| array.as_u32() as usize).collect();
            let function = &kernel.forward.function;
            let optimistic = (device == Device::cpu() && function.signature.formats.is_empty())
                .then(|| Executable::new(function.clone(), device, Products::Optimistic))
                .transpose()?;
            Ok((Self { refusal: dual.first_order_only, optimistic, ..kernel }, active))
        };
        self.duals.get_or_make(
            |key| **key == *tracked,
            || Ok((tracked.into(), with_deep_stack(compile)?)),
        )
    }

    /// Refuses a launch of several threads that is sure to race.
    #[inline]
    pub fn refuse_races(&self, params: &[u64]) -> Result<()> {
        let Some((suspects, cleared)) = &self.suspects else { return Ok(()) };
        let hash = rustc_hash::FxBuildHasher.hash_one(params);
        let slot = &cleared[hash as usize % CLEARED];
        if slot.load(Relaxed) != hash {
            suspects.prove(&self.forward.function, params)?;
            slot.store(hash, Relaxed);
        }
        Ok(())
    }

    /// The derivative with respect to the arrays that are `tracked` on entry.
    #[inline]
    pub fn differentiated(&self, tracked: &[bool]) -> Result<&Differentiated> {
        self.derivatives.get_or_make(
            |key| **key == *tracked,
            || {
                self.refusal.clone().map_or(Ok(()), Err)?;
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
    /// Each array that the adjoint takes as the launch left it, and its number there.
    pub outcomes: Vec<(ArrayId, ArrayId)>,
    /// Each gradient that the adjoint only adds another to, and that other.
    pub passed_through: Vec<(ArrayId, ArrayId)>,
    discarded: Vec<ArrayId>,
    adjoints: Memo<AdjointKey, Executable>,
}

type AdjointKey = (Box<[(ArrayId, Incoming)]>, Products);

impl Differentiated {
    fn new(forward: &Executable, tracked: &[bool]) -> Result<Self, CompileError> {
        let loop_state =
            if forward.device.is_host() { LoopState::Growing } else { LoopState::Bounded };
        let Derivative { recorded, adjoint, gradients, outcomes, discarded } =
            differentiate(&forward.function, tracked, loop_state)?;
        let is_given =
            |array: ArrayId| forward.function.signature.arrays[array].fixed_len().is_none();
        let pairs = |all: Vec<(ArrayId, &Option<ArrayId>)>| {
            all.into_iter()
                .filter_map(|(array, &other)| Some((array, other?)))
                .filter(|it| is_given(it.0))
                .collect()
        };
        Ok(Self {
            recorded: Executable::new(recorded, forward.device, Products::Exact)?,
            adjoint_accesses: Accesses::of(&adjoint),
            passed_through: passed_through(&adjoint),
            adjoint,
            gradients: pairs(gradients.iter().collect()),
            outcomes: pairs(outcomes.iter().collect()),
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
