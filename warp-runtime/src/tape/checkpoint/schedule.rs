//! How many segments a loop is cut into.
//!
//! With `r` levels of `f` segments each, a loop holds about `r f` snapshots and the tape of a share
//! `1 / f^r` of its steps, and each step runs `r + 1` times.

/// What a loop needs, in bytes, as far as is known.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub steps: usize,
    /// For the tape of all its steps, and of the costliest.
    pub total: usize,
    pub largest: usize,
    /// For one snapshot of its state.
    pub snapshot: usize,
}

impl Load {
    /// The segments at each level and the bytes that they need, for one level, then two, and so on.
    fn schedules(self) -> impl Iterator<Item = (usize, usize)> {
        let [total, largest, snapshot] =
            [self.total, self.largest, self.snapshot].map(|bytes| bytes.max(1) as f64);
        (1..=self.steps.max(1).ilog2() as i32 + 1).map(move |levels| {
            let balanced = (total / snapshot).powf(1.0 / f64::from(levels + 1));
            let enough = (total / largest).powf(1.0 / f64::from(levels));
            let segments = balanced.min(enough).ceil().max(2.0);
            // Below the top, a level's first snapshot is that of the segment which it cuts up.
            let snapshots = segments + f64::from(levels - 1) * (segments - 1.0);
            let bytes = snapshots * snapshot + largest.max(total / segments.powi(levels));
            (segments as usize, bytes as usize)
        })
    }

    /// The least budget that any schedule fits.
    pub fn least(self) -> usize {
        self.schedules().map(|(_, bytes)| bytes).fold(self.total, usize::min)
    }

    /// The segments of the schedule with the fewest levels that fits `budget`, or else of the smallest.
    pub fn segments(self, budget: usize) -> usize {
        let fitting = self.schedules().find(|&(_, bytes)| bytes <= budget);
        fitting
            .or_else(|| self.schedules().min_by_key(|it| it.1))
            .map_or(2, |(segments, _)| segments)
    }
}
