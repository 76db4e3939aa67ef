//! The processor that code is generated for, and which back end compiles a function for it.

use std::sync::LazyLock;

use super::Call;
use crate::analysis::Accesses;
use crate::ir::Function;
use crate::lower::Features;
use crate::simd::Program;
use crate::{Error, cranelift, wide};

/// A processor to generate code for.
#[derive(Clone)]
pub struct Target {
    cranelift: cranelift::Isa,
    /// What is used in its place, for the functions that it covers.
    wide: Option<wide::Isa>,
}

impl Target {
    /// The names of the tiers, widest first.
    pub const TIERS: [&str; 4] = ["avx512", "avx2", "cranelift", "baseline"];

    /// The tier that `WP_CPU` names, or else the widest that this processor has.
    pub fn host() -> Result<Self, Error> {
        static HOST: LazyLock<Result<Target, Error>> =
            LazyLock::new(|| match std::env::var("WP_CPU") {
                Ok(name) => Target::tier(&name),
                Err(_) => Target::TIERS
                    .into_iter()
                    .map(Target::tier)
                    .reduce(Result::or)
                    .expect("there are tiers"),
            });
        HOST.clone()
    }

    /// One of [`Self::TIERS`], on this processor.
    pub fn tier(name: &str) -> Result<Self, Error> {
        let refuse = |cause: &str| Err(Error::Target(format!("WP_CPU is `{name}`, {cause}")));
        let wide = match name {
            "avx512" => Some(wide::Isa::Avx512),
            "avx2" => Some(wide::Isa::Avx2),
            "cranelift" | "baseline" => None,
            _ => return refuse(&format!("not one of {}", Self::TIERS.join(", "))),
        };
        if wide.is_some_and(|isa| !isa.is_available()) {
            return refuse("which this machine cannot run");
        }
        Ok(Self { cranelift: cranelift::Isa::host(name != "baseline")?, wide })
    }

    /// Another architecture, whose code can be generated but not run.
    pub fn named(triple: &str) -> Result<Self, Error> {
        Ok(Self { cranelift: cranelift::Isa::named(triple)?, wide: None })
    }

    /// Whether a fused multiply-add is one instruction.
    pub fn has_fma(&self) -> bool {
        self.cranelift.has_fma()
    }

    /// The back end for `function`, which is not yet lowered.
    pub(super) fn back_end(self, function: &Function, accesses: &Accesses) -> BackEnd {
        match self.wide {
            Some(isa) if wide::covers(function, accesses) => BackEnd::Wide(isa),
            _ => BackEnd::Cranelift(self.cranelift),
        }
    }
}

pub(super) enum BackEnd {
    Cranelift(cranelift::Isa),
    Wide(wide::Isa),
}

pub(super) enum MachineCode {
    Cranelift(Box<cranelift::MachineCode>),
    Wide(wide::MachineCode),
}

impl BackEnd {
    /// How many lanes of 32 bits a vector has.
    pub fn width(&self) -> usize {
        if let Self::Wide(isa) = self { isa.words() } else { 4 }
    }

    /// How many vector registers there are, at least.
    pub fn registers(&self) -> usize {
        if let Self::Wide(isa) = self { isa.registers() } else { 16 }
    }

    pub fn features(&self) -> Features {
        match self {
            Self::Cranelift(isa) => Features { has_fma: isa.has_fma(), ..Features::default() },
            Self::Wide(isa) => {
                Features { has_fma: true, converts_f16: true, has_scale: *isa == wide::Isa::Avx512 }
            }
        }
    }

    /// Makes what this thread's code has stored past the cache visible to other threads.
    #[inline]
    pub fn finish_stores(&self) {
        #[cfg(target_arch = "x86_64")]
        if let Self::Wide(_) = self {
            // SAFETY: every x86-64 processor has the instruction.
            unsafe { std::arch::x86_64::_mm_sfence() }
        }
    }

    pub fn assembly(&self, program: &Program) -> Result<String, String> {
        match self {
            Self::Cranelift(isa) => isa.assembly(program),
            Self::Wide(isa) => isa.assembly(program),
        }
    }

    pub fn compile(&self, program: &Program) -> Result<MachineCode, String> {
        Ok(match self {
            Self::Cranelift(isa) => MachineCode::Cranelift(Box::new(isa.compile(program)?)),
            Self::Wide(isa) => MachineCode::Wide(isa.compile(program)?),
        })
    }
}

impl MachineCode {
    /// # Safety
    ///
    /// `call` is valid for the program that this was compiled from.
    #[inline(always)]
    pub unsafe fn run(&self, call: Call) -> usize {
        // SAFETY: the caller's guarantee is passed on.
        unsafe {
            match self {
                Self::Cranelift(code) => code.run(call),
                Self::Wide(code) => code.run(call),
            }
        }
    }
}
