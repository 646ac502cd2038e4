use std::{fmt, sync::Arc, time::Duration};

use mcp_proto::{
    Answer, CallError, JsonObject, Notification, Question, Request, Response, TaskMode,
    TraceContext,
    types::{CallToolResult, Progress, Task},
};
use serde_json::Value;
use tracing::Instrument;

use super::{Asker, Call};
use crate::{BoxFuture, Error};

/// A call that is made when awaited, and cancelled at the server if the future is then dropped.
///
/// To spawn one or put it in a list of futures, use `.into_future()`. A modern call that is dropped
/// between two rounds has no request to cancel, and its handler waits until its question expires.
///
/// ```
/// # async fn run(client: mcp_service::Client) -> Result<(), mcp_service::CallError> {
/// let call = client.call_tool("build", ()).timeout(std::time::Duration::from_secs(600));
/// let result = call.on_progress(|report| eprintln!("{}", report.progress)).await?;
/// # Ok(()) }
/// ```
#[must_use = "a call is made only when awaited"]
pub struct PendingCall<T, E = CallError> {
    call: Call,
    make: Box<Make<T, E>>,
}

type Make<T, E> = dyn FnOnce(Call) -> BoxFuture<'static, Result<T, E>> + Send + Sync;

impl<T, E> PendingCall<T, E> {
    pub(crate) fn new<Fut>(
        call: Call,
        make: impl FnOnce(Call) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<T, E>> + Send + 'static,
    {
        let make = |call: Call| -> BoxFuture<'static, _> {
            let span = tracing::info_span!("mcp.call", method = call.request.method());
            Box::pin(make(call).instrument(span))
        };
        Self { call, make: Box::new(make) }
    }

    /// Sets how long the call may take, with any task that it becomes. It may be `Duration::MAX`.
    /// The clock stops while a question is being answered.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.call.timeout = Some(timeout);
        self.edit(|request| request.timeout(timeout))
    }

    /// Asks for progress. The callback should not block.
    pub fn on_progress(mut self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.call.callbacks.on_progress = Some(Arc::new(callback));
        self.edit(Request::progress)
    }

    /// Restarts the timeout on each report of progress, up to `overall` in all.
    pub fn extend_on_progress(self, overall: Duration) -> Self {
        self.edit(|request| request.extend_on_progress(overall))
    }

    /// Is told when the call becomes a task, and when that task's status changes.
    pub fn on_task(mut self, callback: impl Fn(&Task) + Send + Sync + 'static) -> Self {
        self.call.callbacks.on_task = Some(Box::new(callback));
        self
    }

    /// Answers this call's questions, in place of the client's callbacks. Those still decide what
    /// is declared, and get any question that names no call, as a legacy server's on stdio does not.
    /// A fixed list of roots is given without asking.
    pub fn on_question<F, Fut>(mut self, callback: F) -> Self
    where
        F: Fn(Asker, Question) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Answer, Error>> + Send + 'static,
    {
        self.call.callbacks.on_question =
            Some(Arc::new(move |asker, question| Box::pin(callback(asker, question))));
        self
    }

    /// Adds an entry to the request's `_meta`.
    pub fn meta(self, key: &str, value: impl Into<Value>) -> Self {
        self.edit(|request| request.meta(key, value))
    }

    /// Sends a W3C trace context with the call.
    pub fn trace_context(self, context: TraceContext) -> Self {
        Self { call: self.call.traced(context), ..self }
    }

    /// Lets the request be sent again if its HTTP stream breaks and cannot be resumed.
    ///
    /// Reads and lists always are. A tool call may have been run by then, so by default it fails
    /// with [`CallError::Transport`] instead. Use this for a tool that is harmless to run twice.
    pub fn repeatable(self) -> Self {
        self.edit(Request::repeatable)
    }

    /// Sets how long a 2025-11-25 server should keep the call's task. A modern one decides alone.
    pub fn task_ttl(self, ttl: Duration) -> Self {
        self.edit(|request| request.task_ttl(ttl))
    }

    /// Gets this call's custom notifications and those of extensions, in place of the client's
    /// listeners. On a pipe only those that are [tagged](crate::extension::Rule::of_call) can be told
    /// to be its own. The callback should not block.
    pub fn on_notification(
        mut self,
        callback: impl Fn(&Notification) + Send + Sync + 'static,
    ) -> Self {
        self.call.callbacks.on_notification = Some(Arc::new(callback));
        self.edit(Request::notifications)
    }

    /// Fetches every page of a list, and gives them as one.
    pub fn all_pages(self) -> Self {
        self.edit(Request::all_pages)
    }

    /// Gives the `inputSchema` of the extension's item that the call uses, so that the arguments which
    /// that marks are repeated [in headers](crate::extension::Rule::in_headers).
    pub fn input_schema(self, schema: &JsonObject) -> Self {
        self.edit(|request| request.input_schema(schema))
    }

    fn edit(mut self, edit: impl FnOnce(Request) -> Request) -> Self {
        self.call.request = edit(self.call.request);
        self
    }
}

impl<E> PendingCall<CallToolResult, E> {
    /// Runs the tool as a task, and still waits for its result.
    pub fn with_task(self) -> Self {
        self.edit(|request| request.task_mode(TaskMode::Follow))
    }

    /// Runs a 2025-11-25 tool that requires a task as one, instead of failing.
    pub fn task_if_required(self) -> Self {
        self.edit(Request::task_if_required)
    }

    /// Keeps a modern server from turning the call into a task.
    pub fn without_task(self) -> Self {
        self.edit(|request| request.task_mode(TaskMode::Never))
    }
}

impl<E> PendingCall<Response, E> {
    /// Sets whether a raw tool call runs as a task.
    pub fn task_mode(self, mode: TaskMode) -> Self {
        self.edit(|request| request.task_mode(mode))
    }
}

impl<T, E> IntoFuture for PendingCall<T, E> {
    type Output = Result<T, E>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        (self.make)(self.call)
    }
}

impl<T, E> fmt::Debug for PendingCall<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingCall").field("request", &self.call.request).finish_non_exhaustive()
    }
}
