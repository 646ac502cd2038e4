use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

use mcp_proto::{
    CallError, Notification,
    types::{LogLevel, LogMessage},
};

use super::{
    Handle, Host,
    fleet::Fleet,
    hook::{Decision, Hooks, ProposedCall},
    launcher::{Launcher, Options, Plan},
    source::{Endpoint, Source},
};
use crate::{Client, ClientBuilder, runtime::Runtime};

/// Builds a [`Host`]. A runtime crate's `start_host` starts it.
///
/// A server replaces an earlier one of the same name, and keeps its place.
#[derive(Clone)]
#[must_use]
pub struct HostBuilder {
    servers: Vec<Plan>,
    options: Options,
    hooks: Hooks,
    patience: Duration,
    hides_app_only_tools: bool,
}

impl HostBuilder {
    pub(super) fn new(client: ClientBuilder) -> Self {
        let options = Options {
            client,
            configurers: Vec::new(),
            listeners: vec![Arc::new(forward_log)],
            prefixes_names: false,
            reconnects: true,
            max_silence: Duration::from_secs(30),
            max_silence_of: HashMap::new(),
        };
        Self {
            servers: Vec::new(),
            options,
            hooks: Hooks::default(),
            patience: Duration::from_secs(10),
            hides_app_only_tools: true,
        }
    }

    /// Adds a server. `connect` is called for each attempt, and gives its client to a runtime
    /// crate's `connect_child`, `connect_http` or the like. It may set options on it first.
    pub fn server<F, Fut>(self, name: &str, connect: F) -> Self
    where
        F: Fn(ClientBuilder) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Client, CallError>> + Send + 'static,
    {
        self.add(name, Source::code(connect))
    }

    /// Adds the servers of a configuration file. Needs the `config` feature.
    #[cfg(feature = "config")]
    pub fn config(self, config: crate::HostConfig) -> Self {
        Plan::all_of(config).into_iter().fold(self, Self::plan)
    }

    /// Gives servers their own timeouts, callbacks and other options. `configure` is called with
    /// each server's name and client when it is added: from code or a file, now or while running.
    pub fn configure(
        mut self,
        configure: impl Fn(&str, ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
    ) -> Self {
        self.options.configurers.push(Arc::new(configure));
        self
    }

    /// Approves, changes or refuses each call before it is sent. The time that `hook` takes counts
    /// against no timeout, so it may ask a person. If it panics, the call is refused.
    ///
    /// Hooks run in the order in which they were added, and each sees the changes of those before
    /// it. They do not see subscriptions, or the lists and probes that the host asks for itself.
    pub fn before_call<F, Fut>(mut self, hook: F) -> Self
    where
        F: Fn(ProposedCall) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Decision> + Send + 'static,
    {
        self.hooks.push(Arc::new(move |call| Box::pin(hook(call))));
        self
    }

    /// Listens to every server's notifications, and is told the server's name. A listener runs after
    /// the caches have been updated, and should not block.
    pub fn on_notification(
        mut self,
        listener: impl Fn(&str, &Notification) + Send + Sync + 'static,
    ) -> Self {
        self.options.listeners.push(Arc::new(listener));
        self
    }

    /// Names tools and prompts `server__name`, so that no two servers' names collide.
    pub fn prefix_names(mut self) -> Self {
        self.options.prefixes_names = true;
        self
    }

    /// Lists and finds the tools that are [not for a model](crate::types::Tool::is_for_model) too,
    /// for a program in which no model chooses the calls.
    pub fn danger_show_app_only_tools(self) -> Self {
        Self { hides_app_only_tools: false, ..self }
    }

    /// Whether to connect again after a failure or a loss, which is the default. The pauses double
    /// from 100 ms to 30 seconds.
    pub fn reconnect(mut self, reconnects: bool) -> Self {
        self.options.reconnects = reconnects;
        self
    }

    /// Sets how long a server may leave a probe unanswered before it is restarted: 30 seconds by
    /// default. With `Duration::MAX`, or without [reconnection](Self::reconnect), none is.
    ///
    /// A server is probed only after a call has timed out or been dropped. The restart waits until
    /// the calls under way have been given up too, and any message from the server calls it off.
    pub fn max_silence(mut self, limit: Duration) -> Self {
        self.options.max_silence = limit;
        self
    }

    /// [`Self::max_silence`] for the server of this name, whenever it is added.
    pub fn max_silence_of(mut self, server: &str, limit: Duration) -> Self {
        self.options.max_silence_of.insert(server.into(), limit);
        self
    }

    /// Sets how long a server may hold up a listing, or a search for a name: 10 seconds by default.
    /// The time runs once, from when the host began to connect or to ask, and not for each caller.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    pub(crate) fn add(self, name: &str, source: Source) -> Self {
        self.plan(Plan::new(name, source))
    }

    fn plan(mut self, plan: Plan) -> Self {
        match self.servers.iter_mut().find(|known| known.name == plan.name) {
            Some(known) => *known = plan,
            None => self.servers.push(plan),
        }
        self
    }
}

impl fmt::Debug for HostBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let servers = self.servers.iter().map(|server| &server.name).collect::<Vec<_>>();
        f.debug_struct("HostBuilder").field("servers", &servers).finish_non_exhaustive()
    }
}

/// Starts a host. `connect` reaches the servers that come from a configuration file.
pub fn start_host<F, Fut>(builder: HostBuilder, runtime: Arc<dyn Runtime>, connect: F) -> Host
where
    F: Fn(ClientBuilder, Endpoint) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<Client, CallError>> + Send + 'static,
{
    let HostBuilder { servers, options, hooks, patience, hides_app_only_tools } = builder;
    let call_timeout = options.client.call_timeout();
    let fleet = Arc::new(Fleet::new(runtime, hooks, patience, call_timeout, hides_app_only_tools));
    let launcher = Launcher {
        options,
        reach: Arc::new(move |client, endpoint| Box::pin(connect(client, endpoint))),
    };
    let handle = Handle { fleet, launcher };
    handle.launcher.launch_all(&handle.fleet, servers);
    Host(Arc::new(handle))
}

fn forward_log(server: &str, notification: &Notification) {
    let Some(LogMessage { level, data, logger, .. }) = notification.parse() else { return };
    let text = data.as_str().map_or_else(|| data.to_string(), String::from);
    // As a field the text is escaped, which as the message it would not be.
    macro_rules! log {
        ($level:ident) => {
            tracing::$level!(target: "mcp::server", server, logger, text)
        };
    }
    match level {
        LogLevel::Debug => log!(debug),
        LogLevel::Info | LogLevel::Notice => log!(info),
        LogLevel::Warning => log!(warn),
        _ => log!(error),
    }
}
