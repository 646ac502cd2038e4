//! What a session lends to each of its parts: its settings, the time, and the way out.

use std::sync::Arc;

pub(crate) use self::outbox::{Address, BatchId, Outbox};
use crate::{
    CallError, Json, Now, RpcError, json::Object, rpc::Key, settings::Settings, store::RecordId,
};

mod outbox;

#[derive(Debug)]
pub(crate) struct Wire {
    pub(crate) settings: Arc<Settings>,
    pub(crate) now: Now,
    pub(crate) outbox: Outbox,
}

impl Wire {
    /// Threads may read the clock in one order and take the session's lock in another.
    pub(crate) fn set_time(&mut self, now: Now) {
        if now.mono >= self.now.mono {
            self.now = now;
        }
    }
}

pub(crate) fn busy(limit: &'static str) -> RpcError {
    RpcError::internal(format!("busy: {}", CallError::Limit(limit)))
}

pub(crate) fn write_related_task(meta: &mut Object<'_>, task: RecordId) {
    meta.nest(Key::RelatedTask.name(), |related| related.put("taskId", &task));
}

/// Writes `params`, with the task that they belong to added to their `_meta`.
pub(crate) fn spread_for_task(out: &mut Object<'_>, params: &Json, task: RecordId) {
    out.spread_raw(params, |key| key != Key::Meta.name());
    out.nest(Key::Meta.name(), |meta| {
        if let Some(theirs) = params.get(Key::Meta.name()) {
            meta.spread_raw(&theirs, |key| key != Key::RelatedTask.name());
        }
        write_related_task(meta, task);
    });
}
