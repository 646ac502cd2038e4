//! What a source of events gives.

use std::{sync::Arc, time::Duration};

use mcp_proto::Json;
use serde::Serialize;

/// Half of the largest message that a client takes by default.
const MAX_EVENT_BYTES: usize = 16 << 20;

/// A payload, and what else its source knows of it. A bare payload converts to one.
#[derive(Clone, Debug)]
pub struct Event<P> {
    pub(super) payload: P,
    pub(super) id: Option<String>,
    pub(super) time: Option<Duration>,
}

impl<P> Event<P> {
    /// An event with this payload, which must serialize as an object.
    pub fn new(payload: P) -> Self {
        Self { payload, id: None, time: None }
    }

    /// Sets the id, which is otherwise its cursor. Clients drop an event whose id they have just seen.
    #[must_use]
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Sets when it happened, since the Unix epoch. Otherwise that is when it was emitted or read.
    #[must_use]
    pub fn at(self, time: Duration) -> Self {
        Self { time: Some(time), ..self }
    }
}

impl<P> From<P> for Event<P> {
    fn from(payload: P) -> Self {
        Self::new(payload)
    }
}

/// An event that has been serialized, once for all its readers.
#[derive(Debug)]
pub struct Entry<P> {
    pub(super) event: Event<P>,
    pub(super) data: Json,
    /// The position after it. A page or a ring sets it.
    pub(super) cursor: String,
}

impl<P: Serialize> Entry<P> {
    /// Serializes the payload.
    ///
    /// It refuses what a client with default limits cannot read. Such a client would drop the
    /// notification, and the next event would move its cursor past the loss.
    pub fn new(event: Event<P>) -> Result<Self, InvalidEvent> {
        let data = Json::new(&event.payload).map_err(InvalidEvent::Unserializable)?;
        if !data.as_str().starts_with('{') {
            return Err(InvalidEvent::NotAnObject);
        }
        if is_too_deep(data.as_str()) {
            return Err(InvalidEvent::TooDeep);
        }
        let entry = Self { event, data, cursor: String::new() };
        if entry.size() > MAX_EVENT_BYTES {
            return Err(InvalidEvent::TooLarge { size: entry.size(), limit: MAX_EVENT_BYTES });
        }
        Ok(entry)
    }
}

impl<P> Entry<P> {
    pub(super) fn id(&self) -> &str {
        self.event.id.as_deref().unwrap_or(&self.cursor)
    }

    /// About what it takes on the wire.
    pub(super) fn size(&self) -> usize {
        const ENVELOPE: usize = 128;
        ENVELOPE + self.data.as_str().len() + self.id().len() + self.cursor.len()
    }
}

/// Whether it nests more than 120 deep. A message adds a few levels, and may have 128.
fn is_too_deep(json: &str) -> bool {
    let openings = json.bytes().filter(|byte| matches!(byte, b'[' | b'{')).count();
    openings > 120 && format!("[[[[[[[[{json}]]]]]]]]").parse::<Json>().is_err()
}

/// Why an event was not taken.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidEvent {
    /// The payload's `Serialize` failed.
    #[error("the event's payload cannot be serialized")]
    Unserializable(#[source] serde_json::Error),
    /// The payload is not a JSON object.
    #[error("an event's payload must serialize as an object; put it in a struct")]
    NotAnObject,
    /// The event's cursor is the one before it, so a client could lose it or never get past it.
    #[error("an event's cursor must be the position after it; give each event its own")]
    SameCursor,
    /// The payload has more than 120 levels of objects and lists.
    #[error("the event's payload is nested too deeply for a client to read")]
    TooDeep,
    /// The event alone is larger than its buffer, or than 16 MiB.
    #[error("the event has {size} bytes and may have {limit}; send less, and a tool for the rest")]
    TooLarge {
        /// The event's size.
        size: usize,
        /// The most that it may have.
        limit: usize,
    },
}

/// The events that follow a cursor, oldest first.
#[derive(Debug)]
pub struct Page<P> {
    /// Where the page starts, if that is later than was asked for.
    pub(super) gap: Option<String>,
    pub(super) entries: Vec<Arc<Entry<P>>>,
    pub(super) end: String,
    pub(super) has_more: bool,
}

impl<P> Page<P> {
    /// An empty page at the cursor that was asked for or, if none was, at the present.
    pub fn at(cursor: impl Into<String>) -> Self {
        Self { gap: None, entries: Vec::new(), end: cursor.into(), has_more: false }
    }

    /// An empty page at a later position, for when the cursor that was asked for is too old or
    /// makes no sense. The client is told of the gap.
    pub fn after_gap(cursor: impl Into<String>) -> Self {
        let cursor = cursor.into();
        Self { gap: Some(cursor.clone()), ..Self::at(cursor) }
    }

    /// Adds an event. `cursor` is the position after it, so that the page can be cut there. Each
    /// event needs one of its own.
    pub fn push(
        &mut self,
        cursor: impl Into<String>,
        event: impl Into<Event<P>>,
    ) -> Result<(), InvalidEvent>
    where
        P: Serialize,
    {
        let entry = Entry { cursor: cursor.into(), ..Entry::new(event.into())? };
        if entry.cursor == self.end {
            return Err(InvalidEvent::SameCursor);
        }
        self.skip_to(&entry.cursor);
        self.entries.push(Arc::new(entry));
        Ok(())
    }

    /// Moves the page's end past what is of no interest to the subscription.
    pub fn skip_to(&mut self, cursor: impl Into<String>) {
        self.end = cursor.into();
    }

    /// Says whether the source has more after the page's end, which is then read without a pause.
    #[must_use]
    pub fn has_more(self, has_more: bool) -> Self {
        Self { has_more, ..self }
    }
}
