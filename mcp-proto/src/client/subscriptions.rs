//! One kind of subscription for both eras. A modern server is sent `subscriptions/listen`. A legacy
//! one is sent `resources/subscribe`, and announces everything else unasked, so we filter it here.

use smallvec::SmallVec;

use super::{
    effect::Effect,
    event::ClientEvent,
    freshness::List,
    link::{Link, Out, Purpose},
};
use crate::{
    CallError, CallId, Capability, Change,
    collections::IdMap,
    dialect::{Scope, TaskStyle},
    topic::{Subscribers, Topic},
    types::*,
};

#[derive(Debug, Default)]
pub(super) struct Subscriptions {
    by_call: IdMap<CallId, Subscription>,
    /// Who wants which of the changes that are announced to the whole session.
    subscribers: Subscribers<CallId>,
}

#[derive(Debug)]
struct Subscription {
    filter: SubscriptionFilter,
    status: Status,
}

#[derive(Debug)]
enum Status {
    /// It waits for the responses to these `resources/subscribe`, or else for an acknowledgement.
    Opening(SmallVec<[i64; 1]>),
    Open,
}

impl Subscriptions {
    /// Where subscriptions belong to a request, the call must send its own after this.
    pub(super) fn open(
        &mut self,
        out: &mut Out<'_>,
        call: CallId,
        Listen { notifications: mut filter, .. }: Listen,
    ) -> Result<(), CallError> {
        let Link { server, dialect, .. } = &*out.link;
        if filter.resource_subscriptions.as_ref().is_some_and(|uris| !uris.is_empty()) {
            server.require(Capability::ResourcesSubscribe)?;
        }
        if filter.task_ids.is_some() {
            server.require(match dialect.tasks {
                TaskStyle::Requested => Capability::Tasks,
                TaskStyle::Extension => Capability::TasksExtension,
            })?;
        }
        if dialect.scope == Scope::Request {
            self.by_call
                .insert(call, Subscription { filter, status: Status::Opening(SmallVec::new()) });
            return Ok(());
        }

        filter =
            filter.honoured_by(&server.capabilities, &out.wire.settings.methods, server.revision);
        for topic in filter.topics() {
            self.subscribers.add(topic, call);
        }
        let subscribe = |uri| out.request(Purpose::Subscribe(call), &Subscribe::new(uri));
        let requests = filter.resource_subscriptions.iter().flatten().map(subscribe).collect();
        self.by_call.insert(call, Subscription { filter, status: Status::Opening(requests) });
        self.handle_subscribed(out, call, None);
        Ok(())
    }

    /// Ticks off one `resources/subscribe`. The subscription is open once none is left.
    pub(super) fn handle_subscribed(&mut self, out: &mut Out<'_>, call: CallId, id: Option<i64>) {
        if let Some(Subscription { filter, status: Status::Opening(requests) }) =
            self.by_call.get_mut(&call)
        {
            requests.retain(|request| Some(*request) != id);
            if requests.is_empty() {
                let honoured = filter.clone();
                self.acknowledge(out, call, honoured);
            }
        }
    }

    pub(super) fn acknowledge(
        &mut self,
        out: &mut Out<'_>,
        call: CallId,
        honoured: SubscriptionFilter,
    ) {
        let Some(Subscription { status, filter }) = self.by_call.get_mut(&call) else { return };
        out.effects.push(Effect::Subscribed(call));
        if let Status::Opening(_) = status {
            (*status, *filter) = (Status::Open, honoured.clone());
            return out.effects.emit(ClientEvent::Listening { call, filter: Box::new(honoured) });
        }
        // The stream had broken, as it does when its token expires, and changes may have been missed.
        for list in List::ALL {
            out.effects.push(Effect::Stale(list));
        }
        for change in filter.changes() {
            out.effects.emit_lossy(ClientEvent::Changed { call, change });
        }
    }

    /// The call whose `subscriptions/listen` had the id `request`.
    pub(super) fn listener(&self, link: &Link, request: Option<i64>) -> Option<CallId> {
        let Purpose::Call(call) = link.purpose(request?)? else { return None };
        self.by_call.contains_key(&call).then_some(call)
    }

    /// Tells the subscribers of a change, which came for the subscription `request` if for any.
    pub(super) fn announce(&self, out: &mut Out<'_>, request: Option<i64>, change: &Change) {
        let is_open = |call: &CallId| {
            matches!(self.by_call.get(call), Some(Subscription { status: Status::Open, .. }))
        };
        let subscribers = self.subscribers.of(&change.into()).copied().filter(is_open);
        for call in subscribers.chain(self.listener(out.link, request)) {
            out.effects.emit_lossy(ClientEvent::Changed { call, change: change.clone() });
        }
    }

    /// The server has cancelled the subscription `request`.
    pub(super) fn handle_cancelled(&self, out: &mut Out<'_>, request: i64) {
        if let Some(call) = self.listener(out.link, Some(request)) {
            out.abandon(request);
            let error = CallError::Closed("the server ended the subscription".into());
            out.effects.finish(call, Err(error));
        }
    }

    /// Unsubscribes from the resources that only `call` wanted.
    pub(super) fn end_call(&mut self, out: &mut Out<'_>, call: CallId) {
        let Some(Subscription { filter, status }) = self.by_call.remove(&call) else { return };
        if let Status::Opening(requests) = status {
            for request in requests {
                out.abandon(request);
            }
        }
        for topic in filter.topics() {
            if self.subscribers.remove(&topic, &call)
                && let Topic::Resource(uri) = topic
            {
                out.command(&Unsubscribe::new(uri));
            }
        }
    }

    /// Subscribes a new session to the resources of the one that the server has lost.
    pub(super) fn restore(&self, out: &mut Out<'_>) {
        for topic in self.subscribers.topics() {
            if let Topic::Resource(uri) = topic {
                out.command(&Subscribe::new(uri));
            }
        }
    }

    #[cfg(feature = "testing")]
    pub(super) fn is_empty(&self) -> bool {
        self.by_call.is_empty() && self.subscribers.topics().next().is_none()
    }
}
