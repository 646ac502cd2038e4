use std::io;

use hyper_util::rt::TokioIo;
use mcp_service::{HttpOptions, HttpService, Server, adapter};
use tokio::net::{TcpListener, ToSocketAddrs};

use crate::runtime::Tokio;

/// Serves Streamable HTTP at `/mcp` until Ctrl-C or `SIGTERM`, and then shuts down gracefully.
///
/// It takes those signals over for the life of the process, and accepts only a loopback `Host`. For
/// anything else see [`serve_http_with`]. Needs the `http-server` feature.
pub async fn serve_http(server: Server, address: impl ToSocketAddrs) -> io::Result<()> {
    let listener = TcpListener::bind(address).await?;
    serve_http_with(http_service(server, HttpOptions::new()), listener, stop_signal()?).await;
    Ok(())
}

/// A server as a tower service, to mount in axum or hyper or to give to [`serve_http_with`].
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), mcp_tokio::Error> {
/// let server = mcp_tokio::Server::builder("files", "1.0").build()?;
/// let mcp = mcp_tokio::http_service(server, mcp_tokio::HttpOptions::new());
/// let app: axum::Router = axum::Router::new().route_service("/mcp", mcp);
/// # Ok(()) }
/// ```
pub fn http_service(server: Server, options: HttpOptions) -> HttpService {
    HttpService::new(server, Tokio::current(), options)
}

/// Serves `service` at `/mcp` until `shutdown` completes, and then lets work under way finish as
/// [`HttpService::shut_down`] describes.
pub async fn serve_http_with(
    service: HttpService,
    listener: TcpListener,
    shutdown: impl Future<Output = ()>,
) {
    let accept = move |cx: &mut std::task::Context<'_>| {
        listener.poll_accept(cx).map_ok(|(socket, peer)| {
            let _ = socket.set_nodelay(true);
            (TokioIo::new(socket), Some(peer.ip()))
        })
    };
    adapter::serve_http(service, accept, mcp_service_os::free_descriptors(), shutdown).await;
}

/// Completes at Ctrl-C or `SIGTERM`. It takes those signals over for the life of the process.
#[cfg(unix)]
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Completes at Ctrl-C. It takes that signal over for the life of the process.
#[cfg(not(unix))]
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
