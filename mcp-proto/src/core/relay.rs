//! A 2025-11-25 task's questions. Whichever session holds its `tasks/result` sends them as
//! requests, and writes the responses to the record.

use super::{Core, Sent, WaiterId, withdrawal::Withdrawal};
use crate::{
    CallError, Json, RpcError, StreamId,
    rpc::Key,
    store::{Op, Record, RecordId},
    wire::spread_for_task,
};

/// It outlasts its response, so that the question is not sent again while the answer is stored.
#[derive(Debug)]
pub(super) struct Relay {
    key: String,
    pub(super) waiter: WaiterId,
    stream: StreamId,
    wire: i64,
    withdrawal: Withdrawal,
}

impl Core {
    pub(super) fn update_relays(&mut self, record: &Record) {
        let id = record.id();
        let Some((waiter, holder)) = self.holder_of(id) else { return };
        let stream = self.stream_for_questions(holder.address.stream);
        // A client that asks on a new stream may have lost the old one.
        let unanswered = |relay: &Relay| self.sent.contains_key(&relay.wire);
        let moved = self.relays(id).filter(|relay| relay.stream != stream && unanswered(relay));
        let moved = moved.map(|relay| relay.wire).collect::<Vec<_>>();
        self.withdraw_relays(id, |relay| {
            moved.contains(&relay.wire)
                || !record.open_questions().any(|(key, ..)| key == relay.key)
        });

        for (key, method, params) in record.open_questions() {
            if self.input_ended || self.relays(id).any(|relay| relay.key == key) {
                continue;
            }
            let wire =
                self.wire.outbox.request(stream, method, |out, _| spread_for_task(out, params, id));
            self.sent.insert(wire, Sent::Relay(id));
            let withdrawal = Withdrawal::of(params, &holder.peer);
            let relay = Relay { key: key.to_owned(), waiter, stream, wire, withdrawal };
            self.interests.entry(id).or_default().relays.push(relay);
        }
    }

    pub(super) fn relay_answered(
        &mut self,
        id: RecordId,
        wire: i64,
        result: Result<Json, CallError>,
    ) {
        let Some(relay) = self.relays(id).find(|relay| relay.wire == wire) else { return };
        let result = result.map(|answer| without_task(answer, id)).map_err(|error| match error {
            CallError::Rpc(error) => error,
            other => RpcError::invalid_request(other.to_string()),
        });
        self.records.submit(self.wire.now, id, Op::Relay { key: relay.key.clone(), result }, None);
    }

    pub(super) fn withdraw_relays(&mut self, id: RecordId, unwanted: impl Fn(&Relay) -> bool) {
        let Some(interest) = self.interests.get_mut(&id) else { return };
        let withdrawn = interest.relays.extract_if(.., |relay| unwanted(relay)).collect::<Vec<_>>();
        for Relay { stream, wire, withdrawal, .. } in withdrawn {
            self.withdraw_request(
                (stream, wire),
                withdrawal,
                Some(id),
                "the question was withdrawn",
            );
        }
    }

    fn relays(&self, id: RecordId) -> impl Iterator<Item = &Relay> {
        self.interests.get(&id).into_iter().flat_map(|interest| &interest.relays)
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
