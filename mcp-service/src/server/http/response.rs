//! One response, from its request until its end or the loss of its connection.

use std::{
    convert::Infallible,
    fmt,
    future::poll_fn,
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
};

use super::{Endpoint, end_input, load::Permit};
use crate::{BoxFuture, hub::Hub, server::Serving};

pub(super) struct Responding {
    endpoint: Arc<Endpoint>,
    hub: Arc<Hub<Serving>>,
    exchange: Exchange,
    is_released: bool,
    kept: Kept,
    permit: Permit,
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
        Self { endpoint, hub, exchange, is_released: false, kept, permit }
    }

    pub(super) async fn respond(mut self) -> Response<HttpBody> {
        let mut patience = None;
        let head = poll_fn(|cx| {
            if let Poll::Ready(head) = self.poll_head(cx, false) {
                return Poll::Ready(Some(head));
            }
            let patience =
                patience.get_or_insert_with(|| self.hub.runtime.sleep(Exchanges::PATIENCE));
            patience.as_mut().poll(cx).map(|()| None)
        });
        let head = match head.await {
            Some(head) => head,
            None => poll_fn(|cx| self.poll_head(cx, true)).await,
        };
        let id = match &self.kept {
            Kept::Opened(id) => HeaderValue::try_from(id).ok(),
            _ => None,
        };
        let mut response = match head {
            Head::Whole(response) => {
                self.is_released = true;
                response.map(|body| HttpBody::whole(self.permit.hold(body)))
            }
            Head::Stream(response) => {
                response.map(|()| HttpBody(Kind::Events { responding: self.into(), quiet: None }))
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
            exchanges.poll_head(session, now, exchange, impatient)
        })
    }

    fn poll<T>(
        &mut self,
        cx: &Context<'_>,
        poll: impl FnOnce(&mut Exchanges, &mut ServerSession, Now) -> Option<T>,
    ) -> Poll<T> {
        let polled = self.hub.poll_stream(cx, self.exchange.stream(), |serving, now| {
            serving.http().and_then(|(exchanges, session)| poll(exchanges, session, now))
        });
        if polled.is_pending() && matches!(self.kept, Kept::Nowhere) {
            self.kept = Kept::Waiting;
            self.endpoint.stateless.add_waiting(&self.hub);
            // A shutdown that began before that has missed it.
            if self.endpoint.sessions.is_closed() {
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
            self.hub.with(|serving, now| {
                if let Some((exchanges, session)) = serving.http() {
                    exchanges.release(session, now, self.exchange);
                }
            });
        }
        match &self.kept {
            Kept::Waiting => self.endpoint.stateless.remove_waiting(&self.hub),
            // A large request would leave large buffers behind.
            Kept::Nowhere if self.permit.is_small() => {
                self.endpoint.stateless.offer_spare(&self.hub)
            }
            _ => {}
        }
    }
}

/// The body of an [`HttpService`](crate::HttpService)'s response.
pub struct HttpBody(Kind);

enum Kind {
    Whole(Option<Bytes>),
    Events { responding: Box<Responding>, quiet: Option<BoxFuture<'static, ()>> },
}

impl HttpBody {
    fn whole(bytes: Bytes) -> Self {
        Self(Kind::Whole((!bytes.is_empty()).then_some(bytes)))
    }
}

impl From<Vec<u8>> for HttpBody {
    fn from(bytes: Vec<u8>) -> Self {
        Self::whole(bytes.into())
    }
}

impl Body for HttpBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let (responding, quiet) = match &mut self.0 {
            Kind::Whole(bytes) => {
                return Poll::Ready(bytes.take().map(|bytes| Ok(Frame::data(bytes))));
            }
            Kind::Events { responding, quiet } => (responding, quiet),
        };
        let (exchange, mut bytes) = (responding.exchange, Vec::new());
        let ended = responding.poll(cx, |exchanges, session, now| {
            let ended = exchanges.poll_body(session, now, exchange, &mut bytes);
            (ended || !bytes.is_empty()).then_some(ended)
        });
        match ended {
            Poll::Ready(true) => {
                *self = Self::whole(responding.permit.hold(bytes));
                return self.poll_frame(cx);
            }
            Poll::Ready(false) => {}
            Poll::Pending => {
                let Endpoint { runtime, options, .. } = &*responding.endpoint;
                let quiet = quiet.get_or_insert_with(|| runtime.sleep(options.keep_alive));
                ready!(quiet.as_mut().poll(cx));
                bytes = sse::KEEP_ALIVE.into();
            }
        }
        *quiet = None;
        Poll::Ready(Some(Ok(Frame::data(responding.permit.hold(bytes)))))
    }

    fn is_end_stream(&self) -> bool {
        matches!(self.0, Kind::Whole(None))
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Kind::Whole(bytes) => SizeHint::with_exact(bytes.as_ref().map_or(0, Bytes::len) as u64),
            Kind::Events { .. } => SizeHint::new(),
        }
    }
}

impl fmt::Debug for HttpBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpBody").finish_non_exhaustive()
    }
}
