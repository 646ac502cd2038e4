//! Tells apart the ends of a task that share one reply, for whichever side asked for the task.

use crate::{
    CallError, ErrorCode, Json,
    rpc::{Body, Key},
    types::{Task, TaskStatus},
};

/// What a request about a 2025-11-25 task returned, on its way to a result or a typed error.
///
/// A client's session does this by itself. A server needs it for the tasks that its client runs.
///
/// ```
/// use mcp_proto::{CallError, RpcError, TaskReply};
///
/// let refusal = Err(CallError::Rpc(RpcError::invalid_params("no")));
/// let reply = TaskReply::Cancel(refusal.clone());
/// assert!(reply.needs_follow_up());
/// // `tasks/get` is refused as well.
/// assert_eq!(reply.resolve("a", Some(refusal)), Err(CallError::TaskNotFound("a".into())));
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub enum TaskReply {
    /// That of `tasks/get`.
    Get(Result<Json, CallError>),
    /// That of `tasks/result`.
    Result(Result<Json, CallError>),
    /// That of `tasks/cancel`.
    Cancel(Result<Json, CallError>),
}

impl TaskReply {
    /// Whether several causes share this reply, so that a `tasks/get` must tell them apart.
    pub fn needs_follow_up(&self) -> bool {
        match self {
            // For a cancelled task one SDK sends an error, and another a result with nothing in it.
            Self::Result(Ok(result)) => !has_substance(result),
            Self::Result(Err(error)) => matches!(error, CallError::Rpc(_)),
            Self::Cancel(reply) => reply.as_ref().is_err_and(is_invalid_params),
            Self::Get(_) => false,
        }
    }

    /// The request's result or its typed error, given what `tasks/get` returned if one was
    /// [needed](Self::needs_follow_up). If that explains nothing, the reply stands as it came.
    pub fn resolve(
        self,
        task_id: &str,
        follow_up: Option<Result<Json, CallError>>,
    ) -> Result<Json, CallError> {
        let status = match follow_up.map(|reply| read_task(task_id, reply)) {
            Some(Err(gone @ CallError::TaskNotFound(_))) => return Err(gone),
            task => task.and_then(Result::ok).map(|task| task.status),
        };
        let task_id = task_id.to_owned();
        match (self, status) {
            (Self::Get(Err(error)), _) if is_invalid_params(&error) => {
                Err(CallError::TaskNotFound(task_id))
            }
            (Self::Result(_), Some(TaskStatus::Cancelled)) => {
                Err(CallError::TaskCancelled(task_id))
            }
            (Self::Result(Err(CallError::Rpc(error))), Some(TaskStatus::Failed)) => {
                Err(CallError::TaskFailed { task_id, error })
            }
            (Self::Cancel(Err(_)), Some(status)) if status.is_final() => {
                Err(CallError::TaskFinished { task_id, status })
            }
            (Self::Get(reply) | Self::Result(reply) | Self::Cancel(reply), _) => reply,
        }
    }
}

/// Reads what `tasks/get` returned, in either era.
pub(crate) fn read_task(
    task_id: &str,
    reply: Result<Json, CallError>,
) -> Result<Box<Task>, CallError> {
    parse_task(&TaskReply::Get(reply).resolve(task_id, None)?)
}

/// The task in the reply that announces one. Each era has its own place for it, and servers mix
/// them up.
pub(crate) fn created_task(reply: &Body) -> Option<Json> {
    let is_flat = || reply.has(Key::TaskId) && reply.json().get("status").is_some();
    if is_flat() { Some(reply.json().clone()) } else { reply.get(Key::Task) }
}

pub(crate) fn parse_task(json: &Json) -> Result<Box<Task>, CallError> {
    // A server of both eras may write a duration under both of its names.
    let is_repeated = |key: &str| {
        matches!(key, "ttl" | "pollInterval") && json.get(&format!("{key}Ms")).is_some()
    };
    let once = |_| Json::object(|task| task.spread_raw(json, |key| !is_repeated(key))).parse();
    let nested = |error| json.get("task").map_or(Err(error), |task| task.parse());
    json.parse()
        .or_else(once)
        .or_else(nested)
        .map_err(|error| CallError::malformed("a task", error))
}

fn is_invalid_params(error: &CallError) -> bool {
    matches!(error, CallError::Rpc(error) if error.code == ErrorCode::INVALID_PARAMS)
}

fn has_substance(result: &Json) -> bool {
    let mut found = false;
    result.for_each_member(|key, _| found |= key != Key::Meta.name());
    found
}
