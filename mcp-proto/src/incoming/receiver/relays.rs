//! A 2025-11-25 task's questions. Whichever session holds its `tasks/result` sends them as
//! requests, and writes the responses to the record.

use std::sync::Arc;

use super::waiters::WaiterId;
use crate::{
    CallError, Json, RpcError,
    collections::{IdMap, Shrink},
    incoming::{Inbound, sent::Sent},
    rpc::{Body, Key},
    store::{Op, Record, RecordId},
    wire::Wire,
};

#[derive(Debug, Default)]
pub(super) struct Relays {
    by_task: IdMap<RecordId, Vec<Relay>>,
    sent: Sent<(RecordId, Arc<str>)>,
}

/// It outlasts its response, so that the question is not sent again while the answer is stored.
#[derive(Debug)]
struct Relay {
    key: Arc<str>,
    holder: WaiterId,
    request: i64,
}

impl Relays {
    /// Has the open questions of a task, and no others, be on the stream of its `holder`.
    pub(super) fn update(
        &mut self,
        wire: &mut Wire,
        task: &Record,
        (holder, to): (WaiterId, &Inbound),
    ) {
        let (id, stream) = (task.id(), wire.stream_for_questions(to.address.stream));
        self.withdraw(wire, id, |relay, sent| {
            // A client that sends `tasks/result` on a new stream may have lost the old one.
            let has_moved = sent.stream_of(relay.request).is_some_and(|old| old != stream);
            has_moved || !task.open_questions().any(|(key, _)| *key == relay.key)
        });
        for (key, asked) in task.open_questions() {
            let mut relays = self.by_task.get(&id).into_iter().flatten();
            if wire.input_ended || relays.any(|relay| relay.key == *key) {
                continue;
            }
            let request = self.sent.send(
                wire,
                (&to.peer, stream),
                asked.clone(),
                Some(id),
                (id, key.clone()),
            );
            self.by_task.entry(id).or_default().push(Relay { key: key.clone(), holder, request });
        }
    }

    /// Withdraws the questions that went out because of a `tasks/result` that has left.
    pub(super) fn remove_holder(&mut self, wire: &mut Wire, task: RecordId, holder: WaiterId) {
        self.withdraw(wire, task, |relay, _| relay.holder == holder);
    }

    /// Returns the change that a response makes to its task.
    pub(super) fn handle_response(
        &mut self,
        wire: &mut Wire,
        id: i64,
        result: Result<Body, CallError>,
    ) -> Option<(RecordId, Op)> {
        let (task, key) = self.sent.settle(wire, id, result.as_ref().ok())?;
        let result = match result {
            Ok(answer) => Ok(without_task(answer.into_json(), task)),
            Err(CallError::Rpc(error)) => Err(error),
            Err(other) => Err(RpcError::invalid_request(other.to_string())),
        };
        Some((task, Op::Relay { key, result }))
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.sent.held_bytes()
    }

    #[cfg(feature = "testing")]
    pub(super) fn is_empty(&self) -> bool {
        self.by_task.is_empty() && self.sent.is_empty()
    }

    #[cfg(feature = "testing")]
    pub(super) fn recount(&self) -> usize {
        self.sent.recount()
    }

    fn withdraw(
        &mut self,
        wire: &mut Wire,
        task: RecordId,
        unwanted: impl Fn(&Relay, &Sent<(RecordId, Arc<str>)>) -> bool,
    ) {
        let Some(relays) = self.by_task.get_mut(&task) else { return };
        relays.retain(|relay| {
            let is_unwanted = unwanted(relay, &self.sent);
            if is_unwanted {
                self.sent.withdraw(wire, relay.request, "the question was withdrawn");
            }
            !is_unwanted
        });
        if relays.is_empty() {
            self.by_task.remove(&task);
        }
    }
}

impl Shrink for Relays {
    fn shrink(&mut self) {
        self.by_task.shrink();
        self.sent.shrink();
    }
}

/// A handler gets the same answer whether or not it runs as a task.
fn without_task(answer: Json, task: RecordId) -> Json {
    let (meta_key, related) = (Key::Meta.name(), Key::RelatedTask.name());
    let names_task = |meta: &Json| meta.get(related)?.get("taskId")?.parse().ok();
    let Some(meta) = answer.get(meta_key).filter(|meta| names_task(meta) == Some(task)) else {
        return answer;
    };
    Json::object(|out| {
        out.spread_raw(&answer, |key| key != meta_key);
        out.nest_if_any(meta_key, |out| out.spread_raw(&meta, |key| key != related));
    })
}
