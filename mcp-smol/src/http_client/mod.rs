//! hyper's pooling client, on smol's sockets.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_util::client::legacy;
use mcp_service::{
    BoxFuture, CallError, Client, ClientBuilder, Error, HttpTarget, Web,
    adapter::{self, HttpStack, Runtime},
    http::{
        HeaderValue, Request, Response,
        header::{PROXY_AUTHORIZATION, USER_AGENT},
    },
};

use self::connector::Connector;
use crate::Spawner;

mod connector;

const AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));

/// Connects to a server over HTTP or HTTPS. `target` is a URL, or an [`HttpTarget`].
///
/// It finds out by itself whether the server is modern, legacy, or still on HTTP+SSE. Needs the
/// `http-client` feature.
pub async fn connect_http(
    client: ClientBuilder,
    target: impl Into<HttpTarget>,
) -> Result<Client, CallError> {
    Spawner::global().connect_http(client, target).await
}

/// The global executor and its HTTP client, for OAuth. Needs the `http-client` feature.
pub fn web() -> Web {
    Spawner::global().web()
}

impl Spawner {
    /// [`connect_http`] on this executor.
    pub async fn connect_http(
        &self,
        client: ClientBuilder,
        target: impl Into<HttpTarget>,
    ) -> Result<Client, CallError> {
        adapter::connect_http(&client, self.web(), target.into()).await
    }

    /// [`web`] on this executor.
    pub fn web(&self) -> Web {
        let executor = Executor(self.runtime());
        Web::new(self.runtime(), move |settings| {
            let connector = Connector::new(settings)?;
            let pool = legacy::Client::builder(executor.clone())
                .http1_allow_obsolete_multiline_headers_in_responses(true)
                .http1_allow_spaces_after_header_name_in_responses(true)
                .build(connector.clone());
            Ok(Hyper { pool, connector })
        })
    }
}

struct Hyper {
    pool: legacy::Client<Connector, Full<Bytes>>,
    connector: Connector,
}

impl HttpStack for Hyper {
    type Body = Incoming;

    async fn send(&self, mut request: Request<Vec<u8>>) -> Result<Response<Incoming>, Error> {
        let credentials = self.connector.forwarding_credentials(request.uri());
        request.headers_mut().extend(credentials.map(|value| (PROXY_AUTHORIZATION, value)));
        request.headers_mut().entry(USER_AGENT).or_insert(HeaderValue::from_static(AGENT));
        Ok(self.pool.request(request.map(Full::from)).await?)
    }
}

#[derive(Clone)]
struct Executor(Arc<dyn Runtime>);

impl hyper::rt::Executor<BoxFuture<'static, ()>> for Executor {
    fn execute(&self, future: BoxFuture<'static, ()>) {
        self.0.spawn(future);
    }
}
