//! Checks a request, and finds the session that it is for.

use std::borrow::Borrow;

use http::{HeaderMap, HeaderValue, Method as Verb, Response, StatusCode, request::Parts};

use super::{Refusal, Route, accept::Accept, origins::Origins};
use crate::{
    ErrorCode, Limits, Message, Method, Revision, Revisions, RpcError, ServerConfig, Target,
    dialect::{Dialect, Scope},
    http::{EVENTS, JSON, JSON_OR_EVENTS, LAST_EVENT_ID, SESSION_ID, has_content_type, text},
    message::Frame,
    method::Methods,
    mirror::{self, METHOD, Mirrors, NAME, PROTOCOL_VERSION},
    rpc::{Body, Key},
    types::{CallTool, Initialize},
};

/// The front of an endpoint that serves both eras.
///
/// By default it lets in only requests for a loopback host, and no other site's pages.
#[derive(Clone, Debug)]
#[must_use]
pub struct Gate {
    revisions: Revisions,
    limits: Limits,
    methods: Methods,
    origins: Origins,
}

impl Gate {
    /// A gate for sessions with this configuration.
    pub fn new(config: &ServerConfig) -> Self {
        let (revisions, limits) = (config.settings.revisions, config.settings.limits.clone());
        Self {
            revisions,
            limits,
            methods: config.settings.methods.clone(),
            origins: Origins::default(),
        }
    }

    /// Also accepts this `Host`, such as `mcp.example.com`: on any port unless it names one.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.origins.hosts.push(host.into());
        self
    }

    /// Accepts any `Host`, which leaves a local server open to DNS rebinding.
    pub fn danger_allow_any_host(mut self) -> Self {
        self.origins.any_host = true;
        self
    }

    /// Lets pages from this origin, such as `https://app.example.com`, call the server.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.origins.push(origin.into());
        self
    }

    /// Lets any web page call the server.
    pub fn danger_allow_any_origin(mut self) -> Self {
        self.origins.any_origin = true;
        self
    }

    /// The sessions' limits. Read no more of a body than their `max_message_size`.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Looks at a request before its body is read. Returns the response, if that settles it.
    pub fn screen(&self, request: &Parts) -> Option<Response<Vec<u8>>> {
        let unacceptable = |wanted| Err(Refusal::not_acceptable(wanted));
        let accept = Accept::of(&request.headers);
        let verdict = self.origins.check(request).and_then(|()| match request.method {
            Verb::POST if !has_content_type(&request.headers, JSON) => Err(Refusal::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                format!("`Content-Type` must be {JSON}"),
            )),
            Verb::POST if accept == Accept::Neither => unacceptable(JSON_OR_EVENTS),
            Verb::GET
                if request.headers.contains_key(SESSION_ID)
                    && matches!(accept, Accept::Json | Accept::Neither) =>
            {
                unacceptable(EVENTS)
            }
            Verb::POST | Verb::GET | Verb::DELETE | Verb::OPTIONS => Ok(()),
            _ => Err(only_post()),
        });
        match verdict {
            Ok(()) => (request.method == Verb::OPTIONS).then(|| Origins::preflight(request)),
            Err(refusal) => Some(refusal.into_response()),
        }
    }

    /// Routes a request that has passed [`Self::screen`]. `mirrors` is asked about a tool by name.
    pub fn route<M: Borrow<Mirrors>>(
        &self,
        request: &Parts,
        body: &[u8],
        mirrors: impl FnOnce(&str) -> Option<M>,
    ) -> Result<Route, Refusal> {
        let headers = &request.headers;
        if request.method != Verb::POST {
            let names_session = || headers.contains_key(SESSION_ID).then_some(Scope::Session);
            if !self.speaks(Revisions::LEGACY)
                || self.declared(headers)?.or_else(names_session) != Some(Scope::Session)
            {
                return Err(only_post());
            }
            return Ok(match request.method {
                Verb::GET => Route::Get {
                    session: session_id(headers)?,
                    last_event_id: text(headers, &LAST_EVENT_ID).map(str::to_owned),
                },
                _ => Route::Delete { session: session_id(headers)? },
            });
        }

        let mut message = Message::parse(body, &self.limits);
        let id = match &message.frame {
            Frame::Request { id, method, .. } => {
                message.rule = self.methods.of_extension(method).unwrap_or(message.rule);
                Some(id.clone())
            }
            _ => None,
        };
        self.route_post(headers, message, mirrors).map_err(|refusal| refusal.of_request(id))
    }

    /// Checks the headers that repeat the arguments of an extension's item, as [`Self::route`] has
    /// done for a tool's.
    #[inline]
    pub fn check_item<M: Borrow<Mirrors>>(
        &self,
        request: &Parts,
        route: &Route,
        mirrors: impl FnOnce(&Target<'_>) -> Option<M>,
    ) -> Result<(), Refusal> {
        if let Route::Stateless(Message { frame, rule, .. }) = route
            && rule.is_mirrored
            && let Frame::Request { id, method, params } = frame
            && let Some(mirrors) = Target::of(method, rule, params).and_then(|it| mirrors(&it))
        {
            let checked =
                mirrors.borrow().check(params.get(Key::Arguments).as_ref(), &request.headers);
            return checked.map_err(|why| mismatch(why).of_request(Some(id.clone())));
        }
        Ok(())
    }

    /// Adds to any response what lets a page from `origin`, the request's `Origin`, read it.
    pub fn share(&self, origin: &HeaderValue, response: &mut HeaderMap) {
        self.origins.share(origin, response);
    }

    fn route_post<M: Borrow<Mirrors>>(
        &self,
        headers: &HeaderMap,
        message: Message,
        mirrors: impl FnOnce(&str) -> Option<M>,
    ) -> Result<Route, Refusal> {
        if let Frame::Request { method, params, .. } = &message.frame {
            if self.claims_modern(headers, params) {
                self.check_modern(headers, method, params, mirrors)?;
                return Ok(Route::Stateless(message));
            }
            if method == Initialize::NAME {
                return Ok(Route::Open(message));
            }
        }

        match (&message.frame, self.declared(headers)?) {
            (Frame::Request { .. }, Some(Scope::Request)) => Err(lacks_meta(Key::Revision)),
            (Frame::Response { .. }, Some(Scope::Request)) => {
                Err(Refusal::bad_request("a modern client must not send responses"))
            }
            // The session says what is wrong with a bad one.
            (_, Some(Scope::Request)) => Ok(Route::Stateless(message)),
            (Frame::Invalid(_), _) if !headers.contains_key(SESSION_ID) => {
                Ok(Route::Stateless(message))
            }
            _ if !self.speaks(Revisions::LEGACY) => {
                Err(mismatch(format!("the header `{PROTOCOL_VERSION}` is missing")))
            }
            _ => Ok(Route::Post { session: session_id(headers)?, message }),
        }
    }

    /// A revision in `_meta` makes a request modern, unless it is a legacy one in a legacy session.
    fn claims_modern(&self, headers: &HeaderMap, params: &Body) -> bool {
        let scope = || Some(Dialect::of(params.text(Key::Revision)?.parse().ok()?).scope);
        params.has(Key::Revision)
            && self.speaks(Revisions::MODERN)
            && !(scope() == Some(Scope::Session) && headers.contains_key(SESSION_ID))
    }

    fn check_modern<M: Borrow<Mirrors>>(
        &self,
        headers: &HeaderMap,
        method: &str,
        params: &Body,
        mirrors: impl FnOnce(&str) -> Option<M>,
    ) -> Result<(), Refusal> {
        let revision = params.text(Key::Revision).ok_or_else(|| lacks_meta(Key::Revision))?;
        mirror::check(headers, &PROTOCOL_VERSION, Some(&revision)).map_err(mismatch)?;
        self.spoken(&revision)?;
        mirror::check(headers, &METHOD, Some(method)).map_err(mismatch)?;
        if let Some(target) = self.methods.mirrored_target(method, params) {
            mirror::check(headers, &NAME, Some(&target)).map_err(mismatch)?;
            if method == CallTool::NAME
                && let Some(mirrors) = mirrors(&target)
            {
                let arguments = params.get(Key::Arguments);
                mirrors.borrow().check(arguments.as_ref(), headers).map_err(mismatch)?;
            }
        }
        match params.raw(Key::ClientCapabilities) {
            Some(capabilities) if capabilities.starts_with('{') => Ok(()),
            _ => Err(lacks_meta(Key::ClientCapabilities)),
        }
    }

    /// The scope of the revision that the header names. Clients before 2025-06-18 send none.
    fn declared(&self, headers: &HeaderMap) -> Result<Option<Scope>, Refusal> {
        let Some(name) = headers.get(PROTOCOL_VERSION) else { return Ok(None) };
        Ok(Some(Dialect::of(self.spoken(name.to_str().unwrap_or_default())?).scope))
    }

    fn spoken(&self, name: &str) -> Result<Revision, Refusal> {
        let revision = name.parse().ok().filter(|revision| self.revisions.contains(*revision));
        revision.ok_or_else(|| {
            let error = RpcError::unsupported_revision(name, self.revisions);
            // Any modern error would keep a client from falling back to the handshake.
            if self.speaks(Revisions::MODERN) {
                Refusal::invalid(error)
            } else {
                Refusal::bad_request(error.message)
            }
        })
    }

    fn speaks(&self, era: Revisions) -> bool {
        self.revisions.overlaps(era)
    }
}

fn session_id(headers: &HeaderMap) -> Result<String, Refusal> {
    let why = "the header `mcp-session-id` is missing; send `initialize` first";
    let id = headers.get(SESSION_ID).ok_or_else(|| Refusal::bad_request(why))?;
    id.to_str().map(str::to_owned).map_err(|_| Refusal::unknown_session())
}

fn only_post() -> Refusal {
    let why = "send messages by POST; GET and DELETE are for legacy sessions";
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, why)
}

fn mismatch(why: String) -> Refusal {
    Refusal::invalid(RpcError::new(ErrorCode::HEADER_MISMATCH, why))
}

fn lacks_meta(key: Key) -> Refusal {
    Refusal::invalid(RpcError::invalid_params(format!("`_meta` needs `{}`", key.name())))
}
