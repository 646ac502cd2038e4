use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    EmptyResult, Millis,
    lenient::{or_default, respelled},
};
use crate::{Json, RpcError};

methods! {
    GetTask = "tasks/get" -> Task;
    GetTaskResult = "tasks/result" -> Json;
    UpdateTask = "tasks/update" -> EmptyResult;
    CancelTask = "tasks/cancel" -> EmptyResult;
    ListTasks = "tasks/list" -> ListTasksResult;
}
notifications! {
    TaskStatusChanged = "notifications/tasks/status";
    TaskChanged = "notifications/tasks";
}

wire! {
    /// A task's state. It reads both dialects, and is written in that of 2025-11-25.
    pub struct Task: meta {
        /// The task's id.
        #[serde(deserialize_with = "respelled")]
        task_id: String,
        /// Where it stands.
        status: TaskStatus,
        /// When it was made, in ISO 8601.
        #[serde(default, deserialize_with = "or_default")]
        created_at: String,
        /// When it last changed, in ISO 8601.
        #[serde(default, deserialize_with = "or_default")]
        last_updated_at: String,
        /// How long it is kept from its creation; `None` for no limit.
        #[serde(default, alias = "ttlMs", deserialize_with = "or_default")]
        ttl: Option<Millis>,
    } decorative {
        /// More on its status, for a person.
        status_message: String,
        /// How long to wait between polls.
        #[serde(alias = "pollIntervalMs")]
        poll_interval: Millis,
    } optional {
        /// A modern task's open questions: an object of [`InputRequest`](super::InputRequest)s.
        input_requests: Json,
        /// A completed modern task's result.
        result: Json,
        /// A failed modern task's error.
        #[serde(deserialize_with = "or_default")]
        error: RpcError,
    }

    /// Asks for a 2025-11-25 request to run as a task.
    #[derive(Default)]
    pub struct TaskParams {} optional {
        /// How long to keep the task.
        #[serde(deserialize_with = "respelled")]
        ttl: Millis,
    }

    /// The reply to a 2025-11-25 request that runs as a task.
    pub struct CreateTaskResult: meta {
        /// The new task.
        task: Task,
    }

    /// `tasks/get`: reads a task's state.
    pub struct GetTask: meta {
        /// The task's id.
        task_id: String,
    }

    /// `tasks/result`: waits for a 2025-11-25 task, and lets its questions through.
    ///
    /// With a modern server a client session polls the task in its place.
    pub struct GetTaskResult: meta {
        /// The task's id.
        task_id: String,
    }

    /// `tasks/update`: answers a modern task's questions.
    pub struct UpdateTask: meta {
        /// The task's id.
        task_id: String,
        /// An object of answers by key.
        input_responses: Json,
    }

    /// `tasks/cancel`: stops a task.
    pub struct CancelTask: meta {
        /// The task's id.
        task_id: String,
    }

    /// `tasks/list`: one page of the 2025-11-25 tasks that the caller may see.
    #[derive(Default)]
    pub struct ListTasks: meta {} optional {
        /// The `next_cursor` of the page before.
        cursor: String,
    }

    /// The result of [`ListTasks`].
    pub struct ListTasksResult: meta {
        /// This page's tasks.
        tasks: Vec<Task>,
    } optional {
        /// Where the next page starts, if there is one.
        next_cursor: String,
    }
}

/// `notifications/tasks/status`: a 2025-11-25 task has changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskStatusChanged(pub Task);

/// `notifications/tasks`: a modern task that the client listens to has changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskChanged(pub Task);

/// Where a task stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TaskStatus {
    /// It is running.
    Working,
    /// It waits for an answer.
    InputRequired,
    /// It has its result.
    Completed,
    /// It ended in an error. In 2025-11-25 that includes a result with `isError`.
    Failed,
    /// It was cancelled.
    #[serde(alias = "canceled")]
    Cancelled,
}

impl TaskStatus {
    /// Whether the task will never change again.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Working | Self::InputRequired)
    }
}

impl fmt::Display for TaskStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
