//! The server's side.

use std::{sync::Arc, time::Duration};

pub use self::config::ServerConfig;
use self::{negotiation::Negotiation, subscribing::Subscribing, subscriptions::Subscriptions};
use crate::{
    Ask, AskId, AuditEntry, Call, CallError, CallId, Change, Limits, Message, Method, Notification,
    Notify, Now, Peer, Reply, RpcError, ServerEvent, Session, StreamId, Takes, ToolRules,
    ToolStart, Transmit, User,
    budget::Busy,
    collections::{Shrink, earliest},
    dialect::Scope,
    incoming::{Calls, Inbound, Incoming, Turn},
    message::{Frame, Invalid, Lines, NO_BATCHES, Origin, Shape},
    method::Side,
    revision::Feature,
    rpc::{Body, Key, Printable},
    session::sealed::Sealed,
    store::{StoreEvent, StoreOp},
    types::*,
    wire::{BatchId, Wire, write_related_task},
};

mod config;
mod negotiation;
#[cfg(feature = "replay")]
mod replay;
mod resuming;
mod subscribing;
mod subscriptions;

/// A server stops reading while this many events wait to be taken.
const MAX_EVENTS: usize = 4096;
/// How much output may wait on a stream that [has room](ServerSession::has_room).
const ROOM: usize = 16 << 10;

/// A server, for clients of either era at once.
///
/// It answers the handshake, discovery, pings, log levels and every `tasks/*` method by itself, and
/// keeps subscriptions. Other requests become [`ServerEvent::Call`]s, and so does a
/// [read](crate::Call::is_subscribing) of each resource that is subscribed to. Each call ends once: when the
/// application [responds](Self::respond), or with [`ServerEvent::Ended`]. Acting on a call that has
/// ended is an ordinary race, and does nothing. The [crate's example](crate) drives one.
#[derive(Debug)]
pub struct ServerSession {
    wire: Wire,
    lines: Lines,
    negotiation: Negotiation,
    incoming: Incoming,
    /// Most clients never subscribe, and a server may keep many sessions.
    subscriptions: Option<Box<Subscriptions>>,
    user: User,
    /// Once input has ended, when to give up on the replies that are still owed.
    drain_by: Option<Duration>,
}

impl ServerSession {
    /// A session that waits for its first message.
    pub fn new(config: ServerConfig) -> Self {
        Self {
            wire: Wire::new(config.settings, false),
            lines: Lines::default(),
            negotiation: Negotiation::default(),
            incoming: Incoming::default(),
            subscriptions: None,
            user: User::default(),
            drain_by: None,
        }
    }

    /// Says who the client is: the sender of [bytes](Session::handle_bytes), and the one who is
    /// told of changes. A [`Message`] names its own sender.
    pub fn set_user(&mut self, user: User) {
        self.user = user;
    }

    /// The user that was last [set](Self::set_user). Over HTTP, that of the latest request.
    pub fn user(&self) -> &User {
        &self.user
    }

    /// Whether a legacy client has opened the session with `initialize`.
    pub fn is_initialized(&self) -> bool {
        self.negotiation.legacy_client().is_some()
    }

    /// The client that has opened the session with `initialize`, if one has.
    pub fn legacy_client(&self) -> Option<&Peer> {
        self.negotiation.legacy_client()
    }

    /// Whether a call has yet to end.
    pub fn is_open(&self, call: CallId) -> bool {
        self.incoming.calls().is_open(call)
    }

    /// The id of the task that a call has become.
    pub fn task_id(&self, call: CallId) -> Option<String> {
        self.incoming.calls().task_id(call).map(String::from)
    }

    /// What the caller takes besides its result, for a proxy to ask of the server behind it.
    pub fn takes(&self, call: &Call) -> Takes {
        let Inbound { peer, rule, dialect, log_level, .. } = &*call.request;
        let (chosen, default) = match dialect.scope {
            Scope::Session => (self.wire.log_level, Some(self.wire.session_log_level())),
            Scope::Request => (*log_level, None),
        };
        Takes::new(peer, rule.rounds, chosen, default)
    }

    /// Whether the client has subscribed to a resource, or may be about to.
    pub fn is_subscribed(&self, uri: &str) -> bool {
        self.subscriptions.as_deref().is_some_and(|all| all.has_resource(uri))
            || self.incoming.calls().has_subscribing()
    }

    /// Whether nothing is under way, so that dropping the session would lose nothing.
    ///
    /// With an external store, a session that is [drained](Session::is_drained) may still run tasks.
    pub fn is_idle(&self) -> bool {
        self.incoming.is_idle()
            && !self.subscriptions.as_deref().is_some_and(Subscriptions::has_listeners)
    }

    /// Roughly what it holds, for a [budget](crate::budget). Tasks and parked calls are left out,
    /// since the store charges those with their records.
    pub fn held_bytes(&self) -> usize {
        self.own_bytes() + self.incoming.held_bytes() + self.wire.outbox.held_bytes()
    }

    /// [`Self::held_bytes`], from a look at every call and stream instead of the running sums.
    #[cfg(feature = "testing")]
    pub fn recount(&self) -> usize {
        self.own_bytes() + self.incoming.recount() + self.wire.outbox.recount()
    }

    /// Whether [closing](Self::close) would end a call. Tasks and parked calls would go on.
    pub fn has_direct_calls(&self) -> bool {
        self.incoming.calls().has_direct()
    }

    /// Whether all that is under way is questions that have gone out, if anything.
    pub fn only_awaits_answers(&self) -> bool {
        self.incoming.only_awaits_answers() && self.wire.outbox.held_bytes() == 0
    }

    /// Frees the memory that is kept for the next call. Use it on a session that may wait long.
    pub fn shrink_to_fit(&mut self) {
        self.wire.outbox.shrink();
        self.incoming.shrink();
        self.subscriptions.take_if(|all| all.is_unused());
    }

    /// The tables that still hold something. None does once every call has ended and all output
    /// has been taken, whatever happened on the way. Bounded caches do not count.
    #[cfg(feature = "testing")]
    pub fn leftovers(&self) -> Vec<&'static str> {
        let has_none = self.subscriptions.as_deref().is_none_or(Subscriptions::is_empty);
        let is_audited = self.wire.outbox.trail.as_ref().is_none_or(|trail| !trail.has_open());
        let own =
            crate::collections::occupied([("subscriptions", has_none), ("trail", is_audited)]);
        own.chain(self.incoming.leftovers(&self.wire)).collect()
    }

    /// Ends a call with its result or an error, wherever that has to go.
    pub fn respond(&mut self, now: Now, call: CallId, outcome: Result<Reply, RpcError>) {
        self.respond_within(now, call, outcome, |_| Ok(()));
    }

    /// Like [`Self::respond`], but a plain call's result that is not [small](crate::budget::SMALL) is
    /// sent only if `grant` has room for its bytes. Otherwise the caller is told why it is lost.
    pub fn respond_within(
        &mut self,
        now: Now,
        call: CallId,
        outcome: Result<Reply, RpcError>,
        mut grant: impl FnMut(usize) -> Result<(), Busy>,
    ) {
        if self.incoming.calls().is_subscribing(call) {
            self.wire.set_time(now);
            return self.subscribing().finish_read(call, outcome.err());
        }
        self.act(now, |calls, turn| calls.respond_within(turn, call, outcome, &mut grant));
    }

    /// Asks the client a question, in whichever way this call's revision and state allow.
    ///
    /// [`ServerEvent::Answered`] follows, unless the question is withdrawn or the call ends. A
    /// question that cannot be asked fails there too, and nothing is sent. Questions asked before
    /// the session is next polled, and has no event left to give, share one round trip.
    pub fn ask(&mut self, now: Now, call: CallId, ask: impl Into<Ask>) -> AskId {
        self.act(now, |calls, turn| calls.ask(turn, call, ask.into()))
    }

    /// Takes a question back.
    pub fn withdraw(&mut self, now: Now, ask: AskId) {
        self.wire.set_time(now);
        self.incoming.withdraw(&mut self.wire, ask);
    }

    /// Applies all of a tool's rules to a new call of it, and says when its handler may start. If
    /// the call must be refused, this returns the error to respond with.
    pub fn start_tool(
        &mut self,
        now: Now,
        call: CallId,
        rules: &ToolRules,
    ) -> Result<ToolStart, RpcError> {
        self.act(now, |calls, turn| calls.start_tool(turn, call, rules))
    }

    /// Applies a tool's `taskSupport` to a new call of it, making the call a task if both sides
    /// allow. If the call must be refused, this returns the error to respond with.
    pub fn apply_task_support(
        &mut self,
        now: Now,
        call: CallId,
        support: &TaskSupport,
    ) -> Result<(), RpcError> {
        self.act(now, |calls, turn| calls.apply_task_support(turn, call, support))
    }

    /// Makes a call a task, at any point in its life, and returns the task's id.
    ///
    /// That needs a modern caller that declared the extension, or a 2025-11-25 caller that asked
    /// for a task. Otherwise it fails, and the call goes on as it was.
    pub fn start_task(&mut self, now: Now, call: CallId) -> Result<String, CallError> {
        self.act(now, |calls, turn| calls.start_task(turn, call)).map(String::from)
    }

    /// Sets the status message of a call's task, if it has one.
    pub fn set_task_message(&mut self, now: Now, call: CallId, message: impl Into<String>) {
        self.act(now, |calls, turn| calls.set_task_message(turn, call, message.into()));
    }

    /// Reports progress, if it has risen and the caller asked for it. A modern task cannot carry
    /// progress, so there its message becomes the task's status message.
    pub fn progress(&mut self, now: Now, call: CallId, progress: impl Into<Progress>) {
        let stream = self.incoming.audience(call);
        self.act(now, |calls, turn| calls.progress(turn, call, stream, progress.into()));
    }

    /// Sends a log message, if the caller wants its level. A legacy client wants `info` and above
    /// until it says otherwise; a modern one wants none unless its request names a level.
    pub fn log(&mut self, call: CallId, message: LogMessage) {
        let stream = self.incoming.audience(call);
        self.act(self.wire.now, |calls, turn| calls.log(turn, call, stream, message));
    }

    /// Sends an extension's notification or a custom one, with a call or else to a legacy client.
    /// It fails if the output [is backed up](Limits::max_backlog_bytes): see [`Self::has_room`].
    pub fn notify(
        &mut self,
        call: Option<CallId>,
        notification: &Notification,
    ) -> Result<(), CallError> {
        if let Some(call) = call {
            let stream = self.incoming.audience(call);
            return self
                .act(self.wire.now, |calls, turn| calls.notify(turn, call, stream, notification));
        }
        let why = "only a legacy client can be told unasked";
        let client = self.negotiation.legacy_client();
        let client = client.ok_or_else(|| CallError::InvalidRequest(why.into()))?;
        _ = self.wire.check_notification(notification, Side::Server, client)?;
        self.wire.outbox.check_backlog(StreamId::MAIN)?;
        self.wire.outbox.notify_raw(StreamId::MAIN, notification, None, None);
        Ok(())
    }

    /// Whether little of the output waits where a call's notifications go. A sender that waits for
    /// this holds little for a client that does not read. It changes when output is taken.
    pub fn has_room(&self, call: CallId) -> bool {
        let room = ROOM.min(self.wire.settings.limits.max_backlog_bytes);
        self.incoming.audience(call).is_none_or(|stream| self.wire.outbox.backlog(stream) <= room)
    }

    /// Whether so much waits there that [`Self::notify`] would fail.
    pub fn is_backed_up(&self, call: CallId) -> bool {
        self.incoming.audience(call).is_some_and(|stream| self.wire.outbox.is_backed_up(stream))
    }

    /// Passes on a log message or another notification that a proxy has got, with a call or else to
    /// a legacy client. A log message that the client does not take is dropped.
    pub fn relay(
        &mut self,
        call: Option<CallId>,
        notification: &Notification,
    ) -> Result<(), CallError> {
        match (notification.parse::<LogMessage>(), call) {
            (Some(message), Some(call)) => self.log(call, message),
            (Some(message), None) if message.level < self.wire.session_log_level() => {}
            _ => return self.notify(call, notification),
        }
        Ok(())
    }

    /// Tells those who have subscribed to `change`, if the server declared that it would.
    pub fn publish(&mut self, change: &Change) {
        let none = Subscriptions::default();
        let subscriptions = self.subscriptions.as_deref().unwrap_or(&none);
        subscriptions.publish(&mut self.wire, change, self.negotiation.legacy_client());
    }

    /// [Publishes](Self::publish) a change of every list, those of extensions too.
    pub fn publish_lists(&mut self) {
        let rules = self.wire.settings.methods.extensions().iter().flat_map(|spec| spec.rules());
        let topics = rules.filter_map(|rule| rule.listed()?.list_topic());
        for change in topics.fold(SubscriptionFilter::lists(), SubscriptionFilter::topic).changes()
        {
            self.publish(&change);
        }
    }

    /// Announces that the URL elicitation with this id is done, if it was sent to this client.
    pub fn complete_elicitation(&mut self, elicitation_id: &str) {
        let noted = self.act(self.wire.now, |calls, _| calls.elicitations.forget(elicitation_id));
        let Some(task) = noted else { return };
        self.wire.outbox.notify(StreamId::MAIN, ElicitationComplete::NAME, |out| {
            out.put("elicitationId", elicitation_id);
            if let Some(task) = task {
                out.nest(Key::Meta.name(), |meta| write_related_task(meta, task));
            }
        });
    }

    /// Ends the session now. Every request that is owed a reply gets an error, and subscriptions
    /// end. Tasks and parked calls go on, for other sessions that share the store.
    pub fn close(&mut self, now: Now) {
        self.wire.set_time(now);
        self.drain_by = None;
        self.subscribing().end_all();
        self.incoming.close(&mut self.wire, &shutting_down());
    }

    /// Like [`Self::close`], and also [abandons](Self::abandon) the tasks and parked calls that run here.
    pub fn shut_down(&mut self, now: Now) {
        self.close(now);
        self.act(now, |calls, turn| calls.abandon_all(turn, &shutting_down()));
    }

    /// The next operation for an [external store](ServerConfig::external_store).
    pub fn poll_store(&mut self) -> Option<StoreOp> {
        self.incoming.poll_store(&mut self.wire)
    }

    /// Takes a reply or a notice from an external store.
    pub fn handle_store(&mut self, now: Now, event: StoreEvent) {
        self.wire.set_time(now);
        self.incoming.handle_store(&self.wire, event);
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.wire.input_ended
    }

    pub(crate) fn is_sending(&self, stream: StreamId) -> bool {
        self.wire.outbox.is_open(stream)
    }

    pub(crate) fn legacy_has(&self, feature: Feature) -> bool {
        self.negotiation.legacy_client().is_some_and(|client| client.revision.has(feature))
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.wire.settings.limits
    }

    /// When its user's credentials expire, on the clock of timeouts.
    pub(crate) fn user_expiry(&self) -> Option<Duration> {
        Some(self.wire.now.after(self.user.expiry()?.saturating_sub(self.wire.now.unix)))
    }

    pub(crate) fn ask_on_main(&mut self, on: bool) {
        self.wire.ask_on_main = on;
    }

    fn own_bytes(&self) -> usize {
        let subscriptions = self.subscriptions.as_deref().map_or(0, Subscriptions::held_bytes);
        self.lines.held_bytes() + self.negotiation.held_bytes() + subscriptions
    }

    #[inline]
    fn act<T>(&mut self, now: Now, verb: impl FnOnce(&mut Calls, &mut Turn<'_>) -> T) -> T {
        self.wire.set_time(now);
        self.incoming.act(&mut self.wire, verb)
    }

    fn subscribing(&mut self) -> Subscribing<'_> {
        let Self { wire, incoming, subscriptions, .. } = self;
        Subscribing { wire, incoming, subscriptions }
    }

    #[inline]
    fn handle_line(&mut self, frame: Frame) {
        if !self.wire.input_ended {
            let origin = Origin { user: self.user.clone(), ..Origin::default() };
            self.handle_frame(frame, StreamId::MAIN, None, origin);
        }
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
                let mut address = self.wire.outbox.owe(id, stream, batch);
                self.wire.outbox.open_entry(self.wire.now, &mut address, |id| {
                    AuditEntry::new(&origin.user, id, method.clone(), &params)
                });
                // Any request that is let in could keep its batch from being sent.
                if batch.is_some()
                    && let Err(busy) = self.wire.outbox.check_room()
                {
                    return self.wire.outbox.reply_error(&address, &busy);
                }
                let wire = &mut self.wire;
                if let Some(request) =
                    self.negotiation.handle_request(wire, address, method, params, origin)
                {
                    self.dispatch(request);
                }
            }
            Frame::Notification { method, params } => self.handle_notification(method, params),
            Frame::Response { id, result } => {
                // A response to nothing is what a withdrawn question leaves behind.
                if let Some(id) = id.and_then(|id| id.as_ours()) {
                    self.incoming.handle_response(
                        &mut self.wire,
                        id,
                        result.map_err(CallError::Rpc),
                    );
                }
            }
            Frame::Batch(frames) if self.legacy_has(Feature::Batches) => {
                let batch = self.wire.outbox.begin_batch(stream);
                for frame in frames {
                    self.handle_frame(frame, stream, Some(batch), origin.clone());
                }
                self.wire.outbox.release_batch(batch);
            }
            Frame::Batch(frames) => {
                let error = RpcError::invalid_request(NO_BATCHES);
                for id in frames.iter().filter_map(Frame::answers) {
                    self.incoming.handle_response(
                        &mut self.wire,
                        id,
                        Err(CallError::PeerMisbehaved(NO_BATCHES.into())),
                    );
                }
                self.misbehaved(NO_BATCHES);
                self.wire.outbox.reply_unaddressed(stream, None, &error);
            }
            Frame::Invalid(invalid) => self.handle_invalid(invalid, stream, batch, origin.user),
        }
    }

    fn dispatch(&mut self, request: Arc<Inbound>) {
        self.wire.outbox.audit(&request.address, |trail, ticket| {
            if let Some(entry) = trail.entry(ticket) {
                entry.revision = Some(request.peer.revision);
                entry.is_continuation = request.is_retry();
                entry.rule = request.rule;
            }
        });
        let outcome = match &*request.method {
            Ping::NAME => Ok(()),
            SetLevel::NAME => {
                request.parse().map(|SetLevel { level, .. }| self.wire.log_level = Some(level))
            }
            Subscribe::NAME | Listen::NAME => return self.subscribing().open(request),
            Unsubscribe::NAME => request.check_params().map(|()| {
                self.subscribing().unsubscribe(&request.target().unwrap_or_default());
            }),
            Discover::NAME => {
                let result = negotiation::discovery(&self.wire.settings, request.peer.revision);
                return request.reply(&mut self.wire, Ok(result), None);
            }
            _ => return self.incoming.handle_request(&mut self.wire, request),
        };
        request.reply(&mut self.wire, outcome.map(|()| EmptyResult::new().into()), None);
    }

    fn handle_notification(&mut self, method: std::borrow::Cow<'static, str>, params: Body) {
        let notification = Notification { method, params: params.into_json() };
        match &*notification.method {
            Cancelled::NAME => match notification.parse::<Cancelled>() {
                Some(cancelled) if self.subscribing().cancel(&cancelled.request_id) => {}
                Some(cancelled) => {
                    self.incoming.handle_cancelled(&mut self.wire, &cancelled.request_id)
                }
                None => self.misbehaved("a cancellation names no request"),
            },
            // Our questions carry no progress token.
            Progress::NAME => {}
            _ => self.incoming.push_event(ServerEvent::Notification(notification)),
        }
    }

    fn handle_invalid(
        &mut self,
        Invalid { id, shape, error, .. }: Invalid,
        stream: StreamId,
        batch: Option<BatchId>,
        user: User,
    ) {
        self.misbehaved(&error.message);
        match (shape, id) {
            (Shape::Response | Shape::Empty, id) => {
                if let Some(id) = id.and_then(|id| id.as_ours()) {
                    self.incoming.handle_response(
                        &mut self.wire,
                        id,
                        Err(CallError::malformed("the response", &error.message)),
                    );
                }
            }
            (Shape::Request | Shape::Bare | Shape::Fragment | Shape::Unclear, Some(id)) => {
                let mut address = self.wire.outbox.owe(id, stream, batch);
                self.wire.outbox.open_entry(self.wire.now, &mut address, |id| {
                    AuditEntry::new(&user, id, "".into(), &Body::default())
                });
                return self.wire.outbox.reply_error(&address, &error);
            }
            (Shape::Request | Shape::Bare | Shape::Fragment | Shape::Unclear, None) => {
                return self.wire.outbox.reply_unaddressed(stream, batch, &error);
            }
            (Shape::Notification, _) => {}
        }
        // A stream of its own is an exchange that expects a verdict, even on these.
        if stream != StreamId::MAIN && batch.is_none() {
            self.wire.outbox.reply_unaddressed(stream, None, &error);
        }
    }

    #[inline(never)]
    fn poll_event_or_audit(&mut self) -> Option<ServerEvent> {
        if let Some(event) = self.incoming.poll_event(&mut self.wire) {
            return Some(event);
        }
        let mut entry = self.wire.outbox.trail.as_mut()?.poll(self.wire.now)?;
        entry.revision = entry.revision.or(self.negotiation.legacy_client().map(|it| it.revision));
        Some(ServerEvent::Audit(entry.into()))
    }

    fn misbehaved(&mut self, how: &str) {
        if self.incoming.waiting_events() < MAX_EVENTS {
            self.incoming
                .push_event(ServerEvent::PeerMisbehaved { how: Printable(how).to_string() });
        }
    }
}

impl Sealed for ServerSession {}

impl Session for ServerSession {
    type Event = ServerEvent;

    fn handle_bytes(&mut self, now: Now, mut bytes: &[u8]) {
        self.wire.set_time(now);
        while let Some(frame) = self.lines.next(&mut bytes, &self.wire.settings.limits) {
            self.handle_line(frame);
        }
    }

    fn handle_message(&mut self, now: Now, stream: StreamId, message: Message) {
        self.wire.set_time(now);
        if !self.wire.input_ended {
            self.handle_frame(message.frame, stream, None, message.origin);
        }
    }

    fn handle_stream_closed(&mut self, now: Now, stream: StreamId) {
        self.wire.set_time(now);
        if stream != StreamId::MAIN {
            self.subscribing().cancel_on(stream);
            return self.incoming.handle_stream_closed(&mut self.wire, stream);
        }
        if let Some(last) = self.lines.finish(&self.wire.settings.limits) {
            self.handle_line(last);
        }
        if !self.wire.input_ended {
            self.drain_by = Some(self.wire.now.after(self.wire.settings.limits.drain_timeout));
            self.subscribing().end_all();
            self.wire.input_ended = true;
            self.act(now, Calls::handle_input_ended);
        }
    }

    fn handle_timeout(&mut self, now: Now) {
        self.wire.set_time(now);
        if self.drain_by.is_some_and(|at| at <= self.wire.now.mono) {
            self.close(now);
        }
        self.incoming.handle_timeout(&mut self.wire);
    }

    fn poll_event(&mut self) -> Option<ServerEvent> {
        // Without a trail the event is written in place, which saves every call a copy.
        match self.wire.outbox.trail {
            None => self.incoming.poll_event(&mut self.wire),
            Some(_) => self.poll_event_or_audit(),
        }
    }

    fn poll_ready(&mut self) -> Option<StreamId> {
        self.incoming.flush(&mut self.wire);
        self.wire.outbox.poll_ready()
    }

    fn poll_transmit(&mut self, stream: StreamId, out: &mut Vec<u8>) -> Option<Transmit> {
        self.incoming.flush(&mut self.wire);
        self.wire.outbox.poll_transmit(stream, out)
    }

    fn poll_timeout(&self) -> Option<Duration> {
        let drain_by = self.drain_by.filter(|_| !self.wire.outbox.owes_nothing());
        earliest([drain_by, self.incoming.poll_timeout(&self.wire)])
    }

    fn wants_read(&self) -> bool {
        !self.wire.input_ended
            && !self.wire.outbox.is_backed_up(StreamId::MAIN)
            && self.incoming.waiting_events() < MAX_EVENTS
            && self.wire.outbox.trail.as_ref().is_none_or(|trail| trail.backlog() < MAX_EVENTS)
    }

    fn is_drained(&self) -> bool {
        self.wire.input_ended && self.wire.outbox.owes_nothing() && !self.wire.outbox.has_output()
    }
}

fn shutting_down() -> RpcError {
    RpcError::internal("the server shut down before the call had finished")
}
