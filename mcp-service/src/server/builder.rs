use std::{
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use mcp_proto::{
    Capabilities, Capability, Json, JsonObject, Limits, Method, Notification, Reply, Revisions,
    ServerConfig,
    budget::DEFAULT_BYTES,
    store::MemoryLimits,
    types::{CacheScope, Implementation},
};

use super::{
    Next, Prompt, Resource, ResourceTemplate, Server, Shared, Storage, Tool, ToolSettings,
    budget::Budget,
    dispatch::{Handlers, MethodHandler},
    replica::Replica,
};
use crate::{BuildError, Context, Error, random::system_entropy, store::Store};

const MIN_LEASE: Duration = Duration::from_secs(4);

/// Builds a [`Server`], whose capabilities follow from what is added.
#[must_use]
pub struct ServerBuilder {
    config: ServerConfig,
    capabilities: Capabilities,
    handlers: Handlers,
    /// These are prepared last, once their settings are known.
    tools: Vec<Tool>,
    tool_settings: ToolSettings,
    limits: Limits,
    budget: usize,
    store: Option<Box<dyn Store>>,
    store_limits: MemoryLimits,
    lease: Duration,
    /// The first mistake, kept for [`Self::build`] so that the calls can be chained.
    mistake: Option<BuildError>,
}

impl ServerBuilder {
    /// Starts a server that describes itself in full: with a title, a website, icons.
    pub fn new(info: Implementation) -> Self {
        Self {
            config: ServerConfig::new(info, system_entropy()),
            capabilities: Capabilities::new().with(Capability::Logging),
            handlers: Handlers::default(),
            tools: Vec::new(),
            tool_settings: ToolSettings::default(),
            limits: Limits::default(),
            budget: DEFAULT_BYTES,
            store: None,
            store_limits: MemoryLimits::default(),
            lease: Duration::from_secs(15),
            mistake: None,
        }
    }

    /// Adds a tool. Tools are listed in the order in which they were added.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Adds a prompt.
    pub fn prompt(mut self, prompt: Prompt) -> Self {
        self = prompt.needs_of_server().into_iter().fold(self, Self::capability);
        self.mistake = self.mistake.or(prompt.check().err());
        let name = prompt.definition().name.clone();
        let replaced = self.handlers.catalog_mut().prompts.insert(name.clone(), prompt);
        self.unless_twice(replaced.is_some(), "prompt", &name)
    }

    /// Adds a resource.
    pub fn resource(self, resource: Resource) -> Self {
        let uri = resource.definition().uri.clone();
        let replaced = self.handlers.catalog_mut().resources.insert(uri.clone(), resource);
        self.capability(Capability::Resources).unless_twice(replaced.is_some(), "resource", &uri)
    }

    /// Adds a family of resources. A URI goes to the first template that matches it.
    pub fn resource_template(mut self, template: ResourceTemplate) -> Self {
        self = template.needs_of_server().into_iter().fold(self, Self::capability);
        self.mistake = self.mistake.or(template.check().err());
        let uri = template.definition().uri_template.clone();
        let replaced = self.handlers.catalog_mut().templates.insert(uri.clone(), template);
        self.unless_twice(replaced.is_some(), "resource template", &uri)
    }

    /// Handles a custom method, or takes over one that the application would otherwise not see, such
    /// as `tools/list`. A standard method's result is fitted to the caller.
    pub fn method<M, F, Fut>(mut self, handler: F) -> Self
    where
        M: Method,
        F: Fn(Context, M) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<M::Result, Error>> + Send + 'static,
    {
        let erased: MethodHandler = Box::new(move |cx| {
            let handling = cx.served().parse::<M>().map(|params| handler(cx.clone(), params));
            Box::pin(async move { Ok(Reply::parse(M::NAME, Json::new(&handling?.await?)?)?) })
        });
        let replaced = self.handlers.methods.insert(M::NAME, erased);
        self.unless_twice(replaced.is_some(), "method", M::NAME)
    }

    /// Wraps every call, for logging or access rules. The first hook added is the outermost.
    ///
    /// A hook runs once for a call, however many rounds or polls it takes, and before it becomes a
    /// task. It does not see what the session answers by itself: the handshake, pings,
    /// subscriptions and `tasks/*`. It runs again wherever a handler does, as for a task that
    /// [is resumed](Context::is_resumed).
    ///
    /// ```
    /// use mcp_service::{RpcError, Server};
    ///
    /// let builder = Server::builder("guarded", "1.0").around(|cx, next| async move {
    ///     if next.call().target().as_deref() == Some("wipe") && cx.principal().is_none() {
    ///         return Err(RpcError::invalid_params("sign in to use this tool").into());
    ///     }
    ///     next.run().await
    /// });
    /// ```
    pub fn around<F, Fut>(mut self, hook: F) -> Self
    where
        F: Fn(Context, Next) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Reply, Error>> + Send + 'static,
    {
        self.handlers.hooks.push(Box::new(move |cx, next| Box::pin(hook(cx, next))));
        self
    }

    /// Listens to clients' notifications, such as a change of roots. It must not block.
    pub fn on_notification(
        mut self,
        listener: impl Fn(&Notification) + Send + Sync + 'static,
    ) -> Self {
        self.handlers.listeners.push(Box::new(listener));
        self
    }

    /// Declares a capability that nothing added so far implies, for what will be added later.
    ///
    /// Tools, prompts and resources come with their change notifications, and
    /// [`Capability::Tasks`] stands for tasks in both eras.
    pub fn capability(mut self, capability: Capability) -> Self {
        use Capability::*;
        let declared: &[Capability] = match capability {
            Tools => &[ToolsListChanged],
            Prompts => &[PromptsListChanged],
            Resources => &[ResourcesListChanged, ResourcesSubscribe],
            Tasks => &[TasksList, TasksCancel, TasksTools, TasksExtension],
            _ => &[capability],
        };
        self.capabilities = declared.iter().copied().fold(self.capabilities, Capabilities::with);
        self
    }

    /// Declares exactly these, in place of all so far. What is added later still declares itself.
    pub fn capabilities(self, capabilities: Capabilities) -> Self {
        Self { capabilities, ..self }
    }

    /// Declares an extension to modern clients.
    pub fn extension(mut self, name: &str, settings: JsonObject) -> Self {
        self.capabilities = self.capabilities.with_extension(name, settings);
        self
    }

    /// Sets advice for the client's model on how to use the server.
    pub fn instructions(self, instructions: impl Into<String>) -> Self {
        Self { config: self.config.instructions(instructions), ..self }
    }

    /// Limits the server to some revisions. It speaks all by default.
    pub fn revisions(self, revisions: impl Into<Revisions>) -> Self {
        Self { config: self.config.revisions(revisions), ..self }
    }

    /// Sets how many bytes the server may hold for all of its callers together: 256 MiB by default.
    /// [`Server::usage`] shows how they are used.
    ///
    /// A message needs twice its size, and one caller gets about half. So keep this at least eight
    /// times [`Limits::max_message_size`], and give the process half as much again.
    pub fn budget(self, bytes: usize) -> Self {
        Self { budget: bytes, ..self }
    }

    /// Sets the limits of each session.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Keeps tasks and parked calls in a store that the server's replicas share, so that a client's
    /// next request may reach any of them. By default they are kept in memory.
    pub fn store(self, store: impl Store) -> Self {
        Self { store: Some(Box::new(store)), ..self }
    }

    /// Sets how soon the other replicas notice that this one has died, and fail or
    /// [resume](Tool::resumable) its tasks: 15 seconds by default, and at least 4.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease: lease.max(MIN_LEASE), ..self }
    }

    /// Sets the keys for the tools that are [replayed](Tool::replay). Needs the `replay` feature.
    #[cfg(feature = "replay")]
    pub fn replay_keys(mut self, keys: mcp_proto::ReplayKeys) -> Self {
        self.tool_settings.has_replay_keys = true;
        Self { config: self.config.replay_keys(keys), ..self }
    }

    /// Bounds tasks, parked calls and results more tightly than the [budget](Self::budget) does. With
    /// a [shared store](Self::store), they count on the replica that ran them.
    pub fn store_limits(self, store_limits: MemoryLimits) -> Self {
        Self { store_limits, ..self }
    }

    /// Sets how long modern clients may cache lists, and who may share them. By default not at all.
    pub fn list_cache(self, ttl: Duration, scope: CacheScope) -> Self {
        Self { config: self.config.list_cache(ttl, scope), ..self }
    }

    /// Sets how many items a page of a list has: 1,000 by default.
    pub fn page_size(mut self, page_size: usize) -> Self {
        self.handlers.page_size = Some(page_size.max(1));
        self
    }

    /// Fails a call whose result does not match its tool's output schema, or cannot be checked
    /// against it. By default that is only logged.
    pub fn strict_output(mut self) -> Self {
        self.tool_settings.strict_output = true;
        self
    }

    /// Fails if a name is used twice or is not valid, or a schema or a template is unusable.
    pub fn build(mut self) -> Result<Server, BuildError> {
        for tool in std::mem::take(&mut self.tools) {
            let tool = tool.prepare(self.tool_settings)?;
            self = tool.needs_of_server().into_iter().fold(self, Self::capability);
            let name = tool.definition().name.clone();
            let replaced = self.handlers.catalog_mut().add_tool(tool);
            self = self.unless_twice(replaced.is_some(), "tool", &name);
        }
        if let Some(mistake) = self.mistake {
            return Err(mistake);
        }
        if let Some(name) = self.capabilities.misnamed_extension() {
            let why = format!("the extension {name:?} must be named like `com.example/feature`");
            return Err(BuildError(why));
        }
        let config =
            self.config.capabilities(self.capabilities.clone()).limits(self.limits.clone());
        let budget = Budget::new(self.budget, self.store_limits, self.store.is_some());
        let replica =
            self.store.map(|store| Replica::new(store, &self.limits, self.lease, budget.clone()));
        Ok(Server(Arc::new(Shared {
            config: match &replica {
                Some(replica) => config.replica(replica.id),
                None => config.external_store(None),
            },
            drain_timeout: self.limits.drain_timeout,
            capabilities: self.capabilities,
            handlers: self.handlers,
            tool_settings: self.tool_settings,
            storage: Storage { replica, budget },
            entrances: Default::default(),
            sessions: Mutex::default(),
        })))
    }

    fn unless_twice(mut self, twice: bool, what: &str, name: &str) -> Self {
        if twice {
            self.mistake.get_or_insert(BuildError(format!("{what} {name:?} was added twice")));
        }
        self
    }
}

impl fmt::Debug for ServerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerBuilder").field("config", &self.config).finish_non_exhaustive()
    }
}
