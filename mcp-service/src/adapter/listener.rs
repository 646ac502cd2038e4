//! Serves an [`HttpService`] with hyper, on the connections of any runtime's listener.

use std::{
    collections::HashMap,
    convert::Infallible,
    future::{poll_fn, ready},
    io,
    pin::{Pin, pin},
    sync::{Arc, Mutex, OnceLock},
    task::{Context, Poll},
    time::Duration,
};

use futures_channel::mpsc;
use futures_core::Stream;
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
use crate::{
    HttpBody, HttpService,
    future::within,
    sync::{Flag, lock},
};

const PATH: &str = "/mcp";
const MAX_CONNECTIONS: usize = 32_768;
/// How long a connection may be idle, or take over a request's head.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
/// How long clients get to read their last responses, once calls have had their time to finish.
const CLOSE_GRACE: Duration = Duration::from_secs(2);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Serves `service` at `/mcp` on each connection that `accept` gives, until `shutdown` completes.
/// Calls under way then finish as [`HttpService::begin_shutdown`] and [`Server::drain`](crate::Server::drain) describe.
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
    // Each connection holds a sender, so the receiver ends when the last has gone.
    let (alive, mut all_gone) = mpsc::channel::<Infallible>(0);
    let accepting = async {
        for id in 0_u64.. {
            let has_room = lock(&connections.0.stops).len() < MAX_CONNECTIONS;
            // Accepting most likely fails for want of descriptors, until some connection ends.
            let Some(io) = (if has_room { poll_fn(&mut accept).await.ok() } else { None }) else {
                runtime.sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let stop = lock(&connections.0.stops).entry(id).or_default().clone();
            let (service, connections, alive) =
                (service.clone(), connections.0.clone(), alive.clone());
            runtime.spawn(Box::pin(async move {
                converse(service, io, &stop, &connections.grace).await;
                lock(&connections.stops).remove(&id);
                drop(alive);
            }));
        }
    };
    or(shutdown, accepting).await;

    drop((accept, alive));
    let (start, patience) = (runtime.elapsed(), service.begin_shutdown());
    connections.0.grace.get_or_init(|| patience.saturating_add(CLOSE_GRACE));
    drop(connections);
    poll_fn(|cx| Pin::new(&mut all_gone).poll_next(cx)).await;
    service.server().drain_within(patience.saturating_sub(runtime.elapsed() - start)).await;
}

#[derive(Default)]
struct Connections {
    stops: Mutex<HashMap<u64, Arc<Flag>>>,
    /// How long each has to finish once it is told to stop. Without this it has no time at all.
    grace: OnceLock<Duration>,
}

struct StopOnDrop(Arc<Connections>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        let stops = std::mem::take(&mut *lock(&self.0.stops));
        stops.into_values().for_each(|stop| stop.set());
    }
}

async fn converse(
    service: HttpService,
    io: impl Read + Write + Unpin + 'static,
    stop: &Flag,
    grace: &OnceLock<Duration>,
) {
    let runtime = service.runtime();
    let io = FailsOnStall::new(io, runtime.clone());
    let mut http = http1::Builder::new();
    http.timer(RuntimeTimer::new(runtime.clone())).header_read_timeout(HEAD_TIMEOUT);
    let mut connection =
        pin!(http.serve_connection(io, service_fn(move |request| route(&service, request))));

    let stopped = async {
        stop.wait().await;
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
