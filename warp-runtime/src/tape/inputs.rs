//! The marked arrays that a tape has met, and which node `wrt` means for each.

use rustc_hash::FxHashMap;

use super::Node;
use super::lineage::{Mark, Serial};

#[derive(Clone, Default)]
pub struct Inputs {
    /// The node at which each array was first met.
    by_identity: FxHashMap<Serial, Node>,
    /// The node of contents that were marked or written outside the recording, and when it was met.
    by_version: FxHashMap<Serial, (Node, Serial)>,
    /// The node at which an array or a clone of it was first met, and when.
    by_author: FxHashMap<Serial, (Node, Serial)>,
}

impl Inputs {
    /// The node of contents that were written outside the recording, if they have been met.
    pub fn node_of(&self, mark: &Mark) -> Option<Node> {
        self.by_version.get(&mark.version).map(|&(node, _)| node)
    }

    /// Notes that the array with `mark` holds `node`.
    pub fn meet(&mut self, mark: &Mark, node: Node) {
        self.by_identity.entry(mark.identity).or_insert(node);
        // It may be a clone, standing in for the array that has just been marked.
        if mark.version == mark.author {
            self.meet_version(mark, node);
        }
    }

    fn meet_version(&mut self, mark: &Mark, node: Node) {
        self.by_version.entry(mark.version).or_insert_with(|| (node, Serial::next()));
    }

    /// The same for contents that were written outside the recording.
    pub fn meet_source(&mut self, mark: &Mark, node: Node) {
        self.meet(mark, node);
        self.meet_version(mark, node);
        for array in [mark.author, mark.identity] {
            self.by_author.entry(array).or_insert_with(|| (node, Serial::next()));
        }
    }

    /// The node whose gradient is that of the array with `mark`. An array that the tape never met
    /// may share its contents with one that it did, or have been written since it shared them.
    pub fn resolve(&self, mark: &Mark) -> Option<Node> {
        let written_since =
            || self.by_author.get(&mark.author).filter(|&&(_, met_at)| mark.version > met_at);
        let shared_at_first = || {
            let [before, after] = mark.first_write?;
            self.by_version.get(&before).filter(|&&(_, met_at)| after > met_at)
        };
        let met = self.by_identity.get(&mark.identity).copied();
        met.or_else(|| self.node_of(mark))
            .or_else(|| written_since().or_else(shared_at_first).map(|&(node, _)| node))
    }

    /// Every node that [`Self::resolve`] can give.
    pub fn nodes(&self) -> impl Iterator<Item = Node> {
        self.by_identity.values().chain(self.by_version.values().map(|(node, _)| node)).copied()
    }
}
