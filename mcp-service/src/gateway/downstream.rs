//! Who is calling, and which connections its calls may use.

use std::sync::{Arc, Weak, atomic::Ordering::Relaxed};

use mcp_proto::{Attribution, CallError, ServerSession, Takes, User, budget::Caller, types::Root};

use super::{hints::Hints, settings::Settings};
use crate::{Context, hub::Hub, server::Serving};

/// A call's client.
#[derive(Clone)]
pub(super) struct Downstream {
    /// `None` if all users share connections.
    pub(super) user: Option<Caller>,
    /// `None` for a modern request over HTTP, which nothing ties to its client's other requests.
    pub(super) session: Option<Session>,
    is_on_pipe: bool,
    pub(super) takes: Takes,
    /// Its roots, if it has been asked for them before its call.
    pub(super) roots: Option<Vec<Root>>,
}

/// Which calls share a connection. They are always of one user, and declare the same capabilities.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sharing {
    /// All at once, since the server says which call it means or has nothing to ask them.
    Together,
    /// Those of the session at this address.
    Session(usize),
    /// One at a time.
    InTurn,
}

impl Downstream {
    /// As the server with these `hints` is to know it.
    pub(super) fn of(cx: &Context, settings: &Settings, hints: &Hints) -> Result<Self, CallError> {
        let live = cx.as_live().ok_or(CallError::Cancelled)?;
        Ok(live.hub.peek(|serving| {
            let is_on_pipe = !serving.is_http();
            let has_session = is_on_pipe || serving.session.is_initialized();
            let mut takes = serving.session.takes(&live.call);
            // The methods of an extension that we do not know cannot be routed among several servers.
            if !hints.is_alone.load(Relaxed) {
                takes.keep_extensions(|name| settings.extensions().any(|spec| spec.name() == name));
            }
            Self {
                user: (!settings.options.shares_connections).then(|| serving.caller().clone()),
                session: has_session.then(|| Session::of(&live.hub)),
                is_on_pipe,
                roots: None,
                takes,
            }
        }))
    }

    /// A server that has not been reached yet counts as one that attributes the least.
    pub(super) fn sharing(&self, server: Option<Attribution>) -> Sharing {
        let server = server.unwrap_or(Attribution::Results);
        if self.user.is_none() {
            return if server == Attribution::Results {
                Sharing::InTurn
            } else {
                Sharing::Together
            };
        }
        let wants_logs = self.takes.chosen_log_level().is_some();
        let (has_state, could_go_astray) = match server {
            Attribution::Results => (true, wants_logs || self.takes.has_questions()),
            Attribution::Questions => (false, wants_logs),
            Attribution::All => (false, false),
        };
        match &self.session {
            Some(session) if has_state || could_go_astray || self.is_on_pipe => {
                Sharing::Session(session.address())
            }
            _ if could_go_astray => Sharing::InTurn,
            _ => Sharing::Together,
        }
    }

    /// Whether the calls of both may use one connection.
    pub(super) fn shares_with(&self, other: &Self, server: Option<Attribution>) -> bool {
        self.sharing(server) == other.sharing(server)
            && self.user == other.user
            && (self.user.is_none() || self.takes.has_same_capabilities(&other.takes))
    }

    /// What a server is told that the client takes. A shared connection must do for any client.
    pub(super) fn declares(&self) -> Takes {
        if self.user.is_some() { self.takes.clone() } else { self.takes.for_anyone() }
    }

    /// Whether it has a session to itself upstream, and tells us when its roots change.
    pub(super) fn announces_roots(&self) -> bool {
        self.takes.announces_roots() && self.user.is_some()
    }

    /// Whether a session of `user` may be one whose calls share a connection with these.
    pub(super) fn may_be(&self, user: &User) -> bool {
        match &self.user {
            Some(Caller::Principal(principal)) => user.principal() == Some(principal),
            Some(_) => user.principal().is_none(),
            None => true,
        }
    }
}

/// One of our server's sessions. No other gets its address while this is held.
#[derive(Clone)]
pub(super) struct Session(Weak<Hub<Serving>>);

impl Session {
    pub(super) fn of(hub: &Arc<Hub<Serving>>) -> Self {
        Self(Arc::downgrade(hub))
    }

    pub(super) fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }

    pub(super) fn has_ended(&self) -> bool {
        self.0.strong_count() == 0
    }

    pub(super) fn is_subscribed(&self, uri: &str) -> bool {
        self.0.upgrade().is_some_and(|hub| hub.peek(|serving| serving.session.is_subscribed(uri)))
    }

    pub(super) fn with<T>(&self, act: impl FnOnce(&mut ServerSession) -> T) -> Option<T> {
        Some(self.0.upgrade()?.with(|serving, _| act(&mut serving.session)))
    }
}

impl PartialEq for Session {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}
