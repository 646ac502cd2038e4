//! Requests that wait on a record, and what each state of the record means for them and its home.
//!
//! Everything here acts on the record's latest state, never on a change, so a notice that is lost
//! or repeated does no harm.

use std::sync::Arc;

use super::{
    CallId, Core, Inbound, Owner, busy,
    relay::Relay,
    tasks::{refusal_error, write_detailed_task},
};
use crate::{
    EndReason, Method, Notify, RpcError, StreamId,
    collections::Slot,
    rpc::Key,
    store::{Op, Outcome, Record, RecordEvent, RecordId, Rejection},
    types::{GetTask, TaskStatus, TaskStatusChanged},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct WaiterId(pub(super) Slot);

#[derive(Debug)]
pub(super) struct Waiter {
    pub(super) request: Arc<Inbound>,
    record: Option<RecordId>,
    wants: Wants,
    /// Its job has gone through, so it may see the record.
    admitted: bool,
    /// Its request is ours to answer, and has not been cancelled.
    is_owed: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Wants {
    // Answered as soon as their job has gone through.
    Announcement,
    Status,
    Acknowledgement,
    List {
        next: Option<RecordId>,
    },
    // These watch the record.
    /// A parked call's next questions, its outcome, or the task that it becomes.
    Round,
    /// `tasks/result`.
    Outcome,
    /// A subscription to the task. Its request is not ours to answer.
    Updates {
        /// The [`Record::digest`] of the state that it was last told of.
        shown: Option<u64>,
    },
}

impl Wants {
    fn watches(&self) -> bool {
        matches!(self, Self::Round | Self::Outcome | Self::Updates { .. })
    }
}

/// Why this session watches a record.
#[derive(Debug, Default)]
pub(super) struct Interest {
    /// The call that runs here, and the status last announced. It lasts until the outcome is stored.
    home: Option<(CallId, TaskStatus)>,
    waiters: Vec<WaiterId>,
    pub(super) relays: Vec<Relay>,
}

impl Core {
    /// Stores a call's new record. From now on its request waits on that.
    pub(super) fn create_record(
        &mut self,
        call: CallId,
        request: Arc<Inbound>,
        record: Record,
        wants: Wants,
    ) {
        self.interests.entry(record.id()).or_default().home = Some((call, TaskStatus::Working));
        let waiter = self.add_waiter(request, Some(record.id()), wants);
        self.records.create(self.wire.now, record, waiter);
    }

    pub(super) fn wait_on(
        &mut self,
        id: RecordId,
        request: &Arc<Inbound>,
        op: Op,
        wants: Wants,
    ) -> Result<WaiterId, RpcError> {
        self.check_room_for_waiter(&wants)?;
        let waiter = self.add_waiter(request.clone(), Some(id), wants);
        self.records.submit(self.wire.now, id, op, Some(waiter));
        Ok(waiter)
    }

    /// Those that may wait long get half the room, so that answers and cancellations get through.
    pub(super) fn check_room_for_waiter(&self, wants: &Wants) -> Result<(), RpcError> {
        let limits = &self.wire.settings.limits;
        let share = if matches!(wants, Wants::Outcome | Wants::Updates { .. }) { 1 } else { 2 };
        if self.waiters.len() >= limits.max_waiting.saturating_mul(share) {
            return Err(busy("max_waiting"));
        }
        match self.waiter_bytes > limits.max_held_bytes.saturating_mul(share) {
            true => Err(busy("max_held_bytes")),
            false => Ok(()),
        }
    }

    pub(super) fn add_waiter(
        &mut self,
        request: Arc<Inbound>,
        record: Option<RecordId>,
        wants: Wants,
    ) -> WaiterId {
        let (watches, address) = (wants.watches(), request.address.clone());
        let is_owed = !matches!(wants, Wants::Updates { .. });
        let waiter = Waiter { request, record, wants, admitted: false, is_owed };
        self.waiter_bytes += waiter.weight();
        let id = WaiterId(self.waiters.insert(waiter));
        if is_owed {
            self.owners().file(&address, Owner::Waiter(id));
        }
        if let Some(record) = record.filter(|_| watches) {
            self.interests.entry(record).or_default().waiters.push(id);
            self.records.watch(record);
        }
        id
    }

    /// A request that stands for a call takes the call with it. One that only looks on does not.
    pub(crate) fn cancel_waiter(&mut self, id: WaiterId) {
        if let Some(waiter) = self.waiters.get_mut(id.0)
            && std::mem::take(&mut waiter.is_owed)
        {
            self.wire.outbox.forget(&waiter.request.address);
        }
        let Some(waiter) = self.waiters.get(id.0) else { return };
        let is_retry = waiter.request.params.has(Key::RequestState);

        // The waiter leaves last: only a record that is still tracked keeps a job through an outage.
        match (waiter.record, &waiter.wants) {
            // It stays until its job has shown whether the call is its to take.
            (_, Wants::Round) if is_retry && !waiter.admitted => return,
            (Some(record), Wants::Announcement | Wants::Round)
                if self.admitted(record, Wants::Round).all(|(retry, _)| retry == id) =>
            {
                self.records.submit(self.wire.now, record, Op::Abandon, None);
            }
            // Another `tasks/result` may have to take over its questions.
            (Some(record), Wants::Outcome) => self.records.refresh(self.wire.now, record),
            _ => {}
        }
        self.remove_waiter(id);
    }

    pub(super) fn refuse_waiter(&mut self, id: WaiterId, error: &RpcError) {
        if let Some(waiter) = self.remove_waiter(id).filter(|waiter| waiter.is_owed) {
            self.wire.outbox.reply_error(&waiter.request.address, error);
        }
    }

    pub(super) fn on_record_event(&mut self, event: RecordEvent) {
        match event {
            RecordEvent::Settled(waiter, Ok(record)) => self.admit_waiter(waiter, &record),
            RecordEvent::Settled(waiter, Err(refusal))
            | RecordEvent::Listed(waiter, Err(refusal)) => {
                self.turn_away(waiter, refusal);
            }
            RecordEvent::Listed(waiter, Ok(records)) => {
                if let Some(Waiter { request, wants: Wants::List { next }, .. }) =
                    self.remove_waiter(waiter)
                {
                    self.reply_with_list(&request, records, next);
                }
            }
            RecordEvent::Observed(record) => {
                self.update_home(&record);
                self.update_relays(&record);
                self.update_waiters(&record);
                self.release(record.id());
            }
            RecordEvent::Gone(id, why) => {
                if let Some((call, _)) = self.interests.get_mut(&id).and_then(|i| i.home.take()) {
                    let expired = matches!(why, Rejection::NotFound);
                    self.end_call(
                        call,
                        if expired { EndReason::Expired } else { EndReason::StoreFailed },
                        None,
                    );
                }
                for waiter in self.watching(id) {
                    self.turn_away(waiter, why.clone());
                }
                self.release(id);
            }
            RecordEvent::Signal(id, payload) => self.on_signal(id, &payload),
        }
    }

    /// The retries that now stand for a parked call.
    pub(super) fn retries_of(&self, id: RecordId) -> Vec<Arc<Inbound>> {
        self.admitted(id, Wants::Round).map(|(_, waiter)| waiter.request.clone()).collect()
    }

    /// The latest `tasks/result` for a task.
    pub(super) fn holder_of(&self, id: RecordId) -> Option<(WaiterId, Arc<Inbound>)> {
        self.admitted(id, Wants::Outcome).last().map(|(id, waiter)| (id, waiter.request.clone()))
    }

    pub(super) fn stream_for_task(&self, id: RecordId) -> StreamId {
        self.holder_of(id).map_or(StreamId::MAIN, |(_, holder)| holder.address.stream)
    }

    fn admit_waiter(&mut self, id: WaiterId, record: &Record) {
        let Some(waiter) = self.waiters.get_mut(id.0) else { return };
        waiter.admitted = true;
        if waiter.wants == Wants::Round && !waiter.is_owed {
            return self.cancel_waiter(id);
        }
        let (request, watches) = (waiter.request.clone(), waiter.wants.watches());
        self.remember_task(&request, record);
        if watches {
            return;
        }
        if request.method == GetTask::NAME
            && let Err(busy) = self.wire.outbox.check_room(request.address.stream)
        {
            return self.refuse_waiter(id, &busy);
        }
        match self.remove_waiter(id).map(|waiter| waiter.wants) {
            Some(Wants::Announcement) => self.announce_task(&request, record),
            Some(Wants::Status) => {
                // A client takes the reply to `tasks/cancel` for the last word on its task.
                self.update_home(record);
                self.reply_with(&request, "complete", |out, stamp| {
                    write_detailed_task(out, record, stamp)
                });
            }
            _ => self.reply_with(&request, "complete", |_, _| {}),
        }
    }

    fn turn_away(&mut self, id: WaiterId, refusal: Rejection) {
        let Some(Waiter { request, wants, .. }) = self.waiters.get(id.0) else { return };
        let request = request.clone();
        // A modern cancellation is acknowledged even if it comes too late.
        if *wants == Wants::Acknowledgement && matches!(refusal, Rejection::Finished(_)) {
            self.remove_waiter(id);
            return self.reply_with(&request, "complete", |_, _| {});
        }
        self.refuse_waiter(id, &refusal_error(&request, refusal));
    }

    fn update_home(&mut self, record: &Record) {
        let Some(Interest { home, .. }) = self.interests.get_mut(&record.id()) else { return };
        let Some((call, announced)) = *home else { return };
        let status = record.status();
        *home = (!status.is_final()).then_some((call, status));

        self.take_answers(call, record);
        match record.outcome() {
            Some(Outcome::Cancelled) => self.end_call(call, EndReason::Cancelled, None),
            // Unless this is the call's own outcome, a reader has found our lease lapsed.
            Some(_) => self.end_call(call, EndReason::StoreFailed, None),
            None => {}
        }
        if status != announced && !record.is_modern() && !self.input_ended {
            let (stream, topic) =
                (self.stream_for_task(record.id()), || format!("task {}", record.id()));
            self.wire.outbox.notify_latest(stream, topic, TaskStatusChanged::NAME, |out| {
                record.write_task(out, &self.wire.settings.limits);
            });
        }
    }

    fn update_waiters(&mut self, record: &Record) {
        let (status, digest) = (record.status(), record.digest());
        for (nth, id) in self.watching(record.id()).into_iter().enumerate() {
            let Some(waiter) = self.waiters.get_mut(id.0) else { continue };
            let request = waiter.request.clone();
            // A result always goes out once. Only its copies need room.
            let room =
                if nth == 0 { Ok(()) } else { self.wire.outbox.check_room(request.address.stream) };
            match (&mut waiter.wants, record.outcome(), room) {
                (Wants::Updates { shown }, outcome, room) => {
                    if room.is_ok() && shown.replace(digest) != Some(digest) {
                        self.push_task(&request, record);
                    }
                    if outcome.is_none() {
                        continue;
                    }
                }
                (Wants::Round, ..) if record.is_task() => self.announce_task(&request, record),
                (Wants::Round, ..) if status == TaskStatus::Working => continue,
                (Wants::Outcome, None, _) => continue,
                (.., Err(busy)) => self.reply(&request, Err(busy), None),
                (_, Some(outcome), _) => self.reply_with_outcome(&request, record, outcome),
                (_, None, _) => self.reply_with_round(&request, record),
            }
            self.remove_waiter(id);
        }
    }

    fn remove_waiter(&mut self, id: WaiterId) -> Option<Waiter> {
        let waiter = self.waiters.remove(id.0)?;
        self.waiter_bytes -= waiter.weight();
        self.owners.forget(&waiter.request.address, Owner::Waiter(id));
        if let Some(record) = waiter.record {
            self.records.retract(record, id);
            self.withdraw_relays(record, |relay| relay.waiter == id);
            if let Some(interest) = self.interests.get_mut(&record) {
                interest.waiters.retain(|other| *other != id);
            }
            self.release(record);
        }
        Some(waiter)
    }

    fn release(&mut self, id: RecordId) {
        if self.interests.get(&id).is_some_and(|i| i.home.is_none() && i.waiters.is_empty()) {
            self.interests.remove(&id);
            self.records.unwatch(self.wire.now, id);
        }
    }

    /// The waiters that may see a record. The others' jobs are still to come.
    fn watching(&self, id: RecordId) -> Vec<WaiterId> {
        let all = self.interests.get(&id).into_iter().flat_map(|interest| &interest.waiters);
        all.copied().filter(|id| self.waiters.get(id.0).is_some_and(|w| w.admitted)).collect()
    }

    fn admitted(&self, id: RecordId, wants: Wants) -> impl Iterator<Item = (WaiterId, &Waiter)> {
        let waiters =
            self.watching(id).into_iter().filter_map(|id| Some((id, self.waiters.get(id.0)?)));
        waiters.filter(move |(_, waiter)| waiter.wants == wants)
    }
}

impl Waiter {
    /// A subscription's request is counted with the subscription.
    fn weight(&self) -> usize {
        if matches!(self.wants, Wants::Updates { .. }) { 0 } else { self.request.weight() }
    }
}
