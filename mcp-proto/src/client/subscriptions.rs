//! One kind of subscription for both eras. A modern server is sent `subscriptions/listen`. A legacy
//! one is sent `resources/subscribe`, and announces everything else unasked, so we filter it here.

use super::{ClientEvent, ClientSession, Purpose, Timer, calls::Step};
use crate::{
    CallError, CallId, Capability, Change, Peer,
    topic::{Subscribers, Topic},
    types::*,
};

#[derive(Debug, Default)]
pub(super) struct Subscriptions {
    legacy: Subscribers<CallId>,
}

impl Subscriptions {
    pub(super) fn uris(&self) -> Vec<String> {
        let uri =
            |topic: &Topic| if let Topic::Resource(uri) = topic { Some(uri.clone()) } else { None };
        self.legacy.topics().filter_map(uri).collect()
    }

    #[cfg(feature = "testing")]
    pub(super) fn is_empty(&self) -> bool {
        self.legacy.topics().next().is_none()
    }
}

impl ClientSession {
    pub(super) fn listen(&mut self, call: CallId, server: &Peer) -> Result<(), CallError> {
        let Listen { notifications: mut filter, .. } = self.params_of(call)?;
        let (modern, uris) = (
            server.revision.is_modern(),
            filter.resource_subscriptions.clone().unwrap_or_default(),
        );
        if !uris.is_empty() {
            server.require(Capability::ResourcesSubscribe)?;
        }
        if filter.task_ids.is_some() {
            server.require(if modern { Capability::TasksExtension } else { Capability::Tasks })?;
        }
        if !modern {
            filter = filter.honoured_by(&server.capabilities);
            filter.topics().for_each(|topic| self.subscriptions.legacy.add(topic, call));
        }
        if let Some(outgoing) = self.calls.get_mut(call.0) {
            outgoing.step = Step::Listening { filter: Box::new(filter), acknowledged: false };
        }
        if modern {
            self.send_own_request(call);
            return Ok(());
        }

        for uri in uris {
            self.send(Some(Purpose::Aside(call)), &Subscribe::new(uri));
        }
        self.acknowledge_if_subscribed(call);
        Ok(())
    }

    pub(super) fn acknowledge_if_subscribed(&mut self, call: CallId) {
        if let Some(outgoing) = self.calls.get(call.0).filter(|outgoing| outgoing.asides.is_empty())
            && let Step::Listening { filter, .. } = &outgoing.step
        {
            self.acknowledge(call, (**filter).clone());
        }
    }

    pub(super) fn acknowledged(&mut self, subscription: Option<i64>, honoured: SubscriptionFilter) {
        if let Some(call) = self.listener(subscription) {
            self.acknowledge(call, honoured);
        }
    }

    pub(super) fn changed(&mut self, subscription: Option<i64>, change: &Change) {
        let wants = |call: &CallId| {
            let step = self.calls.get(call.0).map(|outgoing| &outgoing.step);
            matches!(step, Some(Step::Listening { acknowledged: true, .. }))
        };
        let legacy = self.subscriptions.legacy.of(&change.into()).copied().filter(wants);
        for call in legacy.chain(self.listener(subscription)).collect::<Vec<_>>() {
            self.emit_lossy(ClientEvent::Changed { call, change: change.clone() });
        }
    }

    pub(super) fn subscription_cancelled(&mut self, subscription: Option<i64>) {
        if let Some((call, id)) = self.listener(subscription).zip(subscription) {
            self.drop_request(id);
            self.finish(call, Err(CallError::Closed("the server ended the subscription".into())));
        }
    }

    pub(super) fn stop_listening(&mut self, call: CallId, filter: &SubscriptionFilter) {
        for topic in filter.topics() {
            if let (true, Topic::Resource(uri)) =
                (self.subscriptions.legacy.remove(&topic, &call), topic)
            {
                self.send(None, &Unsubscribe::new(uri));
            }
        }
    }

    fn acknowledge(&mut self, call: CallId, honoured: SubscriptionFilter) {
        let Some(outgoing) = self.calls.get_mut(call.0) else { return };
        outgoing.failures = 0;
        if let Step::Listening { acknowledged: acknowledged @ false, .. } = &mut outgoing.step {
            *acknowledged = true;
            self.timers.clear(&Timer::Deadline(call));
            self.events.push_back(ClientEvent::Listening { call, filter: Box::new(honoured) });
        } else {
            // The stream had broken, and changes may have been missed meanwhile.
            self.forget_lists();
        }
    }

    /// The call whose `subscriptions/listen` request had this id.
    fn listener(&self, subscription: Option<i64>) -> Option<CallId> {
        let Purpose::Step(call) = self.sent.get(&subscription?)? else { return None };
        matches!(self.calls.get(call.0)?.step, Step::Listening { .. }).then_some(*call)
    }
}
