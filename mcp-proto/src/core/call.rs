//! A request that has been let in, and what is known about its sender.

use std::{borrow::Cow, fmt, sync::Arc};

use serde::Deserialize;

use super::{Address, Reply};
use crate::{
    Capability, Json, Method, Peer, Principal, RequestId, RpcError, TraceContext,
    collections::Slot,
    message::Origin,
    method::Rule,
    rpc::{Body, Key},
    store,
    types::{CallTool, CallToolResult, LogLevel},
};

/// Names a call for as long as it lasts, across rounds of questions and polls of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub(crate) Slot);

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.serial.fmt(f)
    }
}

/// A client's request, for the application to answer. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Call {
    pub(super) id: CallId,
    pub(crate) request: Arc<Inbound>,
}

impl Call {
    /// What to quote when acting on it.
    pub fn id(&self) -> CallId {
        self.id
    }

    /// The method's name. Match it against [`Method::NAME`](crate::Method::NAME).
    pub fn method(&self) -> &str {
        &self.request.method
    }

    /// The parameters: always an object.
    pub fn params(&self) -> &Json {
        self.request.params.json()
    }

    /// The parameters as a `T`, or the error to respond with.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, RpcError> {
        self.request.parse()
    }

    /// The name of the tool or the prompt, or the URI of the resource.
    pub fn target(&self) -> Option<Cow<'_, str>> {
        self.request.target()
    }

    /// A tool's or a prompt's arguments, if any were given: always an object.
    pub fn arguments(&self) -> Option<Json> {
        self.request.params.get(Key::Arguments).filter(Json::is_object)
    }

    /// The request's `_meta`.
    pub fn meta(&self) -> Option<Json> {
        self.request.params.get(Key::Meta)
    }

    /// The W3C trace context in the request's `_meta`.
    pub fn trace_context(&self) -> Option<TraceContext> {
        self.meta().filter(Json::is_object)?.parse().ok()
    }

    /// The caller's revision, capabilities and name.
    pub fn client(&self) -> &Peer {
        &self.request.peer
    }

    /// Who the transport has verified the caller to be.
    pub fn principal(&self) -> Option<&Principal> {
        self.request.origin.principal.as_ref()
    }

    /// What the transport [attached](crate::Message::attach) to the request, if that is a `T`.
    pub fn attachment<T: 'static>(&self) -> Option<&T> {
        self.request.origin.attachment.as_ref()?.downcast_ref()
    }

    /// The id of the request that started the call.
    pub fn request_id(&self) -> &RequestId {
        &self.request.address.id
    }

    /// Whether a 2025-11-25 caller asked for a task. Such a call always becomes one.
    pub fn wants_task(&self) -> bool {
        self.request.wants_task
    }

    /// How to respond if the handler has failed. A tool's failure is a result, for the model to read.
    pub fn failure(&self, message: impl Into<String>) -> Result<Reply, RpcError> {
        match self.method() == CallTool::NAME {
            true => Ok(CallToolResult::error(message).into()),
            false => Err(RpcError::internal(message)),
        }
    }

    /// Whether the caller asked for progress.
    pub fn wants_progress(&self) -> bool {
        self.request.params.has(Key::ProgressToken)
    }
}

#[derive(Debug)]
pub(crate) struct Inbound {
    pub(crate) address: Address,
    pub(crate) method: Cow<'static, str>,
    pub(crate) rule: &'static Rule,
    pub(crate) params: Body,
    pub(crate) peer: Arc<Peer>,
    pub(crate) origin: Origin,
    /// A modern request's own level.
    pub(crate) log_level: Option<LogLevel>,
    pub(crate) wants_task: bool,
}

impl Inbound {
    pub(crate) fn is_modern(&self) -> bool {
        self.peer.revision.is_modern()
    }

    /// Whether it comes back for a later round.
    pub(super) fn is_retry(&self) -> bool {
        self.params.has(Key::RequestState) && self.is_modern() && self.rule.rounds
    }

    pub(crate) fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, RpcError> {
        self.params.json().parse().map_err(|error| {
            RpcError::invalid_params(format!("bad parameters for `{}`: {error}", self.method))
        })
    }

    pub(crate) fn target(&self) -> Option<Cow<'_, str>> {
        self.params.text(self.rule.target?)
    }

    /// The task that a request says it is part of, which its result must say too.
    pub(super) fn related_task(&self) -> Option<&str> {
        self.params
            .raw(Key::RelatedTask)
            .filter(|_| !self.is_modern() && !self.rule.is_about_task())
    }

    pub(crate) fn require(&self, capability: Capability) -> Result<(), RpcError> {
        let declared = self.peer.capabilities.has(capability);
        declared.then_some(()).ok_or_else(|| RpcError::missing_capability(capability))
    }

    /// Checks the members that the session relies on, or promises to the application.
    pub(crate) fn check_params(&self) -> Result<(), RpcError> {
        let wrong = |key: Key, what| {
            let message = format!("`{}` needs `{}` to be {what}", self.method, key.name());
            Err(RpcError::invalid_params(message))
        };
        if let Some(key) = self.rule.target.filter(|_| self.target().is_none()) {
            return wrong(key, "a string");
        }
        let objects: &[Key] = match self.rule.rounds {
            true if self.is_modern() => &[Key::Arguments, Key::InputResponses],
            true => &[Key::Arguments],
            false => &[],
        };
        // PHP writes an empty object as a list.
        let is_wrong = |json: &str| !json.starts_with('{') && json != "[]";
        match objects.iter().find(|key| self.params.raw(**key).is_some_and(is_wrong)) {
            Some(key) => wrong(*key, "an object"),
            None => Ok(()),
        }
    }

    /// What holding it costs, bookkeeping included.
    pub(super) fn weight(&self) -> usize {
        self.params.json().held_bytes() + 512
    }

    pub(super) fn access(&self) -> store::Access {
        store::Access { principal: self.origin.principal.clone(), revision: self.peer.revision }
    }

    pub(super) fn as_origin(&self) -> store::Origin {
        // Copies, so that a stored record does not keep the whole message alive.
        let copy = |key| self.params.raw(key).map(Json::share);
        store::Origin {
            method: self.method.to_string(),
            target: self.rule.target.and_then(copy),
            arguments: copy(Key::Arguments).filter(|arguments| *arguments != Json::default()),
        }
    }
}
