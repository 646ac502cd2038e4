use super::kind::Kind;
use crate::{
    Capabilities, Capability, Method, Revision, Revisions, RpcError,
    rpc::{Body, Key},
    types::{ListTasks, TaskParams},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Client,
    Server,
}

/// What a specification says about one method: a row of a [`Spec`](super::Spec).
///
/// The standard methods are rows of the same kind. Both sides apply a row's gates: a sender gets a
/// typed error and no byte leaves, and a receiver replies that the method is not found.
#[derive(Debug)]
#[must_use]
pub struct Rule {
    pub(super) name: &'static str,
    /// `None` if either side may send it.
    pub(super) sender: Option<Side>,
    pub(super) revisions: Revisions,
    pub(crate) is_standard: bool,
    /// What the receiver of a request, or the sender of a notification, must have declared.
    pub(super) needs: Option<Capability>,
    /// The same, among an extension's settings.
    pub(super) setting: Option<&'static str>,
    pub(super) needs_client: bool,
    /// The member that names what the request is about. It is required, and a string.
    pub(crate) target: Option<Key>,
    /// The kind of item that it names or lists, if that is an extension's.
    pub(crate) kind: Option<&'static Kind>,
    /// A modern request repeats its target in `Mcp-Name`.
    pub(crate) is_mirrored: bool,
    /// A modern server may answer with `input_required`.
    pub(crate) rounds: bool,
    /// A modern result carries cache hints.
    pub(crate) cacheable: bool,
    /// Running it twice does no harm.
    pub(crate) repeatable: bool,
    /// Its result says only that it succeeded.
    pub(crate) is_command: bool,
    /// The result's list, for a paged method.
    pub(crate) items: Option<&'static str>,
    /// What the receiver must have declared to run it as a 2025-11-25 task.
    pub(crate) as_task: Option<Capability>,
    pub(crate) streams: bool,
    pub(crate) is_of_call: bool,
    pub(super) topic: Option<&'static str>,
}

impl Rule {
    /// A client's request, to a server that has declared the extension.
    pub const fn request(name: &'static str) -> Self {
        Self::new(name, Some(Side::Client))
    }

    /// A server's request, to a client that has declared the extension. Only legacy revisions have these.
    pub const fn server_request(name: &'static str) -> Self {
        Self::new(name, Some(Side::Server)).revisions(Revisions::LEGACY)
    }

    /// A server's notification.
    pub const fn notification(name: &'static str) -> Self {
        Self::new(name, Some(Side::Server))
    }

    /// A client's notification.
    pub const fn client_notification(name: &'static str) -> Self {
        Self::new(name, Some(Side::Client))
    }

    /// Limits it to some revisions.
    pub const fn revisions(self, revisions: Revisions) -> Self {
        Self { revisions: self.revisions.and(revisions), ..self }
    }

    /// The receiver of the request, or the sender of the notification, must have this member of its
    /// settings set to `true` or to an object.
    pub const fn needs_setting(self, setting: &'static str) -> Self {
        Self { setting: Some(setting), ..self }
    }

    /// The client must have declared the extension too. On a client's own notification this asks the
    /// same of the server.
    pub const fn needs_client(self) -> Self {
        Self { needs_client: true, ..self }
    }

    /// The request must have a `name` that is a string.
    pub const fn by_name(self) -> Self {
        Self { target: Some(Key::Name), ..self }
    }

    /// The request must have a `uri` that is a string.
    pub const fn by_uri(self) -> Self {
        Self { target: Some(Key::Uri), ..self }
    }

    /// The request names an item of this kind, as a tool call names a tool.
    pub const fn uses(self, kind: &'static Kind) -> Self {
        Self { target: Some(kind.key), kind: Some(kind), ..self }
    }

    /// The request lists the items of this kind. It is [paged](Self::paged) and [cacheable](Self::cacheable).
    pub const fn lists(self, kind: &'static Kind) -> Self {
        Self { kind: Some(kind), ..self }.paged(kind.list()).cacheable()
    }

    /// Over HTTP a modern request repeats its name or URI in `Mcp-Name`. If its item has an
    /// `inputSchema`, the `arguments` that this marks with `x-mcp-header` are repeated too.
    pub const fn in_headers(self) -> Self {
        Self { is_mirrored: true, ..self }
    }

    /// The request takes a `cursor`, and its result has a `nextCursor` and the list `items`. It is
    /// [repeatable](Self::repeatable).
    pub const fn paged(self, items: &'static str) -> Self {
        Self { items: Some(items), ..self }.repeatable()
    }

    /// A modern result has `ttlMs` and `cacheScope`. The request is [repeatable](Self::repeatable).
    pub const fn cacheable(self) -> Self {
        Self { cacheable: true, ..self }.repeatable()
    }

    /// Running the request twice does no harm, so it is sent again if its HTTP stream breaks.
    pub const fn repeatable(self) -> Self {
        Self { repeatable: true, ..self }
    }

    /// The request's handler may ask a modern client questions, as it always may a legacy one.
    pub const fn rounds(self) -> Self {
        Self { rounds: true, ..self }
    }

    /// The request stays open to carry notifications, as `subscriptions/listen` does. They and its
    /// result are tagged with its id.
    ///
    /// It takes no slot among the running calls, and times out only before its first notification.
    /// It gets an empty result when the server shuts down, and over HTTP it is cut off when its
    /// caller's credentials expire.
    pub const fn streams(self) -> Self {
        Self { streams: true, ..self }
    }

    /// The notification is tagged with its call's id, so that a client can tell on a pipe too which
    /// call it is for. In a [stream](Self::streams) the tag is the specification's `subscriptionId`.
    /// Elsewhere it is this library's own `relatedRequestId`, also in `_meta`.
    pub const fn of_call(self) -> Self {
        Self { is_of_call: true, ..self }
    }

    /// The notification has no parameters, and says that something has [changed](crate::Change::Extension).
    /// A modern client asks for it by this flag in the filter of `subscriptions/listen`.
    pub const fn topic(self, flag: &'static str) -> Self {
        Self { topic: Some(flag), ..self }
    }

    /// The method's name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The kind of item that it [lists](Self::lists), if it is a list.
    pub fn listed(&self) -> Option<&'static Kind> {
        self.kind.filter(|_| self.items.is_some() && self.target.is_none())
    }

    /// The kind of item that it [uses](Self::uses), if it names one.
    pub fn used(&self) -> Option<&'static Kind> {
        self.kind.filter(|_| self.target.is_some())
    }

    /// Whether it [streams](Self::streams).
    pub fn is_stream(&self) -> bool {
        self.streams
    }

    /// Whether it is repeated [in headers](Self::in_headers).
    pub fn is_in_headers(&self) -> bool {
        self.is_mirrored
    }
}

impl Rule {
    /// Methods that no table has are the application's business.
    pub(crate) const CUSTOM: &Self = &Self::new("", None);

    pub(crate) fn is_custom(&self) -> bool {
        self.name.is_empty()
    }

    /// Whether it is one of the `tasks/*` methods, which a session answers from its records.
    pub(crate) fn is_about_task(&self) -> bool {
        self.target == Some(Key::TaskId) || self.name == ListTasks::NAME
    }

    /// Whether a receiver that `declared` this runs the method as a 2025-11-25 task on request.
    pub(crate) fn offers_task(&self, revision: Revision, declared: &Capabilities) -> bool {
        self.as_task.is_some_and(|needed| needed.exists_in(revision) && declared.has(needed))
    }

    /// Whether a request is to run as a task. A receiver that offers none ignores `task`.
    pub(crate) fn wants_task(
        &self,
        params: &Body,
        revision: Revision,
        declared: &Capabilities,
    ) -> Result<bool, RpcError> {
        if !self.offers_task(revision, declared) {
            return Ok(false);
        }
        let task = params.parse::<TaskParams>(Key::Task).map_err(RpcError::invalid_params)?;
        Ok(task.is_some())
    }

    pub(super) fn allows(&self, sender: Side, revision: Revision) -> bool {
        self.revisions.contains(revision) && self.sender.is_none_or(|it| it == sender)
    }

    pub(super) const fn new(name: &'static str, sender: Option<Side>) -> Self {
        Self {
            name,
            sender,
            revisions: Revisions::ALL,
            is_standard: false,
            needs: None,
            setting: None,
            needs_client: false,
            target: None,
            kind: None,
            is_mirrored: false,
            rounds: false,
            cacheable: false,
            repeatable: false,
            is_command: false,
            items: None,
            as_task: None,
            streams: false,
            is_of_call: false,
            topic: None,
        }
    }

    pub(super) const fn needs(self, capability: Capability) -> Self {
        Self { needs: Some(capability), ..self }
    }

    pub(super) const fn about(self, target: Key) -> Self {
        Self { target: Some(target), ..self }.in_headers()
    }

    pub(super) const fn command(self) -> Self {
        Self { is_command: true, ..self }
    }

    pub(super) const fn task_needs(self, capability: Capability) -> Self {
        Self { as_task: Some(capability), ..self }
    }
}
