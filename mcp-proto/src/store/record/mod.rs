//! The durable state of a task or a parked call. Its layout is what stores hold.

use std::{borrow::Cow, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub(crate) use self::{
    asked::Asked,
    change::{Access, Op, Rejection},
    resumption::{Fingerprint, Resumption},
};
pub use self::{
    id::RecordId,
    note::{Lease, Note, ReplicaId},
};
use crate::{Json, Principal, Revision, RpcError, dialect::TaskStyle, types::Millis};

mod asked;
mod change;
mod id;
mod note;
mod resumption;
mod view;

/// A record of format 1 lacks the optional members, and is written back in that format, since its
/// home may read no other.
const FORMAT: u32 = 2;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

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
    origin: Option<Arc<OriginalRequest>>,
    /// The capabilities of the latest retry that brought answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    declared: Option<Json>,
    is_task: bool,
    questions: SmallVec<[Slot; 1]>,
    outcome: Option<Outcome>,
    message: Option<String>,
    created: Millis,
    updated: Millis,
    expires: Millis,
    /// How long a task is kept once it has ended. Without this, a task's expiry is fixed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ttl: Option<Millis>,
    /// Roughly when a client last looked at a task's open questions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    attended: Option<Millis>,
    /// Until when the session that runs the handler is known to be alive, if it is part of no replica.
    lease: Option<Millis>,
    /// The replica that runs the handler. A resumable task that has been released has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    home: Option<ReplicaId>,
    /// Rises whenever the task leaves a handler, which can then change it no more.
    #[serde(default, skip_serializing_if = "is_zero")]
    run: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    resumption: Option<Box<Resumption>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    note: Option<Box<Note>>,
    /// The verdict of the replica that has loaded it: its handler is lost for good.
    #[serde(skip)]
    is_orphan: bool,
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

    /// Whose list it belongs in, if anyone's. This never changes, though its expiry may.
    pub fn listed_for(&self) -> Option<&Principal> {
        self.0.owner.as_ref().filter(|_| self.0.is_task && self.style() == TaskStyle::Requested)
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
            1..=FORMAT => serde_json::from_slice(bytes).map(Self).map_err(invalid),
            other => Err(InvalidRecord(format!("its format is {other}; upgrade to read it"))),
        }
    }

    /// The revision after `revision`, holding `note`, as written at the Unix time `now`.
    pub fn of_note(id: RecordId, revision: u64, now: Duration, note: Note) -> Self {
        let mut record = Self::tombstone(id, revision);
        let data = record.edit();
        (data.note, data.expires) = (Some(note.into()), now.saturating_add(Note::TTL).into());
        record
    }

    /// What it holds, if it is neither a task nor a parked call.
    pub fn note(&self) -> Option<&Note> {
        self.0.note.as_deref()
    }

    /// Whether it is a task that another replica may have to resume.
    pub fn is_resumable(&self) -> bool {
        self.0.resumption.is_some()
    }

    /// The replica that runs its handler, if one does.
    pub fn home(&self) -> Option<ReplicaId> {
        self.0.home
    }

    /// The record of a call, which has no questions yet and is not a task. It has an `origin` if
    /// the call is to park.
    pub(crate) fn new(
        id: RecordId,
        by: Access,
        origin: Option<OriginalRequest>,
        now: Duration,
    ) -> Self {
        Self(Arc::new(Data {
            format: FORMAT,
            id,
            revision: 0,
            owner: by.principal,
            protocol: by.revision,
            is_task: false,
            origin: origin.map(|origin| origin.copied().into()),
            declared: None,
            questions: SmallVec::new(),
            outcome: None,
            message: None,
            created: now.into(),
            updated: now.into(),
            expires: now.into(),
            ttl: None,
            attended: None,
            lease: None,
            home: None,
            run: 0,
            resumption: None,
            note: None,
            is_orphan: false,
        }))
    }

    /// The revision after `revision`: empty, and expired long ago. Storing it deletes the record.
    pub fn tombstone(id: RecordId, revision: u64) -> Self {
        let by = Access { principal: None, revision: Revision::V2026_07_28 };
        let mut record = Self::new(id, by, None, Duration::ZERO);
        record.edit().revision = revision.saturating_add(1);
        record
    }

    /// Says of a new record who runs its handler: a replica, or a session with a lease of its own.
    pub(crate) fn set_home(
        &mut self,
        now: Duration,
        replica: Option<ReplicaId>,
        lease: Option<Duration>,
    ) {
        self.edit().home = replica;
        if let Some(lease) = lease {
            self.renew(now, lease);
        }
        if self.extension_due().is_some() {
            self.keep(now);
        }
    }

    /// When its home must next put off its expiry, if its handler's work is what keeps it.
    pub(crate) fn extension_due(&self) -> Option<Duration> {
        let is_kept = self.0.outcome.is_none()
            && (self.0.is_task || !self.0.questions.iter().any(Slot::is_open));
        is_kept.then(|| self.expires_at().saturating_sub(self.ttl() + self.margin() / 2))
    }

    /// For the home: puts off the expiry if that is due.
    pub(crate) fn extend(&mut self, now: Duration) -> bool {
        let is_due = self.extension_due().is_some_and(|at| at <= now);
        if is_due {
            self.keep(now);
        }
        is_due
    }

    /// For a home that is part of no replica: extends the lease once a quarter of it has gone.
    pub(crate) fn renew(&mut self, now: Duration, lease: Duration) -> bool {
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

    /// Whether a lease of its own has run out at this Unix time.
    pub(crate) fn has_lapsed(&self, now: Duration) -> bool {
        self.0.lease.is_some_and(|lease| lease < now.into())
    }

    /// When a reader would first find its lease lapsed.
    pub(crate) fn lapses_at(&self) -> Option<Duration> {
        self.0.lease.map(|lease| Millis(lease.0.saturating_add(1)).into())
    }

    pub(super) fn mark_orphan(&mut self) {
        self.edit().is_orphan = true;
    }

    pub(crate) fn is_orphan(&self) -> bool {
        self.0.is_orphan
    }

    pub(crate) fn advance_revision(&mut self) {
        self.edit().revision = self.0.revision.saturating_add(1);
    }

    /// Roughly how much memory it holds.
    #[doc(hidden)]
    pub fn weight(&self) -> usize {
        // What an allocation takes beyond its contents, and a record in a store's indexes.
        const BLOCK: usize = 32;
        const INDEXES: usize = 400;
        let len = |json: &Json| json.held_bytes() + BLOCK;
        let error = |error: &RpcError| error.message.len() + error.data.as_ref().map_or(0, len);
        let slot = |slot: &Slot| match &slot.state {
            Stage::Open(asked) => asked.weight() + 2 * BLOCK,
            Stage::Answered(Ok(json)) => len(json),
            Stage::Answered(Err(refusal)) => error(refusal),
            Stage::TimedOut | Stage::Closed => 0,
        } + slot.key.len() + BLOCK;
        let outcome = match &self.0.outcome {
            Some(Outcome::Result { result, .. }) => len(result),
            Some(Outcome::Error(failure)) => error(failure),
            Some(Outcome::Cancelled) | None => 0,
        };
        let origin = self.0.origin.iter().flat_map(|origin| [&origin.target, &origin.arguments]);
        let origin = origin.chain([&self.0.declared]).flatten().map(len).sum::<usize>();
        let questions = self.0.questions.iter().map(slot).sum::<usize>()
            + (self.0.questions.capacity() - 1) * size_of::<Slot>();
        let message = self.0.message.as_ref().map_or(0, String::len);
        let resumption = self.0.resumption.as_deref().map_or(0, Resumption::weight);
        INDEXES + size_of::<Data>() + BLOCK + origin + questions + outcome + message + resumption
    }

    fn ttl(&self) -> Duration {
        self.0.ttl.map_or(Duration::ZERO, Duration::from)
    }

    /// Sets the expiry of a record whose handler is at work.
    fn keep(&mut self, now: Duration) {
        self.edit().expires = now.saturating_add(self.ttl() + self.margin()).into();
    }

    /// How long it outlasts a home that has vanished, or an outage. Where no home can vanish this
    /// matters only to a machine that has been asleep.
    fn margin(&self) -> Duration {
        if self.0.home.is_some() || self.0.lease.is_some() { DAY } else { 365 * DAY }
    }

    fn edit(&mut self) -> &mut Data {
        Arc::make_mut(&mut self.0)
    }
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Slot {
    key: Arc<str>,
    /// The random part of the request state of the round that first showed it.
    nonce: u64,
    pub(crate) state: Stage,
    /// A resumable task's questions have one, and keep their answers until the task ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) fingerprint: Option<Fingerprint>,
}

impl Slot {
    pub(crate) fn is_open(&self) -> bool {
        matches!(self.state, Stage::Open(_))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Stage {
    Open(Arc<Asked>),
    Answered(Result<Json, RpcError>),
    /// Only a resumable task tells this from a question that was withdrawn.
    TimedOut,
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
pub(crate) struct OriginalRequest {
    pub(crate) method: Cow<'static, str>,
    pub(crate) target: Option<Json>,
    pub(crate) arguments: Option<Json>,
}

impl OriginalRequest {
    /// Its members share the buffer of a whole message, which a record must not keep alive.
    fn copied(self) -> Self {
        let copy = |json: Json| Json::share(json.as_str());
        Self { target: self.target.map(copy), arguments: self.arguments.map(copy), ..self }
    }
}

/// What a store holds is not a [`Record`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a stored record cannot be read: {0}")]
pub struct InvalidRecord(String);
