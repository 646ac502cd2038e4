//! What a resumable task keeps, so that its handler can run again on another replica.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Ask, Json, RequestId, json::canonical};

/// The task's answers stay with its questions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Resumption {
    pub(crate) tool: String,
    pub(crate) request_id: RequestId,
    pub(crate) params: Json,
    pub(crate) capabilities: Json,
    pub(crate) client: Option<Json>,
    /// The caller, with the scopes and claims that it had when it made the call.
    #[serde(default)]
    pub(crate) user: Option<Json>,
    /// The results of the steps that have finished.
    pub(crate) steps: BTreeMap<Arc<str>, Json>,
    /// How many replicas have died while they ran it.
    pub(crate) deaths: u32,
}

impl Resumption {
    /// Roughly how much memory it holds.
    pub(super) fn weight(&self) -> usize {
        const PER_STEP: usize = 128;
        let request =
            [&self.params, &self.capabilities].into_iter().chain(&self.client).chain(&self.user);
        let steps = self.steps.iter().map(|(key, it)| PER_STEP + key.len() + it.held_bytes());
        size_of::<Self>() + request.map(Json::held_bytes).chain(steps).sum::<usize>()
    }
}

/// A digest of all that a question says, by which a later run of its handler finds its answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fingerprint(u64);

impl Fingerprint {
    /// This is FNV-1a. The standard library's hash may change between releases, and this is stored.
    pub(crate) fn of(Ask { question, key, .. }: &Ask) -> Self {
        let text = Json::encode(&(question.method(), key, canonical(&question.params())));
        let add = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        Self(text.as_str().bytes().fold(0xcbf2_9ce4_8422_2325, add))
    }
}
