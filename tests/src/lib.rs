//! The reference server, which the tests and the outside checks share.

use mcp_tokio::{ReplayKeys, Server, ServerBuilder};

pub use self::{
    effects::Effects,
    extensions::add_extensions,
    protected::{add_protected_tools, introspection, protection},
    resumable::add_resumable_tools,
    users::{Users, personal},
};

mod effects;
mod extensions;
mod fixtures;
mod interactive;
mod peer_tools;
mod protected;
mod resumable;
mod tools;
mod users;

/// A server with the reference tools, `echo` first, and the conformance suite's fixtures.
pub fn reference_server() -> ServerBuilder {
    replaying_server(None)
}

/// The same, but given keys it replays `book_table` and `ask_user`.
pub fn replaying_server(keys: Option<ReplayKeys>) -> ServerBuilder {
    let server = Server::builder("reference-server", env!("CARGO_PKG_VERSION"));
    let server = tools::add_to(server, keys.is_some());
    let server = keys.into_iter().fold(server, ServerBuilder::replay_keys);
    fixtures::add_to(peer_tools::add_to(interactive::add_to(server)))
}

/// The manual's code is compiled and run as tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/authorization.md")]
    struct Authorization;
    #[doc = include_str!("../../docs/clients.md")]
    struct Clients;
    #[doc = include_str!("../../docs/deployment.md")]
    struct Deployment;
    #[doc = include_str!("../../docs/embedding.md")]
    struct Embedding;
    #[doc = include_str!("../../docs/export.md")]
    struct Export;
    #[doc = include_str!("../../docs/extensions.md")]
    struct Extensions;
    #[doc = include_str!("../../docs/gateway.md")]
    struct Gateway;
    #[doc = include_str!("../../docs/host.md")]
    struct Host;
    #[doc = include_str!("../../docs/http.md")]
    struct Http;
    #[doc = include_str!("../../docs/limits.md")]
    struct Limits;
    #[doc = include_str!("../../docs/migrating.md")]
    struct Migrating;
    #[doc = include_str!("../../docs/modules.md")]
    struct Modules;
    #[doc = include_str!("../../docs/observability.md")]
    struct Observability;
    #[doc = include_str!("../../docs/schemas.md")]
    struct Schemas;
    #[doc = include_str!("../../docs/servers.md")]
    struct Servers;
    #[doc = include_str!("../../docs/tasks.md")]
    struct Tasks;
    #[doc = include_str!("../../docs/users.md")]
    struct Users;
}
