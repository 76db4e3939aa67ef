//! Makes a kernel set aside the values that its adjoint could not load again.
//!
//! Those are its loads from arrays that it also writes, and the old values of its atomics. Each
//! is followed by a write of the value:
//!
//! - Outside loops, to a *log*: an array with one scalar for each thread. That costs no more than
//!   the launch itself, however large the array that was read.
//! - Inside loops, and from local arrays, to the thread's *journal*, at a position that is threaded through the control
//!   flow as an ordinary value. The adjoint recomputes it like any other.
//!
//! A load in a loop that no write can precede is left alone, and the tape keeps the array as it
//! was before the launch. Whatever the adjoint turns out not to read is removed afterwards.

use std::sync::Arc;

use cranelift_entity::EntitySet;

use crate::analysis::Accesses;
use crate::ir::{Address, ArrayDecl, ArrayId, Element, Function, If, Op, Prim, Value};
use crate::passes::{Copier, Rewrite};

/// See the module. The logs follow the kernel's own arrays.
pub fn add_logs(kernel: &Function) -> Function {
    let mut copier = Copier::new(kernel);
    let position = copier.build.index(0);
    let accesses = Accesses::of(kernel);
    let mut pass = AddLogs { copier, accesses, written: EntitySet::new(), loops: 0, position };
    pass.block(&kernel.body);
    pass.copier.build.finish()
}

struct AddLogs<'a> {
    copier: Copier<'a>,
    accesses: Accesses,
    /// The arrays that the thread may have written by now.
    written: EntitySet<ArrayId>,
    /// How many loops enclose this point.
    loops: usize,
    /// The length of the journal.
    position: Value,
}

impl<'a> AddLogs<'a> {
    fn set_aside(&mut self, array: ArrayId, value: Value) {
        let build = &mut self.copier.build;
        if self.loops == 0 && !build.signature.arrays[array].is_local() {
            let element = Element::scalar(build.ty(value));
            let signature = Arc::make_mut(&mut build.signature);
            let name = format!("log{}_{}", signature.arrays.len(), signature.arrays[array].name);
            let array = signature.arrays.push(ArrayDecl::given(name, element, signature.grid()));
            let indices = build.thread();
            build.store(Address { array, indices, leaf: 0 }, value);
        } else if self.written.contains(array) {
            build.journal_write(self.position, value);
            let one = build.index(1);
            self.position = build.prim(Prim::Add, &[self.position, one]);
        }
    }

    fn branch(&mut self, branch: &'a If) {
        let (cond, before) = (self.copier.get(branch.cond), self.position);
        let blocks = [0, 1].map(|k| {
            self.position = before;
            self.copier.build.open_branch(cond, k == 0);
            self.block(&branch.branches[k]);
            let mut yields: Vec<_> = self.copier.get_all(&branch.branches[k].yields);
            yields.push(self.position);
            self.copier.build.close_block(yields)
        });
        let results = self.copier.build.finish_if(cond, blocks);
        self.copier.set_all(branch.results.iter().copied(), &results);
        self.position = results[branch.results.len()];
    }
}

impl<'a> Rewrite<'a> for AddLogs<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn op(&mut self, op: &'a Op) {
        if let Op::If(branch) = op {
            return self.branch(branch);
        }
        op.walk(&mut |inner| self.written.extend(inner.written().map(|address| address.array)));
        match op {
            Op::Load { result, address } | Op::Atomic { result, address, .. }
                if self.accesses[address.array].is_written() =>
            {
                self.copy(op);
                let value = self.copier.get(*result);
                self.set_aside(address.array, value);
            }
            Op::Loop(repeat) => {
                let head = self.copier.open_loop(repeat, &[self.position]);
                self.position = head.current[repeat.carried.len()];
                self.loops += 1;
                self.block(&repeat.body);
                self.loops -= 1;
                self.position = self.copier.close_loop(repeat, head, &[self.position])[0];
            }
            _ => self.copy(op),
        }
    }
}
