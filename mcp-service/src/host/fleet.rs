//! The state that a host's handles and its tasks share.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use mcp_proto::{CallError, types::*};

use super::{catalog::Catalog, member::Member};
use crate::{
    Client, ItemKind,
    export::hash,
    future::within,
    runtime::SharedRuntime,
    sync::{Condition, Shutdown, lock},
};

/// What stands between a server's prefix and a name.
pub(crate) const SEPARATOR: &str = "__";

pub(super) struct Fleet {
    pub(super) members: Vec<Member>,
    pub(super) by_name: HashMap<Arc<str>, usize>,
    /// Empty unless names are prefixed.
    by_prefix: HashMap<String, usize>,
    /// One for each [`ItemKind`].
    catalogs: [Mutex<Catalog>; 4],
    /// Notified when any fetch ends.
    pub(super) fetched: Condition,
    pub(super) settings: Mutex<Settings>,
    pub(super) shutdown: Arc<Shutdown>,
    pub(super) runtime: SharedRuntime,
    pub(super) patience: Duration,
    call_timeout: Duration,
}

/// What has been set while running, which each new connection must be told.
#[derive(Default)]
pub(super) struct Settings {
    pub(super) roots: Option<Arc<[Root]>>,
    pub(super) log_level: Option<LogLevel>,
}

/// How long a caller waits for a server to be found and connected.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub(super) timeout: Duration,
    pub(super) deadline: Duration,
}

impl Fleet {
    pub(super) fn new(
        members: Vec<Member>,
        runtime: SharedRuntime,
        patience: Duration,
        call_timeout: Duration,
    ) -> Self {
        Self {
            by_name: members.iter().map(|member| member.name.clone()).zip(0..).collect(),
            by_prefix: HashMap::new(),
            catalogs: std::array::from_fn(|_| Catalog::new(members.len()).into()),
            members,
            fetched: Condition::default(),
            settings: Mutex::default(),
            shutdown: Arc::default(),
            runtime,
            patience,
            call_timeout,
        }
    }

    pub(super) fn prefix_names(&mut self) {
        self.by_prefix = prefixes(&Vec::from_iter(self.members.iter().map(|it| &*it.name)));
        for (prefix, index) in &self.by_prefix {
            self.members[*index].prefix = Some(prefix.clone());
        }
    }

    /// The server that a prefixed name belongs to, and the name as that server knows it.
    pub(super) fn split_prefix<'a>(
        &self,
        kind: ItemKind,
        name: &'a str,
    ) -> Option<(usize, &'a str)> {
        let (prefix, key) = name.split_once(SEPARATOR).filter(|_| kind.takes_prefix())?;
        Some((*self.by_prefix.get(prefix)?, key))
    }

    /// A wait that begins now, and lasts for `timeout` or else for that of any call.
    pub(super) fn wait(&self, timeout: Option<Duration>) -> Wait {
        let timeout = timeout.unwrap_or(self.call_timeout);
        Wait { timeout, deadline: self.now().saturating_add(timeout) }
    }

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
pub(crate) fn prefixes(names: &[&str]) -> HashMap<String, usize> {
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
