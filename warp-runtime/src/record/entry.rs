//! What a span is a list of.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashSet;
use wp_codegen::ir::Element;

use super::launch::Launched;
use super::{Digest, Pass};
use crate::array::RawArray;
use crate::backend::{Buffer, Outcome};
use crate::error::Result;
use crate::kernel::Specialised;
use crate::lineage::Node;
use crate::shape::Shape;

#[derive(Clone)]
pub struct Entry {
    pub work: Work,
    /// How long it took, if a tape is timed.
    pub time: Option<Duration>,
}

/// A launch is held in place, which saves each one an allocation.
#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "nearly all are launches")]
pub enum Work {
    Launch(Launched),
    Other(Arc<dyn Step>),
}

impl Entry {
    #[inline]
    pub fn step(&self) -> &dyn Step {
        match &self.work {
            Work::Launch(launched) => launched,
            Work::Other(step) => &**step,
        }
    }
}

/// Something that led from nodes to new ones.
pub trait Step: Send + Sync {
    fn name(&self) -> &str;

    /// The nodes that it read, as far as it knows their types.
    fn sources(&self) -> Vec<(Node, &Element)> {
        Vec::new()
    }

    /// Counts the memory that it holds for going backward.
    fn count_kept(&self, tally: &mut Tally);

    /// Adds what it did, unless the entries that it stands for have.
    fn digest(&self, _digest: &mut Digest) {}

    /// Whether reversing it runs a user's code, which must then not happen twice.
    fn has_effects(&self) -> bool;

    /// Finishes the gradients of the nodes that it made, and passes them on.
    fn reverse(&self, pass: &mut Pass) -> Result<Outcome>;
}

/// A count of memory, in which each buffer counts once.
#[derive(Default)]
pub struct Tally {
    /// Buffers with a lower id are someone else's.
    pub first_id: u64,
    pub bytes: usize,
    counted: FxHashSet<u64>,
}

impl Tally {
    pub fn since(first_id: u64) -> Self {
        Self { first_id, ..Self::default() }
    }

    pub fn add_buffer(&mut self, buffer: &Buffer) {
        if buffer.id() >= self.first_id && self.counted.insert(buffer.id()) {
            self.bytes += buffer.footprint();
        }
    }

    pub fn add_entry(&mut self, entry: &Entry) {
        self.bytes += size_of::<Entry>();
        entry.step().count_kept(self);
    }

    pub fn add_replayed(&mut self, replayed: &Replayed) {
        self.bytes += size_of::<Replayed>() + size_of_val(&replayed.arrays[..]);
        replayed.arrays.iter().for_each(|(array, _)| self.add_buffer(&array.buffer));
        if let Rerun::Operation(_, output) = &replayed.rerun {
            self.add_buffer(&output.buffer);
        }
    }
}

/// An operation on untyped arrays. `wp::Operation` describes the methods.
///
/// # Safety
///
/// Given arrays of [`Self::element`], each method returns contiguous arrays of that element, and
/// `forward` saves no others.
#[expect(missing_docs, reason = "see `wp::Operation`")]
pub unsafe trait RawOperation: Send + Sync + 'static {
    fn name(&self) -> &'static str;
    fn element(&self) -> Element;
    fn has_recordable_tangent(&self) -> bool;
    fn is_pure(&self) -> bool;
    fn forward(&self, inputs: &[&RawArray], saved: &mut Vec<RawArray>) -> Result<RawArray>;
    fn backward(
        &self,
        saved: &[RawArray],
        seed: &RawArray,
        wanted: &[bool],
    ) -> Result<Vec<Option<RawArray>>>;
    fn tangent(
        &self,
        inputs: &[&RawArray],
        output: &RawArray,
        tangents: &[Option<RawArray>],
    ) -> Result<RawArray>;
}

/// An entry as it can be run again, with tangents.
#[derive(Clone)]
pub struct Replayed {
    pub rerun: Rerun,
    /// Each array as it was before, and its node unless it was constant.
    pub arrays: Vec<(RawArray, Option<Node>)>,
    /// The nodes that it made, each with its array. An operation's output follows its inputs.
    pub made: Vec<(usize, Node)>,
}

#[derive(Clone)]
pub enum Rerun {
    Launch {
        kernel: Arc<Specialised>,
        grid: Shape,
        params: Box<[u64]>,
    },
    /// With its output.
    Operation(Arc<dyn RawOperation>, Box<RawArray>),
}
