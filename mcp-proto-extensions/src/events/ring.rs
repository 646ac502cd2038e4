//! The latest events, kept once for all readers.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use super::page::{Entry, InvalidEvent, Page};

/// The most entries that one read takes, which bounds the work of one poll.
const PAGE: usize = 4096;

/// A buffer that drops its oldest events to stay within a count and a size.
///
/// It knows nothing of its readers. A cursor is the ring's own random prefix and a random name for a
/// position, so two cursors do not show how many events lie between them.
#[derive(Debug)]
pub struct Ring<P> {
    prefix: String,
    entries: VecDeque<Arc<Entry<P>>>,
    /// The position before the oldest entry.
    start: String,
    /// For `start` and each entry's cursor, how many events were pushed up to there.
    positions: BTreeMap<String, u64>,
    dropped: u64,
    bytes: usize,
    max_events: usize,
    max_bytes: usize,
}

impl<P> Ring<P> {
    /// An empty ring, which holds at least one event. `random` sets it apart from every other.
    pub fn new(random: u64, max_events: usize, max_bytes: usize) -> Self {
        let prefix = format!("{random:016x}");
        Self {
            entries: VecDeque::new(),
            start: prefix.clone(),
            positions: BTreeMap::from([(prefix.clone(), 0)]),
            prefix,
            dropped: 0,
            bytes: 0,
            max_events: max_events.max(1),
            max_bytes,
        }
    }

    /// The position after the newest event.
    pub fn end(&self) -> &str {
        self.entries.back().map_or(&self.start, |entry| &entry.cursor)
    }

    /// Adds an event at the time `unix`. `random` names its position, and must be new each time.
    pub fn push(
        &mut self,
        unix: Duration,
        random: u64,
        mut entry: Entry<P>,
    ) -> Result<(), InvalidEvent> {
        entry.cursor = format!("{}{random:016x}", self.prefix);
        entry.event.time.get_or_insert(unix);
        if entry.size() > self.max_bytes {
            return Err(InvalidEvent::TooLarge { size: entry.size(), limit: self.max_bytes });
        }
        self.bytes += entry.size();
        self.positions.insert(entry.cursor.clone(), self.dropped + self.entries.len() as u64 + 1);
        self.entries.push_back(Arc::new(entry));

        while (self.entries.len() > self.max_events || self.bytes > self.max_bytes)
            && let Some(oldest) = self.entries.pop_front()
        {
            self.positions.remove(&self.start);
            self.start.clone_from(&oldest.cursor);
            self.bytes -= oldest.size();
            self.dropped += 1;
        }
        Ok(())
    }

    /// The events after `cursor`.
    ///
    /// After a cursor that has been dropped come a gap and the oldest events. After another ring's
    /// comes a gap up to the present, since nothing says which of these events its reader has had.
    pub fn read(&self, cursor: Option<&str>) -> Page<P> {
        let Some(cursor) = cursor else { return Page::at(self.end()) };
        let (mut page, from) = match self.positions.get(cursor) {
            Some(position) => (Page::at(cursor), (position - self.dropped) as usize),
            None if cursor.starts_with(&self.prefix) => (Page::after_gap(&self.start), 0),
            None => return Page::after_gap(self.end()),
        };
        page.entries.extend(self.entries.range(from..).take(PAGE).cloned());
        if let Some(last) = page.entries.last() {
            page.end.clone_from(&last.cursor);
        }
        page.has_more(self.entries.len() - from > PAGE)
    }
}
