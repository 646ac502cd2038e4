//! Follows one task to its result: by `tasks/result` in 2025-11-25, and by polling in the extension.

use std::{collections::BTreeSet, mem, time::Duration};

use crate::{
    CallError, CallId, ErrorCode, Json, Method, Now, RpcError,
    client::{
        backoff::{Backoff, is_broken, is_busy, is_internal},
        effect::{Effect, Source},
        event::ClientEvent,
        input_requests,
        link::{Out, Purpose},
        request::Response,
    },
    dialect::TaskStyle,
    follower::{TaskQuery, read_task},
    types::*,
};

/// Keeps a server that asks for no pause between polls from spinning us.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Methods that return a duration want [`Self::send_query`] called after that pause. An error ends
/// the call.
#[derive(Debug)]
pub(super) struct Follower {
    pub(super) call: CallId,
    pub(super) task_id: String,
    pub(super) task_has_ended: bool,
    /// The call created the task, and must cancel it if it gives up.
    owns_task: bool,
    /// The status and the message that the application was last told.
    reported: Option<(TaskStatus, Option<String>)>,
    /// The latest query's id.
    request: Option<i64>,
    backoff: Backoff,
    mode: Mode,
}

#[derive(Debug)]
enum Mode {
    /// One query brings the outcome, with a follow-up if its reply is unclear.
    Querying(TaskQuery),
    /// Each `tasks/get` shows the task's questions, and the last one its outcome.
    Polling(Polling),
}

#[derive(Debug, Default)]
struct Polling {
    /// The keys of the questions that are with the application.
    open: BTreeSet<String>,
    /// The keys of those that it has answered, which a stale poll may show again.
    answered: BTreeSet<String>,
    updates: Vec<Update>,
    /// How an answer was refused. The next poll shows whether that was because the task is over.
    refusal: Option<RpcError>,
}

/// An answer that the server has not yet acknowledged. Sending it twice does no harm.
#[derive(Debug)]
struct Update {
    params: UpdateTask,
    /// The request that carries it. Without one it goes with the next poll.
    request: Option<i64>,
    backoff: Backoff,
}

impl Follower {
    pub(super) fn new(out: &Out<'_>, call: CallId, task_id: String, owns_task: bool) -> Box<Self> {
        let mut follower = Self::querying(call, task_id, TaskQuery::Result);
        follower.owns_task = owns_task;
        if out.link.dialect.tasks == TaskStyle::Extension {
            follower.mode = Mode::Polling(Polling::default());
        }
        follower
    }

    pub(super) fn querying(call: CallId, task_id: String, query: TaskQuery) -> Box<Self> {
        Box::new(Self {
            call,
            task_id,
            task_has_ended: false,
            owns_task: false,
            reported: None,
            request: None,
            backoff: Backoff::default(),
            mode: Mode::Querying(query),
        })
    }

    /// Takes the task as it was created.
    pub(super) fn begin(&mut self, out: &mut Out<'_>, task: &Task) -> Option<Duration> {
        self.report(out, task);
        if let (Mode::Polling(_), TaskStatus::Working) = (&self.mode, task.status) {
            return Some(poll_interval(out, task));
        }
        self.send_query(out);
        None
    }

    pub(super) fn send_query(&mut self, out: &mut Out<'_>) {
        if let Mode::Polling(polling) = &mut self.mode {
            polling.send_updates(out, self.call);
        }
        let purpose = Purpose::Query(self.call);
        self.request = Some(match &self.mode {
            Mode::Querying(query) if query.method() == GetTaskResult::NAME => {
                out.request(purpose, &GetTaskResult::new(&self.task_id))
            }
            _ => out.request(purpose, &GetTask::new(&self.task_id)),
        });
    }

    pub(super) fn handle_reply(
        &mut self,
        out: &mut Out<'_>,
        reply: Result<Json, CallError>,
    ) -> Result<Option<Duration>, CallError> {
        if let Err(error) = &reply {
            if self.mode.may_pass(error)
                && let Some(pause) = self.wait_out(out, error)
            {
                return Ok(Some(pause));
            }
            if !matches!(error, CallError::Rpc(_)) {
                return Err(error.clone());
            }
        }

        if let Some(error) = self.interruption(&reply)
            && let Some(pause) = self.wait_out(out, &error)
        {
            self.mode = Mode::Querying(TaskQuery::Result);
            return Ok(Some(pause));
        }
        match &mut self.mode {
            Mode::Querying(query) => {
                let is_follow_up = query.method() == GetTask::NAME;
                let has_ended = if is_follow_up {
                    has_ended(&read_task(&self.task_id, reply.clone()))
                } else {
                    reply.is_ok()
                };
                match query.read(&self.task_id, reply) {
                    Some(outcome) => {
                        self.task_has_ended = has_ended;
                        out.effects.finish(self.call, outcome.map(Response::new));
                    }
                    None => {
                        out.effects.push(Effect::WaitBroke(self.call));
                        self.send_query(out);
                    }
                }
                Ok(None)
            }
            Mode::Polling(polling) => {
                let task = read_task(&self.task_id, reply);
                self.task_has_ended = has_ended(&task);
                if let Some(refusal) = polling.refusal.take().filter(|_| !self.task_has_ended) {
                    return Err(CallError::Rpc(refusal));
                }
                let task = task?;
                self.end_outage();
                self.handle_status(out, &task)?;
                Ok(Some(poll_interval(out, &task)))
            }
        }
    }

    /// The server has shown the task, so the next failure starts a new outage.
    pub(super) fn end_outage(&mut self) {
        self.backoff = Backoff::default();
    }

    /// In the extension a status, whether polled or pushed, has the questions and the outcome too.
    pub(super) fn handle_status(
        &mut self,
        out: &mut Out<'_>,
        task: &Task,
    ) -> Result<(), CallError> {
        self.report(out, task);
        let Mode::Polling(polling) = &mut self.mode else { return Ok(()) };
        self.task_has_ended = task.status.is_final();
        match outcome(task) {
            Some(outcome) => out.effects.finish(self.call, outcome.map(Response::new)),
            None => polling.show_questions(out, self.call, task)?,
        }
        Ok(())
    }

    pub(super) fn answer(&mut self, out: &mut Out<'_>, key: &str, answer: &Json) {
        let Mode::Polling(polling) = &mut self.mode else { return };
        polling.answered.extend(polling.open.take(key));
        let answers = Json::object(|answers| answers.entry(key, answer));
        let params = UpdateTask::new(&self.task_id, answers);
        polling.updates.push(Update { params, request: None, backoff: Backoff::default() });
        polling.send_updates(out, self.call);
    }

    pub(super) fn handle_updated(
        &mut self,
        now: Now,
        request: i64,
        error: Option<CallError>,
    ) -> Result<(), CallError> {
        let may_pass = error.as_ref().is_some_and(|error| self.mode.may_pass(error));
        let Mode::Polling(Polling { updates, refusal, .. }) = &mut self.mode else { return Ok(()) };
        let Some(at) = updates.iter().position(|it| it.request == Some(request)) else {
            return Ok(());
        };
        let mut update = updates.remove(at);
        match error {
            None => {}
            Some(error) if may_pass && update.backoff.retry_in_outage(now, &error).is_some() => {
                updates.push(Update { request: None, ..update });
            }
            Some(CallError::Rpc(error)) if error.code == ErrorCode::INVALID_PARAMS => {
                *refusal = Some(error);
            }
            Some(error) => return Err(error),
        }
        Ok(())
    }

    /// Gives up every open request, and the task if it is ours and still runs.
    pub(super) fn stop(self, out: &mut Out<'_>, error: Option<&CallError>) {
        if let Mode::Polling(polling) = &self.mode {
            for request in polling.updates.iter().filter_map(|update| update.request) {
                out.abandon(request);
            }
        }
        if let Some(request) = self.request {
            out.cancel(request, error, false);
        }
        if self.owns_task && !self.task_has_ended {
            out.cancel_task(Some(self.call), &CancelTask::new(self.task_id));
        }
    }

    fn wait_out(&mut self, out: &mut Out<'_>, error: &CallError) -> Option<Duration> {
        out.effects.push(Effect::WaitBroke(self.call));
        self.backoff.retry_in_outage(out.wire.now, error)
    }

    /// The error that `tasks/result` gave, if `status` follows it up and shows that it was the
    /// server's, and not the task's own.
    fn interruption(&mut self, status: &Result<Json, CallError>) -> Option<CallError> {
        let Mode::Querying(TaskQuery::AfterResult(Err(error))) = &self.mode else { return None };
        let error = CallError::Rpc(error.clone());
        let status = read_task(&self.task_id, status.clone()).ok()?.status;
        let had_ended = mem::replace(&mut self.task_has_ended, status.is_final());
        let is_servers = match status {
            TaskStatus::Cancelled => false,
            // The task may have failed during the outage. Asking once more settles it.
            TaskStatus::Failed => is_busy(&error) && !had_ended,
            _ => is_busy(&error) || is_internal(&error),
        };
        is_servers.then_some(error)
    }

    pub(super) fn report(&mut self, out: &mut Out<'_>, task: &Task) {
        let state = Some((task.status, task.status_message.clone()));
        // Notices travel on several streams, so an earlier one may come after the last.
        let has_told_end = self.reported.as_ref().is_some_and(|(status, _)| status.is_final());
        if self.reported != state && !has_told_end {
            self.reported = state;
            let task = Box::new(task.clone());
            out.effects.emit_lossy(ClientEvent::Task { call: self.call, task });
        }
    }
}

impl Mode {
    /// Whether `error` says nothing about the task, so that the request is worth repeating.
    fn may_pass(&self, error: &CallError) -> bool {
        match (self, error) {
            // It may be the task's own, which a follow-up will show.
            (Self::Querying(TaskQuery::Result), CallError::Rpc(_)) => false,
            // The session that replaced a lost one is lost too, as when replicas restart in turn.
            (Self::Querying(_), CallError::Http { status: 404, .. }) => true,
            _ => is_broken(error) || is_busy(error) || is_internal(error),
        }
    }
}

impl Polling {
    /// Asks each key once, and withdraws those that the task no longer shows.
    fn show_questions(
        &mut self,
        out: &mut Out<'_>,
        call: CallId,
        task: &Task,
    ) -> Result<(), CallError> {
        let limits = &out.wire.settings.limits;
        let mut requests = input_requests::read(task.input_requests.as_ref(), limits)?;
        // This state may be older than one that was pushed, so a withdrawn key may be asked again.
        for key in self.open.extract_if(.., |key| requests.iter().all(|(shown, _)| shown != key)) {
            out.effects.push(Effect::Withdraw(call, key));
        }
        requests.retain(|(key, _)| !self.answered.contains(key) && self.open.insert(key.clone()));
        if self.open.len() + self.answered.len() > limits.max_questions {
            return Err(CallError::Limit("max_questions"));
        }
        input_requests::ask(out, requests, |key| Source::Task { call, key })
    }

    fn send_updates(&mut self, out: &mut Out<'_>, call: CallId) {
        for Update { params, request, .. } in &mut self.updates {
            request.get_or_insert_with(|| out.request(Purpose::Update(call), params));
        }
    }
}

/// The outcome that a task of the extension shows, once it has ended.
fn outcome(task: &Task) -> Option<Result<Json, CallError>> {
    let lacks =
        |what| CallError::malformed("a task", format!("it is {} but has no `{what}`", task.status));
    let task_id = || task.task_id.clone();
    Some(match (task.status, &task.result, &task.error) {
        (TaskStatus::Working | TaskStatus::InputRequired, ..) => return None,
        (TaskStatus::Completed, Some(result), _) if result.is_object() => Ok(result.clone()),
        (TaskStatus::Completed, ..) => Err(lacks("result")),
        (TaskStatus::Failed, _, Some(error)) => {
            Err(CallError::TaskFailed { task_id: task_id(), error: error.clone() })
        }
        (TaskStatus::Failed, ..) => Err(lacks("error")),
        (TaskStatus::Cancelled, ..) => Err(CallError::TaskCancelled(task_id())),
    })
}

fn has_ended(task: &Result<Box<Task>, CallError>) -> bool {
    match task {
        Ok(task) => task.status.is_final(),
        Err(error) => matches!(error, CallError::TaskNotFound(_)),
    }
}

fn poll_interval(out: &Out<'_>, task: &Task) -> Duration {
    let default = out.wire.settings.limits.poll_interval;
    task.poll_interval.map_or(default, Duration::from).max(MIN_POLL_INTERVAL)
}
