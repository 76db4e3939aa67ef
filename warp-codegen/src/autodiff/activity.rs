//! Finds the values and arrays that depend on a tracked array.

use cranelift_entity::EntitySet;

use super::rules::has_slope;
use crate::Error;
use crate::ir::{ArrayId, Block, Function, Op, Prim, Site, Value};

/// The active values and arrays of a function.
pub struct Activity {
    /// The active floats.
    pub values: EntitySet<Value>,
    /// The arrays that are tracked or receive an active value.
    pub arrays: EntitySet<ArrayId>,
}

impl Activity {
    /// Analyses `function`, whose first arrays are `tracked` or not. The rest are logs.
    pub fn of(function: &Function, tracked: &[bool]) -> Result<Self, Error> {
        let mut arrays = EntitySet::new();
        let given = function.signature.arrays.keys().zip(tracked);
        arrays.extend(given.filter_map(|(array, &is_tracked)| is_tracked.then_some(array)));
        let mut flow = Flow {
            function,
            first_log: ArrayId::from_u32(tracked.len() as u32),
            values: EntitySet::new(),
            arrays,
            rebuilt_float: None,
            grew: true,
        };
        while std::mem::take(&mut flow.grew) {
            flow.block(&function.body);
        }
        if let Some(site) = flow.rebuilt_float {
            let cause = "a float that is rebuilt from the bits of a tracked one has no derivative; \
                         use arithmetic, or detach the array";
            return Err(Error::at(&function.signature, site, cause));
        }
        let mut values = EntitySet::new();
        values.extend(flow.values.iter().filter(|&value| function.values.ty(value).is_float()));
        Ok(Self { values, arrays: flow.arrays })
    }
}

struct Flow<'a> {
    function: &'a Function,
    first_log: ArrayId,
    /// The active floats, and the integers that hold their bits.
    values: EntitySet<Value>,
    arrays: EntitySet<ArrayId>,
    rebuilt_float: Option<Site>,
    grew: bool,
}

impl Flow<'_> {
    fn flow(&mut self, from: Value, to: Value) {
        if self.values.contains(from) {
            self.grew |= self.values.insert(to);
        }
    }

    /// Whether `array` takes on the activity of `value`. A local one does so for a float's bits too.
    fn carries(&self, array: ArrayId, value: Value) -> bool {
        self.function.values.ty(value).is_float()
            || self.function.signature.arrays[array].is_local()
    }

    fn block(&mut self, block: &Block) {
        let values = &self.function.values;
        for inst in &block.insts {
            match &inst.op {
                Op::Compute(value) => self.compute(*value, inst.site),
                Op::Load { result, address } => {
                    if self.arrays.contains(address.array) && self.carries(address.array, *result) {
                        self.grew |= self.values.insert(*result);
                    }
                }
                Op::Store { address, value } | Op::Accumulate { address, value } => {
                    let is_active =
                        self.values.contains(*value) && self.carries(address.array, *value);
                    if is_active && address.array < self.first_log {
                        self.grew |= self.arrays.insert(address.array);
                    }
                }
                Op::Atomic { result, address, value, .. } if values.ty(*value).is_float() => {
                    if self.values.contains(*value) {
                        self.grew |= self.arrays.insert(address.array);
                    }
                    if self.arrays.contains(address.array) {
                        self.grew |= self.values.insert(*result);
                    }
                }
                Op::If(branch) => {
                    for inner in &branch.branches {
                        self.block(inner);
                        for (&value, &result) in inner.yields.iter().zip(&branch.results) {
                            self.flow(value, result);
                        }
                    }
                }
                Op::Loop(repeat) => {
                    repeat.carried.iter().for_each(|c| self.flow(c.init, c.current));
                    self.block(&repeat.body);
                    for (carried, &next) in repeat.carried.iter().zip(&repeat.body.yields) {
                        self.flow(next, carried.current);
                        self.flow(carried.current, carried.result);
                    }
                }
                Op::Atomic { .. }
                | Op::Check { .. }
                | Op::Print { .. }
                | Op::JournalWrite { .. } => {}
                Op::Save { .. } | Op::Restore { .. } | Op::JournalRead { .. } => {
                    unreachable!("only adjoints have these")
                }
            }
        }
    }

    fn compute(&mut self, value: Value, site: Site) {
        let values = &self.function.values;
        let (prim, args) = values.prim(value).expect("a computed value is a primitive");
        let ty = values.ty(value);
        for (position, &arg) in args.iter().enumerate() {
            let from = values.ty(arg);
            let passes = match prim {
                Prim::Bitcast(_) | Prim::FromHalf(_) if ty.is_float() => {
                    self.rebuilt_float =
                        self.rebuilt_float.or(self.values.contains(arg).then_some(site));
                    false
                }
                Prim::Bitcast(_) | Prim::ToHalf(_) => true,
                _ if ty.is_float() => from.is_float() && has_slope(prim, position),
                _ => ty.is_int() && from.is_int(),
            };
            if passes {
                self.flow(arg, value);
            }
        }
    }
}
