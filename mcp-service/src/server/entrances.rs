//! Where a server is being served.

use std::sync::{Arc, Mutex};

use crate::{runtime::SharedRuntime, sync::lock};

/// The pipes and HTTP endpoints by which requests can reach a server.
#[derive(Default)]
pub(super) struct Entrances {
    open: Entrance,
    /// That of the latest. A server has none of its own.
    runtime: Mutex<Option<SharedRuntime>>,
}

/// One of them, until this is dropped.
#[derive(Clone, Default)]
pub(super) struct Entrance(Arc<()>);

impl Entrances {
    pub(super) fn open(&self, runtime: &SharedRuntime) -> Entrance {
        *lock(&self.runtime) = Some(runtime.clone());
        self.open.clone()
    }

    pub(super) fn are_closed(&self) -> bool {
        Arc::strong_count(&self.open.0) == 1
    }

    pub(super) fn runtime(&self) -> Option<SharedRuntime> {
        lock(&self.runtime).clone()
    }
}
