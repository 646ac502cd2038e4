//! One call's state: the requests that it sends, and what each response turns out to be.

use std::{mem, sync::Arc, time::Duration};

use super::pages::Pages;
use crate::{
    CallError, CallId, Capability, ErrorCode, Json, Method, Notification, Notify, Peer, RpcError,
    StreamId,
    client::{
        backoff::{Backoff, is_broken, is_busy},
        effect::{Effect, Source},
        freshness::{Freshness, List},
        input_requests,
        link::{Link, Out, Purpose},
        request::{Request, Response, TaskMode},
    },
    dialect::{Cancelling, Scope, TaskStyle},
    follower::{created_task, not_found, parse_task},
    json::Object,
    method::{Rule, Side},
    revision::Feature,
    rpc::{Body, Key, Quoted},
    types::*,
};

#[derive(Debug)]
pub(in crate::client) struct Outgoing {
    pub(in crate::client) request: Request,
    /// The definition of the tool that it calls or waits for, if that is known.
    pub(in crate::client) tool: Option<Arc<Tool>>,
    /// The id of its first request, once that has been sent.
    pub(in crate::client) first_request: Option<i64>,
    rule: &'static Rule,
    /// Its progress token, which is the id of the first request that carried it.
    token: Option<i64>,
    /// Whether it has been sent again after a refusal, which is tried only once.
    was_resent: bool,
    stage: Stage,
}

#[derive(Debug)]
enum Stage {
    /// It waits for the handshake, or for the list of tools.
    Queued(Backoff),
    /// It waits for the response to `request`.
    Sent { request: i64, position: Position, backoff: Backoff },
    /// It has failed in a way that may pass, and the same request is sent again at `until`.
    BackingOff { until: Duration, position: Position, backoff: Backoff },
    /// It waits for the application to answer the `open` questions of a round.
    Answering { round: Box<Round>, open: usize },
    /// The session, the tasks or the subscriptions will end it. Only a list that changed while it
    /// was fetched is sent again from here.
    Delegated,
}

/// How far a call has come, and so what its request adds to the application's parameters.
#[derive(Debug)]
enum Position {
    Start,
    Round(Box<Round>),
    Page(Box<Pages>),
}

/// What the request after an `input_required` result carries.
#[derive(Debug)]
struct Round {
    number: usize,
    state: Option<Json>,
    answers: Vec<(String, Json)>,
}

#[derive(Debug)]
pub(in crate::client) enum Input {
    /// The first request may go. A list that can be cached is given its freshness as of now.
    Send(Option<Freshness>),
    /// Another part takes the call over.
    Delegate,
    Response(Result<Body, CallError>),
    /// The server has acknowledged the subscription that the open request asks for.
    Acknowledged,
    /// The answer to the round's question with this key.
    Answer(String, Json),
    /// The pause after a failure is over.
    Retry,
}

impl Outgoing {
    pub(super) fn new(request: Request) -> Self {
        let (rule, stage) = (Rule::CUSTOM, Stage::Queued(Backoff::default()));
        Self {
            request,
            tool: None,
            first_request: None,
            rule,
            token: None,
            was_resent: false,
            stage,
        }
    }

    /// Fails unless the server can be sent the call's method.
    pub(in crate::client) fn check_method(&mut self, out: &Out<'_>) -> Result<(), CallError> {
        let (methods, Peer { revision, capabilities, .. }) =
            (&out.wire.settings.methods, &*out.link.server);
        self.rule = methods.check(&self.request.method, Side::Client, *revision, capabilities)?;
        Ok(())
    }

    pub(in crate::client) fn rule(&self) -> &'static Rule {
        self.rule
    }

    /// Whether a proxy passes it on without knowing its method.
    pub(in crate::client) fn is_opaque(&self) -> bool {
        self.request.is_relayed && self.rule.is_custom()
    }

    /// Whether one of its notifications is for its caller, and not for the client's listeners.
    pub(in crate::client) fn takes(&self, notification: &Notification) -> bool {
        let is_log = notification.method() == LogMessage::NAME;
        (self.request.takes_notifications || self.rule.streams)
            && notification.is_for_caller()
            && (self.request.is_relayed || !is_log)
    }

    /// Whether its result says only that it succeeded.
    pub(in crate::client) fn is_command(&self) -> bool {
        self.rule.is_command
    }

    pub(in crate::client) fn answers_round(&self) -> bool {
        matches!(self.stage, Stage::Sent { position: Position::Round(_), .. })
    }

    pub(super) fn token(&self) -> Option<i64> {
        self.token
    }

    pub(super) fn retries_at(&self) -> Option<Duration> {
        if let Stage::BackingOff { until, .. } = self.stage { Some(until) } else { None }
    }

    /// Every change of state. An error ends the call.
    pub(super) fn advance(
        &mut self,
        out: &mut Out<'_>,
        call: CallId,
        input: Input,
    ) -> Result<(), CallError> {
        self.stage = match (mem::replace(&mut self.stage, Stage::Delegated), input) {
            (Stage::Queued(backoff), Input::Send(freshness)) => {
                self.send(out, call, self.first_position(freshness), backoff)
            }
            (Stage::Delegated, Input::Send(freshness)) => {
                self.send(out, call, self.first_position(freshness), Backoff::default())
            }
            (Stage::Queued(_), Input::Delegate) => Stage::Delegated,
            (Stage::Sent { position, .. }, Input::Response(Ok(result))) => {
                self.read_result(out, call, position, result)?
            }
            (Stage::Sent { position, backoff, .. }, Input::Response(Err(error))) => match error {
                error
                    if matches!(position, Position::Round(_)) && self.may_answer_again(&error) =>
                {
                    wait_out(out, call, position, backoff, error)?
                }
                CallError::Rpc(error) => self.read_refusal(out, call, position, backoff, error)?,
                error => self.back_off(out, position, backoff, error)?,
            },
            (Stage::Sent { request, position, .. }, Input::Acknowledged) => {
                Stage::Sent { request, position, backoff: Backoff::default() }
            }
            (Stage::BackingOff { position, backoff, .. }, Input::Retry) => {
                self.send(out, call, position, backoff)
            }
            (Stage::Answering { mut round, open }, Input::Answer(key, answer)) => {
                round.answers.push((key, answer));
                self.continue_round(out, call, round, open - 1)
            }
            (stage, _) => stage,
        };
        Ok(())
    }

    /// Cancels the open request of a call that has ended in `error`.
    pub(in crate::client) fn cancel(&self, out: &mut Out<'_>, error: Option<&CallError>) {
        if let Stage::Sent { request, .. } = self.stage {
            out.cancel(request, error, self.request.may_become_task(out.link.dialect.tasks));
        }
    }

    fn first_position(&self, freshness: Option<Freshness>) -> Position {
        let pages =
            self.rule.items.map(|key| Box::new(Pages::new(key.into(), self.rule, freshness)));
        pages.map_or(Position::Start, Position::Page)
    }

    fn read_result(
        &mut self,
        out: &mut Out<'_>,
        call: CallId,
        position: Position,
        result: Body,
    ) -> Result<Stage, CallError> {
        let dialect = out.link.dialect;
        let may_be_task = self.request.may_become_task(dialect.tasks);
        // A task handle may carry stray members, so only `resultType` says what this is.
        let is_typed = dialect.scope == Scope::Request
            && result.raw(Key::ResultType).is_some_and(|kind| kind != r#""""#);
        let kind = is_typed.then(|| result.text(Key::ResultType).unwrap_or_default());
        let task = match kind.as_deref() {
            None | Some("complete") if may_be_task && dialect.tasks == TaskStyle::Requested => {
                created_task(&result)
            }
            None | Some("complete") => None,
            Some("task") if may_be_task => created_task(&result).or(Some(result.json().clone())),
            Some("input_required") if self.rule.rounds => {
                return self.begin_round(out, call, &position, result.json());
            }
            // The proxy's caller has the extension that defines it. Only we could follow a task.
            Some(other) if other != "task" && self.may_be_foreign(out.link, other) => {
                let response = Response { is_foreign: true, ..Response::new(result.into_json()) };
                out.effects.finish(call, Ok(response));
                return Ok(Stage::Delegated);
            }
            Some(other) => {
                let how =
                    format!("a result of type {} is not allowed for this request", Quoted(other));
                return Err(CallError::PeerMisbehaved(how));
            }
        };

        let position = match position {
            Position::Start if self.request.all_pages && self.rule.is_custom() => {
                Pages::of_custom(result.json())?.map_or(Position::Start, Position::Page)
            }
            position => position,
        };
        match (task, position) {
            (Some(task), _) => self.become_task(out, call, task)?,
            (None, Position::Page(mut pages)) => {
                match pages.add(out, &self.request, result.json())? {
                    Some(listing) => out.effects.push(Effect::Listed(call, listing)),
                    None => {
                        return Ok(self.send(out, call, Position::Page(pages), Backoff::default()));
                    }
                }
            }
            (None, _) => out.effects.finish(call, Ok(Response::new(result.into_json()))),
        }
        Ok(Stage::Delegated)
    }

    fn may_be_foreign(&self, link: &Link, result_type: &str) -> bool {
        let has_extensions = || link.declared.extensions().next().is_some();
        self.is_opaque()
            || (self.request.is_relayed && result_type != "input_required" && has_extensions())
    }

    fn become_task(&self, out: &mut Out<'_>, call: CallId, json: Json) -> Result<(), CallError> {
        let task = parse_task(&json)?;
        if self.request.task != TaskMode::Detach {
            out.link.trace(call, &self.request);
            out.effects.push(Effect::Follow(call, task));
            return Ok(());
        }
        // A task of the extension carries no progress.
        let token = self.token.filter(|_| out.link.dialect.tasks == TaskStyle::Requested);
        out.effects.push(Effect::Detach { task: task.clone(), tool: self.tool.clone(), token });
        out.effects.finish(call, Ok(Response { task: Some(task), ..Response::new(json) }));
        Ok(())
    }

    fn begin_round(
        &mut self,
        out: &mut Out<'_>,
        call: CallId,
        position: &Position,
        result: &Json,
    ) -> Result<Stage, CallError> {
        const WHAT: &str = "an `input_required` result";
        let InputRequiredResult { input_requests, request_state, .. } =
            result.parse().map_err(|error| CallError::malformed(WHAT, error))?;
        let limits = &out.wire.settings.limits;
        let requests = input_requests::read(input_requests.as_ref(), limits)?;
        if requests.is_empty() && request_state.is_none() {
            return Err(CallError::malformed(WHAT, "it has no questions and no state"));
        }
        let number = if let Position::Round(last) = position { last.number + 1 } else { 1 };
        if number > limits.max_questions {
            return Err(CallError::Limit("max_questions"));
        }

        let open = requests.len();
        input_requests::ask(out, requests, |key| Source::Round { call, key })?;
        let state = request_state.and_then(|_| result.get(Key::RequestState.name()));
        let round = Box::new(Round { number, state, answers: Vec::new() });
        Ok(self.continue_round(out, call, round, open))
    }

    fn continue_round(
        &mut self,
        out: &mut Out<'_>,
        call: CallId,
        round: Box<Round>,
        open: usize,
    ) -> Stage {
        if open > 0 {
            return Stage::Answering { round, open };
        }
        self.send(out, call, Position::Round(round), Backoff::default())
    }

    /// Some refusals say that the request was not run, and how it can be mended.
    fn read_refusal(
        &mut self,
        out: &mut Out<'_>,
        call: CallId,
        position: Position,
        backoff: Backoff,
        error: RpcError,
    ) -> Result<Stage, CallError> {
        for elicit in error.url_elicitations() {
            if let Some(id) = elicit.elicitation_id() {
                out.effects.push(Effect::ExpectCompletion(id.to_owned()));
            }
        }
        let (dialect, revision) = (out.link.dialect, out.link.server.revision);
        let request = &mut self.request;

        if dialect.tasks == TaskStyle::Extension
            && request.task == TaskMode::Allow
            && !request.takes_tasks()
            && error.required_capabilities().is_some_and(|it| it.has(Capability::TasksExtension))
        {
            request.task = TaskMode::Follow;
            return Ok(self.send(out, call, position, backoff));
        }
        // The server refuses our revision, and yet offers it.
        if dialect.scope == Scope::Request
            && !self.was_resent
            && error.supported_revisions().iter().flatten().any(|it| it == revision.as_str())
        {
            self.was_resent = true;
            return Ok(self.send(out, call, position, backoff));
        }
        // The tool's schema may have come to mirror other arguments.
        if error.code == ErrorCode::HEADER_MISMATCH
            && out.link.mirrors_headers()
            && request.is_tool_call()
            && matches!(position, Position::Start)
            && !self.was_resent
        {
            self.was_resent = true;
            out.effects.push(Effect::Stale(List::Tools));
            out.effects.push(Effect::Start(call));
            return Ok(Stage::Queued(backoff));
        }

        match (request.method(), request.params.text(Key::TaskId)) {
            (CancelTask::NAME, Some(task_id)) if dialect.tasks == TaskStyle::Requested => {
                let task_id = task_id.into_owned();
                out.effects.push(Effect::ExplainRefusal { call, task_id, refusal: error });
                Ok(Stage::Delegated)
            }
            (GetTask::NAME | CancelTask::NAME, Some(task_id)) => {
                Err(not_found(&task_id, CallError::Rpc(error)))
            }
            _ => Err(CallError::Rpc(request.relayed_error(revision, error))),
        }
    }

    /// A server that replays its handler, as most do, runs it anew for each copy of a round's answers.
    /// Its state is opaque, so nothing tells it from a server that has parked the call.
    fn may_answer_again(&self, error: &CallError) -> bool {
        // Some proxies say 503 when the server behind them breaks off.
        let is_declined = is_busy(error) && !matches!(error, CallError::Http { status: 503, .. });
        let was_not_run = is_declined || matches!(error, CallError::Unreachable(_));
        was_not_run || (self.is_harmless() && is_broken(error))
    }

    fn is_harmless(&self) -> bool {
        self.rule.repeatable || self.request.repeatable || self.request.method == Listen::NAME
    }

    /// A request whose stream broke may have been run, so it is repeated only if that is harmless.
    fn back_off(
        &mut self,
        out: &Out<'_>,
        position: Position,
        mut backoff: Backoff,
        error: CallError,
    ) -> Result<Stage, CallError> {
        let may_repeat = self.is_harmless() && matches!(error, CallError::Transport(_));
        let pause = backoff.retry_briefly(out.wire.now).filter(|_| may_repeat).ok_or(error)?;
        // Unless the broken stream has cancelled it, the request runs on and keeps its token.
        if out.link.dialect.cancelling == Cancelling::Notice && matches!(position, Position::Start)
        {
            self.token = None;
        }
        Ok(Stage::BackingOff { until: out.wire.now.after(pause), position, backoff })
    }

    fn send(
        &mut self,
        Out { wire, link, .. }: &mut Out<'_>,
        call: CallId,
        position: Position,
        backoff: Backoff,
    ) -> Stage {
        let mut token = self.token;
        let request = wire.outbox.request(StreamId::MAIN, &self.request.method, |params, id| {
            if self.request.progress {
                token.get_or_insert(id);
            }
            write_params(params, self, link, &position);
            params.nest_if_any(Key::Meta.name(), |meta| {
                write_meta(meta, &self.request, link, token);
            });
        });
        self.token = token;
        link.expect(request, Purpose::Call(call));
        self.first_request.get_or_insert(request);
        Stage::Sent { request, position, backoff }
    }
}

/// Keeps a round's answers through an outage, so that the person is not asked again.
fn wait_out(
    out: &mut Out<'_>,
    call: CallId,
    position: Position,
    mut backoff: Backoff,
    error: CallError,
) -> Result<Stage, CallError> {
    let pause = backoff.retry_in_outage(out.wire.now, &error).ok_or(error)?;
    out.effects.push(Effect::Renew(call, pause));
    Ok(Stage::BackingOff { until: out.wire.now.after(pause), position, backoff })
}

/// The application's parameters but for `_meta`, with those of the session in place of its own.
fn write_params(out: &mut Object<'_>, call: &Outgoing, link: &Link, position: &Position) {
    let request = &call.request;
    let (params, is_tool_call) = (&request.params, request.is_tool_call());
    let cursor = if let Position::Page(pages) = position { pages.cursor() } else { None };
    let is_retry = matches!(position, Position::Round(_));
    // What a proxy's own client has sent for its rounds and its task is not for this server,
    // unless the proxy takes no part in those.
    let is_stray =
        |key| request.is_relayed && !call.is_opaque() && params.raw_or_null(key).is_some();
    let lacks_context = !link.server.revision.has(Feature::CompletionContext);
    let left_out = [
        ("_meta", params.raw_or_null(Key::Meta).is_some()),
        ("task", (is_tool_call && params.raw_or_null(Key::Task).is_some()) || is_stray(Key::Task)),
        ("arguments", is_tool_call && params.raw_or_null(Key::Arguments) == Some("null")),
        ("cursor", cursor.is_some()),
        ("requestState", is_retry || is_stray(Key::RequestState)),
        ("inputResponses", is_retry || is_stray(Key::InputResponses)),
        ("context", lacks_context && request.method == Complete::NAME),
    ];
    if left_out.iter().any(|(_, applies)| *applies) {
        out.spread_raw(params.json(), |key| !left_out.contains(&(key, true)));
    } else {
        out.splice(params.json());
    }

    out.put_some("cursor", cursor);
    if let Position::Round(round) = position {
        out.put_some("requestState", round.state.as_ref());
        out.nest_if_any("inputResponses", |out| {
            for (key, answer) in &round.answers {
                out.entry(key, answer);
            }
        });
    }
    if link.dialect.tasks == TaskStyle::Requested && is_tool_call && request.asks_for_task() {
        out.nest("task", |task| task.put_some("ttl", request.ttl.map(Millis::from)));
    }
}

/// The entries that the application gave, and then those that only the session may write.
fn write_meta(out: &mut Object<'_>, request: &Request, link: &Link, token: Option<i64>) {
    let is_theirs = |key: &str| match Key::meta_member(key) {
        Some(Key::ProgressToken | Key::Revision | Key::ClientCapabilities | Key::ClientInfo) => {
            false
        }
        Some(Key::RelatedTask | Key::LogLevel) => !request.is_relayed,
        _ => true,
    };
    let is_added = |key: &str| request.meta.as_ref().is_some_and(|added| added.contains_key(key));
    if let Some(given) = request.params.get(Key::Meta) {
        out.spread_raw(&given, |key| is_theirs(key) && !is_added(key));
    }
    if let Some(added) = &request.meta {
        out.spread_raw(&Json::encode(added), is_theirs);
    }

    out.put_some(Key::ProgressToken.name(), token);
    if let Some(identity) = link.identity(request.takes_tasks()) {
        out.splice(identity);
        let is_given = request.params.has(Key::LogLevel) || is_added(Key::LogLevel.name());
        if !is_given || request.is_relayed {
            out.put_some(Key::LogLevel.name(), request.log_level.or(link.log_level));
        }
    }
}
