//! The state that a host's handles and its tasks share.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use mcp_proto::{CallError, types::*};

use super::{ItemKind, catalog::Catalog, member::Member};
use crate::{
    Client,
    export::hash,
    future::within,
    runtime::SharedRuntime,
    sync::{Condition, Shutdown, lock},
};

/// What stands between a server's prefix and a name.
pub(super) const SEPARATOR: &str = "__";

pub(super) struct Fleet {
    pub(super) members: Vec<Member>,
    pub(super) by_name: HashMap<Arc<str>, usize>,
    /// Empty unless names are prefixed.
    pub(super) by_prefix: HashMap<String, usize>,
    /// One for each [`ItemKind`].
    pub(super) catalogs: [Mutex<Catalog>; 4],
    /// Told when any fetch ends.
    pub(super) fetched: Condition,
    pub(super) settings: Mutex<Settings>,
    pub(super) shutdown: Arc<Shutdown>,
    pub(super) runtime: SharedRuntime,
    pub(super) patience: Duration,
    pub(super) call_timeout: Duration,
}

/// What has been set while running, which each new connection must be told.
#[derive(Default)]
pub(super) struct Settings {
    pub(super) roots: Option<Arc<[Root]>>,
    pub(super) log_level: Option<LogLevel>,
}

impl Fleet {
    pub(super) fn everyone(&self) -> Range<usize> {
        0..self.members.len()
    }

    pub(super) fn catalog(&self, kind: ItemKind) -> MutexGuard<'_, Catalog> {
        lock(&self.catalogs[kind as usize])
    }

    pub(super) fn names(&self, servers: impl IntoIterator<Item = usize>) -> Vec<String> {
        servers.into_iter().map(|index| self.members[index].name.to_string()).collect()
    }

    /// The servers that are connected.
    pub(super) fn clients(&self) -> impl Iterator<Item = (&Member, Client)> {
        self.members.iter().filter_map(|member| Some((member, member.current()?.client)))
    }

    pub(super) fn now(&self) -> Duration {
        self.runtime.now().mono
    }

    pub(super) async fn until<F: Future>(
        &self,
        deadline: Duration,
        future: F,
    ) -> Option<F::Output> {
        within(&*self.runtime, deadline.saturating_sub(self.now()), future).await
    }

    pub(super) fn impatience(&self) -> CallError {
        CallError::Timeout(self.patience)
    }
}

/// A prefix for each server. None holds the separator or ends in a part of it, so a prefixed name
/// splits in only one way. The servers' order does not matter.
pub(super) fn prefixes(names: &[&str]) -> HashMap<String, usize> {
    let mend = |name: &&str| {
        let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
    };
    let mended = names.iter().map(mend).collect::<Vec<_>>();
    let mut prefixes = HashMap::new();
    for (index, (name, prefix)) in names.iter().zip(&mended).enumerate() {
        let is_own = prefix == name || mended.iter().filter(|other| *other == prefix).count() == 1;
        let mut prefix = prefix.clone();
        if !is_own || prefix.is_empty() {
            while prefix.is_empty() || mended.contains(&prefix) || prefixes.contains_key(&prefix) {
                prefix += &format!("-{:08x}", hash(&(*name).into()));
            }
        }
        prefixes.insert(prefix, index);
    }
    prefixes
}
