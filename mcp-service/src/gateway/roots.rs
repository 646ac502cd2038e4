//! Keeps a legacy server's copy of the roots up to date.
//!
//! Such a server may ask for them at any time and keep them, but our client can be asked only during
//! a call. So the server is told of a change just before the next call, which then carries its question.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::calls::OpenCall;
use crate::Client;

#[derive(Default)]
pub(super) struct Roots {
    was_asked: AtomicBool,
    is_stale: AtomicBool,
}

impl Roots {
    /// The server lacks the roots until its question has been answered.
    pub(super) fn note_question(&self) {
        self.was_asked.store(true, SeqCst);
        self.mark_stale();
    }

    pub(super) fn note_answer(&self) {
        self.is_stale.store(false, SeqCst);
    }

    pub(super) fn mark_stale(&self) {
        self.is_stale.store(true, SeqCst);
    }

    /// Unless we hear of their changes, each call may have other roots than the last.
    pub(super) fn need_refresh(&self, hears_of_changes: bool) -> bool {
        self.is_stale.swap(false, SeqCst) || (!hears_of_changes && self.was_asked.load(SeqCst))
    }
}

/// A server reads in order, so by the first pong it has asked, and by the second it has the answer.
pub(super) async fn refresh(client: &Client, call: &OpenCall) {
    client.roots_changed();
    _ = client.ping().await;
    call.await_borrowed().await;
    _ = client.ping().await;
}
