//! One bound on all requests under way. Each modern request has a session to itself, so the
//! sessions' own limits cannot provide it.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use bytes::Bytes;
use mcp_proto::http::Refusal;

const REQUEST_BYTES: usize = 16 << 10;
/// Room beyond the limit, in which to read the answers and cancellations that calls are waiting for.
const RESERVE: usize = 1 << 20;

pub(super) struct Load {
    held: AtomicUsize,
    limit: usize,
}

impl Load {
    pub(super) fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { held: AtomicUsize::new(0), limit })
    }

    pub(super) fn admit(self: &Arc<Self>) -> Result<Permit, Refusal> {
        let mut permit = Permit { load: self.clone(), bytes: 0 };
        permit.grow(REQUEST_BYTES).map(|()| permit)
    }
}

pub(super) struct Permit {
    load: Arc<Load>,
    bytes: usize,
}

impl Permit {
    pub(super) fn grow(&mut self, bytes: usize) -> Result<(), Refusal> {
        self.bytes += bytes;
        self.load.held.fetch_add(bytes, Relaxed);
        self.check(RESERVE)
    }

    /// A reply is never refused, but it counts until it has been written.
    pub(super) fn hold(&self, reply: Vec<u8>) -> Bytes {
        self.load.held.fetch_add(reply.len(), Relaxed);
        let _permit = Self { load: self.load.clone(), bytes: reply.len() };
        Bytes::from_owner(Held { reply, _permit })
    }

    /// Whether the request's body was no larger than the fixed charge for a request.
    pub(super) fn is_small(&self) -> bool {
        self.bytes <= 2 * REQUEST_BYTES
    }

    /// New work gets none of the reserve.
    pub(super) fn start_work(&self) -> Result<(), Refusal> {
        self.check(0)
    }

    fn check(&self, reserve: usize) -> Result<(), Refusal> {
        if self.load.held.load(Relaxed).saturating_sub(reserve) > self.load.limit {
            return Err(Refusal::unavailable("the server is busy"));
        }
        Ok(())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.load.held.fetch_sub(self.bytes, Relaxed);
    }
}

struct Held {
    reply: Vec<u8>,
    _permit: Permit,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.reply
    }
}
