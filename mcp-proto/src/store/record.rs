//! The durable state of a task or a parked call, and the only ways in which it changes.

use std::{fmt, str::FromStr, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    Json, Limits, Principal, Question, Revision, RpcError,
    json::Object,
    rpc::Quoted,
    types::{Millis, TaskStatus},
};

const FORMAT: u32 = 1;

/// A task or a parked call. To a store it is opaque, versioned bytes with a few labels.
#[derive(Clone, Debug)]
pub struct Record(Arc<Data>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Data {
    format: u32,
    id: RecordId,
    revision: u64,
    owner: Option<Principal>,
    protocol: Revision,
    /// A call that parked keeps this even if it becomes a task, for a retry that is repeated.
    origin: Option<Origin>,
    is_task: bool,
    questions: Vec<Slot>,
    outcome: Option<Outcome>,
    message: Option<String>,
    created: Millis,
    updated: Millis,
    expires: Millis,
    /// Until when the session that runs the handler is known to be alive.
    lease: Option<Millis>,
}

impl Record {
    /// The key to store it under.
    pub fn id(&self) -> RecordId {
        self.0.id
    }

    /// Counts the times that it has been stored, from 1.
    pub fn revision(&self) -> u64 {
        self.0.revision
    }

    /// When it may be deleted, as time since the Unix epoch.
    pub fn expires_at(&self) -> Duration {
        self.0.expires.into()
    }

    /// Whose list it belongs in, if anyone's.
    pub fn listed_for(&self) -> Option<&Principal> {
        self.0.owner.as_ref().filter(|_| self.0.is_task && !self.0.protocol.is_modern())
    }

    /// Whether it is kept only for a retry that may be repeated, so that a store short of room may
    /// delete it early unless someone watches it.
    pub fn is_evictable(&self) -> bool {
        !self.0.is_task && self.0.outcome.is_some()
    }

    /// The record as bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        Json::encode(&self.0).as_str().into()
    }

    /// Reads what [`Self::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, InvalidRecord> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }

        let invalid = |error: serde_json::Error| InvalidRecord(error.to_string());
        match serde_json::from_slice::<Header>(bytes).map_err(invalid)?.format {
            FORMAT => serde_json::from_slice(bytes).map(Self).map_err(invalid),
            other => Err(InvalidRecord(format!("its format is {other}; upgrade to read it"))),
        }
    }

    /// A task, or with an `origin` a parked call, that has not been stored yet.
    pub(crate) fn new(
        id: RecordId,
        by: Access,
        origin: Option<Origin>,
        now: Duration,
        ttl: Duration,
    ) -> Self {
        Self(Arc::new(Data {
            format: FORMAT,
            id,
            revision: 0,
            owner: by.principal,
            protocol: by.revision,
            is_task: origin.is_none(),
            origin,
            questions: Vec::new(),
            outcome: None,
            message: None,
            created: now.into(),
            updated: now.into(),
            expires: now.saturating_add(ttl).into(),
            lease: None,
        }))
    }

    /// Returns whether `op` changed the record. Applying it again changes nothing, so it can be
    /// repeated when a store cannot say whether a write took effect.
    pub(crate) fn apply(
        &mut self,
        op: &Op,
        now: Duration,
        limits: &Limits,
    ) -> Result<bool, Refusal> {
        self.authorize(op)?;
        if self.0.outcome.is_some() {
            return match op {
                Op::Cancel(_) => Err(Refusal::Finished(self.status())),
                _ => Ok(false),
            };
        }

        let changed = match op {
            Op::Read(_) => false,
            Op::Update(_, answers) => self.answer_all(answers, self.0.questions.len())?,
            Op::Resume { nonce, answers, .. } => {
                // A state answers the questions that were shown with it, not later ones.
                let shown = self.0.questions.iter().rposition(|slot| slot.nonce == *nonce);
                let shown = shown.map_or(0, |last| last + 1);
                answers.as_ref().map_or(Ok(false), |answers| self.answer_all(answers, shown))?
            }
            Op::Relay { key, result } => {
                let at =
                    self.0.questions.iter().position(|slot| slot.key == *key && slot.is_open());
                at.map(|at| self.edit().questions[at].state = State::Answered(result.clone()))
                    .is_some()
            }
            Op::Ask { open, nonce, .. } => self.ask(open, *nonce),
            Op::Message(message) => {
                self.edit().message.replace(message.clone()).as_ref() != Some(message)
            }
            Op::Promote { ttl } if !self.0.is_task => {
                let data = self.edit();
                (data.is_task, data.created) = (true, now.into());
                data.expires = now.saturating_add(*ttl).into();
                true
            }
            Op::Promote { .. } => false,
            Op::Cancel(_) | Op::Abandon => self.finish(Outcome::Cancelled),
            Op::Finish(outcome) => self.finish(outcome.clone()),
        };

        if changed {
            self.touch(op, now, limits);
        }
        Ok(changed)
    }

    /// A record that someone else owns does not exist, as far as the caller can tell.
    fn authorize(&self, op: &Op) -> Result<(), Refusal> {
        let allowed = match op {
            Op::Read(by) | Op::Update(by, _) | Op::Cancel(by) => self.is_task_of(by),
            Op::Resume { by, origin, nonce, .. } => {
                self.0.owner == by.principal
                    && self.0.origin.as_ref() == Some(origin)
                    && self.0.questions.iter().any(|slot| slot.nonce == *nonce)
            }
            _ => true,
        };
        allowed.then_some(()).ok_or(Refusal::NotFound)
    }

    pub(crate) fn is_task_of(&self, by: &Access) -> bool {
        let same_era = self.0.protocol.is_modern() == by.revision.is_modern();
        self.0.is_task && same_era && self.0.owner == by.principal
    }

    /// Takes the answers to the first `shown` questions, all or none. Other keys are not parsed.
    fn answer_all(&mut self, answers: &Json, shown: usize) -> Result<bool, Refusal> {
        let mut found = std::collections::BTreeMap::new();
        answers.for_each_member(|key, answer| {
            let at = self.0.questions[..shown].iter().position(|slot| slot.key == key);
            found.extend(at.map(|at| (at, answer)));
        });
        found.retain(|at, _| self.0.questions[*at].is_open());

        for (at, answer) in &found {
            let Slot { key, state: State::Open { method, params }, .. } = &self.0.questions[*at]
            else {
                continue;
            };
            Question::from_request(method, params)
                .and_then(|question| question.read_answer(answer))
                .map_err(|error| Refusal::BadAnswer(format!("under {}: {error}", Quoted(key))))?;
        }
        let any = !found.is_empty();
        for (at, answer) in found {
            self.edit().questions[at].state = State::Answered(Ok(answer));
        }
        Ok(any)
    }

    /// Makes the questions those of `open`. Any other has been withdrawn, or its answer taken.
    fn ask(&mut self, open: &[Posed], nonce: u64) -> bool {
        let questions = &mut self.edit().questions;
        let mut changed = false;
        for slot in questions.iter_mut().filter(|slot| !matches!(slot.state, State::Closed)) {
            if !open.iter().any(|posed| posed.key == slot.key) {
                slot.state = State::Closed;
                changed = true;
            }
        }
        for Posed { key, method, params } in open {
            if !questions.iter().any(|slot| slot.key == *key) {
                let state = State::Open { method: method.clone(), params: params.clone() };
                questions.push(Slot { key: key.clone(), nonce, state });
                changed = true;
            }
        }
        changed
    }

    fn finish(&mut self, outcome: Outcome) -> bool {
        let data = self.edit();
        data.questions.iter_mut().for_each(|slot| slot.state = State::Closed);
        data.message = match &outcome {
            Outcome::Error(error) => Some(error.message.clone()),
            Outcome::Result { .. } | Outcome::Cancelled => None,
        };
        data.outcome = Some(outcome);
        data.lease = None;
        true
    }

    /// Stamps a change. A task's expiry is fixed; a parked call's depends on what it waits for.
    fn touch(&mut self, op: &Op, now: Duration, limits: &Limits) {
        let wait = match (self.status(), op) {
            _ if self.0.is_task => None,
            (TaskStatus::InputRequired, Op::Ask { patience, .. }) => Some(*patience),
            (TaskStatus::InputRequired, _) => None,
            (TaskStatus::Working, _) => Some(limits.max_task_ttl),
            _ => Some(limits.question_timeout),
        };
        let data = self.edit();
        data.updated = data.updated.max(now.into());
        if let Some(wait) = wait {
            data.expires = now.saturating_add(wait).into();
        }
    }

    /// For the home: extends the lease once a quarter of it has gone.
    pub(super) fn renew(&mut self, now: Duration, lease: Duration) -> bool {
        let due = self.0.lease < Some(now.saturating_add(lease - lease / 4).into());
        let renew = due && self.0.outcome.is_none();
        if renew {
            self.edit().lease = Some(now.saturating_add(lease).into());
        }
        renew
    }

    /// A store may keep a record for longer than it has to.
    pub(crate) fn has_expired(&self, now: Duration) -> bool {
        self.expires_at() <= now
    }

    pub(super) fn has_lapsed(&self, now: Duration) -> bool {
        self.0.lease.is_some_and(|lease| lease < now.into())
    }

    pub(super) fn advance_revision(&mut self) {
        self.edit().revision = self.0.revision.saturating_add(1);
    }

    /// Roughly how much memory it holds.
    pub(super) fn weight(&self) -> usize {
        let len = Json::held_bytes;
        let error = |error: &RpcError| error.message.len() + error.data.as_ref().map_or(0, len);
        let slot = |slot: &Slot| match &slot.state {
            State::Open { params: json, .. } | State::Answered(Ok(json)) => len(json),
            State::Answered(Err(refusal)) => error(refusal),
            State::Closed => 0,
        } + slot.key.len() + size_of::<Slot>();
        let outcome = match &self.0.outcome {
            Some(Outcome::Result { result, .. }) => len(result),
            Some(Outcome::Error(failure)) => error(failure),
            Some(Outcome::Cancelled) | None => 0,
        };
        let origin = self.0.origin.iter().flat_map(|origin| [&origin.target, &origin.arguments]);
        let origin = origin.flatten().map(len).sum::<usize>();
        size_of::<Data>() + origin + outcome + self.0.questions.iter().map(slot).sum::<usize>()
    }

    fn edit(&mut self) -> &mut Data {
        Arc::make_mut(&mut self.0)
    }
}

/// What a session shows of a record.
impl Record {
    pub(crate) fn is_task(&self) -> bool {
        self.0.is_task
    }

    pub(crate) fn is_modern(&self) -> bool {
        self.0.protocol.is_modern()
    }

    pub(crate) fn outcome(&self) -> Option<&Outcome> {
        self.0.outcome.as_ref()
    }

    /// The status is derived, so no change can make an illegal transition.
    pub(crate) fn status(&self) -> TaskStatus {
        match &self.0.outcome {
            Some(Outcome::Result { is_error: true, .. }) if !self.is_modern() => TaskStatus::Failed,
            Some(Outcome::Result { .. }) => TaskStatus::Completed,
            Some(Outcome::Error(_)) => TaskStatus::Failed,
            Some(Outcome::Cancelled) => TaskStatus::Cancelled,
            None if self.0.questions.iter().any(Slot::is_open) => TaskStatus::InputRequired,
            None => TaskStatus::Working,
        }
    }

    /// The key, method and parameters of each question that waits for its answer.
    pub(crate) fn open_questions(&self) -> impl Iterator<Item = (&str, &str, &Json)> {
        self.0.questions.iter().filter_map(|slot| match &slot.state {
            State::Open { method, params } => Some((slot.key.as_str(), method.as_str(), params)),
            _ => None,
        })
    }

    pub(crate) fn answers(&self) -> impl Iterator<Item = (&str, &Result<Json, RpcError>)> {
        self.0.questions.iter().filter_map(|slot| match &slot.state {
            State::Answered(result) => Some((slot.key.as_str(), result)),
            _ => None,
        })
    }

    /// The id and the random value of the latest round. See [`RecordId::from_request_state`].
    pub(crate) fn request_state(&self) -> String {
        format!("{}.{:016x}", self.0.id, self.0.questions.last().map_or(0, |slot| slot.nonce))
    }

    /// Writes the members of a task, in its own dialect.
    pub(crate) fn write_task(&self, task: &mut Object<'_>, limits: &Limits) {
        let (ttl, poll_interval) = match self.is_modern() {
            true => ("ttlMs", "pollIntervalMs"),
            false => ("ttl", "pollInterval"),
        };
        task.put("taskId", &self.0.id);
        task.put("status", &self.status());
        task.put_some("statusMessage", self.0.message.as_ref());
        task.put("createdAt", &timestamp(self.0.created));
        task.put("lastUpdatedAt", &timestamp(self.0.updated));
        task.put(ttl, &self.0.expires.0.saturating_sub(self.0.created.0));
        task.put(poll_interval, &Millis::from(limits.poll_interval));
    }

    pub(crate) fn write_input_requests(&self, into: &mut Object<'_>) {
        into.nest("inputRequests", |requests| {
            for (key, method, params) in self.open_questions() {
                let request = Json::object(|request| {
                    request.put("method", method);
                    request.raw("params", params.as_str());
                });
                requests.entry(key, &request);
            }
        });
    }
}

fn timestamp(unix: Millis) -> String {
    let time = i64::try_from(unix.0).ok().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok());
    format!("{:.3}", time.unwrap_or(jiff::Timestamp::MAX))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Slot {
    key: String,
    /// The random part of the request state of the round that first showed it.
    nonce: u64,
    state: State,
}

impl Slot {
    fn is_open(&self) -> bool {
        matches!(self.state, State::Open { .. })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum State {
    Open { method: String, params: Json },
    Answered(Result<Json, RpcError>),
    Closed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Outcome {
    Result { result: Json, is_error: bool },
    Error(RpcError),
    Cancelled,
}

/// The request that a call parked on. Every retry must repeat it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) method: String,
    pub(crate) target: Option<Json>,
    pub(crate) arguments: Option<Json>,
}

/// A question as it goes on the wire.
#[derive(Clone, Debug)]
pub(crate) struct Posed {
    pub(crate) key: String,
    pub(crate) method: String,
    pub(crate) params: Json,
}

/// Who is asking.
#[derive(Clone, Debug)]
pub(crate) struct Access {
    pub(crate) principal: Option<Principal>,
    pub(crate) revision: Revision,
}

#[derive(Clone, Debug)]
pub(crate) enum Op {
    // For a peer.
    Read(Access),
    Update(Access, Json),
    Cancel(Access),
    Resume { by: Access, origin: Origin, nonce: u64, answers: Option<Json> },
    // For a peer that has been let in already.
    Relay { key: String, result: Result<Json, RpcError> },
    Abandon,
    // For the home.
    Ask { open: Vec<Posed>, nonce: u64, patience: Duration },
    Promote { ttl: Duration },
    Message(String),
    Finish(Outcome),
}

#[derive(Clone, Debug)]
pub(crate) enum Refusal {
    NotFound,
    Finished(TaskStatus),
    BadAnswer(String),
    Store(String),
}

/// The id of a record, which for a task is the task's id: 128 random bits, shown in hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct RecordId(pub(crate) u128);

impl RecordId {
    pub(crate) fn from_request_state(state: &str) -> Option<(Self, u64)> {
        let (id, nonce) = state.split_once('.')?;
        Some((id.parse().ok()?, hex(nonce, 16)? as u64))
    }
}

/// Accepts only the one spelling that we write.
fn hex(text: &str, digits: usize) -> Option<u128> {
    let exact =
        text.len() == digits && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
    u128::from_str_radix(text, 16).ok().filter(|_| exact)
}

impl FromStr for RecordId {
    type Err = InvalidRecord;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex(text, 32).map(Self).ok_or_else(|| InvalidRecord("its id is not 32 hex digits".into()))
    }
}

impl TryFrom<String> for RecordId {
    type Error = InvalidRecord;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<RecordId> for String {
    fn from(id: RecordId) -> Self {
        id.to_string()
    }
}

impl fmt::Display for RecordId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Debug for RecordId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What a store holds is not a [`Record`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a stored record cannot be read: {0}")]
pub struct InvalidRecord(String);
