//! The life of a call that the application handles: admission, becoming a task, and its end.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use super::{Call, CallId, Core, Inbound, Reply, asks::OpenAsk, busy, waiters::Wants};
use crate::{
    CallError, Capability, EndReason, ErrorCode, Peer, RpcError, ServerEvent,
    collections::{Set, Shrink},
    rpc::{Key, Quoted},
    store::{Op, Outcome, Record, RecordId},
    types::{Progress, TaskParams, TaskSupport},
};

#[derive(Debug)]
pub(super) struct Running {
    pub(super) request: Arc<Inbound>,
    /// The caller as of its latest retry, if that declared other capabilities.
    pub(super) redeclared: Option<Box<Peer>>,
    pub(super) route: Route,
    pub(super) place: Place,
    pub(super) is_filed: bool,
    pub(super) asks: Vec<OpenAsk>,
    /// Every key that its questions have had.
    pub(super) keys: Set<String>,
    pub(super) progress: f64,
    /// The latest from between two rounds, when no request is there to carry it.
    pub(super) unheard: Option<Box<Progress>>,
    pub(super) dropped_logs: u64,
    #[cfg(feature = "replay")]
    pub(super) replay: Option<Box<super::replay::Replay>>,
}

impl Running {
    pub(super) fn client(&self) -> &Peer {
        self.redeclared.as_deref().unwrap_or(&self.request.peer)
    }
}

/// Where a call's questions and its outcome go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    /// To the request that started it.
    Direct,
    /// To a hidden record, which each retry waits on.
    Parked(RecordId),
    Task(RecordId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Queued,
    Running,
    /// It has a record or an open question, and gives up its slot: answers share a pipe with new
    /// calls, so calls that wait for them must not hold those back.
    Waiting,
}

#[derive(Debug, Default)]
pub(super) struct Admission {
    /// May hold calls that have since been cancelled.
    queue: VecDeque<CallId>,
    counts: [usize; 3],
    held_bytes: usize,
}

impl Admission {
    #[cfg(feature = "testing")]
    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.counts == [0; 3] && self.held_bytes == 0
    }

    fn count(&mut self, place: Place) -> &mut usize {
        &mut self.counts[place as usize]
    }
}

impl Shrink for Admission {
    fn shrink(&mut self) {
        self.queue.shrink_to_fit();
    }
}

impl Core {
    pub(super) fn accept_call(&mut self, request: &Arc<Inbound>) -> Result<(), RpcError> {
        if self.admission.held_bytes > self.wire.settings.limits.max_held_bytes {
            return Err(busy("max_held_bytes"));
        }
        self.wire.outbox.check_room(request.address.stream)?;
        #[cfg(feature = "replay")]
        let replay = self.open_journal(request)?;
        let call = CallId(self.calls.insert(Running {
            request: request.clone(),
            redeclared: None,
            route: Route::Direct,
            place: Place::Queued,
            is_filed: false,
            asks: Vec::new(),
            keys: Set::default(),
            progress: f64::NEG_INFINITY,
            unheard: None,
            dropped_logs: 0,
            #[cfg(feature = "replay")]
            replay,
        }));
        self.owners.add_call(call);
        self.admission.held_bytes += request.weight();
        *self.admission.count(Place::Queued) += 1;
        self.admission.queue.push_back(call);
        self.admit();
        Ok(())
    }

    pub(crate) fn is_open(&self, call: CallId) -> bool {
        self.calls.get(call.0).is_some()
    }

    pub(crate) fn task_id(&self, call: CallId) -> Option<RecordId> {
        match self.calls.get(call.0)?.route {
            Route::Task(id) => Some(id),
            Route::Direct | Route::Parked(_) => None,
        }
    }

    pub(crate) fn respond(&mut self, call: CallId, outcome: Result<Reply, RpcError>) {
        let Some(running) = self.calls.get(call.0) else { return };
        // This comes first, since it can turn an error into a result.
        let mut outcome = Reply::fit(outcome, &running.request, &self.wire.settings.entropy);
        // An error may still refuse a request for a task outright; a result cannot.
        if outcome.is_ok()
            && let Err(error) = self.start_requested_task(call)
        {
            outcome = Err(RpcError::internal(error.to_string()));
        }
        let Some(Running { request, route, .. }) = self.remove_call(call) else { return };
        if let Err(error) = &outcome {
            for elicit in error.url_elicitations() {
                let task = if let Route::Task(id) = route { Some(id) } else { None };
                self.note_elicitation(elicit.elicitation_id(), task);
            }
        }

        match route {
            Route::Direct => self.reply(&request, outcome, None),
            Route::Parked(id) | Route::Task(id) => {
                let outcome =
                    outcome.map_or_else(Outcome::Error, |r| r.into_outcome(request.peer.revision));
                self.records.submit(self.wire.now, id, Op::Finish(outcome), None);
            }
        }
    }

    /// Applies a tool's `taskSupport` to a call of it: starts a task, or says why to refuse.
    pub(crate) fn apply_task_support(
        &mut self,
        call: CallId,
        support: &TaskSupport,
    ) -> Result<(), RpcError> {
        let Some(running @ Running { request, .. }) = self.calls.get(call.0) else { return Ok(()) };
        let refuse = |why| {
            let tool = request.target().unwrap_or_default();
            Err(RpcError::new(ErrorCode::METHOD_NOT_FOUND, format!("tool {} {why}", Quoted(&tool))))
        };
        let (supported, required) = match support {
            TaskSupport::Required => (true, true),
            TaskSupport::Optional => (true, false),
            _ => (false, false),
        };

        match self.may_become_task(running) {
            Ok(()) if supported => {
                self.start_task(call).map(drop).map_err(|e| RpcError::internal(e.to_string()))
            }
            Ok(()) if request.wants_task => refuse("cannot be called as a task"),
            Err(CallError::MissingCapability(needed)) if required => {
                Err(RpcError::missing_capability(needed))
            }
            Err(_) if required && self.offers_legacy_task(request) => {
                refuse("must be called as a task")
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn start_task(&mut self, call: CallId) -> Result<RecordId, CallError> {
        let running = self.calls.get(call.0).ok_or(CallError::Cancelled)?;
        let (request, route) = (running.request.clone(), running.route);
        if let Route::Task(id) = route {
            return Ok(id);
        }
        self.may_become_task(running)?;
        self.check_room_to_wait(call)?;

        let limits = &self.wire.settings.limits;
        let params = request.params.parse::<TaskParams>(Key::Task).ok().flatten();
        let asked = params.filter(|_| request.wants_task).and_then(|params| params.ttl);
        let ttl = asked.map_or(limits.default_task_ttl, Duration::from).min(limits.max_task_ttl);
        let id = match route {
            Route::Parked(id) => {
                self.records.submit(self.wire.now, id, Op::Promote { ttl }, None);
                id
            }
            _ => {
                let id = RecordId(self.wire.settings.entropy.next());
                let record = Record::new(id, request.access(), None, self.wire.now.unix, ttl);
                self.create_record(call, request, record, Wants::Announcement);
                id
            }
        };
        self.reroute(call, Route::Task(id));
        self.unsynced.push(call);
        Ok(id)
    }

    /// A 2025-11-25 call that asked for a task gets one before anything else is sent for it.
    pub(super) fn start_requested_task(&mut self, call: CallId) -> Result<(), CallError> {
        match self.calls.get(call.0).is_some_and(|call| call.request.wants_task) {
            true => self.start_task(call).map(drop),
            false => Ok(()),
        }
    }

    pub(crate) fn set_task_message(&mut self, call: CallId, message: String) {
        if let Some(id) = self.task_id(call) {
            self.records.submit(self.wire.now, id, Op::Message(message), None);
        }
    }

    /// Fails every task and parked call that runs here.
    pub(crate) fn abandon_all(&mut self, error: &RpcError) {
        for call in self.calls.find(|call| call.route != Route::Direct) {
            self.respond(CallId(call), Err(error.clone()));
            self.events.push(ServerEvent::Ended { call: CallId(call), reason: EndReason::Closed });
        }
    }

    /// Ends a call that the application has not answered. Without `error` its request gets no reply.
    pub(super) fn end_call(&mut self, call: CallId, reason: EndReason, error: Option<&RpcError>) {
        let Some(Running { request, route, place, .. }) = self.remove_call(call) else { return };
        match (route, error) {
            (Route::Direct, Some(error)) => self.wire.outbox.reply_error(&request.address, error),
            (Route::Direct, None) => self.wire.outbox.forget(&request.address),
            _ => {}
        }
        if place != Place::Queued {
            self.events.push(ServerEvent::Ended { call, reason });
        }
    }

    /// Ends a call whose request has had its reply.
    #[cfg(feature = "replay")]
    pub(super) fn end_answered_call(&mut self, call: CallId, reason: EndReason) {
        self.remove_call(call);
        self.events.push(ServerEvent::Ended { call, reason });
    }

    /// The request that a call still owes its reply to.
    pub(super) fn direct_request(&self, call: CallId) -> Option<&Inbound> {
        let running = self.calls.get(call.0)?;
        (running.route == Route::Direct).then_some(&*running.request)
    }

    pub(super) fn direct_calls(&self, wanted: impl Fn(&Inbound) -> bool) -> Vec<CallId> {
        let found = self.calls.find(|call| call.route == Route::Direct && wanted(&call.request));
        found.into_iter().map(CallId).collect()
    }

    pub(super) fn check_room_to_wait(&self, call: CallId) -> Result<(), CallError> {
        let is_waiting = self.calls.get(call.0).is_some_and(|call| call.place == Place::Waiting);
        let has_room =
            self.admission.counts[Place::Waiting as usize] < self.wire.settings.limits.max_waiting;
        (is_waiting || has_room).then_some(()).ok_or(CallError::Limit("max_waiting"))
    }

    pub(super) fn reroute(&mut self, call: CallId, route: Route) {
        if let Some(running) = self.calls.get_mut(call.0) {
            running.route = route;
        }
        self.update_place(call);
    }

    pub(super) fn update_place(&mut self, call: CallId) {
        let Some(running) = self.calls.get_mut(call.0) else { return };
        *self.admission.count(running.place) -= 1;
        running.place = match running.route == Route::Direct && running.asks.is_empty() {
            true => Place::Running,
            false => Place::Waiting,
        };
        *self.admission.count(running.place) += 1;
        self.admit();
    }

    fn admit(&mut self) {
        while *self.admission.count(Place::Running) < self.wire.settings.limits.max_running.max(1)
            && let Some(id) = self.admission.queue.pop_front()
        {
            let Some(running) = self.calls.get_mut(id.0) else { continue };
            running.place = Place::Running;
            *self.admission.count(Place::Queued) -= 1;
            *self.admission.count(Place::Running) += 1;
            self.events.push(ServerEvent::Call(Call { id, request: running.request.clone() }));
        }
    }

    #[inline]
    fn remove_call(&mut self, call: CallId) -> Option<Running> {
        let mut running = self.calls.remove(call.0)?;
        for ask in std::mem::take(&mut running.asks) {
            self.retire_ask(&ask, &running.request, "the call has ended");
        }
        self.forget_call(call, running.is_filed.then_some(&running.request.address));
        self.admission.held_bytes -= running.request.weight();
        *self.admission.count(running.place) -= 1;
        if self.admission.queue.len() > 2 * *self.admission.count(Place::Queued) + 64 {
            self.admission.queue.retain(|call| self.calls.get(call.0).is_some());
        }
        self.admit();
        Some(running)
    }

    fn may_become_task(
        &self,
        running @ Running { request, .. }: &Running,
    ) -> Result<(), CallError> {
        const EXTENSION: Capability = Capability::TasksExtension;
        let revision = request.peer.revision;
        let invalid = |why: &str| Err(CallError::InvalidRequest(why.into()));
        match request.is_modern() {
            _ if request.wants_task => Ok(()),
            _ if request.rule.as_task.is_none() => invalid("only a tool call can become a task"),
            true if !self.wire.settings.capabilities.has(EXTENSION) => {
                invalid("this server did not declare tasks")
            }
            true if !running.client().capabilities.has(EXTENSION) => {
                Err(CallError::MissingCapability(EXTENSION))
            }
            true => Ok(()),
            false => Err(CallError::not_in(revision, "tasks that the caller did not ask for")),
        }
    }

    fn offers_legacy_task(&self, request: &Inbound) -> bool {
        request.rule.offers_task(request.peer.revision, &self.wire.settings.capabilities)
    }
}
