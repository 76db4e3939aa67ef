//! Names for messages, which arrays carry at the cost of a pointer.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, PoisonError};

/// A text that is kept for the life of the process, once however often it is asked for.
#[derive(Clone, Copy)]
pub struct Label(&'static &'static str);

impl Label {
    pub fn new(text: String) -> Self {
        static KNOWN: Mutex<BTreeMap<&str, Label>> = Mutex::new(BTreeMap::new());
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        known.get(&*text).copied().unwrap_or_else(|| {
            let text: &str = text.leak();
            *known.entry(text).or_insert(Self(Box::leak(Box::new(text))))
        })
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }
}
