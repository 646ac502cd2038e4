use std::{fmt, future::poll_fn, sync::Arc, time::Duration};

use mcp_proto::{
    CallError, Request, Response, TaskMode, TraceContext,
    types::{CallToolResult, Progress, Task, Tool},
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tracing::Instrument;

use super::{
    Client,
    calling::{InFlight, Update},
};
use crate::{BoxFuture, future::guard};

pub(crate) type ProgressCallback = dyn Fn(Progress) + Send + Sync;
type TaskCallback = dyn Fn(&Task) + Send + Sync;
pub(super) type Read<T> = fn(Done) -> Result<T, CallError>;

/// A call that is made when awaited, and cancelled at the server if the future is then dropped.
#[must_use = "a call is made only when awaited"]
pub struct PendingCall<T> {
    client: Client,
    request: Request,
    /// The result, if the call need not be made.
    known: Option<Response>,
    /// The tool that the result is of, if the session cannot know.
    tool: Option<Arc<Tool>>,
    on_progress: Option<Arc<ProgressCallback>>,
    on_task: Option<Box<TaskCallback>>,
    is_traced: bool,
    read: Read<T>,
}

impl<T> PendingCall<T> {
    pub(super) fn new(client: &Client, request: Request, read: Read<T>) -> Self {
        Self {
            client: client.clone(),
            request,
            known: None,
            tool: None,
            on_progress: None,
            on_task: None,
            is_traced: false,
            read,
        }
    }

    pub(super) fn known(self, known: Option<Response>) -> Self {
        Self { known, ..self }
    }

    pub(super) fn of_tool(self, tool: Option<Arc<Tool>>) -> Self {
        Self { tool, ..self }
    }

    /// Sets how long the call may take. The clock stops while a question is being answered.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.edit(|request| request.timeout(timeout))
    }

    /// Asks for progress. The callback should not block.
    pub fn on_progress(mut self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.on_progress = Some(Arc::new(callback));
        self.edit(Request::progress)
    }

    /// Restarts the timeout on each report of progress, up to `overall` in all.
    pub fn extend_on_progress(self, overall: Duration) -> Self {
        self.edit(|request| request.extend_on_progress(overall))
    }

    /// Is told when the call becomes a task, and when that task's status changes.
    pub fn on_task(self, callback: impl Fn(&Task) + Send + Sync + 'static) -> Self {
        Self { on_task: Some(Box::new(callback)), ..self }
    }

    /// Adds an entry to the request's `_meta`.
    pub fn meta(self, key: &str, value: impl Into<Value>) -> Self {
        self.edit(|request| request.meta(key, value))
    }

    /// Sends a W3C trace context with the call.
    pub fn trace_context(self, context: TraceContext) -> Self {
        Self { is_traced: true, ..self }.edit(|request| request.trace_context(context))
    }

    /// Lets the request be sent again if its HTTP stream breaks and cannot be resumed.
    ///
    /// Reads and lists always are. A tool call may have been run by then, so by default it fails
    /// with [`CallError::Transport`] instead. Use this for a tool that is harmless to run twice.
    pub fn repeatable(self) -> Self {
        self.edit(Request::repeatable)
    }

    /// Sets how long a 2025-11-25 server should keep the call's task. A modern one decides alone.
    pub fn ttl(self, ttl: Duration) -> Self {
        self.edit(|request| request.task_ttl(ttl))
    }

    fn edit(self, edit: impl FnOnce(Request) -> Request) -> Self {
        Self { request: edit(self.request), ..self }
    }

    async fn run(self) -> Result<T, CallError> {
        let Self { client, mut request, known, tool, on_progress, on_task, is_traced, read } = self;
        if let Some(response) = known {
            return read(Done { client, response, tool, on_progress });
        }
        if let Some(current) =
            client.0.connection.callbacks.trace_context.as_ref().filter(|_| !is_traced)
            && let Some(context) = guard("the source of trace contexts", &**current).flatten()
        {
            request = request.trace_context(context);
        }

        let mut call =
            InFlight::start(client.hub(), request, on_progress.as_ref().map(Arc::downgrade));
        loop {
            match (poll_fn(|cx| call.poll_update(cx)).await, &on_progress, &on_task) {
                (Some(Update::Done(result)), ..) => {
                    return read(Done { client, response: result?, tool, on_progress });
                }
                (Some(Update::Progress(progress)), Some(callback), _) => {
                    guard("a progress callback", || callback(progress));
                }
                (Some(Update::Task(task)), _, Some(callback)) => {
                    guard("a task callback", || callback(&task));
                }
                (Some(_), ..) => {}
                (None, ..) => return Err(CallError::Cancelled),
            }
        }
    }
}

impl PendingCall<CallToolResult> {
    /// Runs the tool as a task, and still waits for its result.
    pub fn as_task(self) -> Self {
        self.edit(|request| request.task(TaskMode::Follow))
    }

    /// Keeps a modern server from turning the call into a task.
    pub fn without_task(self) -> Self {
        self.edit(|request| request.task(TaskMode::Never))
    }
}

impl PendingCall<Response> {
    /// Sets whether a raw tool call runs as a task.
    pub fn task_mode(self, mode: TaskMode) -> Self {
        self.edit(|request| request.task(mode))
    }

    /// Fetches every page of a list, and gives them as one.
    pub fn all_pages(self) -> Self {
        self.edit(Request::all_pages)
    }
}

impl<T: 'static> IntoFuture for PendingCall<T> {
    type Output = Result<T, CallError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let span = tracing::info_span!("mcp.call", method = self.request.method());
        Box::pin(self.run().instrument(span))
    }
}

impl<T> fmt::Debug for PendingCall<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingCall").field("request", &self.request).finish_non_exhaustive()
    }
}

/// A call that has its response, which is yet to be read as the caller's type.
pub(super) struct Done {
    pub(super) client: Client,
    pub(super) response: Response,
    tool: Option<Arc<Tool>>,
    pub(super) on_progress: Option<Arc<ProgressCallback>>,
}

impl Done {
    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, CallError> {
        self.checked()?.parse()
    }

    pub(super) fn tool_result(&self) -> Result<CallToolResult, CallError> {
        let result = self.response.parse()?;
        self.client.0.outputs.apply(self.tool.as_ref().or(self.response.tool()), &result)?;
        Ok(result)
    }

    /// The response, once it has been held to its tool's output schema, if there is one.
    pub(super) fn checked(&self) -> Result<&Response, CallError> {
        let has_schema = self.response.tool().is_some_and(|tool| tool.output_schema.is_some());
        if has_schema && self.response.task().is_none() {
            self.tool_result()?;
        }
        Ok(&self.response)
    }
}
