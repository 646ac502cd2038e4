//! Takes back a question that went as a request.

use std::time::Duration;

use super::Core;
use crate::{
    Capability, Json, Method, Peer, StreamId,
    rpc::Key,
    store::RecordId,
    types::{CancelTask, CreateTaskResult},
    wire::write_related_task,
};

/// How a client is told. 2025-11-25 has a request for a task cancelled by `tasks/cancel` alone.
#[derive(Clone, Copy, Debug)]
pub(super) enum Withdrawal {
    Notice,
    CancelTask,
    Silence,
}

impl Withdrawal {
    pub(super) fn of(params: &Json, client: &Peer) -> Self {
        match params.get(Key::Task.name()) {
            None => Self::Notice,
            Some(_) if client.capabilities.has(Capability::TasksCancel) => Self::CancelTask,
            Some(_) => Self::Silence,
        }
    }
}

impl Core {
    /// Does nothing if the request has had its response. `task` is the one whose question it is.
    pub(super) fn withdraw_request(
        &mut self,
        (stream, wire): (StreamId, i64),
        how: Withdrawal,
        task: Option<RecordId>,
        why: &str,
    ) {
        if self.sent.remove(&wire).is_none() || self.input_ended {
            return;
        }
        match how {
            Withdrawal::Notice => self.wire.outbox.cancel(stream, wire, why, |meta| {
                task.into_iter().for_each(|task| write_related_task(meta, task))
            }),
            Withdrawal::CancelTask => {
                self.orphans.set(wire, Duration::MAX);
                self.orphans.pop_excess(self.wire.now.mono, self.wire.settings.limits.max_waiting);
            }
            Withdrawal::Silence => {}
        }
    }

    pub(super) fn cancel_orphan(&mut self, wire: i64, result: Option<Json>) {
        if self.orphans.clear(&wire)
            && let Some(Ok(CreateTaskResult { task, .. })) = result.as_ref().map(Json::parse)
        {
            let cancel = CancelTask::new(task.task_id);
            self.wire
                .outbox
                .request(StreamId::MAIN, CancelTask::NAME, |out, _| out.spread(&cancel));
        }
    }
}
