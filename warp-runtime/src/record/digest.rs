//! A summary of recorded work, to tell whether a checkpoint's steps did the same when they ran again.

use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};

use rustc_hash::FxHasher;
use wp_codegen::ir::Element;

use crate::backend::Buffer;
use crate::lineage::{Node, Variable};

/// How many numbers of a constant stand for it.
const SAMPLE: usize = 32;

#[derive(Clone)]
pub struct Digest {
    /// Of the kernels and nodes. The types of gradients rest on this, so it has a random key.
    structure: DefaultHasher,
    /// Of the numbers.
    numbers: FxHasher,
    /// The first variable that the steps made. Later ones have other numbers in each run.
    first_variable: Variable,
}

impl Digest {
    pub fn new() -> Self {
        Self {
            structure: RandomState::new().build_hasher(),
            numbers: FxHasher::default(),
            first_variable: Variable::next(),
        }
    }

    /// Whether `node` is the same in every run.
    pub fn is_stable(&self, node: Node) -> bool {
        !node.is_since(self.first_variable)
    }

    pub fn add_structure(&mut self, value: impl Hash) {
        value.hash(&mut self.structure);
    }

    pub fn add_node(&mut self, node: Option<Node>) {
        match node {
            Some(node) if self.is_stable(node) => self.add_structure(node),
            other => self.add_structure(other.is_some()),
        }
    }

    pub fn add_numbers(&mut self, numbers: &[u64]) {
        numbers.iter().for_each(|&number| self.numbers.write_u64(number));
    }

    /// Adds the first numbers of a constant, which differ if the host drew them anew.
    ///
    /// # Safety
    ///
    /// The buffer holds such elements.
    pub unsafe fn add_sample(&mut self, buffer: &Buffer, element: &Element) {
        if is_comparable(buffer) {
            let count = SAMPLE.div_ceil(element.leaves.len().max(1));
            let add = |number: wp_codegen::ir::Const| self.numbers.write_u64(number.bits());
            // SAFETY: the caller vouches for the elements. A planned buffer has none yet.
            _ = unsafe { buffer.for_each_number(element, count, add) };
        }
    }

    /// Adds all the numbers of a buffer.
    ///
    /// # Safety
    ///
    /// The buffer holds such elements.
    pub unsafe fn add_contents(&mut self, buffer: &Buffer, element: &Element) {
        let has_padding =
            element.leaves.iter().map(|leaf| leaf.ty.bytes()).sum::<usize>() < element.size;
        let numbers = &mut self.numbers;
        // SAFETY: the caller vouches for the elements, and without padding every byte is written.
        // A planned buffer has none yet.
        _ = unsafe {
            match (is_comparable(buffer), has_padding) {
                (false, _) => Ok(()),
                (_, true) => {
                    buffer.for_each_number(element, usize::MAX, |it| numbers.write_u64(it.bits()))
                }
                _ => buffer
                    .read(|start| numbers.write(std::slice::from_raw_parts(start, buffer.bytes()))),
            }
        };
    }

    pub fn finish(&self) -> [u64; 2] {
        [self.structure.finish(), self.numbers.finish()]
    }
}

/// Whether its bits would be the same in another run, and can be read without a wait.
fn is_comparable(buffer: &Buffer) -> bool {
    let capabilities = buffer.device().capabilities();
    capabilities.is_repeatable && capabilities.is_host
}
