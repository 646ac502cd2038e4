use mcp_proto::{
    CallError,
    types::{CallToolResult, Task},
};

use super::HostedServer;
use crate::{HostError, PendingCall, TaskHandle, client::Done};

/// A [`TaskHandle`] that goes on working after a reconnection, if the server has kept the task.
#[derive(Clone, Debug)]
pub struct HostedTask {
    server: HostedServer,
    handle: TaskHandle,
}

impl HostedTask {
    pub(in crate::host) fn created(server: HostedServer, done: Done) -> Result<Self, CallError> {
        Ok(Self { server, handle: TaskHandle::created(done) })
    }

    /// The server that runs it.
    pub fn server(&self) -> &HostedServer {
        &self.server
    }

    /// The task's id, or `None` if a modern server answered directly and there is no task.
    pub fn id(&self) -> Option<&str> {
        self.handle.id()
    }

    /// The task as the server announced it.
    pub fn task(&self) -> Option<&Task> {
        self.handle.task()
    }

    /// Whether the call was over when the handle was made.
    pub fn was_finished(&self) -> bool {
        self.handle.was_finished()
    }

    /// Waits for the result, answering the task's questions meanwhile. Giving up leaves the task
    /// running, and it can be waited for again.
    pub fn result(&self) -> PendingCall<CallToolResult, HostError> {
        self.server.call(self.handle.result_call(), |_, done| done.tool_result())
    }

    /// Cancels the task, if there is one.
    pub async fn cancel(&self) -> Result<(), HostError> {
        match self.id() {
            Some(task_id) => self.server.cancel_task(task_id).await,
            None => Ok(()),
        }
    }
}
