//! The receiving end of calls and tasks: two parts, and the loop between them.
//!
//! A client has one too. Its server's questions are calls, and it may run them as tasks.

use std::{mem, sync::Arc, time::Duration};

pub use self::{
    call::{AskId, Call},
    event::ServerEvent,
    reply::Reply,
    tool_rules::{ToolRules, ToolStart},
};
pub(crate) use self::{
    calls::{Calls, Opening},
    effect::Turn,
    elicitations::Elicitations,
    index::ByStream,
    receiver::WaiterId,
    request::Inbound,
};
use self::{
    effect::Effect,
    event::{Event, Events},
    receiver::Receiver,
};
use crate::{
    CallError, CallId, EndReason, RequestId, RpcError, StreamId,
    collections::{Shrink, earliest},
    dialect::TaskStyle,
    rpc::Body,
    store::{Record, RecordId, StoreEvent, StoreOp},
    wire::Wire,
};

mod call;
mod calls;
mod effect;
mod elicitations;
mod event;
mod index;
mod receiver;
mod relayed;
mod reply;
mod report;
mod request;
mod sent;
mod tool_rules;

#[derive(Debug, Default)]
pub(crate) struct Incoming {
    calls: Calls,
    receiver: Receiver,
    events: Events,
}

impl Incoming {
    pub(crate) fn calls(&self) -> &Calls {
        &self.calls
    }

    /// Runs one of the application's verbs, and all that follows from it.
    #[inline]
    pub(crate) fn act<T>(
        &mut self,
        wire: &mut Wire,
        verb: impl FnOnce(&mut Calls, &mut Turn<'_>) -> T,
    ) -> T {
        let mut turn = Turn::new(wire);
        let result = verb(&mut self.calls, &mut turn);
        self.run(&mut turn);
        result
    }

    /// Takes a request that has passed negotiation.
    pub(crate) fn handle_request(&mut self, wire: &mut Wire, request: Arc<Inbound>) {
        let accepted = request.check_params().and_then(|()| {
            if Receiver::takes(&request) {
                self.receiver.accept(wire, &request)
            } else if request.rule.streams {
                self.calls
                    .start_stream(wire, &request)
                    .map(|call| self.events.push(Event::Call(call)))
            } else {
                self.calls.accept(wire, &request).map(|_| self.start_calls(wire))
            }
        });
        if let Err(error) = accepted {
            wire.outbox.reply_error(&request.address, &error);
        }
    }

    /// Starts the `read` that a subscription waits for.
    pub(crate) fn read_for(&mut self, wire: &mut Wire, opening: Box<Opening>, read: &Arc<Inbound>) {
        match self.calls.accept_read(wire, opening, read) {
            Ok(()) => self.start_calls(wire),
            Err(error) => wire.outbox.reply_error(&read.address, &error),
        }
    }

    /// Whether a task's handler runs here.
    pub(crate) fn is_home(&self, task: RecordId) -> bool {
        self.receiver.is_home(task)
    }

    /// Starts the call of a task that has moved here.
    pub(crate) fn resume(&mut self, wire: &mut Wire, request: Arc<Inbound>, task: Record) {
        wire.outbox.audit(&request.address, |trail, ticket| trail.keep_for_call(ticket));
        let call = self.calls.resume(request, &task);
        self.receiver.resume(wire, &call, task);
        // It is under way, so it neither queues nor is refused as busy.
        self.push_event(ServerEvent::Call(call));
    }

    /// Takes the response to one of our questions.
    pub(crate) fn handle_response(
        &mut self,
        wire: &mut Wire,
        id: i64,
        result: Result<Body, CallError>,
    ) {
        if self.calls.awaits(id) {
            self.act(wire, |calls, turn| calls.handle_response(turn, id, result));
        } else {
            self.receiver.handle_response(wire, id, result);
        }
    }

    pub(crate) fn handle_cancelled(&mut self, wire: &mut Wire, id: &RequestId) {
        if !self.act(wire, |calls, turn| calls.handle_cancelled(turn, id)) {
            self.receiver.handle_cancelled(wire, id);
        }
    }

    pub(crate) fn handle_stream_closed(&mut self, wire: &mut Wire, stream: StreamId) {
        if wire.outbox.close(stream) {
            self.act(wire, |calls, turn| calls.handle_stream_closed(turn, stream));
            self.receiver.handle_stream_closed(wire, stream);
        }
    }

    pub(crate) fn handle_store(&mut self, wire: &Wire, event: StoreEvent) {
        self.receiver.handle_store(wire, event);
    }

    pub(crate) fn handle_timeout(&mut self, wire: &mut Wire) {
        self.act(wire, Calls::handle_timeout);
        self.receiver.handle_timeout(wire);
        self.flush(wire);
    }

    /// Pushes a task's changes to the subscription that `listen` opened, if there is room to.
    pub(crate) fn follow_task(
        &mut self,
        wire: &Wire,
        listen: &Arc<Inbound>,
        task: RecordId,
    ) -> Option<WaiterId> {
        self.receiver.follow(wire, listen, task)
    }

    pub(crate) fn unfollow_task(&mut self, wire: &mut Wire, follower: WaiterId) {
        self.receiver.cancel(wire, follower);
    }

    /// Takes a question back. Nothing more is heard of it, not even an answer that has come.
    pub(crate) fn withdraw(&mut self, wire: &mut Wire, ask: AskId) {
        if !self.act(wire, |calls, turn| calls.withdraw(turn.wire, ask)) {
            self.events.discard_answer(ask);
        }
    }

    /// Drops every request without a reply, as if the peer had cancelled each.
    pub(crate) fn cancel_all(&mut self, wire: &mut Wire) {
        self.act(wire, |calls, turn| calls.end_direct(turn, EndReason::Cancelled, None));
        self.receiver.cancel_all(wire);
    }

    /// Gives `error` to every request that is owed a reply. Tasks and parked calls go on.
    pub(crate) fn close(&mut self, wire: &mut Wire, error: &RpcError) {
        wire.input_ended = true;
        self.act(wire, |calls, turn| calls.end_direct(turn, EndReason::Closed, Some(error)));
        self.receiver.refuse_all(wire, error);
    }

    /// The stream on which what a call says is heard. Nobody hears a task of the extension,
    /// one that has moved here, or a read for a subscription.
    pub(crate) fn audience(&self, call: CallId) -> Option<StreamId> {
        let (request, record) = self.calls.request(call).filter(|(it, _)| !it.is_unheard())?;
        match record {
            None => Some(request.address.stream),
            Some(id) if self.calls.task_id(call).is_none() => self.receiver.stream_of_retry(id),
            Some(id) => match request.dialect.tasks {
                TaskStyle::Requested => Some(self.receiver.stream_of_task(id)),
                TaskStyle::Extension => None,
            },
        }
    }

    /// Queues an event of the session's own, in order with those of the calls.
    pub(crate) fn push_event(&mut self, event: ServerEvent) {
        self.events.push(Event::Other(event.into()));
    }

    pub(crate) fn waiting_events(&self) -> usize {
        self.events.len()
    }

    /// Events come before rounds close, so that the questions which they prompt share a round.
    pub(crate) fn poll_event(&mut self, wire: &mut Wire) -> Option<ServerEvent> {
        loop {
            if self.events.len() == 0 {
                self.flush(wire);
            }
            let call = match self.events.pop()? {
                Event::Call(call) => call,
                Event::Other(event) => return Some(*event),
            };
            // Output may have piled up since the call came in, and this is the last chance to refuse.
            match wire.outbox.check_room() {
                Err(busy) if self.calls.is_open(call.id) => {
                    self.act(wire, |calls, turn| calls.respond(turn, call.id, Err(busy)));
                }
                _ => return Some(ServerEvent::Call(call)),
            }
        }
    }

    pub(crate) fn poll_store(&mut self, wire: &mut Wire) -> Option<StoreOp> {
        self.flush(wire);
        self.receiver.poll_store(wire)
    }

    pub(crate) fn poll_timeout(&self, wire: &Wire) -> Option<Duration> {
        let at_once = self.needs_flush(wire).then_some(wire.now.mono);
        earliest([at_once, self.calls.poll_timeout(), self.receiver.poll_timeout(wire)])
    }

    /// Closes the open rounds of questions, and acts on whatever the store has said.
    #[inline]
    pub(crate) fn flush(&mut self, wire: &mut Wire) {
        while self.needs_flush(wire) {
            self.flush_once(&mut Turn::new(wire));
        }
    }

    pub(crate) fn only_awaits_answers(&self) -> bool {
        self.calls.are_all_asking() && self.receiver.is_idle()
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.calls.held_bytes() + self.receiver.held_bytes()
    }

    #[cfg(feature = "testing")]
    pub(crate) fn recount(&self) -> usize {
        self.calls.recount() + self.receiver.recount()
    }

    /// Whether no call, task or question is under way.
    pub(crate) fn is_idle(&self) -> bool {
        self.calls.is_idle() && self.receiver.is_idle()
    }

    #[cfg(feature = "testing")]
    pub(crate) fn leftovers(&self, wire: &Wire) -> impl Iterator<Item = &'static str> + use<> {
        let outbox = ("outbox", wire.outbox.owes_nothing() && !wire.outbox.has_output());
        let tables = self.calls.tables().into_iter().chain(self.receiver.tables()).chain([outbox]);
        tables.filter(|(_, is_empty)| !is_empty).map(|(name, _)| name)
    }

    #[inline]
    fn needs_flush(&self, wire: &Wire) -> bool {
        self.calls.has_open_round() || self.receiver.has_store_event(wire)
    }

    fn flush_once(&mut self, turn: &mut Turn<'_>) {
        self.calls.close_rounds(turn);
        self.run(turn);
        while self.receiver.take_store_event(turn) {
            self.run(turn);
        }
    }

    /// The loop: applies effects until none is left, and then starts the calls that have room.
    #[inline]
    fn run(&mut self, turn: &mut Turn<'_>) {
        while !turn.effects.is_empty() {
            self.apply_effects(turn);
        }
        self.start_calls(turn.wire);
    }

    #[inline]
    fn start_calls(&mut self, wire: &Wire) {
        while self.calls.has_queue()
            && let Some(call) = self.calls.admit(&wire.settings.limits)
        {
            self.events.push(Event::Call(call));
        }
    }

    fn apply_effects(&mut self, turn: &mut Turn<'_>) {
        for effect in mem::take(&mut turn.effects) {
            match effect {
                Effect::Event(event) => self.events.push(Event::Other(event)),
                Effect::Create { call, request, record } => {
                    let outbox = &mut turn.wire.outbox;
                    outbox.audit(&request.address, |trail, ticket| trail.keep_for_call(ticket));
                    self.receiver.create(turn.wire, call, request, record);
                }
                Effect::Change(id, op) => self.receiver.change(turn.wire, id, op),
                Effect::Report(id, report) => self.receiver.signal(id, report),
                Effect::Observed(call, record) => self.calls.observe(turn, call, &record),
                Effect::Lost(call, reason) => self.calls.end(turn, call, reason, None),
            }
        }
    }
}

impl Shrink for Incoming {
    fn shrink(&mut self) {
        self.calls.shrink();
        self.receiver.shrink();
        self.events.shrink();
    }
}
