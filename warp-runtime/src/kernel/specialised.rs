//! A kernel for one device, and for arguments of given types and forms.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use wp_codegen::analysis::{Accesses, Dependence, Suspects};
use wp_codegen::ir::{Function, Site};
use wp_codegen::lower::Products;
use wp_codegen::{Error as CompileError, with_deep_stack};

use super::{Differentiated, Label};
use crate::backend::{Device, Executable};
use crate::error::Result;
use crate::memo::Memo;

/// A search for races takes microseconds, and a time loop may bring other parameters at each step.
const CLEARED: usize = 4096;

pub struct Specialised {
    pub forward: Arc<Executable>,
    /// The same with optimistic products, for a dual that can run twice.
    pub optimistic: Option<Arc<Executable>>,
    /// Whether each array can carry a gradient.
    pub has_floats: Box<[bool]>,
    pub dependence: Dependence,
    /// Its name and place, and the same for each of its arrays.
    pub label: Label,
    array_labels: Box<[OnceLock<Label>]>,
    /// The arrays that might race, and the hashes of parameters for which no race was proved.
    suspects: Option<(Suspects, Box<[AtomicU64]>)>,
    derivatives: Memo<Box<[bool]>, Arc<Differentiated>>,
    duals: Memo<Box<[bool]>, Dual>,
    /// Why it cannot be differentiated, if it is the dual of a kernel that has no second derivative.
    refusal: Option<CompileError>,
}

/// A kernel that also computes tangents.
pub struct Dual {
    pub kernel: Arc<Specialised>,
    /// The arrays that have tangents, which it takes after the kernel's own.
    pub active: Vec<usize>,
}

impl Specialised {
    /// A user's kernel, before any pass.
    pub(super) fn of_kernel(kernel: &Function, device: Device) -> Result<Arc<Self>, CompileError> {
        let function = device.backend().options()?.forward(kernel)?;
        let suspects = Suspects::of(&function, &Accesses::of(&function))
            .map(|suspects| (suspects, (0..CLEARED).map(|_| AtomicU64::new(0)).collect()));
        Ok(Arc::new(Self { suspects, ..Self::new(function, device)? }))
    }

    /// An optimised function that is not checked for races.
    pub(super) fn new(function: Function, device: Device) -> Result<Self, CompileError> {
        let signature = function.signature.clone();
        let place = signature.locate(Site::default());
        Ok(Self {
            has_floats: signature.arrays.values().map(|array| array.element.has_floats()).collect(),
            dependence: Dependence::of(&function),
            label: Label::new(format!("kernel `{}` at {place}", signature.name)),
            array_labels: signature.arrays.values().map(|_| OnceLock::new()).collect(),
            optimistic: None,
            forward: Executable::new(function, device, Products::Exact)?,
            suspects: None,
            derivatives: Memo::new(),
            duals: Memo::new(),
            refusal: None,
        })
    }

    /// Names array `k`.
    #[inline]
    pub fn array_label(&self, k: usize) -> Label {
        let text = || format!("`{}` of {}", self.forward.array(k).name, self.label);
        *self.array_labels[k].get_or_init(|| Label::new(text()))
    }

    /// The dual for tangents of the arrays that are `tracked` on entry.
    pub fn dual(&self, tracked: &[bool]) -> Result<&Dual> {
        let device = self.forward.device;
        let compile = || {
            self.refusal.clone().map_or(Ok(()), Err)?;
            let dual = device.backend().options()?.dual(&self.forward.function, tracked)?;
            let prints = !dual.function.signature.formats.is_empty();
            let optimistic = (device.capabilities().has_optimistic_products && !prints)
                .then(|| Executable::new(dual.function.clone(), device, Products::Optimistic))
                .transpose()?;
            let kernel = Self::new(dual.function, device)?;
            Ok(Dual {
                kernel: Arc::new(Self { refusal: dual.first_order_only, optimistic, ..kernel }),
                active: dual.active.iter().map(|array| array.as_u32() as usize).collect(),
            })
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
    pub fn differentiated(&self, tracked: &[bool]) -> Result<&Arc<Differentiated>> {
        let compile = || {
            self.refusal.clone().map_or(Ok(()), Err)?;
            Differentiated::new(&self.forward, tracked).map(Arc::new)
        };
        self.derivatives.get_or_make(
            |key| key.iter().eq(tracked),
            || Ok((tracked.into(), with_deep_stack(compile)?)),
        )
    }
}
