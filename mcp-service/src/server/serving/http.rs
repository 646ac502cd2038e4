//! What a session has beside it when it is served over HTTP.

use std::sync::{Arc, Weak};

use mcp_proto::{
    Now, StreamId,
    budget::{Caller, Kind},
    http::Exchanges,
    store::RecordId,
};

use crate::server::budget::{Budget, Charge, Holder};

pub(crate) struct HttpSide {
    pub(crate) exchanges: Exchanges,
    /// The records whose outcomes are in a response that is under way.
    receipts: Vec<(StreamId, RecordId)>,
    /// The charge for the events that are kept for resuming, and their bytes.
    history: Option<(Charge, usize)>,
}

impl HttpSide {
    pub(crate) fn new(exchanges: Exchanges) -> Box<Self> {
        Box::new(Self { exchanges, receipts: Vec::new(), history: None })
    }

    /// If no response carries the stream, the outcome may never arrive, and so stays unfetched.
    pub(super) fn add_receipt(&mut self, stream: StreamId, record: RecordId) {
        if self.exchanges.has_connection(stream) {
            self.receipts.push((stream, record));
        }
    }

    /// The records whose outcomes were in the output that has just been taken from a stream.
    pub(crate) fn take_receipts(&mut self, stream: StreamId) -> Vec<RecordId> {
        self.receipts.extract_if(.., |(of, _)| *of == stream).map(|(_, id)| id).collect()
    }

    #[inline]
    pub(super) fn charge_history(
        &mut self,
        (budget, caller): (&Arc<Budget>, &Caller),
        now: Now,
        holder: impl FnOnce() -> Weak<dyn Holder>,
    ) {
        let bytes = self.exchanges.history_bytes();
        if bytes == 0 {
            self.history = None;
            return;
        }
        let (charge, charged) =
            self.history.get_or_insert_with(|| (budget.charge(caller, Kind::Response), 0));
        if std::mem::replace(charged, bytes) != bytes {
            charge.set(bytes);
            charge.offer(now.unix, holder());
        }
    }
}
