//! A client's session: sorts its events into each call's mailbox, and starts callbacks.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Weak},
    task::{Context, Poll, Waker},
};

use futures_channel::mpsc;
use mcp_proto::{
    Answer, CallError, CallId, Change, ClientEvent, ClientSession, InputId, Notification, Now,
    Peer, Question, Request, Response, RpcError, Session,
    types::{Progress, SubscriptionFilter, Task},
};

use super::{
    call::ProgressCallback,
    callbacks::{Asker, Callbacks},
    connection::Signals,
    tool_rules::ToolRules,
};
use crate::{
    BoxFuture,
    future::guard,
    hub::{Hub, Role},
    sync::{Flag, IdMap},
};

/// How many updates wait for a caller that is not looking, before the oldest is dropped.
const MAILBOX_SIZE: usize = 1024;

pub(crate) struct Calling {
    pub(crate) session: ClientSession,
    pub(super) server: Option<Arc<Peer>>,
    pub(super) closed_by: Option<CallError>,
    pub(super) tool_rules: Option<Arc<ToolRules>>,
    /// The progress callbacks of detached tasks, for as long as their handles live.
    task_progress: HashMap<String, Weak<ProgressCallback>>,
    callbacks: Arc<Callbacks>,
    mailboxes: IdMap<CallId, Mailbox>,
    /// What tells each running callback that its question has been withdrawn.
    inputs: IdMap<InputId, Arc<Flag>>,
    notifications: Option<mpsc::Sender<Notification>>,
    signals: Arc<Signals>,
    #[cfg(feature = "http")]
    pub(super) http: Option<Box<super::http::Link>>,
}

#[derive(Default)]
struct Mailbox {
    updates: VecDeque<Update>,
    done: Option<Result<Response, CallError>>,
    waker: Option<Waker>,
    on_progress: Option<Weak<ProgressCallback>>,
    takes_questions: bool,
}

pub(super) enum Update {
    Progress(Progress),
    Task(Box<Task>),
    Listening(Box<SubscriptionFilter>),
    Changed(Change),
    Question(InputId, Asker, Box<Question>),
    Done(Result<Response, CallError>),
}

pub(crate) enum Job {
    Wake(Waker),
    Spawn(BoxFuture<'static, ()>),
    Raise(Arc<Flag>),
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
            tool_rules: None,
            task_progress: HashMap::new(),
            callbacks,
            mailboxes: IdMap::default(),
            inputs: IdMap::default(),
            notifications,
            signals,
            #[cfg(feature = "http")]
            http: None,
        }
    }

    /// Returns what was wrong with an answer that could not be sent.
    pub(super) fn settle(
        &mut self,
        now: Now,
        input: InputId,
        outcome: Result<Answer, RpcError>,
    ) -> Option<RpcError> {
        self.inputs.remove(&input);
        match outcome {
            Ok(answer) => return self.session.answer(now, input, answer).err(),
            Err(error) => self.session.refuse(now, input, error),
        }
        None
    }

    fn take_event(
        &mut self,
        hub: &Arc<Hub<Self>>,
        event: ClientEvent,
        jobs: &mut Vec<Job>,
    ) -> Option<Job> {
        match event {
            ClientEvent::Done { call, result, .. } => {
                if let Some(task) = result.as_ref().ok().and_then(Response::task) {
                    self.forward_progress(call, task);
                }
                self.post(call, Update::Done(result))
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
            ClientEvent::Input { input, call, question, .. } => {
                let withdrawn = self.inputs.entry(input).or_default().clone();
                let asker = Asker {
                    server: self.server.clone()?,
                    name: self.callbacks.server_name.clone(),
                    withdrawn,
                };
                // Through its mailbox it cannot overtake the call's progress.
                match call
                    .filter(|call| self.mailboxes.get(call).is_some_and(|it| it.takes_questions))
                {
                    Some(call) => self.post(call, Update::Question(input, asker, question.into())),
                    None => Some(Job::Spawn(self.callbacks.answer(
                        Arc::downgrade(hub),
                        input,
                        asker,
                        question,
                        None,
                    ))),
                }
            }
            ClientEvent::InputWithdrawn { input, .. } => self.inputs.remove(&input).map(Job::Raise),
            ClientEvent::Notification(notification) => {
                self.notifications.as_mut()?.try_send(notification).err()?;
                Some(Job::Warn("a notification was dropped: the listeners are too slow".into()))
            }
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
        let Mailbox { updates, done, waker, .. } = self.mailboxes.get_mut(&call)?;
        match update {
            Update::Done(result) => *done = Some(result),
            // A change that is still waiting to be seen need not be told twice.
            Update::Changed(change)
                if updates.iter().any(|u| matches!(u, Update::Changed(c) if *c == change)) => {}
            update => {
                if updates.len() >= MAILBOX_SIZE {
                    let is_needed = |update: &Update| match update {
                        Update::Question(_, asker, _) => !asker.is_withdrawn(),
                        update => matches!(update, Update::Listening(_)),
                    };
                    updates.iter().position(|it| !is_needed(it)).and_then(|at| updates.remove(at));
                }
                updates.push_back(update);
            }
        }
        waker.take().map(Job::Wake)
    }
}

impl Role for Calling {
    type Session = ClientSession;
    type Job = Job;

    fn session(&mut self) -> &mut ClientSession {
        &mut self.session
    }

    fn drain(&mut self, hub: &Arc<Hub<Self>>, _now: Now, jobs: &mut Vec<Job>) {
        #[cfg(feature = "http")]
        if let Some(link) = &mut self.http {
            link.drain(hub, &mut self.session, _now, jobs);
        }
        while let Some(event) = self.session.poll_event() {
            let job = self.take_event(hub, event, jobs);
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
        jobs.into_iter().for_each(|job| job.perform(hub));
    }
}

impl Job {
    fn perform(self, hub: &Hub<Calling>) {
        match self {
            Job::Wake(waker) => waker.wake(),
            Job::Spawn(future) => hub.runtime.spawn(future),
            Job::Raise(flag) => flag.set(),
            Job::Warn(message) => tracing::warn!("{message}"),
            Job::Progress(callback, progress) => {
                callback
                    .upgrade()
                    .and_then(|callback| guard("a progress callback", || callback(*progress)));
            }
        }
    }
}

/// A call that is under way. Dropping it cancels the call.
pub(super) struct InFlight {
    hub: Arc<Hub<Calling>>,
    call: Option<CallId>,
}

impl InFlight {
    pub(super) fn start(
        hub: &Arc<Hub<Calling>>,
        request: Request,
        on_progress: Option<Weak<ProgressCallback>>,
        takes_questions: bool,
    ) -> Self {
        let call = hub.with(|calling, now| {
            let call = calling.session.request(now, request);
            calling
                .mailboxes
                .insert(call, Mailbox { on_progress, takes_questions, ..Mailbox::default() });
            call
        });
        Self { hub: hub.clone(), call: Some(call) }
    }

    /// [`Update::Done`] is the last.
    pub(super) fn poll_update(&mut self, cx: &Context<'_>) -> Poll<Option<Update>> {
        let Some(call) = self.call else { return Poll::Ready(None) };
        self.hub.peek(|calling| {
            let Some(mailbox) = calling.mailboxes.get_mut(&call) else { return Poll::Ready(None) };
            if let Some(update) = mailbox.updates.pop_front() {
                return Poll::Ready(Some(update));
            }
            let Some(result) = mailbox.done.take() else {
                mailbox.waker = Some(cx.waker().clone());
                return Poll::Pending;
            };
            calling.mailboxes.remove(&call);
            self.call = None;
            Poll::Ready(Some(Update::Done(result)))
        })
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        if let Some(call) = self.call {
            let (mailbox, callbacks) = self.hub.with(|calling, now| {
                calling.session.cancel(now, call);
                (calling.mailboxes.remove(&call), calling.callbacks.clone())
            });
            // A legacy task's question outlives the wait for its result.
            for update in mailbox.into_iter().flat_map(|mailbox| mailbox.updates) {
                if let Update::Question(input, asker, question) = update {
                    self.hub.runtime.spawn(callbacks.answer(
                        Arc::downgrade(&self.hub),
                        input,
                        asker,
                        *question,
                        None,
                    ));
                }
            }
        }
    }
}
