//! One server of a host, and where its connection stands.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use mcp_proto::CallError;

use super::{
    HostError,
    list::{List, Unless},
    origin::Origin,
    states::{Board, ServerState},
};
use crate::{
    Client, ItemKind,
    sync::{Condition, Flag, lock},
};

pub(super) struct Member {
    /// No other server of this host ever has it.
    pub(super) index: usize,
    pub(super) name: Arc<str>,
    pub(super) prefix: Option<String>,
    pub(super) call_timeout: Duration,
    #[cfg_attr(not(feature = "config"), expect(dead_code))]
    pub(super) origin: Origin,
    /// Set once it has no connection or process, and will have none again.
    pub(super) gone: Flag,
    /// One for each [`ItemKind`].
    lists: [Mutex<List>; 4],
    link: Mutex<Link>,
    changed: Condition,
    board: Arc<Mutex<Board>>,
}

/// What is known of a server before it joins a host.
pub(super) struct Profile {
    pub(super) name: Arc<str>,
    pub(super) prefix: Option<String>,
    pub(super) call_timeout: Duration,
    pub(super) origin: Origin,
    pub(super) link: Link,
}

#[derive(Clone)]
pub(super) enum Link {
    Disabled,
    Connecting { since: Duration },
    Connected(Connection),
    Failed { error: CallError, is_final: bool },
    // The rest are orders to the supervisor, which its own reports do not overwrite.
    Restarting { since: Duration },
    Closed,
    Removed,
}

#[derive(Clone)]
pub(super) struct Connection {
    pub(super) client: Client,
    /// Tells it from the server's other connections.
    pub(super) number: u64,
}

impl Member {
    pub(super) fn new(index: usize, profile: Profile, board: Arc<Mutex<Board>>) -> Self {
        let Profile { name, prefix, call_timeout, origin, link } = profile;
        lock(&board).post(index, &name, link.state());
        let (gone, lists, changed) = Default::default();
        let link = Mutex::new(link);
        Self { index, name, prefix, call_timeout, origin, gone, lists, link, changed, board }
    }

    pub(super) fn state(&self) -> ServerState {
        lock(&self.link).state()
    }

    pub(super) fn is_disabled(&self) -> bool {
        matches!(*lock(&self.link), Link::Disabled)
    }

    pub(super) fn is_removed(&self) -> bool {
        matches!(*lock(&self.link), Link::Removed)
    }

    pub(super) fn current(&self) -> Option<Connection> {
        if let Link::Connected(connection) = self.link() { Some(connection) } else { None }
    }

    pub(super) fn connecting_since(&self) -> Option<Duration> {
        match *lock(&self.link) {
            Link::Connecting { since } | Link::Restarting { since } => Some(since),
            _ => None,
        }
    }

    pub(super) fn list(&self, kind: ItemKind) -> MutexGuard<'_, List> {
        lock(&self.lists[kind.index()])
    }

    /// Whether its list can be used without being fetched again.
    pub(super) fn has_list(&self, kind: ItemKind, unless: Unless) -> bool {
        let Some(stamp) = self.list(kind).stamp else { return false };
        self.current().is_some_and(|current| {
            current.number == stamp.connection && stamp.holds(&current.client, unless)
        })
    }

    /// The connection, unless the last attempt at one has failed.
    pub(super) async fn connection(&self) -> Result<Connection, CallError> {
        self.changed.until(|| self.link().outcome()).await
    }

    /// The connection, however many attempts that takes.
    pub(super) async fn eventual_connection(&self) -> Result<Connection, CallError> {
        let check = || match self.link() {
            Link::Failed { is_final: false, .. } => None,
            link => link.outcome(),
        };
        self.changed.until(check).await
    }

    /// Completes when this connection is no longer the one in use.
    pub(super) async fn lost(&self, number: u64) {
        let is_lost = || self.current().is_none_or(|current| current.number != number);
        self.changed.until(|| is_lost().then_some(())).await;
    }

    /// Waits for an order to restart or to end, and gives the reason to close connections with.
    pub(super) async fn interrupted(&self) -> &'static str {
        self.changed.until(|| lock(&self.link).interruption()).await
    }

    /// Waits until the server is removed or the host closed, and says which.
    pub(super) async fn ended(&self) -> CallError {
        self.changed.until(|| lock(&self.link).end()).await
    }

    /// Records how the connection fares, unless there has been an order meanwhile.
    pub(super) fn report(&self, link: Link) {
        self.replace_if(link, |old| old.interruption().is_none());
    }

    pub(super) fn restart(&self, since: Duration) {
        self.replace_if(Link::Restarting { since }, Link::is_supervised);
    }

    /// Says that the old connection has gone, and returns whether a new one is wanted.
    pub(super) fn resume(&self, since: Duration) -> bool {
        self.replace_if(Link::Connecting { since }, Link::is_supervised)
    }

    pub(super) fn close(&self) {
        self.replace_if(Link::Closed, Link::is_supervised);
    }

    pub(super) fn remove(&self) {
        self.replace_if(Link::Removed, |_| true);
    }

    pub(super) fn failed(&self, error: CallError) -> HostError {
        HostError::Call { server: self.name.to_string(), error }
    }

    pub(super) fn unavailable(&self, error: CallError) -> HostError {
        HostError::Unavailable { server: self.name.to_string(), error }
    }

    fn replace_if(&self, new: Link, may_replace: impl FnOnce(&Link) -> bool) -> bool {
        let mut link = lock(&self.link);
        if !may_replace(&link) {
            return false;
        }
        // Under the link's lock, so that states are posted in the order in which they held.
        lock(&self.board).post(self.index, &self.name, new.state());
        // Dropping the last handle to a client closes it, which is not to be done under this lock.
        let _old = std::mem::replace(&mut *link, new);
        drop(link);
        self.changed.notify_all();
        true
    }

    fn link(&self) -> Link {
        lock(&self.link).clone()
    }
}

impl Link {
    fn state(&self) -> ServerState {
        match self {
            Self::Disabled => ServerState::Disabled,
            Self::Connecting { .. } | Self::Restarting { .. } => ServerState::Connecting,
            Self::Connected(connection) => ServerState::Connected(connection.client.peer()),
            Self::Failed { error, .. } => ServerState::Failed(error.clone()),
            Self::Closed => ServerState::Closed,
            Self::Removed => ServerState::Removed,
        }
    }

    fn is_supervised(&self) -> bool {
        !matches!(self, Self::Disabled | Self::Closed | Self::Removed)
    }

    fn interruption(&self) -> Option<&'static str> {
        match self {
            Self::Restarting { .. } => Some("the server was restarted"),
            Self::Closed => Some("the host was closed"),
            Self::Removed => Some("the server was removed from the host"),
            _ => None,
        }
    }

    fn end(&self) -> Option<CallError> {
        let reason = self.interruption().filter(|_| !self.is_supervised())?;
        Some(CallError::Closed(reason.into()))
    }

    fn outcome(self) -> Option<Result<Connection, CallError>> {
        match self {
            Self::Connecting { .. } | Self::Restarting { .. } => None,
            // Its supervisor has yet to notice.
            Self::Connected(connection) if connection.client.closed_by().is_some() => None,
            Self::Connected(connection) => Some(Ok(connection)),
            Self::Failed { error, .. } => Some(Err(error)),
            Self::Disabled => Some(Err(CallError::InvalidRequest("it is disabled".into()))),
            Self::Closed | Self::Removed => self.end().map(Err),
        }
    }
}
