//! What a call that ended on creating its task knew, for whichever call waits for that task.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use crate::{
    collections::{IdMap, Timers},
    types::{Task, Tool},
    wire::Wire,
};

#[derive(Debug, Default)]
pub(in crate::client) struct DetachedTasks {
    by_id: BTreeMap<String, Detached>,
    by_token: IdMap<i64, String>,
    expiry: Timers<String>,
}

#[derive(Debug)]
struct Detached {
    tool: Option<Arc<Tool>>,
    token: Option<i64>,
}

impl DetachedTasks {
    /// Also forgets the tasks that have expired, and any beyond `max_waiting`.
    pub(in crate::client) fn add(
        &mut self,
        wire: &Wire,
        task: &Task,
        tool: Option<Arc<Tool>>,
        token: Option<i64>,
    ) {
        let (limits, task_id) = (&wire.settings.limits, &task.task_id);
        // A task may work for longer than its TTL, and reports progress all the while.
        let ttl = task.ttl.filter(|_| token.is_none()).map_or(limits.max_task_ttl, Duration::from);
        self.retire_token(task_id);
        self.by_token.extend(token.map(|token| (token, task_id.clone())));
        self.by_id.insert(task_id.clone(), Detached { tool, token });
        self.expiry.set(task_id.clone(), wire.now.after(ttl));
        while let Some(old) = self.expiry.pop_excess(wire.now.mono, limits.max_waiting) {
            self.retire_token(&old);
            self.by_id.remove(&old);
        }
    }

    pub(super) fn tool(&self, task_id: &str) -> Option<Arc<Tool>> {
        self.by_id.get(task_id)?.tool.clone()
    }

    pub(super) fn with_token(&self, token: i64) -> Option<&str> {
        self.by_token.get(&token).map(String::as_str)
    }

    /// A progress token dies with its task.
    pub(super) fn retire_token(&mut self, task_id: &str) {
        if let Some(token) = self.by_id.get_mut(task_id).and_then(|task| task.token.take()) {
            self.by_token.remove(&token);
        }
    }
}
