use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::UNIX_EPOCH,
};

use mcp_proto_extensions::events::{Entry, Event, InvalidEvent, Page, Ring};
use serde::Serialize;

use super::random::random;

/// The latest events that the application has emitted, for an [`EventType`](super::EventType) to serve.
///
/// Clones share them, and so do all subscribers: one that falls behind costs nothing, and is told of
/// a gap. They are in this process's memory, so after a restart or at another replica a cursor gives
/// a gap too. Replicas should read an [upstream](super::EventType::upstream) instead.
pub struct Feed<P>(Arc<Shared<P>>);

struct Shared<P> {
    ring: Mutex<Ring<P>>,
    emitted: event_listener::Event,
}

impl<P> Feed<P> {
    /// A feed that keeps 4,096 events, or 4 MiB of them.
    pub fn new() -> Self {
        Self::with_capacity(4096, 4 << 20)
    }

    /// A feed that keeps so many events, or so many bytes of them as JSON.
    pub fn with_capacity(events: usize, bytes: usize) -> Self {
        let ring = Mutex::new(Ring::new(random(), events, bytes));
        Self(Arc::new(Shared { ring, emitted: event_listener::Event::new() }))
    }

    /// Adds a payload or an [`Event`]. It never waits for a subscriber, and works on any thread.
    pub fn emit(&self, event: impl Into<Event<P>>) -> Result<(), InvalidEvent>
    where
        P: Serialize,
    {
        let (entry, name) = (Entry::new(event.into())?, random());
        self.ring().push(UNIX_EPOCH.elapsed().unwrap_or_default(), name, entry)?;
        self.0.emitted.notify(usize::MAX);
        Ok(())
    }

    pub(super) fn read(&self, cursor: Option<&str>) -> Page<P> {
        self.ring().read(cursor)
    }

    /// Waits until there is an event after `cursor`.
    pub(super) async fn passes(&self, cursor: Option<&str>) {
        loop {
            // Listening comes first, so that an event right after the check is not missed.
            let emitted = self.0.emitted.listen();
            if Some(self.ring().end()) != cursor {
                return;
            }
            emitted.await;
        }
    }

    fn ring(&self) -> MutexGuard<'_, Ring<P>> {
        self.0.ring.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<P> Default for Feed<P> {
    fn default() -> Self {
        Self::new()
    }
}

impl<P> Clone for Feed<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P> fmt::Debug for Feed<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feed").finish_non_exhaustive()
    }
}
