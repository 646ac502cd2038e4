//! The server's open questions. Requests, rounds and tasks all bring them here, so the application
//! answers each in one way.

use std::time::Duration;

use smallvec::SmallVec;

use super::{
    backoff::OUTAGE,
    effect::{Effect, Relay, Source},
    event::{ClientEvent, InputId},
    link::Out,
    spare::SpareAnswers,
};
use crate::{
    Answer, CallId, Json, Now, Question, RpcError,
    collections::{IdMap, Table, Timers},
    types::Root,
};

/// A server cancels a task's questions just before it fails the `tasks/result` that brought them. So
/// such a question stays with the person this long, to see whether the task still wants it.
const CANCEL_GRACE: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub(super) struct Questions {
    open: Table<(Source, Question)>,
    /// By the call of ours that they are for.
    by_call: IdMap<CallId, SmallVec<[InputId; 1]>>,
    /// By the server's request that brought them.
    by_request: IdMap<CallId, InputId>,
    timers: Timers<InputId>,
    pub(super) spare: SpareAnswers,
}

impl Questions {
    /// Puts a question to the application, unless it asks for the `roots` and those are known.
    pub(super) fn open(
        &mut self,
        out: &mut Out<'_>,
        source: Source,
        mut question: Question,
        roots: Option<&[Root]>,
    ) {
        if let (Question::Roots, Some(roots)) = (&question, roots) {
            let answer = question.write_answer(roots.to_vec().into(), out.link.server.revision);
            return out.effects.push(Effect::Answered(source, answer));
        }
        if let Source::Request { request, call: Some(call), relay: Some(relay), .. } = source {
            if let Some(answer) = self.spare.take(out.wire.now, call, relay.question) {
                return self.deliver(out, source, answer);
            }
            if let Some(&(input, _)) = self.adrift(call).iter().find(|it| it.1 == relay.question) {
                self.by_request.insert(request, input);
                self.timers.clear(&input);
                return self.set_source(input, source);
            }
        }
        question.clear_task();
        if let Some(id) = question.elicitation_id() {
            out.effects.push(Effect::ExpectCompletion(id.to_owned()));
        }

        let call = source.call();
        let (request, in_task) = match source {
            Source::Request { request, in_task, .. } => (Some(request), in_task),
            Source::Round { .. } => (None, false),
            Source::Adrift { .. } | Source::Task { .. } => (None, true),
        };
        let key = match &source {
            Source::Round { key, .. } | Source::Task { key, .. } => Some(key.clone()),
            Source::Request { .. } | Source::Adrift { .. } => None,
        };
        let input = InputId(self.open.insert((source, question.clone())));
        self.by_request.extend(request.map(|request| (request, input)));
        if let Some(call) = call {
            self.by_call.entry(call).or_default().push(input);
        }
        // The questions of a task that we follow last as long as the task does.
        if !in_task || call.is_none() {
            self.start_timer(out, input);
        }
        out.effects.push(Effect::Pause(call));
        out.effects.emit(ClientEvent::Input { input, call, key, question });
    }

    /// Takes the application's answer or its refusal. Fails if the server gets no answer.
    pub(super) fn answer(
        &mut self,
        out: &mut Out<'_>,
        input: InputId,
        answer: Result<Answer, RpcError>,
    ) -> Result<(), RpcError> {
        let Some((source, question)) = self.close(out, input) else { return Ok(()) };
        let result = answer.and_then(|it| question.write_answer(it, out.link.server.revision));
        let sent = result.as_ref().map(drop).map_err(RpcError::clone);
        self.deliver(out, source, result);
        sent
    }

    /// The server has cancelled `request`, or its task has ended.
    pub(super) fn withdraw_request(&mut self, out: &mut Out<'_>, request: CallId) {
        let Some(input) = self.by_request.remove(&request) else { return };
        if let Some(&(Source::Request { call: Some(call), relay: Some(relay), .. }, _)) =
            self.open.get(input.0)
        {
            self.set_source(input, Source::Adrift { call, question: relay.question });
            self.timers.set(input, out.wire.now.after(CANCEL_GRACE));
        } else {
            self.withdraw(out, input);
        }
    }

    /// The questions of `call` that are adrift will come again, once it can wait for its task again.
    pub(super) fn expect_again(&mut self, now: Now, call: CallId) {
        for (input, _) in self.adrift(call) {
            self.timers.set(input, now.after(OUTAGE));
        }
    }

    /// The task that `call` follows no longer shows the question `key`.
    pub(super) fn withdraw_key(&mut self, out: &mut Out<'_>, call: CallId, key: &str) {
        let has_key = |input: &&InputId| match self.open.get(input.0) {
            Some((Source::Task { key: own, .. }, _)) => own == key,
            _ => false,
        };
        if let Some(&input) = self.by_call.get(&call).into_iter().flatten().find(has_key) {
            self.withdraw(out, input);
        }
    }

    /// Withdraws the questions of a call that has ended.
    pub(super) fn end_call(&mut self, out: &mut Out<'_>, call: CallId) {
        self.spare.end_call(call);
        for input in self.by_call.remove(&call).unwrap_or_default() {
            // A 2025-11-25 task may outlive the call, and would take our error for its answer. So
            // its question stays open, for no call in particular.
            if let Some((Source::Request { call, in_task: true, .. }, _)) =
                self.open.get_mut(input.0)
            {
                *call = None;
                out.effects.push(Effect::Pause(None));
                self.start_timer(out, input);
            } else {
                self.withdraw(out, input);
            }
        }
    }

    /// Refuses the questions that nobody has answered in time, and withdraws those that have not
    /// come again.
    pub(super) fn handle_timeout(&mut self, out: &mut Out<'_>) {
        while let Some(input) = self.timers.pop_due(out.wire.now.mono) {
            if let Some((Source::Adrift { .. }, _)) = self.open.get(input.0) {
                self.withdraw(out, input);
                continue;
            }
            let waited = out.wire.settings.limits.question_timeout;
            let error = RpcError::internal(format!("nobody answered within {waited:?}"));
            out.effects.emit(ClientEvent::InputWithdrawn { input });
            let _ = self.answer(out, input, Err(error));
        }
    }

    pub(super) fn poll_timeout(&self) -> Option<Duration> {
        self.timers.next()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.len() == 0 && self.by_call.is_empty() && self.by_request.is_empty()
    }

    fn deliver(&mut self, out: &mut Out<'_>, source: Source, answer: Result<Json, RpcError>) {
        let now = out.wire.now;
        match source {
            Source::Request {
                call: Some(call), relay: Some(Relay { question, stream }), ..
            } => {
                self.spare.keep(now, call, question, answer.clone(), Some(stream));
            }
            Source::Adrift { call, question } => {
                return self.spare.keep(now, call, question, answer, None);
            }
            _ => {}
        }
        out.effects.push(Effect::Answered(source, answer));
    }

    /// The questions of `call` that no request stands for, with their digests.
    fn adrift(&self, call: CallId) -> SmallVec<[(InputId, u64); 1]> {
        let with_digest = |input: &InputId| match self.open.get(input.0)? {
            (Source::Adrift { question, .. }, _) => Some((*input, *question)),
            _ => None,
        };
        self.by_call.get(&call).into_iter().flatten().filter_map(with_digest).collect()
    }

    fn set_source(&mut self, input: InputId, new: Source) {
        if let Some((source, _)) = self.open.get_mut(input.0) {
            *source = new;
        }
    }

    /// A server that still waits on its request is told why it gets no answer.
    fn withdraw(&mut self, out: &mut Out<'_>, input: InputId) {
        let Some((source, _)) = self.close(out, input) else { return };
        out.effects.emit(ClientEvent::InputWithdrawn { input });
        if let Source::Request { .. } = source {
            out.effects
                .push(Effect::Answered(source, Err(RpcError::internal("the call has ended"))));
        }
    }

    fn close(&mut self, out: &mut Out<'_>, input: InputId) -> Option<(Source, Question)> {
        let (source, question) = self.open.remove(input.0)?;
        self.timers.clear(&input);
        if let Source::Request { request, .. } = &source {
            self.by_request.remove(request);
        }
        if let Some(call) = source.call()
            && let Some(inputs) = self.by_call.get_mut(&call)
        {
            inputs.retain(|other| *other != input);
        }
        out.effects.push(Effect::Resume(source.call()));
        Some((source, question))
    }

    fn start_timer(&mut self, Out { wire, .. }: &Out<'_>, input: InputId) {
        self.timers.set(input, wire.now.after(wire.settings.limits.question_timeout));
    }
}
