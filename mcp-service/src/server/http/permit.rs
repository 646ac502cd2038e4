//! A request's charge against the budget, from the reading of its body to the end of its response.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::Poll,
};

use bytes::{Buf, BufMut, Bytes};
use futures_lite::future::or;
use http::{HeaderValue, Uri, request::Parts};
use http_body::Body;
use mcp_proto::{
    budget::{Busy, Caller, Kind, Need, SMALL},
    http::{Purpose, Refusal},
};

use super::connection::Connection;
use crate::{
    runtime::Runtime,
    server::{
        budget::{Budget, Charge, Fill, Holder},
        serving::PREPAID,
    },
    sync::Flag,
};

/// A body or a response of up to this size has no charge of its own.
pub(super) const FREE: usize = 4 << 10;

pub(super) struct Permit {
    pub(super) caller: Caller,
    pub(super) connection: Option<Arc<Connection>>,
    charge: Charge,
    /// What the charge has for the body: twice its size, since it is copied when it is parsed.
    for_body: usize,
    fill: Fill,
}

impl Permit {
    pub(super) fn new(
        budget: &Arc<Budget>,
        runtime: &dyn Runtime,
        caller: Caller,
        connection: Option<Arc<Connection>>,
    ) -> Result<Self, Refusal> {
        let mut charge = budget.charge(&caller, Kind::Request);
        let fill = charge.claim(runtime, PREPAID, Need::Finish).map_err(Refusal::busy)?;
        Ok(Self { caller, connection, charge, for_body: 0, fill })
    }

    /// Reads a body of up to `limit` bytes. One that stalls may be evicted.
    pub(super) async fn read(
        &mut self,
        runtime: &dyn Runtime,
        body: impl Body,
        limit: usize,
    ) -> Result<Vec<u8>, Refusal> {
        if body.size_hint().lower() > limit as u64 {
            return Err(Refusal::body_too_large(limit));
        }
        let (mut body, mut bytes) = (pin!(body), Vec::new());
        let mut evicted = None::<Arc<Flag>>;
        loop {
            let next = next_data(body.as_mut());
            let data = match &evicted {
                Some(flag) => {
                    or(next, async {
                        flag.wait().await;
                        Err(stalled())
                    })
                    .await?
                }
                None => next.await?,
            };
            let Some(data) = data else { return Ok(bytes) };
            let length = bytes.len() + data.remaining();
            if length > limit {
                return Err(Refusal::body_too_large(limit));
            }
            // Growing in steps keeps a body that only trickles from counting as one that moves.
            if length > FREE && 2 * length > self.for_body {
                self.for_body =
                    (2 * length).next_multiple_of(length.next_power_of_two().min(SMALL));
                self.connection.iter().for_each(Connection::handle_progress);
                let need = Purpose::Brief.need(length);
                if let Err(busy) = self.claim(runtime, need) {
                    self.charge.set(PREPAID);
                    drop((bytes, data));
                    return Err(discard(body, limit - length, Refusal::busy(busy)).await);
                }
                let flag = Arc::downgrade(evicted.get_or_insert_default());
                self.charge.offer(runtime.now().unix, flag);
            }
            bytes.put(data);
        }
    }

    /// Whether there is room for what the request asks. Its session charges for it from here on.
    pub(super) fn admit(&mut self, runtime: &dyn Runtime, need: Need) -> Result<(), Refusal> {
        if self.fill == Fill::Tight {
            self.claim(runtime, need).map_err(Refusal::busy)?;
        }
        if self.for_body > 0 {
            self.charge.set(PREPAID);
        }
        Ok(())
    }

    /// A head shares the buffer that it was read into, which may be far larger. A call keeps its
    /// head, so once many may be doing that, each gets a copy.
    pub(super) fn detach(&self, head: &mut Arc<Parts>) {
        let Some(head) = Arc::get_mut(head).filter(|_| self.fill > Fill::Low) else { return };
        for value in head.headers.values_mut() {
            if let Ok(mut copy) = HeaderValue::from_bytes(value.as_bytes()) {
                copy.set_sensitive(value.is_sensitive());
                *value = copy;
            }
        }
        if let Ok(copy) = Uri::from_maybe_shared(Bytes::from(head.uri.to_string())) {
            head.uri = copy;
        }
    }

    /// Whether the request's body was small enough to leave no large buffer in its session.
    pub(super) fn is_small(&self) -> bool {
        self.for_body == 0
    }

    fn claim(&mut self, runtime: &dyn Runtime, need: Need) -> Result<(), Busy> {
        self.fill = self.charge.claim(runtime, PREPAID + self.for_body, need)?;
        Ok(())
    }
}

impl Holder for Flag {
    fn evict(self: Arc<Self>) {
        self.set();
    }
}

async fn next_data<B: Body>(mut body: Pin<&mut B>) -> Result<Option<B::Data>, Refusal> {
    poll_fn(|cx| {
        loop {
            match std::task::ready!(body.as_mut().poll_frame(cx))
                .map(|it| it.map(|it| it.into_data()))
            {
                None => return Poll::Ready(Ok(None)),
                Some(Ok(Ok(data))) => return Poll::Ready(Ok(Some(data))),
                Some(Ok(Err(_trailers))) => {}
                Some(Err(_)) => return Poll::Ready(Err(Refusal::body_broken())),
            }
        }
    })
    .await
}

/// A client that is still sending would see a reset, and not why it was refused.
async fn discard<B: Body>(mut body: Pin<&mut B>, mut limit: usize, refusal: Refusal) -> Refusal {
    while let Ok(Some(data)) = next_data(body.as_mut()).await
        && let Some(left) = limit.checked_sub(data.remaining())
    {
        limit = left;
    }
    refusal
}

fn stalled() -> Refusal {
    Refusal::unavailable("the body had stalled, and the server's `budget` needed its room")
}
