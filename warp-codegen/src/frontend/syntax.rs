//! The syntax tree of a function. The macro has already resolved variables and labels to numbers.

/// The number of a witness.
pub type WitnessId = usize;
/// The number of a variable within its function.
pub type LocalId = usize;
/// The number of a place to jump to within its function. `return` jumps to 0.
pub type LabelId = usize;
pub type Line = u32;

pub struct Syntax {
    pub name: &'static str,
    pub line: Line,
    /// Whether the first parameter is `&mut self`.
    pub borrows_self_mutably: bool,
    pub params: Vec<(&'static str, Pattern)>,
    pub body: Expr,
}

pub enum Pattern {
    Ignore,
    Bind {
        local: LocalId,
        mutable: bool,
    },
    /// `&pattern`.
    Deref(Box<Pattern>),
    /// The named fields of a struct, or the numbered ones of a tuple or array.
    Fields(Vec<(&'static str, Pattern)>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

/// A shared borrow is written as its operand: what it refers to cannot change while it lives.
pub enum Expr {
    Const(WitnessId),
    Local(LocalId),
    /// A variable that a witness picks.
    Ambiguous(WitnessId),
    /// A tuple or an array.
    Items(Vec<Expr>),
    Repeat {
        item: Box<Expr>,
        len: WitnessId,
    },
    Struct {
        ty: WitnessId,
        fields: Vec<(&'static str, Expr)>,
        base: Option<Box<Expr>>,
    },
    Field {
        line: Line,
        base: Box<Expr>,
        name: &'static str,
    },
    Index {
        line: Line,
        base: Box<Expr>,
        index: Box<Expr>,
    },
    Deref(Box<Expr>),
    BorrowMut(Box<Expr>),
    Cast {
        value: Box<Expr>,
        ty: WitnessId,
    },
    /// A call or an arithmetic operator. A method's receiver is borrowed as the callee wants it.
    Call {
        line: Line,
        callee: WitnessId,
        is_method: bool,
        args: Vec<Expr>,
    },
    Compare {
        line: Line,
        comparison: Comparison,
        operands: Box<[Expr; 2]>,
    },
    /// `place = value`, or with an `operator`, `place += value` and its kin.
    Assign {
        line: Line,
        operator: Option<WitnessId>,
        place: Box<Expr>,
        value: Box<Expr>,
    },
    Let {
        pattern: Pattern,
        init: Option<Box<Expr>>,
    },
    /// Its value is that of the last expression.
    Block(Vec<Expr>),
    If {
        line: Line,
        cond: Box<Expr>,
        branches: Box<[Expr; 2]>,
    },
    /// A block that `Jump` can leave.
    Labelled {
        label: LabelId,
        body: Box<Expr>,
    },
    Loop(Box<Loop>),
    Jump {
        label: LabelId,
        value: Box<Expr>,
    },
    Assert {
        line: Line,
        message: WitnessId,
        cond: Box<Expr>,
    },
}

/// `for`, or without `over`, `loop`. A `while` is a `loop` whose body may `break`.
pub struct Loop {
    pub line: Line,
    pub break_label: LabelId,
    pub continue_label: LabelId,
    pub over: Option<(Pattern, Sequence)>,
    pub body: Expr,
}

/// What a `for` runs over.
pub enum Sequence {
    Range {
        start: Expr,
        end: Expr,
        inclusive: bool,
    },
    /// The items of a local array.
    Items(Expr),
    Rev(Box<Sequence>),
    StepBy(Box<Sequence>, Expr),
    Enumerate(Box<Sequence>),
}
