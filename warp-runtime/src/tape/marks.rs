//! Marking arrays as inputs.

use std::panic::Location;
use std::sync::Arc;

use super::RawTape;
use crate::array::RawArray;
use crate::context;
use crate::lineage::{Gap, Link, Mark, Node, Time};
use crate::record::{Book, Kind, Span, TapeState};

/// How many copies of copies are followed. A loop of them would otherwise keep them all.
const MOST_COPIES: usize = 8;

impl RawArray {
    /// Marks the array as an input that gradients can be asked for. If it `is_new`, having just been
    /// computed for this, tapes go on following it to its sources.
    #[track_caller]
    pub fn require_grad(&mut self, is_new: bool) {
        self.mark(None, is_new);
    }

    /// A view becomes `copy`, a new array with the same elements, and stays marked if it was.
    #[track_caller]
    pub fn move_to(&mut self, copy: Self) {
        let old = std::mem::replace(self, copy);
        if let Some((mark, view)) = old.lineage.mark.zip(old.view) {
            self.mark(mark.private_to, true).succeed(*mark, (view.layout, view.len));
        }
    }

    #[track_caller]
    fn mark(&mut self, private_to: Option<Time>, is_new: bool) -> &mut Mark {
        let lineage = &mut self.lineage;
        // Otherwise its clones have the same node, and their gradients would be taken for its own.
        if !(is_new && lineage.node.is_some()) {
            let gap = private_to.map_or(Gap::Marked(Location::caller()), |_| Gap::Backward);
            context::with(|context::Work { recorder, .. }| {
                lineage.sources =
                    recorder.view.see(lineage).links(gap).map(|it| it.lost(gap)).collect();
                // With no links, it is as good an input for any tape.
                lineage.span = recorder.view.span.clone().filter(|_| !lineage.sources.is_empty());
            });
            lineage.node = None;
        }
        lineage.mark.insert(Box::new(Mark::new(private_to)))
    }
}

impl RawTape {
    /// Marks `array` as [`RawArray::require_grad`] does, for this private tape alone.
    #[track_caller]
    pub fn mark(&self, array: &mut RawArray, is_new: bool) {
        array.mark(Some(self.state.id), is_new);
    }

    /// Drops the links of a result to the arrays that were marked for this tape.
    pub fn unlink(&self, array: &mut RawArray) {
        let sources = &mut array.lineage.sources;
        *sources = sources.links().iter().filter(|link| !self.owns(link)).copied().collect();
    }

    /// Whether `link` is one that only this tape could be asked about.
    pub(super) fn owns(&self, link: &Link) -> bool {
        self.state.kind == Kind::Private
            && link.variable().is_private()
            && link.variable().is_since(self.state.first_variable)
    }
}

/// Whether a derivative is being taken of anything that is computed from `inputs`.
pub fn is_differentiated(inputs: &[&RawArray]) -> bool {
    let is_followed = |input: &RawArray| {
        input.lineage.has_links()
            && context::with(|work| work.recorder.view.see(&input.lineage).followed != 0)
    };
    inputs.iter().any(|input| input.lineage.live_tangent().is_some() || is_followed(input))
}

/// Runs `work`, which only copies or adds up elements of `source`. If that is marked and no tape is
/// recording, the work is recorded all the same, for whichever tape meets the copy. Users take such a
/// copy for a view, and its adjoint keeps next to nothing.
#[inline]
pub fn copying<R>(source: &RawArray, work: impl FnOnce() -> R) -> R {
    if !(source.lineage.has_links() && enter_standing(source)) {
        return work();
    }
    context::scope(work, || drop(context::with(|work| work.recorder.leave()).finish()))
}

fn enter_standing(source: &RawArray) -> bool {
    let lineage = &source.lineage;
    let standing = lineage.span.clone().filter(|span| span.tape.kind == Kind::Standing);
    let earlier = |span: &Arc<Span>| span.contents().as_ref()?.earlier.first().cloned();
    let is_followed = match std::iter::successors(standing, earlier).count() {
        0 => lineage.mark.as_ref().is_some_and(|mark| mark.private_to.is_none()),
        copies => copies < MOST_COPIES,
    };
    is_followed
        && lineage.tangent.is_none()
        && context::has_tangents()
        && context::with(|context::Work { recorder, stream }| {
            let is_idle = !recorder.is_recording() && !stream.is_capturing();
            is_idle
                .then(|| recorder.enter(&TapeState::standing(), Book::default(), Node::first()))
                .is_some()
        })
}
