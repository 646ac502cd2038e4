//! What a session shows of a record.

use std::{sync::Arc, time::Duration};

use super::{Access, Asked, Outcome, Record, Resumption, Slot, Stage};
use crate::{
    Json, Limits, Principal, RpcError,
    collections::digest,
    dialect::{Dialect, TaskStyle},
    json::Object,
    types::{Millis, TaskStatus},
};

impl Record {
    pub(crate) fn is_task(&self) -> bool {
        self.0.is_task
    }

    pub(crate) fn owner(&self) -> Option<&Principal> {
        self.0.owner.as_ref()
    }

    /// Who made it.
    pub(crate) fn access(&self) -> Access {
        Access { principal: self.0.owner.clone(), revision: self.0.protocol }
    }

    pub(crate) fn run(&self) -> u32 {
        self.0.run
    }

    pub(crate) fn resumption(&self) -> Option<&Resumption> {
        self.0.resumption.as_deref()
    }

    pub(crate) fn step(&self, key: &str) -> Option<&Json> {
        self.resumption()?.steps.get(key)
    }

    pub(crate) fn style(&self) -> TaskStyle {
        Dialect::of(self.0.protocol).tasks
    }

    pub(crate) fn declared(&self) -> Option<&Json> {
        self.0.declared.as_ref()
    }

    pub(crate) fn outcome(&self) -> Option<&Outcome> {
        self.0.outcome.as_ref()
    }

    /// The status is derived, so no change can make an illegal transition.
    pub(crate) fn status(&self) -> TaskStatus {
        match &self.0.outcome {
            Some(Outcome::Result { is_error: true, .. })
                if self.style() == TaskStyle::Requested =>
            {
                TaskStatus::Failed
            }
            Some(Outcome::Result { .. }) => TaskStatus::Completed,
            Some(Outcome::Error(_)) => TaskStatus::Failed,
            Some(Outcome::Cancelled) => TaskStatus::Cancelled,
            None if self.0.questions.iter().any(Slot::is_open) => TaskStatus::InputRequired,
            None => TaskStatus::Working,
        }
    }

    /// The questions that wait for their answers, with their keys.
    pub(crate) fn open_questions(&self) -> impl Iterator<Item = (&Arc<str>, &Arc<Asked>)> {
        self.0.questions.iter().filter_map(|slot| match &slot.state {
            Stage::Open(asked) => Some((&slot.key, asked)),
            _ => None,
        })
    }

    pub(crate) fn question_keys(&self) -> impl Iterator<Item = &Arc<str>> {
        self.0.questions.iter().map(|slot| &slot.key)
    }

    pub(crate) fn question(&self, key: &str) -> Option<&Slot> {
        self.0.questions.iter().find(|slot| *slot.key == *key)
    }

    /// How long a task's questions wait for a client to look at them. A task that everyone has left
    /// would otherwise wait for ever.
    pub(crate) fn patience(&self, limits: &Limits) -> Duration {
        limits.question_timeout.max(self.ttl())
    }

    /// When its open questions time out, unless a client looks at them before.
    pub(crate) fn deserted_at(&self, limits: &Limits) -> Option<Duration> {
        Some(self.attended()?.saturating_add(self.patience(limits)))
    }

    /// From when a client's look is worth a write.
    pub(crate) fn attendance_due(&self, limits: &Limits) -> Option<Duration> {
        Some(self.attended()?.saturating_add(self.patience(limits) / 4))
    }

    fn attended(&self) -> Option<Duration> {
        self.0.attended.filter(|_| self.0.questions.iter().any(Slot::is_open)).map(Duration::from)
    }

    pub(crate) fn answers(&self) -> impl Iterator<Item = (&Arc<str>, &Result<Json, RpcError>)> {
        self.0.questions.iter().filter_map(|slot| match &slot.state {
            Stage::Answered(result) => Some((&slot.key, result)),
            _ => None,
        })
    }

    /// The size of what a reply may carry of it: its result, or its open questions.
    pub(crate) fn shown_bytes(&self) -> usize {
        match &self.0.outcome {
            Some(Outcome::Result { result, .. }) => result.as_str().len(),
            _ => self.open_questions().map(|(_, asked)| asked.params.as_str().len()).sum(),
        }
    }

    /// The id and the random value of the latest round. See [`super::RecordId::from_request_state`].
    pub(crate) fn request_state(&self) -> String {
        format!("{}.{:016x}", self.0.id, self.0.questions.last().map_or(0, |slot| slot.nonce))
    }

    /// Changes with what `tasks/get` shows, and unlike the revision not with the lease.
    pub(crate) fn digest(&self) -> u64 {
        // Questions are only added and closed, so two counts tell their states apart.
        let questions = (self.0.questions.len(), self.open_questions().count());
        digest((self.0.updated.0, &self.0.message, questions, self.0.outcome.is_some()))
    }

    /// Writes the members of a task, in its own dialect, at the Unix time `now`.
    pub(crate) fn write_task(&self, task: &mut Object<'_>, now: Duration, limits: &Limits) {
        let (ttl, poll_interval) = match self.style() {
            TaskStyle::Extension => ("ttlMs", "pollIntervalMs"),
            TaskStyle::Requested => ("ttl", "pollInterval"),
        };
        task.put("taskId", &self.0.id);
        task.put("status", &self.status());
        task.put_some("statusMessage", self.0.message.as_ref());
        task.put("createdAt", &timestamp(self.0.created));
        task.put("lastUpdatedAt", &timestamp(self.0.updated));
        task.put(ttl, &self.retention(now));
        task.put(poll_interval, &Millis::from(limits.poll_interval));
    }

    /// How long it is sure to be kept. On the wire that counts from its creation, so it grows while
    /// the task runs. It does so in steps, so that a new task shows the TTL that it was asked for.
    fn retention(&self, now: Duration) -> u64 {
        let stored = self.0.expires.0.saturating_sub(self.0.created.0);
        let Some(Millis(ttl)) = self.0.ttl.filter(|_| self.0.outcome.is_none()) else {
            return stored;
        };
        let age = Millis::from(now).0.saturating_sub(self.0.created.0);
        stored.min(ttl.saturating_add(age - age % (ttl / 2).clamp(1, 1000)))
    }
}

fn timestamp(unix: Millis) -> String {
    let time = i64::try_from(unix.0).ok().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok());
    format!("{:.3}", time.unwrap_or(jiff::Timestamp::MAX))
}
