use std::{sync::Arc, time::Duration};

use crate::{
    Capabilities, Entropy, Limits, Revisions,
    extension::Spec,
    settings::Settings,
    store::ReplicaId,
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

    /// Adds the rules of an extension. Its methods are served once it is
    /// [declared](Capabilities::with_extension) among the [capabilities](Self::capabilities).
    pub fn extension(self, spec: &'static Spec) -> Self {
        self.edit(|settings| settings.methods.add(spec))
    }

    /// The extensions that have been added.
    pub fn extensions(&self) -> &[&'static Spec] {
        self.settings.methods.extensions()
    }

    /// What is wrong with the extensions, if anything: a bad name, or rules that clash.
    pub fn mistake(&self) -> Option<String> {
        self.settings.methods.mistake(&self.settings.capabilities)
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

    /// Marks every list as private, whatever [`Self::list_cache`] or the list itself says. Use it if
    /// lists may depend on the caller.
    pub fn private_lists(self) -> Self {
        self.edit(|settings| settings.has_private_lists = true)
    }

    /// Reports the end of every request, as [`ServerEvent::Audit`](crate::ServerEvent::Audit).
    pub fn audit(self) -> Self {
        self.edit(|settings| settings.audits = true)
    }

    /// Keeps tasks and parked calls in a [store](crate::store) that the driver provides.
    ///
    /// Give a `lease` if sessions can vanish, or the store can lose notices. The session that runs
    /// a handler renews it in the record, and a reader that finds it lapsed fails the task. That
    /// suits a few small records; for more, use [`Self::replica`].
    pub fn external_store(self, lease: Option<Duration>) -> Self {
        self.edit(|it| (it.external_store, it.lease, it.replica) = (true, lease, None))
    }

    /// Like [`Self::external_store`], for the sessions of one replica. They share its lease, and
    /// leave idle records alone. Its driver keeps a [`Roster`](crate::store::Roster), and if a
    /// notice may have been lost it reports every watched record as changed, to revision `u64::MAX`.
    pub fn replica(self, id: ReplicaId) -> Self {
        self.edit(|it| (it.external_store, it.lease, it.replica) = (true, None, Some(id)))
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
