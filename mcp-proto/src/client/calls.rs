//! The start and the end of a call, and the requests that it sends in between.

use std::sync::Arc;

use super::{
    ClientEvent, ClientSession, InputId, Purpose, Request, Response, TaskMode, Timer, Token,
    clock::Clock, handshake::Phase, pages::Pages, tasks::Follow,
};
use crate::{
    CallError, CallId, ErrorCode, Json, Method, Now, RpcError, StreamId,
    json::Object,
    method::{Rule, Side},
    revision::Feature,
    rpc::Key,
    types::*,
};

#[derive(Debug)]
pub(super) struct Outgoing {
    pub(super) request: Request,
    pub(super) rule: &'static Rule,
    pub(super) step: Step,
    pub(super) clock: Clock,
    /// The request that `step` waits on.
    pub(super) wire: Option<i64>,
    pub(super) asides: Vec<i64>,
    pub(super) inputs: Vec<InputId>,
    pub(super) token: Option<i64>,
    pub(super) tool: Option<Arc<Tool>>,
    /// Whether its modern requests declare the tasks extension.
    pub(super) takes_tasks: bool,
    /// Whether it has been sent again after being refused unrun.
    pub(super) repeated: bool,
    /// How many of its requests in a row have come to nothing.
    pub(super) failures: u32,
    /// Whether the session made it for itself.
    pub(super) internal: bool,
}

#[derive(Debug)]
pub(super) enum Step {
    /// It waits for the handshake, or for the list of tools.
    Queued,
    /// It has been sent; or in a round, will be again once its inputs are answered.
    Sending(Round),
    Paging(Box<Pages>),
    Following(Box<Follow>),
    Listening {
        filter: Box<SubscriptionFilter>,
        acknowledged: bool,
    },
}

/// What a retry carries.
#[derive(Debug, Default)]
pub(super) struct Round {
    pub(super) number: usize,
    pub(super) state: Option<Json>,
    pub(super) answers: Vec<(String, Json)>,
}

impl ClientSession {
    /// Starts a call. It ends with [`ClientEvent::Done`], even if it is refused before it is sent.
    pub fn request(&mut self, now: Now, request: Request) -> CallId {
        self.wire.set_time(now);
        let call = self.add_call(request, false);
        self.start(call);
        call
    }

    /// Ends a call with [`CallError::Cancelled`], and cancels it at the server. A task that the
    /// call created is cancelled too; one that it only waits for goes on.
    pub fn cancel(&mut self, now: Now, call: CallId) {
        self.wire.set_time(now);
        self.finish(call, Err(CallError::Cancelled));
        self.take_core_events();
    }

    pub(super) fn add_call(&mut self, request: Request, internal: bool) -> CallId {
        let timeout = request.timeout.unwrap_or(self.config.timeout);
        let may_ask = Rule::may_ask(&request.method);
        let clock = Clock::new(self.wire.now.mono, &self.pauses, may_ask, timeout, request.overall);
        let takes_tasks = match request.task {
            TaskMode::Allow => !request.progress || request.method != CallTool::NAME,
            TaskMode::Never => request.method != CallTool::NAME,
            TaskMode::Follow | TaskMode::Detach => true,
        };
        let call = CallId(self.calls.insert(Outgoing {
            request,
            rule: Rule::CUSTOM,
            step: Step::Queued,
            clock,
            wire: None,
            asides: Vec::new(),
            inputs: Vec::new(),
            token: None,
            tool: None,
            takes_tasks,
            repeated: false,
            failures: 0,
            internal,
        }));
        self.start_deadline(call);
        call
    }

    pub(super) fn start(&mut self, call: CallId) {
        if let Err(error) = self.try_start(call) {
            self.finish(call, Err(error));
        }
    }

    fn try_start(&mut self, call: CallId) -> Result<(), CallError> {
        let (limits, in_flight) = (&self.wire.settings.limits, self.calls.len());
        let Some(outgoing) = self.calls.get_mut(call.0) else { return Ok(()) };
        if let Some(defect) = outgoing.request.defect.take() {
            return Err(CallError::InvalidRequest(defect));
        }
        if in_flight > limits.max_waiting && !outgoing.internal {
            return Err(CallError::Limit("max_waiting"));
        }
        if self.wire.outbox.backlog(StreamId::MAIN) > limits.max_held_bytes {
            return Err(CallError::Limit("max_held_bytes"));
        }
        let server = match &self.phase {
            Phase::Ready(link) => link.server.clone(),
            Phase::Closed { error, .. } => return Err(error.clone()),
            Phase::Probing { .. } | Phase::Initializing { .. } => return Ok(()),
        };

        // These three are calls in both eras, though only one era has each as a method.
        match &*outgoing.request.method {
            Listen::NAME => return self.listen(call, &server),
            GetTaskResult::NAME => return self.attach(call, &server),
            SetLevel::NAME => {
                server.require(crate::Capability::Logging)?;
                self.log_level =
                    outgoing.request.params.json().parse().ok().map(|SetLevel { level, .. }| level);
                if server.revision.is_modern() {
                    let result =
                        self.params_of::<SetLevel>(call).map(|_| Response::new(Json::default()));
                    self.finish(call, result);
                    return Ok(());
                }
            }
            _ => {}
        }
        let method = &outgoing.request.method;
        outgoing.rule = Rule::check(method, Side::Client, server.revision, &server.capabilities)?;
        if outgoing.rule.items.is_some() {
            outgoing.step = Step::Paging(Box::new(Pages::new(self.changes.mark(method))));
        } else if *method == CallTool::NAME {
            return self.start_tool_call(call, &server, false);
        } else {
            outgoing.step = Step::Sending(Round::default());
        }
        self.send_own_request(call);
        Ok(())
    }

    pub(super) fn params_of<M: Method>(&self, call: CallId) -> Result<M, CallError> {
        let outgoing = self.calls.get(call.0).ok_or(CallError::Cancelled)?;
        outgoing.request.params.json().parse().map_err(|error| {
            CallError::InvalidRequest(format!("bad parameters for `{}`: {error}", M::NAME))
        })
    }

    /// Sends the request that the application gave, with what the call's step adds to it.
    pub(super) fn send_own_request(&mut self, call: CallId) {
        let (Phase::Ready(link), Some(outgoing)) = (&self.phase, self.calls.get_mut(call.0)) else {
            return;
        };
        let (revision, request) = (link.server.revision, &outgoing.request);
        let is_tool_call = request.method == CallTool::NAME;
        let cursor =
            if let Step::Paging(pages) = &outgoing.step { pages.cursor.as_ref() } else { None };
        let round = if let Step::Sending(round) = &outgoing.step { Some(round) } else { None };
        let round = round.filter(|round| round.number > 0);

        let params = &request.params;
        let left_out = [
            ("_meta", params.raw_or_null(Key::Meta).is_some()),
            ("task", is_tool_call && params.raw_or_null(Key::Task).is_some()),
            ("arguments", is_tool_call && params.raw_or_null(Key::Arguments) == Some("null")),
            ("cursor", cursor.is_some()),
            ("requestState", round.is_some()),
            ("inputResponses", round.is_some()),
            (
                "context",
                request.method == Complete::NAME && !revision.has(Feature::CompletionContext),
            ),
        ];

        let id = self.wire.outbox.request(StreamId::MAIN, &request.method, |out, id| {
            match left_out.iter().any(|(_, applies)| *applies) {
                true => out.spread_raw(params.json(), |key| !left_out.contains(&(key, true))),
                false => out.splice(params.json()),
            }
            out.put_some("cursor", cursor);
            if let Some(Round { state, answers, .. }) = round {
                out.put_some("requestState", state.as_ref());
                out.nest_if_any("inputResponses", |out| {
                    answers.iter().for_each(|(k, v)| out.entry(k, v))
                });
            }
            if is_tool_call && !revision.is_modern() && request.asks_for_task() {
                out.nest("task", |task| task.put_some("ttl", request.ttl.map(Millis::from)));
            }

            out.nest_if_any(Key::Meta.name(), |meta| {
                write_user_meta(meta, request);
                if request.progress {
                    meta.put(Key::ProgressToken.name(), outgoing.token.get_or_insert(id));
                }
                if revision.is_modern() {
                    link.identify(meta, &self.wire.settings.info_json, outgoing.takes_tasks);
                    meta.put_some(
                        Key::LogLevel.name(),
                        self.log_level.filter(|_| !request.names_log_level()),
                    );
                }
            });
        });
        outgoing.wire = Some(id);
        self.sent.insert(id, Purpose::Step(call));
        self.tokens.extend(outgoing.token.map(|token| (token, Token::Call(call))));
    }

    /// Sends a request of the session's own making. Without a `purpose` its response is ignored.
    pub(super) fn send<M: Method>(&mut self, purpose: Option<Purpose>, params: &M) {
        let Phase::Ready(link) = &self.phase else { return };
        let id = self.wire.outbox.request(StreamId::MAIN, M::NAME, |out, _| {
            out.spread(params);
            if link.server.revision.is_modern() {
                out.nest(Key::Meta.name(), |meta| {
                    link.identify(meta, &self.wire.settings.info_json, true)
                });
            }
        });
        self.sent.extend(purpose.map(|purpose| (id, purpose)));
        match purpose {
            Some(Purpose::Step(call)) => {
                self.calls.get_mut(call.0).into_iter().for_each(|c| c.wire = Some(id))
            }
            Some(Purpose::Aside(call)) => {
                self.calls.get_mut(call.0).into_iter().for_each(|c| c.asides.push(id))
            }
            _ => {}
        }
    }

    pub(super) fn aside_settled(&mut self, call: CallId, id: i64, result: Result<(), CallError>) {
        let will_repeat = self.update_settled(call, id, result.as_ref().err());
        let Some(outgoing) = self.calls.get_mut(call.0) else { return };
        outgoing.asides.retain(|aside| *aside != id);
        match result {
            _ if will_repeat => {}
            Ok(()) => self.acknowledge_if_subscribed(call),
            Err(CallError::Rpc(error))
                if error.code == ErrorCode::INVALID_PARAMS
                    && matches!(outgoing.step, Step::Following(_)) =>
            {
                self.update_refused(call, error);
            }
            Err(error) => self.finish(call, Err(error)),
        }
    }

    pub(super) fn progressed(&mut self, mut progress: Progress) {
        let token = progress.progress_token.take().and_then(|token| token.as_ours());
        let calls = match token.and_then(|token| self.tokens.get(&token)).cloned() {
            Some(Token::Call(call)) => vec![call],
            Some(Token::Task(task_id)) => {
                let followers = self.tasks.followers(&task_id);
                self.emit_lossy(ClientEvent::TaskProgress { task_id, progress: progress.clone() });
                followers
            }
            None => return,
        };
        for call in calls {
            let Some(outgoing) = self.calls.get_mut(call.0) else { continue };
            outgoing.clock.extend(self.wire.now.mono, &self.pauses);
            self.emit_lossy(ClientEvent::Progress { call, progress: progress.clone() });
        }
    }

    /// The one way in which a call ends.
    pub(super) fn finish(&mut self, call: CallId, mut result: Result<Response, CallError>) {
        let Some(mut outgoing) = self.calls.remove(call.0) else { return };
        self.advance_deadlines();
        self.timers.clear(&Timer::Deadline(call));
        self.timers.clear(&Timer::Next(call));
        for aside in std::mem::take(&mut outgoing.asides) {
            self.drop_request(aside);
        }
        if let Some(token) =
            outgoing.token.filter(|t| matches!(self.tokens.get(t), Some(Token::Call(_))))
        {
            self.tokens.remove(&token);
        }
        if let Some(id) = outgoing.wire.filter(|id| self.sent.contains_key(id)) {
            self.cancel_request(id, &outgoing, result.as_ref().err());
        }
        match outgoing.step {
            Step::Following(follow) => self.stop_following(call, &follow),
            Step::Listening { filter, .. } => self.stop_listening(call, &filter),
            Step::Queued => _ = self.tools.waiting.remove(&call),
            Step::Sending(_) | Step::Paging(_) => {}
        }
        for input in outgoing.inputs {
            self.orphan_input(input);
        }

        let relays_read =
            outgoing.request.is_relayed && outgoing.request.method == ReadResource::NAME;
        match &mut result {
            Ok(response) => response.tool = outgoing.tool,
            // This is how a modern server says so, and a legacy caller expects a code of its own.
            Err(CallError::Rpc(RpcError {
                code: code @ ErrorCode::INVALID_PARAMS,
                data: Some(data),
                ..
            })) if relays_read && self.is_modern() && data.get("uri").is_some() => {
                *code = ErrorCode::RESOURCE_NOT_FOUND
            }
            Err(_) => {}
        }
        match outgoing.internal {
            true => self.tools_looked_up(result.err()),
            false => self.events.push_back(ClientEvent::Done { call, result }),
        }
    }

    fn cancel_request(&mut self, id: i64, outgoing: &Outgoing, why: Option<&CallError>) {
        let modern = self.is_modern();
        let is_first_step =
            outgoing.request.method == CallTool::NAME && matches!(outgoing.step, Step::Sending(_));
        // 2025-11-25 has a request for a task cancelled by `tasks/cancel` alone.
        let must_wait = is_first_step && !modern && outgoing.request.asks_for_task();
        let by_closing = modern && self.config.stream_per_message;
        if !must_wait && !by_closing {
            let reason = why.map_or_else(|| "no longer needed".into(), CallError::to_string);
            self.wire.outbox.cancel(StreamId::MAIN, id, &reason, |_| {});
        }

        let may_cross = is_first_step && modern && outgoing.takes_tasks && !by_closing;
        if (must_wait || may_cross) && self.sent.len() < self.wire.settings.limits.max_waiting {
            self.sent.insert(id, Purpose::Orphan);
            self.timers.set(Timer::Orphan(id), self.wire.now.after(self.config.timeout));
        } else {
            self.drop_request(id);
        }
    }

    pub(super) fn drop_request(&mut self, id: i64) {
        if self.sent.remove(&id).is_some() {
            self.wire.outbox.abort(id);
        }
    }
}

impl Request {
    pub(super) fn asks_for_task(&self) -> bool {
        matches!(self.task, TaskMode::Follow | TaskMode::Detach)
    }

    fn names_log_level(&self) -> bool {
        self.params.has(Key::LogLevel)
            || self.meta.as_ref().is_some_and(|m| m.contains_key(Key::LogLevel.name()))
    }
}

/// The entries that the application gave, but for those that the session writes itself.
fn write_user_meta(out: &mut Object<'_>, request: &Request) {
    let is_theirs = |key: &str| {
        !matches!(
            Key::meta_member(key),
            Some(Key::ProgressToken | Key::Revision | Key::ClientCapabilities | Key::ClientInfo)
        )
    };
    let added = request.meta.as_deref();
    if let Some(given) = request.params.get(Key::Meta) {
        out.spread_raw(&given, |key| {
            is_theirs(key) && added.is_none_or(|added| !added.contains_key(key))
        });
    }
    if let Some(added) = added {
        out.spread_raw(&Json::encode(added), is_theirs);
    }
}
