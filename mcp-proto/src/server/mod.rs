//! The server's side.

use std::{sync::Arc, time::Duration};

pub use self::config::ServerConfig;
use self::{negotiation::Negotiation, subscriptions::Subscriptions};
use crate::{
    Answer, Ask, AskId, Call, CallError, CallId, Limits, Message, Method, Notification, Notify,
    Now, Reply, RpcError, Session, StreamId, Transmit,
    collections::earliest,
    core::{Core, Inbound},
    message::{Frame, Invalid, Lines, NO_BATCHES, Origin, Shape},
    method::{Rule, Side},
    revision::Feature,
    rpc::{Body, Key, Printable},
    session::sealed::Sealed,
    store::{StoreEvent, StoreOp},
    types::*,
    wire::{BatchId, Outbox, write_related_task},
};

mod config;
mod negotiation;
#[cfg(feature = "replay")]
mod replay;
mod subscriptions;

/// A server stops reading while this many events wait to be taken.
const MAX_EVENTS: usize = 4096;

/// A server, for clients of either era at once.
///
/// It answers the handshake, discovery, pings, subscriptions, log levels and every `tasks/*` method
/// by itself. Other requests become [`ServerEvent::Call`]s. Each call ends once: when the
/// application [responds](Self::respond), or with [`ServerEvent::Ended`]. Acting on a call that has
/// ended is an ordinary race, and does nothing. The [crate's example](crate) drives one.
#[derive(Debug)]
pub struct ServerSession {
    core: Core,
    lines: Lines,
    negotiation: Negotiation,
    /// Most clients never subscribe, and a server may keep many sessions.
    subscriptions: Option<Box<Subscriptions>>,
    /// Once input has ended, when to give up on the replies that are still owed.
    drain_by: Option<Duration>,
}

/// What a [`ServerSession`] tells the application.
#[expect(clippy::large_enum_variant, reason = "a boxed answer could not be matched in place")]
#[derive(Debug)]
#[non_exhaustive]
pub enum ServerEvent {
    /// A request to [respond](ServerSession::respond) to.
    Call(Call),
    /// What came of an [`ask`](ServerSession::ask).
    #[non_exhaustive]
    Answered {
        /// The call that asked.
        call: CallId,
        /// The question.
        ask: AskId,
        /// An answer that fits the question, or why there is none.
        answer: Result<Answer, CallError>,
    },
    /// A call is over without a response, and its questions with it. Stop working on it.
    #[non_exhaustive]
    Ended {
        /// The call.
        call: CallId,
        /// Why.
        reason: EndReason,
    },
    /// A notification that the session has no more to do with.
    Notification(Notification),
    /// The client broke a rule. Whatever reply that called for has been sent.
    #[non_exhaustive]
    PeerMisbehaved {
        /// What it did, as text that is safe to print.
        how: String,
    },
}

/// Why a call ended without a response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EndReason {
    /// The client cancelled it.
    Cancelled,
    /// Its task outlived its time, or the client never came back with the answers.
    Expired,
    /// The session closed.
    Closed,
    /// Its record could not be stored, or was given up for lost.
    StoreFailed,
    /// It is replayed, and its questions have gone out. The answers will come as a new call.
    Replaying,
}

impl ServerSession {
    /// A session that waits for its first message.
    pub fn new(config: ServerConfig) -> Self {
        let outbox = Outbox::new(&config.settings.limits, false);
        Self {
            core: Core::new(config.settings, outbox),
            lines: Lines::default(),
            negotiation: Negotiation::default(),
            subscriptions: None,
            drain_by: None,
        }
    }

    /// Whether a legacy client has opened the session with `initialize`.
    pub fn is_initialized(&self) -> bool {
        self.negotiation.legacy.is_some()
    }

    /// Whether a call has yet to end.
    pub fn is_open(&self, call: CallId) -> bool {
        self.core.is_open(call)
    }

    /// The id of the task that a call has become.
    pub fn task_id(&self, call: CallId) -> Option<String> {
        self.core.task_id(call).map(String::from)
    }

    /// Whether nothing is under way, so that dropping the session would lose nothing.
    ///
    /// With an external store, a session that is [drained](Session::is_drained) may still run tasks.
    pub fn is_idle(&self) -> bool {
        self.core.is_idle()
            && !self.subscriptions.as_deref().is_some_and(Subscriptions::has_listeners)
    }

    /// Frees the memory that is kept for the next call. Use it on a session that may wait long.
    pub fn shrink_to_fit(&mut self) {
        self.core.shrink_to_fit();
        self.subscriptions.take_if(|all| all.is_unused());
    }

    /// The tables that still hold something. None does once every call has ended and all output
    /// has been taken, whatever happened on the way. Bounded caches do not count.
    #[cfg(feature = "testing")]
    pub fn leftovers(&self) -> Vec<&'static str> {
        let has_none = self.subscriptions.as_deref().is_none_or(Subscriptions::is_empty);
        let own = crate::collections::occupied([("subscriptions", has_none)]);
        own.chain(self.core.leftovers()).collect()
    }

    /// Ends a call with its result or an error, wherever that has to go.
    pub fn respond(&mut self, now: Now, call: CallId, outcome: Result<Reply, RpcError>) {
        self.core.wire.set_time(now);
        self.core.respond(call, outcome);
    }

    /// Asks the client a question, in whichever way this call's revision and state allow.
    ///
    /// [`ServerEvent::Answered`] follows, unless the question is withdrawn or the call ends. A
    /// question that cannot be asked fails there too, and nothing is sent. Questions asked before
    /// the session is next polled, and has no event left to give, share one round trip.
    pub fn ask(&mut self, now: Now, call: CallId, ask: impl Into<Ask>) -> AskId {
        self.core.wire.set_time(now);
        self.core.ask(call, ask.into())
    }

    /// Takes a question back.
    pub fn withdraw(&mut self, now: Now, ask: AskId) {
        self.core.wire.set_time(now);
        self.core.withdraw(ask);
    }

    /// Applies a tool's `taskSupport` to a new call of it, making the call a task if both sides
    /// allow. If the call must be refused, this returns the error to respond with.
    pub fn apply_task_support(
        &mut self,
        now: Now,
        call: CallId,
        support: &TaskSupport,
    ) -> Result<(), RpcError> {
        self.core.wire.set_time(now);
        self.core.apply_task_support(call, support)
    }

    /// Makes a call a task, at any point in its life, and returns the task's id.
    ///
    /// That needs a modern caller that declared the extension, or a 2025-11-25 caller that asked
    /// for a task. Otherwise it fails, and the call goes on as it was.
    pub fn start_task(&mut self, now: Now, call: CallId) -> Result<String, CallError> {
        self.core.wire.set_time(now);
        self.core.start_task(call).map(String::from)
    }

    /// Sets the status message of a call's task, if it has one.
    pub fn set_task_message(&mut self, now: Now, call: CallId, message: impl Into<String>) {
        self.core.wire.set_time(now);
        self.core.set_task_message(call, message.into());
    }

    /// Reports progress, if it has risen and the caller asked for it. A modern task cannot carry
    /// progress, so there its message becomes the task's status message.
    pub fn progress(&mut self, now: Now, call: CallId, progress: impl Into<Progress>) {
        self.core.wire.set_time(now);
        self.core.progress(call, progress.into());
    }

    /// Sends a log message, if the caller wants its level. A legacy client wants `info` and above
    /// until it says otherwise; a modern one wants none unless its request names a level.
    pub fn log(&mut self, call: CallId, message: LogMessage) {
        self.core.log(call, message);
    }

    /// Sends a notification of the application's own, with a call or else to a legacy client.
    pub fn notify(
        &mut self,
        call: Option<CallId>,
        notification: &Notification,
    ) -> Result<(), CallError> {
        let (peer, stream) = match (call, &self.negotiation.legacy) {
            (Some(call), _) => self.core.audience(call).ok_or(CallError::Cancelled)?,
            (None, Some(peer)) => (peer.clone(), StreamId::MAIN),
            (None, None) => {
                return Err(CallError::InvalidRequest(
                    "only a legacy client can be told unasked".into(),
                ));
            }
        };
        Rule::check(
            &notification.method,
            Side::Server,
            peer.revision,
            &self.core.wire.settings.capabilities,
        )?;
        self.core.wire.outbox.notify_raw(
            stream,
            notification,
            call.and_then(|call| self.core.task_id(call)),
        )
    }

    /// Announces that the URL elicitation with this id is done, if it was sent to this client.
    pub fn complete_elicitation(&mut self, elicitation_id: &str) {
        let Some(task) = self.core.forget_elicitation(elicitation_id) else { return };
        self.core.wire.outbox.notify(StreamId::MAIN, ElicitationComplete::NAME, |out| {
            out.put("elicitationId", elicitation_id);
            if let Some(task) = task {
                out.nest(Key::Meta.name(), |meta| write_related_task(meta, task));
            }
        });
    }

    /// Ends the session now. Every request that is owed a reply gets an error, and subscriptions
    /// end. Tasks and parked calls go on, for other sessions that share the store.
    pub fn close(&mut self, now: Now) {
        self.core.wire.set_time(now);
        self.drain_by = None;
        self.end_subscriptions();
        self.core.close(&shutting_down());
    }

    /// Like [`Self::close`], and also fails the tasks and parked calls that run here.
    pub fn shut_down(&mut self, now: Now) {
        self.close(now);
        self.core.abandon_all(&shutting_down());
    }

    /// The next operation for an [external store](ServerConfig::external_store).
    pub fn poll_store(&mut self) -> Option<StoreOp> {
        self.core.flush();
        self.core.records.poll_op()
    }

    /// Takes a reply or a notice from an external store.
    pub fn handle_store(&mut self, now: Now, event: StoreEvent) {
        self.core.wire.set_time(now);
        self.core.records.handle(self.core.wire.now, event);
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.core.input_ended
    }

    pub(crate) fn is_sending(&self, stream: StreamId) -> bool {
        self.core.wire.outbox.is_open(stream)
    }

    pub(crate) fn legacy_has(&self, feature: Feature) -> bool {
        self.negotiation.legacy.as_ref().is_some_and(|client| client.revision.has(feature))
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.core.wire.settings.limits
    }

    pub(crate) fn ask_on_main(&mut self, on: bool) {
        self.core.ask_on_main = on;
    }

    fn handle_frame(
        &mut self,
        frame: Frame,
        stream: StreamId,
        batch: Option<BatchId>,
        origin: Origin,
    ) {
        match frame {
            Frame::Request { id, method, params } => {
                let address = self.core.wire.outbox.owe(id, stream, batch);
                // Any request that is let in could keep its batch from being sent.
                if batch.is_some()
                    && let Err(busy) = self.core.wire.outbox.check_room(stream)
                {
                    return self.core.wire.outbox.reply_error(&address, &busy);
                }
                match self.negotiate(address, method, params, origin) {
                    Ok(Some(request)) => self.dispatch(request),
                    Ok(None) => {}
                    Err((address, error)) => self.core.wire.outbox.reply_error(&address, &error),
                }
            }
            Frame::Notification { method, params } => self.handle_notification(method, params),
            Frame::Response { id, result } => {
                // A response to nothing is what a withdrawn question leaves behind.
                if let Some(id) = id.and_then(|id| id.as_ours()) {
                    self.core.handle_response(id, result.map_err(CallError::Rpc));
                }
            }
            Frame::Batch(frames) if self.legacy_has(Feature::Batches) => {
                let batch = self.core.wire.outbox.begin_batch(stream);
                for frame in frames {
                    self.handle_frame(frame, stream, Some(batch), origin.clone());
                }
                self.core.wire.outbox.release_batch(batch);
            }
            Frame::Batch(frames) => {
                let error = RpcError::invalid_request(NO_BATCHES);
                for id in frames.iter().filter_map(Frame::answers) {
                    self.core
                        .handle_response(id, Err(CallError::PeerMisbehaved(NO_BATCHES.into())));
                }
                self.misbehaved(NO_BATCHES);
                self.core.wire.outbox.reply_unaddressed(stream, None, &error);
            }
            Frame::Invalid(invalid) => self.handle_invalid(invalid, stream, batch),
        }
    }

    fn dispatch(&mut self, request: Arc<Inbound>) {
        let outcome = match &*request.method {
            Ping::NAME => Ok(()),
            SetLevel::NAME => {
                request.parse().map(|SetLevel { level, .. }| self.core.log_level = level)
            }
            Subscribe::NAME | Unsubscribe::NAME => self.set_subscribed(&request),
            Discover::NAME => return self.discover(&request),
            Listen::NAME => return self.listen(request),
            _ => return self.core.handle_request(request),
        };
        self.core.reply(&request, outcome.map(|()| EmptyResult::new().into()), None);
    }

    fn handle_notification(&mut self, method: std::borrow::Cow<'static, str>, params: Body) {
        let notification = Notification { method, params: params.into_json() };
        match &*notification.method {
            Cancelled::NAME => match notification.parse::<Cancelled>() {
                Some(cancelled) if self.cancel_subscription(&cancelled.request_id) => {}
                Some(cancelled) => self.core.handle_cancelled(&cancelled.request_id),
                None => self.misbehaved("a cancellation names no request"),
            },
            // Our questions carry no progress token.
            Progress::NAME => {}
            _ => self.core.events.push(ServerEvent::Notification(notification)),
        }
    }

    fn handle_invalid(
        &mut self,
        Invalid { id, shape, error, .. }: Invalid,
        stream: StreamId,
        batch: Option<BatchId>,
    ) {
        self.misbehaved(&error.message);
        match (shape, id) {
            (Shape::Response | Shape::Empty, id) => {
                if let Some(id) = id.and_then(|id| id.as_ours()) {
                    self.core.handle_response(
                        id,
                        Err(CallError::malformed("the response", &error.message)),
                    );
                }
            }
            (Shape::Request | Shape::Bare | Shape::Fragment | Shape::Unclear, Some(id)) => {
                let address = self.core.wire.outbox.owe(id, stream, batch);
                return self.core.wire.outbox.reply_error(&address, &error);
            }
            (Shape::Request | Shape::Bare | Shape::Fragment | Shape::Unclear, None) => {
                return self.core.wire.outbox.reply_unaddressed(stream, batch, &error);
            }
            (Shape::Notification, _) => {}
        }
        // A stream of its own is an exchange that expects a verdict, even on these.
        if stream != StreamId::MAIN && batch.is_none() {
            self.core.wire.outbox.reply_unaddressed(stream, None, &error);
        }
    }

    fn misbehaved(&mut self, how: &str) {
        if self.core.events.len() < MAX_EVENTS {
            self.core.events.push(ServerEvent::PeerMisbehaved { how: Printable(how).to_string() });
        }
    }
}

impl Sealed for ServerSession {}

impl Session for ServerSession {
    type Event = ServerEvent;

    fn handle_bytes(&mut self, now: Now, mut bytes: &[u8]) {
        while let Some(message) = self.lines.next(&mut bytes, &self.core.wire.settings.limits) {
            self.handle_message(now, StreamId::MAIN, message);
        }
    }

    fn handle_message(&mut self, now: Now, stream: StreamId, message: Message) {
        self.core.wire.set_time(now);
        if !self.core.input_ended {
            self.handle_frame(message.frame, stream, None, message.origin);
        }
    }

    fn handle_stream_closed(&mut self, now: Now, stream: StreamId) {
        self.core.wire.set_time(now);
        if stream != StreamId::MAIN {
            self.drop_subscriptions_on(stream);
            return self.core.handle_stream_closed(stream);
        }
        if let Some(last) = self.lines.finish(&self.core.wire.settings.limits) {
            self.handle_message(now, stream, last);
        }
        if !self.core.input_ended {
            self.drain_by =
                Some(self.core.wire.now.after(self.core.wire.settings.limits.drain_timeout));
            self.end_subscriptions();
            self.core.end_input();
        }
    }

    fn handle_timeout(&mut self, now: Now) {
        self.core.wire.set_time(now);
        if self.drain_by.is_some_and(|at| at <= self.core.wire.now.mono) {
            self.close(now);
        }
        self.core.handle_timeout();
    }

    fn poll_event(&mut self) -> Option<ServerEvent> {
        self.core.poll_event()
    }

    fn poll_ready(&mut self) -> Option<StreamId> {
        self.core.flush();
        self.core.wire.outbox.poll_ready()
    }

    fn poll_transmit(&mut self, stream: StreamId, out: &mut Vec<u8>) -> Option<Transmit> {
        self.core.flush();
        self.core.wire.outbox.poll_transmit(stream, out)
    }

    fn poll_timeout(&self) -> Option<Duration> {
        let drain_by = self.drain_by.filter(|_| !self.core.wire.outbox.owes_nothing());
        earliest([drain_by, self.core.poll_timeout()])
    }

    fn wants_read(&self) -> bool {
        !self.core.input_ended
            && !self.core.wire.outbox.is_backed_up(StreamId::MAIN)
            && self.core.events.len() < MAX_EVENTS
    }

    fn is_drained(&self) -> bool {
        self.core.input_ended
            && self.core.wire.outbox.owes_nothing()
            && !self.core.wire.outbox.has_output()
    }
}

fn shutting_down() -> RpcError {
    RpcError::internal("the server shut down before the call had finished")
}
