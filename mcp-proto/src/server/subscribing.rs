//! Opening and ending subscriptions, which takes the calls and the tasks as well as their own table.

use std::sync::Arc;

use super::subscriptions::{Listener, Subscriptions};
use crate::{
    CallId, ErrorCode, Method, Reply, RequestId, RpcError, StreamId,
    collections::Set,
    incoming::{Inbound, Incoming, Opening},
    types::{EmptyResult, Listen, SubscriptionFilter},
    wire::Wire,
};

/// The parts that a session lends for that.
pub(super) struct Subscribing<'a> {
    pub(super) wire: &'a mut Wire,
    pub(super) incoming: &'a mut Incoming,
    pub(super) subscriptions: &'a mut Option<Box<Subscriptions>>,
}

impl Subscribing<'_> {
    /// Takes a `resources/subscribe` or a `subscriptions/listen`.
    pub(super) fn open(&mut self, request: Arc<Inbound>) {
        match self.subscriptions.get_or_insert_default().admit(self.wire, &request) {
            Ok(filter) => self.go_on_opening(Opening::new(request, filter)),
            Err(error) => request.reply(self.wire, Err(error), None),
        }
    }

    pub(super) fn unsubscribe(&mut self, uri: &str) {
        self.subscriptions.get_or_insert_default().unsubscribe(uri);
        self.incoming.act(self.wire, |calls, _| calls.unsubscribe(uri));
    }

    /// The stream of these listeners has ended.
    pub(super) fn cancel_on(&mut self, stream: StreamId) {
        for id in
            self.subscriptions.as_ref().map(|all| all.listeners_on(stream)).unwrap_or_default()
        {
            self.cancel(&id);
        }
    }

    /// A listener's acknowledgement leaves out a resource that is not found. Any other error is the
    /// reply to the subscription.
    #[cold]
    pub(super) fn finish_read(&mut self, call: CallId, error: Option<RpcError>) {
        let read = self
            .incoming
            .act(self.wire, |calls, turn| calls.finish_read(turn.wire, call, error.is_none()));
        let Some(opening) = read else { return };
        let request = &opening.request;
        match error {
            Some(error)
                if error.code != ErrorCode::RESOURCE_NOT_FOUND
                    || request.method != Listen::NAME =>
            {
                let error = Reply::fit(Err(error), request, &self.wire.settings.entropy);
                request.reply(self.wire, error, None);
            }
            _ => self.go_on_opening(opening),
        }
    }

    /// Has a subscription's next resource read, or after the last one opens it.
    fn go_on_opening(&mut self, mut opening: Box<Opening>) {
        if let Some(read) = opening.next_read() {
            return self.incoming.read_for(self.wire, opening, &read);
        }
        let Opening { request, filter, .. } = *opening;
        let subscriptions = self.subscriptions.get_or_insert_default();
        match subscriptions.check(self.wire, &request, &filter) {
            Err(error) => request.reply(self.wire, Err(error), None),
            Ok(()) if request.method == Listen::NAME => self.listen(request, filter),
            Ok(()) => {
                subscriptions.subscribe(filter);
                request.reply(self.wire, Ok(EmptyResult::new().into()), None);
            }
        }
    }

    fn listen(&mut self, request: Arc<Inbound>, mut filter: SubscriptionFilter) {
        let (mut tasks, mut seen) = (Vec::new(), Set::default());
        if let Some(ids) = &mut filter.task_ids {
            ids.retain(|id| {
                let id = id.parse().ok().filter(|id| seen.insert(*id));
                let waiter = id.and_then(|id| self.incoming.follow_task(self.wire, &request, id));
                tasks.extend(waiter);
                waiter.is_some()
            });
        }
        let listener = Listener { request, filter, tasks };
        self.subscriptions.get_or_insert_default().add(self.wire, listener);
        // Input may have ended while its resources were read.
        if self.wire.input_ended {
            self.end_all();
        }
    }

    /// Returns whether `id` was that of a subscription.
    pub(super) fn cancel(&mut self, id: &RequestId) -> bool {
        let Some(listener) = self.remove_listener(id) else { return false };
        self.wire.outbox.forget(&listener.request.address);
        true
    }

    pub(super) fn end_all(&mut self) {
        for id in self.subscriptions.as_ref().map(|all| all.listeners()).unwrap_or_default() {
            if let Some(listener) = self.remove_listener(&id) {
                listener.finish(self.wire);
            }
        }
    }

    fn remove_listener(&mut self, id: &RequestId) -> Option<Listener> {
        let listener = self.subscriptions.as_mut()?.remove(id)?;
        for &task in &listener.tasks {
            self.incoming.unfollow_task(self.wire, task);
        }
        Some(listener)
    }
}
