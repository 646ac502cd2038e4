//! A request's charge against the budget, from the reading of its body to the end of its response.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
};

use bytes::{Buf, BufMut, Bytes};
use http::{HeaderValue, Uri, request::Parts};
use http_body::Body;
use mcp_proto::{
    budget::{Busy, Caller, Kind, Need, SMALL},
    http::{Purpose, Refusal},
};

use super::{Endpoint, connection::Connection};
use crate::{
    server::{
        budget::{Charge, Fill, Holder},
        serving::PREPAID,
    },
    sync::lock,
};

/// A body or a response of up to this size has no charge of its own.
pub(super) const FREE: usize = 4 << 10;

pub(super) struct Permit {
    pub(super) caller: Caller,
    pub(super) connection: Option<Arc<Connection>>,
    /// While little is held, a small request gets none unless it has to wait.
    charge: Option<Charge>,
    /// What the charge has for the body: twice its size, since it is copied when it is parsed.
    for_body: usize,
}

impl Permit {
    pub(super) fn new(
        endpoint: &Endpoint,
        caller: Caller,
        connection: Option<Arc<Connection>>,
    ) -> Result<Self, Refusal> {
        let mut permit = Self { caller, connection, charge: None, for_body: 0 };
        if endpoint.budget().fill() > Fill::Low {
            permit.claim(endpoint, Need::Finish).map_err(Refusal::busy)?;
        }
        Ok(permit)
    }

    /// Reads a body of up to `limit` bytes. One that stalls may be evicted.
    pub(super) async fn read(
        &mut self,
        endpoint: &Endpoint,
        body: impl Body,
        limit: usize,
    ) -> Result<Vec<u8>, Refusal> {
        if body.size_hint().lower() > limit as u64 {
            return Err(Refusal::body_too_large(limit));
        }
        let (mut body, mut upload) = (pin!(body), Upload::Taking(Vec::new(), None));
        let mut length = 0;
        poll_fn(|cx| {
            while let Poll::Ready(frame) = body.as_mut().poll_frame(cx) {
                let Some(frame) = frame else { return Poll::Ready(upload.finish()) };
                let Ok(data) = frame.map_err(|_| Refusal::body_broken())?.into_data() else {
                    continue;
                };
                length += data.remaining();
                if length > limit {
                    return Poll::Ready(Err(Refusal::body_too_large(limit)));
                }
                // Growing in steps keeps a body that only trickles from counting as one that moves.
                if length > FREE && 2 * length > self.for_body {
                    self.grow(endpoint, &mut upload, length);
                }
                if let Upload::Taking(bytes, _) = &mut upload {
                    bytes.put(data);
                }
            }
            upload.poll_evicted(cx).map(Err)
        })
        .await
    }

    /// Whether there is room for what the request asks. Its session charges for it from here on.
    pub(super) fn admit(&mut self, endpoint: &Endpoint, need: Need) -> Result<(), Refusal> {
        if endpoint.budget().fill() == Fill::Tight {
            self.claim(endpoint, need).map_err(Refusal::busy)?;
        }
        if self.for_body > 0 {
            self.charge(endpoint).set(PREPAID);
        }
        Ok(())
    }

    /// The request has to wait, or its response is a stream.
    pub(super) fn hold(&mut self, endpoint: &Endpoint) {
        if self.charge.is_none() {
            self.charge(endpoint).set(PREPAID);
        }
    }

    /// Whether the request's body was small enough to leave no large buffer in its session.
    pub(super) fn is_small(&self) -> bool {
        self.for_body == 0
    }

    fn grow(&mut self, endpoint: &Endpoint, upload: &mut Upload, length: usize) {
        let Upload::Taking(_, eviction) = upload else { return };
        self.for_body = (2 * length).next_multiple_of(length.next_power_of_two().min(SMALL));
        self.connection.iter().for_each(Connection::handle_progress);
        match self.claim(endpoint, Purpose::Brief.need(length)) {
            Ok(()) => {
                let eviction = Arc::downgrade(eviction.get_or_insert_default());
                self.charge(endpoint).offer(endpoint.runtime.now().unix, eviction);
            }
            Err(busy) => {
                self.charge(endpoint).set(PREPAID);
                *upload = Upload::Refused(busy);
            }
        }
    }

    fn claim(&mut self, endpoint: &Endpoint, need: Need) -> Result<(), Busy> {
        let bytes = PREPAID + self.for_body;
        self.charge(endpoint).claim(&*endpoint.runtime, bytes, need)
    }

    fn charge(&mut self, endpoint: &Endpoint) -> &mut Charge {
        self.charge.get_or_insert_with(|| endpoint.budget().charge(&self.caller, Kind::Request))
    }
}

/// A head shares the buffer that it was read into, which may be far larger. A call keeps its head, so
/// once many may be doing that, each gets a copy. Returns the size of the copy.
#[inline]
pub(super) fn detach(endpoint: &Endpoint, head: &mut Arc<Parts>) -> usize {
    if endpoint.budget().fill() > Fill::Low { copy_head(Arc::make_mut(head)) } else { 0 }
}

fn copy_head(head: &mut Parts) -> usize {
    const BYTES_PER_HEADER: usize = 160;
    let uri = head.uri.to_string();
    let mut bytes = size_of::<Parts>() + uri.len();
    if let Ok(copy) = Uri::from_maybe_shared(Bytes::from(uri)) {
        head.uri = copy;
    }
    for (name, value) in &mut head.headers {
        bytes += BYTES_PER_HEADER + name.as_str().len() + value.len();
        if let Ok(mut copy) = HeaderValue::from_bytes(value.as_bytes()) {
            copy.set_sensitive(value.is_sensitive());
            *value = copy;
        }
    }
    bytes
}

/// A body that is on its way.
enum Upload {
    Taking(Vec<u8>, Option<Arc<Eviction>>),
    /// The rest is read and thrown away. Otherwise its client would see a reset, and not the reason.
    Refused(Busy),
}

impl Upload {
    fn finish(&mut self) -> Result<Vec<u8>, Refusal> {
        match self {
            Self::Taking(bytes, _) => Ok(std::mem::take(bytes)),
            Self::Refused(busy) => Err(Refusal::busy(*busy)),
        }
    }

    fn poll_evicted(&self, cx: &Context<'_>) -> Poll<Refusal> {
        let Self::Taking(_, Some(eviction)) = self else { return Poll::Pending };
        let (is_evicted, waker) = &mut *lock(&eviction.0);
        if !*is_evicted {
            *waker = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let why = "the body had stalled, and the server's `budget` needed its room";
        Poll::Ready(Refusal::unavailable(why))
    }
}

/// Whether a body has been evicted, and who is waiting for more of it.
#[derive(Default)]
struct Eviction(Mutex<(bool, Option<Waker>)>);

impl Holder for Eviction {
    fn evict(self: Arc<Self>) {
        let (_, waker) = std::mem::replace(&mut *lock(&self.0), (true, None));
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}
