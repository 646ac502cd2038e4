//! Serves an [`HttpService`] with hyper, on the connections of any runtime's listener.

use std::{
    convert::Infallible,
    future::{poll_fn, ready},
    io,
    pin::pin,
    sync::{Arc, OnceLock},
    task::{Context, Poll},
    time::Duration,
};

use futures_lite::future::or;
use futures_util::future::Either;
use http::{Request, Response, StatusCode};
use hyper::{
    body::Incoming,
    rt::{Read, Write},
    server::conn::http1,
    service::service_fn,
};

use super::{stall::FailsOnStall, timer::RuntimeTimer};
use crate::{HttpBody, HttpService, future::within, sync::Shutdown};

const PATH: &str = "/mcp";
const MAX_CONNECTIONS: usize = 32_768;
/// How long a connection may be idle, or take over a request's head.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
/// How long clients get to read their last responses, once calls have had their time to finish.
const CLOSE_GRACE: Duration = Duration::from_secs(2);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Serves `service` at `/mcp` on each connection that `accept` gives, until `shutdown` completes.
/// Calls under way then finish as [`HttpService::begin_shutdown`] and
/// [`Server::drain`](crate::Server::drain) describe.
///
/// Dropping the future drops the connections.
pub async fn serve_http<Io>(
    service: HttpService,
    mut accept: impl FnMut(&mut Context<'_>) -> Poll<io::Result<Io>>,
    shutdown: impl Future<Output = ()>,
) where
    Io: Read + Write + Send + Unpin + 'static,
{
    let runtime = service.runtime();
    let connections = StopOnDrop(Arc::default());
    // How long a connection has to finish once it is told to stop. Until this is set it has no time.
    let grace = Arc::new(OnceLock::new());
    let accepting = async {
        loop {
            let has_room = connections.0.guard_count() < MAX_CONNECTIONS;
            // Accepting most likely fails for want of descriptors, until some connection ends.
            let Some(io) = (if has_room { poll_fn(&mut accept).await.ok() } else { None }) else {
                runtime.sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let (service, stop, grace) = (service.clone(), connections.0.clone(), grace.clone());
            let guard = stop.guard();
            runtime.spawn(Box::pin(async move {
                serve_connection(service, io, &stop, &grace).await;
                drop(guard);
            }));
        }
    };
    or(shutdown, accepting).await;

    drop(accept);
    let (start, patience) = (runtime.elapsed(), service.begin_shutdown());
    grace.get_or_init(|| patience.saturating_add(CLOSE_GRACE));
    connections.0.begin();
    connections.0.completed().await;
    service.server().drain_within(patience.saturating_sub(runtime.elapsed() - start)).await;
}

struct StopOnDrop(Arc<Shutdown>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.begin();
    }
}

async fn serve_connection(
    service: HttpService,
    io: impl Read + Write + Unpin + 'static,
    stop: &Shutdown,
    grace: &OnceLock<Duration>,
) {
    let runtime = service.runtime();
    let io = FailsOnStall::new(io, runtime.clone());
    let mut http = http1::Builder::new();
    http.timer(RuntimeTimer::new(runtime.clone())).header_read_timeout(HEAD_TIMEOUT);
    let mut connection =
        pin!(http.serve_connection(io, service_fn(move |request| route(&service, request))));

    let stopped = async {
        stop.begun().await;
        grace.get()
    };
    if let Some(grace) = or(async { connection.as_mut().await.ok().and(None) }, stopped).await {
        connection.as_mut().graceful_shutdown();
        within(&*runtime, *grace, connection).await;
    }
}

fn route(
    service: &HttpService,
    request: Request<Incoming>,
) -> impl Future<Output = Result<Response<HttpBody>, Infallible>> + use<> {
    let rest = request.uri().path().strip_prefix(PATH);
    if rest.is_some_and(|rest| rest.bytes().all(|byte| byte == b'/')) {
        return Either::Left(service.respond(request));
    }
    if let Some(public) = service.public_response(&request.into_parts().0) {
        return Either::Right(ready(Ok(public)));
    }
    let mut response = Response::new(format!("the MCP endpoint is {PATH}\n").into_bytes().into());
    *response.status_mut() = StatusCode::NOT_FOUND;
    Either::Right(ready(Ok(response)))
}
