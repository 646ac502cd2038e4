//! Who is told of which change, in both eras.

use std::sync::Arc;

use super::ServerSession;
use crate::{
    Capabilities, Capability, Change, Json, Method, Notify, Reply, RequestId, RpcError, StreamId,
    collections::{Map, Set},
    core::{ByStream, Inbound, WaiterId},
    json::Object,
    rpc::Key,
    topic::Subscribers,
    types::*,
    wire::busy,
};

impl SubscriptionFilter {
    /// The part that a server which `declared` this can honour.
    pub(crate) fn honoured_by(self, declared: &Capabilities) -> Self {
        let flag = |wanted: Option<bool>, needed| wanted.filter(|on| *on && declared.has(needed));
        let has_tasks = declared.has(Capability::TasksExtension) || declared.has(Capability::Tasks);
        Self {
            tools_list_changed: flag(self.tools_list_changed, Capability::ToolsListChanged),
            prompts_list_changed: flag(self.prompts_list_changed, Capability::PromptsListChanged),
            resources_list_changed: flag(
                self.resources_list_changed,
                Capability::ResourcesListChanged,
            ),
            resource_subscriptions: (self.resource_subscriptions)
                .filter(|_| declared.has(Capability::ResourcesSubscribe)),
            task_ids: self.task_ids.filter(|_| has_tasks),
            ..Self::default()
        }
    }

    fn count(&self) -> usize {
        let lists = [&self.resource_subscriptions, &self.task_ids];
        lists.into_iter().flatten().map(Vec::len).sum::<usize>().max(1)
    }
}

#[derive(Debug, Default)]
pub(super) struct Subscriptions {
    /// The legacy client's resources. It hears of changes to lists without asking.
    uris: Set<String>,
    listeners: Map<RequestId, Listener>,
    by_stream: ByStream<RequestId>,
    by_topic: Subscribers<RequestId>,
    /// What counts towards `max_waiting`: each resource and task, and each listener that has neither.
    count: usize,
    held_bytes: usize,
}

#[derive(Debug)]
struct Listener {
    request: Arc<Inbound>,
    filter: SubscriptionFilter,
    tasks: Vec<WaiterId>,
}

impl Subscriptions {
    pub(super) fn is_unused(&self) -> bool {
        self.count == 0
    }

    pub(super) fn has_listeners(&self) -> bool {
        !self.listeners.is_empty()
    }

    /// A legacy client's resources are left out: they stay until it unsubscribes.
    #[cfg(feature = "testing")]
    pub(super) fn is_empty(&self) -> bool {
        self.listeners.is_empty()
            && self.count == self.uris.len()
            && self.by_stream.is_empty()
            && self.by_topic.topics().next().is_none()
            && self.held_bytes == self.uris.iter().map(String::len).sum::<usize>()
    }
}

impl ServerSession {
    /// Tells those who have subscribed to `change`, if the server declared that it would.
    pub fn publish(&mut self, change: &Change) {
        let (method, needs, uri) = match change {
            Change::Tools => (ToolsChanged::NAME, Capability::ToolsListChanged, None),
            Change::Prompts => (PromptsChanged::NAME, Capability::PromptsListChanged, None),
            Change::Resources => (ResourcesChanged::NAME, Capability::ResourcesListChanged, None),
            Change::Resource(uri) => {
                (ResourceUpdated::NAME, Capability::ResourcesSubscribe, Some(uri))
            }
            Change::Task(_) => return,
        };
        if !self.core.wire.settings.capabilities.has(needs) || self.core.input_ended {
            return;
        }

        let none = Subscriptions::default();
        let Subscriptions { uris, listeners, by_topic, .. } =
            self.subscriptions.as_deref().unwrap_or(&none);
        let legacy = self.negotiation.legacy.is_some() && uri.is_none_or(|uri| uris.contains(uri));
        let modern = by_topic.of(&change.into()).filter_map(|id| listeners.get(id));
        let modern = modern
            .map(|Listener { request, .. }| (request.address.stream, Some(&request.address.id)));
        for (stream, id) in modern.chain(legacy.then_some((StreamId::MAIN, None))) {
            self.core.wire.outbox.notify_latest(
                stream,
                || format!("{method} {uri:?} {id:?}"),
                method,
                |out| {
                    out.put_some("uri", uri);
                    id.into_iter().for_each(|id| tag(out, id));
                },
            );
        }
    }

    pub(super) fn set_subscribed(&mut self, request: &Inbound) -> Result<(), RpcError> {
        request.check_params()?;
        let uri = request.target().unwrap_or_default();
        let is_subscribing = request.method == Subscribe::NAME;
        if is_subscribing {
            self.check_room_to_subscribe(1)?;
        }
        let Subscriptions { uris, count, held_bytes, .. } = self.subscriptions();
        if is_subscribing && uris.insert(uri.to_string()) {
            *count += 1;
            *held_bytes += uri.len();
        } else if !is_subscribing && uris.remove(&*uri) {
            *count -= 1;
            *held_bytes -= uri.len();
        }
        Ok(())
    }

    pub(super) fn listen(&mut self, request: Arc<Inbound>) {
        let mut filter = match self.read_filter(&request) {
            Ok(filter) => filter,
            Err(error) => return self.core.reply(&request, Err(error), None),
        };
        let mut tasks = Vec::new();
        if let Some(ids) = &mut filter.task_ids {
            let mut seen = Set::default();
            ids.retain(|id| {
                let id = id.parse().ok().filter(|id| seen.insert(*id));
                let waiter = id.and_then(|id| self.core.follow_task(&request, id));
                tasks.extend(waiter);
                waiter.is_some()
            });
        }

        let to = &request.address;
        self.core.wire.outbox.notify(to.stream, ListenAcknowledged::NAME, |out| {
            out.put("notifications", &filter);
            tag(out, &to.id);
        });
        let all = self.subscriptions();
        all.held_bytes += request.params.json().held_bytes();
        all.count += filter.count();
        all.by_stream.insert(to.stream, to.id.clone());
        filter.topics().for_each(|topic| all.by_topic.add(topic, to.id.clone()));
        all.listeners.insert(to.id.clone(), Listener { request, filter, tasks });
    }

    /// Returns whether `id` was that of a subscription.
    pub(super) fn cancel_subscription(&mut self, id: &RequestId) -> bool {
        self.remove_listener(id)
            .map(|request| self.core.wire.outbox.forget(&request.address))
            .is_some()
    }

    pub(super) fn drop_subscriptions_on(&mut self, stream: StreamId) {
        let Some(all) = &mut self.subscriptions else { return };
        for id in all.by_stream.take(stream) {
            self.cancel_subscription(&id);
        }
    }

    /// Closes each subscription with its result, so that the client knows it was no accident.
    pub(super) fn end_subscriptions(&mut self) {
        while let Some(all) = &self.subscriptions
            && let Some(id) = all.listeners.iter().next().map(|(id, _)| id.clone())
            && let Some(request) = self.remove_listener(&id)
        {
            self.core.reply(
                &request,
                Ok(Reply::raw(Json::object(|result| tag(result, &id)))),
                None,
            );
            // A pipe has no stream to close, so this stands for that.
            if request.address.stream == StreamId::MAIN {
                self.core.wire.outbox.notify(StreamId::MAIN, Cancelled::NAME, |out| {
                    out.put("requestId", &id);
                    tag(out, &id);
                });
            }
        }
    }

    fn read_filter(&mut self, request: &Inbound) -> Result<SubscriptionFilter, RpcError> {
        let Listen { notifications: filter, .. } = request.parse()?;
        if filter.task_ids.is_some() {
            request.require(Capability::TasksExtension)?;
        }
        if self.subscriptions().listeners.contains_key(&request.address.id) {
            return Err(RpcError::invalid_request("a subscription with this id is open already"));
        }
        let filter = filter.honoured_by(&self.core.wire.settings.capabilities);
        self.check_room_to_subscribe(filter.count()).map(|()| filter)
    }

    fn check_room_to_subscribe(&mut self, more: usize) -> Result<(), RpcError> {
        let Subscriptions { count, held_bytes, .. } = *self.subscriptions();
        let limits = &self.core.wire.settings.limits;
        match () {
            () if count + more > limits.max_waiting => Err(busy("max_waiting")),
            () if held_bytes > limits.max_held_bytes => Err(busy("max_held_bytes")),
            () => Ok(()),
        }
    }

    fn subscriptions(&mut self) -> &mut Subscriptions {
        self.subscriptions.get_or_insert_default()
    }

    fn remove_listener(&mut self, id: &RequestId) -> Option<Arc<Inbound>> {
        let all = self.subscriptions.as_mut()?;
        let Listener { request, filter, tasks } = all.listeners.remove(id)?;
        all.count -= filter.count();
        all.by_stream.remove(request.address.stream, id);
        filter.topics().for_each(|topic| _ = all.by_topic.remove(&topic, id));
        all.held_bytes -= request.params.json().held_bytes();
        tasks.into_iter().for_each(|waiter| self.core.cancel_waiter(waiter));
        Some(request)
    }
}

fn tag(out: &mut Object<'_>, subscription: &RequestId) {
    out.nest(Key::Meta.name(), |meta| meta.put(Key::SubscriptionId.name(), subscription));
}
