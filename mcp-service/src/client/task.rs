use std::{fmt, sync::Arc};

use mcp_proto::{
    CallError, Response,
    types::{CallToolResult, GetTaskResult, Task, Tool},
};

use super::{
    Client, PendingCall,
    call::{Call, Done, ProgressCallback},
    callbacks::Answerer,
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
    state: State,
    tool: Option<Arc<Tool>>,
    /// A 2025-11-25 task's progress goes on coming for as long as this is held.
    _on_progress: Option<Arc<ProgressCallback>>,
    on_question: Option<Answerer>,
}

#[derive(Clone)]
enum State {
    Started { task_id: String, created: Option<Box<Task>> },
    AnsweredDirectly(Response),
}

impl TaskHandle {
    pub(crate) fn created(
        Done { client, response, on_progress, on_question, .. }: Done,
    ) -> Result<Self, CallError> {
        let Some(task) = response.task() else {
            return Ok(Self {
                client,
                state: State::AnsweredDirectly(response),
                tool: None,
                _on_progress: None,
                on_question: None,
            });
        };
        let task_id = task.task_id.clone();
        Ok(Self {
            client,
            state: State::Started { task_id, created: Some(Box::new(task.clone())) },
            tool: response.tool().cloned(),
            _on_progress: on_progress,
            on_question,
        })
    }

    pub(super) fn attached(client: &Client, task_id: String) -> Self {
        Self {
            client: client.clone(),
            state: State::Started { task_id, created: None },
            tool: None,
            _on_progress: None,
            on_question: None,
        }
    }

    /// Says which tool an attached task runs, so that its result can be held to the output schema.
    #[must_use]
    pub fn for_tool(self, tool: Tool) -> Self {
        Self { tool: Some(Arc::new(tool)), ..self }
    }

    /// The task's id, or `None` if a modern server answered directly and there is no task.
    pub fn id(&self) -> Option<&str> {
        match &self.state {
            State::Started { task_id, .. } => Some(task_id),
            State::AnsweredDirectly(_) => None,
        }
    }

    /// The task as the server announced it, if this handle saw that.
    pub fn task(&self) -> Option<&Task> {
        match &self.state {
            State::Started { created, .. } => created.as_deref(),
            State::AnsweredDirectly(_) => None,
        }
    }

    /// Whether the call was over when the handle was made. [`Client::get_task`] has later news.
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
            Some(task_id) => self.client.cancel_task(task_id).await,
            None => Ok(()),
        }
    }

    pub(crate) fn result_call(&self) -> Call {
        let mut call = Call::of(&GetTaskResult::new(self.id().unwrap_or_default()));
        call.tool.clone_from(&self.tool);
        call.on_question.clone_from(&self.on_question);
        if let State::AnsweredDirectly(response) = &self.state {
            call.known = Some(response.clone());
        }
        call
    }
}

impl fmt::Debug for TaskHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskHandle").field("id", &self.id()).finish_non_exhaustive()
    }
}
