use std::{fmt, sync::Arc};

use mcp_proto::{
    CallError, Response, TraceContext,
    types::{CallToolResult, CancelTask, GetTaskResult, Task, Tool},
};

use super::{
    Client, PendingCall,
    call::{Call, Done},
    callbacks::{Answerer, ProgressCallback},
};

/// A tool call that runs as a task. Dropping the handle leaves the task running.
///
/// ```
/// # async fn run(client: mcp_service::Client) -> Result<(), mcp_service::CallError> {
/// let task = client.call_tool_as_task("build", ()).await?;
/// println!("started {:?}", task.id());
/// let result = task.result().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct TaskHandle {
    client: Client,
    origin: Origin,
    tool: Option<Arc<Tool>>,
    /// A 2025-11-25 task's progress goes on coming for as long as this is held.
    _on_progress: Option<Arc<ProgressCallback>>,
    on_question: Option<Answerer>,
    /// That of the call which started the task.
    trace: Option<Box<TraceContext>>,
}

#[derive(Clone)]
pub(super) enum Origin {
    Created(Box<Task>),
    Attached { task_id: String },
    AnsweredDirectly(Response),
}

impl TaskHandle {
    pub(crate) fn created(Done { client, response, trace, callbacks, .. }: Done) -> Self {
        let Some(task) = response.task() else {
            return Self::new(client, Origin::AnsweredDirectly(response));
        };
        Self {
            tool: response.tool().cloned(),
            _on_progress: callbacks.on_progress,
            on_question: callbacks.on_question,
            trace,
            ..Self::new(client, Origin::Created(Box::new(task.clone())))
        }
    }

    pub(super) fn new(client: Client, origin: Origin) -> Self {
        Self { client, origin, tool: None, _on_progress: None, on_question: None, trace: None }
    }

    /// Says which tool an attached task runs, so that its result can be held to the output schema.
    #[must_use]
    pub fn for_tool(self, tool: Tool) -> Self {
        Self { tool: Some(Arc::new(tool)), ..self }
    }

    /// The task's id, or `None` if a modern server answered directly and there is no task.
    pub fn id(&self) -> Option<&str> {
        match &self.origin {
            Origin::Created(task) => Some(&task.task_id),
            Origin::Attached { task_id } => Some(task_id),
            Origin::AnsweredDirectly(_) => None,
        }
    }

    /// The task as the server announced it, if this handle saw that.
    pub fn task(&self) -> Option<&Task> {
        if let Origin::Created(task) = &self.origin { Some(task) } else { None }
    }

    /// Whether the call was over when the handle was made. [`Client::get_task`] has its latest state.
    pub fn was_finished(&self) -> bool {
        self.id().is_none() || self.task().is_some_and(|task| task.status.is_final())
    }

    /// Waits for the result, answering the task's questions meanwhile. Giving up leaves the task
    /// running, and it can be waited for again.
    pub fn result(&self) -> PendingCall<CallToolResult> {
        self.client.call(self.result_call(), |done| done.tool_result())
    }

    /// Cancels the task, if there is one.
    pub async fn cancel(&self) -> Result<(), CallError> {
        match self.id() {
            Some(task_id) => {
                self.client.call(self.traced(Call::of(&CancelTask::new(task_id))), |_| Ok(())).await
            }
            None => Ok(()),
        }
    }

    pub(crate) fn result_call(&self) -> Call {
        let mut call = self.traced(Call::of(&GetTaskResult::new(self.id().unwrap_or_default())));
        call.tool.clone_from(&self.tool);
        call.callbacks.on_question.clone_from(&self.on_question);
        if let Origin::AnsweredDirectly(response) = &self.origin {
            call.known = Some(response.clone());
        }
        call
    }

    fn traced(&self, call: Call) -> Call {
        self.trace.as_deref().cloned().into_iter().fold(call, Call::traced)
    }
}

impl fmt::Debug for TaskHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskHandle").field("id", &self.id()).finish_non_exhaustive()
    }
}
