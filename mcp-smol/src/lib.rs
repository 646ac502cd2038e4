//! Model Context Protocol servers and clients on smol and async-std.
//!
//! It has the functions of `mcp-tokio` under the same names, and never starts a tokio runtime. They
//! spawn on smol's global executor; a [`Spawner`] has the same functions for another.
//!
//! | Feature | Adds |
//! |---|---|
//! | `json-schema` (default) | Checking arguments and results against all of JSON Schema |
//! | `process` (default) | `connect_child`, and a host's servers that have a command |
//! | `async-std` | `Spawner::async_std` |
//! | `config` | `HostConfig`, which reads an `mcpServers` file |
//! | `http-server` | `serve_http` and `http_service` |
//! | `http-client` | `connect_http`, with HTTPS and proxies |
//! | `oauth` | `oauth`, to reach protected servers and to protect one |
//! | `opentelemetry` | `Telemetry`, for spans and metrics on both sides |
//! | `rate-limit` | `RateLimit`, for each caller and tool |
//! | `redis` | `redis`, a store that a server's replicas share |
//! | `replay` | `Tool::replay` and `Context::memo`, for replicas that share nothing |
//! | `skills`, `apps`, `events` | The module of that name, with that extension |
//!
//! ```
//! use mcp_smol::{Client, Error, Server, Tool};
//!
//! smol::block_on(async {
//!     let tool = Tool::new("ring", |_, ()| async { Ok("Ding") });
//!     let server = Server::builder("bell", "1.0").tool(tool).build()?;
//!     let client = mcp_smol::connect_in_process(Client::builder("test", "1.0"), server).await?;
//!     assert_eq!(client.call_tool("ring", ()).await?.text(), "Ding");
//!     Ok::<_, Error>(())
//! })?;
//! # Ok::<_, Error>(())
//! ```

#![cfg_attr(docsrs, feature(doc_cfg))]
#![forbid(unsafe_code)]

use std::io;
#[cfg(feature = "process")]
use std::process::Command;

#[expect(hidden_glob_reexports, unused_imports, reason = "applications need none of it")]
use mcp_service::adapter;
pub use mcp_service::*;
#[doc(inline)]
pub use mcp_service::{budget, store, types};
#[cfg(feature = "apps")]
pub use mcp_service_extensions::apps;
#[cfg(feature = "events")]
pub use mcp_service_extensions::events;
#[cfg(feature = "skills")]
pub use mcp_service_extensions::skills;
#[cfg(feature = "oauth")]
pub use mcp_service_oauth as oauth;
#[cfg(feature = "redis")]
pub use mcp_service_redis as redis;
use smol::io::{AsyncRead, AsyncWrite};

#[cfg(feature = "http-client")]
pub use crate::http_client::{connect_http, web};
#[cfg(feature = "http-server")]
pub use crate::http_server::{http_service, serve_http, serve_http_with, stop_signal};
pub use crate::spawner::Spawner;

#[cfg(feature = "http-client")]
mod http_client;
#[cfg(feature = "http-server")]
mod http_server;
mod spawner;
mod stream;

/// Serves on standard input and output, until input has ended and the last reply is written. Calls
/// and tasks under way then have [`Limits::drain_timeout`] to finish.
///
/// It keeps both streams to itself. From now on, whatever else in the process or its children writes
/// to standard output reaches standard error, and whatever reads standard input finds its end. That
/// stays so after serving has ended, when the real streams are closed. A second call fails.
///
/// Do not hold the lock of [`io::stdin`] across the call.
pub async fn serve_stdio(server: Server) -> io::Result<()> {
    Spawner::global().serve_stdio(server).await
}

/// Serves one connection, such as a socket.
pub async fn serve(
    server: Server,
    io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> io::Result<()> {
    Spawner::global().serve(server, io).await
}

/// Like [`serve`], for a client that you have verified to be `user`.
pub async fn serve_as(
    server: Server,
    user: User,
    io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> io::Result<()> {
    Spawner::global().serve_as(server, user, io).await
}

/// Connects to a server over any connection.
pub async fn connect(
    client: ClientBuilder,
    io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<Client, CallError> {
    Spawner::global().connect(client, io).await
}

/// Connects to a server at the other end of this process's standard input and output.
///
/// It keeps both streams to itself, as [`serve_stdio`] does.
pub async fn connect_stdio(client: ClientBuilder) -> Result<Client, CallError> {
    Spawner::global().connect_stdio(client).await
}

/// Starts a server as a child process, and connects to it.
///
/// `command` gives the program, its arguments, its environment and its directory. The child's
/// standard error goes to `tracing`, and its last lines into the error if the child dies. When the
/// client closes, the child's input is closed, and two seconds later it is stopped with all that it
/// has started.
///
/// On Unix it has no terminal, so a prompt for a password fails at once. Its process group gets
/// `SIGTERM`, and after two more seconds `SIGKILL`. On Windows it runs in a job, with creation flags
/// of our own, and `npx` finds `npx.cmd` in the child's `PATH`.
///
/// An executor that never shuts down, as the global one does not, drops nothing at exit: call
/// [`Client::close`] before returning from `main`.
#[cfg(feature = "process")]
pub async fn connect_child(client: ClientBuilder, command: Command) -> Result<Client, CallError> {
    Spawner::global().connect_child(client, command).await
}

/// Connects to a server in this process, through a pipe in memory.
pub async fn connect_in_process(
    client: ClientBuilder,
    server: Server,
) -> Result<Client, CallError> {
    Spawner::global().connect_in_process(client, server).await
}

/// Like [`connect_in_process`], as `user`.
pub async fn connect_in_process_as(
    client: ClientBuilder,
    server: Server,
    user: User,
) -> Result<Client, CallError> {
    Spawner::global().connect_in_process_as(client, server, user).await
}

/// Connects a [`TestClient`] to a server in this process, as `user` and in `revision`.
pub async fn test_client(
    server: &Server,
    user: User,
    revision: Revision,
) -> Result<TestClient, CallError> {
    Spawner::global().test_client(server, user, revision).await
}

/// Starts a host, which connects to its servers in the background.
pub fn start_host(host: HostBuilder) -> Host {
    Spawner::global().start_host(host)
}

/// Starts a gateway, which connects to a server when a client first needs it.
pub fn start_gateway(gateway: GatewayBuilder) -> Gateway {
    Spawner::global().start_gateway(gateway)
}
