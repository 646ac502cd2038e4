use std::time::Duration;

use super::call::Call;
use crate::{Capability, types::TaskSupport};

/// What a tool demands of its callers, and how its calls run.
/// [`ServerSession::start_tool`](crate::ServerSession::start_tool) applies it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ToolRules {
    /// What the tool's definition says, if it says anything.
    pub task_support: Option<TaskSupport>,
    /// Where the server decides, a call stays plain until its handler starts a task.
    pub defers_task: bool,
    /// What a caller must have declared.
    pub needs: Vec<Capability>,
    /// Its calls are replayed instead of parked. That needs the `replay` feature, and keys.
    pub replays: bool,
    /// How long its tasks are kept once they have ended, in place of
    /// [`Limits::default_task_ttl`](crate::Limits).
    pub task_ttl: Option<Duration>,
    /// Its tasks keep all that another [replica](crate::ServerConfig::replica) needs to
    /// [resume](crate::ServerSession::resume) them. Such a task is never deferred.
    pub resumable: bool,
}

impl ToolRules {
    /// Whether any of them bears on `call`. If none does, its handler can start without the session.
    pub fn bear_on(&self, call: &Call) -> bool {
        self.replays
            || self.task_ttl.is_some()
            || !self.needs.is_empty()
            || self.support_at_start(call.wants_task()).is_some()
    }

    /// The `taskSupport` to apply before the handler starts, if there is a decision to make then.
    pub(super) fn support_at_start(&self, wants_task: bool) -> Option<&TaskSupport> {
        let support = self.task_support.as_ref().unwrap_or(&TaskSupport::Forbidden);
        let is_deferred = self.defers_task && !self.resumable;
        (wants_task || (*support != TaskSupport::Forbidden && !is_deferred)).then_some(support)
    }
}

/// When a tool's handler may start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum ToolStart {
    /// At once.
    Now,
    /// On [`ServerEvent::TaskStored`](crate::ServerEvent::TaskStored), unless the call ends first.
    /// If its task cannot be stored the caller is told to try again, so nothing may have run.
    OnceStored,
}
