use indexmap::map::Entry;
use smallvec::SmallVec;

use super::RecordId;
use crate::collections::Map;

/// The sessions that watch each record: what a store keeps for [`Watch`](super::StoreOp::Watch).
///
/// A peer can have any id watched, whether or not it names a record, so the table's hasher is keyed.
#[derive(Debug)]
pub struct Watchers<W>(Map<RecordId, SmallVec<[W; 1]>>);

impl<W> Watchers<W> {
    /// Adds a watcher of `id`.
    pub fn add(&mut self, id: RecordId, watcher: W) {
        self.0.entry(id).or_default().push(watcher);
    }

    /// Removes the watchers of `id` that `leaves` accepts. Returns whether those were the last.
    pub fn remove(&mut self, id: RecordId, leaves: impl Fn(&W) -> bool) -> bool {
        let Entry::Occupied(mut entry) = self.0.entry(id) else { return false };
        entry.get_mut().retain(|watcher| !leaves(watcher));
        entry.get().is_empty().then(|| entry.swap_remove()).is_some()
    }

    /// The watchers of `id`.
    pub fn of(&self, id: RecordId) -> &[W] {
        self.0.get(&id).map_or(&[], SmallVec::as_slice)
    }

    /// Each record that is watched.
    pub fn ids(&self) -> impl Iterator<Item = RecordId> {
        self.0.keys().copied()
    }
}

impl<W> Default for Watchers<W> {
    fn default() -> Self {
        Self(Map::default())
    }
}
