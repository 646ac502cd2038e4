//! A question's life: asked, then answered, withdrawn or timed out.

use super::{
    Calls,
    running::{OpenQuestion, Running, Via},
};
use crate::{
    Answer, Ask, AskId, CallError, CallId, EndReason, Json, Question,
    follower::TaskQuery,
    incoming::{Turn, effect::Effect},
    rpc::{Body, Key},
    store::{Fingerprint, Op, Record},
    wire::Wire,
};

impl Calls {
    /// The answer or the failure comes as an event, unless the call ends first.
    pub(crate) fn ask(&mut self, turn: &mut Turn<'_>, call: CallId, ask: Ask) -> AskId {
        let id = self.questions.next_id(call);
        if let Some(answer) = self.try_ask(turn, id, ask).transpose() {
            turn.answered(id, answer);
        }
        id
    }

    /// Returns whether the question was open.
    pub(in crate::incoming) fn withdraw(&mut self, wire: &mut Wire, id: AskId) -> bool {
        let was_open = self.close(wire, id, "the question was withdrawn").is_some();
        if was_open {
            self.questions.reopen_round(id.call);
        }
        was_open
    }

    /// Whether a response with this id is for one of the calls.
    pub(in crate::incoming) fn awaits(&self, id: i64) -> bool {
        self.questions.sent.awaits(id)
    }

    pub(in crate::incoming) fn handle_response(
        &mut self,
        turn: &mut Turn<'_>,
        id: i64,
        result: Result<Body, CallError>,
    ) {
        if let Some(ask) = self.questions.sent.settle(turn.wire, id, result.as_ref().ok()) {
            self.settle(turn, ask, result.map(Body::into_json));
        }
    }

    pub(in crate::incoming) fn handle_timeout(&mut self, turn: &mut Turn<'_>) {
        while let Some(id) = self.questions.timers.pop_due(turn.wire.now.mono) {
            let open = self.open_questions(id.call).find(|it| it.id == id);
            let task = self.table.get(id.call.0).and_then(|it| it.resumable_task());
            if let (Some(task), Some(Via::Key(key))) = (task, open.map(|it| &it.via)) {
                turn.push(Effect::Change(task, Op::TimeOut(key.clone())));
            }
            let timeout = open.and_then(|it| it.timeout);
            let timeout = timeout.unwrap_or(turn.wire.settings.limits.question_timeout);
            self.settle(turn, id, Err(CallError::Timeout(timeout)));
            self.questions.reopen_round(id.call);
        }
    }

    pub(in crate::incoming) fn has_open_round(&self) -> bool {
        self.questions.has_open_round()
    }

    /// Sends each call's open questions, as one round.
    pub(in crate::incoming) fn close_rounds(&mut self, turn: &mut Turn<'_>) {
        for call in self.questions.take_open_rounds() {
            match self.table.get(call.0).filter(|it| it.has_round()).map(|it| it.route()) {
                None => {}
                #[cfg(feature = "replay")]
                Some(super::Route::Replayed { holds: 0 }) => self.close_replayed_round(turn, call),
                #[cfg(feature = "replay")]
                Some(super::Route::Replayed { .. }) => {}
                Some(_) => _ = self.update(call, |running, _| running.close_round(turn, call)),
            }
        }
    }

    pub(super) fn take_answers(&mut self, turn: &mut Turn<'_>, call: CallId, record: &Record) {
        if let Some((running, declared)) = self.table.get_mut(call.0).zip(record.declared()) {
            running.redeclare(declared);
        }
        for (key, result) in record.answers() {
            let Some(running) = self.table.get_mut(call.0) else { return };
            let Some(id) = running.keyed().find(|(it, _)| *it == key).map(|(_, it)| it.id) else {
                continue;
            };
            running.report_unheard(turn);
            self.settle(turn, id, result.clone().map_err(CallError::Rpc));
        }
    }

    /// Fails the questions of a call that asks by request.
    pub(super) fn fail_requests(&mut self, turn: &mut Turn<'_>, call: CallId, why: &str) {
        for id in self.open_questions(call).map(|open| open.id).collect::<Vec<_>>() {
            self.settle(turn, id, Err(CallError::Closed(why.into())));
        }
    }

    /// Fails if `limit` calls wait, unless some are between rounds and can be given up. A client
    /// that has abandoned those has no request left to cancel.
    pub(super) fn make_room_to_wait(
        &mut self,
        turn: &mut Turn<'_>,
        limit: usize,
    ) -> Result<(), CallError> {
        if self.admission.waiting() >= limit {
            // Many go at once, since finding them takes a look at every call. The newest stay.
            let parked = self.find(Running::is_between_rounds);
            let excess = parked.len().saturating_sub(limit / 16).min(limit / 4);
            for &call in &parked[..excess] {
                if let Some((_, Some(record))) = self.request(call) {
                    turn.push(Effect::Change(record, Op::Abandon));
                }
                self.end(turn, call, EndReason::Expired, None);
            }
        }
        if self.admission.waiting() < limit { Ok(()) } else { Err(CallError::Limit("max_waiting")) }
    }

    /// Returns the answer if the call has it already.
    fn try_ask(
        &mut self,
        turn: &mut Turn<'_>,
        id: AskId,
        mut ask: Ask,
    ) -> Result<Option<Answer>, CallError> {
        let Some(running) = self.table.get(id.call.0) else { return Ok(None) };
        // This comes first, since preparing may give the question a random id.
        let fingerprint = running.resumable.is_some().then(|| Fingerprint::of(&ask));
        running.prepare(&mut ask.question, &turn.wire.settings)?;
        let limits = &turn.wire.settings.limits;
        // A caller that asked for a task is told of it before anything else.
        if running.request.wants_task {
            self.start_task(turn, id.call)?;
        } else if !running.place().is_waiting() {
            if running.asks_by_request() {
                self.admission.check_room_to_ask(running.request.weight(), limits)?;
            }
            self.make_room_to_wait(turn, limits.max_waiting)?;
        }
        if let Some(elicitation) = ask.question.elicitation_id() {
            self.elicitations.note(turn.wire, elicitation, self.task_id(id.call));
        }
        self.update(id.call, |running, questions| {
            questions.open(turn, running, id, ask, fingerprint)
        })
        .unwrap_or(Ok(None))
    }

    fn settle(&mut self, turn: &mut Turn<'_>, id: AskId, result: Result<Json, CallError>) {
        let Some(mut open) = self.close(turn.wire, id, "the server has stopped waiting") else {
            return;
        };
        match open.follow_up.take().map(|query| *query).or(TaskQuery::of(&open.asked.method)) {
            Some(query) => self.settle_task_query(turn, &open, query, result),
            None => turn.answered(id, result.and_then(|result| open.asked.read_answer(&result))),
        }
    }

    /// The reply to a question about the client's task may need a second question to explain it.
    fn settle_task_query(
        &mut self,
        turn: &mut Turn<'_>,
        OpenQuestion { id, asked, timeout, .. }: &OpenQuestion,
        mut query: TaskQuery,
        mut reply: Result<Json, CallError>,
    ) {
        let task_id = asked.params.get(Key::TaskId.name()).and_then(|id| id.parse::<String>().ok());
        loop {
            if let Some(outcome) = query.read(task_id.as_deref().unwrap_or_default(), reply) {
                return turn.answered(*id, outcome.map(Answer::Other));
            }
            let (method, params) = (query.method().into(), asked.params.clone());
            let ask = Ask { timeout: *timeout, ..Ask::new(Question::Other { method, params }) };
            match self.try_ask(turn, *id, ask) {
                Ok(_) => break,
                Err(error) => reply = Err(error),
            }
        }
        if let Some(open) = self.table.get_mut(id.call.0).and_then(|it| it.questions.last_mut()) {
            open.follow_up = Some(query.into());
        }
    }

    fn close(&mut self, wire: &mut Wire, id: AskId, why: &str) -> Option<OpenQuestion> {
        self.update(id.call, |running, questions| {
            let open =
                running.questions.remove(running.questions.iter().position(|it| it.id == id)?);
            questions.close(wire, &open, why);
            Some(*open)
        })?
    }

    fn open_questions(&self, call: CallId) -> impl Iterator<Item = &OpenQuestion> {
        self.table.get(call.0).into_iter().flat_map(|running| &running.questions).map(Box::as_ref)
    }
}
