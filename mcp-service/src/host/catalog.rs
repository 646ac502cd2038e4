//! Which servers have each name of one kind.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use super::{
    HostError,
    list::{Entry, List, Stamp},
    member::Member,
};
use crate::ItemKind;

pub(super) struct Catalog {
    kind: ItemKind,
    /// In the servers' order. One that is down keeps its names, so that none quietly passes to
    /// another. Hidden names are not here.
    pub(super) owners: HashMap<String, Vec<Arc<Member>>>,
    /// The servers that have never answered a request for their list, by index.
    pub(super) unlisted: BTreeMap<usize, Arc<Member>>,
}

impl Catalog {
    pub(super) fn new(kind: ItemKind) -> Self {
        Self { kind, owners: HashMap::new(), unlisted: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, member: &Arc<Member>) {
        self.unlisted.insert(member.index, member.clone());
    }

    pub(super) fn remove(&mut self, member: &Member) {
        self.unlisted.remove(&member.index);
        self.disown(member, &mut member.list(self.kind));
    }

    pub(super) fn store(
        &mut self,
        member: &Arc<Member>,
        outcome: Result<(Vec<Entry>, Stamp), HostError>,
        is_slow: bool,
    ) {
        if !matches!(outcome, Err(HostError::Unavailable { .. })) {
            self.unlisted.remove(&member.index);
        }
        // A fetch can end after its server's removal, and must not bring the names back.
        let is_removed = member.is_removed();
        let mut list = member.list(self.kind);
        (list.fetching, list.fetched, list.is_slow) = (None, list.fetched + 1, is_slow);
        match outcome {
            Ok(_) if is_removed => {}
            Ok((entries, stamp)) => {
                self.disown(member, &mut list);
                // Pages can overlap if the list changes between them.
                let mut hidden = HashSet::new();
                let is_new = |it: &Entry| {
                    if it.is_hidden { hidden.insert(it.key.clone()) } else { self.own(member, it) }
                };
                list.entries = entries.into_iter().filter(is_new).collect();
                (list.stamp, list.error) = (Some(stamp), None);
            }
            Err(error) => (list.stamp, list.error) = (None, Some(error)),
        }
    }

    /// Returns whether the name is new for this server.
    fn own(&mut self, member: &Arc<Member>, entry: &Entry) -> bool {
        let owners = self.owners.entry(entry.key.clone()).or_default();
        let place = owners.binary_search_by_key(&member.index, |owner| owner.index);
        place.map_err(|place| owners.insert(place, member.clone())).is_err()
    }

    fn disown(&mut self, member: &Member, list: &mut List) {
        for Entry { key, .. } in &*std::mem::take(&mut list.entries) {
            let Some(owners) = self.owners.get_mut(key) else { continue };
            owners.retain(|owner| owner.index != member.index);
            if owners.is_empty() {
                self.owners.remove(key);
            }
        }
    }
}
