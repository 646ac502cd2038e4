//! What has come and has not been handed over, and the cursors on either side of it.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use mcp_proto::{CallError, Json};
use serde::de::DeserializeOwned;

use crate::events::messages::Occurrence;

const MAX_IDS: usize = 1024;
const MAX_ID_BYTES: usize = 256 << 10;

/// What a subscription gives.
#[derive(Clone, Debug, PartialEq)]
pub enum Received<P> {
    /// An event.
    Event(Occurrence<P>),
    /// Events may have been missed here. If that matters, read the present state some other way.
    Gap,
    /// An event that is malformed, or whose payload is not a `P`. The subscription goes on.
    Unreadable {
        /// The whole event, as it came.
        event: Json,
        /// What is wrong with it.
        error: CallError,
    },
}

#[derive(Debug, Default)]
pub(super) struct Inbox {
    items: VecDeque<Item>,
    /// The position before `items`, while there are any.
    start: Option<String>,
    /// The position after them, which the next request carries.
    pub(super) end: Option<String>,
    recent: RecentIds,
}

#[derive(Debug)]
enum Item {
    Event(Json),
    Gap,
}

impl Inbox {
    pub(super) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub(super) fn cursor(&self) -> Option<&str> {
        if self.is_empty() { &self.end } else { &self.start }.as_deref()
    }

    /// Returns false for a duplicate, which is dropped.
    pub(super) fn push_event(&mut self, event: Json) -> bool {
        let id = event.get("eventId").and_then(|id| id.parse::<String>().ok());
        let is_new = id.is_none_or(|id| self.recent.insert(id.into()));
        if is_new {
            self.push(Item::Event(event));
        }
        is_new
    }

    pub(super) fn push_gap(&mut self) {
        // A server that has restarted may use its ids again.
        self.recent = RecentIds::default();
        self.push(Item::Gap);
    }

    pub(super) fn pop<P: DeserializeOwned>(&mut self) -> Option<Received<P>> {
        let Item::Event(event) = self.items.pop_front()? else { return Some(Received::Gap) };
        Some(match event.parse() {
            Ok(occurrence) => Received::Event(occurrence),
            Err(error) => {
                let error = CallError::PeerMisbehaved(format!("an event is malformed: {error}"));
                Received::Unreadable { event, error }
            }
        })
    }

    fn push(&mut self, item: Item) {
        if self.is_empty() {
            self.start.clone_from(&self.end);
        }
        self.items.push_back(item);
    }
}

#[derive(Debug, Default)]
struct RecentIds {
    ids: BTreeSet<Arc<str>>,
    order: VecDeque<Arc<str>>,
    bytes: usize,
}

impl RecentIds {
    /// Returns whether the id is new.
    fn insert(&mut self, id: Arc<str>) -> bool {
        if !self.ids.insert(id.clone()) {
            return false;
        }
        self.bytes += id.len();
        self.order.push_back(id);
        while (self.order.len() > MAX_IDS || self.bytes > MAX_ID_BYTES)
            && let Some(oldest) = self.order.pop_front()
        {
            self.bytes -= oldest.len();
            self.ids.remove(&oldest);
        }
        true
    }
}
