//! A type's own `+=` or `-=` on an array element that threads share.
//!
//! A body such as `*self = *self + other` reads the element and overwrites it, which loses the
//! additions of other threads. Such a call is first elaborated as it stands, and noted as an
//! [`Overwrite`]. If its array then turns out to be shared, elaboration starts again, and the call
//! becomes one accumulation for each number:
//!
//! 1. The body runs on a copy of the element. Every number must come out as its old value plus
//!    something that depends on no old value. That code is thrown away.
//! 2. The body runs on an element of zeros, and so gives what is to be added.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::elaborate::{Elaborator, Flow, Source, Stop};
use super::place::address;
use super::value::{Place, Root, Val};
use crate::analysis::Accesses;
use crate::ir::{ArrayId, Block, Builder, Function, Op, Prim, Scalar, Value, Values};
use crate::passes::optimise;

/// A `+=` or `-=` whose body reads or overwrites an element.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Overwrite {
    array: ArrayId,
    /// The address of the body's [`Source`].
    operator: usize,
}

#[derive(Default)]
pub struct Additions {
    /// How many loads and stores of each array have been elaborated.
    touches: FxHashMap<ArrayId, usize>,
    found: FxHashSet<Overwrite>,
    /// Those that are on a shared array. Only this outlasts a restart.
    shared: FxHashSet<Overwrite>,
}

impl Additions {
    pub fn touch(&mut self, array: ArrayId) {
        *self.touches.entry(array).or_default() += 1;
    }

    /// Notes the overwrites in `function` at which threads may meet, and says whether there are any.
    pub fn find_shared(&mut self, function: &Function) -> bool {
        if self.found.is_empty() {
            return false;
        }
        let accesses = Accesses::of(&optimise(function, &[]));
        let known = self.shared.len();
        self.shared.extend(self.found.iter().filter(|it| !accesses[it.array].is_owned));
        self.shared.len() > known
    }

    pub fn restarted(self) -> Self {
        Self { shared: self.shared, ..Self::default() }
    }
}

/// How a value depends on what the element held.
#[derive(Clone, Copy, PartialEq)]
enum Dependence {
    None,
    /// It is this number of the element, plus something that depends on none.
    Sum(usize),
    Other,
}

struct Dependences<'a> {
    values: &'a Values,
    /// The type in memory of each number of the element.
    leaves: Vec<Scalar>,
    known: FxHashMap<Value, Dependence>,
}

impl Dependences<'_> {
    fn of(&self, value: Value) -> Dependence {
        self.known.get(&value).copied().unwrap_or(Dependence::None)
    }

    fn of_primitive(&self, prim: Prim, args: &[Value]) -> Dependence {
        use Dependence::{None, Other, Sum};
        let args: Vec<_> = args.iter().map(|&arg| self.of(arg)).collect();
        match (prim, &args[..]) {
            _ if args.iter().all(|&arg| arg == None) => None,
            (Prim::Add | Prim::Sub, &[Sum(k), None]) | (Prim::Add, &[None, Sum(k)]) => Sum(k),
            (Prim::Select, &[None, Sum(j), Sum(k)]) if j == k => Sum(k),
            (Prim::RoundTo(half), &[Sum(k)]) if self.leaves[k] == half => Sum(k),
            _ => Other,
        }
    }

    /// Follows `block`, and says whether its branches and effects are all free of the element.
    fn follow(&mut self, block: &Block) -> bool {
        block.insts.iter().all(|inst| match &inst.op {
            &Op::Compute(value) => self.values.prim(value).is_some_and(|(prim, args)| {
                self.known.insert(value, self.of_primitive(prim, args));
                true
            }),
            Op::If(branch) => {
                let is_free = branch.branches.iter().all(|block| self.follow(block));
                for (k, &result) in branch.results.iter().enumerate() {
                    let [yes, no] = branch.branches.each_ref().map(|it| self.of(it.yields[k]));
                    self.known.insert(result, if yes == no { yes } else { Dependence::Other });
                }
                is_free && self.of(branch.cond) == Dependence::None
            }
            Op::Loop(repeat) => {
                for carried in &repeat.carried {
                    let at_entry = self.of(carried.init);
                    self.known.extend([(carried.current, at_entry), (carried.result, at_entry)]);
                }
                let mut state = repeat.carried.iter().zip(&repeat.body.yields);
                self.follow(&repeat.body)
                    && state.all(|(carried, &next)| self.of(next) == self.of(carried.init))
                    && [repeat.limit, repeat.proceed]
                        .iter()
                        .all(|&it| self.of(it) == Dependence::None)
            }
            op => op.operands(self.values).iter().all(|&it| self.of(it) == Dependence::None),
        })
    }
}

fn scalars(value: &Val) -> Vec<Value> {
    let mut scalars = Vec::new();
    value.collect_scalars(&mut scalars);
    scalars
}

impl Elaborator {
    /// Applies the compound assignment whose body is `operator`.
    pub fn update(&mut self, operator: &Rc<Source>, place: Place, operand: Val) -> Flow<()> {
        let adds = matches!(operator.syntax.name, "add_assign" | "sub_assign");
        let (&Root::Element(array, _), true) = (&place.root, adds) else {
            return self.inline(operator, vec![Val::Ref(Rc::new(place)), operand]).map(drop);
        };
        let overwrite = Overwrite { array, operator: Rc::as_ptr(operator).addr() };
        if self.additions.shared.contains(&overwrite) {
            return self.add_to_shared(operator, array, &place, operand);
        }
        let touches = self.additions.touches.get(&array).copied();
        self.inline(operator, vec![Val::Ref(Rc::new(place)), operand])?;
        if self.additions.touches.get(&array).copied() != touches {
            self.additions.found.insert(overwrite);
        }
        Ok(())
    }

    /// What `operator` makes of a variable that holds `start`.
    fn updated(&mut self, operator: &Rc<Source>, start: Val, operand: Val) -> Flow<Vec<Value>> {
        let cell = self.new_cell(start, true);
        self.inline(operator, vec![Val::Ref(Rc::new(Place::cell(cell))), operand])?;
        let end = scalars(&self.cells[cell].value);
        self.cells[cell].mutable = false;
        Ok(end)
    }

    fn add_to_shared(
        &mut self,
        operator: &Rc<Source>,
        array: ArrayId,
        place: &Place,
        operand: Val,
    ) -> Flow<()> {
        let layout = self.shape_at(place).clone();
        let mut leaves = Vec::new();
        layout.visit(&mut |leaf| {
            let element = &self.build.signature.arrays[array].element;
            leaves.push(element.leaves[address(array, &[], leaf).leaf].ty);
        });

        let mark = self.build.mark();
        let cells = self.cells.clone();
        let old = self.read(place)?;
        let always = self.build.bool(true);
        self.build.open_branch(always, true);
        let new = self.updated(operator, old.clone(), operand.clone());
        let trial = self.build.close_block(Vec::new());
        self.build.rewind(&mark);
        self.cells = cells;
        let new = match new {
            // A body that always panics changes nothing.
            Err(Stop::Jumped) => scalars(&old),
            new => new?,
        };

        let old_numbers = scalars(&old);
        let known =
            old_numbers.iter().enumerate().map(|(k, &it)| (it, Dependence::Sum(k))).collect();
        let mut dependences = Dependences { values: self.build.values(), leaves, known };
        let is_sum = dependences.follow(&trial)
            && new.iter().enumerate().all(|(k, &it)| dependences.of(it) == Dependence::Sum(k));
        if !is_sum {
            return self.fail(format!(
                "threads may meet at this element of `{}`, but its type's `{}` does more than add to each number; update the fields one by one, with `+=` or atomics",
                self.build.signature.arrays[array].name, operator.syntax.name
            ));
        }

        // Adding to -0.0 changes no float, while adding to 0.0 would change -0.0.
        let zeros = old.map_scalars(&mut |it| self.build.float(self.build.ty(it), -0.0));
        let terms = self.updated(operator, zeros, operand)?;
        let mut changes = old_numbers.iter().zip(new).zip(terms);
        let terms = layout.map(&mut |_| match changes.next() {
            Some(((&old, new), term)) if old != new && self.build.ty(old) != Scalar::Bool => {
                Val::Scalar(term)
            }
            _ => Val::Unset,
        });
        self.write_element(place, &terms, Builder::accumulate)
    }
}
