//! What the configurations of both roles have in common.

use std::time::Duration;

use crate::{
    Capabilities, Entropy, Json, Limits, Revision, Revisions,
    method::Methods,
    store::ReplicaId,
    types::{CacheScope, Implementation, Millis},
};

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) info: Implementation,
    /// `info`, encoded once for the `_meta` of every modern message.
    pub(crate) info_json: Json,
    pub(crate) capabilities: Capabilities,
    pub(crate) methods: Methods,
    pub(crate) instructions: Option<String>,
    pub(crate) revisions: Revisions,
    pub(crate) limits: Limits,
    pub(crate) entropy: Entropy,
    pub(crate) list_cache: (Millis, CacheScope),
    pub(crate) has_private_lists: bool,
    pub(crate) audits: bool,
    pub(crate) external_store: bool,
    pub(crate) lease: Option<Duration>,
    pub(crate) replica: Option<ReplicaId>,
    #[cfg(feature = "replay")]
    pub(crate) replay_keys: Option<crate::ReplayKeys>,
}

impl Settings {
    pub(crate) fn new(info: Implementation, entropy: Entropy) -> Self {
        Self {
            info_json: Json::encode(&info),
            info,
            capabilities: Capabilities::new(),
            methods: Methods::default(),
            instructions: None,
            revisions: Revisions::ALL,
            limits: Limits::default(),
            entropy,
            list_cache: (Millis(0), CacheScope::Private),
            has_private_lists: false,
            audits: false,
            external_store: false,
            lease: None,
            replica: None,
            #[cfg(feature = "replay")]
            replay_keys: None,
        }
    }

    /// What a peer in `revision` is told of our capabilities.
    pub(crate) fn declared_in(&self, revision: Revision) -> Capabilities {
        self.methods.declared_in(revision, &self.capabilities)
    }
}
