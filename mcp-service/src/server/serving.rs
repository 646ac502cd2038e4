//! One session of a server: turns its events into handlers started, answered and stopped.

use std::sync::{Arc, Weak};

use futures_channel::oneshot;
use mcp_proto::{
    Answer, AskId, Call, CallError, CallId, EndReason, Notification, Now, ServerEvent,
    ServerSession, Session, store::StoreEvent,
};

#[cfg(feature = "http")]
use mcp_proto::{StreamId, http::Exchanges};

use super::{
    Server, Storage,
    replica::{Deferred, Replica},
    running::Starter,
};
use crate::{
    future::guard,
    hub::{Hub, Role},
    runtime::SharedRuntime,
    sync::{Flag, IdMap, lock},
};

pub(super) type AnswerSender = oneshot::Sender<Result<Answer, CallError>>;

pub(crate) struct Serving {
    pub(crate) session: ServerSession,
    server: Server,
    /// The calls that have had to wait. One that finishes at once never gets an entry.
    pub(super) waiting: IdMap<CallId, Waiting>,
    /// Its key among the server's sessions.
    enrolled: Option<usize>,
    #[cfg(feature = "http")]
    pub(super) exchanges: Option<Box<Exchanges>>,
}

pub(crate) struct Waiting {
    pub(super) ended: Arc<Flag>,
    pub(super) asks: Vec<(AskId, AnswerSender)>,
}

pub(crate) enum Job {
    Start(Server, Call),
    Answer(AnswerSender, Box<Result<Answer, CallError>>),
    End(Waiting, EndReason),
    Complain(String),
    Notify(Server, Box<Notification>),
    Tell(Watcher, Box<StoreEvent>),
    Share(Arc<Replica>, Box<Deferred>),
}

impl Serving {
    pub(crate) fn start(server: &Server, runtime: SharedRuntime) -> Arc<Hub<Self>> {
        let session = ServerSession::new(server.0.config.clone());
        Hub::new(
            Self {
                session,
                server: server.clone(),
                waiting: IdMap::default(),
                enrolled: None,
                #[cfg(feature = "http")]
                exchanges: None,
            },
            runtime,
        )
    }

    /// Has the session told of whatever the server publishes.
    pub(crate) fn enrol(hub: &Arc<Hub<Self>>) {
        let key = Arc::as_ptr(hub).addr();
        hub.peek(|serving| {
            serving.enrolled = Some(key);
            lock(&serving.server.0.sessions).insert(key, Arc::downgrade(hub));
        });
    }

    fn take_event(&mut self, event: ServerEvent) -> Option<Job> {
        match event {
            ServerEvent::Call(call) => {
                self.session.is_open(call.id()).then(|| Job::Start(self.server.clone(), call))
            }
            ServerEvent::Answered { call, ask, answer, .. } => {
                let asks = &mut self.waiting.get_mut(&call)?.asks;
                let (_, sender) = asks.swap_remove(asks.iter().position(|(id, _)| *id == ask)?);
                Some(Job::Answer(sender, Box::new(answer)))
            }
            ServerEvent::Ended { call, reason, .. } => {
                self.waiting.remove(&call).map(|waiting| Job::End(waiting, reason))
            }
            ServerEvent::Notification(notification) => {
                Some(Job::Notify(self.server.clone(), notification.into()))
            }
            ServerEvent::PeerMisbehaved { how, .. } => Some(Job::Complain(how)),
            _ => None,
        }
    }
}

#[cfg(feature = "http")]
impl Serving {
    pub(crate) fn http(&mut self) -> Option<(&mut Exchanges, &mut ServerSession)> {
        Some((self.exchanges.as_mut()?, &mut self.session))
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.session.shrink_to_fit();
        self.exchanges.iter_mut().for_each(|exchanges| exchanges.shrink_to_fit());
        self.waiting.shrink_to_fit();
    }

    pub(super) fn is_idle(&self) -> bool {
        self.session.is_idle() && self.exchanges.as_ref().is_none_or(|all| !all.has_connections())
    }
}

impl Role for Serving {
    type Session = ServerSession;
    type Job = Job;

    fn session(&mut self) -> &mut ServerSession {
        &mut self.session
    }

    fn drain(&mut self, hub: &Arc<Hub<Self>>, now: Now, jobs: &mut Vec<Job>) {
        loop {
            if let Some(event) = self.session.poll_event() {
                jobs.extend(self.take_event(event));
                continue;
            }
            let Some(op) = self.session.poll_store() else { return };
            let store = match &self.server.0.store {
                Storage::Own(store) => store,
                Storage::Shared(replica) => {
                    jobs.extend(
                        replica.begin(hub, op).map(|it| Job::Share(replica.clone(), it.into())),
                    );
                    continue;
                }
            };
            let me = Watcher(Arc::downgrade(hub));
            lock(store).execute(now.unix, &me, op, |to, event| match *to == me {
                true => self.session.handle_store(now, event),
                false => jobs.push(Job::Tell(to.clone(), event.into())),
            });
        }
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
        let transport = self.exchanges.as_ref().and_then(|exchanges| exchanges.poll_timeout());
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
        let mut starter = Starter::new(hub, inline);
        jobs.into_iter().for_each(|job| job.perform(&mut starter));
    }
}

impl Job {
    fn perform(self, starter: &mut Starter<'_>) {
        match self {
            Job::Start(server, call) => starter.start(server, call),
            Job::Answer(sender, answer) => drop(sender.send(*answer)),
            Job::End(waiting, reason) => {
                tracing::debug!(?reason, "a call ended without a response");
                waiting.ended.set();
            }
            Job::Complain(how) => tracing::warn!("the client broke the protocol: {how}"),
            Job::Notify(server, notification) => {
                for listener in &server.0.listeners {
                    guard("a notification listener", || listener(&notification));
                }
            }
            Job::Share(replica, deferred) => replica.finish(starter.hub, *deferred),
            Job::Tell(Watcher(other), event) => {
                if let Some(other) = other.upgrade() {
                    other.with(|serving, now| serving.session.handle_store(now, *event));
                }
            }
        }
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        if let Some(key) = self.enrolled {
            lock(&self.server.0.sessions).remove(&key);
        }
    }
}

/// Names a session to the server's store.
#[derive(Clone)]
pub(crate) struct Watcher(Weak<Hub<Serving>>);

impl PartialEq for Watcher {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}
