//! Finds who a cancellation, or the end of a stream, is for.

use std::collections::BTreeSet;

use crate::{RequestId, StreamId, collections::Shrink, wire::Address};

/// What stands for each request, by the request's id and by its stream.
#[derive(Debug)]
pub(super) struct ByRequest<T> {
    /// If an id is used twice at once, it stands for the later request.
    by_id: ById<T>,
    by_stream: ByStream<T>,
}

/// Every request passes through it, and keeping an order would cost nearly as much as hashing.
#[expect(clippy::disallowed_types, reason = "it is never iterated")]
type ById<T> = std::collections::HashMap<RequestId, T>;

impl<T: Copy + Ord> ByRequest<T> {
    pub(super) fn insert(&mut self, Address { id, stream, .. }: &Address, item: T) {
        self.by_id.insert(id.clone(), item);
        self.by_stream.insert(*stream, item);
    }

    pub(super) fn remove(&mut self, Address { id, stream, .. }: &Address, item: T) {
        self.by_stream.remove(*stream, item);
        if let Some(later) = self.by_id.remove(id).filter(|found| *found != item) {
            self.by_id.insert(id.clone(), later);
        }
    }

    pub(super) fn get(&self, id: &RequestId) -> Option<T> {
        self.by_id.get(id).copied()
    }

    pub(super) fn on(&self, stream: StreamId) -> Vec<T> {
        self.by_stream.on(stream)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_id.is_empty() && self.by_stream.is_empty()
    }
}

impl<T> Default for ByRequest<T> {
    fn default() -> Self {
        Self { by_id: ById::default(), by_stream: ByStream::default() }
    }
}

impl<T> Shrink for ByRequest<T> {
    fn shrink(&mut self) {
        self.by_id.shrink_to_fit();
        self.by_stream.0.shrink();
    }
}

/// What came in on each stream, so that closing one costs nothing for the others.
///
/// The main stream is left out, since it closes only with the session. `None` is never stored: it
/// sorts first, and so marks where a stream's items begin.
#[derive(Debug)]
pub(crate) struct ByStream<T>(BTreeSet<(StreamId, Option<T>)>);

impl<T: Clone + Ord> ByStream<T> {
    pub(crate) fn insert(&mut self, stream: StreamId, item: T) {
        if stream != StreamId::MAIN {
            self.0.insert((stream, Some(item)));
        }
    }

    pub(crate) fn remove(&mut self, stream: StreamId, item: T) {
        self.0.remove(&(stream, Some(item)));
    }

    pub(crate) fn on(&self, stream: StreamId) -> Vec<T> {
        let items = self.0.range((stream, None)..).take_while(|(on, _)| *on == stream);
        items.filter_map(|(_, item)| item.clone()).collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T> Default for ByStream<T> {
    fn default() -> Self {
        Self(BTreeSet::new())
    }
}
