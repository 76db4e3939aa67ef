//! The complete binary tree that the hierarchies share.
//!
//! Node 1 is the root, and node `n` has the children `2n` and `2n + 1`. The last half of the nodes
//! are leaves. Items fill them from the left, and the nodes that have none below them stay empty.
//! Nodes are stored as [`Pairs`], so pair `n` is the children of node `n`, and one load brings both.
//! The tree needs no pointers, and a search needs no stack: its *trail* has one bit for each level,
//! which says whether the sibling there is still to be visited.

use std::ops::Range;

use wp_runtime::Result;

use crate::{Array, Function, Value, func, kernel, launch, tid};

/// Threads in lockstep all pay for the leaves that one tests, so a thread that has reached some
/// waits for up to this many steps of the others.
pub const PATIENCE: u32 = 4;

pub type Pairs<N> = Array<[N; 2]>;

#[kernel]
fn merge_level<N: Value>(merge: impl Fn(N, N) -> N, first: usize, pairs: &mut Pairs<N>) {
    let node = first + tid();
    let (left, right) = (pairs[2 * node], pairs[2 * node + 1]);
    pairs[node] = [merge(left[0], left[1]), merge(right[0], right[1])];
}

/// The pairs of each level that have some of so many `items` below them, from the leaves up.
pub fn levels<N: Value>(
    pairs: &Pairs<N>,
    items: usize,
) -> impl Iterator<Item = Range<usize>> + use<N> {
    let leaves = pairs.len();
    (1..=leaves.ilog2()).map(move |height| leaves >> height..(leaves + items).div_ceil(1 << height))
}

/// Computes every node from its children, but for the leaves and the root.
pub fn merge_upwards<N: Value>(
    pairs: &mut Pairs<N>,
    items: usize,
    merge: Function<impl Fn(N, N) -> N + Copy>,
) -> Result<()> {
    levels(pairs, items)
        .skip(1)
        .try_for_each(|level| launch(level.len(), merge_level(merge, level.start, pairs)))
}

/// A search in progress.
#[derive(Clone, Copy, Value)]
pub struct Walk {
    /// Where it is, or zero at the end.
    pub node: u32,
    trail: u32,
}

#[func]
impl Walk {
    /// It starts at the root if it `is_wanted`, and otherwise at the end.
    pub fn new(is_wanted: bool) -> Self {
        Self { node: is_wanted as u32, trail: 0 }
    }

    pub fn goes_on(self) -> bool {
        self.node != 0
    }

    /// Whether it is at a node before `first`.
    pub fn is_above(self, first: u32) -> bool {
        self.node - 1 < first - 1
    }

    /// Leaves its node for the last one that was put off.
    pub fn go_back(&mut self) {
        let levels = self.trail.trailing_zeros() & 31;
        self.node = if self.trail == 0 { 0 } else { (self.node >> levels) ^ 1 };
        self.trail = (self.trail >> levels) & !1;
    }

    /// Goes to one of the children that it `enters`, and puts off the other.
    pub fn descend(&mut self, enters: [bool; 2], prefers_right: bool) {
        if enters[0] | enters[1] {
            self.node = 2 * self.node + (!enters[0] | (enters[1] & prefers_right)) as u32;
            self.trail = (self.trail << 1) | (enters[0] & enters[1]) as u32;
        } else {
            self.go_back();
        }
    }
}
