use std::{
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use mcp_proto::{
    AuditEntry, Capabilities, Capability, JsonObject, Limits, Method, Notification, Reply,
    Revisions, ServerConfig,
    budget::DEFAULT_BYTES,
    extension::Spec,
    store::MemoryLimits,
    types::{CacheScope, Implementation},
};

use super::{
    ExtensionItem, Module, Next, Prompt, Resource, ResourceTemplate, Server, Shared, Storage, Tool,
    ToolSettings, WeakServer,
    budget::Budget,
    dispatch::Handlers,
    entry::Draft,
    fallback::Fallback,
    handler::erase,
    hook::{Filter, Hook},
    policy::Policy,
    storage::{self, Join},
};
use crate::{
    BuildError, Context, Error,
    item::{Item, ItemKind},
    random::system_entropy,
    store::Store,
};

const MIN_LEASE: Duration = Duration::from_secs(4);

/// Builds a [`Server`], whose capabilities follow from what is added.
#[must_use]
pub struct ServerBuilder {
    config: ServerConfig,
    capabilities: Capabilities,
    handlers: Handlers,
    /// These are prepared last, once their settings are known.
    drafts: Vec<Draft>,
    policy: Policy,
    tool_settings: ToolSettings,
    limits: Limits,
    budget: usize,
    store: Option<Join>,
    store_limits: MemoryLimits,
    lease: Duration,
    /// With the server's name.
    #[cfg(feature = "opentelemetry")]
    telemetry: (String, Option<crate::Telemetry>),
    /// The first mistake, kept for [`Self::build`] so that the calls can be chained.
    mistake: Option<BuildError>,
}

impl ServerBuilder {
    /// Starts a server that describes itself in full: with a title, a website, icons.
    pub fn new(info: Implementation) -> Self {
        Self {
            #[cfg(feature = "opentelemetry")]
            telemetry: (info.name.clone(), None),
            config: ServerConfig::new(info, system_entropy()),
            capabilities: Capabilities::new().with(Capability::Logging),
            handlers: Handlers::default(),
            drafts: Vec::new(),
            policy: Policy::default(),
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
    pub fn tool(self, tool: Tool) -> Self {
        self.add(tool.into())
    }

    /// Adds a prompt.
    pub fn prompt(self, prompt: Prompt) -> Self {
        self.add(prompt.into())
    }

    /// Adds a resource.
    pub fn resource(self, resource: Resource) -> Self {
        self.add(resource.into())
    }

    /// Adds a family of resources. A URI goes to the first template that matches it.
    pub fn resource_template(self, template: ResourceTemplate) -> Self {
        self.add(template.into())
    }

    /// Adds an item of an extension's own kind.
    pub fn item(self, item: ExtensionItem) -> Self {
        self.add(item.into())
    }

    /// Adds all that `module` has, under the same names.
    pub fn merge(self, module: Module) -> Self {
        self.mount("", module)
    }

    /// Adds all that `module` has, with `prefix` and an underscore before each name. URIs stay as
    /// they are.
    pub fn mount(self, prefix: &str, module: Module) -> Self {
        module.into_drafts(prefix).into_iter().fold(self, Self::add)
    }

    /// Handles a custom method or an extension's, or takes over one that the application would otherwise
    /// not see, such as `tools/list`. A standard method's result is fitted to the caller.
    pub fn method<M, F, Fut>(mut self, handler: F) -> Self
    where
        M: Method,
        F: Fn(Context, M) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<M::Result, Error>> + Send + 'static,
    {
        match self.handlers.methods.insert(M::NAME, erase(handler)) {
            Some(_) => self.invalid(format!("method {:?} was added twice", M::NAME)),
            None => self,
        }
    }

    /// Wraps every call, to refuse it, change it or answer it. The first hook added is the
    /// outermost, and those of modules and items run inside these.
    ///
    /// A hook runs once for a call, however many rounds or polls it takes, and before it becomes a
    /// task. It sees a subscription as a [read](Context::is_subscribing) of each resource. It does
    /// not see the handshake, pings and `tasks/*`, as an [audit hook](Self::audit) does. It runs
    /// again wherever a handler does, as for a task that [is resumed](Context::is_resumed).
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
        self.handlers.hooks.push(Hook::new(hook));
        self
    }

    /// Narrows what a caller has, by a hook that may wait, as for a database. It is given some items,
    /// and returns those to keep. The others are not listed, and using one fails as if it did not
    /// exist. If the hook fails, so does the request.
    ///
    /// Change notices, scope challenges and the check of mirrored headers cannot wait for it. So to
    /// keep secret that an item exists, use [`Tool::only_for`].
    ///
    /// ```
    /// use mcp_service::{Context, Item, Server};
    ///
    /// let builder = Server::builder("shop", "1.0").filter(|cx: Context, mut items: Vec<Item>| async move {
    ///     let is_tester = cx.user().has_scope("beta");
    ///     items.retain(|item| is_tester || !item.name().starts_with("beta_"));
    ///     Ok(items)
    /// });
    /// ```
    pub fn filter<F, Fut>(mut self, filter: F) -> Self
    where
        F: Fn(Context, Vec<Item>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Vec<Item>, Error>> + Send + 'static,
    {
        self.policy.filters.push(Filter::new(filter));
        self
    }

    /// Is told of every request when it has ended: who sent it, and what came of it. That includes
    /// the handshake, `tasks/*`, and whatever was refused or cancelled. It must not block.
    ///
    /// ```
    /// let builder = mcp_service::Server::builder("bank", "1.0").audit(|entry| tracing::info!("{entry}"));
    /// ```
    pub fn audit(mut self, hook: impl Fn(&AuditEntry) + Send + Sync + 'static) -> Self {
        self.handlers.auditors.push(Box::new(hook));
        Self { config: self.config.audit(), ..self }
    }

    /// Gives each request a span and measures it, and reports tasks and the budget as gauges. Needs
    /// the `opentelemetry` feature.
    #[cfg(feature = "opentelemetry")]
    pub fn telemetry(mut self, telemetry: crate::Telemetry) -> Self {
        self.telemetry.1 = Some(telemetry);
        Self { config: self.config.audit(), ..self }
    }

    /// Sets the [timeout](Tool::timeout) of each tool that has none.
    pub fn tool_timeout(mut self, timeout: Duration) -> Self {
        self.policy.timeout = Some(timeout);
        self
    }

    /// Limits each caller's calls of all tools together. Needs the `rate-limit` feature.
    #[cfg(feature = "rate-limit")]
    pub fn rate_limit(mut self, limit: super::RateLimit) -> Self {
        self.policy.limiters.push(super::rate_limit::Limiter::new(limit));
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

    /// Only declares an extension, as a gateway does with the settings of the server behind it. To
    /// serve one, use [`Self::extension`].
    pub fn declare_extension(self, name: &str, settings: JsonObject) -> Self {
        Self { capabilities: self.capabilities.with_extension(name, settings), ..self }
    }

    /// Makes [`Self::build`] fail with this message, as an extension does that was set up wrongly.
    pub fn invalid(mut self, why: impl fmt::Display) -> Self {
        self.mistake.get_or_insert(BuildError::new(why));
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
        Self { store: Some(storage::join(Box::new(store))), ..self }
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
    ///
    /// A list that may depend on the caller stays private: one that has had an item under a rule or
    /// a filter, and any on a server with a [hook](Self::around) or a [handler](Self::method) of lists.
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
        if let Some(mistake) = self.mistake {
            return Err(mistake);
        }
        for draft in std::mem::take(&mut self.drafts) {
            // Tools are declared whatever `capabilities` has said since they were added.
            if draft.item.kind() == ItemKind::Tool {
                self = draft.needs_of_server().into_iter().fold(self, Self::capability);
            }
            let entry = Arc::new(draft.prepare(
                &self.policy,
                self.tool_settings,
                self.config.extensions(),
            )?);
            let (catalog, kind) = (&self.handlers.catalog, entry.item.kind());
            let earlier = if kind == ItemKind::ResourceTemplate {
                catalog.range(kind, 0, usize::MAX)
            } else {
                Vec::new()
            };
            let shadow = earlier.into_iter().map(|(_, it)| it).find(|it| entry.is_shadowed_by(it));
            if let Some(other) = catalog.insert(entry.clone()).or(shadow) {
                return Err(entry.clash(&other));
            }
        }
        for (_, tool) in self.handlers.catalog.range(ItemKind::Tool, 0, usize::MAX) {
            self.handlers.catalog.check_needs(&tool)?;
        }
        let mut config =
            self.config.capabilities(self.capabilities.clone()).limits(self.limits.clone());
        if let Some(mistake) = config.mistake() {
            return Err(BuildError(mistake));
        }
        if self.handlers.may_make_lists(config.extensions()) {
            config = config.private_lists();
        }
        let budget = Budget::new(self.budget, self.store_limits, self.store.is_some());
        let replica = self.store.map(|join| join(&self.limits, self.lease, budget.clone()));
        let shared = Arc::new(Shared {
            config: match &replica {
                Some(replica) => config.replica(replica.id()),
                None => config.external_store(None),
            },
            drain_timeout: self.limits.drain_timeout,
            capabilities: self.capabilities,
            is_draining: Default::default(),
            handlers: self.handlers,
            policy: self.policy,
            tool_settings: self.tool_settings,
            storage: Storage { replica, budget },
            entrances: Default::default(),
            #[cfg(feature = "opentelemetry")]
            telemetry: self.telemetry.1,
            sessions: Mutex::default(),
        });
        #[cfg(feature = "opentelemetry")]
        if let Some(telemetry) = &shared.telemetry {
            let server = Arc::downgrade(&shared);
            let usage = move || Some(Server(server.upgrade()?).usage());
            super::gauges::register(telemetry, &self.telemetry.0, usage);
        }
        if let Some(fallback) = &shared.handlers.fallback {
            fallback.mounted(WeakServer(Arc::downgrade(&shared)));
        }
        Ok(Server(shared))
    }

    pub(crate) fn fallback(mut self, fallback: Arc<dyn Fallback>) -> Self {
        match self.handlers.fallback.replace(fallback) {
            Some(_) => self.invalid("a server has one gateway; give that all the servers"),
            None => self,
        }
    }

    /// Adds the rules of a gateway's extension, and keeps any settings that it has been given.
    pub(crate) fn pass_extension(self, spec: &'static Spec) -> Self {
        let given = self.capabilities.extension(spec.name()).cloned();
        self.add_extension(spec, given.unwrap_or_else(|| spec.topic_settings()))
    }

    pub(crate) fn add_extension(self, spec: &'static Spec, settings: JsonObject) -> Self {
        Self { config: self.config.extension(spec), ..self }
            .declare_extension(spec.name(), settings)
    }

    fn add(mut self, draft: Draft) -> Self {
        self = draft.needs_of_server().into_iter().fold(self, Self::capability);
        self.drafts.push(draft);
        self
    }
}

impl fmt::Debug for ServerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerBuilder").field("config", &self.config).finish_non_exhaustive()
    }
}
