//! The server's tasks that calls are following, and those that a later call may follow.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use smallvec::SmallVec;

use self::{detached::DetachedTasks, following::Follower, probes::Probes};
use super::{effect::Effect, event::ClientEvent, link::Out};
use crate::{
    CallError, CallId, Capability, Json, RpcError,
    collections::{IdMap, Timers, earliest},
    dialect::TaskStyle,
    follower::{TaskQuery, read_task},
    types::{GetTaskResult, Progress, Task, Tool},
};

mod detached;
mod following;
mod probes;

#[derive(Debug, Default)]
pub(super) struct Tasks {
    by_call: IdMap<CallId, Box<Follower>>,
    /// The calls that get each task's questions, progress and status, oldest first.
    by_task: BTreeMap<String, SmallVec<[CallId; 1]>>,
    /// When each follower next asks about its task.
    polls: Timers<CallId>,
    probes: Probes,
    pub(super) detached: DetachedTasks,
}

impl Tasks {
    /// Follows the task that `call` has created.
    pub(super) fn follow(&mut self, out: &mut Out<'_>, call: CallId, task: &Task) {
        out.effects.push(Effect::Renew(call, Duration::ZERO));
        let follower = Follower::new(out, call, task.task_id.clone(), true);
        self.add(out, follower, Some(task));
        self.step(out, call, |follower, out| Ok(follower.begin(out, task)));
    }

    /// Follows a task that exists already. Returns the tool that it runs, if that is known.
    pub(super) fn attach(
        &mut self,
        out: &mut Out<'_>,
        call: CallId,
        GetTaskResult { task_id, .. }: GetTaskResult,
    ) -> Result<Option<Arc<Tool>>, CallError> {
        out.link.require_tasks(Capability::Tasks)?;
        let tool = self.detached.tool(&task_id);
        let mut follower = Follower::new(out, call, task_id, false);
        follower.send_query(out);
        self.add(out, follower, None);
        Ok(tool)
    }

    /// Finds out why `tasks/cancel` was refused. The task's questions and progress are not for
    /// such a call, so it stays out of `by_task`.
    pub(super) fn explain_refusal(
        &mut self,
        out: &mut Out<'_>,
        call: CallId,
        task_id: String,
        refusal: RpcError,
    ) {
        self.by_call.insert(call, Follower::querying(call, task_id, TaskQuery::Cancel));
        self.handle_reply(out, call, Err(CallError::Rpc(refusal)));
    }

    pub(super) fn followers(&self, task_id: &str) -> SmallVec<[CallId; 1]> {
        self.by_task.get(task_id).cloned().unwrap_or_default()
    }

    /// Takes the reply to a `tasks/get` or a `tasks/result`.
    pub(super) fn handle_reply(
        &mut self,
        out: &mut Out<'_>,
        call: CallId,
        reply: Result<Json, CallError>,
    ) {
        self.step(out, call, |follower, out| follower.handle_reply(out, reply));
    }

    pub(super) fn handle_probed(
        &mut self,
        out: &mut Out<'_>,
        call: CallId,
        reply: Result<Json, CallError>,
    ) {
        let Some(follower) = self.by_call.get_mut(&call) else { return };
        let task = read_task(&follower.task_id, reply);
        if let Ok(task) = &task {
            follower.end_outage();
            follower.report(out, task);
        }
        self.probes.handle_reply(out, call, &task);
    }

    /// Takes the reply to the `tasks/update` with the id `request`.
    pub(super) fn handle_updated(
        &mut self,
        out: &mut Out<'_>,
        call: CallId,
        request: i64,
        error: Option<CallError>,
    ) {
        self.step(out, call, |follower, out| {
            follower.handle_updated(out.wire.now, request, error).map(|()| None)
        });
    }

    /// Takes a status notification.
    pub(super) fn handle_status(&mut self, out: &mut Out<'_>, task: &Task) {
        if task.status.is_final() {
            self.detached.retire_token(&task.task_id);
        }
        for call in self.followers(&task.task_id) {
            self.step(out, call, |follower, out| follower.handle_status(out, task).map(|()| None));
        }
    }

    /// Reports the progress of the detached task that has `token`, and returns its followers.
    pub(super) fn report_progress(
        &self,
        out: &mut Out<'_>,
        token: i64,
        progress: &Progress,
    ) -> SmallVec<[CallId; 1]> {
        let Some(task_id) = self.detached.with_token(token) else { return SmallVec::new() };
        let event =
            ClientEvent::TaskProgress { task_id: task_id.into(), progress: progress.clone() };
        out.effects.emit_lossy(event);
        self.followers(task_id)
    }

    pub(super) fn answer(&mut self, out: &mut Out<'_>, call: CallId, key: &str, answer: &Json) {
        if let Some(follower) = self.by_call.get_mut(&call) {
            follower.answer(out, key, answer);
        }
    }

    /// Stops following for a call that has ended in `error`.
    pub(super) fn end_call(&mut self, out: &mut Out<'_>, call: CallId, error: Option<&CallError>) {
        let Some(follower) = self.by_call.remove(&call) else { return };
        self.polls.clear(&call);
        self.probes.end_call(out, call);
        if let Some(calls) = self.by_task.get_mut(&follower.task_id) {
            calls.retain(|other| *other != call);
            if calls.is_empty() {
                self.by_task.remove(&follower.task_id);
            }
        }
        if follower.task_has_ended {
            self.detached.retire_token(&follower.task_id);
        }
        follower.stop(out, error);
    }

    pub(super) fn handle_timeout(&mut self, out: &mut Out<'_>) {
        while let Some(call) = self.polls.pop_due(out.wire.now.mono) {
            if let Some(follower) = self.by_call.get_mut(&call) {
                follower.send_query(out);
            }
        }
        while let Some(call) = self.probes.due.pop_due(out.wire.now.mono) {
            if let Some(follower) = self.by_call.get(&call) {
                self.probes.send(out, call, &follower.task_id);
            }
        }
    }

    pub(super) fn poll_timeout(&self) -> Option<Duration> {
        earliest([self.polls.next(), self.probes.due.next()])
    }

    #[cfg(feature = "testing")]
    pub(super) fn is_empty(&self) -> bool {
        self.by_call.is_empty() && self.by_task.is_empty()
    }

    fn add(&mut self, out: &mut Out<'_>, follower: Box<Follower>, task: Option<&Task>) {
        if out.link.dialect.tasks == TaskStyle::Requested {
            self.probes.schedule(out, follower.call, task);
        }
        self.by_task.entry(follower.task_id.clone()).or_default().push(follower.call);
        self.by_call.insert(follower.call, follower);
    }

    /// `act` returns the pause before the follower's next query, if it wants one.
    fn step(
        &mut self,
        out: &mut Out<'_>,
        call: CallId,
        act: impl FnOnce(&mut Follower, &mut Out<'_>) -> Result<Option<Duration>, CallError>,
    ) {
        let Some(follower) = self.by_call.get_mut(&call) else { return };
        match act(follower, out) {
            Ok(Some(pause)) => {
                self.polls.set(call, out.wire.now.after(pause));
                out.effects.push(Effect::Renew(call, pause));
            }
            Ok(None) => {}
            Err(error) => out.effects.finish(call, Err(error)),
        }
    }
}
