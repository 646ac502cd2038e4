//! How a record is shown to the request that waits on it.

use std::time::Duration;

use super::waiters::{Waiter, Wants};
use crate::{
    CallError, Notify, Reply, RpcError,
    dialect::TaskStyle,
    incoming::{
        Inbound,
        reply::{Stamp, write_input_requests},
    },
    json::Object,
    rpc::{Key, Quoted},
    store::{Outcome, Record, RecordId, Rejection},
    types::{TaskChanged, TaskStatus},
    wire::Wire,
};

/// What came of showing a record to a waiter.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shown {
    /// It goes on waiting.
    NotYet,
    /// Its wait is over, though it has not had the record's outcome.
    Other,
    Outcome,
}

/// Tells a watching waiter what it wants to know of the record.
///
/// The first waiter is answered however much output is unsent, so that no result is lost. For any
/// other the reply `is_copy`, and is refused if there is no room.
pub(super) fn show(wire: &mut Wire, waiter: &mut Waiter, record: &Record, is_copy: bool) -> Shown {
    let request = &*waiter.request;
    let room = if is_copy { wire.outbox.check_room() } else { Ok(()) };
    match (&mut waiter.wants, record.outcome(), room) {
        (Wants::Updates { shown }, outcome, room) => {
            let digest = record.digest();
            if room.is_ok() && shown.replace(digest) != Some(digest) {
                push_change(wire, request, record);
            }
            return match (outcome, room) {
                (None, _) => Shown::NotYet,
                (Some(_), Ok(())) => Shown::Outcome,
                (Some(_), Err(_)) => Shown::Other,
            };
        }
        (Wants::Round, ..) if record.is_task() => announce(wire, request, record),
        (Wants::Round, ..) if record.status() == TaskStatus::Working => return Shown::NotYet,
        (Wants::Outcome, None, _) => return Shown::NotYet,
        (.., Err(busy)) => request.reply(wire, Err(busy), None),
        (_, Some(outcome), _) => {
            send_outcome(wire, request, record, outcome);
            return Shown::Outcome;
        }
        (_, None, _) => send_round(wire, request, record),
    }
    Shown::Other
}

/// Replies to a call's request with the task that the call has become.
pub(super) fn announce(wire: &mut Wire, request: &Inbound, task: &Record) {
    if let Err(error) = request.require_tasks() {
        return request.reply(wire, Err(error), None);
    }
    let now = wire.now.unix;
    request.reply_with(wire, "task", |out, Stamp { settings, .. }| match request.dialect.tasks {
        TaskStyle::Requested => out.nest("task", |out| task.write_task(out, now, &settings.limits)),
        TaskStyle::Extension => task.write_task(out, now, &settings.limits),
    });
}

pub(super) fn send_status(wire: &mut Wire, request: &Inbound, task: &Record) {
    let now = wire.now.unix;
    request.reply_with(wire, "complete", |out, stamp| write_detailed_task(out, task, now, stamp));
}

pub(super) fn acknowledge(wire: &mut Wire, request: &Inbound) {
    request.reply_with(wire, "complete", |_, _| {});
}

pub(super) fn send_list(
    wire: &mut Wire,
    request: &Inbound,
    tasks: &[Record],
    next: Option<RecordId>,
) {
    let now = wire.now.unix;
    request.reply_with(wire, "complete", |out, Stamp { settings, .. }| {
        out.list("tasks", tasks, |task, out| task.write_task(out, now, &settings.limits));
        out.put_some("nextCursor", next.map(RecordId::to_cursor));
    });
}

pub(super) fn refusal(request: &Inbound, why: Rejection) -> RpcError {
    // A replayed call is here only if its handler has run on, so its answers must not come again.
    let passing = |error: RpcError| {
        if request.is_replayed() { RpcError::internal(error.message) } else { error }
    };
    match why {
        Rejection::NotFound if request.params.has(Key::RequestState) => RpcError::invalid_params(
            "`requestState` has expired, was dropped to make room, or is not for this request, \
             caller or server; call again without it. Replicas of a server must share a store, or replay this tool",
        ),
        Rejection::NotFound => {
            let id = request.params.text(Key::TaskId).unwrap_or_default();
            let message = format!("task {} was not found; it may have expired", Quoted(&id));
            RpcError::invalid_params(message)
        }
        Rejection::Finished(status) => {
            RpcError::invalid_params(format!("the task has already ended as {status}"))
        }
        Rejection::BadAnswer(why) => RpcError::invalid_params(format!("bad answer {why}")),
        Rejection::Store(why) => passing(RpcError::transient(CallError::Store(why).to_string())),
        Rejection::Busy(error) => passing(error),
    }
}

fn send_round(wire: &mut Wire, request: &Inbound, record: &Record) {
    // A retry may declare less than the request before it did.
    let mut questions = record.open_questions().filter(|_| request.is_retry());
    match questions.find_map(|(_, asked)| asked.missing_capability(&request.peer)) {
        Some(needed) => request.reply(wire, Err(RpcError::missing_capability(needed)), None),
        None => request.reply_with_round(wire, record.open_questions(), &record.request_state()),
    }
}

/// Replies with what the call would have returned.
fn send_outcome(wire: &mut Wire, request: &Inbound, record: &Record, outcome: &Outcome) {
    let outcome = match outcome {
        Outcome::Result { result, .. } => Ok(Reply::raw(result.clone())),
        Outcome::Error(error) => Err(error.clone()),
        Outcome::Cancelled => Err(RpcError::internal("the call was cancelled")),
    };
    request.reply(wire, outcome, record.is_task().then(|| record.id()));
}

/// Tells the subscription that `listen` opened how a task now stands.
fn push_change(wire: &mut Wire, listen: &Inbound, task: &Record) {
    let stamp = Stamp { settings: &wire.settings, request: listen, related_task: None };
    let to = &listen.address;
    let topic = || format!("task {} {}", task.id(), to.id);
    wire.outbox.notify_latest(to.stream, topic, TaskChanged::NAME, |out| {
        write_detailed_task(out, task, wire.now.unix, stamp);
        out.nest(Key::Meta.name(), |meta| meta.put(Key::SubscriptionId.name(), &to.id));
    });
}

/// A task as `tasks/get` shows it. In the extension it carries its questions or its outcome.
///
/// The extension demands all open questions, so they are not held to what the poll itself declares.
/// Each was held to the call's capabilities when it was asked.
fn write_detailed_task(out: &mut Object<'_>, task: &Record, now: Duration, stamp: Stamp<'_>) {
    task.write_task(out, now, &stamp.settings.limits);
    match task.outcome() {
        _ if task.style() == TaskStyle::Requested => {}
        Some(Outcome::Result { result, .. }) => {
            out.nest("result", |out| Reply::raw(result.clone()).write(out, stamp));
        }
        Some(Outcome::Error(error)) => out.put("error", error),
        None if task.status() == TaskStatus::InputRequired => {
            write_input_requests(out, task.open_questions());
        }
        Some(Outcome::Cancelled) | None => {}
    }
}
