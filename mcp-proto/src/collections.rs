//! Containers whose order depends only on what was put in them.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    ops::RangeBounds,
    time::Duration,
};

/// Values under keys that the table hands out. A key whose value was removed finds nothing.
#[derive(Debug)]
pub(crate) struct Table<T> {
    slots: Vec<Option<(u32, T)>>,
    free: Vec<u32>,
    serial: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Slot {
    pub(crate) serial: u32,
    index: u32,
}

impl<T> Table<T> {
    #[inline]
    pub(crate) fn insert(&mut self, value: T) -> Slot {
        let index = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.serial = self.serial.wrapping_add(1);
        self.slots[index as usize] = Some((self.serial, value));
        Slot { serial: self.serial, index }
    }

    pub(crate) fn get(&self, slot: Slot) -> Option<&T> {
        let (serial, value) = self.slots.get(slot.index as usize)?.as_ref()?;
        (*serial == slot.serial).then_some(value)
    }

    pub(crate) fn get_mut(&mut self, slot: Slot) -> Option<&mut T> {
        let (serial, value) = self.slots.get_mut(slot.index as usize)?.as_mut()?;
        (*serial == slot.serial).then_some(value)
    }

    #[inline]
    pub(crate) fn remove(&mut self, slot: Slot) -> Option<T> {
        let entry = self.slots.get_mut(slot.index as usize)?;
        let (_, value) = entry.take_if(|(serial, _)| *serial == slot.serial)?;
        self.free.push(slot.index);
        Some(value)
    }

    pub(crate) fn len(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    /// The keys of the values that `wanted` accepts, oldest first.
    pub(crate) fn find(&self, wanted: impl Fn(&T) -> bool) -> Vec<Slot> {
        let found = self.slots.iter().zip(0..).filter_map(|(entry, index)| {
            let (serial, value) = entry.as_ref()?;
            wanted(value).then_some(Slot { serial: *serial, index })
        });
        let mut found = found.collect::<Vec<_>>();
        found.sort_unstable();
        found
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), free: Vec::new(), serial: 0 }
    }
}

/// At most one deadline for each key. It takes no room until one is set, as most never are.
#[derive(Debug)]
pub(crate) struct Timers<K>(Option<Box<Deadlines<K>>>);

#[derive(Debug)]
struct Deadlines<K> {
    by_key: BTreeMap<K, Duration>,
    by_time: BTreeSet<(Duration, K)>,
}

impl<K: Clone + Ord> Timers<K> {
    pub(crate) fn set(&mut self, key: K, at: Duration) {
        let none = || Deadlines { by_key: BTreeMap::new(), by_time: BTreeSet::new() }.into();
        let Deadlines { by_key, by_time } = &mut **self.0.get_or_insert_with(none);
        if let Some(before) = by_key.insert(key.clone(), at) {
            by_time.remove(&(before, key.clone()));
        }
        by_time.insert((at, key));
    }

    /// Returns whether the key had a deadline.
    pub(crate) fn clear(&mut self, key: &K) -> bool {
        let Some(Deadlines { by_key, by_time }) = self.0.as_deref_mut() else { return false };
        by_key.remove_entry(key).is_some_and(|(key, at)| by_time.remove(&(at, key)))
    }

    pub(crate) fn next(&self) -> Option<Duration> {
        self.0.as_ref()?.by_time.first().map(|(at, _)| *at)
    }

    pub(crate) fn pop_due(&mut self, now: Duration) -> Option<K> {
        self.next().filter(|at| *at <= now)?;
        let Deadlines { by_key, by_time } = self.0.as_deref_mut()?;
        let (_, key) = by_time.pop_first()?;
        by_key.remove(&key);
        Some(key)
    }

    /// Pops a key that is due, or the earliest if there are more than `capacity`.
    pub(crate) fn pop_excess(&mut self, now: Duration, capacity: usize) -> Option<K> {
        let count = self.0.as_ref()?.by_key.len();
        self.pop_due(if count > capacity { Duration::MAX } else { now })
    }

    pub(crate) fn keys(&self, range: impl RangeBounds<K>) -> impl Iterator<Item = &K> {
        self.0.as_ref().map(|all| all.by_key.range(range)).into_iter().flatten().map(|(key, _)| key)
    }
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self(None)
    }
}

/// Frees what is kept only for reuse. Even a B-tree that has been emptied keeps its root.
pub(crate) trait Shrink {
    fn shrink(&mut self);
}

impl<T> Shrink for Table<T> {
    fn shrink(&mut self) {
        if self.len() == 0 {
            *self = Self { serial: self.serial, ..Self::default() };
        }
    }
}

impl<K> Shrink for Timers<K> {
    fn shrink(&mut self) {
        self.0.take_if(|deadlines| deadlines.by_key.is_empty());
    }
}

impl<K, V> Shrink for BTreeMap<K, V> {
    fn shrink(&mut self) {
        if self.is_empty() {
            self.clear();
        }
    }
}

impl<K> Shrink for BTreeSet<K> {
    fn shrink(&mut self) {
        if self.is_empty() {
            self.clear();
        }
    }
}

#[inline]
pub(crate) fn earliest<const N: usize>(deadlines: [Option<Duration>; N]) -> Option<Duration> {
    deadlines.into_iter().flatten().min()
}

/// Stands for a value of any size that is only ever compared. The hasher's keys are fixed.
pub(crate) fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
