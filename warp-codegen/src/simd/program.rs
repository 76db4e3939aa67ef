//! The vectorised IR. A back end only has to select instructions for it.

use std::sync::Arc;

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use smallvec::SmallVec;
use wp_native::scratch::TRAIL_ALIGNMENT;

use crate::ir::{ArrayId, Const, Fault, Param, Prim, Scalar, Signature, Site, Trail, Update};

/// A value that is assigned once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Reg(u32);
entity_impl!(Reg, "r");

/// A variable, for what crosses the end of a branch or an iteration.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Var(u32);
entity_impl!(Var, "var");

/// One scalar, or one for each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegType {
    /// The type of a lane.
    pub scalar: Scalar,
    /// Whether there is one for each lane.
    pub varying: bool,
}

/// Which spans a program runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// A whole number of groups that pass the program's assumptions.
    Interior,
    /// Any span that is not empty.
    Edge,
}

/// The code for one tile of threads.
pub struct Program {
    /// The inputs.
    pub signature: Arc<Signature>,
    /// How many threads a group has.
    pub lanes: usize,
    /// The type of each register.
    pub regs: PrimaryMap<Reg, RegType>,
    /// The type of each variable.
    pub vars: PrimaryMap<Var, RegType>,
    /// How many bytes of each trail's record are in use.
    pub record_bytes: SecondaryMap<Trail, usize>,
    /// The checks that can fail.
    pub faults: Vec<FaultSite>,
    /// The statements. Running off their end is [`Exit::Done`].
    pub body: Vec<Stmt>,
}

impl Program {
    /// The distance between the records of a trail, which keeps its vectors aligned.
    pub fn trail_stride(&self, trail: Trail) -> usize {
        let bytes = self.record_bytes[trail];
        bytes.next_multiple_of(bytes.next_power_of_two().min(TRAIL_ALIGNMENT))
    }

    /// The size of the elements that `transfer` moves.
    pub fn element_size(&self, transfer: &Transfer) -> usize {
        self.signature.arrays[transfer.array].element.size
    }

    /// The leaves of `transfer`.
    pub fn fields(&self, transfer: &Transfer) -> Vec<Field> {
        let leaves = &self.signature.arrays[transfer.array].element.leaves;
        let field = |&(leaf, reg): &(usize, Reg)| Field {
            offset: leaves[leaf].offset,
            ty: self.signature.moved_type(transfer.array, leaf),
            reg,
        };
        transfer.leaves.iter().map(field).collect()
    }
}

/// A check, and what is needed to describe its failure.
#[derive(Clone)]
pub struct FaultSite {
    /// What went wrong.
    pub fault: Fault,
    /// Where.
    pub site: Site,
    /// The types of its details. A uniform one is reported in lane zero only.
    pub details: Vec<RegType>,
}

/// Why a program returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Every thread ran.
    Done,
    /// A span breaks an assumption. The rows before it ran, and if there are any it is reported.
    Declined,
    /// Every thread ran, and some wrote a NaN that an exact product might have absorbed.
    WroteNan,
    /// A trail could not grow.
    OutOfMemory,
    /// This one of [`Program::faults`] failed.
    Fault(usize),
}

impl Exit {
    const PLAIN: [Self; 4] = [Self::Done, Self::Declined, Self::WroteNan, Self::OutOfMemory];

    /// The number that generated code returns.
    pub fn code(self) -> usize {
        match self {
            Self::Fault(index) => Self::PLAIN.len() + index,
            _ => Self::PLAIN.iter().position(|&exit| exit == self).expect("it is listed"),
        }
    }

    /// The inverse of [`Exit::code`].
    #[inline]
    pub fn from_code(code: usize) -> Self {
        Self::PLAIN.get(code).copied().unwrap_or_else(|| Self::Fault(code - Self::PLAIN.len()))
    }
}

/// A place in a trail, with room for the widest form of its type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Cell {
    /// The trail.
    pub trail: Trail,
    /// The iteration, a uniform `u64`.
    pub step: Reg,
    /// The distance in bytes from the start of the iteration's record.
    pub offset: usize,
}

/// How a register gets its value.
#[derive(Clone, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Expr {
    /// A uniform constant.
    Const(Const),
    /// A parameter of the launch.
    Param(Param),
    /// The first row's index along an axis. In the place of the last, how many rows the tile has.
    Row(usize),
    /// The first index of the span along the last axis.
    SpanStart,
    /// One past its last index.
    SpanEnd,
    /// A primitive of operands that are all uniform or all varying. It is computed in every lane.
    Prim(Prim, SmallVec<Reg, 3>),
    /// A uniform value in every lane.
    Splat(Reg),
    /// `first + lane * stride`.
    Ramp { first: Reg, stride: i64 },
    /// The first lane.
    First(Reg),
    /// Whether any lane is true.
    Any(Reg),
    /// Whether every lane is true.
    All(Reg),
    /// The greatest lane.
    Greatest(Reg),
    /// The present value of a variable.
    Get(Var),
    /// What a [`Stmt::Save`] kept.
    Restore(Cell),
    /// Each lane's journal entry. An idle lane has a `thread` that is out of range.
    JournalRead { thread: Reg, position: Reg },
}

/// The elements that a group touches.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Place {
    /// One element. The values are uniform, except that an add takes the sum of its lanes, in an
    /// order that is the same on every run.
    One(Reg),
    /// Element `first + lane * stride`.
    Run { first: Reg, stride: i64 },
    /// The same with a uniform `stride`, in every lane. Where lanes coincide, they act in order.
    Spaced { first: Reg, stride: Reg },
    /// An element for each lane. Where lanes coincide, they act in order.
    Each(Reg),
}

/// Some leaves of one element for each lane, and the registers that hold them.
#[derive(Clone)]
pub struct Transfer {
    /// The array.
    pub array: ArrayId,
    /// The elements.
    pub place: Place,
    /// The lanes that take part, unless all do. The others' elements may be out of range.
    pub mask: Option<Reg>,
    /// Distinct leaves, in order of their offsets.
    pub leaves: Vec<(usize, Reg)>,
}

/// One leaf of a [`Transfer`].
#[derive(Clone, Copy)]
pub struct Field {
    /// The distance in bytes from the start of the element.
    pub offset: usize,
    /// The type in which it moves.
    pub ty: Scalar,
    /// The register that holds it.
    pub reg: Reg,
}

/// How elements are changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Write {
    /// They are overwritten.
    Store,
    /// They are overwritten, and if this uniform boolean is true they are not worth caching.
    Stream(Reg),
    /// They are added to, with plain loads and stores.
    Add,
}

/// One step of a program.
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Stmt {
    /// Defines a register.
    Let(Reg, Expr),
    /// Assigns a variable.
    Set(Var, Reg),
    /// Defines the registers of the transfer.
    Load(Transfer),
    /// Changes elements.
    Write(Write, Transfer),
    /// Updates the transfer's one leaf by its register, lane after lane, with plain loads and
    /// stores, and defines `old`.
    Atomic { transfer: Transfer, update: Update, expected: Reg, old: Reg },
    /// Branches on a uniform condition. A `rare` block should be laid out of line.
    If { cond: Reg, branches: [Vec<Stmt>; 2], rare: Option<usize> },
    /// Runs `body`, and runs it again for as long as it defines `again` as true.
    Repeat { body: Vec<Stmt>, again: Reg },
    /// Makes room in `trail` for iteration `step`, or exits.
    Reserve { trail: Trail, step: Reg },
    /// Keeps a register in a trail.
    Save(Cell, Reg),
    /// Appends to each lane's journal entry. `thread` is as for [`Expr::JournalRead`].
    JournalWrite { thread: Reg, value: Reg },
    /// Records that `lanes` (or else the first lane) of the group that starts at `group` failed.
    /// That counts from the start of the tile's first row.
    Report { group: Reg, lanes: Option<Reg>, details: Vec<Reg> },
    /// Prints, for each of `lanes` (or else every lane) in turn.
    Print { format: usize, lanes: Option<Reg>, values: Vec<Reg> },
    /// Returns.
    Exit(Exit),
}

impl Stmt {
    /// Visits this statement and then every one inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        visit(self);
        let blocks = match self {
            Self::If { branches, .. } => &branches[..],
            Self::Repeat { body, .. } => std::slice::from_ref(body),
            _ => &[],
        };
        blocks.iter().flatten().for_each(|inner| inner.walk(visit));
    }
}
