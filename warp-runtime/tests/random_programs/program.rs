//! A small language of race-free kernels over one float type.

/// The arrays of every program. Each element has `Program::width` floats, except in `Links`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Array {
    /// Read anywhere. It has an element for each thread.
    Points,
    /// Read anywhere. It is short.
    Table,
    /// Read and written, each thread at its own element.
    Own,
    /// Read and written, each thread in its own row of [`ROW`] elements.
    Rows,
    /// Added to anywhere.
    Sums,
    /// Overwritten, each thread at its own element.
    Out,
}

pub const ARRAYS: [Array; 6] =
    [Array::Points, Array::Table, Array::Own, Array::Rows, Array::Sums, Array::Out];
pub const ROW: usize = 3;
pub const TABLE: usize = 5;
/// The number of float variables, which are the items of one local array, and of integer ones.
pub const VARS: usize = 4;

impl Array {
    pub fn shape(self, threads: usize) -> Vec<usize> {
        match self {
            Self::Table => vec![TABLE],
            Self::Rows => vec![threads, ROW],
            _ => vec![threads],
        }
    }
}

/// A `usize`.
#[derive(Debug)]
pub enum Int {
    Const(usize),
    Thread,
    /// A parameter of the launch, from 1 to 6.
    Param,
    Var(usize),
    /// The counter of an enclosing loop, counted from the outermost.
    Counter(usize),
    /// This thread's element of an array of `i32`s, which are less than the number of threads.
    Link,
    Add(Box<[Int; 2]>),
    Mul(Box<[Int; 2]>),
    Min(Box<[Int; 2]>),
    /// The remainder by one more than the second.
    Rem(Box<[Int; 2]>),
    /// The difference in `i32`, or zero if that is negative.
    Back(Box<[Int; 2]>),
}

/// An index that is brought into range by clamping, or else by wrapping.
#[derive(Debug)]
pub struct Index {
    pub raw: Int,
    pub clamps: bool,
}

/// A float variable or a float of an array element.
#[derive(Debug)]
pub enum Place {
    Var(Index),
    /// `Own` and `Out` ignore the index, and `Rows` takes it as the column.
    Leaf(Array, Index, Index),
}

#[derive(Debug)]
pub enum Float {
    Const(f64),
    Read(Place),
    /// A quarter of an integer's remainder by 8.
    OfInt(Int),
    Add(Box<[Float; 2]>),
    Sub(Box<[Float; 2]>),
    Mul(Box<[Float; 2]>),
    Max(Box<[Float; 2]>),
    Sin(Box<Float>),
    /// `exp(-x²)`
    Bell(Box<Float>),
    /// `x / sqrt(1 + x²)`
    Squash(Box<Float>),
    Choose(Box<Cond>, Box<[Float; 2]>),
}

#[derive(Debug)]
pub enum Cond {
    Below(Float, f64),
    Less(Int, Int),
    Equal(Int, Int),
    And(Box<[Cond; 2]>),
    Or(Box<[Cond; 2]>),
}

#[derive(Debug)]
pub enum Stmt {
    Set(Place, Float),
    Add(Place, Float),
    /// Adds or writes a whole element, whose floats are the variables in turn.
    Element {
        array: Array,
        index: Index,
        adds: bool,
    },
    SetInt(usize, Int),
    If(Cond, [Vec<Stmt>; 2]),
    For {
        count: Int,
        reversed: bool,
        body: Vec<Stmt>,
    },
    /// Runs while the condition holds, at most five times.
    While(Cond, Vec<Stmt>),
    /// Leaves the enclosing loop at this depth, or only its iteration.
    Leave {
        depth: usize,
        continues: bool,
    },
    Return,
}

#[derive(Debug)]
pub struct Program {
    pub is_single: bool,
    pub width: usize,
    pub body: Vec<Stmt>,
}
