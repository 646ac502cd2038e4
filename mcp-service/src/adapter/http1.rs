//! HTTP/1.1 on one accepted connection.

use std::{
    convert::Infallible,
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures_lite::future::or;
use futures_util::FutureExt;
use http::{HeaderValue, Request, Response, StatusCode, header::CONNECTION};
use http_body::{Body, Frame, SizeHint};
use hyper::{
    body::Incoming,
    rt::{Read, Write},
    server::conn::http1,
    service::service_fn,
};

use super::{stall::FailsOnStall, timer::RuntimeTimer};
use crate::{
    HttpBody, HttpService, Probe, Refusal,
    future::within,
    runtime::Runtime,
    server::http::Connection,
    sync::{Flag, Shutdown},
};

const PATH: &str = "/mcp";
const LIVENESS: &str = "/livez";
const READINESS: &str = "/readyz";
/// How long a connection may be idle, or take over a request's head.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a connection for which there is no room has to send its request.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);
/// The bound on hyper's buffer in each direction, and so on a request's head.
const MAX_BUFFER: usize = 64 << 10;

/// The steps by which a listener ends its connections, in order.
#[derive(Default)]
pub(super) struct Stop {
    /// Each response says that it is its connection's last.
    pub(super) no_keep_alive: Flag,
    /// Once this has begun, a connection closes as soon as it is idle.
    pub(super) connections: Arc<Shutdown>,
    pub(super) abort: Flag,
}

/// Serves requests until the client or the server closes the connection.
pub(super) async fn serve(
    service: HttpService,
    io: impl Read + Write + Unpin + 'static,
    connection: Arc<Connection>,
    stop: &Stop,
) {
    let runtime = service.runtime();
    let io = FailsOnStall::new(io, connection.clone(), runtime.clone());
    let mut http = http1::Builder::new();
    http.timer(RuntimeTimer::new(runtime.clone())).header_read_timeout(HEAD_TIMEOUT);
    // Without `writev` hyper copies a whole response into a buffer, which it never shrinks.
    http.max_buf_size(MAX_BUFFER).writev(true);
    let respond = service_fn(|request| route(&service, request, &connection, stop));
    let mut serving = pin!(http.serve_connection(io, respond));

    let until_stopped = async {
        let ended = serving.as_mut().map(|_| false);
        if or(ended, stop.connections.begun().map(|()| true)).await {
            serving.as_mut().graceful_shutdown();
            or(stop.abort.wait(), serving.map(drop)).await;
        }
    };
    or(until_stopped, closed(&connection)).await;
    connection.close();
}

/// Answers one request with 503. A server that is full is still alive, and must not be restarted.
pub(super) async fn refuse(
    runtime: &dyn Runtime,
    io: impl Read + Write + Unpin + 'static,
    connection: Arc<Connection>,
    refusal: Refusal,
) {
    let respond = service_fn(|request: Request<Incoming>| async {
        if request.uri().path() == LIVENESS {
            return Ok(Probe::response(true));
        }
        // Closing a socket with input unread would reset it, and the response might be lost.
        let mut body = request.into_body();
        while let Some(Ok(_)) = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await {}
        Ok::<_, Infallible>(refusal.clone().into_response().map(HttpBody::from))
    });
    let mut http = http1::Builder::new();
    http.max_buf_size(MAX_BUFFER).keep_alive(false);
    let refusing = async { _ = http.serve_connection(io, respond).await };
    within(runtime, REFUSAL_TIMEOUT, or(refusing, closed(&connection))).await;
}

async fn closed(connection: &Arc<Connection>) {
    poll_fn(|cx| connection.poll_closed(cx)).await;
}

async fn route(
    service: &HttpService,
    request: Request<Incoming>,
    connection: &Arc<Connection>,
    stop: &Stop,
) -> Result<Response<Sending>, Infallible> {
    let rest = request.uri().path().strip_prefix(PATH);
    let mut response = if rest.is_some_and(|rest| rest.bytes().all(|byte| byte == b'/')) {
        service.respond(request, Some(connection.clone())).await?
    } else {
        match request.uri().path() {
            LIVENESS => Probe::response(true),
            // A replica goes on serving for a moment after it has stopped listening.
            READINESS => Probe::response(service.is_ready() && !stop.no_keep_alive.is_set()),
            _ => service.public_response(&request.into_parts().0).unwrap_or_else(not_found),
        }
    };
    if stop.no_keep_alive.is_set() {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    Ok(response.map(|body| Sending { body, connection: connection.clone() }))
}

fn not_found() -> Response<HttpBody> {
    let mut response = Response::new(format!("the MCP endpoint is {PATH}\n").into_bytes().into());
    *response.status_mut() = StatusCode::NOT_FOUND;
    response
}

/// A response's body, which tells its connection when it has ended.
struct Sending {
    body: HttpBody,
    connection: Arc<Connection>,
}

impl Body for Sending {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let frame = Pin::new(&mut self.body).poll_frame(cx);
        if self.body.size_hint().exact().is_some_and(|rest| rest > 0) {
            self.connection.await_reader();
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Sending {
    fn drop(&mut self) {
        self.connection.end_request();
    }
}
