//! Streamable HTTP as a tower service.

use std::{
    convert::Infallible,
    fmt,
    future::poll_fn,
    pin::pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll},
};

use bytes::{Buf, BufMut};
use http::{HeaderValue, Request, Response, header::ORIGIN, request::Parts};
use http_body::Body;
use mcp_proto::{
    Message, Method, Principal, Session, StreamId,
    http::{Gate, Refusal, Route, SESSION_ID},
    types::Listen,
};

pub use self::{guard::Guard, options::HttpOptions, response::HttpBody};
use self::{
    load::{Load, Permit},
    response::Responding,
    sessions::Sessions,
    spares::Spares,
};
use super::{Server, Serving};
use crate::{
    BoxFuture,
    future::{guarded, within},
    hub::Hub,
    runtime::{Runtime, SharedRuntime},
    sync::lock,
};

mod guard;
mod load;
mod options;
mod response;
mod sessions;
mod spares;

/// A [`Server`] as a tower service: one endpoint of Streamable HTTP, for clients of both eras.
///
/// It answers whatever path it is mounted on. A [`Principal`] in a request's extensions, put there
/// by a [`Guard`] or a layer in front, owns that caller's sessions and tasks. Handlers see the
/// request through [`Context::http_request`](crate::Context::http_request).
#[derive(Clone)]
pub struct HttpService(Arc<Endpoint>);

struct Endpoint {
    server: Server,
    runtime: SharedRuntime,
    gate: Gate,
    options: HttpOptions,
    load: Arc<Load>,
    sessions: Mutex<Sessions>,
    spares: Spares,
    /// Spares a modern request the sessions' lock.
    is_closed: AtomicBool,
}

impl HttpService {
    /// A service on `runtime`. A runtime crate has a function that supplies that.
    pub fn new(server: Server, runtime: Arc<dyn Runtime>, options: HttpOptions) -> Self {
        server.start(&runtime);
        let gate = options.gate(&server.0.config);
        let (load, sessions) = (Load::new(options.max_held_bytes), Mutex::default());
        Self(Arc::new(Endpoint {
            server,
            runtime,
            gate,
            options,
            load,
            sessions,
            spares: Spares::default(),
            is_closed: false.into(),
        }))
    }

    /// Begins a graceful shutdown. New requests get 503, and streams that only listen end. Calls
    /// under way have [`Limits::drain_timeout`](crate::Limits) to finish, and then get an error.
    /// Returns that time. With a shared store, go on to [`Server::drain`].
    pub fn begin_shutdown(&self) -> std::time::Duration {
        self.0.is_closed.store(true, Ordering::Relaxed);
        let sessions = lock(&self.0.sessions).close();
        for hub in sessions {
            hub.with(|serving, now| serving.session.handle_stream_closed(now, StreamId::MAIN));
        }
        self.0.gate.limits().drain_timeout
    }

    pub(crate) fn respond<B: Body>(
        &self,
        request: Request<B>,
    ) -> impl Future<Output = Result<Response<HttpBody>, Infallible>> + use<B> {
        let (head, body) = request.into_parts();
        let (endpoint, head) = (self.0.clone(), Arc::new(head));
        async move {
            if let Some(public) = endpoint.public_response(&head) {
                return Ok(public);
            }
            let origin = head.headers.get(ORIGIN).cloned();
            let mut response = endpoint.respond(head, body).await.unwrap_or_else(|refusal| {
                tracing::debug!("a request was refused: {refusal}");
                refusal.into_response().map(HttpBody::from)
            });
            if let Some(origin) = origin {
                endpoint.gate.share(&origin, response.headers_mut());
            }
            Ok(response)
        }
    }

    /// The response to a request that is not for the endpoint, if the guard has one.
    #[cfg(feature = "hyper")]
    pub(crate) fn public_response(&self, head: &Parts) -> Option<Response<HttpBody>> {
        self.0.public_response(head)
    }

    #[cfg(feature = "hyper")]
    pub(crate) fn server(&self) -> &Server {
        &self.0.server
    }

    #[cfg(feature = "hyper")]
    pub(crate) fn runtime(&self) -> SharedRuntime {
        self.0.runtime.clone()
    }

    /// How many legacy sessions are open.
    pub fn session_count(&self) -> usize {
        lock(&self.0.sessions).len()
    }
}

impl<B: Body<Data: Send> + Send + 'static> tower_service::Service<Request<B>> for HttpService {
    type Response = Response<HttpBody>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        Box::pin(self.respond(request))
    }
}

impl Endpoint {
    fn public_response(&self, head: &Parts) -> Option<Response<HttpBody>> {
        Some(self.options.guard.as_ref()?.public_response(head)?.map(HttpBody::from))
    }

    async fn respond(
        self: &Arc<Self>,
        mut head: Arc<Parts>,
        body: impl Body,
    ) -> Result<Response<HttpBody>, Refusal> {
        if let Some(response) = self.gate.screen(&head) {
            return Ok(response.map(HttpBody::from));
        }
        if self.is_closed.load(Ordering::Relaxed) {
            return Err(sessions::shutting_down());
        }
        let mut permit = self.load.admit()?;
        let timeout = self.options.body_timeout;
        if let Some(guard) = &self.options.guard {
            let admitting =
                guarded("the guard", async { guard.admit(Arc::make_mut(&mut head)).await });
            let verdict = Box::pin(within(&*self.runtime, timeout, admitting)).await.flatten();
            verdict.ok_or_else(|| Refusal::unavailable("the caller could not be verified"))??;
        }
        let body = within(&*self.runtime, timeout, self.read(body, &mut permit)).await;
        let route = self.gate.route(
            &head,
            &body.ok_or_else(|| Refusal::body_too_slow(timeout))??,
            |tool| self.server.catalog().tools.get(tool).map(|tool| tool.mirrors.clone()),
        )?;
        self.check_scopes(&head, &route)?;
        if !route.ends_work() {
            permit.start_work()?;
        }

        let principal = head.extensions.get::<Principal>().cloned();
        let find = |id: &str| self.find(id, principal.as_ref());
        let responding = match route {
            Route::Stateless(message) => {
                let hub = self.spares.take().unwrap_or_else(|| self.new_session());
                if message.method() == Some(Listen::NAME) {
                    Serving::enrol(&hub);
                }
                Responding::post(self, hub, permit, describe(message, head))?
            }
            Route::Open(message) => {
                let message = describe(message, head);
                return Box::pin(self.open(message, principal, permit)).await;
            }
            Route::Post { session: id, message, .. } => {
                Responding::post(self, find(&id)?, permit, describe(message, head))?.in_session(id)
            }
            Route::Get { session: id, last_event_id, .. } => {
                Responding::get(self, find(&id)?, permit, last_event_id.as_deref())?.in_session(id)
            }
            Route::Delete { session: id, .. } => {
                let hub = find(&id)?;
                lock(&self.sessions).remove(&id);
                hub.with(|serving, now| serving.session.close(now));
                return Ok(Response::new(Vec::new().into()));
            }
            _ => return Err(Refusal::unavailable("this kind of request is not served")),
        };
        Ok(responding.head().await)
    }

    fn check_scopes(&self, head: &Parts, route: &Route) -> Result<(), Refusal> {
        let tools = route.tools().filter_map(|name| self.server.catalog().tools.get(&name));
        let scopes = tools.flat_map(|tool| tool.scopes.clone()).collect::<Vec<_>>();
        match &self.options.guard {
            _ if scopes.is_empty() => Ok(()),
            Some(guard) => guard.require(head, &scopes),
            None => Err(Refusal::forbidden(
                "the tool needs a scope, but the server has no `HttpOptions::guard` to check it",
            )),
        }
    }

    async fn open(
        self: &Arc<Self>,
        initialize: Message,
        owner: Option<Principal>,
        permit: Permit,
    ) -> Result<Response<HttpBody>, Refusal> {
        let hub = self.new_session();
        let mut responding = Responding::post(self, hub.clone(), permit, initialize)?;
        let id = hub
            .peek(|serving| serving.session.is_initialized())
            .then(|| self.keep(hub, owner))
            .transpose()?;
        responding.session_id.clone_from(&id);
        let mut response = responding.head().await;
        response
            .headers_mut()
            .extend(id.and_then(|id| HeaderValue::try_from(id).ok()).map(|id| (SESSION_ID, id)));
        Ok(response)
    }

    async fn read(&self, body: impl Body, permit: &mut Permit) -> Result<Vec<u8>, Refusal> {
        let limit = self.gate.limits().max_message_size;
        if body.size_hint().lower() > limit as u64 {
            return Err(Refusal::body_too_large(limit));
        }
        let (mut body, mut bytes) = (pin!(body), Vec::new());
        loop {
            let frame =
                poll_fn(|cx| body.as_mut().poll_frame(cx).map_err(|_| Refusal::body_broken()));
            let Some(frame) = frame.await.transpose()? else { return Ok(bytes) };
            let Ok(data) = frame.into_data() else { continue };
            if bytes.len() + data.remaining() > limit {
                return Err(Refusal::body_too_large(limit));
            }
            permit.grow(data.remaining())?;
            bytes.put(data);
        }
    }

    fn new_session(&self) -> Arc<Hub<Serving>> {
        let hub = Serving::start(&self.server, self.runtime.clone());
        hub.peek(|serving| {
            serving.exchanges =
                Some(Box::new(mcp_proto::http::Exchanges::new(self.options.streams)))
        });
        hub
    }
}

fn describe(message: Message, head: Arc<Parts>) -> Message {
    match head.extensions.get::<Principal>().cloned() {
        Some(principal) => message.principal(principal).attach(head),
        None => message.attach(head),
    }
}

impl fmt::Debug for HttpService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpService").field("options", &self.0.options).finish_non_exhaustive()
    }
}
