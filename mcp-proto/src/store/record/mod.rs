//! The durable state of a task or a parked call. Its layout is what stores hold.

use std::{borrow::Cow, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub use self::id::RecordId;
pub(crate) use self::{
    asked::Asked,
    change::{Access, Op, Rejection},
};
use crate::{Json, Principal, Revision, RpcError, dialect::TaskStyle, types::Millis};

mod asked;
mod change;
mod id;
mod view;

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

    /// Whose list it belongs in, if anyone's. Neither this nor such a record's expiry ever changes.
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
            FORMAT => serde_json::from_slice(bytes).map(Self).map_err(invalid),
            other => Err(InvalidRecord(format!("its format is {other}; upgrade to read it"))),
        }
    }

    /// A task, or with an `origin` a parked call, that has not been stored yet.
    pub(crate) fn new(
        id: RecordId,
        by: Access,
        origin: Option<OriginalRequest>,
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
            origin: origin.map(|origin| origin.copied().into()),
            declared: None,
            questions: SmallVec::new(),
            outcome: None,
            message: None,
            created: now.into(),
            updated: now.into(),
            expires: now.saturating_add(ttl).into(),
            lease: None,
        }))
    }

    /// The revision after `revision`: empty, and expired long ago.
    pub(crate) fn tombstone(id: RecordId, revision: u64) -> Self {
        let by = Access { principal: None, revision: Revision::V2026_07_28 };
        let mut record = Self::new(id, by, None, Duration::ZERO, Duration::ZERO);
        record.edit().revision = revision.saturating_add(1);
        record
    }

    /// For the home: extends the lease once a quarter of it has gone.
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

    /// Whether its lease has run out at this Unix time, so that a reader would fail it.
    #[doc(hidden)]
    pub fn has_lapsed(&self, now: Duration) -> bool {
        self.0.lease.is_some_and(|lease| lease < now.into())
    }

    /// When a reader would first find its lease lapsed.
    pub(crate) fn lapses_at(&self) -> Option<Duration> {
        self.0.lease.map(|lease| Millis(lease.0.saturating_add(1)).into())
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
            Stage::Closed => 0,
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
        INDEXES + size_of::<Data>() + BLOCK + origin + questions + outcome + message
    }

    fn edit(&mut self) -> &mut Data {
        Arc::make_mut(&mut self.0)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Slot {
    key: Arc<str>,
    /// The random part of the request state of the round that first showed it.
    nonce: u64,
    state: Stage,
}

impl Slot {
    fn is_open(&self) -> bool {
        matches!(self.state, Stage::Open(_))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Stage {
    Open(Arc<Asked>),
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
