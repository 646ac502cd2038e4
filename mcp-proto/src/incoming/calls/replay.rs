//! Rounds with nothing kept here: each retry is a new call, whose questions its journal answers.

use std::time::Duration;

use super::Calls;
use crate::{
    CallId, EndReason, Json, RequestEnd, RpcError,
    incoming::{Inbound, Turn},
    json::canonical,
    replay::Journal,
    rpc::Key,
    store::OriginalRequest,
    wire::Wire,
};

impl Calls {
    pub(crate) fn replay(&mut self, wire: &Wire, call: CallId) {
        if wire.settings.replay_keys.is_some() {
            self.update(call, |running, _| running.replay());
        }
    }

    pub(crate) fn journal(&mut self, call: CallId) -> Option<&mut Journal> {
        self.table.get_mut(call.0)?.journal.as_deref_mut()
    }

    /// Adds to the holds on a call's round, or with a negative number releases some.
    pub(crate) fn hold_round(&mut self, call: CallId, more: isize) {
        if self.update(call, |running, _| running.hold_round(more)) == Some(true) {
            self.questions.reopen_round(call);
        }
    }

    /// Sends a call's open questions with its journal, which ends the call.
    pub(super) fn close_replayed_round(&mut self, turn: &mut Turn<'_>, call: CallId) {
        let Some(mut running) = self.remove(turn.wire, call) else { return };
        let (mut journal, now) = (running.journal.take().unwrap_or_default(), turn.wire.now.unix);
        journal.close_round(now, running.patience(&turn.wire.settings), |key| {
            running.keyed().find(|(it, _)| ***it == *key).map(|(_, open)| open.timeout)
        });
        running.audit(turn.wire, call, || RequestEnd::Stopped(EndReason::Replaying));
        let questions = running.keyed().map(|(key, open)| (key, &open.asked));
        match seal(turn.wire, &running.request, &journal) {
            Ok(state) => running.request.reply_with_round(turn.wire, questions, &state),
            Err(error) => running.request.reply(turn.wire, Err(error), None),
        }
        turn.ended(call, EndReason::Replaying);
    }
}

/// What a request's `requestState` holds, if that is a sealed one.
pub(super) fn open_journal(
    wire: &Wire,
    request: &Inbound,
) -> Result<Option<Box<Journal>>, RpcError> {
    let Some(state) = request.sealed_state() else { return Ok(None) };
    let refuse =
        |why| RpcError::invalid_params(format!("`requestState` {why}; call again without it"));
    let limit = wire.settings.limits.max_replay_bytes.saturating_mul(2);
    let keys = wire.settings.replay_keys.as_ref().filter(|_| state.len() <= limit);
    let opened =
        keys.and_then(|keys| keys.open(&state, context(wire, request).as_str().as_bytes()));
    let journal = opened.and_then(|bytes| serde_json::from_slice::<Box<Journal>>(&bytes).ok());
    let mut journal = journal.ok_or_else(|| {
        refuse("was altered, is for another request or caller, or is under a key that this server lacks")
    })?;
    if Duration::from(journal.expires) <= wire.now.unix {
        return Err(refuse("has expired"));
    }
    journal.take_answers(request.params.get(Key::InputResponses).as_ref(), wire.now.unix);
    Ok(Some(journal))
}

fn seal(wire: &Wire, request: &Inbound, journal: &Journal) -> Result<String, RpcError> {
    let (settings, text) = (&wire.settings, Json::encode(journal));
    let over = |limit| RpcError::internal(format!("the call has outgrown the server's `{limit}`"));
    if journal.round > settings.limits.max_replay_rounds {
        return Err(over("max_replay_rounds"));
    }
    let (text, context) = (text.as_str().as_bytes(), context(wire, request));
    let keys =
        settings.replay_keys.as_ref().filter(|_| text.len() <= settings.limits.max_replay_bytes);
    let sealed =
        keys.and_then(|keys| keys.seal(text, context.as_str().as_bytes(), &settings.entropy));
    sealed.ok_or_else(|| over("max_replay_bytes"))
}

/// What every round of a call must have in common.
fn context(wire: &Wire, request: &Inbound) -> Json {
    let OriginalRequest { method, target, arguments } = request.original();
    let [target, arguments] = [target, arguments].map(|json| json.as_ref().map(canonical));
    Json::encode(&(&wire.settings.info.name, request.principal(), method, target, arguments))
}
