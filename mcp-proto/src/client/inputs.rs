//! The server's questions. Requests, rounds and tasks all bring them here, so the application
//! answers each in one way.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use super::{ClientEvent, ClientSession, Purpose, Timer};
use crate::{
    Answer, Call, CallError, CallId, Json, Method, Now, Question, Reply, RequestId, RpcError,
    ServerEvent, StreamId,
    collections::{Slot, Table},
    incoming::Inbound,
    message::Origin,
    method::{Rule, Side},
    rpc::{Body, Key, Quoted},
    types::{GetTask, InputRequest, Ping},
    wire::{Address, BatchId},
};

/// Names one of the server's questions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InputId(Slot);

#[derive(Debug, Default)]
pub(super) struct Inputs {
    open: Table<Input>,
    by_request: BTreeMap<CallId, InputId>,
}

impl Inputs {
    pub(super) fn is_empty(&self) -> bool {
        self.open.len() == 0 && self.by_request.is_empty()
    }
}

#[derive(Debug)]
struct Input {
    source: Source,
    question: Question,
}

#[derive(Debug)]
pub(super) enum Source {
    /// A legacy request, which the core holds. It is for `call`, if we can tell.
    Request {
        request: CallId,
        call: Option<CallId>,
        in_task: bool,
    },
    Round {
        call: CallId,
        key: String,
    },
    Task {
        call: CallId,
        key: String,
    },
}

impl Source {
    fn call(&self) -> Option<CallId> {
        match self {
            Self::Request { call, .. } => *call,
            Self::Round { call, .. } | Self::Task { call, .. } => Some(*call),
        }
    }

    /// The questions of a task that we follow last as long as it does.
    fn is_in_task(&self) -> bool {
        matches!(self, Self::Request { in_task: true, .. } | Self::Task { .. })
    }
}

impl ClientSession {
    /// Answers a question. The answer is completed and checked first: one that breaks a rule is
    /// not sent, the question is refused with an internal error, and that error is returned.
    pub fn answer(
        &mut self,
        now: Now,
        input: InputId,
        answer: impl Into<Answer>,
    ) -> Result<(), RpcError> {
        self.wire.set_time(now);
        let sent = self.answer_input(input, answer.into());
        self.take_core_events();
        sent
    }

    /// Refuses a question. A modern server cannot be sent an error, so there the call ends with
    /// [`CallError::Unanswered`] instead.
    pub fn refuse(&mut self, now: Now, input: InputId, error: RpcError) {
        self.wire.set_time(now);
        self.settle_input(input, Err(error));
        self.take_core_events();
    }

    pub(super) fn handle_request(
        &mut self,
        id: RequestId,
        method: Cow<'static, str>,
        params: Body,
        stream: StreamId,
        batch: Option<BatchId>,
    ) {
        // It will get no answer, so the call that it is for would wait until its timeout.
        if self.is_modern() && method != Ping::NAME {
            let how =
                format!("it sent {} as a request, which its revision forbids", Quoted(&method));
            let request = self.request_on(stream).or(self.sole_request());
            self.expect_no_reply(request, CallError::PeerMisbehaved(how));
        }
        let Some(address) = self.address_for(id, batch) else { return };
        if method == Ping::NAME {
            return self.wire.outbox.reply(&address, |_| {});
        }
        let Some(link) = self.link() else {
            let error = RpcError::invalid_request("the handshake has not finished");
            return self.wire.outbox.reply_error(&address, &error);
        };

        let (peer, declared) = (link.server.clone(), &link.declared);
        let rule = Rule::check(&method, Side::Server, peer.revision, declared);
        let is_about_task = rule.as_ref().is_ok_and(|rule| rule.is_about_task());
        let question = (!is_about_task).then(|| self.admit(&method, params.json())).transpose();
        let admitted = question.and_then(|question| {
            let rule = rule.map_err(|_| RpcError::method_not_found(&method))?;
            Ok((question, rule, rule.wants_task(&params, peer.revision, declared)?))
        });
        let (question, rule, wants_task) = match admitted {
            Ok(admitted) => admitted,
            Err(error) => return self.wire.outbox.reply_error(&address, &error),
        };

        let origin = Origin::default();
        self.incoming.handle_request(
            &mut self.wire,
            Arc::new(Inbound {
                address,
                method,
                rule,
                params,
                dialect: crate::dialect::Dialect::of(peer.revision),
                peer,
                origin,
                log_level: None,
                wants_task,
            }),
        );
        self.take_core_events_with(question.map(|question| (question, stream)));
    }

    /// Where to reply to a server's request, unless it is to get no reply.
    pub(super) fn address_for(&mut self, id: RequestId, batch: Option<BatchId>) -> Option<Address> {
        if self.is_modern() {
            self.misbehaved("a modern server must not send requests");
            return None;
        }
        // We always read, so a server that asks and never reads must not be owed without limit.
        if self.wire.outbox.backlog(StreamId::MAIN) > self.wire.settings.limits.max_held_bytes {
            self.misbehaved("the server sends requests but does not read our replies");
            return None;
        }
        self.lost.note_question(&id);
        let stream = match batch {
            Some(_) => StreamId::MAIN,
            None => self.wire.outbox.route_unnumbered(StreamId::MAIN),
        };
        Some(self.wire.outbox.owe(id, stream, batch))
    }

    /// Opens the questions that the core has let in, and withdraws those that it has ended.
    ///
    /// Only entry points call this. Each answer lets in the next question, so calling it on
    /// answering would recurse once for every question in the queue.
    pub(super) fn take_core_events(&mut self) {
        self.take_core_events_with(None);
    }

    pub(super) fn read_input_requests(
        &self,
        requests: Option<&Json>,
    ) -> Result<Vec<(String, InputRequest)>, CallError> {
        let Some(requests) = requests.filter(|it| it.as_str() != "[]") else {
            return Ok(Vec::new());
        };
        let mut members = Vec::new();
        let max_questions = self.wire.settings.limits.max_questions;
        requests.for_each_member(|key, request| {
            if members.len() <= max_questions {
                members.push((key.to_owned(), request));
            }
        });
        if !requests.is_object() {
            return Err(CallError::malformed("`inputRequests`", "it must be an object"));
        }
        if members.len() > max_questions {
            return Err(CallError::Limit("max_questions"));
        }
        let parse = |(key, request): (_, Json)| request.parse().map(|request| (key, request));
        members
            .into_iter()
            .map(parse)
            .collect::<Result<_, _>>()
            .map_err(|e| CallError::malformed("`inputRequests`", e))
    }

    pub(super) fn admit_input(&self, request: &InputRequest) -> Result<Question, CallError> {
        match self.admit(&request.method, &request.params.clone().unwrap_or_default()) {
            Ok(Question::Other { method, .. }) => Err(RpcError::method_not_found(&method)),
            other => other,
        }
        .map_err(CallError::Unanswered)
    }

    /// Opens all before answering any, so that a round is not sent while part of it is to come.
    pub(super) fn open_inputs(&mut self, questions: impl IntoIterator<Item = (Source, Question)>) {
        let mut for_roots = Vec::new();
        for (source, mut question) in questions {
            question.clear_task();
            if let Some(id) = question.elicitation_id() {
                self.elicitations.note(&self.wire, id, None);
            }
            let (call, now) = (source.call(), self.wire.now);
            let request =
                if let Source::Request { request, .. } = source { Some(request) } else { None };
            let times_out = !source.is_in_task() || call.is_none();
            let input =
                InputId(self.inputs.open.insert(Input { source, question: question.clone() }));

            self.inputs.by_request.extend(request.map(|request| (request, input)));
            if times_out {
                self.time_input(input);
            }
            match call.and_then(|call| self.calls.get_mut(call.0)) {
                Some(outgoing) => {
                    outgoing.clock.pause(now.mono, &self.pauses);
                    outgoing.inputs.push(input);
                }
                None => self.pauses.asking.hold(now.mono),
            }
            match (&question, &self.config.roots) {
                (Question::Roots, Some(roots)) => for_roots.push((input, roots.clone())),
                _ => self.events.push_back(ClientEvent::Input { input, call, question }),
            }
        }
        for (input, roots) in for_roots {
            let _ = self.answer_input(input, roots.into());
        }
    }

    pub(super) fn input_timed_out(&mut self, input: InputId) {
        let waited = self.wire.settings.limits.question_timeout;
        self.events.push_back(ClientEvent::InputWithdrawn { input });
        self.settle_input(
            input,
            Err(RpcError::internal(format!("nobody answered within {waited:?}"))),
        );
    }

    /// A legacy server that still waits is told why it gets no answer.
    pub(super) fn withdraw_input(&mut self, input: InputId) {
        let Some(source) = self.close_input(input) else { return };
        self.events.push_back(ClientEvent::InputWithdrawn { input });
        if let Source::Request { request, .. } = source {
            self.incoming.act(&mut self.wire, |calls, turn| {
                calls.respond(turn, request, Err(RpcError::internal("the call has ended")))
            });
        }
    }

    /// For a question whose call has ended. An error would be a legacy task's answer, though the
    /// task may go on, so such a question stays open until the server withdraws it.
    pub(super) fn orphan_input(&mut self, input: InputId) {
        match self.inputs.open.get_mut(input.0) {
            Some(Input { source: Source::Request { call, in_task: true, .. }, .. }) => {
                *call = None;
                self.pauses.asking.hold(self.wire.now.mono);
                self.time_input(input);
            }
            _ => self.withdraw_input(input),
        }
    }

    fn time_input(&mut self, input: InputId) {
        self.timers.set(
            Timer::Input(input),
            self.wire.now.after(self.wire.settings.limits.question_timeout),
        );
    }

    /// The open questions of the modern task that `call` follows, with their keys.
    pub(super) fn task_inputs(&self, call: CallId) -> Vec<(InputId, String)> {
        let inputs = self.calls.get(call.0).into_iter().flat_map(|outgoing| &outgoing.inputs);
        let with_key = |input: &InputId| match &self.inputs.open.get(input.0)?.source {
            Source::Task { key, .. } => Some((*input, key.clone())),
            Source::Request { .. } | Source::Round { .. } => None,
        };
        inputs.filter_map(with_key).collect()
    }

    fn admit(&self, method: &str, params: &Json) -> Result<Question, RpcError> {
        let link = self.link().ok_or_else(|| RpcError::method_not_found(method))?;
        match Question::admit(method, params, link.server.revision, &link.declared)? {
            Question::Other { .. } if !self.config.methods.iter().any(|known| known == method) => {
                Err(RpcError::method_not_found(method))
            }
            question => Ok(question),
        }
    }

    fn answer_input(&mut self, input: InputId, answer: Answer) -> Result<(), RpcError> {
        let (Some(open), Some(server)) = (self.inputs.open.get(input.0), self.server()) else {
            return Ok(());
        };
        let result = open.question.write_answer(answer, server.revision);
        self.settle_input(input, result.clone());
        result.map(drop)
    }

    fn settle_input(&mut self, input: InputId, result: Result<Json, RpcError>) {
        match (self.close_input(input), result) {
            (Some(Source::Request { request, .. }), result) => {
                self.incoming.act(&mut self.wire, |calls, turn| {
                    calls.respond(turn, request, result.map(Reply::raw))
                })
            }
            (Some(Source::Round { call, key }), Ok(answer)) => {
                self.round_answered(call, key, answer)
            }
            (Some(Source::Task { call, key }), Ok(answer)) => {
                self.task_answered(call, &key, &answer)
            }
            (Some(Source::Round { call, .. } | Source::Task { call, .. }), Err(error)) => {
                self.finish(call, Err(CallError::Unanswered(error)));
            }
            (None, _) => {}
        }
    }

    fn close_input(&mut self, input: InputId) -> Option<Source> {
        let Input { source, .. } = self.inputs.open.remove(input.0)?;
        self.timers.clear(&Timer::Input(input));
        if let Source::Request { request, .. } = &source {
            self.inputs.by_request.remove(request);
        }
        match source.call().map(|call| self.calls.get_mut(call.0)) {
            Some(Some(outgoing)) => {
                outgoing.clock.resume(self.wire.now.mono, &self.pauses);
                outgoing.inputs.retain(|other| *other != input);
            }
            Some(None) => {}
            None => self.pauses.asking.release(self.wire.now.mono),
        }
        Some(source)
    }

    /// `latest` is the question of the request just handed to the core, and the stream it came on.
    fn take_core_events_with(&mut self, mut latest: Option<(Question, StreamId)>) {
        while let Some(event) = self.incoming.poll_event(&mut self.wire) {
            match event {
                ServerEvent::Call(request) => self.open_request(&request, latest.take()),
                ServerEvent::Ended { call, .. } => {
                    if let Some(&input) = self.inputs.by_request.get(&call) {
                        self.withdraw_input(input);
                    }
                }
                _ => {}
            }
        }
    }

    fn open_request(&mut self, request: &Call, latest: Option<(Question, StreamId)>) {
        // One that has been queued for a while is read again, and its stream forgotten.
        let admit = || self.admit(request.method(), request.params()).map(|q| (q, StreamId::MAIN));
        let started = latest.map_or_else(admit, Ok).and_then(|admitted| {
            if request.wants_task() {
                self.incoming
                    .act(&mut self.wire, |calls, turn| calls.start_task(turn, request.id()))
                    .map_err(|error| RpcError::internal(error.to_string()))?;
            }
            Ok(admitted)
        });
        let (question, stream) = match started {
            Ok(admitted) => admitted,
            Err(error) => {
                return self.incoming.act(&mut self.wire, |calls, turn| {
                    calls.respond(turn, request.id(), Err(error))
                });
            }
        };

        let related = request.request.params.parse::<GetTask>(Key::RelatedTask).ok().flatten();
        let call = match (&related, self.request_on(stream).and_then(|id| self.sent.get(&id))) {
            (Some(task), _) => self.tasks.followers(&task.task_id).last().copied(),
            (None, Some(Purpose::Step(call))) => Some(*call),
            (None, _) => None,
        };
        let in_task = related.is_some() || request.wants_task();
        self.open_inputs([(Source::Request { request: request.id(), call, in_task }, question)]);
    }
}
