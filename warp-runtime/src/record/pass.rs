//! Going backward: reverses entries, last first.
//!
//! Each node has a gradient, which moves from an entry's outputs to its inputs and is freed as soon as
//! it has been passed on. That of 16-bit floats is [widened](Element::widened) all the way.
//!
//! A pass starts with the cheap optimistic products. If those give a NaN, it goes back to its last
//! *commit* and uses exact ones from there. It commits after each entry that runs a user's code, so
//! only kernels ever run twice.

use std::collections::hash_map;
use std::sync::Arc;

use rustc_hash::FxHashMap;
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
    /// The gradient of each node so far.
    pending: FxHashMap<Node, Pending>,
    /// The nodes whose gradients are wanted at the end, with those that are finished.
    wanted: FxHashMap<Node, Gradient>,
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

impl Pass {
    pub fn new(
        tape: Arc<TapeState>,
        products: Products,
        wanted: impl Iterator<Item = Node>,
    ) -> Self {
        Self {
            tape,
            products,
            pending: FxHashMap::default(),
            wanted: wanted.map(|node| (node, None)).collect(),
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
                self.pending.retain(|_, pending| pending.commits < commits);
                self.pending.extend(self.undo.drain(..));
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
        self.pending.get(&node).map(|pending| &pending.buffer)
    }

    /// The nodes that have a gradient.
    pub fn pending_nodes(&self) -> impl Iterator<Item = Node> {
        self.pending.keys().copied()
    }

    /// Takes the gradient of `node` so far, to add to it and put it back.
    #[inline]
    pub fn take(&mut self, node: Node) -> Gradient {
        let pending = self.pending.remove(&node)?;
        if pending.commits < self.commits && self.products == Products::Optimistic {
            self.undo.push((node, pending.clone()));
        }
        Some(pending.buffer)
    }

    /// Takes the gradient of a node that the entry being reversed made, which is now complete.
    #[inline]
    pub fn finish(&mut self, node: Node) -> Gradient {
        let gradient = self.take(node)?;
        if let Some(wanted) = self.wanted.get_mut(&node) {
            *wanted = Some(gradient.clone());
        }
        Some(gradient)
    }

    /// Adds `term`, whose elements are the gradient's own, to the gradient of `node`.
    #[inline]
    pub fn deposit(&mut self, node: Node, term: Arc<Buffer>, element: &Element) -> Result<()> {
        match self.pending.entry(node) {
            hash_map::Entry::Vacant(slot) => {
                slot.insert(Pending { buffer: term, commits: self.commits });
                Ok(())
            }
            hash_map::Entry::Occupied(_) => self.add_to(node, term, element),
        }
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

    /// The gradient of each wanted node.
    pub fn into_wanted(mut self) -> FxHashMap<Node, Gradient> {
        for (node, gradient) in &mut self.wanted {
            *gradient = gradient.take().or_else(|| Some(self.pending.remove(node)?.buffer));
        }
        self.wanted
    }
}
