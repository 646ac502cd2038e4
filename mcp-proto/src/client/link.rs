//! The way to a server that has been reached: what was agreed, and which of our requests are open.

use std::{sync::Arc, time::Duration};

use super::{config::ClientConfig, effect::Effects, request::Request};
use crate::{
    CallError, CallId, Capabilities, Capability, Json, Method, Peer, Revision, StreamId,
    TraceContext,
    collections::IdMap,
    dialect::{Cancelling, Dialect, Scope, TaskStyle},
    follower::Orphans,
    revision::Feature,
    rpc::{Body, Key},
    settings::Settings,
    types::{CancelTask, LogLevel},
    wire::Wire,
};

/// What the session lends to a part along with an input.
pub(super) struct Out<'a> {
    pub(super) wire: &'a mut Wire,
    pub(super) link: &'a mut Link,
    pub(super) effects: &'a mut Effects,
}

#[derive(Debug)]
pub(super) struct Link {
    pub(super) server: Arc<Peer>,
    pub(super) dialect: Dialect,
    /// Our own capabilities in the agreed revision.
    pub(super) declared: Capabilities,
    /// What each request asks for, or a renewed session must be told.
    pub(super) log_level: Option<LogLevel>,
    /// Our [`identity`] without the tasks extension, and with it, if each request carries one.
    identities: Option<[Json; 2]>,
    stream_per_message: bool,

    open: IdMap<i64, Purpose>,
    /// The trace contexts of the calls for which the session makes requests of its own.
    traces: IdMap<CallId, TraceContext>,
    orphans: Orphans,
    orphan_timeout: Duration,
    /// The latest of our requests to have had its response.
    last_answered: i64,
}

/// Which part takes the response to a request, and for which call.
#[derive(Clone, Copy, Debug)]
pub(super) enum Purpose {
    /// The request that the application gave.
    Call(CallId),
    /// `tasks/get` or `tasks/result`, for a call that follows a task.
    Query(CallId),
    /// `tasks/get`, to see that the server is there while `tasks/result` waits.
    Probe(CallId),
    /// `tasks/update`, with an answer.
    Update(CallId),
    /// `resources/subscribe`, for one resource of a subscription.
    Subscribe(CallId),
}

impl Purpose {
    fn call(self) -> CallId {
        let (Self::Call(call)
        | Self::Query(call)
        | Self::Probe(call)
        | Self::Update(call)
        | Self::Subscribe(call)) = self;
        call
    }
}

impl Link {
    /// `handshake` is the request that found `server`.
    pub(super) fn new(server: Peer, config: &ClientConfig, handshake: i64) -> Self {
        let (revision, settings) = (server.revision, &config.settings);
        let dialect = Dialect::of(revision);
        let identities = || [false, true].map(|tasks| identity(settings, revision, tasks));
        Self {
            server: Arc::new(server),
            dialect,
            declared: settings.declared_in(revision),
            log_level: None,
            identities: (dialect.scope == Scope::Request).then(identities),
            stream_per_message: config.stream_per_message,
            open: IdMap::default(),
            traces: IdMap::default(),
            orphans: Orphans::default(),
            orphan_timeout: config.call_timeout(),
            last_answered: handshake,
        }
    }

    /// The members of `_meta` by which a request introduces its sender, if it has to.
    pub(super) fn identity(&self, takes_tasks: bool) -> Option<&Json> {
        Some(&self.identities.as_ref()?[usize::from(takes_tasks)])
    }

    /// Whether the transport repeats some of a tool's arguments in headers.
    pub(super) fn mirrors_headers(&self) -> bool {
        self.stream_per_message && self.server.revision.has(Feature::MirroredHeaders)
    }

    /// Fails unless the server has tasks. In 2025-11-25 it must have declared `capability`.
    pub(super) fn require_tasks(&self, capability: Capability) -> Result<(), CallError> {
        let revision = self.server.revision;
        match self.dialect.tasks {
            TaskStyle::Extension => self.server.require(Capability::TasksExtension),
            TaskStyle::Requested if capability.exists_in(revision) => {
                self.server.require(capability)
            }
            TaskStyle::Requested => Err(CallError::not_in(revision, "tasks")),
        }
    }

    /// Has the session's own requests for a call, such as polls, carry the call's trace context.
    pub(super) fn trace(&mut self, call: CallId, request: &Request) {
        self.traces.extend(request.trace().map(|context| (call, context)));
    }

    pub(super) fn end_call(&mut self, call: CallId) {
        if !self.traces.is_empty() {
            self.traces.remove(&call);
        }
    }

    /// Notes that a part waits for the response to `request`.
    pub(super) fn expect(&mut self, request: i64, purpose: Purpose) {
        self.open.insert(request, purpose);
    }

    pub(super) fn purpose(&self, request: i64) -> Option<Purpose> {
        self.open.get(&request).copied()
    }

    /// Whether a response to `request` would still be acted on.
    pub(super) fn awaits(&self, request: i64) -> bool {
        self.open.contains_key(&request) || self.orphans.contains(request)
    }

    /// The request that a message without an id must be about, if there can be no other.
    pub(super) fn sole_request(&self, wire: &Wire) -> Option<i64> {
        let is_alone = self.open.len() == 1 && self.orphans.is_empty();
        let is_latest = wire.outbox.has_sent_one_request_since(self.last_answered);
        (is_alone && is_latest).then_some(self.last_answered + 1)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.open.is_empty() && self.orphans.is_empty()
    }

    pub(super) fn poll_timeout(&self) -> Option<Duration> {
        self.orphans.poll_timeout()
    }
}

impl Out<'_> {
    /// Sends a request of the session's own making, for whose response a part waits.
    pub(super) fn request<M: Method>(&mut self, purpose: Purpose, params: &M) -> i64 {
        let request = self.command_for(Some(purpose.call()), params);
        self.link.expect(request, purpose);
        request
    }

    /// Sends a request whose response is ignored.
    pub(super) fn command<M: Method>(&mut self, params: &M) -> i64 {
        self.command_for(None, params)
    }

    fn command_for<M: Method>(&mut self, call: Option<CallId>, params: &M) -> i64 {
        let trace = call.and_then(|call| self.link.traces.get(&call));
        self.wire.outbox.request(StreamId::MAIN, M::NAME, |object, _| {
            object.spread(params);
            object.nest_if_any(Key::Meta.name(), |meta| {
                if let Some(identity) = self.link.identity(true) {
                    meta.splice(identity);
                }
                if let Some(trace) = trace {
                    meta.spread(trace);
                }
            });
        })
    }

    /// Closes a request that has its response, and says which part is to read that.
    pub(super) fn settle(&mut self, request: i64, result: Option<&Body>) -> Option<Purpose> {
        let link = &mut *self.link;
        let purpose = link.open.remove(&request);
        if purpose.is_none() && !link.orphans.contains(request) {
            return None;
        }
        link.last_answered = link.last_answered.max(request);
        if purpose.is_none()
            && let Some(cancel) = link.orphans.handle_response(request, result, link.dialect.tasks)
        {
            self.cancel_task(None, &cancel);
        }
        purpose
    }

    /// Stops waiting for a response, without telling the server.
    pub(super) fn abandon(&mut self, request: i64) {
        if self.link.open.remove(&request).is_some() {
            self.wire.outbox.abort(request);
        }
    }

    /// Cancels a request, if it is still open, because its call has ended in `error`.
    pub(super) fn cancel(&mut self, request: i64, error: Option<&CallError>, may_be_task: bool) {
        let Self { wire, link, .. } = self;
        if link.open.remove(&request).is_none() {
            return;
        }
        if link.dialect.cancelling == Cancelling::Closing && link.stream_per_message {
            return wire.outbox.abort(request);
        }
        // 2025-11-25 has a request for a task cancelled by `tasks/cancel` alone.
        if !(may_be_task && link.dialect.tasks == TaskStyle::Requested) {
            let reason = error.map_or_else(|| "no longer needed".into(), CallError::to_string);
            wire.outbox.cancel(StreamId::MAIN, request, &reason, |_| {});
        }
        if !may_be_task {
            return wire.outbox.abort(request);
        }
        let deadline = wire.now.after(link.orphan_timeout);
        if let Some(evicted) = link.orphans.add(wire, request, deadline) {
            wire.outbox.abort(evicted);
        }
    }

    pub(super) fn cancel_task(&mut self, call: Option<CallId>, cancel: &CancelTask) {
        if self.link.dialect.tasks == TaskStyle::Extension
            || self.link.server.capabilities.has(Capability::TasksCancel)
        {
            self.command_for(call, cancel);
        }
    }

    pub(super) fn expire_orphans(&mut self) {
        while let Some(request) = self.link.orphans.pop_expired(self.wire) {
            self.wire.outbox.abort(request);
        }
    }
}

/// What a request that stands alone says about its sender, as members of `_meta`.
pub(super) fn identity(settings: &Settings, revision: Revision, takes_tasks: bool) -> Json {
    let mut declared = settings.declared_in(revision);
    if takes_tasks {
        declared = declared.with(Capability::TasksExtension);
    }
    Json::object(|meta| {
        meta.put(Key::Revision.name(), &revision);
        meta.raw(Key::ClientInfo.name(), settings.info_json.as_str());
        meta.put(Key::ClientCapabilities.name(), &declared);
    })
}
