//! Follows a task to its result: by `tasks/result` in 2025-11-25, and by polling in the extension.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::{
    ClientEvent, ClientSession, Purpose, Response, TaskMode, Timer, Token,
    calls::Step,
    inputs::Source,
    streams::{MAX_REPEATS_IN_OUTAGE, is_outage},
};
use crate::{
    CallError, CallId, Capability, Json, Peer, RpcError, TaskReply,
    collections::Timers,
    follower::{created_task, parse_task, read_task},
    rpc::{Body, Key},
    types::*,
};

/// Keeps a server that asks for no pause between polls from spinning us.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Debug, Default)]
pub(super) struct Tasks {
    followers: BTreeMap<String, Vec<CallId>>,
    /// What a detached call knew, for whichever call waits for its task.
    detached: BTreeMap<String, Detached>,
    expiry: Timers<String>,
}

#[derive(Debug)]
struct Detached {
    tool: Option<Arc<Tool>>,
    token: Option<i64>,
}

impl Tasks {
    pub(super) fn followers(&self, task_id: &str) -> Vec<CallId> {
        self.followers.get(task_id).cloned().unwrap_or_default()
    }

    #[cfg(feature = "testing")]
    pub(super) fn has_followers(&self) -> bool {
        !self.followers.is_empty()
    }
}

#[derive(Debug)]
pub(super) struct Follow {
    task_id: String,
    /// The call created the task, and must cancel it if it gives up.
    owned: bool,
    /// The keys of the questions that have been put to the application.
    asked: BTreeSet<String>,
    last: Option<(TaskStatus, Option<String>)>,
    doubt: Option<Doubt>,
    updates: Vec<Update>,
}

/// An answer that the server has not yet acknowledged. Sending it twice does no harm.
#[derive(Debug)]
struct Update {
    answers: Json,
    /// The request that carries it. Without one it goes with the next poll.
    wire: Option<i64>,
    failures: u32,
}

impl Follow {
    fn new(task_id: String, owned: bool) -> Box<Self> {
        Box::new(Self {
            task_id,
            owned,
            asked: BTreeSet::new(),
            last: None,
            doubt: None,
            updates: Vec::new(),
        })
    }
}

/// A reply that several causes share. The next `tasks/get` tells them apart.
#[derive(Debug)]
enum Doubt {
    Reply(TaskReply),
    Update(RpcError),
}

impl ClientSession {
    pub(super) fn task_created(
        &mut self,
        call: CallId,
        json: Json,
    ) -> Result<Option<Response>, CallError> {
        let task = parse_task(&json)?;
        let Some(outgoing) = self.calls.get(call.0) else { return Ok(None) };
        if outgoing.request.task == TaskMode::Detach {
            let token = outgoing.token.filter(|_| !self.is_modern());
            self.remember_task(&task, Detached { tool: outgoing.tool.clone(), token });
            return Ok(Some(Response { task: Some(task), ..Response::new(json) }));
        }

        self.follow(call, task.task_id.clone(), true);
        self.report_task(call, &task);
        match (self.is_modern(), task.status) {
            (true, TaskStatus::Working) => self.schedule_poll(call, &task),
            _ => self.ask_after_task(call),
        }
        Ok(None)
    }

    /// Starts a call that waits for a task which exists already.
    pub(super) fn attach(&mut self, call: CallId, server: &Peer) -> Result<(), CallError> {
        let GetTaskResult { task_id, .. } = self.params_of(call)?;
        match server.revision.is_modern() {
            true => server.require(Capability::TasksExtension)?,
            false if Capability::Tasks.exists_in(server.revision) => {
                server.require(Capability::Tasks)?
            }
            false => return Err(CallError::not_in(server.revision, "tasks")),
        }
        if let Some((outgoing, detached)) =
            self.calls.get_mut(call.0).zip(self.tasks.detached.get(&task_id))
        {
            outgoing.tool.clone_from(&detached.tool);
        }
        self.follow(call, task_id, false);
        self.ask_after_task(call);
        Ok(())
    }

    pub(super) fn ask_after_task(&mut self, call: CallId) {
        self.send_updates(call);
        let (modern, purpose) = (self.is_modern(), Some(Purpose::Step(call)));
        let Some(follow) = self.follow_of(call) else { return };
        let task_id = follow.task_id.clone();
        match modern || follow.doubt.is_some() {
            true => self.send(purpose, &GetTask::new(task_id)),
            false => self.send(purpose, &GetTaskResult::new(task_id)),
        }
    }

    pub(super) fn diagnose_cancellation(&mut self, call: CallId, task_id: String, error: RpcError) {
        // It is no follower: the task's questions and progress are not for it.
        if let Some(outgoing) = self.calls.get_mut(call.0) {
            outgoing.step = Step::Following(Follow::new(task_id, false));
        }
        self.diagnose(call, TaskReply::Cancel(Err(CallError::Rpc(error))));
    }

    /// The answer may have been bad, or the task may have ended or expired since it asked.
    pub(super) fn update_refused(&mut self, call: CallId, error: RpcError) {
        if let Some(follow) = self.follow_of(call) {
            follow.doubt = Some(Doubt::Update(error));
        }
    }

    pub(super) fn task_replied(
        &mut self,
        call: CallId,
        result: Result<Body, CallError>,
    ) -> Result<Option<Response>, CallError> {
        let modern = self.is_modern();
        let Some(follow) = self.follow_of(call) else { return Ok(None) };
        let result = match result {
            Ok(_) | Err(CallError::Rpc(_)) => result.map(Body::into_json),
            Err(error) => return Err(error),
        };
        let (task_id, doubt) = (follow.task_id.clone(), follow.doubt.take());

        if !modern && doubt.is_none() {
            let reply = TaskReply::Result(result);
            if reply.needs_follow_up() {
                self.diagnose(call, reply);
                return Ok(None);
            }
            self.task_ended(call);
            return reply.resolve(&task_id, None).map(Response::new).map(Some);
        }

        let task = read_task(&task_id, result.clone());
        let is_over = match &task {
            Ok(task) => task.status.is_final(),
            Err(error) => matches!(error, CallError::TaskNotFound(_)),
        };
        if is_over {
            self.task_ended(call);
        }
        match doubt {
            Some(Doubt::Reply(reply)) => {
                reply.resolve(&task_id, Some(result)).map(Response::new).map(Some)
            }
            Some(Doubt::Update(error)) if !is_over => Err(CallError::Rpc(error)),
            Some(Doubt::Update(_)) | None => {
                let task = task?;
                self.schedule_poll(call, &task);
                self.task_seen(call, &task)
            }
        }
    }

    /// A status notification. A modern one says all that a poll would.
    pub(super) fn task_pushed(&mut self, task: &Task) {
        if task.status.is_final() {
            self.retire_token(&task.task_id);
        }
        for call in self.tasks.followers(&task.task_id) {
            if !self.is_modern() {
                self.report_task(call, task);
            } else if let Some(result) = self.task_seen(call, task).transpose() {
                self.finish(call, result);
            }
        }
    }

    pub(super) fn task_answered(&mut self, call: CallId, key: &str, answer: &Json) {
        let Some(follow) = self.follow_of(call) else { return };
        let answers = Json::object(|answers| answers.entry(key, answer));
        follow.updates.push(Update { answers, wire: None, failures: 0 });
        self.send_updates(call);
    }

    /// Returns whether the request was an answer that will be sent again.
    pub(super) fn update_settled(
        &mut self,
        call: CallId,
        wire: i64,
        error: Option<&CallError>,
    ) -> bool {
        let Some(Follow { updates, .. }) = self.follow_of(call) else { return false };
        let Some(at) = updates.iter().position(|it| it.wire == Some(wire)) else { return false };
        let Update { answers, failures, .. } = updates.remove(at);
        let may_pass =
            error.is_some_and(|it| is_outage(it, true) || matches!(it, CallError::Transport(_)));
        let repeats = may_pass && failures < MAX_REPEATS_IN_OUTAGE;
        updates.extend(repeats.then_some(Update { answers, wire: None, failures: failures + 1 }));
        repeats
    }

    fn send_updates(&mut self, call: CallId) {
        while let Some(Follow { task_id, updates, .. }) = self.follow_of(call)
            && let Some(at) = updates.iter().position(|update| update.wire.is_none())
        {
            let (task_id, update) = (task_id.clone(), updates.remove(at));
            self.send(
                Some(Purpose::Aside(call)),
                &UpdateTask::new(task_id, update.answers.clone()),
            );
            let wire = self.calls.get(call.0).and_then(|outgoing| outgoing.asides.last().copied());
            if let Some(follow) = self.follow_of(call).filter(|_| wire.is_some()) {
                follow.updates.push(Update { wire, ..update });
            }
        }
    }

    pub(super) fn stop_following(&mut self, call: CallId, follow: &Follow) {
        if let Some(followers) = self.tasks.followers.get_mut(&follow.task_id) {
            followers.retain(|follower| *follower != call);
            if followers.is_empty() {
                self.tasks.followers.remove(&follow.task_id);
            }
        }
        if follow.owned {
            self.cancel_task(&follow.task_id);
        }
    }

    /// The reply to a tool call that we had given up on.
    pub(super) fn cancel_created_task(&mut self, result: Result<Body, CallError>) {
        let Ok(body) = result else { return };
        let is_task = !self.is_modern() || body.text(Key::ResultType).is_some_and(|t| t == "task");
        let task = created_task(&body).filter(|_| is_task);
        if let Some(Ok(task)) = task.as_ref().map(parse_task) {
            self.cancel_task(&task.task_id);
        }
    }

    /// Acts on a modern task's whole state.
    fn task_seen(&mut self, call: CallId, task: &Task) -> Result<Option<Response>, CallError> {
        self.report_task(call, task);
        let task_id = task.task_id.clone();
        let lacking = |what| {
            CallError::malformed("a task", format!("it is {} but has no `{what}`", task.status))
        };
        if task.status.is_final() {
            self.task_ended(call);
        }
        match task.status {
            TaskStatus::Completed => {
                let result =
                    task.result.clone().filter(Json::is_object).ok_or_else(|| lacking("result"))?;
                Ok(Some(Response::new(result)))
            }
            TaskStatus::Failed => {
                let error = task.error.clone().ok_or_else(|| lacking("error"))?;
                Err(CallError::TaskFailed { task_id, error })
            }
            TaskStatus::Cancelled => Err(CallError::TaskCancelled(task_id)),
            TaskStatus::Working | TaskStatus::InputRequired => {
                self.show_questions(call, task).map(|()| None)
            }
        }
    }

    /// Asks each key once, and withdraws those that the task no longer shows.
    fn show_questions(&mut self, call: CallId, task: &Task) -> Result<(), CallError> {
        let mut requests = self.read_input_requests(task.input_requests.as_ref())?;
        let mut gone = self.task_inputs(call);
        gone.retain(|(_, key)| requests.iter().all(|(shown, _)| shown != key));
        gone.iter().for_each(|(input, _)| self.withdraw_input(*input));

        let max_questions = self.wire.settings.limits.max_questions;
        let Some(follow) = self.follow_of(call) else { return Ok(()) };
        // This state may be older than one that was pushed, so a withdrawn key may come back.
        for (_, key) in &gone {
            follow.asked.remove(key);
        }
        requests.retain(|(key, _)| follow.asked.insert(key.clone()));
        if follow.asked.len() > max_questions {
            return Err(CallError::Limit("max_questions"));
        }
        let questions = requests
            .into_iter()
            .map(|(key, request)| Ok((Source::Task { call, key }, self.admit_input(&request)?)));
        let questions = questions.collect::<Result<Vec<_>, CallError>>()?;
        self.open_inputs(questions);
        Ok(())
    }

    /// The task that `call` follows is known to be over: there is nothing to cancel or to hear.
    fn task_ended(&mut self, call: CallId) {
        let Some(follow) = self.follow_of(call) else { return };
        follow.owned = false;
        let task_id = follow.task_id.clone();
        self.retire_token(&task_id);
    }

    fn report_task(&mut self, call: CallId, task: &Task) {
        let state = Some((task.status, task.status_message.clone()));
        let Some(Follow { last, .. }) = self.follow_of(call) else { return };
        // Notices travel on several streams, so an earlier one may come after the last.
        let has_ended = last.as_ref().is_some_and(|(status, _)| status.is_final());
        if *last != state && !has_ended {
            *last = state;
            self.emit_lossy(ClientEvent::Task { call, task: Box::new(task.clone()) });
        }
    }

    fn schedule_poll(&mut self, call: CallId, task: &Task) {
        let interval =
            task.poll_interval.map_or(self.wire.settings.limits.poll_interval, Duration::from);
        self.timers.set(Timer::Next(call), self.wire.now.after(interval.max(MIN_POLL_INTERVAL)));
    }

    fn diagnose(&mut self, call: CallId, reply: TaskReply) {
        if let Some(follow) = self.follow_of(call) {
            follow.doubt = Some(Doubt::Reply(reply));
        }
        self.ask_after_task(call);
    }

    fn cancel_task(&mut self, task_id: &str) {
        if self.is_modern()
            || self.server().is_some_and(|s| s.capabilities.has(Capability::TasksCancel))
        {
            self.send(None, &CancelTask::new(task_id));
        }
    }

    fn follow(&mut self, call: CallId, task_id: String, owned: bool) {
        let Some(outgoing) = self.calls.get_mut(call.0) else { return };
        self.tasks.followers.entry(task_id.clone()).or_default().push(call);
        outgoing.step = Step::Following(Follow::new(task_id, owned));
    }

    fn follow_of(&mut self, call: CallId) -> Option<&mut Follow> {
        match &mut self.calls.get_mut(call.0)?.step {
            Step::Following(follow) => Some(follow),
            _ => None,
        }
    }

    fn remember_task(&mut self, task: &Task, detached: Detached) {
        let limits = &self.wire.settings.limits;
        let (ttl, capacity) =
            (task.ttl.map_or(limits.max_task_ttl, Duration::from), limits.max_waiting);
        self.retire_token(&task.task_id);
        self.tokens.extend(detached.token.map(|token| (token, Token::Task(task.task_id.clone()))));
        self.tasks.expiry.set(task.task_id.clone(), self.wire.now.after(ttl));
        self.tasks.detached.insert(task.task_id.clone(), detached);
        while let Some(task_id) = self.tasks.expiry.pop_excess(self.wire.now.mono, capacity) {
            self.retire_token(&task_id);
            self.tasks.detached.remove(&task_id);
        }
    }

    fn retire_token(&mut self, task_id: &str) {
        if let Some(token) = self.tasks.detached.get_mut(task_id).and_then(|task| task.token.take())
        {
            self.tokens.remove(&token);
        }
    }
}
