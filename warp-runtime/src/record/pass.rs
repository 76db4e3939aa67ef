//! Going backward: reverses entries, last first.
//!
//! Each node has a gradient, which moves from an entry's outputs to its inputs and is freed as soon as
//! it has been passed on. That of 16-bit floats is [widened](Element::widened) all the way.
//!
//! A pass starts with the cheap optimistic products. If those give a NaN, it goes back to its last
//! *commit* and uses exact ones from there. It commits after each entry that runs a user's code, so
//! only kernels ever run twice.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wp_codegen::ir::Element;
use wp_codegen::lower::Products;

use super::{Entry, TapeState, sums};
use crate::backend::{Buffer, Outcome};
use crate::context;
use crate::error::Result;
use crate::lineage::Node;

/// `None` is zero.
pub type Gradient = Option<Arc<Buffer>>;

pub struct Pass {
    pub tape: Arc<TapeState>,
    pub products: Products,
    pending: Pendings,
    /// The nodes whose gradients are wanted at the end, with those that are finished.
    wanted: FxHashMap<Node, Gradient>,
    /// Whether an entry makes any of them.
    wants_results: bool,
    /// The buffer of a finished gradient, which the next one of its size can have.
    pub spare: Gradient,
    commits: u64,
    /// The gradients that were pending at the last commit, and have been taken since.
    undo: Vec<(Node, Pending)>,
}

#[derive(Clone)]
struct Pending {
    buffer: Arc<Buffer>,
    /// How many commits came before it last changed.
    commits: u64,
}

/// The gradient of each node so far. As a rule there are only a few, which a search finds sooner than
/// a hash would.
#[derive(Default)]
struct Pendings {
    few: SmallVec<(Node, Pending), FEW>,
    others: FxHashMap<Node, Pending>,
}

const FEW: usize = 8;

impl Pendings {
    #[inline]
    fn get(&self, node: Node) -> Option<&Pending> {
        let found = self.few.iter().find(|it| it.0 == node).map(|it| &it.1);
        found.or_else(|| (!self.others.is_empty()).then(|| self.others.get(&node))?)
    }

    #[inline]
    fn remove(&mut self, node: Node) -> Option<Pending> {
        match self.few.iter().position(|it| it.0 == node) {
            Some(position) => Some(self.few.swap_remove(position).1),
            None if self.others.is_empty() => None,
            None => self.others.remove(&node),
        }
    }

    /// Adds a node that it does not have.
    #[inline]
    fn insert(&mut self, node: Node, pending: Pending) {
        if self.few.len() == FEW {
            self.others.extend(self.few.drain(..));
        }
        self.few.push((node, pending));
    }

    fn retain(&mut self, keep: impl Fn(&Pending) -> bool) {
        self.few.retain(|it| keep(&it.1));
        self.others.retain(|_, pending| keep(pending));
    }
}

impl Pass {
    pub fn new(
        tape: Arc<TapeState>,
        products: Products,
        wanted: impl Iterator<Item = Node>,
    ) -> Self {
        let wanted: FxHashMap<_, _> = wanted.map(|node| (node, None)).collect();
        Self {
            tape,
            products,
            pending: Pendings::default(),
            wants_results: wanted.keys().any(|node| node.is_result()),
            wanted,
            spare: None,
            commits: 0,
            undo: Vec::new(),
        }
    }

    /// Reverses `entries`, which come last first.
    pub fn run<'a>(&mut self, mut entries: impl Iterator<Item = &'a Entry> + Clone) -> Result<()> {
        self.commit();
        let mut committed = entries.clone();
        while let Some(step) = entries.next().map(Entry::step) {
            if step.reverse(self)? == Outcome::NeedsExactProducts {
                let commits = self.commits;
                self.pending.retain(|pending| pending.commits < commits);
                self.undo.drain(..).for_each(|(node, pending)| self.pending.insert(node, pending));
                self.products = Products::Exact;
                entries = committed.clone();
            } else if step.has_effects() {
                self.commit();
                committed = entries.clone();
            }
        }
        Ok(())
    }

    fn commit(&mut self) {
        self.commits += 1;
        self.undo.clear();
    }

    /// The gradient of `node` so far.
    pub fn peek(&self, node: Node) -> Option<&Arc<Buffer>> {
        self.pending.get(node).map(|pending| &pending.buffer)
    }

    /// The nodes that have a gradient.
    pub fn pending_nodes(&self) -> impl Iterator<Item = Node> {
        self.pending.few.iter().map(|it| it.0).chain(self.pending.others.keys().copied())
    }

    /// Takes the gradient of `node` so far, to add to it and put it back.
    #[inline]
    pub fn take(&mut self, node: Node) -> Gradient {
        let pending = self.pending.remove(node)?;
        if pending.commits < self.commits && self.products == Products::Optimistic {
            self.undo.push((node, pending.clone()));
        }
        Some(pending.buffer)
    }

    /// Takes the gradient of a node that the entry being reversed made, which is now complete.
    #[inline]
    pub fn finish(&mut self, node: Node) -> Gradient {
        let gradient = self.take(node)?;
        if self.wants_results
            && let Some(wanted) = self.wanted.get_mut(&node)
        {
            *wanted = Some(gradient.clone());
        }
        Some(gradient)
    }

    /// Adds `term`, whose elements are the gradient's own, to the gradient of `node`.
    #[inline]
    pub fn deposit(&mut self, node: Node, term: Arc<Buffer>, element: &Element) -> Result<()> {
        if self.pending.get(node).is_some() {
            return self.add_to(node, term, element);
        }
        self.pending.insert(node, Pending { buffer: term, commits: self.commits });
        Ok(())
    }

    fn add_to(&mut self, node: Node, mut term: Arc<Buffer>, element: &Element) -> Result<()> {
        let mut sum = self.take(node).expect("the node has a gradient");
        context::with(|work| {
            if !work.stream.is_writable(&mut sum) {
                std::mem::swap(&mut sum, &mut term);
                work.stream.make_writable(&mut sum)?;
            }
            // SAFETY: both are gradients of one node, so they have its element.
            unsafe { sums::add(&mut work.stream, &mut sum, element, &term, element) }
        })?;
        self.deposit(node, sum, element)
    }

    pub fn wants(&self, node: Node) -> bool {
        self.wanted.contains_key(&node)
    }

    /// The gradient of each wanted node.
    pub fn into_wanted(mut self) -> FxHashMap<Node, Gradient> {
        for (node, gradient) in &mut self.wanted {
            *gradient = gradient.take().or_else(|| Some(self.pending.remove(*node)?.buffer));
        }
        self.wanted
    }
}
