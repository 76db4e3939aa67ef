//! Selects instructions for a vectorised program.
//!
//! A varying value is held as *parts*: as many whole vectors as its lanes fill. A lane has 64 bits
//! if its type does, and otherwise 32. A uniform float is a varying one whose lanes are equal, so
//! it needs no instructions of its own and spreading it is free. A uniform integer or boolean is in
//! a general register. Integers are always extended to fill their lane or register.

mod casts;
mod control;
mod dense;
mod floats;
mod general;
mod integers;
mod masks;
mod scattered;
mod shuffle;
mod statements;
mod vectors;

use cranelift_entity::SecondaryMap;
use regalloc2::VReg;
use smallvec::SmallVec;

use super::Isa;
use super::frame::Header;
use super::jobs::Job;
use super::machine::{End, Label, Machine, Mem};
use crate::ir::{Const, Scalar, Trail};
use crate::simd::{Exit, Expr, Program, Reg, Var};

/// A vector or a mask. One in memory is a constant, or is used before anything is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Src {
    Reg(VReg),
    Mem(Mem),
}

/// First lane first.
type Parts = SmallVec<Src, 2>;

#[derive(Clone, Copy)]
enum Int {
    Reg(VReg),
    Const(i64),
}

#[derive(Clone)]
enum Held {
    Int(Int),
    /// Booleans are masks for lanes of 32 bits.
    Parts(Parts),
    /// Masks for lanes of 64 bits, the way a comparison of such lanes leaves them.
    LongMask(Parts),
}

struct Selector<'a> {
    program: &'a Program,
    isa: Isa,
    code: Machine,
    jobs: Vec<Job>,
    regs: SecondaryMap<Reg, Option<Held>>,
    exprs: SecondaryMap<Reg, Option<&'a Expr>>,
    /// The present registers of each variable, which has none until it is first set.
    vars: SecondaryMap<Var, Vec<VReg>>,
    /// The address of each array.
    arrays: Vec<VReg>,
    /// For each register, the last primitive that reads it.
    last_readers: SecondaryMap<Reg, Option<Reg>>,
    /// The block in which each register is defined.
    homes: SecondaryMap<Reg, Label>,
    /// The address of the record that was last used, and where that was.
    record: Option<((Trail, Reg, Label), VReg)>,
    /// How much of the frame the present statement has taken.
    exchanged: usize,
}

pub fn select(program: &Program, isa: Isa) -> (Machine, Vec<Job>) {
    assert!(program.lanes.is_multiple_of(isa.words()), "lanes fill whole vectors");
    let mut selector = Selector {
        program,
        isa,
        code: Machine::new(isa, size_of::<Header>()),
        jobs: Vec::new(),
        regs: SecondaryMap::new(),
        exprs: SecondaryMap::new(),
        vars: SecondaryMap::new(),
        arrays: Vec::new(),
        last_readers: SecondaryMap::new(),
        homes: SecondaryMap::new(),
        record: None,
        exchanged: 0,
    };
    selector.start();
    if selector.stmts(&program.body) {
        selector.code.end(End::Return(Exit::Done.code()));
    }
    (selector.code, selector.jobs)
}

/// The size of a lane of `ty`.
fn lane_bytes(ty: Scalar) -> usize {
    ty.bytes().max(4)
}

impl Selector<'_> {
    fn scalar_of(&self, reg: Reg) -> Scalar {
        self.program.regs[reg].scalar
    }

    fn held(&self, reg: Reg) -> &Held {
        self.regs[reg].as_ref().expect("definitions precede uses")
    }

    /// The constant that `reg` is, in one lane or in all.
    fn constant_of(&self, reg: Reg) -> Option<Const> {
        match self.exprs[reg]? {
            Expr::Const(constant) => Some(*constant),
            Expr::Splat(scalar) => self.constant_of(*scalar),
            _ => None,
        }
    }

    fn part_count(&self, ty: Scalar) -> usize {
        self.program.lanes * lane_bytes(ty) / self.isa.bytes()
    }

    /// Memory that lasts until the next statement.
    fn exchange(&mut self, bytes: usize) -> Mem {
        let start = size_of::<Header>() + self.exchanged;
        self.exchanged += bytes.next_multiple_of(64);
        self.code.exchange_end = self.code.exchange_end.max(size_of::<Header>() + self.exchanged);
        Mem::frame(start)
    }
}
