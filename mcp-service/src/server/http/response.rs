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
use http::Response;
use http_body::{Body, Frame, SizeHint};
use mcp_proto::{
    Message, Now, ServerSession, Session, StreamId,
    http::{Exchange, Exchanges, Head, Refusal, sse},
};

use super::{Endpoint, load::Permit};
use crate::{BoxFuture, hub::Hub, server::Serving, sync::lock};

pub(super) struct Responding {
    endpoint: Arc<Endpoint>,
    hub: Arc<Hub<Serving>>,
    exchange: Exchange,
    /// Whether the endpoint knows of it, to tell it of a shutdown. A quick response never needs that.
    is_watched: bool,
    is_released: bool,
    pub(super) session_id: Option<String>,
    permit: Permit,
}

impl Responding {
    pub(super) fn post(
        endpoint: &Arc<Endpoint>,
        hub: Arc<Hub<Serving>>,
        permit: Permit,
        message: Message,
    ) -> Result<Self, Refusal> {
        let exchange = hub.receive(|serving, now| {
            let (exchanges, session) = serving.http()?;
            Some(exchanges.post(session, now, message))
        });
        Self::new(endpoint, hub, permit, exchange)
    }

    pub(super) fn get(
        endpoint: &Arc<Endpoint>,
        hub: Arc<Hub<Serving>>,
        permit: Permit,
        last_event_id: Option<&str>,
    ) -> Result<Self, Refusal> {
        let exchange = hub.with(|serving, _| {
            serving.http().map(|(exchanges, session)| exchanges.get(session, last_event_id))
        });
        Self::new(endpoint, hub, permit, exchange)
    }

    pub(super) fn in_session(mut self, id: String) -> Self {
        self.session_id = Some(id);
        self
    }

    pub(super) async fn head(mut self) -> Response<HttpBody> {
        let mut patience: Option<BoxFuture<'static, ()>> = None;
        let mut impatient = false;
        let head = poll_fn(|cx| {
            loop {
                let exchange = self.exchange;
                let head = self.poll(cx, |exchanges, session, now| {
                    let head = exchanges.poll_head(session, now, exchange, impatient)?;
                    if let Head::Whole(_) = head {
                        exchanges.release(session, now, exchange);
                    }
                    Some(head)
                });
                if head.is_ready() || impatient {
                    return head;
                }
                ready!(
                    patience
                        .get_or_insert_with(|| self.hub.runtime.sleep(Exchanges::PATIENCE))
                        .as_mut()
                        .poll(cx)
                );
                impatient = true;
            }
        });
        match head.await {
            Head::Whole(response) => {
                self.is_released = true;
                response.map(|body| HttpBody::whole(self.permit.hold(body)))
            }
            Head::Stream(response) => {
                response.map(|()| HttpBody(Kind::Events { responding: self.into(), quiet: None }))
            }
        }
    }

    fn new(
        endpoint: &Arc<Endpoint>,
        hub: Arc<Hub<Serving>>,
        permit: Permit,
        exchange: Option<Result<Exchange, Refusal>>,
    ) -> Result<Self, Refusal> {
        let exchange = exchange.ok_or_else(Refusal::unknown_session)??;
        Ok(Self {
            endpoint: endpoint.clone(),
            hub,
            exchange,
            is_watched: false,
            is_released: false,
            session_id: None,
            permit,
        })
    }

    fn poll<T>(
        &mut self,
        cx: &Context<'_>,
        poll: impl FnOnce(&mut Exchanges, &mut ServerSession, Now) -> Option<T>,
    ) -> Poll<T> {
        let mut is_stateless = false;
        let polled = self.hub.poll_stream(cx, self.exchange.stream(), |serving, now| {
            let (exchanges, session) = serving.http()?;
            is_stateless = !session.is_initialized();
            poll(exchanges, session, now)
        });
        if polled.is_pending() && is_stateless && !std::mem::replace(&mut self.is_watched, true) {
            let is_open = lock(&self.endpoint.sessions).watch(&self.hub);
            if !is_open {
                self.hub
                    .with(|serving, now| serving.session.handle_stream_closed(now, StreamId::MAIN));
            }
        }
        polled
    }
}

impl Drop for Responding {
    fn drop(&mut self) {
        if let Some(id) = &self.session_id {
            self.endpoint.responded(id);
        }
        if !self.is_released {
            self.hub.with(|serving, now| {
                serving
                    .http()
                    .map(|(exchanges, session)| exchanges.release(session, now, self.exchange))
            });
        }
        if self.is_watched {
            lock(&self.endpoint.sessions).unwatch(&self.hub);
        } else if self.session_id.is_none() && self.permit.is_small() {
            self.endpoint.spares.offer(&self.hub);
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
                ready!(
                    quiet
                        .get_or_insert_with(|| runtime.sleep(options.keep_alive))
                        .as_mut()
                        .poll(cx)
                );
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
