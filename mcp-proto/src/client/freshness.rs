//! For how long a list may be used: until its `ttlMs` has passed, or a change is announced.

use std::time::Duration;

use super::ClientSession;
use crate::{Json, Method, Now, collections::earliest, types::*};

/// What the session that fetched a list needs, to say whether the list still holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Freshness {
    list: List,
    /// How many changes there had been when the listing began.
    changes: u64,
    pub(super) until: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum List {
    Tools,
    Prompts,
    /// Their templates too, which have no notification of their own.
    Resources,
}

/// Counts each list's changes.
#[derive(Debug, Default)]
pub(super) struct Changes([u64; 3]);

impl Changes {
    /// The freshness of a listing that begins now, if `method` is one that may be cached.
    pub(super) fn mark(&self, method: &str) -> Option<Freshness> {
        let list = match method {
            ListTools::NAME => List::Tools,
            ListPrompts::NAME => List::Prompts,
            ListResources::NAME | ListResourceTemplates::NAME => List::Resources,
            _ => return None,
        };
        Some(Freshness { list, changes: self.0[list as usize], until: None })
    }

    pub(super) fn since(&self, freshness: &Freshness) -> bool {
        self.0[freshness.list as usize] != freshness.changes
    }
}

impl Freshness {
    /// A list is as fresh as its first page to expire. Only a legacy page may have no time at all.
    pub(super) fn add_page(&mut self, now: Now, page: &Json, modern: bool) {
        let ttl = page.get("ttlMs").and_then(|ttl| ttl.parse::<Millis>().ok());
        let until = ttl.or(modern.then_some(Millis(0))).map(|ttl| now.after(ttl.into()));
        self.until = earliest([self.until, until]);
    }
}

impl ClientSession {
    /// Whether a list that this session fetched may be used instead of fetching it again.
    pub fn is_fresh(&self, now: Now, list: &Freshness) -> bool {
        !self.has_changed(list) && list.until.is_none_or(|until| now.mono < until)
    }

    /// Whether a list is stale for more than its age: the server has announced a change, or an
    /// announcement may have been missed.
    pub fn has_changed(&self, list: &Freshness) -> bool {
        self.is_closed() || self.changes.since(list)
    }

    /// Makes every list that has been fetched stale.
    pub fn forget_lists(&mut self) {
        for list in [List::Tools, List::Prompts, List::Resources] {
            self.list_changed(list);
        }
    }

    pub(super) fn list_changed(&mut self, list: List) {
        self.changes.0[list as usize] += 1;
        if list == List::Tools {
            self.tools.invalidate();
        }
    }
}
