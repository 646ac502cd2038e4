//! What either role needs for a task that its peer runs: reading the replies about the task, and
//! cancelling one that nobody waits for any more.

use std::time::Duration;

use crate::{
    CallError, ErrorCode, Json, Method, RpcError,
    collections::{Shrink, Timers},
    dialect::TaskStyle,
    rpc::{Body, Key},
    types::{CancelTask, GetTask, GetTaskResult, Task, TaskStatus},
    wire::Wire,
};

/// A request about a task, on its way to a result or a typed error.
///
/// In 2025-11-25 one error code stands for a task that is unknown, cancelled, failed or finished.
/// Such a reply is kept here while a follow-up `tasks/get` tells the causes apart.
#[derive(Clone, Debug)]
pub(crate) enum TaskQuery {
    Get,
    Result,
    Cancel,
    /// The follow-up to this reply to `tasks/result`.
    AfterResult(Result<Json, RpcError>),
    /// The follow-up to this refusal of `tasks/cancel`.
    AfterCancel(RpcError),
}

impl TaskQuery {
    /// The query that a request is, if it is one.
    pub(crate) fn of(method: &str) -> Option<Self> {
        [Self::Get, Self::Result, Self::Cancel].into_iter().find(|query| query.method() == method)
    }

    /// The request to send. Its only parameter is the task's id.
    pub(crate) fn method(&self) -> &'static str {
        match self {
            Self::Result => GetTaskResult::NAME,
            Self::Cancel => CancelTask::NAME,
            Self::Get | Self::AfterResult(_) | Self::AfterCancel(_) => GetTask::NAME,
        }
    }

    /// Takes the reply to [`Self::method`], and returns the outcome. `None` means that the query
    /// has become a follow-up, whose method must now be sent. A follow-up always has an outcome.
    pub(crate) fn read(
        &mut self,
        task_id: &str,
        reply: Result<Json, CallError>,
    ) -> Option<Result<Json, CallError>> {
        *self = match (&*self, reply) {
            // For a cancelled task one SDK sends an error, and another a result with nothing in it.
            (Self::Result, Ok(result)) if is_empty(&result) => Self::AfterResult(Ok(result)),
            (Self::Result, Err(CallError::Rpc(error))) => Self::AfterResult(Err(error)),
            (Self::Cancel, Err(CallError::Rpc(error))) if is_invalid_params(&error) => {
                Self::AfterCancel(error)
            }
            (Self::Result | Self::Cancel, reply) => return Some(reply),
            (Self::Get, reply) => return Some(reply.map_err(|error| not_found(task_id, error))),
            (Self::AfterResult(first), reply) => {
                return Some(explain_result(first.clone(), task_id, read_task(task_id, reply)));
            }
            (Self::AfterCancel(first), reply) => {
                return Some(Err(explain_cancel(
                    first.clone(),
                    task_id,
                    read_task(task_id, reply),
                )));
            }
        };
        None
    }
}

/// If the task's state explains nothing, the first reply stands as it came.
fn explain_result(
    first: Result<Json, RpcError>,
    task_id: &str,
    task: Result<Box<Task>, CallError>,
) -> Result<Json, CallError> {
    let task_id = task_id.to_owned();
    match (first, task.map(|task| task.status)) {
        (_, Err(gone @ CallError::TaskNotFound(_))) => Err(gone),
        (_, Ok(TaskStatus::Cancelled)) => Err(CallError::TaskCancelled(task_id)),
        (Err(error), Ok(TaskStatus::Failed)) => Err(CallError::TaskFailed { task_id, error }),
        (first, _) => first.map_err(CallError::Rpc),
    }
}

fn explain_cancel(first: RpcError, task_id: &str, task: Result<Box<Task>, CallError>) -> CallError {
    match task.map(|task| task.status) {
        Err(gone @ CallError::TaskNotFound(_)) => gone,
        Ok(status) if status.is_final() => {
            CallError::TaskFinished { task_id: task_id.to_owned(), status }
        }
        _ => CallError::Rpc(first),
    }
}

/// Requests that we have given up on, but that may still create a task.
///
/// Only `tasks/cancel` stops a task, and it needs the id that the response will bring.
#[derive(Debug, Default)]
pub(crate) struct Orphans(Timers<i64>);

impl Orphans {
    /// Waits for the response to `request` until `deadline`. Beyond `max_waiting` requests, the one
    /// that would expire first is forgotten, and returned. Its task is left to expire.
    pub(crate) fn add(&mut self, wire: &Wire, request: i64, deadline: Duration) -> Option<i64> {
        self.0.set(request, deadline);
        self.0.pop_excess(wire.now.mono, wire.settings.limits.max_waiting)
    }

    /// Takes the response to any request, with `None` for an error. If the request was an orphan
    /// and has created a task, returns the `tasks/cancel` to send.
    pub(crate) fn handle_response(
        &mut self,
        request: i64,
        result: Option<&Body>,
        style: TaskStyle,
    ) -> Option<CancelTask> {
        if !self.0.clear(&request) {
            return None;
        }
        // In the extension a plain result may look like a task, so only its type says what it is.
        let is_task = |result: &&Body| {
            style == TaskStyle::Requested
                || result.text(Key::ResultType).is_some_and(|kind| kind == "task")
        };
        let task = parse_task(&created_task(result.filter(is_task)?)?).ok()?;
        Some(CancelTask::new(task.task_id))
    }

    pub(crate) fn contains(&self, request: i64) -> bool {
        self.0.contains(&request)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.next().is_none()
    }

    pub(crate) fn poll_timeout(&self) -> Option<Duration> {
        self.0.next()
    }

    /// Forgets a request whose deadline has passed, and returns it.
    pub(crate) fn pop_expired(&mut self, wire: &Wire) -> Option<i64> {
        self.0.pop_due(wire.now.mono)
    }
}

impl Shrink for Orphans {
    fn shrink(&mut self) {
        self.0.shrink();
    }
}

/// Reads what `tasks/get` returned, in either era.
pub(crate) fn read_task(
    task_id: &str,
    reply: Result<Json, CallError>,
) -> Result<Box<Task>, CallError> {
    parse_task(&reply.map_err(|error| not_found(task_id, error))?)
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

/// For a request whose only parameter is a task's id, "invalid params" can mean nothing else.
pub(crate) fn not_found(task_id: &str, error: CallError) -> CallError {
    match error {
        CallError::Rpc(error) if is_invalid_params(&error) => {
            CallError::TaskNotFound(task_id.to_owned())
        }
        other => other,
    }
}

fn is_invalid_params(error: &RpcError) -> bool {
    error.code == ErrorCode::INVALID_PARAMS
}

fn is_empty(result: &Json) -> bool {
    let mut is_empty = true;
    result.for_each_member(|key, _| is_empty &= key == Key::Meta.name());
    is_empty
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn replies_about_a_task_resolve_to_typed_errors() {
        use CallError::*;
        use TaskQuery::{Cancel, Get, Result};
        let no = || RpcError::invalid_params("no");
        let refused = || Err(Rpc(no()));
        let task = |status| Some(Ok(json!({ "taskId": "a", "status": status }).into()));
        let yes = || Ok(Json::from(json!({ "action": "accept" })));

        let (gone, cancelled) = (Err(TaskNotFound("a".into())), Err(TaskCancelled("a".into())));
        let failed = Err(TaskFailed { task_id: "a".into(), error: no() });
        let finished = Err(TaskFinished { task_id: "a".into(), status: TaskStatus::Failed });
        for (mut query, reply, follow_up, expected) in [
            (Get, refused(), None, gone.clone()),
            (Result, refused(), Some(refused()), gone.clone()),
            (Cancel, refused(), Some(refused()), gone),
            (Result, refused(), task("cancelled"), cancelled.clone()),
            (Result, Ok(Json::default()), task("cancelled"), cancelled),
            (Result, yes(), None, yes()),
            (Result, Err(Cancelled), None, Err(Cancelled)),
            (Result, refused(), task("failed"), failed),
            (Cancel, refused(), task("working"), refused()),
            (Cancel, refused(), task("failed"), finished),
        ] {
            let mut outcome = query.read("a", reply);
            if let Some(follow_up) = follow_up {
                assert_eq!((outcome, query.method()), (None, GetTask::NAME));
                outcome = query.read("a", follow_up);
            }
            assert_eq!(outcome, Some(expected));
        }
    }
}
