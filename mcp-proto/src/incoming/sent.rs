//! Questions that are on the wire as requests.

use std::{sync::Arc, time::Duration};

use crate::{
    Capability, Method, Peer, StreamId,
    collections::{IdMap, Shrink},
    dialect::TaskStyle,
    follower::Orphans,
    rpc::{Body, Key},
    store::{Asked, RecordId},
    types::CancelTask,
    wire::{Wire, spread_for_task, write_related_task},
};

/// The requests that await a response, each with the `T` that it is for.
#[derive(Debug)]
pub(super) struct Sent<T> {
    open: IdMap<i64, Request<T>>,
    orphans: Orphans,
    held_bytes: usize,
}

#[derive(Debug)]
struct Request<T> {
    asker: T,
    stream: StreamId,
    asked: Arc<Asked>,
    /// The task whose question it is.
    task: Option<RecordId>,
    client_cancels_tasks: bool,
}

impl<T> Sent<T> {
    /// Returns the request's id.
    pub(super) fn send(
        &mut self,
        wire: &mut Wire,
        (client, stream): (&Peer, StreamId),
        asked: Arc<Asked>,
        task: Option<RecordId>,
        asker: T,
    ) -> i64 {
        let id = wire.outbox.request(stream, &asked.method, |out, _| match task {
            Some(task) => spread_for_task(out, &asked.params, task),
            None => out.splice(&asked.params),
        });
        let client_cancels_tasks = client.capabilities.has(Capability::TasksCancel);
        self.held_bytes += asked.weight();
        self.open.insert(id, Request { asker, stream, asked, task, client_cancels_tasks });
        id
    }

    /// Returns who the response is for, unless the request has been withdrawn.
    pub(super) fn settle(&mut self, wire: &mut Wire, id: i64, result: Option<&Body>) -> Option<T> {
        if let Some(cancel) = self.orphans.handle_response(id, result, TaskStyle::Requested) {
            wire.outbox.request(StreamId::MAIN, CancelTask::NAME, |out, _| out.spread(&cancel));
        }
        self.remove(id).map(|request| request.asker)
    }

    /// Does nothing if the request has had its response.
    pub(super) fn withdraw(&mut self, wire: &mut Wire, id: i64, why: &str) {
        let Some(request) = self.remove(id).filter(|_| !wire.input_ended) else { return };
        // 2025-11-25 lets nothing but `tasks/cancel` cancel a request for a task.
        if request.asked.params.get(Key::Task.name()).is_none() {
            wire.outbox.cancel(request.stream, id, why, |meta| {
                if let Some(task) = request.task {
                    write_related_task(meta, task);
                }
            });
        } else if request.client_cancels_tasks {
            self.orphans.add(wire, id, Duration::MAX);
        }
    }

    pub(super) fn awaits(&self, id: i64) -> bool {
        self.open.contains_key(&id) || self.orphans.contains(id)
    }

    /// The stream that a request went on, while it awaits its response.
    pub(super) fn stream_of(&self, id: i64) -> Option<StreamId> {
        self.open.get(&id).map(|request| request.stream)
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    #[cfg(feature = "testing")]
    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    #[cfg(feature = "testing")]
    pub(super) fn recount(&self) -> usize {
        self.open.values().map(|request| request.asked.weight()).sum()
    }

    fn remove(&mut self, id: i64) -> Option<Request<T>> {
        self.open.remove(&id).inspect(|request| self.held_bytes -= request.asked.weight())
    }
}

impl<T> Default for Sent<T> {
    fn default() -> Self {
        Self { open: IdMap::default(), orphans: Orphans::default(), held_bytes: 0 }
    }
}

impl<T> Shrink for Sent<T> {
    fn shrink(&mut self) {
        self.open.shrink();
        self.orphans.shrink();
    }
}
