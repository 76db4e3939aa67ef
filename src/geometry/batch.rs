//! Results that a search has found ahead of its caller.
//!
//! Threads run in lockstep, so one that stops at each result waits for the slowest each time. One
//! that finds many at once waits only once.

use crate::{Value, func};

/// The items stay in registers, so they shift along rather than being indexed.
pub(super) const CAPACITY: usize = 16;

#[derive(Clone, Copy, Value)]
pub(super) struct Batch {
    items: [u32; CAPACITY],
    len: u32,
}

#[func]
impl Batch {
    pub fn new() -> Self {
        Self { items: [0; CAPACITY], len: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn has_room(&self) -> bool {
        self.len < CAPACITY as u32
    }

    pub fn push(&mut self, item: u32) {
        self.items = std::array::from_fn(|k: usize| if k == 0 { item } else { self.items[k - 1] });
        self.len += 1;
    }

    pub fn pop(&mut self) -> Option<u32> {
        if self.len == 0 {
            return None;
        }
        self.len -= 1;
        let top = self.items[0];
        self.items = std::array::from_fn(|k: usize| self.items[(k + 1).min(CAPACITY - 1)]);
        Some(top)
    }
}
