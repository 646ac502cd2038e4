//! Where one server's connection stands.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use mcp_proto::{CallError, Peer};

use super::HostError;
use crate::{
    Client,
    sync::{Condition, lock},
};

/// Where a host's connection to a server stands.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ServerState {
    /// The configuration says not to connect.
    Disabled,
    /// It is being connected to, for the first time or after a loss. Calls wait.
    Connecting,
    /// It is there.
    Connected(Arc<Peer>),
    /// The last attempt to connect failed like this, or the connection keeps being lost. Calls fail
    /// at once, until an attempt succeeds.
    Failed(CallError),
    /// The host has closed.
    Closed,
}

pub(super) struct Member {
    pub(super) name: Arc<str>,
    pub(super) prefix: Option<String>,
    link: Mutex<Link>,
    /// Whether a call has failed in a way that suggests that the server has gone.
    is_suspect: AtomicBool,
    changed: Condition,
}

#[derive(Clone)]
pub(super) enum Link {
    Disabled,
    Connecting { since: Duration },
    Connected(Connection),
    Failed { error: CallError, is_final: bool },
    Closed,
}

#[derive(Clone)]
pub(super) struct Connection {
    pub(super) client: Client,
    /// Tells it from the server's other connections.
    pub(super) number: u64,
}

impl Member {
    pub(super) fn new(name: Arc<str>, link: Link) -> Self {
        let (is_suspect, changed) = Default::default();
        Self { name, prefix: None, link: Mutex::new(link), is_suspect, changed }
    }

    pub(super) fn state(&self) -> ServerState {
        match self.link() {
            Link::Disabled => ServerState::Disabled,
            Link::Connecting { .. } => ServerState::Connecting,
            Link::Connected(connection) => ServerState::Connected(connection.client.peer()),
            Link::Failed { error, .. } => ServerState::Failed(error),
            Link::Closed => ServerState::Closed,
        }
    }

    pub(super) fn is_disabled(&self) -> bool {
        matches!(self.link(), Link::Disabled)
    }

    pub(super) fn current(&self) -> Option<Connection> {
        if let Link::Connected(connection) = self.link() { Some(connection) } else { None }
    }

    pub(super) fn connecting_since(&self) -> Option<Duration> {
        if let Link::Connecting { since } = self.link() { Some(since) } else { None }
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

    pub(super) fn set(&self, link: Link) {
        // Dropping the last handle to a client closes it, which is not to be done under this lock.
        let _before = std::mem::replace(&mut *lock(&self.link), link);
        self.is_suspect.store(false, Ordering::Relaxed);
        self.changed.notify_all();
    }

    /// Takes note of a call's error, and names the server in it.
    pub(super) fn failed(&self, error: CallError) -> HostError {
        self.note(&error);
        HostError::Call { server: self.name.to_string(), error }
    }

    pub(super) fn unavailable(&self, error: CallError) -> HostError {
        HostError::Unavailable { server: self.name.to_string(), error }
    }

    pub(super) fn note(&self, error: &CallError) {
        if error.suggests_loss() {
            self.is_suspect.store(true, Ordering::Relaxed);
            self.changed.notify_all();
        }
    }

    pub(super) async fn suspected(&self) {
        self.changed.until(|| self.is_suspect.swap(false, Ordering::Relaxed).then_some(())).await;
    }

    fn link(&self) -> Link {
        lock(&self.link).clone()
    }
}

impl Link {
    fn outcome(self) -> Option<Result<Connection, CallError>> {
        Some(match self {
            Self::Connecting { .. } => return None,
            // Its supervisor has yet to notice.
            Self::Connected(connection) if connection.client.closed_by().is_some() => return None,
            Self::Connected(connection) => Ok(connection),
            Self::Failed { error, .. } => Err(error),
            Self::Disabled => Err(CallError::InvalidRequest("it is disabled".into())),
            Self::Closed => Err(CallError::Closed("the host was closed".into())),
        })
    }
}
