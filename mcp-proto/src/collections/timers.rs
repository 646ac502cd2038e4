use std::{collections::BTreeSet, hash::Hash, mem, time::Duration};

use indexmap::map::Entry;

use super::{IdMap, Shrink, Slot, Table};

/// At most one deadline for each key, which must be fit for an [`IdMap`]. It takes no room until one is set, as most never are.
#[derive(Debug)]
pub(crate) struct Timers<K>(Option<Box<Deadlines<K>>>);

#[derive(Debug)]
struct Deadlines<K> {
    by_key: IdMap<K, (Duration, Slot)>,
    /// A slot stands for the key, so that one B-tree's code serves every type of key.
    by_time: BTreeSet<(Duration, Slot)>,
    keys: Table<K>,
}

impl<K: Clone + Hash + Eq> Timers<K> {
    pub(crate) fn set(&mut self, key: K, at: Duration) {
        let Deadlines { by_key, by_time, keys } = &mut **self.0.get_or_insert_default();
        let deadline = match by_key.entry(key) {
            Entry::Occupied(entry) if entry.get().0 == at => return,
            Entry::Occupied(entry) => {
                let (before, slot) = entry.into_mut();
                by_time.remove(&(mem::replace(before, at), *slot));
                (at, *slot)
            }
            Entry::Vacant(entry) => {
                let slot = keys.insert(entry.key().clone());
                *entry.insert((at, slot))
            }
        };
        by_time.insert(deadline);
    }

    /// Returns whether the key had a deadline.
    pub(crate) fn clear(&mut self, key: &K) -> bool {
        let Some(Deadlines { by_key, by_time, keys }) = self.0.as_deref_mut() else { return false };
        let Some((at, slot)) = by_key.remove(key) else { return false };
        keys.remove(slot);
        by_time.remove(&(at, slot))
    }

    pub(crate) fn contains(&self, key: &K) -> bool {
        self.0.as_ref().is_some_and(|deadlines| deadlines.by_key.contains_key(key))
    }

    pub(crate) fn next(&self) -> Option<Duration> {
        self.0.as_ref()?.by_time.first().map(|(at, _)| *at)
    }

    /// Of keys that are due together, the one that has had a deadline for longest comes first.
    pub(crate) fn pop_due(&mut self, now: Duration) -> Option<K> {
        let deadlines = self.0.as_ref()?;
        let (_, slot) = deadlines.by_time.first().filter(|(at, _)| *at <= now)?;
        let key = deadlines.keys.get(*slot)?.clone();
        self.clear(&key);
        Some(key)
    }

    /// Pops a key that is due, or the earliest if there are more than `capacity`.
    pub(crate) fn pop_excess(&mut self, now: Duration, capacity: usize) -> Option<K> {
        let count = self.0.as_ref()?.by_key.len();
        self.pop_due(if count > capacity { Duration::MAX } else { now })
    }
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self(None)
    }
}

impl<K> Shrink for Timers<K> {
    fn shrink(&mut self) {
        self.0.take_if(|deadlines| deadlines.by_key.is_empty());
    }
}

impl<K> Default for Deadlines<K> {
    fn default() -> Self {
        Self { by_key: IdMap::default(), by_time: BTreeSet::new(), keys: Table::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_come_due_by_time_and_then_by_age() {
        let mut timers = Timers::default();
        for (key, at) in [('d', 9), ('c', 2), ('x', 1), ('b', 2), ('a', 1), ('d', 2), ('z', 3)] {
            timers.set(key, Duration::from_secs(at));
        }
        assert!(timers.clear(&'x'));
        let due = std::iter::from_fn(|| timers.pop_due(Duration::from_secs(2)));
        assert_eq!(due.collect::<String>(), "adcb");
        assert_eq!(timers.next(), Some(Duration::from_secs(3)));
    }
}
