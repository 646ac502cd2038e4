//! A call as the application sees it.

use std::{borrow::Cow, sync::Arc};

use serde::Deserialize;

use super::{reply::Reply, request::Inbound};
use crate::{
    CallId, Json, Method, Peer, Principal, RequestId, RpcError, Target, TraceContext, User,
    budget::Need,
    extension::Rule,
    rpc::{Body, Key},
    types::{CallTool, CallToolResult, Complete},
};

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

    /// The method's rule, if it is an extension's.
    pub fn extension_rule(&self) -> Option<&'static Rule> {
        Some(self.request.rule).filter(|rule| !rule.is_standard && !rule.is_custom())
    }

    /// The name or the URI of what it is about, such as a tool or a resource.
    pub fn target(&self) -> Option<Cow<'_, str>> {
        self.request.target()
    }

    /// The tool, prompt, resource, template or extension's item that it uses, if any.
    #[inline]
    pub fn item(&self) -> Option<Target<'_>> {
        Target::of(self.method(), self.request.rule, &self.request.params)
    }

    /// A tool's or a prompt's arguments, if any were given: always an object.
    pub fn arguments(&self) -> Option<Json> {
        self.request.params.get(Key::Arguments).filter(Json::is_object)
    }

    /// The same call with one argument set, or with `None` left out. In a completion that is one of
    /// the values that have been chosen. The session goes on with the request as it came.
    #[must_use]
    pub fn with_argument(&self, name: &str, value: Option<&Json>) -> Self {
        let edit = |owner: &Json| {
            let arguments = owner.get(Key::Arguments.name()).unwrap_or_default();
            owner.with_member(Key::Arguments.name(), Some(&arguments.with_member(name, value)))
        };
        let params = match self.method() {
            Complete::NAME => {
                let context = edit(&self.params().get("context").unwrap_or_default());
                self.params().with_member("context", Some(&context))
            }
            _ => edit(self.params()),
        };
        self.with_params(params)
    }

    /// The same call of a tool or a prompt, or completion for one, under another name.
    #[must_use]
    pub fn with_name(&self, name: &str) -> Self {
        let rename = |owner: &Json| owner.with_member(Key::Name.name(), Some(&Json::encode(name)));
        self.with_params(match self.method() {
            Complete::NAME => {
                let reference = rename(&self.params().get("ref").unwrap_or_default());
                self.params().with_member("ref", Some(&reference))
            }
            _ => rename(self.params()),
        })
    }

    /// The request's `_meta`.
    pub fn meta(&self) -> Option<Json> {
        self.request.subscription.as_ref().unwrap_or(&self.request).params.get(Key::Meta)
    }

    /// The W3C trace context in the request's `_meta`.
    pub fn trace_context(&self) -> Option<TraceContext> {
        TraceContext::in_meta(&self.meta()?)
    }

    /// The caller's revision, capabilities and name.
    pub fn client(&self) -> &Peer {
        &self.request.peer
    }

    /// Who the transport has verified the caller to be.
    pub fn principal(&self) -> Option<&Principal> {
        self.request.principal()
    }

    /// The caller, with its scopes and claims.
    pub fn user(&self) -> &User {
        &self.request.origin.user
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

    /// Whether it is a later round of a call that is replayed, whose handler has run before.
    pub fn is_replayed(&self) -> bool {
        self.request.is_replayed()
    }

    /// Whether it is a read that the session makes to learn whether the caller may subscribe to the
    /// resource. Its result is thrown away, and it cannot ask.
    pub fn is_subscribing(&self) -> bool {
        self.request.subscription.is_some()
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

    fn with_params(&self, params: Json) -> Self {
        let request = Inbound { params: Body::new(params), ..(*self.request).clone() };
        Self { id: self.id, request: request.into() }
    }
}
