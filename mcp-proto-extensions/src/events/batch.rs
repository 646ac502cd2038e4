//! How much of a page a subscriber gets at once.

use std::time::Duration;

use mcp_proto::{Json, Now, types::Millis};

use super::{
    messages::{Occurrence, PollEvents, PollEventsResult},
    page::{Entry, Page},
};

/// How much a server sends at once, and how often.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pacing {
    /// How long a client is asked to wait between polls, and a stream waits between reads of an
    /// upstream: 5 seconds.
    pub poll_interval: Duration,
    /// The longest that a stream stays silent, and goes without checking its user's access: 30
    /// seconds. A client may ask for less, down to a second.
    pub heartbeat: Duration,
    /// The most events in a batch: 100. A client may ask for fewer.
    pub max_events: usize,
    /// The most bytes in a batch: 256 KiB. A larger event goes alone.
    pub max_bytes: usize,
}

impl Default for Pacing {
    fn default() -> Self {
        Self {
            poll_interval: Duration::from_secs(5),
            heartbeat: Duration::from_secs(30),
            max_events: 100,
            max_bytes: 256 << 10,
        }
    }
}

/// What is wanted of a source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    /// The position to read after, as the client gave it. Without one only the present position is
    /// wanted, and no events.
    pub cursor: Option<String>,
    /// How many events can be used. Any more are read again later.
    pub max_events: usize,
    /// The time, since the Unix epoch, before which events are not wanted. A source may ignore it.
    /// One that seeks to it must report the gap.
    pub since: Option<Duration>,
    pub(super) max_bytes: usize,
    name: String,
}

impl Query {
    /// What a poll asks for.
    pub fn of_poll(now: Now, request: &PollEvents, pacing: &Pacing) -> Self {
        let query = Self::new(now, &request.name, &request.cursor, request.max_age_ms, pacing);
        let asked = request.max_events.and_then(|max| usize::try_from(max).ok());
        Self { max_events: asked.unwrap_or(usize::MAX).clamp(1, query.max_events), ..query }
    }

    /// Takes from `page` the events that `matches` wants, for as long as they fit.
    pub fn select<P>(&self, now: Now, page: Page<P>, mut matches: impl FnMut(&P) -> bool) -> Batch {
        let Some(cursor) = &self.cursor else {
            return Batch { gap: None, events: Vec::new(), end: page.end, has_more: false };
        };
        let mut end = page.gap.as_ref().unwrap_or(cursor);
        let (mut gap, mut events, mut bytes) = (page.gap.as_ref(), Vec::new(), 0);
        for entry in &page.entries {
            if matches(&entry.event.payload) {
                let time = entry.event.time.unwrap_or(now.unix);
                let size = entry.size() + self.name.len();
                // The age only moves the start. An old event after a young one is delivered, since
                // a poll cannot report a gap in its middle.
                if events.is_empty() && self.since.is_some_and(|since| time < since) {
                    gap = Some(&entry.cursor);
                } else if events.is_empty()
                    || (events.len() < self.max_events && bytes + size <= self.max_bytes)
                {
                    events.push(self.occurrence(entry, time));
                    bytes += size;
                } else {
                    return Batch { gap: gap.cloned(), events, end: end.clone(), has_more: true };
                }
            }
            end = &entry.cursor;
        }
        // A source that claims more without moving would be read in a tight loop.
        let has_more = page.has_more && page.end != *cursor;
        Batch { gap: gap.cloned(), events, end: page.end, has_more }
    }

    pub(super) fn new(
        now: Now,
        name: &str,
        cursor: &Option<String>,
        max_age: Option<Millis>,
        pacing: &Pacing,
    ) -> Self {
        let max_age = max_age.filter(|_| cursor.is_some());
        Self {
            cursor: cursor.clone(),
            max_events: pacing.max_events.max(1),
            since: max_age.map(|age| now.unix.saturating_sub(age.into())),
            max_bytes: pacing.max_bytes,
            name: name.into(),
        }
    }

    fn occurrence<P>(&self, entry: &Entry<P>, time: Duration) -> Occurrence {
        let time = jiff::Timestamp::UNIX_EPOCH.checked_add(time).unwrap_or(jiff::Timestamp::MAX);
        Occurrence {
            event_id: entry.id().into(),
            name: self.name.clone(),
            timestamp: format!("{time:.3}"),
            data: entry.data.clone(),
            cursor: Some(entry.cursor.clone()),
            meta: None,
        }
    }
}

/// The events that one subscriber gets from one read.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    /// The position before `events`, if earlier ones were skipped.
    pub(super) gap: Option<String>,
    pub(super) events: Vec<Occurrence>,
    pub(super) end: String,
    pub(super) has_more: bool,
}

impl Batch {
    /// About how much memory it takes, if it shares none.
    pub fn held_bytes(&self) -> usize {
        self.events.iter().map(|event| size_of_val(event) + event.text_bytes()).sum()
    }

    /// The answer to a poll.
    pub fn into_result(self, pacing: &Pacing) -> PollEventsResult {
        let encode = |event| {
            Json::new(&Occurrence { cursor: None, ..event }).expect("wire types always serialize")
        };
        PollEventsResult {
            events: self.events.into_iter().map(encode).collect(),
            cursor: Some(self.end),
            truncated: self.gap.is_some(),
            has_more: self.has_more,
            next_poll_ms: Some(pacing.poll_interval.into()),
        }
    }
}
