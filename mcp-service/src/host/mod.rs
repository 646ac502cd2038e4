//! Many servers as one.

use std::{fmt, sync::Arc};

use mcp_proto::{CallError, Capability, types::*};
use serde::Serialize;

pub use self::{
    builder::{HostBuilder, start_host},
    error::HostError,
    hook::{Decision, ProposedCall},
    server::{Hosted, HostedServer, HostedSubscription, HostedTask, Listing, ServerKey},
    source::Endpoint,
    states::{ServerState, StateChanges},
};
use self::{
    fleet::Fleet,
    launcher::{Launcher, Plan},
    server::Route,
};
pub(crate) use self::{
    fleet::{SEPARATOR, prefixes},
    source::Source,
};
use crate::{Client, ClientBuilder, ItemKind, PendingCall, client::Call, sync::lock};

mod backoff;
mod builder;
mod catalog;
#[cfg(feature = "config")]
pub(crate) mod config;
mod error;
mod fetch;
mod fleet;
mod hook;
mod keeper;
mod launcher;
mod list;
mod member;
mod origin;
mod roster;
mod search;
mod server;
mod source;
mod states;
mod supervisor;
mod watchdog;

/// Connections to many servers, each in its own era, as one.
///
/// A runtime crate's `start_host` makes one. Each server is connected to, and reconnected to, on a
/// task of its own, so one that is slow or dead holds up no call to another.
///
/// Calls here find their server by a name, among the lists as they were last fetched. A server that
/// is still connecting is waited for only while no other has the name; [`Host::settled`] rules out
/// that it has it too. To choose the server, and for tasks, use [`Host::server`].
///
/// A tool that is [not for a model](Tool::is_for_model) is neither listed nor found by name.
/// [`HostedServer::list_all_tools`] has it.
///
/// Clones share the connections. Dropping the last clone, and whatever came from it, closes them in
/// the background; [`Host::close`] waits for that.
///
/// ```
/// # async fn run(host: mcp_service::Host) -> Result<(), mcp_service::HostError> {
/// for tool in host.list_tools().await.items {
///     println!("{:?} on {}", tool.name(), tool.server().name());
/// }
/// let result = host.call_tool("search", serde_json::json!({ "query": "rust" })).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Host(Arc<Handle>);

/// The host's own tasks hold the fleet, but not this.
struct Handle {
    fleet: Arc<Fleet>,
    launcher: Launcher,
}

impl Host {
    /// Starts a host whose connections are all made from `client`: its name, callbacks and options.
    pub fn builder(client: ClientBuilder) -> HostBuilder {
        HostBuilder::new(client)
    }

    /// The server with this name or index.
    pub fn server<'a>(&self, key: impl Into<ServerKey<'a>>) -> Result<HostedServer, HostError> {
        let (roster, key) = (self.fleet().roster(), key.into());
        let member = match key {
            ServerKey::Name(name) => roster.by_name.get(name),
            ServerKey::Index(index) => roster.by_index.get(&index),
        };
        let member = member.cloned().ok_or_else(|| HostError::UnknownServer {
            key: key.to_string(),
            servers: roster.by_index.values().map(|member| member.name.to_string()).collect(),
        })?;
        Ok(HostedServer::new(self, member))
    }

    /// Every server, in the order in which they were added.
    pub fn servers(&self) -> impl ExactSizeIterator<Item = HostedServer> + '_ {
        self.fleet().members().into_iter().map(|member| HostedServer::new(self, member))
    }

    /// Adds a server as [`HostBuilder::server`] does, and starts to connect to it.
    ///
    /// Any server of that name is [removed](Self::remove_server) first.
    pub fn add_server<F, Fut>(&self, name: &str, connect: F) -> HostedServer
    where
        F: Fn(ClientBuilder) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Client, CallError>> + Send + 'static,
    {
        let source = Source::code(connect);
        HostedServer::new(self, self.0.launcher.launch(self.fleet(), Plan::new(name, source)))
    }

    /// Removes a server, ends its calls, and waits for its process to go. Its handles fail from
    /// then on, even if another server is given its name.
    pub async fn remove_server<'a>(&self, key: impl Into<ServerKey<'a>>) -> Result<(), HostError> {
        let member = self.server(key)?.member;
        self.fleet().remove(&member);
        member.gone.wait().await;
        Ok(())
    }

    /// Adds the servers of a configuration file. Needs the `config` feature.
    ///
    /// If the host has servers from the same path already, it keeps those that are unchanged,
    /// replaces those that have changed, and removes those that the file no longer has.
    #[cfg(feature = "config")]
    pub fn apply_config(&self, config: crate::HostConfig) {
        self.0.launcher.apply(self.fleet(), config);
    }

    /// A stream of each server's present state, and then of every change.
    pub fn state_changes(&self) -> StateChanges {
        lock(&self.fleet().board).subscribe()
    }

    /// Waits until each server has connected or failed, or has outlasted the host's
    /// [patience](HostBuilder::patience).
    pub async fn settled(&self) {
        let fleet = self.fleet();
        for member in fleet.members() {
            if let Some(since) = member.connecting_since() {
                fleet.until(since.saturating_add(fleet.patience), member.connection()).await;
            }
        }
    }

    /// Lists all servers' tools. Only lists that have changed or expired are fetched again.
    pub async fn list_tools(&self) -> Listing<Tool> {
        Listing::of(self, ItemKind::Tool).await
    }

    /// Lists all servers' prompts.
    pub async fn list_prompts(&self) -> Listing<Prompt> {
        Listing::of(self, ItemKind::Prompt).await
    }

    /// Lists all servers' resources.
    pub async fn list_resources(&self) -> Listing<Resource> {
        Listing::of(self, ItemKind::Resource).await
    }

    /// Lists all servers' resource templates.
    pub async fn list_resource_templates(&self) -> Listing<ResourceTemplate> {
        Listing::of(self, ItemKind::ResourceTemplate).await
    }

    /// The one server that has this tool.
    pub async fn find_tool(&self, name: &str) -> Result<HostedServer, HostError> {
        self.find(ItemKind::Tool, name).await
    }

    /// The one server that has this prompt.
    pub async fn find_prompt(&self, name: &str) -> Result<HostedServer, HostError> {
        self.find(ItemKind::Prompt, name).await
    }

    /// The one server that lists this resource, or else has a template that matches it.
    pub async fn find_resource(&self, uri: &str) -> Result<HostedServer, HostError> {
        self.find(ItemKind::Resource, uri).await
    }

    /// [`Client::call_tool`](crate::Client::call_tool), on the server that has the tool.
    pub fn call_tool(
        &self,
        name: &str,
        arguments: impl Serialize,
    ) -> PendingCall<CallToolResult, HostError> {
        let (route, name) = self.route(ItemKind::Tool, name);
        route.call(self, Call::tool(&name, &arguments), |_, done| done.tool_result())
    }

    /// [`Client::call_tool_as_task`](crate::Client::call_tool_as_task), on the server that has the
    /// tool.
    pub fn call_tool_as_task(
        &self,
        name: &str,
        arguments: impl Serialize,
    ) -> PendingCall<HostedTask, HostError> {
        let (route, name) = self.route(ItemKind::Tool, name);
        route.call(self, Call::tool(&name, &arguments).detached(), HostedTask::created)
    }

    /// Fills in a prompt, on the server that has it.
    pub fn get_prompt(
        &self,
        name: &str,
        arguments: &[(&str, &str)],
    ) -> PendingCall<GetPromptResult, HostError> {
        let (route, name) = self.route(ItemKind::Prompt, name);
        route.call(self, Call::prompt(name, arguments), |_, done| done.parse())
    }

    /// Reads a resource from the server that [`Self::find_resource`] gives. For one that is in no
    /// list, such as a link in a tool's result, use [`HostedServer::read_resource`].
    pub fn read_resource(&self, uri: &str) -> PendingCall<ReadResourceResult, HostError> {
        let (route, uri) = self.route(ItemKind::Resource, uri);
        route.call(self, Call::of(&ReadResource::new(uri)), |_, done| done.parse())
    }

    /// [`Client::complete`](crate::Client::complete), on the server that has the prompt or the
    /// template.
    pub fn complete(
        &self,
        mut reference: Reference,
        argument: &str,
        typed: &str,
    ) -> PendingCall<Completion, HostError> {
        let (kind, name) = match &mut reference.uri {
            Some(uri) => (ItemKind::ResourceTemplate, uri),
            None => (ItemKind::Prompt, reference.name.get_or_insert_default()),
        };
        let route;
        (route, *name) = self.route(kind, name);
        route.call(self, Call::completion(reference, argument, typed), |_, done| done.completion())
    }

    /// Replaces the roots, for the servers that are connected and for those that connect later.
    pub fn set_roots(&self, roots: Vec<Root>) {
        let mut settings = lock(&self.fleet().settings);
        for (_, client) in self.fleet().clients() {
            client.set_roots(roots.clone());
        }
        settings.roots = Some(roots.into());
    }

    /// Tells the servers that [`ClientBuilder::on_roots`] would now answer differently.
    pub fn roots_changed(&self) {
        self.fleet().clients().for_each(|(_, client)| client.roots_changed());
    }

    /// Sets the log level of every server that has logging, now and whenever one connects. Returns
    /// the errors of those that refused.
    ///
    /// Their messages become `tracing` events with the target `mcp::server`.
    pub async fn set_log_level(&self, level: LogLevel) -> Vec<HostError> {
        let fleet = self.fleet();
        lock(&fleet.settings).log_level = Some(level);
        let calls = fleet
            .clients()
            .filter(|(_, client)| client.server().capabilities.has(Capability::Logging))
            .map(|(member, client)| (member, Call::of(&SetLevel::new(level)).start(client)))
            .collect::<Vec<_>>();
        let (deadline, mut errors) = (fleet.now().saturating_add(fleet.patience), Vec::new());
        for (member, call) in calls {
            let outcome = fleet.until(deadline, call).await.unwrap_or(Err(fleet.impatience()));
            errors.extend(outcome.err().map(|error| member.failed(error)));
        }
        errors
    }

    /// Ends every call, closes every connection, and waits for child processes to go and for
    /// tokens that are being refreshed to be saved.
    pub async fn close(&self) {
        self.fleet().close();
        self.fleet().shutdown.completed().await;
    }

    async fn find(&self, kind: ItemKind, name: &str) -> Result<HostedServer, HostError> {
        let (route, _) = self.route(kind, name);
        let wait = route.wait(self.fleet(), None);
        route.resolve(self, wait).await
    }

    fn route(&self, kind: ItemKind, name: &str) -> (Route, String) {
        Route::by_name(self.fleet(), kind, name)
    }

    fn fleet(&self) -> &Arc<Fleet> {
        &self.0.fleet
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.fleet.close();
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.servers()).finish()
    }
}
