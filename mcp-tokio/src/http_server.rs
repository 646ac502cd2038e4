use std::{io, pin::pin, time::Duration};

use hyper::{
    Request, Response, StatusCode,
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use mcp_service::{HttpBody, HttpOptions, HttpService, Server};
use tokio::{
    net::{TcpListener, ToSocketAddrs},
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::runtime::Tokio;

const PATH: &str = "/mcp";
const MAX_CONNECTIONS: usize = 32_768;
/// How long a connection may be idle, or take over a request's head.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
/// How long clients get to read their last responses, once calls have had their time to finish.
const CLOSE_GRACE: Duration = Duration::from_secs(2);

/// Serves Streamable HTTP at `/mcp` until Ctrl-C or `SIGTERM`, and then shuts down gracefully.
///
/// It accepts only a loopback `Host`; for anything else see [`serve_http_with`]. Needs the
/// `http-server` feature.
pub async fn serve_http(server: Server, address: impl ToSocketAddrs) -> io::Result<()> {
    let listener = TcpListener::bind(address).await?;
    serve_http_with(http_service(server, HttpOptions::new()), listener, stop_signal()?).await;
    Ok(())
}

/// A server as a tower service, to mount in axum or hyper or to give to [`serve_http_with`].
pub fn http_service(server: Server, options: HttpOptions) -> HttpService {
    HttpService::new(server, Tokio::current(), options)
}

/// Serves `service` at `/mcp` until `shutdown` completes, and then lets calls under way finish as
/// [`HttpService::close`] describes.
pub async fn serve_http_with(
    service: HttpService,
    listener: TcpListener,
    shutdown: impl Future<Output = ()>,
) {
    let (graceful, mut connections, mut shutdown) =
        (GracefulShutdown::new(), JoinSet::new(), pin!(shutdown));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    loop {
        tokio::select! {
            () = &mut shutdown => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((socket, _)) => {
                    let _ = socket.set_nodelay(true);
                    let service = TowerToHyperService::new(service.clone());
                    let routed = service_fn(move |request| route(service.clone(), request));
                    connections.spawn(graceful.watch(http.serve_connection(TokioIo::new(socket), routed)));
                }
                // Most likely the process is out of descriptors, until some connection ends.
                Err(_) => sleep(Duration::from_millis(50)).await,
            },
        }
    }
    drop(listener);
    let _ = timeout(service.close().saturating_add(CLOSE_GRACE), graceful.shutdown()).await;
    connections.shutdown().await;
}

async fn route(
    service: TowerToHyperService<HttpService>,
    request: Request<Incoming>,
) -> Result<Response<HttpBody>, std::convert::Infallible> {
    if request.uri().path().trim_end_matches('/') == PATH {
        return service.call(request).await;
    }
    let mut response = Response::new(format!("the MCP endpoint is {PATH}\n").into_bytes().into());
    *response.status_mut() = StatusCode::NOT_FOUND;
    Ok(response)
}

#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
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

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
