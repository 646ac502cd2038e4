//! For how long a list may be used: until its `ttlMs` has passed, or a change is announced.

use std::time::Duration;

use crate::{Json, Method, Now, collections::earliest, dialect::Scope, types::*};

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

impl List {
    pub(super) const ALL: [Self; 3] = [Self::Tools, Self::Prompts, Self::Resources];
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

    pub(super) fn count(&mut self, list: List) {
        self.0[list as usize] += 1;
    }

    pub(super) fn since(&self, freshness: &Freshness) -> bool {
        self.0[freshness.list as usize] != freshness.changes
    }
}

impl Freshness {
    /// A list is as fresh as its first page to expire. A page that names no time holds until a
    /// change is announced, if there is a session to announce it to.
    pub(super) fn add_page(&mut self, now: Now, page: &Json, scope: Scope) {
        let ttl = page.get("ttlMs").and_then(|ttl| ttl.parse::<Millis>().ok());
        let ttl = ttl.or((scope == Scope::Request).then_some(Millis(0)));
        self.until = earliest([self.until, ttl.map(|ttl| now.after(ttl.into()))]);
    }
}
