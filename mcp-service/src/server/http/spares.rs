//! Sessions that have served a modern request to its end, kept for the next.
//!
//! A session infers nothing about one modern request from another, just as on a pipe. But one that
//! has been used has its tables already, and need not parse the same client's capabilities again.

use std::sync::{Arc, Mutex};

use mcp_proto::Session;

use crate::{hub::Hub, server::Serving, sync::lock};

const CAPACITY: usize = 64;

#[derive(Default)]
pub(super) struct Spares(Mutex<Vec<Arc<Hub<Serving>>>>);

impl Spares {
    pub(super) fn take(&self) -> Option<Arc<Hub<Serving>>> {
        lock(&self.0).pop()
    }

    /// Keeps it only if nothing else knows of it, and it would do just as a new one would.
    pub(super) fn offer(&self, hub: &Arc<Hub<Serving>>) {
        let is_as_new = |serving: &mut Serving| {
            serving.is_idle() && !serving.session.is_initialized() && serving.session.wants_read()
        };
        if Arc::strong_count(hub) == 1 && Arc::weak_count(hub) == 0 && hub.peek(is_as_new) {
            let mut spares = lock(&self.0);
            if spares.len() < CAPACITY {
                spares.push(hub.clone());
            }
        }
    }
}
