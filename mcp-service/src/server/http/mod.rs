//! Streamable HTTP as a tower service.

use std::{
    convert::Infallible,
    fmt,
    net::IpAddr,
    pin::pin,
    sync::Arc,
    task::{Context, Poll},
};

use http::{Request, Response, header::ORIGIN, request::Parts};
use http_body::Body;
use mcp_proto::{
    Message, Principal, Session, StreamId, Target, User,
    budget::Caller,
    http::{Exchanges, Gate, Purpose, Refusal, Route},
    store::RecordId,
};

pub(crate) use self::connection::Connection;
#[cfg(feature = "hyper")]
pub(crate) use self::connection::Connections;
pub use self::{guard::Guard, health::Probe, options::HttpOptions, response::HttpBody};
use self::{
    permit::Permit,
    refused::Arrival,
    response::{Kept, Responding},
    sessions::{Sessions, shutting_down},
    shutdown::Shutdown,
    stateless::Stateless,
};
use super::{Entrance, Server, Serving, budget::Budget, serving::HttpSide};
use crate::{
    BoxFuture,
    future::{guard, guarded, within},
    hub::Hub,
    runtime::{Runtime, SharedRuntime},
};

mod connection;
mod guard;
mod health;
mod options;
mod permit;
mod refused;
mod response;
mod sessions;
mod shutdown;
mod stateless;
mod unsent;

/// A [`Server`] as a tower service: one endpoint of Streamable HTTP, for clients of both eras.
///
/// It answers whatever path it is mounted on. A [`User`] or a [`Principal`] in a request's extensions,
/// put there by a [`Guard`] or a layer in front, owns that caller's sessions and tasks. Handlers see the
/// request through [`Context::http_request`](crate::Context::http_request).
///
/// What the server has is shared out among callers. A request without a principal is told from
/// others by the [`IpAddr`] in its extensions, or else by the address that the built-in listener saw.
#[derive(Clone)]
pub struct HttpService(Arc<Endpoint>);

struct Endpoint {
    server: Server,
    runtime: SharedRuntime,
    gate: Gate,
    options: HttpOptions,
    sessions: Arc<Sessions>,
    stateless: Stateless,
    shutdown: Shutdown,
    _entrance: Entrance,
}

impl HttpService {
    /// A service on `runtime`. A runtime crate has a function that supplies that.
    pub fn new(server: Server, runtime: Arc<dyn Runtime>, options: HttpOptions) -> Self {
        let _entrance = server.start(&runtime);
        let gate = options.gate(&server.0.config);
        if let Some(bytes) = options.max_held_bytes {
            server.0.storage.budget.ledger(|ledger| ledger.set_limit(bytes));
        }
        let sessions = Sessions::new(server.0.storage.budget.clone(), runtime.clone(), &options);
        let (stateless, shutdown) = Default::default();
        Self(Arc::new(Endpoint {
            server,
            runtime,
            gate,
            options,
            sessions,
            stateless,
            shutdown,
            _entrance,
        }))
    }

    /// Shuts down gracefully. Keep passing requests in until this returns.
    ///
    /// New work gets 503, and streams that only listen end. Calls and tasks under way have
    /// [`Limits::drain_timeout`](crate::Limits) to finish and have their results fetched, and
    /// meanwhile polls, retries, answers and cancellations are still served. It ends with
    /// [`Server::drain`], and returns at once if nothing is under way.
    pub async fn shut_down(&self) {
        self.0.shut_down().await;
    }

    /// Begins [`Self::shut_down`] without waiting, and returns the time that is left for the work
    /// under way. Before exiting, await that or [`Server::drain`].
    pub fn begin_shutdown(&self) -> std::time::Duration {
        self.0.begin_shutdown()
    }

    /// Whether it should be sent new work. It is not once it has begun to shut down, or its server
    /// to [drain](Server::drain), or while a [check](HttpOptions::ready_when) fails.
    pub fn is_ready(&self) -> bool {
        let Endpoint { shutdown, server, options, .. } = &*self.0;
        !shutdown.has_begun()
            && !server.0.is_draining.is_set()
            && options.readiness.iter().all(|it| guard("a readiness check", &*it.0) == Some(true))
    }

    /// What the built-in listener serves at `/readyz`, for a router of your own. It fails unless the
    /// service [is ready](Self::is_ready).
    pub fn readiness(&self) -> Probe {
        Probe::readiness(self.clone())
    }

    /// What the built-in listener serves at `/livez`, for a router of your own. It never fails: that
    /// it answers shows that the runtime is not stuck.
    pub fn liveness(&self) -> Probe {
        Probe::LIVENESS
    }

    pub(crate) fn respond<B: Body>(
        &self,
        request: Request<B>,
        connection: Option<Arc<Connection>>,
    ) -> impl Future<Output = Result<Response<HttpBody>, Infallible>> + use<B> {
        let (head, body) = request.into_parts();
        let (endpoint, head) = (self.0.clone(), Arc::new(head));
        async move {
            if let Some(public) = endpoint.public_response(&head) {
                return Ok(public);
            }
            let origin = head.headers.get(ORIGIN).cloned();
            let mut arrival = endpoint.server.is_audited().then(|| {
                let user = user_of(&head);
                let caller = caller_of(&user, &head, connection.as_deref());
                Arrival::new(endpoint.runtime.elapsed(), user, caller)
            });
            let responded = endpoint.respond(head, body, connection, arrival.as_deref_mut()).await;
            let mut response =
                responded.unwrap_or_else(|refusal| endpoint.refuse(refusal, arrival));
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
    pub(crate) fn new_connection(&self, address: Option<IpAddr>) -> Arc<Connection> {
        Connection::new(address, self.0.budget().clone(), self.runtime())
    }

    #[cfg(feature = "hyper")]
    pub(crate) fn needs_requests(&self) -> bool {
        self.0.needs_requests()
    }

    #[cfg(feature = "hyper")]
    pub(crate) fn has_stand_ins(&self) -> bool {
        self.0.has_stand_ins()
    }

    #[cfg(feature = "hyper")]
    pub(crate) fn runtime(&self) -> SharedRuntime {
        self.0.runtime.clone()
    }

    /// How many legacy sessions are open.
    pub fn session_count(&self) -> usize {
        self.0.sessions.len()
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
        Box::pin(self.respond(request, None))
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
        connection: Option<Arc<Connection>>,
        mut arrival: Option<&mut Arrival>,
    ) -> Result<Response<HttpBody>, Refusal> {
        if let Some(response) = self.gate.screen(&head) {
            return Ok(response.map(HttpBody::from));
        }
        if self.sessions.is_closed() {
            return Err(shutting_down());
        }
        let timeout = self.options.body_timeout;
        if let Some(guard) = &self.options.guard {
            let admitting = guarded("the guard", guard::admit(&**guard, Arc::make_mut(&mut head)));
            let verdict = Box::pin(within(&*self.runtime, timeout, admitting)).await.flatten();
            // A guard may know whom it refuses.
            if let Some(arrival) = &mut arrival {
                arrival.user = user_of(&head);
                arrival.caller = caller_of(&arrival.user, &head, connection.as_deref());
            }
            verdict.ok_or_else(|| Refusal::unavailable("the caller could not be verified"))??;
        }
        let user = user_of(&head);
        let caller = caller_of(&user, &head, connection.as_deref());
        if let Some(connection) = &connection {
            connection.handle_head(&caller);
        }
        // The block and the pinning keep this future under 1 KiB, where allocating is much cheaper.
        let mut responding = {
            let mut permit = Permit::new(self, caller, connection)?;
            let limit = self.gate.limits().max_message_size;
            let body = within(&*self.runtime, timeout, pin!(permit.read(self, body, limit))).await;
            let body = body.ok_or_else(|| Refusal::body_too_slow(timeout))??;
            match self.dispatch(head, user, body, permit, arrival)? {
                Some(responding) => responding,
                None => return Ok(Response::new(Vec::new().into())),
            }
        };
        let head = responding.head().await;
        Ok(responding.into_response(head))
    }

    fn refuse(&self, refusal: Refusal, arrival: Option<Box<Arrival>>) -> Response<HttpBody> {
        tracing::debug!("a request was refused: {refusal}");
        for entry in arrival.into_iter().flat_map(|it| it.refused(self.runtime.elapsed(), &refusal))
        {
            #[cfg(feature = "opentelemetry")]
            if let Some(telemetry) = &self.server.0.telemetry {
                let span = super::serving::RequestSpan::new(telemetry, &entry, true);
                guard("an exporter", || span.end(&self.server, &entry));
            }
            self.server.audit(&entry);
        }
        refusal.into_response().map(HttpBody::from)
    }

    /// Hands a request to its session. Returns `None` if there is nothing to say but that it is done.
    fn dispatch(
        self: &Arc<Self>,
        mut head: Arc<Parts>,
        user: User,
        body: Vec<u8>,
        mut permit: Permit,
        arrival: Option<&mut Arrival>,
    ) -> Result<Option<Responding>, Refusal> {
        let mirrors = |target: &Target<'_>| {
            let handlers = &self.server.0.handlers;
            match handlers.catalog.find_for(&user, target) {
                Some(found) => found.entry.mirrors(),
                None => handlers.fallback.as_ref()?.mirrors(target),
            }
        };
        let route = self.gate.route(&head, &body, |tool| mirrors(&Target::Tool(tool.into())));
        if let Some(arrival) = arrival {
            match route.as_ref().map(Route::message) {
                Ok(Some(message)) => arrival.note_requests(message),
                Ok(None) => {}
                Err(_) => arrival.note_requests(&Message::parse(&body, self.gate.limits())),
            }
        }
        let (route, length) = (route?, body.len());
        drop(body);
        self.gate.check_item(&head, &route, mirrors)?;
        self.check_scopes(&head, &user, &route)?;
        let purpose = route.purpose();
        self.check_open(&route, purpose, user.principal())?;
        if let Some(connection) = &permit.connection {
            connection.begin_request(purpose)?;
        }
        permit.admit(self, purpose.need(length))?;
        let head_bytes = permit::detach(self, &mut head);

        let (principal, listens) = (user.principal(), route.listens());
        let post = |serving: &mut Serving, now, mut message: Message| {
            if head_bytes > 0 {
                message = message.attached_bytes(head_bytes);
            }
            if purpose == Purpose::Start {
                self.sessions.check_room_for_work(serving)?;
            }
            let (exchanges, session) = serving.http().ok_or_else(Refusal::unknown_session)?;
            exchanges.post(session, now, message.user(user.clone()).attach(head))
        };
        let (exchange, hub, kept) = match route {
            Route::Stateless(message) => {
                let hub = self.stateless.take_spare().unwrap_or_else(|| self.new_session());
                hub.peek(|serving| serving.set_caller(permit.caller.clone()));
                let exchange = hub.receive(|serving, now| post(serving, now, message))?;
                // Only now does the session know its user. Its client has heard nothing yet.
                if listens {
                    Serving::enrol(&hub);
                }
                (exchange, hub, Kept::Nowhere)
            }
            Route::Open(message) => {
                let hub = self.new_session();
                hub.peek(|serving| serving.set_caller(permit.caller.clone()));
                // Its events wait until it has a place. If it gets none, only that is audited.
                let exchange = hub.peek(|serving| post(serving, self.runtime.now(), message))?;
                let kept = if hub.peek(|serving| serving.session.is_initialized()) {
                    Kept::Opened(self.sessions.insert(
                        hub.clone(),
                        &permit.caller,
                        &self.options,
                    )?)
                } else {
                    Kept::Nowhere
                };
                hub.receive(|_, _| {});
                (exchange, hub, kept)
            }
            Route::Post { session: id, message, .. } => {
                let hub = self.sessions.find(&id, principal)?;
                (hub.receive(|serving, now| post(serving, now, message))?, hub, Kept::Legacy(id))
            }
            Route::Get { session: id, last_event_id, .. } => {
                let hub = self.sessions.find(&id, principal)?;
                let exchange = hub.with(|serving, _| {
                    let (exchanges, session) =
                        serving.http().ok_or_else(Refusal::unknown_session)?;
                    session.set_user(user.clone());
                    exchanges.get(session, last_event_id.as_deref())
                });
                (exchange?, hub, Kept::Legacy(id))
            }
            Route::Delete { session: id, .. } => {
                self.sessions.delete(&id, principal)?;
                return Ok(None);
            }
            _ => return Err(Refusal::unavailable("this kind of request is not served")),
        };
        Ok(Some(Responding::new(self.clone(), hub, exchange, kept, permit)))
    }

    /// Dispatch checks these too, but only a refusal from here can carry a challenge.
    fn check_scopes(&self, head: &Parts, user: &User, route: &Route) -> Result<(), Refusal> {
        let catalog = &self.server.0.handlers.catalog;
        if !catalog.has_scopes() {
            return Ok(());
        }
        let mut needed = Vec::<String>::new();
        for found in
            route.targets(self.gate.limits()).iter().filter_map(|it| catalog.find_for(user, it))
        {
            for scope in &found.entry.policy.scopes {
                if !needed.contains(scope) {
                    needed.push(scope.clone());
                }
            }
        }
        match &self.options.guard {
            _ if needed.iter().all(|scope| user.has_scope(scope)) => Ok(()),
            Some(guard) => Err(guard.challenge(head, &needed)),
            None => Err(Refusal::forbidden(&format!(
                "this needs the scopes `{}`; the server has no `HttpOptions::guard` that takes tokens",
                needed.join(" ")
            ))),
        }
    }

    fn budget(&self) -> &Arc<Budget> {
        &self.server.0.storage.budget
    }

    /// A record's outcome has been handed to the transport.
    fn fetched(&self, id: RecordId) {
        self.server.0.storage.fetched(self.runtime.now(), id);
    }

    fn new_session(&self) -> Arc<Hub<Serving>> {
        let hub = Serving::start(&self.server, self.runtime.clone());
        let http = HttpSide::new(Exchanges::new(self.options.streams));
        hub.peek(|serving| serving.http = Some(http));
        hub
    }
}

/// A guard that wraps another may give the user another name.
fn user_of(head: &Parts) -> User {
    let user = head.extensions.get::<User>().cloned().unwrap_or_default();
    match head.extensions.get::<Principal>() {
        Some(named) if user.principal() != Some(named) => user.with_principal(named.clone()),
        _ => user,
    }
}

fn caller_of(user: &User, head: &Parts, connection: Option<&Connection>) -> Caller {
    if let Some(principal) = user.principal() {
        return Caller::Principal(principal.clone());
    }
    let forwarded = head.extensions.get::<IpAddr>().copied().map(Caller::address);
    forwarded.or_else(|| connection.map(Connection::caller)).unwrap_or_default()
}

/// The session then gives its calls their time to finish, and ends.
fn end_input(hub: &Arc<Hub<Serving>>) {
    hub.with(|serving, now| serving.session.handle_stream_closed(now, StreamId::MAIN));
}

impl fmt::Debug for HttpService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpService").field("options", &self.0.options).finish_non_exhaustive()
    }
}
