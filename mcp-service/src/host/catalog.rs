//! Each server's list of one kind as last fetched, and which servers have each name.

use std::{
    any::Any,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    HostError,
    fetch::{Fetch, Stamp},
};

pub(super) struct Catalog {
    pub(super) lists: Vec<List>,
    /// A server that is down keeps its names, so that none quietly passes to another.
    pub(super) owners: HashMap<String, BTreeSet<usize>>,
    /// The fetches under way that are their servers' first.
    pub(super) firsts: BTreeMap<usize, Fetch>,
}

#[derive(Default)]
pub(super) struct List {
    pub(super) entries: Arc<[Entry]>,
    pub(super) stamp: Option<Stamp>,
    pub(super) fetch: Option<Fetch>,
    /// How many fetches have ended.
    pub(super) fetched: u64,
    /// Why the last did not succeed.
    pub(super) error: Option<HostError>,
}

pub(super) struct Entry {
    /// A name or a URI.
    pub(super) key: String,
    /// A definition, of the type that goes with the catalog's kind.
    pub(super) item: Arc<dyn Any + Send + Sync>,
}

impl Catalog {
    pub(super) fn new(servers: usize) -> Self {
        let lists = std::iter::repeat_with(List::default).take(servers).collect();
        Self { lists, owners: HashMap::new(), firsts: BTreeMap::new() }
    }

    pub(super) fn store(&mut self, server: usize, outcome: Result<(Vec<Entry>, Stamp), HostError>) {
        self.firsts.remove(&server);
        let list = &mut self.lists[server];
        (list.fetch, list.fetched) = (None, list.fetched + 1);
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
