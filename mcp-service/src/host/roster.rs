//! The servers that a host has now, by index, name and prefix.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::member::Member;
use crate::export::hash;

#[derive(Default)]
pub(super) struct Roster {
    pub(super) by_index: BTreeMap<usize, Arc<Member>>,
    pub(super) by_name: HashMap<Arc<str>, Arc<Member>>,
    /// Empty unless names are prefixed.
    pub(super) by_prefix: HashMap<String, Arc<Member>>,
    pub(super) next_index: usize,
    pub(super) is_closed: bool,
}

impl Roster {
    /// `prefix`, lengthened if it is taken: a model may know the other server's names already.
    pub(super) fn free_prefix(&self, mut prefix: String, name: &str) -> String {
        while self.by_prefix.contains_key(&prefix) {
            prefix += &format!("-{:08x}", hash(&name.into()));
        }
        prefix
    }

    pub(super) fn insert(&mut self, member: &Arc<Member>) {
        self.next_index = member.index + 1;
        self.by_index.insert(member.index, member.clone());
        self.by_name.insert(member.name.clone(), member.clone());
        self.by_prefix.extend(member.prefix.clone().map(|prefix| (prefix, member.clone())));
    }

    /// Returns whether it was there. Another server may have its name by now.
    pub(super) fn remove(&mut self, member: &Member) -> bool {
        if self.by_index.remove(&member.index).is_none() {
            return false;
        }
        self.by_name.remove(&member.name);
        if let Some(prefix) = &member.prefix {
            self.by_prefix.remove(prefix);
        }
        true
    }
}
