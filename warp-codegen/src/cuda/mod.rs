//! The GPU back end: prints a function as CUDA C++, and plans its launches.
//!
//! The program of one thread becomes a lambda, which a loop over the grid calls:
//!
//! ```text
//! extern "C" __global__ void wp_double(wp::Origin origin, u64 threads, const E0* x, E1* y) {
//!     auto run = [&](Index thread) { .. };
//!     for (Index thread = first; thread < threads; thread += stride) run(thread);
//! }
//! ```
//!
//! Each kernel has two forms, chosen by its [`Indexing`]. How adds are kept apart is in `adds.rs`.

mod adds;
mod expressions;
mod frame;
mod plan;
mod statements;

use std::fmt::Write;

use cranelift_entity::EntitySet;
pub use plan::{Launch, Plan};

use self::adds::Adds;
use self::plan::Input;
use crate::FaultReport;
use crate::analysis::Accesses;
use crate::ir::{Const, Def, Fault, Function, Op, Param, Prim, Scalar, Site, Value};
use crate::lower::{Features, Products, lower};

/// A straight kernel of at most this many instructions runs four threads at a time, to keep more
/// loads in flight.
const LIGHT_INSTRUCTIONS: usize = 64;

/// What the code may assume about a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Indexing {
    /// The grid and every array have under 2^30 elements, so indices take 32 bits, and each array
    /// that every thread indexes by its own index is long enough.
    Narrow,
    /// Nothing.
    Wide,
}

/// A function ready to be printed and launched.
pub struct CudaKernel {
    function: Function,
    accesses: Accesses,
    adds: Adds,
    /// The extents of the grid and of the arrays that it touches.
    extents: EntitySet<Param>,
    /// The checks that a narrow launch makes on the host: a condition, an axis and an extent.
    covered: Vec<(Value, usize, Param)>,
    /// Every check, in program order.
    checks: Vec<(Fault, Site, Vec<Scalar>)>,
    /// The format of each print and the types of its values, in program order.
    prints: Vec<(usize, Vec<Scalar>)>,
    inputs: Vec<Input>,
    is_light: bool,
}

impl CudaKernel {
    /// Prepares an optimised function, whose trails are bounded.
    pub fn new(function: &Function) -> Self {
        // Optimistic products would make every backward pass wait for the GPU to say how it went.
        let lowered =
            lower(function, Products::Exact, Features { has_fma: true, ..Features::default() });
        let (accesses, function) = (Accesses::of(function), lowered.function);
        let (signature, values) = (&function.signature, &function.values);

        let mut extents = EntitySet::new();
        let used = signature.arrays.iter().filter(|&(array, _)| accesses[array].is_used());
        extents.extend(used.flat_map(|(_, array)| array.dims.clone()).chain(signature.grid()));
        let covered_by = |op: &Op| {
            let &Op::Check { holds, .. } = op else { return None };
            let (Prim::Lt, &[index, extent]) = values.prim(holds)? else { return None };
            let (&Def::Thread(axis), &Def::Param(extent)) = (values.def(index), values.def(extent))
            else {
                return None;
            };
            Some((holds, axis, extent))
        };
        let ops = || function.body.insts.iter().map(|inst| &inst.op);
        let is_straight = |op: &Op| match op {
            Op::Check { .. } => covered_by(op).is_some(),
            _ => op.blocks().is_empty(),
        };
        let adds = Adds::of(&function, &accesses);
        let (mut checks, mut prints) = (Vec::new(), Vec::new());
        let types = |list: &[Value]| list.iter().map(|&value| values.ty(value)).collect();
        function.body.walk_insts(&mut |inst| match &inst.op {
            Op::Check { fault, details, .. } => {
                checks.push((fault.clone(), inst.site, types(details)))
            }
            Op::Print { format, values } => prints.push((*format, types(values))),
            _ => {}
        });
        Self {
            covered: ops().filter_map(covered_by).collect(),
            is_light: ops().count() <= LIGHT_INSTRUCTIONS
                && ops().all(is_straight)
                && adds.contended.is_empty(),
            inputs: Input::all(&function, &accesses, &adds),
            function,
            accesses,
            adds,
            extents,
            checks,
            prints,
        }
    }

    /// The name of the `__global__` function.
    pub fn entry(&self) -> String {
        format!("wp_{}", identifier(&self.function.signature.name))
    }

    /// Describes the failure of check number `check` in the thread with these `indices`.
    pub fn report(&self, check: usize, indices: &[u64], details: &[u64]) -> FaultReport {
        let ((fault, site, types), signature) = (&self.checks[check], &self.function.signature);
        FaultReport::new(
            signature,
            fault,
            *site,
            indices[..signature.rank].to_vec(),
            &typed(types, details),
        )
    }

    /// Does print number `print` with the first of `words`. Returns the rest, unless they are too few.
    pub fn print<'w>(&self, print: usize, words: &'w [u64]) -> Option<&'w [u64]> {
        let (format, types) = &self.prints[print];
        let (own, rest) = words.split_at_checked(types.len())?;
        crate::print(&self.function.signature.formats[*format], &typed(types, own));
        Some(rest)
    }
}

fn typed(types: &[Scalar], words: &[u64]) -> Vec<Const> {
    types.iter().zip(words).map(|(&ty, &bits)| Const::from_bits(ty, bits)).collect()
}

/// A user's name with nothing left that C++ could read as more than a name. No other text of the
/// user's reaches the source.
fn identifier(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}

/// The source of one form of a kernel, as it is being written.
struct Printer<'a> {
    kernel: &'a CudaKernel,
    function: &'a Function,
    indexing: Indexing,
    text: String,
    depth: usize,
    /// How many checks and prints have been passed.
    checks: usize,
    prints: usize,
}

impl Printer<'_> {
    fn line(&mut self, line: impl std::fmt::Display) {
        const DEEPEST_INDENT: usize = 16;
        let indent = 4 * self.depth.min(DEEPEST_INDENT);
        writeln!(self.text, "{:indent$}{line}", "").expect("a string takes any text");
    }

    /// Writes `heading {`, the body, and `closing`.
    fn nested(&mut self, heading: &str, closing: &str, body: impl FnOnce(&mut Self)) {
        self.line(format!("{heading} {{").trim_start());
        self.depth += 1;
        body(self);
        self.depth -= 1;
        self.line(closing);
    }
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}
