//! Writes the statements of a [`Program`].
//!
//! The outermost block is the *prologue*, which runs once for a span. Whatever can be computed
//! from its registers alone is put there, or before it in the *preamble* if it is the same in every
//! row of the tile.

use std::sync::Arc;

use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;

use super::{Expr, Program, Reg, RegType, Stmt, Var};
use crate::ir::{Const, Prim, Scalar, Signature, Trail};

pub struct Emitter {
    pub program: Program,
    /// The open blocks, and the expressions that each defines.
    blocks: Vec<(Vec<Stmt>, Vec<Expr>)>,
    depths: SecondaryMap<Reg, usize>,
    /// The registers of the preamble, which is the program's body so far.
    fixed: EntitySet<Reg>,
    available: FxHashMap<Expr, Reg>,
    /// The records that the open blocks have made room for, and at what depth.
    reserved: Vec<(usize, Trail, Reg)>,
}

impl Emitter {
    pub fn new(signature: Arc<Signature>, lanes: usize) -> Self {
        let program = Program {
            signature,
            lanes,
            regs: PrimaryMap::new(),
            vars: PrimaryMap::new(),
            record_bytes: SecondaryMap::new(),
            faults: Vec::new(),
            body: Vec::new(),
        };
        let blocks = vec![Default::default()];
        Self {
            program,
            blocks,
            depths: SecondaryMap::new(),
            fixed: EntitySet::new(),
            available: FxHashMap::default(),
            reserved: Vec::new(),
        }
    }

    /// Ends the prologue, which runs again while it defines `again` as true.
    pub fn finish(mut self, again: Option<Reg>) -> Program {
        let body = self.close();
        match again {
            Some(again) => self.program.body.push(Stmt::Repeat { body, again }),
            None => self.program.body.extend(body),
        }
        self.program
    }

    pub fn ty(&self, reg: Reg) -> RegType {
        self.program.regs[reg]
    }

    /// How many blocks enclose the next statement, besides the prologue.
    pub fn depth(&self) -> usize {
        self.blocks.len() - 1
    }

    /// Whether `reg` is defined in the prologue.
    pub fn is_invariant(&self, reg: Reg) -> bool {
        self.depths[reg] == 0
    }

    pub fn open(&mut self) {
        self.blocks.push(Default::default());
    }

    pub fn close(&mut self) -> Vec<Stmt> {
        let (stmts, defined) = self.blocks.pop().expect("a block is open");
        self.reserved.retain(|&(depth, ..)| depth < self.blocks.len());
        for expr in defined {
            self.available.remove(&expr);
        }
        stmts
    }

    pub fn push(&mut self, stmt: Stmt) {
        self.push_at(self.depth(), stmt);
    }

    /// Adds to an enclosing block, just before the statement that is being written there.
    pub fn push_at(&mut self, depth: usize, stmt: Stmt) {
        self.blocks[depth].0.push(stmt);
    }

    /// Makes sure that `trail` has room for iteration `step`.
    pub fn reserve(&mut self, trail: Trail, step: Reg) {
        if !self.reserved.iter().any(|&(_, other, at)| (other, at) == (trail, step)) {
            self.reserved.push((self.depth(), trail, step));
            self.push(Stmt::Reserve { trail, step });
        }
    }

    /// A register that a statement in the block at `depth` will define.
    pub fn reg(&mut self, ty: RegType, depth: usize) -> Reg {
        let reg = self.program.regs.push(ty);
        self.depths[reg] = depth;
        reg
    }

    /// Evaluates `expr` here, as its value depends on when it is evaluated.
    pub fn read(&mut self, ty: RegType, expr: Expr) -> Reg {
        let reg = self.reg(ty, self.depth());
        self.push(Stmt::Let(reg, expr));
        reg
    }

    fn shared(&mut self, ty: RegType, expr: Expr, depth: usize) -> Reg {
        if let Some(&reg) = self.available.get(&expr) {
            return reg;
        }
        let reg = self.reg(ty, depth);
        self.available.insert(expr.clone(), reg);
        self.blocks[depth].1.push(expr.clone());
        let is_fixed = match &expr {
            Expr::Prim(_, args) => args.iter().all(|&arg| self.fixed.contains(arg)),
            Expr::Splat(arg) | Expr::Ramp { first: arg, .. } => self.fixed.contains(*arg),
            _ => true,
        };
        if depth == 0 && is_fixed {
            self.fixed.insert(reg);
            self.program.body.push(Stmt::Let(reg, expr));
        } else {
            self.push_at(depth, Stmt::Let(reg, expr));
        }
        reg
    }

    /// A uniform value that is fixed for the tile.
    pub fn input(&mut self, scalar: Scalar, expr: Expr) -> Reg {
        self.shared(RegType { scalar, varying: false }, expr, 0)
    }

    pub fn constant(&mut self, constant: Const) -> Reg {
        self.input(constant.ty(), Expr::Const(constant))
    }

    pub fn index(&mut self, value: usize) -> Reg {
        self.constant(Const::from_bits(Scalar::U64, value as u64))
    }

    pub fn zero(&mut self, ty: RegType) -> Reg {
        let zero = self.constant(Const::from_bits(ty.scalar, 0));
        if ty.varying { self.splat(zero) } else { zero }
    }

    /// `reg` in every lane. The splat goes beside the definition, outside any loop since then.
    pub fn splat(&mut self, reg: Reg) -> Reg {
        match self.ty(reg) {
            RegType { varying: true, .. } => reg,
            ty => self.shared(RegType { varying: true, ..ty }, Expr::Splat(reg), self.depths[reg]),
        }
    }

    pub fn ramp(&mut self, first: Reg, stride: i64) -> Reg {
        let depth = if self.is_invariant(first) { 0 } else { self.depth() };
        self.shared(
            RegType { varying: true, ..self.ty(first) },
            Expr::Ramp { first, stride },
            depth,
        )
    }

    /// Applies `prim`, in every lane if any operand is varying.
    pub fn prim(&mut self, prim: Prim, args: &[Reg]) -> Reg {
        let varying = args.iter().any(|&arg| self.ty(arg).varying);
        let types: smallvec::SmallVec<_, 3> = args.iter().map(|&arg| self.ty(arg).scalar).collect();
        let scalar = prim.result_type(&types).expect("the operands fit");
        // A call is on a slow path, which must stay in its branch.
        let stays =
            matches!(prim, Prim::Math(_)) || !args.iter().all(|&arg| self.is_invariant(arg));
        let args = args.iter().map(|&arg| if varying { self.splat(arg) } else { arg }).collect();
        let depth = if stays { self.depth() } else { 0 };
        self.shared(RegType { scalar, varying }, Expr::Prim(prim, args), depth)
    }

    /// Makes one value of the lanes of `reg`, as `Expr::Any` does.
    pub fn across(&mut self, reg: Reg, combine: impl FnOnce(Reg) -> Expr) -> Reg {
        self.read(RegType { varying: false, ..self.ty(reg) }, combine(reg))
    }

    /// A variable that starts as `init`, in the block at `depth`.
    pub fn var_at(&mut self, depth: usize, init: Reg) -> Var {
        let var = self.program.vars.push(self.ty(init));
        self.push_at(depth, Stmt::Set(var, init));
        var
    }

    /// A variable that lasts from row to row.
    pub fn var_before_rows(&mut self, init: Reg) -> Var {
        let var = self.program.vars.push(self.ty(init));
        self.program.body.push(Stmt::Set(var, init));
        var
    }

    pub fn var(&mut self, init: Reg) -> Var {
        self.var_at(self.depth(), init)
    }

    pub fn get(&mut self, var: Var) -> Reg {
        self.read(self.program.vars[var], Expr::Get(var))
    }

    /// Assigns `prim(var, operand)` to `var`.
    pub fn update(&mut self, var: Var, prim: Prim, operand: Reg) {
        let old = self.get(var);
        let new = self.prim(prim, &[old, operand]);
        self.push(Stmt::Set(var, new));
    }

    /// Runs `body` if `cond` is `outcome`.
    pub fn branch(&mut self, cond: Reg, outcome: bool, body: Vec<Stmt>, is_rare: bool) {
        let (mut branches, taken) = ([Vec::new(), Vec::new()], usize::from(!outcome));
        branches[taken] = body;
        self.push(Stmt::If { cond, branches, rare: is_rare.then_some(taken) });
    }
}
