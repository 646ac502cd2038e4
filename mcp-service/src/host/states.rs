//! Servers' states, and the streams that report their changes.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    fmt,
    future::poll_fn,
    pin::Pin,
    sync::{Arc, Mutex, Weak},
    task::{Context, Poll, Waker},
};

use futures_core::Stream;
use mcp_proto::{CallError, Peer};

use crate::sync::lock;

/// How many changes wait for a reader, beyond one for each server, before they are merged.
const BACKLOG: usize = 256;

/// Where a host's connection to a server stands.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ServerState {
    /// The configuration says not to connect.
    Disabled,
    /// It is being connected to: for the first time, after a loss, or to restart it. Calls wait.
    Connecting,
    /// It is there.
    Connected(Arc<Peer>),
    /// The last attempt to connect failed like this, or the connection keeps being lost. Calls fail
    /// at once, until an attempt succeeds.
    Failed(CallError),
    /// The host has closed.
    Closed,
    /// It has been removed from the host, or replaced by another server of its name.
    Removed,
}

impl ServerState {
    fn repeats(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Connecting, Self::Connecting) => true,
            (Self::Failed(error), Self::Failed(earlier)) => error == earlier,
            _ => false,
        }
    }
}

/// A stream of servers' names and states: the present ones, and then each change.
///
/// A reader that falls far behind skips to each server's latest state. The stream ends when the
/// host closes, and does not keep it open.
#[must_use]
pub struct StateChanges(Arc<Mutex<Reader>>);

impl StateChanges {
    /// The next change.
    pub async fn next(&mut self) -> Option<(String, ServerState)> {
        poll_fn(|cx| lock(&self.0).poll(cx)).await
    }
}

impl Stream for StateChanges {
    type Item = (String, ServerState);

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        lock(&self.0).poll(cx)
    }
}

impl fmt::Debug for StateChanges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StateChanges").finish_non_exhaustive()
    }
}

type Change = (Arc<str>, ServerState);

/// Where a host's servers post their states.
#[derive(Default)]
pub(super) struct Board {
    /// By the server's index.
    latest: BTreeMap<usize, Change>,
    readers: Vec<Weak<Mutex<Reader>>>,
    is_closed: bool,
}

impl Board {
    pub(super) fn subscribe(&mut self) -> StateChanges {
        let reader = Arc::new(Mutex::new(Reader {
            changes: self.latest.values().cloned().collect(),
            merged_len: self.latest.len(),
            known: HashSet::new(),
            waker: None,
            is_closed: self.is_closed,
        }));
        self.readers.retain(|reader| reader.strong_count() > 0);
        self.readers.push(Arc::downgrade(&reader));
        StateChanges(reader)
    }

    pub(super) fn post(&mut self, index: usize, name: &Arc<str>, state: ServerState) {
        let earlier = match state {
            ServerState::Removed => self.latest.remove(&index),
            _ => self.latest.insert(index, (name.clone(), state.clone())),
        };
        if !self.is_closed && !earlier.is_some_and(|(_, earlier)| state.repeats(&earlier)) {
            self.tell(|reader| reader.push((name.clone(), state.clone())));
        }
    }

    pub(super) fn close(&mut self) {
        self.is_closed = true;
        self.tell(|reader| reader.is_closed = true);
    }

    fn tell(&self, news: impl Fn(&mut Reader)) {
        for reader in self.readers.iter().filter_map(Weak::upgrade) {
            news(&mut lock(&reader));
            let waker = lock(&reader).waker.take();
            if let Some(waker) = waker {
                waker.wake();
            }
        }
    }
}

struct Reader {
    changes: VecDeque<Change>,
    /// How many changes were left when they were last merged.
    merged_len: usize,
    /// The servers that the reader has heard of, and does not know to be removed.
    known: HashSet<Arc<str>>,
    waker: Option<Waker>,
    is_closed: bool,
}

impl Reader {
    fn push(&mut self, change: Change) {
        self.changes.push_back(change);
        if self.changes.len() > self.merged_len + BACKLOG {
            self.merge();
        }
    }

    /// Keeps each server's latest state. One that came and went unseen is left out, or else the
    /// queue would grow with every name that was ever used.
    fn merge(&mut self) {
        let mut names = HashSet::new();
        for (name, state) in std::mem::take(&mut self.changes).into_iter().rev() {
            let is_news = !matches!(state, ServerState::Removed) || self.known.contains(&name);
            if names.insert(name.clone()) && is_news {
                self.changes.push_front((name, state));
            }
        }
        self.merged_len = self.changes.len();
    }

    fn poll(&mut self, cx: &Context<'_>) -> Poll<Option<(String, ServerState)>> {
        let Some((name, state)) = self.changes.pop_front() else {
            self.waker = Some(cx.waker().clone());
            return if self.is_closed { Poll::Ready(None) } else { Poll::Pending };
        };
        match state {
            ServerState::Removed => self.known.remove(&name),
            _ => self.known.insert(name.clone()),
        };
        Poll::Ready(Some((name.to_string(), state)))
    }
}
