//! Hands each of the server's messages to the part that it is for, and then runs the loop.

use std::{borrow::Cow, sync::Arc};

use super::{
    ClientEvent, ClientSession,
    calls::{Input, Outgoing},
    effect::{Effect, Relay, Source},
    freshness::List,
    link::{Link, Purpose},
};
use crate::{
    Call, CallError, CallId, Change, Json, Method, Notification, Notify, Question, RequestId,
    RpcError, ServerEvent, StreamId,
    collections::digest,
    dialect::Asking,
    incoming::Inbound,
    message::{Embedded, Frame, Invalid, NO_BATCHES, Origin, Shape},
    method::{Rule, Side},
    revision::Feature,
    rpc::{Body, Key, Quoted},
    types::*,
    wire::{Address, BatchId},
};

/// Frames, including those that are damaged.
impl ClientSession {
    pub(super) fn handle_batch(&mut self, frames: Vec<Frame>, stream: StreamId) {
        if !self.server().is_some_and(|server| server.revision.has(Feature::Batches)) {
            return self.refuse_batch(frames);
        }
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
        }
        if let Some(batch) = batch {
            self.wire.outbox.release_batch(batch);
        }
    }

    pub(super) fn handle_frame(&mut self, frame: Frame, stream: StreamId, batch: Option<BatchId>) {
        match frame {
            Frame::Invalid(invalid) => self.handle_invalid(invalid, stream, batch),
            frame => self.handle_valid(frame, stream, batch),
        }
    }

    fn handle_valid(&mut self, frame: Frame, stream: StreamId, batch: Option<BatchId>) {
        match frame {
            Frame::Request { id, method, params } => {
                self.handle_request(id, method, params, stream, batch);
            }
            Frame::Notification { method, params } => {
                self.handle_notification(method, params, stream);
            }
            Frame::Response { id, result } => {
                let result = result.map_err(CallError::Rpc);
                match id.as_ref().and_then(RequestId::as_ours) {
                    Some(request) => self.handle_response(Some(request), result),
                    None => self.handle_unaddressed(id, result, stream),
                }
            }
            // Callers deal with these two before they come here.
            Frame::Batch(_) | Frame::Invalid(_) => {}
        }
    }

    /// Fails whatever waits on the batch's messages, on either side.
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
        self.effects.misbehaved(NO_BATCHES);
    }

    fn handle_invalid(&mut self, invalid: Invalid, stream: StreamId, batch: Option<BatchId>) {
        let Invalid { id, shape, error, embedded, unread } = invalid;
        let request = id.as_ref().and_then(RequestId::as_ours);
        let has_messages = !embedded.is_empty();
        for message in embedded {
            self.handle_embedded(message, stream);
        }
        if let Some(notification) = unread.filter(|_| !has_messages) {
            self.handle_unread(&notification, stream, &error.message);
        }
        match (shape, id) {
            (Shape::Empty, _) if request.is_some_and(|request| self.is_command(request)) => {
                return self.handle_response(request, Ok(Body::default()));
            }
            (Shape::Response | Shape::Empty | Shape::Bare, _) => {
                let malformed = CallError::malformed("the response", &error.message);
                self.handle_response(request, Err(malformed));
            }
            // On the main stream this fails only a handshake. Later it is a log showing a message.
            (Shape::Fragment, _) => {
                let how = "it spreads a message over several lines, and each must be on one";
                let error = CallError::PeerMisbehaved(how.into());
                self.expect_no_reply(self.request_on(stream), error, None);
            }
            (Shape::Request, Some(id)) if !has_messages => {
                if let Some(address) = self.address_for(id, batch) {
                    self.wire.outbox.reply_error(&address, &error);
                }
            }
            // A reply to a stray line of the server's log could cause another, without end.
            _ => {}
        }
        self.effects.misbehaved(error.message);
    }

    fn handle_embedded(&mut self, Embedded { frame, is_quoted }: Embedded, stream: StreamId) {
        let (request, id) = match &frame {
            // A log may repeat our own messages too, and those must not be answered.
            Frame::Request { method, .. } | Frame::Notification { method, .. }
                if !Rule::is_sent_by(Side::Server, method) =>
            {
                return;
            }
            _ if !is_quoted => return self.handle_valid(frame, stream, None),
            // The server may wait for an answer before it replies.
            Frame::Request { id, method, .. } if method != Ping::NAME => {
                (self.sole_request(), Some(id))
            }
            frame => (frame.answers(), frame.response_id()),
        };
        let how = "it wrote other text on the line of a message; it must log to standard error";
        self.expect_no_reply(request, CallError::PeerMisbehaved(how.into()), id);
    }
}

/// Responses.
impl ClientSession {
    pub(super) fn handle_response(
        &mut self,
        request: Option<i64>,
        result: Result<Body, CallError>,
    ) {
        let Some(request) = request else { return };
        if self.negotiation.request() == Some(request) {
            return self.continue_handshake(result);
        }
        let Some(out) = &mut self.negotiation.out(&mut self.wire, &mut self.effects) else {
            return;
        };
        match out.settle(request, result.as_ref().ok()) {
            Some(Purpose::Call(call)) => self.calls.advance(out, call, Input::Response(result)),
            Some(Purpose::Query(call)) => {
                self.tasks.handle_reply(out, call, result.map(Body::into_json));
            }
            Some(Purpose::Probe(call)) => {
                self.tasks.handle_probed(out, call, result.map(Body::into_json));
            }
            Some(Purpose::Update(call)) => {
                self.tasks.handle_updated(out, call, request, result.err())
            }
            Some(Purpose::Subscribe(call)) => match result {
                Ok(_) => self.subscriptions.handle_subscribed(out, call, Some(request)),
                Err(error) => out.effects.finish(call, Err(error)),
            },
            None => {}
        }
        self.run();
    }

    fn continue_handshake(&mut self, result: Result<Body, CallError>) {
        if let Err(error) = self.negotiation.handle_response(&mut self.wire, &self.config, result) {
            return self.fail(error);
        }
        if let Some(server) = self.server().cloned() {
            self.effects.emit(ClientEvent::Ready(server));
            for call in self.calls.ids() {
                self.effects.push(Effect::Start(call));
                self.run();
            }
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
                self.expect_no_reply(self.sole_request(), error, None);
            }
            (None, None, Err(error)) => {
                self.effects.misbehaved(format!("a response has no id: {error}"));
                self.expect_no_reply(self.sole_request(), error, None);
            }
            (_, Some(_), _) => {}
        }
    }

    /// The request that opened `stream`; or on the main one, a handshake that is under way.
    pub(super) fn request_on(&self, stream: StreamId) -> Option<i64> {
        match self.negotiation.request() {
            Some(handshake) if stream == StreamId::MAIN => Some(handshake),
            _ => i64::try_from(stream.0).ok().filter(|_| self.config.stream_per_message),
        }
    }

    /// The call that waits for its outcome on `stream`.
    fn call_on(&self, stream: StreamId) -> Option<CallId> {
        self.call_of(self.request_on(stream))
    }

    fn call_of(&self, request: Option<i64>) -> Option<CallId> {
        match self.negotiation.link()?.purpose(request?)? {
            Purpose::Call(call) | Purpose::Query(call) => Some(call),
            _ => None,
        }
    }

    pub(super) fn awaits_response(&self, request: i64) -> bool {
        self.negotiation.request() == Some(request)
            || self.negotiation.link().is_some_and(|link| link.awaits(request))
    }

    fn sole_request(&self) -> Option<i64> {
        self.negotiation.sole_request(&self.wire)
    }

    /// Ends `request` with `error`, unless its reply comes soon after all.
    fn expect_no_reply(
        &mut self,
        request: Option<i64>,
        error: CallError,
        quoted: Option<&RequestId>,
    ) {
        if let Some(request) = request.filter(|request| self.awaits_response(*request)) {
            self.lost.add(self.wire.now, request, error, quoted);
        }
    }

    /// Whether the result of `request` says only that it succeeded.
    fn is_command(&self, request: i64) -> bool {
        match self.negotiation.link().and_then(|link| link.purpose(request)) {
            Some(Purpose::Call(call)) => self.calls.get(call).is_some_and(|it| it.is_command()),
            Some(Purpose::Update(_) | Purpose::Subscribe(_)) => true,
            Some(Purpose::Query(_) | Purpose::Probe(_)) | None => false,
        }
    }
}

/// Notifications.
impl ClientSession {
    fn handle_notification(&mut self, method: Cow<'static, str>, params: Body, stream: StreamId) {
        let tag = tagged_request(&params);
        let task = params.parse::<GetTask>(Key::RelatedTask).ok().flatten();
        let notification = Notification { method, params: params.into_json() };
        let request = tag.or(self.request_on(stream));
        let is_passed_on = self.act_on(&notification, request);
        self.run();
        match is_passed_on {
            // Its call has ended, and it must not be taken for another's.
            Ok(true)
                if tag.is_some_and(|tag| !self.awaits_response(tag))
                    && notification.is_for_caller() => {}
            Ok(true) => {
                let of_task = || self.tasks.followers(&task?.task_id).last().copied();
                self.pass_on(notification, self.call_of(request).or_else(of_task));
            }
            Ok(false) => {}
            Err(error) => {
                let method = Quoted(&notification.method);
                self.effects.misbehaved(format!("{method} is malformed: {error}"));
            }
        }
    }

    /// Gives a notification to its `call` if that takes it, and otherwise to the listeners.
    fn pass_on(&mut self, notification: Notification, call: Option<CallId>) {
        let taker = call.and_then(|call| Some((call, self.calls.get(call)?)));
        let Some((call, outgoing)) = taker.filter(|(_, it)| it.takes(&notification)) else {
            return self.effects.emit_lossy(ClientEvent::Notification(notification));
        };
        let is_stream =
            outgoing.rule().streams || (outgoing.is_opaque() && notification.is_of_stream());
        // A standard call's result is worth more than its notifications. Another's may be in them.
        if self.effects.is_full() && !outgoing.rule().is_standard {
            let why = "the session's events were not taken, and it had no room for a notification";
            self.effects.finish(call, Err(CallError::Closed(why.into())));
        } else if is_stream {
            self.effects.push(Effect::Subscribed(call));
        }
        self.effects.emit_lossy(ClientEvent::CallNotification { call, notification, is_stream });
        self.run();
    }

    /// Fails the extension's call that has missed a notification, or else each one that may have.
    fn handle_unread(&mut self, notification: &Notification, stream: StreamId, why: &str) {
        let tag = tagged_request(&Body::new(notification.params.clone()));
        let calls = match tag.or(self.request_on(stream)) {
            None => Vec::from_iter(self.calls.ids()),
            request => Vec::from_iter(self.call_of(request)),
        };
        let has_missed = |it: &Outgoing| it.takes(notification) && !it.rule().is_standard;
        for call in calls.into_iter().filter(|call| self.calls.get(*call).is_some_and(has_missed)) {
            let what = Quoted(notification.method()).to_string();
            self.effects.finish(call, Err(CallError::malformed(&what, why)));
        }
        self.run();
    }

    /// Returns whether the application is to see the notification too.
    fn act_on(
        &mut self,
        Notification { method, params }: &Notification,
        subscription: Option<i64>,
    ) -> Result<bool, serde_json::Error> {
        let change = match &**method {
            Progress::NAME => {
                return params.parse().map(|it| self.handle_progress(it)).map(|()| false);
            }
            Cancelled::NAME => {
                return params.parse().map(|it| self.handle_cancelled(it)).map(|()| false);
            }
            ListenAcknowledged::NAME => {
                let ListenAcknowledged { notifications, .. } = params.parse()?;
                if let Some(out) = &mut self.negotiation.out(&mut self.wire, &mut self.effects)
                    && let Some(call) = self.subscriptions.listener(out.link, subscription)
                {
                    self.subscriptions.acknowledge(out, call, notifications);
                }
                return Ok(false);
            }
            LogMessage::NAME => return params.parse::<LogMessage>().map(|_| true),
            ElicitationComplete::NAME => {
                let ElicitationComplete { elicitation_id, .. } = params.parse()?;
                return Ok(self.elicitations.forget(&elicitation_id).is_some());
            }
            ToolsChanged::NAME => Change::Tools,
            PromptsChanged::NAME => Change::Prompts,
            ResourcesChanged::NAME => Change::Resources,
            ResourceUpdated::NAME => Change::Resource(params.parse::<ResourceUpdated>()?.uri),
            TaskStatusChanged::NAME | TaskChanged::NAME => Change::Task(params.parse()?),
            _ if let Some(topic) = self.config.settings.methods.topic_of(method) => {
                Change::Extension(topic.into())
            }
            _ => return Ok(true),
        };
        if let Some(out) = &mut self.negotiation.out(&mut self.wire, &mut self.effects) {
            match &change {
                Change::Tools => out.effects.push(Effect::Stale(List::Tools)),
                Change::Prompts => out.effects.push(Effect::Stale(List::Prompts)),
                Change::Resources => out.effects.push(Effect::Stale(List::Resources)),
                Change::Resource(_) | Change::Extension(_) => {}
                Change::Task(task) => self.tasks.handle_status(out, task),
            }
            self.subscriptions.announce(out, subscription, &change);
        }
        Ok(true)
    }

    fn handle_progress(&mut self, mut progress: Progress) {
        let token = progress.progress_token.take().and_then(|token| token.as_ours());
        let out = &mut self.negotiation.out(&mut self.wire, &mut self.effects);
        let (Some(out), Some(token)) = (out, token) else { return };
        if let Some(call) = self.calls.with_token(token) {
            return self.calls.report_progress(out, call, progress);
        }
        for call in self.tasks.report_progress(out, token, &progress) {
            self.calls.report_progress(out, call, progress.clone());
        }
    }

    /// A server that sends no requests of its own can cancel only our subscriptions.
    fn handle_cancelled(&mut self, Cancelled { request_id, .. }: Cancelled) {
        if self.takes_requests() {
            self.incoming.handle_cancelled(&mut self.wire, &request_id);
        } else if let Some(out) = &mut self.negotiation.out(&mut self.wire, &mut self.effects)
            && let Some(request) = request_id.as_ours()
        {
            self.subscriptions.handle_cancelled(out, request);
        }
    }
}

/// Requests.
impl ClientSession {
    fn handle_request(
        &mut self,
        id: RequestId,
        method: Cow<'static, str>,
        params: Body,
        stream: StreamId,
        batch: Option<BatchId>,
    ) {
        // It will get no answer, so the call that it is for would wait until its timeout.
        if !self.takes_requests() && method != Ping::NAME {
            let how =
                format!("it sent {} as a request, which its revision forbids", Quoted(&method));
            let request = self.request_on(stream).or(self.sole_request());
            self.expect_no_reply(request, CallError::PeerMisbehaved(how), None);
        }
        let Some(address) = self.address_for(id, batch) else { return };
        if method == Ping::NAME {
            return self.wire.outbox.reply(&address, |_| {});
        }
        let (request, question) = match self.admit(address.clone(), method, params) {
            Ok(admitted) => admitted,
            Err(error) => return self.wire.outbox.reply_error(&address, &error),
        };
        self.incoming.handle_request(&mut self.wire, Arc::new(request));
        // If the request has a slot, the next event is its own, so the parsed question goes with it.
        if let Some(event) = self.incoming.poll_event(&mut self.wire) {
            self.handle_incoming(event, question.map(|question| (question, stream)));
        }
        self.run();
    }

    /// Where to reply to a server's request, unless it is to get no reply.
    fn address_for(&mut self, id: RequestId, batch: Option<BatchId>) -> Option<Address> {
        if !self.takes_requests() {
            self.effects.misbehaved("a modern server must not send requests");
            return None;
        }
        // We always read, so a server that asks and never reads must not be owed without limit.
        let outbox = &mut self.wire.outbox;
        if outbox.backlog(StreamId::MAIN) > self.config.settings.limits.max_held_bytes {
            self.effects.misbehaved("the server sends requests but does not read our replies");
            return None;
        }
        self.lost.note_question(&id);
        let stream =
            if batch.is_some() { StreamId::MAIN } else { outbox.route_unnumbered(StreamId::MAIN) };
        Some(outbox.owe(id, stream, batch))
    }

    /// Checks a request. It is a question unless it is about a task that we run.
    fn admit(
        &self,
        address: Address,
        method: Cow<'static, str>,
        params: Body,
    ) -> Result<(Inbound, Option<Question>), RpcError> {
        let Some(Link { server, dialect, declared, .. }) = self.negotiation.link() else {
            return Err(RpcError::invalid_request("the handshake has not finished"));
        };
        let rule =
            self.config.settings.methods.check(&method, Side::Server, server.revision, declared);
        let is_question = !rule.as_ref().is_ok_and(|rule| rule.is_about_task());
        let question =
            is_question.then(|| self.read_question(&method, params.json())).transpose()?;
        let rule = rule.map_err(|_| RpcError::method_not_found(&method))?;
        let wants_task = rule.wants_task(&params, server.revision, declared)?;
        let (peer, origin) = (server.clone(), Origin::default());
        let request = Inbound {
            peer_bytes: 0,
            is_resumed: false,
            subscription: None,
            address,
            method,
            rule,
            params,
            peer,
            dialect: *dialect,
            origin,
            log_level: None,
            wants_task,
        };
        Ok((request, question))
    }

    fn read_question(&self, method: &str, params: &Json) -> Result<Question, RpcError> {
        let link = self.negotiation.link().ok_or_else(|| RpcError::method_not_found(method))?;
        match Question::admit(method, params, link.server.revision, &link.declared)? {
            Question::Other { .. } if !self.config.methods.iter().any(|known| known == method) => {
                Err(RpcError::method_not_found(method))
            }
            question => Ok(question),
        }
    }

    /// Opens the question of a request that has been let in, or withdraws that of one which has
    /// ended. `read` is the question and its stream, if those are at hand.
    pub(super) fn handle_incoming(
        &mut self,
        event: ServerEvent,
        read: Option<(Question, StreamId)>,
    ) {
        match event {
            ServerEvent::Call(request) => {
                if let Err(error) = self.open_question(&request, read) {
                    self.incoming.act(&mut self.wire, |calls, turn| {
                        calls.respond(turn, request.id(), Err(error))
                    });
                }
            }
            ServerEvent::Ended { call, .. } => {
                if let Some(out) = &mut self.negotiation.out(&mut self.wire, &mut self.effects) {
                    self.questions.withdraw_request(out, call);
                }
            }
            _ => {}
        }
    }

    fn open_question(
        &mut self,
        request: &Call,
        read: Option<(Question, StreamId)>,
    ) -> Result<(), RpcError> {
        let (question, stream) = match read {
            Some(read) => read,
            None => (self.read_question(request.method(), request.params())?, StreamId::MAIN),
        };
        if request.wants_task() {
            let started = self
                .incoming
                .act(&mut self.wire, |calls, turn| calls.start_task(turn, request.id()));
            started.map_err(|error| RpcError::internal(error.to_string()))?;
        }

        let related = request.request.params.parse::<GetTask>(Key::RelatedTask).ok().flatten();
        let call = match &related {
            Some(task) => self.tasks.followers(&task.task_id).last().copied(),
            None => self.call_on(stream),
        };
        let in_task = related.is_some() || request.wants_task();
        let relay = (related.is_some() && !request.wants_task()).then(|| Relay {
            question: digest((request.method(), request.params().as_str())),
            stream: request.request.address.stream,
        });
        let source = Source::Request { request: request.id(), call, in_task, relay };
        self.effects.push(Effect::Ask(source, question));
        Ok(())
    }

    /// Until the handshake has ended, a server may be of the era that sends requests.
    fn takes_requests(&self) -> bool {
        self.negotiation.link().is_none_or(|link| link.dialect.asking == Asking::Requests)
    }
}

/// The request of ours that a notification's `_meta` names.
fn tagged_request(params: &Body) -> Option<i64> {
    params.id(Key::SubscriptionId).or_else(|| params.id(Key::RelatedRequest))?.as_ours()
}
