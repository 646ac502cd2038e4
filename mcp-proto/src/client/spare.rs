//! Answers to a 2025-11-25 task's questions that may have to be given again.
//!
//! Such a question is a request of the session that holds `tasks/result`. When that wait moves, as
//! to another replica, the question comes again under a new id, and nothing says that it is the
//! same. A tool may also ask the same thing twice. So an answer is used again only if it is known
//! not to have arrived.

use std::{collections::BTreeMap, time::Duration};

use super::backoff::OUTAGE;
use crate::{CallId, Json, Now, RpcError, StreamId};

/// How many of its latest answers a call keeps.
const CAPACITY: usize = 16;

#[derive(Debug, Default)]
pub(super) struct SpareAnswers(BTreeMap<CallId, Vec<Spare>>);

#[derive(Debug)]
struct Spare {
    /// The digest of its question.
    question: u64,
    answer: Result<Json, RpcError>,
    /// The stream on which it has gone out, unless it is known not to have arrived.
    sent_on: Option<StreamId>,
    expires: Duration,
}

impl SpareAnswers {
    pub(super) fn keep(
        &mut self,
        now: Now,
        call: CallId,
        question: u64,
        answer: Result<Json, RpcError>,
        sent_on: Option<StreamId>,
    ) {
        let spares = self.0.entry(call).or_default();
        spares.retain(|spare| now.mono < spare.expires);
        if spares.len() == CAPACITY {
            spares.remove(0);
        }
        spares.push(Spare { question, answer, sent_on, expires: now.after(OUTAGE) });
    }

    /// The server has not read the answer on `stream`.
    pub(super) fn take_back(&mut self, stream: StreamId) {
        let mut spares = self.0.values_mut().flatten();
        if let Some(spare) = spares.find(|spare| spare.sent_on == Some(stream)) {
            spare.sent_on = None;
        }
    }

    /// An answer to `question` that the server has never had.
    pub(super) fn take(
        &mut self,
        now: Now,
        call: CallId,
        question: u64,
    ) -> Option<Result<Json, RpcError>> {
        let spares = self.0.get_mut(&call)?;
        let fits =
            |it: &Spare| it.question == question && it.sent_on.is_none() && now.mono < it.expires;
        Some(spares.remove(spares.iter().position(fits)?).answer)
    }

    pub(super) fn end_call(&mut self, call: CallId) {
        self.0.remove(&call);
    }
}
