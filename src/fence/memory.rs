//! What one call to a device leaves for the next. None of it is needed after a restart.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// Longer than the time between two checks, so that only what belongs to removed nodes and methods lapses.
const KEPT_FOR: Duration = Duration::from_secs(2 * 3600);

/// A hash of whatever the entry depends on.
pub type Key = u64;

#[derive(Default)]
pub struct Recall<T>(Mutex<BTreeMap<Key, (Instant, T)>>);

impl<T: Default> Recall<T> {
    /// Reads or changes an entry, which has its default value at first.
    pub fn with<R>(&self, key: Key, now: Instant, use_entry: impl FnOnce(&mut T) -> R) -> R {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !entries.contains_key(&key) {
            entries.retain(|_, (last_used, _)| now < *last_used + KEPT_FOR);
        }
        let (last_used, entry) = entries.entry(key).or_insert_with(|| (now, T::default()));
        *last_used = now;
        use_entry(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_entry_that_is_no_longer_used_is_forgotten() {
        let (memory, start) = (Recall::<u8>::default(), Instant::now());
        [1, 2].into_iter().for_each(|key| memory.with(key, start, |it| *it = 7));
        memory.with(1, start + KEPT_FOR / 2, |_| ());
        let later = [3, 2, 1].map(|key| memory.with(key, start + KEPT_FOR, |it| *it));
        assert_eq!(later, [0, 0, 7]);
    }
}
