//! What both roles are built on: the output streams, and the receiving end of calls and tasks.
//!
//! A client receives calls too. Its server's questions are those, and it may run them as tasks.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

pub use self::{
    asks::AskId,
    call::{Call, CallId},
    reply::Reply,
};
pub(crate) use self::{by_stream::ByStream, call::Inbound, waiters::WaiterId};
use self::{
    calls::{Admission, Running},
    events::{Event, Events},
    owners::{Owner, Owners},
    waiters::{Interest, Waiter},
};
use crate::{
    EndReason, Now, RequestId, RpcError, ServerEvent, StreamId,
    collections::{IdMap, Map, Shrink, Table, Timers, earliest},
    rpc::Body,
    settings::Settings,
    store::{RecordId, Records},
    types::LogLevel,
    wire::{Address, Outbox, Wire, busy},
};

mod asks;
mod by_stream;
mod call;
mod calls;
mod events;
mod owners;
mod relay;
#[cfg(feature = "replay")]
mod replay;
mod reply;
mod reports;
mod tasks;
mod waiters;
mod withdrawal;

#[derive(Debug)]
pub(crate) struct Core {
    pub(crate) wire: Wire,
    pub(crate) events: Events,
    pub(crate) records: Records,
    /// A legacy client's choice, for the whole session.
    pub(crate) log_level: LogLevel,
    /// No answer can arrive any more.
    pub(crate) input_ended: bool,
    /// Legacy questions go on the main stream, not on that of their call.
    pub(crate) ask_on_main: bool,

    /// URL elicitations whose completion may be announced, each with the task that asked, if one
    /// did. An id can be of any length, so its digest stands for it.
    elicitations: Map<u64, Option<RecordId>>,
    elicitation_expiry: Timers<u64>,
    /// Requests that the application handles.
    calls: Table<Running>,
    admission: Admission,
    /// Requests that wait on a record.
    waiters: Table<Waiter>,
    waiter_bytes: usize,
    interests: Map<RecordId, Interest>,
    owners: Owners,
    /// The tasks that `tasks/list` shows a peer without a principal.
    known_tasks: BTreeSet<RecordId>,
    known_task_expiry: Timers<RecordId>,

    /// Our questions that are on the wire as requests.
    sent: IdMap<i64, Sent>,
    /// Requests for a task that we gave up on, whose tasks we must cancel once they exist.
    orphans: Timers<i64>,
    ask_timers: Timers<AskId>,
    last_ask: u64,
    /// Calls whose questions have changed since the last round ended.
    unsynced: Vec<CallId>,
}

#[derive(Debug)]
enum Sent {
    Ask(AskId),
    /// A task's question, sent because this session holds its `tasks/result`.
    Relay(RecordId),
}

impl Core {
    pub(crate) fn new(settings: Arc<Settings>, outbox: Outbox) -> Self {
        Self {
            records: Records::new(settings.clone()),
            wire: Wire { settings, now: Now::default(), outbox },
            events: Events::default(),
            log_level: LogLevel::Info,
            input_ended: false,
            ask_on_main: false,
            elicitations: Map::default(),
            elicitation_expiry: Timers::default(),
            calls: Table::default(),
            admission: Admission::default(),
            waiters: Table::default(),
            waiter_bytes: 0,
            interests: Map::default(),
            owners: Owners::default(),
            known_tasks: BTreeSet::new(),
            known_task_expiry: Timers::default(),
            sent: IdMap::default(),
            orphans: Timers::default(),
            ask_timers: Timers::default(),
            last_ask: 0,
            unsynced: Vec::new(),
        }
    }

    /// Takes a request that has passed negotiation.
    pub(crate) fn handle_request(&mut self, request: Arc<Inbound>) {
        let accepted = request.check_params().and_then(|()| match self.task_request(&request)? {
            true => Ok(()),
            false => self.accept_call(&request),
        });
        if let Err(error) = accepted {
            self.wire.outbox.reply_error(&request.address, &error);
        }
    }

    pub(crate) fn handle_response(&mut self, id: i64, result: Result<Body, crate::CallError>) {
        let result = result.map(Body::into_json);
        match self.sent.remove(&id) {
            Some(Sent::Ask(ask)) => self.settle_ask(ask, result),
            Some(Sent::Relay(record)) => self.relay_answered(record, id, result),
            None => self.cancel_orphan(id, result.ok()),
        }
    }

    pub(crate) fn handle_cancelled(&mut self, id: &RequestId) {
        match self.owners().by_id.get(id) {
            Some(&Owner::Call(call)) => self.end_call(call, EndReason::Cancelled, None),
            Some(&Owner::Waiter(waiter)) => self.cancel_waiter(waiter),
            None => {}
        }
    }

    /// A closed stream cancels a modern call. A legacy one goes on, though its reply is lost.
    pub(crate) fn handle_stream_closed(&mut self, stream: StreamId) {
        if !self.wire.outbox.close(stream) {
            return;
        }
        for owner in self.owners().by_stream.take(stream) {
            match owner {
                Owner::Waiter(waiter) => self.cancel_waiter(waiter),
                Owner::Call(call) => match self.direct_request(call).map(Inbound::is_modern) {
                    Some(true) => self.end_call(call, EndReason::Cancelled, None),
                    Some(false) => self.fail_asks(call, "the call's stream has ended"),
                    None => {}
                },
            }
        }
    }

    /// Drops every request without a reply, as if the peer had cancelled each.
    pub(crate) fn cancel_all(&mut self) {
        for call in self.direct_calls(|_| true).into_iter().rev() {
            self.end_call(call, EndReason::Cancelled, None);
        }
        for waiter in self.waiters.find(|_| true) {
            self.cancel_waiter(WaiterId(waiter));
        }
    }

    pub(crate) fn end_input(&mut self) {
        self.input_ended = true;
        for call in self.direct_calls(|request| !request.is_modern()) {
            self.fail_asks(call, "the client's input has ended, or the server is shutting down");
        }
    }

    /// Gives `error` to every request that is owed a reply. Tasks and parked calls go on.
    pub(crate) fn close(&mut self, error: &RpcError) {
        self.input_ended = true;
        // The newest first, so that ending one call does not admit the next.
        for call in self.direct_calls(|_| true).into_iter().rev() {
            self.end_call(call, EndReason::Closed, Some(error));
        }
        for waiter in self.waiters.find(|_| true) {
            self.refuse_waiter(WaiterId(waiter), error);
        }
    }

    pub(crate) fn handle_timeout(&mut self) {
        while let Some(ask) = self.ask_timers.pop_due(self.wire.now.mono) {
            self.time_out_ask(ask);
        }
        self.records.handle_timeout(self.wire.now);
        self.flush();
    }

    /// Ends the round of questions, and acts on whatever the store has said.
    #[inline]
    pub(crate) fn flush(&mut self) {
        while self.has_work() {
            self.work();
        }
    }

    fn work(&mut self) {
        for call in std::mem::take(&mut self.unsynced) {
            self.sync_asks(call);
        }
        while let Some(event) = self.records.poll_event(self.wire.now) {
            self.on_record_event(event);
        }
    }

    /// Events come before the end of a round, so that questions which they prompt join it.
    pub(crate) fn poll_event(&mut self) -> Option<ServerEvent> {
        loop {
            if self.events.len() == 0 {
                self.flush();
            }
            let call = match self.events.pop()? {
                Event::Call(call) => call,
                Event::Other(event) => return Some(*event),
            };
            // Output may have piled up since a call came in. Once started, it cannot be refused.
            match self.wire.outbox.check_room(call.request.address.stream) {
                Err(busy) if self.is_open(call.id) => self.respond(call.id, Err(busy)),
                _ => return Some(ServerEvent::Call(call)),
            }
        }
    }

    pub(crate) fn poll_timeout(&self) -> Option<Duration> {
        let at_once = self.has_work().then_some(self.wire.now.mono);
        earliest([at_once, self.ask_timers.next(), self.records.poll_timeout()])
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        self.wire.outbox.shrink();
        self.events.shrink();
        self.records.shrink();
        self.calls.shrink();
        self.admission.shrink();
        self.waiters.shrink();
        self.interests.shrink();
        self.owners.shrink();
        self.sent.shrink();
        self.ask_timers.shrink();
        self.orphans.shrink();
        self.elicitations.shrink();
        self.elicitation_expiry.shrink();
        self.known_tasks.shrink();
        self.known_task_expiry.shrink();
        self.unsynced.shrink_to_fit();
    }

    /// Whether no call, task or question is under way.
    pub(crate) fn is_idle(&self) -> bool {
        self.calls.len() == 0 && self.waiters.len() == 0 && self.records.is_idle()
    }

    #[cfg(feature = "testing")]
    pub(crate) fn leftovers(&self) -> impl Iterator<Item = &'static str> {
        crate::collections::occupied([
            ("calls", self.calls.len() == 0),
            ("admission", self.admission.is_empty()),
            ("waiters", self.waiters.len() == 0 && self.waiter_bytes == 0),
            ("interests", self.interests.is_empty()),
            ("request ids", self.owners.is_empty()),
            ("questions", self.sent.is_empty() && self.ask_timers.next().is_none()),
            ("records", self.records.is_idle() && self.records.poll_timeout().is_none()),
            ("outbox", self.wire.outbox.owes_nothing() && !self.wire.outbox.has_output()),
        ])
    }

    fn stream_for_questions(&self, own: StreamId) -> StreamId {
        if self.ask_on_main { StreamId::MAIN } else { own }
    }

    fn has_work(&self) -> bool {
        !self.unsynced.is_empty() || self.records.has_work()
    }
}
