//! The syntax tree of a function. The macro has already resolved variables and labels to numbers.

use std::rc::Rc;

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
    pub receiver: Receiver,
    /// The function that gives its derivative, if that is not to be found from its body.
    pub derivative: Option<WitnessId>,
    pub params: Vec<(&'static str, Pattern)>,
    pub body: Expr,
}

/// How a function takes `self`.
#[derive(Clone, Copy, PartialEq)]
pub enum Receiver {
    Value,
    Shared,
    Mutable,
}

/// The type that rustc gave to an expression or a pattern. See `typing.rs`.
#[derive(Clone, Copy)]
pub struct Typing {
    pub line: Line,
    pub witness: WitnessId,
    /// Whether the parts of the value are looked at too, and not just the value itself.
    pub is_deep: bool,
}

pub enum Pattern {
    Ignore,
    /// The whole pattern of a parameter or of a `for`.
    Typed(Typing, Box<Pattern>),
    /// `mut x`, `ref mut x` or `x @ pattern`.
    Bind {
        local: LocalId,
        mutable: bool,
        by_ref: bool,
        inner: Box<Pattern>,
    },
    /// `&pattern`.
    Deref(Box<Pattern>),
    /// The fields of a tuple, an array, or a struct or variant with this name. Those that have no
    /// names are numbered, from the end if the number is negative.
    Fields {
        name: &'static str,
        fields: Vec<(&'static str, Pattern)>,
    },
    Equal(Bound),
    Range {
        start: Option<Bound>,
        end: Option<Bound>,
        inclusive: bool,
    },
    Or(Vec<Pattern>),
}

impl Pattern {
    /// Whether it declares any variable.
    pub fn binds(&self) -> bool {
        match self {
            Self::Bind { .. } => true,
            Self::Deref(inner) | Self::Typed(_, inner) => inner.binds(),
            Self::Fields { fields, .. } => fields.iter().any(|(_, field)| field.binds()),
            Self::Or(choices) => choices.iter().any(Self::binds),
            Self::Ignore | Self::Equal(_) | Self::Range { .. } => false,
        }
    }
}

pub enum Bound {
    /// A number or a boolean, which takes the type of what it is compared with.
    Literal(&'static str),
    Const(WitnessId),
}

pub struct Arm {
    pub pattern: Pattern,
    pub guard: Option<Expr>,
    pub body: Expr,
}

pub struct Closure {
    pub is_move: bool,
    pub captures: Vec<LocalId>,
    pub params: Vec<Pattern>,
    pub body: Expr,
}

/// The text of a print or of a failure, and the values in it.
pub struct Message {
    pub line: Line,
    /// The format string, which stands in where there are too many values.
    pub text: WitnessId,
    pub format: WitnessId,
    pub values: Vec<Expr>,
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
    /// A struct, or the variant of an enum, with this name.
    Struct {
        ty: WitnessId,
        name: &'static str,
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
    /// An expression whose value is about to be looked into.
    Typed(Typing, Box<Expr>),
    /// `*operand`, and the type of the operand.
    Deref(Typing, Box<Expr>),
    /// As a rule this is just the value: what it refers to cannot change while it lives.
    Borrow(Box<Expr>),
    BorrowMut(Box<Expr>),
    /// A `#[func]` as a value.
    Function(WitnessId),
    Closure(Rc<Closure>),
    /// A call of a function that is a value.
    Invoke {
        line: Line,
        function: Box<Expr>,
        args: Vec<Expr>,
    },
    Match {
        line: Line,
        value: Box<Expr>,
        arms: Vec<Arm>,
    },
    /// `value?`, on an `Option`.
    Try(Box<Expr>),
    /// `_`, on the left of an assignment.
    Discard,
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
        /// What runs if the pattern does not match. It jumps.
        otherwise: Option<Box<Expr>>,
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
    Panic(Message),
    Print(Message),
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
    /// The items of an array, or of the iterator whose `next` the witness is.
    Items(Expr, WitnessId),
    Zip(Box<[Sequence; 2]>),
    Skip(Box<Sequence>, Expr),
    Take(Box<Sequence>, Expr),
    Copied(Box<Sequence>),
    IntoIter(Box<Sequence>),
    Rev(Box<Sequence>),
    StepBy(Box<Sequence>, Expr),
    Enumerate(Box<Sequence>),
}
