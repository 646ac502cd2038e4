//! Output that has left its session, until the transport has written it.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use mcp_proto::{
    budget::{Caller, Kind, SMALL},
    store::RecordId,
};

use super::{
    Endpoint,
    connection::Connection,
    permit::{FREE, Permit},
};
use crate::{
    server::budget::{Charge, Holder},
    sync::lock,
};

#[derive(Default)]
pub(super) enum Unsent {
    #[default]
    Nothing,
    Small(Bytes),
    /// A transport keeps what it is given until it has written that. So it gets copies of small
    /// pieces, and the rest can be dropped if the client does not read.
    Large(Box<Large>),
}

pub(super) struct Large {
    endpoint: Arc<Endpoint>,
    caller: Caller,
    rest: Arc<Evictable>,
    sent: usize,
    length: usize,
    charge: Charge,
    receipts: Vec<RecordId>,
}

/// The rest of a response has been dropped to make room.
pub(super) struct Evicted;

impl Unsent {
    /// The `receipts` count as fetched once all of `bytes` has been taken.
    pub(super) fn new(
        endpoint: &Arc<Endpoint>,
        Permit { caller, connection, .. }: &Permit,
        bytes: Vec<u8>,
        receipts: Vec<RecordId>,
    ) -> Self {
        let length = bytes.len();
        if length <= SMALL {
            receipts.into_iter().for_each(|id| endpoint.fetched(id));
            return Self::from(hold(endpoint, caller, bytes));
        }
        let mut large = Large {
            charge: endpoint.budget().charge(caller, Kind::Response),
            endpoint: endpoint.clone(),
            caller: caller.clone(),
            rest: Evictable { bytes: Some(bytes).into(), connection: connection.clone() }.into(),
            sent: 0,
            length,
            receipts,
        };
        large.charge.set(length);
        large.offer();
        Self::Large(large.into())
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Nothing => 0,
            Self::Small(bytes) => bytes.len(),
            Self::Large(large) => large.length - large.sent,
        }
    }

    pub(super) fn next(&mut self) -> Result<Option<Bytes>, Evicted> {
        match std::mem::take(self) {
            Self::Nothing => Ok(None),
            Self::Small(bytes) => Ok(Some(bytes)),
            Self::Large(mut large) => {
                let piece = large.next_piece().ok_or(Evicted)?;
                if large.sent < large.length {
                    large.offer();
                    *self = Self::Large(large);
                } else {
                    large.receipts.iter().for_each(|id| large.endpoint.fetched(*id));
                }
                Ok(Some(piece))
            }
        }
    }
}

impl From<Bytes> for Unsent {
    fn from(bytes: Bytes) -> Self {
        if bytes.is_empty() { Self::Nothing } else { Self::Small(bytes) }
    }
}

impl Large {
    fn next_piece(&mut self) -> Option<Bytes> {
        let end = self.length.min(self.sent + SMALL);
        let piece = lock(&self.rest.bytes).as_ref()?[self.sent..end].to_vec();
        self.sent = end;
        Some(hold(&self.endpoint, &self.caller, piece))
    }

    fn offer(&mut self) {
        self.charge.offer(self.endpoint.runtime.now().unix, Arc::downgrade(&self.rest) as _);
    }
}

struct Evictable {
    bytes: Mutex<Option<Vec<u8>>>,
    connection: Option<Arc<Connection>>,
}

impl Holder for Evictable {
    fn evict(self: Arc<Self>) {
        *lock(&self.bytes) = None;
        if let Some(connection) = &self.connection {
            connection.close();
        }
    }
}

/// Bytes that stay charged for until the transport drops them.
fn hold(endpoint: &Endpoint, caller: &Caller, bytes: Vec<u8>) -> Bytes {
    struct Held {
        bytes: Vec<u8>,
        _charge: Charge,
    }

    impl AsRef<[u8]> for Held {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }

    if bytes.len() <= FREE {
        return bytes.into();
    }
    let mut charge = endpoint.budget().charge(caller, Kind::Response);
    charge.set(bytes.len());
    Bytes::from_owner(Held { bytes, _charge: charge })
}
