//! One response, from its request until its end or the loss of its connection.

use std::{
    convert::Infallible,
    fmt,
    future::poll_fn,
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{HeaderValue, Response};
use http_body::{Body, Frame, SizeHint};
use mcp_proto::{
    Now, ServerSession,
    http::{Exchange, Exchanges, Head, SESSION_ID, sse},
    store::RecordId,
};

use super::{
    Endpoint, end_input,
    permit::Permit,
    unsent::{Evicted, Unsent},
};
use crate::{BoxFuture, hub::Hub, server::Serving};

pub(super) struct Responding {
    endpoint: Arc<Endpoint>,
    hub: Arc<Hub<Serving>>,
    exchange: Exchange,
    is_released: bool,
    kept: Kept,
    permit: Permit,
    /// The records whose outcomes were in the output that it took last.
    receipts: Vec<RecordId>,
}

/// Where the endpoint keeps a response's session.
pub(super) enum Kept {
    /// Among the legacy sessions, under this id.
    Legacy(String),
    /// The same, and the response has to name it, since it is new.
    Opened(String),
    /// Among the stateless sessions that wait.
    Waiting,
    /// In no table: it is stateless and has not had to wait, or its `initialize` failed.
    Nowhere,
}

impl Responding {
    pub(super) fn new(
        endpoint: Arc<Endpoint>,
        hub: Arc<Hub<Serving>>,
        exchange: Exchange,
        kept: Kept,
        permit: Permit,
    ) -> Self {
        Self { endpoint, hub, exchange, is_released: false, kept, permit, receipts: Vec::new() }
    }

    /// Waits until the response can begin.
    pub(super) async fn head(&mut self) -> Head {
        let mut patience = None;
        let head = poll_fn(|cx| {
            if let Poll::Ready(head) = self.poll_head(cx, false) {
                return Poll::Ready(Some(head));
            }
            self.permit.hold(&self.endpoint);
            let patience =
                patience.get_or_insert_with(|| self.hub.runtime.sleep(Exchanges::PATIENCE));
            patience.as_mut().poll(cx).map(|()| None)
        });
        if let Some(head) = head.await {
            return head;
        }
        poll_fn(|cx| self.poll_head(cx, true)).await
    }

    pub(super) fn into_response(mut self, head: Head) -> Response<HttpBody> {
        let id = match &self.kept {
            Kept::Opened(id) => HeaderValue::try_from(id).ok(),
            _ => None,
        };
        let mut response = match head {
            Head::Whole(response) => {
                self.is_released = true;
                response.map(|body| HttpBody { unsent: self.unsent(body), events: None })
            }
            Head::Stream(response) => {
                self.permit.hold(&self.endpoint);
                let events = Events { responding: self, quiet: None };
                response.map(|()| HttpBody { unsent: Unsent::Nothing, events: Some(events.into()) })
            }
        };
        if let Some(id) = id {
            response.headers_mut().insert(SESSION_ID, id);
        }
        response
    }

    fn poll_head(&mut self, cx: &Context<'_>, impatient: bool) -> Poll<Head> {
        let exchange = self.exchange;
        self.poll(cx, |exchanges, session, now| {
            let head = exchanges.poll_head(session, now, exchange, impatient)?;
            let has_output = matches!(head, Head::Whole(_));
            Some((head, has_output))
        })
    }

    fn unsent(&mut self, bytes: Vec<u8>) -> Unsent {
        Unsent::new(&self.endpoint, &self.permit, bytes, mem::take(&mut self.receipts))
    }

    /// `poll` also says whether it has taken the stream's output.
    fn poll<T>(
        &mut self,
        cx: &Context<'_>,
        poll: impl FnOnce(&mut Exchanges, &mut ServerSession, Now) -> Option<(T, bool)>,
    ) -> Poll<T> {
        let stream = self.exchange.stream();
        let polled = self.hub.poll_stream(cx, stream, |Serving { http, session, .. }, now| {
            let http = http.as_mut()?;
            let polled = poll(&mut http.exchanges, session, now);
            http.note_work(session);
            let (polled, has_output) = polled?;
            if has_output {
                http.take_receipts(stream, &mut self.receipts);
            }
            Some(polled)
        });
        if polled.is_pending() && matches!(self.kept, Kept::Nowhere) {
            self.kept = Kept::Waiting;
            self.endpoint.stateless.add_waiting(&self.hub);
            // A shutdown that began before that has missed it.
            if self.endpoint.shutdown.has_begun() {
                end_input(&self.hub);
            }
        }
        polled
    }
}

impl Drop for Responding {
    fn drop(&mut self) {
        // Before the release, or the sweeper could find it idle since its request, and expire it.
        if let Kept::Legacy(id) | Kept::Opened(id) = &self.kept {
            self.endpoint.sessions.responded(id);
        }
        if !self.is_released {
            self.hub.with(|Serving { http, session, .. }, now| {
                if let Some(http) = http {
                    http.exchanges.release(session, now, self.exchange);
                    http.take_receipts(self.exchange.stream(), &mut self.receipts);
                }
            });
        }
        if let Kept::Waiting = self.kept {
            self.endpoint.stateless.remove_waiting(&self.hub);
        }
        // A large request would leave large buffers behind.
        if matches!(self.kept, Kept::Waiting | Kept::Nowhere) && self.permit.is_small() {
            self.endpoint.stateless.offer_spare(&self.hub);
        }
    }
}

/// The body of an [`HttpService`](crate::HttpService)'s response.
pub struct HttpBody {
    unsent: Unsent,
    /// Present while more may follow.
    events: Option<Box<Events>>,
}

struct Events {
    responding: Responding,
    quiet: Option<BoxFuture<'static, ()>>,
}

impl Events {
    /// The next events or a comment, and whether they are the last.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<(Unsent, bool)> {
        let Self { responding, quiet } = self;
        let (exchange, mut bytes) = (responding.exchange, Vec::new());
        let polled = responding.poll(cx, |exchanges, session, now| {
            let has_ended = exchanges.poll_body(session, now, exchange, &mut bytes);
            (has_ended || !bytes.is_empty()).then_some((has_ended, !bytes.is_empty()))
        });
        let next = match polled {
            Poll::Ready(has_ended) => (responding.unsent(bytes), has_ended),
            Poll::Pending => {
                let Endpoint { runtime, options, .. } = &*responding.endpoint;
                let quiet = quiet.get_or_insert_with(|| runtime.sleep(options.keep_alive));
                ready!(quiet.as_mut().poll(cx));
                (Bytes::from_static(sse::KEEP_ALIVE).into(), false)
            }
        };
        *quiet = None;
        Poll::Ready(next)
    }
}

impl From<Vec<u8>> for HttpBody {
    fn from(bytes: Vec<u8>) -> Self {
        Self { unsent: Bytes::from(bytes).into(), events: None }
    }
}

impl Body for HttpBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let Self { unsent, events } = self.get_mut();
        loop {
            match unsent.next() {
                Ok(Some(bytes)) => return Poll::Ready(Some(Ok(Frame::data(bytes)))),
                Ok(None) => {}
                // A body that ends short of its length, or within an event, is a broken one.
                Err(Evicted) => *events = None,
            }
            let Some(more) = events else { return Poll::Ready(None) };
            let has_ended;
            (*unsent, has_ended) = ready!(more.poll(cx));
            events.take_if(|_| has_ended);
        }
    }

    fn is_end_stream(&self) -> bool {
        self.events.is_none() && self.unsent.len() == 0
    }

    fn size_hint(&self) -> SizeHint {
        match self.events {
            None => SizeHint::with_exact(self.unsent.len() as u64),
            Some(_) => SizeHint::new(),
        }
    }
}

impl fmt::Debug for HttpBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpBody").finish_non_exhaustive()
    }
}
