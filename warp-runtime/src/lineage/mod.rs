//! What an array remembers of where its contents came from. This is the tape's whole model.
//!
//! Each value that a marked array holds is a [`Version`]. Every array carries a [`Link`] to each
//! version that its contents depend on, and every launch passes links from its inputs to its outputs,
//! whether or not a tape is recording. A link is *followed* by the tapes that recorded the whole
//! way from the version to here; for any other it is lost, and names the [`Gap`]. Only `detach`
//! drops links. So `wrt(&x)` looks for the version of `x` among the links of the loss: with no link
//! it is zero, with followed ones it is what the adjoints found, and with a lost one it is an `Err`.
//!
//! ```text
//! x = .. .requires_grad()       x is version x0
//! y = x * x                     y: x0, lost at `mul`
//! tape.record(z = x * w)        z: x0 and w0, followed
//! tape.record(loss = y + z)     loss: x0 lost, x0 followed, w0 followed     wrt(w) is right, wrt(x) an Err
//! step(&mut x)                  x is version x1, to which `y` has no link
//! ```

mod gap;
mod mark;
mod sources;
mod tangent;
mod time;

use std::sync::Arc;

pub use self::gap::Gap;
pub use self::mark::{Mark, Node, Origin, Past, Token, Variable, Version};
pub use self::sources::{Levels, Link, Route, Sources, Union};
pub use self::tangent::{Session, Tangent, too_deep};
pub use self::time::Time;
use crate::record::Span;

#[derive(Clone, Default)]
pub struct Lineage {
    /// Few arrays have one, and the rest move sooner without room for it.
    pub mark: Option<Box<Mark>>,
    /// Its links, apart from that to its own version.
    pub sources: Sources,
    /// The recording in which it was last written, to whose tapes the links' levels refer.
    pub span: Option<Arc<Span>>,
    /// What that recording's entries call these contents, if they have a gradient.
    pub node: Option<Node>,
    /// When floats from the host last came into its past. Those that the host read later are not in it.
    pub host_time: Time,
    pub tangent: Option<Box<Tangent>>,
}

impl Lineage {
    /// That of contents which the host has just given.
    pub fn from_host() -> Self {
        Self { host_time: Time::now(), ..Self::default() }
    }

    /// Whether it has any link.
    #[inline]
    pub fn has_links(&self) -> bool {
        self.mark.is_some() || !self.sources.is_empty()
    }

    /// Notes a write in `span`, after which it has these `sources`, or else the same as before.
    #[inline(always)]
    pub fn write(
        &mut self,
        sources: Option<Sources>,
        span: Option<&Arc<Span>>,
        node: Option<Node>,
        host_time: Time,
    ) {
        if let Some(mark) = &mut self.mark {
            mark.advance(span.map_or(Origin::Written, |span| match span.outer {
                None => Origin::RecordedBy(span.tape.id),
                Some(_) => Origin::RecordedBySeveral,
            }));
        }
        if let Some(sources) = sources {
            self.sources = sources;
        }
        if self.span.as_ref().map(Arc::as_ptr) != span.map(Arc::as_ptr) {
            self.span = span.cloned();
        }
        // A loop swaps its arrays next, which would wait for needless stores.
        if (self.node, self.host_time) != (node, host_time) || self.tangent.is_some() {
            self.node = node;
            self.host_time = host_time;
            self.tangent = None;
        }
    }
}
