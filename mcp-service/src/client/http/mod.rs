//! Carries out what a client's [`Transport`] asks for, on any HTTP stack.

use std::{
    io, iter,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderValue, Request, Response, header::AUTHORIZATION};
use mcp_proto::{
    CallError, ClientSession, Now,
    http::{ExchangeId, Transport},
};

pub use self::{
    authorizer::{Authorizer, Challenge, Token, TokenRequest},
    target::HttpTarget,
};
use self::{cookies::Cookies, tokens::Tokens};
use super::{
    Client, ClientBuilder,
    calling::{Calling, Exchanges},
    connection::Owner,
};
use crate::{
    Error, Web,
    future::within,
    hub::Hub,
    sync::{Flag, lock},
    trace::Tap,
    web::{AnyStack, Chunks},
};

mod authorizer;
mod cookies;
mod target;
mod tokens;

/// How long a closed session gets to send its last cancellations, and DELETE.
const CLOSE_GRACE: Duration = Duration::from_secs(2);
/// Anything shorter could be in a body by chance.
const MIN_SECRET: usize = 8;

/// Connects to the server at `target`.
pub async fn connect_http(
    builder: &ClientBuilder,
    web: Web,
    target: HttpTarget,
) -> Result<Client, CallError> {
    let (url, web) = (target.url()?, target.configure(web));
    let stack = web.stack(&url, None).map_err(|error| {
        CallError::InvalidRequest(format!("the proxy or a certificate is not valid: {error}"))
    })?;
    #[cfg(feature = "opentelemetry")]
    let builder = &{
        let mut builder = builder.clone();
        if let Some(spans) = &mut builder.callbacks.spans {
            spans.set_url(&url);
        }
        builder
    };
    let config = builder.config().stream_per_message();
    let host = builder.callbacks.host.clone();
    let tokens = match target.authorizer {
        Some(authorizer) => Some(Tokens::new(authorizer, url.clone(), web.clone(), host).await),
        None => None,
    };

    let (runtime, finished) = (builder.runtime(web.runtime().clone()), Arc::<Flag>::default());
    let headers = target.headers;
    let sender =
        Arc::new(Sender { stack, web, headers, tokens: tokens.clone(), cookies: Mutex::default() });
    let link = Exchanges::new(Transport::new(url), finished.clone(), move |hub, id, request| {
        sender.clone().run(Exchange { hub, id }, request)
    });
    let owner = Owner::new(builder, config, runtime, |calling| calling.http = Some(Box::new(link)));
    let (hub, closed) = (owner.hub.clone(), owner.signals.closed.clone());
    let closing = tokens.clone();
    owner.drive(async move {
        closed.wait().await;
        within(&*hub.runtime, CLOSE_GRACE, finished.wait()).await;
        let link = hub.peek(|calling| calling.http.take());
        if let Some(link) = link {
            link.running.values().for_each(|aborted| aborted.set());
        }
        if let Some(tokens) = closing {
            tokens.close().await;
        }
    });
    let client = owner.ready(builder).await;
    // There is no client to close, and the program may be about to exit.
    if let (Err(_), Some(tokens)) = (&client, tokens) {
        tokens.close().await;
    }
    client
}

#[derive(Clone)]
struct Exchange {
    hub: Weak<Hub<Calling>>,
    id: ExchangeId,
}

impl Exchange {
    fn report<T>(
        &self,
        report: impl FnOnce(&mut Exchanges, &mut ClientSession, Now) -> T,
    ) -> Option<T> {
        self.hub.upgrade()?.with(|Calling { http, session, .. }, now| {
            http.as_mut().map(|link| report(link, session, now))
        })
    }
}

struct Sender {
    stack: Arc<dyn AnyStack>,
    web: Web,
    headers: HeaderMap,
    tokens: Option<Arc<Tokens>>,
    cookies: Mutex<Cookies>,
}

enum Failure {
    Broken(Error),
    /// No token could be had.
    Denied(CallError),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Broken(error)
    }
}

impl Sender {
    async fn run(self: Arc<Self>, exchange: Exchange, request: Request<Vec<u8>>) {
        let outcome = self.carry(&exchange, request).await;
        exchange.report(|Exchanges { running, transport, .. }, session, now| {
            running.remove(&exchange.id);
            match outcome {
                Ok(()) => transport.handle_end(session, now, exchange.id, Ok(())),
                Err(Failure::Broken(error)) if is_connection_refused(&error) => {
                    transport.handle_unconnected(session, now, exchange.id, error.to_string())
                }
                Err(Failure::Broken(error)) => {
                    transport.handle_end(session, now, exchange.id, Err(error.to_string()))
                }
                Err(Failure::Denied(error)) => {
                    transport.handle_denial(session, now, exchange.id, error)
                }
            }
        });
    }

    async fn carry(
        &self,
        exchange: &Exchange,
        mut request: Request<Vec<u8>>,
    ) -> Result<(), Failure> {
        Tap::SENT.note(request.method());
        Tap::SENT.whole(request.body());
        let own = std::mem::replace(request.headers_mut(), self.headers.clone());
        request.headers_mut().extend(own);
        let response = match &self.tokens {
            Some(tokens) => Box::pin(tokens.send(self, exchange, request)).await?,
            None => self.send_once(request).await?,
        };

        let (head, mut body) = response.into_parts();
        let (id, mut received) = (exchange.id, Tap::RECEIVED);
        exchange.report(|link, session, now| {
            link.transport.handle_head(session, now, id, head.status, &head.headers)
        });
        while let Some(data) = body.next().await.transpose()? {
            received.feed(&data);
            exchange
                .report(|link, session, now| link.transport.handle_data(session, now, id, &data));
        }
        Ok(())
    }

    async fn send_once(&self, mut request: Request<Vec<u8>>) -> Result<Response<Chunks>, Error> {
        let credentials = request.headers().get(AUTHORIZATION).cloned();
        let (url, now) = (request.uri().clone(), || self.web.runtime().now().unix);
        lock(&self.cookies).add_to(&mut request, now());
        let response = self.stack.send(request).await?;
        lock(&self.cookies).keep(url.path(), response.headers(), now());
        Tap::RECEIVED.note(response.status());
        let secret = credentials.as_ref().and_then(|sent| sent.to_str().ok()?.split(' ').nth(1));
        let Some(secret) =
            secret.filter(|it| it.len() >= MIN_SECRET && response.status().as_u16() >= 300)
        else {
            return Ok(response);
        };

        // Some servers quote the token that they refuse, and the body goes into errors and logs.
        let (head, body) = response.into_parts();
        let body = self.web.read_refusal(body).await;
        let body = String::from_utf8_lossy(&body).replace(secret, "[token]");
        Ok(Response::from_parts(head, stream::iter([Ok(body.into())]).boxed()))
    }
}

fn is_connection_refused(error: &Error) -> bool {
    let error: &(dyn std::error::Error + 'static) = error.as_ref();
    iter::successors(Some(error), |error| error.source())
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::ConnectionRefused)
}

/// A header's value that `Debug` does not show.
fn secret(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}
