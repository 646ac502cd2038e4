//! The client's side.

use std::{borrow::Cow, collections::VecDeque, sync::Arc, time::Duration};

use self::{
    calls::Outgoing,
    clock::Pauses,
    freshness::{Changes, List},
    handshake::Phase,
    inputs::Inputs,
    lost::LostReplies,
    subscriptions::Subscriptions,
    tasks::Tasks,
    tools::Tools,
};
pub use self::{
    config::ClientConfig,
    event::ClientEvent,
    freshness::Freshness,
    inputs::InputId,
    request::{Request, Response, TaskMode},
};
use crate::{
    CallError, CallId, Change, Message, Method, Notification, Notify, Now, Peer, RequestId,
    RpcError, Session, StreamId, Transmit,
    collections::{IdMap, Table, Timers, earliest},
    incoming::{Elicitations, Incoming},
    message::{Embedded, Frame, Invalid, Lines, NO_BATCHES, Shape},
    method::{Rule, Side},
    revision::Feature,
    rpc::{Body, Key, Printable, Quoted},
    session::sealed::Sealed,
    types::*,
    wire::{BatchId, Wire},
};

mod calls;
mod clock;
mod config;
mod deadlines;
mod event;
mod freshness;
mod handshake;
mod inputs;
mod lost;
mod pages;
mod request;
mod results;
mod sign_in;
mod streams;
mod subscriptions;
mod tasks;
mod tools;

/// A client always reads, so beyond this many waiting events it drops those that end nothing.
const MAX_EVENTS: usize = 16_384;

/// A client, which finds its server's era by itself.
///
/// A call is whatever it takes to get one result: the session follows rounds of questions, pages
/// and tasks under one [`CallId`], and ends it with exactly one [`ClientEvent::Done`].
///
/// ```
/// use mcp_proto::{ClientEvent, ClientSession, Now, Request, Session, StreamId, types::*};
///
/// /// One turn of a driver's loop: takes what was read, and gives what to write.
/// fn drive(client: &mut ClientSession, now: Now, input: &[u8]) -> Vec<u8> {
///     client.handle_bytes(now, input);
///     if client.poll_timeout().is_some_and(|at| at <= now.mono) {
///         client.handle_timeout(now);
///     }
///     while let Some(event) = client.poll_event() {
///         match event {
///             ClientEvent::Ready(_) => _ = client.request(now, Request::call_tool("work", &())),
///             ClientEvent::Input { input, .. } => _ = client.answer(now, input, ElicitResult::decline()),
///             ClientEvent::Done { result, .. } => println!("{result:?}"),
///             _ => {}
///         }
///     }
///     let mut output = Vec::new();
///     client.poll_transmit(StreamId::MAIN, &mut output);
///     output
/// }
///
/// # let entropy = mcp_proto::Entropy::new(|bytes| bytes.fill(7));
/// let config = mcp_proto::ClientConfig::new(Implementation::new("agent", "1.0"), entropy);
/// let mut client = ClientSession::new(Now::default(), config);
/// let probe = String::from_utf8(drive(&mut client, Now::default(), b"")).unwrap();
/// assert!(probe.contains("server/discover"));
/// ```
#[derive(Debug)]
pub struct ClientSession {
    config: ClientConfig,
    wire: Wire,
    incoming: Incoming,
    elicitations: Elicitations,
    lines: Lines,
    phase: Phase,
    events: VecDeque<ClientEvent>,
    timers: Timers<Timer>,
    /// Calls' deadlines that are not among the timers, earliest first.
    deadlines: VecDeque<(Duration, CallId)>,

    calls: Table<Outgoing>,
    /// Our requests that await a response.
    sent: IdMap<i64, Purpose>,
    /// The latest of our requests to have had its response.
    last_answered: i64,
    lost: LostReplies,
    /// Who each progress token is for.
    tokens: IdMap<i64, Token>,
    pauses: Pauses,
    inputs: Inputs,
    tasks: Tasks,
    tools: Tools,
    changes: Changes,
    subscriptions: Subscriptions,
    /// What each modern request asks for, or a new legacy session must be told.
    log_level: Option<LogLevel>,
}

/// What one of our requests is for.
#[derive(Clone, Copy, Debug)]
enum Purpose {
    Handshake,
    /// The request that a call's current step waits on.
    Step(CallId),
    /// A task's answer, or one resource of a legacy subscription.
    Aside(CallId),
    /// Its call has ended, but it may yet create a task that we must cancel.
    Orphan,
}

#[derive(Clone, Debug)]
enum Token {
    Call(CallId),
    Task(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Timer {
    Handshake,
    Deadline(CallId),
    /// A call's next poll, or its next attempt.
    Next(CallId),
    Input(InputId),
    Orphan(i64),
}

impl ClientSession {
    /// A session whose first message is ready to be sent.
    pub fn new(now: Now, config: ClientConfig) -> Self {
        let mut session = Self {
            wire: Wire::new(config.settings.clone(), config.stream_per_message),
            incoming: Incoming::default(),
            elicitations: Elicitations::default(),
            config,
            lines: Lines::default(),
            phase: Phase::Closed { error: CallError::Cancelled, probe_was_fatal: false },
            events: VecDeque::new(),
            timers: Timers::default(),
            deadlines: VecDeque::new(),
            calls: Table::default(),
            sent: IdMap::default(),
            last_answered: 0,
            lost: LostReplies::default(),
            tokens: IdMap::default(),
            pauses: Pauses::default(),
            inputs: Inputs::default(),
            tasks: Tasks::default(),
            tools: Tools::default(),
            changes: Changes::default(),
            subscriptions: Subscriptions::default(),
            log_level: None,
        };
        session.wire.set_time(now);
        session.open();
        session
    }

    /// The server, once it has been reached and until the session closes.
    pub fn server(&self) -> Option<&Arc<Peer>> {
        self.link().map(|link| &link.server)
    }

    /// Whether no call, question or request is under way.
    pub fn is_idle(&self) -> bool {
        self.calls.len() == 0
            && self.sent.is_empty()
            && self.inputs.is_empty()
            && self.incoming.is_idle()
    }

    /// The tables that still hold something. None does once every call has ended and all output
    /// has been taken, whatever happened on the way. Bounded caches do not count.
    #[cfg(feature = "testing")]
    pub fn leftovers(&self) -> Vec<&'static str> {
        let own = crate::collections::occupied([
            ("own calls", self.calls.len() == 0 && self.tools.waiting.is_empty()),
            ("own requests", self.sent.is_empty()),
            ("timers", self.timers.next().is_none() && self.deadlines.is_empty()),
            ("tokens", self.tokens.values().all(|token| matches!(token, Token::Task(_)))),
            ("inputs", self.inputs.is_empty() && !self.pauses.asking.is_held()),
            ("followers", !self.tasks.has_followers()),
            ("subscriptions", self.subscriptions.is_empty()),
        ]);
        own.chain(self.incoming.leftovers(&self.wire)).collect()
    }

    /// Sends a notification of the application's own.
    pub fn notify(&mut self, notification: &Notification) -> Result<(), CallError> {
        let link = match &self.phase {
            Phase::Ready(link) => link,
            Phase::Closed { error, .. } => return Err(error.clone()),
            _ => {
                return Err(CallError::InvalidRequest(
                    "the server has not been reached yet".into(),
                ));
            }
        };
        Rule::check(&notification.method, Side::Client, link.server.revision, &link.declared)?;
        self.wire.outbox.notify_raw(StreamId::MAIN, notification, None)
    }

    /// Replaces the roots, and tells the server if its revision has a way to.
    pub fn set_roots(&mut self, roots: Vec<Root>) {
        self.config.roots = Some(roots);
        self.roots_changed();
    }

    /// Tells the server that the roots have changed, if its revision has a way to.
    pub fn roots_changed(&mut self) {
        let _ = self.notify(&Notification::raw(RootsChanged::NAME, crate::Json::default()));
    }

    /// Ends the session. Every call ends with [`CallError::Closed`] and this reason, and is
    /// cancelled at the server if what is left to send can still be sent.
    pub fn close(&mut self, now: Now, reason: impl Into<String>) {
        self.wire.set_time(now);
        // A last line without its newline counts, but one that was cut off says nothing new.
        let last = self.lines.finish(&self.wire.settings.limits);
        if let Some(last) = last.filter(|last| !matches!(last.frame, Frame::Invalid(_))) {
            self.handle_message(now, StreamId::MAIN, last);
        }
        self.fail(CallError::Closed(reason.into()));
    }

    fn fail(&mut self, error: CallError) {
        if self.is_closed() {
            return;
        }
        // Ending the lookup of the tools would send the calls that wait for it.
        self.tools.waiting.clear();
        for call in self.calls.find(|_| true) {
            self.finish(CallId(call), Err(error.clone()));
        }
        self.incoming.close(&mut self.wire, &RpcError::internal("the client has closed"));
        self.incoming.act(&mut self.wire, |calls, turn| {
            calls.abandon_all(turn, &RpcError::internal("the client has closed"))
        });
        self.take_core_events();
        (self.sent, self.lost, self.tokens, self.timers, self.deadlines) = Default::default();

        let probe_was_fatal = self.phase.has_probed() && matches!(error, CallError::Closed(_));
        self.phase = Phase::Closed { error: error.clone(), probe_was_fatal };
        self.events.push_back(ClientEvent::Closed(error));
    }

    fn handle_frame(&mut self, frame: Frame, stream: StreamId, batch: Option<BatchId>) {
        match frame {
            Frame::Request { id, method, params } => {
                self.handle_request(id, method, params, stream, batch)
            }
            Frame::Notification { method, params } => {
                self.handle_notification(method, params, stream)
            }
            Frame::Response { id, result } => {
                let result = result.map_err(CallError::Rpc);
                match id.as_ref().and_then(RequestId::as_ours) {
                    Some(request) => self.handle_response(Some(request), result),
                    None => self.handle_unaddressed(id, result, stream),
                }
            }
            Frame::Batch(frames)
                if self.server().is_some_and(|s| s.revision.has(Feature::Batches)) =>
            {
                self.handle_batch(frames, stream);
            }
            Frame::Batch(frames) => self.refuse_batch(frames),
            Frame::Invalid(invalid) => self.handle_invalid(invalid, stream, batch),
        }
    }

    /// A response with no id, or with one that a server's transport has made up for its error.
    fn handle_unaddressed(
        &mut self,
        id: Option<RequestId>,
        result: Result<Body, CallError>,
        stream: StreamId,
    ) {
        match (self.request_on(stream), id, result) {
            (Some(request), None, result) | (Some(request), _, result @ Err(_)) => {
                self.handle_response(Some(request), result);
            }
            (None, None, Ok(_)) => {
                let error = CallError::malformed("the response", "it has no id");
                self.expect_no_reply(self.sole_request(), error);
            }
            (None, None, Err(error)) => {
                self.misbehaved(format!("a response has no id: {error}"));
                self.expect_no_reply(self.sole_request(), error);
            }
            (_, Some(_), _) => {}
        }
    }

    fn handle_invalid(&mut self, invalid: Invalid, stream: StreamId, batch: Option<BatchId>) {
        let Invalid { id, shape, error, embedded } = invalid;
        let request = id.as_ref().and_then(|id| id.as_ours());
        let malformed = || CallError::malformed("the response", &error.message);
        let has_messages = !embedded.is_empty();
        for message in embedded {
            self.handle_embedded(message, stream);
        }
        match (shape, id) {
            (Shape::Empty, _) if request.is_some_and(|id| self.has_empty_result(id)) => {
                return self.handle_response(request, Ok(Body::default()));
            }
            (Shape::Response | Shape::Empty | Shape::Bare, _) => {
                self.handle_response(request, Err(malformed()));
            }
            // Only during the handshake: later it is a log that shows a message.
            (Shape::Fragment, _) => {
                let how = "it spreads a message over several lines, and each must be on one";
                self.expect_no_reply(
                    self.request_on(stream),
                    CallError::PeerMisbehaved(how.into()),
                );
            }
            (Shape::Request, Some(id)) if !has_messages => {
                if let Some(address) = self.address_for(id, batch) {
                    self.wire.outbox.reply_error(&address, &error);
                }
            }
            // A reply to a stray line of the server's log could cause another, without end.
            _ => {}
        }
        self.misbehaved(error.message);
    }

    fn handle_embedded(&mut self, Embedded { frame, is_quoted }: Embedded, stream: StreamId) {
        let (request, id) = match &frame {
            // A log may repeat our own messages too, and those must not be answered.
            Frame::Request { method, .. } | Frame::Notification { method, .. }
                if !Rule::is_sent_by(Side::Server, method) =>
            {
                return;
            }
            _ if !is_quoted => {
                self.handle_frame(frame, stream, None);
                return self.take_core_events();
            }
            // The server may wait for an answer before it replies.
            Frame::Request { id, method, .. } if method != Ping::NAME => {
                (self.sole_request(), Some(id))
            }
            frame => (frame.answers(), frame.response_id()),
        };
        if let Some(request) = request.filter(|request| self.sent.contains_key(request)) {
            let how = "it wrote other text on the line of a message; it must log to standard error";
            self.lost.add(self.wire.now, request, CallError::PeerMisbehaved(how.into()), id);
        }
    }

    /// Nobody is left to wait for what the batch held.
    fn refuse_batch(&mut self, frames: Vec<Frame>) {
        for frame in frames {
            self.handle_response(
                frame.answers(),
                Err(CallError::PeerMisbehaved(NO_BATCHES.into())),
            );
            if let Frame::Request { id, .. } = frame
                && let Some(address) = self.address_for(id, None)
            {
                self.wire.outbox.reply_error(&address, &RpcError::invalid_request(NO_BATCHES));
            }
        }
        self.misbehaved(NO_BATCHES);
    }

    fn handle_batch(&mut self, frames: Vec<Frame>, stream: StreamId) {
        let is_request = |frame: &Frame| match frame {
            Frame::Invalid(Invalid { id, shape, .. }) => id.is_some() && *shape == Shape::Request,
            _ => matches!(frame, Frame::Request { .. }),
        };
        // A stream with no reply to carry would be an empty exchange.
        let batch = frames.iter().any(is_request).then(|| {
            let reply_on = self.wire.outbox.route_unnumbered(StreamId::MAIN);
            self.wire.outbox.begin_batch(reply_on)
        });
        for frame in frames {
            self.handle_frame(frame, stream, batch);
            self.take_core_events();
        }
        if let Some(batch) = batch {
            self.wire.outbox.release_batch(batch);
        }
    }

    fn handle_response(&mut self, id: Option<i64>, result: Result<Body, CallError>) {
        let Some((id, purpose)) = id.and_then(|id| Some((id, self.sent.remove(&id)?))) else {
            return;
        };
        self.last_answered = self.last_answered.max(id);
        match purpose {
            Purpose::Handshake => self.continue_handshake(result),
            Purpose::Step(call) => self.continue_call(call, result),
            Purpose::Aside(call) => self.aside_settled(call, id, result.map(drop)),
            Purpose::Orphan => {
                self.timers.clear(&Timer::Orphan(id));
                self.cancel_created_task(result);
            }
        }
    }

    fn handle_notification(&mut self, method: Cow<'static, str>, params: Body, stream: StreamId) {
        let subscription = params.id(Key::SubscriptionId).and_then(|id| id.as_ours());
        let subscription = subscription.or(self.request_on(stream));
        let notification = Notification { method, params: params.into_json() };
        match self.act_on(&notification, subscription) {
            Ok(true) => self.emit_lossy(ClientEvent::Notification(notification)),
            Ok(false) => {}
            Err(error) => {
                self.misbehaved(format!("{} is malformed: {error}", Quoted(&notification.method)));
            }
        }
    }

    /// Returns whether to pass the notification on.
    fn act_on(
        &mut self,
        notification: &Notification,
        subscription: Option<i64>,
    ) -> Result<bool, serde_json::Error> {
        let params = &notification.params;
        let change = match notification.method() {
            Progress::NAME => {
                return params.parse().map(|progress| self.progressed(progress)).map(|()| false);
            }
            Cancelled::NAME => {
                return params.parse().map(|c| self.cancelled_by_server(&c)).map(|()| false);
            }
            ListenAcknowledged::NAME => {
                self.acknowledged(
                    subscription,
                    params.parse::<ListenAcknowledged>()?.notifications,
                );
                return Ok(false);
            }
            LogMessage::NAME => return params.parse::<LogMessage>().map(|_| true),
            ElicitationComplete::NAME => {
                let ElicitationComplete { elicitation_id, .. } = params.parse()?;
                return Ok(self.elicitations.forget(&elicitation_id).is_some());
            }
            ToolsChanged::NAME => {
                self.list_changed(List::Tools);
                Change::Tools
            }
            PromptsChanged::NAME => {
                self.list_changed(List::Prompts);
                Change::Prompts
            }
            ResourcesChanged::NAME => {
                self.list_changed(List::Resources);
                Change::Resources
            }
            ResourceUpdated::NAME => Change::Resource(params.parse::<ResourceUpdated>()?.uri),
            TaskStatusChanged::NAME | TaskChanged::NAME => {
                let task = params.parse::<Box<Task>>()?;
                self.task_pushed(&task);
                Change::Task(task)
            }
            _ => return Ok(true),
        };
        self.changed(subscription, &change);
        Ok(true)
    }

    fn cancelled_by_server(&mut self, Cancelled { request_id, .. }: &Cancelled) {
        match self.is_modern() {
            true => self.subscription_cancelled(request_id.as_ours()),
            false => self.incoming.handle_cancelled(&mut self.wire, request_id),
        }
    }

    /// The request that opened `stream`; or on the main one, a handshake that is under way.
    fn request_on(&self, stream: StreamId) -> Option<i64> {
        match (stream, self.sent.iter().next()) {
            (StreamId::MAIN, Some((id, Purpose::Handshake))) => Some(*id),
            _ => i64::try_from(stream.0).ok().filter(|_| self.config.stream_per_message),
        }
    }

    /// The request that a message without an id must be about, if there can be no other.
    fn sole_request(&self) -> Option<i64> {
        let is_alone = self.wire.outbox.has_sent_one_request_since(self.last_answered);
        (is_alone && self.sent.len() == 1).then_some(self.last_answered + 1)
    }

    /// Ends `request` with `error`, unless its reply comes soon after all.
    fn expect_no_reply(&mut self, request: Option<i64>, error: CallError) {
        if let Some(request) = request.filter(|id| self.sent.contains_key(id)) {
            self.lost.add(self.wire.now, request, error, None);
        }
    }

    /// Whether the result of `request` says only that it succeeded.
    fn has_empty_result(&self, request: i64) -> bool {
        match self.sent.get(&request) {
            Some(Purpose::Step(call)) => {
                self.calls.get(call.0).is_some_and(|it| it.rule.is_command)
            }
            purpose => matches!(purpose, Some(Purpose::Aside(_))),
        }
    }

    fn is_modern(&self) -> bool {
        self.server().is_some_and(|server| server.revision.is_modern())
    }

    fn misbehaved(&mut self, how: impl AsRef<str>) {
        self.emit_lossy(ClientEvent::PeerMisbehaved { how: Printable(how.as_ref()).to_string() });
    }

    fn emit_lossy(&mut self, event: ClientEvent) {
        if self.events.len() < MAX_EVENTS {
            self.events.push_back(event);
        }
    }
}

impl Sealed for ClientSession {}

impl Session for ClientSession {
    type Event = ClientEvent;

    fn handle_bytes(&mut self, now: Now, mut bytes: &[u8]) {
        while let Some(message) = self.lines.next(&mut bytes, &self.wire.settings.limits) {
            self.handle_message(now, StreamId::MAIN, message);
        }
    }

    fn handle_message(&mut self, now: Now, stream: StreamId, message: Message) {
        self.wire.set_time(now);
        if !self.is_closed() {
            self.handle_frame(message.frame, stream, None);
            self.take_core_events();
        }
    }

    fn handle_stream_closed(&mut self, now: Now, stream: StreamId) {
        self.wire.set_time(now);
        if stream != StreamId::MAIN {
            let error = CallError::Transport("the stream ended".into());
            self.handle_response(self.request_on(stream), Err(error));
            return self.take_core_events();
        }
        self.close(now, "the server's output ended");
    }

    fn handle_timeout(&mut self, now: Now) {
        self.wire.set_time(now);
        self.advance_deadlines();
        while let Some((request, error)) = self.lost.pop_due(self.wire.now) {
            self.handle_response(Some(request), Err(error));
        }
        while let Some(timer) = self.timers.pop_due(self.wire.now.mono) {
            match timer {
                Timer::Handshake => self.handshake_timed_out(),
                Timer::Deadline(call) => self.check_deadline(call),
                Timer::Next(call) => self.send_next(call),
                Timer::Input(input) => self.input_timed_out(input),
                Timer::Orphan(id) => self.drop_request(id),
            }
        }
        self.incoming.handle_timeout(&mut self.wire);
        self.take_core_events();
    }

    fn poll_event(&mut self) -> Option<ClientEvent> {
        self.events.pop_front()
    }

    fn poll_ready(&mut self) -> Option<StreamId> {
        self.wire.outbox.poll_ready()
    }

    fn poll_transmit(&mut self, stream: StreamId, out: &mut Vec<u8>) -> Option<Transmit> {
        self.wire.outbox.poll_transmit(stream, out)
    }

    fn poll_timeout(&self) -> Option<Duration> {
        earliest([
            self.deadlines.front().map(|(at, _)| *at),
            self.timers.next(),
            self.lost.next_deadline(),
            self.incoming.poll_timeout(&self.wire),
        ])
    }

    fn wants_read(&self) -> bool {
        !self.is_closed()
    }

    fn is_drained(&self) -> bool {
        self.is_closed() && !self.wire.outbox.has_output()
    }
}
