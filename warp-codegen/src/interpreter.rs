//! Runs the IR one thread at a time, and reports races and where a NaN arose.

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wp_native::scratch::{Scratch, journal_push, journal_read};

use crate::analysis::{Accesses, Suspects, Touches};
use crate::cpu::{Inputs, Stop};
use crate::ir::{
    Address, ArrayId, Block, Const, Def, Fault, Function, Inst, Loop, Op, Order, Prim, Scalar,
    Site, Slot, Storage, Update, Value,
};
use crate::stack::is_deep;
use crate::{DEEP_STACK_BYTES, FaultReport, with_stack};

/// A value, and if it is a NaN that this thread made, the place and the operation.
#[derive(Clone, Copy)]
struct Datum {
    value: Const,
    origin: Option<(Site, Prim, [Const; 2])>,
}

impl From<Const> for Datum {
    fn from(value: Const) -> Self {
        Self { value, origin: None }
    }
}

fn is_nan(value: Const) -> bool {
    value.ty().is_float() && value.as_float().is_nan()
}

fn apply(prim: Prim, args: &[Datum], site: Site) -> Datum {
    if prim == Prim::Select {
        return args[if args[0].value.is_true() { 1 } else { 2 }];
    }
    let value = prim.eval(&args.iter().map(|arg| arg.value).collect::<SmallVec<_, 3>>());
    let origin = match args.iter().find(|arg| is_nan(arg.value)) {
        _ if !is_nan(value) || matches!(prim, Prim::Bitcast(_) | Prim::FromHalf(_)) => None,
        Some(cause) => cause.origin,
        None => Some((site, prim, [args[0].value, args[args.len().min(2) - 1].value])),
    };
    Datum { value, origin }
}

/// Runs every thread of a function that has not been lowered. Prints are left out.
///
/// # Safety
///
/// As for [`CpuKernel::run`](crate::cpu::CpuKernel::run).
pub unsafe fn interpret(function: &Function, inputs: Inputs) -> Result<(), Box<Stop>> {
    // SAFETY: the caller vouches for the inputs.
    let run = || unsafe { run_threads(function, inputs) };
    if !is_deep(function) {
        return run();
    }
    // SAFETY: the inputs are plain memory, which any thread may use.
    unsafe { with_stack(DEEP_STACK_BYTES, run) }.map_err(|_| Stop::OutOfMemory)?
}

/// # Safety
///
/// As for [`interpret`].
unsafe fn run_threads(function: &Function, inputs: Inputs) -> Result<(), Box<Stop>> {
    let grid = &inputs.params[..function.signature.rank];
    let mut machine = Machine {
        function,
        inputs,
        suspects: Suspects::of(function, &Accesses::of(function)),
        touches: Touches::default(),
        scratch: Scratch::new(inputs.journal),
        number: 0,
        thread: vec![0; grid.len()],
        values: SecondaryMap::new(),
        locals: FxHashMap::default(),
        trails: FxHashMap::default(),
    };
    for number in 0..grid.iter().product::<u64>() {
        let mut rest = number;
        for (index, extent) in machine.thread.iter_mut().zip(grid).rev() {
            (rest, *index) = (rest / extent, rest % extent);
        }
        machine.number = number as usize;
        machine.block(&function.body).map_err(Stop::Fault)?;
    }
    if machine.scratch.journal_is_full() { Err(Box::new(Stop::OutOfMemory)) } else { Ok(()) }
}

/// A call of [`interpret`], whose caller has vouched for the inputs.
struct Machine<'a> {
    function: &'a Function,
    inputs: Inputs<'a>,
    suspects: Option<Suspects>,
    touches: Touches,
    scratch: Scratch<'a>,
    number: usize,
    thread: Vec<u64>,
    values: SecondaryMap<Value, Option<Datum>>,
    locals: FxHashMap<(ArrayId, u64), Datum>,
    trails: FxHashMap<(Slot, u64), Datum>,
}

impl Machine<'_> {
    fn get(&self, value: Value) -> Datum {
        let values = &self.function.values;
        match *values.def(value) {
            Def::Const(constant) => constant.into(),
            Def::Param(param) => {
                Const::from_bits(values.ty(value), self.inputs.params[param.index()]).into()
            }
            Def::Thread(axis) => Const::from_bits(Scalar::U64, self.thread[axis]).into(),
            Def::Prim(..) | Def::Opaque => self.values[value].expect("definitions precede uses"),
        }
    }

    fn bits(&self, value: Value) -> u64 {
        self.get(value).value.bits()
    }

    fn set_all(&mut self, targets: impl IntoIterator<Item = Value>, values: &[Value]) {
        let values: SmallVec<_, 8> = values.iter().map(|&value| self.get(value)).collect();
        targets
            .into_iter()
            .zip(values)
            .for_each(|(target, value)| self.values[target] = Some(value));
    }

    fn fault(&self, fault: &Fault, site: Site, details: &[Const]) -> FaultReport {
        FaultReport::new(&self.function.signature, fault, site, self.thread.clone(), details)
    }

    fn block(&mut self, block: &Block) -> Result<(), FaultReport> {
        block.insts.iter().try_for_each(|inst| self.inst(inst))
    }

    fn inst(&mut self, inst @ &Inst { ref op, site }: &Inst) -> Result<(), FaultReport> {
        match *op {
            Op::Compute(value) => {
                let (prim, args) = self.function.values.prim(value).expect("it is a primitive");
                let args: SmallVec<_, 3> = args.iter().map(|&arg| self.get(arg)).collect();
                self.values[value] = Some(apply(prim, &args, site));
            }
            Op::Load { ref address, .. }
            | Op::Store { ref address, .. }
            | Op::Accumulate { ref address, .. }
            | Op::Atomic { ref address, .. } => self.access(inst, address)?,
            Op::Check { holds, ref fault, ref details } if self.bits(holds) == 0 => {
                let details: Vec<_> =
                    details.iter().map(|&detail| self.get(detail).value).collect();
                return Err(self.fault(fault, site, &details));
            }
            Op::Check { .. } | Op::Print { .. } => {}
            Op::If(ref branch) => {
                let taken = &branch.branches[usize::from(self.bits(branch.cond) == 0)];
                self.block(taken)?;
                self.set_all(branch.results.iter().copied(), &taken.yields);
            }
            Op::Loop(ref repeat) => self.repeat(repeat)?,
            Op::Save { slot, step, value } => {
                _ = self.trails.insert((slot, self.bits(step)), self.get(value))
            }
            Op::Restore { result, slot, step } => {
                self.values[result] = Some(self.trails[&(slot, self.bits(step))])
            }
            Op::JournalWrite { value, .. } => {
                let bits = self.bits(value);
                // SAFETY: the caller of `interpret` vouched for the journal.
                unsafe { journal_push(&mut self.scratch, self.number, bits) };
            }
            Op::JournalRead { result, position } => {
                // SAFETY: as above.
                let bits = unsafe {
                    journal_read(&self.scratch, self.number, self.bits(position) as usize)
                };
                self.values[result] =
                    Some(Const::from_bits(self.function.values.ty(result), bits).into());
            }
        }
        Ok(())
    }

    fn repeat(&mut self, repeat: &Loop) -> Result<(), FaultReport> {
        let inits: Vec<_> = repeat.carried.iter().map(|carried| carried.init).collect();
        let (limit, mut state, mut trips) = (self.bits(repeat.limit), &inits, 0);
        while trips < limit && (trips == 0 || self.bits(repeat.proceed) != 0) {
            self.set_all(repeat.carried.iter().map(|carried| carried.current), state);
            let counter = if repeat.order == Order::Ascending { trips } else { limit - 1 - trips };
            self.values[repeat.counter] = Some(Const::from_bits(Scalar::U64, counter).into());
            self.block(&repeat.body)?;
            (state, trips) = (&repeat.body.yields, trips + 1);
        }
        self.set_all(repeat.carried.iter().map(|carried| carried.result), state);
        self.values[repeat.trips] = Some(Const::from_bits(Scalar::U64, trips).into());
        Ok(())
    }

    /// Does to `old` what an access does, and returns what it writes.
    fn step(&mut self, &Inst { ref op, site }: &Inst, old: Datum) -> Option<Datum> {
        op.results().into_iter().for_each(|result| self.values[result] = Some(old));
        Some(match *op {
            Op::Accumulate { value, .. } => apply(Prim::Add, &[old, self.get(value)], site),
            Op::Atomic { update: Update::Combine(prim), value, .. } => {
                apply(prim, &[old, self.get(value)], site)
            }
            Op::Atomic { update: Update::CompareExchange, expected, .. }
                if self.get(expected).value != old.value =>
            {
                old
            }
            Op::Store { value, .. } | Op::Atomic { value, .. } => self.get(value),
            _ => return None,
        })
    }

    fn access(
        &mut self,
        inst: &Inst,
        &Address { array, ref indices, leaf }: &Address,
    ) -> Result<(), FaultReport> {
        let signature = &*self.function.signature;
        let decl = &signature.arrays[array];
        let indices: SmallVec<_, 2> = indices.iter().map(|&index| self.bits(index)).collect();
        let mut position = 0;
        for (axis, (&index, extent)) in
            indices.iter().zip(decl.extents(self.inputs.params).chain(decl.fixed_len())).enumerate()
        {
            if index >= extent as u64 {
                let details =
                    [index, extent as u64].map(|number| Const::from_bits(Scalar::U64, number));
                return Err(self.fault(&Fault::Index { array, axis }, inst.site, &details));
            }
            position = position * extent + index as usize;
        }
        if let Some(view) = &decl.view {
            let param = |param: &crate::ir::Param| self.inputs.params[param.index()];
            let distances = view
                .strides
                .iter()
                .zip(&indices)
                .map(|(stride, index)| index.wrapping_mul(param(stride)));
            position = distances.fold(param(&view.offset), u64::wrapping_add) as usize;
        }
        let layout = decl.element.leaves[leaf];
        match &decl.storage {
            Storage::Table(constants) => _ = self.step(inst, constants[position].into()),
            Storage::Local(_) => {
                let old = self.locals.get(&(array, indices[0])).copied();
                let new = self.step(inst, old.unwrap_or(Const::from_bits(layout.ty, 0).into()));
                self.locals.extend(new.map(|new| ((array, indices[0]), new)));
            }
            Storage::Given => {
                if self.suspects.as_ref().is_some_and(|suspects| suspects.contains(array)) {
                    self.touches.note(signature, &self.thread, &inst.op, inst.site, &indices)?;
                }
                let at = self.inputs.arrays[array.index()]
                    .wrapping_add(position * decl.element.size + layout.offset);
                let (mut bits, bytes) = (0_u64, layout.ty.bytes());
                if !matches!(inst.op, Op::Store { .. }) {
                    // SAFETY: the index has been checked, and the caller vouched for the array.
                    unsafe { at.copy_to_nonoverlapping((&raw mut bits).cast(), bytes) };
                }
                let Some(new) = self.step(inst, Const::from_memory(layout.ty, bits).into()) else {
                    return Ok(());
                };
                if let Some((site, prim, [a, b])) = new.origin {
                    let operands = if prim.result_type(&[a.ty()]).is_some() {
                        format!("{a}")
                    } else {
                        format!("{a}, {b}")
                    };
                    let cause = format!(
                        "a NaN arose from {prim}({operands}), and reached `{}{indices:?}`",
                        decl.name
                    );
                    return Err(FaultReport::at(signature, site, self.thread.clone(), cause));
                }
                bits = new.value.to_memory(layout.ty);
                // SAFETY: as above.
                unsafe { at.copy_from_nonoverlapping((&raw const bits).cast(), bytes) };
            }
        }
        Ok(())
    }
}
