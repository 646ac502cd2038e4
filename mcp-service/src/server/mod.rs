//! A server: its handlers, and the sessions that it serves.

use std::{
    fmt,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use mcp_proto::{
    Capabilities, Capability, Change, Notification, Reply, ServerConfig,
    budget::{Kind, Usage},
    types::Implementation,
};

pub(crate) use self::serving::{Live, Serving};
pub use self::{
    builder::ServerBuilder,
    dispatch::Next,
    handler::blocking,
    prompt::{IntoPrompt, Prompt},
    resource::{IntoContents, Resource, ResourceTemplate},
    tool::{IntoToolResult, Structured, Tool},
};
use self::{
    catalog::Catalog,
    dispatch::Handlers,
    entrances::{Entrance, Entrances},
    replica::{Notice, Replica},
    storage::Storage,
    tool::ToolSettings,
};
use crate::{
    BoxFuture, BuildError, Error,
    future::eventually,
    hub::Hub,
    runtime::SharedRuntime,
    sync::{IdMap, lock},
};

mod arguments;
mod budget;
mod builder;
mod catalog;
pub(crate) mod connection;
pub(crate) mod context;
mod dispatch;
mod entrances;
mod handler;
#[cfg(feature = "http")]
pub(crate) mod http;
mod prompt;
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
    tool_settings: ToolSettings,
    storage: Storage,
    drain_timeout: Duration,
    entrances: Entrances,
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
        let tool = tool.prepare(self.0.tool_settings)?;
        self.check_declared(&tool.needs_of_server())?;
        self.edit(Change::Tools, |catalog| catalog.add_tool(tool));
        Ok(())
    }

    /// Removes a tool, and tells clients. Calls under way go on. Returns whether it was there.
    pub fn remove_tool(&self, name: &str) -> bool {
        self.remove(Change::Tools, |catalog| catalog.tools.remove(name))
    }

    /// Adds or replaces a prompt while running, and tells clients.
    pub fn add_prompt(&self, prompt: Prompt) -> Result<(), BuildError> {
        prompt.check()?;
        self.check_declared(&prompt.needs_of_server())?;
        let name = prompt.definition().name.clone();
        self.edit(Change::Prompts, |catalog| catalog.prompts.insert(name, prompt));
        Ok(())
    }

    /// Removes a prompt, and tells clients. Returns whether it was there.
    pub fn remove_prompt(&self, name: &str) -> bool {
        self.remove(Change::Prompts, |catalog| catalog.prompts.remove(name))
    }

    /// Adds or replaces a resource while running, and tells clients.
    pub fn add_resource(&self, resource: Resource) -> Result<(), BuildError> {
        self.check_declared(&[Capability::Resources])?;
        let uri = resource.definition().uri.clone();
        self.edit(Change::Resources, |catalog| catalog.resources.insert(uri, resource));
        Ok(())
    }

    /// Removes a resource, and tells clients. Returns whether it was there.
    pub fn remove_resource(&self, uri: &str) -> bool {
        self.remove(Change::Resources, |catalog| catalog.resources.remove(uri))
    }

    /// Tells every client that has subscribed to `change`.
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
    /// call it once no more requests come in.
    pub async fn drain(&self) {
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

    fn replica(&self) -> Option<&Arc<Replica>> {
        self.0.storage.replica.as_ref()
    }

    fn tell_everyone(&self, notice: &Notice) {
        if let Some(replica) = self.replica() {
            replica.announce(notice);
        }
        self.tell_sessions(notice);
    }

    fn tell_sessions(&self, notice: &Notice) {
        let sessions = lock(&self.0.sessions).values().cloned().collect::<Vec<_>>();
        for hub in sessions.iter().filter_map(Weak::upgrade) {
            hub.with_hand_off(|serving, _| notice.pass_to(&mut serving.session));
        }
    }

    #[cfg(feature = "http")]
    fn catalog(&self) -> std::sync::RwLockReadGuard<'_, Catalog> {
        self.0.handlers.catalog()
    }

    /// What `edit` returns is dropped outside the lock, since it may hold the application's state.
    fn edit<T>(&self, change: Change, edit: impl FnOnce(&mut Catalog) -> T) {
        let _replaced = edit(&mut self.0.handlers.catalog_mut());
        self.publish(&change);
    }

    fn remove<T>(&self, change: Change, remove: impl FnOnce(&mut Catalog) -> Option<T>) -> bool {
        let removed = remove(&mut self.0.handlers.catalog_mut());
        removed.inspect(|_| self.publish(&change)).is_some()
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

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("capabilities", &self.0.capabilities).finish_non_exhaustive()
    }
}
