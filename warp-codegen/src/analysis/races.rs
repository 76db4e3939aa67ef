//! Proves races, by following a few threads of a launch as far as their path and their indices are
//! certain without reading memory. A race between those threads is a race of the launch.
//!
//! `if i > 0 { x[i] = x[i - 1] }` is caught, since thread 2 is sure to read what thread 1 writes.
//! `x[index[i]] = ..` is left to the debug device.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Accesses;
use crate::ir::{ArrayId, Block, Const, Def, Function, Op, Order, Scalar, Signature, Site, Value};
use crate::stack::is_deep;
use crate::{DEEP_STACK_BYTES, FaultReport, with_stack};

/// How many iterations of a loop are followed, and how many instructions of a thread.
const ITERATIONS: u64 = 3;
const INSTRUCTIONS: usize = 10_000;

/// What a thread does to a leaf.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Touch {
    Read,
    Write,
    /// An add or an atomic.
    Update,
}

type Indices = SmallVec<u64, 2>;
/// A thread, and where in the kernel it is.
type Toucher = (Indices, Site);

/// The first thread to touch each leaf in each way. Threads are added one after another.
#[derive(Default)]
pub struct Touches(FxHashMap<(ArrayId, Indices, usize), [Option<Toucher>; 3]>);

impl Touches {
    /// Notes that `thread` does `op` at these `indices`, unless that is a race.
    pub fn note(
        &mut self,
        signature: &Signature,
        thread: &[u64],
        op: &Op,
        site: Site,
        indices: &[u64],
    ) -> Result<(), FaultReport> {
        let address = op.address().expect("it is an access");
        let touch = match op {
            Op::Load { .. } => Touch::Read,
            Op::Store { .. } => Touch::Write,
            _ => Touch::Update,
        };
        let earlier = self.0.entry((address.array, indices.into(), address.leaf)).or_default();
        for other in [Touch::Read, Touch::Write, Touch::Update] {
            if (other != touch || touch == Touch::Write)
                && let Some((rival, place)) =
                    earlier[other as usize].as_ref().filter(|it| *it.0 != *thread)
            {
                let [does, did] =
                    [touch, other].map(|it| ["reads", "writes", "updates"][it as usize]);
                let (name, place) =
                    (&signature.arrays[address.array].name, signature.locate(*place));
                let cause = format!(
                    "a race: it {does} `{name}{indices:?}`, which thread {rival:?} {did} at {place}; \
                     write to another array, or use `+=` or an atomic"
                );
                return Err(FaultReport::at(signature, site, thread.to_vec(), cause));
            }
        }
        earlier[touch as usize].get_or_insert_with(|| (thread.into(), site));
        Ok(())
    }
}

/// The arrays of a function on which threads might race.
pub struct Suspects {
    arrays: EntitySet<ArrayId>,
    /// Whether following the function takes more stack than a launch can count on.
    is_deep: bool,
}

impl Suspects {
    /// `None` if no launch of the function can race.
    pub fn of(function: &Function, accesses: &Accesses) -> Option<Self> {
        let mut suspects = EntitySet::new();
        suspects.extend(function.signature.arrays.keys().filter(|&array| {
            let access = accesses[array];
            !access.is_owned && (access.stores || access.loads && access.is_written())
        }));
        (!suspects.is_empty()).then(|| Self { arrays: suspects, is_deep: is_deep(function) })
    }

    /// Whether `array` is one.
    pub fn contains(&self, array: ArrayId) -> bool {
        self.arrays.contains(array)
    }

    /// Looks for a race in the launch with these parameters.
    pub fn prove(&self, function: &Function, params: &[u64]) -> Result<(), FaultReport> {
        let search = || self.search(function, params);
        if !self.is_deep {
            return search();
        }
        // SAFETY: the search only reads its arguments. Without a thread, no race is proved.
        unsafe { with_stack(DEEP_STACK_BYTES, search) }.unwrap_or(Ok(()))
    }

    fn search(&self, function: &Function, params: &[u64]) -> Result<(), FaultReport> {
        let grid = &params[..function.signature.rank];
        let mut threads: Vec<Indices> = Vec::new();
        for base in
            [grid.iter().map(|_| 0).collect::<Indices>(), grid.iter().map(|n| n / 2).collect()]
        {
            for (axis, step) in
                (0..grid.len()).flat_map(|axis| (0..3).map(move |step| (axis, step)))
            {
                threads.push(base.clone());
                threads.last_mut().expect("it was just added")[axis] += step;
            }
        }
        threads.push(grid.iter().map(|n| n.wrapping_sub(1)).collect());
        threads.retain(|thread| thread.iter().zip(grid).all(|(index, extent)| index < extent));
        threads.sort();
        threads.dedup();

        let mut touches = Touches::default();
        for thread in &threads {
            let (known, budget) = (SecondaryMap::new(), INSTRUCTIONS);
            let mut walk = Walk {
                suspects: self,
                function,
                params,
                thread,
                known,
                budget,
                touches: &mut touches,
            };
            if let Err(Some(race)) = walk.block(&function.body) {
                return Err(race);
            }
        }
        Ok(())
    }
}

struct Walk<'a> {
    suspects: &'a Suspects,
    function: &'a Function,
    params: &'a [u64],
    thread: &'a [u64],
    known: SecondaryMap<Value, Option<Const>>,
    budget: usize,
    touches: &'a mut Touches,
}

impl Walk<'_> {
    fn get(&self, value: Value) -> Option<Const> {
        let values = &self.function.values;
        match *values.def(value) {
            Def::Const(constant) => Some(constant),
            Def::Param(param) => {
                Some(Const::from_bits(values.ty(value), self.params[param.as_u32() as usize]))
            }
            Def::Thread(axis) => Some(Const::from_bits(Scalar::U64, self.thread[axis])),
            Def::Prim(..) | Def::Opaque => self.known[value],
        }
    }

    fn set_all(&mut self, targets: impl IntoIterator<Item = Value>, values: &[Value]) {
        let values: Vec<_> = values.iter().map(|&value| self.get(value)).collect();
        targets.into_iter().zip(values).for_each(|(target, value)| self.known[target] = value);
    }

    /// An error without a report ends the walk of this thread.
    fn block(&mut self, block: &Block) -> Result<(), Option<FaultReport>> {
        for inst in &block.insts {
            self.budget = self.budget.checked_sub(1).ok_or(None)?;
            inst.op.results().into_iter().for_each(|result| self.known[result] = None);
            match &inst.op {
                Op::Compute(value) => {
                    let (prim, args) =
                        self.function.values.prim(*value).expect("it is a primitive");
                    let args: Option<SmallVec<_, 3>> =
                        args.iter().map(|&arg| self.get(arg)).collect();
                    // A device may round a transcendental otherwise.
                    let is_exact = !matches!(prim, crate::ir::Prim::Math(_));
                    self.known[*value] = args.filter(|_| is_exact).map(|args| prim.eval(&args));
                }
                Op::Check { holds, .. } if self.get(*holds).is_some_and(|it| !it.is_true()) => {
                    return Err(None);
                }
                Op::If(branch) if let Some(cond) = self.get(branch.cond) => {
                    let taken = &branch.branches[usize::from(!cond.is_true())];
                    self.block(taken)?;
                    self.set_all(branch.results.iter().copied(), &taken.yields);
                }
                Op::Loop(repeat) if repeat.order == Order::Ascending => {
                    let mut state: Vec<_> =
                        repeat.carried.iter().map(|carried| carried.init).collect();
                    for k in
                        0..self.get(repeat.limit).map_or(0, |limit| limit.bits().min(ITERATIONS))
                    {
                        self.set_all(repeat.carried.iter().map(|carried| carried.current), &state);
                        self.known[repeat.counter] = Some(Const::from_bits(Scalar::U64, k));
                        self.block(&repeat.body)?;
                        state.clone_from(&repeat.body.yields);
                        if !self.get(repeat.proceed).is_some_and(Const::is_true) {
                            break;
                        }
                    }
                }
                op if let Some(address) =
                    op.address().filter(|at| self.suspects.contains(at.array)) =>
                {
                    let indices =
                        address.indices.iter().map(|&index| self.get(index).map(Const::bits));
                    if let Some(indices) = indices.collect::<Option<Indices>>() {
                        self.touches.note(
                            &self.function.signature,
                            self.thread,
                            op,
                            inst.site,
                            &indices,
                        )?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}
