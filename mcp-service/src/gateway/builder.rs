use std::{fmt, time::Duration};

use mcp_proto::CallError;

use super::settings::Options;
use crate::{Client, ClientBuilder, host::Source};

/// Builds a [`Gateway`](crate::Gateway). A runtime crate's `start_gateway` starts it.
///
/// A server replaces an earlier one of the same name.
#[must_use]
pub struct GatewayBuilder {
    pub(super) options: Options,
    pub(super) servers: Vec<(String, Source)>,
    #[cfg(feature = "config")]
    pub(super) config: Option<crate::HostConfig>,
}

impl GatewayBuilder {
    pub(super) fn new(client: ClientBuilder) -> Self {
        Self {
            options: Options {
                client,
                max_connections: 64,
                idle_timeout: Duration::from_secs(15 * 60),
                patience: Duration::from_secs(10),
                prefixes_names: false,
                shares_connections: false,
            },
            servers: Vec::new(),
            #[cfg(feature = "config")]
            config: None,
        }
    }

    /// Adds a server. `connect` is called for each connection to it, as by a
    /// [host](crate::HostBuilder::server).
    pub fn server<F, Fut>(mut self, name: &str, connect: F) -> Self
    where
        F: Fn(ClientBuilder) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Client, CallError>> + Send + 'static,
    {
        self.servers.push((name.into(), Source::code(connect)));
        self
    }

    /// Adds the servers of a configuration file, whose restrictions hold for every client. Needs the
    /// `config` feature.
    #[cfg(feature = "config")]
    pub fn config(mut self, config: crate::HostConfig) -> Self {
        self.servers.extend(config.clone().into_sources());
        Self { config: Some(config), ..self }
    }

    /// Names tools and prompts `server__name` even while there is only one server.
    pub fn prefix_names(mut self) -> Self {
        self.options.prefixes_names = true;
        self
    }

    /// Sets how many connections each server may have: 64 by default. The last eighth is kept for
    /// users who have none. A new one then takes the place of an idle one, or waits for that.
    pub fn max_connections(mut self, max_connections: usize) -> Self {
        self.options.max_connections = max_connections.max(1);
        self
    }

    /// Sets how long a connection with no call and no subscription is kept: 15 minutes by default.
    pub fn idle_timeout(mut self, idle_timeout: Duration) -> Self {
        self.options.idle_timeout = idle_timeout;
        self
    }

    /// Sets how long one of several servers may hold up a list: 10 seconds by default.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.options.patience = patience;
        self
    }

    /// Lets all users have the same connections, for a server that cannot run twice. Each then finds
    /// whatever the server remembers of the others, and the server is told of every kind of question.
    pub fn danger_share_connections(mut self) -> Self {
        self.options.shares_connections = true;
        self
    }
}

impl fmt::Debug for GatewayBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let servers = Vec::from_iter(self.servers.iter().map(|(name, _)| name));
        f.debug_struct("GatewayBuilder").field("servers", &servers).finish_non_exhaustive()
    }
}
