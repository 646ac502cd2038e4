//! Tasks and parked calls as their records show them, and the requests that wait on those.
//!
//! Each `tasks/*` request and each retry becomes a job for a record, and a waiter. Everything here
//! acts on a record's latest state, never on a change, so a notice that is lost or repeated does no
//! harm.

use std::{sync::Arc, time::Duration};

use smallvec::SmallVec;

pub(crate) use self::waiters::WaiterId;
use self::{
    entry::{Home, is_orphan},
    listing::{KnownTasks, PAGE_SIZE},
    port::Purpose,
    records::{RecordEvent, Records},
    relays::Relays,
    replies::Shown,
    waiters::{Stage, Waiter, Waiters, Wants},
};
use super::{
    call::Call,
    effect::{Effect, Turn},
    report::Report,
    request::Inbound,
};
use crate::{
    CallError, CallId, EndReason, Json, Method, Notify, RequestId, RpcError, StreamId,
    collections::Shrink,
    dialect::TaskStyle,
    rpc::Body,
    store::{Op, Record, RecordId, Rejection, StoreEvent, StoreOp},
    types::*,
    wire::Wire,
};

mod entry;
mod jobs;
mod listing;
mod port;
mod records;
mod relays;
mod replies;
mod waiters;

#[derive(Debug, Default)]
pub(super) struct Receiver {
    records: Records,
    waiters: Waiters,
    relays: Relays,
    known: KnownTasks,
}

impl Receiver {
    /// Whether a request is about a record. Any other starts a call.
    pub(super) fn takes(request: &Inbound) -> bool {
        (request.is_retry() && !request.is_replayed()) || request.rule.is_about_task()
    }

    pub(super) fn accept(&mut self, wire: &Wire, request: &Arc<Inbound>) -> Result<(), RpcError> {
        if request.method == ListTasks::NAME {
            return self.list(wire, request);
        }
        let (id, op, wants) = jobs::read(request)?;
        self.wait_on(wire, id, request, op, wants).map(drop)
    }

    pub(super) fn follow(
        &mut self,
        wire: &Wire,
        listen: &Arc<Inbound>,
        id: RecordId,
    ) -> Option<WaiterId> {
        let wants = Wants::Updates { shown: None };
        self.wait_on(wire, id, listen, Op::Follow(listen.access()), wants).ok()
    }

    /// Stores the record of a call that runs here. From now on its request waits on that.
    pub(super) fn create(
        &mut self,
        wire: &Wire,
        call: CallId,
        request: Arc<Inbound>,
        record: Record,
    ) {
        let wants = if record.is_task() { Wants::Announcement } else { Wants::Round };
        let home = Home { call, announced: TaskStatus::Working, bytes: request.footprint() };
        let waiter = self.waiters.add_first(request, record.id(), wants);
        let watch = self.records.start_watch(record.id());
        watch.home = Some(home);
        watch.waiters.extend(wants.watches().then_some(waiter));
        self.records.create(wire, record, waiter);
    }

    /// Becomes the home of a task that has moved here.
    pub(super) fn resume(&mut self, wire: &Wire, call: &Call, task: Record) {
        let home =
            Home { call: call.id, announced: task.status(), bytes: call.request.footprint() };
        self.records.start_watch(task.id()).home = Some(home);
        self.records.resume(wire, task);
    }

    pub(super) fn is_home(&self, id: RecordId) -> bool {
        self.records.watch(id).is_some_and(|watch| watch.home.is_some())
    }

    pub(super) fn change(&mut self, wire: &Wire, id: RecordId, op: Op) {
        self.records.submit(wire, id, op, None);
    }

    pub(super) fn signal(&mut self, id: RecordId, report: Json) {
        self.records.port.signal(id, report);
    }

    /// The stream of a parked call's latest retry, if that is in this session.
    pub(super) fn stream_of_retry(&self, id: RecordId) -> Option<StreamId> {
        Some(self.admitted(id, Wants::Round).last()?.1.request.address.stream)
    }

    /// The stream of a task's latest `tasks/result`, or else the main one.
    pub(super) fn stream_of_task(&self, id: RecordId) -> StreamId {
        let holder = self.admitted(id, Wants::Outcome).last();
        holder.map_or(StreamId::MAIN, |(_, holder)| holder.request.address.stream)
    }

    /// Cancelling a call's request or its retry cancels the call. Cancelling a `tasks/*` request or a
    /// subscription leaves the task running.
    pub(super) fn cancel(&mut self, wire: &mut Wire, id: WaiterId) {
        let Some(waiter) = self.waiters.get_mut(id) else { return };
        if waiter.is_owed() {
            wire.outbox.forget(&waiter.request.address);
        }
        if waiter.request.is_retry() && waiter.stage != Stage::Admitted {
            waiter.stage = Stage::Cancelled;
        } else {
            self.give_up(wire, id);
        }
    }

    pub(super) fn cancel_all(&mut self, wire: &mut Wire) {
        for id in self.waiters.ids() {
            self.cancel(wire, id);
        }
    }

    pub(super) fn refuse_all(&mut self, wire: &mut Wire, error: &RpcError) {
        for id in self.waiters.ids() {
            self.refuse(wire, id, error);
        }
    }

    pub(super) fn handle_cancelled(&mut self, wire: &mut Wire, id: &RequestId) {
        if let Some(id) = self.waiters.by_request.get(id) {
            self.cancel(wire, id);
        }
    }

    pub(super) fn handle_stream_closed(&mut self, wire: &mut Wire, stream: StreamId) {
        for id in self.waiters.by_request.on(stream) {
            self.cancel(wire, id);
        }
    }

    pub(super) fn handle_response(
        &mut self,
        wire: &mut Wire,
        id: i64,
        result: Result<Body, CallError>,
    ) {
        if let Some((task, op)) = self.relays.handle_response(wire, id, result) {
            self.change(wire, task, op);
        }
    }

    pub(super) fn handle_store(&mut self, wire: &Wire, event: StoreEvent) {
        self.records.handle(wire, event);
    }

    pub(super) fn handle_timeout(&mut self, wire: &Wire) {
        self.records.handle_timeout(wire);
    }

    pub(super) fn poll_store(&mut self, wire: &Wire) -> Option<StoreOp> {
        self.records.port.poll(wire)
    }

    pub(super) fn poll_timeout(&self, wire: &Wire) -> Option<Duration> {
        self.records.poll_timeout(wire)
    }

    #[inline]
    pub(super) fn has_store_event(&self, wire: &Wire) -> bool {
        self.records.has_work(wire)
    }

    /// Acts on one thing that the store has said. Returns false if there was none.
    pub(super) fn take_store_event(&mut self, turn: &mut Turn<'_>) -> bool {
        let Some(event) = self.records.poll_event(turn.wire) else { return false };
        match event {
            RecordEvent::Admitted(id, record) => self.admit(turn, id, &record),
            RecordEvent::Refused(id, why) => self.turn_away(turn.wire, id, why),
            RecordEvent::Listed(id, records) => self.listed(turn.wire, id, records),
            RecordEvent::Observed(record) => self.observe(turn, &record),
            RecordEvent::Gone(id, why) => self.lose(turn, id, &why),
            RecordEvent::Signal(id, report) => {
                for (_, Waiter { request, .. }) in self.admitted(id, Wants::Round) {
                    if let Ok(report) = report.parse::<Report>() {
                        report.send(turn.wire, request, request.address.stream, None);
                    }
                }
            }
        }
        true
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.waiters.footprint() + self.relays.held_bytes() + self.known.held_bytes()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.waiters.is_empty() && self.records.is_idle()
    }

    /// Each table's name, and whether it is empty.
    #[cfg(feature = "testing")]
    pub(super) fn tables(&self) -> [(&'static str, bool); 3] {
        [
            ("waiters", self.waiters.holds_nothing()),
            ("relays", self.relays.is_empty()),
            ("records", self.records.is_idle()),
        ]
    }

    /// [`Self::held_bytes`], from a look at everything.
    #[cfg(feature = "testing")]
    pub(super) fn recount(&self) -> usize {
        self.waiters.recount() + self.relays.recount() + self.known.held_bytes()
    }

    fn wait_on(
        &mut self,
        wire: &Wire,
        id: RecordId,
        request: &Arc<Inbound>,
        op: Op,
        wants: Wants,
    ) -> Result<WaiterId, RpcError> {
        self.waiters.check_room(wants, &wire.settings.limits)?;
        let waiter = self.waiters.add(request.clone(), Some(id), wants);
        if wants.watches() {
            self.records.start_watch(id).waiters.push(waiter);
        }
        self.records.submit(wire, id, op, Some(waiter));
        Ok(waiter)
    }

    fn list(&mut self, wire: &Wire, request: &Arc<Inbound>) -> Result<(), RpcError> {
        let after = listing::read_cursor(request)?;
        self.waiters.check_room(Wants::Status, &wire.settings.limits)?;
        let mut wait =
            |next| Purpose::List(self.waiters.add(request.clone(), None, Wants::List { next }));
        if let Some(owner) = request.principal().cloned() {
            // One more than a page shows whether there is another.
            let limit = PAGE_SIZE + 1;
            self.records.port.request(wire, wait(None), |op| StoreOp::List {
                op,
                owner,
                after,
                limit,
            });
        } else {
            let (ids, next) = self.known.page(wire, after);
            self.records.port.request(wire, wait(next), |op| StoreOp::Load {
                op,
                ids,
                is_shown: false,
            });
        }
        Ok(())
    }

    fn listed(&mut self, wire: &mut Wire, id: WaiterId, mut tasks: Vec<Record>) {
        let Some(Waiter { request, wants: Wants::List { mut next }, .. }) = self.remove(wire, id)
        else {
            return;
        };
        if let Err(busy) = wire.outbox.check_room() {
            return request.reply(wire, Err(busy), None);
        }
        if tasks.len() > PAGE_SIZE {
            tasks.truncate(PAGE_SIZE);
            next = tasks.last().map(Record::id);
        }
        let (by, now) = (request.access(), wire.now.unix);
        tasks.retain(|task| task.is_task_of(&by) && !task.has_expired(now));
        // Reading is what fails the task of a server that has stopped.
        for task in &tasks {
            self.known.update(task);
            if is_orphan(wire, task) {
                self.change(wire, task.id(), Op::Read(by.clone()));
            }
        }
        replies::send_list(wire, &request, &tasks, next);
    }

    /// A waiter's job has gone through.
    fn admit(&mut self, turn: &mut Turn<'_>, id: WaiterId, record: &Record) {
        let Some(waiter) = self.waiters.get_mut(id) else { return };
        if waiter.stage == Stage::Cancelled {
            return self.give_up(turn.wire, id);
        }
        waiter.stage = Stage::Admitted;
        self.known.note(turn.wire, &waiter.request, record);
        if waiter.wants.watches() {
            return;
        }

        let Some(Waiter { request, wants, .. }) = self.remove(turn.wire, id) else { return };
        // A poll can be sent again, but an answer or a cancellation has taken effect.
        if request.method == GetTask::NAME
            && let Err(busy) = turn.wire.outbox.check_room()
        {
            return request.reply(turn.wire, Err(busy), None);
        }
        match wants {
            Wants::Announcement => replies::announce(turn.wire, &request, record),
            Wants::Status => {
                // No status notification may follow the reply to `tasks/cancel`, so it goes first.
                self.tell_home(turn, record);
                replies::send_status(turn.wire, &request, record);
                if record.outcome().is_some() && record.style() == TaskStyle::Extension {
                    self.fetched(record, &request);
                }
            }
            _ => replies::acknowledge(turn.wire, &request),
        }
    }

    /// A waiter's job has failed, or its record is gone.
    fn turn_away(&mut self, wire: &mut Wire, id: WaiterId, why: Rejection) {
        let Some(waiter) = self.remove(wire, id).filter(Waiter::is_owed) else { return };
        match (waiter.wants, why) {
            // In the extension a cancellation is acknowledged even if it comes too late.
            (Wants::Acknowledgement, Rejection::Finished(_)) => {
                replies::acknowledge(wire, &waiter.request)
            }
            (_, why) => {
                waiter.request.reply(wire, Err(replies::refusal(&waiter.request, why)), None)
            }
        }
    }

    fn observe(&mut self, turn: &mut Turn<'_>, record: &Record) {
        self.tell_home(turn, record);
        self.known.update(record);
        let watching = self.watching(record.id());
        let holder = watching.iter().rev().find_map(|&id| {
            let waiter = self.waiters.get(id).filter(|waiter| waiter.wants == Wants::Outcome)?;
            Some((id, &*waiter.request))
        });
        if let Some(holder) = holder {
            self.relays.update(turn.wire, record, holder);
        }
        for (nth, id) in watching.into_iter().enumerate() {
            let Some(waiter) = self.waiters.get_mut(id) else { continue };
            let shown = replies::show(turn.wire, waiter, record, nth > 0);
            if shown != Shown::NotYet
                && let Some(waiter) = self.remove(turn.wire, id)
                && shown == Shown::Outcome
            {
                self.fetched(record, &waiter.request);
            }
        }
        self.records.release(turn.wire, record.id(), None);
    }

    fn fetched(&mut self, record: &Record, by: &Inbound) {
        self.records.port.notify(StoreOp::Fetched { id: record.id(), stream: by.address.stream });
    }

    /// If the record's call runs here, tells the call how it stands, and its caller too.
    fn tell_home(&mut self, turn: &mut Turn<'_>, record: &Record) {
        let (id, status) = (record.id(), record.status());
        let has_moved = self.records.has_moved(record);
        let Some(watch) = self.records.watch_mut(id) else { return };
        let Some(home @ Home { call, announced, .. }) = watch.home else { return };
        if has_moved {
            watch.home = None;
            return turn.push(Effect::Lost(call, EndReason::Moved));
        }
        watch.home = (!status.is_final()).then_some(Home { announced: status, ..home });
        turn.push(Effect::Observed(call, record.clone()));

        let Wire { settings, now, outbox, input_ended, .. } = &mut *turn.wire;
        if status != announced && record.style() == TaskStyle::Requested && !*input_ended {
            let stream = self.stream_of_task(id);
            outbox.notify_latest(
                stream,
                || format!("task {id}"),
                TaskStatusChanged::NAME,
                |out| {
                    record.write_task(out, now.unix, &settings.limits);
                },
            );
        }
    }

    fn lose(&mut self, turn: &mut Turn<'_>, id: RecordId, why: &Rejection) {
        if let Some(home) = self.records.watch_mut(id).and_then(|watch| watch.home.take()) {
            let reason = match why {
                Rejection::NotFound => EndReason::Expired,
                _ => EndReason::StoreFailed,
            };
            turn.push(Effect::Lost(home.call, reason));
        }
        for waiter in self.watching(id) {
            self.turn_away(turn.wire, waiter, why.clone());
        }
        self.records.release(turn.wire, id, None);
    }

    /// Removes a waiter that has been cancelled, and its call if no other request stands for that.
    fn give_up(&mut self, wire: &mut Wire, id: WaiterId) {
        // The job is queued before the waiter leaves. Otherwise the entry could be dropped, and a
        // new one, which has never seen the record, would not keep the job through an outage.
        match self.waiters.get(id).map(|waiter| (waiter.record, waiter.wants)) {
            Some((Some(record), Wants::Announcement | Wants::Round))
                if self.admitted(record, Wants::Round).all(|(retry, _)| retry == id) =>
            {
                self.change(wire, record, Op::Abandon);
            }
            // Another `tasks/result` may have to take over its questions.
            Some((Some(record), Wants::Outcome)) => self.records.refresh(wire, record),
            _ => {}
        }
        self.remove(wire, id);
    }

    fn refuse(&mut self, wire: &mut Wire, id: WaiterId, error: &RpcError) {
        if let Some(waiter) = self.remove(wire, id).filter(Waiter::is_owed) {
            wire.outbox.reply_error(&waiter.request.address, error);
        }
    }

    fn remove(&mut self, wire: &mut Wire, id: WaiterId) -> Option<Waiter> {
        let waiter = self.waiters.remove(id)?;
        if let Some(record) = waiter.record {
            self.relays.remove_holder(wire, record, id);
            self.records.release(wire, record, Some(id));
        }
        Some(waiter)
    }

    /// The waiters that watch a record and may see it, oldest first.
    fn watching(&self, id: RecordId) -> SmallVec<[WaiterId; 1]> {
        let all = self.records.watch(id).into_iter().flat_map(|watch| &watch.waiters).copied();
        all.filter(|id| self.waiters.get(*id).is_some_and(|it| it.stage == Stage::Admitted))
            .collect()
    }

    fn admitted(&self, id: RecordId, wants: Wants) -> impl Iterator<Item = (WaiterId, &Waiter)> {
        let all = self.watching(id).into_iter().filter_map(|id| Some((id, self.waiters.get(id)?)));
        all.filter(move |(_, waiter)| waiter.wants == wants)
    }
}

impl Shrink for Receiver {
    fn shrink(&mut self) {
        self.records.shrink();
        self.waiters.shrink();
        self.relays.shrink();
        self.known.shrink();
    }
}
