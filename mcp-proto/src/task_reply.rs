//! Tells apart the ends of a task that share one reply, for whichever side asked for the task.

use crate::{CallError, Json, follower::TaskQuery};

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
        let (mut query, reply) = self.clone().split();
        query.read("", reply).is_none()
    }

    /// The request's result or its typed error, given what `tasks/get` returned if one was
    /// [needed](Self::needs_follow_up). If that explains nothing, the reply stands as it came.
    pub fn resolve(
        self,
        task_id: &str,
        follow_up: Option<Result<Json, CallError>>,
    ) -> Result<Json, CallError> {
        let (mut query, reply) = self.split();
        let outcome = query.read(task_id, reply.clone());
        outcome.or_else(|| query.read(task_id, follow_up?)).unwrap_or(reply)
    }

    fn split(self) -> (TaskQuery, Result<Json, CallError>) {
        match self {
            Self::Get(reply) => (TaskQuery::Get, reply),
            Self::Result(reply) => (TaskQuery::Result, reply),
            Self::Cancel(reply) => (TaskQuery::Cancel, reply),
        }
    }
}
