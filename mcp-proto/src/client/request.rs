//! What goes into a call, and what comes out.

use std::{borrow::Cow, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::freshness::Freshness;
use crate::{
    CallError, Capability, ErrorCode, Json, JsonObject, Method, Reply, Revision, RpcError, Target,
    TraceContext,
    dialect::TaskStyle,
    method::Rule,
    mirror::Mirrors,
    relay,
    revision::Feature,
    rpc::{Body, Key},
    types::{CallTool, ListResourceTemplates, LogLevel, ReadResource, Task, TaskParams, Tool},
};

/// How often a list for a cache is fetched again, if it keeps changing meanwhile.
const MAX_REFETCHES: u8 = 2;

/// A call to make, with its options.
#[derive(Clone, Debug)]
#[must_use]
pub struct Request {
    pub(super) method: Cow<'static, str>,
    pub(super) params: Box<Body>,
    /// Why the parameters cannot be sent. It is reported as the call's end, like any other failure.
    pub(super) defect: Option<String>,
    pub(super) meta: Option<Box<JsonObject>>,
    pub(super) timeout: Option<Duration>,
    pub(super) overall: Option<Duration>,
    pub(super) progress: bool,
    pub(super) task: TaskMode,
    pub(super) ttl: Option<Duration>,
    pub(super) task_if: TaskIf,
    pub(super) log_level: Option<LogLevel>,
    pub(super) is_relayed: bool,
    pub(super) takes_notifications: bool,
    pub(super) mirrors: Option<Box<Mirrors>>,
    pub(super) all_pages: bool,
    pub(super) repeatable: bool,
    /// How many refetches are left, if this is a list [for a cache](Self::for_cache).
    refetches: Option<u8>,
}

impl Request {
    /// A call of a known method.
    pub fn new<M: Method>(params: &M) -> Self {
        Self::encode(M::NAME, params)
    }

    /// A call of the tool `name`. Arguments that serialize to `null`, as `()` does, are left out.
    pub fn call_tool<A: Serialize + ?Sized>(name: &str, arguments: &A) -> Self {
        #[derive(Serialize)]
        struct Params<'a, A: ?Sized> {
            name: &'a str,
            arguments: &'a A,
        }
        Self::encode(CallTool::NAME, &Params { name, arguments })
    }

    /// The call that a client has made, for a proxy to make of another server. What belongs to the
    /// client's own connection is left out. It runs as a task if the client could follow one and
    /// the server offers that, and otherwise only if the server insists.
    pub fn relay(call: &crate::Call) -> Self {
        let follows_tasks =
            call.wants_task() || call.client().capabilities.has(Capability::TasksExtension);
        let request = Self {
            is_relayed: true,
            takes_notifications: true,
            task_if: if follows_tasks { TaskIf::Offered } else { TaskIf::Required },
            task: TaskMode::Allow,
            ttl: None,
            ..Self::of(call.request.method.clone(), call.request.params.clone())
        };
        // The proxy's own rules must have judged what the server will run.
        match request.check_unambiguous_for(call.request.rule) {
            Ok(()) => request,
            Err(error) => request.invalid(error),
        }
    }

    fn encode(method: &'static str, params: &impl Serialize) -> Self {
        match Json::new(params) {
            Ok(params) => Self::raw(method, params),
            Err(error) => Self::raw(method, Json::default()).invalid(error),
        }
    }

    /// A call of any method. `params` must be an object.
    pub fn raw(method: impl Into<Cow<'static, str>>, params: impl Into<Json>) -> Self {
        Self::of(method.into(), Body::new(params.into()))
    }

    fn of(method: Cow<'static, str>, params: Body) -> Self {
        let task = params
            .parse::<TaskParams>(Key::Task)
            .ok()
            .flatten()
            .filter(|_| method == CallTool::NAME);
        Self {
            defect: (!params.json().is_object()).then(|| "the parameters must be an object".into()),
            method,
            params: params.into(),
            meta: None,
            timeout: None,
            overall: None,
            progress: false,
            task: if task.is_some() { TaskMode::Detach } else { TaskMode::Allow },
            ttl: task.and_then(|task| task.ttl).map(Duration::from),
            task_if: TaskIf::Asked,
            log_level: None,
            is_relayed: false,
            takes_notifications: false,
            mirrors: None,
            all_pages: false,
            repeatable: false,
            refetches: None,
        }
    }

    /// The method's name.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// Whether it was made by [`Self::relay`], and so by a peer.
    pub fn is_relayed(&self) -> bool {
        self.is_relayed
    }

    /// Fails if a server could read another name, URI or arguments in it than we do. Whatever
    /// decides on a request that someone else has written must check this.
    pub fn check_unambiguous(&self) -> Result<(), CallError> {
        self.check_unambiguous_for(Rule::CUSTOM)
    }

    fn check_unambiguous_for(&self, rule: &Rule) -> Result<(), CallError> {
        if Target::of(&self.method, rule, &self.params).is_some()
            && relay::is_ambiguous(self.params())
        {
            let why = "a member of the parameters is repeated, or is written in another case";
            return Err(CallError::InvalidRequest(why.into()));
        }
        Ok(())
    }

    /// The parameters.
    pub fn params(&self) -> &Json {
        self.params.json()
    }

    /// Replaces the `arguments` among its parameters.
    pub fn arguments(self, arguments: &Json) -> Self {
        let params = self.params().with_member(Key::Arguments.name(), Some(arguments));
        Self { params: Box::new(Body::new(params)), ..self }
    }

    /// Sets how long the call may take. The clock stops while a question is being answered.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Asks for progress.
    pub fn progress(self) -> Self {
        Self { progress: true, ..self }
    }

    /// Asks for progress, and restarts the timeout on each report, up to `overall` in all.
    pub fn extend_on_progress(self, overall: Duration) -> Self {
        Self { progress: true, overall: Some(overall), ..self }
    }

    /// Sets whether a tool call runs as a task.
    pub fn task_mode(self, task: TaskMode) -> Self {
        Self { task, ..self }
    }

    /// Runs a 2025-11-25 tool that requires a task as one, instead of failing.
    pub fn task_if_required(self) -> Self {
        Self { task_if: TaskIf::Required, ..self }
    }

    /// Sets how long a 2025-11-25 server should keep the task. A modern server decides alone.
    pub fn task_ttl(self, ttl: Duration) -> Self {
        Self { ttl: Some(ttl), ..self }
    }

    /// Asks a modern server for this call's log messages, from `level` up. A legacy server has one
    /// level for the session: see [`SetLevel`](crate::types::SetLevel).
    pub fn log_level(self, level: LogLevel) -> Self {
        Self { log_level: Some(level), ..self }
    }

    /// Has the call's own notifications come as [`ClientEvent::CallNotification`](crate::ClientEvent),
    /// as those of a method that [streams](Rule::streams) always do.
    pub fn notifications(self) -> Self {
        Self { takes_notifications: true, ..self }
    }

    /// Gives the `inputSchema` of the extension's item that it uses, whose marked arguments are then
    /// repeated [in headers](Rule::in_headers).
    pub fn input_schema(self, schema: &JsonObject) -> Self {
        match Mirrors::of(schema) {
            Ok(mirrors) => Self { mirrors: Some(mirrors.into()), ..self },
            // An HTTP client's list leaves such an item out, and any other ignores the marks.
            Err(_) => self,
        }
    }

    /// Fetches every page of a list, and gives them as one. For a custom method the list is the one
    /// array beside `nextCursor`.
    pub fn all_pages(self) -> Self {
        Self { all_pages: true, ..self }
    }

    /// Fetches every page of a list that is to be kept while it [is fresh](Response::freshness).
    ///
    /// If the list changes meanwhile it is fetched again, up to three times in all. A server that
    /// has no such list gives an empty one, without a freshness.
    pub fn for_cache(self) -> Self {
        Self { all_pages: true, refetches: Some(MAX_REFETCHES), ..self }
    }

    /// Lets the request be sent again if its HTTP stream breaks, when it may already have been run.
    /// Reads and lists always are; a tool call or a custom method only with this.
    pub fn repeatable(self) -> Self {
        Self { repeatable: true, ..self }
    }

    /// Adds an entry to `_meta`.
    pub fn meta(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.meta.get_or_insert_default().insert(key.to_owned(), value.into());
        self
    }

    /// Adds a W3C trace context to `_meta`.
    pub fn trace_context(self, context: TraceContext) -> Self {
        let TraceContext { traceparent, tracestate, baggage } = context;
        let entries =
            [("traceparent", Some(traceparent)), ("tracestate", tracestate), ("baggage", baggage)];
        let entries = entries.into_iter().filter_map(|(key, value)| Some((key, value?)));
        entries.fold(self, |request, (key, value)| request.meta(key, value))
    }

    /// Makes the call fail with `why` instead of being sent.
    pub fn invalid(self, why: impl ToString) -> Self {
        Self { defect: Some(why.to_string()), ..self }
    }

    /// The W3C trace context that it carries, whether added or in its parameters.
    pub fn trace(&self) -> Option<TraceContext> {
        let added = self.meta.as_ref().and_then(|meta| TraceContext::in_meta(&Json::encode(meta)));
        added.or_else(|| TraceContext::in_meta(&self.params.get(Key::Meta)?))
    }

    pub(super) fn parse<M: Method>(&self) -> Result<M, CallError> {
        self.params().parse().map_err(|error| {
            CallError::InvalidRequest(format!("bad parameters for `{}`: {error}", M::NAME))
        })
    }

    pub(super) fn is_tool_call(&self) -> bool {
        self.method == CallTool::NAME
    }

    pub(super) fn asks_for_task(&self) -> bool {
        matches!(self.task, TaskMode::Follow | TaskMode::Detach)
    }

    /// Whether it declares the tasks extension, in a revision that has that.
    pub(super) fn takes_tasks(&self) -> bool {
        let allows_task = self.task == TaskMode::Allow && !self.progress && !self.is_relayed;
        allows_task || self.asks_for_task() || !self.is_tool_call()
    }

    pub(super) fn may_become_task(&self, style: TaskStyle) -> bool {
        let is_willing = match style {
            TaskStyle::Requested => self.asks_for_task(),
            TaskStyle::Extension => self.takes_tasks(),
        };
        is_willing && self.is_tool_call()
    }

    /// Returns whether a list that changed while it was fetched is to be fetched again.
    pub(super) fn take_refetch(&mut self) -> bool {
        let Some(left @ 1..) = &mut self.refetches else { return false };
        *left -= 1;
        true
    }

    /// The empty list, if this is a list for a cache and `error` says that the server has none.
    pub(super) fn empty_list(&self, error: &CallError) -> Option<Response> {
        let key = self.refetches.and_then(|_| Rule::items_of(&self.method))?;
        let is_absent = match error {
            CallError::MissingCapability(_) => true,
            // Templates have no capability of their own, and many servers lack the method.
            CallError::Rpc(error) if self.method == ListResourceTemplates::NAME => {
                error.code == ErrorCode::METHOD_NOT_FOUND
            }
            _ => false,
        };
        is_absent.then(|| Response::new(Json::object(|list| list.raw(key, "[]"))))
    }

    /// A proxy's caller may be of a revision that has a code for a missing resource, though
    /// `revision` has none. And it must not take a complaint about our connection for its own.
    pub(super) fn relayed_error(&self, revision: Revision, mut error: RpcError) -> RpcError {
        let is_ours =
            [ErrorCode::HEADER_MISMATCH, ErrorCode::UNSUPPORTED_REVISION].contains(&error.code);
        if self.is_relayed && is_ours {
            return RpcError::internal(error.message);
        }
        if self.is_relayed
            && self.method == ReadResource::NAME
            && !revision.has(Feature::ResourceNotFoundCode)
            && error.code == ErrorCode::INVALID_PARAMS
            && error.data.as_ref().is_some_and(|data| data.get("uri").is_some())
        {
            error.code = ErrorCode::RESOURCE_NOT_FOUND;
        }
        error
    }
}

/// When a call in [`TaskMode::Allow`] asks for a task after all.
#[derive(Clone, Copy, Debug)]
pub(super) enum TaskIf {
    /// Only if its mode is changed.
    Asked,
    Required,
    Offered,
}

/// Whether a tool call runs as a task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskMode {
    /// A plain call, which a modern server may turn into a task; that is then followed to its
    /// result. A modern task carries no progress, so a call that asks for progress allows one only
    /// if the server insists.
    #[default]
    Allow,
    /// A plain call. A modern server is not told that we can follow tasks.
    Never,
    /// Asks for a task, and follows it to its result. A modern server may still answer directly.
    Follow,
    /// Asks for a task, and ends as soon as it exists: see [`Response::task`]. A call of
    /// [`GetTaskResult`](crate::types::GetTaskResult) then waits for it, on any connection.
    Detach,
}

/// What a call returned.
#[derive(Clone, Debug)]
pub struct Response {
    pub(super) json: Json,
    pub(super) task: Option<Box<Task>>,
    pub(super) tool: Option<Arc<Tool>>,
    pub(super) freshness: Option<Freshness>,
    /// It is for a proxy, and of a type that only an extension knows.
    pub(super) is_foreign: bool,
}

impl Response {
    pub(super) fn new(json: Json) -> Self {
        Self { json, task: None, tool: None, freshness: None, is_foreign: false }
    }

    /// The result as the server wrote it.
    pub fn json(&self) -> &Json {
        &self.json
    }

    /// Whether it is a tool's result with `isError`.
    pub fn is_tool_failure(&self) -> bool {
        self.json.has_error_flag()
    }

    /// The reply to the call of `method` that was [relayed](Request::relay) to get this.
    pub fn to_reply(&self, method: &str) -> Reply {
        let json = self.json.clone();
        if self.is_foreign { Reply::foreign(json) } else { Reply::relayed(method, json) }
    }

    /// For a host that leaves items out of a list.
    #[doc(hidden)]
    pub fn with_json(self, json: Json) -> Self {
        Self { json, ..self }
    }

    /// The result as a `T`.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, CallError> {
        self.json.parse().map_err(|error| CallError::malformed("the result", error))
    }

    /// For a [detached](TaskMode::Detach) call, the task that stands in for its result. It is
    /// `None` if a modern server chose to answer directly.
    pub fn task(&self) -> Option<&Task> {
        self.task.as_deref()
    }

    /// The definition of the tool that this is the result of, if it is known.
    pub fn tool(&self) -> Option<&Arc<Tool>> {
        self.tool.as_ref()
    }

    /// For a list of tools, prompts or resources, what to give
    /// [`ClientSession::is_fresh`](crate::ClientSession::is_fresh).
    pub fn freshness(&self) -> Option<Freshness> {
        self.freshness
    }
}
