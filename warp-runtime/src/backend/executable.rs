//! A function that is ready to run on a device.

use std::sync::Arc;

use smallvec::SmallVec;
use wp_codegen::Error as CompileError;
use wp_codegen::analysis::{Access, Accesses};
use wp_codegen::ir::{ArrayDecl, ArrayId, Function, Op};
use wp_codegen::lower::Products;

use super::{Code, Device};

pub struct Executable {
    pub function: Function,
    pub device: Device,
    pub writes_journal: bool,
    pub code: Box<dyn Code>,
    /// The given arrays that it uses, laid out for the gate, which reads them at every launch.
    pub needs: Box<[Need]>,
    accesses: Accesses,
}

/// What a function asks of one buffer.
pub struct Need {
    pub array: usize,
    pub is_written: bool,
    pub is_view: bool,
    /// Its size is that of an element, times the parameters at these positions.
    pub element_size: u64,
    pub factors: SmallVec<u32, 4>,
}

impl Executable {
    pub fn new(
        function: Function,
        device: Device,
        products: Products,
    ) -> Result<Arc<Self>, CompileError> {
        let accesses = Accesses::of(&function);
        let need = |(array, decl): (ArrayId, &ArrayDecl)| {
            (decl.fixed_len().is_none() && accesses[array].is_used()).then(|| Need {
                array: array.as_u32() as usize,
                is_written: accesses[array].is_written(),
                is_view: decl.view.is_some(),
                element_size: decl.element.size as u64,
                factors: decl.factors().iter().map(|factor| factor.as_u32()).collect(),
            })
        };
        Ok(Arc::new(Self {
            needs: function.signature.arrays.iter().filter_map(need).collect(),
            code: device.backend().compile(&function, products)?,
            writes_journal: function.body.any(&|op| matches!(op, Op::JournalWrite { .. })),
            accesses,
            function,
            device,
        }))
    }

    /// How it uses array `k`.
    #[inline]
    pub fn access(&self, k: usize) -> &Access {
        &self.accesses[ArrayId::from_u32(k as u32)]
    }

    /// The declaration of array `k`.
    #[inline]
    pub fn array(&self, k: usize) -> &ArrayDecl {
        &self.function.signature.arrays.as_values_slice()[k]
    }

    pub fn name(&self) -> &str {
        &self.function.signature.name
    }
}
