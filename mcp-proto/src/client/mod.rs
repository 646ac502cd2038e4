//! The client's side: a session's parts, and the loop that applies their effects.
//!
//! `inbound` hands what the server sends to the part that it is for, and `transport` has what a
//! transport with a stream for each request needs. Every other module is a part, or lies below them.

use std::{sync::Arc, time::Duration};

use self::{
    calls::{Calls, Input},
    config::Timeout,
    effect::{Effect, Effects, Listing, Source},
    freshness::{Changes, List},
    link::Link,
    lost::LostReplies,
    negotiation::Negotiation,
    questions::Questions,
    subscriptions::Subscriptions,
    tasks::Tasks,
    tools::{Clearance, LookUp, Tools},
};
pub use self::{
    config::ClientConfig,
    event::{ClientEvent, InputId},
    freshness::Freshness,
    request::{Request, Response, TaskMode},
};
use crate::{
    Answer, CallError, CallId, Capability, Json, Message, Method, Notification, Notify, Now, Peer,
    Reply, Revisions, RpcError, Session, StreamId, Transmit,
    collections::earliest,
    dialect::Scope,
    extension::Spec,
    incoming::{Elicitations, Incoming},
    message::{Frame, Lines},
    method::Side,
    session::sealed::Sealed,
    types::*,
    wire::Wire,
};

mod backoff;
mod calls;
mod config;
mod effect;
mod event;
mod freshness;
mod inbound;
mod input_requests;
mod link;
mod lost;
mod negotiation;
mod questions;
mod request;
mod spare;
mod subscriptions;
mod tasks;
mod tools;
mod transport;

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
    lines: Lines,
    wire: Wire,
    effects: Effects,

    negotiation: Negotiation,
    calls: Calls,
    tasks: Tasks,
    questions: Questions,
    subscriptions: Subscriptions,
    tools: Tools,
    changes: Changes,
    lost: LostReplies,
    /// The server's requests, and the tasks that we run for it.
    incoming: Incoming,
    elicitations: Elicitations,
    received: u64,
}

impl ClientSession {
    /// A session whose first message is ready to be sent.
    pub fn new(now: Now, config: ClientConfig) -> Self {
        let mut wire = Wire::new(config.settings.clone(), config.stream_per_message);
        wire.set_time(now);
        let (negotiation, mut effects) =
            (Negotiation::open(&mut wire, &config), Effects::default());
        if let Some(error) = negotiation.closed_by() {
            effects.emit(ClientEvent::Closed(error.clone()));
        }
        Self {
            config,
            lines: Lines::default(),
            wire,
            effects,
            negotiation,
            calls: Calls::default(),
            tasks: Tasks::default(),
            questions: Questions::default(),
            subscriptions: Subscriptions::default(),
            tools: Tools::default(),
            changes: Changes::default(),
            lost: LostReplies::default(),
            incoming: Incoming::default(),
            elicitations: Elicitations::default(),
            received: 0,
        }
    }

    /// The server, once it has been reached and until the session closes.
    pub fn server(&self) -> Option<&Arc<Peer>> {
        self.negotiation.link().map(|link| &link.server)
    }

    /// The extensions that it was [given](ClientConfig::extension).
    pub fn extensions(&self) -> &[&'static Spec] {
        self.config.extensions()
    }

    /// A filter for all that the server has said it announces, but for single resources and tasks.
    pub fn announced(&self) -> SubscriptionFilter {
        let Some(server) = self.server() else { return SubscriptionFilter::new() };
        let topics = self.extensions().iter().flat_map(|spec| spec.topics());
        let all = topics.fold(SubscriptionFilter::lists(), |all, (topic, _)| all.topic(topic));
        all.honoured_by(&server.capabilities, &self.config.settings.methods, server.revision)
    }

    /// If the connection ended during the era probe, the configuration with which to try a new one.
    /// Some old servers exit on a request that they do not know.
    pub fn fallback(&self) -> Option<ClientConfig> {
        let legacy = self.config.settings.revisions.and(Revisions::LEGACY);
        let fatal = matches!(self.negotiation, Negotiation::Closed { probe_was_fatal: true, .. });
        (fatal && legacy.newest().is_some()).then(|| self.config.clone().revisions(legacy))
    }

    /// Whether a list that this session fetched may be used instead of fetching it again.
    pub fn is_fresh(&self, now: Now, list: &Freshness) -> bool {
        !self.has_changed(list) && list.until.is_none_or(|until| now.mono < until)
    }

    /// Whether a list is stale for more than its age: the server has announced a change, or an
    /// announcement may have been missed.
    pub fn has_changed(&self, list: &Freshness) -> bool {
        self.is_closed() || self.changes.since(list)
    }

    /// How many messages the server has sent. Even a late or a bad one shows that it is running.
    pub fn received(&self) -> u64 {
        self.received
    }

    /// Whether no call, question or request is under way.
    pub fn is_idle(&self) -> bool {
        self.calls.len() == 0
            && !self.awaits_any()
            && self.questions.is_empty()
            && self.incoming.is_idle()
    }

    /// The tables that still hold something. None does once every call has ended and all output
    /// has been taken, whatever happened on the way. Bounded caches do not count.
    #[cfg(feature = "testing")]
    pub fn leftovers(&self) -> Vec<&'static str> {
        let timers =
            [self.calls.poll_timeout(), self.tasks.poll_timeout(), self.questions.poll_timeout()];
        let own = crate::collections::occupied([
            ("own calls", !self.calls.has_leftovers() && !self.tools.is_looking_up()),
            ("own requests", !self.awaits_any()),
            ("timers", earliest(timers).is_none()),
            ("inputs", self.questions.is_empty()),
            ("followers", self.tasks.is_empty()),
            ("subscriptions", self.subscriptions.is_empty()),
        ]);
        own.chain(self.incoming.leftovers(&self.wire)).collect()
    }

    /// Starts a call. It ends with [`ClientEvent::Done`], even if it is refused before it is sent.
    pub fn request(&mut self, now: Now, mut request: Request) -> CallId {
        self.wire.set_time(now);
        let is_full = self.calls.len() >= self.config.settings.limits.max_waiting;
        let refusal = request.defect.take().map(CallError::InvalidRequest);
        let refusal = refusal.or(is_full.then_some(CallError::Limit("max_waiting")));
        let call = self.calls.add(self.wire.now, request, self.config.timeout);
        if let Err(error) = refusal.map_or_else(|| self.start(call), Err) {
            self.finish(call, Err(error));
        }
        self.run();
        call
    }

    /// Ends a call with [`CallError::Cancelled`], and cancels it at the server. A task that the
    /// call created is cancelled too; one that it only waits for goes on.
    pub fn cancel(&mut self, now: Now, call: CallId) {
        self.wire.set_time(now);
        self.effects.finish(call, Err(CallError::Cancelled));
        self.run();
    }

    /// Answers a question. The answer is completed and checked first: one that breaks a rule is
    /// not sent, the question is refused with an internal error, and that error is returned.
    pub fn answer(
        &mut self,
        now: Now,
        input: InputId,
        answer: impl Into<Answer>,
    ) -> Result<(), RpcError> {
        self.settle_question(now, input, Ok(answer.into()))
    }

    /// Refuses a question. A modern server cannot be sent an error, so there the call ends with
    /// [`CallError::Unanswered`] instead.
    pub fn refuse(&mut self, now: Now, input: InputId, error: RpcError) {
        let _ = self.settle_question(now, input, Err(error));
    }

    /// Sends a notification of the application's own.
    pub fn notify(&mut self, notification: &Notification) -> Result<(), CallError> {
        let link = match &self.negotiation {
            Negotiation::Ready(link) => link,
            Negotiation::Closed { error, .. } => return Err(error.clone()),
            Negotiation::Opening(_) => {
                return Err(CallError::InvalidRequest(
                    "the server has not been reached yet".into(),
                ));
            }
        };
        _ = self.wire.check_notification(notification, Side::Client, &link.server)?;
        self.wire.outbox.check_backlog(StreamId::MAIN)?;
        self.wire.outbox.notify_raw(StreamId::MAIN, notification, None, None);
        Ok(())
    }

    /// Replaces the roots, and tells the server if its revision has a way to.
    pub fn set_roots(&mut self, roots: Vec<Root>) {
        self.config.roots = Some(roots);
        self.roots_changed();
    }

    /// Tells the server that the roots have changed, if its revision has a way to.
    pub fn roots_changed(&mut self) {
        let _ = self.notify(&Notification::raw(RootsChanged::NAME, Json::default()));
    }

    /// Makes every list that has been fetched stale.
    pub fn forget_lists(&mut self) {
        for list in List::ALL {
            self.mark_stale(list);
        }
    }

    /// Ends the session. Every call ends with [`CallError::Closed`] and this reason, and is
    /// cancelled at the server if what is left to send can still be sent.
    pub fn close(&mut self, now: Now, reason: impl Into<String>) {
        self.wire.set_time(now);
        // A last line without its newline counts, but one that was cut off says nothing new.
        let last = self.lines.finish(&self.config.settings.limits);
        if let Some(last) = last.filter(|last| !matches!(last, Frame::Invalid(_))) {
            self.handle_message(now, StreamId::MAIN, last.into());
        }
        self.fail(CallError::Closed(reason.into()));
    }

    fn settle_question(
        &mut self,
        now: Now,
        input: InputId,
        answer: Result<Answer, RpcError>,
    ) -> Result<(), RpcError> {
        self.wire.set_time(now);
        let out = self.negotiation.out(&mut self.wire, &mut self.effects);
        let sent = out.map_or(Ok(()), |mut out| self.questions.answer(&mut out, input, answer));
        self.run();
        sent
    }

    fn fail(&mut self, error: CallError) {
        if self.is_closed() {
            return;
        }
        for call in self.calls.ids() {
            self.effects.finish(call, Err(error.clone()));
        }
        self.run();
        let closed = RpcError::internal("the client has closed");
        self.incoming.close(&mut self.wire, &closed);
        self.incoming.act(&mut self.wire, |calls, turn| calls.abandon_all(turn, &closed));
        self.run();
        self.lost = LostReplies::default();
        self.negotiation.close(error.clone());
        self.effects.emit(ClientEvent::Closed(error));
    }

    fn time_out_handshake(&mut self) {
        if self.is_signing_in() {
            self.extend_handshake(self.wire.now);
        } else if self.lines.may_lack_newline() {
            self.fail(CallError::PeerMisbehaved("it ends no message with a newline".into()));
        } else if let Err(error) = self.negotiation.time_out(&mut self.wire, &self.config) {
            self.fail(error);
        }
    }

    fn awaits_any(&self) -> bool {
        self.negotiation.request().is_some()
            || self.negotiation.link().is_some_and(|it| !it.is_idle())
    }
}

/// The loop. Nothing that it calls runs it again.
impl ClientSession {
    fn run(&mut self) {
        loop {
            if let Some(effect) = self.effects.pop() {
                self.apply(effect);
            } else if let Some(event) = self.incoming.poll_event(&mut self.wire) {
                self.handle_incoming(event, None);
            } else {
                return;
            }
        }
    }

    fn apply(&mut self, effect: Effect) {
        let now = self.wire.now;
        match (effect, &mut self.negotiation.out(&mut self.wire, &mut self.effects)) {
            (Effect::Start(call), _) => {
                self.start(call).unwrap_or_else(|error| self.finish(call, Err(error)));
            }
            (Effect::ToolsLookedUp(call), _) => {
                let started = self.start_tool_call(call, LookUp::Done);
                started.unwrap_or_else(|error| self.finish(call, Err(error)));
            }
            (Effect::Finish(call, result), _) => self.finish(call, result),
            (Effect::Listed(call, listing), _) => self.finish_listing(call, *listing),
            (Effect::Stale(list), _) => self.mark_stale(list),
            (Effect::Renew(call, pause), _) => self.calls.renew_clock(now, call, pause),
            (Effect::WaitBroke(call), _) => self.questions.expect_again(now, call),
            (Effect::Pause(call), _) => self.calls.pause(now, call),
            (Effect::Resume(call), _) => self.calls.resume(now, call),
            (Effect::ExpectCompletion(id), _) => self.elicitations.note(&self.wire, &id, None),

            // The rest arise only from a server that has been reached.
            (_, None) => {}
            (Effect::Subscribed(call), Some(out)) => {
                self.calls.stop_clock(call);
                self.calls.advance(out, call, Input::Acknowledged);
            }
            (Effect::Follow(call, task), Some(out)) => self.tasks.follow(out, call, &task),
            (Effect::Detach { task, tool, token }, Some(out)) => {
                self.tasks.detached.add(out.wire, &task, tool, token);
            }
            (Effect::ExplainRefusal { call, task_id, refusal }, Some(out)) => {
                self.tasks.explain_refusal(out, call, task_id, refusal);
            }
            (Effect::Ask(source, question), Some(out)) => {
                self.questions.open(out, source, question, self.config.roots.as_deref());
            }
            (Effect::Withdraw(call, key), Some(out)) => {
                self.questions.withdraw_key(out, call, &key)
            }
            (Effect::Answered(source, result), Some(out)) => match (source, result) {
                (Source::Request { request, .. }, result) => {
                    self.incoming.act(&mut self.wire, |calls, turn| {
                        calls.respond(turn, request, result.map(Reply::raw))
                    });
                }
                (Source::Adrift { .. }, _) => {}
                (Source::Round { call, key }, Ok(answer)) => {
                    self.calls.advance(out, call, Input::Answer(key, answer));
                }
                (Source::Task { call, key }, Ok(answer)) => {
                    self.tasks.answer(out, call, &key, &answer)
                }
                (Source::Round { call, .. } | Source::Task { call, .. }, Err(error)) => {
                    self.finish(call, Err(CallError::Unanswered(error)));
                }
            },
        }
    }

    /// Hands a queued call to the part that serves its method, once the server has been reached.
    fn start(&mut self, call: CallId) -> Result<(), CallError> {
        if self.calls.has_no_time(call) {
            return Err(CallError::Timeout(Duration::ZERO));
        }
        let Some(outgoing) = self.calls.get_mut(call) else { return Ok(()) };
        if self.wire.outbox.backlog(StreamId::MAIN) > self.config.settings.limits.max_held_bytes {
            return Err(CallError::Limit("max_held_bytes"));
        }
        let Some(out) = &mut self.negotiation.out(&mut self.wire, &mut self.effects) else {
            return self.negotiation.closed_by().cloned().map_or(Ok(()), Err);
        };

        // These three are calls in both eras, though only one era has each as a method.
        let (request, scope) = (&outgoing.request, out.link.dialect.scope);
        let is_sent = match request.method() {
            Listen::NAME => {
                out.link.trace(call, request);
                self.subscriptions.open(out, call, request.parse()?)?;
                scope == Scope::Request
            }
            GetTaskResult::NAME => {
                out.link.trace(call, request);
                outgoing.tool = self.tasks.attach(out, call, request.parse()?)?;
                false
            }
            SetLevel::NAME => {
                out.link.server.require(Capability::Logging)?;
                let level = request.parse().map(|SetLevel { level, .. }| level);
                out.link.log_level = level.as_ref().ok().copied();
                if scope == Scope::Request {
                    out.effects.finish(call, level.map(|_| Response::new(Json::default())));
                }
                scope == Scope::Session
            }
            _ => true,
        };
        if !is_sent {
            self.calls.advance(out, call, Input::Delegate);
            return Ok(());
        }

        outgoing.check_method(out)?;
        if outgoing.request.is_tool_call() {
            let look_up = if self.config.look_up_tools { LookUp::IfNeeded } else { LookUp::Never };
            return self.start_tool_call(call, look_up);
        }
        let freshness = self.changes.mark(outgoing.request.method());
        self.calls.advance(out, call, Input::Send(freshness));
        Ok(())
    }

    fn start_tool_call(&mut self, call: CallId, look_up: LookUp) -> Result<(), CallError> {
        let out = &mut self.negotiation.out(&mut self.wire, &mut self.effects);
        let (Some(out), Some(outgoing)) = (out, self.calls.get_mut(call)) else { return Ok(()) };
        match self.tools.check_call(out, &mut outgoing.request, look_up)? {
            Clearance::Send(tool) => {
                outgoing.tool = tool;
                self.calls.advance(out, call, Input::Send(None));
            }
            Clearance::LookUp => {
                let trace = outgoing.request.trace();
                self.tools.wait(call, || {
                    let request = Request::new(&ListTools::new()).all_pages();
                    let request = trace.into_iter().fold(request, Request::trace_context);
                    let timeout = Timeout::Chosen(self.config.probe_timeout);
                    let lookup = self.calls.add(out.wire.now, request, timeout);
                    out.effects.push(Effect::Start(lookup));
                    lookup
                });
            }
        }
        Ok(())
    }

    /// A listing that has crossed a notice of a change is not kept.
    fn finish_listing(&mut self, call: CallId, Listing { response, tools, is_whole }: Listing) {
        if response.freshness.is_some_and(|listed| self.changes.since(&listed)) {
            if self.calls.get_mut(call).is_some_and(|it| it.request.take_refetch()) {
                self.calls.restart_clock(self.wire.now, call);
                return self.effects.push(Effect::Start(call));
            }
        } else if let Some(tools) = tools {
            self.tools.learn(&self.wire, tools, response.freshness.filter(|_| is_whole));
        }
        self.finish(call, Ok(response));
    }

    /// The one way in which a call ends.
    fn finish(&mut self, call: CallId, result: Result<Response, CallError>) {
        let Some(outgoing) = self.calls.get_mut(call) else { return };
        let error = result.as_ref().err();
        if let Some(out) = &mut self.negotiation.out(&mut self.wire, &mut self.effects) {
            outgoing.cancel(out, error);
            self.tasks.end_call(out, call, error);
            self.subscriptions.end_call(out, call);
            self.questions.end_call(out, call);
            out.link.end_call(call);
        }
        let was_lookup = self.tools.end_call(self.wire.now, &mut self.effects, call, error);
        if !was_lookup {
            let result = match result {
                Ok(response) => Ok(Response { tool: outgoing.tool.take(), ..response }),
                Err(error) => outgoing.request.empty_list(&error).ok_or(error),
            };
            self.effects.emit(ClientEvent::Done {
                call,
                request_id: outgoing.first_request,
                result,
            });
        }
        self.calls.remove(call);
    }

    fn mark_stale(&mut self, list: List) {
        self.changes.count(list);
        if list == List::Tools {
            self.tools.invalidate();
        }
    }
}

impl Sealed for ClientSession {}

impl Session for ClientSession {
    type Event = ClientEvent;

    fn handle_bytes(&mut self, now: Now, mut bytes: &[u8]) {
        while let Some(frame) = self.lines.next(&mut bytes, &self.config.settings.limits) {
            self.handle_message(now, StreamId::MAIN, frame.into());
        }
    }

    fn handle_message(&mut self, now: Now, stream: StreamId, message: Message) {
        self.wire.set_time(now);
        self.received += 1;
        match message.frame {
            _ if self.is_closed() => {}
            Frame::Batch(frames) => self.handle_batch(frames, stream),
            frame => self.handle_frame(frame, stream, None),
        }
    }

    fn handle_stream_closed(&mut self, now: Now, stream: StreamId) {
        if stream == StreamId::MAIN {
            return self.close(now, "the server's output ended");
        }
        self.wire.set_time(now);
        let error = CallError::Transport("the stream ended".into());
        self.handle_response(self.request_on(stream), Err(error));
    }

    fn handle_timeout(&mut self, now: Now) {
        self.wire.set_time(now);
        let now = self.wire.now;
        while let Some((request, error)) = self.lost.pop_due(now) {
            self.handle_response(Some(request), Err(error));
        }
        if self.negotiation.poll_timeout().is_some_and(|deadline| deadline <= now.mono) {
            self.time_out_handshake();
        }
        // Calls end first, so that none which is out of time sends anything more.
        self.calls.check_clocks(now, &mut self.effects);
        self.run();
        if let Some(out) = &mut self.negotiation.out(&mut self.wire, &mut self.effects) {
            out.expire_orphans();
            self.calls.send_retries(out);
            self.tasks.handle_timeout(out);
            self.questions.handle_timeout(out);
        }
        self.run();
        self.incoming.handle_timeout(&mut self.wire);
        self.run();
    }

    fn poll_event(&mut self) -> Option<ClientEvent> {
        self.effects.poll_event()
    }

    fn poll_ready(&mut self) -> Option<StreamId> {
        self.wire.outbox.poll_ready()
    }

    fn poll_transmit(&mut self, stream: StreamId, out: &mut Vec<u8>) -> Option<Transmit> {
        self.wire.outbox.poll_transmit(stream, out)
    }

    fn poll_timeout(&self) -> Option<Duration> {
        earliest([
            self.negotiation.poll_timeout(),
            self.negotiation.link().and_then(Link::poll_timeout),
            self.calls.poll_timeout(),
            self.tasks.poll_timeout(),
            self.questions.poll_timeout(),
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
