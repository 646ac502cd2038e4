//! JSON-RPC, as seen at a server's end of the wire: each request gets one reply, on its own stream,
//! and nothing about it follows that.

use std::collections::BTreeMap;

use mcp_proto::StreamId;
use serde_json::Value;

use super::World;

#[derive(Debug, Default)]
pub(super) struct Ledger(BTreeMap<i64, Owed>);

#[derive(Debug)]
pub(super) struct Owed {
    pub(super) request: Value,
    /// When it arrived, on the clock of the tasks' model.
    pub(super) since: u64,
    stream: StreamId,
    /// It was cancelled or its stream closed, so it may go without a reply.
    excused: bool,
}

impl Ledger {
    pub(super) fn stream_closed(&mut self, stream: StreamId) {
        let lost = self.0.values_mut().filter(|owed| owed.stream == stream);
        lost.for_each(|owed| owed.excused |= stream != StreamId::MAIN);
    }

    pub(super) fn assert_settled(&self) {
        let unanswered = self.0.values().find(|owed| !owed.excused);
        assert!(unanswered.is_none(), "no reply to {unanswered:?}");
    }
}

impl World<'_> {
    pub(super) fn note_received(&mut self, at: usize, stream: StreamId, message: Value) {
        let server = self.servers.get_mut(&at).unwrap();
        let Ledger(ledger) = &mut server.ledger;
        match (message["method"].as_str(), message["id"].as_i64()) {
            (Some(_), Some(id)) => {
                let since = self.tasks.requested(self.setup.seats[server.client], &message);
                let owed = Owed { request: message, since, stream, excused: false };
                assert!(ledger.insert(id, owed).is_none(), "the id {id} is used twice");
            }
            (Some("notifications/cancelled"), None) => {
                let id = message["params"]["requestId"].as_i64().unwrap();
                ledger.entry(id).and_modify(|owed| owed.excused = true);
            }
            _ => {}
        }
    }

    pub(super) fn check_sent(&mut self, at: usize, stream: StreamId, message: &Value) {
        let server = self.servers.get_mut(&at).unwrap();
        let (seat, Ledger(ledger)) = (self.setup.seats[server.client], &mut server.ledger);
        let Some(method) = message["method"].as_str() else {
            let owed = message["id"].as_i64().and_then(|id| ledger.remove(&id));
            let owed = owed.expect("a reply to no open request");
            assert_eq!(stream, owed.stream, "a reply on another's stream");
            return self.check_task_reply(seat, &owed, message);
        };

        assert!(message.get("id").is_none() || !seat.revision.is_modern(), "a modern server asks");
        let (params, meta) = (&message["params"], &message["params"]["_meta"]);
        let mut open = ledger.values().filter(|owed| owed.stream == stream);
        // The progress of a legacy task outlives the request that created it.
        if method == "notifications/progress" && meta.get(super::tasks::RELATED).is_none() {
            let token = &params["progressToken"];
            let is_open = open.any(|o| o.request["params"]["_meta"]["progressToken"] == *token);
            assert!(is_open, "progress for no open request");
        } else if let Some(id) = meta.get("io.modelcontextprotocol/subscriptionId") {
            // On a pipe, a cancellation follows the result that ends a subscription.
            let is_open = open.any(|owed| owed.request["id"] == *id);
            assert_eq!(is_open, method != "notifications/cancelled", "news at the wrong time");
        }
        self.check_task_news(seat, method, params);
    }
}
