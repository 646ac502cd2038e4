//! The jobs that are under way, each with its stage and at most one deadline.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    time::Duration,
};

use http::{Request, Uri};

use super::{
    body::Accepted,
    endpoint::Endpoint,
    job::{Job, Kind},
    refused::Refused,
};
use crate::{Now, StreamId, collections::Timers};

/// How long an exchange may take if no call's timeout covers it.
const SIDE_TIMEOUT: Duration = Duration::from_secs(30);

/// What a [`Transport`](super::Transport) wants done.
#[derive(Debug)]
#[non_exhaustive]
pub enum Action {
    /// Send this request, without following redirects, and report its response under this id.
    Send(ExchangeId, Box<Request<Vec<u8>>>),
    /// Drop this exchange. Nothing more needs to be reported of it.
    Abort(ExchangeId),
}

/// Names one HTTP request and its response.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExchangeId(u64);

#[derive(Debug)]
pub(super) struct Traffic {
    pub(super) endpoint: Endpoint,
    attempts: BTreeMap<ExchangeId, Attempt>,
    /// The attempt that carries each call, for when the session gives the call up.
    calls: BTreeMap<StreamId, ExchangeId>,
    deadlines: Timers<ExchangeId>,
    actions: VecDeque<Action>,
    last_id: u64,
    /// How many of the attempts are [stale answers](Self::is_stale_answer).
    stale_answers: usize,
}

#[derive(Debug)]
pub(super) struct Attempt {
    pub(super) job: Job,
    pub(super) stage: Stage,
    /// Its deadline counts as the end of its body, rather than as a failure.
    pub(super) is_ending: bool,
}

#[derive(Debug)]
pub(super) enum Stage {
    /// It will be sent when its deadline comes. The driver does not know its id.
    Pausing,
    /// No response has begun.
    Sent,
    /// The connection was refused, so none of it was sent.
    Unconnected,
    Accepted(Accepted),
    Refused(Refused),
}

impl Traffic {
    pub(super) fn new(url: Uri) -> Self {
        Self {
            endpoint: Endpoint::new(url),
            attempts: BTreeMap::new(),
            calls: BTreeMap::new(),
            deadlines: Timers::default(),
            actions: VecDeque::new(),
            last_id: 0,
            stale_answers: 0,
        }
    }

    pub(super) fn get(&self, id: ExchangeId) -> Option<&Attempt> {
        self.attempts.get(&id)
    }

    pub(super) fn get_mut(&mut self, id: ExchangeId) -> Option<&mut Attempt> {
        self.attempts.get_mut(&id)
    }

    pub(super) fn attempts(&self) -> impl ExactSizeIterator<Item = &Attempt> {
        self.attempts.values()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.attempts.is_empty() && self.actions.is_empty()
    }

    pub(super) fn send(&mut self, now: Now, mut job: Job) {
        job.generation = self.endpoint.generation;
        let (request, has_deadline) = (self.endpoint.request(&job), job.kind.has_deadline());
        let id = self.insert(job, Stage::Sent);
        self.actions.push_back(Action::Send(id, Box::new(request)));
        if has_deadline {
            self.restart_deadline(now, id);
        }
    }

    pub(super) fn retry_later(&mut self, now: Now, mut job: Job) {
        job.redirects.clear();
        let due = now.after(job.pause());
        let id = self.insert(job, Stage::Pausing);
        self.deadlines.set(id, due);
    }

    /// Takes the body as ended after `wait`, since some servers never end one.
    pub(super) fn end_within(&mut self, now: Now, id: ExchangeId, wait: Duration) {
        if self.get_mut(id).is_some_and(|attempt| !mem::replace(&mut attempt.is_ending, true)) {
            self.deadlines.set(id, now.after(wait));
        }
    }

    pub(super) fn restart_deadline(&mut self, now: Now, id: ExchangeId) {
        self.deadlines.set(id, now.after(SIDE_TIMEOUT));
    }

    pub(super) fn restart_deadlines(&mut self, now: Now) {
        for (id, attempt) in &self.attempts {
            if attempt.job.kind.has_deadline() && !attempt.is_pausing() {
                self.deadlines.set(*id, now.after(SIDE_TIMEOUT));
            }
        }
    }

    pub(super) fn abort_call(&mut self, stream: StreamId) {
        if let Some(id) = self.calls.get(&stream) {
            self.abort(*id);
        }
    }

    pub(super) fn abort_all(&mut self, is_unwanted: impl Fn(Kind) -> bool) {
        let unwanted = self.attempts.iter().filter(|(_, attempt)| is_unwanted(attempt.job.kind));
        for id in Vec::from_iter(unwanted.map(|(id, _)| *id)) {
            self.abort(id);
        }
    }

    /// The session is lost. Returns the answers that were waiting to be sent again. Those on their
    /// way are left to show whether they have arrived.
    pub(super) fn end_generation(&mut self) -> Vec<Job> {
        self.abort_all(|kind| matches!(kind, Kind::Listen | Kind::Initialized));
        let is_answer = |attempt: &Attempt| attempt.job.kind == Kind::Answer;
        let pausing = self.attempts.iter().filter(|(_, it)| is_answer(it) && it.is_pausing());
        let pausing = Vec::from_iter(pausing.map(|(id, _)| *id));
        let unsent = pausing.into_iter().filter_map(|id| Some(self.remove(id)?.job)).collect();
        self.endpoint.generation += 1;
        self.stale_answers = self.attempts().filter(|it| is_answer(it)).count();
        unsent
    }

    pub(super) fn has_stale_answers(&self) -> bool {
        self.stale_answers > 0
    }

    /// Whether `job` was sent as an answer in a session that has since been lost.
    pub(super) fn is_stale_answer(&self, job: &Job) -> bool {
        job.kind == Kind::Answer && job.generation < self.endpoint.generation
    }

    /// As [`Self::remove`], for an exchange that the driver still has.
    pub(super) fn abort(&mut self, id: ExchangeId) -> Option<Attempt> {
        let attempt = self.remove(id)?;
        if !attempt.is_pausing() {
            self.actions.push_back(Action::Abort(id));
        }
        Some(attempt)
    }

    pub(super) fn remove(&mut self, id: ExchangeId) -> Option<Attempt> {
        let attempt = self.attempts.remove(&id)?;
        self.deadlines.clear(&id);
        self.calls.remove(&attempt.job.stream);
        if self.is_stale_answer(&attempt.job) {
            self.stale_answers = self.stale_answers.saturating_sub(1);
        }
        Some(attempt)
    }

    pub(super) fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub(super) fn poll_timeout(&self) -> Option<Duration> {
        self.deadlines.next()
    }

    pub(super) fn pop_due(&mut self, now: Duration) -> Option<ExchangeId> {
        self.deadlines.pop_due(now)
    }

    fn insert(&mut self, job: Job, stage: Stage) -> ExchangeId {
        self.last_id += 1;
        let id = ExchangeId(self.last_id);
        if job.kind.is_call() {
            self.calls.insert(job.stream, id);
        }
        self.attempts.insert(id, Attempt { job, stage, is_ending: false });
        id
    }
}

impl Attempt {
    pub(super) fn is_pausing(&self) -> bool {
        matches!(self.stage, Stage::Pausing)
    }
}
