//! A call's questions. This is where one `ask` becomes a request, a round or a task's question.

use std::time::Duration;

use super::{
    CallId, Core, Inbound, Sent,
    calls::{Route, Running},
    waiters::Wants,
    withdrawal::Withdrawal,
};
use crate::{
    Answer, Ask, CallError, Json, Peer, Question, ServerEvent,
    collections::{digest, push_sparingly},
    rpc::Key,
    store::{Op, Posed, Record, RecordId},
};

/// Names one question of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AskId {
    call: CallId,
    serial: u64,
}

#[derive(Debug)]
pub(super) struct OpenAsk {
    id: AskId,
    pub(super) posed: Posed,
    pub(super) timeout: Option<Duration>,
    /// What the answer is bound to, if the call is replayed.
    #[cfg(feature = "replay")]
    pub(super) subject: Option<crate::replay::Subject>,
    /// The id of the request that carries it, if it went as one.
    wire: Option<i64>,
}

impl Core {
    /// The answer or the failure comes as an event, unless the call ends first.
    pub(crate) fn ask(&mut self, call: CallId, ask: Ask) -> AskId {
        self.last_ask += 1;
        let id = AskId { call, serial: self.last_ask };
        if let Some(answer) = self.open_ask(id, ask).transpose() {
            self.events.push(ServerEvent::Answered { call, ask: id, answer });
        }
        id
    }

    /// Returns the answer if the request came with it.
    fn open_ask(&mut self, id: AskId, ask: Ask) -> Result<Option<Answer>, CallError> {
        let Ask { mut question, key, timeout } = ask;
        let Some(running) = self.calls.get(id.call.0) else { return Ok(None) };
        let (request, asked) =
            (running.request.clone(), running.keys.len().max(running.asks.len()));
        question.prepare(running.client(), &self.wire.settings.entropy)?;
        if request.is_modern() && !request.rule.rounds {
            let feature = format!("questions during `{}`", request.method);
            return Err(CallError::not_in(request.peer.revision, feature));
        }
        if asked >= self.wire.settings.limits.max_questions {
            return Err(CallError::Limit("max_questions"));
        }
        self.check_room_to_wait(id.call)?;
        self.start_requested_task(id.call)?;
        self.note_elicitation(question.elicitation_id(), self.task_id(id.call));

        let stream = self.stream_for_questions(request.address.stream);
        let Some(running) = self.calls.get_mut(id.call.0) else { return Ok(None) };
        let posed = Posed {
            key: String::new(),
            method: question.method().into(),
            params: question.params(),
        };
        let mut open = OpenAsk {
            id,
            posed,
            timeout,
            wire: None,
            #[cfg(feature = "replay")]
            subject: None,
        };
        if running.route == Route::Direct && !request.is_modern() {
            if self.input_ended || !self.wire.outbox.is_open(stream) {
                return Err(CallError::Closed("the client can no longer answer".into()));
            }
            let Posed { method, params, .. } = &open.posed;
            let wire =
                self.wire.outbox.request(stream, method, |out, _| out.spread_raw(params, |_| true));
            self.sent.insert(wire, Sent::Ask(id));
            open.wire = Some(wire);
            open.timeout.get_or_insert(self.wire.settings.limits.question_timeout);
        } else {
            open.posed.key = running.claim_key(key.as_deref());
            let early = key.as_ref().filter(|key| **key == open.posed.key);
            let early = early.and_then(|key| early_answer(&request, key, &question));
            #[cfg(feature = "replay")]
            if let Some(replay) = &mut running.replay {
                let Posed { method, params, .. } = &open.posed;
                let subject = crate::replay::Subject::question(key.as_deref(), method, params);
                if let Some(answer) = replay.answer(&subject, &question, timeout) {
                    return answer.map(Some);
                }
                early.iter().for_each(|it| replay.journal.remember(subject.clone(), &it.to_json()));
                open.subject = Some(subject);
                // Its round may be held, and must not be for ever.
                if early.is_none() && running.route == Route::Direct {
                    self.ask_timers
                        .set(id, self.wire.now.after(self.wire.settings.limits.question_timeout));
                }
            }
            if early.is_some() {
                return Ok(early);
            }
            self.unsynced.push(id.call);
        }

        if let Some(timeout) = open.timeout {
            self.ask_timers.set(id, self.wire.now.after(timeout));
        }
        push_sparingly(&mut running.asks, open);
        self.update_place(id.call);
        Ok(None)
    }

    /// Takes a question back. Nothing more is heard of it.
    pub(crate) fn withdraw(&mut self, id: AskId) {
        match self.close_ask(id, "the question was withdrawn") {
            Some(_) => self.unsynced.push(id.call),
            None => self
                .events
                .discard(|e| matches!(e, ServerEvent::Answered { ask, .. } if *ask == id)),
        }
    }

    pub(super) fn settle_ask(&mut self, id: AskId, result: Result<Json, CallError>) {
        let Some(OpenAsk { posed, .. }) = self.close_ask(id, "the server has stopped waiting")
        else {
            return;
        };
        let answer = result.and_then(|result| {
            Question::from_own(&posed.method, &posed.params)?.read_answer(&result)
        });
        self.events.push(ServerEvent::Answered { call: id.call, ask: id, answer });
    }

    pub(super) fn time_out_ask(&mut self, id: AskId) {
        let asks = self.calls.get(id.call.0).into_iter().flat_map(|running| &running.asks);
        let timeout = asks.filter(|ask| ask.id == id).find_map(|ask| ask.timeout);
        self.settle_ask(id, Err(CallError::Timeout(timeout.unwrap_or_default())));
        self.unsynced.push(id.call);
    }

    pub(super) fn fail_asks(&mut self, call: CallId, why: &str) {
        let asks = self.calls.get(call.0).into_iter().flat_map(|running| &running.asks);
        for id in asks.map(|ask| ask.id).collect::<Vec<_>>() {
            self.settle_ask(id, Err(CallError::Closed(why.into())));
        }
    }

    /// Hands a call the answers that its record holds.
    pub(super) fn take_answers(&mut self, call: CallId, record: &Record) {
        if let Some((Running { request, redeclared, .. }, declared)) =
            self.calls.get_mut(call.0).zip(record.declared())
        {
            let is_same = request.params.raw(Key::ClientCapabilities) == Some(declared.as_str());
            let Peer { revision, info, .. } = &*request.peer;
            let declared = (!is_same).then(|| declared.parse().ok()).flatten();
            *redeclared =
                declared.map(|declared| Peer::new(*revision, &declared, info.clone()).into());
        }
        for (key, result) in record.answers() {
            let mut asks = self.calls.get(call.0).into_iter().flat_map(|running| &running.asks);
            if let Some(ask) = asks.find(|ask| ask.posed.key == key) {
                self.settle_ask(ask.id, result.clone().map_err(CallError::Rpc));
                self.report_unheard(call);
            }
        }
    }

    /// Ends a round: writes the call's open questions to its record, parking it if it has none.
    pub(super) fn sync_asks(&mut self, call: CallId) {
        let Some(Running { request, route, asks, keys, .. }) = self.calls.get(call.0) else {
            return;
        };
        if keys.is_empty() || (*route == Route::Direct && asks.is_empty()) {
            return;
        }
        let limits = &self.wire.settings.limits;
        // A question's own timeout must be able to fire before its record expires.
        let margin = |timeout: Duration| timeout.saturating_add(limits.store_timeout);
        let timeouts = asks.iter().filter_map(|ask| ask.timeout.map(margin));
        let patience = timeouts.fold(limits.question_timeout, Duration::max);
        #[cfg(feature = "replay")]
        if *route == Route::Direct && self.calls.get(call.0).is_some_and(|it| it.replay.is_some()) {
            return self.end_replayed_round(call, patience);
        }
        let open = asks.iter().map(|ask| ask.posed.clone()).collect();
        let op = Op::Ask { open, nonce: self.wire.settings.entropy.next() as u64, patience };

        match *route {
            Route::Parked(id) | Route::Task(id) => self.records.submit(self.wire.now, id, op, None),
            Route::Direct => {
                let id = RecordId(self.wire.settings.entropy.next());
                let origin = Some(request.as_origin());
                let mut record =
                    Record::new(id, request.access(), origin, self.wire.now.unix, patience);
                let _ = record.apply(&op, self.wire.now.unix, limits);
                self.create_record(call, request.clone(), record, Wants::Round);
                self.reroute(call, Route::Parked(id));
            }
        }
    }

    pub(crate) fn note_elicitation(&mut self, id: Option<&str>, task: Option<RecordId>) {
        let Some(id) = id else { return };
        let (id, limits) = (digest(id), &self.wire.settings.limits);
        self.elicitations.insert(id, task);
        self.elicitation_expiry.set(id, self.wire.now.after(limits.max_task_ttl));
        while let Some(old) =
            self.elicitation_expiry.pop_excess(self.wire.now.mono, limits.max_questions)
        {
            self.elicitations.remove(&old);
        }
    }

    /// If the elicitation had been noted, returns the task that it was noted with.
    pub(crate) fn forget_elicitation(&mut self, id: &str) -> Option<Option<RecordId>> {
        let id = digest(id);
        self.elicitation_expiry.clear(&id);
        self.elicitations.remove(&id)
    }

    /// Stops a question's timer, and cancels its request if that is still open.
    pub(super) fn retire_ask(&mut self, ask: &OpenAsk, request: &Inbound, why: &str) {
        self.ask_timers.clear(&ask.id);
        if let Some(wire) = ask.wire.filter(|wire| self.sent.contains_key(wire)) {
            let stream = self.stream_for_questions(request.address.stream);
            let how = Withdrawal::of(&ask.posed.params, &request.peer);
            self.withdraw_request((stream, wire), how, None, why);
        }
    }

    fn close_ask(&mut self, id: AskId, why: &str) -> Option<OpenAsk> {
        let running = self.calls.get_mut(id.call.0)?;
        let ask = running.asks.remove(running.asks.iter().position(|ask| ask.id == id)?);
        let request = running.request.clone();
        self.retire_ask(&ask, &request, why);
        self.update_place(id.call);
        Some(ask)
    }
}

impl Running {
    /// A client skips a key that it has answered, so none is used twice.
    fn claim_key(&mut self, wanted: Option<&str>) -> String {
        let mut key =
            wanted.map_or_else(|| format!("input-{}", self.keys.len() + 1), str::to_owned);
        let stem = key.clone();
        for repeat in 2.. {
            if self.keys.insert(key.clone()) {
                break;
            }
            key = format!("{stem}-{repeat}");
        }
        key
    }
}

/// The answer that a modern request brought without being asked. A bad one is asked for again.
fn early_answer(request: &Inbound, key: &str, question: &Question) -> Option<Answer> {
    let answers = request
        .params
        .get(Key::InputResponses)
        .filter(|_| request.is_modern() && !request.is_retry())?;
    question.read_answer(&answers.get(key)?).ok()
}
