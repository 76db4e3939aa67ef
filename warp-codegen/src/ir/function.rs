//! Functions, and the tables that their instructions refer to.

use std::fmt;
use std::sync::Arc;

use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};
use smallvec::SmallVec;

use super::{Args, ArrayDecl, Block, Const, Element, Form, Prim, Scalar, Strided};

/// An SSA value.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);
entity_impl!(Value, "v");

/// A scalar that is fixed for a launch: an extent of the grid or of an array, or an argument.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Param(u32);
entity_impl!(Param, "p");

/// An array that a function is launched with.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ArrayId(u32);
entity_impl!(ArrayId, "array");

/// A position in the source.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Site(u32);
entity_impl!(Site, "site");

/// The storage in which an adjoint keeps one loop's state at each iteration.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Trail(u32);
entity_impl!(Trail, "trail");

/// Where a value comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Def {
    /// A constant.
    Const(Const),
    /// A parameter of the launch.
    Param(Param),
    /// The thread's index along an axis of the grid.
    Thread(usize),
    /// A primitive, which an [`Op::Compute`](super::Op::Compute) places in a block.
    Prim(Prim, Args),
    /// The result of any other instruction, or the state of a loop.
    Opaque,
}

/// The type and origin of every value of a function.
#[derive(Clone, Default)]
pub struct Values(PrimaryMap<Value, (Scalar, Def)>);

impl Values {
    pub(super) fn push(&mut self, ty: Scalar, def: Def) -> Value {
        self.0.push((ty, def))
    }

    /// Every value, with the operands of a primitive before it.
    pub fn iter(&self) -> impl Iterator<Item = Value> + use<> {
        self.0.keys()
    }

    /// How many values there are.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The type of `value`.
    pub fn ty(&self, value: Value) -> Scalar {
        self.0[value].0
    }

    /// The origin of `value`.
    pub fn def(&self, value: Value) -> &Def {
        &self.0[value].1
    }

    /// The constant that `value` is, if it is one.
    pub fn constant(&self, value: Value) -> Option<Const> {
        match *self.def(value) {
            Def::Const(constant) => Some(constant),
            _ => None,
        }
    }

    /// The primitive that computes `value`, if one does.
    pub fn prim(&self, value: Value) -> Option<(Prim, &[Value])> {
        match self.def(value) {
            Def::Prim(prim, args) => Some((*prim, args)),
            _ => None,
        }
    }

    /// Whether `value` is available everywhere, without an instruction.
    pub fn is_global(&self, value: Value) -> bool {
        matches!(self.def(value), Def::Const(_) | Def::Param(_) | Def::Thread(_))
    }
}

/// The name and type of a [`Param`].
#[derive(Clone, Debug)]
pub struct ParamDecl {
    /// The name, for printing.
    pub name: String,
    /// The type.
    pub ty: Scalar,
}

/// A line of source, and the call through which it was inlined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SiteData {
    /// The source file.
    pub file: &'static str,
    /// The line, counted from one.
    pub line: u32,
    /// The call that led here, unless this is in the kernel itself.
    pub caller: Option<Site>,
}

/// Makes text of the values that a thread gives it.
pub type Format = Arc<dyn Fn(&[Const]) -> String + Send + Sync>;

/// What passes leave unchanged: a function's name, its inputs and its source positions.
#[derive(Clone)]
pub struct Signature {
    /// The name of the kernel.
    pub name: String,
    /// The number of axes of the grid. The first `rank` parameters are its extents.
    pub rank: usize,
    /// The scalar inputs.
    pub params: PrimaryMap<Param, ParamDecl>,
    /// The arrays.
    pub arrays: PrimaryMap<ArrayId, ArrayDecl>,
    /// The source positions. The default one is the kernel's own.
    pub sites: PrimaryMap<Site, SiteData>,
    /// How many steps each trail has, unless it grows.
    pub trails: PrimaryMap<Trail, Option<usize>>,
    /// The formats of prints and assertions.
    pub formats: Vec<Format>,
    /// Whether the function is lowered, so that half leaves are loaded and stored as their bits.
    pub is_lowered: bool,
}

impl Signature {
    /// A kernel with no arguments yet, declared at `file` and `line`.
    pub fn new(name: &str, rank: usize, file: &'static str, line: u32) -> Self {
        let extent = |axis| ParamDecl { name: format!("grid{axis}"), ty: Scalar::U64 };
        Self {
            name: name.to_owned(),
            rank,
            params: (0..rank).map(extent).collect(),
            arrays: PrimaryMap::new(),
            sites: [SiteData { file, line, caller: None }].into_iter().collect(),
            trails: PrimaryMap::new(),
            formats: Vec::new(),
            is_lowered: false,
        }
    }

    /// Declares an array, and a new parameter for each of its extents.
    pub fn add_array(&mut self, name: &str, element: Element, rank: usize) -> ArrayId {
        let dim = |axis| ParamDecl { name: format!("{name}.dim{axis}"), ty: Scalar::U64 };
        let dims = (0..rank).map(|axis| self.params.push(dim(axis))).collect();
        self.arrays.push(ArrayDecl::given(name.to_owned(), element, dims))
    }

    /// The same for any form. A view's extents are followed by its length, offset and strides.
    pub fn add_formed(&mut self, name: &str, element: Element, form: Form) -> ArrayId {
        let array = self.add_array(name, element, form.rank());
        let mut param = |what: String| {
            self.params.push(ParamDecl { name: format!("{name}.{what}"), ty: Scalar::U64 })
        };
        self.arrays[array].view = form.view().map(|view| Strided {
            len: param("len".to_owned()),
            offset: param("offset".to_owned()),
            strides: (0..form.rank()).map(|axis| param(format!("stride{axis}"))).collect(),
            form: view,
        });
        array
    }

    /// The type of the values that are loaded from and stored to a leaf.
    pub fn moved_type(&self, array: ArrayId, leaf: usize) -> Scalar {
        let ty = self.arrays[array].element.leaves[leaf].ty;
        if self.is_lowered && ty.is_half() { Scalar::U16 } else { ty.computed() }
    }

    /// The parameters that hold the extents of the grid.
    pub fn grid(&self) -> SmallVec<Param, 4> {
        (0..self.rank).map(Param::new).collect()
    }

    /// `file:line` of `site`, followed by the kernel's own line if `site` is in a callee.
    pub fn locate(&self, site: Site) -> impl fmt::Display {
        let inner = self.sites[site];
        let calls = std::iter::successors(inner.caller, |&call| self.sites[call].caller);
        let outer = calls.last().map(|call| self.sites[call]);
        fmt::from_fn(move |f| {
            write!(f, "{}:{}", inner.file, inner.line)?;
            outer.map_or(Ok(()), |call| write!(f, " (called from {}:{})", call.file, call.line))
        })
    }
}

/// The program of one thread.
#[derive(Clone)]
pub struct Function {
    /// Its name and inputs.
    pub signature: Arc<Signature>,
    /// Its values.
    pub values: Values,
    /// Its instructions.
    pub body: Block,
}
