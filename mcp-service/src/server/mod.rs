//! A server: its handlers, and the sessions that it serves.

use std::{
    cell::Cell,
    fmt,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use mcp_proto::{
    AuditEntry, Call, Capabilities, Capability, Change, Notification, Reply, RpcError,
    ServerConfig, ServerSession, Target, User,
    budget::{Kind, Usage},
    extension,
    types::Implementation,
};

#[cfg(feature = "rate-limit")]
pub use self::rate_limit::RateLimit;
pub use self::{
    arguments::Arguments,
    builder::ServerBuilder,
    extension_item::ExtensionItem,
    handler::{blocking, with_state},
    hook::Next,
    module::Module,
    prompt::{IntoPrompt, Prompt},
    resource::{IntoContents, Resource, ResourceTemplate},
    tool::{IntoToolResult, Structured, Tool},
};
use self::{
    dispatch::Handlers,
    entrances::{Entrance, Entrances},
    entry::{Draft, Entry},
    policy::Policy,
    replica::Notice,
    storage::{AnyReplica, Storage},
    tool::ToolSettings,
};
pub(crate) use self::{
    dispatch::not_found,
    fallback::Fallback,
    serving::{Live, Serving},
};
use crate::{
    BoxFuture, BuildError, Context, Error,
    future::{eventually, guard},
    hub::Hub,
    item::ItemKind,
    runtime::SharedRuntime,
    sync::{Flag, IdMap, lock},
};

mod arguments;
mod budget;
mod builder;
mod catalog;
pub(crate) mod connection;
pub(crate) mod context;
mod dispatch;
mod entrances;
mod entry;
mod extension_item;
mod fallback;
#[cfg(feature = "opentelemetry")]
mod gauges;
mod handler;
mod hook;
#[cfg(feature = "http")]
pub(crate) mod http;
mod listing;
mod module;
mod policy;
mod prompt;
#[cfg(feature = "rate-limit")]
mod rate_limit;
mod replica;
mod resource;
mod serving;
#[cfg(feature = "http")]
pub(crate) mod shares;
mod storage;
mod tool;

type Replying = BoxFuture<'static, Result<Reply, Error>>;

/// An MCP server, for any number of connections of either era. Clones share it.
///
/// ```
/// use mcp_service::{Context, Elicited, Error, Server, Tool};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Delete {
///     filename: String,
/// }
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Confirm {
///     confirm: bool,
/// }
///
/// async fn delete(cx: Context, Delete { filename }: Delete) -> Result<String, Error> {
///     Ok(match cx.elicit(format!("Delete '{filename}'?")).await? {
///         Elicited::Accept(Confirm { confirm: true }) => format!("Deleted '{filename}'"),
///         _ => "Deletion cancelled".into(),
///     })
/// }
///
/// let server = Server::builder("files", "1.0")
///     .tool(Tool::new("delete", delete).description("Delete a file, after asking").task_optional())
///     .build()?;
/// # Ok::<(), mcp_service::BuildError>(())
/// ```
#[derive(Clone)]
pub struct Server(Arc<Shared>);

struct Shared {
    config: ServerConfig,
    capabilities: Capabilities,
    handlers: Handlers,
    /// What holds for every item, those that are added while it runs too.
    policy: Policy,
    tool_settings: ToolSettings,
    storage: Storage,
    drain_timeout: Duration,
    is_draining: Flag,
    entrances: Entrances,
    #[cfg(feature = "opentelemetry")]
    telemetry: Option<crate::Telemetry>,
    /// The sessions that may have subscribers, by their address.
    sessions: Mutex<IdMap<usize, Weak<Hub<Serving>>>>,
}

impl Server {
    /// Starts a server with this name and version.
    pub fn builder(name: impl Into<String>, version: impl Into<String>) -> ServerBuilder {
        ServerBuilder::new(Implementation::new(name, version))
    }

    /// Adds a tool while running, or replaces the one of its name, and tells clients.
    ///
    /// Clients learn a server's capabilities once. So if it was built without tools, or the tool
    /// runs as a task and none did before, those need [`ServerBuilder::capability`].
    pub fn add_tool(&self, tool: Tool) -> Result<(), BuildError> {
        self.add(tool.into())
    }

    /// Removes a tool, and tells clients. Calls under way go on. Returns whether it was there.
    pub fn remove_tool(&self, name: &str) -> bool {
        self.remove(ItemKind::Tool, name)
    }

    /// Adds or replaces a prompt while running, and tells clients.
    pub fn add_prompt(&self, prompt: Prompt) -> Result<(), BuildError> {
        self.add(prompt.into())
    }

    /// Removes a prompt, and tells clients. Returns whether it was there.
    pub fn remove_prompt(&self, name: &str) -> bool {
        self.remove(ItemKind::Prompt, name)
    }

    /// Adds or replaces a resource while running, and tells clients.
    pub fn add_resource(&self, resource: Resource) -> Result<(), BuildError> {
        self.add(resource.into())
    }

    /// Removes a resource, and tells clients. Returns whether it was there.
    pub fn remove_resource(&self, uri: &str) -> bool {
        self.remove(ItemKind::Resource, uri)
    }

    /// Adds or replaces an extension's item while running, and tells clients if its kind has a topic.
    pub fn add_item(&self, item: ExtensionItem) -> Result<(), BuildError> {
        self.add(item.into())
    }

    /// Removes an extension's item in the same way. Calls under way go on. Returns whether it was there.
    pub fn remove_item(&self, kind: &'static extension::Kind, name: &str) -> bool {
        self.remove(ItemKind::Extension(kind), name)
    }

    /// Tells every client that has subscribed to `change`. One whose user no longer has the
    /// resource, by its rules and its scopes, is not told.
    ///
    /// With a [shared store](ServerBuilder::store), this and the next two reach the clients of every
    /// replica.
    pub fn publish(&self, change: &Change) {
        if let Some(notice) = Notice::of_change(change) {
            self.tell_everyone(&notice);
        }
    }

    /// Tells the 2025-11-25 client that was sent this URL elicitation that it has been done.
    pub fn complete_elicitation(&self, elicitation_id: &str) {
        self.tell_everyone(&Notice::ElicitationComplete(elicitation_id.into()));
    }

    /// Sends a notification of the application's own to every legacy client. A modern client hears
    /// only from its own calls: see [`Context::notify`](crate::Context::notify).
    pub fn notify(&self, notification: &Notification) {
        let (method, params) = (notification.method().into(), notification.params().clone());
        self.tell_everyone(&Notice::Notification(method, params));
    }

    /// What the [budget](ServerBuilder::budget) holds and for whom, and what it has refused or
    /// dropped.
    pub fn usage(&self) -> Usage {
        let budget = &self.0.storage.budget;
        // Records are otherwise found to have expired only when the budget is next used.
        if let Some(runtime) = self.0.entrances.runtime() {
            budget.with(runtime.now().unix, |_| {});
        }
        budget.ledger(|ledger| ledger.usage())
    }

    /// Prepares the server to exit. Its tasks and parked calls get
    /// [`Limits::drain_timeout`](crate::Limits) to finish. With a
    /// [shared store](ServerBuilder::store) the rest are then [handed over](Tool::resumable), or
    /// stored as failed.
    ///
    /// `serve_stdio`, `serve_http` and `HttpService::shut_down` do this by themselves. Elsewhere,
    /// call it once no more requests come in. From then on the server is not ready.
    pub async fn drain(&self) {
        self.0.is_draining.set();
        self.drain_within(self.0.drain_timeout).await;
    }

    pub(crate) async fn drain_within(&self, patience: Duration) {
        if let Some(replica) = self.replica() {
            replica.drain(patience).await;
        } else if let Some(runtime) = self.0.entrances.runtime() {
            eventually(&*runtime, patience, || !self.holds(&[Kind::Task, Kind::Parked])).await;
        }
    }

    /// Whether exiting would lose a task, a parked call, or a result that nobody has fetched.
    #[cfg(feature = "http")]
    fn has_work(&self) -> bool {
        match self.replica() {
            Some(_) => self.holds(&[Kind::Task, Kind::Parked]),
            None => self.holds(&[Kind::Task, Kind::Parked, Kind::Unfetched]),
        }
    }

    fn holds(&self, kinds: &[Kind]) -> bool {
        let held = self.usage().held;
        kinds.iter().any(|kind| held[*kind] > 0)
    }

    /// Starts the background work, which has had no runtime until the server is first served.
    fn start(&self, runtime: &SharedRuntime) -> Entrance {
        if let Some(replica) = self.replica() {
            replica.start(self, runtime);
        }
        self.0.entrances.open(runtime)
    }

    fn replica(&self) -> Option<&dyn AnyReplica> {
        self.0.storage.replica.as_deref()
    }

    fn tell_everyone(&self, notice: &Notice) {
        if let Some(replica) = self.replica() {
            replica.announce(notice);
        }
        self.tell_sessions(notice);
    }

    fn tell_sessions(&self, notice: &Notice) {
        let resource = match notice {
            Notice::Resource(uri) => self.0.handlers.catalog.find(&Target::Resource(uri.into())),
            _ => None,
        };
        self.tell_users(notice, |user| {
            resource
                .as_ref()
                .is_none_or(|it| it.is_for(user) && it.entry.policy.missing_scope(user).is_none())
        });
    }

    fn tell_users(&self, notice: &Notice, is_told: impl Fn(&User) -> bool) {
        let dropped = Cell::new(0);
        self.with_sessions(is_told, |session| {
            dropped.update(|it| it + usize::from(notice.pass_to(session)))
        });
        if let clients @ 1.. = dropped.get() {
            tracing::warn!("a notification was dropped for {clients} clients that are not reading");
        }
    }

    /// Acts on some of the sessions that may have subscribers. Each has one user, whom `is_meant`
    /// judges outside its lock.
    pub(crate) fn with_sessions(
        &self,
        is_meant: impl Fn(&User) -> bool,
        act: impl Fn(&mut ServerSession),
    ) {
        let sessions = lock(&self.0.sessions).values().cloned().collect::<Vec<_>>();
        for hub in sessions.iter().filter_map(Weak::upgrade) {
            if is_meant(&hub.peek(|serving| serving.session.user().clone())) {
                hub.with_hand_off(|serving, _| act(&mut serving.session));
            }
        }
    }

    fn add(&self, draft: Draft) -> Result<(), BuildError> {
        let needed = draft.needs_of_server();
        let entry = Arc::new(draft.prepare(
            &self.0.policy,
            self.0.tool_settings,
            self.0.config.extensions(),
        )?);
        self.0.handlers.catalog.check_needs(&entry)?;
        self.check_declared(&needed)?;
        let replaced = self.0.handlers.catalog.insert(entry.clone());
        let replaced = replaced.inspect(|entry| entry.removed());
        self.announce(&entry, replaced.as_deref());
        Ok(())
    }

    fn remove(&self, kind: ItemKind, key: &str) -> bool {
        let removed = self.0.handlers.catalog.remove(kind, key).inspect(|entry| entry.removed());
        removed.inspect(|entry| self.announce(entry, None)).is_some()
    }

    /// Tells those who have an entry, or had the one that it replaced, that their list has changed.
    fn announce(&self, entry: &Entry, replaced: Option<&Entry>) {
        let Some(notice) = entry.item.kind().list().as_ref().and_then(Notice::of_change) else {
            return;
        };
        let entries = || replaced.into_iter().chain([entry]);
        if entries().any(|entry| entry.policy.rules.is_empty()) {
            return self.tell_everyone(&notice);
        }
        // A rule cannot be sent to the other replicas. Each tells its own clients of its own edit.
        self.tell_users(&notice, |user| entries().any(|entry| entry.is_for(user, None)));
    }

    async fn check_access(&self, cx: &Context, kind: ItemKind, name: &str) -> Result<(), Error> {
        self.0.handlers.check_access(cx, kind, name).await
    }

    fn page<T>(&self, call: &Call, all: Vec<T>) -> Result<(Vec<T>, Option<String>), RpcError> {
        listing::slice(call, all, self.0.handlers.page_size())
    }

    #[cfg(feature = "http")]
    fn is_audited(&self) -> bool {
        #[cfg(feature = "opentelemetry")]
        if self.0.telemetry.is_some() {
            return true;
        }
        !self.0.handlers.auditors.is_empty()
    }

    fn audit(&self, entry: &AuditEntry) {
        for auditor in &self.0.handlers.auditors {
            guard("an audit hook", || auditor(entry));
        }
    }

    fn check_declared(&self, needed: &[Capability]) -> Result<(), BuildError> {
        match needed.iter().find(|needed| !self.0.capabilities.has(**needed)) {
            None => Ok(()),
            Some(missing) => Err(BuildError(format!(
                "the server did not declare `{missing}`; build it with `.capability(Capability::{missing:?})`"
            ))),
        }
    }
}

/// A server, for what it owns to refer to.
#[derive(Clone)]
pub(crate) struct WeakServer(Weak<Shared>);

impl WeakServer {
    pub(crate) fn upgrade(&self) -> Option<Server> {
        self.0.upgrade().map(Server)
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("capabilities", &self.0.capabilities).finish_non_exhaustive()
    }
}
