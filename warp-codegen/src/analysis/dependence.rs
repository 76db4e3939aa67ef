//! Which arrays a function's outputs are computed from, and in what form the data travel.
//!
//! A float passes its data on wherever there is a slope. It may also be turned into its bits, which
//! integers then carry, and a later launch may rebuild a float from those. Comparisons, casts to
//! integers and indices pass nothing on, since their slope is zero.

use cranelift_entity::{EntityRef, SecondaryMap};

use crate::autodiff::has_slope;
use crate::ir::{ArrayId, Block, Function, Op, Prim, Value};

/// The ways in which one array's data reach another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Paths {
    /// From its floats to floats.
    pub floats: bool,
    /// From its floats to integers that hold their bits.
    pub to_bits: bool,
    /// From its integers to integers.
    pub integers: bool,
    /// From its integers to floats with their bits.
    pub from_bits: bool,
}

impl Paths {
    /// Those of data that are passed on as they are.
    pub const COPY: Self = Self { floats: true, to_bits: false, integers: true, from_bits: false };
}

/// An array that a function writes.
#[derive(Clone, Debug)]
pub struct Output {
    /// Its position among the given arrays.
    pub array: usize,
    /// The arrays that its new values come from. Elements that are left alone do not count.
    pub inputs: Vec<(usize, Paths)>,
}

/// See the module.
#[derive(Clone, Debug)]
pub struct Dependence {
    /// Each given array that is written.
    pub outputs: Vec<Output>,
    /// Whether the parameters can bring in a float, as such or as its bits.
    pub takes_floats: bool,
}

/// The arrays that a value comes from, one bit for each. Those past the last bit share it.
#[derive(Clone, Copy, Default, PartialEq)]
struct Origins {
    floats: u128,
    integers: u128,
}

impl Origins {
    fn bit(array: usize) -> u128 {
        1 << array.min(127)
    }

    /// Returns whether it grew.
    fn absorb(&mut self, other: Self) -> bool {
        let before = *self;
        self.floats |= other.floats;
        self.integers |= other.integers;
        *self != before
    }
}

impl Dependence {
    /// Analyses a function that has not been lowered.
    pub fn of(function: &Function) -> Self {
        let mut walk = Walk {
            function,
            values: SecondaryMap::new(),
            stored: SecondaryMap::new(),
            rebuilds_floats: false,
            grew: true,
        };
        while std::mem::take(&mut walk.grew) {
            walk.block(&function.body);
        }
        let signature = &function.signature;
        let given = signature.arrays.values().take_while(|it| it.fixed_len().is_none()).count();
        let output = |array: usize| {
            let [in_integers, in_floats] = walk.stored[ArrayId::new(array)]?;
            let paths = |input: usize| Paths {
                floats: in_floats.floats & Origins::bit(input) != 0,
                to_bits: in_integers.floats & Origins::bit(input) != 0,
                integers: in_integers.integers & Origins::bit(input) != 0,
                from_bits: in_floats.integers & Origins::bit(input) != 0,
            };
            let inputs = (0..given).map(|input| (input, paths(input)));
            Some(Output { array, inputs: inputs.filter(|it| it.1 != Paths::default()).collect() })
        };
        Self {
            outputs: (0..given).filter_map(output).collect(),
            takes_floats: walk.rebuilds_floats
                || signature.params.values().any(|p| p.ty.is_float()),
        }
    }
}

struct Walk<'a> {
    function: &'a Function,
    values: SecondaryMap<Value, Origins>,
    /// What has been written to each array's integers, and to its floats.
    stored: SecondaryMap<ArrayId, Option<[Origins; 2]>>,
    rebuilds_floats: bool,
    grew: bool,
}

impl Walk<'_> {
    fn is_float(&self, value: Value) -> bool {
        self.function.values.ty(value).is_float()
    }

    fn pass(&mut self, from: Value, to: Value) {
        let origins = self.values[from];
        self.grew |= self.values[to].absorb(origins);
    }

    fn load(&mut self, array: ArrayId, result: Value) {
        let is_float = self.is_float(result);
        let mut origins = self.stored[array].unwrap_or_default()[usize::from(is_float)];
        if self.function.signature.arrays[array].fixed_len().is_none() {
            let own = if is_float { &mut origins.floats } else { &mut origins.integers };
            *own |= Origins::bit(array.index());
        }
        self.grew |= self.values[result].absorb(origins);
    }

    fn store(&mut self, array: ArrayId, value: Value) {
        let side = usize::from(self.is_float(value));
        self.grew |= self.stored[array].get_or_insert_default()[side].absorb(self.values[value]);
    }

    fn block(&mut self, block: &Block) {
        for inst in &block.insts {
            match &inst.op {
                Op::Compute(value) => self.compute(*value),
                Op::Load { result, address } => self.load(address.array, *result),
                Op::Store { address, value } | Op::Accumulate { address, value } => {
                    self.store(address.array, *value);
                }
                Op::Atomic { result, address, value, .. } => {
                    self.store(address.array, *value);
                    self.load(address.array, *result);
                }
                Op::If(branch) => {
                    for inner in &branch.branches {
                        self.block(inner);
                        for (&value, &result) in inner.yields.iter().zip(&branch.results) {
                            self.pass(value, result);
                        }
                    }
                }
                Op::Loop(repeat) => {
                    repeat.carried.iter().for_each(|it| self.pass(it.init, it.current));
                    self.block(&repeat.body);
                    for (carried, &next) in repeat.carried.iter().zip(&repeat.body.yields) {
                        self.pass(next, carried.current);
                        self.pass(carried.current, carried.result);
                    }
                }
                // Trails and journals are in adjoints, which no tape records.
                Op::Check { .. }
                | Op::Print { .. }
                | Op::Save { .. }
                | Op::Restore { .. }
                | Op::JournalWrite { .. }
                | Op::JournalRead { .. } => {}
            }
        }
    }

    fn compute(&mut self, value: Value) {
        let values = &self.function.values;
        let (prim, args) = values.prim(value).expect("a computed value is a primitive");
        let ty = values.ty(value);
        let keeps_bits = matches!(prim, Prim::Bitcast(_) | Prim::ToHalf(_) | Prim::FromHalf(_));
        self.rebuilds_floats |= keeps_bits && ty.is_float();
        for (position, &arg) in args.iter().enumerate() {
            let from = values.ty(arg);
            let has_slope = ty.is_float() && from.is_float() && has_slope(prim, position);
            if keeps_bits || has_slope || (ty.is_int() && from.is_int()) {
                self.pass(arg, value);
            }
        }
    }
}
