//! Gives a legacy server its caller's roots.
//!
//! Such a server may ask for them at any time and keep them, but our client can be asked only during
//! a call. A legacy session says when its roots change, and the server is told that just before the
//! next call. Any other client is asked before each call, and gets a connection that has its roots.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use mcp_proto::types::Root;

use super::{calls::OpenCall, hints::Hints};
use crate::{Client, runtime::Runtime, sync::lock};

/// Nothing says when a server has acted on new roots, and it may first look at each folder.
const SETTLING: Duration = Duration::from_millis(100);
/// Some servers never answer a ping, or not while a tool runs.
const PING_TIMEOUT: Duration = Duration::from_secs(1);

/// What one connection's server has.
#[derive(Default)]
pub(super) struct Roots {
    /// What the server is told without asking a client, once that is known.
    pinned: Mutex<Option<Vec<Root>>>,
    is_stale: AtomicBool,
    has_had_call: AtomicBool,
}

impl Roots {
    pub(super) fn pinned(&self) -> Option<Vec<Root>> {
        lock(&self.pinned).clone()
    }

    /// Whether the server has these roots, or none yet.
    pub(super) fn can_be(&self, roots: &[Root]) -> bool {
        lock(&self.pinned).as_ref().is_none_or(|pinned| pinned == roots)
    }

    /// Returns whether the server had others.
    pub(super) fn pin(&self, roots: &[Root]) -> bool {
        lock(&self.pinned).replace(roots.to_vec()).is_none_or(|old| old != roots)
    }

    /// Returns whether this is the connection's first.
    pub(super) fn note_call(&self) -> bool {
        !self.has_had_call.swap(true, SeqCst)
    }

    /// Returns what it was.
    pub(super) fn set_stale(&self, is_stale: bool) -> bool {
        self.is_stale.swap(is_stale, SeqCst)
    }
}

/// Gives a server that has just started, or has been told of a change, the time to get its roots.
/// It reads in order, so by the pong it has asked, if it is going to.
pub(super) async fn settle(client: &Client, call: &OpenCall, hints: &Hints, runtime: &dyn Runtime) {
    _ = client.ping().timeout(PING_TIMEOUT).await;
    if hints.asks_for_roots.load(SeqCst) {
        call.await_guessed().await;
        runtime.sleep(SETTLING).await;
    }
}
