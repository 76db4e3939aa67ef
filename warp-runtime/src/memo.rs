//! A small map that only grows, and is read without a lock.

use std::sync::OnceLock;

pub struct Memo<K, V>(OnceLock<Box<Entry<K, V>>>);

struct Entry<K, V> {
    key: K,
    value: V,
    rest: Memo<K, V>,
}

impl<K, V> Memo<K, V> {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// The value of the key that `matches`, made if there is none. Two threads may both make one,
    /// and then both get the first.
    #[inline]
    pub fn get_or_make<E>(
        &self,
        matches: impl Fn(&K) -> bool,
        make: impl FnOnce() -> Result<(K, V), E>,
    ) -> Result<&V, E> {
        let mut end = self;
        while let Some(entry) = end.0.get() {
            if matches(&entry.key) {
                return Ok(&entry.value);
            }
            end = &entry.rest;
        }
        let (key, value) = make()?;
        let mut new = Some(Box::new(Entry { key, value, rest: Self::new() }));
        loop {
            let entry = end.0.get_or_init(|| new.take().expect("it is inserted once"));
            if new.is_none() || matches(&entry.key) {
                return Ok(&entry.value);
            }
            end = &entry.rest;
        }
    }
}
