//! The options of `serve`. The comments on them are the text of `--help`.

use std::time::Duration;

use clap::Args;
use mcp_tokio::{GatewayBuilder, ServerBuilder};

use crate::{cli::seconds, output::screen};

#[derive(Args)]
pub(crate) struct Serve {
    /// Serve HTTP instead of stdio: on PORT of 127.0.0.1, or on HOST:PORT
    ///
    /// Beyond loopback, callers must show one of the tokens in MCPCTL_TOKEN, or one from --issuer.
    #[arg(long, value_name = "ADDR")]
    pub(super) http: Option<String>,
    /// Take the JWT access tokens of this OAuth issuer
    #[arg(long, value_name = "URL", requires_all = ["http", "public_url"])]
    pub(super) issuer: Option<String>,
    /// The gateway's URL as clients know it, which those tokens must be for
    #[arg(long, value_name = "URL", requires = "issuer")]
    pub(super) public_url: Option<String>,
    /// Demand this scope of those tokens. May be repeated
    #[arg(long = "scope", value_name = "SCOPE", requires = "issuer")]
    pub(super) scopes: Vec<String>,
    /// Let in anyone who can reach the address
    #[arg(long, requires = "http", conflicts_with = "issuer")]
    pub(super) danger_open: bool,
    /// Let web pages from this origin call the gateway. May be repeated
    #[arg(long = "allow-origin", value_name = "ORIGIN", requires = "http")]
    pub(super) origins: Vec<String>,
    /// Name tools and prompts SERVER__NAME even while there is only one server
    #[arg(long)]
    prefix: bool,
    /// Open at most this many connections to each server [default: 64]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    max_connections: Option<u16>,
    /// Close a connection that has been idle this long [default: 900, or on stdio never]
    #[arg(long, value_name = "SECS", value_parser = seconds)]
    idle_timeout: Option<Duration>,
    /// Let all users take turns on the same connections, and so share what the servers remember
    #[arg(long)]
    danger_share: bool,
    /// Hold at most this many mebibytes for all clients together [default: 256]
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u16).range(1..))]
    budget: Option<u16>,
    /// Write a line on standard error for each request: who sent it, and what came of it
    #[arg(long)]
    audit: bool,
}

impl Serve {
    pub(super) fn apply_to_gateway(&self, mut gateway: GatewayBuilder) -> GatewayBuilder {
        if self.prefix {
            gateway = gateway.prefix_names();
        }
        if let Some(max) = self.max_connections {
            gateway = gateway.max_connections(max.into());
        }
        // A client that starts a server itself expects it to keep its state for as long as it runs.
        if let Some(idle) = self.idle_timeout.or(self.http.is_none().then_some(Duration::MAX)) {
            gateway = gateway.idle_timeout(idle);
        }
        if self.danger_share {
            gateway = gateway.danger_share_connections();
        }
        gateway
    }

    pub(super) fn apply_to_server(&self, mut server: ServerBuilder) -> ServerBuilder {
        if let Some(mebibytes) = self.budget {
            server = server.budget(usize::from(mebibytes).saturating_mul(1 << 20));
        }
        if self.audit {
            server = server.audit(|entry| screen::note(entry.to_string()));
        }
        server
    }
}
