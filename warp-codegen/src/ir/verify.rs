//! Checks the invariants of the IR:
//!
//! - Each value is defined once, and used only after that, in the same block or one inside it.
//! - The operands of a primitive have types that fit it.
//! - Conditions are `bool`. Indices, limits, steps and journal positions are `u64`.
//! - An address has one index for each axis (or just one, after lowering), names a leaf that
//!   exists, and is read and written with that leaf's type.
//! - A block yields one value of the right type for each result or piece of loop state.
//! - A descending loop has no early exit.
//! - A slot is saved before it is restored, with the same type.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;

use super::{Address, Block, Const, Function, Loop, Op, Order, Scalar, Slot, Value};

/// The first broken invariant of `function`, described with its source position.
pub fn verify(function: &Function) -> Result<(), String> {
    let (defined, visible) = (EntitySet::new(), EntitySet::new());
    Verifier { function, defined, visible, saved: FxHashMap::default() }.block(
        &function.body,
        &[],
        &[],
        None,
    )
}

struct Verifier<'a> {
    function: &'a Function,
    defined: EntitySet<Value>,
    visible: EntitySet<Value>,
    saved: FxHashMap<Slot, Scalar>,
}

type Verdict = Result<(), String>;

fn require(holds: bool, message: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(message()) }
}

impl Verifier<'_> {
    fn ty(&self, value: Value) -> Scalar {
        self.function.values.ty(value)
    }

    fn define(&mut self, value: Value) -> Verdict {
        self.visible.insert(value);
        require(self.defined.insert(value), || format!("{value} is defined twice"))
    }

    fn used(&self, value: Value) -> Verdict {
        let visible = self.function.values.is_global(value) || self.visible.contains(value);
        require(visible, || format!("{value} is used where it is not defined"))
    }

    fn typed(&self, value: Value, ty: Scalar) -> Verdict {
        require(self.ty(value) == ty, || format!("{value} is {}, not {ty}", self.ty(value)))
    }

    fn block(
        &mut self,
        block: &Block,
        inputs: &[Value],
        results: &[Value],
        proceed: Option<Value>,
    ) -> Verdict {
        inputs.iter().try_for_each(|&input| self.define(input))?;
        for inst in &block.insts {
            let place = self.function.signature.locate(inst.site);
            let located = |message| format!("{place}: {message}");
            self.op(&inst.op).map_err(located)?;
            self.regions(&inst.op)?;
            inst.op
                .results()
                .into_iter()
                .try_for_each(|value| self.define(value))
                .map_err(located)?;
        }
        let (found, wanted) = (block.yields.len(), results.len());
        require(found == wanted, || format!("a block yields {found} values for {wanted} results"))?;
        for (&value, &result) in block.yields.iter().zip(results) {
            self.used(value)?;
            self.typed(value, self.ty(result))?;
        }
        proceed.map_or(Ok(()), |proceed| self.used(proceed))?;
        for value in block.insts.iter().flat_map(|inst| inst.op.results()).chain(inputs.to_vec()) {
            self.visible.remove(value);
        }
        Ok(())
    }

    fn regions(&mut self, op: &Op) -> Verdict {
        match op {
            Op::If(branch) => {
                branch.branches.iter().try_for_each(|b| self.block(b, &[], &branch.results, None))
            }
            Op::Loop(repeat) => {
                let mut inputs: Vec<_> = repeat.carried.iter().map(|c| c.current).collect();
                inputs.push(repeat.counter);
                let state = &inputs[..repeat.carried.len()];
                self.block(&repeat.body, &inputs, state, Some(repeat.proceed))
            }
            _ => Ok(()),
        }
    }

    fn op(&mut self, op: &Op) -> Verdict {
        let values = &self.function.values;
        op.operands(values).into_iter().try_for_each(|operand| self.used(operand))?;
        match op {
            Op::Compute(value) => {
                let (prim, args) = values.prim(*value).expect("operands were found");
                let types: Vec<_> = args.iter().map(|&arg| self.ty(arg)).collect();
                let fits = prim.result_type(&types) == Some(self.ty(*value));
                require(fits, || format!("{value} is {prim} of {types:?}"))
            }
            Op::Load { result: value, address }
            | Op::Store { address, value }
            | Op::Atomic { address, value, .. } => self.access(address, *value, false),
            Op::Accumulate { address, value } => self.access(address, *value, true),
            Op::Print { .. } => Ok(()),
            Op::Check { holds, .. } => self.typed(*holds, Scalar::Bool),
            Op::If(branch) => self.typed(branch.cond, Scalar::Bool),
            Op::Loop(repeat) => self.loop_head(repeat),
            Op::Save { slot, step, value } => {
                self.saved.insert(*slot, self.ty(*value));
                self.typed(*step, Scalar::U64)
            }
            Op::Restore { result, slot, step } => {
                let saved =
                    self.saved.get(slot).ok_or_else(|| format!("{slot:?} was not saved"))?;
                self.typed(*result, *saved)?;
                self.typed(*step, Scalar::U64)
            }
            Op::JournalWrite { position, .. } | Op::JournalRead { position, .. } => {
                self.typed(*position, Scalar::U64)
            }
        }
    }

    fn access(&self, address: &Address, value: Value, adds: bool) -> Verdict {
        let array = &self.function.signature.arrays[address.array];
        let (name, count) = (&array.name, address.indices.len());
        require([1, array.dims.len()].contains(&count), || format!("{name} has {count} indices"))?;
        address.indices.iter().try_for_each(|&index| self.typed(index, Scalar::U64))?;
        let leaf = array.element.leaves.get(address.leaf);
        let leaf = leaf.ok_or_else(|| format!("{name} has no leaf {}", address.leaf))?;
        let moved = self.function.signature.moved_type(address.array, address.leaf);
        self.typed(value, if adds { leaf.ty.computed() } else { moved })
    }

    fn loop_head(&self, repeat: &Loop) -> Verdict {
        for count in [repeat.limit, repeat.counter, repeat.trips] {
            self.typed(count, Scalar::U64)?;
        }
        for carried in &repeat.carried {
            self.typed(carried.current, self.ty(carried.init))?;
            self.typed(carried.result, self.ty(carried.init))?;
        }
        self.typed(repeat.proceed, Scalar::Bool)?;
        let never_exits = self.function.values.constant(repeat.proceed).is_some_and(Const::is_true);
        let may_exit = repeat.order == Order::Ascending;
        require(never_exits || may_exit, || "a descending loop has an early exit".to_owned())
    }
}
