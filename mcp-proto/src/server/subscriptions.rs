//! Who is told of which change, in both eras.

use std::sync::Arc;

use crate::{
    Capabilities, Capability, Change, Json, Method, Notify, Peer, Reply, RequestId, Revision,
    RpcError, StreamId,
    collections::{Map, Set},
    incoming::{ByStream, Inbound, WaiterId},
    json::Object,
    method::Methods,
    rpc::Key,
    settings::Settings,
    topic::{Subscribers, Topic},
    types::*,
    wire::{Wire, busy},
};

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

/// An open `subscriptions/listen`.
#[derive(Debug)]
pub(super) struct Listener {
    pub(super) request: Arc<Inbound>,
    pub(super) filter: SubscriptionFilter,
    /// Its place among those who wait on each of its tasks.
    pub(super) tasks: Vec<WaiterId>,
}

impl Listener {
    /// Ends the subscription with its result, so that the client knows it was no accident.
    pub(super) fn finish(&self, wire: &mut Wire) {
        let to = &self.request.address;
        let result = Json::object(|result| tag(result, &to.id));
        self.request.reply(wire, Ok(Reply::raw(result)), None);
        // A pipe has no stream to close, so this stands for that.
        if to.stream == StreamId::MAIN {
            wire.outbox.notify(StreamId::MAIN, Cancelled::NAME, |out| {
                out.put("requestId", &to.id);
                tag(out, &to.id);
            });
        }
    }
}

impl Subscriptions {
    pub(super) fn is_unused(&self) -> bool {
        self.count == 0
    }

    pub(super) fn held_bytes(&self) -> usize {
        // Each name is kept in the request, in its filter and in the index of topics.
        3 * self.held_bytes + 256 * self.count
    }

    pub(super) fn has_listeners(&self) -> bool {
        !self.listeners.is_empty()
    }

    pub(super) fn has_resource(&self, uri: &str) -> bool {
        self.uris.contains(uri) || self.by_topic.of(&Topic::Resource(uri.into())).next().is_some()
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

    /// Tells the listeners for `change`, and the session's `legacy` client if it has one.
    pub(super) fn publish(&self, wire: &mut Wire, change: &Change, legacy: Option<&Peer>) {
        if wire.input_ended {
            return;
        }
        let uri = if let Change::Resource(uri) = change { Some(uri) } else { None };
        let legacy = legacy.filter(|_| uri.is_none_or(|uri| self.uris.contains(uri)));
        let modern = self.by_topic.of(&change.into()).filter_map(|id| self.listeners.get(id));
        let modern = modern.map(|it| (&*it.request.peer, Some(&it.request.address)));
        for (client, to) in modern.chain(legacy.map(|client| (client, None))) {
            let Some(method) = announcement(change, client, &wire.settings) else { continue };
            let (stream, id) = (to.map_or(StreamId::MAIN, |to| to.stream), to.map(|to| &to.id));
            let topic = || format!("{method} {uri:?} {id:?}");
            wire.outbox.notify_latest(stream, topic, method, |out| {
                out.put_some("uri", uri);
                if let Some(id) = id {
                    tag(out, id);
                }
            });
        }
    }

    /// What the server can honour of a `resources/subscribe` or a `subscriptions/listen`, or why it
    /// refuses that.
    pub(super) fn admit(
        &self,
        wire: &Wire,
        request: &Inbound,
    ) -> Result<SubscriptionFilter, RpcError> {
        request.check_params()?;
        let filter = match request.target() {
            Some(uri) => SubscriptionFilter::new().resource(uri),
            None => request.parse::<Listen>()?.notifications,
        };
        if filter.task_ids.is_some() {
            request.require_tasks()?;
        }
        let Settings { capabilities, methods, .. } = &*wire.settings;
        let filter = filter.honoured_by(capabilities, methods, request.peer.revision);
        self.check(wire, request, &filter).map(|()| filter)
    }

    /// Whether there is room for a subscription. Others may open while its resources are read.
    pub(super) fn check(
        &self,
        wire: &Wire,
        request: &Inbound,
        filter: &SubscriptionFilter,
    ) -> Result<(), RpcError> {
        let limits = &wire.settings.limits;
        if request.method == Listen::NAME && self.listeners.contains_key(&request.address.id) {
            return Err(RpcError::invalid_request("a subscription with this id is open already"));
        }
        if self.count + filter.count() > limits.max_waiting {
            return Err(busy("max_waiting"));
        }
        if self.held_bytes > limits.max_held_bytes {
            return Err(busy("max_held_bytes"));
        }
        Ok(())
    }

    /// Subscribes the legacy client.
    pub(super) fn subscribe(&mut self, filter: SubscriptionFilter) {
        for uri in filter.resource_subscriptions.into_iter().flatten() {
            let bytes = uri.len();
            if self.uris.insert(uri) {
                self.count += 1;
                self.held_bytes += bytes;
            }
        }
    }

    pub(super) fn unsubscribe(&mut self, uri: &str) {
        if self.uris.remove(uri) {
            self.count -= 1;
            self.held_bytes -= uri.len();
        }
    }

    /// Acknowledges a listener that has been [admitted](Self::admit).
    pub(super) fn add(&mut self, wire: &mut Wire, listener: Listener) {
        let Listener { request, filter, .. } = &listener;
        let to = &request.address;
        wire.outbox.notify(to.stream, ListenAcknowledged::NAME, |out| {
            out.put("notifications", filter);
            tag(out, &to.id);
        });
        self.held_bytes += request.kept_bytes();
        self.count += filter.count();
        self.by_stream.insert(to.stream, to.id.clone());
        for topic in filter.topics() {
            self.by_topic.add(topic, to.id.clone());
        }
        self.listeners.insert(to.id.clone(), listener);
    }

    pub(super) fn remove(&mut self, id: &RequestId) -> Option<Listener> {
        let listener = self.listeners.remove(id)?;
        self.held_bytes -= listener.request.kept_bytes();
        self.count -= listener.filter.count();
        self.by_stream.remove(listener.request.address.stream, id.clone());
        for topic in listener.filter.topics() {
            self.by_topic.remove(&topic, id);
        }
        Some(listener)
    }

    pub(super) fn listeners(&self) -> Vec<RequestId> {
        self.listeners.keys().cloned().collect()
    }

    pub(super) fn listeners_on(&self, stream: StreamId) -> Vec<RequestId> {
        self.by_stream.on(stream)
    }
}

impl SubscriptionFilter {
    /// The part that a server which `declared` this can honour.
    pub(crate) fn honoured_by(
        mut self,
        declared: &Capabilities,
        methods: &Methods,
        revision: Revision,
    ) -> Self {
        self.extra.retain(|topic, wanted| {
            *wanted == true && methods.announcement(topic, revision, declared).is_some()
        });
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
            extra: self.extra,
        }
    }

    fn count(&self) -> usize {
        let lists = [&self.resource_subscriptions, &self.task_ids];
        lists.into_iter().flatten().map(Vec::len).sum::<usize>().max(1)
    }
}

/// The notification that tells `client` of `change`, if the server has declared that it sends one.
fn announcement(change: &Change, client: &Peer, settings: &Settings) -> Option<&'static str> {
    let Settings { capabilities, methods, .. } = settings;
    let (method, needs) = match change {
        Change::Tools => (ToolsChanged::NAME, Capability::ToolsListChanged),
        Change::Prompts => (PromptsChanged::NAME, Capability::PromptsListChanged),
        Change::Resources => (ResourcesChanged::NAME, Capability::ResourcesListChanged),
        Change::Resource(_) => (ResourceUpdated::NAME, Capability::ResourcesSubscribe),
        Change::Task(_) => return None,
        Change::Extension(topic) => {
            let rule = methods.announcement(topic, client.revision, capabilities)?;
            return methods.check_client(rule, client).is_ok().then(|| rule.name());
        }
    };
    capabilities.has(needs).then_some(method)
}

fn tag(out: &mut Object<'_>, subscription: &RequestId) {
    out.nest(Key::Meta.name(), |meta| meta.put(Key::SubscriptionId.name(), subscription));
}
