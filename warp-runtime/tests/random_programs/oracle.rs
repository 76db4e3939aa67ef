//! Runs a program one thread at a time, in `f64` with dual numbers. It shares nothing with the
//! compiler, so it checks values and, by forward mode, gradients.

use crate::program::*;

/// A value, and its derivative along one direction of the inputs.
#[derive(Clone, Copy, Default)]
pub struct Dual(pub f64, pub f64);

impl Dual {
    fn plus(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }

    fn rounded_if(self, rounds: bool) -> Self {
        if rounds { Self((self.0 as f32).into(), (self.1 as f32).into()) } else { self }
    }

    fn chain(self, value: f64, slope: f64) -> Self {
        Self(value, slope * self.1)
    }
}

pub struct Machine<'a> {
    pub width: usize,
    pub threads: usize,
    pub param: usize,
    pub links: &'a [i32],
    pub arrays: [Vec<Dual>; 6],
    /// How near any comparison of floats came to a tie, which rounding could have tipped.
    pub closest_call: f64,
    /// The greatest derivative, which tells how much rounding errors are amplified.
    pub steepest: f64,
    /// Whether each result is rounded to `f32`.
    pub rounds: bool,
}

#[derive(Default)]
struct Thread {
    index: usize,
    floats: [Dual; VARS],
    ints: [usize; VARS],
    counters: Vec<usize>,
}

enum Exit {
    Loop { depth: usize, continues: bool },
    Return,
}

impl Machine<'_> {
    pub fn run(&mut self, program: &Program) {
        for index in 0..self.threads {
            _ = self.block(&mut Thread { index, ..Thread::default() }, &program.body);
        }
    }

    fn int(&self, t: &Thread, int: &Int) -> usize {
        let apply = |pair: &[Int; 2], op: fn(usize, usize) -> usize| {
            op(self.int(t, &pair[0]), self.int(t, &pair[1]))
        };
        match int {
            Int::Const(value) => *value,
            Int::Thread => t.index,
            Int::Param => self.param,
            Int::Var(var) => t.ints[*var],
            Int::Counter(depth) => t.counters[*depth],
            Int::Link => self.links[t.index] as usize,
            Int::Add(pair) => apply(pair, usize::wrapping_add),
            Int::Mul(pair) => apply(pair, usize::wrapping_mul),
            Int::Min(pair) => apply(pair, usize::min),
            Int::Rem(pair) => apply(pair, |a, b| a % (b + 1)),
            Int::Back(pair) => {
                apply(pair, |a, b| (a as i32).wrapping_sub(b as i32).max(0) as usize)
            }
        }
    }

    fn index(&self, t: &Thread, index: &Index, len: usize) -> usize {
        let raw = self.int(t, &index.raw);
        if index.clamps { raw.min(len - 1) } else { raw % len }
    }

    fn element(&self, t: &Thread, array: Array, index: &Index) -> usize {
        match array {
            Array::Own | Array::Out => t.index,
            Array::Rows => t.index * ROW + self.index(t, index, ROW),
            _ => self.index(t, index, array.shape(self.threads)[0]),
        }
    }

    fn place<'s>(&'s mut self, t: &'s mut Thread, place: &Place) -> &'s mut Dual {
        match place {
            Place::Var(index) => &mut t.floats[self.index(t, index, VARS)],
            Place::Leaf(array, index, leaf) => {
                let position =
                    self.element(t, *array, index) * self.width + self.index(t, leaf, self.width);
                &mut self.arrays[*array as usize][position]
            }
        }
    }

    fn below(&mut self, a: f64, b: f64) -> bool {
        self.closest_call = self.closest_call.min((a - b).abs());
        a < b
    }

    fn float(&mut self, t: &mut Thread, float: &Float) -> Dual {
        let result = match float {
            Float::Const(value) => Dual(*value, 0.0),
            Float::Read(place) => *self.place(t, place),
            Float::OfInt(int) => Dual((self.int(t, int) % 8) as f64 / 4.0, 0.0),
            Float::Add(pair) | Float::Sub(pair) | Float::Mul(pair) | Float::Max(pair) => {
                let (a, b) = (self.float(t, &pair[0]), self.float(t, &pair[1]));
                match float {
                    Float::Add(_) => a.plus(b),
                    Float::Sub(_) => a.plus(b.chain(-b.0, -1.0)),
                    Float::Mul(_) => Dual(a.0 * b.0, a.1 * b.0 + a.0 * b.1),
                    _ if self.below(a.0, b.0) => b,
                    _ => a,
                }
            }
            Float::Sin(inner) | Float::Bell(inner) | Float::Squash(inner) => {
                let (dual @ Dual(x, _), root) =
                    (self.float(t, inner), |x: f64| (1.0 + x * x).sqrt());
                match float {
                    Float::Sin(_) => dual.chain(x.sin(), x.cos()),
                    Float::Bell(_) => dual.chain((-x * x).exp(), -2.0 * x * (-x * x).exp()),
                    _ => dual.chain(x / root(x), root(x).powi(-3)),
                }
            }
            Float::Choose(cond, pair) => {
                let second = !self.cond(t, cond);
                self.float(t, &pair[usize::from(second)])
            }
        };
        self.steepest = self.steepest.max(result.1.abs()).max(result.0.abs());
        result.rounded_if(self.rounds)
    }

    fn cond(&mut self, t: &mut Thread, cond: &Cond) -> bool {
        match cond {
            Cond::Below(float, bound) => {
                let value = self.float(t, float).0;
                self.below(value, *bound)
            }
            Cond::Less(a, b) => self.int(t, a) < self.int(t, b),
            Cond::Equal(a, b) => self.int(t, a) == self.int(t, b),
            Cond::And(pair) => self.cond(t, &pair[0]) && self.cond(t, &pair[1]),
            Cond::Or(pair) => self.cond(t, &pair[0]) || self.cond(t, &pair[1]),
        }
    }

    /// Returns whether the loop goes on.
    fn iteration(&mut self, t: &mut Thread, counter: usize, body: &[Stmt]) -> Result<bool, Exit> {
        t.counters.push(counter);
        let outcome = self.block(t, body);
        t.counters.pop();
        match outcome {
            Err(Exit::Loop { depth, continues }) if depth == t.counters.len() => Ok(continues),
            other => other.map(|()| true),
        }
    }

    fn block(&mut self, t: &mut Thread, block: &[Stmt]) -> Result<(), Exit> {
        let rounds = self.rounds;
        for stmt in block {
            match stmt {
                Stmt::Set(place, value) => *self.place(t, place) = self.float(t, value),
                Stmt::Add(place, value) => {
                    let (value, place) = (self.float(t, value), self.place(t, place));
                    *place = place.plus(value).rounded_if(rounds);
                }
                Stmt::Element { array, index, adds } => {
                    let start = self.element(t, *array, index) * self.width;
                    for (k, leaf) in
                        self.arrays[*array as usize][start..][..self.width].iter_mut().enumerate()
                    {
                        *leaf = t.floats[k % VARS]
                            .plus(if *adds { *leaf } else { Dual::default() })
                            .rounded_if(rounds);
                    }
                }
                Stmt::SetInt(var, value) => t.ints[*var] = self.int(t, value),
                Stmt::If(cond, blocks) => {
                    let second = !self.cond(t, cond);
                    self.block(t, &blocks[usize::from(second)])?;
                }
                Stmt::For { count, reversed, body } => {
                    let count = self.int(t, count);
                    for k in 0..count {
                        if !self.iteration(t, if *reversed { count - 1 - k } else { k }, body)? {
                            break;
                        }
                    }
                }
                Stmt::While(cond, body) => {
                    let mut counter = 0;
                    while counter < 5
                        && self.cond(t, cond)
                        && self.iteration(t, counter + 1, body)?
                    {
                        counter += 1;
                    }
                }
                Stmt::Leave { depth, continues } => {
                    return Err(Exit::Loop { depth: *depth, continues: *continues });
                }
                Stmt::Return => return Err(Exit::Return),
            }
        }
        Ok(())
    }
}
