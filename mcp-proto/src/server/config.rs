use std::{sync::Arc, time::Duration};

use crate::{
    Capabilities, Entropy, Limits, Revisions,
    settings::Settings,
    types::{CacheScope, Implementation},
};

/// How a [`ServerSession`](crate::ServerSession) behaves. It is cheap to clone.
#[derive(Clone, Debug)]
#[must_use]
pub struct ServerConfig {
    pub(crate) settings: Arc<Settings>,
}

impl ServerConfig {
    /// A server that speaks every revision and declares nothing.
    pub fn new(info: Implementation, entropy: Entropy) -> Self {
        Self { settings: Arc::new(Settings::new(info, entropy)) }
    }

    /// Sets what the server offers. Requests for anything else are refused, and each client is told
    /// only of what its revision has.
    pub fn capabilities(self, capabilities: Capabilities) -> Self {
        self.edit(|settings| settings.capabilities = capabilities)
    }

    /// Sets advice for the client's model on how to use the server.
    pub fn instructions(self, instructions: impl Into<String>) -> Self {
        self.edit(|settings| settings.instructions = Some(instructions.into()))
    }

    /// Limits the server to some revisions.
    pub fn revisions(self, revisions: impl Into<Revisions>) -> Self {
        self.edit(|settings| settings.revisions = revisions.into())
    }

    /// Sets the limits.
    pub fn limits(self, limits: Limits) -> Self {
        self.edit(|settings| settings.limits = limits)
    }

    /// Sets the cache hints of discovery, and of lists that give none. By default they are stale at
    /// once, and private.
    pub fn list_cache(self, ttl: Duration, scope: CacheScope) -> Self {
        self.edit(|settings| settings.list_cache = (ttl.into(), scope))
    }

    /// Keeps tasks and parked calls in a [store](crate::store) that the driver provides.
    ///
    /// Give a `lease` if sessions can vanish, or the store can lose notices. The session that runs
    /// a handler renews it, and a reader that finds it lapsed fails the task.
    pub fn external_store(self, lease: Option<Duration>) -> Self {
        self.edit(|settings| (settings.external_store, settings.lease) = (true, lease))
    }

    /// Lets calls be [replayed](crate::ServerSession::replay), with their state under these keys.
    #[cfg(feature = "replay")]
    pub fn replay_keys(self, keys: crate::ReplayKeys) -> Self {
        self.edit(|settings| settings.replay_keys = Some(keys))
    }

    fn edit(mut self, edit: impl FnOnce(&mut Settings)) -> Self {
        edit(Arc::make_mut(&mut self.settings));
        self
    }
}
