//! Carries out what a client's [`Transport`] asks for, on any HTTP stack.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    pin::Pin,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use bytes::Bytes;

use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, header::AUTHORIZATION};
use http_body::Body;
use mcp_proto::{
    CallError, ClientSession, Now,
    http::{Action, ExchangeId, Transport},
};

pub use self::target::{HttpSettings, HttpTarget};
use super::{
    Client, ClientBuilder,
    calling::{Calling, Job},
    connection::Owner,
};
use crate::{
    BoxFuture, Error,
    adapter::Runtime,
    future::{guarded, race, within},
    hub::Hub,
    sync::{Flag, lock},
    trace::Tap,
};

mod target;

/// How long a closed session gets to send its last cancellations, and DELETE.
const CLOSE_GRACE: Duration = Duration::from_secs(2);

/// An HTTP client: connections, pooling, TLS and proxies.
pub trait HttpStack: Send + Sync + 'static {
    /// A response's body.
    type Body: Body<Data = Bytes, Error: Into<Error>> + Send + Unpin;

    /// Sends a request, without following redirects. Dropping the future or the body must close the
    /// exchange, since that is how a modern call is cancelled.
    fn send(
        &self,
        request: Request<Vec<u8>>,
    ) -> impl Future<Output = Result<Response<Self::Body>, Error>> + Send;
}

/// Connects to the server at `target`, through the stack that `set_up` makes for its settings.
pub async fn connect_http<S: HttpStack>(
    builder: &ClientBuilder,
    runtime: Arc<dyn Runtime>,
    target: HttpTarget,
    set_up: impl FnOnce(&HttpSettings) -> Result<S, Error>,
) -> Result<Client, CallError> {
    let transport = Transport::new(target.url()?);
    let stack = set_up(target.settings()).map_err(|error| {
        CallError::InvalidRequest(format!("the proxy or a certificate is not valid: {error}"))
    })?;
    let sender = Arc::new(Sender {
        stack,
        target,
        token: Mutex::new(None),
        authorizing: Default::default(),
    });
    let finished = Arc::<Flag>::default();
    let start = Box::new(move |exchange, request| -> BoxFuture<'static, ()> {
        Box::pin(sender.clone().run(exchange, request))
    });
    let link = Link { transport, start, running: BTreeMap::new(), finished: finished.clone() };

    let owner = Owner::new(
        builder,
        builder.config().stream_per_message(),
        builder.runtime(runtime),
        |calling| calling.http = Some(Box::new(link)),
    );
    let (hub, closed) = (owner.hub.clone(), owner.signals.closed.clone());
    owner.drive(async move {
        closed.wait().await;
        within(&*hub.runtime, CLOSE_GRACE, finished.wait()).await;
        let link = hub.peek(|calling| calling.http.take());
        link.into_iter()
            .flat_map(|link| link.running.into_values())
            .for_each(|aborted| aborted.set());
    });
    owner.ready(builder).await.map_err(|failure| failure.error)
}

type Start = dyn Fn(Exchange, Request<Vec<u8>>) -> BoxFuture<'static, ()> + Send;

pub(super) struct Link {
    pub(super) transport: Transport,
    start: Box<Start>,
    /// What stops each exchange.
    running: BTreeMap<ExchangeId, Arc<Flag>>,
    finished: Arc<Flag>,
}

impl Link {
    pub(super) fn drain(
        &mut self,
        hub: &Arc<Hub<Calling>>,
        session: &mut ClientSession,
        now: Now,
        jobs: &mut Vec<Job>,
    ) {
        while let Some(action) = self.transport.poll_action(session, now) {
            match action {
                Action::Send(id, request) => {
                    let aborted = self.running.entry(id).or_default().clone();
                    let exchange =
                        (self.start)(Exchange { hub: Arc::downgrade(hub), id }, *request);
                    jobs.push(Job::Spawn(Box::pin(
                        async move { race(aborted.wait(), exchange).await },
                    )));
                }
                Action::Abort(id) => jobs.extend(self.running.remove(&id).map(Job::Raise)),
                _ => {}
            }
        }
        if self.transport.is_finished() {
            jobs.push(Job::Raise(self.finished.clone()));
        }
    }
}

struct Exchange {
    hub: Weak<Hub<Calling>>,
    id: ExchangeId,
}

impl Exchange {
    fn report(&self, report: impl FnOnce(&mut Link, &mut ClientSession, Now)) {
        let Some(hub) = self.hub.upgrade() else { return };
        hub.with(|Calling { http, session, .. }, now| {
            http.as_mut().map(|link| report(link, session, now))
        });
    }
}

struct Sender<S> {
    stack: S,
    target: HttpTarget,
    /// The latest from the authorizer.
    token: Mutex<Option<HeaderValue>>,
    authorizing: futures_util::lock::Mutex<()>,
}

impl<S: HttpStack> Sender<S> {
    async fn run(self: Arc<Self>, exchange: Exchange, request: Request<Vec<u8>>) {
        let outcome = self.carry(&exchange, request).await.map_err(|error| error.to_string());
        exchange.report(|link, session, now| {
            link.running.remove(&exchange.id);
            link.transport.handle_end(session, now, exchange.id, outcome);
        });
    }

    async fn carry(&self, exchange: &Exchange, request: Request<Vec<u8>>) -> Result<(), Error> {
        Tap::SENT.note(request.method());
        Tap::SENT.whole(request.body());
        let (head, mut body) = self.send(request).await?.into_parts();
        let mut received = Tap::RECEIVED;
        received.note(head.status);
        let id = exchange.id;
        exchange.report(|link, session, now| {
            link.transport.handle_head(session, now, id, head.status, &head.headers)
        });
        while let Some(frame) =
            poll_fn(|cx| Pin::new(&mut body).poll_frame(cx).map_err(Into::into)).await
        {
            if let Ok(data) = frame?.into_data() {
                received.feed(&data);
                exchange.report(|link, session, now| {
                    link.transport.handle_data(session, now, id, &data)
                });
            }
        }
        Ok(())
    }

    /// A request that got 401 was not run, so it is safe to send again.
    async fn send(&self, mut request: Request<Vec<u8>>) -> Result<Response<S::Body>, Error> {
        let own = std::mem::replace(request.headers_mut(), self.target.headers.clone());
        request.headers_mut().extend(own);
        let sent = lock(&self.token).clone();
        if let Some(token) = &sent {
            request.headers_mut().insert(AUTHORIZATION, token.clone());
        }
        let Some(authorizer) = &self.target.authorizer else {
            return self.stack.send(request).await;
        };

        let response = self.stack.send(request.clone()).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        match self.renew(authorizer, sent, response.headers().clone()).await {
            Ok(token) => {
                request.headers_mut().insert(AUTHORIZATION, token);
                self.stack.send(request).await
            }
            Err(error) => {
                tracing::warn!("no new token could be had: {error}");
                Ok(response)
            }
        }
    }

    /// Requests take turns, and so share a new token: getting another may revoke the first.
    async fn renew(
        &self,
        authorizer: &target::Authorizer,
        refused: Option<HeaderValue>,
        challenge: HeaderMap,
    ) -> Result<HeaderValue, Error> {
        let _turn = self.authorizing.lock().await;
        if let Some(newer) = lock(&self.token).clone().filter(|new| Some(new) != refused.as_ref()) {
            return Ok(newer);
        }
        let token = authorize(authorizer, challenge).await?;
        Ok(lock(&self.token).insert(token).clone())
    }
}

async fn authorize(
    authorizer: &target::Authorizer,
    challenge: HeaderMap,
) -> Result<HeaderValue, Error> {
    let token = guarded("the callback for tokens", async { authorizer(challenge).await }).await;
    Ok(target::secret(&format!("Bearer {}", token.ok_or("it panicked")??))
        .ok_or("it has a character that is not allowed")?)
}
