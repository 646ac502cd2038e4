use std::{fmt, sync::Arc, time::Duration};

use mcp_proto::{
    ServerConfig,
    http::{Gate, StreamOptions},
};

use super::Guard;

/// How an [`HttpService`](crate::HttpService) behaves.
///
/// By default it accepts only a loopback `Host`, and no other site's pages.
///
/// ```
/// let options = mcp_service::HttpOptions::new().allow_host("mcp.example.com").max_sessions(100);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct HttpOptions {
    access: Vec<Access>,
    pub(super) guard: Option<Arc<dyn Guard>>,
    pub(super) readiness: Vec<Readiness>,
    pub(super) session_prefix: String,
    pub(super) max_sessions: usize,
    pub(super) session_timeout: Duration,
    pub(super) max_held_bytes: Option<usize>,
    pub(super) body_timeout: Duration,
    pub(super) keep_alive: Duration,
    pub(super) streams: StreamOptions,
}

#[derive(Clone, Debug)]
enum Access {
    Host(String),
    AnyHost,
    Origin(String),
    AnyOrigin,
}

#[derive(Clone)]
pub(super) struct Readiness(pub(super) Arc<dyn Fn() -> bool + Send + Sync>);

impl fmt::Debug for Readiness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Readiness")
    }
}

impl HttpOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets in only the requests that `guard` admits, such as `oauth::ProtectedResource`.
    pub fn guard(self, guard: impl Guard) -> Self {
        Self { guard: Some(Arc::new(guard)), ..self }
    }

    /// Has the service [be ready](crate::HttpService::is_ready) only while `check` is true, as
    /// when a cache has been filled. It must not block. Requests are served either way.
    pub fn ready_when(mut self, check: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.readiness.push(Readiness(Arc::new(check)));
        self
    }

    /// Also accepts this `Host`, such as `mcp.example.com`: on any port unless it names one.
    pub fn allow_host(self, host: impl Into<String>) -> Self {
        self.allow(Access::Host(host.into()))
    }

    /// Accepts any `Host`, which leaves a local server open to DNS rebinding.
    pub fn danger_allow_any_host(self) -> Self {
        self.allow(Access::AnyHost)
    }

    /// Lets pages from this origin, such as `https://app.example.com`, call the server (CORS).
    pub fn allow_origin(self, origin: impl Into<String>) -> Self {
        self.allow(Access::Origin(origin.into()))
    }

    /// Lets any web page call the server.
    pub fn danger_allow_any_origin(self) -> Self {
        self.allow(Access::AnyOrigin)
    }

    /// Says that this is one of several replicas behind a load balancer. When it shuts down, it then
    /// stops listening as soon as the others can take its requests.
    ///
    /// Each legacy session's id starts with this name and a dot, so that the balancer can send its
    /// requests back here. A character that is not visible ASCII becomes `_`.
    pub fn replica(self, name: &str) -> Self {
        Self { session_prefix: name.replace(|c: char| !c.is_ascii_graphic(), "_") + ".", ..self }
    }

    /// Sets how many legacy sessions are kept: 10,000 by default. A new one then takes the place of
    /// an idle one, from the caller who holds the most, or gets 503 if no room can be made.
    pub fn max_sessions(self, max_sessions: usize) -> Self {
        Self { max_sessions, ..self }
    }

    /// Sets how long an idle legacy session is kept: 30 minutes by default. One with an open stream
    /// or a running task is not idle.
    pub fn session_timeout(self, session_timeout: Duration) -> Self {
        Self { session_timeout, ..self }
    }

    /// Sets the [budget](crate::ServerBuilder::budget) of the server that is served.
    pub fn max_held_bytes(self, max_held_bytes: usize) -> Self {
        Self { max_held_bytes: Some(max_held_bytes), ..self }
    }

    /// Sets how long a request's body may take to arrive: 30 seconds by default.
    pub fn body_timeout(self, body_timeout: Duration) -> Self {
        Self { body_timeout, ..self }
    }

    /// Sets how long a stream may be quiet before it gets a comment: 15 seconds by default.
    pub fn keep_alive(self, keep_alive: Duration) -> Self {
        Self { keep_alive: keep_alive.max(Duration::from_millis(1)), ..self }
    }

    /// Sends legacy questions on the GET stream while it is open, for clients that read a POST's
    /// stream only once it has ended.
    pub fn questions_on_get(mut self) -> Self {
        self.streams.questions_on_get = true;
        self
    }

    /// Sets how long a legacy stream can be resumed, and how many bytes of events each session keeps
    /// for that: 2 minutes and 64 MiB by default. The server's budget takes them back if it must.
    pub fn resumption(mut self, window: Duration, max_bytes: usize) -> Self {
        (self.streams.resume_window, self.streams.max_resume_bytes) = (window, max_bytes);
        self
    }

    pub(super) fn is_replica(&self) -> bool {
        !self.session_prefix.is_empty()
    }

    pub(super) fn gate(&self, config: &ServerConfig) -> Gate {
        self.access.iter().fold(Gate::new(config), |gate, access| match access {
            Access::Host(host) => gate.allow_host(host),
            Access::AnyHost => gate.danger_allow_any_host(),
            Access::Origin(origin) => gate.allow_origin(origin),
            Access::AnyOrigin => gate.danger_allow_any_origin(),
        })
    }

    fn allow(mut self, access: Access) -> Self {
        self.access.push(access);
        self
    }
}

impl Default for HttpOptions {
    fn default() -> Self {
        Self {
            access: Vec::new(),
            guard: None,
            readiness: Vec::new(),
            session_prefix: String::new(),
            max_sessions: 10_000,
            session_timeout: Duration::from_secs(30 * 60),
            max_held_bytes: None,
            body_timeout: Duration::from_secs(30),
            keep_alive: Duration::from_secs(15),
            streams: StreamOptions::default(),
        }
    }
}
