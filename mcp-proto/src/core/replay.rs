//! Rounds with nothing kept here: each retry is a new call, whose questions its journal answers.

use std::time::Duration;

use super::{CallId, Core, Inbound, calls::Route, tasks::write_input_requests};
use crate::{
    Answer, CallError, EndReason, Json, Question, RpcError,
    replay::{Journal, Recalled, Subject, canonical, is_sealed},
    rpc::Key,
    store::Origin,
};

#[derive(Debug, Default)]
pub(super) struct Replay {
    pub(super) journal: Journal,
    /// The round must not end during a step, since that stops the handler.
    holds: usize,
}

impl Replay {
    pub(super) fn answer(
        &mut self,
        subject: &Subject,
        question: &Question,
        timeout: Option<Duration>,
    ) -> Option<Result<Answer, CallError>> {
        Some(match self.journal.recall(subject, |answer| question.read_answer(answer).is_ok())? {
            Recalled::Value(answer) => question.read_answer(&answer),
            Recalled::TimedOut => Err(CallError::Timeout(timeout.unwrap_or_default())),
        })
    }
}

impl Core {
    pub(crate) fn replay(&mut self, call: CallId) {
        if let Some(running) = self.calls.get_mut(call.0)
            && self.wire.settings.replay_keys.is_some()
            && running.request.is_modern()
            && running.route == Route::Direct
        {
            running.replay.get_or_insert_default();
        }
    }

    pub(crate) fn recall(&mut self, call: CallId, key: &str) -> Option<Json> {
        match self.replay_of(call)?.journal.recall(&Subject::memo(key), |_| true)? {
            Recalled::Value(value) => Some(value),
            Recalled::TimedOut => None,
        }
    }

    pub(crate) fn remember(&mut self, call: CallId, key: &str, value: &Json) {
        if let Some(replay) = self.replay_of(call) {
            replay.journal.remember(Subject::memo(key), value);
        }
    }

    pub(crate) fn hold_round(&mut self, call: CallId, is_held: bool) {
        if let Some(Replay { holds, .. }) = self.replay_of(call) {
            *holds = holds.saturating_add_signed(if is_held { 1 } else { -1 });
            self.unsynced.push(call);
        }
    }

    /// What a request's `requestState` holds, if that is a sealed one.
    pub(super) fn open_journal(&self, request: &Inbound) -> Result<Option<Box<Replay>>, RpcError> {
        let state = request.params.text(Key::RequestState);
        let Some(state) = state.filter(|state| request.is_retry() && is_sealed(state)) else {
            return Ok(None);
        };
        let refuse =
            |why| RpcError::invalid_params(format!("`requestState` {why}; call again without it"));
        let limit = self.wire.settings.limits.max_replay_bytes.saturating_mul(2);
        let keys = self.wire.settings.replay_keys.as_ref().filter(|_| state.len() <= limit);
        let opened =
            keys.and_then(|keys| keys.open(&state, self.context_of(request).as_str().as_bytes()));
        let journal = opened.and_then(|bytes| serde_json::from_slice::<Journal>(&bytes).ok());
        let mut journal = journal.ok_or_else(|| {
            refuse("was altered, is for another request or caller, or is under a key that this server lacks")
        })?;
        if Duration::from(journal.expires) <= self.wire.now.unix {
            return Err(refuse("has expired"));
        }
        journal.take_answers(request.params.get(Key::InputResponses).as_ref(), self.wire.now.unix);
        Ok(Some(Box::new(Replay { journal, holds: 0 })))
    }

    /// Sends a call's open questions with its journal, which ends the call.
    pub(super) fn end_replayed_round(&mut self, call: CallId, patience: Duration) {
        let Some(running) = self.calls.get_mut(call.0) else { return };
        let Some(replay) = running.replay.take_if(|replay| replay.holds == 0) else { return };
        let (request, mut journal) = (running.request.clone(), replay.journal);
        let mut open = Vec::new();
        for ask in &running.asks {
            let deadline =
                ask.timeout.map(|timeout| self.wire.now.unix.saturating_add(timeout).into());
            let subject = ask.subject.clone().into_iter();
            subject.for_each(|subject| journal.pose(subject, ask.posed.key.clone(), deadline));
            open.push(ask.posed.clone());
        }
        journal.round += 1;
        journal.expires = self.wire.now.unix.saturating_add(patience).into();

        match self.seal(&journal, &request) {
            Ok(state) => self.reply_with(&request, "input_required", |out, _| {
                write_input_requests(
                    out,
                    open.iter().map(|it| (&*it.key, &*it.method, &it.params)),
                );
                out.put(Key::RequestState.name(), &state);
            }),
            Err(error) => self.reply(&request, Err(error), None),
        }
        self.end_answered_call(call, EndReason::Replaying);
    }

    fn seal(&self, journal: &Journal, request: &Inbound) -> Result<String, RpcError> {
        let (limits, text) = (&self.wire.settings.limits, Json::encode(journal));
        let over =
            |limit| RpcError::internal(format!("the call has outgrown the server's `{limit}`"));
        if journal.round > limits.max_replay_rounds {
            return Err(over("max_replay_rounds"));
        }
        let keys = self.wire.settings.replay_keys.as_ref();
        let keys = keys.filter(|_| text.as_str().len() <= limits.max_replay_bytes);
        let context = self.context_of(request);
        let sealed = keys.and_then(|keys| {
            keys.seal(
                text.as_str().as_bytes(),
                context.as_str().as_bytes(),
                &self.wire.settings.entropy,
            )
        });
        sealed.ok_or_else(|| over("max_replay_bytes"))
    }

    /// What every round of a call must have in common.
    fn context_of(&self, request: &Inbound) -> Json {
        let Origin { method, target, arguments } = request.as_origin();
        let [target, arguments] = [target, arguments].map(|json| json.as_ref().map(canonical));
        Json::encode(&(
            &self.wire.settings.info.name,
            &request.origin.principal,
            method,
            target,
            arguments,
        ))
    }

    fn replay_of(&mut self, call: CallId) -> Option<&mut Replay> {
        self.calls.get_mut(call.0)?.replay.as_deref_mut()
    }
}
