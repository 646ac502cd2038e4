//! One run of a resumable task's handler: what it takes over from earlier runs, and has yet to store.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    CallError, Json, Limits, Peer,
    incoming::Inbound,
    store::{Fingerprint, Record, Resumption, Stage},
};

#[derive(Debug, Default)]
pub(super) struct Resumable {
    /// The task as it was last seen, if an earlier run has left anything in it.
    record: Option<Record>,
    /// The keys of earlier runs' questions that this run has not come to, in order.
    inherited: Vec<Arc<str>>,
    /// The steps whose results are on their way to the store.
    unstored: Vec<Arc<str>>,
    step_bytes: usize,
}

impl Resumable {
    /// What the task of a new call must keep.
    pub(super) fn resumption(request: &Inbound, client: &Peer) -> Box<Resumption> {
        Box::new(Resumption {
            tool: request.target().unwrap_or_default().into(),
            request_id: request.address.id.clone(),
            params: Json::share(request.params.json().as_str()),
            capabilities: Json::encode(&client.capabilities),
            client: client.info.as_ref().map(Json::encode),
            user: Some(Json::encode(&request.origin.user)),
            steps: BTreeMap::new(),
            deaths: 0,
        })
    }

    pub(super) fn of(record: &Record) -> Self {
        let steps = record.resumption().into_iter().flat_map(|task| &task.steps);
        Self {
            record: Some(record.clone()),
            inherited: record.question_keys().cloned().collect(),
            unstored: Vec::new(),
            step_bytes: steps.map(|(key, value)| key.len() + value.as_str().len()).sum(),
        }
    }

    pub(super) fn record(&self) -> Option<&Record> {
        self.record.as_ref()
    }

    /// Returns whether the last of the steps that were on their way has now been stored.
    pub(super) fn observe(&mut self, record: &Record) -> bool {
        if let Some(known) = &mut self.record {
            *known = record.clone();
        }
        let was_waiting = !self.unstored.is_empty();
        self.unstored.retain(|key| record.step(key).is_none());
        was_waiting && self.unstored.is_empty()
    }

    /// Notes that a step's result is to be stored.
    pub(super) fn add_step(
        &mut self,
        key: &Arc<str>,
        value: &Json,
        limits: &Limits,
    ) -> Result<(), CallError> {
        let bytes = self.step_bytes + key.len() + value.as_str().len();
        if bytes > limits.max_message_size {
            return Err(CallError::Limit("max_message_size"));
        }
        self.step_bytes = bytes;
        self.unstored.push(key.clone());
        Ok(())
    }

    /// Finds the question that an earlier run asked in place of this one. Each is found once.
    pub(super) fn inherit(&mut self, fingerprint: Fingerprint) -> Option<(Arc<str>, Stage)> {
        let record = self.record.as_ref()?;
        let found = self.inherited.iter().enumerate().find_map(|(at, key)| {
            let slot = record.question(key).filter(|it| it.fingerprint == Some(fingerprint))?;
            (!matches!(slot.state, Stage::Closed)).then(|| (at, slot.state.clone()))
        });
        if found.is_none() {
            // The handler has taken another path, and nobody is to be left with a stale question.
            self.inherited.retain(|key| record.question(key).is_some_and(|slot| !slot.is_open()));
        }
        found.map(|(at, stage)| (self.inherited.remove(at), stage))
    }

    /// The questions that must stay as they are, since this run may yet come to them.
    pub(super) fn inherited(&self) -> &[Arc<str>] {
        &self.inherited
    }
}
