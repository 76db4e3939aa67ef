//! Even shares of a range.

use std::ops::Range;

/// Nearly equal ranges of some items. Each starts on a multiple of a granule.
#[derive(Clone, Copy)]
pub struct Chunks {
    pub count: usize,
    items: usize,
    granule: usize,
}

impl Chunks {
    /// At least one, and no more than the items fill.
    pub fn new(wanted: usize, items: usize, granule: usize) -> Self {
        Self { count: wanted.min(items.div_ceil(granule)).max(1), items, granule }
    }

    pub fn range(self, k: usize) -> Range<usize> {
        let granules = self.items.div_ceil(self.granule) as u128;
        let start = |k: usize| (granules * k as u128 / self.count as u128) as usize * self.granule;
        start(k)..start(k + 1).min(self.items)
    }
}
