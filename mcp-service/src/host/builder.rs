use std::{fmt, sync::Arc, time::Duration};

use mcp_proto::{
    CallError, Notification,
    types::{LogLevel, LogMessage},
};

use super::{
    Handle, Host,
    fleet::Fleet,
    member::{Link, Member},
    source::{Connect, Endpoint, Source},
    supervisor::Supervisor,
};
use crate::{Client, ClientBuilder, runtime::Runtime};

type Listener = Arc<dyn Fn(&str, &Notification) + Send + Sync>;

/// Builds a [`Host`]. A runtime crate's `start_host` starts it.
///
/// A server replaces an earlier one of the same name, and keeps its place.
#[derive(Clone)]
#[must_use]
pub struct HostBuilder {
    client: ClientBuilder,
    servers: Vec<(Arc<str>, Source)>,
    listeners: Vec<Listener>,
    prefixes_names: bool,
    reconnects: bool,
    patience: Duration,
}

impl HostBuilder {
    pub(super) fn new(client: ClientBuilder) -> Self {
        Self {
            client,
            servers: Vec::new(),
            listeners: vec![Arc::new(forward_log)],
            prefixes_names: false,
            reconnects: true,
            patience: Duration::from_secs(10),
        }
    }

    /// Adds a server. `connect` is called for each attempt, and gives its client to a runtime
    /// crate's `connect_child`, `connect_http` or the like. It may set options on it first.
    pub fn server<F, Fut>(self, name: &str, connect: F) -> Self
    where
        F: Fn(ClientBuilder) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Client, CallError>> + Send + 'static,
    {
        self.add(name, Source::Code(Arc::new(move |client| Box::pin(connect(client)))))
    }

    /// Adds the servers of a configuration file. Needs the `config` feature.
    #[cfg(feature = "config")]
    pub fn config(self, config: crate::HostConfig) -> Self {
        config.into_sources().fold(self, |host, (name, source)| host.add(&name, source))
    }

    /// Listens to every server's notifications, and is told the server's name. A listener runs after
    /// the caches have been updated, and should not block.
    pub fn on_notification(
        mut self,
        listener: impl Fn(&str, &Notification) + Send + Sync + 'static,
    ) -> Self {
        self.listeners.push(Arc::new(listener));
        self
    }

    /// Names tools and prompts `server__name`, so that no two servers' names collide.
    pub fn prefix_names(self) -> Self {
        Self { prefixes_names: true, ..self }
    }

    /// Whether to connect again after a failure or a loss, which is the default. The pauses double
    /// from 100 ms to 30 seconds.
    pub fn reconnect(self, reconnects: bool) -> Self {
        Self { reconnects, ..self }
    }

    /// Sets how long a server may hold up a listing, or a search for a name: 10 seconds by default.
    /// The time runs once, from when the host began to connect or to ask, and not for each caller.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    pub(crate) fn add(mut self, name: &str, source: Source) -> Self {
        match self.servers.iter_mut().find(|(known, _)| **known == *name) {
            Some(server) => server.1 = source,
            None => self.servers.push((name.into(), source)),
        }
        self
    }

    fn members(&self, since: Duration) -> Vec<Member> {
        let member = |(name, source): &(Arc<str>, Source)| match source {
            Source::Disabled => Member::new(name.clone(), Link::Disabled),
            _ => Member::new(name.clone(), Link::Connecting { since }),
        };
        self.servers.iter().map(member).collect()
    }

    fn client_for(&self, name: &Arc<str>, fleet: &Fleet) -> ClientBuilder {
        let client = self.client.clone().hosted(name.clone(), fleet.shutdown.clone());
        self.listeners.iter().cloned().fold(client, |client, listener| {
            let name = name.clone();
            client.on_notification(move |notification| listener(&name, notification))
        })
    }
}

impl fmt::Debug for HostBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let servers = self.servers.iter().map(|(name, _)| name).collect::<Vec<_>>();
        f.debug_struct("HostBuilder").field("servers", &servers).finish_non_exhaustive()
    }
}

/// Starts a host. `connect` reaches the servers that come from a configuration file.
pub fn start_host<F, Fut>(builder: HostBuilder, runtime: Arc<dyn Runtime>, connect: F) -> Host
where
    F: Fn(ClientBuilder, Endpoint) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<Client, CallError>> + Send + 'static,
{
    let members = builder.members(runtime.now().mono);
    let mut fleet = Fleet::new(members, runtime, builder.patience, builder.client.call_timeout());
    if builder.prefixes_names {
        fleet.prefix_names();
    }
    let fleet = Arc::new(fleet);
    for (index, (name, source)) in builder.servers.iter().enumerate() {
        let connect: Connect = match (source.clone(), connect.clone()) {
            (Source::Code(connect), _) => connect,
            (Source::Configured(server), connect) => Arc::new(move |client| {
                let connecting = server().map(|server| server.connect(client, connect.clone()));
                Box::pin(async { connecting?.await })
            }),
            (Source::Disabled, _) => continue,
        };
        let supervisor = Supervisor {
            fleet: fleet.clone(),
            index,
            client: builder.client_for(name, &fleet),
            connect,
            reconnects: builder.reconnects,
            _guard: fleet.shutdown.guard(),
        };
        fleet.runtime.spawn(Box::pin(supervisor.run()));
    }
    Host(Arc::new(Handle(fleet)))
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
