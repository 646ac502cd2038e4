//! A call as the application sees it.

use std::{borrow::Cow, fmt, sync::Arc};

use serde::Deserialize;

use super::{reply::Reply, request::Inbound};
use crate::{
    Json, Method, Peer, Principal, RequestId, RpcError, TraceContext,
    budget::Need,
    collections::Slot,
    rpc::Key,
    types::{CallTool, CallToolResult},
};

/// Names a call for as long as it lasts, across rounds of questions and polls of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub(crate) Slot);

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.serial.fmt(f)
    }
}

/// Names one question of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AskId {
    pub(super) call: CallId,
    pub(super) serial: u64,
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

    /// Whether it is a task whose handler has run before, on a replica that has stopped.
    pub fn is_resumed(&self) -> bool {
        self.request.is_resumed
    }

    /// How to respond if the handler has failed. A tool's failure is a result, for the model to read.
    pub fn failure(&self, message: impl Into<String>) -> Result<Reply, RpcError> {
        if self.method() == CallTool::NAME {
            Ok(CallToolResult::error(message).into())
        } else {
            Err(RpcError::internal(message))
        }
    }

    /// What a [budget](crate::budget) must have room for, if this is to start.
    pub fn need(&self) -> Need {
        Need::of_call(self.request.params.json().held_bytes())
    }

    /// Whether the caller asked for progress.
    pub fn wants_progress(&self) -> bool {
        self.request.params.has(Key::ProgressToken)
    }
}
