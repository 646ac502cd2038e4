//! What replicas keep in the store about themselves. A note travels as a record that no peer can
//! reach, so that a store needs to know of nothing else.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

use super::RecordId;
use crate::{Entropy, types::Millis};

/// Names one run of one replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ReplicaId(RecordId);

impl ReplicaId {
    /// A name that no other replica has had.
    pub fn random(entropy: &Entropy) -> Self {
        Self(RecordId(entropy.next()))
    }

    /// Where it keeps its [`Note::Lease`].
    pub fn lease(self) -> RecordId {
        self.0
    }

    /// Where it keeps its [`Note::Tasks`].
    pub fn tasks(self) -> RecordId {
        RecordId(!self.0.0)
    }
}

impl fmt::Display for ReplicaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The contents of a record that is neither a task nor a parked call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Note {
    /// The replicas that are alive, or whose tasks have yet to find another.
    Members(Vec<ReplicaId>),
    /// Each new revision of it shows that its replica is alive.
    Lease(Lease),
    /// A replica's resumable tasks. A task is listed before its record names the replica, and may
    /// stay for a while after it has finished.
    Tasks(Vec<RecordId>),
}

impl Note {
    /// Where [`Self::Members`] is kept.
    pub const MEMBERS: RecordId = RecordId(0x6d63_702d_7265_706c_6963_6173_0000_0002);

    /// How long a note lasts. One that is still needed must be written again before half has passed.
    pub const TTL: Duration = Duration::from_secs(7 * 24 * 60 * 60);
}

/// What a replica says of itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    /// Within how long of its death the others are to have noticed.
    pub(crate) term: Millis,
    /// The tools whose tasks it would take over.
    pub(crate) tools: Vec<String>,
    /// How many times it has asked the others to take over the tasks that it has released.
    pub(crate) handovers: u64,
}
