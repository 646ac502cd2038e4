//! Events that have been sent, kept for a legacy client that may have missed them.

use std::{collections::VecDeque, time::Duration};

use crate::StreamId;

#[derive(Debug, Default)]
pub(super) struct History {
    events: VecDeque<Sent>,
    bytes: usize,
}

#[derive(Debug)]
struct Sent {
    id: EventId,
    until: Duration,
    encoded: Vec<u8>,
}

impl History {
    pub(super) fn push(&mut self, id: EventId, encoded: &[u8], until: Duration, max_bytes: usize) {
        if encoded.len() > max_bytes {
            return;
        }
        self.bytes += encoded.len();
        self.events.push_back(Sent { id, until, encoded: encoded.to_vec() });
        while self.bytes > max_bytes {
            self.pop();
        }
    }

    /// The events of a stream from after `last` up to number `latest`, unless any has been dropped.
    pub(super) fn after(&self, last: EventId, latest: u64) -> Option<Vec<u8>> {
        let is_missed =
            |sent: &&Sent| sent.id.stream == last.stream && sent.id.number > last.number;
        let missed = Vec::from_iter(self.events.iter().filter(is_missed).map(|it| &it.encoded[..]));
        (latest.checked_sub(last.number) == Some(missed.len() as u64)).then(|| missed.concat())
    }

    /// Keeps the events of some streams. Returns whether it has dropped any.
    pub(super) fn retain(&mut self, keep: impl Fn(StreamId) -> bool) -> bool {
        let count = self.events.len();
        self.events.retain(|sent| keep(sent.id.stream));
        self.bytes = self.events.iter().map(|sent| sent.encoded.len()).sum();
        self.events.len() < count
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.bytes + self.events.len() * 2 * size_of::<Sent>()
    }

    pub(super) fn next_expiry(&self) -> Option<Duration> {
        self.events.front().map(|sent| sent.until)
    }

    pub(super) fn expire(&mut self, now: Duration) {
        while self.next_expiry().is_some_and(|until| until <= now) {
            self.pop();
        }
        if self.events.is_empty() {
            self.events = VecDeque::new();
        }
    }

    fn pop(&mut self) {
        self.bytes -= self.events.pop_front().map_or(0, |sent| sent.encoded.len());
    }
}

/// An event's stream, and its number there.
#[derive(Clone, Copy, Debug)]
pub(super) struct EventId {
    pub(super) stream: StreamId,
    pub(super) number: u64,
}

impl EventId {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (stream, number) = text.split_once('-')?;
        Some(Self { stream: StreamId(stream.parse().ok()?), number: number.parse().ok()? })
    }
}

impl std::fmt::Display for EventId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{}", self.stream.0, self.number)
    }
}
