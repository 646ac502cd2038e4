//! Where a call's updates wait for its caller.

use std::{
    collections::VecDeque,
    future::poll_fn,
    sync::{Arc, Weak},
    task::{Context, Poll, Waker},
};

use mcp_proto::{
    CallError, CallId, Change, Method, Notification, Request, Response, is_standard_method,
    types::{Listen, Progress, SubscriptionFilter, Task},
};

use super::{Asked, Calling};
use crate::{client::callbacks::ProgressCallback, hub::Hub};

/// How many updates wait for a caller that is not looking, before the oldest is dropped.
/// Notifications have a bound of their own.
const CAPACITY: usize = 1024;

#[derive(Default)]
pub(super) struct Mailbox {
    updates: VecDeque<Update>,
    /// Apart from `updates`, so that a plain call allocates no queue.
    done: Option<(Result<Response, CallError>, Option<i64>)>,
    waker: Option<Waker>,
    pub(super) on_progress: Option<Weak<ProgressCallback>>,
    pub(super) own: Own,
    /// Whether it only listens, as an extension's stream does too.
    pub(super) is_subscription: bool,
    /// Whether the specification defines its method.
    pub(super) is_standard: bool,
    /// What the notifications among `updates` hold.
    unread_bytes: usize,
}

/// What a call has callbacks of its own for, in place of the client's.
#[derive(Default)]
pub(in crate::client) struct Own {
    pub(in crate::client) questions: bool,
    pub(in crate::client) notifications: bool,
}

pub(in crate::client) enum Update {
    Progress(Progress),
    Task(Box<Task>),
    Listening(Box<SubscriptionFilter>),
    Changed(Change),
    Question(Box<Asked>),
    Notification(Box<Notification>),
    /// With the id of the call's first request.
    Done(Result<Response, CallError>, Option<i64>),
}

impl Mailbox {
    pub(super) fn awaits_reply(&self) -> bool {
        self.done.is_none() && !self.is_subscription
    }

    pub(super) fn unread_bytes(&self) -> usize {
        self.unread_bytes
    }

    /// Returns the caller to wake.
    pub(super) fn post(&mut self, update: Update) -> Option<Waker> {
        let updates = &mut self.updates;
        match update {
            // It has been cut short, and what came after that must not hide the gap.
            _ if self.done.is_some() => {}
            Update::Notification(notification) => {
                self.unread_bytes += weight(&notification);
                updates.push_back(Update::Notification(notification));
            }
            Update::Done(result, request_id) => self.done = Some((result, request_id)),
            // A change that is still waiting to be seen need not be told twice.
            Update::Changed(change)
                if updates
                    .iter()
                    .any(|it| matches!(it, Update::Changed(old) if *old == change)) => {}
            update => {
                let may_drop = |update: &Update| match update {
                    Update::Question(asked) => asked.asker.is_withdrawn(),
                    update => !matches!(update, Update::Listening(_) | Update::Notification(_)),
                };
                if updates.len() >= CAPACITY
                    && let Some(oldest) = updates.iter().position(may_drop)
                {
                    updates.remove(oldest);
                }
                updates.push_back(update);
            }
        }
        self.waker.take()
    }
}

fn weight(notification: &Notification) -> usize {
    notification.method().len() + notification.params().as_str().len() + 256
}

/// A call that is under way. Dropping it cancels the call.
pub(in crate::client) struct InFlight {
    hub: Arc<Hub<Calling>>,
    call: Option<CallId>,
}

impl InFlight {
    pub(in crate::client) fn start(
        hub: &Arc<Hub<Calling>>,
        request: Request,
        on_progress: Option<Weak<ProgressCallback>>,
        own: Own,
    ) -> Self {
        let is_subscription = request.method() == Listen::NAME;
        let is_standard = own.notifications && is_standard_method(request.method());
        let call = hub.with(|calling, now| {
            let call = calling.session.request(now, request);
            let mailbox =
                Mailbox { on_progress, own, is_subscription, is_standard, ..Mailbox::default() };
            calling.mailboxes.insert(call, mailbox);
            call
        });
        Self { hub: hub.clone(), call: Some(call) }
    }

    pub(in crate::client) fn next_update(&mut self) -> impl Future<Output = Option<Update>> {
        poll_fn(|cx| self.poll_update(cx))
    }

    /// [`Update::Done`] is the last.
    pub(in crate::client) fn poll_update(&mut self, cx: &Context<'_>) -> Poll<Option<Update>> {
        let Some(call) = self.call else { return Poll::Ready(None) };
        self.hub.peek(|calling| {
            let Some(mailbox) = calling.mailboxes.get_mut(&call) else { return Poll::Ready(None) };
            if let Some(update) = mailbox.updates.pop_front() {
                if let Update::Notification(notification) = &update {
                    mailbox.unread_bytes -= weight(notification);
                }
                return Poll::Ready(Some(update));
            }
            let Some((result, request_id)) = mailbox.done.take() else {
                mailbox.waker = Some(cx.waker().clone());
                return Poll::Pending;
            };
            calling.mailboxes.remove(&call);
            self.call = None;
            Poll::Ready(Some(Update::Done(result, request_id)))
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
                if let Update::Question(asked) = update {
                    self.hub.runtime.spawn(asked.answer(&self.hub, &callbacks, None));
                }
            }
        }
    }
}
