//! The state that a host's handles and its tasks share.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use mcp_proto::{CallError, types::*};

use super::{
    catalog::Catalog,
    hook::Hooks,
    member::{Member, Profile},
    roster::Roster,
    states::Board,
};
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
    roster: Mutex<Roster>,
    pub(super) board: Arc<Mutex<Board>>,
    /// One for each [`ItemKind`].
    catalogs: [Mutex<Catalog>; 4],
    /// Notified when any fetch ends.
    pub(super) fetched: Condition,
    pub(super) settings: Mutex<Settings>,
    pub(super) hooks: Hooks,
    /// Each supervisor holds a guard.
    pub(super) shutdown: Arc<Shutdown>,
    pub(super) runtime: SharedRuntime,
    pub(super) patience: Duration,
    /// That of a call whose server is not known yet.
    pub(super) call_timeout: Duration,
    pub(super) hides_app_only_tools: bool,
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
        runtime: SharedRuntime,
        hooks: Hooks,
        patience: Duration,
        call_timeout: Duration,
        hides_app_only_tools: bool,
    ) -> Self {
        use ItemKind::*;
        Self {
            roster: Mutex::default(),
            board: Arc::default(),
            catalogs: [Tool, Prompt, Resource, ResourceTemplate].map(|it| Catalog::new(it).into()),
            fetched: Condition::default(),
            settings: Mutex::default(),
            hooks,
            shutdown: Arc::default(),
            runtime,
            patience,
            call_timeout,
            hides_app_only_tools,
        }
    }

    /// The prefix that each of `names` asks for, by its place.
    pub(super) fn prefixes_for(names: &[&str]) -> HashMap<usize, String> {
        prefixes(names).into_iter().map(|(prefix, place)| (place, prefix)).collect()
    }

    /// Also returns the server of the same name that it replaces, whose prefix it takes over.
    pub(super) fn add(&self, mut profile: Profile) -> (Arc<Member>, Option<Arc<Member>>) {
        let mut roster = self.roster();
        let replaced = roster.by_name.get(&profile.name).cloned();
        if let Some(replaced) = &replaced {
            self.expel(&mut roster, replaced);
            profile.prefix.clone_from(&replaced.prefix);
        }
        profile.prefix = profile.prefix.map(|prefix| roster.free_prefix(prefix, &profile.name));
        let member = Arc::new(Member::new(roster.next_index, profile, self.board.clone()));
        roster.insert(&member);
        self.catalogs.iter().for_each(|catalog| lock(catalog).add(&member));
        if roster.is_closed {
            member.close();
        }
        (member, replaced)
    }

    pub(super) fn remove(&self, member: &Member) {
        self.expel(&mut self.roster(), member);
    }

    pub(super) fn close(&self) {
        let mut roster = self.roster();
        roster.is_closed = true;
        roster.by_index.values().for_each(|member| member.close());
        lock(&self.board).close();
    }

    fn expel(&self, roster: &mut Roster, member: &Member) {
        if roster.remove(member) {
            member.remove();
            self.catalogs.iter().for_each(|catalog| lock(catalog).remove(member));
        }
    }

    /// The server that a prefixed name belongs to, and the name as that server knows it.
    pub(super) fn split_prefix<'a>(
        &self,
        kind: ItemKind,
        name: &'a str,
    ) -> Option<(Arc<Member>, &'a str)> {
        let (prefix, key) = name.split_once(SEPARATOR).filter(|_| kind.takes_prefix())?;
        Some((self.roster().by_prefix.get(prefix)?.clone(), key))
    }

    /// A wait that begins now.
    pub(super) fn wait(&self, timeout: Duration) -> Wait {
        Wait { timeout, deadline: self.now().saturating_add(timeout) }
    }

    pub(super) fn roster(&self) -> MutexGuard<'_, Roster> {
        lock(&self.roster)
    }

    /// The servers that there are now, in order.
    pub(super) fn members(&self) -> Vec<Arc<Member>> {
        self.roster().by_index.values().cloned().collect()
    }

    pub(super) fn catalog(&self, kind: ItemKind) -> MutexGuard<'_, Catalog> {
        lock(&self.catalogs[kind.index()])
    }

    /// The servers that are connected.
    pub(super) fn clients(&self) -> impl Iterator<Item = (Arc<Member>, Client)> {
        let connected = |member: Arc<Member>| member.current().map(|it| (member, it.client));
        self.members().into_iter().filter_map(connected)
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
