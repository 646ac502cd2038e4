//! What a gateway remembers of a server beyond any one connection.

use std::{
    collections::{HashMap, VecDeque},
    hash::{BuildHasher, RandomState},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use mcp_proto::{
    Attribution, Json,
    budget::Caller,
    http::Mirrors,
    types::{CallToolResult, Content},
};

use super::settings::Options;
use crate::{
    item::{Definition, ItemKind},
    sync::lock,
};

/// How long a list waits for a server that holds up no other.
const ALONE: Duration = Duration::from_secs(60);
/// How long it waits for one that was too slow the last time.
const SLOW: Duration = Duration::from_secs(1);
const MAX_MIRRORS: usize = 10_000;
const MAX_LINKS: usize = 16_384;

#[derive(Default)]
pub(super) struct Hints {
    pub(super) is_alone: AtomicBool,
    pub(super) is_slow: AtomicBool,
    /// Whether it has asked for roots without naming a call.
    pub(super) asks_for_roots: AtomicBool,
    /// That of its latest connection.
    attribution: Mutex<Option<Attribution>>,
    /// For the few items that have any.
    mirrors: Mutex<HashMap<(ItemKind, String), Arc<Mirrors>>>,
    /// The digests of the latest links in its results and of the extensions' items that were routed
    /// to it, each with its user.
    links: Mutex<VecDeque<u64>>,
    hasher: RandomState,
}

impl Hints {
    pub(super) fn attribution(&self) -> Option<Attribution> {
        *lock(&self.attribution)
    }

    pub(super) fn note_attribution(&self, attribution: Attribution) {
        *lock(&self.attribution) = Some(attribution);
    }

    /// How long the server may hold up a list.
    pub(super) fn patience(&self, options: &Options) -> Duration {
        if self.is_alone.load(Relaxed) {
            ALONE
        } else if self.is_slow.load(Relaxed) {
            options.patience.min(SLOW)
        } else {
            options.patience
        }
    }

    pub(super) fn note_listed(&self, definition: &Definition) {
        let Some(schema) = definition.input_schema() else { return };
        let mirrors = Mirrors::of(&schema).ok().filter(|it| !it.is_empty());
        let item = definition.item();
        let (key, mut all) = ((item.kind(), item.name().to_owned()), lock(&self.mirrors));
        all.remove(&key);
        if let Some(mirrors) = mirrors.filter(|_| all.len() < MAX_MIRRORS) {
            all.insert(key, mirrors.into());
        }
    }

    pub(super) fn mirrors(&self, kind: ItemKind, name: &str) -> Option<Arc<Mirrors>> {
        let all = lock(&self.mirrors);
        if all.is_empty() { None } else { all.get(&(kind, name.to_owned())).cloned() }
    }

    /// A link's resource need be in no list, and nothing else then says which server has it.
    pub(super) fn note_links(&self, user: &Option<Caller>, result: &Json) {
        if self.is_alone.load(Relaxed) || !result.as_str().contains("\"resource_link\"") {
            return;
        }
        let content = result.parse::<CallToolResult>().map(|it| it.content).unwrap_or_default();
        for block in content {
            if let Content::ResourceLink(link) = block {
                self.note_link(user, &link.uri);
            }
        }
    }

    pub(super) fn note_link(&self, user: &Option<Caller>, uri: &str) {
        let mut links = lock(&self.links);
        if links.len() == MAX_LINKS {
            links.pop_front();
        }
        links.push_back(self.hasher.hash_one((user, uri)));
    }

    pub(super) fn has_linked(&self, user: &Option<Caller>, uri: &str) -> bool {
        lock(&self.links).contains(&self.hasher.hash_one((user, uri)))
    }
}
