//! One session of a server: turns its events into handlers started, answered and stopped.

use std::sync::Arc;

use futures_channel::oneshot;
use mcp_proto::{
    Answer, AskId, AuditEntry, Call, CallError, CallId, EndReason, Notification, Now, Reply,
    RpcError, ServerEvent, ServerSession, Session,
    budget::{Busy, Caller, Need, SMALL},
};
#[cfg(feature = "http")]
use mcp_proto::{StreamId, http::Exchanges, store::StoreOp};
use smallvec::SmallVec;

use self::account::Account;
#[cfg(feature = "http")]
pub(crate) use self::http::HttpSide;
pub(crate) use self::live::Live;
#[cfg(feature = "opentelemetry")]
pub(crate) use self::spans::RequestSpan;
#[cfg(feature = "opentelemetry")]
use self::spans::Spans;
use super::Server;
#[cfg(feature = "http")]
use super::budget::Holder;
use crate::{
    future::guard,
    hub::{Hub, Role},
    runtime::SharedRuntime,
    sync::{Flag, IdMap, lock},
};

mod account;
mod disclosure;
#[cfg(feature = "http")]
mod http;
mod live;
mod running;
#[cfg(feature = "opentelemetry")]
mod spans;
mod stopwatch;

/// Calls that finish at once respond this many at a time. They share the cost of entering the
/// session, and their results are still in the processor's cache.
const BATCH: usize = 6;

/// A session's charge may be off by this much while it has a pipe, or an HTTP response under way, so
/// that a quick call makes no entry in the ledger. An HTTP request is charged as much to cover that.
pub(super) const PREPAID: usize = 16 << 10;

pub(crate) struct Serving {
    pub(crate) session: ServerSession,
    server: Server,
    /// The calls that have had to wait. One that finishes at once never gets an entry.
    waiting: IdMap<CallId, Waiting>,
    /// Whether any of those may wait for room to send.
    has_senders: bool,
    /// Its key among the server's sessions.
    enrolled: Option<usize>,
    account: Account,
    #[cfg(feature = "http")]
    pub(super) http: Option<Box<HttpSide>>,
    #[cfg(feature = "opentelemetry")]
    spans: Option<Box<Spans>>,
}

#[derive(Default)]
pub(crate) struct Waiting {
    ended: Arc<Flag>,
    asks: SmallVec<[(AskId, AnswerSender); 1]>,
    /// Let its handler start once its task is stored, or go on once its steps are.
    stored: Vec<oneshot::Sender<()>>,
    /// Set once its stream has room again.
    room: Option<Arc<Flag>>,
}

type Outcome = Result<Reply, RpcError>;
type AnswerSender = oneshot::Sender<Result<Answer, CallError>>;

pub(crate) enum Job {
    Start(Server, Call),
    Answer(AnswerSender, Box<Result<Answer, CallError>>),
    Resume(Vec<oneshot::Sender<()>>),
    End(Box<Waiting>, EndReason),
    #[cfg(feature = "http")]
    Raise(Arc<Flag>),
    Complain(String),
    Notify(Server, Box<Notification>),
    Audit(Server, Box<AuditEntry>),
    /// The part of a store operation that enters a session, or runs the store's own code.
    Store(Box<dyn FnOnce()>),
}

impl Serving {
    pub(crate) fn start(server: &Server, runtime: SharedRuntime) -> Arc<Hub<Self>> {
        let serving = Self {
            session: ServerSession::new(server.0.config.clone()),
            server: server.clone(),
            waiting: IdMap::default(),
            has_senders: false,
            enrolled: None,
            account: Account::default(),
            #[cfg(feature = "http")]
            http: None,
            #[cfg(feature = "opentelemetry")]
            spans: server.0.telemetry.as_ref().map(Spans::new),
        };
        Hub::new(serving, runtime)
    }

    /// From now on the session hears of whatever the server publishes.
    pub(crate) fn enrol(hub: &Arc<Hub<Self>>) {
        let key = Arc::as_ptr(hub).addr();
        hub.peek(|serving| {
            serving.enrolled = Some(key);
            lock(&serving.server.0.sessions).insert(key, Arc::downgrade(hub));
        });
    }

    /// For a session that holds nothing.
    pub(super) fn set_caller(&mut self, caller: Caller) {
        self.account = Account::new(caller);
    }

    /// Whom the session's calls count for.
    pub(crate) fn caller(&self) -> &Caller {
        &self.account.caller
    }

    /// Whether it is served over HTTP, and not on a pipe.
    pub(crate) fn is_http(&self) -> bool {
        #[cfg(feature = "http")]
        return self.http.is_some();
        #[cfg(not(feature = "http"))]
        false
    }

    /// Whether each handler that is still under way waits for an answer.
    pub(super) fn only_asks(&self) -> bool {
        self.waiting.values().all(|call| !call.asks.is_empty())
    }

    fn respond(hub: &Arc<Hub<Self>>, outcomes: impl IntoIterator<Item = (CallId, Outcome)>) {
        let mut ended = SmallVec::<[Waiting; 1]>::new();
        hub.with(|serving, now| {
            for (call, outcome) in outcomes {
                let budget = &serving.server.0.storage.budget;
                let grant = |bytes| serving.account.grant(budget, now, bytes);
                serving.session.respond_within(now, call, outcome, grant);
                if let Some(waiting) = serving.waiting.remove(&call) {
                    ended.push(waiting);
                }
            }
        });
        ended.iter().for_each(|waiting| waiting.ended.set());
    }

    /// A call's entry, which is made if need be. A call that has ended has none.
    fn waiting(&mut self, call: CallId) -> Option<&mut Waiting> {
        self.session.is_open(call).then(|| self.waiting.entry(call).or_default())
    }

    /// Completes when the store has what a call waits for, and fails if the call ends first.
    fn until_stored(&mut self, call: CallId) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        if let Some(waiting) = self.waiting(call) {
            waiting.stored.push(sender);
        }
        receiver
    }

    /// What a call must wait for before it sends a notification, if anything.
    fn until_room(&mut self, call: CallId) -> Option<Arc<Flag>> {
        if self.session.has_room(call) {
            return None;
        }
        self.has_senders = true;
        Some(self.waiting(call)?.room.get_or_insert_default().clone())
    }

    /// The same, only if sending now would fail.
    fn until_unblocked(&mut self, call: CallId) -> Option<Arc<Flag>> {
        if self.session.is_backed_up(call) { self.until_room(call) } else { None }
    }

    /// What lets the calls go on whose streams have room again.
    #[cold]
    fn take_senders(&mut self) -> Vec<Arc<Flag>> {
        let Self { waiting, session, .. } = self;
        let ready = waiting
            .iter_mut()
            .filter_map(|(call, it)| it.room.take_if(|_| session.has_room(*call)));
        let ready = ready.collect();
        self.has_senders = waiting.values().any(|it| it.room.is_some());
        ready
    }

    /// Whether the budget has room for a notification. `need` is that of a small one.
    fn grant(
        &mut self,
        now: Now,
        notification: &Notification,
        need: Need,
    ) -> Result<(), CallError> {
        let granted = match notification.params().as_str().len() {
            ..=SMALL => self.account.check(now, || need),
            bytes => self.account.grant(&self.server.0.storage.budget, now, bytes),
        };
        granted.map_err(|busy| CallError::Rpc(busy.into()))
    }

    /// Brings the session's charge up to date.
    #[inline]
    fn charge(&mut self) {
        let (bytes, is_prepaid) = (self.session.held_bytes(), || true);
        #[cfg(feature = "http")]
        let exchanges = self.http.as_ref().map(|http| &http.exchanges);
        #[cfg(feature = "http")]
        let (bytes, is_prepaid) = (bytes + exchanges.map_or(0, Exchanges::held_bytes), || {
            exchanges.map_or_else(is_prepaid, Exchanges::has_connections)
        });
        if bytes.abs_diff(self.account.bytes()) >= PREPAID || !is_prepaid() {
            self.account.set(&self.server.0.storage.budget, bytes);
        }
    }

    /// Whether there is room for a call to start.
    #[inline]
    fn admit(&mut self, now: Now, call: &Call) -> Result<(), Busy> {
        // Its HTTP request has been admitted already.
        #[cfg(feature = "http")]
        if self.http.is_some() {
            return Ok(());
        }
        self.charge();
        self.account.check(now, || call.need())
    }

    #[inline]
    fn take_event(&mut self, now: Now, event: ServerEvent) -> Option<Job> {
        match event {
            ServerEvent::Call(call) if !self.session.is_open(call.id()) => None,
            // Room was made for it before it was taken over.
            ServerEvent::Call(call) if call.is_resumed() => {
                Some(Job::Start(self.server.clone(), call))
            }
            ServerEvent::Call(call) => {
                let Err(busy) = self.admit(now, &call) else {
                    return Some(Job::Start(self.server.clone(), call));
                };
                self.session.respond(now, call.id(), Err(busy.into()));
                None
            }
            ServerEvent::Answered { call, ask, answer, .. } => {
                let asks = &mut self.waiting.get_mut(&call)?.asks;
                let (_, sender) = asks.swap_remove(asks.iter().position(|(id, _)| *id == ask)?);
                Some(Job::Answer(sender, answer.into()))
            }
            ServerEvent::TaskStored { call, .. } | ServerEvent::StepsStored { call, .. } => {
                Some(Job::Resume(std::mem::take(&mut self.waiting.get_mut(&call)?.stored)))
            }
            ServerEvent::Ended { call, reason, .. } => {
                Some(Job::End(self.waiting.remove(&call)?.into(), reason))
            }
            ServerEvent::Notification(notification) => {
                Some(Job::Notify(self.server.clone(), notification.into()))
            }
            ServerEvent::Audit(mut entry) => {
                if entry.user.principal().is_none() {
                    entry.caller = self.account.caller.clone();
                }
                Some(Job::Audit(self.server.clone(), entry))
            }
            ServerEvent::PeerMisbehaved { how, .. } => Some(Job::Complain(how)),
            _ => None,
        }
    }
}

#[cfg(feature = "http")]
impl Serving {
    pub(crate) fn http(&mut self) -> Option<(&mut Exchanges, &mut ServerSession)> {
        Some((&mut self.http.as_mut()?.exchanges, &mut self.session))
    }

    /// The budget has evicted its charge, but it is still in use.
    pub(super) fn keep_charge(&mut self) {
        self.account.reset();
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.session.shrink_to_fit();
        if let Some(http) = &mut self.http {
            http.exchanges.shrink_to_fit();
        }
        self.waiting.shrink_to_fit();
    }

    pub(super) fn is_idle(&self) -> bool {
        self.session.is_idle()
            && self.http.as_ref().is_none_or(|http| !http.exchanges.has_connections())
    }
}

#[cfg(feature = "opentelemetry")]
impl Serving {
    /// A read for a subscription has no end of its own, and so no span.
    fn open_span(&mut self, call: &Call) -> Option<RequestSpan> {
        let (is_http, is_open) = (self.is_http(), self.session.is_open(call.id()));
        let spans = self.spans.as_mut().filter(|_| is_open && !call.is_subscribing())?;
        Some(spans.open(call.id(), is_http, &self.account.caller))
    }

    fn take_span(&mut self, entry: &AuditEntry) -> Option<RequestSpan> {
        let is_http = self.is_http();
        Some(self.spans.as_mut()?.take(entry, is_http))
    }
}

#[cfg(feature = "http")]
impl Holder for Hub<Serving> {
    fn evict(self: Arc<Self>) {
        self.with(|serving, _| serving.http().map(|(exchanges, _)| exchanges.drop_history()));
    }
}

impl Role for Serving {
    type Session = ServerSession;
    type Job = Job;

    fn session(&mut self) -> &mut ServerSession {
        &mut self.session
    }

    fn has_many_calls(&self) -> bool {
        self.waiting.len() > 1
    }

    fn drain(&mut self, hub: &Arc<Hub<Self>>, now: Now, jobs: &mut Vec<Job>) {
        loop {
            while let Some(event) = self.session.poll_event() {
                if let Some(job) = self.take_event(now, event) {
                    jobs.push(job);
                }
            }
            let Some(op) = self.session.poll_store() else { break };
            #[cfg(feature = "http")]
            if let (Some(http), StoreOp::Fetched { id, stream, .. }) = (&mut self.http, &op) {
                http.add_receipt(*stream, *id);
                continue;
            }
            // A call that has just got a record is charged with that, and no longer here.
            self.charge();
            let session = (hub, &mut self.session, &self.account.caller);
            self.server.0.storage.execute(session, now, op, jobs);
        }
        self.charge();

        // A response takes its output inside the session, where a pipe calls `output_taken`.
        #[cfg(feature = "http")]
        if self.has_senders && self.is_http() {
            jobs.extend(self.take_senders().into_iter().map(Job::Raise));
        }

        let budget = &self.server.0.storage.budget;
        #[cfg(feature = "http")]
        if let Some(http) = &mut self.http {
            http.charge_history((budget, &self.account.caller), now, || Arc::downgrade(hub) as _);
            http.update_busy_place(&self.session, now);
            if let Some(holder) = http.holder.as_ref().filter(|_| !self.account.is_offered())
                && http.is_deserted(&self.session)
            {
                self.account.offer(now, holder);
            }
        }
        if budget.has_evicted() {
            let budget = budget.clone();
            jobs.push(Job::Store(Box::new(move || budget.evict())));
        }
    }

    fn output_taken(&mut self) -> Vec<Arc<Flag>> {
        self.charge();
        if self.has_senders { self.take_senders() } else { Vec::new() }
    }

    #[cfg(feature = "http")]
    fn poll_ready(&mut self) -> Option<StreamId> {
        match self.http() {
            Some((exchanges, session)) => exchanges.poll_ready(session),
            None => self.session.poll_ready(),
        }
    }

    #[cfg(feature = "http")]
    fn poll_timeout(&mut self) -> Option<std::time::Duration> {
        let transport = self.http.as_ref().and_then(|http| http.exchanges.poll_timeout());
        transport.into_iter().chain(self.session.poll_timeout()).min()
    }

    #[cfg(feature = "http")]
    fn handle_timeout(&mut self, now: Now) {
        self.session.handle_timeout(now);
        if let Some((exchanges, session)) = self.http() {
            exchanges.handle_timeout(session, now);
        }
    }

    fn perform(hub: &Arc<Hub<Self>>, jobs: Vec<Job>, inline: bool) {
        let mut finished = SmallVec::<[_; BATCH]>::new();
        for job in jobs {
            match job {
                Job::Start(server, call) => {
                    let id = call.id();
                    if let Some(outcome) =
                        running::start(Live::new(hub.clone(), server, call), inline)
                    {
                        finished.push((id, outcome));
                    }
                }
                Job::Answer(sender, answer) => _ = sender.send(*answer),
                Job::Resume(senders) => senders.into_iter().for_each(|it| _ = it.send(())),
                Job::End(waiting, reason) => {
                    tracing::debug!(?reason, "a call ended without a response");
                    waiting.ended.set();
                }
                #[cfg(feature = "http")]
                Job::Raise(flag) => flag.set(),
                Job::Complain(how) => tracing::warn!("the client broke the protocol: {how}"),
                Job::Notify(server, notification) => {
                    for listener in &server.0.handlers.listeners {
                        guard("a notification listener", || listener(&notification));
                    }
                    if let Some(fallback) = &server.0.handlers.fallback {
                        fallback.hear(Arc::as_ptr(hub).addr(), &notification);
                    }
                }
                Job::Audit(server, entry) => {
                    #[cfg(feature = "opentelemetry")]
                    if let Some(span) = hub.peek(|serving| serving.take_span(&entry)) {
                        guard("an exporter", || span.end(&server, &entry));
                    }
                    server.audit(&entry);
                }
                Job::Store(finish) => finish(),
            }
            if finished.len() == BATCH {
                Self::respond(hub, finished.drain(..));
            }
        }
        if !finished.is_empty() {
            Self::respond(hub, finished.drain(..));
        }
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        // Over HTTP, only a legacy client has a session.
        #[cfg(feature = "opentelemetry")]
        if let Some(spans) = &self.spans
            && (self.session.is_initialized() || !self.is_http())
        {
            spans.end_session(self.session.legacy_client().map(|it| it.revision), self.is_http());
        }
        if let Some(key) = self.enrolled {
            lock(&self.server.0.sessions).remove(&key);
        }
    }
}
