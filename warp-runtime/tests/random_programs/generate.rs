//! Draws programs.

use fastrand::Rng;

use crate::program::*;

pub fn program(rng: &mut Rng) -> Program {
    let (is_single, width) = (rng.bool(), rng.usize(1..=5));
    let mut draw = Draw { rng, loops: 0 };
    let mut body = draw.block(3, 2..7);
    body.push(Stmt::Element { array: Array::Out, index: draw.index(), adds: false });
    Program { is_single, width, body }
}

struct Draw<'a> {
    rng: &'a mut Rng,
    loops: usize,
}

impl Draw<'_> {
    fn pair<T>(&mut self, mut one: impl FnMut(&mut Self) -> T) -> Box<[T; 2]> {
        Box::new([one(self), one(self)])
    }

    fn int(&mut self, depth: usize) -> Int {
        match self.rng.usize(..if depth == 0 { 8 } else { 14 }) {
            0 | 1 => Int::Const(self.rng.usize(..12)),
            2 => Int::Param,
            3 => Int::Var(self.rng.usize(..VARS)),
            4 => Int::Link,
            5 if self.loops > 0 => Int::Counter(self.rng.usize(..self.loops)),
            5..8 => Int::Thread,
            kind => [Int::Add, Int::Add, Int::Mul, Int::Min, Int::Rem, Int::Back][kind - 8](
                self.pair(|d| d.int(depth - 1)),
            ),
        }
    }

    fn index(&mut self) -> Index {
        Index { raw: self.int(2), clamps: self.rng.bool() }
    }

    /// An index that is mostly a constant.
    fn component(&mut self) -> Index {
        if self.rng.usize(..5) == 0 {
            self.index()
        } else {
            Index { raw: Int::Const(self.rng.usize(..20)), clamps: false }
        }
    }

    fn place(&mut self, arrays: &[Array]) -> Place {
        match arrays.get(self.rng.usize(..2 * arrays.len())) {
            Some(&array) => Place::Leaf(array, self.index(), self.component()),
            None => Place::Var(self.component()),
        }
    }

    fn float(&mut self, depth: usize) -> Float {
        match self.rng.usize(..if depth == 0 { 8 } else { 24 }) {
            0 => Float::Const(f64::from(self.rng.i8(-8..8)) / 8.0),
            1 => Float::OfInt(self.int(1)),
            2..8 => {
                Float::Read(self.place(&[Array::Points, Array::Table, Array::Own, Array::Rows]))
            }
            8 | 9 => {
                Float::Choose(Box::new(self.cond(depth - 1)), self.pair(|d| d.float(depth - 1)))
            }
            10 => Float::Max(Box::new([self.float(depth - 1), Float::Const(self.rng.f64() - 0.5)])),
            kind @ 11..20 => {
                [Float::Add, Float::Sub, Float::Mul][kind % 3](self.pair(|d| d.float(depth - 1)))
            }
            _ => self.bounded(depth - 1),
        }
    }

    /// A float of magnitude at most one, so that loops do not blow up.
    fn bounded(&mut self, depth: usize) -> Float {
        [Float::Sin, Float::Bell, Float::Squash][self.rng.usize(..3)](Box::new(self.float(depth)))
    }

    fn cond(&mut self, depth: usize) -> Cond {
        match self.rng.usize(..if depth == 0 { 6 } else { 8 }) {
            0..3 => Cond::Below(self.float(depth), self.rng.f64() - 0.3),
            3 | 4 => Cond::Less(self.int(1), self.int(1)),
            5 => Cond::Equal(self.int(1), self.int(1)),
            kind => [Cond::And, Cond::Or][kind - 6](self.pair(|d| d.cond(depth - 1))),
        }
    }

    fn block(&mut self, depth: usize, len: std::ops::Range<usize>) -> Vec<Stmt> {
        (0..self.rng.usize(len)).map(|_| self.stmt(depth)).collect()
    }

    fn body(&mut self, depth: usize) -> Vec<Stmt> {
        self.loops += 1;
        let body = self.block(depth - 1, 1..4);
        self.loops -= 1;
        body
    }

    fn stmt(&mut self, depth: usize) -> Stmt {
        match self.rng.usize(..if depth == 0 { 11 } else { 18 }) {
            0..4 => Stmt::Set(self.place(&[Array::Own, Array::Rows, Array::Out]), self.bounded(2)),
            4..7 => Stmt::Add(
                self.place(&[Array::Own, Array::Rows, Array::Sums, Array::Sums]),
                self.bounded(2),
            ),
            7 => {
                let array =
                    [Array::Own, Array::Rows, Array::Sums, Array::Sums][self.rng.usize(..4)];
                Stmt::Element {
                    array,
                    index: self.index(),
                    adds: array == Array::Sums || self.rng.bool(),
                }
            }
            8 => Stmt::SetInt(
                self.rng.usize(..VARS),
                Int::Rem(Box::new([self.int(2), Int::Const(40)])),
            ),
            9 | 10 => {
                let exit = match self.rng.usize(..=4 * self.loops) {
                    0 => Stmt::Return,
                    _ => Stmt::Leave {
                        depth: self.rng.usize(..self.loops),
                        continues: self.rng.bool(),
                    },
                };
                Stmt::If(
                    self.cond(1),
                    [self.block(0, 0..2).into_iter().chain([exit]).collect(), Vec::new()],
                )
            }
            11..14 => {
                Stmt::If(self.cond(1), [self.block(depth - 1, 1..4), self.block(depth - 1, 0..3)])
            }
            14..17 => {
                let count = match self.rng.usize(..3) {
                    0 => Int::Const(self.rng.usize(..5)),
                    _ => Int::Rem(Box::new([self.int(1), Int::Const(5)])),
                };
                Stmt::For { count, reversed: self.rng.bool(), body: self.body(depth) }
            }
            _ => Stmt::While(self.cond(1), self.body(depth)),
        }
    }
}
