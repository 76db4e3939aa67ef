//! The loop over the rows of a tile, which saves a call for each short row.

use super::emit::Emitter;
use super::{Exit, Expr, Reg, Stmt, Var};
use crate::ir::{Param, Prim, Scalar};

/// The row that is running. A grid of one axis has only one, and no loop.
pub(super) struct Row {
    /// Its index along each axis but the last.
    pub indices: Vec<Reg>,
    /// How many rows of the tile come before it.
    number: Reg,
    /// What holds the indices and then the number, unless there is one row.
    vars: Vec<Var>,
}

fn extent(emit: &mut Emitter, axis: usize) -> Reg {
    emit.input(Scalar::U64, Expr::Param(Param::from_u32(axis as u32)))
}

impl Row {
    /// Starts the prologue.
    pub fn first(emit: &mut Emitter) -> Self {
        let (outer, zero) = (emit.program.signature.rank.saturating_sub(1), emit.index(0));
        if outer == 0 {
            return Self { indices: Vec::new(), number: zero, vars: Vec::new() };
        }
        let starts: Vec<_> =
            (0..outer).map(|axis| emit.input(Scalar::U64, Expr::Row(axis))).chain([zero]).collect();
        let vars: Vec<_> = starts.into_iter().map(|start| emit.var_before_rows(start)).collect();
        let indices = vars[..outer].iter().map(|&var| emit.get(var)).collect();
        Self { indices, number: emit.get(vars[outer]), vars }
    }

    /// How far the thread at `column` is from the start of the tile's first row.
    pub fn place(&self, emit: &mut Emitter, column: Reg) -> Reg {
        if self.vars.is_empty() {
            return column;
        }
        let width = extent(emit, self.indices.len());
        let start = emit.prim(Prim::Mul, &[self.number, width]);
        emit.prim(Prim::Add, &[start, column])
    }

    /// The number of the row's first thread in the whole grid.
    pub fn first_thread(&self, emit: &mut Emitter) -> Reg {
        self.indices.iter().enumerate().fold(emit.index(0), |number, (axis, &index)| {
            let (outer, next) = (emit.prim(Prim::Add, &[number, index]), extent(emit, axis + 1));
            emit.prim(Prim::Mul, &[outer, next])
        })
    }

    /// Leaves this row and the later ones to the caller.
    pub fn decline(&self, emit: &mut Emitter) {
        if !self.vars.is_empty() {
            let zero = emit.index(0);
            let (is_later, group) =
                (emit.prim(Prim::Ne, &[self.number, zero]), self.place(emit, zero));
            let report = Stmt::Report { group, lanes: None, details: Vec::new() };
            emit.branch(is_later, true, vec![report], false);
        }
        emit.push(Stmt::Exit(Exit::Declined));
    }

    /// Moves on to the next row, and returns whether the tile has it.
    pub fn advance(&self, emit: &mut Emitter) -> Option<Reg> {
        let (&number, vars) = self.vars.split_last()?;
        let (zero, one) = (emit.index(0), emit.index(1));
        let mut carry = one;
        for (axis, (&var, &index)) in vars.iter().zip(&self.indices).enumerate().rev() {
            let mut next = emit.prim(Prim::Add, &[index, carry]);
            if axis > 0 {
                let extent = extent(emit, axis);
                let wraps = emit.prim(Prim::Eq, &[next, extent]);
                next = emit.prim(Prim::Select, &[wraps, zero, next]);
                carry = emit.prim(Prim::Select, &[wraps, one, zero]);
            }
            emit.push(Stmt::Set(var, next));
        }
        let (next, count) = (
            emit.prim(Prim::Add, &[self.number, one]),
            emit.input(Scalar::U64, Expr::Row(vars.len())),
        );
        emit.push(Stmt::Set(number, next));
        Some(emit.prim(Prim::Lt, &[next, count]))
    }
}
