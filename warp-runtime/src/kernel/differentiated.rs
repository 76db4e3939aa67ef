//! A kernel prepared for a tape.

use std::sync::Arc;

use wp_codegen::analysis::Accesses;
use wp_codegen::autodiff::{Derivative, Incoming, passed_through};
use wp_codegen::ir::{ArrayId, Function};
use wp_codegen::lower::Products;
use wp_codegen::{Error as CompileError, with_deep_stack};

use crate::backend::Executable;
use crate::error::Result;
use crate::memo::Memo;

pub struct Differentiated {
    /// What a recording runs in place of the kernel.
    pub recorded: Arc<Executable>,
    /// The adjoint for gradients that all hold values, and how it uses its arrays.
    pub adjoint: Function,
    pub adjoint_accesses: Accesses,
    /// Each active array of the kernel, and its gradient among the adjoint's arrays.
    pub gradients: Vec<(ArrayId, ArrayId)>,
    /// Each array that the adjoint takes as the launch left it, and its number there.
    pub outcomes: Vec<(ArrayId, ArrayId)>,
    /// Each gradient that the adjoint only adds another to, and that other.
    pub passed_through: Vec<(ArrayId, ArrayId)>,
    /// What runs before the adjoint to find racing stores, and the arrays that it fills for that.
    pub claim: Option<Arc<Executable>>,
    pub claims: Vec<ArrayId>,
    discarded: Vec<ArrayId>,
    adjoints: Memo<AdjointKey, Arc<Executable>>,
}

type AdjointKey = (Box<[(ArrayId, Incoming)]>, Products);

impl Differentiated {
    pub(super) fn new(forward: &Executable, tracked: &[bool]) -> Result<Self, CompileError> {
        let device = forward.device;
        let Derivative { recorded, adjoint, claim, claims, gradients, outcomes, discarded } =
            device.backend().options()?.derivative(&forward.function, tracked)?;
        let is_given =
            |array: ArrayId| forward.function.signature.arrays[array].fixed_len().is_none();
        let pairs = |all: Vec<(ArrayId, &Option<ArrayId>)>| {
            all.into_iter()
                .filter_map(|(array, &other)| Some((array, other?)))
                .filter(|it| is_given(it.0))
                .collect()
        };
        Ok(Self {
            recorded: Executable::new(recorded, device, Products::Exact)?,
            adjoint_accesses: Accesses::of(&adjoint),
            passed_through: passed_through(&adjoint),
            adjoint,
            gradients: pairs(gradients.iter().collect()),
            outcomes: pairs(outcomes.iter().collect()),
            claim: claim
                .map(|claim| Executable::new(claim, device, Products::Exact))
                .transpose()?,
            claims,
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
    ) -> Result<&Arc<Executable>> {
        let device = self.recorded.device;
        let products =
            if device.capabilities().has_optimistic_products { products } else { Products::Exact };
        let compile = || {
            let adjoint =
                device.backend().options()?.adjoint(&self.adjoint, incoming, &self.discarded)?;
            Executable::new(adjoint, device, products)
        };
        self.adjoints.get_or_make(
            |key| *key.0 == *incoming && key.1 == products,
            || Ok(((incoming.into(), products), with_deep_stack(compile)?)),
        )
    }
}
