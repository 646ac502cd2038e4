//! Model Context Protocol servers and clients on tokio.
//!
//! This is the only crate that an application needs: it re-exports `mcp-service`, and the pure core
//! as [`proto`]. Its functions need a tokio runtime with I/O and time enabled.
//!
//! | Feature | Adds |
//! |---|---|
//! | `json-schema` (default) | Checking arguments and results against all of JSON Schema |
//! | `process` (default) | `connect_child`, and a host's servers that have a command |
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
//! use mcp_tokio::{Client, Server, Tool};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Greet {
//!     name: String,
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), mcp_tokio::Error> {
//! let greet = Tool::new("greet", |_, Greet { name }| async move { Ok(format!("Hello, {name}!")) });
//! let server = Server::builder("hello", "1.0").tool(greet).build()?;
//!
//! let client = mcp_tokio::connect_in_process(Client::builder("test", "1.0"), server).await?;
//! let result = client.call_tool("greet", serde_json::json!({ "name": "Ada" })).await?;
//! assert_eq!(result.text(), "Hello, Ada!");
//! # Ok(()) }
//! ```

#![cfg_attr(docsrs, feature(doc_cfg))]
#![forbid(unsafe_code)]

use std::io;
#[cfg(feature = "process")]
use std::process::Command;

#[expect(hidden_glob_reexports, reason = "applications need none of it")]
use mcp_service::adapter::{self, Pipe, Runtime as _};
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
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

#[cfg(feature = "http-client")]
pub use crate::http_client::{connect_http, web};
#[cfg(feature = "http-server")]
pub use crate::http_server::{http_service, serve_http, serve_http_with, stop_signal};
use crate::runtime::Tokio;

#[cfg(feature = "http-client")]
mod http_client;
#[cfg(feature = "http-server")]
mod http_server;
mod runtime;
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
    let (runtime, pipe) = (Tokio::current(), stdio()?);
    if runtime.is_single_threaded() {
        return adapter::serve_and_drain(&server, runtime, pipe).await;
    }
    // `main` runs outside the pool, and crossing to it and back would double the cost of a call.
    let mut serving = tokio::task::JoinSet::new();
    serving.spawn(async move { adapter::serve_and_drain(&server, runtime, pipe).await });
    serving.join_next().await.expect("one task was spawned")?
}

/// Serves one connection, such as a socket. For two halves, use [`tokio::io::join`].
pub async fn serve(
    server: Server,
    io: impl AsyncRead + AsyncWrite + Send + 'static,
) -> io::Result<()> {
    adapter::serve(&server, Tokio::current(), split(io)).await
}

/// Like [`serve`], for a client that you have verified to be `user`.
pub async fn serve_as(
    server: Server,
    user: User,
    io: impl AsyncRead + AsyncWrite + Send + 'static,
) -> io::Result<()> {
    adapter::serve_as(&server, user, Tokio::current(), split(io)).await
}

/// Connects to a server over any connection. For two halves, use [`tokio::io::join`].
pub async fn connect(
    client: ClientBuilder,
    io: impl AsyncRead + AsyncWrite + Send + 'static,
) -> Result<Client, CallError> {
    adapter::connect(&client, Tokio::current(), split(io)).await
}

/// Connects to a server at the other end of this process's standard input and output.
///
/// It keeps both streams to itself, as [`serve_stdio`] does.
pub async fn connect_stdio(client: ClientBuilder) -> Result<Client, CallError> {
    adapter::connect(&client, Tokio::current(), stdio()?).await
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
#[cfg(feature = "process")]
pub async fn connect_child(client: ClientBuilder, command: Command) -> Result<Client, CallError> {
    mcp_service_os::connect_child(
        &client,
        Tokio::current(),
        command,
        stream::reader,
        stream::writer,
    )
    .await
}

/// Connects to a server in this process, through a pipe in memory.
pub async fn connect_in_process(
    client: ClientBuilder,
    server: Server,
) -> Result<Client, CallError> {
    connect_in_process_as(client, server, User::default()).await
}

/// Like [`connect_in_process`], as `user`.
pub async fn connect_in_process_as(
    client: ClientBuilder,
    server: Server,
    user: User,
) -> Result<Client, CallError> {
    let (ours, theirs) = tokio::io::duplex(64 << 10);
    tokio::spawn(serve_as(server, user, theirs));
    connect(client, ours).await
}

/// Connects a [`TestClient`] to a server in this process, as `user` and in `revision`.
///
/// ```
/// use mcp_tokio::{Context, Revision, Server, Tool, User, types::CreateMessageResult};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), mcp_tokio::Error> {
/// let haiku = Tool::new("haiku", |cx: Context, ()| async move {
///     cx.progress(1);
///     Ok(cx.sample("Write a haiku").await?.text())
/// });
/// let server = Server::builder("poet", "1.0").tool(haiku.scope("poems")).build()?;
///
/// let ada = User::new("ada").with_scopes(["poems"]);
/// let ada = mcp_tokio::test_client(&server, ada, Revision::V2026_07_28).await?;
/// ada.script(CreateMessageResult::from("Snow on the gate"));
/// assert_eq!(ada.call_tool("haiku", ()).await?.text(), "Snow on the gate");
/// assert_eq!(ada.progress().len(), 1);
/// # Ok(()) }
/// ```
pub async fn test_client(
    server: &Server,
    user: User,
    revision: Revision,
) -> Result<TestClient, CallError> {
    adapter::test_client(revision, |it| connect_in_process_as(it, server.clone(), user)).await
}

/// Starts a host, which connects to its servers in the background.
pub fn start_host(host: HostBuilder) -> Host {
    adapter::start_host(host, Tokio::current(), |_client, endpoint| async {
        match endpoint {
            #[cfg(feature = "process")]
            adapter::Endpoint::Child(command) => connect_child(_client, *command).await,
            #[cfg(feature = "http-client")]
            adapter::Endpoint::Http(target) => connect_http(_client, *target).await,
            other => Err(other.unreachable()),
        }
    })
}

/// Starts a gateway, which connects to a server when a client first needs it.
pub fn start_gateway(gateway: GatewayBuilder) -> Gateway {
    adapter::start_gateway(gateway, Tokio::current(), start_host)
}

fn stdio() -> io::Result<Pipe> {
    mcp_service_os::stdio(stream::reader, stream::writer)
}

fn split(io: impl AsyncRead + AsyncWrite + Send + 'static) -> Pipe {
    let (reader, writer) = tokio::io::split(io);
    Pipe::new(reader.compat(), writer.compat_write())
}
