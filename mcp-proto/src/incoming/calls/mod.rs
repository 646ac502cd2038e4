//! The requests that the application handles, from their admission to their end.

use std::{sync::Arc, time::Duration};

pub(crate) use self::subscribing::Opening;
use self::{
    admission::{Admission, Place},
    questions::Questions,
    running::{Route, Running},
    subscribing::Wanted,
};
use super::{
    call::Call,
    effect::{Effect, Turn},
    elicitations::Elicitations,
    event::ServerEvent,
    index::ByRequest,
    reply::Reply,
    report::Report,
    request::Inbound,
    tool_rules::{ToolRules, ToolStart},
};
use crate::{
    CallError, CallId, Capability, EndReason, ErrorCode, Json, Limits, Notification, RequestEnd,
    RequestId, RpcError, StreamId,
    collections::{Shrink, Table},
    dialect::{Cancelling, TaskStyle},
    rpc::Quoted,
    store::{Op, Outcome, Record, RecordId},
    task_support::{self, Verdict},
    types::{LogLevel, LogMessage, Progress, TaskSupport},
    wire::{Grant, Wire},
};

mod admission;
mod asking;
mod questions;
#[cfg(feature = "replay")]
mod replay;
mod resumable;
mod running;
mod subscribing;
mod unheard;

#[derive(Debug, Default)]
pub(crate) struct Calls {
    table: Table<Running>,
    admission: Admission,
    /// The calls without a record. Once a call has one, its request is the receiver's to answer.
    by_request: ByRequest<CallId>,
    questions: Questions,
    wanted: Wanted,
    pub(crate) elicitations: Elicitations,
}

impl Calls {
    pub(crate) fn is_open(&self, call: CallId) -> bool {
        self.table.get(call.0).is_some()
    }

    /// Whether any call has no record.
    pub(crate) fn has_direct(&self) -> bool {
        !self.by_request.is_empty()
    }

    pub(crate) fn task_id(&self, call: CallId) -> Option<RecordId> {
        self.table.get(call.0)?.task()
    }

    /// The request that started a call, and the call's record if it has one.
    pub(super) fn request(&self, call: CallId) -> Option<(&Inbound, Option<RecordId>)> {
        self.table.get(call.0).map(|running| (&*running.request, running.record()))
    }

    pub(super) fn accept(
        &mut self,
        wire: &Wire,
        request: &Arc<Inbound>,
    ) -> Result<CallId, RpcError> {
        self.admission.check_room(request.weight(), &wire.settings.limits)?;
        wire.outbox.check_room()?;
        #[cfg(feature = "replay")]
        let journal = replay::open_journal(wire, request)?;
        let call = CallId(self.table.insert(Running::new(request.clone())));
        self.by_request.insert(&request.address, call);
        self.admission.enqueue(call, request);
        #[cfg(feature = "replay")]
        self.update(call, |running, _| running.journal = journal);
        Ok(call)
    }

    /// A stream never ends by itself, so it neither waits for a slot nor takes one.
    #[cold]
    pub(super) fn start_stream(
        &mut self,
        wire: &Wire,
        request: &Arc<Inbound>,
    ) -> Result<Call, RpcError> {
        if request.address.is_in_batch() {
            return Err(RpcError::invalid_request(
                "a stream would hold up its batch; send it alone",
            ));
        }
        self.admission.check_room_to_stream(request.weight(), &wire.settings.limits)?;
        wire.outbox.check_room()?;
        let id = CallId(self.table.insert(Running::streaming(request.clone())));
        self.by_request.insert(&request.address, id);
        self.admission.add(request, Place::Streaming);
        Ok(Call { id, request: request.clone() })
    }

    pub(super) fn accept_read(
        &mut self,
        wire: &Wire,
        opening: Box<Opening>,
        read: &Arc<Inbound>,
    ) -> Result<(), RpcError> {
        let call = self.accept(wire, read)?;
        self.wanted.insert(read, call);
        self.update(call, |running, _| running.opening = Some(opening));
        Ok(())
    }

    #[inline]
    pub(crate) fn is_subscribing(&self, call: CallId) -> bool {
        self.table.get(call.0).is_some_and(|running| running.opening.is_some())
    }

    pub(crate) fn has_subscribing(&self) -> bool {
        !self.find(|running| running.opening.is_some()).is_empty()
    }

    /// Ends a read for a subscription, and gives that back: with the resource, if it `was_read`.
    pub(crate) fn finish_read(
        &mut self,
        wire: &mut Wire,
        call: CallId,
        was_read: bool,
    ) -> Option<Box<Opening>> {
        let is_wanted = self.wanted.remove(&self.table.get(call.0)?.request, call);
        let Running { request, opening, .. } = self.remove(wire, call)?;
        let mut opening = opening?;
        let uri = request.target().filter(|_| was_read && is_wanted);
        opening.filter.resource_subscriptions.get_or_insert_default().extend(uri.map(Into::into));
        Some(opening)
    }

    /// Keeps the subscriptions to `uri` that are still opening from taking effect.
    pub(crate) fn unsubscribe(&mut self, uri: &str) {
        self.wanted.unsubscribe(uri);
    }

    /// Starts the call of a task that has moved here.
    pub(super) fn resume(&mut self, request: Arc<Inbound>, task: &Record) -> Call {
        self.admission.add(&request, Place::Recorded);
        let id = CallId(self.table.insert(Running::resumed(request.clone(), task)));
        Call { id, request }
    }

    pub(super) fn has_queue(&self) -> bool {
        self.admission.has_queue()
    }

    /// Starts the next call in the queue, if there is a slot for it.
    #[inline]
    pub(super) fn admit(&mut self, limits: &Limits) -> Option<Call> {
        loop {
            let id = self.admission.dequeue(limits)?;
            if let Some(call) = self.update(id, |running, _| running.start(id)) {
                return Some(call);
            }
        }
    }

    pub(crate) fn respond(
        &mut self,
        turn: &mut Turn<'_>,
        call: CallId,
        outcome: Result<Reply, RpcError>,
    ) {
        self.respond_within(turn, call, outcome, &mut |_| Ok(()));
    }

    pub(crate) fn respond_within(
        &mut self,
        turn: &mut Turn<'_>,
        call: CallId,
        outcome: Result<Reply, RpcError>,
        grant: Grant<'_>,
    ) {
        let Some(Running { request, .. }) = self.table.get(call.0) else { return };
        // This comes first, since it can turn an error into a result.
        let mut outcome = Reply::fit(outcome, request, &turn.wire.settings.entropy);
        // A caller that asked for a task can be refused outright, but gets a result only in a task.
        if request.wants_task
            && outcome.is_ok()
            && let Err(error) = self.start_task(turn, call)
        {
            outcome = Err(RpcError::internal(error.to_string()));
        }
        let Some(running) = self.remove(turn.wire, call) else { return };
        if let Err(error) = &mut outcome {
            // A handler may pass on another server's busy error. Its own rounds must not be repeated.
            if (running.request.is_replayed() || !running.is_direct())
                && error.retry_after().is_some()
            {
                error.data = None;
            }
            for id in error.url_elicitations().iter().filter_map(|it| it.elicitation_id()) {
                self.elicitations.note(turn.wire, id, running.task());
            }
        }

        running.audit(turn.wire, call, || match &outcome {
            Ok(reply) if reply.is_tool_failure() => RequestEnd::ToolFailed,
            Ok(_) => RequestEnd::Answered,
            Err(error) => RequestEnd::Error(error.clone()),
        });
        let Some(id) = running.record() else {
            return running.request.reply_within(turn.wire, outcome, None, grant);
        };
        let revision = running.request.peer.revision;
        let outcome = outcome.map_or_else(Outcome::Error, |reply| reply.into_outcome(revision));
        turn.push(Effect::Change(id, Op::Finish(outcome)));
    }

    pub(crate) fn start_tool(
        &mut self,
        turn: &mut Turn<'_>,
        call: CallId,
        rules: &ToolRules,
    ) -> Result<ToolStart, RpcError> {
        let ended = || RpcError::internal(CallError::Cancelled.to_string());
        let Running { request, .. } = self.table.get(call.0).ok_or_else(ended)?;
        if let Some(missing) = rules.needs.iter().find(|it| !request.peer.capabilities.has(**it)) {
            return Err(RpcError::missing_capability(*missing));
        }
        let support = rules.support_at_start(request.wants_task);
        #[cfg(feature = "replay")]
        if rules.replays {
            self.replay(turn.wire, call);
        }
        self.update(call, |running, _| running.follow_rules(turn, rules));
        let Some(support) = support else { return Ok(ToolStart::Now) };
        self.apply_task_support(turn, call, support)?;
        self.update(call, |running, _| running.wait_for_store()).ok_or_else(ended)
    }

    /// Applies a tool's `taskSupport` to a call of it: starts a task, or says why to refuse.
    pub(crate) fn apply_task_support(
        &mut self,
        turn: &mut Turn<'_>,
        call: CallId,
        support: &TaskSupport,
    ) -> Result<(), RpcError> {
        let Some(running) = self.table.get(call.0) else { return Ok(()) };
        match task_support::verdict(support, running.terms(&turn.wire.settings)) {
            Verdict::Plain => Ok(()),
            Verdict::Task => match self.start_task(turn, call) {
                Ok(_) => Ok(()),
                Err(error) => Err(RpcError::internal(error.to_string())),
            },
            Verdict::Refused(why) => {
                let tool = running.request.target().unwrap_or_default();
                let message = format!("tool {} {why}", Quoted(&tool));
                Err(RpcError::new(ErrorCode::METHOD_NOT_FOUND, message))
            }
            Verdict::NeedsExtension => {
                Err(RpcError::missing_capability(Capability::TasksExtension))
            }
        }
    }

    pub(crate) fn start_task(
        &mut self,
        turn: &mut Turn<'_>,
        call: CallId,
    ) -> Result<RecordId, CallError> {
        let running = self.table.get(call.0).ok_or(CallError::Cancelled)?;
        if let Some(id) = running.task() {
            return Ok(id);
        }
        running.may_become_task(&turn.wire.settings)?;
        if !running.place().is_waiting() {
            // Tasks leave an eighth to questions.
            let limit = turn.wire.settings.limits.max_waiting;
            self.make_room_to_wait(turn, limit - limit / 8)?;
        }
        self.questions.reopen_round(call);
        self.update(call, |running, _| running.become_task(turn, call)).ok_or(CallError::Cancelled)
    }

    pub(crate) fn set_task_message(&mut self, turn: &mut Turn<'_>, call: CallId, message: String) {
        if let Some(id) = self.task_id(call) {
            turn.push(Effect::Change(id, Op::Message(message)));
        }
    }

    pub(crate) fn recall_step(&self, call: CallId, key: &str) -> Option<Json> {
        self.table.get(call.0)?.resumable.as_ref()?.record()?.step(key).cloned()
    }

    /// Returns whether the call has to wait for the store.
    pub(crate) fn store_step(
        &mut self,
        turn: &mut Turn<'_>,
        call: CallId,
        key: &str,
        result: &Json,
    ) -> Result<bool, CallError> {
        let running = self.table.get_mut(call.0).ok_or(CallError::Cancelled)?;
        let (Some(id), Some(resumable)) = (running.task(), &mut running.resumable) else {
            return Ok(false);
        };
        let key = key.into();
        resumable.add_step(&key, result, &turn.wire.settings.limits)?;
        turn.push(Effect::Change(id, Op::Step(key, result.clone())));
        Ok(true)
    }

    /// Drops progress that does not rise. `stream` is where the call is heard, if anywhere.
    pub(crate) fn progress(
        &mut self,
        turn: &mut Turn<'_>,
        call: CallId,
        stream: Option<StreamId>,
        mut progress: Progress,
    ) {
        let Some(running) = self.table.get_mut(call.0) else { return };
        if !progress.progress.is_finite() || progress.progress <= running.progress {
            return;
        }
        running.progress = progress.progress;
        progress.total.take_if(|total| !total.is_finite());
        if running.task().is_some() && running.request.dialect.tasks == TaskStyle::Extension {
            // Such a task has no progress, but its status message serves the same reader.
            if let Some(message) = progress.message {
                self.set_task_message(turn, call, message);
            }
        } else if let Some(progress) = running.keep_if_unheard(progress) {
            report(turn, running, stream, Report::Progress(progress));
        }
    }

    /// Drops a message that meets a backed-up stream, and later says how many were dropped.
    pub(crate) fn log(
        &mut self,
        turn: &mut Turn<'_>,
        call: CallId,
        stream: Option<StreamId>,
        message: LogMessage,
    ) {
        let Some(running) = self.table.get_mut(call.0) else { return };
        if !turn.wire.settings.capabilities.has(Capability::Logging) {
            return;
        }
        if let dropped @ 1.. = running.dropped_logs {
            let note = format!("{dropped} log messages were dropped: the client was not reading");
            let note = LogMessage::new(message.level.max(LogLevel::Warning), note);
            if report(turn, running, stream, Report::Log(note)) {
                running.dropped_logs = 0;
            }
        }
        if !report(turn, running, stream, Report::Log(message)) {
            running.dropped_logs += 1;
        }
    }

    pub(crate) fn notify(
        &mut self,
        turn: &mut Turn<'_>,
        call: CallId,
        stream: Option<StreamId>,
        notification: &Notification,
    ) -> Result<(), CallError> {
        self.table.get_mut(call.0).ok_or(CallError::Cancelled)?.notify(turn, stream, notification)
    }

    /// Returns whether `id` was that of a call's request.
    pub(super) fn handle_cancelled(&mut self, turn: &mut Turn<'_>, id: &RequestId) -> bool {
        let Some(call) = self.by_request.get(id) else { return false };
        self.end(turn, call, EndReason::Cancelled, None);
        true
    }

    pub(super) fn handle_stream_closed(&mut self, turn: &mut Turn<'_>, stream: StreamId) {
        for call in self.by_request.on(stream) {
            match self.request(call).map(|(it, _)| (it.dialect.cancelling, it.rule.streams)) {
                Some((Cancelling::Closing, _) | (_, true)) => {
                    self.end(turn, call, EndReason::Cancelled, None)
                }
                // The call goes on, though its reply is lost.
                _ => self.fail_requests(turn, call, "the call's stream has ended"),
            }
        }
    }

    /// No response can come any more, nor the cancellation that would end a stream.
    pub(crate) fn handle_input_ended(&mut self, turn: &mut Turn<'_>) {
        for call in self.find(|running| running.request.rule.streams) {
            self.respond(turn, call, Ok(Reply::raw(Json::default())));
            turn.ended(call, EndReason::Closed);
        }
        for call in self.find(Running::asks_by_request) {
            let why = "the client's input has ended, or the server is shutting down";
            self.fail_requests(turn, call, why);
        }
    }

    /// Hands a call the answers that its record holds, or ends it if the record has ended.
    pub(super) fn observe(&mut self, turn: &mut Turn<'_>, call: CallId, record: &Record) {
        match record.outcome() {
            None => {
                if record.is_task() {
                    self.update(call, |running, questions| {
                        running.task_stored(turn, call);
                        questions.check_attendance(turn.wire, running, record);
                        if running.resumable.as_mut().is_some_and(|it| it.observe(record)) {
                            turn.push(Effect::Event(ServerEvent::StepsStored { call }.into()));
                        }
                    });
                }
                self.take_answers(turn, call, record);
            }
            Some(Outcome::Cancelled) => self.end(turn, call, EndReason::Cancelled, None),
            // A call that responds has left by now. So another session has failed this one,
            // having found our lease lapsed.
            Some(_) => self.end(turn, call, EndReason::StoreFailed, None),
        }
    }

    /// Ends a call that the application has not answered. Without `error` its request gets no reply.
    pub(super) fn end(
        &mut self,
        turn: &mut Turn<'_>,
        call: CallId,
        reason: EndReason,
        error: Option<&RpcError>,
    ) {
        let Some(running) = self.remove(turn.wire, call) else { return };
        running.audit(turn.wire, call, || RequestEnd::Stopped(reason));
        match (running.record(), error) {
            (None, Some(error)) => turn.wire.outbox.reply_error(&running.request.address, error),
            (None, None) => turn.wire.outbox.forget(&running.request.address),
            (Some(_), _) => {}
        }
        if !matches!(running.route(), Route::Queued) {
            turn.ended(call, reason);
        }
    }

    /// [Ends](Self::end) every call that has no record.
    pub(super) fn end_direct(
        &mut self,
        turn: &mut Turn<'_>,
        reason: EndReason,
        error: Option<&RpcError>,
    ) {
        for call in self.find(Running::is_direct) {
            self.end(turn, call, reason, error);
        }
    }

    /// Releases a resumable task that its caller has been told of. Any other call fails with `error`.
    pub(crate) fn abandon(&mut self, turn: &mut Turn<'_>, call: CallId, error: &RpcError) {
        let Some(running) = self.table.get(call.0) else { return };
        if let (Route::Task(id), Some(_)) = (running.route(), &running.resumable) {
            turn.push(Effect::Change(*id, Op::Release));
            running.audit(turn.wire, call, || RequestEnd::Stopped(EndReason::Moved));
            return self.end(turn, call, EndReason::Closed, None);
        }
        self.respond(turn, call, Err(error.clone()));
        turn.ended(call, EndReason::Closed);
    }

    /// [Abandons](Self::abandon) every task and parked call that runs here.
    pub(crate) fn abandon_all(&mut self, turn: &mut Turn<'_>, error: &RpcError) {
        for call in self.find(|running| !running.is_direct()) {
            self.abandon(turn, call, error);
        }
    }

    pub(super) fn poll_timeout(&self) -> Option<Duration> {
        self.questions.timers.next()
    }

    /// Whether each call has an open question, and no record.
    pub(super) fn are_all_asking(&self) -> bool {
        self.admission.count(Place::Asking) == self.table.len()
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.admission.held_bytes() + self.questions.sent.held_bytes()
    }

    /// [`Self::held_bytes`], from a look at everything.
    #[cfg(feature = "testing")]
    pub(super) fn recount(&self) -> usize {
        let calls = self.table.values().map(|running| running.place().held_bytes(&running.request));
        calls.sum::<usize>() + self.questions.sent.recount()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.table.len() == 0
    }

    /// Each table's name, and whether it is empty.
    #[cfg(feature = "testing")]
    pub(super) fn tables(&self) -> [(&'static str, bool); 3] {
        [
            ("calls", self.is_idle() && self.by_request.is_empty() && self.wanted.is_empty()),
            ("admission", self.admission.is_empty()),
            ("questions", self.questions.is_empty()),
        ]
    }

    fn find(&self, wanted: impl Fn(&Running) -> bool) -> Vec<CallId> {
        self.table.find(wanted).into_iter().map(CallId).collect()
    }

    /// Every change to a call's route or questions goes through here, which keeps in step what is
    /// derived from those.
    #[inline]
    fn update<T>(
        &mut self,
        call: CallId,
        change: impl FnOnce(&mut Running, &mut Questions) -> T,
    ) -> Option<T> {
        let running = self.table.get_mut(call.0)?;
        let (place, was_direct) = (running.place(), running.is_direct());
        let result = change(running, &mut self.questions);
        self.admission.shift(&running.request, place, running.place());
        if was_direct && !running.is_direct() {
            self.by_request.remove(&running.request.address, call);
        }
        Some(result)
    }

    #[inline]
    fn remove(&mut self, wire: &mut Wire, call: CallId) -> Option<Running> {
        let running = self.table.remove(call.0)?;
        for question in &running.questions {
            self.questions.close(wire, question, "the call has ended");
        }
        if running.is_direct() {
            self.by_request.remove(&running.request.address, call);
        }
        if running.opening.is_some() {
            self.wanted.remove(&running.request, call);
        }
        let is_open = |call: &CallId| self.table.get(call.0).is_some();
        self.admission.leave(&running.request, running.place(), is_open);
        Some(running)
    }
}

impl Shrink for Calls {
    fn shrink(&mut self) {
        self.table.shrink();
        self.admission.shrink();
        self.by_request.shrink();
        self.questions.shrink();
        self.elicitations.shrink();
    }
}

/// Returns false if the report was asked for, but had to be dropped.
fn report(turn: &mut Turn<'_>, of: &Running, stream: Option<StreamId>, report: Report) -> bool {
    if let Route::Parked { record, .. } = of.route() {
        turn.push(Effect::Report(*record, Json::encode(&report)));
        return true;
    }
    stream.is_none_or(|stream| report.send(turn.wire, &of.request, stream, of.task()))
}
