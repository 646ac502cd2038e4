//! A 2025-11-25 task's questions. Whichever session holds its `tasks/result` sends them as
//! requests, and writes the responses to the record.

use super::{Core, Sent, WaiterId, reply::write_related_task};
use crate::{
    CallError, Json, RpcError, StreamId,
    rpc::Key,
    store::{Op, Record, RecordId},
};

/// It outlasts its response, so that the question is not sent again while the answer is stored.
#[derive(Debug)]
pub(super) struct Relay {
    key: String,
    pub(super) waiter: WaiterId,
    stream: StreamId,
    wire: i64,
}

impl Core {
    pub(super) fn update_relays(&mut self, record: &Record) {
        let id = record.id();
        let Some((waiter, stream)) = self.holder_of(id) else { return };
        let stream = self.stream_for_questions(stream);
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
            let wire = self.outbox.request(stream, method, |out, _| {
                out.spread_raw(params, |key| key != Key::Meta.name());
                out.nest(Key::Meta.name(), |meta| {
                    if let Some(theirs) = params.get(Key::Meta.name()) {
                        meta.spread_raw(&theirs, |key| key != Key::RelatedTask.name());
                    }
                    write_related_task(meta, id);
                });
            });
            self.sent.insert(wire, Sent::Relay(id));
            let relay = Relay { key: key.to_owned(), waiter, stream, wire };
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
        let result = result.map_err(|error| match error {
            CallError::Rpc(error) => error,
            other => RpcError::invalid_request(other.to_string()),
        });
        self.records.submit(self.now, id, Op::Relay { key: relay.key.clone(), result }, None);
    }

    pub(super) fn withdraw_relays(&mut self, id: RecordId, unwanted: impl Fn(&Relay) -> bool) {
        let Some(interest) = self.interests.get_mut(&id) else { return };
        for relay in interest.relays.extract_if(.., |relay| unwanted(relay)) {
            if self.sent.remove(&relay.wire).is_some() && !self.input_ended {
                self.outbox.cancel(relay.stream, relay.wire, "the question was withdrawn");
            }
        }
    }

    fn relays(&self, id: RecordId) -> impl Iterator<Item = &Relay> {
        self.interests.get(&id).into_iter().flat_map(|interest| &interest.relays)
    }
}
