//! The `tasks/*` methods and modern retries: each becomes a job for a record, and a waiter.

use std::{ops::Bound, sync::Arc};

use super::{Core, Inbound, Reply, WaiterId, reply::Stamp, waiters::Wants};
use crate::{
    CallError, Capability, Json, Method, Notify, Question, RpcError,
    json::Object,
    rpc::{Key, Quoted},
    store::{Op, Outcome, Record, RecordId, Rejection},
    types::*,
};

const PAGE_SIZE: usize = 100;

impl Core {
    /// Returns false for a request that starts a new call.
    pub(super) fn task_request(&mut self, request: &Arc<Inbound>) -> Result<bool, RpcError> {
        let by = request.access();
        let answers = request.params.get(Key::InputResponses);
        let (op, wants) = match &*request.method {
            GetTask::NAME => (Op::Read(by), Wants::Status),
            GetTaskResult::NAME => (Op::Read(by), Wants::Outcome),
            CancelTask::NAME if request.is_modern() => (Op::Cancel(by), Wants::Acknowledgement),
            CancelTask::NAME => (Op::Cancel(by), Wants::Status),
            UpdateTask::NAME => {
                request.require(Capability::TasksExtension)?;
                let missing = || RpcError::invalid_params("`inputResponses` must be an object");
                (
                    Op::Update(by, answers.filter(Json::is_object).ok_or_else(missing)?),
                    Wants::Acknowledgement,
                )
            }
            ListTasks::NAME => return self.list_tasks(request).map(|()| true),
            _ if request.is_retry() => {
                let state = request.params.text(Key::RequestState);
                #[cfg(feature = "replay")]
                if state.as_deref().is_some_and(crate::replay::is_sealed) {
                    return Ok(false);
                }
                let (id, nonce) = state
                    .and_then(|state| RecordId::from_request_state(&state))
                    .ok_or_else(|| refusal_error(request, Rejection::NotFound))?;
                let declared = request.params.raw(Key::ClientCapabilities).map(Json::share);
                let op = Op::Resume { by, origin: request.as_origin(), nonce, answers, declared };
                return self.wait_on(id, request, op, Wants::Round).map(|_| true);
            }
            _ => return Ok(false),
        };

        if request.is_modern() {
            request.require(Capability::TasksExtension)?;
        }
        let id = request.target().and_then(|id| id.parse().ok());
        let id = id.ok_or_else(|| refusal_error(request, Rejection::NotFound))?;
        self.wait_on(id, request, op, wants).map(|_| true)
    }

    /// Pushes a task's changes to the subscription that `listen` opened.
    pub(crate) fn follow_task(&mut self, listen: &Arc<Inbound>, id: RecordId) -> Option<WaiterId> {
        self.wait_on(id, listen, Op::Follow(listen.access()), Wants::Updates { shown: None }).ok()
    }

    fn list_tasks(&mut self, request: &Arc<Inbound>) -> Result<(), RpcError> {
        let made_up = || RpcError::invalid_params("this cursor was not given out");
        let cursor = request.parse::<ListTasks>()?.cursor.filter(|cursor| !cursor.is_empty());
        let after =
            cursor.map(|cursor| RecordId::from_cursor(&cursor).ok_or_else(made_up)).transpose()?;
        self.check_room_for_waiter(&Wants::Status)?;

        // Without a principal the id is the credential, so only ids that this peer has are listed.
        match request.origin.principal.clone() {
            Some(owner) => {
                let waiter = self.add_waiter(request.clone(), None, Wants::List { next: None });
                self.records.list_owned(self.wire.now, owner, after, PAGE_SIZE + 1, waiter);
            }
            None => {
                self.forget_expired_tasks();
                let start = after.map_or(Bound::Unbounded, Bound::Excluded);
                let mut known = self.known_tasks.range((start, Bound::Unbounded)).copied();
                let ids = known.by_ref().take(PAGE_SIZE).collect::<Vec<_>>();
                let next = known.next().and(ids.last().copied());
                let waiter = self.add_waiter(request.clone(), None, Wants::List { next });
                self.records.list_ids(self.wire.now, ids, waiter);
            }
        }
        Ok(())
    }

    pub(super) fn reply_with_list(
        &mut self,
        request: &Inbound,
        mut records: Vec<Record>,
        mut next: Option<RecordId>,
    ) {
        if let Err(busy) = self.wire.outbox.check_room(request.address.stream) {
            return self.reply(request, Err(busy), None);
        }
        if records.len() > PAGE_SIZE {
            records.truncate(PAGE_SIZE);
            next = records.last().map(Record::id);
        }
        let by = request.access();
        records.retain(|record| record.is_task_of(&by) && !record.has_expired(self.wire.now.unix));
        // Reading is what fails the task of a server that has stopped.
        for lapsed in records.iter().filter(|record| record.has_lapsed(self.wire.now.unix)) {
            self.records.submit(self.wire.now, lapsed.id(), Op::Read(by.clone()), None);
        }
        self.reply_with(request, "complete", |out, stamp| {
            let task = |record: &Record| {
                Json::object(|task| record.write_task(task, &stamp.settings.limits))
            };
            out.put("tasks", &records.iter().map(task).collect::<Vec<_>>());
            out.put_some("nextCursor", next.map(RecordId::to_cursor));
        });
    }

    pub(super) fn announce_task(&mut self, request: &Inbound, record: &Record) {
        if request.is_modern()
            && let Err(error) = request.require(Capability::TasksExtension)
        {
            return self.reply(request, Err(error), None);
        }
        self.reply_with(request, "task", |out, Stamp { settings, .. }| match request.is_modern() {
            true => record.write_task(out, &settings.limits),
            false => out.nest("task", |task| record.write_task(task, &settings.limits)),
        });
    }

    /// Replies with a round's questions. A retry may declare less than the request before it did.
    pub(super) fn reply_with_round(&mut self, request: &Inbound, record: &Record) {
        let is_retry = request.params.has(Key::RequestState);
        for (_, method, params) in record.open_questions().filter(|_| is_retry) {
            if let Ok(question) = Question::from_own(method, params)
                && let Err(CallError::MissingCapability(needed)) =
                    question.check_declared(&request.peer)
            {
                return self.reply(request, Err(RpcError::missing_capability(needed)), None);
            }
        }
        self.reply_with(request, "input_required", |out, _| {
            write_input_requests(out, record.open_questions());
            out.put(Key::RequestState.name(), &record.request_state());
        });
    }

    /// Tells the subscription that `listen` opened how a task now stands.
    pub(super) fn push_task(&mut self, listen: &Inbound, record: &Record) {
        let stamp = Stamp { settings: &self.wire.settings, request: listen, related_task: None };
        let to = &listen.address;
        let topic = || format!("task {} {}", record.id(), to.id);
        self.wire.outbox.notify_latest(to.stream, topic, TaskChanged::NAME, |out| {
            write_detailed_task(out, record, stamp);
            out.nest(Key::Meta.name(), |meta| meta.put(Key::SubscriptionId.name(), &to.id));
        });
    }

    /// Replies with what the call would have returned.
    pub(super) fn reply_with_outcome(
        &mut self,
        request: &Inbound,
        record: &Record,
        outcome: &Outcome,
    ) {
        let outcome = match outcome {
            Outcome::Result { result, .. } => Ok(Reply::raw(result.clone())),
            Outcome::Error(error) => Err(error.clone()),
            Outcome::Cancelled => Err(RpcError::internal("the call was cancelled")),
        };
        self.reply(request, outcome, (!request.is_modern()).then(|| record.id()));
    }

    pub(super) fn remember_task(&mut self, request: &Inbound, record: &Record) {
        if !request.is_modern() && request.origin.principal.is_none() {
            if !self.known_task_expiry.contains(&record.id()) {
                self.known_tasks.insert(record.id());
            }
            self.known_task_expiry.set(record.id(), record.expires_at());
            self.forget_expired_tasks();
        }
    }

    fn forget_expired_tasks(&mut self) {
        let capacity = self.wire.settings.limits.max_list_items;
        while let Some(id) = self.known_task_expiry.pop_excess(self.wire.now.unix, capacity) {
            self.known_tasks.remove(&id);
        }
    }
}

/// A task as `tasks/get` shows it. A modern one carries its questions or its outcome.
///
/// The extension demands all open questions, so they are not held to what the poll itself declares.
/// Each was held to the call's capabilities when it was asked.
pub(super) fn write_detailed_task(out: &mut Object<'_>, record: &Record, stamp: Stamp<'_>) {
    record.write_task(out, &stamp.settings.limits);
    match record.outcome() {
        _ if !record.is_modern() => {}
        Some(Outcome::Result { result, .. }) => {
            out.nest("result", |out| Reply::raw(result.clone()).write(out, stamp));
        }
        Some(Outcome::Error(error)) => out.put("error", error),
        None if record.status() == TaskStatus::InputRequired => {
            write_input_requests(out, record.open_questions())
        }
        Some(Outcome::Cancelled) | None => {}
    }
}

/// Takes each question's key, method and parameters.
pub(super) fn write_input_requests<'a>(
    into: &mut Object<'_>,
    questions: impl Iterator<Item = (&'a str, &'a str, &'a Json)>,
) {
    into.nest("inputRequests", |requests| {
        for (key, method, params) in questions {
            let request = Json::object(|request| {
                request.put("method", method);
                request.raw("params", params.as_str());
            });
            requests.entry(key, &request);
        }
    });
}

pub(super) fn refusal_error(request: &Inbound, refusal: Rejection) -> RpcError {
    match refusal {
        Rejection::NotFound if request.params.has(Key::RequestState) => RpcError::invalid_params(
            "`requestState` has expired, or is not for this request, caller or server; call again \
             without it. Replicas of a server must share a store, or replay this tool",
        ),
        Rejection::NotFound => {
            let id = request.params.text(Key::TaskId).unwrap_or_default();
            RpcError::invalid_params(format!(
                "task {} was not found; it may have expired",
                Quoted(&id)
            ))
        }
        Rejection::Finished(status) => {
            RpcError::invalid_params(format!("the task has already ended as {status}"))
        }
        Rejection::BadAnswer(why) => RpcError::invalid_params(format!("bad answer {why}")),
        Rejection::Store(why) => RpcError::internal(CallError::Store(why).to_string()),
    }
}
