//! Sets of links.
//!
//! A link stands for a rectangle of versions: a range of variables, by a range of numbers. So the
//! set stays small through a long loop, and for thousands of arrays that were marked together.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Gap, Variable, Version};
use crate::kernel::Label;

/// Some of the tapes of a recording, one bit for each. The lowest is the innermost.
pub type Levels = u8;

/// Past this many links, neighbouring variables are joined.
const FEW: usize = 12;
/// Past this many, ranges take in versions that are not linked. That can only turn a gradient into
/// an `Err`, and it bounds the cost of a launch.
const MOST: usize = 256;

/// The form in which an array has the data of a version.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Route {
    Floats,
    /// As floats, by way of a gradient. In a marked array, that is an optimiser's step.
    Gradient,
    /// As the bits of floats, in integers.
    Bits,
}

/// A dependence on some versions.
#[derive(Clone, Copy)]
pub struct Link {
    /// The first and the last of each.
    variables: [Variable; 2],
    numbers: [u64; 2],
    pub route: Route,
    pub followed: Levels,
    /// Whether it came from the state of a capture, which will be another at each replay.
    pub is_from_state: bool,
    /// Where it was first lost.
    pub gap: Option<Gap>,
    /// The argument by which it then came into a recording.
    pub used_as: Option<Label>,
}

impl Link {
    #[inline]
    pub fn to(version: Version, followed: Levels) -> Self {
        Self {
            variables: [version.variable; 2],
            numbers: [version.number; 2],
            route: Route::Floats,
            followed,
            is_from_state: false,
            gap: None,
            used_as: None,
        }
    }

    /// The same link, which no tape follows past `gap`.
    #[inline]
    pub fn lost(self, gap: Gap) -> Self {
        Self { followed: 0, gap: self.gap.filter(|_| self.followed == 0).or(Some(gap)), ..self }
    }

    /// The first of its variables, all of which are of one kind.
    pub fn variable(&self) -> Variable {
        self.variables[0]
    }

    pub fn has_variable(&self, variable: Variable) -> bool {
        (self.variables[0]..=self.variables[1]).contains(&variable)
    }

    pub fn has(&self, version: Version) -> bool {
        self.has_variable(version.variable)
            && (self.numbers[0]..=self.numbers[1]).contains(&version.number)
    }

    /// Whether the two have any version in common.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.variables[0] <= other.variables[1]
            && other.variables[0] <= self.variables[1]
            && self.numbers[0] <= other.numbers[1]
            && other.numbers[0] <= self.numbers[1]
    }

    /// Links of different classes are never joined.
    #[inline]
    fn class(&self) -> (Levels, Route, bool) {
        (self.followed, self.route, self.is_from_state)
    }

    #[inline]
    pub fn covers(&self, other: &Self) -> bool {
        self.class() == other.class()
            && self.variables[0] <= other.variables[0]
            && self.variables[1] >= other.variables[1]
            && self.numbers[0] <= other.numbers[0]
            && self.numbers[1] >= other.numbers[1]
    }

    /// Grows to cover `other` too.
    fn absorb(&mut self, other: &Self) {
        // It is the latest version that will be asked about.
        if other.numbers[1] > self.numbers[1] {
            self.gap = other.gap;
            self.used_as = other.used_as;
        }
        self.variables[0] = self.variables[0].min(other.variables[0]);
        self.variables[1] = self.variables[1].max(other.variables[1]);
        self.numbers[0] = self.numbers[0].min(other.numbers[0]);
        self.numbers[1] = self.numbers[1].max(other.numbers[1]);
    }
}

/// A set of links, which arrays share.
#[derive(Clone, Default)]
pub struct Sources(Option<Arc<[Link]>>);

type Links = SmallVec<Link, 8>;

impl Sources {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    #[inline]
    pub fn links(&self) -> &[Link] {
        self.0.as_deref().unwrap_or(&[])
    }

    /// Whether the two are plainly one set.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        let address = |sources: &Self| sources.0.as_ref().map(|links| links.as_ptr());
        address(self) == address(other)
    }
}

impl FromIterator<Link> for Sources {
    fn from_iter<I: IntoIterator<Item = Link>>(links: I) -> Self {
        let mut links: Links = links.into_iter().collect();
        join_numbers(&mut links);
        if links.len() > FEW {
            links = join_variables(&links);
            join_oldest(&mut links);
        }
        Self((!links.is_empty()).then(|| links[..].into()))
    }
}

/// Sorts `links`, and joins those with the same variables whose numbers touch.
fn join_numbers(links: &mut Links) {
    links.sort_unstable_by_key(|link| (link.class(), link.variables, link.numbers[0]));
    links.dedup_by(|next, last| {
        let joins = (last.class(), last.variables) == (next.class(), next.variables)
            && next.numbers[0] <= last.numbers[1] + 1;
        if joins {
            last.absorb(next);
        }
        joins
    });
}

/// Cuts sorted `links` into *slabs* of variables that have the same numbers, each as wide as can be.
fn join_variables(links: &[Link]) -> Links {
    let mut joined = Links::new();
    for class in links.chunk_by(|a, b| a.class() == b.class()) {
        let ends = class.iter().flat_map(|link| [link.variables[0].0, link.variables[1].0 + 1]);
        let mut cuts: Vec<_> = ends.collect();
        cuts.sort_unstable();
        cuts.dedup();
        let mut waiting = class.iter().peekable();
        let mut active = Links::new();
        let mut previous = joined.len();
        for &[start, end] in cuts.array_windows() {
            let variables = [Variable(start), Variable(end - 1)];
            active.retain(|link| link.variables[1].0 >= start);
            active.extend(std::iter::from_fn(|| waiting.next_if(|it| it.variables[0].0 == start)));
            let mut slab: Links = active.iter().map(|link| Link { variables, ..*link }).collect();
            join_numbers(&mut slab);
            if joined[previous..].iter().map(|it| it.numbers).eq(slab.iter().map(|it| it.numbers)) {
                joined[previous..].iter_mut().for_each(|link| link.variables[1] = variables[1]);
            } else {
                previous = joined.len();
                joined.extend(slab);
            }
        }
    }
    joined
}

/// Joins the links of the oldest variables until there are at most [`MOST`], first those with the
/// same numbers.
fn join_oldest(links: &mut Links) {
    for needs_same_numbers in [true, false] {
        let mut excess = links.len().saturating_sub(MOST);
        links.dedup_by(|next, last| {
            let joins = excess > 0
                && last.class() == next.class()
                && last.variable().has_kind_of(next.variable())
                && (last.numbers == next.numbers || !needs_same_numbers);
            if joins {
                last.absorb(next);
                excess -= 1;
            }
            joins
        });
    }
}

/// Gathers the links of an output. As a rule they are those of one input, which it then shares.
#[derive(Default)]
pub struct Union<'a> {
    base: Option<&'a Sources>,
    extra: SmallVec<Link, 4>,
}

impl<'a> Union<'a> {
    #[inline]
    pub fn include(&mut self, sources: &'a Sources) {
        match self.base {
            _ if sources.is_empty() => {}
            None => self.base = Some(sources),
            Some(base) if base.is(sources) => {}
            Some(base) if base.links().len() < sources.links().len() => {
                self.base = Some(sources);
                base.links().iter().for_each(|&link| self.add(link));
            }
            Some(_) => sources.links().iter().for_each(|&link| self.add(link)),
        }
    }

    #[inline]
    pub fn add(&mut self, link: Link) {
        if !self.base.is_some_and(|base| base.links().len() <= FEW && covers(base, &link)) {
            self.extra.push(link);
        }
    }

    /// The set, or `None` if it is `old`.
    #[inline]
    pub fn replacing(&self, old: &Sources) -> Option<Sources> {
        static NONE: Sources = Sources(None);
        let base = self.base.unwrap_or(&NONE);
        if self.extra.len() <= FEW && self.extra.iter().all(|link| covers(base, link)) {
            return (!base.is(old)).then(|| base.clone());
        }
        self.joined(base, old)
    }

    fn joined(&self, base: &Sources, old: &Sources) -> Option<Sources> {
        let all = || base.links().iter().chain(&self.extra).copied();
        // A loop writes an array from the same inputs again and again.
        let is_old = old.links().len() <= FEW
            && all().all(|link| covers(old, &link))
            && old.links().iter().all(|old| all().any(|link| link.covers(old)));
        (!is_old).then(|| all().collect())
    }

    pub fn finish(&self) -> Sources {
        self.replacing(&Sources::default()).unwrap_or_default()
    }
}

#[inline]
fn covers(sources: &Sources, link: &Link) -> bool {
    sources.links().iter().any(|own| own.covers(link))
}
