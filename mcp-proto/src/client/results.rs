//! What the response to a call's own request turns out to be: a result, a round, or a task.

use super::{
    ClientSession, Response, TaskMode,
    calls::{Round, Step},
    freshness::List,
    inputs::Source,
};
use crate::{
    CallError, CallId, Capability, ErrorCode, Json, Method, RpcError,
    follower::created_task,
    rpc::{Body, Key, Quoted},
    types::*,
};

impl ClientSession {
    pub(super) fn continue_call(&mut self, call: CallId, result: Result<Body, CallError>) {
        let Some(outgoing) = self.calls.get_mut(call.0) else { return };
        outgoing.wire = None;
        match &result {
            Ok(_) => outgoing.failures = 0,
            Err(error) if self.repeat_later(call, error) => return,
            Err(_) => {}
        }
        let Some(outgoing) = self.calls.get(call.0) else { return };
        let next = match (&outgoing.step, result) {
            (Step::Following(_), result) => self.task_replied(call, result),
            (_, Err(CallError::Rpc(error))) => self.refused(call, error),
            (_, Err(error)) => Err(error),
            (_, Ok(body)) => self.succeeded(call, body),
        };
        if let Some(result) = next.transpose() {
            self.finish(call, result);
        }
    }

    /// Like the others here, returns `None` if the call goes on.
    fn succeeded(&mut self, call: CallId, body: Body) -> Result<Option<Response>, CallError> {
        let modern = self.is_modern();
        let Some(outgoing) = self.calls.get(call.0) else { return Ok(None) };
        let is_tool_call = outgoing.request.method == CallTool::NAME;
        // A task handle may carry stray members, so only `resultType` says what this is.
        let result_type = body
            .raw(Key::ResultType)
            .filter(|it| modern && *it != r#""""#)
            .map(|_| body.text(Key::ResultType));
        match result_type.as_ref().map(|text| text.as_deref().unwrap_or_default()) {
            Some("input_required") if outgoing.rule.rounds => {
                self.begin_round(call, body.json()).map(|()| None)
            }
            Some("task") if is_tool_call && outgoing.takes_tasks => {
                self.task_created(call, created_task(&body).unwrap_or_else(|| body.into_json()))
            }
            None | Some("complete") => match created_task(&body) {
                Some(task) if !modern && is_tool_call && outgoing.request.asks_for_task() => {
                    self.task_created(call, task)
                }
                _ if matches!(outgoing.step, Step::Paging(_)) => {
                    self.page_arrived(call, body.into_json())
                }
                _ => Ok(Some(Response::new(body.into_json()))),
            },
            Some(other) => Err(CallError::PeerMisbehaved(format!(
                "a result of type {} is not allowed for this request",
                Quoted(other)
            ))),
        }
    }

    fn refused(&mut self, call: CallId, error: RpcError) -> Result<Option<Response>, CallError> {
        for elicit in error.url_elicitations() {
            if let Some(id) = elicit.elicitation_id() {
                self.elicitations.note(&self.wire, id, None);
            }
        }
        let (modern, revision) =
            (self.is_modern(), self.server().map(|server| server.revision.as_str()));
        let mirrors_headers = self.config.stream_per_message && modern;
        let Some(outgoing) = self.calls.get_mut(call.0) else { return Ok(None) };

        let is_new_tool_call = outgoing.request.method == CallTool::NAME
            && matches!(outgoing.step, Step::Sending(Round { number: 0, .. }));
        let offers_ours =
            |offered: Vec<String>| offered.iter().any(|name| Some(&**name) == revision);
        let needs_tasks =
            error.required_capabilities().is_some_and(|c| c.has(Capability::TasksExtension));
        if modern
            && needs_tasks
            && !outgoing.takes_tasks
            && outgoing.request.task == TaskMode::Allow
        {
            outgoing.takes_tasks = true;
        } else if modern
            && error.supported_revisions().is_some_and(offers_ours)
            && !outgoing.repeated
        {
            outgoing.repeated = true;
        } else if mirrors_headers
            && error.code == ErrorCode::HEADER_MISMATCH
            && is_new_tool_call
            && !outgoing.repeated
        {
            // The tool's schema may have come to mirror other arguments.
            (outgoing.repeated, outgoing.step) = (true, Step::Queued);
            self.list_changed(List::Tools);
            self.start(call);
            return Ok(None);
        } else {
            let task_id = outgoing.request.params.text(Key::TaskId).map(String::from);
            return match (
                &*outgoing.request.method,
                task_id.filter(|_| error.code == ErrorCode::INVALID_PARAMS),
            ) {
                (CancelTask::NAME, Some(task_id)) if !modern => {
                    self.diagnose_cancellation(call, task_id, error);
                    Ok(None)
                }
                (GetTask::NAME | CancelTask::NAME, Some(task_id)) => {
                    Err(CallError::TaskNotFound(task_id))
                }
                _ => Err(CallError::Rpc(error)),
            };
        }
        self.send_own_request(call);
        Ok(None)
    }

    fn begin_round(&mut self, call: CallId, result: &Json) -> Result<(), CallError> {
        let InputRequiredResult { input_requests, request_state, .. } = result
            .parse()
            .map_err(|error| CallError::malformed("an `input_required` result", error))?;
        let requests = self.read_input_requests(input_requests.as_ref())?;
        if requests.is_empty() && request_state.is_none() {
            return Err(CallError::malformed(
                "an `input_required` result",
                "it has no questions and no state",
            ));
        }

        let Some(outgoing) = self.calls.get_mut(call.0) else { return Ok(()) };
        let Step::Sending(Round { number, .. }) = outgoing.step else { return Ok(()) };
        if number >= self.wire.settings.limits.max_questions {
            return Err(CallError::Limit("max_questions"));
        }
        let state = request_state.and_then(|_| result.get(Key::RequestState.name()));
        outgoing.step = Step::Sending(Round { number: number + 1, state, answers: Vec::new() });

        // Nobody is asked anything unless the whole round can be answered.
        let questions =
            requests.into_iter().map(|(key, request)| Ok((key, self.admit_input(&request)?)));
        let questions = questions.collect::<Result<Vec<_>, CallError>>()?;
        if questions.is_empty() {
            self.send_own_request(call);
        }
        self.open_inputs(
            questions.into_iter().map(|(key, question)| (Source::Round { call, key }, question)),
        );
        Ok(())
    }

    pub(super) fn round_answered(&mut self, call: CallId, key: String, answer: Json) {
        let Some(outgoing) = self.calls.get_mut(call.0) else { return };
        let Step::Sending(round) = &mut outgoing.step else { return };
        round.answers.push((key, answer));
        if outgoing.inputs.is_empty() {
            self.send_own_request(call);
        }
    }
}
