//! A client's session: sorts its events into each call's mailbox, and starts callbacks.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    task::Waker,
};

use futures_channel::mpsc;
use mcp_proto::{
    CallError, CallId, ClientEvent, ClientSession, InputId, Notification, Now, Peer, Question,
    Response, Session,
    types::{Progress, Task},
};

#[cfg(feature = "http")]
pub(super) use self::exchanges::Exchanges;
pub(super) use self::mailbox::{InFlight, Own, Update};
use self::{mailbox::Mailbox, pulse::Pulse};
use super::callbacks::{self, Answerer, Asker, Callbacks, ProgressCallback};
use crate::{
    BoxFuture,
    future::guard,
    hub::{Hub, Role},
    sync::{Bell, Flag, IdMap},
};

#[cfg(feature = "http")]
mod exchanges;
mod mailbox;
mod pulse;

pub(crate) struct Calling {
    pub(super) session: ClientSession,
    /// Unlike the session's, this outlasts the connection.
    pub(super) server: Option<Arc<Peer>>,
    pub(super) closed_by: Option<CallError>,
    /// The progress callbacks of detached tasks, for as long as their handles live.
    task_progress: HashMap<String, Weak<ProgressCallback>>,
    callbacks: Arc<Callbacks>,
    mailboxes: IdMap<CallId, Mailbox>,
    /// What tells each running callback that its question has been withdrawn.
    inputs: IdMap<InputId, Arc<Flag>>,
    notifications: Option<mpsc::Sender<Notification>>,
    signals: Arc<Signals>,
    pulse: Pulse,
    #[cfg(feature = "http")]
    pub(super) http: Option<Box<Exchanges>>,
}

/// The stages of a connection's life.
#[derive(Default)]
pub(super) struct Signals {
    /// The handshake has ended, well or badly.
    pub(super) settled: Arc<Flag>,
    /// The session has ended.
    pub(super) closed: Arc<Flag>,
    /// So has the transport.
    pub(super) finished: Flag,
}

/// One of the server's questions, on its way to a callback.
pub(super) struct Asked {
    input: InputId,
    asker: Asker,
    question: Question,
}

pub(crate) enum Job {
    Wake(Waker),
    Spawn(BoxFuture<'static, ()>),
    Raise(Arc<Flag>),
    Ring(Arc<Bell>),
    /// A `tracing` subscriber is the application's code too.
    Warn(String),
    Progress(Weak<ProgressCallback>, Box<Progress>),
}

impl Calling {
    pub(super) fn new(
        session: ClientSession,
        callbacks: Arc<Callbacks>,
        notifications: Option<mpsc::Sender<Notification>>,
        signals: Arc<Signals>,
    ) -> Self {
        Self {
            session,
            server: None,
            closed_by: None,
            task_progress: HashMap::new(),
            callbacks,
            mailboxes: IdMap::default(),
            inputs: IdMap::default(),
            notifications,
            signals,
            pulse: Pulse::default(),
            #[cfg(feature = "http")]
            http: None,
        }
    }

    fn take_event(
        &mut self,
        hub: &Arc<Hub<Self>>,
        now: Now,
        event: ClientEvent,
        jobs: &mut Vec<Job>,
    ) -> Option<Job> {
        match event {
            ClientEvent::Done { call, request_id, result, .. } => {
                jobs.extend(self.pulse.note(&result));
                if let Some(task) = result.as_ref().ok().and_then(Response::task) {
                    self.forward_progress(call, task);
                }
                self.post(call, Update::Done(result, request_id))
            }
            ClientEvent::Progress { call, progress, .. } => {
                self.post(call, Update::Progress(progress))
            }
            ClientEvent::Task { call, task, .. } => self.post(call, Update::Task(task)),
            ClientEvent::Listening { call, filter, .. } => {
                self.post(call, Update::Listening(filter))
            }
            ClientEvent::Changed { call, change, .. } => self.post(call, Update::Changed(change)),
            ClientEvent::TaskProgress { task_id, progress, .. } => {
                Some(Job::Progress(self.task_progress.get(&task_id)?.clone(), Box::new(progress)))
            }
            ClientEvent::Input { input, call, key, question, .. } => {
                let withdrawn = self.inputs.entry(input).or_default().clone();
                let asker = Asker {
                    server: self.server.clone()?,
                    name: self.callbacks.server_name.clone(),
                    key,
                    withdrawn,
                };
                let asked = Box::new(Asked { input, asker, question });
                // Through its call's mailbox a question cannot overtake the call's progress.
                match call.and_then(|call| self.mailboxes.get_mut(&call)) {
                    Some(mailbox) if mailbox.own.questions => {
                        mailbox.post(Update::Question(asked)).map(Job::Wake)
                    }
                    _ => Some(Job::Spawn(asked.answer(hub, &self.callbacks, None))),
                }
            }
            ClientEvent::InputWithdrawn { input, .. } => self.inputs.remove(&input).map(Job::Raise),
            ClientEvent::Notification(notification) => self.tell_listeners(notification),
            ClientEvent::CallNotification { call, notification, is_stream, .. } => {
                if let Some(mailbox) = self.mailboxes.get_mut(&call) {
                    mailbox.is_subscription |= is_stream;
                }
                self.tell_call(now, call, notification)
            }
            ClientEvent::Dropped { count, .. } => Some(Job::Warn(format!(
                "{count} notifications were dropped: too many came at once"
            ))),
            ClientEvent::Ready(server) => {
                self.server = Some(server);
                Some(Job::Raise(self.signals.settled.clone()))
            }
            ClientEvent::Closed(error) => {
                (self.closed_by, self.notifications) = (Some(error), None);
                jobs.push(Job::Raise(self.signals.settled.clone()));
                Some(Job::Raise(self.signals.closed.clone()))
            }
            ClientEvent::PeerMisbehaved { how, .. } => {
                Some(Job::Warn(format!("the server broke the protocol: {how}")))
            }
            _ => None,
        }
    }

    fn tell_call(&mut self, now: Now, call: CallId, notification: Notification) -> Option<Job> {
        let Some(mailbox) = self.mailboxes.get_mut(&call).filter(|it| it.own.notifications) else {
            return self.tell_listeners(notification);
        };
        if mailbox.unread_bytes() <= self.session.limits().max_unread_bytes {
            return self.post(call, Update::Notification(notification.into()));
        }
        // A standard call's result is worth more than its notifications. Another's may be in them.
        if mailbox.is_standard {
            return Some(Job::Warn(
                "a notification was dropped: its call is not being polled".into(),
            ));
        }
        self.session.cancel(now, call);
        self.post(call, Update::Done(Err(CallError::Limit("max_unread_bytes")), None))
    }

    fn tell_listeners(&mut self, notification: Notification) -> Option<Job> {
        if self.callbacks.tap.as_ref().is_some_and(|tap| tap(&notification)) {
            return None;
        }
        self.notifications.as_mut()?.try_send(notification).err()?;
        Some(Job::Warn("a notification was dropped: the listeners are too slow".into()))
    }

    /// A task's first report can come in the same read as the task, before it has a handle.
    fn forward_progress(&mut self, call: CallId, task: &Task) {
        let mailbox = self.mailboxes.get_mut(&call);
        let Some(callback) = mailbox.and_then(|mailbox| mailbox.on_progress.take()) else { return };
        if self.task_progress.len() == self.task_progress.capacity() {
            self.task_progress.retain(|_, callback| callback.strong_count() > 0);
        }
        self.task_progress.insert(task.task_id.clone(), callback);
    }

    fn post(&mut self, call: CallId, update: Update) -> Option<Job> {
        self.mailboxes.get_mut(&call)?.post(update).map(Job::Wake)
    }
}

impl Asked {
    /// The future that runs the callback, or the call's `own`, and gives the session the answer.
    pub(super) fn answer(
        self,
        hub: &Arc<Hub<Calling>>,
        callbacks: &Callbacks,
        own: Option<&Answerer>,
    ) -> BoxFuture<'static, ()> {
        let Self { input, asker, question } = self;
        let (hub, answerer) = (Arc::downgrade(hub), own.or(callbacks.answerer(&question)).cloned());
        #[cfg(feature = "opentelemetry")]
        let spans = callbacks.spans.clone();
        Box::pin(async move {
            #[cfg(feature = "opentelemetry")]
            let span = spans.map(|spans| spans.question(&asker.server, &question));
            let answering = callbacks::run(answerer, asker, question);
            #[cfg(feature = "opentelemetry")]
            let answering = super::spans::answer(span, answering);
            let outcome = answering.await;
            let Some((outcome, hub)) = outcome.zip(hub.upgrade()) else { return };
            let unsent = hub.with(|Calling { session, inputs, .. }, now| {
                inputs.remove(&input);
                let answer = outcome.map_err(|error| session.refuse(now, input, error)).ok()?;
                session.answer(now, input, answer).err()
            });
            if let Some(error) = unsent {
                tracing::warn!("{error}");
            }
        })
    }
}

impl Role for Calling {
    type Session = ClientSession;
    type Job = Job;

    fn session(&mut self) -> &mut ClientSession {
        &mut self.session
    }

    fn drain(&mut self, hub: &Arc<Hub<Self>>, now: Now, jobs: &mut Vec<Job>) {
        #[cfg(feature = "http")]
        if let Some(link) = &mut self.http {
            link.drain(hub, &mut self.session, now, jobs);
        }
        while let Some(event) = self.session.poll_event() {
            let job = self.take_event(hub, now, event, jobs);
            jobs.extend(job);
        }
    }

    #[cfg(feature = "http")]
    fn poll_timeout(&mut self) -> Option<std::time::Duration> {
        let transport = self.http.as_ref().and_then(|link| link.transport.poll_timeout());
        transport.into_iter().chain(self.session.poll_timeout()).min()
    }

    #[cfg(feature = "http")]
    fn handle_timeout(&mut self, now: Now) {
        self.session.handle_timeout(now);
        if let Some(link) = &mut self.http {
            link.transport.handle_timeout(&mut self.session, now);
        }
    }

    fn perform(hub: &Arc<Hub<Self>>, jobs: Vec<Job>, _: bool) {
        for job in jobs {
            match job {
                Job::Wake(waker) => waker.wake(),
                Job::Spawn(future) => hub.runtime.spawn(future),
                Job::Raise(flag) => flag.set(),
                Job::Ring(bell) => bell.ring(),
                Job::Warn(message) => tracing::warn!("{message}"),
                Job::Progress(callback, progress) => {
                    if let Some(callback) = callback.upgrade() {
                        guard("a progress callback", || callback(*progress));
                    }
                }
            }
        }
    }
}
