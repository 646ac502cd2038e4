//! Each server's list of one kind as last fetched, and which servers have each name.

use std::{
    any::Any,
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use mcp_proto::{Freshness, UriTemplate};

use super::{HostError, member::Member};

const MAX_TEMPLATES: usize = 256;

pub(super) struct Catalog {
    pub(super) lists: Vec<List>,
    /// A server that is down keeps its names, so that none quietly passes to another.
    pub(super) owners: HashMap<String, BTreeSet<usize>>,
    /// The servers that have never answered a request for their list.
    pub(super) unlisted: BTreeSet<usize>,
}

#[derive(Default)]
pub(super) struct List {
    pub(super) entries: Arc<[Entry]>,
    pub(super) stamp: Option<Stamp>,
    /// When the fetch that is under way began, and until when it is waited for.
    pub(super) fetching: Option<(Duration, Duration)>,
    /// How many fetches have ended.
    pub(super) fetched: u64,
    /// Why the last did not succeed.
    pub(super) error: Option<HostError>,
    /// Whether the server took longer over the last than the host's patience, or timed out.
    pub(super) is_slow: bool,
}

impl List {
    pub(super) fn has_refused(&self) -> bool {
        matches!(self.error, Some(HostError::Call { .. }))
    }
}

/// Where a list came from, and when.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    pub(super) connection: u64,
    /// `None` if the server has no such list.
    pub(super) freshness: Option<Freshness>,
}

impl Stamp {
    pub(super) fn holds(&self, member: &Member, unless: Unless) -> bool {
        let current = member.current().filter(|current| current.number == self.connection);
        current.is_some_and(|current| {
            current.client.with_session(|session, now| match (&self.freshness, unless) {
                (None, _) => true,
                (Some(list), Unless::Fresh) => session.is_fresh(now, list),
                (Some(list), Unless::Unchanged) => !session.has_changed(list),
            })
        })
    }
}

/// A list is fetched again unless it is still fresh, or unless it has only expired.
#[derive(Clone, Copy)]
pub(super) enum Unless {
    Fresh,
    Unchanged,
}

pub(super) struct Entry {
    /// A name or a URI.
    pub(super) key: String,
    /// A definition, of the type that goes with the catalog's kind.
    pub(super) item: Arc<dyn Any + Send + Sync>,
    template: Option<Box<UriTemplate>>,
}

impl Entry {
    pub(super) fn new(key: String, item: impl Any + Send + Sync) -> Self {
        Self { key, item: Arc::new(item), template: None }
    }

    /// Readies a server's templates for matching, but none that would make that slow for all.
    pub(super) fn compile(templates: &mut [Self]) {
        for Self { key, template, .. } in templates.iter_mut().take(MAX_TEMPLATES) {
            *template = UriTemplate::of_peer(key).map(Box::new);
        }
    }

    pub(super) fn matches(&self, uri: &str) -> bool {
        uri.starts_with(self.key.split('{').next().unwrap_or_default())
            && self.template.as_ref().is_some_and(|template| template.matches(uri).is_some())
    }
}

impl Catalog {
    pub(super) fn new(servers: usize) -> Self {
        let lists = std::iter::repeat_with(List::default).take(servers).collect();
        Self { lists, owners: HashMap::new(), unlisted: (0..servers).collect() }
    }

    pub(super) fn store(
        &mut self,
        server: usize,
        outcome: Result<(Vec<Entry>, Stamp), HostError>,
        is_slow: bool,
    ) {
        if !matches!(outcome, Err(HostError::Unavailable { .. })) {
            self.unlisted.remove(&server);
        }
        let list = &mut self.lists[server];
        (list.fetching, list.fetched, list.is_slow) = (None, list.fetched + 1, is_slow);
        let (entries, stamp) = match outcome {
            Ok(listed) => listed,
            Err(error) => return (list.stamp, list.error) = (None, Some(error)),
        };
        for Entry { key, .. } in &*list.entries {
            if self.owners.get_mut(key).is_some_and(|all| all.remove(&server) && all.is_empty()) {
                self.owners.remove(key);
            }
        }
        // Pages can overlap if the list changes between them.
        let is_new =
            |entry: &Entry| self.owners.entry(entry.key.clone()).or_default().insert(server);
        list.entries = entries.into_iter().filter(is_new).collect();
        (list.stamp, list.error) = (Some(stamp), None);
    }
}
