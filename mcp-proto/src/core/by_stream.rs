use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use crate::{StreamId, collections::Shrink};

/// What came in on each stream, so that closing one costs nothing for the others.
///
/// The main stream is left out, since it closes only with the session.
#[derive(Debug)]
pub(crate) struct ByStream<T>(BTreeMap<StreamId, BTreeSet<T>>);

impl<T: Ord> ByStream<T> {
    pub(crate) fn insert(&mut self, stream: StreamId, item: T) {
        if stream != StreamId::MAIN {
            self.0.entry(stream).or_default().insert(item);
        }
    }

    pub(crate) fn remove(&mut self, stream: StreamId, item: &T) {
        if let Entry::Occupied(mut items) = self.0.entry(stream) {
            items.get_mut().remove(item);
            if items.get().is_empty() {
                items.remove();
            }
        }
    }

    pub(crate) fn take(&mut self, stream: StreamId) -> BTreeSet<T> {
        self.0.remove(&stream).unwrap_or_default()
    }

    #[cfg(feature = "testing")]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T> Shrink for ByStream<T> {
    fn shrink(&mut self) {
        self.0.shrink();
    }
}

impl<T> Default for ByStream<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}
