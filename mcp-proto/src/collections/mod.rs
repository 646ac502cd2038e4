//! Containers whose order depends only on what was put in them.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

mod map;
mod table;
mod timers;

pub(crate) use map::{IdMap, Map, Set};
pub(crate) use table::{Slot, Table};
pub(crate) use timers::Timers;

/// Frees what is kept only for reuse. Even a B-tree that has been emptied keeps its root.
pub(crate) trait Shrink {
    fn shrink(&mut self);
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

/// Takes each table's name and whether it is empty, and gives the names of those that are not.
#[cfg(feature = "testing")]
pub(crate) fn occupied<const N: usize>(
    tables: [(&'static str, bool); N],
) -> impl Iterator<Item = &'static str> {
    tables.into_iter().filter_map(|(name, is_empty)| (!is_empty).then_some(name))
}
