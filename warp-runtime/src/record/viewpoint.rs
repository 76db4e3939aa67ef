//! How some tapes see an array: which of its links each of them follows.

use std::sync::Arc;

use wp_codegen::analysis::Paths;

use super::{Kind, Span, TapeState};
use crate::kernel::Label;
use crate::lineage::{Gap, Levels, Lineage, Link, Mark, Node, Origin, Route, Union};

/// How many tapes, one inside another, can follow a link. Those further out lose it.
pub const WINDOW: usize = Levels::BITS as usize;

/// The depth of each of `levels`, innermost first.
#[inline]
pub fn depths(mut levels: Levels) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let depth = levels.lowest_one()?;
        levels &= levels - 1;
        Some(depth as usize)
    })
}

/// The tapes that are recording, or the one that is going backward.
pub struct Viewpoint {
    /// Innermost first.
    pub tapes: Vec<Arc<TapeState>>,
    /// The innermost one's span, if they are recording.
    pub span: Option<Arc<Span>>,
    pub all: Levels,
    /// Those that are not private.
    pub public: Levels,
    /// Whether it has no tape but the standing one.
    is_outside: bool,
}

/// An array from a viewpoint.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub lineage: &'a Lineage,
    /// The levels that recorded its last write, and the bit that each has in its links.
    pub witnesses: Levels,
    bits: [Levels; WINDOW],
    /// The levels that follow the link to its own version.
    pub askers: Levels,
    /// The levels that have made it a [boundary](super::Boundary).
    opened: Levels,
    /// The levels that follow any of its links.
    pub followed: Levels,
    /// Whether its sources are all floats, and need no change to be those of an output.
    is_plain: bool,
    /// Whether it was written in the present span.
    pub is_current: bool,
    /// Whether the viewpoint is that of no user's tape, so that it must keep what any could follow.
    is_outside: bool,
}

impl Viewpoint {
    pub const NONE: Self =
        Self { tapes: Vec::new(), span: None, all: 0, public: 0, is_outside: true };

    pub fn new(tapes: Vec<Arc<TapeState>>, span: Option<Arc<Span>>) -> Self {
        let levels = |test: fn(&TapeState) -> bool| {
            tapes.iter().rev().fold(0, |levels, tape| levels << 1 | Levels::from(test(tape)))
        };
        Self {
            all: levels(|_| true),
            public: levels(|tape| tape.kind != Kind::Private),
            is_outside: levels(|tape| tape.kind != Kind::Standing) == 0,
            tapes,
            span,
        }
    }

    /// The levels that can be asked about an array with `mark`.
    #[inline]
    fn askers(&self, mark: &Mark) -> Levels {
        let Some(owner) = mark.private_to else { return self.public };
        let depth = self.tapes.iter().position(|tape| tape.id == owner);
        depth.map_or(0, |depth| 1 << depth | self.public & ((1 << depth) - 1))
    }

    #[inline(always)]
    pub fn see<'a>(&self, lineage: &'a Lineage) -> Seen<'a> {
        let mut seen = Seen {
            lineage,
            witnesses: 0,
            bits: [0; WINDOW],
            askers: 0,
            opened: 0,
            followed: 0,
            is_plain: true,
            is_current: false,
            is_outside: self.is_outside,
        };
        match (&lineage.span, &self.span) {
            (Some(span), Some(current)) if Arc::ptr_eq(span, current) => {
                seen.is_current = true;
                seen.witnesses = self.all;
            }
            (Some(span), _) if self.all != 0 => self.match_levels(span, &mut seen),
            _ => {}
        }
        if let Some(mark) = &lineage.mark {
            seen.askers = self.askers(mark)
                & if mark.value.origin != Origin::Marked { !seen.witnesses } else { !0 };
            seen.followed = seen.askers;
        }
        for link in lineage.sources.links() {
            seen.followed |= seen.translate(link.followed);
            seen.is_plain &= (seen.is_current || (self.all == 0 && link.followed == 0))
                && link.route != Route::Bits
                && (link.route == Route::Floats || lineage.mark.is_none());
        }
        seen
    }

    fn match_levels(&self, span: &Arc<Span>, seen: &mut Seen) {
        for (depth, tape) in self.tapes.iter().enumerate().filter(|_| !span.is_void()) {
            let position = match span.tape.kind {
                Kind::Standing => (tape.kind != Kind::Private).then_some(0),
                _ => span
                    .chain()
                    .take(WINDOW)
                    .position(|it| Arc::ptr_eq(&it.tape, tape) && !it.is_void()),
            };
            if let Some(position) = position {
                seen.witnesses |= 1 << depth;
                seen.bits[depth] = 1 << position;
            }
        }
    }
}

impl<'a> Seen<'a> {
    /// The levels of the viewpoint that are `levels` in the array's links.
    #[inline]
    pub fn translate(&self, levels: Levels) -> Levels {
        if self.is_current {
            return levels;
        }
        let following = depths(self.witnesses).filter(|&depth| levels & self.bits[depth] != 0);
        following.fold(0, |levels, depth| levels | 1 << depth)
    }

    /// The span of the tape at `depth` in which it was written, if that is one of its witnesses.
    pub fn span_at(&self, depth: usize) -> Option<&'a Arc<Span>> {
        let position =
            if self.is_current { depth } else { self.bits[depth].lowest_one()? as usize };
        self.lineage.span.as_ref()?.chain().nth(position)
    }

    /// What entries call its contents.
    #[inline]
    pub fn node(&self) -> Option<Node> {
        let Lineage { mark, span, node, .. } = self.lineage;
        let Some(mark) = mark else { return node.filter(|_| self.witnesses != 0) };
        // A version has one name for every tape. A rerun's nodes name the first run's contents.
        let recorded = node.filter(|_| span.as_ref().is_some_and(|span| !span.is_void()));
        Some(recorded.unwrap_or_else(|| Node::of(mark.value.version)))
    }

    /// Makes `levels` follow the links that they have lost.
    pub fn open(&mut self, levels: Levels) {
        self.opened |= levels;
        self.followed |= levels;
        self.is_plain = false;
    }

    /// Its links other than that to its own version. Those that are lost here are lost at `gap`.
    pub fn sources(&self, gap: Gap) -> impl Iterator<Item = Link> + use<'a> {
        let seen = *self;
        let is_public = self.lineage.mark.as_ref().is_some_and(|mark| mark.private_to.is_none());
        let is_stepped = is_public && self.witnesses == 0;
        self.lineage.sources.links().iter().filter_map(move |&(mut link)| {
            let followed = seen.translate(link.followed);
            // An optimiser's step makes a new input, whatever its gradient was computed from. It is
            // none to a tape that recorded it, which may yet meet what is made here.
            let is_alive = || seen.lineage.span.as_ref().is_some_and(|span| span.is_alive());
            if is_stepped && link.route == Route::Gradient && !(seen.is_outside && is_alive()) {
                return None;
            }
            if followed == 0 && !seen.is_current {
                link = link.lost(gap);
            }
            link.followed = followed | if can_open(&link) { seen.opened } else { 0 };
            Some(link)
        })
    }

    #[inline]
    fn own_link(&self, gap: Gap) -> Option<Link> {
        let link = self.lineage.mark.as_ref()?.link(self.askers);
        Some(if self.askers == 0 && self.witnesses == 0 { link.lost(gap) } else { link })
    }

    /// All its links.
    pub fn links(&self, gap: Gap) -> impl Iterator<Item = Link> + use<'a> {
        self.sources(gap).chain(self.own_link(gap))
    }

    /// Adds the links of an output that `paths` lead to.
    #[inline]
    pub fn pass(
        &self,
        paths: Paths,
        union: &mut Union<'a>,
        passage: &Passage<impl Fn() -> Option<Label>>,
    ) {
        if self.is_plain && paths.floats && !paths.to_bits {
            union.include(&self.lineage.sources);
            if let Some(link) = self.own_link(passage.gap) {
                union.add(link);
            }
        } else if self.lineage.has_links() {
            self.pass_each(paths, union, passage.gap, passage.bits, (passage.argument)());
        }
    }

    fn pass_each(
        &self,
        paths: Paths,
        union: &mut Union,
        gap: Gap,
        bits: Gap,
        argument: Option<Label>,
    ) {
        for mut link in self.links(gap) {
            if link.gap.is_some() {
                link.used_as = link.used_as.or(argument);
            }
            let (stays, changes, other) = match link.route {
                Route::Bits => (paths.integers, paths.from_bits, Route::Floats),
                _ => (paths.floats, paths.to_bits, Route::Bits),
            };
            if stays {
                union.add(link);
            }
            if changes {
                link.gap = link.gap.filter(|_| link.route == Route::Bits).or(Some(bits));
                link.route = other;
                link.followed = 0;
                union.add(link);
            }
        }
    }
}

/// The work that links pass through, for messages.
pub struct Passage<F> {
    /// Where the links are lost that no tape follows into it, and those that it turns into bits.
    pub gap: Gap,
    pub bits: Gap,
    /// Names the argument, if the work is recorded.
    pub argument: F,
}

/// Whether a gradient could show that `link` does not matter.
pub fn can_open(link: &Link) -> bool {
    link.route != Route::Bits && !link.variable().is_probe()
}
