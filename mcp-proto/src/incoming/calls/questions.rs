//! Where one `ask` becomes a request, a round or a task's question.

use std::{mem, sync::Arc};

use smallvec::SmallVec;

use super::running::{OpenQuestion, Running, Via};
use crate::{
    Answer, Ask, AskId, CallError, CallId,
    collections::{Shrink, Timers},
    incoming::{Turn, effect::Effect, sent::Sent},
    store::{Asked, Fingerprint, Record, Stage},
    wire::Wire,
};

/// What the open questions of all calls share. Each call has the list of its own.
#[derive(Debug, Default)]
pub(super) struct Questions {
    pub(super) sent: Sent<AskId>,
    pub(super) timers: Timers<AskId>,
    last_serial: u64,
    /// Calls whose questions have changed since their last round closed.
    open_rounds: SmallVec<[CallId; 1]>,
}

impl Questions {
    pub(super) fn next_id(&mut self, call: CallId) -> AskId {
        self.last_serial += 1;
        AskId { call, serial: self.last_serial }
    }

    /// Asks a question that has been checked. Returns the answer if the call has it already.
    pub(super) fn open(
        &mut self,
        turn: &mut Turn<'_>,
        running: &mut Running,
        id: AskId,
        Ask { question, key: name, mut timeout, trace_context }: Ask,
        fingerprint: Option<Fingerprint>,
    ) -> Result<Option<Answer>, CallError> {
        let mut asked = Asked::new(question);
        asked.fingerprint = fingerprint;
        // Each run of a handler has another span, so that is no part of what a question says.
        #[cfg(feature = "replay")]
        let said = asked.params.clone();
        if let Some(context) = trace_context {
            asked.params = context.add_to(&asked.params);
        }
        let (asked, wire) = (Arc::new(asked), &mut *turn.wire);
        let default_timeout = wire.settings.limits.question_timeout;
        let via = if running.asks_by_request() {
            let stream = wire.stream_for_questions(running.request.address.stream);
            if wire.input_ended || !wire.outbox.is_open(stream) {
                return Err(CallError::Closed("the client can no longer answer".into()));
            }
            timeout.get_or_insert(default_timeout);
            let to = (&*running.request.peer, stream);
            Via::Request(self.sent.send(wire, to, asked.clone(), None, id))
        } else if let Some((key, stage)) = running.inherit(&asked) {
            if matches!(stage, Stage::TimedOut) {
                return Err(CallError::Timeout(timeout.unwrap_or(default_timeout)));
            }
            // Its answer may be in the record already.
            let record = running.resumable.as_ref().and_then(|it| it.record().cloned());
            turn.effects.extend(record.map(|record| Effect::Observed(id.call, record)));
            Via::Key(key)
        } else {
            let key = running.claim_key(name.as_deref());
            let name = name.as_deref();
            let early = name.filter(|name| **name == *key).and_then(|name| {
                // One that does not fit is asked for again.
                asked.read_answer(&running.request.early_answer(name)?).ok()
            });
            #[cfg(feature = "replay")]
            if let Some(journal) = &mut running.journal {
                use crate::replay::{Recalled, Subject};
                let subject = Subject::question(name, &asked.method, &said);
                match (journal.recall(&subject, |json| asked.read_answer(json).is_ok()), &early) {
                    (Some(Recalled::Value(json)), _) => return asked.read_answer(&json).map(Some),
                    (Some(Recalled::TimedOut), _) => {
                        return Err(CallError::Timeout(timeout.unwrap_or_default()));
                    }
                    (None, Some(early)) => journal.remember(subject, &early.to_json()),
                    (None, None) => journal.ask(subject, &key),
                }
                // Its round may be held, and must not be for ever.
                if early.is_none() && running.is_direct() {
                    self.timers.set(id, wire.now.after(default_timeout));
                }
            }
            if early.is_some() {
                return Ok(early);
            }
            self.reopen_round(id.call);
            Via::Key(key)
        };

        if let Some(timeout) = timeout {
            self.timers.set(id, wire.now.after(timeout));
        }
        let open = OpenQuestion { id, asked, timeout, via, follow_up: None };
        running.questions.push(open.into());
        Ok(None)
    }

    /// Times out the open questions of a task that has just been read, if no client looks at them.
    pub(super) fn check_attendance(&mut self, wire: &Wire, running: &mut Running, task: &Record) {
        let limits = &wire.settings.limits;
        if task.deserted_at(limits).is_none_or(|at| at > wire.now.unix) {
            return;
        }
        for open in running.questions.iter_mut().filter(|open| open.timeout.is_none()) {
            if matches!(&open.via, Via::Key(key) if task.question(key).is_some()) {
                open.timeout = Some(task.patience(limits));
                self.timers.set(open.id, wire.now.mono);
            }
        }
    }

    /// Stops a question's timer, and withdraws its request if that is still open.
    pub(super) fn close(&mut self, wire: &mut Wire, question: &OpenQuestion, why: &str) {
        self.timers.clear(&question.id);
        if let Via::Request(id) = question.via {
            self.sent.withdraw(wire, id, why);
        }
    }

    /// Notes that a call's record no longer shows its questions as they are.
    pub(super) fn reopen_round(&mut self, call: CallId) {
        if self.open_rounds.last() != Some(&call) {
            self.open_rounds.push(call);
        }
    }

    pub(super) fn has_open_round(&self) -> bool {
        !self.open_rounds.is_empty()
    }

    pub(super) fn take_open_rounds(&mut self) -> SmallVec<[CallId; 1]> {
        mem::take(&mut self.open_rounds)
    }

    #[cfg(feature = "testing")]
    pub(super) fn is_empty(&self) -> bool {
        self.sent.is_empty() && self.timers.next().is_none()
    }
}

impl Shrink for Questions {
    fn shrink(&mut self) {
        self.sent.shrink();
        self.timers.shrink();
    }
}
