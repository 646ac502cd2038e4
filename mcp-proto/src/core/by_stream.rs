use std::hash::Hash;

use crate::{
    StreamId,
    collections::{IdMap, Set, Shrink},
};

/// What came in on each stream, so that closing one costs nothing for the others.
///
/// The main stream is left out, since it closes only with the session.
#[derive(Debug)]
pub(crate) struct ByStream<T>(IdMap<StreamId, Set<T>>);

impl<T: Hash + Eq> ByStream<T> {
    pub(crate) fn insert(&mut self, stream: StreamId, item: T) {
        if stream != StreamId::MAIN {
            self.0.entry(stream).or_default().insert(item);
        }
    }

    pub(crate) fn remove(&mut self, stream: StreamId, item: &T) {
        if self.0.get_mut(&stream).is_some_and(|items| items.remove(item) && items.is_empty()) {
            self.0.remove(&stream);
        }
    }

    pub(crate) fn take(&mut self, stream: StreamId) -> impl Iterator<Item = T> + use<T> {
        self.0.remove(&stream).unwrap_or_default().into_keys()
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
        Self(IdMap::default())
    }
}
